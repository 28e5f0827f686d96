"""Pairwise distances as differentiable functions of a batch's frames."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.ragged import compute_offsets
from uneven.distances.base import Distance, resolve_distance
from uneven.distances.expected_alignment.distance import ExpectedAlignment
from uneven.distances.framed import MAX_SERIES_FRAMES
from uneven.distances.isea.distance import ISEA
from uneven.distances.lock_step import LockStep
from uneven.distances.warping.base import WarpingDistance
from uneven.distances.warping.dtw import DTW
from uneven.distances.warping.gak import GAK
from uneven.distances.warping.parameters import RecurrenceParameters
from uneven.distances.warping.soft_dtw import SoftDTW
from uneven.nn.alignment.autograd import PairIndices
from uneven.nn.alignment.expected_costs import ExpectedCosts, ISEACosts
from uneven.nn.alignment.warping_costs import WarpingCosts
from uneven.preprocessing.interpolation import PackedFrames, compute_uniform_starts

# A float32 divergence below this fraction of the soft cost has lost too many digits.
CANCELLATION_THRESHOLD = 1e-2
DIFFERENTIABLE_DISTANCES = (ExpectedAlignment, ISEA, DTW, SoftDTW, GAK, LockStep)

type TensorLike = Tensor | ArrayLike


def check_differentiable(distance: object) -> None:
    if type(distance) not in DIFFERENTIABLE_DISTANCES:
        names = ", ".join(distance_class.__name__ for distance_class in DIFFERENTIABLE_DISTANCES)
        raise InputError(
            f"`distance=` {distance!r} is not differentiable; expected one of {names}."
        )


class AlignmentDistances(nn.Module):
    """Pairwise distances between the series of a batch, differentiable in their frames.

    Parameters
    ----------
    distance : Distance or str
        `ExpectedAlignment`, `ISEA`, `DTW`, `SoftDTW`, `GAK` or `LockStep`, or its name. It must be
        fitted if it estimates a parameter, such as `path_lengths` or `sigma`. `GAK` gives −log k,
        whose gradient does not vanish between distant series.

    Examples
    --------
    >>> AlignmentDistances("dtw")(torch.randn(12, 3), [5, 4, 3]).shape
    torch.Size([3, 3])
    """

    def __init__(self, distance: Distance | str) -> None:
        super().__init__()
        distance = resolve_distance(distance)
        check_differentiable(distance)
        if not distance.is_fitted:
            for name in ("path_lengths", "sigma"):
                if getattr(distance, name, 0) is None:
                    raise InputError(
                        f"`{name}=` is None in {distance!r}. Set it, or fit the distance first."
                    )
            if isinstance(distance, LockStep):
                distance._check_fitted()
            distance = distance.clone_unfitted().fit([[0, 1]])
        self.distance = distance

    def forward(
        self,
        values: Tensor,
        lengths: Tensor | Array | Sequence[int],
        starts: TensorLike | None = None,
        *,
        n_queries: int | None = None,
        guide: Tensor | None = None,
    ) -> Tensor:
        """Compute the distance matrix.

        Parameters
        ----------
        values : Tensor of shape (frames, features)
            The concatenated frames of all series.
        lengths : array-like of shape (series,)
            Frame count of each series.
        starts : array-like of shape (frames,), default=None
            `Batch.starts`, for a distance on the time clock. None means evenly spaced frames.
        n_queries : int, default=None
            Compare the first `n_queries` series with the rest. None compares all pairs.
        guide : Tensor of shape (frames, guide_features), default=None
            For `DTW` only: other features of the same frames, which determine the paths.

        Returns
        -------
        Tensor of shape (series, series) or (n_queries, series - n_queries)
            The distances.
        """
        series_indices = np.arange(len(lengths))
        pairs = PairIndices(series_indices[:n_queries, None], series_indices[None, n_queries:])
        if not all(pairs.shape):
            raise InputError(
                f"`n_queries=` {n_queries} with {len(lengths)} series gives a matrix of shape "
                f"{pairs.shape}; expected at least one query and one reference."
            )
        return self.compute_pair_distances(pairs, values, lengths, starts, guide)

    def compute_pair_distances(
        self,
        pairs: PairIndices,
        values: Tensor,
        lengths: Tensor | Array | Sequence[int],
        starts: TensorLike | None,
        guide: Tensor | None,
    ) -> Tensor:
        distance = self.distance
        offsets = _validate_lengths(values, lengths)
        frame_starts = None if starts is None else _validate_starts(starts, offsets)
        values = values if values.dtype == torch.float64 else values.float()
        if guide is not None and (
            type(distance) is not DTW or guide.shape[:-1] != values.shape[:1]
        ):
            raise InputError(
                f"`guide=` has shape {tuple(guide.shape)} and the distance is {distance!r}; "
                f"expected shape ({len(values)} frames, features) and DTW."
            )
        if isinstance(distance, LockStep):
            return _compute_pairwise_norms(
                _resample_to_fixed_length(values, distance, offsets), pairs, distance.norm
            )
        if isinstance(distance, WarpingDistance):
            recurrence = distance.require_recurrence()
            if distance.is_debiased:
                return _compute_divergences(recurrence, values, offsets, pairs)
            warping_costs = WarpingCosts(recurrence, values, offsets, guide)
            return (
                _compute_safe_sqrt(warping_costs(pairs))
                if isinstance(distance, DTW)
                else warping_costs(pairs)
            )
        assert isinstance(distance, ExpectedAlignment)
        frame_starts = compute_uniform_starts(offsets) if frame_starts is None else frame_starts
        frames = PackedFrames(np.empty((0, 0)), offsets, frame_starts, distance.clock_ == "index")
        costs = (
            ISEACosts(distance, values, frames, self.training)
            if isinstance(distance, ISEA)
            else ExpectedCosts(distance, values, frames)
        )
        if distance.is_embedded:
            return _compute_pairwise_norms(costs.compute_embeddings(), pairs, "euclidean")
        return (
            _compute_safe_sqrt(2 * _subtract_self_costs(costs, pairs, len(lengths)))
            if distance.debias
            else costs(pairs)
        )


def _compute_divergences(
    recurrence: RecurrenceParameters, values: Tensor, offsets: Array, pairs: PairIndices
) -> Tensor:
    """Return debiased costs, recomputed in float64 if float32 cancellation is severe."""
    costs = WarpingCosts(recurrence, values, offsets, None)
    cross_costs = costs(pairs)
    divergences = _subtract_self_costs(
        lambda requested: cross_costs if requested is pairs else costs(requested),
        pairs,
        len(offsets) - 1,
    )
    is_imprecise = (divergences < CANCELLATION_THRESHOLD * cross_costs.abs()).numpy(force=True) & (
        pairs.rows != pairs.columns
    )
    if values.dtype == torch.float32 and is_imprecise.any():
        return _compute_divergences(recurrence, values.double(), offsets, pairs).float()
    return divergences.clamp(min=0)


def _subtract_self_costs(
    costs: Callable[[PairIndices], Tensor], pairs: PairIndices, series_count: int
) -> Tensor:
    cross_costs, series_indices = costs(pairs), np.arange(series_count)
    self_costs = (
        cross_costs.diagonal()
        if pairs.is_square
        else costs(PairIndices(series_indices, series_indices))
    )
    return cross_costs - (self_costs[pairs.rows] + self_costs[pairs.columns]) / 2


def _compute_safe_sqrt(squares: Tensor) -> Tensor:
    """Return the square root, with gradient 0 instead of infinity at 0 (identical series)."""
    return torch.where(squares <= 0, 0, squares.clamp(min=1e-30).sqrt())


def _resample_to_fixed_length(values: Tensor, distance: LockStep, offsets: Array) -> Tensor:
    point_indices, frame_indices, weights = (
        torch.tensor(array, device=values.device)
        for array in distance.compute_resampling_weights(offsets)
    )
    points = values.new_zeros((len(offsets) - 1) * distance.length_, values.shape[1])
    weighted_values = values[frame_indices] * weights.to(values)[:, None]
    return points.index_add(0, point_indices, weighted_values).view(len(offsets) - 1, -1)


def _compute_pairwise_norms(points: Tensor, pairs: PairIndices, norm: str) -> Tensor:
    if pairs.rows.ndim == 1:
        differences = points[pairs.rows] - points[pairs.columns]
        return (
            differences.abs().sum(1)
            if norm == "manhattan"
            else _compute_safe_sqrt(differences.square().sum(1))
        )
    if norm == "manhattan":
        return torch.cdist(points[pairs.rows.ravel()], points[pairs.columns.ravel()], p=1)
    # Float64, because the products cancel for near pairs.
    centered = (points - points.detach().mean(0)).double()
    products = centered @ centered.T
    squares = -2 * _subtract_self_costs(
        lambda requested: products[requested.rows, requested.columns], pairs, len(points)
    )
    return _compute_safe_sqrt(squares).to(points.dtype)


def _validate_lengths(values: Tensor, lengths: Tensor | Array | Sequence[int]) -> Array:
    lengths = lengths.numpy(force=True) if isinstance(lengths, Tensor) else np.asarray(lengths)
    offsets = compute_offsets(lengths)
    if values.ndim != 2 or offsets[-1] != len(values) or lengths.min() < 1 or not values.numel():
        raise InputError(
            f"`values=` has shape {tuple(values.shape)} and `lengths=` sums to {offsets[-1]}; "
            "expected non-empty (frames, features), and lengths >= 1 that sum to frames."
        )
    if lengths.max() > MAX_SERIES_FRAMES:
        raise InputError(
            f"`lengths=` has a series of {lengths.max():,} frames; the limit is "
            f"{MAX_SERIES_FRAMES:,}."
        )
    return offsets


def _validate_starts(raw_starts: TensorLike, offsets: Array) -> Array:
    starts = np.array(raw_starts.tolist() if isinstance(raw_starts, Tensor) else raw_starts, float)
    if starts.shape == (offsets[-1],):
        is_ordered = np.diff(starts, prepend=0) >= 0
        is_ordered[offsets[:-1]] = starts[offsets[:-1]] == 0
        if is_ordered.all() and starts.max() <= 1:
            return starts
    raise InputError(
        f"`starts=` has shape {starts.shape}; expected ({offsets[-1]},), with values that begin "
        "at 0, never decrease and are at most 1 within each series."
    )
