"""Blocks of series prepared for DTW, soft-DTW and GAK."""

from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.devices import can_align_on_gpu
from uneven.core.types import Array
from uneven.distances.base import SearchBounds
from uneven.distances.engine.precision import (
    FLOAT32_UNDERFLOW_LIMIT,
    MixedPrecisionBlock,
    subtract_self_costs,
)
from uneven.distances.warping.all_pairs import compute_pairwise_warping_costs
from uneven.distances.warping.parameters import RecurrenceParameters
from uneven.distances.warping.single_pair import STRIP_HEIGHT, compute_paired_warping_costs
from uneven.kernels.block import LANES
lazy from uneven.distances.gpu import tables, warping


class WarpingBlock(MixedPrecisionBlock):
    def __init__(
        self,
        frames: Array,
        offsets: Array,
        recurrence: RecurrenceParameters,
        is_debiased: bool,
        dtype: DTypeLike,
    ) -> None:
        is_dtw = recurrence.inverse_temperature is None
        super().__init__(dtype, has_zero_self_distance=is_dtw or is_debiased, applies_sqrt=is_dtw)
        self.source_values, self.offsets, self.recurrence, self.is_debiased = (
            frames,
            offsets,
            recurrence,
            is_debiased,
        )
        self.lengths = np.diff(offsets)
        self.needs_float64 = self.dtype == np.float32 and not recurrence.is_float32_safe(
            self.lengths.max()
        )
        self.paired_speed_ratio = min(1.0, self.lengths.max() / STRIP_HEIGHT) / 2
        with np.errstate(over="ignore"):
            self.values = frames.astype(dtype, copy=False)
        self.half_self_costs = np.zeros(len(self.lengths))
        if is_debiased and not self.needs_float64:
            all_indices = np.arange(len(self.lengths))
            self.half_self_costs = self._compute_paired_costs(self, all_indices, all_indices) / 2
        # Rounding error grows with the magnitude of the values, and with each step of a path sum.
        self.fingerprints = np.add.reduceat(np.einsum("ij,ij->i", frames, frames), offsets[:-1])
        self.precision_thresholds = 1e-5 * self.fingerprints
        if recurrence.inverse_temperature is not None and recurrence.is_gak:
            self.precision_thresholds = (
                self.precision_thresholds * recurrence.inverse_temperature + 3e-4 * self.lengths
            )
        elif recurrence.inverse_temperature is not None:
            self.precision_thresholds += 6e-4 * self.lengths / recurrence.inverse_temperature

    def get_series_arrays(self, index: int) -> tuple[Array, ...]:
        return (self.source_values[self.offsets[index] : self.offsets[index + 1]],)

    def to_float64(self) -> Self:
        return type(self)(
            self.source_values, self.offsets, self.recurrence, self.is_debiased, np.float64
        )

    def compute_distances(self, other: Self, search: SearchBounds | None = None) -> Array:
        if self.needs_float64 or other.needs_float64:
            return self._get_float64_block().compute_distances(other._get_float64_block(), search)
        is_pruned = (
            self.recurrence.inverse_temperature is None
            and self._should_batch_references(other)
            and not can_align_on_gpu(self.device)
        )
        if search is None or not is_pruned:
            return super().compute_distances(other)
        shape = len(self.lengths), len(other.lengths)
        pruning = (
            np.square(search.distance_limits, dtype=float),
            2
            * (
                self.precision_thresholds
                + other.precision_thresholds.max()
                + FLOAT32_UNDERFLOW_LIMIT
            ),
            np.full((shape[0], min(search.n_neighbors, shape[1] + 1)), np.inf),
            np.zeros(shape, bool) if search.excluded_mask is None else search.excluded_mask,
        )
        return self.refine_distances(other, self._compute_pairwise_costs(other, pruning))

    def compute_raw_distances(self, other: Self) -> Array:
        max_length = max(self.lengths.max(), other.lengths.max())
        if can_align_on_gpu(self.device, max_length) and warping.is_numba_cuda_available():
            x, y = (
                tables.SegmentedTensor.from_offsets(block.values, block.offsets, self.device)
                for block in (self, other)
            )
            i, j = np.ogrid[: len(self.lengths), : len(other.lengths)]
            costs = warping.compute_warping_costs_gpu(x, i, y, j, self.recurrence).numpy(force=True)
            return self._debias_costs(costs, self.half_self_costs[:, None], other.half_self_costs)
        if self._should_batch_references(other):
            costs = self._compute_pairwise_costs(other, None)
            return self._debias_costs(costs, self.half_self_costs[:, None], other.half_self_costs)
        rows, columns = np.indices((len(self.lengths), len(other.lengths)))
        costs, is_required = np.empty(rows.shape), (rows <= columns) | (other is not self)
        costs[is_required] = self.compute_paired_values(
            other, rows[is_required], columns[is_required]
        )
        return costs if is_required.all() else np.where(is_required, costs, costs.T)

    def compute_paired_values(self, other: Self, rows: Array, columns: Array) -> Array:
        costs = self._compute_paired_costs(other, rows, columns)
        return self._debias_costs(costs, self.half_self_costs[rows], other.half_self_costs[columns])

    def _debias_costs(self, costs: Array, x_costs: Array, y_costs: Array) -> Array:
        return subtract_self_costs(costs, x_costs + y_costs) if self.is_debiased else costs

    def _should_batch_references(self, other: Self) -> bool:
        """Return whether one reference per lane uses more lanes than the single-pair kernel."""
        lane_utilization = other.lengths.sum() / (LANES * other.lengths.max())
        return bool(lane_utilization > max(self.paired_speed_ratio, other.paired_speed_ratio))

    def _compute_pairwise_costs(
        self, other: Self, pruning: tuple[Array, Array, Array, Array] | None
    ) -> Array:
        operands = self.values, self.offsets, other.values, other.offsets
        return compute_pairwise_warping_costs(*operands, other is self, *self.recurrence, pruning)

    def _compute_paired_costs(self, other: Self, rows: Array, columns: Array) -> Array:
        operands = (
            self.values,
            self.offsets,
            rows.copy(),
            other.values,
            other.offsets,
            columns.copy(),
        )
        return compute_paired_warping_costs(*operands, *self.recurrence)
