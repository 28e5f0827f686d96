"""Escaping of user-supplied text for terminals, spreadsheets and notebook tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape

lazy import polars as pl
lazy from rich.table import Table
lazy from rich.text import Text

# C0 and C1 control characters except tab and newline, and bidirectional text controls.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA_PATTERN = r"^[=+\-@\t\r]"


def escape_control_characters(text: str) -> str:
    """Replace each character that a terminal would interpret with its Python escape."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def escape_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""

    def escape_text(text: pl.Expr) -> pl.Expr:
        is_number = text.cast(pl.Float64, strict=False).is_not_null()
        is_formula = text.str.contains(_FORMULA_PATTERN) & ~is_number & (text.str.len_chars() > 1)
        return pl.when(is_formula).then("'" + text).otherwise(text)

    texts = [index for index, dtype in enumerate(table.dtypes) if dtype == pl.String]
    table = table.with_columns(
        escape_text(pl.nth(index)).alias(table.columns[index]) for index in texts
    )
    table.columns = (
        pl.DataFrame({"name": table.columns}).select(escape_text(pl.first())).to_series().to_list()
    )
    return table


def render_html_table(title: str, rows: Mapping[str, str]) -> str:
    left_align = 'style="text-align:left"'
    body = "".join(
        f"<tr><th {left_align}>{escape(name)}</th><td {left_align}>{escape(text)}</td></tr>"
        for name, text in rows.items()
    )
    return f"<div><p><code>{escape(title)}</code></p><table>{body}</table></div>"


def build_text_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], n_texts: int = 1
) -> Table:
    """Return a Rich table whose first `n_texts` columns are left-aligned, without markup."""
    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(
            Text(escape_control_characters(name)),
            justify="left" if index < n_texts else "right",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(escape_control_characters(str(cell))) for cell in row))
    return table
