"""The values of `time_format=` that Polars does not parse: durations and serial dates."""

import re

import polars as pl

from uneven.core.exceptions import InputError
from uneven.io.parsing.cells import try_parse_numbers

SERIAL_FORMATS = ("excel", "serial")
SERIAL_UNIX_EPOCH = 25_569  # 1970-01-01
_MAX_SERIAL_DATE = 2_958_466  # 10000-01-01
_DIRECTIVE_PATTERN = r"%\.?\d?.?"
_SECONDS_PER_DIRECTIVE = {"%H": 3600, "%M": 60, "%S": 1}


def is_serial_format(time_format: str | None) -> bool:
    return str(time_format).lower() in SERIAL_FORMATS


def parse_serial_dates(column: pl.Series, decimal: str | None) -> pl.Series:
    """Parse days since 1899-12-30 as timestamps, rounded to milliseconds."""
    days = try_parse_numbers(column, decimal)[0]
    days = days.set(~days.is_between(0, _MAX_SERIAL_DATE, closed="left").fill_null(False), None)
    milliseconds = ((days - SERIAL_UNIX_EPOCH) * 86_400_000).round().cast(pl.Int64)
    return milliseconds.cast(pl.Datetime("ms"))


def is_duration_format(time_format: str | None) -> bool:
    """Return whether `time_format` has directives for a time of day, and none for a date."""
    directives = re.findall(_DIRECTIVE_PATTERN, time_format or "")
    return bool(directives) and all(
        re.fullmatch(r"%([HMSTRIpP]|\.?\d?f)", directive) for directive in directives
    )


def parse_formatted_seconds(column: pl.Series, time_format: str) -> pl.Series:
    """Parse `column` as seconds, null where it does not match. The first field is unbounded."""
    expanded_format = time_format.replace("%T", "%H:%M:%S").replace("%R", "%H:%M")
    text = (
        _format_numbers(column, expanded_format)
        if column.dtype.is_numeric()
        else column.cast(pl.String)
    )
    if "%I" in time_format:
        times = text.str.to_time(time_format, strict=False)
        return times.cast(pl.Duration("ns")).dt.total_seconds(fractional=True)
    pattern, directives = _build_pattern(expanded_format)
    sign, *fields = text.str.extract_groups(pattern).struct.unnest()
    seconds = pl.zeros(len(text), pl.Float64, eager=True)
    for directive, field in zip(directives, fields, strict=True):
        if directive in _SECONDS_PER_DIRECTIVE:
            seconds += field.cast(pl.Float64) * _SECONDS_PER_DIRECTIVE[directive]
        else:
            seconds += ("0." + field).cast(pl.Float64).fill_null(0)
    return (seconds * (1 - 2 * (sign == "-").cast(pl.Int8))).alias(column.name)


def _build_pattern(time_format: str) -> tuple[str, list[str]]:
    """Return a regular expression with groups for the sign and each directive; and the latter."""
    literals = re.split(_DIRECTIVE_PATTERN, time_format)
    directives = re.findall(_DIRECTIVE_PATTERN, time_format)
    if (
        len(set(directives)) < len(directives)
        or directives[0] not in _SECONDS_PER_DIRECTIVE
        or "%p" in time_format.lower()
    ):
        raise InputError(
            f"`time_format=` {time_format!r} is invalid; expected a duration such as '%M:%S.%f', "
            "or a time of day such as '%I:%M %p'."
        )
    pattern = f"^(-?){pl.escape_regex(literals[0])}(\\d+)"
    for literal, directive in zip(literals[1:], directives[1:], strict=False):
        if directive in _SECONDS_PER_DIRECTIVE:
            # After a point, "18.3" could be 18.30 without its trailing zero.
            is_padded = literal in ("", ".")
            pattern += pl.escape_regex(literal) + (r"([0-5]\d)" if is_padded else r"([0-5]?\d)")
        else:
            separator = "." if directive.startswith("%.") else literal
            pattern += rf"(?:{pl.escape_regex(separator)}(\d+))?"
    return f"{pattern}{pl.escape_regex(literals[-1])}$", directives


def _format_numbers(column: pl.Series, time_format: str) -> pl.Series:
    """Restore the zeros that a numeric column lacks: 18.3 is "18.30", and 30 is "0030"."""
    text = column.cast(pl.String).str.strip_suffix(".0")
    if re.fullmatch(r"%[HM]\.%[MS]", time_format):
        return text.str.replace(r"^(-?\d+)$", "${1}.00").str.replace(r"(\.\d)$", "${1}0")
    return text.str.zfill(len(time_format)) if re.fullmatch(r"(%[HMS])+", time_format) else text


def format_clock_text(seconds: pl.Series) -> pl.Series:
    """Format `seconds` as HH:MM, with seconds and a fraction only if any value has them."""
    microseconds = (seconds.cast(pl.Float64) * 1e6).round().cast(pl.Int64)

    def format_field(values: pl.Series, width: int = 2) -> pl.Series:
        return values.cast(pl.String).str.zfill(width)

    text = (
        format_field(microseconds // 3_600_000_000)
        + ":"
        + format_field(microseconds // 60_000_000 % 60)
    )
    if (microseconds % 60_000_000 > 0).any():
        text += ":" + format_field(microseconds // 1_000_000 % 60)
    if (microseconds % 1_000_000 > 0).any():
        text = (text + "." + format_field(microseconds % 1_000_000, 6)).str.strip_suffix(".000000")
    return text
