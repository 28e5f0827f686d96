"""Subgroups of series, such as those of one sex or site."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array
from uneven.data.labels import convert_to_strings, find_row_order_by_id, is_missing
from uneven.data.outcome_times import round_time
from uneven.data.series import SeriesSet
from uneven.io.parsing.columns import match_column

type Columns = str | Sequence[str] | Mapping[str, ArrayLike]
type Subgroups = dict[str, dict[str, Array]]  # column -> level -> series indices

MAX_LEVEL_COUNT, MAX_NUMERIC_LEVELS, BIN_COUNT = 64, 12, 4
MISSING_LEVEL = "(missing)"


def resolve_columns(data: SeriesSet, columns: Columns | None, keyword: str) -> dict[str, Array]:
    """Return a value for each series, from named static features or from a mapping or frame."""
    if columns is None:
        return {}
    if hasattr(columns, "columns") or isinstance(columns, Mapping):
        table: Any = columns
        return _align_table(table, data, keyword)
    names = [columns] if isinstance(columns, str) else columns
    known = dict(data.static_features)
    if data.groups is not None and isinstance(group_name := data.roles.get("group"), str):
        known[group_name] = data.groups
    matches = {name: match_column(name, list(known)) for name in names if isinstance(name, str)}
    if unknown := [name for name in names if not isinstance(name, str) or matches[name] is None]:
        raise InputError(
            f"`{keyword}=` names {format_items(unknown, 3)}; expected static features of X "
            f"({format_items(known) or 'it has none'}), or a mapping from a name to a value for "
            "each series."
        )
    return {match: known[match] for match in matches.values() if match}


def _align_table(table: Any, data: SeriesSet, keyword: str) -> dict[str, Array]:
    """Match the rows by id if `table` has the id columns, and otherwise each column on its own."""
    by_name = {str(name): table[name] for name in getattr(table, "columns", table)}
    for candidates in (np.atleast_1d(data.roles.get("id") or "id").tolist(), ["id"]):
        matches = [match for name in candidates if (match := match_column(name, list(by_name)))]
        if data.has_ids and len(matches) == len(candidates) < len(by_name):
            parts = [convert_to_strings(np.asarray(by_name.pop(name))) for name in matches]
            keys = list(map("/".join, zip(*parts, strict=True)))
            indices = {key: index for index, key in enumerate(keys)}
            rows = np.array([indices.get(key, -1) for key in convert_to_strings(data.ids)])
            if len(indices) < len(keys) or (rows < 0).any():
                raise InputError(
                    f"`{keyword}=` has {len(keys):,} rows with {len(indices):,} ids, and lacks "
                    f"{np.sum(rows < 0):,} of the series' ids; expected one row for each."
                )
            return {name: np.array(list(own), object)[rows] for name, own in by_name.items()}
    return {name: _align_values(own, data, keyword, name) for name, own in by_name.items()}


def _align_values(values: Any, data: SeriesSet, keyword: str, name: object) -> Array:
    items = np.asarray(values)
    if items.dtype.kind == "U" and isinstance(values, list):  # NaN would have become text.
        items = np.array(values, object)
    if (order := find_row_order_by_id(values, data)) is not None:
        items = items[order]
    if items.shape != (len(data),):
        raise InputError(
            f"`{keyword}=` has the shape {items.shape} for {name!r}; expected ({len(data)},), a "
            "value for each series."
        )
    return items


def find_subgroups(data: SeriesSet, by: Columns | None) -> Subgroups:
    """Return the series of each level. Numbers with many values are split at their quartiles."""
    subgroups = {}
    for name, values in resolve_columns(data, by, "by").items():
        subgroups[name] = levels = find_levels(values, bins_numbers=True)
        if len(levels) > MAX_LEVEL_COUNT:
            raise InputError(
                f"`by=` names {name!r}, which has {len(levels):,} values; the limit is "
                f"{MAX_LEVEL_COUNT}. Merge some."
            )
    return subgroups


def find_levels(values: Array, bins_numbers: bool = False) -> dict[str, Array]:
    """Return the indices of each value, ignoring letter case and outer spaces."""
    is_known = ~is_missing(values)
    rows, known = np.flatnonzero(is_known), np.array(values[is_known].tolist())
    if known.dtype.kind not in "iuf":
        texts = np.strings.strip(convert_to_strings(values[is_known]))
        _, first, codes = np.unique(np.strings.lower(texts), return_index=True, return_inverse=True)
        names = texts[first].tolist()
    elif bins_numbers and len(np.unique(known)) > MAX_NUMERIC_LEVELS:
        quantiles = np.quantile(known, np.arange(1, BIN_COUNT) / BIN_COUNT)
        edges = np.unique([_round_edge(edge, known) for edge in quantiles])
        codes, texts = (
            edges.searchsorted(known, "right"),
            np.array([f"{edge:.10g}" for edge in edges]),
        )
        middle = [f"{low} to under {high}" for low, high in pairwise(texts)]
        names = [f"under {texts[0]}", *middle, f"{texts[-1]} or more"]
    else:
        numbers, codes = np.unique(known, return_inverse=True)
        names = convert_to_strings(numbers).tolist()
    parts = np.split(rows[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum())
    levels = dict(zip(names, parts, strict=False)) | {MISSING_LEVEL: np.flatnonzero(~is_known)}
    return {name: indices for name, indices in levels.items() if len(indices)}


def _round_edge(edge: float, values: Array) -> float:
    return round_time(edge, float(np.ptp(np.quantile(values, [0.1, 0.9]))) / 10)
