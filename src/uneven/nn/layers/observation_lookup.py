"""Leave-one-out lookup of the observations around a (time, channel) query.

An observation at the query itself is excluded, so all observations can be training targets at once.
"""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from uneven.nn.observation_batch import ObservationBatch, UniqueSteps

MAX_NEIGHBOR_GAP = 1e4  # in median gaps: the distance assigned to a missing neighbour


class SearchBounds(NamedTuple):
    """Per-query index bounds into the steps, or into one channel's observations."""

    series_start: Tensor  # first index of the query's series
    left: Tensor  # end (exclusive) of the entries before the query time
    right: Tensor  # first entry after the query time
    series_end: Tensor  # end (exclusive) of the query's series


class ChannelNeighbors(NamedTuple):
    """Each query's nearest observations in its channel, of shape (2 sides, ranks, queries)."""

    values: Tensor  # `interpolated` where a neighbour is missing
    gaps: Tensor  # in units of the channel's median gap
    interpolated: Tensor  # (queries,): linear, constant beyond the ends, 0 in an empty channel


class ObservationLookup:
    """A batch's observations sorted by channel, for lookup by time."""

    def __init__(self, batch: ObservationBatch, median_gaps: Tensor) -> None:
        self.median_gaps, self.steps = median_gaps, UniqueSteps.from_batch(batch)
        self.stride = len(self.steps.times) + 1
        cells = batch.channels * self.stride + self.steps.step_indices
        indicators = cells.new_zeros(len(median_gaps) * self.stride)
        # (channels × stride,): each channel's first observation from each step on.
        self.observation_offsets = indicators.index_fill_(0, cells + 1, 1).cumsum(0)
        sorted_indices = self.observation_offsets.index_select(0, cells)
        self.values, self.times = (
            tensor.new_zeros(len(tensor) + 1).index_copy_(0, sorted_indices, tensor)
            for tensor in (batch.values, batch.times)
        )
        series_indices = torch.arange(len(batch) + 1, device=cells.device)
        self.step_offsets = torch.searchsorted(self.steps.series, series_indices)

    def search_steps(self, query_steps: UniqueSteps) -> SearchBounds:
        times = torch.cat([self.steps.times, query_steps.times, query_steps.times.new_zeros(1)])
        stride = times.max() - times.min() + 1
        keys, query_keys = (
            steps.series * stride + steps.times for steps in (self.steps, query_steps)
        )
        return SearchBounds(
            self.step_offsets[query_steps.series],
            torch.searchsorted(keys, query_keys),
            torch.searchsorted(keys, query_keys, right=True),
            self.step_offsets[query_steps.series + 1],
        )

    def get_all_channel_bounds(self, steps: SearchBounds) -> SearchBounds:
        """Convert step bounds to observation bounds, each of shape (times, channels)."""
        table = self.observation_offsets.view(-1, self.stride).T.contiguous()
        return SearchBounds(*(table.index_select(0, bound) for bound in steps))

    def get_query_channel_bounds(
        self, steps: SearchBounds, query_steps: UniqueSteps, channels: Tensor
    ) -> SearchBounds:
        """Convert step bounds to observation bounds in each query's channel."""
        rows = channels * self.stride
        return SearchBounds(
            *(
                gather_rows(
                    self.observation_offsets, rows + gather_rows(bound, query_steps.step_indices)
                )
                for bound in steps
            )
        )

    def find_neighbors(
        self, bounds: SearchBounds, queries: ObservationBatch, neighbor_count: int
    ) -> ChannelNeighbors:
        ranks = torch.arange(neighbor_count, device=self.observation_offsets.device)[:, None]
        indices = torch.stack([bounds.left - 1 - ranks, bounds.right + ranks])
        exists = (indices >= bounds.series_start) & (indices < bounds.series_end)
        values, times = (
            gather_rows(tensor, indices * exists) for tensor in (self.values, self.times)
        )
        gaps = (times - queries.times).abs_().to(values) / gather_rows(
            self.median_gaps, queries.channels
        )
        weights = exists[:, 0] / gaps[:, 0].clamp(min=1e-9)
        interpolated = (weights * values[:, 0]).sum(0) / weights.sum(0).clamp(min=1e-30)
        return ChannelNeighbors(
            torch.where(exists, values, interpolated),
            torch.where(exists, gaps.clamp_(max=MAX_NEIGHBOR_GAP), MAX_NEIGHBOR_GAP),
            interpolated,
        )

    def compute_local_means(self, bounds: SearchBounds, radius: int) -> tuple[Tensor, Tensor]:
        """Return the mean and count of up to `radius` observations on each side."""
        first, before, after, end = bounds
        start, stop = (before - radius).maximum(first), (after + radius).minimum(end)
        prefix_sums = gather_rows(self._prefix_sums, torch.stack([start, before, after, stop]))
        counts = (before - start + stop - after).to(self.values)
        return (prefix_sums[1] - prefix_sums[0] + prefix_sums[3] - prefix_sums[2]).to(
            counts
        ) / counts.clamp(min=1), counts

    @cached_property
    def _prefix_sums(self) -> Tensor:
        return torch.nn.functional.pad(self.values.cumsum(0, dtype=torch.float64), (1, 0))


def gather_rows(tensor: Tensor, indices: Tensor) -> Tensor:
    """Return `tensor[indices]`, several times faster than indexing."""
    return tensor.index_select(0, indices.ravel()).view(*indices.shape, *tensor.shape[1:])
