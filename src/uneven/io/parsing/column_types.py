"""Convert blocks of string cells to compact dtypes, column by column, and normalize text."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import polars as pl

from uneven.core.exceptions import InputError
from uneven.io.parsing.cells import NULL_TOKENS, SPACE_REPLACEMENTS, get_unique_strings
from uneven.io.parsing.times.zones import get_fixed_offset_zone

COMMA_CELL_PATTERN = r"^[\s<>≤≥=]*[-+−]?[\d.,\s']*,\d[\d.]*([eE][-+]?\d+)?\s*$"
MAX_EXACT_FLOAT = 2.0**53
_PADDING_CHARACTERS = " \t\r\n\0"
_CLEAN_PATTERN = r"^[!-~]([ -~]*[!-~])?$"  # printable ASCII without padding
_ISO_FORMATS = [f"%Y-%m-%d{gap}%H:%M{seconds}" for seconds in (":%S", "", ":%S%.f") for gap in " T"]
_ZONE_SUFFIX_PATTERN = re.compile(r"(?:Z|([-+]\d\d)(?::?00)?)$")  # whole-hour offsets only
_SAMPLE_ROWS = 1000

type _Kind = Literal["float", "integer", "timestamp", "text"]


def clean_text[Text: (pl.Series, pl.Expr)](text: Text) -> Text:
    spaced = text.str.replace_many(SPACE_REPLACEMENTS)
    return spaced.str.strip_chars(_PADDING_CHARACTERS).str.normalize("NFC").replace("", None)


def clean_column(column: pl.Series) -> pl.Series:
    """Normalize text, and replace blank text and NaN with null."""
    if isinstance(column.dtype, pl.Categorical):
        is_clean = clean_text(distinct := get_unique_strings(column)).eq_missing(distinct).all()
        return column if is_clean else clean_text(column.cast(pl.String))
    if column.dtype == pl.String:
        return column if column.str.contains(_CLEAN_PATTERN).all() else clean_text(column)
    return column.fill_nan(None) if column.dtype.is_float() and column.is_nan().any() else column


class ColumnConverter:
    """Convert each column to Float64, Int64, Datetime or else Categorical, without loss.

    A column has one dtype in all blocks. If a later block does not fit it, the converter changes
    the dtype of that column and sets `is_stale`: the earlier blocks must be converted again.
    """

    def __init__(self, is_verbatim: Callable[[str], bool]) -> None:
        self.is_verbatim, self.is_stale = is_verbatim, False
        self._has_decimal_commas = self._requires_strings = False
        self._kinds: dict[str, _Kind] = {}
        self._expressions: dict[str, pl.Expr] = {}
        self._converted_names: set[str] = set()  # the columns of earlier blocks

    def start_pass(self) -> None:
        """Forget the earlier blocks, but keep the dtypes that they required."""
        self.is_stale, self._converted_names = False, set()

    def restrict_to_integers(self) -> None:
        """Leave numbers with a point as text, since beside decimal commas 1.234 may be 1234."""
        if not self._has_decimal_commas:
            self._has_decimal_commas = True
            for name in [name for name, kind in self._kinds.items() if kind == "float"]:
                self._set_kind(name, "float")

    def try_parse_floats(self, parse: Callable[[set[str]], pl.DataFrame]) -> pl.DataFrame | None:
        """Call `parse` with the known float columns, which is faster than converting strings.

        Return None, now and for later blocks, if the text of those columns is needed.
        """
        names = {name for name, kind in self._kinds.items() if kind == "float"}
        if not names or self._has_decimal_commas or self._requires_strings:
            return None
        with suppress(InputError, pl.exceptions.PolarsError):
            cells = parse(names)
            if not any(
                column.dtype.is_float() and _exceeds_exact_range(column) for column in cells
            ):
                return cells
        self._requires_strings = True
        return None

    def convert_block(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return the converted columns. One without any cell has the dtype Null."""
        names = [column.name for column in cells if column.count()]
        for name in names:
            if name not in self._kinds:
                self._infer_kind(cells[name])
        converted = cells.select(self._expressions[name] for name in names)
        columns = [
            self._validate_column(column, converted[column.name])
            if column.count()
            else pl.Series(column.name, dtype=pl.Null).extend_constant(None, len(column))
            for column in cells
        ]
        self._converted_names.update(names)
        return pl.DataFrame(columns).fill_nan(None)

    def _infer_kind(self, text: pl.Series) -> None:
        if self.is_verbatim(text.name):
            self._set_kind(text.name, "text")
        elif (parser := _build_timestamp_parser(text)) is not None:
            self._kinds[text.name], self._expressions[text.name] = "timestamp", parser
        else:
            self._set_kind(text.name, "float")

    def _set_kind(self, name: str, kind: _Kind) -> None:
        column = pl.selectors.by_name(name).as_expr()
        if kind == "text":
            column = column.cast(pl.Categorical(pl.Categories.random()))
        elif kind == "integer" or self._has_decimal_commas:
            column = column.cast(pl.Int64, strict=False)
        self._expressions[name] = (
            column.cast(pl.Float64, strict=False) if kind == "float" else column
        )
        self._kinds[name] = kind
        self.is_stale |= name in self._converted_names

    def _validate_column(self, text: pl.Series, converted: pl.Series) -> pl.Series:
        """Return `converted`, or `text` converted to a wider kind if that lost information."""
        name, kind = text.name, self._kinds[text.name]
        if kind == "text" or text.dtype != pl.String:
            return converted
        if not (is_valid := _are_failures_missing(text, converted)):  # Try again without padding.
            text = clean_text(text)
            converted = text.to_frame().select(self._expressions[name]).to_series()
            is_valid = _are_failures_missing(text, converted)
        if not is_valid or (kind == "timestamp" and not _are_timestamps_exact(text, converted)):
            self._set_kind(name, "text")
        elif kind == "float" and _has_long_integers(text, converted):
            self._set_kind(name, "integer")
        else:
            return converted
        return self._validate_column(
            text, text.to_frame().select(self._expressions[name]).to_series()
        )


def _are_failures_missing(text: pl.Series, converted: pl.Series) -> bool:
    """Return whether every cell of `text` that became null is a missing-value token."""
    if converted.null_count() == text.null_count():
        return True
    failures = text.filter(converted.is_null())
    return all(
        (cell or "").lower() in NULL_TOKENS
        for cells in (failures.head(_SAMPLE_ROWS), failures)  # A text column fails early.
        for cell in cells.unique()
    )


def _exceeds_exact_range(numbers: pl.Series) -> bool:
    extremes: tuple[Any, Any] = numbers.min(), numbers.max()
    return any(abs(extreme or 0) >= MAX_EXACT_FLOAT for extreme in extremes)


def _has_long_integers(text: pl.Series, numbers: pl.Series) -> bool:
    return _exceeds_exact_range(numbers) and (
        text.filter(numbers.abs() >= MAX_EXACT_FLOAT).str.contains(r"^[-+]?\d+$").any()
    )


def _are_timestamps_exact(text: pl.Series, timestamps: pl.Series) -> bool:
    """Return False for two-digit years, and for fractions finer than a microsecond."""
    if (timestamps.bottom_k(1).dt.year() < 1000).any():
        return False
    return not ((text.str.len_bytes() > 26).any() and text.str.contains(r"\.\d{7}").any())


def _build_timestamp_parser(text: pl.Series) -> pl.Expr | None:
    """Return a parser for ISO timestamps, naive or with a whole-hour offset."""
    sample = text.drop_nulls().head(_SAMPLE_ROWS)
    if (sample := sample.filter(sample.str.contains(r"^\d{4}-\d\d-\d\d."))).is_empty():
        return None
    suffix = _ZONE_SUFFIX_PATTERN.search(sample[0])
    zone = suffix and get_fixed_offset_zone(60 * int(suffix[1] or 0))
    for pattern in _ISO_FORMATS:
        pattern += suffix[0] if suffix and zone else ""
        if not sample.str.to_datetime(pattern, strict=False).has_nulls():
            column = pl.selectors.by_name(text.name).as_expr()
            times = column.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
            return times.dt.replace_time_zone(zone) if zone else times
    return None
