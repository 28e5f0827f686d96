"""The results of `compare` for one method, shared by `Comparison` and its plots."""

from typing import NamedTuple

from uneven.core.types import Array


class MDSProjection(NamedTuple):
    points: Array  # (series, 2)
    series_indices: Array  # into X
    class_indices: Array  # into Comparison.classes
    is_test: Array


class MethodResult(NamedTuple):
    accuracy: Array  # (folds, neighbour counts)
    violation_rates: Array  # (folds, 2): among training series, and among test series
    projection: MDSProjection  # of the last fold
    seconds: float
