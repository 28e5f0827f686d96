"""Merge a date column with a time-of-day column, which alone would wrap at midnight."""

import re

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import is_text, mask_null_tokens, try_parse_numbers
from uneven.io.parsing.columns import find_columns_by_role, match_column, normalize_name
from uneven.io.parsing.times.time_formats import (
    SERIAL_UNIX_EPOCH,
    format_clock_text,
    is_duration_format,
    is_serial_format,
    parse_formatted_seconds,
    parse_serial_dates,
)
from uneven.io.parsing.times.timestamps import (
    PACKED_DATE_PATTERN,
    parse_duration_seconds,
    parse_timestamps,
)
from uneven.io.parsing.times.zones import localize_times

_TIME_OF_DAY_PATTERN = r"^([01]?\d|2[0-4]):\d\d"
_DOTTED_TIME_PATTERN = r"^([01]?\d|2[0-4])\.([0-5]\d)\.([0-5]\d([.,]\d+)?)$"
_DOTTED_DATE_PATTERN = r"^(0?[1-9]|[1-3]\d)\.(0[1-9]|1[0-2])\.\d\d$"
_ELAPSED_TIME_PATTERN = r"^(2[5-9]|[3-9]\d|\d{3,}):[0-5]\d|^-"
_DATE_PATTERN = r"^(\d+[-/., ]+\w+|\w+[-/., ]+\d+)[-/., ]+\d+$"
_MIDNIGHT_PATTERN = r"[T ]+0?0:00(:00(\.0+)?)?"
_ZONED_MIDNIGHT_PATTERN = _MIDNIGHT_PATTERN + r" ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"
_DATE_NAME_PATTERN = r".*date.*|(study|visit)?day"
# Stricter, for integer columns: "sedated" and "etomidate" also contain "date".
_INTEGER_DATE_NAMES = r"(study|visit|sample|obs|chart|event)?(date|day)"
_SERIAL_DATES = 20_000, 80_000  # spreadsheet serial dates, from 1954 to 2119
# Dates of a patient or a stay, not of a row.
_STATIC_DATE_NAME_PATTERN = (
    r"birth|admi|disch|death|enrol|consent|surg|diagnos|onset|updated?|valid"
)


def merge_date_and_time_columns(
    cells: pl.DataFrame, options: ReadOptions
) -> tuple[pl.DataFrame, tuple[str, str] | None]:
    """Return `cells` with detected dates merged into the time column, and both columns' names."""
    if options.time is not None:
        time_names = list(filter(None, [match_column(options.time, cells.columns)]))
    else:
        time_names = find_columns_by_role("time", cells.columns)
    time_names = [
        name for name in time_names if not re.fullmatch(_DATE_NAME_PATTERN, normalize_name(name))
    ]
    if len(time_names) != 1 or not (
        date_names := _find_date_columns(cells, time_names[0], options)
    ):
        return cells, None
    times_of_day = _detect_times_of_day(cells, time_names[0], date_names[0], options)
    if times_of_day is None:
        return cells, None
    if len(date_names) > 1:
        raise InputError(
            f"column {times_of_day.name!r} holds times of day, and any of "
            f"{format_items(date_names)} could hold their dates. Add all but one to `exclude=`."
        )
    times = combine_date_and_time(cells[date_names[0]], times_of_day, options.time_format)
    return cells.with_columns(times).drop(date_names), (date_names[0], time_names[0])


def get_reserved_names(options: ReadOptions) -> list[str]:
    """Return the columns that a keyword gives another role than the time."""
    name_lists = (options.id, options.static, options.exclude, options.channels)
    names = [name for names in name_lists for name in names or ()]
    names += filter(None, (options.group, *options.label_names, options.channel, options.value))
    return [*filter(None, names), str(options.origin)]


def has_clock_text(column: pl.Series, allow_points: bool = True) -> bool:
    """Return whether most cells are times of day: 18:00, or with `allow_points`, 18.00.00."""
    if not is_text(column):
        return column.dtype in (pl.Time, pl.Duration)
    text = mask_null_tokens(column.drop_nulls().head(1000).cast(pl.String))
    pattern = _TIME_OF_DAY_PATTERN + f"|{_DOTTED_TIME_PATTERN}" * allow_points
    return 2 * text.str.contains(pattern).sum() > text.count()


def _find_date_columns(cells: pl.DataFrame, time_name: str, options: ReadOptions) -> list[str]:
    """Return the candidate date columns for `time_name`, or only the preferred one if present."""
    reserved = [*get_reserved_names(options), time_name]
    date_columns = [
        name
        for name in cells.columns
        if not match_column(name, reserved)
        and is_date_column(cells[name], is_serial_format(options.time_format))
    ]
    names = [
        name for name in date_columns if re.fullmatch(_DATE_NAME_PATTERN, normalize_name(name))
    ]
    for preferred in (
        options.date_column,
        re.sub("time|hour", "date", normalize_name(time_name)),
        "date",
    ):
        if preferred and (name := match_column(preferred, date_columns)):
            return [name]
    if row_date_names := [
        name for name in names if not re.search(_STATIC_DATE_NAME_PATTERN, normalize_name(name))
    ]:
        return row_date_names
    if cells[time_name].dtype.is_numeric():
        return []
    # A column with any other name qualifies only if its dates vary within a series.
    series_key = _get_series_key(cells, options)
    return [
        name
        for name in date_columns
        if cells.select((pl.col(name).drop_nulls().n_unique() > 1).over(series_key).any()).item()
    ]


def _get_series_key(cells: pl.DataFrame, options: ReadOptions) -> pl.Expr:
    ids = [
        match_column(name, cells.columns)
        for name in options.id or find_columns_by_role("id", cells.columns)
    ]
    return pl.struct(pl.lit(0).alias("(one)"), *filter(None, ids))


def is_date_column(column: pl.Series, is_serial: bool = False) -> bool:
    sample = column.drop_nulls().head(1000)
    if sample.dtype == pl.Datetime:
        return (sample.dt.hour() + sample.dt.minute() == 0).all()
    if not (sample.dtype.is_numeric() or sample.dtype == pl.Date or is_text(sample)):
        return False
    text = mask_null_tokens(sample.cast(pl.String)).drop_nulls()
    if text.str.contains(r"^-?\d+(\.0)?$").all():
        is_packed = text.str.replace(r"\.0$", "").str.contains(PACKED_DATE_PATTERN).all()
        name_pattern = _DATE_NAME_PATTERN if is_packed or is_serial else _INTEGER_DATE_NAMES
        return len(text) > 0 and bool(re.fullmatch(name_pattern, normalize_name(column.name)))
    dates = text.str.replace(_ZONED_MIDNIGHT_PATTERN, "").str.replace(_MIDNIGHT_PATTERN + "$", "")
    return 2 * dates.str.contains(_DATE_PATTERN).sum() > len(text)


def format_times_of_day(column: pl.Series, options: ReadOptions) -> pl.Series:
    """Return a column that is known to hold times of day as strings that start with H:MM.

    Integers are hours if all are at most 24, else HHMM or HHMMSS. Invalid cells are unchanged.
    """
    if column.dtype == pl.Duration:
        return format_clock_text(column.dt.total_seconds(fractional=True))
    if (text := _normalize_clock_text(column, options)) is not None:
        return text
    text = mask_null_tokens(column.cast(pl.String))
    numbers = try_parse_numbers(text, options.explicit_decimal)[0]
    numbers = numbers.set((numbers % 1 != 0).fill_null(False), None)  # 10.30 is ambiguous.
    if (numbers <= 24).all() and not text.str.contains(r"^0\d\d").any():
        return format_clock_text(3600 * numbers).fill_null(text)
    packed_format = "%H%M" if (numbers <= 2400).all() else "%H%M%S"
    return format_clock_text(parse_formatted_seconds(numbers, packed_format)).fill_null(text)


def _normalize_clock_text(column: pl.Series, options: ReadOptions) -> pl.Series | None:
    """Return the times of day with colons, or None if neither cells nor options show any."""
    text, time_format = mask_null_tokens(column.cast(pl.String)), options.time_format or ""
    if 2 * text.str.contains(_TIME_OF_DAY_PATTERN).sum() > text.count():
        return text
    if is_duration_format(time_format):
        seconds = parse_formatted_seconds(
            column if column.dtype.is_numeric() else text, time_format
        )
        if 2 * seconds.count() > text.count():
            return format_clock_text(seconds).fill_null(text).alias(column.name)
    if is_serial_format(time_format):  # A time of day is a fraction of a day.
        fractions = try_parse_numbers(text, options.explicit_decimal)[0]
        if fractions.count() and fractions.is_between(0, 1, closed="left").all():
            return (
                format_clock_text((86_400 * fractions).round(3)).fill_null(text).alias(column.name)
            )
    if "%H.%M" in time_format and 2 * text.str.contains(r"^\d\d?\.\d\d").sum() > text.count():
        return text
    if 2 * text.str.contains(_DOTTED_TIME_PATTERN).sum() > text.count():
        return text.str.replace(_DOTTED_TIME_PATTERN, "$1:$2:$3").str.replace(",", ".")
    return None


def _detect_times_of_day(
    cells: pl.DataFrame, name: str, date_name: str, options: ReadOptions
) -> pl.Series | None:
    """Return column `name` as strings that start with H:MM, or None if it is not a time of day."""
    column = cells[name]
    if not (is_text(column) or column.dtype == pl.Time or column.dtype.is_numeric()):
        return None
    if is_duration_format(options.time_format) and not re.match(
        "%[HITR]", options.time_format or ""
    ):
        return None  # Minutes and seconds are an elapsed time.
    if column.drop_nulls().head(1000).cast(pl.String).str.contains(_DOTTED_DATE_PATTERN).all():
        return None  # 21.03.24 is more likely a date.
    if (text := _normalize_clock_text(column, options)) is not None:
        return None if text.str.contains(_ELAPSED_TIME_PATTERN).any() else text
    text = mask_null_tokens(column.cast(pl.String))
    numbers = text.cast(pl.Float64, strict=False)
    if not 0 < numbers.count() == text.count() or not ((numbers % 1 == 0) & (numbers >= 0)).all():
        return None
    if (numbers <= 24).all() and normalize_name(name) in ("hour", "hr", "time"):
        should_merge = options.date_column or _has_daily_hour_reset(
            cells, numbers, date_name, options
        )
        numbers = numbers * 10_000
    else:  # HHMM or HHMMSS. Elapsed times, in contrast, start near 0 and never reset.
        has_date_time_names = "date" in normalize_name(date_name) and normalize_name(name).endswith(
            "time"
        )
        should_merge = has_date_time_names and (
            options.date_column
            or (numbers >= 100).all()
            or (
                (numbers >= 100).any() and _has_daily_hour_reset(cells, numbers, date_name, options)
            )
        )
        numbers = numbers * (100 if (numbers <= 2400).all() else 1)
    is_valid = (numbers % 100 < 60) & (numbers // 100 % 100 < 60) & (numbers <= 240_000)
    if not (should_merge and is_valid.all()):
        return None
    digits = numbers.cast(pl.Int64).cast(pl.String).str.zfill(6)
    has_seconds = (numbers % 100 > 0).any()
    return digits.str.replace(r"(\d\d)(\d\d)$", ":$1:$2" if has_seconds else ":$1")


def _has_daily_hour_reset(
    cells: pl.DataFrame, hours: pl.Series, date_name: str, options: ReadOptions
) -> bool:
    """Return whether, in any series, a date starts at or before the previous date's last hour."""
    table = cells.select(
        series=_get_series_key(cells, options),
        date=pl.col(date_name).cast(pl.String),
        hour=hours,
    )
    days = table.drop_nulls().group_by("series", "date", maintain_order=True)
    hour_ranges = days.agg(first=pl.col("hour").min(), last=pl.col("hour").max())
    is_reset = (pl.col("first") <= pl.col("last").shift()).over("series")
    return bool(hour_ranges.select(is_reset.any()).item())


def combine_date_and_time(
    dates: pl.Series, times_of_day: pl.Series, time_format: str | None
) -> pl.Series:
    """Combine the columns. Naive dates yield strings, so that `time_format` applies to them."""
    if is_serial_format(time_format) and not dates.dtype.is_temporal():
        days = parse_serial_dates(dates, ".").dt.date().cast(pl.String)
        dates = days.fill_null(dates.cast(pl.String))
    if is_serial_format(time_format) or is_duration_format(time_format):
        time_format = None  # It describes only one of the columns.
    if is_text(dates):
        dates = mask_null_tokens(dates.cast(pl.String))
        if dates.str.contains(_ZONED_MIDNIGHT_PATTERN).any():
            dates = parse_timestamps(dates, None, None)[0]
    if zone := getattr(dates.dtype, "time_zone", None):
        days = dates.dt.replace_time_zone(None).cast(pl.Date).cast(pl.String)
        local_times = parse_timestamps(
            (days + " " + times_of_day).alias(times_of_day.name), None, None
        )[0]
        return localize_times(local_times, zone)
    if not is_text(dates):
        dates = dates.cast(pl.Date if dates.dtype.is_temporal() else pl.Int64, strict=False)
    days = dates.cast(pl.String).str.replace(_MIDNIGHT_PATTERN + "$", "")
    if time_format is not None:
        is_packed = days.str.contains(r"^\d+$").all()  # A numeric date has no leading zero.
        days = days.str.zfill(max(days.str.len_chars().drop_nulls())) if is_packed else days
    elif days.str.contains(PACKED_DATE_PATTERN).all():
        days = days.str.replace(r"^(\d{4})(\d\d)", "$1-$2-")
    elif (numbers := days.cast(pl.Int64, strict=False)).count() < days.count():
        pass
    elif numbers.is_between(*_SERIAL_DATES).all():
        days = (numbers - SERIAL_UNIX_EPOCH).cast(pl.Date).cast(pl.String)
    elif (numbers > _SERIAL_DATES[0]).any():
        raise InputError(
            f"column {dates.name!r} holds ambiguous numeric dates such as {days.drop_nulls()[0]}. "
            "Set `time_format=` to the format of the date and the time, such as '%y%m%d %H:%M'."
        )
    else:  # study days
        seconds = 86_400 * numbers + parse_duration_seconds(times_of_day)
        for text in (
            times_of_day.filter(seconds.is_null() & numbers.is_not_null()).drop_nulls().head(1)
        ):
            raise InputError(
                f"{text[:60]!r} beside the day numbers in column {dates.name!r} is not a time of "
                "day; expected HH:MM or HH:MM:SS."
            )
        return (1e6 * seconds).cast(pl.Int64).cast(pl.Duration("us")).alias(times_of_day.name)
    return (days + " " + times_of_day).alias(times_of_day.name)
