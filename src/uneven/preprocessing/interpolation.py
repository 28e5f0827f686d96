"""Per-series interpolation into frames that have a value for every channel.

With clock="index", a frame is a time step and gaps are interpolated linearly. With clock="time",
each channel takes its nearest observation, and a frame lasts until any channel changes. Event
channels become cumulative sums. The fitted `centers` are subtracted from all values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uneven.core.types import Array
from uneven.data.buffers import get_event_mask
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.data.schema import is_evenly_spaced
from uneven.data.series import SeriesSet
from uneven.data.time_range import TimeWindow
from uneven.kernels.jit import jit_kernel
from uneven.preprocessing.scaling import compute_median, get_statistics_input

CLOCKS = ("auto", "index", "time")


class PackedFrames(NamedTuple):
    values: Array  # (frames, channels)
    offsets: Array  # (series + 1,)
    starts: Array  # (frames,) start times, normalized to [0, 1]
    is_index_clock: bool


class StepFunctions(NamedTuple):
    """Piecewise-constant channels: each observation sets its channel to `levels` at `onsets`."""

    offsets: Array  # (series + 1,)
    channels: Array
    onsets: Array
    levels: Array


@dataclass(frozen=True)
class FrameInterpolator:
    clock: str
    window: tuple[float, float]
    centers: Array  # (channels,); also the fill value of an unobserved channel

    @classmethod
    def fit(cls, data: SeriesSet, clock: str) -> FrameInterpolator:
        window = TimeWindow.from_all_series(data)
        if clock == "auto":
            clock = "index" if is_regularly_sampled(data) else "time"
        if clock == "time":
            window.warn_low_coverage(data)
        return cls(clock, (window.start, window.end), compute_channel_centers(data))

    def warn_outside_window(self, data: SeriesSet) -> None:
        if self.clock == "time":
            TimeWindow(*self.window).warn_outside_window(
                data, "Each is used only where it is the nearest observation of its channel."
            )

    def compute_frames(self, data: SeriesSet) -> PackedFrames:
        if self.clock == "time" and (data.events or not data.is_complete):
            return PackedFrames(
                *_merge_step_functions(self.compute_step_functions(data), len(data.channels)),
                is_index_clock=False,
            )
        return self.interpolate_at_steps(data)

    def interpolate_at_steps(self, data: SeriesSet) -> PackedFrames:
        """Return a frame for each time step, with gaps interpolated linearly."""
        if data.is_complete and not data.events:
            values = data.values.reshape(-1, len(data.channels)) - self.centers
        else:
            values = _interpolate_frames(*self._get_kernel_arguments(data))
        return self.make_step_frames(values, data)

    def make_step_frames(self, values: Array, data: SeriesSet) -> PackedFrames:
        """Return frames from `values`, which has a centered row for each step of `data`."""
        return PackedFrames(
            values, data.step_offsets.copy(), self.compute_step_starts(data), self.clock == "index"
        )

    def compute_step_starts(self, data: SeriesSet) -> Array:
        if self.clock == "index":
            return compute_uniform_starts(data.step_offsets)
        times = data.times - self.window[0]
        starts = self._normalize_times((times + np.roll(times, 1)) / 2)
        starts[data.step_offsets[:-1]] = 0
        return starts

    def normalize_step_times(self, data: SeriesSet) -> Array:
        """Return the time of each step, normalized to [0, 1]."""
        if self.clock == "index":
            return compute_uniform_starts(data.step_offsets) + np.repeat(
                0.5 / data.lengths, data.lengths
            )
        return self._normalize_times(data.times - self.window[0])

    def compute_frame_edges(self, frames: PackedFrames) -> Array:
        if self.clock == "index":
            return np.arange(len(frames.starts) + 1) - 0.5
        edges: Array = (
            self.window[0] + np.append(frames.starts, 1) * TimeWindow(*self.window).length
        )
        return edges

    def compute_step_functions(self, data: SeriesSet) -> StepFunctions:
        onsets, levels = _compute_onsets(*self._get_kernel_arguments(data), self.window[0])
        offsets = data.value_offsets[data.step_offsets]
        return StepFunctions(offsets, data.value_channels, self._normalize_times(onsets), levels)

    def _normalize_times(self, elapsed: Array) -> Array:
        return np.clip(elapsed / TimeWindow(*self.window).length, 0, 1)

    def _get_kernel_arguments(
        self, data: SeriesSet
    ) -> tuple[Array, Array, Array, Array, Array, Array]:
        return (
            data.step_offsets,
            data.times,
            data.value_offsets,
            data.value_channels,
            data.values - self.centers[data.value_channels],
            get_event_mask(data),
        )


def compute_channel_centers(data: SeriesSet) -> Array:
    """Return each channel's median; 0 for event channels, where no observation means no event."""
    medians = [compute_median(values) for values in get_statistics_input(data)]
    return np.where(get_event_mask(data), 0.0, medians)


def compute_uniform_starts(offsets: Array) -> Array:
    """Return frame start times that divide [0, 1] equally within each series."""
    series = get_segment_ids(offsets)
    starts: Array = (np.arange(len(series)) - offsets[series]) / np.diff(offsets)[series]
    return starts


def is_regularly_sampled(data: SeriesSet) -> bool:
    """Return whether `data` has no times, or is complete and evenly spaced."""
    return not data.has_times or (data.is_complete and is_evenly_spaced(data))


@jit_kernel
def _interpolate_frames(
    step_offsets: Array,
    times: Array,
    value_offsets: Array,
    channels: Array,
    values: Array,
    is_event: Array,
) -> Array:
    frames = np.zeros((len(times), len(is_event)))
    last_steps = np.empty(len(is_event), np.int64)
    for series in range(len(step_offsets) - 1):
        start, stop = step_offsets[series], step_offsets[series + 1]
        last_steps.fill(-1)
        for step in range(start, stop):
            for value_index in range(value_offsets[step], value_offsets[step + 1]):
                channel, value = channels[value_index], values[value_index]
                last_step = last_steps[channel]
                last_value, slope = 0.0 if is_event[channel] else value, 0.0
                if last_step >= 0:
                    last_value = frames[last_step, channel]
                    if not is_event[channel]:
                        slope = (value - last_value) / (times[step] - times[last_step])
                for gap_step in range(max(start, last_step + 1), step):
                    frames[gap_step, channel] = last_value + slope * (
                        times[gap_step] - times[last_step]
                    )
                frames[step, channel] = last_value + value if is_event[channel] else value
                last_steps[channel] = step
        for channel in range(len(is_event)):
            if last_steps[channel] >= 0:
                for trailing_step in range(last_steps[channel] + 1, stop):
                    frames[trailing_step, channel] = frames[last_steps[channel], channel]
    return frames


@jit_kernel
def _compute_onsets(
    step_offsets: Array,
    times: Array,
    value_offsets: Array,
    channels: Array,
    values: Array,
    is_event: Array,
    origin: float,
) -> tuple[Array, Array]:
    onsets, levels = np.empty(len(values)), np.empty(len(values))
    last_times, totals = np.empty(len(is_event)), np.empty(len(is_event))
    for series in range(len(step_offsets) - 1):
        last_times.fill(-np.inf)
        totals.fill(0)
        for step in range(step_offsets[series], step_offsets[series + 1]):
            time = times[step] - origin
            for value_index in range(value_offsets[step], value_offsets[step + 1]):
                channel = channels[value_index]
                if is_event[channel]:
                    totals[channel] += values[value_index]
                    onsets[value_index], levels[value_index] = time, totals[channel]
                else:
                    onsets[value_index], levels[value_index] = (
                        (last_times[channel] + time) / 2,
                        values[value_index],
                    )
                last_times[channel] = time
    return onsets, levels


def _merge_step_functions(steps: StepFunctions, n_channels: int) -> tuple[Array, Array, Array]:
    """Return the (values, offsets, starts) of frames, with a new frame at each distinct onset."""
    series = get_segment_ids(steps.offsets)
    order = np.lexsort((steps.onsets, series))
    order = order[steps.onsets[order] < 1]
    series, onsets = series[order], steps.onsets[order]
    is_frame_start = (onsets > 0) & (
        (onsets != np.roll(onsets, 1)) | (series != np.roll(series, 1))
    )
    is_frame_start[:1] = onsets[:1] > 0
    offsets = compute_offsets(
        1 + np.bincount(series[is_frame_start], minlength=len(steps.offsets) - 1)
    )
    frames = series + np.cumsum(is_frame_start)  # Each series also has a frame that starts at 0.
    starts = np.zeros(offsets[-1])
    starts[frames] = onsets
    values = _forward_fill_frames(
        offsets, frames, steps.channels[order], steps.levels[order], n_channels
    )
    return values, offsets, starts


@jit_kernel
def _forward_fill_frames(
    offsets: Array, frames: Array, channels: Array, levels: Array, n_channels: int
) -> Array:
    values = np.zeros((offsets[-1], n_channels))
    value_index = 0
    for series in range(len(offsets) - 1):
        for frame in range(offsets[series], offsets[series + 1]):
            if frame > offsets[series]:
                for channel in range(n_channels):
                    values[frame, channel] = values[frame - 1, channel]
            while value_index < len(frames) and frames[value_index] == frame:
                values[frame, channels[value_index]] = levels[value_index]
                value_index += 1
    return values
