"""Diagnostics of a distance matrix: triangle inequality violations and 2-D embedding."""

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn.manifold import ClassicalMDS, smacof

from uneven.core.exceptions import InputError, check_integer
from uneven.core.memory import check_available_memory
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Seed

TRIANGLE_RELATIVE_TOLERANCE = 1e-4  # allows for the rounding error of float32 distances


def triangle_violations(
    distances: ArrayLike, n_triples: int = 20_000, random_state: Seed = 0
) -> float:
    """Estimate the fraction of triples that violate the triangle inequality.

    A triple of distinct series violates it if D[i, j] > D[i, k] + D[k, j].

    Parameters
    ----------
    distances : array-like of shape (n_series, n_series)
        Finite distances between at least 3 series, such as `pairwise(X)` returns.
    n_triples : int, default=20000
        The number of random triples to test.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the choice of triples.

    Returns
    -------
    fraction : float
        Only one side of each triangle is tested, so for non-negative distances it is at most 1/3.

    Examples
    --------
    >>> triangle_violations([[0, 1, 2], [1, 0, 1], [2, 1, 0]])
    0.0
    """
    matrix = _validate_distance_matrix(distances, min_size=3)
    check_integer("n_triples", n_triples)
    rng = np.random.default_rng(resolve_seed(random_state))
    i, j, k = (rng.integers(len(matrix) - n_drawn, size=n_triples) for n_drawn in range(3))
    j += j >= i
    k += k >= np.minimum(i, j)
    k += k >= np.maximum(i, j)
    direct = matrix[i, j]
    return float(
        np.mean(direct - TRIANGLE_RELATIVE_TOLERANCE * np.abs(direct) > matrix[i, k] + matrix[k, j])
    )


def mds(distances: ArrayLike) -> Array:
    """Embed series in two dimensions by metric multidimensional scaling.

    Parameters
    ----------
    distances : array-like of shape (n_series, n_series)
        Finite distances between at least 2 series. If any is negative, as soft-DTW's can be, a
        constant is added to the off-diagonal entries to make them non-negative.

    Returns
    -------
    points : ndarray of shape (n_series, 2)
        Coordinates whose Euclidean distances approximate `distances`.

    Examples
    --------
    >>> mds([[0, 3, 4], [3, 0, 5], [4, 5, 0]]).shape
    (3, 2)
    """
    matrix = _validate_distance_matrix(distances, min_size=2)
    check_available_memory(
        56.0 * matrix.size, "This MDS embedding", "Embed a sample of the series."
    )
    matrix = (matrix + matrix.T) / 2
    np.fill_diagonal(matrix, 0)
    matrix -= matrix.min() * ~np.eye(len(matrix), dtype=bool)
    if not (scale := matrix.max()):
        return np.zeros((len(matrix), 2))
    # Classical MDS is a deterministic initialisation from which SMACOF needs few iterations.
    with np.errstate(invalid="ignore"):  # A negative eigenvalue gives NaN coordinates; use 0.
        initial = np.nan_to_num(ClassicalMDS(metric="precomputed").fit_transform(matrix / scale))
    points: Array = smacof(matrix / scale, init=initial, n_init=1, max_iter=100, eps=1e-5)[0]
    return points * float(scale)


def _validate_distance_matrix(distances: ArrayLike, min_size: int) -> Array:
    matrix = np.asarray(distances)
    is_square = matrix.ndim == 2 and min_size <= len(matrix) == matrix.shape[1]
    if not (is_square and matrix.dtype.kind in "fiu" and np.isfinite(matrix).all()):
        raise InputError(
            f"`distances=` has shape {matrix.shape} and dtype {matrix.dtype}; expected a square "
            f"matrix of finite distances between at least {min_size} series, as from `pairwise(X)`."
        )
    return matrix.astype(float, copy=False)
