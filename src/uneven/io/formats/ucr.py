"""Reader of the UCR archive's `.tsv` files: one univariate series per row, after its label."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError
from uneven.core.memory import check_available_memory
from uneven.data.arrays import make_default_channel_names
from uneven.data.observations import Observations
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.sources import decode_text, read_single_file
from uneven.io.raw_dataset import RawDataset

_FILE_NAME_PATTERN = re.compile(r"(?i)_(train|test)\.tsv$")
_NUMERIC_ROW_PATTERN = re.compile(
    rb"(\xef\xbb\xbf)?\s*[-+\d.eE]+\t([-+\d.eE\t ]|NaN|nan)+([\r\n]|Na?$|na?$|$)"
)


def is_ucr(name: str, content: bytes) -> bool:
    return bool(_FILE_NAME_PATTERN.search(name) and _NUMERIC_ROW_PATTERN.match(content))


def read_ucr(path: Path, options: ReadOptions) -> RawDataset:
    text = decode_text(read_single_file(path)[1])
    check_available_memory(12.0 * len(text), "this file", "Split it.")
    lines = pl.Series("value", re.split(r"\r\n?|\n", text)).str.strip_chars(" ")
    is_data_line = lines.str.contains(r"\S")
    line_numbers, lines = is_data_line.arg_true() + 1, lines.filter(is_data_line)
    # Earlier editions of the archive separate values with commas or spaces.
    rows = (lines if "\t" in text else lines.str.replace_all(" *, *| +", "\t")).str.split("\t")
    widths = rows.list.len()
    if rows.is_empty() or widths[0] < 2:
        raise InputError("found no series; expected a label and tab-separated values in each line.")
    for index in (widths != widths[0]).arg_true().head(1):
        raise InputError(
            f"line {line_numbers[index]} has {widths[index] - 1} values; expected {widths[0] - 1}, "
            "as in the first line. Pad shorter series with NaN, or check whether the file is "
            "truncated."
        )
    value_texts = rows.list.slice(1).explode().str.strip_chars()
    numbers, is_unparsed = cells.try_parse_numbers(
        value_texts, options.explicit_decimal or ".", options.missing
    )
    for index in is_unparsed.arg_true().head(1):
        raise InputError(
            f"{value_texts[index][:60]!r} in line {line_numbers[index // (widths[0] - 1)]} is not "
            "a number; expected a label and numbers in each line, without a header."
        )
    values = numbers.to_numpy().reshape(len(rows), -1)
    # Trailing NaNs are padding. Other NaNs are missing values, and keep their time steps.
    is_within_series = np.logical_or.accumulate(~np.isnan(values[:, ::-1]), axis=1)[:, ::-1]
    series_indices, steps = np.nonzero(is_within_series)
    return RawDataset(
        ids=np.arange(len(rows)),
        channels=make_default_channel_names(1),
        observations=Observations(
            series_indices,
            steps.astype(float),
            np.zeros(len(steps), np.int32),
            values[is_within_series],
        ),
        time_encoding=None,
        labels=cells.convert_column_to_array(_parse_labels(rows.list.first())),
        roles={"label_type": options.label_type or "class"},
        has_ids=False,
    )


def _parse_labels(fields: pl.Series) -> pl.Series:
    """Parse the labels. Some files write the class 1 as 1.0000000e+00."""
    labels = cells.parse_class_column(fields.str.strip_chars().replace("", None))
    numbers = labels.cast(pl.Float64, strict=False)
    if labels.dtype.is_integer() or numbers.count() < labels.count():
        return labels
    is_integer = (numbers % 1 == 0) & (numbers.abs() <= 2**53)
    return numbers.cast(pl.Int64) if is_integer.all() else numbers
