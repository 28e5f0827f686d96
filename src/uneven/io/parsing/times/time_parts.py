"""Combine the columns that `time=` lists: a date or its fields, and a time of day or its fields."""

import calendar
import re
from collections.abc import Mapping

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import is_text, mask_null_tokens, try_parse_numbers
from uneven.io.parsing.columns import normalize_name
from uneven.io.parsing.times.date_time_columns import (
    combine_date_and_time,
    format_times_of_day,
    has_clock_text,
    is_date_column,
)
from uneven.io.parsing.times.time_formats import format_clock_text

CALENDAR_FIELDS = ("year", "month", "day", "hour", "minute", "second")
_SECONDS_PER_FIELD = {"hour": 3600, "minute": 60, "second": 1}
_FIELD_NAME_PATTERNS = {
    "year": "year|yr|yyyy",
    "month": "month|mon|mo",
    "day": "day|dy|dd|dayofmonth",
    "day of year": "doy|dayofyear|yday|jday|julianday",
    "hour": "hours?|hr|hh",
    "minute": "minutes?|min",
    "second": "seconds?|sec|ss",
}
_FIELD_RANGES = {
    "year": (1000, 9999),
    "month": (1, 12),
    "day": (1, 31),
    "day of year": (1, 366),
    "hour": (0, 24),
    "minute": (0, 59),
    "second": (0, 60),
}
_MONTH_NUMBERS = {"sept": "9"} | {
    name: str(month.value)
    for month in calendar.Month
    for name in (month.name.lower(), month.name[:3].lower())
}


def get_field_by_name(name: str) -> str | None:
    """Return the calendar field that the column `name` denotes, such as "year", or None."""
    return next(
        (
            field
            for field, pattern in _FIELD_NAME_PATTERNS.items()
            if re.fullmatch(pattern, normalize_name(name))
        ),
        None,
    )


def is_in_field_range(column: pl.Series, field: str) -> pl.Series:
    """Return whether each cell is a valid value of `field`; null where the cell is missing."""
    return _is_valid_field(column, _parse_field(column, field, "."), field, True)


def combine_time_parts(parts: pl.DataFrame, options: ReadOptions) -> pl.Series:
    """Return one time column for `read_times`, null in the rows that have an empty part."""
    names = _assign_fields(parts)
    parts = parts.select(pl.when(pl.all_horizontal(pl.all().is_not_null())).then(pl.all()))
    columns = {field: parts[name] for field, name in names.items()}
    has_year = "year" in columns
    numbers = {
        field: _parse_field(column, field, options.explicit_decimal)
        for field, column in columns.items()
        if field in _FIELD_RANGES and (has_year or field != "day")
    }
    clock_fields = [field for field in _SECONDS_PER_FIELD if field in numbers]
    for field, values in numbers.items():
        is_valid = _is_valid_field(columns[field], values, field, field in clock_fields[-1:])
        low, high = _FIELD_RANGES[field]
        _check_rows(parts, ~is_valid, f"the {field} must be an integer from {low} to {high}")
    seconds = pl.zeros(len(parts), pl.Float64, eager=True)
    for field in clock_fields:
        seconds += numbers[field] * _SECONDS_PER_FIELD[field]
    _check_rows(parts, seconds > 86_400, "the time of day must be at most 24:00")
    dates = _build_dates(parts, numbers) if has_year else columns.get("date", columns.get("day"))
    duration = (1e6 * seconds).round().cast(pl.Int64).cast(pl.Duration("us"))
    if dates is None:
        return duration
    if dates.dtype.is_float():
        _check_rows(parts, dates % 1 != 0, "the date or day number must be an integer")
    if "time of day" in columns:
        times_of_day = format_times_of_day(columns["time of day"], options)
    elif has_year:
        return dates.cast(pl.Datetime("us")) + duration
    else:
        times_of_day = format_clock_text(seconds)
    return combine_date_and_time(dates, times_of_day, options.time_format)


def _assign_fields(parts: pl.DataFrame) -> dict[str, str]:
    """Return the column of each field: by content or name where evident, otherwise by order."""
    evident_fields = {column.name: _infer_field(column) for column in parts}
    fields = {field: name for name, field in evident_fields.items() if field}
    unassigned_names = [name for name, field in evident_fields.items() if not field]
    if "date" in fields or (
        not {"year", "month", "day of year"} & {*fields}
        and not any(is_in_field_range(parts[name], "year").all() for name in unassigned_names[:1])
    ):
        # There is no year, so the time starts with a date or a day number.
        has_clock_column = parts.width == 2 and "hour" not in fields
        order = ["date", *(["time of day"] if has_clock_column else _SECONDS_PER_FIELD)]
        order = order["day" in fields :]
    else:
        order = [
            *(("year", "day of year") if "day of year" in fields else CALENDAR_FIELDS[:3]),
            *_SECONDS_PER_FIELD,
        ]
    fields |= dict(
        zip((field for field in order if field not in fields), unassigned_names, strict=False)
    )
    if {"year", "day"} <= {*fields} and not {"month", "day of year"} & {*fields}:
        fields["day of year"] = fields.pop("day")
    if len(fields) < max(parts.width, 2) or not _is_complete(fields):
        raise InputError(
            f"`time=` lists {format_items(parts.columns)}; expected a date or a day number and a "
            "time of day, or the first of year, month, day, hour, minute and second."
        )
    return fields


def _is_complete(fields: Mapping[str, str]) -> bool:
    """Return whether `fields` determine a time, with no gap between them."""
    clock_fields = {*fields} & {"time of day", *_SECONDS_PER_FIELD}
    date_fields = {*fields} - clock_fields
    if not clock_fields and date_fields == {"year", "month"}:
        return True
    if not date_fields:
        return clock_fields in ({"hour", "minute"}, {"minute", "second"}, {*_SECONDS_PER_FIELD})
    return date_fields in ({"date"}, {"day"}, {"year", "day of year"}, {*CALENDAR_FIELDS[:3]}) and (
        clock_fields in ({"time of day"}, {*CALENDAR_FIELDS[3 : 3 + len(clock_fields)]})
    )


def _infer_field(column: pl.Series) -> str | None:
    name = normalize_name(column.name)
    if has_clock_text(column, allow_points=False):
        return "time of day"
    if "date" not in name and re.search("time$|^hour$", name) and has_clock_text(column):
        return "time of day"
    field = get_field_by_name(column.name)
    may_hold_dates = field == "day" and not is_in_field_range(column, "day of year").any()
    if column.dtype in (pl.Date, pl.Datetime) or (may_hold_dates and is_date_column(column)):
        return "date"
    if field or "date" in name:
        return field or "date"
    if name.endswith("time") or name in ("hhmm", "hhmmss"):
        return "time of day"
    # 21.03.24 could be a date or a time of day, so the order decides.
    return "date" if is_date_column(column) and not has_clock_text(column) else None


def _parse_field(column: pl.Series, field: str, decimal: str | None) -> pl.Series:
    if column.dtype.is_temporal():
        column = column.cast(pl.String)
    if field == "month" and is_text(column):
        names = column.cast(pl.String).str.to_lowercase().str.replace(r"(\w)\.$", "$1")
        column = names.replace(_MONTH_NUMBERS)
    return try_parse_numbers(column, decimal)[0]


def _is_valid_field(
    column: pl.Series, numbers: pl.Series, field: str, allow_fraction: bool
) -> pl.Series:
    low, high = _FIELD_RANGES[field]
    is_valid = (numbers >= low) & (numbers < high + 1) & ((numbers % 1 == 0) | allow_fraction)
    if is_text(column):
        is_present = mask_null_tokens(column.cast(pl.String)).is_not_null()
        return is_valid.set(is_present & numbers.is_null(), False)
    return is_valid


def _build_dates(parts: pl.DataFrame, numbers: Mapping[str, pl.Series]) -> pl.Series:
    years, months = pl.lit(numbers["year"]), pl.lit(numbers.get("month", 1))
    first_days = pl.select(pl.date(years, months, 1)).to_series()
    if (days := numbers.get("day", numbers.get("day of year"))) is None:
        return first_days
    dates = (first_days.cast(pl.Int32) + days.cast(pl.Int32) - 1).cast(pl.Date)
    period = "month" if "month" in numbers else "year"
    is_overflow = dates.dt.truncate("1mo" if "month" in numbers else "1y") != first_days
    _check_rows(parts, is_overflow, f"the {period} has no such day")
    return dates


def _check_rows(parts: pl.DataFrame, is_invalid: pl.Series, requirement: str) -> None:
    for row in parts.filter(is_invalid).head(1).iter_rows(named=True):
        values = ", ".join(
            f"{name}={str(value)[:60].removesuffix('.0')}" for name, value in row.items()
        )
        raise InputError(
            f"the time with {values} is invalid: {requirement}. Correct it, or list other columns "
            "in `time=`."
        )
