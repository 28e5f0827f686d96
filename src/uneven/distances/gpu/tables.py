"""Padded tables of local costs for pairs of series, computed in memory-bounded chunks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from uneven.core.types import Array
from uneven.distances.base import Device
from uneven.kernels.costs import CHEBYSHEV, EUCLIDEAN, MANHATTAN, SQUARED

GPU_CELLS_PER_CHUNK = 30_000_000
NORM_ORDERS = {EUCLIDEAN: 2.0, MANHATTAN: 1.0, CHEBYSHEV: torch.inf}


class SegmentedTensor(NamedTuple):
    """A tensor with one segment of rows per series. Series may share a segment."""

    values: Tensor
    starts: Array
    lengths: Array

    @classmethod
    def from_offsets(
        cls, frames: Tensor | Array, offsets: Array, device: Device
    ) -> SegmentedTensor:
        return cls(to_device_float64(frames, device), offsets[:-1], np.diff(offsets))

    def gather_padded(self, indices: Array) -> Tensor:
        """Return the zero-padded segments, of shape (len(indices), max_length, columns)."""
        starts, lengths = (
            torch.tensor(array[indices], device=self.values.device)[:, None] for array in self[1:]
        )
        steps = torch.arange(self.lengths[indices].max(), device=self.values.device)
        return self.values[starts + steps.minimum(lengths - 1)] * (steps < lengths)[..., None]

    def count_pair_cells(self, other: SegmentedTensor) -> int:
        """Return the maximum number of elements in the cost table and frames of one pair."""
        width = self.values.shape[1]
        return int(self.lengths.max() + width) * int(other.lengths.max() + width) - width**2


def to_device_float64(array: Tensor | Array, device: Device) -> Tensor:
    return (array if isinstance(array, Tensor) else torch.tensor(array)).to(device, torch.float64)


def compute_local_costs(x: Tensor, y: Tensor, cost_code: int) -> Tensor:
    """Return (pairs, n, m) costs between `x` (pairs, n, channels) and `y` (pairs, m, channels)."""
    if cost_code in (MANHATTAN, CHEBYSHEV):
        return torch.cdist(x, y, NORM_ORDERS[cost_code])
    # Center each pair on its first frame, to limit cancellation in the expanded square.
    x, y = x - x[:, :1].detach(), y - x[:, :1].detach()
    squared_norms = x.square().sum(-1)[..., None] + y.square().sum(-1)[..., None, :]
    squares = squared_norms - 2 * x @ y.mT
    # Treat rounding error as 0, where the derivative of the square root is infinite.
    is_zero = squares <= 1e-14 * squared_norms
    return (squares if cost_code == SQUARED else squares.where(~is_zero, 1).sqrt()).where(
        ~is_zero, 0
    )


def compute_vector_costs_gpu(x: Array, y: Array, cost_code: int, device: Device) -> Array:
    """Return the costs of all pairs of vectors, computed from differences."""
    order, mode = NORM_ORDERS.get(cost_code, 2.0), "donot_use_mm_for_euclid_dist"
    norms = torch.cdist(to_device_float64(x, device), to_device_float64(y, device), order, mode)
    return (norms.square() if cost_code == SQUARED else norms).numpy(force=True)


def map_pair_chunks(
    compute_chunk: Callable[[Array, Array], Tensor],
    rows: Array,
    columns: Array,
    cells_per_pair: int,
) -> Tensor:
    """Apply `compute_chunk` to chunks of pairs; return (..., *broadcast shape of the indices)."""
    rows, columns = np.broadcast_arrays(rows, columns)
    chunk_count = min(rows.size, -(-rows.size * cells_per_pair // GPU_CELLS_PER_CHUNK))
    chunks = zip(
        *(np.array_split(array.ravel(), chunk_count) for array in (rows, columns)), strict=True
    )
    # Checkpointing recomputes each chunk in the backward pass instead of storing its tables.
    use_checkpoint = chunk_count > 1 and torch.is_grad_enabled()
    results = [
        checkpoint(compute_chunk, *chunk, use_reentrant=False)
        if use_checkpoint
        else compute_chunk(*chunk)
        for chunk in chunks
    ]
    concatenated = torch.cat(results, -1)
    return concatenated.view(*concatenated.shape[:-1], *rows.shape)
