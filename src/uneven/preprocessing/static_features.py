"""Encoding of static features: numeric columns are scaled, and text columns one-hot encoded."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.labels import convert_to_strings, is_missing
from uneven.data.outcome_times import TIME_TOLERANCE
from uneven.data.series import SeriesSet
from uneven.data.time_units import get_conversion_factor
from uneven.preprocessing.scaling import (
    coarsen_rare_values,
    compress_outliers,
    compute_center,
    compute_robust_scale,
)

MAX_STATIC_CATEGORIES = 64


def _normalize_categories(items: Array) -> Array:
    """Return `items` in lower case, with "", which is never a category, for missing values."""
    return np.where(is_missing(items), "", np.char.lower(convert_to_strings(items)))


class StaticTimes(NamedTuple):
    """When the source first recorded static features. It is keyed by id, so it serves subsets."""

    ids: Array
    times: Mapping[str, Array]  # by feature; NaN where it is unknown
    time_unit: str | None


class StaticTimeline(NamedTuple):
    values: Array  # (series, feature_count)
    recorded_times: Array  # the time from which each value was known

    def get_known_values(self, series: Array, times: Array) -> Array:
        """Return a row for each (series, time) pair, where a value recorded later is missing."""
        return np.where(self.recorded_times[series] > times[:, None], 0, self.values[series])


@dataclass(frozen=True)
class StaticFeatureEncoder:
    scalings: Mapping[str, tuple[float, float]]
    categories: Mapping[str, tuple[str, ...]]

    @classmethod
    def fit(cls, data: SeriesSet) -> StaticFeatureEncoder:
        scalings, categories = {}, {}
        for name, items in data.static_features.items():
            present_values = items[~is_missing(items)]
            if items.dtype.kind == "f":
                present_values = coarsen_rare_values(present_values, len(present_values), len(data))
                center = compute_center(present_values)
                scalings[name] = (center, compute_robust_scale(present_values - center))
                continue
            categories[name] = tuple(np.unique(_normalize_categories(present_values)).tolist())
            if len(categories[name]) > MAX_STATIC_CATEGORIES:
                raise InputError(
                    f"The static column {name!r} has {len(categories[name]):,} distinct text "
                    f"values; the limit is {MAX_STATIC_CATEGORIES}. Merge categories, or omit it "
                    "from `static=`."
                )
        return cls(scalings, categories)

    @property
    def feature_count(self) -> int:
        return len(self.scalings) + sum(map(len, self.categories.values()))

    def warn_unknown_features(self, data: SeriesSet) -> None:
        features = {name.casefold(): items for name, items in data.static_features.items()}
        if absent := [
            column
            for column in (*self.scalings, *self.categories)
            if column.casefold() not in features
        ]:
            emit_warning(
                f"The input lacks the static features {format_items(absent)}; they are treated as "
                "missing."
            )
        for name, categories in self.categories.items():
            items = features.get(name.casefold(), np.array([]))
            if len(
                unknown := np.setdiff1d(
                    _normalize_categories(items[~is_missing(items)]), categories
                )
            ):
                emit_warning(
                    f"The static feature {name!r} has the categories {format_items(unknown)}, "
                    "which did not occur in training; they are treated as missing.",
                    cause=f"unknown category of {name}",
                )

    def build_timeline(self, data: SeriesSet) -> StaticTimeline:
        widths = dict.fromkeys(self.scalings, 1) | {
            name: len(own) for name, own in self.categories.items()
        }
        times = np.full((len(data), len(widths)), -np.inf)
        if (recorded := data.notes.get("static_times")) is not None:
            positions = dict(zip(recorded.ids.tolist(), itertools.count(), strict=False))
            rows = np.array([positions.get(name, -1) for name in data.ids.tolist()], int)
            factor = get_conversion_factor(recorded.time_unit, data.time_unit)
            by_name = {name.casefold(): own for name, own in recorded.times.items()}
            for index, name in enumerate(map(str.casefold, widths)):
                if name in by_name:
                    times[:, index] = factor * np.append(by_name[name], -np.inf)[rows]
        times = times.repeat(list(widths.values()), axis=1)
        return StaticTimeline(self.transform(data), times - TIME_TOLERANCE * np.abs(times))

    def transform(self, data: SeriesSet) -> Array:
        """Return (series, feature_count). A missing value is 0: the median, or no category."""
        features = {name.casefold(): items for name, items in data.static_features.items()}
        all_missing = np.full(len(data), np.nan)
        columns = [np.zeros((len(data), 0))]
        for name, (center, scale) in self.scalings.items():
            items = features.get(name.casefold(), all_missing)
            if items.dtype.kind != "f":
                raise InputError(
                    f"The static column {name!r} contains text; expected numbers, as in training."
                )
            columns.append(compress_outliers(np.nan_to_num((items - center) / scale))[:, None])
        for name, categories in self.categories.items():
            items = features.get(name.casefold(), all_missing)
            columns.append(_normalize_categories(items)[:, None] == np.array(categories, str))
        return np.hstack(columns)
