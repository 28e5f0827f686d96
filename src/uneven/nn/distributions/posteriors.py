"""Posteriors that map encoder features and standard normal noise to latent samples."""

import torch
from torch import Tensor, nn


class DiagonalGaussian(nn.Module):
    def __init__(self, n_features: int, n_latents: int) -> None:
        super().__init__()
        self.projection = nn.Linear(n_features, 2 * n_latents)

    def forward(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the samples and their standard deviations."""
        means, scales = self.compute_means_and_scales(features)
        return means + scales * noise, scales

    def compute_means_and_scales(self, features: Tensor) -> tuple[Tensor, Tensor]:
        means, raw_scales = self.projection(features).chunk(2, -1)
        # The offset makes the initial scales small, so that the means are informative.
        return means, nn.functional.softplus(raw_scales - 2) + 1e-4


class MaskedLinear(nn.Linear):
    mask: Tensor

    def __init__(self, mask: Tensor) -> None:
        super().__init__(mask.shape[1], mask.shape[0])
        self.register_buffer("mask", mask, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.linear(input, self.weight * self.mask, self.bias)


class InverseAutoregressiveFlow(nn.Module):
    """A step of inverse autoregressive flow (Kingma et al., 2016), over latents in `order`."""

    def __init__(self, n_features: int, order: Tensor) -> None:
        super().__init__()
        hidden_degrees = torch.arange(2 * len(order)) % len(order)
        self.context_projection = nn.Linear(n_features, len(hidden_degrees))
        self.input_layer = MaskedLinear(hidden_degrees[:, None] > order)
        self.masked_mlp = nn.Sequential(
            nn.ReLU(),
            MaskedLinear(hidden_degrees[:, None] >= hidden_degrees),
            nn.ReLU(),
            MaskedLinear(order.repeat(2)[:, None] >= hidden_degrees),
        )

    def forward(self, features: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Return the transformed latents and the log determinant of the Jacobian."""
        targets, logits = self.masked_mlp(
            self.input_layer(latents) + self.context_projection(features)
        ).chunk(2, -1)
        log_gates = nn.functional.logsigmoid(logits + 2)
        return targets.lerp(latents, log_gates.exp()), log_gates.sum(-1)


class FlowPosterior(nn.Module):
    """A diagonal Gaussian followed by `n_flows` flow steps in alternating variable order."""

    def __init__(self, n_features: int, n_latents: int, n_flows: int = 2) -> None:
        super().__init__()
        self.gaussian = DiagonalGaussian(n_features, n_latents)
        order = torch.arange(n_latents)
        self.flows = nn.ModuleList(
            InverseAutoregressiveFlow(n_features, order.flip(0) if index % 2 else order)
            for index in range(n_flows)
        )

    def forward(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return latents (..., series, latents) and log p(z) − log q(z), with p = N(0, I)."""
        latents, scales = self.gaussian(features, noise)
        log_ratios = (noise.square() / 2 + scales.log()).sum(-1)
        for flow in self.flows:
            latents, log_determinant = flow(features, latents)
            log_ratios = log_ratios + log_determinant
        return latents, log_ratios - latents.square().sum(-1) / 2


class ContextPosterior(nn.Module):
    """A neural process's Gaussian. It is also the prior, so samples need no importance weights."""

    def __init__(self, n_features: int, n_latents: int) -> None:
        super().__init__()
        self.gaussian = DiagonalGaussian(n_features, n_latents)

    def forward(self, features: Tensor, noise: Tensor) -> tuple[Tensor, None]:
        return self.gaussian(features, noise)[0], None

    def compute_kl_divergence(
        self, features: Tensor, context: Tensor, has_context: Tensor
    ) -> Tensor:
        """Return KL(posterior || context Gaussian), using N(0, I) where the context is empty."""
        means, scales = self.gaussian.compute_means_and_scales(features)
        prior_means, prior_scales = self.gaussian.compute_means_and_scales(context)
        prior_means, prior_scales = (
            prior_means * has_context[:, None],
            prior_scales.where(has_context[:, None], 1),
        )
        ratios, shifts = scales / prior_scales, (means - prior_means) / prior_scales
        return ((ratios.square() + shifts.square() - 1) / 2 - ratios.log()).sum(-1)


class ImplicitPosterior(nn.Module):
    """A Gaussian followed by a residual MLP. It has no tractable density, so a critic trains it."""

    def __init__(self, n_features: int, n_latents: int) -> None:
        super().__init__()
        self.gaussian = DiagonalGaussian(n_features, n_latents)
        self.residual_mlp = nn.Sequential(
            nn.Linear(n_latents, 2 * n_latents), nn.ELU(), nn.Linear(2 * n_latents, n_latents)
        )

    def forward(self, features: Tensor, noise: Tensor) -> tuple[Tensor, None]:
        latents = self.gaussian(features, noise)[0]
        return latents + self.residual_mlp(latents), None
