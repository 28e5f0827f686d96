"""Convert visit names to times with `time_map=`."""

import re
from collections.abc import Mapping
from decimal import Decimal
from unicodedata import normalize

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.data.time_units import get_duration_unit, parse_duration, parse_time_unit
from uneven.io.parsing.cells import NULL_TOKENS, argsort_natural

_MAX_LISTED_NAMES = 100


def map_visit_times(
    column: pl.Series, time_map: Mapping[str, float | str], time_unit: str | None
) -> tuple[pl.Series, str | None]:
    """Return the times, and their unit: `time_unit`, or that of the first duration string."""
    try:
        unit = time_unit or next(filter(None, map(get_duration_unit, time_map.values())), None)
        unit = unit and parse_time_unit(unit)
    except InputError as error:
        raise InputError(f"`time_map=`: {error}") from None
    time_by_key: dict[str | Decimal, float] = {}
    for name, duration in time_map.items():
        time = parse_duration(unit, duration, "time_map")
        if time_by_key.setdefault(_normalize_visit_name(name), time) != time:
            raise InputError(
                f"`time_map=` has two times for {name!r}; expected names that differ in more than "
                "case and spaces."
            )
    text = column.cast(pl.String)
    names = text.unique().drop_nulls()
    names = names.gather(argsort_natural(names))
    times = pl.Series(
        [time_by_key.get(_normalize_visit_name(name)) for name in names], dtype=pl.Float64
    )
    is_unmapped = times.is_null() & ~names.str.to_lowercase().is_in(NULL_TOKENS)
    if is_unmapped.any():
        unmapped_names = format_items(names.filter(is_unmapped), _MAX_LISTED_NAMES)
        raise InputError(
            f"`time_map=` has no time for {unmapped_names} in column {column.name!r}. Add them, "
            "or select rows with `where=`."
        )
    return text.replace_strict(names, times, default=None, return_dtype=pl.Float64), unit


def _normalize_visit_name(name: str) -> str | Decimal:
    key = normalize("NFKC", name).strip().casefold()
    return Decimal(key) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", key) else key
