"""Autograd wrappers for the CPU kernels, and the index pairs that they evaluate."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from uneven.core.parallel import map_in_threads
from uneven.core.types import Array
from uneven.kernels.block import LANES

PARTITION_COUNT = 4

ForwardFunction = Callable[[Array], Array]
BackwardFunction = Callable[[Array, Array], Array]
# Called as (frames, queries, references, cells, gradient), it returns the tile's costs. If
# `gradient` is given, it adds the gradient of Σ cells · costs with respect to the references only.
TileFunction = Callable[[Array, slice, slice, Array, Array | None], Array]
type ArrayIndex = EllipsisType | tuple[EllipsisType | slice | Array | None, ...]
type Tile = tuple[slice, slice, ArrayIndex]  # queries, references, index into the result


class PairIndices(NamedTuple):
    """Series index pairs: two 1-D arrays, or a column and a row vector of consecutive indices."""

    rows: Array
    columns: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape if self.rows.ndim == 1 else (self.rows.size, self.columns.size)

    @property
    def is_square(self) -> bool:
        return self.rows.ndim == 2 and np.array_equal(self.rows.T, self.columns)

    def flatten_indices(self) -> PairIndices:
        if self.rows.ndim == 1:
            return self
        return PairIndices(*(side.ravel() for side in np.broadcast_arrays(*self)))

    def transpose_indices(self) -> PairIndices:
        return PairIndices(self.columns.T, self.rows.T)

    def iter_tiles(self, is_upper_only: bool) -> Iterator[Tile]:
        """Yield the tiles; with `is_upper_only`, those that cover the upper triangle."""
        if self.rows.ndim == 1:
            for index, (row, column) in enumerate(zip(self.rows, self.columns, strict=True)):
                yield (
                    slice(row, row + 1),
                    slice(column, column + 1),
                    (..., slice(index, index + 1), None),
                )
            return
        first_row, first_column = self.rows[0, 0], self.columns[0, 0]
        for index in reversed(range(0, self.shape[1], LANES)):
            stop = min(index + LANES, self.shape[1])
            height = stop if is_upper_only else self.shape[0]
            yield (
                slice(first_row, first_row + height),
                slice(first_column + index, first_column + stop),
                (..., slice(height), slice(index, stop)),
            )


class _NumpyFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, forward: ForwardFunction, backward: BackwardFunction
    ) -> Tensor:
        ctx.save_for_backward(values)
        ctx.gradient = backward
        return torch.from_numpy(forward(to_contiguous_array(values))).to(values)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        (values,) = ctx.saved_tensors
        gradient = ctx.gradient(to_contiguous_array(values), to_contiguous_array(upstream))
        return torch.from_numpy(gradient).to(values), None, None


def to_contiguous_array(tensor: Tensor) -> Array:
    return np.ascontiguousarray(tensor.numpy(force=True))


def apply_numpy_function(
    values: Tensor, forward: ForwardFunction, backward: BackwardFunction
) -> Tensor:
    """Apply the NumPy function `forward`, with gradient `backward(input, upstream)`."""
    result: Tensor = _NumpyFunction.apply(values, forward, backward)
    return result


def partition_round_robin[Job](jobs: Sequence[Job]) -> list[Sequence[Job]]:
    """Split `jobs` into a fixed number of partitions, so gradient sums are machine-independent."""
    count = max(1, min(len(jobs), PARTITION_COUNT))
    return [jobs[index::count] for index in range(count)]


def accumulate_gradients[Partition](
    frames: Array, add_gradient: Callable[[Partition, Array], object], partitions: list[Partition]
) -> Array:
    """Run `add_gradient(partition, gradient)` on threads, and sum their separate buffers."""

    def compute_gradient(partition: Partition) -> Array:
        gradient = np.zeros_like(frames)
        add_gradient(partition, gradient)
        return gradient

    return reduce(np.add, map_in_threads(compute_gradient, partitions))


def compute_tiled_costs(
    frames: Array,
    pairs: PairIndices,
    tile_function: TileFunction,
    leading_shape: tuple[int, ...] = (),
    mirror_index: ArrayIndex = ...,
) -> Array:
    """Return costs of shape (*leading_shape, *pairs.shape).

    Indexing the costs with `mirror_index` gives the costs with each pair's series swapped.
    """
    costs = np.zeros((*leading_shape, *pairs.shape), frames.dtype)

    def fill_tiles(partition: Sequence[Tile]) -> None:
        for queries, references, index in partition:
            costs[index] = tile_function(frames, queries, references, costs[index], None)

    list(map_in_threads(fill_tiles, partition_round_robin(list(pairs.iter_tiles(pairs.is_square)))))
    if pairs.is_square:
        return np.where(np.tri(pairs.shape[0], k=-1, dtype=bool), costs[mirror_index].mT, costs)
    return costs


def apply_tiled_kernel(
    values: Tensor,
    pairs: PairIndices,
    tile_function: TileFunction,
    leading_shape: tuple[int, ...] = (),
    mirror_index: ArrayIndex = ...,
) -> Tensor:
    """Apply `compute_tiled_costs` differentiably. The query gradient follows by symmetry."""

    def compute_gradient(frames: Array, upstream: Array) -> Array:
        transposed_upstream = (
            upstream[mirror_index].mT if pairs.rows.ndim == 2 else upstream[mirror_index]
        )
        sides = [(pairs, upstream), (pairs.transpose_indices(), transposed_upstream)]
        if pairs.is_square:
            sides = [(pairs, upstream + transposed_upstream)]
        jobs = [
            (queries, references, weights[index])
            for side, weights in sides
            for queries, references, index in side.iter_tiles(False)
        ]
        return accumulate_gradients(
            frames,
            lambda partition, gradient: [
                tile_function(frames, *job, gradient) for job in partition
            ],
            partition_round_robin(jobs),
        )

    return apply_numpy_function(
        values,
        lambda frames: compute_tiled_costs(
            frames, pairs, tile_function, leading_shape, mirror_index
        ),
        compute_gradient,
    )
