"""Expected alignment and I-SEA, before debiasing, as differentiable functions of frames."""

import numpy as np
import torch
from torch import Tensor

from uneven.core.devices import can_align_on_gpu
from uneven.core.types import Array
from uneven.distances.expected_alignment import band, legendre, vectors
from uneven.distances.expected_alignment.distance import ExpectedAlignment
from uneven.distances.gpu import expected as gpu
from uneven.distances.isea import paths, weights
from uneven.distances.isea.distance import ISEA
from uneven.distances.isea.prepared import build_path_statistics
from uneven.kernels.costs import get_cost_code
from uneven.nn.alignment.autograd import PairIndices, apply_numpy_function, apply_tiled_kernel
from uneven.preprocessing.interpolation import PackedFrames


class ExpectedCosts:
    def __init__(self, distance: ExpectedAlignment, values: Tensor, frames: PackedFrames) -> None:
        self.is_on_gpu = can_align_on_gpu(values.device, np.diff(frames.offsets).max())
        dtype = np.float64 if values.dtype == torch.float64 or self.is_on_gpu else np.float32
        self.spectrum, self.cost_code = (
            distance.get_spectrum(dtype),
            get_cost_code(distance.cost, values.shape[1]),
        )
        self.grid = legendre.build_legendre_basis(frames, self.spectrum.sqrt_eigenvalues, dtype)
        self.centered_values = values - values.detach().mean(0)

    def __call__(self, pairs: PairIndices) -> Tensor:
        if self.is_on_gpu:
            operand = self.centered_values, self.grid
            costs = gpu.compute_expected_costs_gpu(
                *operand, pairs.rows, *operand, pairs.columns, self.cost_code
            )
            return costs.to(self.centered_values)

        def compute_tile_costs(
            frames: Array,
            queries: slice,
            references: slice,
            costs_or_weights: Array,
            gradient: Array | None,
        ) -> Array:
            tile_bounds = np.array(
                [[queries.start, queries.stop, references.start, references.stop]]
            )
            costs_or_weights = costs_or_weights.astype(float, order="C")
            operands = frames, self.grid, frames, self.grid
            band.accumulate_band_costs(
                *operands,
                tile_bounds,
                self.cost_code,
                self.spectrum,
                costs_or_weights.ravel(),
                gradient,
            )
            return costs_or_weights

        return apply_tiled_kernel(self.centered_values, pairs, compute_tile_costs)

    def compute_embeddings(self) -> Tensor:
        """Return the Legendre embedding of each series."""
        if self.is_on_gpu:
            return 2**0.5 * gpu.project_frames_gpu(self.centered_values, self.grid).flatten(1).to(
                self.centered_values
            )
        return 2**0.5 * apply_numpy_function(
            self.centered_values,
            lambda frames: vectors.project_frames(frames, self.grid),
            lambda _, upstream: vectors.project_frames_adjoint(upstream, self.grid),
        ).flatten(1)


class ISEACosts(ExpectedCosts):
    """I-SEA costs on a path sample shared by all pairs.

    With `method="sampled"`, each training batch uses a new sample.
    """

    def __init__(
        self, distance: ISEA, values: Tensor, frames: PackedFrames, is_training: bool
    ) -> None:
        super().__init__(distance, values, frames)
        self.distance, self.is_sampled = distance, distance.method == "sampled"
        seed = int(torch.randint(2**31, ())) if self.is_sampled and is_training else distance.seed_
        self.path_sample = path_sample = weights.SharedPathSample.sample_paths(
            distance.path_lengths_, distance.n_paths, seed
        )
        self.path_frame_indices = paths.sample_shared_path_steps(
            frames, self.grid.group_stops, path_sample.offsets, path_sample.seeds
        )
        frame_indices = torch.from_numpy(self.path_frame_indices).to(values.device).ravel()
        squared_norms = (
            values.square()
            .sum(1)
            .index_select(0, frame_indices)
            .view(self.path_frame_indices.shape)
        )
        self.mean_squared_norms = (
            torch.from_numpy(path_sample.averaging_matrix).to(values) @ squared_norms
        )

    def __call__(self, pairs: PairIndices) -> Tensor:
        path_sample, distance = self.path_sample, self.distance

        def compute_tile_means(
            frames: Array, queries: slice, references: slice, sums: Array, gradient: Array | None
        ) -> Array:
            sums = sums.copy()
            operands = (
                frames,
                self.path_frame_indices[:, queries].copy(),
                frames,
                self.path_frame_indices[:, references].copy(),
            )
            paths.compute_tile_path_means(
                *operands, path_sample.offsets, self.cost_code, sums, gradient
            )
            return sums

        if self.is_on_gpu:
            operand = self.centered_values, self.path_frame_indices
            means = gpu.compute_path_means_gpu(
                *operand, pairs.rows, *operand, pairs.columns, path_sample, self.cost_code
            )
        else:
            means = apply_tiled_kernel(
                self.centered_values,
                pairs,
                compute_tile_means,
                (2, len(path_sample.lengths)),
                np.s_[:, path_sample.mirror_indices],
            )
        cost, gap = means.to(self.centered_values)
        mean_squared_norms = (
            self.mean_squared_norms[:, pairs.rows],
            self.mean_squared_norms[path_sample.mirror_indices][:, pairs.columns],
        )
        statistics = build_path_statistics(
            cost, gap, *mean_squared_norms, self.centered_values.shape[1]
        )
        path_weights = path_sample.compute_weights(
            torch, weights.compute_path_scores(torch, distance.weight, statistics), distance.rounds
        )
        estimate: Tensor = (
            (path_weights * cost).sum(0)
            if self.is_sampled
            else weights.apply_control_variate(torch, super().__call__(pairs), cost, path_weights)
        )
        return estimate
