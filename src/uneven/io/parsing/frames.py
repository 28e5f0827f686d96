"""Convert a table in memory to a Polars DataFrame."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl
lazy import narwhals

from uneven.core.exceptions import InputError
from uneven.core.memory import check_available_memory
from uneven.io.keywords import is_record_list
from uneven.io.parsing.times.zones import infer_time_zone

_PLAIN_TYPES = {type(None), bool, int, float, str}


def cast_categoricals_to_string(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns((pl.selectors.enum() | pl.selectors.categorical()).cast(pl.String))


def convert_dataframe(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return cast_categoricals_to_string(source.lazy().collect())
    if is_record_list(source):
        return convert_records(source)
    if isinstance(source, Mapping):
        return convert_columns(source)
    frame = narwhals.from_native(source, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise InputError(
            f"cannot read a {type(source).__name__}; expected a path, a pandas or Polars "
            "DataFrame, a list of dicts or a dict of columns. For arrays, use "
            "SeriesSet.from_arrays."
        )
    index = narwhals.maybe_get_index(frame)
    if index is not None and (any(index.names) or index.dtype.kind in "mM" or _is_period(index)):
        # A pandas index often holds the id or the time.
        names = [name or "time" for name in index.names]
        frame = narwhals.from_native(
            source.reset_index(names=names, drop=set(names) <= set(source))
        )
    return pl.DataFrame([_convert_column(frame[name], str(name)) for name in frame.columns])


def convert_records(records: Sequence[object]) -> pl.DataFrame:
    """Convert one mapping per row. An absent key is null, and {"a": {"b": 1}} has the key "a.b"."""
    columns: dict[str, list[object]] = {}
    for row_index, record in enumerate(records):
        if not isinstance(record, dict | Mapping):
            raise InputError(
                f"row {row_index} is {record!r:.60}; expected a record that maps column names to "
                "values."
            )
        for name, value in _iter_flattened_items(record):
            if name not in columns:
                estimated_bytes = 24.0 * len(records) * (len(columns) + 1)
                check_available_memory(estimated_bytes, "this table", "Use fewer distinct keys.")
                columns[name] = [None] * len(records)
            columns[name][row_index] = value
    if not columns:
        raise InputError("the table has no records with a key; expected at least 1.")
    return pl.DataFrame([_convert_values(values, name) for name, values in columns.items()])


def convert_columns(columns: Mapping[Any, Any]) -> pl.DataFrame:
    """Convert {name: values}, or {name: {index: value}} as pandas writes. Scalars are repeated."""
    if columns and all(isinstance(values, Mapping) for values in columns.values()):
        index = list(dict.fromkeys(key for values in columns.values() for key in values))
        columns = {name: list(map(values.get, index)) for name, values in columns.items()}
        if not all(str(key).isdecimal() and len(str(key)) < 10 for key in index):
            columns = {"index": index, **columns}  # not row numbers, so perhaps the times
    lengths = {name: len(values) for name, values in columns.items() if _is_column(values)}
    if len(set(lengths.values())) != 1:
        raise InputError(f"expected columns of one length; found the lengths {lengths!r:.200}.")
    row_count = max(lengths.values())
    return pl.DataFrame(
        [
            _convert_sequence(values if name in lengths else [values] * row_count, str(name))
            for name, values in columns.items()
        ]
    ).pipe(cast_categoricals_to_string)


def _is_column(values: object) -> bool:
    is_collection = isinstance(values, Collection) and not isinstance(values, str | bytes | Mapping)
    return is_collection and getattr(values, "ndim", 1) > 0


def _convert_sequence(values: Any, name: str) -> pl.Series:
    if isinstance(values, pl.Series):
        return values.alias(name)
    if getattr(values, "ndim", 1) > 1:
        raise InputError(f"column {name!r} has the shape {values.shape}; expected one dimension.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufmM":
        return _convert_array(values, name)
    column = narwhals.from_native(values, series_only=True, pass_through=True)
    if isinstance(column, narwhals.Series):
        return _convert_column(column, name)
    return _convert_values(list(values), name)


def _iter_flattened_items(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _iter_flattened_items(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _convert_values(values: list[Any], name: str) -> pl.Series:
    """Convert Python objects. Values that no Polars dtype holds exactly become strings."""
    if not set(map(type, values)) <= _PLAIN_TYPES:
        values = list(map(_normalize_scalar, values))
    values = [None if value != value else value for value in values]  # NaN and NaT
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float}:
        limit = 2**53 + 1 if float in types else 2**63
        if all(abs(value) < limit for value in values if type(value) is int):
            return pl.Series(name, values, pl.Int64 if types == {int} else pl.Float64)
    elif all(issubclass(value_type, datetime) for value_type in types):
        zone, *other_zones = {value.tzinfo for value in values if value is not None}
        if not other_zones and isinstance(zone, ZoneInfo | None):
            return pl.Series(name, values)
    elif types in ({bool}, {str}, {date}, {time}) or all(
        issubclass(value_type, timedelta) for value_type in types
    ):
        return pl.Series(name, values)
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def _normalize_scalar(value: Any) -> object:
    """Convert a NumPy or pandas scalar, or a Decimal, to a built-in type."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    if type(value).__name__ == "Period":
        return value.to_timestamp()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return str(value) if isinstance(value, Collection) else value


def _is_period(values: Any) -> bool:
    """Return whether a native series or index holds pandas periods."""
    return str(getattr(values, "dtype", "")).startswith("period[")


def _convert_array(values: np.ndarray[Any, Any], name: str) -> pl.Series:
    if values.dtype.kind in "mM":
        tick_unit = "ns" if np.datetime_data(values.dtype)[0] == "ns" else "us"
        values = values.astype(f"{values.dtype.kind}8[{tick_unit}]")
    return pl.Series(name, values)


def _convert_column(column: narwhals.Series[Any], name: str) -> pl.Series:
    """Convert through NumPy and lists, so that pandas input does not require PyArrow."""
    if _is_period(native := column.to_native()):  # A period becomes its start time.
        column = narwhals.from_native(native.dt.to_timestamp(), series_only=True)
    if isinstance(column.dtype, narwhals.Datetime) and column.dtype.time_zone:
        naive = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        timestamps = _convert_column(naive, name)
        local_times = _convert_column(column.dt.replace_time_zone(None), name)
        zone = column.dtype.time_zone
        if zone not in available_timezones():  # such as "UTC+05:30"
            zone = infer_time_zone(timestamps, (local_times - timestamps).dt.total_minutes())
        return timestamps.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    values = column.to_numpy()
    if values.dtype != object and not (column.dtype.is_integer() and values.dtype.kind == "f"):
        return _convert_array(values, name)
    null_mask = column.is_null().to_list()
    cells = [
        None if is_null else cell for cell, is_null in zip(column.to_list(), null_mask, strict=True)
    ]
    return pl.Series(name, cells, strict=False)
