"""Read id columns, and match the ids of different tables."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.io.keywords import Names
from uneven.io.parsing import cells
from uneven.io.parsing.columns import find_columns_by_role
from uneven.io.parsing.loading import LoadedTable

_MANTISSA_BITS: dict[type, int] = {pl.Float32: 24, pl.Float64: 53}


def find_rows_with_id(frame: pl.DataFrame, columns: Names) -> pl.Series:
    """Return a mask of the rows in which no id column is empty.

    "NA" and "NULL" count as empty if other ids contain digits; otherwise they may be names.
    """
    has_id = pl.repeat(True, len(frame), eager=True)
    for column in frame.select(columns):
        has_id &= column.is_not_null()
        if cells.is_text(column):
            names = cells.get_unique_strings(column)
            tokens = names.filter(names.is_in(cells.NULL_CLASS_TOKENS)).to_list()
            if tokens and names.str.contains(r"\d").any():
                has_id &= ~column.is_in(tokens).fill_null(False)
    return has_id


def read_ids(table: LoadedTable, columns: Names) -> tuple[pl.Series, Array]:
    """Return the unique ids and each row's index into them. Join multiple `columns` by "/"."""
    for column in table.cells.select(columns):
        if column.has_nulls():
            raise InputError(
                f"row {table.row_numbers[column.is_null().arg_true()[0]]} has no value in the id "
                f"column {column.name!r}. Fill it in, or remove the row."
            )
        _check_digits_preserved(column)
    if len(columns) == 1:
        raw_ids, codes = cells.factorize_column(table.cells[columns[0]])
        ids, id_indices = cells.factorize_column(cells.cast_losslessly(raw_ids))
        _warn_equal_numbers(ids)
        return ids, codes if (np.diff(id_indices) == 1).all() else id_indices[codes]
    joined_ids = table.cells.select(pl.concat_str(columns, separator="/")).to_series()
    if joined_ids.n_unique() != table.cells.n_unique(list(columns)):
        raise InputError(
            f"joining the id columns {format_items(columns)} with '/' gives different series the "
            "same id. Combine them into one column, and pass it as `id=`."
        )
    return cells.factorize_column(joined_ids)


def _check_digits_preserved(column: pl.Series) -> None:
    """Raise InputError for ids that were rounded, which would merge different series."""
    if cells.is_text(column):
        names = cells.get_unique_strings(column)
        rounded = names.filter(names.str.contains(r"^-?\d[.,]\d+[eE]\+?[12]\d$"))
    elif bits := _MANTISSA_BITS.get(type(column.dtype)):
        rounded = column.filter(column.abs() > 2.0**bits)
    else:
        return
    if len(rounded):
        raise InputError(
            f"the id column {column.name!r} holds floating-point numbers such as {rounded[0]}, "
            "which have lost their last digits. Load or export it as text or as integers."
        )


def _warn_equal_numbers(ids: pl.Series) -> None:
    if ids.dtype == pl.String and len(
        equal_ids := ids.filter(cells.strip_number_padding(ids).is_duplicated())
    ):
        emit_warning(
            f"The ids {format_items(equal_ids)} are equal as numbers but are written differently; "
            "they were kept as different series."
        )


def build_join_keys(id_lists: Sequence[pl.Series]) -> list[pl.Series]:
    """Return a string for each id, such that 007, 7 and 7.0 match across `id_lists`.

    If that would merge two ids of one list, ids match only as written.
    """
    texts = [cells.format_as_text(ids) for ids in id_lists]
    if all(ids.dtype.is_integer() for ids in id_lists):
        return texts
    keys = [cells.strip_number_padding(text) for text in texts]
    is_injective = all(
        key.n_unique() == text.n_unique() for key, text in zip(keys, texts, strict=True)
    )
    return keys if is_injective else texts


def find_id_indices(ids: pl.Series, unique_ids: pl.Series) -> pl.Series:
    """Return the index in `unique_ids` of each of `ids`, or null if it has none."""
    keys, unique_keys = build_join_keys([ids, unique_ids])
    return keys.replace_strict(
        unique_keys, pl.int_range(len(unique_ids), eager=True), default=None, return_dtype=pl.Int32
    )


def unite_ids(id_lists: Sequence[pl.Series]) -> tuple[pl.Series, list[Array]]:
    """Return the sorted union of `id_lists`, and the index in it of each list's ids."""
    if len(id_lists) == 1:
        return id_lists[0], [np.arange(len(id_lists[0]), dtype=np.int32)]
    keys = build_join_keys(id_lists)
    has_one_dtype = len({ids.dtype for ids in id_lists}) == 1
    spellings = [
        pl.DataFrame({"key": key, "id": ids if has_one_dtype else cells.format_as_text(ids)})
        # Text comes first, so that leading zeros are kept.
        for key, ids in sorted(
            zip(keys, id_lists, strict=True), key=lambda pair: pair[1].dtype != pl.String
        )
    ]
    union = pl.concat(spellings).unique("key", keep="first")
    ids, indices = cells.factorize_column(cells.cast_losslessly(union["id"]))
    return ids, [key.replace_strict(union["key"], pl.Series(indices)).to_numpy() for key in keys]


def are_id_names_compatible(first: Names, second: Names) -> bool:
    """Return False if one id is named like a patient and the other like a stay."""
    is_subject, is_episode = (
        [bool(find_columns_by_role(role, names)) for names in (first, second)]
        for role in ("group", "episode")
    )
    return not (any(is_subject) and is_episode[0] != is_episode[1])
