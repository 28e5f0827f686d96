"""`InputError` and parameter validation.

Messages write a keyword as `name=`, which the command line rewrites to --name.
"""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real


class InputError(ValueError):
    """Raised for invalid input. The message names the parameter, column or file, and the remedy.

    Examples
    --------
    >>> try:
    ...     uneven.SeriesSet.from_arrays([])
    ... except uneven.InputError:
    ...     print("invalid")
    invalid
    """


class EmptyTableError(InputError):
    """Raised for a table without usable rows, which is tolerated beside other tables."""


class NoSelectedRowsError(EmptyTableError):
    """Raised for a table in which `where=` selects none of its `row_count` rows."""

    row_count = 0


def format_items(items: Iterable[object], max_count: int = 8) -> str:
    """Return the first `max_count` items, quoted and comma-separated, for a message."""
    names = [repr(str(item)[:60]) for item in items]
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + suffix


def _check_parameter(name: str, value: object, is_valid: bool, expected: str) -> None:
    if not is_valid:
        raise InputError(f"`{name}=` must be {expected}, not {value!r}.")


def _convert_to_float(value: object) -> float:
    """Return NaN, which fails every range check, if `value` is not a real number."""
    return float(value) if isinstance(value, Real) else math.nan


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"`{name}=` must be one of {format_items(choices, 40)}, not {value!r}.")


def check_integer(name: str, value: object, least: int = 1) -> None:
    _check_parameter(
        name,
        value,
        not isinstance(value, bool) and isinstance(value, Integral) and int(value) >= least,
        f"an integer of at least {least}",
    )


def check_scale(name: str, value: object) -> None:
    """Check that `value` can be squared or inverted without overflow."""
    _check_parameter(
        name,
        value,
        not isinstance(value, bool) and 1e-100 <= _convert_to_float(value) <= 1e100,
        "a number from 1e-100 to 1e100",
    )


def check_fraction(name: str, value: object, maximum: float = 1) -> None:
    _check_parameter(
        name, value, 0 <= _convert_to_float(value) <= maximum, f"a number from 0 to {maximum}"
    )


def check_holdout_fraction(name: str, value: object) -> None:
    check_fraction(name, value, maximum=0.5)


def check_non_negative(name: str, value: object) -> None:
    _check_parameter(
        name, value, 0 <= _convert_to_float(value) < math.inf, "a finite number of at least 0"
    )


def check_positive(name: str, value: object) -> None:
    _check_parameter(
        name, value, 0 < _convert_to_float(value) < math.inf, "a finite positive number"
    )
