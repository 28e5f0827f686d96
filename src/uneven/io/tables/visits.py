"""Reshape a table with one column per visit into one with a row per visit."""

import re

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.io.parsing.loading import LoadedTable

VISIT_COLUMN = "(visit)"


def unpivot_visit_columns(table: LoadedTable, pattern: str) -> tuple[LoadedTable, int]:
    """Return the table with each row repeated for every visit, and the number of visits."""
    columns = _match_visit_columns(table.cells.columns, pattern)
    visits = list(dict.fromkeys(visit for _, visit in columns))
    channels = list(dict.fromkeys(channel for channel, _ in columns))
    constant_cells = table.cells.drop(columns.values())
    if collisions := [name for name in channels if name in constant_cells]:
        raise InputError(
            f"`column_pattern=` gives the channels {format_items(collisions)}, which are also "
            "columns. Rename those columns."
        )
    row_count = len(table.cells)
    source_rows = np.arange(row_count).repeat(len(visits))
    visit_indices = np.tile(np.arange(len(visits)), row_count)
    order = visit_indices * row_count + source_rows

    def stack_visits(channel: str) -> pl.Series:
        parts = [
            table.cells[columns[channel, visit]]
            if (channel, visit) in columns
            else pl.repeat(None, row_count, eager=True)
            for visit in visits
        ]
        frames = (
            (part.cast(pl.String) if isinstance(part.dtype, pl.Categorical) else part).to_frame(
                channel
            )
            for part in parts
        )
        return pl.concat(frames, how="vertical_relaxed").to_series().gather(order)

    cells = pl.DataFrame(
        [
            *(column.gather(source_rows) for column in constant_cells),
            pl.Series(VISIT_COLUMN, visits).gather(visit_indices),
            *map(stack_visits, channels),
        ]
    )
    return table._replace(cells=cells, row_numbers=table.row_numbers.gather(source_rows)), len(
        visits
    )


def _match_visit_columns(names: list[str], pattern: str) -> dict[tuple[str, str], str]:
    """Return the column of each (channel, visit)."""
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.PatternError as error:
        raise InputError(
            f"`column_pattern=` {pattern!r} is not a regular expression: {error}."
        ) from error
    if "time" not in expression.groupindex:
        raise InputError(f"`column_pattern=` {pattern!r} lacks the group (?P<time>...).")
    columns: dict[tuple[str, str], str] = {}
    spellings: dict[str, str] = {}
    for name in names:
        if not (match := expression.fullmatch(name)) or not match["time"]:
            continue
        remainder = name[: match.start("time")] + name[match.end("time") :]
        channel = (match.groupdict().get("channel") or remainder).strip("_-. ") or "value"
        key = spellings.setdefault(channel.casefold(), channel), match["time"]
        if key in columns:
            raise InputError(
                f"`column_pattern=` gives the columns {format_items([columns[key], name])} the "
                "same channel and time; expected one column for each."
            )
        columns[key] = name
    if not columns:
        raise InputError(
            f"`column_pattern=` {pattern!r} matches no whole column name among "
            f"{format_items(names, 20)}."
        )
    return columns
