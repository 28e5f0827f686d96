"""Parse delimited text to blocks of string cells. Small files with one header share a block."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.io.options import ReadOptions
from uneven.io.parsing import sources
from uneven.io.parsing.layout import (
    MAX_SAMPLE_BYTES,
    MAX_SAMPLE_LINES,
    SPACE_SEPARATOR,
    UNITS_SAMPLE_ROWS,
    CsvLayout,
    check_layout_options,
    count_leading_lines,
    is_units_row,
    split_rows,
)

# Bookkeeping columns of a block. Header names are stripped, so these cannot collide.
ROW_COLUMN, FILE_INDEX_COLUMN = " #row", " #file"
_NUMBER_BYTES_PATTERN = re.compile(rb"[-+]?\d[-+:\d.eE]*")


class TextChunk(NamedTuple):
    """Whole data lines of one file, in UTF-8."""

    content: bytes
    layout: CsvLayout
    first_line_number: int
    line_count: int
    file_index: int


class TextSplitter:
    """Split files into their layout and `TextChunk`s, and record the rows that are not data."""

    def __init__(self, options: ReadOptions, detects_units: bool) -> None:
        check_layout_options(options)
        self.options = options
        has_explicit_start = options.skip_rows is not None and bool(options.header_row)
        self.detects_units = detects_units and not has_explicit_start
        self.units_rows: dict[int, tuple[int, list[str]]] = {}  # file index -> (line number, cells)
        self._layouts: dict[bytes, CsvLayout] = {}  # by first line
        self._known_units: set[tuple[str, ...]] = set()

    def split_file(
        self, blocks: Iterator[bytes], file_index: int
    ) -> tuple[CsvLayout, Iterator[TextChunk]]:
        head = next(blocks, b"")
        head = head if b"\n" in head else head.replace(b"\r", b"\n")
        leading_count = count_leading_lines(self.options)
        head = _skip_lines(head, leading_count, blocks)
        layout = self._detect_layout(head, leading_count)
        head = _skip_lines(head, layout.data_line_index - leading_count, blocks)
        line_number = layout.data_line_index + 1
        if self.detects_units and layout.has_header and (units := self._find_units(head, layout)):
            line_count, cells = units
            self.units_rows[file_index] = line_number + line_count - 1, cells
            head, line_number = _skip_lines(head, line_count, blocks), line_number + line_count
        return layout, _iter_chunks(chain([head], blocks), layout, line_number, file_index)

    def _detect_layout(self, head: bytes, leading_count: int) -> CsvLayout:
        first_line = head[: head.find(b"\n") + 1]
        if layout := self._layouts.get(first_line):
            return layout
        # Files without a header share a layout if their first lines differ only in the numbers.
        line_shape = b"\n" + _NUMBER_BYTES_PATTERN.sub(b"0", first_line)
        if layout := self._layouts.get(line_shape):
            return layout
        layout = CsvLayout.from_text("".join(_sample_lines(head, MAX_SAMPLE_LINES)), self.options)
        if layout.has_header:
            if self.options.header_row or layout.data_line_index == leading_count + 1:
                self._layouts[first_line] = layout
        elif layout.data_line_index == leading_count:
            self._layouts[line_shape] = layout
        return layout

    def _find_units(self, head: bytes, layout: CsvLayout) -> tuple[int, list[str]] | None:
        """Return the number of lines up to the end of a row of units, and its cells."""
        fields = head[: head.find(b"\n")].split(layout.separator.encode())  # a quick first test
        if any(map(bytes.isdigit, fields)) or any(map(_NUMBER_BYTES_PATTERN.fullmatch, fields)):
            return None
        rows = split_rows(_sample_lines(head, UNITS_SAMPLE_ROWS), layout.separator)
        if not rows or rows[0].cells[0].startswith("# "):
            return None
        if tuple(cells := rows[0].cells) not in self._known_units:
            if not is_units_row([row.cells for row in rows], self.options):
                return None
            self._known_units.add(tuple(cells))
        return rows[0].end, cells


def _sample_lines(content: bytes, line_count: int) -> list[str]:
    lines = islice(io.BytesIO(content[:MAX_SAMPLE_BYTES]), line_count)
    return [line.decode(errors="ignore") for line in lines]


def _skip_lines(head: bytes, line_count: int, blocks: Iterator[bytes]) -> bytes:
    """Return the text after `line_count` lines of `head`, which continues in `blocks`."""
    offset = 0
    for _ in range(line_count):
        offset = head.find(b"\n", offset) + 1 or len(head)
        if offset == len(head):
            head, offset = next(blocks, b""), 0
            if not head:
                break
    return head[offset:]


def _iter_chunks(
    blocks: Iterator[bytes], layout: CsvLayout, line_number: int, file_index: int
) -> Iterator[TextChunk]:
    for block in filter(None, blocks):
        if layout.separator == SPACE_SEPARATOR:
            block = b"\n".join(
                b"" if line.startswith(b"#") else b" ".join(line.split())
                for line in block.split(b"\n")
            )
        if not block.endswith(b"\n"):
            _check_not_truncated(block[block.rfind(b"\n") + 1 :], layout)
            block += b"\n"
        line_count = sources.count_bytes(block, b"\n")
        yield TextChunk(block, layout, line_number, line_count, file_index)
        line_number += line_count


def _check_not_truncated(last_line: bytes, layout: CsvLayout) -> None:
    cell_count = last_line.count(layout.separator.encode()) + 1
    if 1 < cell_count < len(layout.column_names) and b'"' not in last_line:
        raise InputError(
            f"the last row has {cell_count} cells; expected {len(layout.column_names)}. The file "
            "is probably truncated. Remove that row."
        )


def parse_chunks(
    chunks: Sequence[TextChunk], skip_blank_lines: bool, float_names: Collection[str] = ()
) -> pl.DataFrame:
    """Return the string cells of `chunks`, with `ROW_COLUMN` and `FILE_INDEX_COLUMN`.

    The chunks have one separator and header. The row number in an `InputError` is valid for a
    single chunk. A blank line is a null row unless `skip_blank_lines`. The columns in
    `float_names` are Float64; if there are any, a failure raises `PolarsError`.
    """
    content, layout = b"".join(chunk.content for chunk in chunks), chunks[0].layout
    try:
        cells = pl.read_csv(
            content,
            separator=layout.separator,
            has_header=False,
            schema={
                name: pl.Float64 if name in float_names else pl.String
                for name in layout.column_names
            },
            missing_columns="insert",
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError as error:
        if float_names:
            raise
        raise _create_parse_error(content, chunks[0]) from error
    line_counts = np.array([chunk.line_count for chunk in chunks])
    offsets = [chunk.first_line_number for chunk in chunks] - (line_counts.cumsum() - line_counts)
    line_numbers = np.arange(line_counts.sum(), dtype=np.uint32)
    line_numbers += offsets.astype(np.uint32).repeat(line_counts)
    file_indices = np.array([chunk.file_index for chunk in chunks], np.uint32).repeat(line_counts)
    lines = pl.DataFrame({ROW_COLUMN: line_numbers, FILE_INDEX_COLUMN: file_indices})
    starts_row = np.ones(len(lines), bool)
    if len(cells) != len(lines):
        lines = lines.filter(starts_row := _find_row_starts(content))
        if len(cells) != len(lines):
            raise _create_parse_error(content, chunks[0])
    # With chunks of equal lengths in all columns, later operations do not copy the cells.
    bounds = pairwise(accumulate(cells.to_series().chunk_lengths(), initial=0))
    cells = cells.hstack(pl.concat([lines[start:end] for start, end in bounds], rechunk=False))
    if layout.separator == SPACE_SEPARATOR:
        _check_complete_rows(cells, layout)
    if skip_blank_lines:
        has_text = np.array([bool(line.strip(b" \r")) for line in content.split(b"\n")[:-1]])
        cells = cells.filter(has_text[starts_row])
    return cells


def _find_row_starts(content: bytes) -> Array:
    """Return a mask of the lines that do not start inside a quoted cell."""
    codes = np.frombuffer(content, np.uint8)
    line_ends = np.flatnonzero(codes == ord("\n"))
    quote_counts = np.flatnonzero(codes == ord('"')).searchsorted(line_ends[:-1])
    return np.concatenate([[True], quote_counts % 2 == 0])


def _check_complete_rows(cells: pl.DataFrame, layout: CsvLayout) -> None:
    """Raise `InputError` for a short row, since spaces do not show which of its cells is empty."""
    second, last = (cells[layout.column_names[index]] for index in (1, -1))
    for row_number in cells[ROW_COLUMN].filter(second.is_not_null() & last.is_null()).head(1):
        raise InputError(
            f"row {row_number} has fewer than {len(layout.column_names)} cells separated by "
            "spaces. Write NA in each empty cell, or remove the row."
        )


def _create_parse_error(content: bytes, chunk: TextChunk) -> InputError:
    separator, width = chunk.layout.separator, len(chunk.layout.column_names)
    rows = csv.reader(io.StringIO(content.decode()), delimiter=separator)
    line_count = next((rows.line_num for row in rows if len(row) > width), None)
    return InputError(
        f"row {chunk.first_line_number + line_count - 1} has more cells than the {width} in the "
        f"header. Quote any cell that contains {separator!r}."
        if line_count
        else "a quotation mark is never closed, so rows cannot be parsed. Close or remove it."
    )
