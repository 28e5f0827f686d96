from functools import cache, partial

import numpy as np
import oracles
import pytest
from samples import irregular, walks
from scipy.special import logsumexp, softmax

import uneven
from uneven import DTW, GAK, InputError, SeriesSet, SoftDTW, nearest, pairwise

# Lengths straddle the row-block and strip sizes; there are enough series to fill all SIMD lanes.
SHORT_SERIES = walks([1, 2, 7, 8, 9, 16, 17, 25] * 2 + [3, 30], channels=2)
LONG_SERIES = walks([1, 127, 128, 129, 270], channels=1, seed=1)
TOLERANCES = {"float32": 1e-4, "float64": 1e-9}
ORACLES = {
    "dtw": (DTW(), oracles.dtw),
    "lock-step band": (DTW(0), partial(oracles.dtw, radius=0)),
    "band": (DTW(3), partial(oracles.dtw, radius=3)),
    **{
        f"soft {gamma}": (SoftDTW(gamma, debias=False), partial(oracles.soft_dtw, gamma=gamma))
        for gamma in (0.001, 1, 1000)
    },
}


@cache
def compute_expected_matrix(name, is_long):
    return oracles.matrix(ORACLES[name][1], LONG_SERIES if is_long else SHORT_SERIES)


def test_recurrences_match_path_enumeration():
    x, y = walks([4, 5])
    paths = [tuple(np.transpose(path)) for path in oracles.warping_paths(4, 5)]
    costs = np.array([oracles.local_costs(x, y, "squared")[path].sum() for path in paths])
    log_kernels = np.array([-oracles.gak_costs(x, y, 3)[path].sum() for path in paths])
    assert DTW()(x, y) == pytest.approx(np.sqrt(costs.min()), 1e-12)
    np.testing.assert_array_equal(DTW().path(x, y).T, paths[costs.argmin()])
    assert SoftDTW(5, debias=False)(x, y) == pytest.approx(-5 * logsumexp(-costs / 5), 1e-12)
    assert GAK(3, debias=False)(x, y) == pytest.approx(-logsumexp(log_kernels), 1e-12)
    for distance, log_values in ((SoftDTW(5), -costs / 5), (GAK(3), log_kernels)):
        visit_probabilities = np.zeros((4, 5))
        for path, probability in zip(paths, softmax(log_values), strict=True):
            visit_probabilities[path] += probability
        np.testing.assert_allclose(distance.alignment(x, y), visit_probabilities, atol=1e-12)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("name", ORACLES)
def test_pairwise_matches_reference_recurrence(name, is_long, dtype):
    series, distance, expected = (
        LONG_SERIES if is_long else SHORT_SERIES,
        ORACLES[name][0],
        compute_expected_matrix(name, is_long),
    )
    assert_close = partial(np.testing.assert_allclose, rtol=TOLERANCES[dtype], atol=1e-12)
    assert_close(pairwise(series, distance=distance, dtype=dtype), expected)
    assert_close(pairwise(series, series * 7, distance=distance, dtype=dtype), np.tile(expected, 7))
    assert_close([[distance(x, y) for y in series] for x in series], expected, rtol=1e-9)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("scale", [0.5, 30])
def test_soft_dtw_divergence_and_gak_distance_match_oracles(scale, dtype):
    series = SHORT_SERIES[:9] * 2
    soft_divergences = oracles.divergences(
        oracles.matrix(partial(oracles.soft_dtw, gamma=scale), series)
    )
    log_values = oracles.divergences(oracles.matrix(partial(oracles.log_gak, sigma=scale), series))
    for distance, expected in (
        (SoftDTW(scale), soft_divergences),
        (GAK(scale), np.sqrt(2 - 2 * np.exp(log_values))),
    ):
        actual = pairwise(series, distance=distance, dtype=dtype)
        np.testing.assert_allclose(actual, expected, rtol=TOLERANCES[dtype])
        assert distance(series[3], series[4]) == pytest.approx(expected[3, 4], 1e-9)


@pytest.mark.parametrize("radius", [None, 0, 5])
@pytest.mark.parametrize("lengths", [(1, 1), (1, 40), (40, 1), (300, 300), (140, 400), (400, 9)])
def test_dtw_path_matches_oracle(lengths, radius):
    x, y = walks(lengths)
    np.testing.assert_array_equal(DTW(radius).path(x, y), oracles.dtw_path(x, y, radius))


def test_soft_alignment_matches_finite_difference_on_long_series():
    x, y = walks([150, 200], channels=1)
    costs, perturbation = (
        oracles.local_costs(x, y, "squared"),
        np.random.default_rng(0).random((150, 200)),
    )
    above, below = (
        oracles.warping_table(costs + s * perturbation, 2)[-1, -1] for s in (1e-5, -1e-5)
    )
    assert (SoftDTW(2).alignment(x, y) * perturbation).sum() == pytest.approx(
        (above - below) / 2e-5, 1e-6
    )


@pytest.mark.parametrize("distance", [DTW(), DTW(4), SoftDTW(), GAK()], ids=repr)
def test_missing_values_are_interpolated_in_time(distance):
    incomplete = SeriesSet.from_arrays([[0, np.nan, 8], [1, 5]], [[0, 1, 4], [0, 3]])
    filled = SeriesSet.from_arrays([[0, 2, 8], [1, 5]])
    assert distance(*incomplete) == pytest.approx(distance(*filled))
    other = np.array([1.0, 5])
    for index in range(3):
        with_nan = np.where(np.arange(3) == index, np.nan, 4.0)
        assert distance(with_nan, other) == pytest.approx(distance(np.full(3, 4), other))
        assert distance(other, with_nan) == pytest.approx(distance(np.full(3, 4), other))


@pytest.mark.parametrize("radius", [None, 6])
@pytest.mark.parametrize("n_neighbors", [1, 4, 150])
@pytest.mark.parametrize("seed", range(3))
def test_pruned_search_matches_exhaustive_search(radius, n_neighbors, seed):
    lengths = np.random.default_rng(seed).integers(20, 90, 420)
    series = [
        walk + 1e4 * (seed == 2) * (index % 2) for index, walk in enumerate(walks(lengths, 1, seed))
    ]
    queries, references = series[:20], series[10:] + series[:5]
    matrix = pairwise(queries, references, distance=DTW(radius))
    distances, indices = nearest(queries, references, n_neighbors, distance=DTW(radius))
    np.testing.assert_allclose(distances, np.sort(matrix)[:, :n_neighbors], rtol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(matrix, indices, 1), distances, rtol=1e-4)


def test_pruning_bound_ignores_excluded_series():
    data = SeriesSet.from_arrays(walks([30] * 200, 1), groups=np.arange(200) % 4)
    distances, _ = uneven.Index(DTW()).add(data).search(data[:40], 2, exclude_own_group=True)
    matrix = pairwise(data[:40], data, distance=DTW())
    matrix[data.groups[:40, None] == data.groups] = np.inf
    np.testing.assert_allclose(distances, np.sort(matrix)[:, :2], rtol=1e-5)


@pytest.mark.parametrize("length", [500, 5000])
def test_gak_is_finite_on_long_series(length):
    x, y = walks([length, length - 9], 1)
    matrix = pairwise([x, y, x], distance=GAK())
    assert matrix[0, 2] == 0
    assert 0 < matrix[0, 1] == pytest.approx(GAK().fit([x, y, x])(x, y), 1e-4)


def test_gak_bandwidth_is_positive_on_constant_series():
    assert GAK().fit(np.ones((3, 6))).sigma_ > 0
    assert not pairwise(np.ones((3, 6)), distance=GAK()).any()
    assert GAK()(np.ones(6), np.zeros(6)) > 0


def test_gak_ranks_neighbors_when_kernel_underflows():
    distances, indices = nearest([[0.0] * 9], [[s] * 9 for s in (9, 7, 8)], 3, distance=GAK(0.1))
    np.testing.assert_allclose(distances, np.sqrt(2), rtol=1e-6)
    assert indices.tolist() == [[1, 2, 0]]


@pytest.mark.parametrize("scale", [1e-60, 1e-21, 1e25, 1e60])
def test_gak_is_scale_invariant(scale):
    scaled = pairwise([walk * scale for walk in SHORT_SERIES], distance=GAK())
    np.testing.assert_allclose(scaled, pairwise(SHORT_SERIES, distance=GAK()), rtol=1e-4)


@pytest.mark.parametrize("distance", [DTW(), SoftDTW(), SoftDTW(debias=False), GAK()], ids=repr)
def test_float32_matches_float64_on_near_duplicates_and_long_series(distance):
    rng = np.random.default_rng(0)
    near_duplicates = 1e6 + 1e3 * rng.normal(size=(50, 2)) + 0.01 * rng.normal(size=(20, 50, 2))
    for series in (near_duplicates, [np.full(9000, level) for level in (0.1, 0.2, 0.43)]):
        single, double = (pairwise(series, distance=distance, dtype=dtype) for dtype in TOLERANCES)
        np.testing.assert_allclose(single, double, rtol=1e-4)


def test_memory_is_linear_in_series_length(python):
    stdout = python(
        "import resource, numpy as np, uneven\n"
        "def measure_peak_rss(length):\n"
        "    x, y = np.random.default_rng(0).normal(size=(2, length))\n"
        "    for distance in uneven.DTW(), uneven.SoftDTW(), uneven.GAK():\n"
        "        distance(x, y), uneven.pairwise([x], [y], distance=distance)\n"
        "    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss\n"
        "before = measure_peak_rss(4200)\n"
        "print(measure_peak_rss(12_000) / before)"
    )
    assert float(stdout) < 1.1  # One byte per table cell would raise the ratio above 1.33.


@pytest.mark.parametrize(
    "distance",
    [DTW(-1), DTW(0.1), DTW(True), SoftDTW(0), SoftDTW(np.nan), SoftDTW("1"), GAK(0), GAK(np.inf)],
    ids=repr,
)
def test_invalid_parameter_is_named_in_input_error(distance):
    name = next(iter(distance.get_params()))
    with pytest.raises(InputError, match=name):
        pairwise(irregular(3), distance=distance)
    with pytest.raises(InputError, match=name):
        distance(np.ones(3), np.ones(3))


@pytest.mark.parametrize(
    "invalid",
    [np.ones((3, 2)), np.ones(0), np.array([1, np.inf]), np.full(3, np.nan), np.ones(100_001)],
)
@pytest.mark.parametrize("distance", [DTW(), SoftDTW(), GAK(1)], ids=repr)
def test_call_with_invalid_array_raises_input_error(distance, invalid):
    for pair in ((invalid, np.ones(3)), (np.ones(3), invalid)):
        with pytest.raises(InputError):
            distance(*pair)


def test_dense_alignment_exceeds_memory_but_banded_path_succeeds():
    x = np.sin(np.arange(100_000) / 50)
    with pytest.raises(InputError, match="GB of memory"):
        DTW(5).alignment(x, x)
    np.testing.assert_array_equal(DTW(5).path(x, x).T, [np.arange(100_000)] * 2)
