"""Record how the tables were read, for `like=` and `inspect`. No path or id is recorded."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from uneven.io.exports.joins import TableJoin
from uneven.io.exports.locating import MAX_TABLES_PER_LAYOUT
from uneven.io.exports.measurement_tables import ReadTable
from uneven.io.exports.plan import ReadPlan
from uneven.io.exports.table import GENERIC_TABLE_NAME, TableEntry, remove_name_numbers
from uneven.io.keywords import Names
from uneven.io.parsing.columns import normalize_name
from uneven.io.parsing.sources import is_collection

type Fields = dict[str, Any]


def record_options(
    plan: ReadPlan, tables: Sequence[ReadTable], joins: Sequence[TableJoin]
) -> Fields:
    """Return the fields of `ReadOptions` to store in `SeriesSet.roles`. None removes a field."""
    private_columns = [
        *(name for _, _, contents in tables for name in contents.private_columns),
        *(name for join in joins for name in join.private_columns),
    ]
    fields: Fields = {
        "where": _drop_conditions(plan.options.where, private_columns),
        "specification": plan.specification,
    }
    if plan.is_list:
        fields["id"] = plan.options.id or tables[0][2].dataset.id_columns
        fields["categories"] = _unite_categories(tables) or None
        fields["channel_names"] = None
    elif tables:
        fields |= tables[0][2].dataset.roles
    static_tables = tuple(
        _record_table(
            join.table.entry,
            tuple(join.table.columns),
            join.roles.id,
            join.resolved_fields,
            private_columns,
        )
        | {"kind": _get_join_kind(join)}
        for join in joins
        if plan.is_list
        or not join.table.entry.is_label_table
        or join.roles.static
        or join.roles.origin
    )
    source = plan.tables[0].source
    is_one_of_several = static_tables and not (
        isinstance(source, str | Path) and is_collection(Path(source))
    )
    if tables and (plan.is_list or is_one_of_several):
        records = [
            _record_table(
                entry,
                contents.columns,
                _list_role_columns(contents.dataset.roles, contents.columns),
                dict(contents.dataset.roles),
                private_columns,
            )
            for entry, _, contents in tables
            if not entry.is_label_table
        ]
        fields["tables"] = _remove_series_names(records)
    return fields | {"static_tables": static_tables or None}


def _get_join_kind(join: TableJoin) -> str:
    if join.table.entry.is_label_table or join.table.entry.is_fitted_label_table:
        return "labels"
    return "features" if join.roles.static or join.roles.origin else "outcomes"


def _unite_categories(tables: Sequence[ReadTable]) -> dict[str, Names]:
    united: dict[str, Names] = {}
    for _, _, contents in tables:
        for name, categories in (
            cast(Fields, contents.dataset.roles.get("categories")) or {}
        ).items():
            united[name] = tuple(dict.fromkeys((*united.get(name, ()), *categories)))
    return united


def _remove_series_names(records: list[Fields]) -> tuple[Fields, ...]:
    """Many tables of one layout may each be named after a patient, so they lose their names."""
    counts = Counter(record["required_columns"] for record in records)
    unique_records: list[Fields] = []
    for record in records:
        if counts[record["required_columns"]] > MAX_TABLES_PER_LAYOUT:
            record = record | {"name": GENERIC_TABLE_NAME}
        if record not in unique_records:
            unique_records.append(record)
    return tuple(unique_records)


def _list_role_columns(roles: Mapping[str, Any], columns: Names) -> Names:
    names = (
        *roles["id"],
        roles["time"],
        roles["channel"],
        roles["value"],
        *(roles["time_parts"] or ()),
    )
    return tuple(name for name in names if name in columns)


def _record_table(
    entry: TableEntry,
    columns: Names,
    required_columns: Names,
    resolved: Fields,
    private_columns: Sequence[str],
) -> Fields:
    """Return the fields of a `FittedTable`."""
    fields = {**entry.inherited, **entry.fields, **resolved, "sheet": None}
    fields["where"] = _drop_conditions(fields.get("where"), private_columns)
    return {
        "name": remove_name_numbers(entry.name),
        "columns": columns,
        "required_columns": required_columns,
        "fields": {name: value for name, value in fields.items() if value is not None},
        "kind": "measurements",
    }


def _drop_conditions(
    where: Mapping[str, Names] | None, columns: Sequence[str]
) -> dict[str, Names] | None:
    dropped_names = set(map(normalize_name, columns))
    return {
        name: values
        for name, values in (where or {}).items()
        if normalize_name(name) not in dropped_names
    } or None


def describe_columns(tables: Sequence[ReadTable], joins: Sequence[TableJoin]) -> dict[str, str]:
    """Return the role of each column, as table.column if there are several tables."""
    usages = [(contents.name, contents.dataset.column_usage) for _, _, contents in tables]
    if len(usages) == 1 and all(join.table.entry.is_label_table for join in joins):
        return dict(usages[0][1])
    usages += [
        (
            join.table.entry.name,
            dict.fromkeys(join.table.columns, "not used: not named")
            | join.roles.describe_columns(),
        )
        for join in joins
    ]
    return {f"{name}.{column}": text for name, usage in usages for column, text in usage.items()}
