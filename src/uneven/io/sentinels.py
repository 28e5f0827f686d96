"""Detect missing-value codes, such as -999, that `missing=` does not list."""

import re

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array

# One occurrence of these codes is sufficient evidence.
_COMMON_SENTINEL_PATTERN = r"-?9{2,}[789](\.9+)?|-99(\.9+)?|99\.99+|-3276[78]|32767|65535"
_ROUND_NEGATIVE_PATTERN = r"-(1|9|[1-9]00+)"
MIN_DISTINCT_VALUES = 5  # excluding codes; with fewer, MIN_SIZE_RATIO applies
MIN_SIZE_RATIO = 8  # of the magnitude of a code to that of every other value
MIN_GAP_STEPS = 5  # in median differences between distinct values


def check_no_sentinels(
    names: tuple[str, ...],
    channels: Array,
    values: Array,
    known_codes: tuple[object, ...] | None = None,
) -> None:
    """Raise `InputError` if a channel contains a sentinel. `values` may contain NaN.

    A sentinel is a minimum or maximum that is isolated from the other values of its channel, and is
    either a common code or shared by several channels. `known_codes` is `missing=`, which can
    declare that there are no others.
    """
    if known_codes is not None and (not known_codes or "" in known_codes):
        return
    minima, maxima = np.full(len(names), np.inf), np.full(len(names), -np.inf)
    np.fmin.at(minima, channels, values)
    np.fmax.at(maxima, channels, values)
    suspects: dict[float, list[str]] = {}
    for extremes in (minima, maxima):
        distinct, counts = np.unique(extremes, return_counts=True)
        shared_extremes = set(distinct[(counts > 1) & (distinct < 0)].tolist())
        for channel, extreme in enumerate(extremes.tolist()):
            is_common_code = re.fullmatch(_COMMON_SENTINEL_PATTERN, f"{extreme:.7g}")
            if (
                is_common_code
                or extreme in shared_extremes
                or re.fullmatch(_ROUND_NEGATIVE_PATTERN, f"{extreme:.7g}")
            ):
                channel_values = values[(channels == channel) & ~np.isnan(values)]
                if _is_isolated(extreme, channel_values) and (
                    is_common_code or (channel_values == extreme).sum() > 1
                ):
                    suspects.setdefault(extreme, []).append(names[channel])
    for code, affected in suspects.items():
        codes = ", ".join([*map(str, known_codes or ()), f"{code:.7g}"])
        raise InputError(
            f"{code:.7g} in {format_items(affected)} is far from all other values and is probably "
            f"a missing-value code. Set `missing=` to {codes}; or, if it is a measurement, add '' "
            "to `missing=` to declare that there are no other codes."
        )


def check_no_static_sentinels(
    features: pl.DataFrame, known_codes: tuple[object, ...] | None
) -> None:
    if features.width:
        table = features.to_numpy()
        columns = np.indices(table.shape)[1]
        check_no_sentinels(tuple(features.columns), columns.ravel(), table.ravel(), known_codes)


def _is_isolated(extreme: float, values: Array) -> bool:
    others = values[values != extreme]
    # Surveys use adjacent codes, such as 997 to 999, which must not mask each other.
    adjacent = np.unique(others[np.abs(others - extreme) <= 2])
    if all(re.fullmatch(_COMMON_SENTINEL_PATTERN, f"{value:.7g}") for value in adjacent):
        others = others[~np.isin(others, adjacent)]
    levels = np.unique(others)
    if len(levels) < MIN_DISTINCT_VALUES:
        is_common_code = len(levels) > 0 and re.fullmatch(
            _COMMON_SENTINEL_PATTERN, f"{extreme:.7g}"
        )
        return bool(is_common_code and abs(extreme) > MIN_SIZE_RATIO * np.abs(levels).max())
    if extreme < 0 <= levels[0]:
        return bool(levels[0] - extreme > MIN_GAP_STEPS * np.median(np.diff(levels)))
    # Ignore a few outliers near a code that is at least 10 times as frequent.
    outlier_count = min(int((values == extreme).sum()) // 10, len(others) // 100)
    inliers = others[np.abs(others - extreme).argsort()[outlier_count:]]
    return bool(np.abs(inliers - extreme).min() > np.ptp(inliers))
