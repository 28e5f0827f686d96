"""Splitting of long recordings into windows, which inherit their recording's group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uneven.core.limits import check_value_count
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.buffers import compute_durations
from uneven.data.labels import convert_to_strings, mask_as_missing
from uneven.data.ragged import concatenate_ranges, gather_segments, get_segment_ids
from uneven.data.series import SeriesSet

_SIZE_ERROR_ARGUMENTS = "Splitting into windows", "Increase `stride=`."


class TimestampedLabels(NamedTuple):
    """Labels that may change within a recording, in any order."""

    series: Array
    times: Array
    codes: Array  # indices into `classes`
    classes: Array


def split_into_windows(
    data: SeriesSet,
    length: float,
    stride: float,
    labels: TimestampedLabels | None,
    recorded_times: Mapping[str, Array],
) -> SeriesSet:
    """Return windows of `length` that start at multiples of `stride`, with relative times.

    A static feature is missing in the windows that end at or before its time in `recorded_times`.
    """
    if not len(data.times):
        return data
    window_keys, start_steps, stop_steps = _find_window_bounds(data, stride, length / stride)
    check_value_count(
        (data.value_offsets[stop_steps] - data.value_offsets[start_steps]).sum(),
        50,
        *_SIZE_ERROR_ARGUMENTS,
    )
    parents, start_times = window_keys.real.astype(int), window_keys.imag * stride
    steps, offsets = concatenate_ranges(start_steps, stop_steps - start_steps)
    value_indices, value_offsets = gather_segments(data.value_offsets, steps)
    static_features = {name: items[parents] for name, items in data.static_features.items()}
    for name, times in recorded_times.items():
        static_features[name] = mask_as_missing(
            static_features[name], times[parents] >= start_times + length
        )
    inherited_labels = None if data.labels is None else data.labels[parents]
    return replace(
        data,
        ids=np.char.add(
            np.char.add(convert_to_strings(data.ids), "/")[parents],
            convert_to_strings(window_keys.imag),
        ),
        step_offsets=offsets,
        times=(data.times[steps] - start_times.repeat(stop_steps - start_steps)).clip(min=0),
        value_offsets=value_offsets,
        value_channels=data.value_channels[value_indices],
        values=data.values[value_indices],
        labels=_assign_window_labels(labels, window_keys, stride, length / stride)
        if labels
        else inherited_labels,
        groups=(data.ids if data.groups is None else data.groups)[parents],
        static_features=static_features,
        origins=None if data.origins is None else data.compute_timestamps(parents, start_times),
        has_ids=True,
    )


def _compute_sort_keys(series: Array, times: Array, stride: float) -> Array:
    """Return complex keys that sort by series, then by time in units of `stride`."""
    # Without the tolerance, 0.3 would sort before 3 × 0.1.
    keys: Array = series + 1j * ((times + 4 * np.spacing(np.abs(times))) / stride + 1e-9)
    return keys


def _find_window_bounds(
    data: SeriesSet, stride: float, length_in_strides: float
) -> tuple[Array, Array, Array]:
    """Return the sort key, start step and stop step (exclusive) of each non-empty window.

    A recording's last window is the first that reaches its end.
    """
    keys = _compute_sort_keys(get_segment_ids(data.step_offsets), data.times, stride)
    # Only windows that contain a step are considered, so that long gaps cost nothing.
    occupied_bins = np.unique(keys.real + 1j * np.floor(keys.imag))
    overlap_count = np.ceil(
        min(length_in_strides, 2 + compute_durations(data).max(initial=0) / stride)
    )
    check_value_count(len(occupied_bins) * overlap_count, 60, *_SIZE_ERROR_ARGUMENTS)
    window_keys = np.unique(occupied_bins[:, None] - 1j * np.arange(overlap_count))
    parents = window_keys.real.astype(int)
    first_times, last_times = (keys.imag[data.step_offsets[parents + end] - end] for end in (0, 1))
    is_needed = (window_keys.imag > first_times) & (
        window_keys.imag + length_in_strides - 1 <= last_times
    )
    window_keys = window_keys[is_needed | (window_keys.imag == np.floor(first_times))]
    start_steps, stop_steps = np.searchsorted(
        keys, [window_keys, window_keys + 1j * length_in_strides]
    )
    return (
        window_keys[stop_steps > start_steps],
        start_steps[stop_steps > start_steps],
        stop_steps[stop_steps > start_steps],
    )


def _assign_window_labels(
    labels: TimestampedLabels, window_keys: Array, stride: float, length_in_strides: float
) -> Array | None:
    if not len(labels.codes):
        return None
    keys = _compute_sort_keys(labels.series, labels.times, stride)
    order = np.argsort(keys, kind="stable")
    codes, window_bounds = (
        labels.codes[order],
        np.searchsorted(keys[order], [window_keys, window_keys + 1j * length_in_strides]),
    )
    change_counts = np.append(np.cumsum(codes != np.roll(codes, 1)), 0)
    # A recording's only label applies to all of its windows, whatever its timestamp.
    series_bounds = np.searchsorted(labels.series[order], [window_keys.real, window_keys.real + 1])
    starts, stops = np.where(
        change_counts[series_bounds[0]] == change_counts[series_bounds[1] - 1],
        series_bounds,
        window_bounds,
    )
    is_mixed = (stops > starts) & (change_counts[starts] != change_counts[stops - 1])
    if is_mixed.any():
        emit_warning(
            f"The label changes within {is_mixed.sum():,} windows, which are left unlabelled."
        )
    return mask_as_missing(
        labels.classes[codes[starts.clip(max=len(codes) - 1)]], is_mixed | (stops == starts)
    )
