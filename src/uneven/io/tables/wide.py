"""Observations from a wide table, which has one column per channel."""

from dataclasses import replace

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.limits import check_channel_count
from uneven.core.notices import emit_warning
from uneven.data.ragged import compute_offsets
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.columns import match_column, resolve_option_columns
from uneven.io.tables import leakage
from uneven.io.tables.channel_names import rename_codes, translate_selection
from uneven.io.tables.measurements import (
    REASON_EMPTY,
    IndexedTable,
    TableObservations,
    check_has_channels,
    format_exclusion_reasons,
    parse_text_channel,
)
from uneven.io.tables.roles import is_constant_per_series
from uneven.io.tables.values import ParsedValues, has_number_pairs


def extract_wide_observations(indexed_table: IndexedTable) -> TableObservations:
    table, roles, options = indexed_table[:3]
    name_by_column = rename_codes(roles.unassigned, options)
    columns_by_name: dict[str, list[str]] = {}
    for column, name in name_by_column.items():
        columns_by_name.setdefault(name, []).append(column)
    options = replace(translate_selection(options, columns_by_name), events=options.events)
    excluded = resolve_option_columns(
        options, "exclude", (*table.cells.columns, *table.unloaded_columns)
    )
    roles = roles._replace(
        unassigned=tuple(name for name in roles.unassigned if name not in excluded)
    )
    indexed_table = indexed_table._replace(options=options, roles=roles)
    selected = (
        roles.unassigned
        if options.channels is None
        else resolve_option_columns(options, "channels", roles.unassigned)
    )
    check_channel_count(
        len(selected), "Use one row per time step, or select fewer with `channels=`."
    )
    if options.channels is None:
        exclusion_reasons = _find_unusable_columns(indexed_table, name_by_column)
    else:
        exclusion_reasons = {
            name: "not a selected or fitted channel"
            for name in roles.unassigned
            if name not in selected
        }
        if "channels" in options.inherited:
            _check_unfitted_columns(list(selected), list(exclusion_reasons), options)
    parsed_columns = [
        (column, values)
        for column in selected
        if column not in exclusion_reasons
        for values in _parse_channel_column(
            table.cells[column], name_by_column[column], indexed_table
        )
    ]
    sources = {values.name: name_by_column[column] for column, values in parsed_columns}
    if roles.dynamic_label is None:
        check_has_channels(tuple(sources), options)
    index_by_channel = {name: index for index, name in enumerate(sources)}
    # Observations are listed row by row, so that a sorted table needs no sort.
    observed_rows = [values.is_not_null().arg_true().to_numpy() for _, values in parsed_columns]
    counts = np.zeros(len(table.cells), np.int32)
    for rows in observed_rows:
        counts[rows] += 1
    positions = compute_offsets(counts)
    channel_indices, numbers = np.empty(positions[-1], np.int32), np.empty(positions[-1])
    for rows, (_, values) in zip(observed_rows, parsed_columns, strict=True):
        targets = positions[rows]
        channel_indices[targets] = index_by_channel[values.name]
        numbers[targets] = values.drop_nulls().to_numpy()
        positions[rows] = targets + 1
    used_columns = tuple(dict.fromkeys(column for column, _ in parsed_columns))
    return TableObservations(
        tuple(sources),
        np.arange(len(counts)).repeat(counts),
        channel_indices,
        numbers,
        used_columns,
        exclusion_reasons,
        sources,
        used_columns,
        (*table.cells.columns, *table.unloaded_columns, *columns_by_name),
    )


def _parse_channel_column(
    column: pl.Series, name: str, indexed_table: IndexedTable
) -> list[pl.Series]:
    """Return the channels that `column` gives, under the channel name `name`."""
    table, _, options, _, _, encoder = indexed_table
    if not encoder.is_fitted_categorical(name):
        parsed = ParsedValues.from_column(column, options)
        if parsed.is_numeric or (encoder.is_frozen and not has_number_pairs(column)):
            return [parsed.resolve_text(table.row_numbers, options).alias(name)]
    return parse_text_channel(column.alias(name), table.row_numbers, indexed_table)


def _check_unfitted_columns(
    matched_columns: list[str], unknown_columns: list[str], options: ReadOptions
) -> None:
    missing_channels = [
        name for name in options.channels or () if match_column(name, matched_columns) is None
    ]
    if min(len(missing_channels), len(unknown_columns)) > len(matched_columns):
        raise InputError(
            f"the table lacks the fitted channels {format_items(missing_channels)} and has the "
            f"unknown columns {format_items(unknown_columns)}. Rename the columns to match."
        )
    if unknown_columns:
        emit_warning(
            f"Ignored columns that the model was not fitted on: {format_items(unknown_columns)}."
        )


def _find_unusable_columns(
    indexed_table: IndexedTable, name_by_column: dict[str, str]
) -> dict[str, str]:
    """Return {column: reason} for the columns that are not inferred to be channels."""
    table, roles, options, series_indices, times, encoder = indexed_table
    keys = pl.DataFrame({"series": series_indices, "time": times})
    order = keys.select(pl.arg_sort_by("series", "time", maintain_order=True)).to_series()
    sorted_series = keys["series"].gather(order)

    def get_exclusion_reason(column: pl.Series) -> str | None:
        if not column.count() or (
            cells.is_text(column)
            and not cells.mask_null_tokens(column.unique().cast(pl.String)).count()
        ):
            return REASON_EMPTY
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean or cells.is_text(column)):
            summary = "another time column" if column.dtype.is_temporal() else "not numeric"
            return f"{summary}: dtype {column.dtype.base_type()}"
        if match_column(column.name, options.events or ()):
            return None
        if is_constant_per_series(keys.with_columns(value=column), "value", ("series",)):
            numbers = cells.try_parse_numbers(column, ".")[0].gather(order)
            return (
                None
                if leakage.is_intermittent_marker(numbers, sorted_series)
                else leakage.REASON_CONSTANT_PER_SERIES
            )
        if (parsed := ParsedValues.from_column(column, options)).is_plain_number.any():
            numbers = parsed.numbers
            return leakage.get_leakage_reason(
                numbers.gather(order), sorted_series, times.gather(order)
            )
        return encoder.get_exclusion_reason(column, series_indices, times)

    exclusion_reasons = {
        name: reason
        for name in roles.unassigned
        if (reason := get_exclusion_reason(table.cells[name].alias(name_by_column[name])))
    }
    if exclusion_reasons:
        message = (
            f"Columns not used: {format_exclusion_reasons(exclusion_reasons)}. "
            "To use one, list it in `static=` or `channels=`."
        )
        if len(exclusion_reasons) == len(roles.unassigned) and roles.dynamic_label is None:
            hint = " If this table has one row per series, pass it as `static_table=`."
            is_static = len(times) == int(series_indices.max()) + 1
            raise InputError(f"no channel column could be inferred. {message}{hint * is_static}")
        emit_warning(message)
    return exclusion_reasons
