"""The convolutional image encoder and decoder, for any size and number of colour channels.

They use 4 × 4 pixel patches instead of Li and Marlin's two stride-2 layers, which is over twice as
fast on a CPU.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from uneven.nn.layers.grids import Grid
from uneven.nn.networks.dense import GridEncoder

PATCH_SIZE, MAX_BOTTLENECK_SIZE = 4, 4


def _compute_stage_shapes(grid: Grid, width: int) -> list[tuple[int, int, int]]:
    """Return (depth, height, width) of each feature map, from finest to coarsest."""
    rows, columns = (-(-side // PATCH_SIZE) for side in grid.shape[:2])
    stages = [(2 * width, rows, columns)]
    while len(stages) < 2 or max(rows, columns) > MAX_BOTTLENECK_SIZE:
        rows, columns = -(-rows // 2), -(-columns // 2)
        stages.append((4 * width, rows, columns))
    return stages


def _init_kaiming_weights(layers: nn.Module) -> nn.Module:
    """Apply Kaiming initialization; with PyTorch's default, the latents go unused at this depth."""
    for layer in layers.children():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.kaiming_normal_(layer.weight, 0.2)
    return layers


class GridToImage(nn.Module):
    """Reshapes a rasterized batch to (images, planes, rows, columns), padded to whole patches."""

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self.height, self.width = grid.shape[:2]

    def forward(self, rasterized: Tensor) -> Tensor:
        planes = rasterized.view(len(rasterized), 2, self.height, self.width, -1).movedim(-1, 2)
        padding = 0, -self.width % PATCH_SIZE, 0, -self.height % PATCH_SIZE
        return nn.functional.pad(planes.flatten(1, 2), padding)


class ImageEncoder(GridEncoder):
    def __init__(self, grid: Grid, n_descriptors: int, width: int) -> None:
        stages = _compute_stage_shapes(grid, width)
        layers = nn.Sequential(
            GridToImage(grid),
            nn.Conv2d(2 * grid.n_colors, stages[0][0], 2 * PATCH_SIZE, PATCH_SIZE, PATCH_SIZE // 2),
        )
        for finer, coarser in pairwise(stages):
            layers.extend([nn.LeakyReLU(0.2), nn.Conv2d(finer[0], coarser[0], 3, 2, 1)])
        depth, rows, columns = stages[-1]
        layers.extend(
            [nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(depth * rows * columns, 8 * width)]
        )
        layers.extend([nn.LeakyReLU(0.2), nn.Linear(8 * width, 8 * width)])
        super().__init__(grid, _init_kaiming_weights(layers), 8 * width, n_descriptors)


class ImageDecoder(nn.Module):
    def __init__(self, grid: Grid, n_latents: int, n_outputs: int, width: int) -> None:
        super().__init__()
        self.grid, self.readout = grid, grid.create_readout()
        stages = _compute_stage_shapes(grid, width)[::-1]
        depth, rows, columns = stages[0]
        self.layers = nn.Sequential(
            nn.Linear(n_latents, 8 * width),
            nn.LeakyReLU(0.2),
            nn.Linear(8 * width, depth * rows * columns),
            nn.Unflatten(1, stages[0]),
        )
        for coarser, (depth, rows, columns) in pairwise(stages):
            output_padding = 1 - rows % 2, 1 - columns % 2
            self.layers.extend(
                [nn.LeakyReLU(0.2), nn.ConvTranspose2d(coarser[0], depth, 3, 2, 1, output_padding)]
            )
        n_planes = n_outputs // grid.n_channels * grid.n_colors
        self.layers.extend(
            [
                nn.LeakyReLU(0.2),
                nn.Conv2d(depth, n_planes * PATCH_SIZE**2, 3, 1, 1),
                nn.PixelShuffle(PATCH_SIZE),
            ]
        )
        _init_kaiming_weights(self.layers[:-2])
        self.output_bias = nn.Parameter(torch.zeros(n_outputs, 1))

    def forward(self, latents: Tensor) -> Tensor:
        rows, columns = self.grid.shape[:2]
        planes: Tensor = self.layers(latents.flatten(0, -2))[..., :rows, :columns]
        pixels = planes.view(len(planes), -1, self.grid.n_colors, rows, columns).movedim(2, -1)
        return pixels.reshape(*latents.shape[:-1], -1, 1) + self.output_bias
