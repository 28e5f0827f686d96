"""Reader of the PhysioNet/CinC Challenge 2012: one Time,Parameter,Value file per ICU stay."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array
from uneven.data.observations import Observations
from uneven.data.ragged import compute_offsets
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.columns import resolve_option_columns
from uneven.io.parsing.sources import iter_file_contents
from uneven.io.parsing.times.timestamps import convert_seconds_to_unit, parse_duration_seconds
from uneven.io.raw_dataset import RawDataset

RECORD_HEADER = b"Time,Parameter,Value"
LABEL_COLUMN = "In-hospital_death"
PHYSIONET_STATIC_FEATURES = ("Age", "Gender", "Height", "ICUType", "Weight")
MISSING_CODE = -1
_DESCRIPTOR_ROW_PATTERN = re.compile(rb"\n[^,\n]*,(RecordID|ICUType)\b")


def is_physionet_record(name: str, content: bytes) -> bool:
    """Return whether `content` has a descriptor row, since other tables share the header."""
    return content.startswith(RECORD_HEADER) and bool(_DESCRIPTOR_ROW_PATTERN.search(content))


def read_physionet(path: Path, options: ReadOptions) -> RawDataset:
    files = {
        name: content
        for name, content in iter_file_contents(path)
        if content.startswith(RECORD_HEADER)
    }
    if not files:
        raise InputError(
            f"found no PhysioNet 2012 record; expected the header {RECORD_HEADER.decode()!r}."
        )
    file_names = list(files)
    rows = _parse_records(files).filter(
        pl.col("value") != MISSING_CODE, pl.col("name").is_not_null()
    )

    admission_rows = rows.filter(pl.col("time") == 0).unique(["file", "name"], keep="first")

    def get_admission_values(name: str) -> Array:
        matching_rows, column = (
            admission_rows.filter(pl.col("name") == name),
            np.full(len(file_names), np.nan),
        )
        column[matching_rows["file"].to_numpy()] = matching_rows["value"].to_numpy()
        return column

    record_ids = get_admission_values("RecordID")
    ids, file_by_series, series_by_file = np.unique(
        record_ids, return_index=True, return_inverse=True
    )
    if np.isnan(ids).any() or len(ids) < len(file_names):
        is_invalid = np.isnan(record_ids) | (np.bincount(series_by_file)[series_by_file] > 1)
        raise InputError(
            f"the files {format_items(np.array(file_names)[is_invalid])} have a missing or "
            "duplicate RecordID; expected a unique one in each file."
        )
    static_names = (
        PHYSIONET_STATIC_FEATURES
        if options.static is None
        else resolve_option_columns(options, "static", PHYSIONET_STATIC_FEATURES)
    )
    # Weight is also measured during the stay, so it is a channel too. A stay whose only value is
    # the admission weight has no observations.
    rows = rows.filter(~pl.col("name").is_in(["RecordID", *PHYSIONET_STATIC_FEATURES[:-1]]))
    rows = rows.filter(((pl.col("name") != "Weight") | (pl.col("time") > 0)).any().over("file"))
    channels, channel_indices = cells.factorize_column(rows["name"])
    times, time_encoding = convert_seconds_to_unit(rows["time"], options.time_unit)
    series_indices = series_by_file[rows["file"].to_numpy()]
    return RawDataset(
        ids=ids.astype(np.int64),
        channels=tuple(channels),
        observations=Observations(
            series_indices, times.to_numpy(), channel_indices, rows["value"].to_numpy()
        ),
        time_encoding=time_encoding,
        static_features={name: get_admission_values(name)[file_by_series] for name in static_names},
        id_columns=("RecordID",),
        default_label_column=LABEL_COLUMN,
    )


def _parse_records(files: dict[str, bytes]) -> pl.DataFrame:
    """Parse all files as one table with the columns file, line, time (seconds), name and value."""
    contents = [content.rstrip() + b"\n" for content in files.values()]
    line_counts = np.array([content.count(b"\n") for content in contents])
    file_indices = np.repeat(np.arange(len(line_counts), dtype=np.int32), line_counts)
    rows = pl.read_csv(
        b"".join([b"time,name,value,extra\n", *contents]),
        quote_char=None,
        infer_schema=False,
        truncate_ragged_lines=True,
    ).with_columns(
        file=file_indices,
        line=np.arange(1, len(file_indices) + 1) - compute_offsets(line_counts)[file_indices],
    )
    rows = rows.filter(pl.col("line") > 1, pl.col("time").is_not_null())
    rows = rows.with_columns(
        parse_duration_seconds(rows["time"]), pl.col("value").cast(pl.Float64, strict=False)
    )
    malformed_rows = rows.filter(
        pl.any_horizontal(pl.col("time", "value").is_null(), pl.col("extra").is_not_null())
    )
    for file, line in malformed_rows.select("file", "line").head(1).iter_rows():
        raise InputError(
            f"line {line} of {list(files)[file]} is malformed; expected 'HH:MM,name,number'. "
            "Download the file again."
        )
    return rows
