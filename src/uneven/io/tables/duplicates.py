"""Suggest the keywords that would tell apart rows with the same series, time and channel."""

from collections.abc import Sequence

import polars as pl

from uneven.core.exceptions import format_items
from uneven.io.parsing import cells

MIN_RESOLVED_FRACTION = 0.9  # of the duplicates, by a column that distinguishes them


def suggest_distinguishing_keywords(
    frame: pl.DataFrame, keys: Sequence[str], value: str | None
) -> str | None:
    """Return a sentence on the columns that make `keys` unique; `value` is None in a wide table."""
    duplicate_count = len(frame) - frame.n_unique(keys)
    columns = [
        name
        for name in frame.columns
        if name not in (*keys, value)
        and len(frame) - frame.n_unique([*keys, name])
        <= (1 - MIN_RESOLVED_FRACTION) * duplicate_count
    ]
    measurements = [name for name in columns if _is_measurement(frame[name])]
    columns = sorted({*columns} - {*measurements}, key=lambda name: (frame[name].n_unique(), name))
    if not (duplicate_count and columns):
        return None
    if value is None and measurements:
        return (
            f"If the column {columns[0]!r} says which quantity a row holds, set `channel=` to it "
            f"and `value=` to one of {format_items(measurements)}; otherwise add one of "
            f"{format_items(columns)} to `id=`."
        )
    return (
        f"Columns {format_items(columns)} would distinguish them: add one to `id=`, or set "
        "`channel=` to it."
    )


def _is_measurement(column: pl.Series) -> bool:
    """Return whether `column` has fractions, or differs in most rows: it is then no id."""
    numbers = cells.format_as_text(column).str.replace(",", ".").cast(pl.Float64, strict=False)
    return 2 * numbers.count() > column.count() and (
        (numbers % 1 != 0).any() or numbers.n_unique() > max(2, len(numbers) / 2)
    )
