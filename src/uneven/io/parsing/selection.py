"""Select rows and columns block by block: `where=`, `channels=` and the columns of a long table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from uneven.core.exceptions import NoSelectedRowsError, format_items
from uneven.core.types import Array
from uneven.io.keywords import WILDCARD, Names
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import is_text
from uneven.io.parsing.column_types import MAX_EXACT_FLOAT, clean_column, clean_text
from uneven.io.parsing.columns import (
    find_columns_by_role,
    match_column,
    normalize_name,
    resolve_column,
)
from uneven.io.parsing.delimited import FILE_INDEX_COLUMN, ROW_COLUMN

_BOOKKEEPING_COLUMNS = (ROW_COLUMN, FILE_INDEX_COLUMN)
_MAX_EXAMPLES = 20
_SAMPLE_ROWS = 1000
_DATE_PATTERN = r"^\s*\d\d?[-/.]\d\d?[-/.]\d"
_ANY_DATE_PATTERN = r"^\w+[-/., ]+\w+[-/., ]+\d+([T ]+\d\d?:.*)?$"
# Cells that determine whether the day or the month comes first, and the decimal mark.
_DATE_ORDER_PATTERNS = (r"^\s*(1[3-9]|[23]\d)[-/.]", r"^\s*\d\d?[-/.](1[3-9]|[23]\d)[-/.]")
_DECIMAL_MARK_PATTERNS = (r"^[-+]?[\d.]*,(\d\d?|\d{4,})$", r"^[-+]?[\d,]*\.(\d\d?|\d{4,})$")


def match_values(cells: pl.Series, allowed: Iterable[str], decimal: str | None) -> pl.Series:
    """Return a mask of the `cells` that equal one of `allowed`, as numbers or as caseless text."""
    actual = _parse_comparable(cells, decimal)
    expected = _parse_comparable(pl.Series(list(allowed), dtype=pl.String), decimal)
    is_match = pl.any_horizontal(pl.col(key.name).is_in(key.implode()) for key in expected)
    return actual.select(is_match.fill_null(False)).to_series()


def _parse_comparable(cells: pl.Series, decimal: str | None) -> pl.DataFrame:
    """Return `cells` as normalized text, as exact integers, and as floats."""
    text = clean_text(_format_cells(cells)).str.to_lowercase().fill_null("")
    text = text.str.replace(r"(:\d\d)\.0+$", "$1")  # Polars formats times with microseconds.
    # Unless `decimal` says so, the comma in 1,234 may not be a decimal mark.
    digits = r"\d+" if decimal == "," else r"\d\d?|\d{4,}"
    number = text.replace({"true": "1", "false": "0"}).str.replace(
        rf"^([-+]?\d+),({digits})$", "$1.$2"
    )
    integers = number.str.replace(r"\.0*$", "").cast(pl.Int128, strict=False)
    floats = number.cast(pl.Float64, strict=False)
    is_rounded = integers.is_not_null() & (floats.abs() >= MAX_EXACT_FLOAT)
    return pl.DataFrame({"text": text, "integer": integers, "float": floats.set(is_rounded, None)})


def _format_cells(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Duration, pl.Object):
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)
    return clean_column(cells).cast(pl.String)


class WhereFilter:
    """Apply `options.where` to blocks, and then check that it selected a row."""

    def __init__(self, options: ReadOptions) -> None:
        self.conditions, self.decimal = dict(options.where or {}), options.decimal
        self.is_inherited = options.is_optional("where")
        self._columns: dict[str, None] = {}
        self._examples: dict[str, dict[str, None]] = {}  # condition name -> some of its values
        self._matched_names: set[str] = set()
        self._row_count, self._has_selected_rows = 0, False

    def compute_mask(
        self, cells: pl.DataFrame, columns: Sequence[str], skipped_names: Sequence[str] = ()
    ) -> pl.Series:
        """Return a mask of the rows to keep. A column that this block lacks is empty."""
        self._columns |= dict.fromkeys(columns)
        mask = pl.repeat(True, len(cells), eager=True)
        for name, allowed in self.conditions.items():
            if (column := match_column(name, columns)) is None:
                if not (self.is_inherited or "" in allowed or match_column(name, skipped_names)):
                    mask &= False
                continue
            distinct = cells[column].unique()
            if len(examples := self._examples.setdefault(name, {})) < _MAX_EXAMPLES:
                examples |= dict.fromkeys(_format_cells(distinct.head(_MAX_EXAMPLES)).fill_null(""))
            matches = distinct.filter(match_values(distinct, allowed, self.decimal))
            if len(matches):
                self._matched_names.add(name)
            mask &= cells[column].is_in(matches.implode(), nulls_equal=True)
        self._row_count += len(cells)
        self._has_selected_rows |= mask.any()
        return mask

    def check_columns(self, columns: Sequence[str]) -> None:
        """Raise `InputError` for a condition on a column that no block or `columns` has."""
        for name in self.conditions if self._columns and not self.is_inherited else ():
            if name not in self._examples:
                resolve_column("where", name, list(self._columns | dict.fromkeys(columns)))

    def check_selected(self) -> None:
        if self._has_selected_rows or not self._row_count:
            return
        names = [name for name in self._examples if name not in self._matched_names]
        conditions = " and ".join(
            f"{format_items(self.conditions[name])} in column {name!r} (its values include "
            f"{format_items(sorted(self._examples[name])[:_MAX_EXAMPLES], _MAX_EXAMPLES)})"
            for name in names[:1] or self._examples
        )
        error = NoSelectedRowsError(f"`where=` selects no row: none has {conditions}.")
        error.row_count = self._row_count
        raise error


class _LongColumns(NamedTuple):
    channel: str
    value: str


def _match_columns(names: Iterable[object], columns: Sequence[str]) -> list[str]:
    matches = (match_column(name, columns) for name in names if isinstance(name, str) and name)
    return list(dict.fromkeys(filter(None, matches)))


def _find_series_columns(columns: Sequence[str], options: ReadOptions) -> list[str]:
    """Return the columns that may identify a series or hold one of its attributes."""
    names = [
        *(options.id or ()),
        *options.label_names,
        options.group,
        options.origin,
        options.duration,
    ]
    is_id_inferred = options.id is None or "id" in options.inherited
    excluded = _match_columns(options.exclude or (), columns)
    names += [name for name in find_columns_by_role("group", columns) if name not in excluded]
    return _match_columns(names + find_columns_by_role("id", columns) * is_id_inferred, columns)


def _find_long_columns(columns: Sequence[str], options: ReadOptions) -> _LongColumns | None:
    """Return the channel and value columns if the table is certain to be read as long."""
    if options.format == "rows" or options.column_pattern is not None:
        return None
    if options.channel is None and _match_columns(options.channels or (), columns):
        return None
    names = [options.time, options.channel, options.value, *(options.exclude or ())]
    assigned = _match_columns(names, columns) + _find_series_columns(columns, options)
    available = [column for column in columns if column not in assigned]
    channels, values = (
        _match_columns([name], columns) if name else find_columns_by_role(role, available)
        for role, name in (("channel", options.channel), ("value", options.value))
    )
    return _LongColumns(channels[0], values[0]) if len(channels) == 1 and values else None


class ChannelFilter:
    """Drop the rows of a long table whose channel is not in `options.channels`.

    The result of `read` must not change, so the first dropped row of each series and of each
    channel is kept, and so is the first that determines the date order or the decimal mark.
    """

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.is_enabled = (
            options.channels not in (None, (WILDCARD,))
            and isinstance(options.channel_names, Mapping | None)
            and options.time != ""
            and not (options.window is not None and options.label)
        )
        names = [*(options.channels or ()), *(options.static or ()), options.dynamic_label]
        self._names = [str(name) for name in names if name is not None]
        self._normalized_names = set(map(normalize_name, self._names))
        self._is_selected: dict[str | None, bool] = {}  # by channel cell
        self._series_hashes = np.empty(0, np.uint64)  # sorted
        self._found_patterns: set[tuple[str, str]] = set()

    def find_columns(self, columns: Sequence[str]) -> _LongColumns | None:
        """Return the channel and value columns, or None if no row may be dropped."""
        row_attributes = [*(self.options.static or ()), self.options.dynamic_label]
        if not self.is_enabled or _match_columns(row_attributes, columns):
            return None
        return _find_long_columns(columns, self.options)

    def compute_mask(self, cells: pl.DataFrame, columns: Sequence[str]) -> pl.Series | None:
        """Return a mask of the rows to keep, or None to keep all."""
        if cells.is_empty() or not (long_columns := self.find_columns(columns)):
            return None
        channel = cells[long_columns.channel]
        distinct = channel.unique()
        labels = distinct.cast(pl.String)
        is_new = pl.Series([label not in self._is_selected for label in labels])
        if is_new.any():
            self._classify_channels(labels.filter(is_new))
        selected = distinct.filter([self._is_selected[label] for label in labels])
        is_selected = channel.is_in(selected.implode(), nulls_equal=True)
        is_kept = is_selected.to_numpy(writable=True)
        if is_new.any():
            is_kept |= (
                channel.is_first_distinct()
                & channel.is_in(distinct.filter(is_new).implode(), nulls_equal=True)
            ).to_numpy()
        keys = cells.select(
            pl.selectors.by_name(FILE_INDEX_COLUMN, *_find_series_columns(columns, self.options))
        )
        is_kept[self._find_first_series_rows(keys, ~is_selected)] = True
        is_kept[self._find_format_rows(cells, columns, long_columns.value)] = True
        return pl.Series(is_kept)

    def _classify_channels(self, labels: pl.Series) -> None:
        codes = [
            code
            for code, name in (self.options.channel_names or {}).items()
            if normalize_name(name) in self._normalized_names
        ]
        is_listed = match_values(labels, [*self._names, *codes], None)
        names = self._normalized_names | set(map(normalize_name, codes))
        for label, text, is_match in zip(labels, clean_text(labels), is_listed, strict=True):
            self._is_selected[label] = is_match or normalize_name(text or "") in names

    def _find_first_series_rows(self, keys: pl.DataFrame, is_dropped: pl.Series) -> Array:
        """Return the indices of the dropped rows whose `keys` no earlier dropped row had."""
        hashes = keys.hash_rows().filter(is_dropped)
        is_first = hashes.is_first_distinct()
        rows, candidates = (
            column.filter(is_first).to_numpy() for column in (is_dropped.arg_true(), hashes)
        )
        known = self._series_hashes
        is_new = known.searchsorted(candidates) == known.searchsorted(candidates, "right")
        new_hashes = np.sort(candidates[is_new])
        self._series_hashes = np.insert(known, known.searchsorted(new_hashes), new_hashes)
        return np.asarray(rows[is_new])

    def _find_format_rows(
        self, cells: pl.DataFrame, columns: Sequence[str], value_column: str
    ) -> list[int]:
        rows = []
        for column in filter(is_text, (cells[name] for name in columns)):
            text, patterns = column.cast(pl.String), tuple[str, ...]()
            if column.name == value_column:
                has_commas = text.str.contains(",", literal=True).any()
                patterns = _DECIMAL_MARK_PATTERNS if has_commas else _DECIMAL_MARK_PATTERNS[1:]
            elif any(re.match(_DATE_PATTERN, cell or "") for cell in text.head(20)):
                patterns = _DATE_ORDER_PATTERNS
            for pattern in patterns:
                if (column.name, pattern) not in self._found_patterns:
                    for row in text.str.contains(pattern).arg_true().head(1):
                        self._found_patterns.add((column.name, pattern))
                        rows.append(row)
        return rows


def _find_unused_columns(frame: pl.LazyFrame, columns: Names, options: ReadOptions) -> Names:
    """Return the columns that `read` cannot use, if `options` names the roles of a long table."""
    time_names = options.time_parts or [options.time]
    time_columns = _match_columns(time_names, columns)
    is_named = options.id is not None and options.channel and options.value and time_columns
    if not is_named or not _find_long_columns(columns, options):
        return ()
    names = [*time_columns, options.channel, options.value, options.unit, options.dynamic_label]
    names += [options.date_column, *(options.static or ()), *(options.where or ())]
    used = _match_columns(names, columns) + _find_series_columns(columns, options)
    excluded = _match_columns(options.exclude or (), columns)
    used += [name for name in find_columns_by_role("unit", columns) if name not in excluded]
    sample = frame.head(_SAMPLE_ROWS).collect()
    times = _format_cells(sample[time_columns[0]]).drop_nulls()
    is_time_of_day = times.is_empty() or times.str.contains(r"^\d\d?(:\d\d|\.\d\d\.\d\d$)").any()
    has_dates = times.str.contains(r"\d[-/.]\w+[-/.]\d+[ T]\d").any()

    def may_hold_dates(name: str) -> bool:
        if re.search("date|day", normalize_name(name)):
            return is_time_of_day or not has_dates
        if not is_time_of_day:
            return False
        text = _format_cells(sample[name]).drop_nulls()
        return text.is_empty() or text.str.contains(_ANY_DATE_PATTERN).any()

    return tuple(name for name in columns if name not in used and not may_hold_dates(name))


def _find_sparse_rows(cells: pl.DataFrame, min_cells: int) -> pl.Series:
    """Return a mask of the rows with fewer than `min_cells` cells that are not blank."""
    masks, complete_count = [], 0
    for column in sorted(cells, key=lambda column: column.null_count()):
        if complete_count >= min_cells:
            return pl.repeat(False, len(cells), eager=True)
        # Text that starts with a printable ASCII character is not blank, and needs no cleaning.
        if column.dtype == pl.String and not ((column >= "!").all() and (column < "\x7f").all()):
            column = clean_column(column)
        masks.append(column.is_not_null())
        complete_count += not column.has_nulls()
    return pl.DataFrame(masks).sum_horizontal().cast(pl.UInt32) < min_cells


class BlockSelector:
    """Select the rows and columns of consecutive blocks, and account for what is dropped."""

    def __init__(
        self, options: ReadOptions, min_cells: int, load_all_columns: bool, path_columns: Names
    ) -> None:
        self.options, self.min_cells = options, min_cells
        self.load_all_columns, self.path_columns = load_all_columns, path_columns
        self.unselected_row_count = 0
        self.unselected_file_indices: set[int] = set()  # the files in which `where` dropped rows
        self._where_filter, self._channel_filter = WhereFilter(options), ChannelFilter(options)
        self._sparse_blocks: list[pl.DataFrame] = []
        self._unused_columns: dict[Names, Names] = {}  # by header

    def drops_rows(self, columns: Names) -> bool:
        return bool(self.options.where or self._channel_filter.find_columns(columns))

    def find_unloaded_columns(self, frame: pl.LazyFrame, columns: Names) -> Names:
        if columns not in self._unused_columns:
            self._unused_columns[columns] = (
                () if self.load_all_columns else _find_unused_columns(frame, columns, self.options)
            )
        return self._unused_columns[columns]

    def select_block(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return the selection of `cells`, which has `ROW_COLUMN` and `FILE_INDEX_COLUMN`."""
        columns = tuple(name for name in cells.columns if name not in _BOOKKEEPING_COLUMNS)
        unloaded_columns = self.find_unloaded_columns(cells.lazy(), columns)
        row_count = len(cells)
        if self.options.where:
            mask = self._where_filter.compute_mask(cells, columns, self.path_columns)
            self.unselected_file_indices.update(cells[FILE_INDEX_COLUMN].filter(~mask).unique())
            cells = cells.filter(mask)
        # In a table of one column, an empty cell is a missing value, and not a footer.
        min_cells = 0 if len(columns) < self.min_cells else self.min_cells
        is_sparse = _find_sparse_rows(cells.drop(_BOOKKEEPING_COLUMNS), min_cells)
        cells = cells.drop(unloaded_columns)
        if is_sparse.any():
            self._sparse_blocks.append(cells.filter(is_sparse).drop(ROW_COLUMN))
            cells, row_count = cells.filter(~is_sparse), row_count - int(is_sparse.sum())
        loaded_columns = tuple(name for name in columns if name not in unloaded_columns)
        if (is_kept := self._channel_filter.compute_mask(cells, loaded_columns)) is not None:
            cells = cells.filter(is_kept)
        self.unselected_row_count += row_count - len(cells)
        return cells

    def check_conditions(self) -> None:
        self._where_filter.check_columns(self.path_columns)
        self._where_filter.check_selected()

    def get_sparse_rows(self) -> pl.DataFrame | None:
        if not self._sparse_blocks:
            return None
        return pl.DataFrame(
            list(map(clean_column, pl.concat(self._sparse_blocks, how="diagonal_relaxed")))
        )

    def _list_unused_columns(self) -> Names:
        return tuple(dict.fromkeys(chain.from_iterable(self._unused_columns.values())))

    def get_unloaded_columns(self) -> Names:
        """Return the columns that were not loaded, other than those in `options.exclude`."""
        excluded = _match_columns(self.options.exclude or (), unused := self._list_unused_columns())
        return tuple(name for name in unused if name not in excluded)

    def add_excluded_columns(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Add a Null column for each unloaded one in `options.exclude`, so that it resolves."""
        excluded = _match_columns(self.options.exclude or (), self._list_unused_columns())
        return cells.with_columns(
            pl.lit(None).alias(name) for name in excluded if name not in cells
        )
