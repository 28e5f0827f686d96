"""Logarithmic transforms of skewed channels, which linear models otherwise fit poorly."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from uneven.core.types import Array
from uneven.data.series import SeriesSet
from uneven.preprocessing.scaling import (
    LINEAR_RANGE,
    MIN_COUNT_FOR_AVERAGING,
    ChannelScaler,
    split_values_by_channel,
)

MIN_DISTINCT_VALUES = 10  # Fewer are a score or a category.
MIN_SKEWNESS = 0.15
WIDTH_FRACTIONS = (1.0, 0.3, 0.05)  # of a channel's median positive value
SKEWNESS_SAMPLE_SIZE = 20_000


@dataclass(frozen=True)
class SkewCorrectingScaler:
    """Maps each skewed channel by asinh(x / width), and then scales all channels."""

    widths: Array  # (channels,): 0 for a channel that stays linear
    scaler: ChannelScaler

    @classmethod
    def fit(cls, data: SeriesSet) -> Self:
        columns = zip(data.channels, split_values_by_channel(data), strict=True)
        widths = np.array(
            [0.0 if name in data.events else _choose_width(values) for name, values in columns]
        )
        return cls.fit_with_widths(data, widths)

    @classmethod
    def fit_with_widths(cls, data: SeriesSet, widths: Array) -> Self:
        return cls(widths, ChannelScaler.fit(_correct_skewness(data, widths)))

    def transform(self, data: SeriesSet) -> SeriesSet:
        return self.scaler.transform(_correct_skewness(data, self.widths))

    def inverse_transform_values(self, scaled: Array, channels: Array, anchors: Array) -> Array:
        """Return (..., points) in the original units, extrapolated from the scaled `anchors`.

        The compression of outliers is inverted only as far as an anchor, and linearly beyond it.
        """
        limits = np.fmax(LINEAR_RANGE, np.abs(anchors))
        inner = scaled.clip(-limits, limits)
        slopes = self.scaler.compute_inverse_derivative(inner, channels)
        values = self.scaler.inverse_transform_values(inner, channels) + (scaled - inner) * slopes
        widths = self.widths[channels]
        values = np.where(widths > 0, widths * np.sinh(values.clip(-100, 100)), values)
        return np.asarray(values)


def _correct_skewness(data: SeriesSet, widths: Array) -> SeriesSet:
    values, value_widths = data.values.copy(), widths[data.value_channels]
    is_skewed = value_widths > 0
    values[is_skewed] = np.arcsinh(values[is_skewed] / value_widths[is_skewed])
    return replace(data, values=values)


def _choose_width(values: Array) -> float:
    """Return the width that makes non-negative `values` most symmetric, or 0 if they are."""
    values = values[:: 1 + len(values) // SKEWNESS_SAMPLE_SIZE]
    if len(values) < MIN_COUNT_FOR_AVERAGING or len(np.unique(values)) < MIN_DISTINCT_VALUES:
        return 0.0
    quantiles = np.quantile(values, [0.025, 0.5, 0.975])
    if quantiles[0] < 0 or _compute_quantile_skewness(quantiles) < MIN_SKEWNESS:
        return 0.0
    median = np.median(values[values > 0])
    widths = [float(f"{median * fraction:.1e}") for fraction in WIDTH_FRACTIONS]
    return min(
        widths, key=lambda width: abs(_compute_quantile_skewness(np.arcsinh(quantiles / width)))
    )


def _compute_quantile_skewness(quantiles: Array) -> float:
    low, median, high = quantiles
    return float((high + low - 2 * median) / (high - low)) if high > low else 0.0
