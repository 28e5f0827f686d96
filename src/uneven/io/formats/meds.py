"""Reader of MEDS data sets: one series per prediction time, with the events at or before it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.limits import check_channel_count, check_value_count
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.observations import Observations
from uneven.data.ragged import concatenate_ranges, get_segment_ids
from uneven.data.time_units import SECONDS_PER_UNIT, parse_duration
from uneven.io.formats.meds_static import (
    IS_BIRTH,
    IS_DEATH,
    PREDICTION_TIME_COLUMN,
    SUBJECT_COLUMN,
    extract_meds_static_features,
)
from uneven.io.formats.meds_text import encode_text_codes, find_categorical_codes
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.columns import resolve_column, resolve_option_columns
from uneven.io.parsing.directories import load_tables
from uneven.io.parsing.loading import clean_text, load_table
from uneven.io.parsing.sources import is_collection, iter_streams, read_stream
from uneven.io.parsing.times.timestamps import TimeEncoding, read_times
from uneven.io.parsing.typed_formats import parse_parquet
from uneven.io.raw_dataset import RawDataset

MEDS_LABEL_COLUMNS = ("boolean_value", "integer_value", "categorical_value", "float_value")
MEDS_SPLIT_ALIASES = {"val": "tuning", "test": "held_out"}
DEFAULT_MAX_CODES = 200  # applies if `channels=` is not given
NO_VALUE_SUFFIX = "//no value"  # marks occurrences of a numeric code that have no value
_METADATA_PATH_PATTERN = re.compile(r"(^|/)metadata/")
_SHARD_PATH_PATTERN = re.compile(r"(^|/)data/.+\.parquet$")


def is_meds(path: Path, names: list[str]) -> bool:
    """Return whether `path` has the MEDS layout. `names` are its first few file names."""
    if path.is_dir():
        return (path / "metadata").is_dir() and any((path / "data").rglob("*.parquet"))
    if not (
        is_collection(path)
        and any(
            _SHARD_PATH_PATTERN.search(name) or _METADATA_PATH_PATTERN.search(name)
            for name in names
        )
    ):
        return False
    names = [name for name, _ in iter_streams(path)]
    return any(map(_SHARD_PATH_PATTERN.search, names)) and any(
        map(_METADATA_PATH_PATTERN.search, names)
    )


def read_meds(
    path: Path, options: ReadOptions, samples: pl.DataFrame | None
) -> tuple[RawDataset, ReadOptions]:
    """Return the data set, and `options` updated with the event codes and without `window`.

    `samples` is the result of `read_task_table`. If it is None, the prediction time of each subject
    is the time of its last event.
    """
    if options.origin is not None:
        raise InputError(
            f"`origin=` {options.origin!r} is not supported for MEDS, whose times are relative to "
            "each prediction time. Omit `origin=`."
        )
    (events, time_zone), has_task_table = (
        _load_events(path, options.split, samples),
        samples is not None,
    )
    is_unselected_death = IS_DEATH & ~pl.col("code").is_in(
        [*(options.channels or ()), *(options.events or ())]
    )
    timed_events = (
        events.drop_nulls("time")
        .filter(~IS_BIRTH, ~is_unselected_death)
        .sort(SUBJECT_COLUMN, "time")
    )
    if samples is None:
        samples = (
            timed_events.group_by(SUBJECT_COLUMN)
            .agg(pl.col("time").max().alias(PREDICTION_TIME_COLUMN))
            .sort(SUBJECT_COLUMN)
        )
    else:
        samples = _filter_subjects_with_events(samples, events, options).with_columns(
            pl.col(PREDICTION_TIME_COLUMN).dt.epoch("us")
        )
    time_encoding = TimeEncoding(options.time_unit or "h", is_datetime=True, time_zone=time_zone)
    prediction_times = samples[PREDICTION_TIME_COLUMN].to_numpy()
    series, rows = _find_history_rows(timed_events, samples, time_encoding, options)
    history = timed_events[rows].with_columns(series=series, event_index=rows)
    categorical_codes = find_categorical_codes(history, options)
    numeric_codes = {*history.drop_nulls("value")["code"].unique(), *options.fitted_channels} - {
        *(options.events or ())
    }
    lacks_value = pl.col("value").is_null() & (
        pl.when(pl.col("code").is_in(categorical_codes))
        .then(pl.col("text").is_null())
        .otherwise(pl.col("code").is_in(list(numeric_codes)))
    )
    history = history.with_columns(
        code=pl.when(lacks_value).then(pl.col("code") + NO_VALUE_SUFFIX).otherwise("code")
    )
    static_features = extract_meds_static_features(events, samples, options)
    resolve_option_columns(
        options,
        "exclude",
        sorted({*events["code"].unique(), *history["code"].unique(), *static_features}),
        "code",
    )
    static_features = {
        name: feature_values
        for name, feature_values in static_features.items()
        if name not in (options.exclude or ())
    }
    selected_codes, event_codes = _select_codes(history, categorical_codes, options)
    history, channels, categories = encode_text_codes(
        history, selected_codes, categorical_codes, options
    )
    value = (
        pl.when(pl.col("code").is_in(event_codes))
        .then(pl.col("value").fill_null(1))
        .otherwise("value")
    )
    history = history.with_columns(
        value.alias("value"), pl.col("code").cast(pl.Enum(channels)).to_physical().cast(pl.Int32)
    )
    series, times, codes, values = (
        history[name].to_numpy() for name in ("series", "time", "code", "value")
    )
    formatted_time = pl.from_epoch(PREDICTION_TIME_COLUMN, "us").dt.to_string(
        "%Y-%m-%dT%H:%M:%S%.f"
    )
    ids = samples.select(
        pl.format("{}/{}", SUBJECT_COLUMN, formatted_time) if has_task_table else SUBJECT_COLUMN
    ).to_series()
    dataset = RawDataset(
        ids=cells.convert_column_to_array(ids),
        channels=channels,
        observations=Observations(series, times, codes, values),
        time_encoding=time_encoding,
        labels=cells.convert_column_to_array(samples["label"]) if "label" in samples else None,
        groups=cells.convert_column_to_array(samples[SUBJECT_COLUMN]),
        static_features=static_features,
        roles={"channels": selected_codes, "static": tuple(static_features)}
        | ({"categories": categories} if categories else {})
        | ({"window": options.window} if options.window else {}),
        are_channels_selected=True,
        origins=prediction_times,
    )
    return dataset, replace(options, events=event_codes, window=None)


def read_task_table(source: object, options: ReadOptions) -> pl.DataFrame:
    """Read a task's subjects, prediction times and optional labels from a table or its shards."""
    table = (
        load_tables(source, ReadOptions(time=PREDICTION_TIME_COLUMN))[0]
        if isinstance(source, Path) and is_collection(source)
        else load_table(source)
    ).cells
    is_parquet = (
        not isinstance(source, Path) or is_collection(source) or source.suffix.lower() == ".parquet"
    )
    label = next(iter(resolve_option_columns(options, "label", table.columns)), None)
    if missing_columns := [
        name for name in (SUBJECT_COLUMN, PREDICTION_TIME_COLUMN) if name not in table
    ]:
        raise InputError(
            f"the columns {format_items(missing_columns)} are missing; a MEDS label table requires "
            "them."
        )
    prediction_times, time_encoding = read_times(table[PREDICTION_TIME_COLUMN], ReadOptions())
    if (
        prediction_times.has_nulls()
        or table[SUBJECT_COLUMN].has_nulls()
        or not time_encoding.is_datetime
    ):
        raise InputError(
            f"expected a non-null {SUBJECT_COLUMN!r} and a date or datetime "
            f"{PREDICTION_TIME_COLUMN!r} in every row."
        )
    subjects = cells.cast_losslessly(table[SUBJECT_COLUMN])
    subjects = subjects.cast(pl.Int64) if subjects.dtype.is_numeric() else subjects
    prediction_times = (prediction_times // time_encoding.ticks_per_microsecond).cast(
        pl.Datetime("us", time_encoding.time_zone)
    )
    samples = pl.DataFrame([subjects, prediction_times.alias(PREDICTION_TIME_COLUMN)])
    label_columns = [name for name in MEDS_LABEL_COLUMNS if name in table and table[name].count()]
    if label is None and len(label_columns) > 1:
        raise InputError(
            "several label columns have values. Set `label=` to one of "
            f"{format_items(label_columns)}."
        )
    for name in [label] if label else label_columns:
        # Parquet has native nulls, so the string "NA" is a class, not a missing value.
        is_categorical = (
            name == "categorical_value" and table[name].dtype == pl.String and is_parquet
        )
        samples = samples.with_columns(
            label=(cells.cast_losslessly if is_categorical else cells.parse_class_column)(
                table[name]
            )
        )
    samples = samples.unique().sort(SUBJECT_COLUMN, PREDICTION_TIME_COLUMN)
    if (
        is_duplicate := samples.select(SUBJECT_COLUMN, PREDICTION_TIME_COLUMN).is_duplicated()
    ).any():
        subject_ids = format_items(samples[SUBJECT_COLUMN].filter(is_duplicate).unique().sort())
        raise InputError(
            f"the subjects {subject_ids} have conflicting labels at one prediction time. "
            "Keep one label per subject and prediction time."
        )
    return samples


def _iter_parquet_files(path: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, pl.DataFrame]]:
    return (
        (name, parse_parquet(read_stream(stream)))
        for name, stream in iter_streams(path)
        if pattern.search(name)
    )


def _load_events(
    path: Path, split: str | None, samples: pl.DataFrame | None
) -> tuple[pl.DataFrame, str | None]:
    """Return the events of the subjects in `split` and `samples`, and their time zone.

    The columns are subject_id, time, code, value and text. Shards are filtered one at a time.
    """
    subject_filters = [] if samples is None else [samples[SUBJECT_COLUMN]]
    if split is not None:
        splits = next(_iter_parquet_files(path, re.compile(r"subject_splits\.parquet$")), None)
        if splits is None:
            raise InputError(
                f"`split=` {split!r} requires metadata/subject_splits.parquet, which is missing. "
                "Omit `split=`."
            )
        names = splits[1]["split"].unique().sort().to_list()
        name = resolve_column(
            "split",
            split if split in names else MEDS_SPLIT_ALIASES.get(split, split),
            names,
            "split",
        )
        subject_filters.append(splits[1].filter(split=name)[SUBJECT_COLUMN])
    shards = []
    for name, shard in _iter_parquet_files(
        path, _SHARD_PATH_PATTERN if is_collection(path) else re.compile("")
    ):
        if missing_columns := [
            column for column in (SUBJECT_COLUMN, "time", "code") if column not in shard
        ]:
            raise InputError(
                f"{name} lacks the columns {format_items(missing_columns)}, which MEDS requires."
            )
        time_columns = (
            shard["time"],
            *([] if samples is None else [samples[PREDICTION_TIME_COLUMN]]),
        )
        if len({getattr(column.dtype, "time_zone", None) is None for column in time_columns}) > 1:
            raise InputError(
                f"only one of 'time' in {name} and {PREDICTION_TIME_COLUMN!r} in the label table "
                "has a time zone; expected both or neither."
            )
        # Cast through String, so that the float32 36.6 becomes the float64 36.6.
        value = (
            pl.col("numeric_value").cast(pl.String) if "numeric_value" in shard else pl.lit(None)
        )
        text = pl.col("text_value") if "text_value" in shard else pl.lit(None)
        shard = shard.filter(
            pl.col("code").is_not_null(),
            *(pl.col(SUBJECT_COLUMN).is_in(subjects.implode()) for subjects in subject_filters),
        )
        shards.append(
            shard.select(
                SUBJECT_COLUMN,
                pl.col("time").dt.epoch("us"),
                pl.col("code").cast(pl.String),
                value=value.cast(pl.Float64).fill_nan(None),
                text=clean_text(text.cast(pl.String)),
            )
        )
    if not sum(map(len, shards)):
        raise InputError("found no events of the selected subjects in data/**/*.parquet.")
    return pl.concat(shards, how="vertical_relaxed"), getattr(
        time_columns[0].dtype, "time_zone", None
    )


def _filter_subjects_with_events(
    samples: pl.DataFrame, events: pl.DataFrame, options: ReadOptions
) -> pl.DataFrame:
    has_events = samples[SUBJECT_COLUMN].is_in(events[SUBJECT_COLUMN].unique().implode())
    if options.split is None and not has_events.all():
        unmatched_subjects = samples[SUBJECT_COLUMN].filter(~has_events).unique().sort()
        emit_warning(
            f"Skipped {len(unmatched_subjects):,} subjects of the label table that have no events: "
            f"{format_items(unmatched_subjects)}."
        )
    return samples.filter(has_events)


def _find_history_rows(
    timed_events: pl.DataFrame,
    samples: pl.DataFrame,
    time_encoding: TimeEncoding,
    options: ReadOptions,
) -> tuple[Array, Array]:
    """Return (sample index, row index in `timed_events`) for each event in a sample's history."""

    def get_microseconds(keyword: str, default: float) -> float:
        duration = getattr(options, keyword)
        unit = str(time_encoding.unit)
        return (
            default
            if duration is None
            else parse_duration(unit, duration, keyword) * SECONDS_PER_UNIT[unit] * 1e6
        )

    if (horizon := max(get_microseconds("horizon", 0), -1e18)) > 0:
        raise InputError(
            f"`horizon=` {options.horizon!r} is after the prediction time, from which MEDS times "
            "are measured; expected at most 0."
        )
    ranks = (
        pl.concat(
            [
                timed_events[SUBJECT_COLUMN],
                samples[SUBJECT_COLUMN].cast(timed_events[SUBJECT_COLUMN].dtype),
            ]
        )
        .rank("dense")
        .to_numpy()
    )
    # Complex numbers sort lexicographically, here by (subject, time).
    keys = ranks[: len(timed_events)] + 1j * timed_events["time"].to_numpy()
    query_keys = ranks[len(timed_events) :] + 1j * samples[PREDICTION_TIME_COLUMN].to_numpy()
    start_indices = np.searchsorted(keys, query_keys - 1j * get_microseconds("window", 1e18))
    counts = (np.searchsorted(keys, query_keys + 1j * horizon, "right") - start_indices).clip(min=0)
    check_value_count(
        counts.sum(), 120, "The history of all prediction times", "Set a shorter `window=`."
    )
    rows, offsets = concatenate_ranges(start_indices, counts)
    return get_segment_ids(offsets), rows


def _select_codes(
    history: pl.DataFrame, categorical_codes: Names, options: ReadOptions
) -> tuple[Names, Names]:
    """Return the channel codes, and those that are events. A code without values is an event."""
    codes = (
        history.group_by("code")
        .agg(series_count=pl.col("series").n_unique(), value_count=pl.col("value").count())
        .sort("series_count", "code", descending=[True, False])
    )
    names = codes["code"].to_list()
    selected = (
        names
        if options.channels is None
        else resolve_option_columns(options, "channels", names, "code")
    )
    selected = [name for name in selected if name not in (options.exclude or ())]
    if options.channels is None and len(selected) > DEFAULT_MAX_CODES:
        emit_warning(
            f"Using the {DEFAULT_MAX_CODES} of {len(selected):,} codes that occur in the most "
            "series. To select others, set `channels=`."
        )
        selected = selected[:DEFAULT_MAX_CODES]
    if not selected:
        raise InputError(
            "no event with a selected code is at or before a prediction time. "
            "Check `channels=`, `exclude=`, `window=` and `horizon=`."
        )
    check_channel_count(len(selected), "List fewer codes in `channels=`.")
    event_codes = set(resolve_option_columns(options, "events", names, "code"))
    if "channels" not in options.inherited:
        event_codes |= set(codes.filter(value_count=0)["code"]) - set(categorical_codes)
    return tuple(sorted(selected)), tuple(sorted(event_codes.intersection(selected)))
