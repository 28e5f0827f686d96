"""Parse a time column: numbers, durations such as 47:30, or dates in common formats."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.observations import Observations
from uneven.data.time_units import SECONDS_PER_UNIT, parse_duration, parse_time_unit
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import factorize_column, mask_null_tokens, try_parse_numbers
from uneven.io.parsing.columns import match_column
from uneven.io.parsing.times.time_formats import (
    is_duration_format,
    is_serial_format,
    parse_formatted_seconds,
    parse_serial_dates,
)
from uneven.io.parsing.times.time_map import map_visit_times
from uneven.io.parsing.times.zones import infer_time_zone, localize_times

DEFAULT_TIME_UNIT = "h"
SERIAL_DATE_RANGE = 32_874, 50_000  # spreadsheet serial dates, from 1990 to 2036

_NUMBER_PATTERN = r"^[-+−]?(\d+([.,\s]\d{3})*)?([.,]\d*)?([eE][-+]?\d+)?$"
_DURATION_PATTERN = r"^(-?)(?:(\d+) days?,? ?\+?)?(?:(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?)?$"
_DATE_PREFIX_PATTERN = r"^\w+[-/., ]+\w+[-/., ]+\d+([T ]|$)"
_PACKED_MONTH_PATTERN = r"^(19|20)\d\d(0[1-9]|1[0-2])"
PACKED_DATE_PATTERN = _PACKED_MONTH_PATTERN + r"(0[1-9]|[12]\d|3[01])$"
_PACKED_TIMESTAMP_PATTERN = PACKED_DATE_PATTERN[:-1] + r"([T_ ]?([01]\d|2[0-3])([0-5]\d){0,2})?$"
MAX_EXACT_INTEGER = 2**53  # in float64
_DATE_FORMATS = (
    "%d %m %y",
    "%m %d %y",
    "%d %B %y",
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    "%d %B %Y",
    "%B %d %Y",
)
_DIRECTIVE_PATTERNS = {"%d": r"\d\d?", "%m": r"\d\d?", "%y": r"\d\d", "%Y": r"\d{4}", "%B": r"\pL+"}
_TIME_OF_DAY_FORMATS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S%.f %p")


type _TickUnit = Literal["us", "ns"]
_TICK_UNITS: dict[int, _TickUnit] = {1: "us", 1000: "ns"}


@dataclass(frozen=True)
class TimeEncoding:
    """The encoding of raw times. Timestamps are integer ticks since 1970, to avoid rounding."""

    unit: str | None = None
    is_datetime: bool = False
    time_zone: str | None = None  # If set, the ticks are in UTC.
    date_order: str | None = None
    ticks_per_microsecond: int = 1

    def __post_init__(self) -> None:
        if self.unit is not None:
            object.__setattr__(self, "unit", parse_time_unit(self.unit))

    def compute_origins(
        self, observations: Observations, n_series: int, origin: float | str | None
    ) -> Array:
        """Return the origin of each series as a raw time, with shape (n_series,)."""
        times = observations.times
        if self.is_origin_first_observation(times, origin):
            first_times = np.full(n_series, times.max() if len(times) else 0)
            np.minimum.at(first_times, observations.series, times)
            return first_times
        if times.dtype.kind == "i" and not self.is_datetime and re.fullmatch(r"-?\d+", str(origin)):
            return np.full(n_series, int(str(origin)))
        if origin is None or not self.is_datetime:
            return np.full(n_series, parse_duration(self.unit, origin or 0, "origin"))
        timestamp, _ = parse_timestamps(pl.Series("origin", [str(origin)]), None, self.date_order)
        if timestamp.has_nulls():
            raise InputError(f"`origin=` must be 'first', a column or a date, not {origin!r}.")
        return np.full(
            n_series, self.convert_times(*_convert_to_epoch_ticks(timestamp, self.unit))[0]
        )

    def is_origin_first_observation(self, times: Array, origin: object) -> bool:
        """Return whether the origin of each series is its first observation.

        That is the default for timestamps, and for integer `times`, which are epochs that float64
        would round.
        """
        return origin == "first" or (
            origin is None and (self.is_datetime or times.dtype.kind == "i")
        )

    def convert_times(self, times: pl.Series, source_encoding: TimeEncoding) -> pl.Series:
        """Convert raw `times` from `source_encoding`. Naive times are in `self.time_zone`."""
        if source_encoding.is_datetime != self.is_datetime:
            raise InputError(
                f"{times.name!r} and the time column must both be dates or both be numbers."
            )
        if not self.is_datetime:
            return times
        if source_encoding.time_zone and not self.time_zone:
            raise InputError(
                f"{times.name!r} has the time zone {source_encoding.time_zone!r}, but the times "
                "of the series have none. Remove it, or add a time zone to them."
            )
        timestamps = times.cast(pl.Datetime(_TICK_UNITS[source_encoding.ticks_per_microsecond]))
        if self.time_zone and not source_encoding.time_zone:
            timestamps = localize_times(timestamps, self.time_zone)
        return timestamps.dt.epoch(_TICK_UNITS[self.ticks_per_microsecond])

    def scale_to_unit(self, times: Array) -> Array:
        if not self.is_datetime:
            return times.astype(float, copy=False)
        return times / (
            1e6 * self.ticks_per_microsecond * SECONDS_PER_UNIT[self.unit or DEFAULT_TIME_UNIT]
        )


def read_times(column: pl.Series, options: ReadOptions) -> tuple[pl.Series, TimeEncoding]:
    """Return the raw times (null if blank or unparsable) and their encoding."""
    if options.time_map is not None and _has_visit_names(column, options):
        times, unit = map_visit_times(column, options.time_map, options.time_unit)
        return times, TimeEncoding(unit)
    times, encoding = _parse_time_column(column, options)
    if times.has_nulls() and "time_format" in options.inherited:  # It may not match this file.
        return _parse_time_column(column, replace(options, time_format=None))
    return times, encoding


def _has_visit_names(column: pl.Series, options: ReadOptions) -> bool:
    """Return whether `time_map=` applies: numbers in another column, as `origin=`, are times."""
    is_time_column = not options.time or match_column(options.time, [column.name]) is not None
    return is_time_column or not _has_majority_match(column.cast(pl.String), _NUMBER_PATTERN)


def _parse_time_column(column: pl.Series, options: ReadOptions) -> tuple[pl.Series, TimeEncoding]:
    unit, time_format = options.time_unit, options.time_format
    if isinstance(column.dtype, pl.Categorical):
        distinct, codes = factorize_column(column)
        times, encoding = _parse_time_column(distinct, options)
        return times.append(pl.Series([None], dtype=times.dtype)).gather(codes), encoding
    if column.dtype == pl.Time:
        column = column.cast(pl.Duration("ns"))
    if column.dtype == pl.Duration:
        return convert_seconds_to_unit(column.dt.total_seconds(fractional=True), unit)
    if column.dtype.is_temporal():
        return _convert_to_epoch_ticks(column, unit)
    if is_serial_format(time_format):
        if column.dtype.is_numeric() or _has_majority_match(
            column.cast(pl.String), _NUMBER_PATTERN
        ):
            return _convert_to_epoch_ticks(parse_serial_dates(column, options.decimal), unit)
        time_format = None  # The dates were merged with times of day, or are in another format.
    if time_format is not None and is_duration_format(time_format):
        seconds = parse_formatted_seconds(column, time_format)
        if seconds.count() or not _has_majority_match(column.cast(pl.String), _DATE_PREFIX_PATTERN):
            return convert_seconds_to_unit(seconds, unit)
        time_format = None  # The times of day were merged with dates.
    if time_format is None and (unpacked := _unpack_timestamps(column)) is not None:
        column, time_format = unpacked, "%Y%m%d%H%M%S"
    if time_format is not None and column.dtype.is_numeric():
        column = _format_whole_numbers(column)
    if column.dtype != pl.String or (
        time_format is None and _has_majority_match(column, _NUMBER_PATTERN)
    ):
        return _read_numbers(column, options), TimeEncoding(unit)
    if time_format is None and _has_majority_match(column, _DURATION_PATTERN):
        return convert_seconds_to_unit(parse_duration_seconds(column), unit)
    column, date_order = parse_timestamps(mask_null_tokens(column), time_format, options.date_order)
    return _convert_to_epoch_ticks(column, unit, date_order)


def _convert_to_epoch_ticks(
    timestamps: pl.Series, unit: str | None, date_order: str | None = None
) -> tuple[pl.Series, TimeEncoding]:
    """Return epoch microseconds, or nanoseconds if any timestamp has a finer resolution."""
    needs_nanoseconds = (
        getattr(timestamps.dtype, "time_unit", None) == "ns"
        and (timestamps.dt.epoch("ns") % 1000 != 0).any()
    )
    ticks_per_microsecond, zone = (
        1000 if needs_nanoseconds else 1,
        getattr(timestamps.dtype, "time_zone", None),
    )
    encoding = TimeEncoding(
        unit or DEFAULT_TIME_UNIT, True, zone, date_order, ticks_per_microsecond
    )
    return timestamps.dt.epoch(_TICK_UNITS[ticks_per_microsecond]), encoding


def _read_numbers(column: pl.Series, options: ReadOptions) -> pl.Series:
    """Return floats; or integers, if they are too large for float64 to hold exactly."""
    numbers, _ = try_parse_numbers(column, options.decimal)
    if not column.dtype.is_float() and (numbers.abs() > MAX_EXACT_INTEGER).any():
        integers = column.cast(pl.Int64, strict=False)
        if integers.count() == numbers.count():
            return integers
    _warn_serial_dates(numbers, options)
    is_infinite = numbers.is_infinite().fill_null(False)
    return numbers.set(is_infinite, None) if is_infinite.any() else numbers


def _format_whole_numbers(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_suffix(".0")


def _unpack_timestamps(column: pl.Series) -> pl.Series | None:
    """Return YYYYMMDD[HH[MM[SS]]], or a date column's YYYYMM, in 14 digits; else None."""
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return None
    is_named_date = bool(re.search("(?i)date|month", column.name))
    pattern = (
        f"{_PACKED_TIMESTAMP_PATTERN}|{_PACKED_MONTH_PATTERN}$"
        if is_named_date
        else _PACKED_TIMESTAMP_PATTERN
    )
    sample = _format_whole_numbers(column.drop_nulls().head(1000))
    if not (sample.str.contains(pattern).any() and _has_majority_match(sample, pattern)):
        return None
    text = mask_null_tokens(_format_whole_numbers(column))
    # Counts of seconds or milliseconds can match by chance, so require every row to match.
    if not (is_named_date or text.str.contains(pattern).all()):
        return None
    digits = text.str.replace("[T_ ]", "").str.replace(r"^(\d{6})$", "${1}01")
    return digits.str.pad_end(14, "0")


def _warn_serial_dates(numbers: pl.Series, options: ReadOptions) -> None:
    is_unspecified = options.time_unit is None and options.origin is None
    if (
        is_unspecified
        and re.search(r"(?i)date|time", numbers.name)
        and numbers.head(1000).is_between(*SERIAL_DATE_RANGE).all()
    ):
        emit_warning(
            f"Column {numbers.name!r} was read as numeric times. If it holds spreadsheet serial "
            "dates, set `time_format=` to 'excel'."
        )


def parse_duration_seconds(text: pl.Series) -> pl.Series:
    """Parse HH:MM[:SS] as seconds, with any number of hours and an optional "2 days" prefix."""
    distinct = text.unique()
    sign, *parts = distinct.str.extract_groups(_DURATION_PATTERN).struct.unnest()
    days, hours, minutes, seconds = (part.cast(pl.Float64) for part in parts)
    signs = 1 - 2 * (sign == "-").cast(pl.Int8)
    within_day = (hours * 3600 + minutes * 60).fill_null(0) + seconds.fill_null(0)
    # Python and pandas write -2 hours as "-1 days +22:00:00": the sign is that of the days alone.
    totals = (signs * days * 86_400 + within_day).fill_null(signs * within_day)
    totals = totals.set(days.is_null() & hours.is_null(), None)
    return text.replace_strict(distinct, totals)


def convert_seconds_to_unit(seconds: pl.Series, unit: str | None) -> tuple[pl.Series, TimeEncoding]:
    encoding = TimeEncoding(unit or DEFAULT_TIME_UNIT)
    return seconds / SECONDS_PER_UNIT[str(encoding.unit)], encoding


def _has_majority_match(text: pl.Series, pattern: str) -> bool:
    sample = mask_null_tokens(text.head(1000)).drop_nulls()
    return 2 * sample.str.contains(pattern).sum() >= len(sample)


def parse_timestamps(
    text: pl.Series, time_format: str | None, preferred_order: str | None
) -> tuple[pl.Series, str | None]:
    """Return the timestamps (time-zone-aware if `text` has offsets) and the date order."""
    distinct = text.unique(maintain_order=True)
    # 24:00 is the next day's 00:00.
    end_of_day = r"([T ])24(:00(:00)?([^:\d]|$))"
    extra_days = distinct.str.contains(end_of_day).cast(pl.Int64)
    normalized = distinct.str.replace(end_of_day, "${1}00$2")
    tick_unit: _TickUnit = "ns" if distinct.str.contains(r"\.\d{6}0*[1-9]").any() else "us"
    # The canonical form has spaces between the date fields and no zone suffix.
    zone_pattern = r"(?i)(:\d\d(?:\.\d+)?)\s*(?:z|utc|gmt|([-+])(\d\d):?(\d\d)?)$"
    _, sign, hours, minutes = distinct.str.extract_groups(zone_pattern).struct.unnest()
    offsets = (hours.cast(pl.Int64) * 60 + minutes.cast(pl.Int64).fill_null(0)) * (
        1 - 2 * (sign == "-").cast(pl.Int64)
    )
    offsets = offsets.fill_null(0)
    is_zoned = distinct.str.contains(zone_pattern).fill_null(False)

    def resolve_timestamps(local_times: pl.Series) -> pl.Series:
        """Apply offsets to the distinct `local_times`, and map them to the cells of `text`."""
        is_naive = getattr(local_times.dtype, "time_zone", None) is None  # With %z, it is in UTC.
        shifts = (1440 * extra_days - offsets * is_naive) * 60_000
        timestamps = local_times + shifts.cast(pl.Duration("ms")).cast(pl.Duration(tick_unit))
        if is_zoned.any():
            for naive in distinct.filter(~is_zoned & timestamps.is_not_null()).head(1):
                raise InputError(
                    f"{naive!r} in column {text.name!r} has no time zone, but other times in it "
                    "do. Add its UTC offset."
                )
            timestamps = timestamps.dt.replace_time_zone(None)
            inferred_zone = infer_time_zone(timestamps, offsets)
            timestamps = timestamps.dt.replace_time_zone("UTC").dt.convert_time_zone(inferred_zone)
        return text.replace_strict(distinct, timestamps)

    if time_format is not None:
        return resolve_timestamps(_parse_datetimes(normalized, time_format, tick_unit)), None
    canonical = (
        normalized.str.replace(zone_pattern, "$1")
        .str.replace(r"^(\d{4}-\d\d-\d\dT\d\d)$", "$1:00")  # ISO 8601 allows an hour alone.
        .str.replace(r"^(\w+)[-/., ]+(\w+)[-/., ]+(\d+)[T, ]*", "$1 $2 $3 ")
        .str.strip_chars()
    )
    candidates = {
        date_format: parsed
        for date_format in _DATE_FORMATS
        if (parsed := _parse_with_date_format(canonical, date_format, tick_unit)) is not None
    }
    if not candidates:
        return pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True), None
    min_null_count = min(candidate.null_count() for candidate in candidates.values())
    orders = [
        date_format
        for date_format, candidate in candidates.items()
        if candidate.null_count() == min_null_count
    ]
    orders = [str(preferred_order)] if preferred_order in orders else orders
    best, *others = (candidates[date_format] for date_format in orders)
    for other in others:
        if (differs := best != other).any():
            raise InputError(
                f"date {distinct.filter(differs)[0]!r} in column {text.name!r} is ambiguous: the "
                "day or the month could be first. Set `time_format=`, such as '%d/%m/%Y %H:%M'."
            )
    return resolve_timestamps(best), None if others else orders[0]


def _parse_with_date_format(
    text: pl.Series, date_format: str, tick_unit: _TickUnit
) -> pl.Series | None:
    """Parse `text` with `date_format` and any time of day; return None if no cell matches."""
    is_match = text.str.contains(
        "^" + " ".join(_DIRECTIVE_PATTERNS[directive] for directive in date_format.split()) + r"\b"
    )
    if not is_match.any():
        return None
    text = text.set(~is_match.fill_null(False), None)
    return pl.select(
        pl.coalesce(
            _parse_datetimes(text, date_format + time_format, tick_unit)
            for time_format in _TIME_OF_DAY_FORMATS
        )
    ).to_series()


def _parse_datetimes(text: pl.Series, time_format: str, tick_unit: _TickUnit) -> pl.Series:
    try:
        return text.str.to_datetime(time_format, time_unit=tick_unit, strict=False)
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"`time_format=` {time_format!r} is invalid: {cause}") from error
