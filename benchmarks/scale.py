"""Scalability benchmarks. Sections: million, reranking, streaming, cluster, growth."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import polars as pl
from datasets import get_path
from timing import measure_median_seconds, measure_seconds, print_header, print_row

import uneven
from uneven.core import registry
from uneven.data.synthetic.ward import synthetic_ward


def get_peak_gigabytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def generate_ward_table(series_count, seed=0):
    """Generate three overlapping classes, with about 50 observations per series in 4 channels."""
    return synthetic_ward(series_count, seed).filter(pl.int_range(pl.len()) % 4 > 0)


def generate_ward_data(series_count, seed=0):
    return uneven.read(generate_ward_table(series_count, seed), label="outcome")


def format_recall(retrieved_ids, expected_ids):
    return f"{(retrieved_ids[:, :, None] == expected_ids[:, None]).any(2).mean():.3f}"


def time_search(index, queries, exact):
    """Return the ids of the 10 nearest neighbors and the elapsed seconds."""
    start_time = time.perf_counter()
    return index.search(queries, 10, exact)[1], time.perf_counter() - start_time


def benchmark_million_series():
    sample, queries = generate_ward_data(2_000, seed=900), generate_ward_data(2_000, seed=901)
    sources = {
        "Scaled, squared cost": uneven.NeighborsClassifier(
            uneven.ExpectedAlignment(cost="squared")
        ),
        "`MetricLearner`": uneven.MetricLearner(),
    }
    print_header(
        "Distance",
        "Features",
        "Indexing",
        "Exact, a second",
        "First approximate search",
        "Approximate, a second",
        "Recall@10",
        "Save, load",
        "Peak memory",
    )
    for name in [name for name in sources if sys.argv[2:] in ([], [name])]:
        index, indexing_seconds = uneven.Index(sources[name].fit(sample, sample.labels)), 0
        for seed in range(20):
            batch = generate_ward_data(50_000, seed)
            indexing_seconds += measure_seconds(lambda: index.add(batch))  # noqa: B023
        time_search(index, queries[:1], True)
        first_search_seconds = time_search(index, queries[:1], False)[1]
        retrieved_ids, times = zip(
            *[time_search(index, queries, exact) for exact in (False, True)], strict=True
        )
        rates = len(queries) / np.array(times[::-1])
        with TemporaryDirectory() as directory:
            save_seconds = measure_seconds(lambda: index.save(Path(directory, "index")))  # noqa: B023
            feature_count, peak_memory, index = (
                index.representation_.shape[1],
                get_peak_gigabytes(),
                None,
            )
            load_seconds = measure_seconds(lambda: uneven.load(Path(directory, "index")))
        print_row(
            name,
            feature_count,
            f"{indexing_seconds:.0f} s",
            f"{rates[0]:,.0f}",
            f"{first_search_seconds:.0f} s",
            f"{rates[1]:,.0f}",
            format_recall(*retrieved_ids),
            f"{save_seconds:.1f} s, {load_seconds:.1f} s",
            f"{peak_memory:.1f} GB",
        )


def benchmark_reranking():
    references, queries = (
        uneven.read(get_path(f"physionet2012/set-{split}.tar.gz")) for split in "ab"
    )
    references, queries = references[references.counts > 0], queries[queries.counts > 0][:200]
    scaled_model = uneven.NeighborsClassifier().fit(references, np.arange(len(references)) % 2)
    print_header("Values", "Recall@10", "Exact", "Re-ranked")
    for name, source in (
        ("As given", uneven.ExpectedAlignment(scale=False)),
        ("Scaled", scaled_model),
    ):
        index = uneven.Index(source).add(references)
        index.search(queries[:1], 10, exact=False)
        (expected_ids, exact_seconds), (retrieved_ids, reranked_seconds) = (
            time_search(index, queries, exact) for exact in (True, False)
        )
        print_row(
            name,
            format_recall(retrieved_ids, expected_ids),
            f"{exact_seconds:.1f} s",
            f"{reranked_seconds:.1f} s",
        )


def benchmark_streaming():
    print_header("Series", "Rows", "Seconds", "Peak memory")
    code = "from uneven.cli.app import main\ntry: main()\n"
    code += "finally: print(open('/proc/self/status').read())"
    with TemporaryDirectory() as directory:
        (shard_directory := Path(directory, "shards")).mkdir()
        model, sample, row_count = Path(directory, "model.uneven"), generate_ward_data(500), 0
        uneven.ContinuousConvClassifier(max_epochs=1, width=8).fit(sample, sample.labels).save(
            model
        )
        for seed in range(12):
            (table := generate_ward_table(50_000, seed)).write_parquet(
                shard_directory / f"{seed:02}.parquet"
            )
            row_count += len(table)
            if seed in (2, 11):
                command = [
                    sys.executable,
                    "-c",
                    code,
                    "predict",
                    model,
                    shard_directory,
                    "-o",
                    Path(directory, "out.parquet"),
                ]
                start_time, stdout = (
                    time.perf_counter(),
                    subprocess.run(command, capture_output=True, text=True, check=True).stdout,
                )
                peak_memory = int(stdout.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
                print_row(
                    f"{50_000 * (seed + 1):,}",
                    f"{row_count:,}",
                    f"{time.perf_counter() - start_time:.0f}",
                    f"{peak_memory:.2f} GB",
                )


def benchmark_cluster():
    from distributed import Client

    series = np.random.default_rng(0).normal(size=(4_000, 150, 4)).cumsum(1)
    distance, results = uneven.SoftDTW().fit(series), []

    def run_on_cluster(series_count=None):
        with joblib.parallel_config("dask"):
            results.append(uneven.pairwise(series[:series_count], distance=distance))

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        run_on_cluster(200)
        jobs = {
            "threads": lambda: results.append(uneven.pairwise(series, distance=distance)),
            "cluster": run_on_cluster,
        }
        local_seconds, cluster_seconds = measure_median_seconds(jobs, 3).values()
    print_header("Two threads", "Two workers", "Ratio", "Largest relative difference")
    difference = np.abs(results[-1] - results[1]).max() / results[1].mean()
    print_row(
        f"{local_seconds:.0f} s",
        f"{cluster_seconds:.0f} s",
        f"{cluster_seconds / local_seconds:.2f}",
        f"{difference:.0e}",
    )


def measure_one_epoch(name, series_count):
    """Print CPU seconds to fit and to predict 1,000 series, and this subprocess's peak memory."""
    model = registry.resolve_class("model", name, registry.MODELS)()
    model.set_params(**{"max_epochs": 1} if "max_epochs" in model.get_params() else {})
    data, test, cpu_seconds = (
        generate_ward_data(int(series_count)),
        generate_ward_data(1_000, seed=900),
        [],
    )
    predict = getattr(model, "predict", None) or model.impute
    for train in (data[:200], data):  # The first iteration triggers JIT compilation.
        for job in (lambda: model.fit(train, train.labels), lambda: predict(test)):  # noqa: B023
            start_time = time.process_time()
            job()
            cpu_seconds.append(time.process_time() - start_time)
    print(*cpu_seconds[2:], get_peak_gigabytes())


def benchmark_growth():
    print_header(
        "Model", "Fit, core-seconds", "Ratio", "Predict 1,000", "Ratio", "Peak memory, GB", "Ratio"
    )
    for name in sys.argv[2:] or registry.MODELS:
        commands = (
            [sys.executable, __file__, "one-epoch", name, str(series_count)]
            for series_count in (10_000, 100_000)
        )
        small, large = (
            map(float, subprocess.check_output(command).split()) for command in commands
        )
        cells = [
            text
            for small_value, large_value in zip(small, large, strict=True)
            for text in (
                f"{small_value:.2g}, {large_value:.3g}",
                f"{large_value / small_value:.1f}",
            )
        ]
        print_row(f"`{name}`", *cells)


SECTIONS = {
    "million": benchmark_million_series,
    "reranking": benchmark_reranking,
    "streaming": benchmark_streaming,
    "cluster": benchmark_cluster,
    "growth": benchmark_growth,
}
if __name__ == "__main__":  # Dask's workers import this file.
    if sys.argv[1:2] == ["one-epoch"]:
        measure_one_epoch(*sys.argv[2:])
    else:
        for section in sys.argv[1:2] or SECTIONS:
            SECTIONS[section]()
