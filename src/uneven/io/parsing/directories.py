"""Concatenate several files into one table, with the file and directory of each row."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import (
    COMMA_NUMBER_PATTERN,
    detect_decimal_mark,
    is_text,
    normalize_decimal_marks,
)
from uneven.io.parsing.columns import build_case_rename_maps, find_columns_by_role, match_column
from uneven.io.parsing.delimited import FILE_INDEX_COLUMN, TextChunk
from uneven.io.parsing.loading import (
    LoadedTable,
    OpenedTable,
    TableLoader,
    TextTable,
    create_no_table_file_error,
    get_column_names,
    open_member,
)
from uneven.io.parsing.selection import WhereFilter
from uneven.io.parsing.sources import TABLE_EXTENSIONS as TABLE_EXTENSIONS
from uneven.io.parsing.sources import is_collection, iter_streams, strip_common_directory
from uneven.io.parsing.sources import is_table_file as is_table_file

FILE_COLUMN, DIRECTORY_COLUMN = "file", "folder"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class FileRowNumbers(pl.Series):
    """A struct of row numbers and file names. An item is formatted on access: "3 of a.csv"."""

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return (
            "{row} of {file}".format(**item) if isinstance(key, Integral) else FileRowNumbers(item)
        )

    def filter(self, predicate: Any) -> FileRowNumbers:
        return FileRowNumbers(super().filter(predicate))

    def gather(self, indices: Any, **keywords: Any) -> FileRowNumbers:
        return FileRowNumbers(super().gather(indices, **keywords))


def load_tables(
    source: Path,
    options: ReadOptions,
    is_verbatim: Callable[[str], bool] | None = None,
    *,
    load_all_columns: bool = False,
) -> tuple[LoadedTable, list[str]]:
    """Return the table, and which of `FILE_COLUMN` and `DIRECTORY_COLUMN` were added to it.

    The parameters are those of `load_table`.
    """
    loader = _CollectionLoader(options, is_verbatim, 2, load_all_columns)
    loader.load_collection(source)
    table = _unify_decimal_marks(loader.build_table(), loader)
    names, file_indices = pl.Series(loader.file_names), table.cells[FILE_INDEX_COLUMN]
    is_empty = np.bincount(file_indices.to_numpy(), minlength=len(names)) == 0
    is_empty[list(loader.selector.unselected_file_indices)] = False
    for description, skipped_names in (
        ("without a time column", sorted(loader.names_without_time)),
        ("without observations", loader.empty_names + names.filter(is_empty).to_list()),
        ("that hold no table", loader.metadata_names),
    ):
        if skipped_names:
            message = f"Skipped files {description}: {format_items(skipped_names)}."
            emit_warning(message, f"{__name__}:{description}")
    stems = pl.Series(strip_common_directory(loader.file_names)).str.replace(r"\.\w+$", "")
    if stems.is_duplicated().any():
        raise InputError(
            f"files {format_items(names.filter(stems.is_duplicated()))} differ only in extension; "
            "expected unique names. Keep one of each."
        )
    added_columns = {FILE_COLUMN: stems, DIRECTORY_COLUMN: names.str.extract(r"([^/]+)/[^/]+$")}
    added_columns = {
        name: values
        for name, values in added_columns.items()
        if not match_column(name, table.cells.columns)
    }

    def add_file_columns(frame: pl.DataFrame) -> pl.DataFrame:
        columns = {
            name: values.gather(frame[FILE_INDEX_COLUMN]) for name, values in added_columns.items()
        }
        return frame.drop(FILE_INDEX_COLUMN).with_columns(**columns)

    files = names.cast(pl.Categorical(pl.Categories.random())).gather(file_indices)
    table = table._replace(
        cells=add_file_columns(_cast_text_to_string(table.cells, is_verbatim)),
        row_numbers=FileRowNumbers(
            pl.DataFrame({"row": table.row_numbers, "file": files}).to_struct()
        ),
        sparse_rows=None if table.sparse_rows is None else add_file_columns(table.sparse_rows),
    )
    return _select_by_path(table, list(added_columns), options), list(added_columns)


class _CollectionLoader(TableLoader):
    has_file_indices, path_columns = True, (FILE_COLUMN, DIRECTORY_COLUMN)
    requires_time = True

    def start_pass(self) -> None:
        super().start_pass()
        self.file_names: list[str] = []  # by file index
        self.empty_names: list[str] = []
        self.metadata_names: list[str] = []
        self.names_without_time: list[str] = []
        self._has_time: dict[Names, bool] = {}  # by header
        self._column_names: dict[str, None] = {}  # in their first spelling
        self._time_zones: dict[str, str] = {}  # by column

    def load_collection(self, source: Path) -> None:
        self.load_tables(lambda: self._iter_tables(source))
        if not self.file_names and self.names_without_time:
            self.requires_time = False
        elif self.converter and any(self.separators) and None in self.separators:
            self.converter = None  # Only strings concatenate with any dtype without loss.
        elif self.file_names:
            return
        else:
            raise create_no_table_file_error()
        self.start_pass()
        self.load_collection(source)

    def _iter_tables(self, source: Path) -> Iterator[OpenedTable]:
        accepts_any_name = not is_collection(source)
        for name, stream in iter_streams(source):
            if not (accepts_any_name or is_table_file(name)):
                continue
            file_index = len(self.file_names)
            if (table := open_member(name, stream, self.splitter, file_index)) is None:
                is_json = name.lower().endswith(".json")
                (self.metadata_names if is_json else self.empty_names).append(name)
                continue
            header = (*get_column_names(table), *_parse_partitions(name))
            if header not in self._has_time:
                self._has_time[header] = _has_time_column(header, self.options)
            if self.requires_time and not self._has_time[header]:  # such as a label table
                self.names_without_time.append(name)
                self.splitter.units_rows.pop(file_index, None)
                continue
            self.file_names.append(name)
            if isinstance(table, TextTable):
                table = table._replace(chunks=_name_errors(table.chunks, name))
            yield table

    def describe_file(self, file_index: int) -> str:
        return f"{self.file_names[file_index]}: "

    def prepare_block(self, cells: pl.DataFrame) -> pl.DataFrame:
        cells = self._add_partition_columns(cells)
        cells = cells.rename(build_case_rename_maps([list(self._column_names), cells.columns])[1])
        self._column_names |= dict.fromkeys(cells.columns)
        # Instants in several zones are converted to the zone of the first file.
        return cells.with_columns(
            column.dt.convert_time_zone(self._time_zones.setdefault(column.name, zone))
            for column in cells
            if (zone := getattr(column.dtype, "time_zone", None))
        )

    def _add_partition_columns(self, cells: pl.DataFrame) -> pl.DataFrame:
        if cells.is_empty():
            return cells
        indices = cells[FILE_INDEX_COLUMN]
        partitions = list(map(_parse_partitions, self.file_names[indices[0] : indices[-1] + 1]))
        return cells.with_columns(
            pl.Series(key, [values.get(key) for values in partitions], pl.String).gather(
                indices - indices[0]
            )
            for key in dict.fromkeys(key for values in partitions for key in values)
            if not match_column(key, cells.columns)
        )


def _name_errors(chunks: Iterator[TextChunk], name: str) -> Iterator[TextChunk]:
    try:
        yield from chunks
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__


def _parse_partitions(name: str) -> dict[str, str | None]:
    """Return the key=value directories in the path `name` (Hive partitioning)."""
    if "=" not in name:
        return {}
    pairs = (part.partition("=") for part in name.split("/")[:-1])
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value)
        for key, equals, value in pairs
        if equals and key
    }


def _has_time_column(columns: Names, options: ReadOptions) -> bool:
    if options.column_pattern is not None:
        with suppress(re.error):  # The reader reports an invalid pattern.
            return any(re.search(options.column_pattern, name, re.IGNORECASE) for name in columns)
        return True
    if options.time is None and not options.time_parts:
        return bool(find_columns_by_role("time", columns))
    names = options.time_parts or filter(None, [options.time])
    return all(match_column(name, columns) for name in names)


def _cast_text_to_string(
    cells: pl.DataFrame, is_verbatim: Callable[[str], bool] | None
) -> pl.DataFrame:
    """Leave only verbatim columns Categorical: the checks of files cast times to numbers."""
    return cells.with_columns(
        column.cast(pl.String)
        for column in cells
        if is_verbatim and is_text(column) and not is_verbatim(column.name)
    )


def _select_by_path(table: LoadedTable, columns: list[str], options: ReadOptions) -> LoadedTable:
    """Apply the conditions of `options.where` on `columns`, which come from the paths."""
    where = {
        name: values
        for name, values in (options.where or {}).items()
        if match_column(name, columns)
    }
    if not where:
        return table
    where_filter = WhereFilter(replace(options, where=where))
    mask = where_filter.compute_mask(table.cells, columns)
    where_filter.check_selected()
    dropped_count = len(mask) - int(mask.sum())
    if (sparse_rows := table.sparse_rows) is not None:
        sparse_mask = where_filter.compute_mask(sparse_rows, columns)
        dropped_count += len(sparse_mask) - int(sparse_mask.sum())
        sparse_rows = sparse_rows.filter(sparse_mask)
    return table.filter_rows(mask)._replace(
        sparse_rows=sparse_rows, unselected_row_count=table.unselected_row_count + dropped_count
    )


def _unify_decimal_marks(table: LoadedTable, loader: _CollectionLoader) -> LoadedTable:
    """If some files are known to use decimal points, convert decimal commas in the others."""
    has_points = pl.Series(map(loader.has_decimal_points, range(len(loader.file_names))))
    if table.has_decimal_points or not has_points.any():
        return table
    cells, options = table.cells, loader.options
    is_undetermined = ~has_points.gather(cells[FILE_INDEX_COLUMN])
    texts = pl.DataFrame([column.cast(pl.String) for column in cells if is_text(column)])
    if texts.is_empty():
        return table
    mark = detect_decimal_mark(texts.filter(is_undetermined), options.decimal)
    if (options.explicit_decimal or mark) != ",":
        return table

    def normalize_column(column: pl.Series) -> pl.Series:
        is_number = is_undetermined & column.str.contains(COMMA_NUMBER_PATTERN).fill_null(False)
        return normalize_decimal_marks(column, ",").zip_with(is_number, column)

    normalized = cells.with_columns(map(normalize_column, texts))
    return table._replace(cells=normalized, has_decimal_points=True)
