"""DTW, soft-DTW and GAK compared with peer libraries. Sections: pairs, jobs, agreement."""

import peers  # isort: skip
import sys
from functools import partial

import datasets
import numpy as np
import pysdtw
import torch
from aeon import distances as aeon
from aeon.classification.distance_based import KNeighborsTimeSeriesClassifier
from dtaidistance.subsequence.subsequencesearch import subsequence_search
from timing import compute_geometric_mean, print_header, print_row
from tslearn import metrics as tslearn
from tslearn.neighbors import KNeighborsTimeSeries
from tslearn.utils import to_time_series_dataset

import uneven
from uneven import DTW, GAK, SoftDTW
from uneven.nn import AlignmentLoss

DTYPES = ("float32", "float64")
# Input size limits for pairwise soft-DTW and GAK, for which the peers are slowest.
MAX_CELLS, MAX_SERIES = 2e8, 200


def generate_random_walks(series_count, length, channel_count, seed=0):
    return (
        np.random.default_rng(seed)
        .normal(size=(series_count, length, channel_count))
        .cumsum(axis=1)
    )


def benchmark_all_pairs():
    for name, distance in {"DTW": DTW(), "SoftDTW": SoftDTW(), "GAK": GAK()}.items():
        print_header(name, "Series", "Fastest peer, a pair", *DTYPES)
        ratios = [
            _benchmark_dataset(distance, *dataset) for dataset in datasets.iter_speed_datasets()
        ]
        print_row(
            "**Geometric mean**",
            "",
            "",
            *(f"**{ratio:.1f}×**" for ratio in compute_geometric_mean(ratios)),
        )


def _benchmark_dataset(distance, name, series):
    make_peer_jobs = peers.make_pairwise_dtw_jobs
    if not isinstance(distance, DTW):
        max_series_count = np.sqrt(2 * MAX_CELLS) / np.mean([len(array) for array in series])
        series = peers.subsample_series(series, min(MAX_SERIES, int(max_series_count)))
        make_peer_jobs = peers.make_pairwise_soft_dtw_jobs
    if isinstance(distance, GAK):
        make_peer_jobs = partial(peers.make_pairwise_gak_jobs, sigma=GAK().fit(series).sigma_)
    uneven_jobs = {
        dtype: partial(uneven.pairwise, series, distance=distance, dtype=dtype) for dtype in DTYPES
    }
    peer, times = peers.time_against_fastest_peer(
        uneven_jobs, make_peer_jobs(series), make_peer_jobs(peers.subsample_series(series, 20))
    )
    ratios = [times[peer] / times[dtype] for dtype in DTYPES]
    peer_summary = f"{peer}, {times[peer] / peers.count_pairs(series) * 1e6:.3g} µs"
    print_row(name, len(series), peer_summary, *(f"{ratio:.1f}×" for ratio in ratios))
    return ratios


def compare_with_peers(job_name, uneven_job, peer_jobs, call_count=1, screening_jobs=None):
    def make_repeated_jobs(jobs):
        return {name: partial(_repeat_call, call, call_count) for name, call in jobs.items()}

    peer, times = peers.time_against_fastest_peer(
        make_repeated_jobs({"uneven": uneven_job}),
        make_repeated_jobs(peer_jobs),
        make_repeated_jobs(screening_jobs or peer_jobs),
    )
    print_row(
        job_name,
        f"{peer}, {times[peer] / call_count * 1e3:.3g} ms",
        f"{times[peer] / times['uneven']:.1f}×",
    )


def _repeat_call(call, count):
    for _ in range(count):
        call()


def benchmark_single_pair(length, channel_count):
    x, y = pair = generate_random_walks(2, length, channel_count)
    (module, peer_input), aeon_input = (
        peers.convert_for_dtaidistance(pair),
        peers.convert_for_aeon(pair),
    )
    shape, call_count = f"one pair, {length:,} × {channel_count}", max(1, 1_000_000 // length**2)
    peer_jobs = {
        "aeon": partial(aeon.dtw_distance, *aeon_input),
        "dtaidistance": partial(module.distance_fast, *peer_input),
        "dtaidistance, pruning": partial(module.distance_fast, *peer_input, use_pruning=True),
        "tslearn": partial(tslearn.dtw, x, y),
    }
    compare_with_peers(f"DTW, {shape}", lambda: DTW()(x, y), peer_jobs, call_count)
    peer_jobs = {
        "aeon": partial(aeon.soft_dtw_distance, *aeon_input),
        "tslearn": partial(tslearn.soft_dtw, x, y),
    }
    compare_with_peers(
        f"Soft-DTW, {shape}", lambda: SoftDTW(debias=False)(x, y), peer_jobs, call_count
    )
    sigma = GAK().fit(pair).sigma_
    compare_with_peers(
        f"GAK, {shape}",
        lambda: GAK(sigma)(x, y),
        {"tslearn": partial(tslearn.gak, x, y, sigma)},
        call_count,
    )


def benchmark_banded_dtw(name, series):
    radius = len(series[0]) // 10
    uneven_job = partial(uneven.pairwise, series, distance=DTW(radius))
    peer_jobs, screening_jobs = (
        peers.make_pairwise_dtw_jobs(subset, radius)
        for subset in (series, peers.subsample_series(series, 30))
    )
    compare_with_peers(
        f"DTW in a 10% band, {name}", uneven_job, peer_jobs, screening_jobs=screening_jobs
    )


def benchmark_search(name, queries, references):
    uneven_job = partial(uneven.nearest, queries, references, distance=DTW())
    screening_jobs = _make_peer_search_jobs(peers.subsample_series(queries, 4), references)
    compare_with_peers(
        f"DTW 1-NN, {name}",
        uneven_job,
        _make_peer_search_jobs(queries, references),
        screening_jobs=screening_jobs,
    )


def _make_peer_search_jobs(queries, references):
    module, peer_input = peers.convert_for_dtaidistance([*queries, *references])
    block = (0, len(queries)), (len(queries), len(peer_input))
    aeon_model = KNeighborsTimeSeriesClassifier(distance="dtw", n_jobs=2)
    aeon_model.fit(peers.convert_for_aeon(references), np.arange(len(references)) % 2)
    tslearn_model = KNeighborsTimeSeries(1, metric="dtw", n_jobs=2).fit(
        to_time_series_dataset(references)
    )
    return {
        "aeon": partial(aeon_model.predict, peers.convert_for_aeon(queries)),
        "dtaidistance": partial(module.distance_matrix_fast, peer_input, block=block, compact=True),
        "dtaidistance, pruning": lambda: [
            subsequence_search(
                query, peer_input[len(queries) :], use_c=True, use_lb=query.ndim == 1
            ).best_match()
            for query in peer_input[: len(queries)]
        ],
        "tslearn": partial(tslearn_model.kneighbors, to_time_series_dataset(queries)),
    }


def benchmark_training_step(*shape):
    x, y = (
        torch.tensor(generate_random_walks(*shape, seed) / 10, dtype=torch.float32)
        for seed in (0, 1)
    )
    x.requires_grad_()
    losses = {
        "tslearn": tslearn.SoftDTWLossPyTorch(gamma=1.0),
        "pysdtw": pysdtw.SoftDTW(1.0, pysdtw.distance.pairwise_l2_squared, use_cuda=False),
    }

    def make_step_job(loss):
        return lambda: loss(x, y).mean().backward()

    job_name = "Soft-DTW forward and backward, {} × {:,} × {}".format(*shape)
    compare_with_peers(
        job_name,
        make_step_job(AlignmentLoss(SoftDTW(debias=False))),
        {name: make_step_job(loss) for name, loss in losses.items()},
    )


def benchmark_other_jobs():
    print_header("Job", "Fastest peer", "Ours")
    for length, channel_count in [(100, 1), (100, 12), (10_000, 1)]:
        benchmark_single_pair(length, channel_count)
    series_by_name = dict(datasets.iter_speed_datasets())
    for name in ("EEG-32", "Epilepsy"):
        benchmark_banded_dtw(name, series_by_name[name])
    benchmark_banded_dtw("100 walks of 1,000", generate_random_walks(100, 1000, 1))
    for name in ("EEG-32", "JapaneseVowels", "Epilepsy", "PLAID"):
        benchmark_search(
            name, peers.subsample_series(series_by_name[name][1::2], 40), series_by_name[name][::2]
        )
    benchmark_search(
        "one of 2,000 walks of 200",
        generate_random_walks(1, 200, 1, seed=1),
        generate_random_walks(2000, 200, 1),
    )
    for shape in [(32, 24, 1), (32, 100, 1), (64, 100, 8), (32, 50, 64), (8, 1000, 3)]:
        benchmark_training_step(*shape)


def measure_agreement():
    """Print the maximum relative error against tslearn's finite values, on about 40 series."""
    print_header(
        "Data", *(f"{name}, {dtype}" for name in ("DTW", "Soft-DTW", "log GAK") for dtype in DTYPES)
    )
    for name, series in datasets.iter_speed_datasets():
        series, relative_errors = peers.subsample_series(series, 40), []
        padded, gak = to_time_series_dataset(series), GAK().fit(series)
        log_kernels = np.log(
            [[tslearn.unnormalized_gak(x, y, gak.sigma_) for y in series] for x in series]
        )
        for compute_distances, expected in [
            (partial(uneven.pairwise, distance=DTW()), tslearn.cdist_dtw(padded)),
            (
                partial(uneven.pairwise, distance=SoftDTW(debias=False)),
                tslearn.cdist_soft_dtw(padded),
            ),
            (partial(uneven.pairwise, distance=GAK(gak.sigma_, debias=False)), -log_kernels),
        ]:
            is_comparable = np.isfinite(expected) & (np.abs(expected) > 1e-6)
            relative_errors += [
                np.abs(
                    compute_distances(series, dtype=dtype)[is_comparable] / expected[is_comparable]
                    - 1
                ).max()
                for dtype in DTYPES
            ]
        print_row(name, *(f"{error:.0e}" for error in relative_errors))


SECTIONS = {
    "pairs": benchmark_all_pairs,
    "jobs": benchmark_other_jobs,
    "agreement": measure_agreement,
}
for section in sys.argv[1:] or SECTIONS:
    SECTIONS[section]()
