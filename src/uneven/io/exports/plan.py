"""Resolve the arguments of `read` into tables, each with its own options."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from uneven.core.exceptions import InputError, check_choice
from uneven.data.domain import is_table
from uneven.data.schema import Schema
from uneven.data.series import SeriesSet
from uneven.io.detection import detect_format
from uneven.io.exports.label_columns import rejoin_label_name, resolve_label_columns
from uneven.io.exports.locating import is_table_container, split_container
from uneven.io.exports.matching import match_fitted_tables
from uneven.io.exports.specification import (
    Keywords,
    detect_specification,
    expand_specifications,
    is_specification_path,
)
from uneven.io.exports.table import Table, TableEntry
from uneven.io.keywords import (
    FORMATS,
    SPECIFICATION_FORMATS,
    TABLE_FORMATS,
    Names,
    is_record_list,
)
from uneven.io.options import ATTRIBUTE_KEYWORDS, ReadOptions
from uneven.io.parsing.opening import open_source
from uneven.io.table_options import TABLE_OPTION_SPECS

# The keywords of `read` that also hold for static tables and the label table.
_JOINED_TABLE_FIELDS = (
    *ATTRIBUTE_KEYWORDS,
    *("where", "missing", "decimal", "time_unit", "time_format"),
    *("label_type", "numeric_static"),
)


@dataclass(frozen=True)
class ReadPlan:
    tables: list[TableEntry]  # of measurements; or the one source of any other format
    joined_tables: list[TableEntry]  # the static tables and the label table
    options: ReadOptions
    is_list: bool  # whether the keywords of `read` are shared between several tables
    specification: str | None  # the shipped specification that was applied
    label_columns: Names = ()  # of the label matrix; empty for a single label

    def build_table_options(self, entry: TableEntry) -> ReadOptions:
        """Return the options of a measurement table."""
        shared = (
            {*TABLE_OPTION_SPECS}
            if self.is_list
            else {*ATTRIBUTE_KEYWORDS, "where"}
            if self.joined_tables
            else set()
        )
        return _apply_entry(self.options, entry, shared)

    def build_joined_options(self, entry: TableEntry) -> ReadOptions:
        """Return the options of a static table or the label table."""
        fields = {name: getattr(self.options, name) for name in _JOINED_TABLE_FIELDS}
        fields["decimal"] = self.options.explicit_decimal
        options = ReadOptions(**fields, inherited=self.options.inherited & fields.keys())
        return _apply_entry(options, entry, {*ATTRIBUTE_KEYWORDS, "where"})


def _apply_entry(options: ReadOptions, entry: TableEntry, shared: set[str]) -> ReadOptions:
    """Overlay the fields of `entry`. Of a fitted model's, only the unit overrides a keyword."""
    explicit = {
        name for name, value in vars(options).items() if value is not None
    } - options.inherited
    explicit |= {"time", "time_parts"} if explicit & {"time", "time_parts"} else set()
    inherited = {
        name: value
        for name, value in entry.inherited.items()
        if name not in entry.fields and (name not in explicit or name == "time_unit")
    }
    fields: dict[str, Any] = inherited | dict(entry.fields)
    combined = [
        name
        for name in ("static", "exclude", "where")
        if name in fields and name in explicit & shared
    ]
    for name in combined:
        own, general = fields[name], getattr(options, name)
        fields[name] = general | own if name == "where" else tuple(dict.fromkeys((*own, *general)))
    return replace(
        options,
        **fields,
        inherited=frozenset((options.inherited | inherited.keys()) - entry.fields.keys()),
        # An `exclude=` that names an absent channel is verified against all tables.
        shared=frozenset((shared - entry.fields.keys()) | {*combined} | (shared & {"exclude"})),
    )


def build_read_plan(
    source: object, keywords: Keywords, like: Schema | SeriesSet | None
) -> ReadPlan:
    """Return what to read. `keywords` holds the keywords of `read`."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    specification = keywords["format"] if keywords.get("format") in SPECIFICATION_FORMATS else None
    source, keywords = expand_specifications(source, keywords)
    if isinstance(source, Table) and not keywords.keys() & source.keywords.keys():
        keywords, source = keywords | source.keywords, source.source
    is_list = isinstance(source, Table) or (
        isinstance(source, list | tuple) and not is_record_list(source)
    )
    sources: list[Any] = list(source) if is_list and not isinstance(source, Table) else [source]  # type: ignore[call-overload]
    if not sources or any(map(is_specification_path, sources)):
        raise InputError(
            "The source must be a table, a list of at least one table, or one specification."
        )
    has_fitted_tables = like is not None and "tables" in like.roles
    with open_source(None if is_list else source, "The table") as resolved:
        format = keywords.get("format") or (
            "table" if has_fitted_tables else detect_format(resolved)
        )
        is_unspecified = like is None and not keywords.keys() & {"format", "id", "time"}
        is_detectable = is_unspecified and format == "table" and isinstance(resolved, Path)
        detected = detect_specification(resolved) if is_detectable else None
    if detected is not None:
        return build_read_plan(source, keywords | {"format": detected}, like)
    with nullcontext() if is_list else open_source(source, "The table"):
        options = _build_options(keywords, str(format), like)
        if not isinstance(resolved, Path) and options.format not in (
            ("table",) if is_list else TABLE_FORMATS
        ):
            raise InputError(
                f"`format=` is {options.format!r}, which requires a path; a DataFrame is 'table' "
                "or 'rows', and a list of tables is 'table'."
            )
        options.check_keywords()
    tables = _create_entries(sources, "table")
    options = rejoin_label_name(options, tables)
    joined_tables = _create_entries(list(options.static_table or ()), "static table")
    is_new_container = like is None and options.format == "table" and is_table_container(resolved)
    if is_new_container and (split := split_container(resolved, options)):
        tables, joined_tables, is_list = split[0], [*joined_tables, *split[1]], True
    if options.label_table is not None:
        joined_tables.append(
            replace(TableEntry.from_source(options.label_table, "label table"), is_label_table=True)
        )
    if options.tables or options.static_tables:
        tables, joined_tables = match_fitted_tables(tables, joined_tables, options, is_list)
    plan = ReadPlan(
        tables,
        joined_tables,
        options,
        is_list or (has_fitted_tables and options.format == "table"),
        specification,
    )
    all_options = [
        options,
        *map(plan.build_table_options, tables),
        *map(plan.build_joined_options, joined_tables),
    ]
    return replace(plan, label_columns=resolve_label_columns(all_options))


def _build_options(keywords: Keywords, format: str, like: Schema | SeriesSet | None) -> ReadOptions:
    check_choice("format", format, (*FORMATS, *SPECIFICATION_FORMATS))
    if format == "table" and like is not None and is_table(like.domain):
        format = "rows"
    return ReadOptions.from_keywords(keywords | {"format": format}, like)


def _create_entries(sources: list[Any], kind: str) -> list[TableEntry]:
    return [
        TableEntry.from_source(source, f"{kind} {position}" if len(sources) > 1 else kind)
        for position, source in enumerate(sources, 1)
    ]
