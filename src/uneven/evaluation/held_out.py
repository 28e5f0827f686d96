"""Splits that hold out each site in turn, or the latest period."""

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.labels import is_missing
from uneven.data.series import SeriesSet
from uneven.evaluation.subgroups import (
    MAX_LEVEL_COUNT,
    MISSING_LEVEL,
    Columns,
    find_levels,
    resolve_columns,
)
from uneven.tasks.splits import Split, encode_groups

LATEST = "latest"


def split_by_column(
    data: SeriesSet, hold_out: Columns, is_scored: Array, n_folds: int
) -> dict[str, Split]:
    """Return a split for each value of a column, or one that tests the latest 1 / `n_folds`."""
    if isinstance(hold_out, str) and hold_out == LATEST:
        if data.origins is None or len(np.unique(data.origins)) < 2:
            raise InputError(
                "`hold_out=` is 'latest', but the series do not start at different dates. Name "
                "the column that orders them, as 'latest:year'."
            )
        hold_out = {LATEST: data.origins}
    elif isinstance(hold_out, str) and hold_out.startswith(f"{LATEST}:"):
        hold_out = {
            LATEST: resolve_columns(data, hold_out[len(LATEST) + 1 :], "hold_out").popitem()[1]
        }
    if len(columns := resolve_columns(data, hold_out, "hold_out")) != 1:
        raise InputError(f"`hold_out=` has the columns {format_items(columns)}; expected one.")
    ((name, values),) = columns.items()
    levels = _find_latest_period(values, n_folds) if name == LATEST else find_levels(values)
    is_known = ~is_missing(values)
    if len(missing := levels.pop(MISSING_LEVEL, np.flatnonzero(~is_known))):
        emit_warning(f"{len(missing):,} series have no value for `hold_out=`, and are left out.")
    if len(levels) > MAX_LEVEL_COUNT:
        raise InputError(
            f"`hold_out=` names {name!r}, which has {len(levels):,} values; the limit is "
            f"{MAX_LEVEL_COUNT}. Read it as `group=` for folds of several."
        )
    groups, splits, shared_count = encode_groups(data), {}, 0
    for level, rows in levels.items():
        train = np.flatnonzero(is_known & ~np.isin(groups, groups[rows]))
        shared_count += is_known.sum() - len(rows) - len(train)
        if not is_scored[train].any():
            raise InputError(
                f"`hold_out=` leaves no labelled series to train on when it tests {level!r}; "
                "expected at least two values, in different groups."
            )
        if is_scored[rows].any():
            splits[level] = train, rows[is_scored[rows]]
    if not splits:
        raise InputError("`hold_out=` holds out no labelled series; expected some to score.")
    if shared_count:
        emit_warning(
            f"{shared_count:,} series share a group with held-out ones, so they are left out of "
            "that training set."
        )
    return splits


def _find_latest_period(values: Array, n_folds: int) -> dict[str, Array]:
    rows = np.flatnonzero(~is_missing(values))
    keys = values[rows] if values.dtype != object else np.array(values[rows].tolist())
    if keys.dtype.kind not in "iufM":
        try:
            keys = keys.astype("datetime64[s]")
        except ValueError as error:
            raise InputError(
                f"`hold_out=` orders the series by {format_items(keys, 3)}; expected numbers, or "
                "dates such as 2024-03-01."
            ) from error
    if len(levels := np.unique(keys)) < 2:
        raise InputError(
            "`hold_out=` orders the series by a constant; expected two values or more."
        )
    start = max(np.sort(keys)[len(keys) * (n_folds - 1) // n_folds], levels[1])
    text = np.datetime_as_string(start, "auto") if keys.dtype.kind == "M" else f"{start:.10g}"
    return {f"from {text}": rows[keys >= start]}
