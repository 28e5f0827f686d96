"""Detection of outlying times, such as a mistyped year."""

import numpy as np

from uneven.core.types import Array

MIN_GAP_RATIO = 10  # of an outlier's distance from its series' core, to a typical duration
MIN_TIME_COUNT = 20  # total times required to estimate a typical duration
CORE_TRIM_FRACTION = 0.1  # the fraction of a series' times, at each end, that its core excludes


def find_outlying_times(offsets: Array, times: Array) -> Array:
    """Return the indices of the outliers in `times`, which are sorted within each series.

    Distant times that many series have, or that one series has many of, are not outliers.
    """
    no_outliers = np.empty(0, int)
    is_nonempty = np.diff(offsets) > 0
    first_indices, last_indices = offsets[:-1][is_nonempty], offsets[1:][is_nonempty] - 1
    if len(times) < MIN_TIME_COUNT:
        return no_outliers
    trim_counts = np.minimum(
        np.ceil(CORE_TRIM_FRACTION * (last_indices - first_indices)).astype(int),
        (last_indices - first_indices) // 2,
    )
    core_starts, core_ends = times[first_indices + trim_counts], times[last_indices - trim_counts]
    core_durations = core_ends - core_starts
    typical_duration = max(
        np.quantile(core_durations, 0.9, method="lower"),
        np.quantile(times[last_indices] - times[first_indices], 0.5, method="lower")
        * (len(first_indices) > 1),
    )
    margins = MIN_GAP_RATIO * np.maximum(core_durations, typical_duration).astype(float)
    gaps = np.maximum(core_starts - times[first_indices], times[last_indices] - core_ends)
    candidates = np.flatnonzero((gaps > margins) & (margins > 0))
    if len(candidates) > max(3, 0.1 * len(first_indices)):
        return no_outliers
    outliers = [no_outliers]
    for index in candidates:
        series_times = times[first_indices[index] : last_indices[index] + 1]
        is_far = (
            np.maximum(core_starts[index] - series_times, series_times - core_ends[index])
            > margins[index]
        )
        if len(np.unique(series_times[is_far])) <= max(2, 0.01 * len(np.unique(series_times))):
            outliers.append(first_indices[index] + np.flatnonzero(is_far))
    return np.concatenate(outliers)


def compute_time_bounds(offsets: Array, times: Array) -> tuple[Array, Array]:
    """Return each series' first and last time without outliers: (inf, -inf) if it has none."""
    if len(outliers := find_outlying_times(offsets, times)):
        offsets, times = offsets - outliers.searchsorted(offsets), np.delete(times, outliers)
    is_nonempty = np.diff(offsets) > 0
    starts, ends = np.full(len(is_nonempty), np.inf), np.full(len(is_nonempty), -np.inf)
    starts[is_nonempty] = times[offsets[:-1][is_nonempty]]
    ends[is_nonempty] = times[offsets[1:][is_nonempty] - 1]
    return starts, ends
