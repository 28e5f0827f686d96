"""Resolve a `label=` that lists several columns, which may be spread over several tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from uneven.core.exceptions import InputError, format_items
from uneven.io.exports.locating import (
    is_table_container,
    list_contained_tables,
    try_read_column_names,
)
from uneven.io.exports.table import TableEntry
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing.columns import match_column


def rejoin_label_name(options: ReadOptions, tables: Sequence[TableEntry]) -> ReadOptions:
    """Undo the command line's split of `--label a,b`, if "a,b" is a column and a or b is not."""
    if not options.has_label_list or "label" in options.inherited:
        return options
    source: Any = tables[0].source
    if options.format == "table" and is_table_container(source) and not options.sheet:
        tables = [*list_contained_tables(Path(source).expanduser(), options), *tables[1:]]
    elif options.format not in ("table", "rows"):
        tables = []
    joined_tables = [
        TableEntry.from_source(table, "")
        for table in (*(options.static_table or ()), options.label_table)
        if table is not None
    ]
    headers = [
        *(
            try_read_column_names(entry.source, {**vars(options), **entry.fields})
            for entry in tables
        ),
        *(try_read_column_names(entry.source, entry.fields) for entry in joined_tables),
    ]

    def has_column(name: str) -> bool:
        return any(match_column(name, header) for header in headers)

    joined_name = ",".join(options.label_names)
    is_one_column = has_column(joined_name) and not all(map(has_column, options.label_names))
    return replace(options, label=joined_name) if is_one_column else options


def resolve_label_columns(all_options: Sequence[ReadOptions]) -> Names:
    """Return the label matrix's column names, or () if no `label=` is a list.

    `all_options` are those of the data set and then of each table. An explicit list overrides the
    labels of a fitted model.
    """
    explicit = [options for options in all_options if "label" not in options.inherited]
    selected = explicit if any(options.has_label_list for options in explicit) else all_options
    if not any(options.has_label_list for options in selected):
        return ()
    names: list[str] = []
    for options in selected:
        names += [name for name in options.label_names if not match_column(name, names)]
    prefix = f"`label=` lists the columns {format_items(names)}"
    if len(set(names)) < len(names):
        raise InputError(f"{prefix}; expected distinct names.")
    if all_options[0].format == "meds":
        raise InputError(f"{prefix}, but a MEDS task has one label. Name one column.")
    for keyword in ("duration", "dynamic_label"):
        if any(getattr(options, keyword) is not None for options in all_options):
            raise InputError(
                f"{prefix}, which cannot be combined with `{keyword}=`. "
                + ("Name one event column." if keyword == "duration" else "Set only one of them.")
            )
    return tuple(names)
