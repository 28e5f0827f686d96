"""Numbers and names as the report prints them."""

import re
from collections.abc import Sequence

import numpy as np

from uneven.data.time_units import get_conversion_factor
from uneven.evaluation.results import format_metric_name

UNDEFINED, WITHHELD = "–", "*"
_UNIT_NAMES = {"min": "minute", "h": "hour", "d": "day", "mo": "month", "y": "year"}
_METRIC_WORDS = {name: name.upper() for name in ("auc", "auroc", "auprc", "mae", "rmse")} | {
    "ppv": "PPV",
    "npv": "NPV",
    "r2": "R²",
    "brier": "Brier",
    "uno": "Uno's",
    "c": "C",
}


def format_value(value: float) -> str:
    """Format to three significant digits, or as a whole number from 100."""
    if not np.isfinite(value):
        return UNDEFINED
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e15 else f"{value:z.3g}"


def format_percent(fraction: float, min_decimals: int = 0) -> str:
    """Add decimals near 0% and 100%, so that only those fractions print as them."""
    if not np.isfinite(fraction):
        return UNDEFINED
    margin = min(fraction, 1 - fraction)
    decimals = 0 if margin <= 0 else max(min_decimals, int(np.ceil(-np.log10(margin) - 1e-9)) - 1)
    return f"{fraction:.{decimals}%}"


def format_count_with_percent(count: int, total: int) -> str:
    return f"{count:,} ({format_percent(count / total, 1)})" if total else "0"


def format_time(time: float, unit: str | None) -> str:
    """Spell out the unit, and give a whole number of years as years."""
    if unit is None:
        return f"time {time:,.10g}"
    if (years := round(time * get_conversion_factor(unit, "y"), 9)) and years.is_integer():
        time, unit = years, "y"
    if unit not in _UNIT_NAMES:
        return f"{time:,.10g} {unit}"
    return f"{time:,.10g} {_UNIT_NAMES[unit]}" + "s" * (time != 1)


def format_metric_title(name: str, time_unit: str | None = None) -> str:
    """`time_unit` is that of the times in names such as "auc_at_365" and "auroc_until_12"."""
    if time_unit and (match := re.fullmatch(r"([^/]+_(?:at|until|to|after))_([-+.e\d]+)", name)):
        is_period = not match[1].endswith("_at")
        end = f"{match[2]} {time_unit}" if is_period else format_time(float(match[2]), time_unit)
        return f"{format_metric_title(match[1])} {end}"
    metric, separator, target = format_metric_name(name).partition("/")
    words = (_METRIC_WORDS.get(word, word) for word in metric.split(" "))
    return capitalize_first(" ".join(words)) + separator + target


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
