"""All-pairs distances against the fastest DTW of aeon, dtaidistance and tslearn, on two threads."""

import peers  # isort: skip
from functools import partial

import datasets
import numpy as np
from peers import count_pairs
from timing import compute_geometric_mean, measure_warm_medians, print_header, print_row

import uneven

DISTANCES = {
    "ExpectedAlignment": uneven.ExpectedAlignment(),
    "ISEA": uneven.ISEA(),
    "Squared cost": uneven.ExpectedAlignment(cost="squared"),
}


def make_pairwise_jobs(series, distances):
    return {
        name: partial(uneven.pairwise, series, distance=distance, n_jobs=2)
        for name, distance in distances.items()
    }


def benchmark_dataset(name, series):
    sample = peers.subsample_series(series)
    peer, times = peers.time_against_fastest_peer(
        make_pairwise_jobs(series, DISTANCES),
        peers.make_pairwise_dtw_jobs(series),
        peers.make_pairwise_dtw_jobs(sample),
    )
    ratios = [times[peer] / times[distance_name] for distance_name in DISTANCES]
    microseconds_per_pair = times[peer] / count_pairs(series) * 1e6
    # Algorithm 1 is too slow for full datasets, so its time per pair is measured on the sample.
    sampled_seconds = measure_warm_medians(
        make_pairwise_jobs(sample, {"sampled": uneven.ISEA(method="sampled")})
    )["sampled"]
    ratios.append((sampled_seconds / count_pairs(sample)) / (times["ISEA"] / count_pairs(series)))
    print_row(
        name,
        len(series),
        f"{peer}, {microseconds_per_pair:.3g} µs",
        *(f"{ratio:,.1f}×" for ratio in ratios),
    )
    return ratios


def generate_synthetic_datasets():
    rng = np.random.default_rng(0)
    for name, lengths, channel_count in [
        ("Length 5, 1 channel", [5] * 2000, 1),
        ("Length 20, 500 channels", [20] * 200, 500),
        ("Length 3,000, 2 channels", [3000] * 16, 2),
        ("Lengths 5 to 1,000, 4 channels", np.geomspace(5, 1000, 150).astype(int), 4),
    ]:
        series = [rng.normal(size=(length, channel_count)).cumsum(axis=0) for length in lengths]
        yield name, np.array(series) if len(set(lengths)) == 1 else series


for named_datasets in (datasets.iter_speed_datasets(), generate_synthetic_datasets()):
    print_header("Data", "Series", "Fastest DTW, a pair", *DISTANCES, "ISEA against Algorithm 1")
    means = compute_geometric_mean(
        [benchmark_dataset(name, series) for name, series in named_datasets]
    )
    print_row("**Geometric mean**", "", "", *(f"**{ratio:,.1f}×**" for ratio in means))
