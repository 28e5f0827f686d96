"""Time units, and durations such as "90min"."""

import re
from datetime import timedelta

import numpy as np

from uneven.core.exceptions import InputError, check_positive, format_items
from uneven.core.types import Array

SECONDS_PER_UNIT = {
    "ns": 1e-9,
    "us": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "min": 60,
    "h": 3600,
    "d": 86400,
    "w": 604800,
    "mo": 2629800,  # a twelfth of a year
    "y": 31557600,  # 365.25 days
}
_UNIT_ALIASES = {
    "nanosecond": "ns", "microsecond": "us", "millisecond": "ms", "second": "s", "sec": "s",
    "minute": "min", "m": "min", "hour": "h", "hr": "h", "day": "d", "week": "w",
    "month": "mo", "mo": "mo", "year": "y", "yr": "y",
}  # fmt: skip
_DURATION_PATTERN = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-zA-Z]*)\s*")
_UNBOUNDED_KEYWORDS = ("horizon", "start")  # These accept "inf" and "-inf".


def parse_time_unit(text: str) -> str:
    name = str(text).strip().lower()
    unit = name if name in SECONDS_PER_UNIT else _UNIT_ALIASES.get(name.removesuffix("s"))
    if unit is None:
        raise InputError(
            f"{text!r} is not a time unit; expected one of {format_items(SECONDS_PER_UNIT)}."
        )
    return unit


def get_conversion_factor(source_unit: str | None, target_unit: str | None) -> float:
    """Return the factor that converts `source_unit` to `target_unit`; 1 if either is None."""
    return (
        SECONDS_PER_UNIT[source_unit] / SECONDS_PER_UNIT[target_unit]
        if source_unit and target_unit
        else 1.0
    )


def parse_duration(unit: str | None, duration: float | str | timedelta, keyword: str) -> float:
    """Return `duration` in `unit`, which a plain number already is. Errors name `keyword`."""
    if isinstance(duration, timedelta):
        duration = f"{duration.total_seconds()}s"
    if keyword in _UNBOUNDED_KEYWORDS and re.fullmatch(r"(?i)\s*[-+]?inf\s*", str(duration)):
        return float(duration)
    if (match := _DURATION_PATTERN.fullmatch(str(duration))) is None:
        raise InputError(
            f"`{keyword}=` must be a number or a duration like '2h', not {duration!r}."
        )
    if not match[2]:
        return float(match[1])
    if unit is None:
        raise InputError(
            f"`{keyword}=` is {duration!r}, but the times have no unit. "
            "Pass a number, or read the series with `time_unit=`."
        )
    return float(match[1]) * SECONDS_PER_UNIT[parse_time_unit(match[2])] / SECONDS_PER_UNIT[unit]


def get_duration_unit(duration: float | str) -> str | None:
    """Return the unit of a duration such as "3mo", or None if it has none."""
    match = _DURATION_PATTERN.fullmatch(str(duration))
    return parse_time_unit(match[2]) if match and match[2] else None


def parse_bin_width(unit: str | None, every: float | str) -> float:
    """Return the `every=` argument as a positive number in `unit`."""
    width = parse_duration(unit, every, "every")
    check_positive("every", width)
    return width


def compute_bin_indices(times: Array, width: float) -> Array:
    """Return floor(times / width), with a tolerance so that 0.3 / 0.1 is in bin 3."""
    indices: Array = np.floor(times / width + 1e-9)
    return indices
