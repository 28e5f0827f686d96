"""The convolutional encoder and decoder of series in continuous time."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from uneven.nn.layers.continuous import ContinuousConv
from uneven.nn.layers.grids import N_GRID_POINTS, Grid
from uneven.nn.layers.profiles import (
    FAST_DECAY_RATE,
    compute_asinh,
    compute_decay_weighted_sums,
    create_attention_logits,
)
from uneven.nn.observation_batch import ObservationBatch


class LocalMeanEncoder(nn.Module):
    """Encodes each channel's level (a decay-weighted mean), pooled over the window.

    A level persists across gaps, so a channel observed once contributes at all times, whereas a
    narrow filter would respond at only one.
    """

    def __init__(self, n_channels: int, n_descriptors: int, n_features: int) -> None:
        super().__init__()
        self.n_channels, self.input_layer = n_channels, nn.Linear(3 * n_channels, n_features)
        self.static_weight = nn.Parameter(torch.zeros(n_descriptors, n_features))
        self.attention_logits = nn.Parameter(create_attention_logits(n_features)[:, None])

    def forward(self, batch: ObservationBatch) -> Tensor:
        weight_sums, sums = compute_decay_weighted_sums(batch, self.n_channels, FAST_DECAY_RATE, 2)
        levels = sums / (weight_sums + 1e-20)
        # High and low values often carry the same signal, so abs(level) is a separate input.
        inputs = torch.cat(
            [levels, levels.abs() - 0.5 * (weight_sums > 0), weight_sums.log1p() / 3], 2
        )
        hidden = nn.functional.leaky_relu(
            self.input_layer(inputs) + batch.static @ self.static_weight, 0.2
        )
        return (hidden * self.attention_logits.softmax(0)).sum(0)


class ConvEncoder(nn.Module):
    """Concatenates level features and `n_conv_features` from Li and Marlin's convolutions.

    Unless `keeps_timing`, the convolution outputs are averaged over time, as in their MIMIC
    network.
    """

    def __init__(
        self, n_channels: int, n_descriptors: int = 0, width: int = 32, keeps_timing: bool = False
    ) -> None:
        super().__init__()
        self.n_features, self.n_conv_features = 8 * width, 4 * width
        self.local_mean_encoder = LocalMeanEncoder(
            n_channels, n_descriptors, self.n_features - self.n_conv_features
        )
        pooled_length = N_GRID_POINTS // 8 if keeps_timing else 1
        self.conv_stack = nn.Sequential(
            ContinuousConv(n_channels, 2 * width, N_GRID_POINTS, n_knots=5),
            nn.LeakyReLU(0.2),
            nn.Conv1d(2 * width, width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv1d(width, width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Conv1d(width, width, 4, 2, 1),
            nn.LeakyReLU(0.2),
            nn.AdaptiveAvgPool1d(pooled_length),
            nn.Flatten(),
            nn.Linear(pooled_length * width, self.n_conv_features),
            nn.LeakyReLU(0.2),
        )

    def forward(self, batch: ObservationBatch) -> Tensor:
        batch = replace(batch, values=compute_asinh(batch.values))  # for skewed channels
        return torch.cat([self.local_mean_encoder(batch), self.conv_stack(batch)], 1)


class BinomialFilter(nn.Module):
    """A (1, 2, 1) filter that removes the checkerboard artifacts of a transposed convolution."""

    matrix: Tensor

    def __init__(self, n_points: int) -> None:
        super().__init__()
        weights = (2 - (torch.arange(n_points) - torch.arange(n_points)[:, None]).abs()).relu()
        weights[0, 0] = weights[-1, -1] = 1
        self.register_buffer("matrix", weights / weights.sum(0), persistent=False)

    def forward(self, grid: Tensor) -> Tensor:
        return grid @ self.matrix


class ConvDecoder(nn.Module):
    """Maps (..., series, latents) to a (..., series, outputs, points) grid for `readout`."""

    def __init__(self, n_latents: int, n_outputs: int, width: int = 32) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(n_latents, 2 * width * N_GRID_POINTS // 8),
            nn.SiLU(),
            nn.Unflatten(1, (2 * width, N_GRID_POINTS // 8)),
            nn.ConvTranspose1d(2 * width, width, 4, 2, 1),
            BinomialFilter(N_GRID_POINTS // 4),
            nn.SiLU(),
            nn.ConvTranspose1d(width, width, 4, 2, 1),
            BinomialFilter(N_GRID_POINTS // 2),
            nn.SiLU(),
            nn.ConvTranspose1d(width, n_outputs, 4, 2, 1),
        )
        self.readout = Grid(n_outputs).create_readout()  # It also smooths the last layer's output.

    def forward(self, latents: Tensor) -> Tensor:
        grid: Tensor = self.layers(latents.flatten(0, -2))
        return grid.view(*latents.shape[:-1], *grid.shape[1:])
