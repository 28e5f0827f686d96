"""Cold and warm timings of every public function and command on nine shapes, worst ratio first.

Command-line arguments select jobs by substring.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
from reference_timings import PEERS, measure_min_seconds, time_reference
from timing import measure_seconds, print_header, print_row
from workspaces import SHAPES, Workspace

import uneven
from uneven.cli.app import app

NEURAL_MODELS = (
    "MetricLearner Imputer ContinuousConvClassifier GRUD PVAE PBiGAN LatentODE MisGAN MIWAE"
)
NEURAL_MODELS = [*NEURAL_MODELS.split(), "PartialVAE", "NeuralProcess"]
FAST_CLASSIFIER = "NeighborsClassifier(ExpectedAlignment(cost='squared'))"
DISTANCES = {
    **dict.fromkeys(["ExpectedAlignment()", "ExpectedAlignment(cost='squared')"], "DTW"),
    **dict.fromkeys(["ISEA()", "DTW()", "LockStep()"], "DTW"),
    "SoftDTW()": "soft-DTW",
    "GAK()": "GAK",
}
# Maps each job to its reference. In a command, @Name expands to the path of a fitted model.
JOBS = {
    **{f"pairwise(data, distance={distance})": peer for distance, peer in DISTANCES.items()},
    "nearest(data, data, 3)": "DTW",
    "Index().add(data).search(data, 3)": "DTW",
    "Index().add(data).search(data[:10], 3, exact=False)": "Polars",
    "MSA().fit(data)": "Polars",
    "LDMLT(max_cycles=1).fit(data, y)": "Polars",
    "Classifier().fit(data, y)": "MiniRocket fit",
    "fitted('Classifier').predict(data)": "MiniRocket predict",
    "fitted('NeighborsClassifier').predict(data)": "DTW",
    **{f"{name}(max_epochs=1).fit(data, y)": "GRU epoch" for name in NEURAL_MODELS},
    **{
        f"fitted({name!r}).predict(data)": "GRU epoch"
        for name in NEURAL_MODELS
        if name != "Imputer"
    },
    "fitted('MetricLearner').transform(data)": "GRU epoch",
    "fitted('MetricLearner').explain(data[0], data[1])": "GRU epoch",
    "fitted('Imputer').impute(data).to_frame()": "GRU epoch",
    "fitted('Imputer').impute(data).draw(5)": "GRU epoch",
    "fitted('PVAE').impute(data).to_series()": "GRU epoch",
    "fitted('PVAE').sample(len(data))": "GRU epoch",
    "read(csv)": "Polars",
    "list(read_batches(csv, like=data))": "Polars",
    "SeriesSet.from_arrays(arrays).resample(2).to_array()": "Polars",
    "inspect(data), folds(data, 2), hide(data, 0.1)": "Polars",
    "synthetic_ward(len(data)), synthetic_waves(len(data))": "Polars",
    "load(saved('Classifier')).save(out)": "Polars",
    f"cross_validate({FAST_CLASSIFIER}, data, n_folds=2)": "Polars",
    "evaluate(fitted('Classifier'), data)": "Polars",
    "compare([baseline('mdtw')], data, n_folds=2)": "Polars",
    "mds(matrix), triangle_violations(matrix)": "Polars",
    "plot_alignment(data[0], data[1])": "Polars",
    "plot_explanation(fitted('MetricLearner'), data[0], data[1])": "Polars",
    "plot_imputation(fitted('Imputer'), data[0])": "Polars",
    f"report(data, out, {FAST_CLASSIFIER}, n_folds=2)": "Polars",
    "uneven inspect CSV": "Polars",
    "uneven fit CSV --label label --model conv --set max_epochs=1 -o OUT": "GRU epoch",
    "uneven predict @Classifier CSV": "GRU epoch",
    "uneven neighbors @MetricLearner CSV": "GRU epoch",
    "uneven embed @MetricLearner CSV": "GRU epoch",
    "uneven impute @Imputer CSV": "GRU epoch",
    "uneven sample @PVAE": "GRU epoch",
    "uneven distances CSV": "DTW",
    "uneven evaluate CSV --fitted @Classifier": "Polars",
    "uneven report CSV --label label --model lock-step --folds 2 -o report.html": "Polars",
}
# `commands.py` times the demo. `Imputation` is timed through `impute`; the rest are not jobs.
EXCLUDED_NAMES = {"demo", "BASELINES", "InputError", "Notice", "Imputation"}
commands = {command.callback.__name__ for command in app.registered_commands}
assert {*uneven.__all__, *commands} - EXCLUDED_NAMES <= set(re.findall(r"\w+", " ".join(JOBS)))


def time_warm_run(job, workspace):
    """Return the minimum seconds of `job`, or None if it raises InputError (a size limit)."""
    with (
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        try:
            return measure_min_seconds(lambda: workspace.run_job(job))
        except uneven.InputError:
            return None
        finally:
            plt.close("all")


def time_cold_run(job, directory, **environment):
    """Return the seconds that `job` takes in a new process, on the "tiny" shape."""
    code = f"from workspaces import Workspace; Workspace('tiny', {directory!r}).run_job({job!r})"
    python_path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    run_options = {
        "env": os.environ | environment | {"PYTHONPATH": python_path},
        "capture_output": True,
    }
    return measure_seconds(
        lambda: subprocess.run([sys.executable, "-c", code], check=True, **run_options)
    )


def benchmark_job(job, workspaces, directory):
    times = {workspace.shape: time_warm_run(job, workspace) for workspace in workspaces}
    ratios = {
        workspace.shape: times[workspace.shape] / time_reference(JOBS[job], workspace)
        for workspace in workspaces
        if times[workspace.shape]
    }
    worst_shapes = sorted(ratios, key=ratios.get, reverse=True)[:3]
    row = [
        f"`{job}`",
        f"{time_cold_run(job, directory):.1f}",
        *("refused" if duration is None else f"{duration:.2g}" for duration in times.values()),
        f"{times['ten times'] / times['usual']:.0f}×",
        JOBS[job],
        "; ".join(
            f"{shape}: {ratios[shape]:,.{2 * (ratios[shape] < 10)}f}×" for shape in worst_shapes
        ),
    ]
    print(*row, sep=" | ", file=sys.stderr, flush=True)
    return (JOBS[job] in PEERS, ratios[worst_shapes[0]]), row


warnings.simplefilter("ignore")
selected_jobs = [
    job for job in JOBS if not sys.argv[1:] or any(pattern in job for pattern in sys.argv[1:])
]
with TemporaryDirectory() as directory, contextlib.chdir(directory):
    workspaces = [Workspace(shape, directory) for shape in SHAPES]
    rows = sorted(
        (benchmark_job(job, workspaces, directory) for job in selected_jobs), reverse=True
    )
    print_header("Job", "Cold", *SHAPES, "Growth", "Beside", "Its worst ratios")
    for _, row in rows:
        print_row(*row)
    print_header("First ever", "Seconds")
    for index, job in enumerate(job for job in selected_jobs if job.startswith("pairwise")):
        print_row(
            f"`{job}`",
            f"{time_cold_run(job, directory, NUMBA_CACHE_DIR=f'{directory}/{index}'):.1f}",
        )
