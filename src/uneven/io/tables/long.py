"""Observations from a long table, which has a column of channel names and a column of values."""

from collections.abc import Mapping
from itertools import compress

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.limits import check_channel_count
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing.columns import (
    find_case_collisions,
    match_column,
    normalize_name,
    resolve_option_columns,
)
from uneven.io.tables import leakage
from uneven.io.tables.channel_names import convert_units, factorize_channels
from uneven.io.tables.measurements import (
    REASON_EMPTY,
    IndexedTable,
    TableObservations,
    check_has_channels,
    format_exclusion_reasons,
    is_channel_list,
    parse_text_channel,
)
from uneven.io.tables.values import ParsedValues


def extract_long_observations(indexed_table: IndexedTable) -> TableObservations:
    table, roles, options, _, _, encoder = indexed_table
    parsed = ParsedValues.from_column(table.cells[str(roles.value)].rechunk(), options)
    names, codes, options = _read_channel_column(indexed_table, parsed.numbers)
    indexed_table = indexed_table._replace(options=options)
    code_by_name = {name: code for code, name in enumerate(names)}
    label_channel = (
        None if roles.dynamic_label else match_column(options.dynamic_label or "", names)
    )
    has_number, has_text = (
        _mark_codes(codes, mask.to_numpy(), len(names))
        for mask in (parsed.is_plain_number, parsed.is_text)
    )
    fitted_names = set(map(normalize_name, options.fitted_channels))
    text_names = {
        name
        for name, is_text in zip(names, has_text & ~has_number, strict=True)
        if encoder.is_fitted_categorical(name)
        or (is_text and normalize_name(name) not in fitted_names)
    }
    renamed_codes = [
        code for code, name in (options.channel_names or {}).items() if name in code_by_name
    ]
    known_names = (*names, *renamed_codes, *table.cells.columns, *table.unloaded_columns)
    excluded = {label_channel, *resolve_option_columns(options, "exclude", known_names, "channel")}
    candidates = (
        resolve_option_columns(options, "channels", names, "channel")
        if is_channel_list(options.channels)
        else names
    )
    candidates = tuple(name for name in candidates if name not in excluded)
    listed_names = {name.casefold() for name in candidates}
    if variants := [
        name for name in {*names} - {*candidates} - excluded if name.casefold() in listed_names
    ]:
        emit_warning(
            f"Channels not used: {format_items(sorted(variants))}, which differ from a selected "
            "one only in letter case. To merge them, set `channel_names=`."
        )
    reasons: dict[str, str] = {}
    if not is_channel_list(options.channels):
        empty_names = set(compress(names, ~(has_number | has_text))) - text_names
        reasons = {name: REASON_EMPTY for name in candidates if name in empty_names}
        reasons |= _find_unusable_text_channels(
            {name: code_by_name[name] for name in candidates if name in text_names},
            codes,
            indexed_table,
        )
    unselected = {*names} - {*candidates}
    if options.channels is None:
        nonempty = tuple(name for name in candidates if reasons.get(name) != REASON_EMPTY)
        leaks = _find_leaking_channels(nonempty, names, indexed_table, codes, parsed)
        reasons, unselected = reasons | leaks, unselected | leaks.keys()
        if reasons:
            emit_warning(
                f"Channels not used: {format_exclusion_reasons(reasons)}. "
                "To use one, list it in `channels=`."
            )
    selected = tuple(name for name in candidates if name not in reasons)
    if label_channel is None:
        check_has_channels(selected, options)
    observations = _extract_numeric_channels(
        {name: code_by_name[name] for name in selected if name not in text_names},
        codes,
        len(names),
        parsed,
        indexed_table,
    )
    observations = _append_text_channels(
        observations,
        {name: code_by_name[name] for name in selected if name in text_names},
        codes,
        indexed_table,
    )
    return observations._replace(
        source_names=selected,
        exclusion_reasons=reasons
        | dict.fromkeys(
            (*roles.unassigned, *table.unloaded_columns), "extra column in a long table"
        ),
        known_names=known_names,
        is_row_selected=np.array([*(name not in unselected for name in names), True])[codes]
        if unselected
        else None,
        label_rows=np.flatnonzero(codes == code_by_name[label_channel]) if label_channel else None,
    )


def _mark_codes(codes: Array, mask: Array, code_count: int) -> Array:
    """Return whether each code occurs in the rows `mask`."""
    is_present = np.zeros(code_count + 1, bool)  # index -1: null name
    if mask.any():
        is_present[codes if mask.all() else codes[mask]] = True
    return is_present[:-1]


def _read_channel_column(
    indexed_table: IndexedTable, numbers: pl.Series
) -> tuple[Names, Array, ReadOptions]:
    table, roles, options = indexed_table[:3]
    column = table.cells[str(roles.channel)]
    if column.has_nulls() and (is_unnamed := column.is_null() & numbers.is_not_null()).any():
        raise InputError(
            f"row {table.row_numbers[is_unnamed.arg_true()[0]]} has a value, but its channel "
            f"column {roles.channel!r} is empty. Fill in the channel name, or remove the row."
        )
    names, codes, options = factorize_channels(column, options)
    if not is_channel_list(options.channels) and not options.fitted_channels:
        check_channel_count(
            len(names),
            f"Check that {roles.channel!r} is the `channel=` column, or set `channels=`.",
        )
    return names, codes, options


def _find_unusable_text_channels(
    code_by_name: dict[str, int], codes: Array, indexed_table: IndexedTable
) -> dict[str, str]:
    table, roles, _, series_indices, times, encoder = indexed_table
    reasons = {}
    for name, code in code_by_name.items():
        if not encoder.is_fitted_categorical(name):
            rows = np.flatnonzero(codes == code)
            text = table.cells[str(roles.value)].gather(rows).alias(name)
            if reason := encoder.get_exclusion_reason(
                text, series_indices[rows], times.gather(rows)
            ):
                reasons[name] = reason
    return reasons


def _extract_numeric_channels(
    code_by_name: dict[str, int],
    codes: Array,
    code_count: int,
    parsed: ParsedValues,
    indexed_table: IndexedTable,
) -> TableObservations:
    table, roles, options = indexed_table[:3]
    index_by_code = np.full(code_count + 1, -1, np.int32)  # index -1: null name
    index_by_code[list(code_by_name.values())] = range(len(code_by_name))
    indices = index_by_code[codes]
    numbers = parsed.resolve_text(table.row_numbers, options, is_kept := indices >= 0)
    is_kept &= numbers.is_not_null().to_numpy()
    rows = slice(None) if is_kept.all() else np.flatnonzero(is_kept)
    indices, values = indices[rows], numbers.to_numpy()[rows]
    sources, unit_channels = {name: name for name in code_by_name}, None
    units: Mapping[str, Mapping[str, str]] = {}
    if roles.unit is None and options.unit and _depends_on_units(options):
        raise InputError(
            f"found no column {options.unit!r}, from which the fitted units were converted "
            "or split. Add it, or set `unit=`."
        )
    if roles.unit is not None:
        sources, indices, values, unit_channels, units = convert_units(
            list(code_by_name), indices, values, table.cells[roles.unit][rows], options
        )
    return TableObservations(
        tuple(sources),
        rows,
        indices,
        values,
        (),
        {},
        sources,
        (str(roles.value),),
        (),
        unit_channels=unit_channels,
        unconverted_units=units,
    )


def _depends_on_units(options: ReadOptions) -> bool:
    outputs = (options.unit_channels or {}).items()
    return bool(options.unit_scales) or any(
        {*names.values()} - {channel} for channel, names in outputs
    )


def _append_text_channels(
    observations: TableObservations,
    code_by_name: dict[str, int],
    codes: Array,
    indexed_table: IndexedTable,
) -> TableObservations:
    if not code_by_name:
        return observations
    table, roles = indexed_table[:2]
    sources = dict(observations.channel_sources)
    parts = [
        (
            np.arange(len(codes))[observations.row_indices],
            observations.channel_indices,
            observations.values,
        )
    ]
    for name, code in code_by_name.items():
        rows = np.flatnonzero(codes == code)
        text = table.cells[str(roles.value)].gather(rows).alias(name)
        for column in parse_text_channel(text, table.row_numbers.gather(rows), indexed_table):
            if column.name in sources:
                raise InputError(
                    f"the channel {name!r} gives the channel {column.name!r}, which already "
                    "exists. Rename one with `channel_names=`."
                )
            is_observed = column.is_not_null().to_numpy()
            indices = np.full(is_observed.sum(), len(sources), np.int32)
            parts.append((rows[is_observed], indices, column.drop_nulls().to_numpy()))
            sources[column.name] = name
    row_indices, channel_indices, values = map(np.concatenate, zip(*parts, strict=True))
    return observations._replace(
        channels=tuple(sources),
        row_indices=row_indices,
        channel_indices=channel_indices,
        values=values,
        channel_sources=sources,
    )


def _find_leaking_channels(
    selected: Names,
    names: Names,
    indexed_table: IndexedTable,
    codes: Array,
    parsed: ParsedValues,
) -> dict[str, str]:
    """Return {name: reason} for the selected channels that may leak the label."""
    if collisions := find_case_collisions(selected):
        raise InputError(
            f"the channels {format_items(collisions)} differ only in letter case. Use one "
            "spelling; or, if they are different channels, list them all in `channels=`."
        )
    series_indices, options = indexed_table.series_indices, indexed_table.options
    values, has_name = parsed.numbers, codes >= 0
    is_number, is_text = (
        values.is_not_null().to_numpy() & has_name,
        parsed.is_text.to_numpy() & has_name,
    )
    measured_rows, numeric_rows = (
        slice(None) if mask.all() else mask for mask in (is_number | is_text, is_number)
    )
    is_recorded_once = leakage.find_channels_recorded_once(
        series_indices[measured_rows], codes[measured_rows], len(names)
    )
    reasons = {
        name: leakage.REASON_OUTCOME_NAME for name in selected if leakage.has_outcome_name(name)
    }
    if not options.fitted_channels:  # A fitted model ignores unknown channels.
        times, numbers = (
            column.to_numpy()[numeric_rows] for column in (indexed_table.times, values)
        )
        reasons |= leakage.find_outcome_channels(
            names, series_indices[numeric_rows], times, codes[numeric_rows], numbers
        )
    reasons |= dict.fromkeys(compress(names, is_recorded_once), leakage.REASON_CONSTANT_PER_SERIES)
    exempt_names = {*(options.events or ()), *options.fitted_channels, *(options.categories or ())}
    # If every channel is flagged, the table holds codes or survey answers: check only the names.
    if all(name in reasons for name in selected):
        reasons = {name: reasons[name] for name in selected if leakage.has_outcome_name(name)}
    return {
        name: reasons[name] for name in selected if name in reasons and name not in exempt_names
    }
