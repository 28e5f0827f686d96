import io
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import irregular, walks

from uneven import ExpectedAlignment, InputError, SeriesSet, nearest, pairwise
from uneven.core import progress
from uneven.distances.engine import tiles
from uneven.distances.engine.precision import MixedPrecisionBlock


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "MIN_BLOCK_COST", 200)
    monkeypatch.setattr(tiles, "MAX_BLOCK_COST", 400)
    monkeypatch.setattr(tiles, "MAX_PREPARED_BYTES", 20_000)


@pytest.mark.parametrize("cost", ["euclidean", "squared"])
def test_tiled_matrix_matches_untiled_matrix(cost, request):
    data = irregular(70)
    distance = ExpectedAlignment(cost=cost).fit(data)
    expected = pairwise(data, distance=distance)
    request.getfixturevalue("small_tiles")
    representation = distance.compute_representation(data, "float32", 1)
    assert len(tiles.BlockCollection(distance, representation, "float32", 1).chunks) > 1
    tiled = pairwise(data, distance=distance, n_jobs=3)
    np.testing.assert_array_equal(tiled, tiled.T)
    np.testing.assert_allclose(tiled, expected, rtol=1e-5)
    np.testing.assert_allclose(
        pairwise(data[20:], data[:45], distance=distance), expected[20:, :45], rtol=1e-5
    )


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("n_neighbors", [1, 7, 60])
def test_nearest_matches_stable_sort_of_pairwise(n_neighbors):
    references = irregular(30)[[*range(30), *range(30)]]
    for queries in (irregular(9, seed=1), references):
        matrix = pairwise(queries, references)
        distances, indices = nearest(queries, references, n_neighbors)
        np.testing.assert_array_equal(indices, matrix.argsort(kind="stable")[:, :n_neighbors])
        np.testing.assert_array_equal(distances, np.sort(matrix)[:, :n_neighbors])


def test_unfitted_distance_is_cloned_and_fitted_on_references():
    queries, references, distance = walks([30, 31]), walks([5, 6, 7]), ExpectedAlignment()
    actual = pairwise(queries, references, distance=distance)
    assert not distance.is_fitted
    np.testing.assert_array_equal(
        actual, pairwise(queries, references, distance=distance.fit(references))
    )


@pytest.mark.parametrize("cost", ["euclidean", "squared"])
def test_nearest_memory_is_bounded_for_250_000_references(cost):
    references = np.random.default_rng(0).normal(size=(250_000, 4))
    distance = ExpectedAlignment(cost=cost)
    nearest(references[:2], references[:9], distance=distance)
    tracemalloc.start()
    indices = nearest(references[:300], references, 2, distance=distance)[1]
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert indices[:, 0].tolist() == list(range(300))
    assert peak_bytes < 0.6 * 300 * 250_000 * 4


def test_matrix_exceeding_memory_raises_input_error_with_size():
    with pytest.raises(
        InputError, match=r"2,000,000 × 2,000,000 matrix requires 16,000.0 GB.*nearest"
    ):
        pairwise(np.zeros((2_000_000, 1)))


def test_concurrent_calls_match_serial_result():
    data = irregular(50)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: pairwise(data, distance="isea"), range(4)))
    for result in results:
        np.testing.assert_array_equal(result, pairwise(data, distance="isea", n_jobs=1))


@pytest.mark.usefixtures("small_tiles")
def test_sigint_cancels_remaining_tiles(monkeypatch):
    started_blocks, compute_distances, signal_lock = (
        [],
        MixedPrecisionBlock.compute_distances,
        threading.Lock(),
    )

    def compute_with_interrupt(block, other, search):
        started_blocks.append(block)
        if signal_lock.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)
        return compute_distances(block, other)

    monkeypatch.setattr(MixedPrecisionBlock, "compute_distances", compute_with_interrupt)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore SIGINT.
    with pytest.raises(KeyboardInterrupt):
        pairwise(irregular(200), n_jobs=2)
    assert len(started_blocks) <= 10


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_bar_is_shown_only_on_tty(monkeypatch, is_terminal):
    stderr_buffer = io.StringIO()
    stderr_buffer.isatty = lambda: is_terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stderr_buffer)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    pairwise(irregular())
    assert ("Distances" in stderr_buffer.getvalue()) == is_terminal


@pytest.mark.parametrize(
    "arguments",
    [{"distance": "dwt"}, {"dtype": int}, {"n_jobs": 0}, {"n_neighbors": 0}, {"n_neighbors": 3}],
)
def test_invalid_argument_is_named_in_input_error(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        nearest(walks([3]), walks([3, 3]), **arguments)


@pytest.mark.parametrize(
    ("series_count", "length", "thread_count"), [(12, 5_000, 16), (16, 20_000, 1)]
)
def test_long_series_are_split_into_blocks_of_bounded_cost(series_count, length, thread_count):
    data = SeriesSet.from_arrays(np.random.default_rng(0).normal(size=(series_count, length, 1)))
    blocks = tiles.BlockCollection(ExpectedAlignment().fit(data), data, np.float32, thread_count)
    block_costs = [
        blocks.series_costs[indices].sum() for chunk in blocks.chunks for indices in chunk
    ]
    assert np.sqrt(thread_count) <= len(block_costs) < series_count
    assert max(block_costs) <= tiles.MAX_SHARED_BLOCK_COST
