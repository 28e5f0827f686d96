"""Read a table of channel codes and their names."""

import re
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.io.exports.table import TableEntry
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.columns import match_column, normalize_name, resolve_column
from uneven.io.parsing.loading import load_table
from uneven.io.parsing.opening import open_source

_NAME_COLUMN_PATTERN = r".*(name|label|description|title)"


def resolve_channel_names(options: ReadOptions) -> ReadOptions:
    """Return `options` with a `channel_names` that is a table replaced by its mapping."""
    if options.channel_names is None or isinstance(options.channel_names, Mapping):
        return options
    entry = TableEntry.from_source(options.channel_names, "`channel_names=` table")
    own_options = ReadOptions(**entry.fields)
    with open_source(entry.source, entry.frame_name) as source:
        frame = load_table(source, replace(own_options, channel=None, channels=None)).cells
        code_column = (
            resolve_column("id", own_options.id[0], frame.columns)
            if own_options.id
            else match_column(options.channel or "", frame.columns)
            or _infer_code_column(frame.columns)
        )
        first, *others = _find_name_columns(
            [name for name in frame.columns if name != code_column], own_options
        )
        name = pl.col(first).cast(pl.String)
        if others:
            details = pl.concat_str(others, separator=", ", ignore_nulls=True)
            name = pl.when(details == "").then(name).otherwise(pl.format("{} ({})", name, details))
        pairs = frame.select(code=cells.format_as_text(frame[code_column]), name=name)
        pairs = pairs.drop_nulls().unique(maintain_order=True)
        if len(
            repeated := pairs["code"]
            .filter(pairs["code"].is_duplicated())
            .unique(maintain_order=True)
        ):
            raise InputError(
                f"the codes {format_items(repeated)} in column {code_column!r} have several names; "
                "expected one name per code."
            )
    return replace(options, channel_names=dict(pairs.iter_rows()))


def _infer_code_column(columns: list[str]) -> str:
    """Return the first column with the name of a code, or else the first that has a name."""
    named = [name for name in columns if not name.startswith("Unnamed: ")] or columns
    return next(
        (
            name
            for name in named
            if re.search(r"(?i)(id|code)$", name) and "row" not in name.lower()
        ),
        named[0],
    )


def _find_name_columns(columns: list[str], options: ReadOptions) -> list[str]:
    if named := options.channels or (options.channel and [options.channel]):
        return [resolve_column("channel", name, columns) for name in named]
    candidates = [
        name for name in columns if re.fullmatch(_NAME_COLUMN_PATTERN, normalize_name(name))
    ]
    if len(candidates := candidates or columns) != 1:
        raise InputError(
            "cannot infer the column of channel names. Pass the table as a `Table`, with "
            f"'channel' set to one of {format_items(candidates, 20)}."
        )
    return candidates
