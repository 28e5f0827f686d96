"""Reader of the UCI EEG database: one file of "trial channel sample microvolts" rows per trial."""

import re
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.parallel import map_in_threads
from uneven.core.types import Array
from uneven.data.observations import Observations
from uneven.io.options import ReadOptions
from uneven.io.parsing.sources import NamedContent, iter_file_contents
from uneven.io.parsing.times.timestamps import convert_seconds_to_unit
from uneven.io.raw_dataset import RawDataset

SAMPLES_PER_SECOND = 256
_TRIAL_SCHEMA = {"trial": pl.Int32, "channel": pl.String, "sample": pl.UInt16, "value": pl.Float64}
_FIRST_LINE_PATTERN = re.compile(rb"# (co\d[ac]\d+)\.rd")


def is_eeg_trial(name: str, content: bytes) -> bool:
    return _FIRST_LINE_PATTERN.match(content) is not None


class _Trial(NamedTuple):
    name: str
    subject: str
    channels: list[str]  # one name per run of consecutive rows
    run_lengths: Array
    sample_indices: Array
    values: Array


def read_eeg(path: Path, options: ReadOptions) -> RawDataset:
    """Read one series per trial, grouped by subject and labelled 1 (alcoholic) or 0 (control)."""
    trials = sorted(
        filter(None, map_in_threads(_parse_trial, iter_file_contents(path))),
        key=lambda trial: trial.name,
    )
    if not trials:
        raise InputError(
            "found no UCI EEG trial; expected a first line such as '# co2a0000364.rd'."
        )
    if duplicates := {
        trial.name for trial, next_trial in pairwise(trials) if trial.name == next_trial.name
    }:
        raise InputError(
            f"the trials {format_items(duplicates)} occur more than once. Read one data set at a "
            "time."
        )
    channels = sorted({name for trial in trials for name in trial.channels})
    index_by_channel = {name: index for index, name in enumerate(channels)}

    def sort_by_time(trial: _Trial) -> tuple[Array, Array, Array]:
        # Sorting each trial separately is much faster than one global sort.
        channel_indices = np.repeat(
            np.array([index_by_channel[name] for name in trial.channels], np.int32),
            trial.run_lengths,
        )
        order = np.lexsort((channel_indices.astype(np.uint16), trial.sample_indices))
        return trial.sample_indices[order], channel_indices[order], trial.values[order]

    sample_indices, channel_indices, values = map(
        np.concatenate, zip(*map_in_threads(sort_by_time, trials), strict=True)
    )
    series_indices = np.repeat(
        np.arange(len(trials), dtype=np.int32), [len(trial.values) for trial in trials]
    )
    times, time_encoding = convert_seconds_to_unit(
        pl.Series(sample_indices) / SAMPLES_PER_SECOND, options.time_unit or "s"
    )
    return RawDataset(
        ids=np.array([trial.name for trial in trials]),
        channels=tuple(channels),
        observations=Observations(series_indices, times.to_numpy(), channel_indices, values),
        time_encoding=time_encoding,
        labels=np.array([int(trial.subject[3] == "a") for trial in trials]),
        groups=np.array([trial.subject for trial in trials]),
    )


def _parse_trial(file: NamedContent) -> _Trial | None:
    name, content = file
    if (first_line := _FIRST_LINE_PATTERN.match(content)) is None:
        return None
    try:
        rows = pl.read_csv(
            content,
            has_header=False,
            separator=" ",
            comment_prefix="#",
            schema=_TRIAL_SCHEMA,
            raise_if_empty=False,
        ).drop_nulls("trial")
    except pl.exceptions.PolarsError:
        rows = None
    if rows is None or any(column.has_nulls() for column in rows):
        raise InputError(
            f"{name} has a malformed line; expected 'trial channel sample value'. "
            "Download the file again."
        )
    run_lengths, channels = rows["channel"].rle().struct.unnest()
    arrays = (column.to_numpy() for column in (run_lengths, rows["sample"], rows["value"]))
    return _Trial(PurePosixPath(name).name, first_line[1].decode(), channels.to_list(), *arrays)
