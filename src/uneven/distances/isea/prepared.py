"""Blocks of series prepared for the two I-SEA estimators."""

from typing import Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.types import Array
from uneven.distances.expected_alignment.prepared import (
    AlignmentBlock,
    AlignmentParameters,
    ExpectedAlignmentBlock,
)
from uneven.distances.isea import paths, weights
from uneven.distances.isea.paths import ArrayOrTensor, PathStatistics
from uneven.distances.isea.weights import SharedPathSample
from uneven.preprocessing.interpolation import FrameInterpolator, PackedFrames
lazy from uneven.distances.gpu import expected, tables


class ISEAParameters(AlignmentParameters, Protocol):
    """The attributes of a fitted `ISEA` that its blocks read."""

    n_paths: int
    rounds: int
    weight: weights.PathWeight
    path_lengths_: tuple[int, int]
    seed_: int
    interpolator_: FrameInterpolator


def _compute_pair_statistics(
    x: ControlVariateBlock | ImportanceSamplingBlock,
    rows: Array,
    y: AlignmentBlock,
    columns: Array,
    *lengths_and_seeds: Array,
) -> PathStatistics:
    centers = x.distance.interpolator_.centers.copy()
    means = paths.compute_path_statistics(
        x.frames, rows, y.frames, columns, centers, x.cost_code, *lengths_and_seeds
    )
    return PathStatistics._make([*means, len(centers)])


class ControlVariateBlock(ExpectedAlignmentBlock):
    distance: ISEAParameters

    def __init__(self, distance: ISEAParameters, frames: PackedFrames, dtype: DTypeLike) -> None:
        self.shared_paths = SharedPathSample.sample_paths(
            distance.path_lengths_, distance.n_paths, distance.seed_
        )
        super().__init__(distance, frames, dtype)
        self.path_steps = paths.sample_shared_path_steps(
            frames,
            self.legendre_basis.group_stops,
            self.shared_paths.offsets,
            self.shared_paths.seeds,
        )
        self.uncentered_values = frames.values + distance.interpolator_.centers
        step_norms = np.einsum("ij,ij->i", self.uncentered_values, self.uncentered_values)[
            self.path_steps
        ]
        self.mean_squared_norms = (
            np.add.reduceat(step_norms, self.shared_paths.offsets[:-1])
            / self.shared_paths.lengths[:, None]
        )

    def compute_pairwise_costs(self, other: Self) -> Array:
        x_square = self.mean_squared_norms[:, :, None].astype(self.dtype)
        y_square = other.mean_squared_norms[self.shared_paths.mirror_indices, None, :].astype(
            self.dtype
        )
        cost, gap = self._compute_path_means(self.values, other, other.values, self.cost_code)
        statistics = build_path_statistics(cost, gap, x_square, y_square, self.values.shape[1])
        if self._has_magnitude_mismatch(other):
            uncentered = [block.uncentered_values.astype(self.dtype) for block in (self, other)]
            statistics = statistics._replace(
                dot=self._compute_path_means(
                    uncentered[0], other, uncentered[1], paths.DOT_PRODUCT
                )[0]
            )
        costs: Array = weights.apply_control_variate(
            np, super().compute_pairwise_costs(other), cost, self._compute_path_weights(statistics)
        )
        return costs

    def _compute_path_means(self, x: Array, other: Self, y: Array, cost_code: int) -> Array:
        if self.should_use_gpu(other):
            x_operands = (
                tables.to_device_float64(x, self.device),
                self.path_steps,
                self.all_indices[:, None],
            )
            y_operands = (
                tables.to_device_float64(y, self.device),
                other.path_steps,
                other.all_indices,
            )
            return expected.compute_path_means_gpu(
                *x_operands, *y_operands, self.shared_paths, cost_code
            ).numpy(force=True)
        shape = 2, len(self.shared_paths.lengths), len(self.all_indices), len(other.all_indices)
        means = np.empty(shape, self.dtype)
        paths.compute_tile_path_means(
            x,
            self.path_steps,
            y,
            other.path_steps,
            self.shared_paths.offsets,
            cost_code,
            means,
            None,
        )
        return means

    def _has_magnitude_mismatch(self, other: Self) -> bool:
        """Return whether norms differ so much that ⟨x, y⟩ cannot be recovered from ‖x − y‖²."""
        center_norm = np.square(self.distance.interpolator_.centers).sum()
        max_squared_norm = max(
            self.mean_squared_norms.max(), other.mean_squared_norms.max(), center_norm
        )
        return bool(
            max_squared_norm
            > 1e4 * min(self.mean_squared_norms.min(), other.mean_squared_norms.min())
        )

    def compute_paired_costs(self, other: Self, rows: Array, columns: Array) -> Array:
        costs, path_weights, *_ = self.compute_weighted_paths(other, rows, columns)
        expected_costs = super().compute_paired_costs(other, rows, columns)
        estimates: Array = weights.apply_control_variate(np, expected_costs, costs, path_weights)
        return estimates

    def compute_weighted_paths(self, other: Self, rows: Array, columns: Array) -> tuple[Array, ...]:
        """Return each path's cost, weight, length and two seeds, all (paths, pairs)."""
        shared_paths = self.shared_paths
        path_parameters = (
            shared_paths.lengths,
            shared_paths.seeds,
            shared_paths.seeds[shared_paths.mirror_indices],
        )
        lengths_and_seeds = [
            np.repeat(array[:, None], len(rows), axis=1) for array in path_parameters
        ]
        statistics = _compute_pair_statistics(self, rows, other, columns, *lengths_and_seeds)
        return statistics.cost, self._compute_path_weights(statistics), *lengths_and_seeds

    def _compute_path_weights(self, statistics: PathStatistics) -> ArrayOrTensor:
        scores = weights.compute_path_scores(np, self.distance.weight, statistics)
        return self.shared_paths.compute_weights(np, scores, self.distance.rounds)


def build_path_statistics(
    cost: ArrayOrTensor,
    gap: ArrayOrTensor,
    x_square: ArrayOrTensor,
    y_square: ArrayOrTensor,
    channels: int,
) -> PathStatistics:
    return PathStatistics(
        cost, gap, 0.5 * (x_square + y_square - gap), x_square, y_square, channels
    )


class ImportanceSamplingBlock(AlignmentBlock):
    """The paper's Algorithm 1. A pair's seed depends on its values, not on its batch indices."""

    distance: ISEAParameters

    def __init__(self, distance: ISEAParameters, frames: PackedFrames, dtype: DTypeLike) -> None:
        # Integrate over time, so that the key does not depend on the frame boundaries.
        ends = np.roll(frames.starts, -1)
        ends[frames.offsets[1:] - 1] = 1
        integrals = np.abs(frames.values).sum(axis=1) * ((1 + ends) ** 2 - (1 + frames.starts) ** 2)
        self.log_magnitudes = np.log(
            np.add.reduceat(integrals, frames.offsets[:-1]) + weights.SCORE_EPSILON
        )
        # Quantize, so that rounding error in an encoder does not change the key.
        self.seed_keys = np.round(self.log_magnitudes * 1e3).astype(np.int64).view(np.uint64)
        super().__init__(distance, frames, dtype)

    def compute_paired_costs(self, other: Self, rows: Array, columns: Array) -> Array:
        costs, path_weights, *_ = self.compute_weighted_paths(other, rows, columns)
        estimates: Array = (path_weights * costs).sum(axis=0)
        return estimates

    def compute_weighted_paths(self, other: Self, rows: Array, columns: Array) -> tuple[Array, ...]:
        """Return the last round's costs, weights, lengths and two seeds, all (paths, pairs)."""
        distance, shape = self.distance, (self.distance.n_paths, len(rows))
        (min_length, max_length), rng = (
            distance.path_lengths_,
            np.random.default_rng(distance.seed_),
        )
        x_keys, y_keys = self.seed_keys[rows], other.seed_keys[columns]
        odd_multipliers = rng.integers(2**62, size=2, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
        pair_seeds = (
            np.minimum(x_keys, y_keys) * odd_multipliers[0]
            + np.maximum(x_keys, y_keys) * odd_multipliers[1]
        )
        is_swapped = self.log_magnitudes[rows] > other.log_magnitudes[columns]
        lengths, path_weights = np.zeros(shape, np.int64), np.zeros(shape)
        for round_index in range(distance.rounds + 1):
            seeds = pair_seeds + rng.integers(2**63, size=(3, shape[0], 1), dtype=np.uint64)
            bandwidths = (
                weights.compute_silverman_bandwidth(lengths)
                if round_index
                else np.full(len(rows), np.inf)
            )
            lengths = paths.sample_path_lengths(
                seeds[2, 0], min_length, max_length, lengths, path_weights, bandwidths
            )
            path_parameters = np.where(is_swapped, seeds[1::-1], seeds[:2])
            statistics = _compute_pair_statistics(
                self, rows, other, columns, lengths, *path_parameters
            )
            path_weights = weights.compute_path_scores(np, distance.weight, statistics)
            path_weights = np.ascontiguousarray(path_weights / path_weights.max(axis=0))
            path_weights /= path_weights.sum(axis=0)
        return statistics.cost, path_weights, lengths, *path_parameters
