"""Mask models p(t | z): the distribution of observation points given a decoder's grid."""

import math

import torch
from torch import Tensor, nn

from uneven.nn.distributions.likelihoods import sample_straight_through
from uneven.nn.layers.continuous import KernelSmoother
from uneven.nn.layers.grids import Grid
from uneven.nn.observation_batch import ObservationBatch


class MaskModel(nn.Module):
    """Maps (..., series, channels, points) to the log density of a batch's observation points."""

    mean_counts: Tensor

    def __init__(self, n_channels: int) -> None:
        super().__init__()
        self.register_buffer("mean_counts", torch.ones(n_channels))

    def fit_mean_counts(self, batch: ObservationBatch) -> None:
        """Estimate each channel's mean count, which a decoder output of 0 then represents."""
        counts = batch.channels.bincount(minlength=len(self.mean_counts))
        self.mean_counts.copy_(counts.clamp(min=1) / len(batch))

    def compute_probabilities(self, outputs: Tensor) -> Tensor:
        """Return the probability that each grid cell contains an observation."""
        raise NotImplementedError

    def sample_points(self, outputs: Tensor) -> ObservationBatch:
        """Sample observation points from (series, channels, points), unsorted within a series."""
        raise NotImplementedError


class PoissonProcessMask(MaskModel):
    """A Poisson process for each channel, whose rate is a smoothed grid."""

    quadrature_weights: Tensor

    def __init__(self, readout: KernelSmoother, n_channels: int) -> None:
        super().__init__(n_channels)
        self.readout = readout
        self.register_buffer(
            "quadrature_weights", readout.compute_quadrature_weights(), persistent=False
        )

    def compute_rates(self, outputs: Tensor) -> Tensor:
        return (nn.functional.softplus(outputs) / math.log(2) + 1e-6) * self.mean_counts[:, None]

    def forward(self, outputs: Tensor, batch: ObservationBatch) -> Tensor:
        rates = self.compute_rates(outputs)
        return batch.sums(self.readout(rates, batch).log()) - (rates @ self.quadrature_weights).sum(
            -1
        )

    def compute_probabilities(self, outputs: Tensor) -> Tensor:
        return -(-self.compute_rates(outputs) * self.quadrature_weights).expm1()

    def sample_points(self, outputs: Tensor) -> ObservationBatch:
        """Sample the Poisson process by thinning."""
        rates = self.compute_rates(outputs.detach())
        max_rates = rates.amax(-1)
        counts = torch.poisson(max_rates).long()
        cells = torch.repeat_interleave(counts.ravel())
        times, acceptance_draws = torch.rand(2, len(cells), dtype=rates.dtype).to(rates)
        proposed = ObservationBatch(
            torch.zeros_like(times), times, cells % rates.shape[1], counts.sum(1)
        )
        return proposed.where(
            acceptance_draws * max_rates.ravel()[cells] < self.readout(rates, proposed)
        )


class BernoulliMask(MaskModel):
    """An independent Bernoulli variable per grid cell, shared by a pixel's colour channels."""

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid.n_channels)
        self.grid = grid

    def forward(self, outputs: Tensor, batch: ObservationBatch) -> Tensor:
        logits, mask = (
            self._compute_logits(outputs),
            self._average_over_colors(self.grid.rasterize_batch(batch)[:, 1]),
        )
        return (logits * mask - nn.functional.softplus(logits)).sum((-1, -2))

    def compute_probabilities(self, outputs: Tensor) -> Tensor:
        return self._repeat_over_colors(self._compute_logits(outputs).sigmoid())

    def sample_points(self, outputs: Tensor) -> ObservationBatch:
        return self.grid.convert_mask_to_batch(self.sample_mask(outputs.detach()))

    def sample_mask(self, outputs: Tensor) -> Tensor:
        """Sample a mask with the straight-through gradient of its probabilities."""
        return self._repeat_over_colors(
            sample_straight_through(self._compute_logits(outputs).sigmoid())
        )

    def _compute_logits(self, outputs: Tensor) -> Tensor:
        base_probabilities = -(-self.mean_counts / self.grid.n_points).expm1()
        base_probabilities = self.mean_counts if self.grid.shape else base_probabilities
        return self._average_over_colors(outputs + base_probabilities.logit(1e-4)[:, None])

    def _average_over_colors(self, tensor: Tensor) -> Tensor:
        *leading_shape, _, n_points = tensor.shape
        return tensor.reshape(*leading_shape, -1, self.grid.n_colors, n_points).mean(-2)

    def _repeat_over_colors(self, tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(self.grid.n_colors, -2)
