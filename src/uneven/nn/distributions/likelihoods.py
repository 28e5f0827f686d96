"""Likelihoods of observed values given decoder outputs."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from uneven.core.types import Array
from uneven.nn.observation_batch import ObservationBatch

MIN_NOISE_SCALE = 0.05  # in scaled units, so that no channel dominates the bound
MIN_DEGREES_OF_FREEDOM = 3.0  # keeps the variance finite


class Likelihood(nn.Module):
    """Maps decoder outputs (..., observations) to log likelihoods (..., series)."""

    is_bounded = False

    def compute_means(self, outputs: Tensor) -> Tensor:
        return outputs

    def compute_fixed_scale_losses(self, outputs: Tensor, batch: ObservationBatch) -> Tensor:
        """Return each observation's loss, independent of the learned noise parameters."""
        raise NotImplementedError

    def compute_variances(self, means: Array, channels: Array) -> Array:
        raise NotImplementedError

    def sample_noise(self, rng: np.random.Generator, means: Array, channels: Array) -> Array:
        """Sample additive observation noise for `means` of shape (..., observations)."""
        raise NotImplementedError

    def sample_observations(self, means: Tensor, channels: Tensor) -> Tensor:
        """Return `means` with observation noise, whose absence a critic could otherwise detect."""
        raise NotImplementedError


class GaussianLikelihood(Likelihood):
    """Independent Gaussian noise with a learned scale per channel."""

    def __init__(self, n_channels: int) -> None:
        super().__init__()
        # Start small, or the noise would explain a channel before the latents learn to.
        self.raw_scales = nn.Parameter(torch.full((n_channels,), math.log(0.2)))

    @property
    def scales(self) -> Tensor:
        return MIN_NOISE_SCALE + self.raw_scales.exp()

    def forward(self, outputs: Tensor, batch: ObservationBatch) -> Tensor:
        scales = self.scales.index_select(0, batch.channels)
        squares = batch.sums(((outputs - batch.values) / scales).square())
        return -squares / 2 - batch.sums(scales.log() + math.log(2 * math.pi) / 2)

    def compute_fixed_scale_losses(self, outputs: Tensor, batch: ObservationBatch) -> Tensor:
        return (outputs - batch.values).square()

    def compute_variances(self, means: Array, channels: Array) -> Array:
        variances: Array = self.scales.square().numpy()[channels]
        return variances

    def sample_noise(self, rng: np.random.Generator, means: Array, channels: Array) -> Array:
        noise: Array = self.scales.numpy()[channels] * rng.normal(size=means.shape)
        return noise

    def sample_observations(self, means: Tensor, channels: Tensor) -> Tensor:
        return means + torch.randn(means.shape).to(means) * self.scales.detach()[channels]


class StudentTLikelihood(GaussianLikelihood):
    """Student's t noise with a learned scale and degrees of freedom per channel."""

    def __init__(self, n_channels: int) -> None:
        super().__init__(n_channels)
        self.raw_degrees_of_freedom = nn.Parameter(torch.ones(n_channels))

    @property
    def degrees_of_freedom(self) -> Tensor:
        return MIN_DEGREES_OF_FREEDOM + self.raw_degrees_of_freedom.exp()

    def forward(self, outputs: Tensor, batch: ObservationBatch) -> Tensor:
        degrees, scale_terms = (
            self.degrees_of_freedom,
            self.degrees_of_freedom * self.scales.square(),
        )
        log_normalizers = (
            ((degrees + 1) / 2).lgamma()
            - (degrees / 2).lgamma()
            - (math.pi * scale_terms).log() / 2
        )
        degrees, scale_terms, log_normalizers = torch.stack(
            [degrees, scale_terms, log_normalizers]
        )[:, batch.channels]
        log_terms = ((outputs - batch.values).square() / scale_terms).log1p()
        return batch.sums(log_normalizers - (degrees + 1) / 2 * log_terms)

    def compute_fixed_scale_losses(self, outputs: Tensor, batch: ObservationBatch) -> Tensor:
        return (
            MIN_DEGREES_OF_FREEDOM
            * (super().compute_fixed_scale_losses(outputs, batch) / MIN_DEGREES_OF_FREEDOM).log1p()
        )

    def compute_variances(self, means: Array, channels: Array) -> Array:
        degrees: Array = self.degrees_of_freedom.numpy()[channels]
        variances: Array = super().compute_variances(means, channels) * degrees / (degrees - 2)
        return variances

    def sample_noise(self, rng: np.random.Generator, means: Array, channels: Array) -> Array:
        degrees, scales = self.degrees_of_freedom.numpy()[channels], self.scales.numpy()[channels]
        noise: Array = scales * rng.standard_t(degrees, means.shape)
        return noise


class BernoulliLikelihood(Likelihood):
    """Cross-entropy for values in [0, 1]. Decoder outputs are logits.

    Unless `is_binary`, a mean is an intensity, and sampling returns it unchanged.
    """

    is_bounded = True

    def __init__(self, is_binary: bool) -> None:
        super().__init__()
        self.is_binary = is_binary

    def forward(self, outputs: Tensor, batch: ObservationBatch) -> Tensor:
        return -batch.sums(self.compute_fixed_scale_losses(outputs, batch))

    def compute_means(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def compute_fixed_scale_losses(self, outputs: Tensor, batch: ObservationBatch) -> Tensor:
        return nn.functional.softplus(outputs) - outputs * batch.values

    def compute_variances(self, means: Array, channels: Array) -> Array:
        variances: Array = means * (1 - means) + 1e-6
        return variances

    def sample_noise(self, rng: np.random.Generator, means: Array, channels: Array) -> Array:
        return np.where(self.is_binary, (rng.random(means.shape) < means) - means, 0)

    def sample_observations(self, means: Tensor, channels: Tensor) -> Tensor:
        return sample_straight_through(means) if self.is_binary else means


def sample_straight_through(probabilities: Tensor) -> Tensor:
    """Sample Bernoulli variables with the straight-through gradient of `probabilities`."""
    return apply_straight_through(
        probabilities, torch.rand(probabilities.shape).to(probabilities) < probabilities
    )


def apply_straight_through(probabilities: Tensor, outcomes: Tensor) -> Tensor:
    return outcomes + (probabilities - probabilities.detach())
