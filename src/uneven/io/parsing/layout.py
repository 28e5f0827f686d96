"""Detect the layout of delimited text: the separator, the header and a row of units."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

lazy from clevercsv import Detector

from uneven.core.exceptions import InputError, check_integer, format_items
from uneven.core.limits import check_channel_count
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import NULL_TOKENS, normalize_spaces
from uneven.io.parsing.columns import find_columns_by_role

SEPARATORS = [",", ";", "\t", "|"]
SPACE_SEPARATOR = " "  # stands for a run of spaces
NO_SEPARATOR = "\x1f"  # a control character that a table of one column does not contain
MAX_SAMPLE_LINES, MAX_SAMPLE_BYTES, MAX_SNIFF_BYTES = 200, 2_000_000, 4_000
UNITS_SAMPLE_ROWS = 30
_SEPARATOR_PATTERN = re.compile(r"[,;\t|]")
_NUMBER_PATTERN = re.compile(r"\s*[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
# A number, a censored number, a date or a time of day.
_VALUE_PATTERN = re.compile(
    rf"[<>≤≥=]*{_NUMBER_PATTERN.pattern}"
    r"|\s*[-+]?(\d+[-/. ]+\w+[-/. ]+\d|\d+:\d\d|\d{4}-\d\d|[A-Za-z]{3,9}\.? \d\d?,? \d{4}).*"
)


class _Row(NamedTuple):
    start: int  # 0-based index of its first line
    end: int  # index of the line after its last
    cells: list[str]


class CsvLayout(NamedTuple):
    separator: str
    column_names: tuple[str, ...]
    data_line_index: int  # 0-based index of the first line of data
    has_header: bool

    @classmethod
    def from_text(cls, text: str, options: ReadOptions) -> CsvLayout:
        """Detect the layout of `text`, which starts after `count_leading_lines(options)` lines."""
        lines = list(islice(io.StringIO(text, newline="\n"), MAX_SAMPLE_LINES))
        if options.header_row and lines:
            lines[0] = re.sub(r"^# +", "", lines[0])
        separator = _detect_separator(lines, options)
        rows = split_rows(lines, separator)
        if options.header_row:
            if not rows or rows[0].start:
                raise InputError(
                    f"`header_row=` is {options.header_row}, but that line is empty or beyond the "
                    "end of the file; expected the line of the column names."
                )
            header, data_index = rows[0].cells, rows[0].end + (options.skip_rows or 0)
            width = len(header)
        else:
            header, data_index, width = _locate_table(rows, separator, options)
        if separator == SPACE_SEPARATOR and header:
            header = [header[0].removeprefix("#"), *header[1:]]
        return cls(
            separator,
            _build_column_names(header, width, options),
            count_leading_lines(options) + data_index,
            bool(header),
        )


def check_layout_options(options: ReadOptions) -> None:
    for name in ("header_row", "skip_rows"):
        if (line_count := getattr(options, name)) is not None:
            check_integer(name, line_count, 0)


def count_leading_lines(options: ReadOptions) -> int:
    """Return the number of lines at the top of a file that `options` says to skip."""
    return options.header_row - 1 if options.header_row else options.skip_rows or 0


def split_rows(lines: Sequence[str], separator: str) -> list[_Row]:
    """Return the rows of `lines` that are not blank."""
    if separator == SPACE_SEPARATOR:
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader((line.rstrip("\r\n") + "\n" for line in lines), delimiter=separator)
    rows, start = [], 0
    for cells in reader:
        if any(cells):
            rows.append(_Row(start, reader.line_num, cells))
        start = reader.line_num
    return rows


def has_values(cells: Sequence[str]) -> bool:
    """Return whether any of `cells` is a number, a date or a time."""
    return any(map(_VALUE_PATTERN.fullmatch, cells))


def is_units_row(rows: Sequence[Sequence[str]], options: ReadOptions) -> bool:
    """Return whether `rows[0]` has no values, and text where the other rows have values.

    A row of dashes is a row of units without any unit.
    """
    if len(rows) < 2 or has_values(rows[0]):
        return False
    if {cell.strip() for cell in rows[0]} - {""} == {"-"}:
        return True
    null_tokens = {*NULL_TOKENS, *(str(code).lower() for code in options.missing or ())}
    unit_count = text_count = 0
    for index, cell in enumerate(rows[0]):
        if cell.strip().lower() in null_tokens:
            continue
        below = [row[index] for row in rows[1:] if index < len(row)]
        below = [text for text in below if text.strip().lower() not in null_tokens]
        if cell in below:  # such as an id or a channel name
            return False
        if below:
            is_numeric = sum(has_values([text]) for text in below) >= 0.8 * len(below)
            unit_count, text_count = unit_count + is_numeric, text_count + (not is_numeric)
    # One word beside a text id is more likely a stray value.
    return unit_count > min(text_count, 1)


def _is_comment(row: _Row) -> bool:
    return row.cells[0] == "#" or row.cells[0].startswith("# ")


def _is_data_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` are all values or missing. pandas writes the header ",0,1"."""
    present = [cell for cell in cells if cell.strip().lower() not in NULL_TOKENS]
    return bool(cells[0].strip() and present) and all(map(_VALUE_PATTERN.fullmatch, present))


def _detect_separator(lines: list[str], options: ReadOptions) -> str:
    lines = [line for line in lines if line.strip() and line[:2] != "# "]
    delimited_lines = [line for line in lines if _SEPARATOR_PATTERN.search(line)]
    if options.decimal == "," and not re.search(r"[;\t|]|\D,|,\D|,\d+,", "".join(delimited_lines)):
        delimited_lines = []  # Every comma is a decimal mark.
    # A comma in a title does not make it the separator of the rows of numbers below.
    if not delimited_lines or len(lines) < 2 * sum(
        not _SEPARATOR_PATTERN.search(line) and _is_data_row(line.split()) for line in lines
    ):
        return SPACE_SEPARATOR if _is_space_separated(lines) else NO_SEPARATOR
    # Titles and comments come first, so detect the dialect from the last lines.
    sample = "".join(
        line[: MAX_SNIFF_BYTES // 4].rstrip("\r\n") + "\n" for line in delimited_lines[-30:]
    )
    sample = re.sub(r'"[^"]*"|["\'\0]', "q", sample)[-MAX_SNIFF_BYTES:]
    if len(candidates := [separator for separator in SEPARATORS if separator in sample]) < 2:
        return next(iter(candidates), NO_SEPARATOR)
    if not (dialect := Detector().detect(sample, delimiters=candidates)) or not dialect.delimiter:
        raise _create_no_table_error()
    return str(dialect.delimiter)


def _is_space_separated(lines: list[str]) -> bool:
    """Distinguish columns from one column of cells with spaces, such as "5 Jan 2024"."""
    rows = [row.cells for row in split_rows(lines, SPACE_SEPARATOR)]
    numeric_row_count = sum(
        len(cells) > 1 and any(map(_NUMBER_PATTERN.fullmatch, cells)) for cells in rows
    )
    if 2 * numeric_row_count < max(len(rows), 1):
        return False
    first_wide_row = next(cells for cells in rows if len(cells) > 1)
    return len(rows[0]) > 1 or _is_data_row(first_wide_row) or not has_values(first_wide_row)


def _locate_table(
    rows: list[_Row], separator: str, options: ReadOptions
) -> tuple[list[str], int, int]:
    """Return the header (empty if there is none), the index of the first data line, the width."""
    candidates = [
        row
        for row in rows
        if not (_is_comment(row) if separator == SPACE_SEPARATOR else row.cells[0][:2] == "# ")
    ]
    widths = Counter(len(row.cells) for row in candidates if len(row.cells) > 1)
    width = max(widths, key=widths.__getitem__, default=1)
    if options.header_row == 0 and candidates:
        return [], candidates[0].start, width
    first_row = _find_first_row(_skip_annotations(candidates), width, separator)
    # `column_names=` implies that a row with a text id and numbers is data.
    if not (
        _is_data_row(first_row.cells)
        or (options.column_names is not None and has_values(first_row.cells))
    ):
        return first_row.cells, first_row.end, len(first_row.cells)
    rows_above = [row for row in rows if row.end == first_row.start]
    names = list(rows_above[0].cells) if rows_above else []
    if names and _is_comment(rows_above[0]):  # numpy.savetxt writes the header as a comment.
        names = names[1:] if names[0] == "#" else [names[0][2:], *names[1:]]
    elif len(names) == 1 and re.fullmatch(r"-?\d+,\d+", line := separator.join(first_row.cells)):
        raise InputError(
            f"{line!r} below {names[0]!r} could be one number or two. Set `decimal=` to ',' if it "
            "is one, or `skip_rows=` to skip the title."
        )
    is_header = len(names) == width and not has_values(names[-1:] if names[:1] != [""] else [])
    return names if is_header else [], first_row.start, width


def _find_first_row(rows: list[_Row], width: int, separator: str) -> _Row:
    """Return the first row that spans the `width` of the table, and is not a title."""
    if width == 1:
        is_prose = 2 * sum(
            " " in row.cells[0].strip() and not has_values(row.cells) for row in rows
        )
        if rows and is_prose <= len(rows) and (len(rows) > 1 or has_values(rows[0].cells)):
            return rows[0]
        raise _create_no_table_error()
    for row, next_row in pairwise([*rows, _Row(0, 0, [])]):
        name_count = sum(bool(cell.strip()) for cell in row.cells)
        word_count = sum(cell.strip()[:1].isalpha() for cell in next_row.cells)
        if separator == SPACE_SEPARATOR:
            is_title = len(row.cells) != width
        else:
            is_title = name_count < width == word_count or len(row.cells) < width - 1
        if not is_title and (
            name_count > max(1, width / 2) or (len(row.cells) == width and _is_data_row(row.cells))
        ):
            return row
    raise _create_no_table_error()


def _skip_annotations(rows: list[_Row]) -> list[_Row]:
    """Drop the leading rows that start with "#", unless the first is the header, such as "#id"."""
    count = len(list(takewhile(lambda row: row.cells[0].startswith("#"), rows)))
    if not 0 < count < len(rows) or has_values(rows[count].cells):
        return rows
    has_time = [bool(find_columns_by_role("time", rows[index].cells)) for index in (0, count)]
    return rows[count:] if count > 1 or has_time == [False, True] else rows


def _create_no_table_error() -> InputError:
    return InputError(
        "found no table: expected rows of cells, separated by commas, semicolons, tabs, pipes or "
        "spaces. If there is one, set `header_row=` to the line of its header, or to 0."
    )


def _build_column_names(header: list[str], width: int, options: ReadOptions) -> tuple[str, ...]:
    check_channel_count(width - 100, "Put times in rows, not in columns.")
    names = [
        re.sub(r"\s*\n\s*", " ", normalize_spaces(unicodedata.normalize("NFC", name))).strip()
        or f"Unnamed: {index}"
        for index, name in enumerate(header)
    ] or [f"column_{index + 1}" for index in range(width)]
    if options.column_names and not (header and "column_names" in options.inherited):
        if len(options.column_names) > width:
            raise InputError(
                f"`column_names=` has {len(options.column_names)} names; expected at most {width}, "
                "the number of columns."
            )
        names[: len(options.column_names)] = (str(name).strip() for name in options.column_names)
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"the header has duplicate names {format_items(duplicates)}. Rename them, or set "
            "`column_names=`; if there is no header, set `header_row=` to 0."
        )
    return tuple(names)
