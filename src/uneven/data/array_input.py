"""Conversion of arrays to series buffers, and validation of the result."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from uneven.core.exceptions import InputError, check_choice, format_items
from uneven.core.limits import MAX_SERIES_STEPS, check_channel_count
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.buffers import (
    SeriesBuffers,
    StepBuffers,
)
from uneven.data.domain import Domain, make_pixel_channel_names
from uneven.data.frame_lists import convert_dataframes, convert_numeric_columns, is_dataframe_list
from uneven.data.outlying_times import MIN_GAP_RATIO, find_outlying_times
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.data.time_units import parse_time_unit

MAX_ABSOLUTE_VALUE = 1e100  # Sums of squares must stay finite.
MAX_COLOR_CHANNELS = 4


def make_default_channel_names(count: int) -> tuple[str, ...]:
    return tuple(f"channel_{index}" for index in range(count))


def check_series_count(count: int) -> None:
    if not count:
        raise InputError("The input has no series; expected at least one.")


def pack_rows(rows: Array, step_offsets: Array, times: Array) -> StepBuffers:
    """Return the buffers of the (steps, channels) `rows` without NaN. They may share memory."""
    step_count, channel_count = rows.shape
    values, channels = rows.ravel(), np.tile(np.arange(channel_count, dtype=np.int32), step_count)
    offsets = np.arange(step_count + 1) * channel_count
    if np.isnan(values).any():
        is_observed = ~np.isnan(rows)
        values, channels = rows[is_observed], channels[is_observed.ravel()]
        offsets = compute_offsets(is_observed.sum(axis=1))
    return StepBuffers(
        step_offsets=step_offsets,
        times=times,
        value_offsets=offsets,
        value_channels=channels,
        values=values,
    )


def validate_series_set[Series: SeriesBuffers](data: Series) -> Series:
    """Check the size limits and the magnitude of the values, and warn about outlying times."""
    if data.domain == "time":
        check_channel_count(len(data.channels), "Expected the axes (series, time, channels).")
    if (max_length := data.lengths.max(initial=0)) > MAX_SERIES_STEPS:
        raise InputError(
            f"Series {format_items([data.ids[data.lengths.argmax()]])} has {max_length:,} steps; "
            f"the limit is {MAX_SERIES_STEPS:,}. Split it with `window=`."
        )
    if max(data.values.max(initial=0), -data.values.min(initial=0)) > MAX_ABSOLUTE_VALUE:
        value_index = np.abs(data.values).argmax()
        series_index = (
            np.searchsorted(data.value_offsets[data.step_offsets], value_index, side="right") - 1
        )
        raise InputError(
            f"Series {format_items([data.ids[series_index]])} has the value "
            f"{data.values[value_index]} in channel "
            f"{data.channels[data.value_channels[value_index]]!r}; expected a magnitude of at "
            f"most {MAX_ABSOLUTE_VALUE:g}. Mark infinity and larger values as missing, with NaN "
            "or `missing=`."
        )
    if data.has_times and len(outliers := find_outlying_times(data.step_offsets, data.times)):
        ids = data.ids[np.unique(data.step_offsets.searchsorted(outliers, "right") - 1)]
        emit_warning(
            f"{len(outliers):,} times in the series {format_items(ids)} are outliers: over "
            f"{MIN_GAP_RATIO} typical durations from the other times. They are kept, but do not "
            "determine the origin, window or grid."
        )
    return data


def build_series_from_arrays[Series: SeriesBuffers](
    series_class: type[Series],
    values: object,
    times: object = None,
    layout: str = "default",
    ids: object = None,
    channels: Sequence[str] | None = None,
    labels: object = None,
    groups: object = None,
    time_unit: str | None = None,
) -> Series:
    """Return a validated `series_class` from the arguments of `SeriesSet.from_arrays`."""
    check_choice("layout", layout, ("default", "aeon", "tslearn", "table", "images"))
    domain: Domain = "time"
    notes = {}
    if layout in ("table", "images"):
        if times is not None or time_unit is not None:
            raise InputError(
                f"The layout {layout!r} has no time axis. Omit `times=` and `time_unit=`."
            )
        samples = _convert_fixed_shape_input(values, layout)
        domain, lengths = samples.shape[1:], np.ones(len(samples), int)
        rows = np.array(samples, order="C").reshape(len(samples), -1)
        if layout == "images" and channels is not None:
            raise InputError("The layout 'images' generates its channel names. Omit `channels=`.")
        default_names = (
            make_pixel_channel_names(domain)
            if layout == "images"
            else getattr(values, "columns", None)
        )
        channels = default_names if channels is None else channels
    else:
        if layout != "aeon" and is_dataframe_list(values):
            frames = convert_dataframes(values, time_unit)
            notes = {"has_unchosen_columns": channels is None and frames.channels is not None}
            values, channels = frames.values, frames.channels if channels is None else channels
            if times is None:
                times, time_unit = frames.times, frames.time_unit
        rows, lengths = _stack_series(values, layout)
    offsets = compute_offsets(lengths)
    if times is None:
        flat_times = np.arange(len(rows), dtype=float) - np.repeat(offsets[:-1], lengths)
    else:
        flat_times, rows = _sort_rows_by_time(times, rows, offsets)
    names = (
        make_default_channel_names(rows.shape[1]) if channels is None else tuple(map(str, channels))
    )
    if len(set(names)) != len(names) or len(names) != rows.shape[1]:
        raise InputError(
            f"`channels=` is {format_items(names)}; expected {rows.shape[1]} distinct names."
        )
    data = series_class(
        **pack_rows(rows, offsets, flat_times),
        ids=np.arange(len(lengths))
        if ids is None
        else _validate_per_series_array("ids", ids, len(lengths)),
        channels=names,
        labels=None
        if labels is None
        else _validate_per_series_array("labels", labels, len(lengths), max_ndim=2),
        groups=None
        if groups is None
        else _validate_per_series_array("groups", groups, len(lengths)),
        time_unit=None if time_unit is None else parse_time_unit(time_unit),
        has_times=times is not None,
        notes=notes,
        has_ids=ids is not None,
        domain=domain,
    )
    return validate_series_set(data)


def _validate_per_series_array(name: str, items: object, count: int, max_ndim: int = 1) -> Array:
    array = np.array(items)
    if array.shape[:1] != (count,) or array.ndim > max_ndim:
        raise InputError(
            f"`{name}=` has the shape {array.shape}; expected ({count},), one entry for each "
            "series."
        )
    return array


def _convert_to_float_array(item: object, description: str) -> Array:
    try:
        array = np.asarray(item)
        if array.dtype.kind not in "cmM":
            numbers = array.astype(float, copy=False)
            return (
                np.where(item.mask, np.nan, numbers)
                if isinstance(item, np.ma.MaskedArray)
                else numbers
            )
    except ValueError as error:
        raise InputError(f"{description} must be an array of numbers: {error}.") from error
    hint = "Complex data not supported" if array.dtype.kind == "c" else "Use `uneven.read`"
    raise InputError(f"{description} must hold real numbers, not {array.dtype}. {hint}.")


def _convert_fixed_shape_input(values: object, layout: str) -> Array:
    if (
        isinstance(values, list | tuple)
        and len(shapes := {np.shape(sample) for sample in values}) > 1
    ):
        raise InputError(
            f"The {layout} input has entries of the shapes {format_items(sorted(shapes), 3)}; "
            "expected one shape."
        )
    if hasattr(values, "columns"):
        values = convert_numeric_columns(values)
    elif isinstance(values, list | tuple):  # Convert separately to preserve masks.
        values = [_convert_to_float_array(sample, f"The {layout}") for sample in values]
    samples = _convert_to_float_array(values, f"The {layout}")
    if not samples.size or samples.ndim not in ((2,) if layout == "table" else (3, 4)):
        expected_axes = "rows, columns" if layout == "table" else "images, height, width[, colors]"
        raise InputError(
            f"The input has the shape {samples.shape}; the layout {layout!r} requires a non-empty "
            f"array of ({expected_axes})."
        )
    if samples.ndim == 4 and samples.shape[1] <= MAX_COLOR_CHANNELS < samples.shape[3]:
        raise InputError(
            f"The images have the shape {samples.shape}; expected the color axis last. Use "
            "np.moveaxis(images, 1, -1)."
        )
    return samples


def _stack_series(values: object, layout: str) -> tuple[Array, Array]:
    """Return a copy of all series' rows, concatenated, and the length of each series."""
    if hasattr(values, "columns") or isinstance(values, str | os.PathLike):
        raise InputError(
            f"The input is a table or a path ({type(values).__name__}); expected series. Pass it "
            "to `uneven.read` first or, if each row is a sample, to SeriesSet.from_arrays(frame, "
            "layout='table')."
        )
    if hasattr(values, "toarray"):
        raise InputError(
            "A sparse matrix is not supported. Use a dense array with NaN for missing values."
        )
    if not isinstance(values, list | tuple):
        values = values if isinstance(values, np.ndarray) else np.asarray(values)
        if values.ndim == 0 or (values.ndim == 1 and values.dtype != object):
            raise InputError(
                "Expected (series, time, channels), or (series, time) for one channel, not the "
                f"shape {values.shape}. Reshape your data: pass one series x as [x]."
            )
    check_series_count(len(values))
    if isinstance(values, np.ndarray) and values.ndim in (2, 3) and layout != "tslearn":
        array = _convert_to_float_array(values, "The series")
        array = array[..., None] if array.ndim == 2 else array
        array = array.swapaxes(1, 2) if layout == "aeon" and values.ndim == 3 else array
        if not array.size:
            raise InputError(
                f"The series have 0 feature(s) (shape={values.shape}) while a minimum of 1 is "
                "required."
            )
        rows = np.array(array, order="C").reshape(-1, array.shape[2])
        return rows, np.full(len(array), array.shape[1])
    series = [_convert_series_to_rows(item, index, layout) for index, item in enumerate(values)]
    for index, item in enumerate(series):
        if item.shape[1] != series[0].shape[1] or not item.shape[1]:
            raise InputError(
                f"Series {index} has {item.shape[1]} channels, and series 0 has "
                f"{series[0].shape[1]}. Each must be (time, channels); for (channels, time), "
                "use SeriesSet.from_arrays(..., layout='aeon')."
            )
    return np.concatenate(series), np.array([len(item) for item in series])


def _convert_series_to_rows(item: object, index: int, layout: str) -> Array:
    rows = _convert_to_float_array(item, f"Series {index}")
    if rows.ndim not in (1, 2):
        raise InputError(
            f"Series {index} has the shape {rows.shape}, not (time,) or (time, channels). "
            "Reshape your data: pass one series x as [x]."
        )
    if rows.ndim == 1:
        rows = rows[:, None]
    elif layout == "aeon":
        rows = rows.T
    if layout == "tslearn":
        rows = rows[: np.flatnonzero(~np.isnan(rows).all(axis=1)).max(initial=-1) + 1]
    return rows


def _sort_rows_by_time(times: Any, rows: Array, offsets: Array) -> tuple[Array, Array]:
    lengths = np.diff(offsets)
    is_shared = len(times) > 0 and np.ndim(times[0]) == 0
    series_times = [
        _convert_to_float_array(item, "`times=`")
        for item in ([times] * len(lengths) if is_shared else times)
    ]
    if [item.shape for item in series_times] != [(length,) for length in lengths]:
        raise InputError(
            f"`times=` has the shapes {format_items(item.shape for item in series_times)}; "
            "expected one time for each row of each series, whose lengths are "
            f"{format_items(lengths)}."
        )
    flat_times, series = np.concatenate(series_times), get_segment_ids(offsets)
    order = np.lexsort((flat_times, series))
    flat_times = flat_times[order]
    is_invalid = ~np.isfinite(flat_times)
    is_invalid[1:] |= (flat_times[1:] == flat_times[:-1]) & (series[1:] == series[:-1])
    if is_invalid.any():
        raise InputError(
            f"Series {series[is_invalid.argmax()]} has a missing or repeated time, "
            f"{flat_times[is_invalid.argmax()]}; expected finite, distinct times. `uneven.read` "
            "averages the duplicates in a table."
        )
    return flat_times, rows[order]
