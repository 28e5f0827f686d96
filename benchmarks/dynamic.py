"""Accuracy and speed of the dynamic models. Sections: engines, sepsis, speed, growth, figure."""

import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import datasets
import numpy as np
import polars as pl
from processes import measure_process
from sklearn.metrics import average_precision_score, roc_auc_score
from timing import format_mean_std, measure_seconds, print_header, print_row

import uneven
from uneven.data.outcome_times import compute_observed_bounds, remove_later_steps

SEEDS, FOLD_COUNT = range(3), 5
MAX_REMAINING_LIFE = 125
SEPSIS_PATH = "physionet2019/training_setA.tar.gz"
THRESHOLD_STAY_COUNT = 4_000


def load_engines(split):
    rows = np.loadtxt(datasets.get_path(f"cmapss/{split}_FD001.txt.gz"))
    channels = [f"column_{number}" for number in range(3, 27)]
    frame = pl.DataFrame(rows, schema=["id", "time", *channels]).cast({"id": int})
    if split == "test":
        return uneven.read(frame, channels=channels)
    life = (pl.col("time").max().over("id") - pl.col("time")).clip(0, MAX_REMAINING_LIFE)
    return uneven.read(frame.with_columns(life=life), channels=channels, dynamic_label="life")


def benchmark_engines():
    train, test = load_engines("train"), load_engines("test")
    lives = np.loadtxt(datasets.get_path("cmapss/RUL_FD001.txt.gz")).clip(max=MAX_REMAINING_LIFE)
    runs = []
    for seed in SEEDS:
        model = uneven.DynamicRegressor(random_state=seed)
        seconds = measure_seconds(lambda model=model: model.fit(train, train.labels))
        lower, upper = model.predict_interval(test).T
        rmse = np.sqrt(np.mean((model.predict(test) - lives) ** 2))
        runs.append(
            (rmse, np.mean((lower <= lives) & (lives <= upper)), np.mean(upper - lower), seconds)
        )
    print_header("RMSE", "Coverage", "Interval width", "Seconds to fit")
    print_row(*map(format_mean_std, np.transpose(runs)))


def compute_alert_gains(labels):
    """Return, for each row of a stay, the challenge's utility of an alert less that of none."""
    if not labels.any():
        return np.full(len(labels), -0.05)
    delays = np.arange(len(labels)) - labels.argmax() - 6
    early, late = np.maximum((delays + 12) / 6, -0.05), (3 - delays) / 9 + 2 * (delays + 6) / 9
    return np.select([delays <= -6, delays <= 3], [early, late], 0)


def predict_rows(model, stays):
    """Return the risk, the label and the gain of an alert at each row."""
    labels = [records["label"] for records in stays.labels]
    risks = model.predict_over_time(stays)["p_1"].to_numpy()
    assert len(risks) == sum(map(len, labels))
    return risks, np.concatenate(labels), np.concatenate(list(map(compute_alert_gains, labels)))


def choose_threshold(stays, seed):
    """Return the threshold of highest utility for a second model, on stays held out from it."""
    is_held_out = np.random.default_rng(seed).random(len(stays)) < THRESHOLD_STAY_COUNT / len(stays)
    train = stays[~is_held_out]
    model = uneven.DynamicClassifier(n_folds=2, random_state=seed).fit(train, train.labels)
    risks, _, gains = predict_rows(model, stays[is_held_out])
    candidates = np.geomspace(0.005, 0.1, 41)
    utilities = [gains[risks >= candidate].sum() for candidate in candidates]
    return candidates[np.convolve(utilities, np.hanning(11), "same").argmax()]


def benchmark_sepsis():
    stays = uneven.read(datasets.get_path(SEPSIS_PATH), format="physionet2019")
    print_header("Fold", "Threshold", "Utility", "AUROC", "AUPRC", "Seconds to fit")
    results = []
    for fold, (train, test) in enumerate(uneven.folds(stays, FOLD_COUNT)):
        train, model = stays[train], uneven.DynamicClassifier()
        seconds = measure_seconds(lambda model=model, train=train: model.fit(train, train.labels))
        risks, labels, gains = predict_rows(model, stays[test])
        threshold = choose_threshold(train, fold)
        utility = gains[risks >= threshold].sum() / gains.clip(min=0).sum()
        rankings = roc_auc_score(labels, risks), average_precision_score(labels, risks)
        results.append((threshold, utility, *rankings, seconds))
        print_row(fold + 1, *(f"{value:.3f}" for value in results[-1]))
    print_row("**Mean**", *map(format_mean_std, np.transpose(results)))


def benchmark_speed():
    """Time one fit, then every hour of the other stays at once, and from truncated copies."""
    path = datasets.get_path(SEPSIS_PATH)
    with TemporaryDirectory() as directory:
        saved = str(Path(directory, "sepsis.uneven"))
        setup = f"stays = uneven.read({str(path)!r}, format='physionet2019')[:16_000]"
        code = f"uneven.DynamicClassifier().fit(stays, stays.labels).save({saved!r})"
        fit_seconds, gigabytes = measure_process(code, setup)
        model = uneven.load(saved)
    stays = uneven.read(path, format="physionet2019")[16_000:20_000]
    model.predict_proba(stays[:2])
    seconds = measure_seconds(lambda: model.predict_over_time(stays))
    hours = [(stay, time) for stay in stays[:40] for time in stay.times]
    sample_seconds = measure_seconds(
        lambda: [model.predict(remove_later_steps(stay, np.array([time]))) for stay, time in hours]
    )
    loop_seconds = sample_seconds * len(stays.times) / len(hours)
    ends = compute_observed_bounds(stays)[1]
    batch_seconds = measure_seconds(
        lambda: [
            model.predict(remove_later_steps(stays, np.full(len(stays), time))[ends >= time])
            for time in np.unique(stays.times)
        ]
    )
    print(f"\nA fit on 16,000 stays takes {fit_seconds:.0f} s and {gigabytes:.1f} GB.")
    print_header("Every hour of 4,000 stays", "Seconds", "Ratio")
    print_row("`predict_over_time`", f"{seconds:.1f}", "")
    for name, other in (("stay and hour", loop_seconds), ("hour", batch_seconds)):
        print_row(f"`predict` for each {name}", f"{other:,.0f}", f"{other / seconds:.1f}")


GROWTH_SETUP = """
import numpy as np
def simulate(count, length):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(count, length, 8))
    return uneven.SeriesSet.from_arrays(values), values[..., 0] + rng.normal(size=(count, length))
def run(data, y):
    y = y > 2 if "{model}" == "DynamicClassifier" else y
    uneven.{model}().fit(data, y).predict_over_time(data)
run(*simulate(20, 20))
inputs = simulate({count}, {length})
"""


def benchmark_growth():
    print_header("Model", "Series × length", "Seconds to fit and predict", "Peak GB")
    for model in ("DynamicClassifier", "DynamicRegressor"):
        for count, length in ((300, 100), (3_000, 100), (300, 1_000)):
            setup = GROWTH_SETUP.format(model=model, count=count, length=length)
            seconds, gigabytes = measure_process("run(*inputs)", setup)
            print_row(f"`{model}`", f"{count:,} × {length:,}", f"{seconds:.1f}", f"{gigabytes:.2f}")


def save_docs_figure():
    keywords = {"label": "outcome", "duration": "onset", "censored": "stable", "time_unit": "h"}
    data = uneven.read(uneven.synthetic_ward(600, with_onset=True), **keywords)
    model = uneven.DynamicClassifier(within="4h").fit(data, data.labels)
    new = uneven.read(uneven.synthetic_ward(200, 3, with_onset=True), like=model)
    patient = new[new.labels["event"] == "shock"][0]
    figure = uneven.plot_over_time(
        model, remove_later_steps(patient, patient.labels["duration"] + 4)
    )
    figure.savefig(Path(__file__).parent.parent / "docs/figures/risk.png", dpi=80)


SECTIONS = {
    "figure": save_docs_figure,
    "engines": benchmark_engines,
    "sepsis": benchmark_sepsis,
    "speed": benchmark_speed,
    "growth": benchmark_growth,
}
if __name__ == "__main__":
    warnings.simplefilter("ignore", uneven.Notice)
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
