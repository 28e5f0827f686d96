"""The channels of a long table: its codes, renamed by `channel_names=` and split by unit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.columns import match_column, resolve_column
from uneven.io.tables.ids import find_id_indices

_NO_UNIT = ""
_IDENTITY = (1.0, 0.0)  # (factor, offset)
_MIN_CHANNELS_OF_LOCATION = 3  # With as many channels in the same "units", those are wards.


def rename_codes(codes: Sequence[str], options: ReadOptions) -> dict[str, str]:
    """Return the name of each code or column: that in `options.channel_names`, or else itself."""
    mapping: Mapping[str, str] = options.channel_names or {}
    keys = list(mapping)
    indices = find_id_indices(pl.Series(codes, dtype=pl.String), pl.Series(keys, dtype=pl.String))
    key_by_lowercase = {key.casefold(): key for key in keys}
    matched_keys = (
        key_by_lowercase.get(code.casefold()) if index is None else keys[index]
        for code, index in zip(codes, indices, strict=True)
    )
    return {
        code: code if key is None else mapping[key]
        for code, key in zip(codes, matched_keys, strict=True)
    }


def translate_selection(
    options: ReadOptions, replacements: Mapping[str, Sequence[str]]
) -> ReadOptions:
    """Apply `replacements` to the names in the keywords that refer to channels."""
    keys = list(replacements)

    def translate_name(name: str) -> Sequence[str]:
        return replacements.get(match_column(name, keys) or "", [name])

    def translate_names(names: Names | None) -> Names | None:
        return names and tuple(chain.from_iterable(map(translate_name, names)))

    return replace(
        options,
        channels=translate_names(options.channels),
        exclude=translate_names(options.exclude),
        events=translate_names(options.events),
        dynamic_label=options.dynamic_label and translate_name(options.dynamic_label)[0],
        unit_scales=options.unit_scales
        and {translate_name(name)[0]: scales for name, scales in options.unit_scales.items()},
    )


def factorize_channels(column: pl.Series, options: ReadOptions) -> tuple[Names, Array, ReadOptions]:
    """Return the channel names, each row's index (-1 for null), and `options` in those names."""
    distinct, indices = cells.factorize_column(column)
    codes = tuple(
        distinct.cast(pl.String)
        if options.channel_names is None
        else cells.format_as_text(distinct)
    )
    if not options.channel_names:
        return codes, indices, options
    name_by_code = rename_codes(codes, options)
    names, name_indices = cells.factorize_column(pl.Series(name_by_code.values(), dtype=pl.String))
    if codes and set(names) == set(codes) and not options.is_optional("channel_names"):
        raise InputError(
            f"`channel_names=` has none of the codes {format_items(codes)} in column "
            f"{column.name!r}; it has {format_items(options.channel_names, 3)}."
        )
    replacements = {code: [name_by_code[code]] for code in name_by_code.keys() - set(names)}
    return (
        tuple(names),
        np.append(name_indices, np.int32(-1))[indices],
        translate_selection(options, replacements),
    )


class UnitConversion(NamedTuple):
    channel_sources: dict[str, str]  # output channel -> input channel
    channel_indices: Array
    values: Array
    unit_channels: dict[str, dict[str, str]]  # input channel -> unit -> output channel
    unconverted_units: dict[str, dict[str, str]]  # input channel -> unit -> its spelling


def format_unit_channel(channel: str, unit: str) -> str:
    return f"{channel} [{unit or 'no unit'}]"


def _normalize_unit(unit: str) -> str:
    return "".join(unit.casefold().replace("μ", "u").split())


def convert_units(
    channels: Sequence[str], indices: Array, values: Array, units: pl.Series, options: ReadOptions
) -> UnitConversion:
    """Apply `options.unit_scales`, and give each remaining unit of a channel its own channel."""
    distinct_units, unit_indices = cells.factorize_column(units)
    unit_names = [
        _NO_UNIT,
        *cells.mask_null_tokens(cells.format_as_text(distinct_units)).fill_null(_NO_UNIT),
    ]
    pairs = indices * np.int32(len(unit_names)) + unit_indices + 1  # Index -1 is null.
    counts = np.bincount(pairs, minlength=len(channels) * len(unit_names))
    present_pairs = np.flatnonzero(counts)
    pairs_by_channel: dict[str, dict[int, str]] = {channel: {} for channel in channels}
    # The most frequent spelling of a unit comes first, and names its channel.
    for pair in present_pairs[np.argsort(-counts[present_pairs], stable=True)].tolist():
        channel_index, unit_index = divmod(pair, len(unit_names))
        pairs_by_channel[channels[channel_index]][pair] = unit_names[unit_index]
    scales = _resolve_unit_scales(channels, options)
    _check_units_are_not_locations(pairs_by_channel, units.name, options)
    output_indices = np.zeros(len(counts), np.int32)
    coefficients = np.tile(_IDENTITY, (len(counts), 1))
    channel_sources: dict[str, str] = {}
    index_by_output: dict[str, int] = {}
    unit_channels = {name: dict(outputs) for name, outputs in (options.unit_channels or {}).items()}
    for channel, units_by_pair in pairs_by_channel.items():
        channel_scales = scales.get(channel, {})
        is_unused = channel_scales.keys().isdisjoint(map(_normalize_unit, units_by_pair.values()))
        if channel_scales and is_unused and not options.is_optional("unit_scales"):
            emit_warning(
                f"`unit_scales=` converts no value of {channel!r}, whose units are "
                f"{format_items(units_by_pair.values())}."
            )
        outputs = unit_channels[channel] = _assign_unit_channels(
            channel, list(units_by_pair.values()), channel_scales, unit_channels.get(channel)
        )
        for output in sorted(outputs[_normalize_unit(unit)] for unit in units_by_pair.values()) or [
            channel
        ]:
            channel_sources[output] = channel
            index_by_output.setdefault(output, len(index_by_output))
        for pair, unit in units_by_pair.items():
            output_indices[pair] = index_by_output[outputs[_normalize_unit(unit)]]
            coefficients[pair] = channel_scales.get(_normalize_unit(unit), _IDENTITY)
    if (coefficients != _IDENTITY).any():
        values = values * coefficients[pairs, 0] + coefficients[pairs, 1]
    if split_channels := [
        output
        for output, channel in channel_sources.items()
        if output != channel and output not in options.fitted_channels
    ]:
        emit_warning(
            f"Channels with more than one unit in column {units.name!r} were split: "
            f"{format_items(split_channels)}. To merge them, set `unit_scales=`."
        )
    unconverted_units = {
        channel: {
            _normalize_unit(unit): unit
            for unit in reversed(units_by_pair.values())
            if unit and _normalize_unit(unit) not in scales.get(channel, {})
        }
        for channel, units_by_pair in pairs_by_channel.items()
    }
    return UnitConversion(
        channel_sources, output_indices[pairs], values, unit_channels, unconverted_units
    )


def _resolve_unit_scales(
    channels: Sequence[str], options: ReadOptions
) -> dict[str, dict[str, tuple[float, float]]]:
    scales = options.unit_scales or {}
    return {
        resolve_column("unit_scales", name, channels, "channel"): {
            _normalize_unit(unit): scale for unit, scale in scales[name].items()
        }
        for name in scales
        if match_column(name, channels) or not options.is_optional("unit_scales")
    }


def _assign_unit_channels(
    channel: str,
    units: list[str],
    scales: Mapping[str, tuple[float, float]],
    fitted_outputs: dict[str, str] | None,
) -> dict[str, str]:
    """Return the output channel of each normalized unit of `channel`.

    The plain name goes to the converted units, and to the only other unit if that can be their
    target. A value without a unit is taken to be in the only unit, unless that is converted.
    """
    spellings = {_normalize_unit(unit): unit for unit in reversed(units)}
    outputs = dict(fitted_outputs or {})
    unconverted = {*spellings, *outputs} - {*scales, _NO_UNIT}
    has_target = _IDENTITY in scales.values() or bool(outputs.keys() - {_NO_UNIT})
    is_single = len(unconverted) <= 1 and not has_target
    for unit in spellings:
        is_plain = is_single or unit in scales
        if unit == _NO_UNIT:  # It is ambiguous only beside several units, or a conversion.
            is_plain = not scales and len({*spellings, *outputs} - {_NO_UNIT}) <= 1
        output = channel if is_plain else format_unit_channel(channel, spellings[unit])
        outputs[unit] = output if unit in scales else outputs.get(unit, output)
    return outputs


def _check_units_are_not_locations(
    pairs_by_channel: Mapping[str, Mapping[int, str]], column: str, options: ReadOptions
) -> None:
    """Raise InputError if an inferred unit column has the same several values in most channels."""
    unit_sets = Counter(
        frozenset(units.values()) - {_NO_UNIT} for units in pairs_by_channel.values()
    )
    for units, count in unit_sets.most_common(1):
        is_shared = len(units) > 1 and count >= max(
            _MIN_CHANNELS_OF_LOCATION, 0.8 * unit_sets.total()
        )
        if is_shared and options.unit is None and not options.unit_scales:
            raise InputError(
                f"most channels have the values {format_items(sorted(units))} in column "
                f"{column!r}. If those are units of measurement, set `unit=` to {column!r}; "
                f"otherwise add it to `exclude=`."
            )
