"""Causal statistics against a plain version that recomputes each history."""

from dataclasses import replace

import numpy as np
import pytest
from samples import irregular

from uneven.data.observations import Observations
from uneven.features.causal_statistics import CausalStatistics, PredictionPoints

DECAY_TIMES = np.array([2.0, 9.0])


def compute_plain_statistics(times, values, now, is_event):
    if not len(values):
        return [np.nan] * 9 + [0] + [np.nan, np.nan, 0] * 2
    defined, centered = 1 if len(values) > 1 else np.nan, times - times.mean()
    slope = 9 * (centered @ (values - values.mean())) / (centered @ centered + 1)
    row = [values[-1], values.mean(), values[-1] - values[0], values.min(), values.max()]
    row += [defined * values.std(), defined * (values[-1] - values[-2:][0]), defined * slope]
    row += [np.log1p((now - times[-1]) / 2), np.log1p(len(values))]
    for decay_time in DECAY_TIMES:
        weights = np.exp((times - now) / decay_time)
        mean = np.average(values, weights=weights)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        row += [mean, defined * deviation, weights @ values if is_event else weights.sum()]
    return row


@pytest.mark.parametrize("offset", [0, 1e9])
def test_statistics_equal_the_plain_version(offset):
    data, rng = irregular(6), np.random.default_rng(0)
    data = replace(data, times=data.times + offset, events=data.channels[:1])
    series = np.array([0, 2, 3, 5]).repeat(8)
    times = np.sort(rng.choice(np.r_[data.times, data.times - 1], (4, 8))).ravel()
    actual = CausalStatistics(DECAY_TIMES).transform(data, PredictionPoints(series, times))
    observed = Observations.from_series_set(data)
    for row, index, now in zip(actual, series, times, strict=True):
        for channel, statistics in enumerate(row):
            rows = (observed.series == index) & (observed.channels == channel)
            rows &= observed.times <= now
            arguments = observed.times[rows], observed.values[rows], now, channel == 0
            expected = compute_plain_statistics(*arguments)
            np.testing.assert_allclose(statistics, expected, rtol=1e-4, atol=1e-4)
