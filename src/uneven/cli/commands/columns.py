"""Reading columns that describe series, without making them features."""

import warnings
from pathlib import Path

import numpy as np

import uneven
from uneven.cli.options import ReadKeywords
from uneven.core.exceptions import InputError
from uneven.core.notices import Notice
from uneven.core.types import Array
from uneven.data.series import SeriesSet
from uneven.evaluation.subgroups import resolve_columns
from uneven.io.parsing.columns import match_column
from uneven.tasks.base import Estimator


def read_series_columns(
    source: Path,
    reading: ReadKeywords,
    data: SeriesSet,
    names: list[str],
    like: Estimator = None,
    role: str = "static",
) -> dict[str, Array]:
    """Return each named column's value for each series of `data`, which was read from `source`.

    A column that `data` lacks is read with the keyword `role`. "group" takes any number of values.
    """
    columns = {}
    for name in names:
        if match := match_column(name, list(data.static_features)):
            columns[match] = data.static_features[match]
            continue
        keywords: ReadKeywords = reading | {
            role: [*data.static_features, name] if role == "static" else name
        }
        try:
            with warnings.catch_warnings(action="ignore", category=Notice):  # given before
                other = uneven.read(source, like=like, **keywords)
        except InputError as error:
            raise InputError(f"Cannot read the column {name!r} for each series: {error}") from error
        values = (
            other.groups if role == "group" else resolve_columns(other, name, role).popitem()[1]
        )
        assert values is not None
        by_id = dict(zip(other.ids.tolist(), values.tolist(), strict=True))
        columns[name] = np.array([by_id.get(key) for key in data.ids.tolist()], object)
    return columns
