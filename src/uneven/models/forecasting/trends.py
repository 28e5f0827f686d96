"""Channels that trend, whose range in training says little about their future values."""

from dataclasses import replace

import numpy as np

from uneven.core.types import Array
from uneven.data.observations import Observations
from uneven.data.series import SeriesSet
from uneven.models.forecasting.state_space import split_histories
from uneven.preprocessing.fitted_ranges import FittedRanges
from uneven.preprocessing.preprocessor import Preprocessor

MIN_TREND_VALUES, MIN_TREND_CORRELATION, MIN_SERIES_AT_LIMIT = 10, 0.7, 3


def compute_trend_correlations(data: SeriesSet) -> Array:
    """Return each channel's correlation with time, averaged over its longer series."""
    correlations = np.zeros(len(data.channels))
    for channel, (steps, times, values) in enumerate(split_histories(data)):
        series = data.step_offsets.searchsorted(steps, "right")
        counts = np.bincount(series)
        if (is_long := counts >= MIN_TREND_VALUES).any():
            x, y = (
                own - np.bincount(series, own)[series] / counts[series] for own in (times, values)
            )
            xy, xx, yy = (np.bincount(series, terms)[is_long] for terms in (x * y, x * x, y * y))
            correlations[channel] = np.mean(xy / np.sqrt(xx * yy + np.finfo(float).tiny))
    return correlations


def release_trending_channels(
    preprocessor: Preprocessor, data: SeriesSet, is_logarithmic: Array
) -> tuple[Preprocessor, FittedRanges]:
    """Return `preprocessor` and the ranges of `data`, without limits that a trend will cross."""
    correlations, limits = compute_trend_correlations(data), preprocessor.limits
    assert limits is not None
    is_rising, is_falling = (
        correlations > MIN_TREND_CORRELATION,
        correlations < -MIN_TREND_CORRELATION,
    )
    series, _, channels, values, _ = Observations.from_series_set(data)

    def count_series_at(levels: Array) -> Array:
        keys = np.unique((series * len(levels) + channels)[values == levels[channels]])
        return np.bincount(keys % len(levels), minlength=len(levels))

    def release_limits(levels: Array, is_approached: Array, infinity: float) -> Array:
        is_confirmed = limits.is_user_specified | (count_series_at(levels) >= MIN_SERIES_AT_LIMIT)
        return np.where(is_approached & ~is_confirmed, infinity, levels)

    has_floor = ~is_falling | is_logarithmic | (count_series_at(0 * correlations) > 0)
    released = replace(
        limits,
        lows=release_limits(limits.lows, is_falling, -np.inf),
        highs=release_limits(limits.highs, is_rising, np.inf),
    )
    ranges = FittedRanges.fit(data)
    ranges.values[is_rising | is_falling] = np.nan
    is_nonnegative = preprocessor.is_nonnegative & has_floor
    return replace(preprocessor, limits=released, is_nonnegative=is_nonnegative), ranges
