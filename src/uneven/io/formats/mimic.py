"""Streaming reader of MIMIC-III: 12 variables over the first 48 hours of each admission."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.observations import Observations
from uneven.data.time_units import SECONDS_PER_UNIT, parse_duration
from uneven.io.formats.mimic_items import (
    CAPILLARY_REFILL_VALUES,
    CELSIUS_ITEM_IDS,
    GLASGOW_COMPONENT_ITEM_IDS,
    ITEM_IDS_BY_CHANNEL,
)
from uneven.io.options import ReadOptions
from uneven.io.parsing.sources import iter_line_blocks, iter_streams
from uneven.io.parsing.times.timestamps import TimeEncoding
from uneven.io.raw_dataset import RawDataset

WINDOW_HOURS = 48
PAPER_MAX_VALUE = 500
MAX_URINE, MAX_GLUCOSE = 10_000, 3_000  # upper limits if `protocol=` is None
MICROSECONDS_PER_HOUR = 3_600_000_000
# The required columns of each table.
_ADMISSION_COLUMNS = ("hadm_id", "subject_id", "admittime", "dischtime", "hospital_expire_flag")
_EVENT_TABLE_COLUMNS = {
    "CHARTEVENTS": ("hadm_id", "itemid", "charttime", "value", "error", "valuenum"),
    "OUTPUTEVENTS": ("hadm_id", "itemid", "charttime", "value", "iserror"),
}
_HEADER_PATTERN = re.compile(
    rb"\W*row_id\W+(subject_id|itemid|cgid|icd9_code|category)\b", re.IGNORECASE
)
_CHANNEL_INDEX_BY_ITEM = {
    item: index for index, items in enumerate(ITEM_IDS_BY_CHANNEL.values()) for item in items
}


def is_mimic_table(name: str, head: bytes) -> bool:
    return _HEADER_PATTERN.match(head) is not None


def read_mimic(path: Path, options: ReadOptions) -> RawDataset:
    """Read one series per admission of 48+ hours, grouped by patient, labelled by mortality."""
    if options.origin not in (None, "first"):
        raise InputError(
            f"`origin=` {options.origin!r} is not supported for MIMIC-III, whose times are "
            "relative to the first measurement of each admission. Omit `origin=`."
        )
    time_encoding = TimeEncoding(options.time_unit or "h", is_datetime=True)
    horizon = f"{WINDOW_HOURS}h" if options.horizon is None else options.horizon
    horizon_microseconds = round(
        min(
            parse_duration(time_encoding.unit, horizon, "horizon")
            * SECONDS_PER_UNIT[str(time_encoding.unit)],
            1e11,
        )
        * 1e6
    )
    admissions = _load_admissions(path)
    ids = admissions["hadm_id"].to_numpy()
    first_times = np.full(len(ids), np.iinfo(np.int64).max - abs(horizon_microseconds))
    chunks, implausible_count = [], 0

    def filter_to_horizon(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(
            rows["time"].to_numpy() <= first_times[rows["series"].to_numpy()] + horizon_microseconds
        )

    for table, block in _iter_table_chunks(path, _EVENT_TABLE_COLUMNS):
        rows = _extract_observations(table, block, ids)
        is_plausible = _find_plausible_rows(rows, options.protocol)
        implausible_count += int((~is_plausible).sum())
        rows = rows.filter(is_plausible)
        # `first_times` only decreases, so a row past the horizon now remains past it.
        np.minimum.at(first_times, rows["series"].to_numpy(), rows["time"].to_numpy())
        chunks.append(filter_to_horizon(rows))
    if implausible_count:
        valid_range = (
            f"(0, {PAPER_MAX_VALUE}], the range of the paper's protocol"
            if options.protocol
            else "the valid range of their channel"
        )
        emit_warning(
            f"Skipped {implausible_count:,} values of 0 or less, or too high: they are outside "
            f"{valid_range}."
        )
    rows = _sum_glasgow_components(pl.concat(map(filter_to_horizon, chunks)))
    origins = np.where(
        np.isin(np.arange(len(ids)), rows["series"]), first_times, admissions["admittime"]
    )
    series_indices, times = rows["series"].to_numpy(), rows["time"].to_numpy()
    channel_indices = (
        rows["item"].replace_strict(_CHANNEL_INDEX_BY_ITEM, return_dtype=pl.Int32).to_numpy()
    )
    return RawDataset(
        ids=ids,
        channels=tuple(ITEM_IDS_BY_CHANNEL),
        observations=Observations(
            series_indices,
            times,
            channel_indices,
            rows["value"].to_numpy(),
        ),
        time_encoding=time_encoding,
        labels=admissions["hospital_expire_flag"].to_numpy(),
        groups=admissions["subject_id"].to_numpy(),
        id_columns=("hadm_id",),
        origins=origins,
    )


def _find_plausible_rows(rows: pl.DataFrame, protocol: str | None) -> pl.Series:
    values, items = rows["value"], rows["item"]
    is_plausible = values.is_between(0, PAPER_MAX_VALUE, closed="right")
    if protocol is None:
        is_plausible |= items.is_in(ITEM_IDS_BY_CHANNEL["Urine"]) & values.is_between(0, MAX_URINE)
        is_plausible |= items.is_in(ITEM_IDS_BY_CHANNEL["Glucose"]) & values.is_between(
            0, MAX_GLUCOSE, "right"
        )
    return is_plausible


def _load_admissions(path: Path) -> pl.DataFrame:
    admissions = (
        pl.concat(
            block for _, block in _iter_table_chunks(path, {"ADMISSIONS": _ADMISSION_COLUMNS})
        )
        .with_columns(
            _parse_epoch_microseconds(pl.col("admittime", "dischtime")),
            pl.col("hadm_id", "subject_id", "hospital_expire_flag").cast(pl.Int64),
        )
        .filter(pl.col("dischtime") - pl.col("admittime") >= WINDOW_HOURS * MICROSECONDS_PER_HOUR)
    )
    if admissions.is_empty():
        raise InputError(f"ADMISSIONS has no admission that lasted at least {WINDOW_HOURS} hours.")
    return admissions.drop_nulls("hadm_id").unique("hadm_id").sort("hadm_id")


def _parse_epoch_microseconds(text: pl.Expr) -> pl.Expr:
    return text.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us").dt.epoch("us")


def _iter_table_chunks(
    path: Path, tables: dict[str, tuple[str, ...]]
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield (table name, chunk of bounded size), with the columns `tables[table name]` as text."""
    missing_names = set(tables)
    for name, stream in iter_streams(path):
        if (table := PurePosixPath(name).name.upper().removesuffix(".CSV")) in tables:
            if table not in missing_names:
                raise InputError(f"{name} is a second copy of the table {table}. Keep one copy.")
            missing_names.remove(table)
            yield from ((table, block) for block in _parse_csv_chunks(name, stream, tables[table]))
    if missing_names:
        raise InputError(
            f"the tables {format_items(sorted(missing_names))} are missing; expected .csv or "
            ".csv.gz files."
        )


def _parse_csv_chunks(
    name: str, stream: IO[bytes], columns: tuple[str, ...]
) -> Iterator[pl.DataFrame]:
    header = stream.readline().lower()
    if missing_names := set(columns) - set(pl.read_csv(header).columns):
        raise InputError(
            f"{name} lacks the required columns {format_items(sorted(missing_names))}."
        )
    for block in chain([b""], iter_line_blocks(stream)):
        yield pl.read_csv(header + block, columns=list(columns), infer_schema=False)


def _extract_observations(table: str, block: pl.DataFrame, ids: Array) -> pl.DataFrame:
    """Return series, time, item and value for the selected items, in °F and percent FiO2."""
    item, text, error_flag = pl.col("item"), pl.col("value"), pl.col(_EVENT_TABLE_COLUMNS[table][4])
    number = pl.col("valuenum" if "valuenum" in block else "value").cast(pl.Float64, strict=False)
    value = (
        pl.when(item.is_in(ITEM_IDS_BY_CHANNEL["CapRefill"]))
        .then(text.replace_strict(CAPILLARY_REFILL_VALUES, default=None))
        .when(item.is_in(CELSIUS_ITEM_IDS))
        .then(1.8 * number + 32)
        .when(item.is_in(ITEM_IDS_BY_CHANNEL["FiO2"]) & (number <= 1))
        .then(100 * number)
        .otherwise(number)
    )
    series_by_admission = pl.DataFrame({"hadm_id": ids}).with_row_index("series")
    return (
        block.with_columns(item=pl.col("itemid").cast(pl.Int32))
        .filter(item.is_in(list(_CHANNEL_INDEX_BY_ITEM)), error_flag.ne_missing("1"))
        .with_columns(pl.col("hadm_id").cast(pl.Int64))
        .join(series_by_admission, "hadm_id", maintain_order="left")
        .select("series", "item", time=_parse_epoch_microseconds(pl.col("charttime")), value=value)
        .drop_nulls()
    )


def _sum_glasgow_components(rows: pl.DataFrame) -> pl.DataFrame:
    """Replace the 3 Glasgow Coma Scale components by their sum, and drop incomplete sets."""
    is_component = pl.col("item").is_in(GLASGOW_COMPONENT_ITEM_IDS)
    totals = (
        rows.filter(is_component)
        .group_by("series", "time", "item")
        .mean()
        .group_by("series", "time")
        .agg(pl.col("item").min(), pl.col("value").sum(), component_count=pl.len())
        .filter(component_count=len(GLASGOW_COMPONENT_ITEM_IDS))
    )
    return pl.concat([rows.filter(~is_component), totals.select(rows.columns)])
