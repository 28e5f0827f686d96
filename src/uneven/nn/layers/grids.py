"""A (channels, points) grid over an index set: uniform times, or the entries of a finite set."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from uneven.nn.layers.continuous import KernelSmoother
from uneven.nn.observation_batch import ObservationBatch

N_GRID_POINTS = 64


class IndexReadout(nn.Module):
    """Gathers a batch's entries from (..., series, entries, 1), without smoothing."""

    def forward(self, grid: Tensor, batch: ObservationBatch) -> Tensor:
        return grid.flatten(-3).index_select(-1, batch.series * grid.shape[-2] + batch.channels)


@dataclass(frozen=True)
class Grid:
    """The grid dimensions. In a finite index set, each entry is a channel with one point."""

    n_channels: int
    shape: tuple[int, ...] = ()  # of a finite set

    @property
    def n_points(self) -> int:
        return 1 if self.shape else N_GRID_POINTS

    @property
    def size(self) -> int:
        return self.n_channels * self.n_points

    @property
    def is_image(self) -> bool:
        return len(self.shape) > 1

    @property
    def n_colors(self) -> int:
        """The number of consecutive channels that form one pixel and are observed together."""
        return self.shape[2] if len(self.shape) == 3 else 1

    def create_readout(self) -> nn.Module:
        # At this bandwidth, the kernel's weights are (1, 2, 1).
        return (
            IndexReadout()
            if self.shape
            else KernelSmoother(N_GRID_POINTS, 2**0.5 / (N_GRID_POINTS - 1))
        )

    def rasterize_batch(self, batch: ObservationBatch) -> Tensor:
        """Return (series, 2, channels, points): each cell's mean value (0 if empty) and mask."""
        cells = batch.series * self.n_channels + batch.channels
        if not self.shape:
            nearest_points = (batch.times.clamp(0, 1) * (self.n_points - 1)).round().long()
            cells = cells * self.n_points + nearest_points
        zeros = batch.values.new_zeros(len(batch) * self.size)
        sums, counts = (
            zeros.index_add(0, cells, addends).view(len(batch), self.n_channels, self.n_points)
            for addends in (batch.values, torch.ones_like(batch.values))
        )
        return torch.stack([sums / counts.clamp(min=1), counts.clamp(max=1)], 1)

    def convert_mask_to_batch(self, mask: Tensor) -> ObservationBatch:
        """Return the nonzero cells of a (series, channels, points) mask as a zero-valued batch."""
        _, points, channels = mask.mT.nonzero().T
        times = points.to(mask) / max(1, self.n_points - 1)
        counts = mask.count_nonzero((1, 2))
        return ObservationBatch(torch.zeros_like(times), times, channels, counts)
