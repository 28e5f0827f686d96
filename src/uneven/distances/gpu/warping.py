"""DTW, soft-DTW and GAK on a GPU: cost tables in PyTorch, and the recurrence in a CUDA kernel."""

import warnings

import numpy as np
import torch
from numba import cuda
from torch import Tensor

from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.distances.gpu.tables import SegmentedTensor, compute_local_costs, map_pair_chunks
from uneven.distances.warping.parameters import RecurrenceParameters
from uneven.kernels.costs import SQUARED

MAX_THREADS_PER_BLOCK = 256


def is_numba_cuda_available() -> bool:
    if not (is_available := bool(cuda.is_available())):
        emit_warning("DTW, soft-DTW and GAK run on the CPU, because Numba cannot use this GPU.")
    return is_available


def compute_warping_costs_gpu(
    x: SegmentedTensor,
    rows: Array,
    y: SegmentedTensor,
    columns: Array,
    recurrence: RecurrenceParameters,
    guide: SegmentedTensor | None = None,
) -> Tensor:
    """Return the costs of the listed pairs, as `compute_paired_warping_costs` does on the CPU.

    If `guide` is given, DTW paths are computed on its frames, and costs on those of `x` and `y`.
    """

    def compute_chunk(rows: Array, columns: Array) -> Tensor:
        costs = compute_local_costs(x.gather_padded(rows), y.gather_padded(columns), SQUARED)
        lengths = torch.tensor(np.array([x.lengths[rows], y.lengths[columns]]), device=costs.device)
        if guide is not None:
            guide_costs = compute_local_costs(
                guide.gather_padded(rows), guide.gather_padded(columns), SQUARED
            )
            return (
                _launch_recurrence_kernel(guide_costs, lengths, recurrence, True)[1] * costs
            ).sum((1, 2))
        detached_costs = costs.detach()
        totals, cost_gradients = _launch_recurrence_kernel(
            detached_costs, lengths, recurrence, costs.requires_grad
        )
        if not costs.requires_grad:
            return totals
        if recurrence.inverse_temperature and recurrence.is_gak:
            cost_gradients = (
                cost_gradients
                * 2
                * recurrence.inverse_temperature
                / (2 - (-recurrence.inverse_temperature * detached_costs).exp())
            )
        return totals + (cost_gradients * (costs - detached_costs)).sum((1, 2))

    return map_pair_chunks(compute_chunk, rows, columns, 2 * x.count_pair_cells(y))


def _launch_recurrence_kernel(
    costs: Tensor, lengths: Tensor, recurrence: RecurrenceParameters, needs_alignment: bool
) -> tuple[Tensor, Tensor]:
    from uneven.distances.gpu.diagonals import run_wavefront_recurrence

    pair_count, n, m = costs.shape
    states, totals = costs.new_empty(pair_count, 6, n + 1), costs.new_empty(pair_count)
    masses = costs.new_zeros(pair_count * needs_alignment, n + 1, m + 1)
    arrays = costs, lengths, states, totals, masses, masses.new_zeros(*masses.shape, 2)
    # Numba's CUDA simulator takes NumPy arrays.
    inputs = [tensor if tensor.is_cuda else tensor.numpy() for tensor in arrays]
    settings = recurrence.radius, float(recurrence.inverse_temperature or 0), recurrence.is_gak
    with cuda.gpus[costs.device.index or 0], warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # raised for batches with few pairs
        if costs.is_cuda:  # Numba launches on a separate CUDA stream.
            torch.cuda.synchronize(costs.device)
        run_wavefront_recurrence[pair_count, min(n, m, MAX_THREADS_PER_BLOCK)](
            *inputs[:2], *settings, *inputs[2:]
        )
        cuda.synchronize()
    return totals, masses[:, :-1, :-1]
