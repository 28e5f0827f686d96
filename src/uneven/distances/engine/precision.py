"""Mixed precision: compute in float32, and recompute inaccurate pairs in float64."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.types import Array
from uneven.distances.base import Device, SearchBounds

FLOAT32_UNDERFLOW_LIMIT = 1e-15  # Below this value, float32 squares lose precision.


def subtract_self_costs(costs: Array, self_costs: Array) -> Array:
    """Debias float64 `costs` in place, and zero results that are within rounding error of 0."""
    with np.errstate(invalid="ignore"):
        costs -= self_costs
    costs[np.abs(costs) < 1e-14 * np.abs(self_costs)] = 0
    return costs


class MixedPrecisionBlock(ABC):
    """A block of series prepared in float32 or float64."""

    # A pair is recomputed if its value is below the sum of the thresholds of its two series.
    precision_thresholds: Array
    fingerprints: Array  # one number per series, equal for identical series
    device: Device = "cpu"  # for `compute_raw_distances`, if it has a GPU implementation
    paired_speed_ratio = 0.1  # per-pair throughput of the paired path relative to the pairwise

    def __init__(self, dtype: DTypeLike, has_zero_self_distance: bool, applies_sqrt: bool) -> None:
        self.dtype = np.dtype(dtype)
        self.has_zero_self_distance = has_zero_self_distance  # implies nonnegative values
        self.applies_sqrt = applies_sqrt
        self._float64_block: Self | None = None

    @abstractmethod
    def compute_raw_distances(self, other: Self) -> Array:
        """Return the value of every pair, before the square root. NaN requests float64."""

    @abstractmethod
    def compute_paired_values(self, other: Self, rows: Array, columns: Array) -> Array:
        """Return compute_raw_distances(other)[rows, columns], computing only those pairs."""

    @abstractmethod
    def get_series_arrays(self, index: int) -> tuple[Array, ...]:
        """Return the arrays that determine the distances of series `index`."""

    @abstractmethod
    def to_float64(self) -> Self: ...

    def compute_distances(self, other: Self, search: SearchBounds | None = None) -> Array:
        return self.refine_distances(other, self.compute_raw_distances(other))

    def refine_distances(self, other: Self, values: Array) -> Array:
        """Convert the output of `compute_raw_distances` to distances."""
        has_zero_diagonal = other is self and self.has_zero_self_distance
        if self.dtype == np.float32:
            magnitudes = np.abs(values)
            is_accurate = (
                magnitudes - other.precision_thresholds
                > self.precision_thresholds[:, None] + FLOAT32_UNDERFLOW_LIMIT
            ) & (magnitudes < np.inf)
            if has_zero_diagonal:
                np.fill_diagonal(is_accurate, True)
            if not is_accurate.all():
                values = self._recompute_in_float64(
                    other, values.astype(np.float64), *np.nonzero(~is_accurate)
                )
        if has_zero_diagonal:
            np.fill_diagonal(values, 0)
        if self.has_zero_self_distance:
            np.maximum(values, 0, out=values)
        return np.sqrt(values, out=values) if self.applies_sqrt else values

    def _recompute_in_float64(
        self, other: Self, values: Array, rows: Array, columns: Array
    ) -> Array:
        # Identical series, as when queries are among the references, have distance 0.
        if self.has_zero_self_distance and len(rows) <= sum(values.shape):
            is_identical = self.fingerprints[rows] == other.fingerprints[columns]
            for pair_index in np.flatnonzero(is_identical):
                pair = (
                    self.get_series_arrays(rows[pair_index]),
                    other.get_series_arrays(columns[pair_index]),
                )
                is_identical[pair_index] = all(map(np.array_equal, *pair, strict=True))
            values[rows[is_identical], columns[is_identical]] = 0
            rows, columns = rows[~is_identical], columns[~is_identical]
        if not len(rows):
            return values
        if len(rows) > self.paired_speed_ratio * values.size:
            return self._get_float64_block().compute_raw_distances(other._get_float64_block())
        values[rows, columns] = self._get_float64_block().compute_paired_values(
            other._get_float64_block(), rows, columns
        )
        return values

    def _get_float64_block(self) -> Self:
        if self._float64_block is None:
            self._float64_block = self.to_float64()
        return self._float64_block
