"""Read the measurement tables of a plan, each with the options that the other tables leave it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from uneven.core.exceptions import EmptyTableError, InputError, NoSelectedRowsError, format_items
from uneven.core.notices import emit_warning, prefix_warnings
from uneven.io.accounting import RowStatus, TableRows
from uneven.io.exports.assignment import assign_rows_to_series, find_parent_key
from uneven.io.exports.dictionary import resolve_channel_names
from uneven.io.exports.joins import JoinedTable
from uneven.io.exports.locating import try_read_column_names
from uneven.io.exports.merging import split_channels_by_unit
from uneven.io.exports.plan import ReadPlan
from uneven.io.exports.table import TableEntry
from uneven.io.keywords import WILDCARD, Names, convert_to_tuple
from uneven.io.options import ReadOptions
from uneven.io.parsing.columns import find_columns_by_role, match_column, normalize_name
from uneven.io.parsing.opening import open_source
from uneven.io.tables.channel_names import rename_codes
from uneven.io.tables.ids import are_id_names_compatible
from uneven.io.tables.measurements import is_channel_list
from uneven.io.tables.reader import TableContents, read_table

type ReadTable = tuple[TableEntry, ReadOptions, TableContents]


class SkippedTable(NamedTuple):
    rows: TableRows
    columns: Names


def read_measurement_tables(
    plan: ReadPlan, joined_tables: Sequence[JoinedTable]
) -> tuple[list[ReadTable], list[SkippedTable]]:
    """Read each table. In a list, a table without usable rows is skipped."""
    tables: list[ReadTable] = []
    errors = []
    for entry in plan.tables:
        try:
            tables.append(_read_entry(plan, entry, joined_tables))
        except EmptyTableError as error:
            errors.append((entry, error))
    columns = [name for _, _, contents in tables for name in contents.columns]
    where = () if "where" in plan.options.inherited else plan.options.where or ()
    is_where_met = all(match_column(name, list({*columns})) for name in where)
    skipped = []
    for entry, cause in errors:
        is_mistyped = ("where" in entry.fields and plan.specification is None) or not is_where_met
        if not tables or (isinstance(cause, NoSelectedRowsError) and is_mistyped):
            raise cause
        emit_warning(f"Skipped an empty table. {cause}")
        counts = {RowStatus.NOT_SELECTED: getattr(cause, "row_count", 0)}
        skipped.append(
            SkippedTable(
                TableRows(entry.name, 0, counts), try_read_column_names(entry.source, entry.fields)
            )
        )
    if not any(options.unit_channels for _, options, _ in tables):  # A model has decided its own.
        split_channels_by_unit([contents for _, _, contents in tables])
    inferred = [contents for _, options, contents in tables if options.id is None]
    for contents in inferred[1:]:
        first_ids, ids = inferred[0].dataset.id_columns, contents.dataset.id_columns
        if not are_id_names_compatible(first_ids, ids):
            raise InputError(
                f"The id of {inferred[0].name!r} is {format_items(first_ids)}, and that of "
                f"{contents.name!r} is {format_items(ids)}, which may identify different things. "
                "Set `id=`."
            )
    return tables, skipped


def _read_entry(
    plan: ReadPlan, entry: TableEntry, joined_tables: Sequence[JoinedTable]
) -> ReadTable:
    options = resolve_channel_names(plan.build_table_options(entry))
    options = _intersect_channels(options, plan.options, entry)
    options = drop_joined_keywords(options, entry, joined_tables)
    options = _exclude_outcomes(options, plan, joined_tables)
    parent_key = find_parent_key(entry, options, plan.options.id or (), joined_tables)
    if parent_key is not None:
        options = replace(options, id=(parent_key[1],), group=None)
    prefix = f"{entry.name}: " * (len(plan.tables) > 1)
    with open_source(entry.source, entry.frame_name) as source, prefix_warnings(prefix):
        contents = read_table(source, entry.name, options)
        if parent_key is not None:
            unit = plan.options.time_unit or plan.build_table_options(plan.tables[0]).time_unit
            contents = assign_rows_to_series(
                contents, *parent_key, plan.options.id or (), replace(plan.options, time_unit=unit)
            )
    return entry, options, contents


def _intersect_channels(
    options: ReadOptions, general: ReadOptions, entry: TableEntry
) -> ReadOptions:
    """If both `read` and the table list channels, keep those in both, by name or by code."""
    if (
        "channels" not in entry.fields
        or "channels" in general.inherited
        or not is_channel_list(general.channels)
    ):
        return options
    own, listed = options.channels or (), general.channels or ()
    names = {
        code: normalize_name(name) for code, name in rename_codes([*own, *listed], options).items()
    }
    own_names = {names[item] for item in own}
    channels = tuple(item for item in listed if WILDCARD in own or names[item] in own_names)
    return replace(options, channels=channels, shared=options.shared | {"channels"})


def _exclude_outcomes(
    options: ReadOptions, plan: ReadPlan, joined_tables: Sequence[JoinedTable]
) -> ReadOptions:
    """Exclude the columns that another table's keywords, or the label table, make an outcome."""
    names = [
        name
        for entry in (*plan.tables, *plan.joined_tables)
        for fields in (entry.fields, entry.inherited)
        for keyword in ("label", "duration", "dynamic_label")
        if keyword in fields and getattr(options, keyword) != fields[keyword]
        for name in convert_to_tuple(fields[keyword])
    ]
    names += [
        name
        for table in joined_tables
        for name in table.columns
        if not find_columns_by_role("id", [name])
        if table.entry.is_label_table and len(table.columns) == 2 and plan.options.label is None
    ]
    names = [
        name
        for name in names
        if not match_column(name, (*(options.id or ()), *(options.channels or ())))
    ]
    if not names:
        return options
    return replace(
        options, exclude=(*(options.exclude or ()), *names), shared=options.shared | {"exclude"}
    )


def drop_joined_keywords(
    options: ReadOptions, entry: TableEntry, joined_tables: Sequence[JoinedTable]
) -> ReadOptions:
    """Unset the keywords whose columns a joined table supplies, and exclude their namesakes."""

    def is_supplied(name: object, tables: Sequence[JoinedTable]) -> bool:
        return name is not None and any(table.match_columns((str(name),)) for table in tables)

    supplied = {
        keyword: name
        for keyword in ("label", "duration", "origin")
        if keyword not in entry.fields
        and not (keyword == "label" and options.has_label_list)
        and is_supplied(name := getattr(options, keyword), joined_tables)
    }
    series_tables = [table for table in joined_tables if table.match_columns(options.id)]
    subject_columns = (
        name
        for table in series_tables
        for name in find_columns_by_role("group", table.columns)
        if name not in table.match_columns(options.id)
    )
    if "group" not in entry.fields and is_supplied(
        group := options.group or next(subject_columns, None), series_tables
    ):
        supplied["group"] = group
    fields: dict[str, Any] = dict.fromkeys(supplied)
    if options.static and "static" not in entry.fields:
        fields["static"] = tuple(
            name for name in options.static if not is_supplied(name, joined_tables)
        )
    excluded = list(supplied.values())
    if options.has_label_list and "label" not in entry.fields:
        excluded += [name for name in options.label_names if is_supplied(name, joined_tables)]
        fields["label"] = tuple(name for name in options.label_names if name not in excluded)
    if excluded:
        fields["exclude"] = (*(options.exclude or ()), *excluded)
        fields["shared"] = options.shared | {"exclude"}
    return replace(options, **fields)
