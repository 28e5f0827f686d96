"""Outlier-robust scaling of channels."""

from dataclasses import dataclass, replace

import numpy as np

from uneven.core.types import Array
from uneven.data.buffers import get_series_indices
from uneven.data.series import SeriesSet

LINEAR_RANGE = 5.0  # Scaled values grow only logarithmically beyond this.
MIN_COUNT_FOR_AVERAGING = 20
MIN_COHORT_SIZE, MIN_CONTRIBUTING_SERIES = 10, 3  # Smaller cohorts are not anonymized.


def split_values_by_channel(data: SeriesSet) -> list[Array]:
    """Return each channel's observed values."""
    values, channels = data.values, data.value_channels
    if data.is_complete:
        return list(values.reshape(-1, len(data.channels)).T)
    # NumPy sorts small integers by radix.
    order = np.argsort(channels.astype(np.min_scalar_type(len(data.channels))), kind="stable")
    return np.split(
        values[order], np.cumsum(np.bincount(channels, minlength=len(data.channels)))[:-1]
    )


def coarsen_rare_values(values: Array, contributing_count: int, series_count: int) -> Array:
    """Round `values` to one significant digit if they are few and come from few of many series."""
    is_rare = contributing_count < MIN_CONTRIBUTING_SERIES and len(values) < MIN_COUNT_FOR_AVERAGING
    if not is_rare or series_count < MIN_COHORT_SIZE:
        return values
    return np.array([float(f"{value:.0e}") for value in values])


def get_statistics_input(data: SeriesSet) -> list[Array]:
    """Return each channel's values, coarsened where a saved statistic would reveal one series'."""
    columns = split_values_by_channel(data)
    is_sparse = np.array([len(values) < MIN_COUNT_FOR_AVERAGING for values in columns])
    if is_sparse.any() and len(data) >= MIN_COHORT_SIZE:
        indices = np.flatnonzero(is_sparse[data.value_channels])
        series = data.counts.cumsum().searchsorted(indices, "right")
        pairs = np.unique([data.value_channels[indices], series], axis=1)
        for channel, count in zip(*np.unique(pairs[0], return_counts=True), strict=True):
            columns[channel] = coarsen_rare_values(columns[channel], count, len(data))
    return columns


def compute_median(values: Array) -> float:
    """Return the median, or 0 if `values` is empty. A full sort is faster than `np.median`."""
    sorted_values = np.sort(values)
    return (
        float(sorted_values[(len(values) - 1) // 2] + sorted_values[len(values) // 2]) / 2
        if len(values)
        else 0.0
    )


def compute_center(values: Array) -> float:
    """Return the median; for many values as a mean of two, so that a model stores neither."""
    if len(values) < MIN_COUNT_FOR_AVERAGING or len(values) % 2 == 0:
        return compute_median(values)
    sorted_values, middle = np.sort(values), len(values) // 2
    return float(sorted_values[middle - 1] + sorted_values[middle + 1]) / 2


def compute_robust_scale(deviations: Array) -> float:
    """Return the root mean square, clipped at 3 times the 90th percentile; 1 if all are 0."""
    magnitudes = np.abs(deviations)
    if not magnitudes.any():
        return 1.0
    percentile = np.quantile(magnitudes[magnitudes > 0], 0.9, method="lower")
    return float(percentile * np.sqrt(np.mean(np.minimum(magnitudes / percentile, 3) ** 2)))


def infer_pixel_maximum(values: Array) -> float | None:
    """Return 1 for values in [0, 1], 255 for integers in [0, 255], and None otherwise."""
    if values.min(initial=0) < 0 or (max_value := values.max(initial=0)) > 255:
        return None
    return 1.0 if max_value <= 1 else None if (values != np.rint(values)).any() else 255.0


def compress_outliers(scaled: Array, linear_range: float = LINEAR_RANGE) -> Array:
    """Compress values with abs(x) > linear_range logarithmically, in place and monotonically."""
    is_outlier = np.abs(scaled) > linear_range
    excess = np.abs(scaled[is_outlier]) - linear_range
    scaled[is_outlier] = np.sign(scaled[is_outlier]) * (linear_range + np.log1p(excess))
    return scaled


@dataclass(frozen=True)
class ChannelScaler:
    centers: Array
    scales: Array

    @classmethod
    def fit(cls, data: SeriesSet) -> ChannelScaler:
        centers, scales = np.zeros(len(data.channels)), np.ones(len(data.channels))
        for channel, values in enumerate(get_statistics_input(data)):
            if data.channels[channel] in data.events:
                # Events are compared as cumulative sums, so a series' total sets the scale.
                is_in_channel = data.value_channels == channel
                series = get_series_indices(data)[is_in_channel]
                scales[channel] = compute_robust_scale(
                    np.bincount(series, np.abs(data.values[is_in_channel]))
                )
            else:
                centers[channel] = compute_center(values)
                scales[channel] = compute_robust_scale(values - centers[channel])
        return cls(centers, scales)

    def transform(self, data: SeriesSet) -> SeriesSet:
        return replace(data, values=self.transform_values(data.values, data.value_channels))

    def transform_values(
        self, values: Array, channels: Array, linear_range: float = LINEAR_RANGE
    ) -> Array:
        scaled = (values - self.centers[channels]) / self.scales[channels]
        return compress_outliers(scaled, linear_range)

    def compute_inverse_derivative(self, scaled: Array, channels: Array) -> Array:
        """Return the derivative of `inverse_transform_values` at `scaled`."""
        slopes: Array = self.scales[channels] * np.exp((np.abs(scaled) - LINEAR_RANGE).clip(min=0))
        return slopes

    def inverse_transform_values(self, scaled: Array, channels: Array) -> Array:
        """Invert `transform_values`."""
        excess = (np.abs(scaled) - LINEAR_RANGE).clip(min=0)
        uncompressed = scaled + np.sign(scaled) * (np.expm1(excess) - excess)
        values: Array = self.centers[channels] + self.scales[channels] * uncompressed
        return values
