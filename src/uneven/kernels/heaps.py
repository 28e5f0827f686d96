"""A bounded max-heap of nearest neighbors for each query; the root is the farthest neighbor."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.types import Array
from uneven.kernels.jit import jit_inline, jit_kernel


class NeighborHeaps(NamedTuple):
    distances: Array  # (queries, neighbours)
    indices: Array

    @classmethod
    def create_empty(
        cls, n_queries: int, n_neighbors: int, n_references: int, dtype: DTypeLike
    ) -> NeighborHeaps:
        shape = n_queries, n_neighbors
        return cls(np.full(shape, np.inf, dtype), np.full(shape, n_references))

    def sort_neighbors(self) -> tuple[Array, Array]:
        """Return (distances, indices) in ascending order of distance, then of index."""
        order = np.lexsort((self.indices, self.distances))
        return np.take_along_axis(self.distances, order, 1), np.take_along_axis(
            self.indices, order, 1
        )


@jit_kernel
def update_neighbor_heaps(
    heap_distances: Array, heap_indices: Array, rows: Array, columns: Array, distances: Array
) -> None:
    """Push distances[i, j], with index columns[i, j], onto the heap of query rows[i]."""
    for i in range(len(rows)):
        heap, indices = heap_distances[rows[i]], heap_indices[rows[i]]
        for j in range(distances.shape[1]):
            push_if_nearer(heap, indices, distances[i, j], columns[i, j])


@jit_inline
def push_if_nearer(heap: Array, indices: Array, distance: float, index: int) -> None:
    if not _is_farther(heap[0], indices[0], distance, index):
        return
    parent, child = 0, 1
    while child < len(heap):
        sibling = min(child + 1, len(heap) - 1)
        if _is_farther(heap[sibling], indices[sibling], heap[child], indices[child]):
            child = sibling
        if not _is_farther(heap[child], indices[child], distance, index):
            break
        heap[parent], indices[parent] = heap[child], indices[child]
        parent, child = child, 2 * child + 1
    heap[parent], indices[parent] = distance, index


@jit_inline
def _is_farther(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    return distance > other_distance or (distance == other_distance and index > other_index)
