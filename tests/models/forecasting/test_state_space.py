"""The Kalman filter, cycle detection and pair sampling, against plain computations."""

import numpy as np
import pytest
from samples import irregular

from uneven.data.observations import Observations
from uneven.data.outcome_times import remove_later_steps
from uneven.models.forecasting.cycles import find_cycles
from uneven.models.forecasting.kalman import Process
from uneven.models.forecasting.pairs import sample_pairs

PROCESS = Process(
    0.3,
    np.array([0.5, 2.0, -1.0, 4.0, 1.5, 0.2]),
    np.array([1.0, 0.1, 0.2, 0.0, 0.01, 0.01]),
    np.array([0, 0, 0, 0, 1 / 7, 1 / 3]),
)


def compute_covariances(first_times, second_times):
    lags = np.abs(np.subtract.outer(first_times, second_times))[..., None]
    _, weights, rates, frequencies = PROCESS
    return (weights * np.exp(-rates * lags) * np.cos(2 * np.pi * frequencies * lags)).sum(-1)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_filter_equals_dense_gaussian_conditioning(offset):
    rng = np.random.default_rng(0)
    times = offset + np.sort(rng.uniform(0, 60, (2, 40))).ravel()
    values = rng.normal(size=80)
    starts, stops = np.array([0, 0, 0, 0, 40, 40, 40]), np.array([0, 1, 17, 17, 40, 55, 80])
    query_times = times[stops - 1] + rng.uniform(0, 20, len(stops))
    actual = PROCESS.predict_values(times, values, starts, stops, query_times)
    for moments, start, stop, time in zip(actual.T, starts, stops, query_times, strict=True):
        known = times[start:stop]
        cross = compute_covariances(time, known)
        noise = PROCESS.noise_variance * np.eye(len(known))
        gains = np.linalg.solve(compute_covariances(known, known) + noise, cross)
        variance = compute_covariances(time, time) + PROCESS.noise_variance - gains @ cross
        np.testing.assert_allclose(moments, [gains @ values[start:stop], variance], atol=1e-9)


@pytest.mark.parametrize("week", [168, None])
def test_cycles_are_found_at_random_times(week):
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 1_400, 1_200))
    periods, amplitudes = np.array([24, 168, 9.3]), np.array([3, 2, 1])
    values = np.sin(2 * np.pi * times[:, None] / periods) @ amplitudes + rng.normal(size=len(times))
    frequencies, variances = find_cycles([(times, values + times / 300)], week)
    np.testing.assert_allclose(1 / frequencies[:3], periods, rtol=0.005)
    np.testing.assert_allclose(variances[:3], amplitudes**2 / 2, rtol=0.4)
    assert variances[3:].sum() < 0.3


def test_noise_and_random_walks_rarely_have_cycles():
    noise = np.random.default_rng(0).normal(size=(20, 500))
    paths = [*noise, *noise.cumsum(1)]
    assert sum(len(find_cycles([(np.arange(500.0), path)], None)[0]) > 0 for path in paths) <= 2


@pytest.mark.parametrize("max_horizon", [None, 3.0])
def test_sampled_pairs_are_later_observations_of_selected_steps(max_horizon):
    data = remove_later_steps(irregular(20), np.full(20, np.inf))
    is_selected = data.times > 10
    pairs, indices = sample_pairs(data, is_selected, 80, np.random.default_rng(0), max_horizon)
    expected = Observations.from_series_set(data).select_observations(indices)
    np.testing.assert_array_equal([pairs.series, pairs.times, pairs.channels], expected[:3])
    horizons = pairs.compute_horizons(data)
    assert len(np.unique(pairs.origins)) == 80
    assert is_selected[pairs.origins].all()
    assert 0 < horizons.min() < horizons.max() <= (max_horizon or np.inf)
