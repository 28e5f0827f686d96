"""Forecast requests: an origin, up to which a series is known, and a later point."""

from typing import NamedTuple, Self

import numpy as np

from uneven.core.types import Array
from uneven.data.outcome_times import TIME_TOLERANCE
from uneven.data.query_points import QueryPoints
from uneven.data.ragged import concatenate_ranges, get_segment_ids
from uneven.data.series import SeriesSet

STEPS_PER_ORIGIN, MAX_VALUES_PER_STEP = 6, 16
# A lag, in steps, is at most this fraction of its series' length, or else the minimum limit.
MAX_LAG_FRACTION, MIN_LAG_LIMIT = 1 / 6, 100


class ForecastPairs(NamedTuple):
    """One array entry per pair. The series must have no empty steps."""

    series: Array
    origins: Array  # the index of the last known step; below the series' first step if none is
    times: Array
    channels: Array

    @classmethod
    def from_query_points(cls, data: SeriesSet, points: QueryPoints) -> Self:
        """Use, for each point, all steps up to its own time."""
        # Complex numbers sort by their real part, and then by the imaginary one.
        keys = points.series + 1j * (points.times + TIME_TOLERANCE * np.abs(points.times))
        ends = np.searchsorted(get_segment_ids(data.step_offsets) + 1j * data.times, keys, "right")
        return cls(points.series, ends - 1, points.times, points.channels)

    def select_pairs(self, selection: Array | slice) -> ForecastPairs:
        return ForecastPairs(*(column[selection] for column in self))

    def compute_horizons(self, data: SeriesSet) -> Array:
        """Return the time from each origin to its point; infinity if no step is known."""
        is_known = self.origins >= data.step_offsets[self.series]
        return np.where(is_known, self.times - np.append(data.times, 0)[self.origins], np.inf)


def limit_lags(limits: Array, lengths: Array) -> Array:
    """Lower `limits` to the longest lag that series of `lengths` hold often enough to learn."""
    lags: Array = np.minimum(limits, (MAX_LAG_FRACTION * lengths).clip(MIN_LAG_LIMIT).astype(int))
    return lags


def sample_lags(limits: Array, rng: np.random.Generator) -> Array:
    """Return integers from 1 to `limits`. Short lags are more frequent."""
    lags: Array = (2 * (1 + limits / 2) ** rng.random(limits.shape) - 1).astype(int)
    return lags


def sample_pairs(
    data: SeriesSet,
    is_selected: Array,
    origin_count: int,
    rng: np.random.Generator,
    max_horizon: float | None = None,
) -> tuple[ForecastPairs, Array]:
    """Return pairs, sorted by origin, and the indices of their values in `data`.

    Origins and their targets lie among the steps in `is_selected`, which are consecutive in each
    series.
    """
    step_series = get_segment_ids(data.step_offsets)
    selected = np.flatnonzero(is_selected)
    last_steps = np.zeros(len(data), int)
    last_steps[step_series[selected]] = selected
    limits = last_steps[step_series[selected]] - selected
    if max_horizon is not None:
        keys = step_series + 1j * data.times
        ends = keys.searchsorted(keys[selected] + 1j * max_horizon, "right")
        limits = np.minimum(limits, ends - 1 - selected)
    else:
        limits = limit_lags(limits, data.lengths[step_series[selected]])
    chosen = np.sort(rng.permutation(np.flatnonzero(limits))[:origin_count])
    origins, series = selected[chosen], step_series[selected[chosen]]
    lags = np.sort(sample_lags(np.tile(limits[chosen, None], STEPS_PER_ORIGIN), rng))
    rows, columns = np.nonzero(np.diff(lags, prepend=0))
    steps = origins[rows] + lags[rows, columns]
    counts = np.diff(data.value_offsets)[steps]
    ranks, offsets = concatenate_ranges(0 * counts, counts.clip(max=MAX_VALUES_PER_STEP))
    entries = get_segment_ids(offsets)
    rows, steps, counts = rows[entries], steps[entries], counts[entries]
    # A wide step gives a run of its channels, which starts at the same one for an origin.
    shifts = (rng.random(len(origins))[rows] * counts).astype(int)
    indices = data.value_offsets[steps] + (ranks + shifts) % counts
    pairs = ForecastPairs(
        series[rows], origins[rows], data.times[steps], data.value_channels[indices]
    )
    return pairs, indices
