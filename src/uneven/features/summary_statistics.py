"""Statistics of each channel's observed values over dyadic intervals of the time window."""

from dataclasses import dataclass

import numpy as np

from uneven.core.types import Array
from uneven.data.ragged import compute_offsets, concatenate_ranges, get_segment_ids
from uneven.data.series import SeriesSet
from uneven.kernels.jit import jit_inline, jit_kernel

STATISTIC_NAMES = (
    *("count", "min", "lower_quartile", "median", "upper_quartile", "max", "mean"),
    *("first", "last", "last_time", "std", "skewness", "mean_change", "slope"),
)
N_STATISTICS = len(STATISTIC_NAMES)
MIN_OBSERVATIONS_PER_INTERVAL = 4  # of a channel, on average over the series
MAX_DYADIC_INTERVALS = 400  # summed over the channels


@dataclass(frozen=True)
class IntervalStatistics:
    depths: Array  # (channels,): the number of times that each channel's window is halved

    @classmethod
    def fit(cls, data: SeriesSet, max_depth: int = 4) -> IntervalStatistics:
        n_channels = len(data.channels)
        mean_counts = np.bincount(data.value_channels, minlength=n_channels) / len(data)
        target_depths = np.log2(np.maximum(mean_counts / MIN_OBSERVATIONS_PER_INTERVAL, 2)).astype(
            int
        )
        for depth in range(max_depth, -1, -1):
            if (
                _count_intervals(depths := target_depths.clip(max=depth)).sum()
                <= MAX_DYADIC_INTERVALS
            ):
                break
        return cls(depths)

    @property
    def n_features(self) -> int:
        return N_STATISTICS * int(_count_intervals(self.depths).sum())

    @property
    def full_window_columns(self) -> Array:
        """The indices of the features that cover the whole window."""
        first_columns = N_STATISTICS * compute_offsets(_count_intervals(self.depths))[:-1]
        columns: Array = np.add.outer(first_columns, np.arange(N_STATISTICS)).ravel()
        return columns

    def list_intervals(self) -> tuple[Array, Array, Array]:
        """Return the channel and the normalised start and end of each N_STATISTICS features."""
        counts = _count_intervals(self.depths)
        heap_indices = concatenate_ranges(np.ones_like(counts), counts)[0]
        widths = 0.5 ** np.floor(np.log2(heap_indices))
        starts = heap_indices * widths - 1
        return np.arange(len(counts)).repeat(counts), starts, starts + widths

    def transform(self, data: SeriesSet, times: Array) -> Array:
        """Return (series, n_features), with NaN where an interval has too few observations.

        `times` holds each step's time, normalised to [0, 1].
        """
        table = np.full(
            (len(data), self.n_features // N_STATISTICS, N_STATISTICS), np.nan, np.float32
        )
        offsets = data.value_offsets[data.step_offsets]
        times = times[get_segment_ids(data.value_offsets)]
        _fill_statistics_table(offsets, times, data.value_channels, data.values, self.depths, table)
        return table.reshape(len(data), -1)


def _count_intervals(depths: Array) -> Array:
    n_intervals: Array = 2 ** (depths + 1) - 1
    return n_intervals


@jit_inline
def _compute_statistics(times: Array, values: Array, out: Array) -> None:
    out[0] = count = len(values)
    if not count:
        return
    sorted_values, mean, mean_time = np.sort(values), values.mean(), times.mean()
    for i, quantile in enumerate((0.0, 0.25, 0.5, 0.75, 1.0)):
        lower = int(quantile * (count - 1))
        upper = min(lower + 1, count - 1)
        out[1 + i] = sorted_values[lower] + (quantile * (count - 1) - lower) * (
            sorted_values[upper] - sorted_values[lower]
        )
    out[6], out[7], out[8], out[9] = mean, values[0], values[-1], times[-1]
    if count == 1:
        return
    sum_of_squares = sum_of_cubes = total_variation = cross_sum = time_squares = 0.0
    for i in range(count):
        deviation, time_deviation = values[i] - mean, times[i] - mean_time
        sum_of_squares, sum_of_cubes = sum_of_squares + deviation**2, sum_of_cubes + deviation**3
        cross_sum, time_squares = (
            cross_sum + deviation * time_deviation,
            time_squares + time_deviation**2,
        )
        total_variation += abs(values[i] - values[max(0, i - 1)])
    std = np.sqrt(sum_of_squares / count)
    out[10], out[11] = std, sum_of_cubes / count / (std + 1e-4) ** 3
    out[12], out[13] = total_variation / (count - 1), cross_sum / (time_squares + 1e-3)


@jit_kernel
def _fill_statistics_table(
    offsets: Array, times: Array, channels: Array, values: Array, depths: Array, table: Array
) -> None:
    for series in range(len(table)):
        series_start = offsets[series]
        order = series_start + np.argsort(
            channels[series_start : offsets[series + 1]], kind="mergesort"
        )
        series_times, series_values = times[order], values[order]
        row = end = 0
        for channel in range(len(depths)):
            start = end
            while end < len(order) and channels[order[end]] == channel:
                end += 1
            for depth in range(depths[channel] + 1):
                high = start
                for interval in range(1, 2**depth + 1):
                    low = high
                    # With the tolerance, a time on a boundary always falls in the earlier interval.
                    while high < end and (series_times[high] - 1e-7) * 2**depth <= interval:
                        high += 1
                    _compute_statistics(
                        series_times[low:high], series_values[low:high], table[series, row]
                    )
                    row += 1
