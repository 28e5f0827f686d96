"""P-BiGAN's objective: discriminate (data, encoded latents) from (decoded data, prior latents)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import spectral_norm

from uneven.nn.distributions.likelihoods import apply_straight_through
from uneven.nn.layers.grids import Grid
from uneven.nn.networks.base import LatentNetwork, LatentSamples
from uneven.nn.networks.dense import create_mlp
from uneven.nn.objectives.base import (
    Minibatch,
    SeriesObjective,
    TrainingData,
    compute_labeled_log_loss,
    drop_random_observations,
)
from uneven.nn.observation_batch import ObservationBatch
from uneven.nn.training.trainer import OptimizerStep

VALIDATION_MASK_FRACTION = 0.2

FeatureLatentPair = tuple[Tensor, Tensor]  # critic features and latents of a batch


class GeneratedBatch(NamedTuple):
    batch: ObservationBatch
    mask_probabilities: Tensor | None  # per grid cell, under p(t | z)
    latents: Tensor


class BiGANCritic(nn.Module):
    """A critic with two logits: a marginal one for a series, and a joint one with its latents.

    If `grid` is given, the observation mask on that grid is an additional input.
    """

    def __init__(
        self, encoder: nn.Module, n_features: int, n_latents: int, grid: Grid | None = None
    ) -> None:
        super().__init__()
        self.encoder, self.marginal_head, self.grid = encoder, nn.Linear(n_features, 1), grid
        self.latent_encoder = nn.Sequential(nn.Linear(n_latents, n_features), nn.LeakyReLU(0.2))
        self.joint_head = create_mlp(2 * n_features, n_features, 1)
        self.mask_encoder = create_mlp(grid.size, n_features, n_features) if grid else None
        for layer in list(self.modules()):
            if isinstance(layer, nn.Linear | nn.Conv1d | nn.Conv2d):
                spectral_norm(layer)

    def compute_features(
        self, batch: ObservationBatch, mask_probabilities: Tensor | None = None
    ) -> Tensor:
        """Return the features of `batch`. The mask's gradient flows to `mask_probabilities`."""
        features: Tensor = self.encoder(replace(batch, static=batch.static[:, :0]))
        if self.grid is None or self.mask_encoder is None:
            return features
        mask = self.grid.rasterize_batch(batch)[:, 1].detach()
        mask = (
            mask if mask_probabilities is None else apply_straight_through(mask_probabilities, mask)
        )
        return features + nn.functional.leaky_relu(self.mask_encoder(mask.flatten(1)), 0.2)

    def forward(self, real: FeatureLatentPair, fake: FeatureLatentPair) -> Tensor:
        """Return the cross-entropy of classifying `real` as real and `fake` as fake."""
        features, latents = (torch.cat(tensors) for tensors in zip(real, fake, strict=True))
        joint = self.joint_head(torch.cat([features, self.latent_encoder(latents)], 1))
        real_logits, fake_logits = torch.cat([self.marginal_head(features), joint], 1).chunk(2)
        return nn.functional.softplus(torch.cat([-real_logits, fake_logits], 1)).sum(1).mean()


def compute_squared_mmd(first: Tensor, second: Tensor) -> Tensor:
    """Return the unbiased squared MMD of two equal-size samples (inverse multiquadric kernel)."""
    count, scale = len(first), 2 * first.shape[1]
    combined = torch.cat([first, second])
    squared_norms = combined.square().sum(1)
    kernel = scale / (
        scale + (squared_norms[:, None] + squared_norms - 2 * combined @ combined.T).relu()
    )
    within_sum = kernel[:count, :count].sum() + kernel[count:, count:].sum() - 2 * count
    return within_sum / max(1, count * (count - 1)) - 2 * kernel[:count, count:].mean()


class BiGANObjective(SeriesObjective):
    def __init__(
        self,
        network: LatentNetwork,
        critic: BiGANCritic,
        training_data: TrainingData,
        autoencoding_weight: float,
        mmd_weight: float,
        label_weight: float,
    ) -> None:
        super().__init__(training_data)
        self.network, self.critic = network, critic
        self.autoencoding_weight, self.mmd_weight = autoencoding_weight, mmd_weight
        self.label_weight = label_weight

    def create_optimizer_steps(self) -> Sequence[OptimizerStep]:
        return [
            self.create_optimizer_step(
                "critic", self.critic, self.compute_critic_loss, betas=(0.5, 0.99)
            ),
            self.create_optimizer_step(
                "generator", self.network, self.compute_generator_loss, betas=(0.5, 0.99)
            ),
        ]

    def iter_batches(self) -> Iterator[Minibatch]:
        return map(self.create_minibatch, self.iter_batch_indices())

    def compute_critic_loss(self, batch: Minibatch) -> Tensor:
        # The critic update changes neither input, so the generator step reuses them.
        targets, samples = self._encode_real_batch(batch)
        fake = self._generate_fake_batch(len(batch.target))
        fake_batch = replace(fake.batch, values=fake.batch.values.detach())
        with parametrize.cached():
            features = self.critic.compute_features(targets)
            loss: Tensor = self.critic(
                (features, samples.latents.detach()),
                (self.critic.compute_features(fake_batch), fake.latents),
            )
        self.critic_inputs = features.detach(), samples, fake
        return loss

    def compute_generator_loss(self, batch: Minibatch) -> Tensor:
        features, samples, (fake_batch, mask_probabilities, prior_latents) = self.critic_inputs
        network, latents = self.network, samples.latents
        grid = network.decoder(latents)
        loss: Tensor = (
            self.critic(
                (self.critic.compute_features(fake_batch, mask_probabilities), prior_latents),
                (features, latents),
            )
            + self.compute_autoencoding_loss(network, grid, batch.target, self.autoencoding_weight)
            + self.mmd_weight * compute_squared_mmd(latents, prior_latents)
        )
        if network.mask_model is not None:
            log_densities = network.mask_model(grid[:, network.n_channels :], batch.target)
            loss = loss - log_densities.mean() / self.training_data.mean_observation_count
        if network.head is not None:
            loss = loss + self.label_weight * compute_labeled_log_loss(
                network.compute_class_log_probs(samples), batch
            )
        return loss

    def compute_evaluation_loss(self, batch: Minibatch) -> Tensor:
        network = self.network
        if self.has_validation_labels:
            noise = network.sample_standard_normal(8, len(batch.target))
            return compute_labeled_log_loss(network.predict_log_proba(batch.target, noise), batch)
        targets, samples = self._encode_real_batch(
            batch._replace(
                masked_input=drop_random_observations(batch.target, VALIDATION_MASK_FRACTION)
            )
        )
        outputs = network.readout(network.decoder(samples.latents), targets)
        return network.likelihood.compute_fixed_scale_losses(outputs, targets).sum() / (
            len(targets) * self.training_data.mean_observation_count
        )

    def _encode_real_batch(self, batch: Minibatch) -> tuple[ObservationBatch, LatentSamples]:
        noise = self.network.sample_standard_normal(len(batch.target))
        return self.network.select_modeled_channels(batch.target), self.network.encode_batch(
            batch.masked_input, noise
        )

    def _generate_fake_batch(self, count: int) -> GeneratedBatch:
        """Decode prior samples. Without a mask model, use the points of random training series."""
        network, latents = self.network, self.network.sample_standard_normal(count)
        grid, mask_probabilities = network.decoder(latents), None
        if network.mask_model is None:
            series_indices = self.train_indices[
                torch.randint(len(self.train_indices), (count,)).numpy()
            ]
            points = self.training_data.data.take(series_indices).to(latents.device)
        else:
            outputs = grid[:, network.n_channels :]
            points, mask_probabilities = (
                network.mask_model.sample_points(outputs),
                network.mask_model.compute_probabilities(outputs),
            )
        points = network.select_modeled_channels(points)
        means = network.likelihood.compute_means(network.readout(grid, points))
        return GeneratedBatch(
            replace(points, values=network.likelihood.sample_observations(means, points.channels)),
            mask_probabilities,
            latents,
        )
