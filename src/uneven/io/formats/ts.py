"""Reader of the `.ts` format of the UEA and UCR archives, aeon and sktime."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.arrays import make_default_channel_names
from uneven.data.observations import Observations
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.sources import decode_text, read_single_file
from uneven.io.parsing.times.timestamps import read_times
from uneven.io.raw_dataset import RawDataset

# Colons separate channels, except inside parentheses, where they are part of a timestamp.
_BRACKETED_CHANNEL_PATTERN = re.compile(r"((?:\([^()]*\)|[^():])*):")


def is_ts(name: str, content: bytes) -> bool:
    return name.lower().endswith(".ts")


def read_ts(path: Path, options: ReadOptions) -> RawDataset:
    header, data_lines = _split_header_and_data(decode_text(read_single_file(path)[1]))
    has_times = header.get("timestamps") == ["true"]
    has_label = ["true"] in (header.get(tag, [])[:1] for tag in ("classlabel", "targetlabel"))
    rows = [
        _BRACKETED_CHANNEL_PATTERN.findall(line + ":") if has_times else line.split(":")
        for line in data_lines.values()
    ]
    if not has_label and all(len(row) > 1 and not row[-1].strip() for row in rows):
        rows = [row[:-1] for row in rows]  # aeon and sktime end every channel with a colon
    line_numbers = np.array(list(data_lines))
    declared_text = "".join(header.get("dimensions", header.get("dimension", [])))
    channel_count = int(declared_text) if declared_text.isdecimal() else len(rows[0]) - has_label
    channel_counts = np.array([len(row) - has_label for row in rows])
    _check_lines(
        (channel_counts != channel_count) | (channel_counts < 1),
        line_numbers,
        f"does not have the expected {max(channel_count, 1)} channels" + has_label * " and a label",
    )
    labels = (
        _parse_labels([row.pop().strip() for row in rows], header, line_numbers)
        if has_label
        else None
    )

    fields = pl.Series("point", [text.strip() or None for row in rows for text in row], pl.String)
    points = fields.str.extract_all(r"\([^()]*\)|[^,\s]+") if has_times else fields.str.split(",")
    point_counts = points.list.len().fill_null(0).to_numpy().astype(np.int64)
    if header.get("equallength") == ["true"] and not has_times:
        series_lengths = point_counts.reshape(-1, channel_count).max(axis=1)
        _check_lines(
            (point_counts.reshape(-1, channel_count) != series_lengths[0]).any(axis=1),
            line_numbers,
            f"has a channel whose length is not {series_lengths[0]}, the length of the first "
            "series, "
            "although @equalLength is true",
        )
    series_indices, channels = np.divmod(
        np.repeat(np.arange(len(fields)), point_counts), channel_count
    )
    value_texts = points.filter(point_counts > 0).explode().str.strip_chars()
    if has_times:
        time_texts, value_texts = value_texts.str.extract_groups(
            r"^\(\s*(.*?)\s*,\s*([^,]*?)\s*\)$"
        ).struct.unnest()
        parsed_times, time_encoding = read_times(time_texts.alias("time"), options)
        _check_lines(
            parsed_times.is_null().to_numpy(),
            line_numbers[series_indices],
            "has a point that is not (time,value)",
        )
        times = parsed_times.to_numpy()
    else:
        time_encoding, times = (
            None,
            np.arange(len(value_texts), dtype=float)
            - np.repeat(np.cumsum(point_counts) - point_counts, point_counts),
        )
    values, is_unparsed = cells.try_parse_numbers(value_texts, ".", options.missing)
    _check_lines(
        is_unparsed.to_numpy(),
        line_numbers[series_indices],
        "has a value that is not a number or '?'",
    )
    label_type = options.label_type
    if has_label and label_type is None:
        label_type = "number" if header.get("targetlabel") == ["true"] else "class"
    return RawDataset(
        ids=np.arange(len(rows)),
        channels=make_default_channel_names(channel_count),
        observations=Observations(
            series_indices, times, channels.astype(np.int32), values.to_numpy()
        ),
        time_encoding=time_encoding,
        labels=labels,
        roles={} if label_type is None else {"label_type": label_type},
        has_ids=False,
    )


def _split_header_and_data(text: str) -> tuple[dict[str, list[str]], dict[int, str]]:
    """Return {tag: lower-case words} for the header, and {line number: text} for the data lines."""
    header: dict[str, list[str]] = {}
    data_lines: dict[int, str] = {}
    for line_number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        if not line or line.startswith(("#", "%")):
            continue
        if "data" in header:
            data_lines[line_number] = line
        elif line.startswith("@") and (words := line[1:].lower().split()):
            header[words[0]] = words[1:]
    if not data_lines:
        raise InputError(
            "found no series; a .ts file must have an @data line followed by one series per line."
        )
    return header, data_lines


def _parse_labels(fields: list[str], header: dict[str, list[str]], line_numbers: Array) -> Array:
    column = pl.Series(fields)
    labels = cells.parse_class_column(column)
    if classes := header.get("classlabel", [])[1:]:
        # The header separates classes by spaces, and a class name may itself contain spaces.
        declared_text = f" {' '.join(classes)} "
        listed_labels = [
            text for text in {*fields} if f" {' '.join(text.lower().split())} " in declared_text
        ]
        is_listed = column.is_in(listed_labels)
        _check_lines(
            (~is_listed & labels.is_not_null()).to_numpy(),
            line_numbers,
            "ends with a label that @classLabel does not list",
        )
        labels = cells.cast_losslessly(column.set(~is_listed, None))
    elif header.get("targetlabel") == ["true"]:
        labels, is_unparsed = cells.try_parse_numbers(pl.Series(fields), ".")
        _check_lines(
            is_unparsed.to_numpy(), line_numbers, "ends with a target that is not a number"
        )
    return cells.convert_column_to_array(labels)


def _check_lines(is_invalid: Array, line_numbers: Array, problem: str) -> None:
    if is_invalid.any():
        raise InputError(
            f"line {line_numbers[is_invalid.argmax()]} {problem}. The file may be corrupt or "
            "truncated."
        )
