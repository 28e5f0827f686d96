"""Carry out a `ReadPlan`: read its tables, merge and join them, and record how."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.series import SeriesSet, to_polars_column
from uneven.io.accounting import RowAccounts, RowStatus, warn_unused_rows
from uneven.io.detection import SERIES_READERS
from uneven.io.exports.joins import SeriesJoiner, load_joined_tables
from uneven.io.exports.locating import try_read_column_names
from uneven.io.exports.measurement_tables import (
    ReadTable,
    SkippedTable,
    drop_joined_keywords,
    read_measurement_tables,
)
from uneven.io.exports.merging import merge_tables, select_series
from uneven.io.exports.plan import ReadPlan
from uneven.io.exports.records import describe_columns, record_options
from uneven.io.exports.series_attributes import apply_attributes, combine_attributes
from uneven.io.keywords import WILDCARD, Names, convert_to_tuple
from uneven.io.options import ATTRIBUTE_KEYWORDS, ReadOptions
from uneven.io.outcomes import build_label_matrix
from uneven.io.parsing import cells
from uneven.io.parsing.columns import match_column, resolve_column
from uneven.io.parsing.opening import open_source
from uneven.io.parsing.times.timestamps import TimeEncoding
from uneven.io.raw_dataset import RawDataset, build_series_set
from uneven.io.tables.attributes import Attribute
from uneven.io.tables.ids import find_id_indices

_CHANNEL_KEYWORDS = ("channels", "exclude", "events", "unit_scales", "dynamic_label")
_COLUMN_KEYWORDS = (
    "time",
    "channel",
    "value",
    "unit",
    "where",
    "label",
    "group",
    "duration",
    "static",
)


def read_series(plan: ReadPlan) -> SeriesSet:
    """Read a plan whose format is one of `JOINABLE_FORMATS`."""
    plan = _move_dynamic_label_table(plan)
    options, format = plan.options, str(plan.options.format)
    joined_tables = load_joined_tables(plan)
    tables: list[ReadTable] = []
    skipped: list[SkippedTable] = []
    if format == "table":
        tables, skipped = read_measurement_tables(plan, joined_tables)
        dataset, ids, attributes = merge_tables(
            [contents for _, _, contents in tables], options.time_unit
        )
    else:
        entry = plan.tables[0]
        with open_source(entry.source, "") as source:
            own_options = drop_joined_keywords(
                plan.build_table_options(entry), entry, joined_tables
            )
            # An empty `static=` would drop the format's own features.
            own_options = replace(
                own_options,
                static=own_options.static or (None if options.static else options.static),
            )
            dataset = SERIES_READERS[format][1](source, own_options)
        ids, attributes = to_polars_column("id", dataset.ids), []
    other_columns = [name for table in joined_tables for name in table.columns]
    other_columns += [name for table in skipped for name in table.columns]
    _check_keywords_were_found(plan, tables, other_columns, dataset)
    joiner = SeriesJoiner(ids, dataset.id_columns, attributes, dataset.default_label_column)
    joiner.join_tables(joined_tables)
    attributes = combine_attributes(
        joiner.attributes, ids, dataset.time_encoding or TimeEncoding(), plan.label_columns
    )
    is_kept = _drop_unusable_series(dataset, joiner, attributes, tables)
    attributes = [attribute.gather_series(np.flatnonzero(is_kept)) for attribute in attributes]
    fields = apply_attributes(dataset, attributes, options)
    if plan.label_columns:
        if dataset.timed_labels is not None:
            raise InputError(
                f"With `window=`, the label columns {format_items(plan.label_columns)} must be "
                "listed in one `label=`, not one by one in a `Table`."
            )
        dataset.labels, label_roles = _stack_label_attributes(attributes, plan)
        dataset.roles = {**dataset.roles, **label_roles}
        fields["label"] = label_roles.get("label", plan.label_columns)
    dataset.accounts.tables += [table.rows for table in skipped]
    dataset.accounts.tables += [join.account_rows(is_kept) for join in joiner.joins]
    dataset.roles = {**dataset.roles, **record_options(plan, tables, joiner.joins), **fields}
    dataset.column_usage = describe_columns(tables, joiner.joins)
    options = replace(options, **fields)  # type: ignore[arg-type]
    with nullcontext() if plan.is_list else open_source(plan.tables[0].source, "The table"):
        _check_outcome_keywords(options, list(dataset.static_features))
        return build_series_set(dataset, options, format)


def join_labels(data: SeriesSet, id_columns: Names, plan: ReadPlan) -> SeriesSet:
    """Give table rows or images the labels in the label table."""
    joiner = SeriesJoiner(to_polars_column("id", data.ids), id_columns, [])
    joiner.join_tables(load_joined_tables(plan))
    accounts = RowAccounts([join.account_rows(np.ones(len(data), bool)) for join in joiner.joins])
    warn_unused_rows(accounts.summarize_tables())
    if plan.label_columns and joiner.joins:
        matrix, label_roles = _stack_label_attributes(joiner.attributes, plan)
        return replace(data, labels=matrix, roles={**data.roles, **label_roles})
    for role, column, values, _ in joiner.attributes:
        if role == "label":
            labels = cells.convert_column_to_array(values)
            data = replace(data, labels=labels, roles={**data.roles, "label": column})
    return data


def _stack_label_attributes(
    attributes: Sequence[Attribute], plan: ReadPlan
) -> tuple[Array | None, dict[str, object]]:
    columns = {item.column: item.values for item in attributes if item.role == "label"}
    return build_label_matrix(columns, plan.label_columns, plan.options)


def _move_dynamic_label_table(plan: ReadPlan) -> ReadPlan:
    """Treat a label table that has the column `dynamic_label=` as a table without channels."""
    for entry in plan.joined_tables:
        name = entry.fields.get("dynamic_label", plan.options.dynamic_label)
        if (
            entry.is_label_table
            and name
            and match_column(name, try_read_column_names(entry.source, entry.fields))
        ):
            return replace(
                plan,
                tables=[*plan.tables, replace(entry, fields={**entry.fields, "channels": ()})],
                joined_tables=[other for other in plan.joined_tables if other is not entry],
                is_list=True,
            )
    return plan


def _check_keywords_were_found(
    plan: ReadPlan,
    tables: Sequence[ReadTable],
    other_columns: Sequence[str],
    dataset: RawDataset,
) -> None:
    """Raise InputError for a name that was optional in each table, and that no table has."""
    options = plan.options
    columns = [
        *(name for _, _, contents in tables for name in contents.columns),
        *other_columns,
        *dataset.static_features,
    ]
    names = [
        *(name for _, _, contents in tables for name in contents.known_names),
        *dataset.channels,
    ]
    keywords = {
        keyword: getattr(options, keyword)
        for keyword in (*_COLUMN_KEYWORDS, *_CHANNEL_KEYWORDS)
        if keyword not in options.inherited
    }
    if not plan.is_list:  # The reader has checked the others.
        checked = (
            "dynamic_label",
            *([*ATTRIBUTE_KEYWORDS, "where", "exclude"] if other_columns else ()),
        )
        keywords = {keyword: keywords.get(keyword) for keyword in checked}
    # Any other origin is a date or a number.
    if (
        tables
        and isinstance(options.origin, str)
        and re.match(r"(?!first$)[^\W\d]\w*([ .]\D+)?$", options.origin)
    ):
        keywords["origin"] = options.origin
    for keyword, value in keywords.items():
        known_names = list(
            dict.fromkeys(names + columns if keyword in _CHANNEL_KEYWORDS else columns)
        )
        for name in convert_to_tuple(value or ()):
            if name != WILDCARD and not any(match_column(name, [known]) for known in known_names):
                resolve_column(
                    keyword,
                    name,
                    known_names,
                    "channel" if keyword in _CHANNEL_KEYWORDS else "column",
                )
    conditions = [
        *((options.where or ()) if "where" in options.inherited else ()),
        *(
            name
            for entry in (*plan.tables, *plan.joined_tables)
            for name in entry.inherited.get("where", ())
        ),
    ]
    if absent := [name for name in conditions if not match_column(name, list({*columns}))]:
        emit_warning(
            f"The input lacks the columns {format_items(absent)}, by which `where=` "
            "selected the training rows."
        )
    if not dataset.channels:
        raise InputError("No table has a selected channel. Check `channels=` and `exclude=`.")


def _drop_unusable_series(
    dataset: RawDataset,
    joiner: SeriesJoiner,
    attributes: Sequence[Attribute],
    tables: Sequence[ReadTable],
) -> Array:
    """Drop the series that `where=` excludes, that lack an origin, or that have only labels."""
    is_matched = joiner.is_series_selected
    measured_ids = [
        contents.ids
        for _, options, contents in tables
        if options.channels != () or contents.dataset.timed_labels is None
    ]
    if len(measured_ids) < len(tables):
        is_matched &= np.any(
            [find_id_indices(joiner.ids, ids).is_not_null().to_numpy() for ids in measured_ids], 0
        )
    is_kept = is_matched.copy()
    for origin in (attribute for attribute in attributes if attribute.role == "origin"):
        has_origin = origin.values.is_not_null().to_numpy()
        for join in (join for join in joiner.joins if join.roles.origin):
            is_matched &= has_origin | join.series_keys.is_not_null().to_numpy()
        if (is_dropped := is_kept & ~has_origin).any():
            emit_warning(
                f"Dropped {is_dropped.sum():,} series without a value of `origin=` "
                f"{origin.column!r}: {format_items(joiner.ids.filter(is_dropped))}."
            )
        is_kept &= has_origin
    if not is_kept.any():
        raise InputError("No series is left. Check `where=` and `origin=`.")
    select_series(dataset, is_matched, RowStatus.WITHOUT_A_MATCHING_ID)
    select_series(dataset, is_kept[is_matched], RowStatus.WITHOUT_A_TIME)
    return is_kept


def _check_outcome_keywords(options: ReadOptions, static_names: list[str]) -> None:
    for name in filter(None, (*options.label_names, options.duration, options.dynamic_label)):
        if match_column(name, static_names):
            raise InputError(f"the outcome {name!r} is also in `static=`; expected it in one role.")
    has_dynamic_labels = options.dynamic_label is not None
    if has_dynamic_labels and (options.label or options.duration):
        raise InputError(
            "`dynamic_label=` replaces `label=` and `duration=`. Set only one of them."
        )
    if options.window is not None and (has_dynamic_labels or options.duration):
        raise InputError(
            "`window=` gives each window one class, so it does not combine with `dynamic_label=` "
            "or `duration=`. Set `label=` instead."
        )
