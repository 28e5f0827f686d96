"""Conversion of a list of pandas or Polars frames, one per series, to arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

import numpy as np
lazy import narwhals

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array
from uneven.data.time_units import SECONDS_PER_UNIT, parse_time_unit

TIME_NAMES = ("t", "time", "timestamp", "hour", "day", "mjd")


class DataFrameArrays(NamedTuple):
    values: list[Array]  # (steps, channels) for each series
    channels: list[str] | None  # None if the columns are only numbered
    times: list[Array] | None
    time_unit: str | None


def is_dataframe_list(values: object) -> TypeGuard[Sequence[object]]:
    """Return whether `values` is a non-empty sequence of data frames or pandas series."""
    return (
        (
            isinstance(values, list | tuple)
            or (isinstance(values, np.ndarray) and values.dtype == object and values.ndim == 1)
        )
        and len(values) > 0
        and all(hasattr(item, "to_numpy") for item in values)
    )


def convert_numeric_columns(frame: Any) -> Array:
    """Return a frame of numeric or boolean columns as (rows, columns), with NaN for null."""
    table = narwhals.from_native(frame, eager_only=True)
    non_numeric = [
        name
        for name, dtype in table.schema.items()
        if not (dtype.is_numeric() or dtype == narwhals.Boolean)
    ]
    if non_numeric:
        raise InputError(
            f"The columns {format_items(non_numeric)} are not numeric. Drop them, or pass one "
            "table to uneven.read, with format='rows' if each row is a sample."
        )
    columns = [table.get_column(name).cast(narwhals.Float64).to_numpy() for name in table.columns]
    return np.reshape(columns, (len(columns), len(table))).T


def convert_dataframes(frames: Sequence[object], time_unit: str | None) -> DataFrameArrays:
    """Match the frames' columns by name. A column that a frame lacks is missing in its series."""
    tables, raw_times = zip(*map(_split_times, frames), strict=True)
    kinds = {None if times is None else times.dtype.kind in "mM" for times in raw_times}
    if len(kinds) > 1:
        raise InputError(
            "The frames have different types of times; expected timestamps in all, numbers in "
            "all, or no times in any, as the index or as a column named 'time'."
        )
    if kinds == {True}:
        time_unit = parse_time_unit(time_unit or "h")
        raw_times = tuple(_convert_times_to_unit(times, time_unit) for times in raw_times)
    names = list(dict.fromkeys(name for table in tables for name in table.columns))
    column_indices = {name: index for index, name in enumerate(names)}
    values = [np.full((len(table), len(names)), np.nan) for table in tables]
    for rows, table in zip(values, tables, strict=True):
        rows[:, [column_indices[name] for name in table.columns]] = convert_numeric_columns(table)
    channels = None if names == list(range(len(names))) else list(map(str, names))
    return DataFrameArrays(
        values, channels, None if kinds == {None} else list(raw_times), time_unit
    )


def _split_times(frame: Any) -> tuple[narwhals.DataFrame[Any], Array | None]:
    """Return the frame without its time column, and its times if it has any."""
    table = narwhals.from_native(frame, eager_only=True, allow_series=True)
    if isinstance(table, narwhals.Series):
        table = table.alias("channel_0").to_frame()
    index = narwhals.maybe_get_index(table)
    if index is not None and hasattr(index, "to_timestamp"):
        index = index.to_timestamp()
    if index is not None and index.dtype.kind in "mM":
        return table, index.values
    names = [name for name, dtype in table.schema.items() if dtype.is_temporal()]
    names += [name for name in table.columns if name != "T" and str(name).lower() in TIME_NAMES]
    for name in names:
        column = table.get_column(name)
        if getattr(column.dtype, "time_zone", None):
            column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return table.drop(name), column.to_numpy()
    # An unnamed integer index holds row numbers.
    if index is None or index.dtype.kind not in ("f" if index.name is None else "fiu"):
        return table, None
    return table, index.values


def _convert_times_to_unit(times: Array, unit: str) -> Array:
    """Return `times` in `unit`. Timestamps are relative to the earliest, as in `read`."""
    elapsed = times - times.min() if times.dtype.kind == "M" and len(times) else times
    converted: Array = elapsed.astype("m8[ns]") / np.timedelta64(1, "s") / SECONDS_PER_UNIT[unit]
    return converted
