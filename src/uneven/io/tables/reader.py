"""Reader of long and wide tables."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from uneven.core.exceptions import EmptyTableError, InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.observations import Observations
from uneven.io.accounting import RowAccounts, RowStatus, TableRows
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.directories import FILE_COLUMN
from uneven.io.parsing.loading import LoadedTable
from uneven.io.parsing.times.resolution import COMBINED_TIME_COLUMN
from uneven.io.parsing.times.timestamps import TimeEncoding, read_times
from uneven.io.raw_dataset import RawDataset, TimedLabels, resolve_merge_rules
from uneven.io.sentinels import check_no_sentinels
from uneven.io.tables.attributes import (
    Attribute,
    SeriesRows,
    extract_attributes,
    find_private_columns,
    parse_label_column,
    parse_time_column,
)
from uneven.io.tables.categories import CategoricalChannelEncoder
from uneven.io.tables.duplicates import suggest_distinguishing_keywords
from uneven.io.tables.ids import find_rows_with_id, read_ids
from uneven.io.tables.long import extract_long_observations
from uneven.io.tables.measurements import IndexedTable, TableObservations, is_channel_list
from uneven.io.tables.preparation import ROW_ID_COLUMN, ROW_ORDER_COLUMN, prepare_table
from uneven.io.tables.roles import (
    SINGLE_SERIES_ID_COLUMN,
    ColumnRoles,
    assign_roles,
)
from uneven.io.tables.visits import VISIT_COLUMN
from uneven.io.tables.wide import extract_wide_observations


class TableContents(NamedTuple):
    """One table of measurements, before it is merged with others."""

    name: str
    dataset: RawDataset
    ids: pl.Series
    attributes: list[Attribute]
    known_names: Names  # its columns and channels, against which shared keywords are checked
    columns: Names
    private_columns: list[str]  # as from `find_private_columns`
    units: Mapping[str, Mapping[str, str]]  # as in `UnitConversion.unconverted_units`


def read_table(source: object, name: str, options: ReadOptions) -> TableContents:
    """Read a long or wide table from `source`, a path or a data frame. Messages call it `name`."""
    reload_options = options
    table, options, source_columns, rows_per_source_row = prepare_table(source, options)
    roles = assign_roles(table.cells, options)
    rows = np.arange(len(table.cells), dtype=np.uint32)  # the source row of each row of `table`
    rows //= rows_per_source_row
    statuses = np.full(len(rows) // rows_per_source_row, RowStatus.WITHOUT_A_VALUE, np.uint8)
    untracked_counts = count_unloaded_rows(table)

    def drop_rows(is_kept: pl.Series, status: RowStatus) -> None:
        nonlocal table, rows
        if not is_kept.all():
            statuses[rows[~is_kept.to_numpy()]] = status
            table, rows = table.filter_rows(is_kept), rows[is_kept.to_numpy()]

    if cells.is_text(table.cells[roles.time]):  # Concatenated files repeat their header row.
        drop_rows(table.cells[roles.time].ne_missing(roles.time), RowStatus.WITHOUT_A_VALUE)
    if table.cells.is_empty():
        raise EmptyTableError("the table has no data rows; expected at least 1.")
    drop_rows(find_rows_with_id(table.cells, roles.id), RowStatus.WITHOUT_A_MATCHING_ID)
    if table.cells.is_empty():
        raise EmptyTableError(
            f"the id column {format_items(roles.id)} is empty in every row. Check `id=`."
        )
    ids, series_indices = read_ids(table, roles.id)
    numeric_columns = [
        roles.time,
        *roles.static,
        *([roles.value] if roles.value else roles.unassigned),
    ]
    options = replace(options, decimal=table.resolve_decimal_mark(numeric_columns, options))
    times, time_encoding = _read_row_times(table, roles, series_indices, options)
    if options.window is not None and roles.label and not options.has_label_list:
        roles = roles._replace(label=(), dynamic_label=roles.label[0])
    series_rows = SeriesRows(table, options, ids, series_indices)
    attributes = extract_attributes(series_rows, roles, times, time_encoding)
    private_columns = find_private_columns(series_rows, roles)
    if times.has_nulls():
        drop_rows(has_time := times.is_not_null(), RowStatus.WITHOUT_A_TIME)
        series_indices, times = series_indices[has_time.to_numpy()], times.drop_nulls()
    encoder = CategoricalChannelEncoder(options)
    indexed_table = IndexedTable(table, roles, options, series_indices, times, encoder)
    extract_observations = extract_long_observations if roles.channel else extract_wide_observations
    observations = extract_observations(indexed_table)
    encoder.warn_new_categorical_channels()
    if roles.channel and not (options.inherited or options.shared):
        _warn_extra_columns((*roles.unassigned, *table.unloaded_columns))
    check_no_sentinels(
        observations.channels, observations.channel_indices, observations.values, options.missing
    )
    is_blank = _classify_rows_without_observations(indexed_table, observations, rows, statuses)
    timed_labels = _extract_timed_labels(indexed_table, observations.label_rows, rows)

    def suggest_keywords() -> str | None:
        # Reload the table on demand, so that it can be freed while the series are assembled.
        frame = prepare_table(source, reload_options, keep_all_columns=True).table.cells
        keys = [*roles.id, roles.time, *filter(None, [roles.channel])]
        return suggest_distinguishing_keywords(frame, keys, roles.value)

    table_rows = TableRows(name, len(statuses), untracked_counts, suggest_keywords)
    dataset = RawDataset(
        ids=cells.convert_column_to_array(ids),
        channels=observations.channels,
        observations=Observations(
            series_indices[observations.row_indices],
            times.to_numpy()[observations.row_indices],
            observations.channel_indices,
            observations.values,
            rows[observations.row_indices],
        ),
        time_encoding=None if roles.time == ROW_ORDER_COLUMN else time_encoding,
        timed_labels=timed_labels,
        roles=_collect_resolved_options(indexed_table, observations, time_encoding),
        column_usage=_describe_column_usage(indexed_table, observations),
        accounts=RowAccounts([table_rows], statuses),
        id_columns=roles.id,
        are_channels_selected=True,
        merge_rules=resolve_merge_rules(observations.channel_sources, options),
        blank_rows=_find_blank_rows(indexed_table, is_blank, ids, time_encoding),
    )
    return TableContents(
        name,
        dataset,
        ids,
        attributes,
        observations.known_names,
        source_columns,
        private_columns,
        observations.unconverted_units,
    )


def count_unloaded_rows(table: LoadedTable) -> dict[RowStatus, int]:
    return {
        RowStatus.NOT_SELECTED: table.unselected_row_count,
        RowStatus.WITHOUT_A_VALUE: table.units_row_count
        + (0 if table.sparse_rows is None else len(table.sparse_rows)),
    }


def _read_row_times(
    table: LoadedTable, roles: ColumnRoles, series_indices: Array, options: ReadOptions
) -> tuple[pl.Series, TimeEncoding]:
    if roles.time == ROW_ORDER_COLUMN:
        keys = pl.DataFrame({"series": series_indices}).with_columns(
            table.cells.select(filter(None, [roles.channel]))
        )
        positions = keys.select(pl.int_range(pl.len()).over(keys.columns)).to_series()
        return positions.cast(pl.Float64), TimeEncoding(options.time_unit)
    times, encoding = parse_time_column(table.cells[roles.time], table.row_numbers, options)
    if not times.count():
        raise EmptyTableError(
            f"the time column {roles.time!r} is empty in every row. Check `time=`."
        )
    return times.rechunk(), encoding


def _warn_extra_columns(columns: Names) -> None:
    if columns:
        emit_warning(
            f"Columns not used: {format_items(columns)}. "
            "To use one as a per-series feature, list it in `static=`."
        )


def _classify_rows_without_observations(
    indexed_table: IndexedTable, observations: TableObservations, rows: Array, statuses: Array
) -> Array:
    """Set their entries of `statuses`, and return a mask of those that are blank."""
    is_blank = np.ones(len(rows), bool)
    is_blank[observations.row_indices] = False
    if observations.is_row_selected is not None:
        statuses[rows[~observations.is_row_selected]] = RowStatus.NOT_SELECTED
        is_blank &= observations.is_row_selected
    indices = np.flatnonzero(is_blank)
    for column in indexed_table.table.cells.select(observations.value_columns):
        if cells.is_text(column):
            is_text = cells.try_parse_numbers(
                column.gather(indices), indexed_table.options.decimal
            )[1]
            statuses[rows[indices[is_text.to_numpy()]]] = RowStatus.NOT_NUMERIC
    return is_blank


def _extract_timed_labels(
    indexed_table: IndexedTable, label_rows: Array | None, rows: Array
) -> TimedLabels | None:
    """Return the labels in the column `roles.dynamic_label`, or else in the rows `label_rows`."""
    table, roles, options, series_indices, times, _ = indexed_table
    if roles.dynamic_label is not None:
        label_rows, column = np.arange(len(rows)), table.cells[roles.dynamic_label]
    elif label_rows is not None:
        column = table.cells[str(roles.value)].gather(label_rows)
    else:
        return None
    distinct, codes = cells.factorize_column(column)
    classes, class_codes = cells.factorize_column(parse_label_column(distinct, options))
    if roles.dynamic_label is None and classes.dtype.is_float() and (classes % 1 == 0).all():
        classes = classes.cast(pl.Int64)  # The other channels made the value column a float.
    codes = np.append(class_codes, -1)[codes]
    label_rows, codes = label_rows[codes >= 0], codes[codes >= 0]
    observations = Observations(
        series_indices[label_rows],
        times.to_numpy()[label_rows],
        codes,
        np.zeros(len(codes)),
        rows[label_rows],
    )
    return TimedLabels(observations, cells.convert_column_to_array(classes))


def _collect_resolved_options(
    indexed_table: IndexedTable, observations: TableObservations, time_encoding: TimeEncoding
) -> dict[str, object]:
    """Return the fields of `ReadOptions` that read another file in the same way."""
    _, roles, options, _, _, encoder = indexed_table
    resolved: dict[str, object] = {
        name: getattr(roles, name) for name in ("id", "time", "channel", "value", "unit")
    }
    resolved |= {
        "time_parts": options.time_parts,
        "column_pattern": options.column_pattern,
        "decimal": options.decimal,
        "date_order": time_encoding.date_order,
        "date_column": options.date_column,
        "categories": encoder.channel_categories or None,
        "unit_channels": observations.unit_channels,
        "channel_names": None,
    }
    if options.channel_names:
        known_names = set(observations.known_names)
        resolved["channel_names"] = {
            code: name for code, name in options.channel_names.items() if name in known_names
        }
    if "channels" not in options.inherited and (
        roles.channel is None or is_channel_list(options.channels)
    ):
        resolved["channels"] = observations.source_names
    return resolved


def _describe_column_usage(
    indexed_table: IndexedTable, observations: TableObservations
) -> dict[str, str]:
    """Return the role or exclusion reason of each column.

    For a long table, also include the excluded and the categorical channels.
    """
    table, roles, options, _, _, encoder = indexed_table
    usage = dict.fromkeys((*table.cells.columns, *table.unloaded_columns), "not used: excluded")
    usage |= {
        name: f"not used: {reason}" for name, reason in observations.exclusion_reasons.items()
    }
    usage |= (
        {roles.channel: "channel names"}
        if roles.channel
        else dict.fromkeys(observations.source_names, "channel")
    )
    usage |= {
        name: "categorical channel"
        for name in observations.source_names
        if name in encoder.channel_categories
    }
    usage |= roles.describe_columns()
    usage |= dict.fromkeys(options.time_parts or (), "part of the time")
    added_columns = (
        SINGLE_SERIES_ID_COLUMN,
        ROW_ID_COLUMN,
        ROW_ORDER_COLUMN,
        COMBINED_TIME_COLUMN,
        VISIT_COLUMN,
    )
    return {name: text for name, text in usage.items() if name not in added_columns}


def _find_blank_rows(
    indexed_table: IndexedTable,
    is_blank: Array,
    ids: pl.Series,
    time_encoding: TimeEncoding,
) -> list[tuple[Array, Array]]:
    """Return the (series, raw times) of the rows that have a time and no value."""
    table, roles, options, series_indices, times, _ = indexed_table
    blank_rows = (
        [(series_indices[is_blank], times.filter(is_blank).to_numpy())] if is_blank.any() else []
    )
    # Without an id column, a blank row has one cell, so it was dropped like a footer.
    rows = table.sparse_rows if roles.channel is None else None
    if (
        rows is None
        or roles.id not in ((SINGLE_SERIES_ID_COLUMN,), (FILE_COLUMN,))
        or options.date_column
        or roles.time not in rows
        or roles.origin
    ):
        return blank_rows
    rows = rows.drop_nulls(roles.time)
    with suppress(InputError):
        sparse_times, sparse_encoding = read_times(
            rows[roles.time], replace(options, date_order=time_encoding.date_order)
        )
        sparse_times = time_encoding.convert_times(sparse_times, sparse_encoding).cast(times.dtype)
        sparse_series = pl.zeros(len(rows), pl.Int32, eager=True)
        if roles.id == (FILE_COLUMN,):
            sparse_series = rows[FILE_COLUMN].replace_strict(
                ids.cast(pl.String), range(len(ids)), default=None
            )
        valid_rows = pl.DataFrame({"series": sparse_series, "time": sparse_times}).drop_nulls()
        blank_rows.append((valid_rows["series"].to_numpy(), valid_rows["time"].to_numpy()))
    return blank_rows
