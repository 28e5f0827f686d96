"""Convert a workbook sheet to CSV text."""

import csv
import io
import re
import zipfile
from datetime import date, datetime, time, timedelta

import polars as pl
lazy from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from uneven.core.exceptions import InputError, format_items
from uneven.core.limits import check_zip_size
from uneven.core.notices import emit_warning
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import (
    COMMA_NUMBER_PATTERN,
    detect_decimal_mark,
    normalize_decimal_marks,
)
from uneven.io.parsing.columns import resolve_column
from uneven.io.parsing.formulas import find_unsaved_formulas, parse_cell_reference

WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

type _Cell = int | float | str | bool | time | date | datetime | timedelta


def convert_sheet_to_csv(content: bytes, options: ReadOptions) -> str:
    """Return the sheet as CSV with decimal points, including in numbers stored as text."""
    rows = _read_sheet_rows(content, options.sheet)
    strings = pl.Series(
        "text", list({cell for row in rows for cell in row if isinstance(cell, str)}), pl.String
    )
    numbers = strings.filter(strings.str.contains(COMMA_NUMBER_PATTERN))
    mark = options.explicit_decimal or detect_decimal_mark(numbers.to_frame(), options.decimal)
    normalized = dict(zip(numbers, normalize_decimal_marks(numbers, mark), strict=True))
    # Keep each sheet row on one line, so that line numbers are row numbers.
    normalized |= {text: re.sub(r"\s*\n\s*", " ", text) for text in strings if "\n" in text}

    def normalize_cell(cell: object) -> object:
        # A workbook stores the id 7 as 7.0.
        return (
            int(cell)
            if isinstance(cell, float) and cell.is_integer()
            else normalized.get(cell, cell)
        )

    if all(sum(cell != "" for cell in row) < 2 for row in rows):  # one column, perhaps not A
        rows = [[cell for cell in row if cell != ""] for row in rows]
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(normalize_cell, row) for row in rows)
    return buffer.getvalue()


def _clear_unsaved_formulas(rows: list[list[_Cell]], content: bytes, sheet: str) -> None:
    references = find_unsaved_formulas(content, sheet)
    for row, column in map(parse_cell_reference, references):
        if row < len(rows) and column < len(rows[row]):
            rows[row][column] = ""
    if references:
        emit_warning(
            f"{len(references):,} formulas have no saved result and were read as missing: "
            f"{format_items(references)}. To compute them, open the workbook and save it."
        )


def load_table_sheets(content: bytes, name: str | None) -> list[CalamineSheet]:
    """Return the sheets that hold a table; or only the sheet `name`, if it does."""
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_zip_size(archive)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = (
            [resolve_column("sheet", name, workbook.sheet_names, "sheet")]
            if name
            else workbook.sheet_names
        )
        sheets = (workbook.get_sheet_by_name(title, load_merged_cells=True) for title in names)
        tall_sheets = [sheet for sheet in sheets if sheet.height > 1]
    except CalamineError as error:
        raise InputError(f"the file is not a workbook, or is corrupt ({error}).") from error
    return [sheet for sheet in tall_sheets if sheet.width > 1] or tall_sheets


def _read_sheet_rows(content: bytes, name: str | None) -> list[list[_Cell]]:
    table_sheets = load_table_sheets(content, name)
    if len(table_sheets) != 1:
        raise InputError(
            f"sheets {format_items(sheet.name for sheet in table_sheets)} each hold a table. "
            "Set `sheet=` to one of them."
            if table_sheets
            else "found no table; expected a sheet with at least 2 rows."
        )
    rows = table_sheets[0].to_python(skip_empty_area=False)
    if content.startswith(b"PK"):
        _clear_unsaved_formulas(rows, content, table_sheets[0].name)
    # Copy a vertically merged cell, such as an id, to each of its rows.
    for (top, left), (bottom, right) in table_sheets[0].merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left == right < len(rows[0]) else ():
            row[left] = rows[top][left]
    return rows
