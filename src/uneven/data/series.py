"""`SeriesSet`: irregular series stored in flat buffers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from types import EllipsisType

import numpy as np
from numpy.typing import ArrayLike
lazy import polars as pl

from uneven.core.display import render_html_table
from uneven.core.exceptions import InputError
from uneven.core.forks import check_polars_usable
from uneven.core.memory import check_available_memory
from uneven.core.types import Array, Labels
from uneven.data.array_input import build_series_from_arrays
from uneven.data.buffers import (
    SeriesBuffers,
    get_series_indices,
)
from uneven.data.domain import describe_domain
from uneven.data.labels import concatenate_preserving_types
from uneven.data.observations import resample_series
from uneven.data.overview import format_overview
from uneven.data.ragged import compute_offsets, gather_segments, get_segment_ids
from uneven.data.time_units import SECONDS_PER_UNIT


@dataclass(frozen=True, eq=False, repr=False)
class SeriesSet(SeriesBuffers):
    """An immutable collection of series, created by `uneven.read` or `from_arrays`.

    A series is a sequence of time steps, and a step holds only its observed values, so memory is
    proportional to the observation count. Steps are sorted by time, and values by channel.

    Attributes
    ----------
    ids : ndarray of shape (n_series,)
        The series identifiers.
    channels : tuple of str
        The channel names.
    labels, groups : ndarray of shape (n_series,) or None
        The label and the cross-validation group of each series. With several label columns,
        `labels` has the shape (n_series, n_labels).
    events : tuple of str
        The channels whose values are summed instead of averaged.
    time_unit : str or None
        The unit of the times, if known.

    Examples
    --------
    >>> data = uneven.SeriesSet.from_arrays([[1.0, 2.0, 3.0], [4.0, 5.0]])
    >>> data[0]
    SeriesSet(1 series, 1 channels, 3 observations)
    """

    def __reduce__(self) -> tuple[type[SeriesSet], tuple[object, ...]]:
        items = (getattr(self, entry.name) for entry in fields(self))
        return SeriesSet, tuple(dict(item) if isinstance(item, Mapping) else item for item in items)

    @staticmethod
    def from_arrays(
        values: SeriesLike,
        times: ArrayLike | Sequence[ArrayLike] | None = None,
        layout: str = "default",
        *,
        ids: ArrayLike | None = None,
        channels: Sequence[str] | None = None,
        labels: Labels | None = None,
        groups: Labels | None = None,
        time_unit: str | None = None,
        allow_shift: bool = False,
    ) -> SeriesSet:
        """Create series from an array, or from a list of arrays of any lengths.

        Parameters
        ----------
        values : array-like, or list of array-like or of data frames
            The values, with NaN for missing. Data frames supply their channel names and times.
        times : array-like or list of array-like, default=None
            One vector for all series, or one for each. Defaults to the row numbers.
        layout : {"default", "aeon", "tslearn", "table", "images"}, default="default"
            "default" is (series, time, channels), or (series, time) for one channel. "aeon" is
            (series, channels, time). "tslearn" is the default with trailing NaN rows as padding.
            "table" is (rows, columns) or a data frame, and "images" is (images, height, width) with
            an optional last color axis; neither has times.
        ids : array-like of shape (n_series,), default=None
            The series identifiers. Defaults to the series indices.
        channels : sequence of str, default=None
            Distinct channel names. Defaults to the column names, or "channel_0" and so on.
        labels : array-like of shape (n_series,) or (n_series, n_outputs), default=None
            The label of each series; None or NaN marks an unlabelled one.
        groups : array-like of shape (n_series,), default=None
            The cross-validation group of each series.
        time_unit : str, default=None
            The unit of `times`, such as "h".
        allow_shift : bool, default=False
            Whether a fitted model accepts these series even if they are far outside its training
            ranges, as for `uneven.read`.

        Returns
        -------
        SeriesSet
            The series, with their steps sorted by time.
        """
        data = build_series_from_arrays(
            SeriesSet, values, times, layout, ids, channels, labels, groups, time_unit
        )
        return add_notes(data, allow_shift=True) if allow_shift else data

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def static(self) -> pl.DataFrame | None:
        """The static features, with a row for each series, or None if there are none."""
        columns = [to_polars_column(name, items) for name, items in self.static_features.items()]
        return pl.DataFrame(columns) if columns else None

    def __iter__(self) -> Iterator[SeriesSet]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: SeriesKey | tuple[SeriesKey, slice | EllipsisType]) -> SeriesSet:
        """Return the series selected by an index, slice, list of indices or boolean mask."""
        if isinstance(key, tuple):
            if len(key) != 2 or key[1] not in (..., slice(None)):
                raise IndexError(f"A SeriesSet has one axis, its series; got the key {key!r}.")
            key = key[0]
        if isinstance(key, str):
            raise IndexError(
                f"The key {str(key)!r} is a string; expected an integer index. To select by id, "
                f"use data[data.ids == {str(key)!r}]."
            )
        if isinstance(key, slice):
            indices = np.arange(*key.indices(len(self)))
        else:
            # Indexing a zero-stride view validates the key without allocating len(self) indices.
            np.broadcast_to(0, len(self))[key]
            key = np.atleast_1d(key)
            indices = (
                np.flatnonzero(key) if key.dtype == bool else key.astype(int) % max(1, len(self))
            )
        steps, step_offsets = gather_segments(self.step_offsets, indices)
        value_indices, value_offsets = gather_segments(self.value_offsets, steps)
        return replace(
            self,
            ids=self.ids[indices],
            step_offsets=step_offsets,
            times=self.times[steps],
            value_offsets=value_offsets,
            value_channels=self.value_channels[value_indices],
            values=self.values[value_indices],
            labels=None if self.labels is None else self.labels[indices],
            groups=None if self.groups is None else self.groups[indices],
            origins=None if self.origins is None else self.origins[indices],
            static_features={name: items[indices] for name, items in self.static_features.items()},
        )

    def __array__(self, *_: object, **__: object) -> Array:
        raise InputError(
            "A SeriesSet cannot be converted to an array implicitly. Call to_array(), which "
            "drops the times."
        )

    def __repr__(self) -> str:
        if not isinstance(self.domain, str):
            fraction = len(self.values) / max(1, len(self) * len(self.channels))
            return (
                f"SeriesSet({len(self):,} {describe_domain(self.domain)}, {fraction:.0%} observed)"
            )
        return (
            f"SeriesSet({len(self):,} series, {len(self.channels):,} channels, "
            f"{len(self.values):,} observations)"
        )

    def _repr_html_(self) -> str:
        return render_html_table(repr(self), format_overview(self))

    def compute_timestamps(self, series: Array, times: Array) -> Array:
        """Return the timestamps of `times` in the series at the indices `series`."""
        assert self.origins is not None
        elapsed = np.rint(times * SECONDS_PER_UNIT[str(self.time_unit)] * 1e6).astype(
            "timedelta64[us]"
        )
        timestamps: Array = self.origins[series] + elapsed
        return timestamps

    def resample(self, every: float | str) -> SeriesSet:
        """Average the values into bins of equal width; event channels are summed.

        Bins start at multiples of the width. All series share the same bins, from the set's first
        observation to its last. A bin without observations is missing.

        Parameters
        ----------
        every : float or str
            The bin width: a number in the series' time unit, or a duration such as "1h".

        Returns
        -------
        SeriesSet
            The series, with one step for each bin.
        """
        return resample_series(self, every)

    def to_frame(self) -> pl.DataFrame:
        """Return the observations as a long table.

        Returns
        -------
        polars.DataFrame of shape (n_observations, 4)
            The columns are id, time, channel and value.
        """
        check_polars_usable()
        return pl.DataFrame(
            {
                "id": to_polars_column("id", self.ids).gather(get_series_indices(self)),
                "time": self.times[get_segment_ids(self.value_offsets)],
                "channel": pl.Series(self.channels).gather(self.value_channels),
                "value": self.values,
            }
        )

    def to_array(self) -> Array:
        """Return the values as a dense array, without the times.

        Returns
        -------
        ndarray of shape (n_series, max_steps, n_channels)
            NaN marks missing values and padding. A table or images keep their original shape.
        """
        shape = (len(self), int(self.lengths.max(initial=0)), len(self.channels))
        check_available_memory(
            8.0 * np.prod(shape, dtype=float), f"An array of shape {shape}", "Use to_frame()."
        )
        output_shape = shape if isinstance(self.domain, str) else (len(self), *self.domain)
        if self.is_complete and len(self.values) == np.prod(shape):
            return self.values.reshape(output_shape).copy()
        array = np.full(shape, np.nan)
        steps = get_segment_ids(self.value_offsets)
        series = get_segment_ids(self.step_offsets)[steps]
        array[series, steps - self.step_offsets[series], self.value_channels] = self.values
        return array.reshape(output_shape)


def to_polars_column(name: str, items: Array) -> pl.Series:
    """Return ids, labels or static features as a Polars column, with null for missing values."""
    check_polars_usable()
    if items.dtype == object:
        return pl.Series(name, items.tolist(), strict=False)
    return pl.Series(name, items, nan_to_null=True)


def build_point_columns(
    data: SeriesSet, series: Array, times: Array
) -> tuple[dict[str, pl.Series], dict[str, pl.Series]]:
    """Return the columns id and time; and timestamp, if `data` was read from dates."""
    keys = {"id": to_polars_column("id", data.ids).gather(series), "time": pl.Series(times)}
    if data.origins is None:
        return keys, {}
    timestamps = pl.Series(data.compute_timestamps(series, times))
    if zone := data.notes.get("zone"):
        timestamps = timestamps.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return keys, {"timestamp": timestamps}


def add_notes(data: SeriesSet, **notes: object) -> SeriesSet:
    """Return `data` with these entries added to its `notes`."""
    return replace(data, notes={**data.notes, **notes})


def concatenate_series_sets(parts: Sequence[SeriesSet]) -> SeriesSet:
    """Concatenate the ids and observations of sets that have the same channels."""
    return SeriesSet(
        ids=concatenate_preserving_types([part.ids for part in parts]),
        channels=parts[0].channels,
        step_offsets=compute_offsets(np.concatenate([part.lengths for part in parts])),
        times=np.concatenate([part.times for part in parts]),
        value_offsets=compute_offsets(
            np.concatenate([np.diff(subset.value_offsets) for subset in parts])
        ),
        value_channels=np.concatenate([part.value_channels for part in parts]),
        values=np.concatenate([part.values for part in parts]),
        events=parts[0].events,
        time_unit=parts[0].time_unit,
        has_times=parts[0].has_times,
        domain=parts[0].domain,
    )


type SeriesKey = int | np.integer | slice | list[int] | range | Array
type SeriesLike = SeriesSet | ArrayLike | Sequence[ArrayLike]
