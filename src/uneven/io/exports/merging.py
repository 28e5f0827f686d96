"""Merge the tables of measurements into one `RawDataset`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.limits import check_channel_count
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.observations import Observations, concatenate_observations
from uneven.data.schema import normalize_channel_name
from uneven.data.time_units import get_conversion_factor
from uneven.io.accounting import RowAccounts, RowStatus
from uneven.io.parsing import cells
from uneven.io.parsing.times.timestamps import TimeEncoding
from uneven.io.raw_dataset import RawDataset
from uneven.io.tables.attributes import Attribute
from uneven.io.tables.channel_names import format_unit_channel
from uneven.io.tables.ids import unite_ids
from uneven.io.tables.reader import TableContents


def convert_raw_times(times: pl.Series, source: TimeEncoding, target: TimeEncoding) -> pl.Series:
    """Return `times` in the unit, time zone and resolution of `target`."""
    if source == target:
        return times
    factor = 1 if source.is_datetime else get_conversion_factor(source.unit, target.unit)
    times = target.convert_times(times, source)
    # Dividing by 60 is exact where multiplying by 1/60 is not.
    return (
        times
        if factor == 1
        else times * factor
        if factor > 1
        else times / get_conversion_factor(target.unit, source.unit)
    )


def choose_time_encoding(tables: Sequence[TableContents], unit: str | None) -> TimeEncoding | None:
    """Return the encoding that the times of all `tables` are converted to."""
    encodings = [table.dataset.time_encoding for table in tables]
    kinds = {
        _describe_times(encoding): table.name
        for encoding, table in zip(encodings, tables, strict=True)
    }
    if len(kinds) > 1:
        raise InputError(
            "The tables have different kinds of time: "
            + "; ".join(f"{name!r} has {kind}" for kind, name in kinds.items())
            + ". Expected one kind; check `time=` and `time_unit=` of each table."
        )
    if (first := encodings[0]) is None:
        return None
    resolution = max(encoding.ticks_per_microsecond for encoding in filter(None, encodings))
    return replace(first, unit=unit or first.unit, ticks_per_microsecond=resolution)


def _describe_times(encoding: TimeEncoding | None) -> str:
    if encoding is None:
        return "no times"
    if encoding.is_datetime:
        return f"dates {'with' if encoding.time_zone else 'without'} a time zone"
    return f"numbers {'with' if encoding.unit else 'without'} a unit"


def split_channels_by_unit(tables: Sequence[TableContents]) -> None:
    """Rename, in place, each channel that different tables have in different units."""
    units: dict[str, dict[str, str]] = {}
    for table in tables:
        for channel, spellings in table.units.items():
            key = normalize_channel_name(channel)
            units[key] = {**spellings, **units.get(key, {})}
    new_names: list[str] = []
    for table in tables:
        dataset, renames = table.dataset, {}
        unit_channels = cast(dict[str, dict[str, str]], dataset.roles.get("unit_channels"))
        for channel, spellings in table.units.items():
            all_spellings, outputs = units[normalize_channel_name(channel)], unit_channels[channel]
            for unit in spellings if len(all_spellings) > 1 else ():
                if outputs[unit] == channel:
                    renames[channel] = format_unit_channel(channel, all_spellings[unit])
                    outputs |= {key: renames[channel] for key in outputs if outputs[key] == channel}
        dataset.channels = tuple(renames.get(name, name) for name in dataset.channels)
        dataset.merge_rules = dict(
            zip(dataset.channels, (dataset.merge_rules or {}).values(), strict=True)
        )
        new_names += renames.values()
    if new_names:
        emit_warning(
            "Channels whose unit differs between tables were split: "
            f"{format_items(dict.fromkeys(new_names))}. To merge them, set `unit_scales=`."
        )


def merge_tables(
    tables: Sequence[TableContents], unit: str | None
) -> tuple[RawDataset, pl.Series, list[Attribute]]:
    """Return one data set, its ids, and the attributes of all tables, aligned to those ids.

    Channels are matched by name, and series by id.
    """
    encoding = choose_time_encoding(tables, unit)
    ids, series_maps = unite_ids([table.ids for table in tables])
    accounts, parts, attributes = RowAccounts(), [], []
    channel_by_key: dict[str, str] = {}
    merge_rules: dict[str, str] = {}
    timed_labels, blank_rows = {}, []
    for table, series_map in zip(tables, series_maps, strict=True):
        dataset = table.dataset
        row_offset = accounts.append_accounts(dataset.accounts)
        channels = [
            channel_by_key.get(normalize_channel_name(name), name) for name in dataset.channels
        ]
        channel_by_key |= {normalize_channel_name(name): name for name in channels}
        for channel, rule in zip(channels, (dataset.merge_rules or {}).values(), strict=True):
            merge_rules[channel] = rule or merge_rules.get(channel, "")
        index_by_channel = {name: index for index, name in enumerate(merge_rules)}
        converter = _TableConverter(series_map, row_offset, dataset.time_encoding, encoding)
        observations = converter.convert_observations(dataset.observations)
        channel_map = np.array([index_by_channel[name] for name in channels], np.int32)
        parts.append(
            observations._replace(channels=_map_indices(observations.channels, channel_map))
        )
        dataset.observations = observations.select_observations(np.arange(0))  # frees the arrays
        if (labels := dataset.timed_labels) is not None:
            timed_labels[table.name] = labels._replace(
                observations=converter.convert_observations(labels.observations)
            )
        blank_rows += [
            (series_map[series], converter.convert_times(times))
            for series, times in dataset.blank_rows
        ]
        source_indices = pl.repeat(None, len(ids), dtype=pl.Int64, eager=True).scatter(
            series_map, np.arange(len(series_map))
        )
        attributes += [item.gather_series(source_indices) for item in table.attributes]
    check_channel_count(len(merge_rules), "Select fewer with `channels=`.")
    if len(timed_labels) > 1:
        raise InputError(
            f"The tables {format_items(timed_labels)} each have the label column; expected it in "
            "one. Name it in that `Table` only."
        )
    merged = RawDataset(
        ids=cells.convert_column_to_array(ids),
        channels=tuple(merge_rules),
        observations=concatenate_observations(parts),
        time_encoding=encoding,
        timed_labels=next(iter(timed_labels.values()), None),
        accounts=accounts,
        id_columns=tables[0].dataset.id_columns,
        blank_rows=blank_rows,
        are_channels_selected=True,
        merge_rules=merge_rules,
    )
    return merged, ids, attributes


def _map_indices(indices: Array, mapping: Array) -> Array:
    return indices if np.array_equal(mapping, np.arange(len(mapping))) else mapping[indices]


class _TableConverter(NamedTuple):
    """Converts one table's series indices, rows and times to those of the merged data set."""

    series_map: Array
    row_offset: int
    source: TimeEncoding | None
    target: TimeEncoding | None

    def convert_times(self, times: Array) -> Array:
        if self.source is None or self.target is None or self.source == self.target:
            return times
        return convert_raw_times(pl.Series("time", times), self.source, self.target).to_numpy()

    def convert_observations(self, observations: Observations) -> Observations:
        rows = observations.rows
        return observations._replace(
            series=_map_indices(observations.series, self.series_map),
            times=self.convert_times(observations.times),
            rows=rows + np.uint32(self.row_offset)
            if rows is not None and self.row_offset
            else rows,
        )


def select_series(dataset: RawDataset, is_kept: Array, status: RowStatus) -> None:
    """Drop the other series from `dataset`, and give their rows `status`."""
    if is_kept.all():
        return
    series_map = np.cumsum(is_kept, dtype=np.int32) - 1

    def select_observations(observations: Observations) -> Observations:
        is_selected = is_kept[observations.series]
        if observations.rows is not None:
            dataset.accounts.set_status(observations.rows[~is_selected], status)
        observations = observations.select_observations(is_selected)
        return observations._replace(series=series_map[observations.series])

    dataset.observations = select_observations(dataset.observations)
    if (labels := dataset.timed_labels) is not None:
        dataset.timed_labels = labels._replace(
            observations=select_observations(labels.observations)
        )
    dataset.blank_rows = [
        (series_map[series[is_kept[series]]], times[is_kept[series]])
        for series, times in dataset.blank_rows
    ]
    for name in ("ids", "labels", "groups", "origins"):
        if (values := getattr(dataset, name)) is not None:
            setattr(dataset, name, values[is_kept])
    dataset.static_features = {
        name: values[is_kept] for name, values in dataset.static_features.items()
    }
