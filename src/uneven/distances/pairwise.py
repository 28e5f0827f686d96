"""Distance matrices and nearest-neighbor search, computed tile by tile."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.devices import resolve_device
from uneven.core.exceptions import InputError, check_integer
from uneven.core.memory import check_available_memory
from uneven.core.types import Array
from uneven.data.arrays import convert_to_series_set
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import Device, Distance, SearchBounds, resolve_distance
from uneven.distances.engine.remote import count_cluster_tasks, run_on_cluster
from uneven.distances.engine.tiles import BlockCollection, compute_tiles
from uneven.kernels.heaps import NeighborHeaps, update_neighbor_heaps
from uneven.kernels.jit import jit_kernel


def pairwise(
    X: SeriesLike,
    Y: SeriesLike | None = None,
    *,
    distance: Distance | str = "expected-alignment",
    n_jobs: int | None = -1,
    dtype: DTypeLike = np.float32,
    device: Device = "auto",
) -> Array:
    """Return the distance from each series of `X` to each series of `Y`.

    Parameters
    ----------
    X : SeriesSet or array-like
        Query series.
    Y : SeriesSet or array-like, default=None
        Reference series. None uses `X`.
    distance : Distance or str, default="expected-alignment"
        A distance or its name. If it is unfitted, a copy is fitted on the references.
    n_jobs : int or None, default=-1
        Number of threads. -1 uses all cores.
    dtype : {numpy.float32, numpy.float64}, default=numpy.float32
        Precision of the result.
    device : str or torch.device, default="auto"
        Compute device, such as "cpu" or "cuda".

    Returns
    -------
    ndarray of shape (n_queries, n_references)
        The distance matrix.

    Examples
    --------
    >>> X = [np.array([0.0, 1.0, 2.0]), np.array([0.0, 2.0])]
    >>> pairwise(X, distance="dtw").shape
    (2, 2)
    """
    queries = convert_to_series_set(X)
    references = queries if Y is None or Y is X else convert_to_series_set(Y)
    check_matrix_fits(len(queries), len(references), _resolve_dtype(dtype))
    rows, columns = _build_block_collections(queries, references, distance, n_jobs, dtype, device)
    return rows.distance.finalize_distances(_compute_raw_matrix(rows, columns))


def nearest(
    queries: SeriesLike,
    references: SeriesLike,
    n_neighbors: int = 1,
    *,
    distance: Distance | str = "expected-alignment",
    n_jobs: int | None = -1,
    dtype: DTypeLike = np.float32,
    device: Device = "auto",
) -> tuple[Array, Array]:
    """Return the nearest references of each query, without storing the distance matrix.

    Parameters
    ----------
    queries, references : SeriesSet or array-like
        The series to find neighbors for, and the series to search.
    n_neighbors : int, default=1
        Number of neighbors per query.
    distance : Distance or str, default="expected-alignment"
        A distance or its name. If it is unfitted, a copy is fitted on `references`.
    n_jobs : int or None, default=-1
        Number of threads. -1 uses all cores.
    dtype : {numpy.float32, numpy.float64}, default=numpy.float32
        Precision of the distances.
    device : str or torch.device, default="auto"
        Compute device, such as "cpu" or "cuda".

    Returns
    -------
    distances : ndarray of shape (n_queries, n_neighbors)
        Distances in ascending order.
    indices : ndarray of shape (n_queries, n_neighbors)
        Indices into `references`. Ties are broken by the lower index.

    Examples
    --------
    >>> X = [np.array([0.0, 1.0, 2.0]), np.array([5.0, 6.0])]
    >>> nearest([np.array([5.0, 7.0])], X, distance="dtw")[1]
    array([[1]])
    """
    is_same = queries is references
    references = convert_to_series_set(references)
    queries = references if is_same else convert_to_series_set(queries)
    check_neighbor_count(n_neighbors, len(queries), len(references))
    return find_nearest_in_blocks(
        *_build_block_collections(queries, references, distance, n_jobs, dtype, device), n_neighbors
    )


def check_matrix_fits(n_rows: int, n_columns: int, dtype: DTypeLike) -> None:
    check_available_memory(
        float(n_rows) * n_columns * np.dtype(dtype).itemsize,
        f"A {n_rows:,} × {n_columns:,} matrix",
        "Use `nearest` to find neighbors without storing the matrix.",
    )


def check_neighbor_count(n_neighbors: int, n_queries: int, n_references: int) -> None:
    check_integer("n_neighbors", n_neighbors)
    if n_neighbors > n_references:
        raise InputError(
            f"`n_neighbors=` is {n_neighbors}; expected at most {n_references}, "
            "the number of reference series."
        )
    check_available_memory(
        40.0 * n_queries * n_neighbors, "The neighbor table", "Reduce `n_neighbors=`."
    )


def _compute_raw_matrix(queries: BlockCollection, references: BlockCollection) -> Array:
    matrix = np.empty((len(queries), len(references)), queries.dtype)
    is_remote = count_cluster_tasks(queries, references) > 1
    for rows, columns, distances in (
        run_on_cluster(_compute_raw_matrix, queries, references, True)
        if is_remote
        else compute_tiles(queries, references)
    ):
        _scatter_tile(matrix, rows, columns, np.ascontiguousarray(distances))
        if is_remote and queries is references:
            _scatter_tile(matrix, columns, rows, np.ascontiguousarray(distances.T))
    return matrix


def find_nearest_in_blocks(
    queries: BlockCollection,
    references: BlockCollection,
    n_neighbors: int,
    excluded: Callable[[Array, Array], Array] | None = None,
) -> tuple[Array, Array]:
    """Return (distances, indices). `excluded(rows, columns)` masks pairs that must not match."""
    if excluded is None and count_cluster_tasks(queries, references) > 1:
        heaps = NeighborHeaps.create_empty(
            len(queries), n_neighbors, len(references), queries.dtype
        )
        compute_heaps = partial(_compute_neighbor_heaps, n_neighbors=n_neighbors)
        for rows, columns, (distances, local_indices) in run_on_cluster(
            compute_heaps, queries, references, False
        ):
            update_neighbor_heaps(
                *heaps, rows, np.append(columns, len(references))[local_indices], distances
            )
    else:
        heaps = _compute_neighbor_heaps(queries, references, n_neighbors, excluded)
    distances, indices = heaps.sort_neighbors()
    return queries.distance.finalize_distances(distances), indices


def _compute_neighbor_heaps(
    queries: BlockCollection,
    references: BlockCollection,
    n_neighbors: int,
    excluded: Callable[[Array, Array], Array] | None = None,
) -> NeighborHeaps:
    heaps = NeighborHeaps.create_empty(len(queries), n_neighbors, len(references), queries.dtype)

    def get_search_bounds(rows: Array, columns: Array) -> SearchBounds:
        # Workers read the limits without a lock, which is safe because they only decrease.
        return SearchBounds(
            heaps.distances[rows, 0], n_neighbors, excluded(rows, columns) if excluded else None
        )

    for rows, columns, distances in compute_tiles(queries, references, get_search_bounds):
        if excluded is not None:
            distances = np.where(excluded(rows, columns), np.inf, distances)
        update_neighbor_heaps(
            *heaps, rows, np.broadcast_to(columns, distances.shape), np.ascontiguousarray(distances)
        )
    return heaps


def _resolve_dtype(dtype: DTypeLike) -> DTypeLike:
    for precision in (np.float32, np.float64):
        if dtype is not None and np.dtype(precision) == dtype:
            return precision
    raise InputError(f"`dtype=` is {dtype!r}; expected float32 or float64.")


def _build_block_collections(
    queries: SeriesSet,
    references: SeriesSet,
    distance: Distance | str,
    n_jobs: int | None,
    dtype: DTypeLike,
    device: Device,
) -> tuple[BlockCollection, BlockCollection]:
    dtype, distance, device = (
        _resolve_dtype(dtype),
        resolve_distance(distance),
        resolve_device(device),
    )
    if not distance.is_fitted:
        distance = distance.clone_unfitted().fit(references, references.labels)
    collections = [references] if queries is references else [queries, references]
    validated = [distance.validate_input(collection) for collection in collections]
    blocks = [
        BlockCollection(
            distance,
            distance.compute_representation(collection, dtype, n_jobs),
            dtype,
            n_jobs,
            device,
        )
        for collection in validated
    ]
    return blocks[0], blocks[-1]


@jit_kernel
def _scatter_tile(matrix: Array, rows: Array, columns: Array, distances: Array) -> None:
    for i in range(len(rows)):
        for j in range(len(columns)):
            matrix[rows[i], columns[j]] = distances[i, j]
