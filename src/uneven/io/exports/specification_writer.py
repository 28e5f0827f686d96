"""Write the TOML specification that reads a data set again, with every inferred role explicit."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from uneven.io.exports.plan import ReadPlan
from uneven.io.exports.table import GENERIC_TABLE_NAME, Table, TableEntry, remove_name_numbers
from uneven.io.options import READ_OPTION_SPECS
from uneven.io.parsing.opening import STANDARD_INPUT
from uneven.io.parsing.sources import FileGroup
from uneven.io.tables.preparation import ROW_ID_COLUMN, ROW_ORDER_COLUMN
from uneven.io.tables.roles import SINGLE_SERIES_ID_COLUMN

type Fields = Mapping[str, Any]

_HEADER = "# The keys are the keywords of `uneven.read`. Paths are relative to this file.\n"
# These are as the user gave them: `SeriesSet.roles` omits them, or holds only a part.
_UNRECORDED_KEYWORDS = ("where", "channel_names", "sheet", "split")


def format_specification(plan: ReadPlan, roles: Fields, directory: Path) -> str:
    """Return the specification of a data set with `roles`, for a file in `directory`."""
    content = _convert_fields({**roles, **_select_unrecorded(vars(plan.options))}, directory)
    if content["format"] == "table":
        del content["format"]

    def convert_entries(entries: list[TableEntry], records: list[Fields]) -> list[Fields]:
        tables: list[Fields] = []
        unused_records = list(records)
        for entry in entries:
            # A table without rows has no record, and neither has a label table that only labels.
            names = (remove_name_numbers(entry.name), GENERIC_TABLE_NAME)
            record = next((record for record in unused_records if record["name"] in names), None)
            recorded = (
                {} if record is None else unused_records.pop(unused_records.index(record))["fields"]
            )
            fields = {
                **entry.fields,
                **recorded,
                "channel_names": None,
                **_select_unrecorded(entry.fields),
            }
            own = _convert_fields(fields, directory)
            own = {name: value for name, value in own.items() if value != content.get(name)}
            tables.append({"source": _get_relative_path(entry.source, directory), **own})
        return tables

    if plan.is_list:
        content["tables"] = convert_entries(plan.tables, roles.get("tables", []))
    else:
        content = {"source": _get_relative_path(plan.tables[0].source, directory), **content}
    joined_tables = convert_entries(plan.joined_tables, roles.get("static_tables", []))
    for entry, table in zip(plan.joined_tables, joined_tables, strict=True):
        if entry.is_label_table:
            content["label_table"] = table
        else:
            content.setdefault("static_table", []).append(table)
    return _HEADER + tomli_w.dumps(content)


def _select_unrecorded(fields: Fields) -> Fields:
    return {name: fields[name] for name in _UNRECORDED_KEYWORDS if fields.get(name) is not None}


def _convert_fields(fields: Fields, directory: Path) -> dict[str, Any]:
    """Return the keywords that give `fields`, without the columns that reading adds."""
    fields = dict(fields)
    if fields.get("time_parts"):
        fields["time"] = fields["time_parts"]
    elif fields.get("column_pattern"):
        fields["time"] = None
    elif fields.get("time") == ROW_ORDER_COLUMN:
        fields["time"] = ""
    if ids := fields.get("id"):
        added_ids = {(SINGLE_SERIES_ID_COLUMN,): "", (ROW_ID_COLUMN,): None}
        fields["id"] = added_ids.get(ids, ids[0] if len(ids) == 1 else ids)
    if not isinstance(names := fields.get("channel_names"), Mapping | None):
        table = names if isinstance(names, Table) else Table(names)
        fields["channel_names"] = {
            "source": _get_relative_path(table.source, directory),
            **table.keywords,
        }
    # Another file of the export may have another decimal mark, which is detected.
    fields["decimal"] = None if fields.get("decimal") == "." else fields.get("decimal")
    return {name: fields[name] for name in READ_OPTION_SPECS if fields.get(name) is not None}


def _get_relative_path(source: Any, directory: Path) -> str | list[str]:
    if isinstance(source, FileGroup):
        return [str(_get_relative_path(file, directory)) for file in source.files]
    if str(source) == STANDARD_INPUT:
        return STANDARD_INPUT
    path = Path(source).expanduser().absolute()
    # A path on another Windows drive has no relative form.
    is_nearby = path.anchor == directory.absolute().anchor
    return Path(os.path.relpath(path, directory) if is_nearby else path).as_posix()
