"""Reference timings for interfaces.py: a peer that does the same job, or a lower bound."""

from functools import cache, partial

import numpy as np
import peers
import polars as pl
import torch
from peer_classifiers import MIN_LENGTH, make_minirocket
from timing import measure_seconds

MAX_CELLS = 2e8  # Limit on _estimate_cost: DTW cells weighted by the channel count.


def measure_min_seconds(job):
    """Return the minimum seconds of four runs, or of two if the first exceeds 0.3 s."""
    first_seconds = measure_seconds(job)
    return min(
        first_seconds, *(measure_seconds(job) for _ in range(1 if first_seconds > 0.3 else 3))
    )


def _estimate_cost(series):
    lengths = np.array([len(array) for array in series], float)
    return (lengths.sum() ** 2 - np.square(lengths).sum()) / 2 * (series[0].shape[1] + 4)


def _time_all_pairs(make_jobs, workspace):
    """Time the fastest peer on complete series. Large inputs are subsampled and extrapolated."""
    subset = [array[:2_000] for array in workspace.arrays]
    while _estimate_cost(subset) > MAX_CELLS and len(subset) > 4:
        subset = subset[::2]
    subset = np.array(subset) if len({len(array) for array in subset}) == 1 else subset
    jobs = make_jobs(subset)
    jobs.pop("tslearn" if len(jobs) > 2 else "", None)  # Its DTW is much slower.
    return (
        min(map(measure_min_seconds, jobs.values()))
        * _estimate_cost(workspace.arrays)
        / _estimate_cost(subset)
    )


@cache
def _resample_to_equal_length(workspace):
    """Return complete, equal-length series of shape (series, channels, steps)."""
    length = max(MIN_LENGTH, *map(len, workspace.arrays))
    return np.array(
        [array[np.arange(length) * len(array) // length].T for array in workspace.arrays]
    )


@cache
def _fit_minirocket(workspace):
    return make_minirocket(0).fit(_resample_to_equal_length(workspace), workspace.data.labels)


def _time_gru_epoch(workspace):
    series = [torch.tensor(array, dtype=torch.float32) for array in workspace.arrays]
    network = torch.nn.GRU(series[0].shape[1], 64)

    def run_epoch():
        for start in range(0, len(series), 64):
            network(torch.nn.utils.rnn.pad_sequence(series[start : start + 64]))[1].sum().backward()

    return measure_seconds(run_epoch)


def _time_read_and_sort(workspace):
    return measure_min_seconds(lambda: pl.read_csv(workspace.csv).sort("id", "time", "channel"))


PEERS = {
    "DTW": partial(_time_all_pairs, peers.make_pairwise_dtw_jobs),
    "soft-DTW": partial(_time_all_pairs, peers.make_pairwise_soft_dtw_jobs),
    "GAK": partial(_time_all_pairs, partial(peers.make_pairwise_gak_jobs, sigma=10.0)),
    "MiniRocket fit": lambda workspace: measure_min_seconds(
        lambda: make_minirocket(0).fit(_resample_to_equal_length(workspace), workspace.data.labels)
    ),
    "MiniRocket predict": lambda workspace: measure_min_seconds(
        lambda: _fit_minirocket(workspace).predict(_resample_to_equal_length(workspace))
    ),
}
LOWER_BOUNDS = {"GRU epoch": _time_gru_epoch, "Polars": _time_read_and_sort}


@cache
def time_reference(name, workspace):
    return (PEERS | LOWER_BOUNDS)[name](workspace)
