"""One-hot encoding of text channels: one indicator, named channel=category, per category."""

from collections.abc import Mapping, Sequence

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import NULL_TOKENS, argsort_natural
from uneven.io.parsing.columns import match_column
from uneven.io.tables.leakage import get_category_leakage_reason
from uneven.io.tables.values import has_number_pairs
from uneven.preprocessing.static_features import MAX_STATIC_CATEGORIES

MAX_INFERRED_CATEGORIES = 20  # in a column that is not listed in `channels=`
# Dates, times, and numbers with a unit or a slash are ordered; one-hot encoding loses the order.
_QUANTITY_PATTERN = r"\d[-/.:]\d+[-/.:]\d|\d:\d\d|^[-+<>~]?\s*\d[\d.,/]*(\s|[°%]|$)"


class CategoricalChannelEncoder:
    """One-hot encoder of text channels. The categories of a fitted model are never extended."""

    def __init__(self, options: ReadOptions) -> None:
        self.fitted_categories: Mapping[str, Sequence[str]] = options.categories or {}
        self.missing_codes = [str(code).lower() for code in options.missing or ()]
        self.is_frozen = bool(options.fitted_channels)
        self.channel_categories = dict(self.fitted_categories)

    def is_fitted_categorical(self, name: str) -> bool:
        return match_column(name, list(self.fitted_categories)) is not None

    def get_exclusion_reason(
        self, column: pl.Series, series_indices: Array, times: pl.Series
    ) -> str | None:
        """Return why a text column is not inferred to be a channel, or None if it is one."""
        if has_number_pairs(column):
            return None
        if self.is_frozen:
            return "text that the model was not fitted on"
        text = self._normalize_text(column)
        unique_values = text.drop_nulls().unique()
        if not 1 < len(unique_values) <= min(MAX_INFERRED_CATEGORIES, text.count() - 1):
            return (
                f"text is not categorical: {len(unique_values):,} distinct of {text.count():,} "
                f"values, expected 2 to {MAX_INFERRED_CATEGORIES} distinct values with repeats"
            )
        if 2 * unique_values.str.contains(_QUANTITY_PATTERN).sum() > len(unique_values):
            return "text is mostly dates, times or numbers with units"
        rows = pl.DataFrame({"series": series_indices, "time": times, "value": text.rank("dense")})
        return get_category_leakage_reason(
            rows.drop_nulls("value").sort("series", "time"), column.name
        )

    def warn_new_categorical_channels(self) -> None:
        if new_channels := [
            name for name in self.channel_categories if name not in self.fitted_categories
        ]:
            emit_warning(
                f"Encoded the text in {format_items(new_channels)} as categories. "
                "To omit a channel, list it in `exclude=`."
            )

    def encode_one_hot(self, column: pl.Series) -> list[pl.Series]:
        """Return one Float64 indicator per category, null where `column` is missing."""
        text = self._normalize_text(column)
        name = match_column(column.name, list(self.fitted_categories)) or column.name
        unique_values = text.drop_nulls().unique()
        if name not in self.channel_categories:
            if len(unique_values) > MAX_STATIC_CATEGORIES:
                raise InputError(
                    f"the channel {name!r} has {len(unique_values):,} distinct text values; "
                    f"expected at most {MAX_STATIC_CATEGORIES}. Merge categories, or remove it "
                    "from `channels=`."
                )
            self.channel_categories[name] = tuple(
                unique_values.gather(argsort_natural(unique_values))
            )
        if unseen_categories := sorted({*unique_values} - {*self.channel_categories[name]}):
            emit_warning(
                f"The channel {name!r} has categories that were not seen in training: "
                f"{format_items(unseen_categories)}. All indicators are 0 for them."
            )
        return [
            (text == category).cast(pl.Float64).alias(f"{name}={category}")
            for category in self.channel_categories[name]
        ]

    def _normalize_text(self, column: pl.Series) -> pl.Series:
        text = (
            column.cast(pl.String).str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
        )
        # "none" is a category, not a null token. So is "-" in a column that also contains "+".
        fitted_values = self.fitted_categories.get(
            match_column(column.name, list(self.fitted_categories)) or "", ()
        )
        is_signed = "-" in fitted_values or text.str.contains("+", literal=True).any()
        null_tokens = {*NULL_TOKENS} - ({"none", "-"} if is_signed else {"none"})
        return text.set(text.is_in([*null_tokens, *self.missing_codes]).fill_null(False), None)
