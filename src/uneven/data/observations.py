"""Assembly of unordered (series, time, channel, value) observations into series buffers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.limits import check_value_count
from uneven.core.parallel import map_in_threads
from uneven.core.types import Array
from uneven.data.buffers import (
    SeriesBuffers,
    StepBuffers,
    get_event_mask,
    get_series_indices,
)
from uneven.data.domain import describe_domain
from uneven.data.ragged import concatenate_ranges, get_segment_ids
from uneven.data.time_range import TimeWindow
from uneven.data.time_units import compute_bin_indices, parse_bin_width

MIN_OBSERVATIONS_FOR_THREADING = 500_000


class Observations(NamedTuple):
    """Parallel arrays, in any order. A NaN value marks a step without observations."""

    series: Array
    times: Array
    channels: Array
    values: Array
    rows: Array | None = None  # the source row of each, if it was read from a table

    @classmethod
    def from_series_set(cls, data: SeriesBuffers) -> Observations:
        return cls(
            get_series_indices(data),
            data.times[get_segment_ids(data.value_offsets)],
            data.value_channels,
            data.values,
        )

    def select_observations(self, selection: Array) -> Observations:
        if selection.dtype == bool and selection.all():
            return self
        indices = np.flatnonzero(selection) if selection.dtype == bool else selection
        columns = [column for column in self if column is not None]
        return _build_observations(lambda column: column.take(indices), columns, len(indices))


def concatenate_observations(parts: Sequence[Observations]) -> Observations:
    """Concatenate `parts`, which either all have `rows` or all lack them."""
    if len(parts) == 1:
        return parts[0]
    field_count = 4 if parts[0].rows is None else 5
    fields = zip(*(part[:field_count] for part in parts), strict=True)
    return _build_observations(np.concatenate, fields, sum(len(part.values) for part in parts))


def _build_observations[Field](
    build_field: Callable[[Field], Array], fields: Iterable[Field], count: int
) -> Observations:
    n_jobs = -1 if count > MIN_OBSERVATIONS_FOR_THREADING else 1
    return Observations(*map_in_threads(build_field, fields, n_jobs))


class Duplicates(NamedTuple):
    """The observations with the same series, time and channel as an earlier one."""

    total: int
    is_conflicting: Array  # whether each differs in value, in a channel without a merge rule
    rows: Array | None  # the source row of each
    kept_rows: Array | None  # the source rows of all other observations


def sort_observations(observations: Observations) -> Observations:
    """Return `observations` sorted stably by series, then by time."""
    series, times = observations[:2]
    is_later = (series[1:] == series[:-1]) & (times[1:] >= times[:-1])
    if (is_later | (series[1:] > series[:-1])).all():
        return observations
    # Sorting packed (series, quantized time, index) keys is several times faster than an argsort.
    index_bits, series_bits = len(series).bit_length(), int(series.max()).bit_length()
    time_bits = min(63 - index_bits - series_bits, 52)
    scaled_times = np.subtract(times, times.min(), dtype=float)
    scaled_times *= (2**time_bits - 1) / max(scaled_times.max(), 1e-290)
    keys = series.astype(np.int64)
    keys <<= time_bits
    np.bitwise_or(keys, scaled_times, out=keys, dtype=np.int64, casting="unsafe")
    del scaled_times
    keys <<= index_bits
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << index_bits) - 1)
    keys >>= index_bits
    # Times that were quantized to one value are still in their input order.
    ties = np.flatnonzero(keys[1:] == keys[:-1])
    if len(descents := ties[times[order[ties + 1]] < times[order[ties]]]):
        tied_keys = np.unique(keys[descents])
        starts = keys.searchsorted(tied_keys)
        positions, _ = concatenate_ranges(starts, keys.searchsorted(tied_keys, "right") - starts)
        order[positions] = order[positions[np.lexsort((times[order[positions]], keys[positions]))]]
    del keys
    return observations.select_observations(order)


def _mark_segment_starts(*keys: Array) -> Array:
    """Return whether each item differs from its predecessor in any of `keys`."""
    is_start = np.zeros(len(keys[0]), bool)
    for key in keys:
        is_start[1:] |= key[1:] != key[:-1]
    is_start[:1] = True
    return is_start


def _sort_by_channel(is_step_start: Array, observations: Observations) -> Observations:
    """Sort the channels, values and rows within each step, stably."""
    channels = observations.channels
    if (is_step_start[1:] | (channels[1:] >= channels[:-1])).all():
        return observations
    multi_value_indices = np.flatnonzero(~(is_step_start & np.roll(is_step_start, -1)))
    keys = (
        np.cumsum(is_step_start[multi_value_indices]) * (int(channels.max()) + 1)
        + channels[multi_value_indices]
    )
    order = multi_value_indices[np.argsort(keys, kind="stable")]

    def reorder_column(column: Array) -> Array:
        column = column.copy()
        column[multi_value_indices] = column[order]
        return column

    return observations._replace(
        channels=reorder_column(channels),
        values=reorder_column(observations.values),
        rows=None if observations.rows is None else reorder_column(observations.rows),
    )


def assemble_series_buffers(
    observations: Observations, n_series: int, is_event: Array, merge_rules: Array | None = None
) -> tuple[StepBuffers, Duplicates]:
    """Return the buffers of a `SeriesSet`, in which duplicates are merged.

    Events are summed. `merge_rules` has "first", "last", "mean" or "" for each channel; the default
    "" is also the mean. "first" and "last" refer to the order of `observations`.
    """
    rules = np.where(is_event, "sum", "" if merge_rules is None else merge_rules)
    observations = sort_observations(observations)
    is_step_start = _mark_segment_starts(observations.series, observations.times)
    series, times, channels, values, rows = _sort_by_channel(is_step_start, observations)
    offsets, times = np.flatnonzero(np.append(is_step_start, True)), times[is_step_start]
    step_offsets = offsets.searchsorted(
        series.searchsorted(np.arange(n_series + 1, dtype=series.dtype))
    )
    if (is_missing := np.isnan(values)).any():
        offsets -= np.flatnonzero(is_missing).searchsorted(offsets)
        channels, values = channels[~is_missing], values[~is_missing]
        rows = None if rows is None else rows[~is_missing]
        is_step_start = np.zeros(len(values), bool)
        is_step_start[offsets[offsets < len(values)]] = True
    indices = np.flatnonzero(~(is_step_start | _mark_segment_starts(channels)))
    duplicates = Duplicates(
        len(indices),
        (values[indices] != values[indices - 1]) & (rules == "")[channels[indices]],
        None if rows is None else rows[indices],
        rows if rows is None or not len(indices) else np.delete(rows, indices),
    )
    if len(indices):
        channels, values = _merge_duplicates(channels, values, indices, rules)
        offsets -= indices.searchsorted(offsets)
    buffers: StepBuffers = {
        "step_offsets": step_offsets,
        "times": times.astype(float, copy=False),
        "value_offsets": offsets,
        "value_channels": channels.astype(np.int32, copy=False),
        "values": values.astype(float, copy=False),
    }
    return buffers, duplicates


def _merge_duplicates(
    channels: Array, values: Array, indices: Array, rules: Array
) -> tuple[Array, Array]:
    """Merge the values at `indices` into their predecessors, by the rule of their channel."""
    # The index of the value that each duplicate merges into, after duplicates are removed.
    targets, inverse = np.unique(indices - np.arange(1, len(indices) + 1), return_inverse=True)
    counts = np.bincount(inverse)
    last_values = values[indices[np.cumsum(counts) - 1]]
    sums = np.bincount(inverse, values[indices])
    channels = np.delete(channels, indices)
    values = np.delete(values, indices).astype(float, copy=False)
    sums += values[targets]
    values[targets] = np.select(
        [(rules == rule)[channels[targets]] for rule in ("sum", "first", "last")],
        [sums, values[targets], last_values],
        sums / (counts + 1),
    )
    return channels, values


def drop_observations[Series: SeriesBuffers](data: Series, is_dropped: Array) -> Series:
    """Remove the observations where `is_dropped` is true, and keep their steps."""
    kept_indices = np.flatnonzero(~is_dropped)
    return replace(
        data,
        value_offsets=np.searchsorted(kept_indices, data.value_offsets),
        value_channels=data.value_channels[kept_indices],
        values=data.values[kept_indices],
    )


def resample_series[Series: SeriesBuffers](data: Series, every: float | str) -> Series:
    if data.domain != "time":
        raise InputError(f"Only time series can be resampled, not {describe_domain(data.domain)}.")
    width = parse_bin_width(data.time_unit, every)
    if not len(data.values):
        return data
    bins = compute_bin_indices(data.times, width)[get_segment_ids(data.value_offsets)]
    # An outlying time gets a bin in its own series, and does not extend the shared grid.
    start, end = compute_bin_indices(np.array(TimeWindow.from_all_series(data)), width)
    shared_bins = bins[(start <= bins) & (bins <= end)]
    shared_bins = shared_bins if len(shared_bins) else bins
    n_bins = shared_bins.max() - shared_bins.min() + 1
    check_value_count(
        n_bins * len(data), 100, f"A grid of {n_bins:,.0f} bins", "Increase `every=`."
    )
    grid = shared_bins.min() + np.arange(n_bins)
    placeholder_count = len(data) * len(grid)
    observations = Observations(
        series=np.concatenate([get_series_indices(data), np.arange(len(data)).repeat(len(grid))]),
        times=np.concatenate([bins, np.tile(grid, len(data))]) * width,
        channels=np.concatenate([data.value_channels, np.zeros(placeholder_count, np.int32)]),
        values=np.concatenate([data.values, np.full(placeholder_count, np.nan)]),
    )
    buffers, _ = assemble_series_buffers(observations, len(data), get_event_mask(data))
    return replace(data, **buffers, notes={**data.notes, "blank_steps": None})
