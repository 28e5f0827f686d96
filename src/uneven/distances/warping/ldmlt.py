"""LDMLT (Mei, Liu, Wang and Gao, 2015): DTW under a Mahalanobis matrix learned from triplets."""

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

from uneven.core.exceptions import InputError, check_integer, check_positive
from uneven.core.progress import track_progress
from uneven.core.types import Array, Labels
from uneven.data.labels import UNLABELLED, encode_labels
from uneven.data.series import SeriesSet
from uneven.distances.pairwise import pairwise
from uneven.distances.warping.base import compute_checked_alignment
from uneven.distances.warping.dtw import DTW
from uneven.distances.warping.parameters import RecurrenceParameters
from uneven.distances.warping.single_pair import compute_warping_cost

MAX_LDMLT_SERIES = 1_000  # Each cycle requires all pairwise distances.
# An anchor's farthest positives and nearest negatives to skip as outliers, if it has more.
SKIPPED_OUTLIER_COUNT = 3
CONVERGENCE_TOLERANCE = 1e-4


class LDMLT(DTW):
    """DTW with the local cost (x − y)ᵀM(x − y), where `fit` learns M from labels.

    Parameters
    ----------
    radius : int, default=None
        Sakoe-Chiba band radius of every DTW alignment. None leaves paths unconstrained.
    max_cycles : int, default=10
        Maximum number of cycles of triplet selection and metric updates.
    triplets_per_series : float, default=10
        Triplets per series in the first cycle. It decreases with the number of rank inversions.
    learning_rate : float, default=5.0
        Total step size of a cycle, divided among its triplets.
    scale : bool or "auto", default="auto"
        Whether to standardize the channels. "auto" scales named channels, but not bare arrays.

    Attributes
    ----------
    matrix_ : ndarray of shape (n_channels, n_channels)
        The Mahalanobis matrix M.

    Examples
    --------
    >>> X = list(np.random.default_rng(0).normal(size=(8, 20, 2)))
    >>> LDMLT().fit(X, [0, 1] * 4).matrix_.shape
    (2, 2)
    """

    def __init__(
        self,
        radius: int | None = None,
        max_cycles: int = 10,
        triplets_per_series: float = 10,
        learning_rate: float = 5.0,
        scale: bool | str = "auto",
    ) -> None:
        super().__init__(radius, scale)
        self.max_cycles = max_cycles
        self.triplets_per_series = triplets_per_series
        self.learning_rate = learning_rate

    def _to_fast_path_array(self, x: object) -> None:
        return None

    def _compute_frame_values(self, data: SeriesSet) -> Array:
        frames: Array = super()._compute_frame_values(data) @ self.factor_
        return frames

    @property
    def matrix_(self) -> Array:
        """The Mahalanobis matrix M, whose trace equals the number of channels."""
        matrix: Array = self.factor_ @ self.factor_.T
        return matrix

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        check_integer("max_cycles", self.max_cycles)
        check_positive("triplets_per_series", self.triplets_per_series)
        check_positive("learning_rate", self.learning_rate)
        super()._fit_parameters(data, y)
        if y is None:
            raise InputError(
                "LDMLT requires labels, but y is None. Call fit(X, y) first; or, if the distance "
                "is fitted implicitly, read the series with `label=`."
            )
        classes = encode_labels(y, data)[1]
        # Stratified subsample, which preserves the class proportions.
        sample_indices = np.argsort(classes, kind="stable")[(classes == UNLABELLED).sum() :]
        sample_indices = np.sort(sample_indices[:: -(-len(sample_indices) // MAX_LDMLT_SERIES)])
        data = data[sample_indices]
        frames = super()._compute_frame_values(data)
        # No triplet penalizes a constant channel, so it would receive all the weight.
        varying_channels = np.flatnonzero(np.ptp(frames, axis=0))
        self.factor_ = np.eye(frames.shape[1])
        if len(varying_channels) < 2:
            return
        frames = np.ascontiguousarray(frames[:, varying_channels])
        series = np.split(frames / np.abs(frames).max(), data.step_offsets[1:-1])
        # The matrices are too small to benefit from BLAS threads.
        with threadpool_limits(1, "blas"):
            factor = self._learn_factor(series, classes[sample_indices]) * np.sqrt(
                len(varying_channels)
            )
        self.factor_[np.ix_(varying_channels, varying_channels)] = factor

    def _learn_factor(self, series: list[Array], classes: Array) -> Array:
        metric, budget, previous_total = (
            _MahalanobisMetric(series[0].shape[1]),
            self.triplets_per_series,
            0,
        )
        with track_progress("Learning the matrix", self.max_cycles) as advance:
            for _ in range(self.max_cycles):
                distances = pairwise(
                    [frames @ metric.factor for frames in series], distance=DTW(self.radius)
                )
                ranked = _rank_neighbors(distances, classes)
                inversion_counts = np.array(
                    [
                        _count_rank_inversions(classes[row] == label)
                        for row, label in zip(ranked, classes, strict=True)
                    ]
                )
                total = inversion_counts.sum()
                if (
                    not total
                    or abs(total - previous_total) < CONVERGENCE_TOLERANCE * previous_total
                ):
                    break
                budget, previous_total = budget * total / (previous_total or total), total
                widths = np.rint(np.sqrt(budget * len(series) * inversion_counts / total)).astype(
                    int
                )
                triplets = _select_triplets(ranked, classes, widths)
                step, recurrence = (
                    min(0.5, self.learning_rate / max(1, len(triplets))),
                    self.require_recurrence(),
                )
                for i, j, k in triplets:
                    metric.update_from_triplet(series[i], series[j], series[k], step, recurrence)
                advance(1)
        return metric.factor


def _rank_neighbors(distances: Array, classes: Array) -> Array:
    """Return each series' neighbors by ascending distance. Positives come first in ties."""
    np.fill_diagonal(distances, -1)
    order: Array = np.lexsort((classes[:, None] != classes, distances))
    return order[:, 1:]


def _count_rank_inversions(is_positive: Array) -> int:
    """Return the number of (positive, negative) pairs in which the negative is nearer."""
    return int(np.cumsum(~is_positive)[is_positive].sum())


def _select_triplets(ranked: Array, classes: Array, widths: Array) -> list[tuple[int, int, int]]:
    """Combine each anchor with its `width` farthest positives and `width` nearest negatives."""
    triplets = []
    for anchor, (others, width) in enumerate(zip(ranked, widths, strict=True)):
        is_positive = classes[others] == classes[anchor]
        positives, negatives = (
            candidates[SKIPPED_OUTLIER_COUNT if len(candidates) > SKIPPED_OUTLIER_COUNT else 0 :][
                :width
            ]
            for candidates in (others[is_positive][::-1], others[~is_positive])
        )
        triplets += [(anchor, j, k) for j in positives for k in negatives]
    return triplets


class _MahalanobisMetric:
    """M = factor · factorᵀ, with trace 1. The LogDet update is additive in `inverse`."""

    factor: Array

    def __init__(self, channels: int) -> None:
        self.identity = np.eye(channels)
        self.inverse, self.factor = self.identity * channels, self.identity / np.sqrt(channels)

    def update_from_triplet(
        self,
        anchor: Array,
        positive: Array,
        negative: Array,
        step: float,
        recurrence: RecurrenceParameters,
    ) -> None:
        mapped_anchor, mapped_positive, mapped_negative = (
            frames @ self.factor for frames in (anchor, positive, negative)
        )
        if not compute_warping_cost(
            mapped_anchor, mapped_negative, *recurrence, None
        ) < compute_warping_cost(mapped_anchor, mapped_positive, *recurrence, None):
            return
        scatter_matrices = []
        for other, mapped in ((positive, mapped_positive), (negative, mapped_negative)):
            cells = compute_checked_alignment(mapped_anchor, mapped, recurrence)[0]
            differences = anchor[cells[:, 0]] - other[cells[:, 1]]
            scatter_matrices.append(differences.T @ differences)
        # (I − M)⁻¹M is (M⁻¹ − I)⁻¹. A step below 1 / this trace keeps M positive definite.
        _, solution, status = lapack.dposv(self.inverse - self.identity, scatter_matrices[1])
        if status or not (trace := solution.trace()) > 0:
            return
        inverse = self.inverse + step / trace * (scatter_matrices[0] - scatter_matrices[1])
        cholesky_factor, status = lapack.dpotrf(inverse)
        if not status:
            factor = lapack.dtrtri(cholesky_factor)[0]
            squared_norm = np.einsum("ij,ij", factor, factor)
            self.inverse, self.factor = inverse * squared_norm, factor / np.sqrt(squared_norm)
