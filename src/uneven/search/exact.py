"""Exact vector search: prune by float32 lower bounds, then compute the remaining distances."""

from typing import NamedTuple

import numpy as np

from uneven.core.progress import track_progress
from uneven.core.types import Array
from uneven.kernels.heaps import NeighborHeaps, push_if_nearer
from uneven.kernels.jit import jit_inline, jit_kernel
from uneven.search.projection import PCAProjection

STORED_VECTORS_PER_CHUNK, SEARCH_QUERIES_PER_CHUNK, BOUND_CHECKS_PER_CHUNK = 4096, 512, 64


class NeighborFilter(NamedTuple):
    """Restricts a query's neighbours to eligible series whose group code differs from its own."""

    query_groups: Array
    stored_groups: Array
    is_eligible: Array


def find_nearest_vectors(
    queries: Array,
    stored: Array,
    n_neighbors: int,
    neighbor_filter: NeighborFilter,
    projection: PCAProjection | None = None,
) -> tuple[Array, Array]:
    """Return the (distances, indices) of each query's `n_neighbors` nearest stored vectors."""
    heaps = NeighborHeaps.create_empty(len(queries), n_neighbors, len(stored), float)
    projected_queries, projected_stored = (
        (projection.transform(queries), projection.projected_vectors)
        if projection
        else (queries, stored)
    )
    # Allow for a float32 dot product's worst-case rounding error, relative to the squared norms.
    safety_factor = 1 - 2e-7 * (projected_stored.shape[1] + 4)
    with (
        np.errstate(over="ignore", invalid="ignore"),
        track_progress("Searching", len(stored)) as advance,
    ):
        scaled_queries = (-2 * projected_queries).astype(np.float32)
        query_norms = safety_factor * np.einsum(
            "ij,ij->i", projected_queries, projected_queries, dtype=float
        )
        for stored_start in range(0, len(stored), STORED_VECTORS_PER_CHUNK):
            block = projected_stored[stored_start : stored_start + STORED_VECTORS_PER_CHUNK].astype(
                np.float32, copy=False
            )
            stored_norms = safety_factor * np.einsum("ij,ij->i", block, block)
            for query_start in range(0, len(queries), SEARCH_QUERIES_PER_CHUNK):
                products = (
                    scaled_queries[query_start : query_start + SEARCH_QUERIES_PER_CHUNK] @ block.T
                )
                _prune_and_push_candidates(
                    products,
                    stored_norms,
                    query_norms,
                    query_start,
                    stored_start,
                    queries,
                    stored,
                    *neighbor_filter,
                    *heaps,
                )
            advance(len(block))
    return _finalize_neighbors(heaps)


def find_nearest_candidates(
    queries: Array,
    stored: Array,
    n_neighbors: int,
    neighbor_filter: NeighborFilter,
    candidates: Array,
) -> tuple[Array, Array]:
    """Like `find_nearest_vectors`, among each query's `candidates`: indices, padded with -1."""
    heaps = NeighborHeaps.create_empty(len(queries), n_neighbors, len(stored), float)
    _push_candidates(candidates, queries, stored, *neighbor_filter, *heaps)
    return _finalize_neighbors(heaps)


def _finalize_neighbors(heaps: NeighborHeaps) -> tuple[Array, Array]:
    squared_distances, indices = heaps.sort_neighbors()
    return np.sqrt(squared_distances), indices


@jit_inline
def _compute_squared_distance(x: Array, y: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += (x[i] - y[i]) ** 2
    return total


@jit_kernel
def _prune_and_push_candidates(
    products: Array, stored_norms: Array, query_norms: Array,
    query_start: int, stored_start: int, queries: Array, stored: Array,
    query_groups: Array, stored_groups: Array, is_eligible: Array,
    heap_distances: Array, heap_indices: Array,
) -> None:  # fmt: skip
    for i in range(len(products)):
        row, distances, indices = (
            products[i],
            heap_distances[query_start + i],
            heap_indices[query_start + i],
        )
        for start in range(0, len(row), BOUND_CHECKS_PER_CHUNK):
            stop = min(len(row), start + BOUND_CHECKS_PER_CHUNK)
            # A bound that overflowed never prunes, and 1e-30 allows for underflow.
            limit, n_pruned = np.float32(distances[0] - query_norms[query_start + i] + 1e-30), 0
            for j in range(np.uintp(start), np.uintp(stop)):
                n_pruned += (limit < row[j] + stored_norms[j]) & (
                    row[j] + stored_norms[j] < np.float32(np.inf)
                )
            for j in range(start, stop if n_pruned < stop - start else 0):
                is_pruned = limit < row[j] + stored_norms[j] < np.inf
                if (
                    not is_pruned
                    and is_eligible[stored_start + j]
                    and query_groups[query_start + i] != stored_groups[stored_start + j]
                ):
                    push_if_nearer(
                        distances,
                        indices,
                        _compute_squared_distance(
                            queries[query_start + i], stored[stored_start + j]
                        ),
                        stored_start + j,
                    )


@jit_kernel
def _push_candidates(
    candidates: Array, queries: Array, stored: Array,
    query_groups: Array, stored_groups: Array, is_eligible: Array,
    heap_distances: Array, heap_indices: Array,
) -> None:  # fmt: skip
    for i in range(len(candidates)):
        for j in candidates[i]:
            if j >= 0 and is_eligible[j] and query_groups[i] != stored_groups[j]:
                push_if_nearer(
                    heap_distances[i],
                    heap_indices[i],
                    _compute_squared_distance(queries[i], stored[j]),
                    j,
                )
