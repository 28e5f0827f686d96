"""Statistics of each channel's history up to given times, in one pass over the observations."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from uneven.core.types import Array
from uneven.data.buffers import compute_durations, get_event_mask
from uneven.data.outcome_times import TIME_TOLERANCE
from uneven.data.series import SeriesSet
from uneven.kernels.jit import jit_inline, jit_kernel

# `change` is from the first value and `step` from the previous; `gap` is the time since the last.
STATISTICS = ("last", "mean", "change", "min", "max", "std", "step", "slope", "gap", "count")
# Each is computed at every decay time. For an event channel, `decayed_count` sums the values.
DECAYED_STATISTICS = ("decayed_mean", "decayed_std", "decayed_count")
DECAY_COUNT = 2
STATISTIC_NAMES = STATISTICS + DECAYED_STATISTICS * DECAY_COUNT

# The columns of a channel's running state. Three more follow for each decay time.
_COUNT, _FIRST, _PREVIOUS, _LAST, _LAST_TIME, _MIN, _MAX, _FIRST_TIME = range(8)
_MEAN, _MEAN_TIME, _SQUARES, _TIME_SQUARES, _CROSS_SUM, _DECAYED = range(8, 14)
_FIRST_DECAYED_COLUMN = len(STATISTICS)


class PredictionPoints(NamedTuple):
    """(series, time) pairs, sorted by series and then by time."""

    series: Array
    times: Array

    def select_points(self, selection: Array | slice) -> Self:
        return self._replace(series=self.series[selection], times=self.times[selection])


@dataclass(frozen=True)
class CausalStatistics:
    """A point's row depends only on its own series' observations at or before its time."""

    decay_times: Array  # (DECAY_COUNT,) ascending, in the data's time unit

    @classmethod
    def fit(cls, data: SeriesSet) -> Self:
        """Spread the decay times between a channel's usual gap and a series' usual duration."""
        gap, durations = compute_typical_gap(data), compute_durations(data)
        duration = np.median(durations) if len(durations) else gap
        return cls(np.geomspace(gap, duration, 2 * DECAY_COUNT + 1)[1::2])

    def transform(self, data: SeriesSet, points: PredictionPoints) -> Array:
        """Return (points, channels, STATISTIC_NAMES), with NaN where there are too few values."""
        empty = np.zeros((0, len(data.channels), len(STATISTIC_NAMES)), np.float32)
        return next(self.iter_chunks(data, points, len(points.times) or 1), (None, empty))[1]

    def iter_chunks(
        self, data: SeriesSet, points: PredictionPoints, chunk_size: int
    ) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of `transform`. The pass continues from one to the next."""
        states = np.zeros((len(data.channels), _DECAYED + 3 * len(self.decay_times)))
        position = np.array([-1, 0])  # the current series, and its next step
        for start in range(0, len(points.times), chunk_size):
            series, times = points.select_points(chunk := slice(start, start + chunk_size))
            table = np.full((len(times), len(states), len(STATISTIC_NAMES)), np.nan, np.float32)
            _fill_causal_table(
                data.step_offsets,
                data.times,
                data.value_offsets,
                data.value_channels,
                data.values,
                get_event_mask(data),
                series.astype(np.int64),
                times.astype(float),
                self.decay_times,
                states,
                position,
                table,
            )
            yield chunk, table


def compute_typical_gap(data: SeriesSet) -> float:
    """Return the median of the series' mean times between steps, or 1 if none has two."""
    gaps = compute_durations(data) / (data.lengths[data.lengths > 1] - 1)
    return float(np.median(gaps)) if len(gaps) else 1.0


@jit_inline
def _add_observation(state: Array, time: float, value: float, decay_times: Array) -> None:
    """Update the running moments by Welford's method, which large offsets do not disturb."""
    if not state[_COUNT]:
        state[_FIRST] = state[_MIN] = state[_MAX] = value
        state[_FIRST_TIME] = state[_LAST_TIME] = time
    for index in range(len(decay_times)):
        column = _DECAYED + 3 * index  # the weights' sum, the mean and the variance
        state[column] = 1 + state[column] * np.exp((state[_LAST_TIME] - time) / decay_times[index])
        fraction, deviation = 1 / state[column], value - state[column + 1]
        state[column + 1] += fraction * deviation
        state[column + 2] = (1 - fraction) * (state[column + 2] + fraction * deviation**2)
    state[_COUNT] += 1
    state[_PREVIOUS], state[_LAST], state[_LAST_TIME] = state[_LAST], value, time
    state[_MIN], state[_MAX] = min(state[_MIN], value), max(state[_MAX], value)
    time -= state[_FIRST_TIME]
    deviation, time_deviation = value - state[_MEAN], time - state[_MEAN_TIME]
    state[_MEAN] += deviation / state[_COUNT]
    state[_MEAN_TIME] += time_deviation / state[_COUNT]
    state[_SQUARES] += deviation * (value - state[_MEAN])
    state[_TIME_SQUARES] += time_deviation * (time - state[_MEAN_TIME])
    state[_CROSS_SUM] += time_deviation * (value - state[_MEAN])


@jit_inline
def _write_statistics(
    state: Array, time: float, is_event: bool, decay_times: Array, out: Array
) -> None:
    count, gap = state[_COUNT], time - state[_LAST_TIME]
    gap *= gap > TIME_TOLERANCE * abs(time)  # Trees separate 0 from any rounding error.
    out[9] = np.log1p(count)
    if count:
        out[0], out[1], out[2] = state[_LAST], state[_MEAN], state[_LAST] - state[_FIRST]
        out[3], out[4], out[8] = state[_MIN], state[_MAX], np.log1p(gap / decay_times[0])
    if count > 1:
        out[5], out[6] = np.sqrt(max(state[_SQUARES], 0) / count), state[_LAST] - state[_PREVIOUS]
        # The penalty shrinks the slope of a few values that are close in time.
        out[7] = (
            decay_times[-1] * state[_CROSS_SUM] / (state[_TIME_SQUARES] + decay_times[0] ** 2 / 4)
        )
    for index in range(len(decay_times)):
        source, target = _DECAYED + 3 * index, _FIRST_DECAYED_COLUMN + 3 * index
        out[target + 2] = 0
        if count:
            weight = state[source] * np.exp(-gap / decay_times[index])
            out[target] = state[source + 1]
            out[target + 2] = weight * state[source + 1] if is_event else weight
        if count > 1:
            out[target + 1] = np.sqrt(state[source + 2])


@jit_kernel
def _fill_causal_table(
    step_offsets: Array,
    times: Array,
    value_offsets: Array,
    channels: Array,
    values: Array,
    is_event: Array,
    point_series: Array,
    point_times: Array,
    decay_times: Array,
    states: Array,
    position: Array,
    table: Array,
) -> None:
    step = position[1]
    for point in range(len(point_times)):
        series, time = point_series[point], point_times[point]
        if series != position[0]:
            states[:], position[0], step = 0.0, series, step_offsets[series]
        while step < step_offsets[series + 1] and times[step] <= time + TIME_TOLERANCE * abs(time):
            for index in range(value_offsets[step], value_offsets[step + 1]):
                _add_observation(states[channels[index]], times[step], values[index], decay_times)
            step += 1
        for channel in range(len(states)):
            _write_statistics(
                states[channel], time, is_event[channel], decay_times, table[point, channel]
            )
    position[1] = step
