"""I-SEA's importance weights, written once for NumPy arrays and PyTorch tensors.

`xp` is the module, `numpy` or `torch`. Paths are on the first axis.
"""

from collections.abc import Callable
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.distances.isea.paths import ArrayOrTensor, PathStatistics

SCORE_EPSILON = 1e-30

PathWeight = str | Callable[[PathStatistics], ArrayOrTensor]


def _compute_shifted_exp(xp: ModuleType, logits: ArrayOrTensor) -> ArrayOrTensor:
    return xp.exp(logits - xp.amax(logits, 0))


def _compute_cosine_score(xp: ModuleType, path: PathStatistics) -> ArrayOrTensor:
    x, y = (
        (squared_norm > SCORE_EPSILON) * xp.clip(squared_norm, SCORE_EPSILON, None) ** -0.5
        for squared_norm in (path.x_square, path.y_square)
    )
    return abs(path.dot * (0.5 * x) * y + 0.5)  # Rounding may take the cosine just below −1.


def _compute_sigmoid_score(xp: ModuleType, path: PathStatistics) -> ArrayOrTensor:
    """Return (1 + tanh) / 2, rescaled per pair to prevent underflow."""
    logits = 2 * path.dot / path.channels
    return _compute_shifted_exp(xp, -xp.logaddexp(xp.zeros_like(logits), -logits))


PATH_SCORE_FUNCTIONS: dict[str, Callable[[ModuleType, PathStatistics], ArrayOrTensor]] = {
    "cosine": _compute_cosine_score,
    "linear": lambda xp, path: xp.clip(path.dot, 0, None),
    "polynomial": lambda xp, path: (1 + path.dot / path.channels) ** 2,
    "sigmoid": _compute_sigmoid_score,
    "softmax": lambda xp, path: _compute_shifted_exp(xp, path.dot / path.channels),
    "rbf": lambda xp, path: _compute_shifted_exp(xp, -path.gap / path.channels),
    "laplacian": lambda xp, path: _compute_shifted_exp(
        xp, -xp.sqrt(path.gap / path.channels + SCORE_EPSILON)
    ),
}


def compute_path_scores(xp: ModuleType, weight: PathWeight, path: PathStatistics) -> ArrayOrTensor:
    """Return each path's score plus SCORE_EPSILON, so that all-zero scores give equal weights."""
    if isinstance(weight, str):
        scores = PATH_SCORE_FUNCTIONS[weight](xp, path)
    else:
        scores = weight(path) + xp.zeros_like(path.cost)
        if scores.shape != path.cost.shape or (scores < 0).any():
            raise InputError(
                f"`weight=` returned scores of shape {tuple(scores.shape)} or a negative score; "
                f"expected a score of at least 0 for each path, in shape {tuple(path.cost.shape)}."
            )
    # Overflow in float32 is not an error: those pairs are recomputed in float64.
    if scores.dtype == xp.float64 and not xp.isfinite(scores).all():
        raise InputError(
            "`weight=` returned NaN or infinity; expected finite scores. "
            "Check the function, or scale the values."
        )
    return scores + SCORE_EPSILON


def compute_silverman_bandwidth(lengths: Array) -> Array:
    """Return the KDE bandwidth of `lengths` along the first axis, by Silverman's rule."""
    if len(lengths) < 2:
        return np.full(lengths.shape[1:], 1e-6)
    low, high = np.percentile(lengths, [25, 75], axis=0)
    dispersion = np.minimum(lengths.std(axis=0, ddof=1), (high - low) / 1.34)
    bandwidths: Array = np.maximum(0.9 * dispersion * len(lengths) ** -0.2, 1e-6)
    return bandwidths


class SharedPathSample(NamedTuple):
    """Paths that all pairs share. Path p ^ 1 is path p with the two series' sides swapped."""

    lengths: Array
    seeds: Array
    offsets: Array  # (paths + 1,) into the steps of all paths
    length_indices: Array  # (paths,) index into the distinct lengths
    length_one_hot: Array  # (distinct lengths, paths) of 0 and 1
    smoothing_matrix: Array  # (distinct lengths, distinct lengths)

    @classmethod
    @lru_cache(maxsize=8)
    def sample_paths(
        cls, path_lengths: tuple[int, int], n_paths: int, seed: int
    ) -> SharedPathSample:
        rng = np.random.default_rng(seed)
        sampled_lengths = rng.integers(*path_lengths, size=(n_paths + 1) // 2, endpoint=True)
        lengths = np.repeat(sampled_lengths, 2)
        seeds = rng.integers(2**63, size=len(lengths), dtype=np.uint64)
        distinct_lengths, length_indices = np.unique(lengths, return_inverse=True)
        length_one_hot = (length_indices == np.arange(len(distinct_lengths))[:, None]).astype(float)
        kernel = np.exp(
            -0.5
            * (
                (distinct_lengths[:, None] - distinct_lengths)
                / compute_silverman_bandwidth(lengths)
            )
            ** 2
        )
        # Dividing by the unweighted density makes equal scores give equal weights.
        smoothing_matrix = kernel / (kernel * length_one_hot.sum(axis=1)).sum(axis=1, keepdims=True)
        return cls(
            lengths,
            seeds,
            compute_offsets(lengths),
            length_indices,
            length_one_hot,
            smoothing_matrix,
        )

    @property
    def mirror_indices(self) -> Array:
        return np.arange(len(self.lengths)) ^ 1

    @property
    def averaging_matrix(self) -> Array:
        """The (paths, steps of all paths) matrix that averages over the steps of each path."""
        is_on_path = get_segment_ids(self.offsets) == np.arange(len(self.lengths))[:, None]
        matrix: Array = is_on_path / self.lengths[:, None]
        return matrix

    def compute_weights(self, xp: ModuleType, scores: ArrayOrTensor, rounds: int) -> ArrayOrTensor:
        """Return weights that sum to 1. Each KDE round shifts them to lengths with high scores."""
        if rounds and len(self.length_one_hot) > 1:
            length_one_hot = xp.asarray(
                self.length_one_hot, dtype=scores.dtype, device=scores.device
            )
            smoothing_matrix = xp.asarray(
                self.smoothing_matrix, dtype=scores.dtype, device=scores.device
            )
            length_weights = length_scores = xp.einsum("lp,p...->l...", length_one_hot, scores)
            length_scores = length_scores * (len(scores) / length_scores.sum(0))
            for round_index in range(rounds):
                if round_index % 8 == 7:  # Rescaling changes no weight; it only prevents overflow.
                    length_weights = length_weights / length_weights.sum(0)
                length_weights = xp.einsum(
                    "kl,l...->k...",
                    smoothing_matrix,
                    length_scores * length_weights if round_index else length_scores,
                )
            scores = scores * length_weights[self.length_indices]
        return scores / scores.sum(0)


def apply_control_variate(
    xp: ModuleType, expected: ArrayOrTensor, costs: ArrayOrTensor, weights: ArrayOrTensor
) -> ArrayOrTensor:
    """Return the weighted mean cost, with the exact unweighted mean as a control variate."""
    return xp.clip(expected + compute_weight_correction(xp, costs, weights), 0, None)


def compute_weight_correction(
    xp: ModuleType, costs: ArrayOrTensor, weights: ArrayOrTensor
) -> ArrayOrTensor:
    """Return m/(m − 1) · Σ (w − 1/m) · cost, the correction to the exact unweighted mean."""
    path_count = len(weights)
    return xp.einsum("p...,p...->...", weights - 1 / path_count, costs) * (
        path_count / (path_count - 1)
    )
