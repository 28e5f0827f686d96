"""Read Parquet data that is larger than memory in batches of whole series."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from uneven.core.exceptions import EmptyTableError, check_integer
from uneven.core.forks import check_polars_usable
from uneven.core.types import PathLike
from uneven.data.ragged import split_into_chunks
from uneven.data.series import SeriesSet
from uneven.io.keywords import convert_to_tuple
from uneven.io.parsing.cells import cast_losslessly, convert_column_to_array
from uneven.io.parsing.columns import build_case_rename_maps, match_column
from uneven.io.parsing.loading import ROW_NUMBER_COLUMN, clean_text
from uneven.io.parsing.opening import DataFrameLike, open_source
from uneven.io.parsing.sources import expand_glob
from uneven.io.read import get_fitted_schema, read

CELLS_PER_BATCH = 8_000_000
# With any of these, a row's meaning depends on other tables.
_JOIN_FIELDS = ("label_table", "static_table", "static_tables", "tables")


def read_batches(
    source: PathLike | DataFrameLike, *, like: object, cells: int | None = None, **keywords: Any
) -> Iterator[SeriesSet]:
    """Yield the result of `read` in batches of whole series.

    Only Parquet with an id column is split: a file, or a directory or glob pattern of files.
    Any other source, or one that is joined to other tables, yields a single batch.

    Parameters
    ----------
    source : path or DataFrame
        As in `read`.
    like : fitted model or SeriesSet
        Supplies the keywords, so that every batch is read in the same way.
    cells : int, default None
        The approximate number of table cells (rows × columns) per batch. None means 8,000,000.
    **keywords
        Any other keyword of `read`.

    Yields
    ------
    SeriesSet
        One batch. Batches follow the order in which series first appear in `source`.

    Examples
    --------
    >>> for batch in uneven.read_batches("stays.parquet", like=model):  # doctest: +SKIP
    ...     predictions = model.predict(batch)
    """
    check_polars_usable()
    check_integer("cells", cells := CELLS_PER_BATCH if cells is None else cells)
    roles = {
        **getattr(get_fitted_schema(like), "roles", {}),
        **{name: value for name, value in keywords.items() if name in ("id", "time") and value},
    }
    id_names = roles.get("id", ["id"])
    with open_source(source, "The table") as path:
        is_joined = any(name in roles or keywords.get(name) is not None for name in _JOIN_FIELDS)
        files = [] if is_joined else _list_parquet_files(path)
        table = _scan_and_concat(files, convert_to_tuple(roles.get("time", "time"))[0])
        columns = table.collect_schema().names()
        id_columns = [
            match_column(id_name, columns) or ""
            for id_name in ([id_names] if isinstance(id_names, str) else id_names)
        ]
        is_large = (
            id_columns
            and all(id_columns)
            and table.select(pl.len()).collect().item() * len(columns) > cells
        )
    if not is_large:
        yield read(source, like=like, **keywords)
        return
    text_columns = [
        column for column in id_columns if not table.collect_schema()[column].is_numeric()
    ]
    float_columns = [column for column in id_columns if table.collect_schema()[column].is_float()]
    table = table.with_columns(
        clean_text(pl.col(text_columns).cast(pl.String)), pl.col(float_columns).fill_nan(None)
    )
    with open_source(source, "The table"):
        row_ranges = _compute_series_row_ranges(table, id_columns)
    # The id "12" must not be an integer in one batch and a string in the next.
    has_string_ids = cast_losslessly(row_ranges[id_columns[0]]).dtype == pl.String
    max_rows, has_yielded = max(1, cells // len(columns)), False
    for chunk in split_into_chunks(
        row_ranges["(count)"].to_numpy().astype(int).clip(max=max_rows), max_rows
    ):
        batch_ranges = row_ranges[chunk]
        first_row, last_row = (
            batch_ranges[ROW_NUMBER_COLUMN][0],
            batch_ranges.select(pl.col("(last)").max()).item(),
        )
        with open_source(source, "The table"):
            rows = (
                table.slice(first_row, last_row - first_row + 1)
                .with_row_index(ROW_NUMBER_COLUMN, first_row)
                .join(
                    batch_ranges.lazy().select(id_columns),
                    id_columns,
                    "semi",
                    nulls_equal=True,
                    maintain_order="left",
                )
            )
            try:
                data = read(rows.collect(engine="streaming"), like=like, **keywords)
            except EmptyTableError:  # `where=` has excluded these series.
                if chunk.stop == len(row_ranges) and not has_yielded:
                    raise
                continue
        has_yielded = True
        yield (
            replace(data, ids=convert_column_to_array(pl.Series(data.ids).cast(pl.String)))
            if has_string_ids
            else data
        )


def _scan_and_concat(files: list[Path], time_column: str) -> pl.LazyFrame:
    """Concatenate `files` as `read` does: ignore case, and skip files without `time_column`."""
    tables = [pl.scan_parquet(file, glob=False) for file in files]
    if len({file.parent for file in files}) > 1:
        return pl.LazyFrame()  # Only `read` recovers columns from directory names.
    renames = build_case_rename_maps([table.collect_schema().names() for table in tables])
    tables = [table.rename(rename_map) for table, rename_map in zip(tables, renames, strict=True)]
    tables_with_time = [
        table for table in tables if match_column(time_column, table.collect_schema().names())
    ]
    return pl.concat(tables_with_time or tables or [pl.LazyFrame()], how="diagonal_relaxed")


def _compute_series_row_ranges(table: pl.LazyFrame, id_columns: list[str]) -> pl.DataFrame:
    """Return the first row index, last row index and row count of each series."""
    return (
        table.with_row_index(ROW_NUMBER_COLUMN)
        .group_by(id_columns)
        .agg(
            pl.col(ROW_NUMBER_COLUMN).min(),
            pl.col(ROW_NUMBER_COLUMN).max().alias("(last)"),
            pl.len().alias("(count)"),
        )
        .collect(engine="streaming")
        # Rows with a null id count as 0, so that they never form a batch alone.
        .with_columns(pl.col("(count)") * pl.col(id_columns[0]).is_not_null())
        .sort(ROW_NUMBER_COLUMN)
    )


def _list_parquet_files(source: object) -> list[Path]:
    if not isinstance(source, Path):
        return []
    files = (
        [source] if source.is_file() else expand_glob(source / "*" if source.is_dir() else source)
    )
    files = [file for file in files if not file.name.startswith(("_", "."))]
    is_flat = not (source.is_dir() and any(entry.is_dir() for entry in source.iterdir()))
    return files if is_flat and all(file.suffix.lower() == ".parquet" for file in files) else []
