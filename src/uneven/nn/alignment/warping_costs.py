"""The costs of DTW, soft-DTW and GAK, before debiasing, as differentiable functions of frames."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from torch import Tensor

from uneven.core.devices import can_align_on_gpu
from uneven.core.parallel import map_in_threads, resolve_thread_count
from uneven.core.types import Array
from uneven.distances.framed import check_alignment_memory
from uneven.distances.warping.all_pairs import compute_pairwise_warping_costs
from uneven.distances.warping.backward import accumulate_alignment_costs
from uneven.distances.warping.parameters import RecurrenceParameters
from uneven.distances.warping.single_pair import compute_paired_warping_costs
from uneven.nn.alignment.autograd import (
    PairIndices,
    accumulate_gradients,
    apply_numpy_function,
    compute_tiled_costs,
    partition_round_robin,
    to_contiguous_array,
)
lazy from uneven.distances.gpu import tables, warping

MIN_OPERATIONS_FOR_THREADING = 2e7  # arithmetic operations


class WarpingCosts:
    """Pairwise warping costs. With `guide`, DTW aligns `guide` and sums the costs of `values`."""

    def __init__(
        self, recurrence: RecurrenceParameters, values: Tensor, offsets: Array, guide: Tensor | None
    ) -> None:
        self.recurrence, self.values, self.offsets = recurrence, values, offsets
        self.guide = None if guide is None else to_contiguous_array(guide.to(values))
        self.lengths = np.diff(offsets)
        self.max_length = max_length = int(self.lengths.max())
        if values.requires_grad or guide is not None:
            min_length = int(self.lengths.min())
            cell_count = max(
                recurrence.count_table_cells(max_length, length)
                for length in (min_length, max_length)
            )
            check_alignment_memory(resolve_thread_count(-1) * cell_count)

    def __call__(self, pairs: PairIndices) -> Tensor:
        if (
            can_align_on_gpu(device := self.values.device, self.max_length)
            and warping.is_numba_cuda_available()
        ):
            segments = tables.SegmentedTensor.from_offsets(
                self.values - self.values.detach().mean(0), self.offsets, device
            )
            guide = (
                None
                if self.guide is None
                else tables.SegmentedTensor.from_offsets(self.guide, self.offsets, device)
            )
            costs = warping.compute_warping_costs_gpu(
                segments, pairs.rows, segments, pairs.columns, self.recurrence, guide
            )
            return costs.to(self.values)
        return self._compute_on_cpu(pairs)

    def _compute_on_cpu(self, pairs: PairIndices) -> Tensor:
        rows, columns = pairs.flatten_indices()

        def compute_costs(frames: Array) -> Array:
            if self.guide is None and pairs.rows.ndim == 2:
                return compute_tiled_costs(frames, pairs, self._compute_tile_costs)
            costs = np.zeros(len(rows))

            def fill_costs(partition: Array) -> None:
                costs[partition] = self._compute_paired_costs(
                    frames, rows[partition], columns[partition]
                )

            pair_indices = np.flatnonzero((rows < columns) | (not pairs.is_square))
            list(map_in_threads(fill_costs, self._partition_pairs(pair_indices)))
            costs = costs.reshape(pairs.shape)
            return costs + costs.T if pairs.is_square else costs

        def compute_gradient(frames: Array, upstream: Array) -> Array:
            if pairs.is_square:
                upstream = np.triu(upstream) + np.tril(upstream, -1).T
            weights, guide = (
                upstream.astype(float).ravel(),
                frames if self.guide is None else self.guide,
            )

            def add_gradient(partition: Array, gradient: Array) -> None:
                pair_arguments = self.offsets, rows[partition], columns[partition]
                accumulate_alignment_costs(
                    guide, frames, *pair_arguments, *self.recurrence, weights[partition], gradient
                )

            return accumulate_gradients(
                frames, add_gradient, self._partition_pairs(np.flatnonzero(weights))
            )

        return apply_numpy_function(self.values, compute_costs, compute_gradient)

    def _partition_pairs(self, pair_indices: Array) -> list[Array]:
        operation_count = (
            len(pair_indices)
            * (len(self.values) / len(self.lengths)) ** 2
            * (self.values.shape[1] + 20)
        )
        return (
            cast(list[Array], partition_round_robin(cast(Sequence[int], pair_indices)))
            if operation_count > MIN_OPERATIONS_FOR_THREADING
            else [pair_indices]
        )

    def _compute_tile_costs(
        self, frames: Array, queries: slice, references: slice, *_: object
    ) -> Array:
        query_offsets, reference_offsets = (
            self.offsets[span.start : span.stop + 1] for span in (queries, references)
        )
        return compute_pairwise_warping_costs(
            frames, query_offsets, frames, reference_offsets, False, *self.recurrence, None
        )

    def _compute_paired_costs(self, frames: Array, rows: Array, columns: Array) -> Array:
        if self.guide is None:
            return compute_paired_warping_costs(
                frames, self.offsets, rows, frames, self.offsets, columns, *self.recurrence
            )
        costs = np.zeros(len(rows))
        accumulate_alignment_costs(
            self.guide, frames, self.offsets, rows, columns, *self.recurrence, costs, None
        )
        return costs
