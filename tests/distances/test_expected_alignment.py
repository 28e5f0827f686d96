from functools import partial

import numpy as np
import oracles
import polars as pl
import pytest
from samples import irregular, irregular_arrays, walks

import uneven
from uneven import ExpectedAlignment, InputError, SeriesSet, pairwise

COSTS = list(oracles.METRICS)


def assert_matches_in_both_precisions(data, distance, expected):
    np.testing.assert_allclose(
        pairwise(data, distance=distance, dtype="float64"), expected, rtol=1e-9
    )
    np.testing.assert_allclose(pairwise(data, distance=distance), expected, rtol=1e-4)


@pytest.mark.parametrize("debias", [False, True])
@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("path_lengths", [(1, 1), (2, 4)])
def test_matches_mean_over_enumerated_paths(cost, debias, path_lengths):
    series = walks([1, 2, 3, 4, 4, 5])
    expected = oracles.matrix(
        partial(oracles.enumerated, path_lengths=path_lengths, cost=cost), series, debias
    )
    assert_matches_in_both_precisions(
        series, ExpectedAlignment(path_lengths, cost, debias), expected
    )


@pytest.mark.parametrize("cost", ["euclidean", "squared"])
@pytest.mark.parametrize("channels", [1, 20])
@pytest.mark.parametrize("path_lengths", [(7, 9), (300, 301)])
def test_banded_computation_matches_oracle_on_long_and_unequal_lengths(
    cost, channels, path_lengths
):
    series = walks([2, 17, 33, 260, 260], channels)
    for debias in (False, True):
        oracle = partial(oracles.on_index_clock, path_lengths=path_lengths, cost=cost)
        expected = oracles.matrix(oracle, series, debias)
        assert_matches_in_both_precisions(
            series, ExpectedAlignment(path_lengths, cost, debias), expected
        )


@pytest.mark.parametrize("debias", [False, True])
@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize(
    ("missing", "path_lengths"), [(0, (3, 6)), (0.4, (3, 6)), (0.4, (400, 400))]
)
def test_time_clock_matches_nearest_observation_oracle(cost, debias, missing, path_lengths):
    times, values, _ = irregular_arrays(7, missing=missing)
    window = min(map(min, times)), max(map(max, times))
    fill_values = np.nanmedian(np.concatenate(values), axis=0)
    frames = [
        oracles.nearest_value_frames(*pair, window, fill_values)
        for pair in zip(times, values, strict=True)
    ]
    expected = oracles.matrix(
        partial(oracles.on_time_clock, path_lengths=path_lengths, cost=cost), frames, debias
    )
    assert_matches_in_both_precisions(
        SeriesSet.from_arrays(values, times),
        ExpectedAlignment(path_lengths, cost, debias),
        expected,
    )


def test_index_clock_interpolates_gaps_and_imputes_absent_channel_with_median():
    nan = np.nan
    incomplete = [[[nan, 1], [2, nan], [nan, nan], [8, 7], [nan, nan]], [[1, nan], [5, nan]]]
    filled = [[[2, 1], [2, 3], [5, 5], [8, 7], [8, 7]], [[1, 4], [5, 4]]]
    expected = oracles.enumerated(*(np.array(series, float) for series in filled), (2, 3))
    distance = ExpectedAlignment((2, 3), debias=False)
    assert pairwise(incomplete, distance=distance, dtype="float64")[0, 1] == pytest.approx(
        expected, 1e-9
    )


@pytest.mark.parametrize("cost", ["euclidean", "squared"])
def test_event_channels_are_cumulative_sums(cost):
    table = pl.DataFrame(
        {
            "id": [1, 1, 1, 2, 2],
            "time": [0, 2, 10, 5, 5],
            "channel": "dose",
            "value": [1.0, 2, 9, 1, 3],
        }
    )
    frames = [
        (np.array([0, 0.2, 1]), np.array([[1.0], [3]])),
        (np.array([0, 0.5, 1]), np.array([[0.0], [4]])),
    ]
    expected = oracles.matrix(
        partial(oracles.on_time_clock, path_lengths=(3, 3), cost=cost), frames, True
    )
    data = uneven.read(table, events="dose")
    assert_matches_in_both_precisions(data, ExpectedAlignment((3, 3), cost, scale=False), expected)
    index_distance = ExpectedAlignment((3, 3), cost, clock="index", scale=False)
    assert_matches_in_both_precisions(
        data, index_distance, pairwise([[1, 3, 12], [4]], distance=index_distance, dtype="float64")
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("clock", ["index", "time"])
@pytest.mark.parametrize("cost", ["euclidean", "squared", "manhattan"])
def test_pseudometric_axioms_hold_on_irregular_incomplete_series(cost, clock, seed):
    data = irregular(40, seed)[[*range(40), 3]]
    distance = ExpectedAlignment(cost=cost, clock=clock)
    matrix = pairwise(data, data[:], distance=distance, dtype="float64")
    assert distance.is_metric
    assert not matrix.diagonal().any()
    assert matrix[3, 40] == 0
    np.testing.assert_allclose(matrix, matrix.T, rtol=1e-10)
    assert (matrix[:, None, :] <= matrix[:, :, None] + matrix[None] + 1e-10).all()


@pytest.mark.parametrize("cost", ["euclidean", "squared"])
@pytest.mark.parametrize("debias", [False, True])
@pytest.mark.parametrize(
    "case", ["offset", "two offsets", "outlier", "near duplicates", "tiny", "large"]
)
def test_float32_is_accurate_on_ill_conditioned_values(case, cost, debias):
    series = np.array(walks([12] * 24, seed=3))
    if case == "offset":
        series = 1e6 + 0.01 * series
    elif case == "two offsets":
        series = 0.01 * series + 1e6 * (np.arange(24) < 5)[:, None, None]
    elif case == "outlier":
        series[0, 4, 1] = 1e9
    elif case == "near duplicates":
        series[1:4] = series[0] + 1e-3 * series[1:4]
    else:
        series *= 1e-18 if case == "tiny" else 1e17
    indices = [0, 1, 2, 10]
    expected = oracles.matrix(
        partial(oracles.on_index_clock, path_lengths=(9, 10), cost=cost), series[indices], debias
    )
    actual = pairwise(series, distance=ExpectedAlignment((9, 10), cost, debias))
    np.testing.assert_allclose(actual[np.ix_(indices, indices)], expected, rtol=1e-4)


def test_float32_overflow_raises_input_error():
    series = np.array(walks([5, 5])) * 1e45
    with pytest.raises(InputError, match="overflow"):
        pairwise(series, distance=ExpectedAlignment(cost="squared"))
    assert np.isfinite(pairwise(series, dtype="float64")).all()


@pytest.mark.parametrize("clock", ["index", "time"])
def test_transform_embeds_squared_cost_distance(clock):
    data = irregular()
    distance = ExpectedAlignment(cost="squared", clock=clock).fit(data)
    vectors = distance.transform(data)
    expected = pairwise(data, distance=distance, dtype="float64")
    np.testing.assert_allclose(oracles.local_costs(vectors, vectors), expected, rtol=1e-6)


def test_default_parameters_are_estimated_from_data():
    fitted = ExpectedAlignment().fit(walks([10, 20, 90]))
    assert (fitted.path_lengths_, fitted.clock_) == ((20, 30), "index")
    assert ExpectedAlignment().fit(irregular()).clock_ == "time"
    regular = SeriesSet.from_arrays(np.ones((2, 4)), [0, 5, 10, 15])
    assert ExpectedAlignment().fit(regular).clock_ == "index"


def test_observations_outside_window_emit_notice():
    distance = ExpectedAlignment().fit(irregular())
    outside_window = SeriesSet.from_arrays([np.ones((3, 3))], [30, 60, 70])
    with pytest.warns(uneven.Notice, match="6 observations are outside the fitted window"):
        pairwise(outside_window, distance=distance)


def test_disjoint_time_ranges_emit_notice():
    disjoint = SeriesSet.from_arrays(np.ones((2, 3)), [[0, 1, 5], [1000, 1001, 1005]])
    with pytest.warns(uneven.Notice, match="origin"):
        ExpectedAlignment().fit(disjoint)


@pytest.mark.parametrize(
    "parameters",
    [
        {"path_lengths": (5, 2)},
        {"path_lengths": 4},
        {"path_lengths": (0, 2)},
        {"path_lengths": (1.5, 2)},
        {"cost": "l7"},
        {"clock": "unknown"},
    ],
)
def test_invalid_parameter_is_named_in_input_error(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        ExpectedAlignment(**parameters).fit(walks([3, 3]))


def test_single_missing_value_in_wide_series_stays_within_frame_limit():
    values = np.random.default_rng(0).normal(size=(2, 400, 300))
    values[1, 5, 3] = np.nan
    assert pairwise(SeriesSet.from_arrays(values, np.arange(400)))[0, 1] > 0


def test_series_above_frame_limit_raises_input_error():
    with pytest.raises(InputError, match="expected at most 100,000"):
        pairwise([np.zeros(100_001), np.zeros(3)])
