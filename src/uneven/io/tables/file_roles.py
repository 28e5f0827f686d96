"""Checks against merging files whose paths distinguish series or channels."""

import re

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.io.parsing.columns import find_columns_by_role, normalize_name
from uneven.io.parsing.directories import DIRECTORY_COLUMN, FILE_COLUMN
from uneven.io.tables.duplicates import suggest_distinguishing_keywords

_EQUIPMENT_NAME_PATTERN = r"device|machine"  # often a product name, not a unique id


def check_id_not_shared(frame: pl.DataFrame, id_name: str) -> None:
    """Raise InputError if `id_name` is constant per file and files with equal columns share it."""
    if frame[FILE_COLUMN].str.contains("=", literal=True).any():  # Hive partitions
        return
    other_columns = pl.exclude(FILE_COLUMN, DIRECTORY_COLUMN, id_name)
    files = frame.group_by(FILE_COLUMN).agg(
        id=pl.col(id_name).drop_nulls().first(),
        id_count=pl.col(id_name).drop_nulls().n_unique(),
        layout=pl.struct(other_columns.count() > 0),
    )
    is_uninformative = files["id"].n_unique() == 1 or re.fullmatch(
        _EQUIPMENT_NAME_PATTERN, normalize_name(id_name)
    )
    duplicate_files = files.filter(pl.struct("id", "layout").is_duplicated()).sort(FILE_COLUMN)
    if is_uninformative and (files["id_count"] <= 1).all() and len(duplicate_files):
        keys = [FILE_COLUMN, *find_columns_by_role("time", frame.columns)]
        is_wide = len(keys) == 2 and not find_columns_by_role("value", frame.columns)
        suggestion = is_wide and suggest_distinguishing_keywords(frame, keys, None)
        raise InputError(
            f"the files {format_items(duplicate_files[FILE_COLUMN], 4)} have the same value in the "
            f"id column {id_name!r}: "
            f"{format_items(duplicate_files['id'].unique(maintain_order=True), 4)}. If each file "
            f"is a series, set `id=` to {FILE_COLUMN!r}; if they are parts of one series, to "
            f"{id_name!r}."
            + (f" Times also repeat within a file. {suggestion}" if suggestion else "")
        )


def check_no_channel_per_file(frame: pl.DataFrame, id_name: str) -> None:
    """Raise InputError if a series has a single value column in files that overlap in time."""
    data_columns = [
        name for name in frame.columns if name not in (FILE_COLUMN, DIRECTORY_COLUMN, id_name)
    ]
    time_columns, value_columns = (
        find_columns_by_role("time", data_columns),
        find_columns_by_role("value", data_columns),
    )
    if not (len(data_columns) == 2 and len(time_columns) == len(value_columns) == 1):
        return
    time = pl.col(time_columns[0])
    time = (
        time.cast(pl.Float64, strict=False)
        if frame[time_columns[0]].cast(pl.Float64, strict=False).count()
        else time
    )
    time_ranges = (
        frame.group_by(id_name, FILE_COLUMN).agg(start=time.min(), end=time.max()).sort("start")
    )
    if time_ranges.select((pl.col("start") < pl.col("end").shift()).over(id_name).any()).item():
        raise InputError(
            f"a series has the column {value_columns[0]!r} in several files with overlapping "
            "times. If the files hold different quantities, set `channel=` to "
            f"{DIRECTORY_COLUMN!r} or {FILE_COLUMN!r}; otherwise, set `channels=` to "
            f"{value_columns[0]!r}."
        )
