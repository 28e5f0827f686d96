"""Extraction of per-series columns: label, group, origin, duration and static features."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.io.options import ReadOptions
from uneven.io.outcomes import find_events
from uneven.io.parsing import cells
from uneven.io.parsing.columns import find_columns_by_role, match_column, normalize_name
from uneven.io.parsing.directories import FILE_COLUMN
from uneven.io.parsing.loading import LoadedTable
from uneven.io.parsing.times.timestamps import TimeEncoding, read_times
from uneven.io.sentinels import check_no_static_sentinels
from uneven.io.tables.roles import ColumnRoles
from uneven.io.tables.values import ParsedValues

MAX_TEXT_CLASSES = 20  # Labels such as 1.50 are numbers if there are more distinct ones.
MAX_SERIES_PER_IDENTIFIER = 2  # on average, in a column that is taken to identify patients


class Attribute(NamedTuple):
    """A column with one value per series."""

    # "label", "group", "origin", "duration" or "static"; "stop", for a duration that is a raw time;
    # or "static_time", for the time at which a static feature was recorded.
    role: str
    column: str
    values: pl.Series
    encoding: TimeEncoding | None = None  # if the values are times

    def gather_series(self, indices: pl.Series | Array) -> Attribute:
        """Return the values at `indices`; a null index gives a null value."""
        return self._replace(values=self.values.gather(indices))


class SeriesRows(NamedTuple):
    """The rows of a table, and the series that each belongs to."""

    table: LoadedTable
    options: ReadOptions
    ids: pl.Series
    series_indices: Array

    def find_change_rows(self, column: pl.Series) -> Array:
        """Return the rows whose series or value differs from that of the previous row."""
        physical = column.to_physical()
        is_change = physical.ne_missing(physical.shift()).to_numpy(writable=True)
        is_change[1:] |= self.series_indices[1:] != self.series_indices[:-1]
        is_change[:1] = True
        return np.flatnonzero(is_change)

    def get_first_values(self, values: pl.Series, rows: Array) -> pl.Series:
        """Return each series' first non-null one of `values`, which belong to `rows`."""
        indices = values.is_not_null().arg_true().to_numpy()[::-1]
        first_indices = np.full(len(self.ids), len(values))
        first_indices[self.series_indices[rows[indices]]] = indices
        return values.clone().extend_constant(None, 1).gather(first_indices)

    def find_varying_ids(self, values: pl.Series, rows: Array) -> pl.Series:
        series = self.series_indices[rows]
        differs = (values != self.get_first_values(values, rows).gather(series)).fill_null(False)
        return self.ids.gather(np.unique(series[differs.to_numpy()]))


def extract_attributes(
    series_rows: SeriesRows,
    roles: ColumnRoles,
    times: pl.Series | None,
    encoding: TimeEncoding | None,
) -> list[Attribute]:
    """Return the attributes that `roles` names. `times` is None for a table without time."""
    attributes = []
    if times is not None and (outcome := _extract_interval_outcome(series_rows, roles, times)):
        attributes, roles = outcome, roles._replace(label=(), duration=None)
    attributes += [_extract_constant_column(series_rows, "label", name) for name in roles.label]
    attributes += [
        _extract_constant_column(series_rows, role, name)
        for role in ("group", "origin", "duration")
        if (name := getattr(roles, role)) is not None
    ]
    for name in roles.static:
        attributes += _extract_static_feature(series_rows, name, times, encoding)
    numeric_features = [
        item.values.alias(item.column)
        for item in attributes
        if item.role == "static" and item.values.dtype.is_float()
    ]
    check_no_static_sentinels(pl.DataFrame(numeric_features), series_rows.options.missing)
    return attributes


def find_private_columns(series_rows: SeriesRows, roles: ColumnRoles) -> list[str]:
    """Return the columns of `where=` that list patients or outcomes.

    Such a condition does not apply to new series, and may not be saved in a model.
    """
    frame, where = series_rows.table.cells, series_rows.options.where or {}
    private_roles = (*roles.id, roles.group, *roles.label, roles.duration, roles.dynamic_label)

    def is_identifier(name: str) -> bool:
        if find_columns_by_role("id", [name]) or find_columns_by_role("fallback id", [name]):
            return True
        rows = series_rows.find_change_rows(frame[name])
        values = frame[name].gather(rows).cast(pl.String)
        return (
            series_rows.find_varying_ids(values, rows).is_empty()
            and values.n_unique() >= max(2, len(series_rows.ids) / MAX_SERIES_PER_IDENTIFIER)
            and not values.str.contains(r"^-?\d(\.0)?$").all()  # a flag
        )

    columns = {name: match_column(name, frame.columns) for name in where}
    return [
        name
        for name, column in columns.items()
        if name == FILE_COLUMN or (column and (column in private_roles or is_identifier(column)))
    ]


def parse_time_column(
    column: pl.Series, row_numbers: pl.Series, options: ReadOptions
) -> tuple[pl.Series, TimeEncoding]:
    """Call `read_times`, and raise InputError for a cell that is neither a time nor missing."""
    times, encoding = read_times(column, options)
    if times.null_count() > column.null_count():
        is_unparsed = times.is_null() & cells.mask_null_tokens(column.cast(pl.String)).is_not_null()
        for index in is_unparsed.arg_true().head(1):
            raise InputError(
                f"{str(column[index])[:60]!r} in row {row_numbers[index]}, column "
                f"{column.name!r}, is not a time in the format of the other rows. Correct it, "
                "or set `time=` or `time_format=`."
            )
    return times, encoding


def parse_label_column(column: pl.Series, options: ReadOptions) -> pl.Series:
    """Parse labels. Unlike classes, quantities may be written as 1.50 or with a decimal comma."""
    labels = cells.parse_class_column(column)
    is_quantity = options.label_type == "number" or (
        labels.dtype == pl.String
        and options.label_type is None
        and labels.n_unique() > MAX_TEXT_CLASSES
        and labels.str.contains(r"^[-+]?([1-9]\d*|0)?([.,]\d+)?([eE][-+]?\d+)?$").all()
    )
    if labels.dtype != pl.String or not is_quantity:
        return labels
    numbers, is_text = cells.try_parse_numbers(labels, options.decimal)
    return labels if is_text.any() else numbers


def _extract_constant_column(series_rows: SeriesRows, role: str, name: str) -> Attribute:
    table, options = series_rows.table, series_rows.options
    rows = series_rows.find_change_rows(table.cells[name])
    column, encoding = table.cells[name].gather(rows), None
    if role in ("origin", "duration"):
        values, encoding = _parse_attribute_times(column, table.row_numbers.gather(rows), options)
    else:
        values = (
            parse_label_column(column, options)
            if role == "label"
            else cells.parse_class_column(column)
        )
    normalized = values
    # Ignore letter case in labels, as `merge_label_spellings` does.
    if role == "label" and values.dtype == pl.String:
        normalized = values.zip_with(values.str.len_chars() < 2, values.str.to_lowercase())
    if len(varying_ids := series_rows.find_varying_ids(normalized, rows)):
        label_remedy = (
            "; only a single label may vary, with `window=` or in `dynamic_label=`."
            if options.has_label_list
            else ", or name it in `dynamic_label=`."
        )
        raise InputError(
            f"the {role} column {name!r} varies within the series {format_items(varying_ids)}; "
            "expected one value per series. Check `id=`"
            + (label_remedy if role == "label" else ".")
        )
    return Attribute(role, name, series_rows.get_first_values(values, rows), encoding)


def _parse_attribute_times(
    column: pl.Series, row_numbers: pl.Series, options: ReadOptions
) -> tuple[pl.Series, TimeEncoding]:
    """Parse times for which the `time_format=` and `time_map=` of the time column may not hold."""
    options = replace(options, time_map=None, inherited=options.inherited | {"time_format"})
    return parse_time_column(column, row_numbers, options)


def _extract_interval_outcome(
    series_rows: SeriesRows, roles: ColumnRoles, times: pl.Series
) -> list[Attribute]:
    """Return the outcome of a table of (start, stop, event) rows, or [] for any other table.

    It is the first row that ends in an event, or else the last row.
    """
    table, options = series_rows.table, series_rows.options
    if roles.duration is None or not roles.label:
        return []
    (label,) = roles.label
    stops, encoding = _parse_attribute_times(
        table.cells[roles.duration], table.row_numbers, options
    )
    has_interval_names = re.fullmatch(
        r"t?(start|begin)(time|day)? t?(stop|end)(time|day)?",
        f"{normalize_name(roles.time)} {normalize_name(roles.duration)}",
    )
    is_known = has_interval_names or options.has_intervals
    if not is_known and series_rows.find_varying_ids(stops, np.arange(len(stops))).is_empty():
        return []
    events = parse_label_column(table.cells[label], options)
    intervals = (
        pl.DataFrame(
            {
                "series": series_rows.series_indices,
                "start": times,
                "stop": stops,
                "is_event": find_events(events, options),
            }
        )
        .with_row_index("row")
        .drop_nulls("stop")
        .sort("series", "start", "stop")
    )
    stop, is_event = pl.col("stop"), pl.col("is_event").fill_null(False)
    is_ordered = (stop >= pl.col("start")) & (stop >= stop.shift()).over("series").fill_null(True)
    if not intervals.select(is_ordered.all()).item():
        return []
    if recurrent_count := intervals.filter(is_event)["series"].is_duplicated().sum():
        emit_warning(
            f"{recurrent_count:,} rows belong to series with several events in {label!r}; "
            "the first event of each series is its outcome."
        )
    rows = intervals.sort(~is_event, pl.when(is_event).then(stop).otherwise(-stop))[
        "row"
    ].to_numpy()
    return [
        Attribute("label", label, series_rows.get_first_values(events.gather(rows), rows)),
        Attribute(
            "stop", roles.duration, series_rows.get_first_values(stops.gather(rows), rows), encoding
        ),
    ]


def _extract_static_feature(
    series_rows: SeriesRows, name: str, times: pl.Series | None, encoding: TimeEncoding | None
) -> list[Attribute]:
    """Return the earliest non-null value of column `name` in each series, and its time."""
    table, options = series_rows.table, series_rows.options
    column = table.cells[name]
    parsed = ParsedValues.from_column(column, options)
    is_mostly_numeric = (
        parsed.is_numeric
        and 2 * parsed.numbers.count() > (parsed.is_plain_number | parsed.is_text).sum()
    )
    is_mostly_numeric |= not parsed.is_text.any()
    if is_mostly_numeric or match_column(name, options.numeric_static or ()):
        numbers = parsed.resolve_text(table.row_numbers, options)
        values = cells.mask_missing_codes(numbers, ("inf", "-inf"))
    else:
        values = cells.mask_null_tokens(column.cast(pl.String), options.missing)
    rows = series_rows.find_change_rows(values)
    if len(varying_ids := series_rows.find_varying_ids(values.gather(rows), rows)):
        emit_warning(
            f"The `static=` column {name!r} varies within {len(varying_ids):,} series. Using the "
            "earliest value of each series."
        )
    is_cut = options.horizon is not None or options.window is not None
    needs_times = is_cut or len(varying_ids) or values.has_nulls()
    if times is None or not needs_times:
        return [Attribute("static", name, series_rows.get_first_values(values.gather(rows), rows))]
    table_rows = pl.DataFrame({"series": series_rows.series_indices, "time": times}).with_row_index(
        "row"
    )
    is_earliest = pl.col("time").eq_missing(pl.col("time").min().over("series"))
    rows = table_rows.filter(values.is_not_null()).filter(is_earliest)["row"].to_numpy()
    return [
        Attribute("static", name, series_rows.get_first_values(values.gather(rows), rows)),
        Attribute(
            "static_time", name, series_rows.get_first_values(times.gather(rows), rows), encoding
        ),
    ]
