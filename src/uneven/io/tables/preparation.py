"""Load a table of measurements, and give it an id column and a single time column."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing.columns import find_columns_by_role, match_column
from uneven.io.parsing.directories import FILE_COLUMN, load_tables
from uneven.io.parsing.loading import LoadedTable, load_table
from uneven.io.parsing.sources import is_collection
from uneven.io.parsing.times.resolution import resolve_time_column
from uneven.io.tables.file_roles import check_id_not_shared, check_no_channel_per_file
from uneven.io.tables.roles import (
    SINGLE_SERIES_ID_COLUMN,
    is_single_series,
    is_verbatim_column,
)
from uneven.io.tables.visits import VISIT_COLUMN, unpivot_visit_columns

ROW_ORDER_COLUMN = "(row order)"  # the time column of a table without times
ROW_ID_COLUMN = "(row id)"  # the id column of a table with one row per series and no id
_COLUMN_KEYWORDS = ("time", "channel", "value")


class PreparedTable(NamedTuple):
    table: LoadedTable
    options: ReadOptions
    source_columns: Names
    rows_per_source_row: int  # more than 1 after `column_pattern=`


def prepare_table(
    source: object, options: ReadOptions, keep_all_columns: bool = False
) -> PreparedTable:
    """Load `source`, and return it with options that name the columns it was given.

    `keep_all_columns` retains the file, directory and other columns that no option names.
    """
    table, options = _load_with_path_columns(source, options, keep_all_columns)
    source_columns, visit_count = (*table.cells.columns, *table.unloaded_columns), 1
    options = _drop_absent_shared_keywords(options, source_columns)
    if (pattern := options.column_pattern) is not None:
        if options.id == (ROW_ID_COLUMN,) or (
            options.id is None and not find_columns_by_role("id", source_columns)
        ):
            table = table._replace(cells=table.cells.with_row_index(ROW_ID_COLUMN, 1))
            options = replace(options, id=(ROW_ID_COLUMN,))
        table, visit_count = unpivot_visit_columns(table, pattern)
        options = replace(options, time=VISIT_COLUMN)
    frame = table.cells
    if (
        is_one_column := frame.width == 1
        and options.time is None
        and not find_columns_by_role("time", frame.columns)
    ):
        options = replace(
            options, id=options.id or ("",), channels=options.channels or tuple(frame.columns)
        )
    if is_one_column or options.time in ("", ROW_ORDER_COLUMN):
        frame = frame.with_row_index(ROW_ORDER_COLUMN)
        options = replace(options, time=ROW_ORDER_COLUMN)
    else:
        frame, options = resolve_time_column(frame, options)
    if is_single_series(frame, options):
        frame = frame.with_columns(pl.lit(1).alias(SINGLE_SERIES_ID_COLUMN))
        options = replace(options, id=(SINGLE_SERIES_ID_COLUMN,))
    return PreparedTable(table._replace(cells=frame), options, source_columns, visit_count)


def _drop_absent_shared_keywords(options: ReadOptions, columns: Names) -> ReadOptions:
    """Unset the keywords that name a column of another table, so that this one's is inferred."""
    absent: dict[str, Any] = {
        keyword: None
        for keyword in _COLUMN_KEYWORDS
        if keyword in options.shared
        and (name := getattr(options, keyword))
        and not match_column(name, columns)
    }
    if "time" in options.shared and not all(
        match_column(name, columns) for name in options.time_parts or ()
    ):
        absent["time_parts"] = None
    if "column_pattern" in options.shared and (
        (options.time and "time" not in absent) or find_columns_by_role("time", columns)
    ):
        absent["column_pattern"] = None
    return replace(options, **absent)


def _load_with_path_columns(
    source: object, options: ReadOptions, keep_all_columns: bool
) -> tuple[LoadedTable, ReadOptions]:
    """Load the table, and set `options.id` if the id is the file name or the table is one series.

    `keep_all_columns` retains the file and directory columns even if no option names them.
    """
    option_columns = [
        *(options.id or ()),
        *options.label_names,
        options.group,
        options.channel,
        *(options.static or ()),
    ]
    is_single_file = isinstance(source, Path) and not is_collection(source)
    if not isinstance(source, Path) or (is_single_file and FILE_COLUMN not in option_columns):
        table = load_table(
            source, options, partial(is_verbatim_column, options), load_all_columns=keep_all_columns
        )
    else:
        table, path_columns = load_tables(
            source, options, partial(is_verbatim_column, options), load_all_columns=keep_all_columns
        )
        data_columns = [name for name in table.cells.columns if name not in path_columns]
        is_multi_file = (
            source.is_dir()
            or not source.exists()
            or (FILE_COLUMN in path_columns and table.cells[FILE_COLUMN].n_unique() > 1)
        )
        if (
            options.id is None
            and FILE_COLUMN in path_columns
            and is_multi_file
            and not find_columns_by_role("id", data_columns)
        ):
            options, option_columns = (
                replace(options, id=(FILE_COLUMN,)),
                [*option_columns, FILE_COLUMN],
            )
        if (
            FILE_COLUMN in path_columns
            and is_multi_file
            and len(id_columns := options.id or find_columns_by_role("id", data_columns)) == 1
        ):
            id_name = match_column(id_columns[0], data_columns)
            if id_name and options.id is None:
                check_id_not_shared(table.cells, id_name)
            if id_name and not (options.channel or options.channels):
                check_no_channel_per_file(table.cells, id_name)
        table = table._replace(
            cells=table.cells.drop(
                name for name in path_columns if name not in option_columns and not keep_all_columns
            )
        )
    if "id" in options.inherited and options.id in ((FILE_COLUMN,), (SINGLE_SERIES_ID_COLUMN,)):
        # The training files had no id column. If this file has one, it holds several series.
        non_channel_columns = [
            name for name in table.cells.columns if not match_column(name, options.fitted_channels)
        ]
        if id_columns := find_columns_by_role("id", non_channel_columns)[:1]:
            options = replace(options, id=tuple(id_columns))
            table = table._replace(cells=table.cells.drop(FILE_COLUMN, strict=False))
    return table, options
