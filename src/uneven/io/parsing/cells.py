"""Parse columns as numbers, or as ids and labels that keep their type."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError
from uneven.core.types import Array

NULL_TOKENS = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", ".", "<na>", "nat"]
# Of ids, labels and groups, for which "None" and "-" are valid values.
NULL_CLASS_TOKENS = ["NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "?", "<NA>"]
# A number with a decimal comma or with thousands separators.
COMMA_NUMBER_PATTERN = r"^[-+]?(\d+,\d+|[1-9]\d{0,2}([.,]\d{3})+([.,]\d+)?)$"
# Non-breaking and thin spaces become ASCII spaces; zero-width spaces are removed.
SPACE_REPLACEMENTS = dict.fromkeys("\xa0\u2007\u2009\u202f", " ") | dict.fromkeys(
    "\u200b\u2060\ufeff", ""
)
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}
_BOOLEAN_TOKENS = {"true": "1", "false": "0"}


def normalize_spaces(name: str) -> str:
    return name.translate(str.maketrans(SPACE_REPLACEMENTS))


def is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical)


def get_unique_strings(column: pl.Series) -> pl.Series:
    """Return the distinct strings. A Categorical may include those of dropped rows."""
    dtype = column.dtype
    return dtype.categories.to_series() if isinstance(dtype, pl.Categorical) else column.unique()


def parse_missing_codes(codes: Iterable[object] | None) -> Array:
    strings = pl.Series([str(code) for code in codes or ()], dtype=pl.String)
    numbers = strings.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    # A float32 column stores a code such as -99.99 rounded to float32.
    return np.concatenate([numbers, numbers[np.abs(numbers) < 3e38].astype(np.float32)])


def mask_missing_codes(numbers: pl.Series, codes: Iterable[object] | None) -> pl.Series:
    return numbers.set(numbers.is_in(parse_missing_codes(codes)).fill_null(False), None)


def mask_null_tokens(column: pl.Series, codes: Iterable[object] | None = None) -> pl.Series:
    """Replace `NULL_TOKENS` and `codes` with null, ignoring case."""
    tokens = [*NULL_TOKENS, *(str(code).lower() for code in codes or ())]
    cell = pl.first()
    masked = pl.when(~cell.str.to_lowercase().is_in(tokens)).then(cell)
    return column.to_frame().select(masked).to_series().alias(column.name)


def try_parse_numbers(
    column: pl.Series, decimal: str | None, codes: Iterable[object] | None = None
) -> tuple[pl.Series, pl.Series]:
    """Return `column` as floats (null if missing or unparsable), and a mask of unparsable cells."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64), pl.repeat(False, len(column), eager=True)
    if isinstance(column.dtype, pl.Categorical) and len(get_unique_strings(column)) < len(column):
        distinct, indices = factorize_column(column)
        numbers, is_unparsable = try_parse_numbers(distinct, decimal, codes)
        return (
            numbers.extend_constant(None, 1).gather(indices),
            is_unparsable.extend_constant(False, 1).gather(indices),
        )
    text = column.cast(pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    if decimal == "," or numbers.null_count() > text.null_count():
        text = mask_null_tokens(text, codes)
        normalized = normalize_decimal_marks(
            text.str.to_lowercase().replace(_BOOLEAN_TOKENS), decimal
        )
        numbers = normalized.cast(pl.Float64, strict=False)
    return numbers.fill_nan(None), numbers.is_null() & text.is_not_null()


def detect_decimal_mark(columns: pl.DataFrame, default: str | None) -> str | None:
    """Return the decimal mark in `columns`: `default` if undetermined, None if both occur."""
    texts = [
        column if column.dtype == pl.String else get_unique_strings(column)
        for column in columns
        if is_text(column)
    ]
    if default != "," and not any(text.str.contains(",", literal=True).any() for text in texts):
        return default
    marks = {mark for text in texts for mark in _find_unambiguous_marks(text.unique())}
    return None if len(marks) > 1 else next(iter(marks), default)


def _has_thousands_separators(text: pl.Series, mark: str) -> pl.Series:
    """Return a mask of the numbers that have thousands separators, given the decimal `mark`."""
    return text.str.contains(
        rf"^[-+]?[1-9]\d{{0,2}}([{_THOUSANDS_SEPARATORS[mark]}]\d{{3}})+([{mark}]\d*)?$"
    )


def _find_unambiguous_marks(text: pl.Series) -> list[str]:
    """Return the marks that can only be a decimal mark in at least one cell."""

    def requires_mark(mark: str) -> pl.Series:
        has_fraction = text.str.contains(
            rf"^[-+]?[\d{_THOUSANDS_SEPARATORS[mark]}]*[{mark}]\d+([eE][-+]?\d+)?$"
        )
        return has_fraction & ~_has_thousands_separators(text, _THOUSANDS_SEPARATORS[mark])

    return [mark for mark in _THOUSANDS_SEPARATORS if requires_mark(mark).any()]


def normalize_decimal_marks(text: pl.Series, decimal: str | None) -> pl.Series:
    """Rewrite numbers in Python syntax. If `decimal` is None, infer it from `text`."""
    text = text.str.replace("−", "-").str.replace_all(r"(\d)[\s'](\d{3})\b", "$1$2")
    if decimal is None:
        marks = _find_unambiguous_marks(text)
        if not marks and (is_ambiguous := _has_thousands_separators(text, ".")).any():
            raise InputError(
                f"{text.filter(is_ambiguous)[0]!r} in column {text.name!r} is ambiguous: the "
                "comma could be a decimal mark or a thousands separator. Set `decimal=` to ',' "
                "or '.'."
            )
        if len(marks) != 1:
            return text
        decimal = marks[0]
    ungrouped = text.str.replace_all(_THOUSANDS_SEPARATORS[decimal], "", literal=True)
    text = ungrouped.zip_with(_has_thousands_separators(text, decimal), text)
    # Swap the marks, so that a remaining point fails to parse when the decimal mark is a comma.
    return text if decimal == "." else text.str.replace_many([",", "."], [".", ","])


def cast_losslessly(column: pl.Series) -> pl.Series:
    """Cast strings to integers, floats or booleans if that is lossless: "007" stays a string."""
    if column.dtype != pl.String:
        return column
    for dtype in (pl.Int64, pl.Float64):
        converted = column.cast(dtype, strict=False)
        if converted.cast(pl.String).eq_missing(column).all():
            return converted
    lowered = column.str.to_lowercase()
    return lowered == "true" if lowered.drop_nulls().is_in(list(_BOOLEAN_TOKENS)).all() else column


def format_as_text(column: pl.Series) -> pl.Series:
    """Return `column` as strings, with whole floats written as integers."""
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def strip_number_padding(text: pl.Series) -> pl.Series:
    """Rewrite 007 and 7.0 as 7, also between slashes. No digit is lost."""
    if not text.str.contains(r"(^|/)[-+]?0\d|[.,]0|\+").any():
        return text
    parts = text.str.split("/")
    stripped = pl.element().str.replace(r"^\+?(-?)0*(\d+?)([.,]0+)?$", "$1$2")
    return parts.list.eval(stripped).list.join("/")


def convert_column_to_array(column: pl.Series) -> Array:
    """Convert ids, labels or groups to an array of the same type, with None for null."""
    if column.dtype.is_temporal() or column.dtype.is_decimal():
        column = column.cast(pl.String)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.has_nulls():
        return np.array(column.to_list(), object)
    return np.array(column.to_list(), str) if column.dtype == pl.String else column.to_numpy()


def argsort_natural(names: pl.Series) -> pl.Series:
    """Return the indices that sort `names` in natural order: p2 before p10."""
    if names.dtype != pl.String:
        return names.arg_sort()
    integers = names.cast(pl.UInt64, strict=False)
    if integers.count() == len(names) == integers.n_unique():
        return integers.arg_sort()
    padded = names.str.replace_all(r"(\d+)", "0" * 20 + "$1").str.replace_all(r"0*(\d{20,})", "$1")
    return (
        pl.DataFrame({"padded": padded, "name": names})
        .select(pl.arg_sort_by("padded", "name"))
        .to_series()
    )


def factorize_column(column: pl.Series) -> tuple[pl.Series, Array]:
    """Return the distinct values in natural order, and the index of each cell (-1 for null)."""
    if isinstance(column.dtype, pl.Categorical):
        names = get_unique_strings(column)
        physical_codes = column.to_physical().fill_null(len(names)).to_numpy()
        is_used, lookup = np.zeros(len(names) + 1, bool), np.full(len(names) + 1, -1, np.int32)
        is_used[physical_codes] = True
        used_codes = np.flatnonzero(is_used[:-1])
        used_codes = used_codes[argsort_natural(names.gather(used_codes))]
        lookup[used_codes] = np.arange(len(used_codes))
        return names.gather(used_codes).alias(column.name), lookup[physical_codes]
    distinct = column.unique().drop_nulls()
    distinct = distinct.gather(argsort_natural(distinct))
    indices = pl.int_range(len(distinct), dtype=pl.Int32, eager=True)
    return distinct, column.replace_strict(
        distinct, indices, default=-1, return_dtype=pl.Int32
    ).to_numpy()


def parse_class_column(column: pl.Series) -> pl.Series:
    """Parse labels or groups, with null for missing values. "None" and "-" are valid classes."""
    if not is_text(column):
        return column
    column = column.cast(pl.String)
    is_missing = column.is_in(NULL_CLASS_TOKENS)
    return cast_losslessly(column.set(is_missing.fill_null(False), None))
