"""Set encoders and pointwise decoders, for the partial VAE and the neural process."""

import math

import torch
from torch import Tensor, nn

from uneven.nn.layers.grids import Grid
from uneven.nn.networks.dense import create_mlp
from uneven.nn.observation_batch import ObservationBatch

N_FREQUENCIES = 16


def compute_fourier_features(positions: Tensor) -> Tensor:
    """Return sines and cosines of `positions` in [0, 1], of shape (..., 2 · N_FREQUENCIES)."""
    angles = positions[..., None] * math.pi * torch.arange(1, N_FREQUENCIES + 1).to(positions)
    return torch.cat([angles.sin(), angles.cos()], -1)


class IndexEmbedding(nn.Module):
    """A learned embedding of an observation's channel and its time or pixel position."""

    def __init__(self, grid: Grid, size: int) -> None:
        super().__init__()
        self.grid = grid
        self.channel_embedding = nn.Embedding(
            grid.n_colors if grid.is_image else grid.n_channels, size
        )
        n_axes = 2 if grid.is_image else int(not grid.shape)
        self.position_projection = nn.Linear(2 * N_FREQUENCIES * n_axes, size) if n_axes else None

    def forward(self, times: Tensor, channels: Tensor) -> Tensor:
        embeddings: Tensor
        if self.position_projection is None:
            embeddings = self.channel_embedding(channels)
        elif not self.grid.is_image:
            embeddings = self.channel_embedding(channels) + self.position_projection(
                compute_fourier_features(times.clamp(0, 1))
            )
        else:
            rows, columns = (
                compute_fourier_features(torch.linspace(0, 1, size).to(times))
                for size in self.grid.shape[:2]
            )
            axis_features = (
                rows[:, None].expand(-1, len(columns), -1),
                columns.expand(len(rows), -1, -1),
            )
            pixels: Tensor = (
                self.position_projection(torch.cat(axis_features, -1))[:, :, None]
                + self.channel_embedding.weight
            )
            embeddings = pixels.flatten(0, 2).index_select(0, channels)
        return embeddings


class SetEncoder(nn.Module):
    """A shared layer per observation, pooling over the series, and an MLP.

    Pooling uses the mean and the count instead of the sum of Ma et al., which grows with series
    length.
    """

    def __init__(self, grid: Grid, n_descriptors: int, width: int) -> None:
        super().__init__()
        self.n_features = 8 * width
        self.index_embedding, self.observation_layer = (
            IndexEmbedding(grid, 2 * width),
            nn.Linear(2 * width, 4 * width),
        )
        self.output_mlp = create_mlp(4 * width + 1 + n_descriptors, 8 * width, 8 * width)

    def forward(self, batch: ObservationBatch) -> Tensor:
        slopes, offsets = self.index_embedding(batch.times, batch.channels).chunk(2, 1)
        observation_features = self.observation_layer(
            torch.cat([slopes * batch.values[:, None], offsets], 1)
        ).relu()
        sums = observation_features.new_zeros(len(batch), observation_features.shape[1]).index_add(
            0, batch.series, observation_features
        )
        counts = batch.counts.to(sums)[:, None]
        inputs = torch.cat([4 * sums / counts.clamp(min=1), counts.log1p() / 3, batch.static], 1)
        return nn.functional.leaky_relu(self.output_mlp(inputs), 0.2)


class PointDecoder(nn.Module):
    """An MLP of the latents and an index embedding, evaluated at each grid point."""

    def __init__(self, grid: Grid, n_latents: int, n_outputs: int, width: int) -> None:
        super().__init__()
        self.grid, self.n_outputs, self.readout = grid, n_outputs, grid.create_readout()
        # On a time grid, one evaluation returns all channels.
        self.index_embedding = IndexEmbedding(grid if grid.shape else Grid(1), 2 * width)
        self.modulation_mlp = create_mlp(n_latents, 4 * width, 4 * width)
        self.output_mlp = create_mlp(2 * width, 2 * width, 1 if grid.shape else n_outputs)

    def forward(self, latents: Tensor) -> Tensor:
        count = self.grid.n_channels if self.grid.shape else self.grid.n_points
        indices = torch.arange(count, device=latents.device)
        embeddings = self.index_embedding(
            indices.to(latents) / (count - 1), indices * bool(self.grid.shape)
        )
        gains, shifts = self.modulation_mlp(latents)[..., None, :].chunk(2, -1)
        outputs: Tensor = self.output_mlp(
            nn.functional.leaky_relu(shifts.addcmul(1 + gains, embeddings), 0.2)
        )
        return outputs if self.grid.shape else outputs.mT
