"""Jobs that call the peer libraries with two threads, on input preconverted to their layouts."""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = "2"

import warnings
from functools import partial

import numpy as np
from aeon import distances as aeon
from dtaidistance import dtw, dtw_ndim
from timing import measure_median_seconds, measure_seconds, measure_warm_medians
from tslearn import metrics as tslearn
from tslearn.utils import to_time_series_dataset

warnings.simplefilter("ignore")


def convert_for_aeon(series):
    transposed = [np.ascontiguousarray(array.T) for array in series]
    return np.array(transposed) if isinstance(series, np.ndarray) else transposed


def convert_for_dtaidistance(series):
    """Return the dtaidistance module for the channel count, and `series` in its layout."""
    if series[0].shape[1] == 1:
        return dtw, [np.ascontiguousarray(array[:, 0]) for array in series]
    return dtw_ndim, np.ascontiguousarray(series) if isinstance(series, np.ndarray) else series


def make_pairwise_dtw_jobs(series, radius=None):
    module, peer_input = convert_for_dtaidistance(series)
    # Band width: aeon takes a fraction of the length, dtaidistance radius + 1, tslearn the radius.
    window_fraction, window = (
        (None, None) if radius is None else (radius / len(series[0]), radius + 1)
    )
    return {
        "aeon": partial(
            aeon.dtw_pairwise_distance, convert_for_aeon(series), window=window_fraction, n_jobs=2
        ),
        "dtaidistance": partial(
            module.distance_matrix_fast, peer_input, window=window, parallel=True
        ),
        "tslearn": partial(
            tslearn.cdist_dtw, to_time_series_dataset(series), sakoe_chiba_radius=radius, n_jobs=2
        ),
    }


def make_pairwise_soft_dtw_jobs(series):
    return {
        "aeon": partial(aeon.soft_dtw_pairwise_distance, convert_for_aeon(series), n_jobs=2),
        "tslearn": partial(tslearn.cdist_soft_dtw, to_time_series_dataset(series), n_jobs=2),
    }


def make_pairwise_gak_jobs(series, sigma):
    peer_input = to_time_series_dataset(series)
    return {"tslearn": partial(tslearn.cdist_gak, peer_input, sigma=sigma, n_jobs=2)}


def subsample_series(series, count=60):
    return series[:: max(1, len(series) // count)]


def time_against_fastest_peer(uneven_jobs, peer_jobs, screening_jobs):
    """Return the fastest peer's name, and median seconds for the candidates and `uneven_jobs`.

    `screening_jobs` run the peers on a smaller input, only to exclude the much slower ones.
    """
    is_slow = (
        sum(measure_seconds(job) for job in screening_jobs.values()) > 1
    )  # The first call may compile.
    times = measure_median_seconds(screening_jobs, repeats=1 if is_slow else 9)
    min_seconds = min(times.values())
    # Start-up overhead biases a short screening run more than a long one.
    tolerance_factor = 4 if min_seconds < 0.05 else 1.3
    candidate_jobs = {
        name: peer_jobs[name]
        for name in screening_jobs
        if times[name] <= tolerance_factor * min_seconds
    }
    times = measure_warm_medians({**candidate_jobs, **uneven_jobs})
    return min(candidate_jobs, key=times.get), times


def count_pairs(series):
    return len(series) * (len(series) - 1) / 2
