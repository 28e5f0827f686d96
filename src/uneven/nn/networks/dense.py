"""Fully connected encoders and decoders of a grid."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from uneven.nn.layers.grids import Grid
from uneven.nn.observation_batch import ObservationBatch


def create_mlp(*sizes: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.LeakyReLU(0.2))]
    return nn.Sequential(*layers[:-1])


class GridEncoder(nn.Module):
    """Encodes a batch by applying `layers` to its rasterized values and mask."""

    def __init__(self, grid: Grid, layers: nn.Module, n_features: int, n_descriptors: int) -> None:
        super().__init__()
        self.grid, self.layers, self.n_features = grid, layers, n_features
        self.static_weight = nn.Parameter(torch.zeros(n_descriptors, n_features))

    def forward(self, batch: ObservationBatch) -> Tensor:
        hidden = self.layers(self.grid.rasterize_batch(batch)) + batch.static @ self.static_weight
        return nn.functional.leaky_relu(hidden, 0.2)


class DenseEncoder(GridEncoder):
    def __init__(self, grid: Grid, n_descriptors: int, width: int) -> None:
        layers = nn.Sequential(nn.Flatten(), *create_mlp(2 * grid.size, 8 * width, 8 * width))
        super().__init__(grid, layers, 8 * width, n_descriptors)


class DenseDecoder(nn.Module):
    """The sum of a linear map and an MLP."""

    def __init__(self, grid: Grid, n_latents: int, n_outputs: int, width: int) -> None:
        super().__init__()
        self.output_shape, self.readout = (n_outputs, grid.n_points), grid.create_readout()
        self.linear = nn.Linear(n_latents, n_outputs * grid.n_points, bias=False)
        self.mlp = create_mlp(n_latents, 4 * width, 8 * width, n_outputs * grid.n_points)

    def forward(self, latents: Tensor) -> Tensor:
        outputs: Tensor = self.linear(latents) + self.mlp(latents)
        return outputs.view(*latents.shape[:-1], *self.output_shape)
