"""Parse measured values: numbers, detection limits such as <0.01, and pairs such as 120/80."""

from typing import NamedTuple

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.io.keywords import WILDCARD
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells

_LIMIT_PATTERN = r"^(?:[<>]=?|[≤≥]) *(.+)"
_PAIR_PATTERN = r"^([1-9]\d{0,2}(?:[.,]\d+)?) ?/ ?([1-9]\d{0,2}(?:[.,]\d+)?|0)$"
_MAX_LISTED_TEXTS = 30


class ParsedValues(NamedTuple):
    """The numbers of a column. Text is any cell that is neither a plain number nor missing."""

    column: pl.Series
    numbers: pl.Series  # with each limit as its bound; null for other text, and for `missing=`
    is_text: pl.Series

    @classmethod
    def from_column(cls, column: pl.Series, options: ReadOptions) -> ParsedValues:
        numbers, is_text = cells.try_parse_numbers(column, options.decimal, options.missing)
        if options.missing:
            numbers = cells.mask_missing_codes(numbers, options.missing)
        if len(indices := is_text.arg_true()):
            text = column.gather(indices).cast(pl.String)
            bounds = text.str.extract(_LIMIT_PATTERN)
            numbers = numbers.scatter(indices, cells.try_parse_numbers(bounds, options.decimal)[0])
        return cls(column, numbers, is_text)

    @property
    def is_plain_number(self) -> pl.Series:
        return self.numbers.is_not_null() & ~self.is_text

    @property
    def is_numeric(self) -> bool:
        """Whether the column has a plain number or no text. "<65" and ">=65" are categories."""
        return self.is_plain_number.any() or not self.is_text.any()

    def resolve_text(
        self, row_numbers: pl.Series, options: ReadOptions, is_selected: Array | None = None
    ) -> pl.Series:
        """Return the numbers. Report the limits, and raise InputError for other text.

        Only the text in the rows `is_selected` is considered.
        """
        is_text = self.is_text if is_selected is None else self.is_text & pl.Series(is_selected)
        if (indices := is_text.arg_true()).is_empty():
            return self.numbers
        text = self.column.gather(indices).cast(pl.String)
        limits = self.numbers.gather(indices)
        if limits.has_nulls() and WILDCARD not in (options.missing or ()):
            stray_text = text.filter(limits.is_null()).unique(maintain_order=True)
            first_row = row_numbers[indices.filter(limits.is_null())[0]]
            others = format_items(stray_text[1:], _MAX_LISTED_TEXTS)
            raise InputError(
                f"{stray_text[0][:60]!r} in row {first_row}, column {text.name!r}, is not a number"
                + f", nor are {others}" * bool(others)
                + ". Correct it, list it in `missing=` ('*' is any text), or add its channel to "
                "`exclude=`."
            )
        if limits.count():
            examples = text.filter(limits.is_not_null()).unique(maintain_order=True)
            emit_warning(
                f"{limits.count():,} values in column {text.name!r}, such as "
                f"{format_items(examples[:3])}, were read as their limit."
            )
        return self.numbers


def has_number_pairs(column: pl.Series) -> bool:
    """Return whether most text in `column` is two numbers and a slash, as a blood pressure is."""
    text = cells.mask_null_tokens(column.cast(pl.String)).drop_nulls()
    return 2 * text.str.contains(_PAIR_PATTERN).sum() > len(text)


def split_number_pairs(
    column: pl.Series, row_numbers: pl.Series, options: ReadOptions
) -> list[pl.Series]:
    """Return the numbers before and after the slash, as the channels name_1 and name_2."""
    text = cells.mask_null_tokens(column.cast(pl.String), options.missing)
    halves = text.str.extract_groups(_PAIR_PATTERN).struct.unnest()
    is_stray = text.is_not_null() & halves.to_series().is_null()
    ParsedValues(
        text, pl.repeat(None, len(text), dtype=pl.Float64, eager=True), is_stray
    ).resolve_text(row_numbers, options)
    return [
        ParsedValues.from_column(half, options).numbers.alias(f"{column.name}_{position}")
        for position, half in enumerate(halves, 1)
    ]
