"""Find the tables of an export in its directory or workbook."""

import os
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import Notice, emit_warning
from uneven.io.exports.table import (
    GENERIC_TABLE_NAME,
    TableEntry,
    get_table_stem,
    remove_name_numbers,
)
from uneven.io.keywords import Names, convert_to_tuple
from uneven.io.options import ATTRIBUTE_KEYWORDS, ReadOptions
from uneven.io.parsing.columns import find_columns_by_role, match_column, normalize_name
from uneven.io.parsing.directories import FILE_COLUMN, is_table_file
from uneven.io.parsing.loading import read_column_names
from uneven.io.parsing.opening import open_source
from uneven.io.parsing.sources import FileGroup
from uneven.io.parsing.workbook import load_table_sheets

MAX_EXPORT_TABLES = 64  # With more names than this, files are series or partitions.
MAX_TABLES_PER_LAYOUT = 8  # More files with the same role columns are parts of one table.


class DirectoryIndex:
    """The table files and the subdirectories below a directory."""

    def __init__(self, root: Path) -> None:
        self._entries: list[tuple[str, str, bool]] = []  # (directory, name, is_file)
        for directory, subdirectories, names in os.walk(root):
            subdirectories[:] = sorted(name for name in subdirectories if name[0] not in "._")
            self._entries += [(directory, name, False) for name in subdirectories]
            self._entries += [
                (directory, name, True) for name in sorted(names) if name[0] not in ".~"
            ]

    def list_files(self) -> list[Path]:
        return [
            Path(directory, name)
            for directory, name, is_file in self._entries
            if is_file and is_table_file(name.removesuffix(".gz"))
        ]

    def list_tables(self, name: str) -> list[Path]:
        """Return the paths called `name`, in any letter case and with any extension."""
        stem = get_table_stem(name).casefold()
        paths = [
            Path(directory, entry)
            for directory, entry, is_file in self._entries
            if stem in entry.casefold() and get_table_stem(entry).casefold() == stem
            if not is_file or is_table_file(entry.removesuffix(".gz"))
        ]
        return [path for path in paths if path.is_file()] or paths

    def find_table(self, name: str) -> Path | None:
        if len(paths := self.list_tables(name)) > 1:
            raise InputError(
                f"found the table {get_table_stem(name)!r} {len(paths)} times: "
                f"{format_items(f'{path.parent.name}/{path.name}' for path in paths)}. Keep one."
            )
        return next(iter(paths), None)


def try_read_column_names(source: object, fields: Mapping[str, object]) -> Names:
    """Return the header of `source` under the layout keywords in `fields`; () if it has none."""
    layout: dict[str, Any] = {
        name: fields.get(name) for name in ("sheet", "header_row", "skip_rows", "column_names")
    }
    try:
        with (
            open_source(source, "") as resolved,
            warnings.catch_warnings(action="ignore", category=Notice),
        ):
            return tuple(read_column_names(resolved, ReadOptions(**layout)))
    except InputError:
        return ()


def is_table_container(source: object) -> bool:
    """Return whether `source` is a directory or a workbook, which may hold several tables."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    return path is not None and (path.is_dir() or path.suffix.lower() in (".xlsx", ".xls", ".ods"))


def _list_sheets(path: Path) -> list[TableEntry]:
    entry = TableEntry.from_source(path, "")
    with suppress(InputError), open_source(path, ""):  # Reading the entry reports the error.
        if len(sheets := load_table_sheets(path.read_bytes(), None)) > 1:
            return [TableEntry(path, sheet.name, {"sheet": sheet.name}) for sheet in sheets]
    return [entry]


def _find_role_names(role: str, columns: Names, options: ReadOptions) -> Names:
    names = convert_to_tuple(getattr(options, role) or ())
    matches = [match_column(name, columns) or "" for name in names]
    return tuple(
        map(
            normalize_name,
            matches if matches and all(matches) else find_columns_by_role(role, columns),
        )
    )


def _get_layout(columns: Names, options: ReadOptions) -> tuple[Names, ...]:
    return tuple(_find_role_names(role, columns, options) for role in ("time", "channel", "value"))


def list_contained_tables(
    root: Path, options: ReadOptions, static_names: Collection[str] = ()
) -> list[TableEntry]:
    """Return the sheets of a workbook, or the tables of a directory.

    Files are parts of one table if they have the same layout and either differ only by a number in
    their names, or are many. Files called `static_names` are never taken for such parts.
    """
    if not root.is_dir():
        return _list_sheets(root)
    joined_sources = (
        getattr(table, "source", table)
        for table in (options.label_table, *(options.static_table or ()))
    )
    joined_paths = {
        Path(path).absolute() for path in joined_sources if isinstance(path, str | Path)
    }
    files = [
        file for file in DirectoryIndex(root.absolute()).list_files() if file not in joined_paths
    ]
    names = [remove_name_numbers(get_table_stem(file)).casefold() for file in files]
    if len(set(names)) > MAX_EXPORT_TABLES:
        names = [name if name in static_names else GENERIC_TABLE_NAME for name in names]
    keys: list[tuple[str, object]] = [(name, None) for name in names]
    if len(files) <= MAX_EXPORT_TABLES:
        headers = [try_read_column_names(file, vars(options)) for file in files]
        layouts = [_get_layout(header, options) for header in headers]
        keys = [
            (
                GENERIC_TABLE_NAME
                if layout[0] and layouts.count(layout) > MAX_TABLES_PER_LAYOUT
                else name,
                layout if layout[0] else header,
            )
            for name, layout, header in zip(names, layouts, headers, strict=True)
        ]
    groups: dict[tuple[str, object], list[Path]] = {}
    for key, file in zip(keys, files, strict=True):
        groups.setdefault(key, []).append(file)
    entries = []
    for (name, _), (file, *others) in groups.items():
        if others:
            entries.append(TableEntry(FileGroup.from_files([file, *others]), name, {}))
        else:
            entries += (
                _list_sheets(file)
                if is_table_container(file) and not options.sheet
                else [TableEntry.from_source(file, "")]
            )
    return entries


def split_container(
    root: Path, options: ReadOptions
) -> tuple[list[TableEntry], list[TableEntry]] | None:
    """Return the measurement tables and static tables in `root`, or None if it is one table.

    They are several tables if their time, channel or value columns differ, or if a column that a
    keyword names is only in those without a time column.
    """
    is_partitioned = root.is_dir() and any("=" in path.name for path in root.glob("*/"))
    if is_partitioned or options.id == (FILE_COLUMN,) or (options.sheet and not root.is_dir()):
        return None
    if len(entries := list_contained_tables(root, options)) < 2:
        return None
    headers = [
        try_read_column_names(entry.source, vars(options) | dict(entry.fields)) for entry in entries
    ]
    timed_headers = [columns for columns in headers if _find_role_names("time", columns, options)]
    if not all(headers) or not all(
        _find_role_names("id", columns, options) for columns in timed_headers
    ):
        return None
    joined_names = [
        str(name)
        for keyword in (*ATTRIBUTE_KEYWORDS, "where")
        if not (keyword == "label" and options.label_table is not None)
        for name in convert_to_tuple(getattr(options, keyword) or ())
        if not any(match_column(name, columns) for columns in timed_headers)
    ]
    tables, static_tables, skipped = [], [], []
    for entry, columns in zip(entries, headers, strict=True):
        if columns in timed_headers:
            tables.append(entry)
        elif any(match_column(name, columns) for name in joined_names):
            static_tables.append(entry)
        else:
            skipped.append(entry.name)
    if not tables or not (
        static_tables or len({_get_layout(columns, options) for columns in timed_headers}) > 1
    ):
        return None
    if skipped:
        emit_warning(
            f"Skipped tables without a time column or a named column: {format_items(skipped)}."
        )
    return tables, static_tables
