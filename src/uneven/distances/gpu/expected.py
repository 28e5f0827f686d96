"""Expected alignment and I-SEA path means as differentiable tensor operations."""

import numpy as np
import torch
from torch import Tensor

from uneven.core.types import Array
from uneven.data.ragged import concatenate_ranges
from uneven.distances.expected_alignment.legendre import LegendreBasis
from uneven.distances.gpu.tables import (
    NORM_ORDERS,
    SegmentedTensor,
    compute_local_costs,
    map_pair_chunks,
    to_device_float64,
)
from uneven.distances.isea.paths import DOT_PRODUCT
from uneven.distances.isea.weights import SharedPathSample
from uneven.kernels.costs import CHEBYSHEV, MANHATTAN, SQUARED


def _segment_frames_and_factors(
    frames: Tensor, basis: LegendreBasis
) -> tuple[SegmentedTensor, SegmentedTensor]:
    series = SegmentedTensor.from_offsets(frames, basis.offsets, frames.device)
    return series, SegmentedTensor(
        to_device_float64(basis.factors, frames.device), basis.factor_offsets, series.lengths
    )


def compute_expected_costs_gpu(
    x: Tensor,
    x_basis: LegendreBasis,
    rows: Array,
    y: Tensor,
    y_basis: LegendreBasis,
    columns: Array,
    cost_code: int,
) -> Tensor:
    """Return the expected costs, as `band.accumulate_band_costs` does on the CPU."""
    (x_frames, x_factors), (y_frames, y_factors) = (
        _segment_frames_and_factors(x, x_basis),
        _segment_frames_and_factors(y, y_basis),
    )

    def compute_chunk(rows: Array, columns: Array) -> Tensor:
        costs = compute_local_costs(
            x_frames.gather_padded(rows), y_frames.gather_padded(columns), cost_code
        )
        return (x_factors.gather_padded(rows) * (costs @ y_factors.gather_padded(columns))).sum(
            (1, 2)
        )

    # The backward pass of `cdist` stores one table per channel.
    table_count = x.shape[1] if cost_code in (MANHATTAN, CHEBYSHEV) and x.requires_grad else 1
    return map_pair_chunks(
        compute_chunk,
        rows,
        columns,
        table_count * x_frames.count_pair_cells(y_frames) + x_factors.count_pair_cells(y_factors),
    )


def project_frames_gpu(frames: Tensor, basis: LegendreBasis) -> Tensor:
    """Return Legendre vectors, as `vectors.project_frames` does on the CPU."""
    (values, factors), all_indices = (
        _segment_frames_and_factors(frames, basis),
        np.arange(len(basis.factor_offsets)),
    )

    def compute_chunk(indices: Array, _: Array) -> Tensor:
        return (values.gather_padded(indices).mT @ factors.gather_padded(indices)).movedim(0, -1)

    cells_per_series = int(values.lengths.max()) * (frames.shape[1] + basis.factors.shape[1])
    return map_pair_chunks(compute_chunk, all_indices, all_indices, cells_per_series).movedim(-1, 0)


def compute_path_means_gpu(
    x: Tensor, x_steps: Array, rows: Array, y: Tensor, y_steps: Array, columns: Array,
    shared_paths: SharedPathSample, cost_code: int,
) -> Tensor:  # fmt: skip
    """Return the (2, paths, ...pairs) means, as `paths.compute_tile_path_means` does on the CPU."""
    mirrored_steps = y_steps[
        concatenate_ranges(shared_paths.offsets[shared_paths.mirror_indices], shared_paths.lengths)[
            0
        ]
    ]
    x_indices, y_indices = (
        torch.tensor(array.astype(int), device=x.device) for array in (x_steps, mirrored_steps)
    )
    x, y, averaging_matrix = (
        to_device_float64(array, x.device) for array in (x, y, shared_paths.averaging_matrix)
    )

    def compute_chunk(rows: Array, columns: Array) -> Tensor:
        x_frames, y_frames = x[x_indices[:, rows.tolist()]], y[y_indices[:, columns.tolist()]]
        local_costs = squared_distances = (x_frames - y_frames).square().sum(-1)
        if cost_code == DOT_PRODUCT:
            local_costs = (x_frames * y_frames).sum(-1)
        elif cost_code != SQUARED:
            local_costs = torch.linalg.vector_norm(x_frames - y_frames, NORM_ORDERS[cost_code], -1)
        return averaging_matrix @ torch.stack([local_costs, squared_distances])

    return map_pair_chunks(compute_chunk, rows, columns, len(x_steps) * x.shape[1])
