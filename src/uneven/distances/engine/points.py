"""Distances between series represented as fixed-length vectors."""

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.devices import can_align_on_gpu
from uneven.core.types import Array
from uneven.distances.base import CostEstimate
from uneven.distances.engine.precision import MixedPrecisionBlock
from uneven.kernels.block import BLOCK_ROWS, LANES, make_row_indices, store_block
from uneven.kernels.costs import SQUARED, allocate_lane_buffer, compute_block_costs, pack_frames
from uneven.kernels.jit import jit_kernel
lazy from uneven.distances.gpu.tables import compute_vector_costs_gpu

COLUMNS_PER_CHUNK = 4096  # Keeps packed columns in cache, and limits float32 summation error.


def estimate_vector_costs(vectors: Array) -> CostEstimate:
    ones = np.ones(len(vectors))
    return CostEstimate(ones * np.sqrt(vectors.shape[1] + 50), ones * 12 * vectors.shape[1], 384)


class VectorBlock(MixedPrecisionBlock):
    """Vectors under the Euclidean (SQUARED cost) or Manhattan (MANHATTAN cost) distance."""

    def __init__(self, vectors: Array, dtype: DTypeLike, cost_code: int = SQUARED) -> None:
        super().__init__(dtype, has_zero_self_distance=True, applies_sqrt=cost_code == SQUARED)
        self._source_vectors, self.cost_code = vectors, cost_code
        with np.errstate(over="ignore"):
            self.vectors = vectors.astype(dtype, copy=False)
        self.fingerprints = self._compute_norms(vectors)
        self.precision_thresholds = self.fingerprints * (1e-5 if cost_code == SQUARED else 1e-3)

    def _compute_norms(self, vectors: Array) -> Array:
        norms: Array = (
            np.einsum("ij,ij->i", vectors, vectors)
            if self.cost_code == SQUARED
            else np.abs(vectors).sum(1)
        )
        return norms

    def get_series_arrays(self, index: int) -> tuple[Array, ...]:
        return (self._source_vectors[index],)

    def to_float64(self) -> VectorBlock:
        return VectorBlock(self._source_vectors, np.float64, self.cost_code)

    def compute_raw_distances(self, other: VectorBlock) -> Array:
        if can_align_on_gpu(self.device):
            return compute_vector_costs_gpu(
                self.vectors, other.vectors, self.cost_code, self.device
            )
        return _compute_vector_costs(self.vectors, other.vectors, self.cost_code)

    def compute_paired_values(self, other: VectorBlock, rows: Array, columns: Array) -> Array:
        starts = range(0, len(rows), len(self.vectors))
        return np.concatenate(
            [
                self._compute_norms(self.vectors[rows[chunk]] - other.vectors[columns[chunk]])
                for chunk in (slice(start, start + starts.step) for start in starts)
            ]
        )


@jit_kernel
def _compute_vector_costs(x: Array, y: Array, cost_code: int) -> Array:
    """Return all costs from differences, avoiding cancellation in ‖x‖² + ‖y‖² − 2⟨x, y⟩."""
    costs = np.zeros((len(x), len(y)), x.dtype)
    lane_buffer, block = (
        allocate_lane_buffer(x, min(x.shape[1], COLUMNS_PER_CHUNK)),
        allocate_lane_buffer(x, BLOCK_ROWS),
    )
    for first_column in range(0, x.shape[1], COLUMNS_PER_CHUNK):
        x_chunk, y_chunk = (
            x[:, first_column : first_column + COLUMNS_PER_CHUNK],
            y[:, first_column : first_column + COLUMNS_PER_CHUNK],
        )
        for j in range(0, len(y), LANES):
            lane_count = min(LANES, len(y) - j)
            pack_frames(y_chunk, j, lane_count, lane_buffer, 0)
            for i in range(0, len(x), BLOCK_ROWS):
                store_block(
                    block,
                    0,
                    compute_block_costs(
                        x_chunk, make_row_indices(i, len(x) - 1), lane_buffer, 0, cost_code
                    ),
                )
                for row in range(min(BLOCK_ROWS, len(x) - i)):
                    for lane in range(lane_count):
                        costs[i + row, j + lane] += block[row, lane]
    return costs
