"""Load a table from a file or a DataFrame as a Polars DataFrame of normalized cells."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from uneven.core.exceptions import EmptyTableError, InputError, format_items
from uneven.core.memory import check_available_memory
from uneven.core.notices import emit_warning
from uneven.io.options import ReadOptions
from uneven.io.parsing import sources
from uneven.io.parsing.cells import detect_decimal_mark, normalize_spaces
from uneven.io.parsing.column_types import COMMA_CELL_PATTERN, ColumnConverter, clean_column
from uneven.io.parsing.column_types import clean_text as clean_text
from uneven.io.parsing.delimited import (
    FILE_INDEX_COLUMN,
    ROW_COLUMN,
    TextChunk,
    TextSplitter,
    parse_chunks,
)
from uneven.io.parsing.frames import cast_categoricals_to_string, convert_dataframe
from uneven.io.parsing.layout import UNITS_SAMPLE_ROWS, CsvLayout, is_units_row
from uneven.io.parsing.selection import BlockSelector
from uneven.io.parsing.typed_formats import PARQUET_MAGIC, is_typed_table, parse_typed_table
from uneven.io.parsing.workbook import WORKBOOK_MAGICS, convert_sheet_to_csv

ROW_NUMBER_COLUMN = "(row)"  # In a batch, this column holds the original row numbers.
ROWS_PER_BLOCK = 250_000  # of a lazy scan
_DEFAULT_OPTIONS = ReadOptions()


class LoadedTable(NamedTuple):
    """Each data row of the source is in `cells`, in `sparse_rows`, or in one of the counts."""

    cells: pl.DataFrame  # Text is String, or Categorical where that saves much memory.
    row_numbers: pl.Series  # the number of each row in the source, for messages
    has_decimal_points: bool = False  # whether "." is known to be the decimal mark
    sparse_rows: pl.DataFrame | None = None  # rows dropped for having too few non-null cells
    unselected_row_count: int = 0  # rows that `where=` or `channels=` dropped while loading
    unloaded_columns: tuple[str, ...] = ()  # columns of a long table that no role needs
    units_row_count: int = 0  # rows of units below a header, at most one per file

    def resolve_decimal_mark(self, columns: list[str], options: ReadOptions) -> str | None:
        """Return the decimal mark, or None to infer it per column and read "." as a point."""
        if self.has_decimal_points:
            return options.explicit_decimal if options.explicit_decimal == "." else None
        return options.explicit_decimal or detect_decimal_mark(
            self.cells.select(columns), options.decimal
        )

    def filter_rows(self, mask: pl.Series) -> LoadedTable:
        return (
            self
            if mask.all()
            else self._replace(
                cells=self.cells.filter(mask), row_numbers=self.row_numbers.filter(mask)
            )
        )


class TextTable(NamedTuple):
    layout: CsvLayout
    chunks: Iterator[TextChunk]
    is_workbook: bool


type OpenedTable = TextTable | pl.DataFrame | pl.LazyFrame


def load_table(
    source: object,
    options: ReadOptions = _DEFAULT_OPTIONS,
    is_verbatim: Callable[[str], bool] | None = None,
    fewest_cells: int = 2,
    *,
    load_all_columns: bool = False,
) -> LoadedTable:
    """Load a path or a DataFrame, and drop rows with fewer than `fewest_cells` non-null cells.

    In a table of series, such rows are comments or footers. A column of a text file stays a string
    column if `is_verbatim(name)` is true or `is_verbatim` is None. `options.where` and
    `options.channels` select rows while loading, and `load_all_columns` keeps unused columns.
    """
    loader = TableLoader(options, is_verbatim, fewest_cells, load_all_columns)
    loader.load_tables(lambda: _iter_single_table(source, loader.splitter))
    table = loader.build_table()
    return table._replace(
        cells=table.cells.drop(FILE_INDEX_COLUMN, strict=False),
        sparse_rows=None if (rows := table.sparse_rows) is None else rows.drop(FILE_INDEX_COLUMN),
    )


def read_column_names(source: object, options: ReadOptions = _DEFAULT_OPTIONS) -> list[str]:
    """Return the header of a path or a DataFrame; for a collection, of its first table file."""
    splitter = TextSplitter(options, detects_units=False)
    if not (isinstance(source, Path) and sources.is_collection(source)):
        return list(get_column_names(next(_iter_single_table(source, splitter))))
    for name, stream in sources.iter_streams(source):
        if (
            sources.is_table_file(name)
            and (table := open_member(name, stream, splitter, 0)) is not None
        ):
            return list(get_column_names(table))
    raise create_no_table_file_error()


def create_no_table_file_error() -> InputError:
    return InputError(
        "found no table; expected a non-empty file with one of the extensions "
        f"{format_items(sources.TABLE_EXTENSIONS, 20)}."
    )


def get_column_names(table: OpenedTable) -> tuple[str, ...]:
    if isinstance(table, TextTable):
        return table.layout.column_names
    names = table.collect_schema().names()
    return tuple(normalize_spaces(name) for name in names if name != ROW_NUMBER_COLUMN)


def open_file(stream: Any, splitter: TextSplitter, file_index: int) -> OpenedTable:
    """Open a stream from `iter_streams`. Of a text file, this reads only the first block."""
    if is_typed_table(head := stream.peek()):
        return parse_typed_table(sources.read_stream(stream))
    if is_workbook := head.startswith(WORKBOOK_MAGICS):
        blocks = iter(
            [convert_sheet_to_csv(sources.read_stream(stream), splitter.options).encode()]
        )
    else:
        blocks = sources.iter_utf8_blocks(stream)
    return TextTable(*splitter.split_file(blocks, file_index), is_workbook)


def open_member(
    name: str, stream: Any, splitter: TextSplitter, file_index: int
) -> OpenedTable | None:
    """Open a file of a collection. Return None if it is empty, or JSON metadata."""
    if not (head := stream.peek().lstrip()):
        return None
    is_json_object = (
        name.lower().endswith(".json") and head.removeprefix(b"\xef\xbb\xbf")[:1] == b"{"
    )
    try:
        table = open_file(stream, splitter, file_index)
    except InputError as error:
        if name.lower().endswith(".json") and not str(error).startswith("invalid JSON"):
            return None
        raise InputError(f"{name}: {error}") from error.__cause__
    is_single_record = not isinstance(table, pl.DataFrame) or len(table) < 2
    return None if is_json_object and is_single_record else table


def _iter_single_table(source: object, splitter: TextSplitter) -> Iterator[OpenedTable]:
    """Yield the one table of `source`. Its file stays open until the iterator advances."""
    if not isinstance(source, Path):
        yield source if isinstance(source, pl.LazyFrame) else convert_dataframe(source)
        return
    for name, stream in sources.iter_single_stream(source):
        is_parquet_file = name == source.name and stream.peek().startswith(PARQUET_MAGIC)
        yield (
            pl.scan_parquet(source, glob=False, hive_partitioning=False)
            if is_parquet_file
            else open_file(stream, splitter, 0)
        )


class TableLoader:
    """Parse tables block by block, select the rows and columns of each block, and join them."""

    has_file_indices = False  # whether the cells keep `FILE_INDEX_COLUMN`
    path_columns: tuple[str, ...] = ()  # columns that are added after loading

    def __init__(
        self,
        options: ReadOptions,
        is_verbatim: Callable[[str], bool] | None,
        fewest_cells: int,
        load_all_columns: bool,
    ) -> None:
        self.options, self.fewest_cells = options, fewest_cells
        self.load_all_columns = load_all_columns
        self.converter = ColumnConverter(is_verbatim) if is_verbatim else None
        self.start_pass()

    def start_pass(self) -> None:
        self.splitter = TextSplitter(self.options, detects_units=self.fewest_cells > 0)
        self.selector = BlockSelector(
            self.options, self.fewest_cells, self.load_all_columns, self.path_columns
        )
        self.separators: list[str | None] = []  # by file index; None for a typed format
        self.workbook_indices: set[int] = set()
        self.comma_indices: set[int] = set()  # the files that have numbers with commas
        self._headerless_names: tuple[str, ...] = ()
        self._blocks: list[pl.DataFrame] = []
        self._pending_chunks: list[TextChunk] = []
        self._parsing: Future[None] | None = None
        self._pending_bytes = self._loaded_bytes = 0
        if self.converter:
            self.converter.start_pass()

    def load_tables(self, iter_tables: Callable[[], Iterator[OpenedTable]]) -> None:
        """Load `iter_tables()`, again if a late block changes the dtype of a column."""
        for pass_index in count():
            # Polars parses one block while this thread reads and decompresses the next.
            self._executor = ThreadPoolExecutor(1)
            with self._executor:
                for _ in self._iter_loading_steps(iter_tables()):
                    # A later pass continues, to find all remaining changes at once.
                    if pass_index == 0 and self.converter and self.converter.is_stale:
                        break
            if not (self.converter and self.converter.is_stale):
                return
            self.start_pass()

    def _iter_loading_steps(self, tables: Iterator[OpenedTable]) -> Iterator[None]:
        for file_index, table in enumerate(tables):
            if not isinstance(table, TextTable):
                self._flush_chunks()
                self.separators.append(None)
                self._add_frame(table, file_index)
                continue
            self.separators.append(table.layout.separator)
            self.workbook_indices.update([file_index] * table.is_workbook)
            if not table.layout.has_header:
                self._headerless_names = table.layout.column_names
            for chunk in table.chunks:
                self._add_chunk(chunk)
                yield
        self._flush_chunks()

    def prepare_block(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return a parsed block with the columns that selection and conversion should see."""
        return cells

    def describe_file(self, file_index: int) -> str:
        """Return the prefix of messages about one file."""
        return ""

    def _add_chunk(self, chunk: TextChunk) -> None:
        # An unclosed quotation mark must not continue into the next file.
        is_unclosed = sources.count_bytes(chunk.content, b'"') % 2
        pending = self._pending_chunks
        if pending and (is_unclosed or pending[0].layout[:2] != chunk.layout[:2]):
            self._flush_chunks()
        self._pending_chunks.append(chunk)
        self._pending_bytes += len(chunk.content)
        if is_unclosed or 2 * self._pending_bytes > sources.BLOCK_BYTES:
            self._flush_chunks(in_background=True)

    def _parse_chunks(self, chunks: list[TextChunk]) -> pl.DataFrame:
        try:
            return parse_chunks(chunks, skip_blank_lines=self.fewest_cells == 0)
        except InputError as error:
            if len(chunks) == 1:
                message = f"{self.describe_file(chunks[0].file_index)}{error}"
                raise InputError(message) from error.__cause__
        return pl.concat(self._parse_chunks([chunk]) for chunk in chunks)

    def _flush_chunks(self, in_background: bool = False) -> None:
        chunks, self._pending_chunks, self._pending_bytes = self._pending_chunks, [], 0
        if self._parsing:
            self._parsing.result()
        if in_background:
            self._parsing = self._executor.submit(self._load_chunks, chunks)
        elif chunks:
            self._load_chunks(chunks)

    def _load_chunks(self, chunks: list[TextChunk]) -> None:
        cells = None
        if self.converter and not self.selector.drops_rows(chunks[0].layout.column_names):
            parse = partial(parse_chunks, chunks, self.fewest_cells == 0)
            cells = self.converter.try_parse_floats(parse)
        cells = self._parse_chunks(chunks) if cells is None else cells
        cells = self.selector.select_block(self.prepare_block(cells))
        separator = chunks[0].layout.separator
        # In a comma-separated file, a decimal comma requires quotes.
        if any((b'"' if separator == "," else b",") in chunk.content for chunk in chunks):
            has_comma = pl.any_horizontal(False, pl.col(pl.String).str.contains(COMMA_CELL_PATTERN))
            self.comma_indices.update(cells.filter(has_comma)[FILE_INDEX_COLUMN].unique())
        if self.converter:
            if self._expects_decimal_commas(separator) or self.comma_indices:
                self.converter.restrict_to_integers()
            bookkeeping = cells.select(ROW_COLUMN, FILE_INDEX_COLUMN)
            cells = bookkeeping.hstack(
                self.converter.convert_block(cells.drop(bookkeeping.columns))
            )
        self._append_block(cells)

    def _expects_decimal_commas(self, separator: str | None) -> bool:
        """An inherited decimal comma does not apply to a file with commas between its cells."""
        return self.options.explicit_decimal == "," or (
            self.options.decimal == "," and separator != ","
        )

    def _add_frame(self, table: pl.DataFrame | pl.LazyFrame, file_index: int) -> None:
        if not (columns := get_column_names(table)):
            raise InputError("the table has no columns with a name or a value; expected a header.")
        frame = table.lazy().rename(normalize_spaces)
        if ROW_NUMBER_COLUMN in table.collect_schema():
            frame = frame.rename({ROW_NUMBER_COLUMN: ROW_COLUMN})
        else:
            frame = frame.with_row_index(ROW_COLUMN)
        if is_lazy := isinstance(table, pl.LazyFrame):
            frame = frame.drop(self.selector.find_unloaded_columns(frame, columns))
        frame = frame.with_columns(pl.lit(file_index, pl.UInt32).alias(FILE_INDEX_COLUMN))
        blocks: Iterator[pl.DataFrame]
        if is_lazy and self.selector.drops_rows(columns):
            blocks = iter(frame.collect_batches(chunk_size=ROWS_PER_BLOCK, lazy=True))
        else:
            cell_count = is_lazy and frame.select(pl.len()).collect().item() * len(columns)
            check_available_memory(16.0 * cell_count, "this table", "Split it.")
            blocks = iter([frame.collect()])
        for index, block in enumerate(map(cast_categoricals_to_string, blocks)):
            if index == 0 and (units := self._find_units(block)):
                self.splitter.units_rows[file_index] = block[ROW_COLUMN][0], units
                block = block.slice(1)
            block = block.with_columns(map(clean_column, block.select(pl.selectors.float())))
            self._append_block(self.selector.select_block(self.prepare_block(block)))

    def _find_units(self, block: pl.DataFrame) -> list[str] | None:
        """Return the first row of a typed table if it holds units, which makes its columns text."""
        sample = block.drop(ROW_COLUMN, FILE_INDEX_COLUMN).head(UNITS_SAMPLE_ROWS)
        text = sample.select(pl.col(pl.String))
        is_text_only = not any(column[:1].count() for column in sample.drop(text.columns))
        rows = [list(row) for row in text.fill_null("").rows()]
        is_units = self.fewest_cells and is_text_only and is_units_row(rows, self.options)
        return rows[0] if is_units else None

    def _append_block(self, cells: pl.DataFrame) -> None:
        self._blocks.append(cells if self.has_file_indices else cells.drop(FILE_INDEX_COLUMN))
        self._loaded_bytes += 12 * len(cells) * cells.width
        remedy = "Select rows with `where=` or `channels=`, or split it."
        check_available_memory(self._loaded_bytes, "this table", remedy)

    def has_decimal_points(self, file_index: int) -> bool:
        """Return whether the format or the separator of a file implies decimal points."""
        return file_index in self.workbook_indices or (
            self.separators[file_index] == ","
            and file_index not in self.comma_indices
            and self.options.explicit_decimal != ","
        )

    def build_table(self) -> LoadedTable:
        self.selector.check_conditions()
        blocks, self._blocks = self._blocks, []
        if not any(map(len, blocks)):
            minimum = f" with at least {self.fewest_cells} non-empty cells"
            raise EmptyTableError(f"the table has no rows{minimum * (self.fewest_cells > 0)}.")
        cells = pl.concat(blocks, how="diagonal_relaxed")
        if any(self.separators):
            empty_dtype = pl.Float64 if self.converter else pl.String
            cells = cells.with_columns(pl.col(pl.Null).cast(empty_dtype))
        columns = [
            column
            for column in map(clean_column, cells.drop(ROW_COLUMN))
            if column.count() or not column.name.startswith("Unnamed: ")
        ]
        if len(columns) == self.has_file_indices:
            raise InputError("the table has no columns with a name or a value; expected a header.")
        self._emit_layout_warnings()
        has_no_commas = not self.comma_indices and all(
            separator and not self._expects_decimal_commas(separator)
            for separator in set(self.separators)
        )
        return LoadedTable(
            self.selector.add_excluded_columns(pl.DataFrame(columns)),
            cells[ROW_COLUMN].alias(""),
            has_no_commas or all(map(self.has_decimal_points, range(len(self.separators)))),
            self.selector.get_sparse_rows(),
            self.selector.unselected_row_count,
            self.selector.get_unloaded_columns(),
            len(self.splitter.units_rows),
        )

    def _emit_layout_warnings(self) -> None:
        if units_rows := self.splitter.units_rows:
            file_index, (row_number, cells) = next(iter(units_rows.items()))
            others = f", as was one in {len(units_rows) - 1:,} other files" * (len(units_rows) > 1)
            emit_warning(
                f"{self.describe_file(file_index)}Row {row_number} holds units such as "
                f"{format_items(filter(None, cells), 4)} and was skipped{others}. If it is data, "
                "set `header_row=`, and `skip_rows=` to 0."
            )
        is_declared = self.options.header_row is not None or self.options.column_names is not None
        if self._headerless_names and not is_declared:
            emit_warning(
                "The first row holds numbers, so it was read as data, with the column names "
                f"{format_items(self._headerless_names, 3)}. Set `column_names=`; or, if it is "
                "the header, `header_row=`."
            )
