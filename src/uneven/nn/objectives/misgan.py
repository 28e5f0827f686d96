"""MisGAN's objective: Wasserstein critics of masks, masked data and imputed data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from uneven.nn.distributions.masks import BernoulliMask
from uneven.nn.networks.base import LatentNetwork, LatentSamples
from uneven.nn.networks.dense import create_mlp
from uneven.nn.objectives.base import (
    Minibatch,
    SeriesObjective,
    TrainingData,
    compute_labeled_log_loss,
)
from uneven.nn.training.trainer import OptimizerStep

GRADIENT_PENALTY_WEIGHT = 10.0


class WassersteinCritic(nn.Module):
    def __init__(self, n_inputs: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), *create_mlp(n_inputs, 8 * width, 4 * width, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the mean score, which is higher for realistic inputs."""
        scores: Tensor = self.layers(inputs)
        return scores.mean()

    def compute_loss(self, real: Tensor, fake: Tensor) -> Tensor:
        """Return the critic loss with the gradient penalty of Gulrajani et al. (2017)."""
        interpolates = real.lerp(fake, torch.rand(len(real), 1, 1).to(real)).requires_grad_()
        (gradients,) = torch.autograd.grad(
            self.layers(interpolates).sum(), interpolates, create_graph=True
        )
        fake_scores, real_scores = self.layers(torch.cat([fake, real])).chunk(2)
        norm_deviations = torch.linalg.vector_norm(gradients.flatten(1), dim=1) - 1
        loss: Tensor = (
            fake_scores - real_scores
        ).mean() + GRADIENT_PENALTY_WEIGHT * norm_deviations.square().mean()
        return loss


class CriticInputs(NamedTuple):
    """The critics' inputs, each of shape (series, channels, points)."""

    values: Tensor  # real, and 0 where missing
    mask: Tensor
    generated_values: Tensor  # without missing values
    generated_mask: Tensor
    imputed_values: Tensor
    latent_samples: LatentSamples
    decoder_outputs: Tensor  # from the imputer's decoder


class MisGANObjective(SeriesObjective):
    def __init__(
        self,
        network: LatentNetwork,
        training_data: TrainingData,
        width: int,
        critic_steps: int,
        data_weight: float,
        autoencoding_weight: float,
        prior_weight: float,
        label_weight: float,
    ) -> None:
        super().__init__(training_data)
        self.network, self.mask_model = network, cast(BernoulliMask, network.mask_model)
        size = self.mask_model.grid.size
        self.critics = nn.ModuleList(WassersteinCritic(size, width) for _ in range(3))
        self.prior_weight = prior_weight
        self.critic_steps, self.data_weight = critic_steps, data_weight
        self.autoencoding_weight, self.label_weight = autoencoding_weight, label_weight

    def create_optimizer_steps(self) -> Sequence[OptimizerStep]:
        generator_step = self.create_optimizer_step(
            "generators", self.network, self.compute_generator_loss, (0.5, 0.9)
        )
        return [
            self.create_optimizer_step(
                "critics", self.critics, self.compute_critic_loss, (0.5, 0.9)
            ),
            replace(generator_step, batch_interval=self.critic_steps, max_gradient_norm=None),
        ]

    def iter_batches(self) -> Iterator[Minibatch]:
        return map(self.create_minibatch, self.iter_batch_indices())

    def compute_critic_loss(self, batch: Minibatch) -> Tensor:
        # The critic update changes no input, so the generator step reuses them.
        self.critic_inputs = self._compute_critic_inputs(batch)
        values, mask, generated_values, generated_mask, imputed_values = map(
            Tensor.detach, self.critic_inputs[:5]
        )
        pairs = (
            (mask, generated_mask),
            (values, generated_values * generated_mask),
            (generated_values, imputed_values),
        )
        losses = [
            cast(WassersteinCritic, critic).compute_loss(*pair)
            for critic, pair in zip(self.critics, pairs, strict=True)
        ]
        return torch.stack(losses).sum()

    def compute_generator_loss(self, batch: Minibatch) -> Tensor:
        network, inputs = self.network, self.critic_inputs
        mask_critic, data_critic, imputation_critic = self.critics
        # Scale the data critic's gradient to the mask generator by `data_weight`.
        gradient_scaled_mask = inputs.generated_mask.detach().lerp(
            inputs.generated_mask, self.data_weight
        )
        loss: Tensor = -(
            mask_critic(inputs.generated_mask)
            + data_critic(inputs.generated_values * gradient_scaled_mask)
            + imputation_critic(inputs.imputed_values)
        )
        loss = loss + self.compute_autoencoding_loss(
            network, inputs.decoder_outputs, batch.target, self.autoencoding_weight
        )
        assert inputs.latent_samples.log_ratios is not None
        # Without the KL term, the latents encode the whole input and the imputer ignores its noise.
        weight = (
            self.autoencoding_weight * self.prior_weight / self.training_data.mean_observation_count
        )
        loss = loss - weight * inputs.latent_samples.log_ratios.mean()
        if network.head is not None:
            loss = loss + self.label_weight * compute_labeled_log_loss(
                network.compute_class_log_probs(inputs.latent_samples), batch
            )
        return loss

    def compute_validation_loss(self) -> None:
        """Return None, so the last epoch is kept: only the critics can score the generators."""

    def compute_evaluation_loss(self, batch: Minibatch) -> Tensor:
        raise NotImplementedError

    def _compute_critic_inputs(self, batch: Minibatch) -> CriticInputs:
        network, count = self.network, len(batch.target)
        values, mask = self.mask_model.grid.rasterize_batch(
            network.select_modeled_channels(batch.target)
        ).unbind(1)
        generated_values, logits = network.generate_grid(
            network.sample_standard_normal(count)
        ).chunk(2, -2)
        samples = network.encode_batch(batch.masked_input, network.sample_standard_normal(count))
        outputs = network.decoder(samples.latents)
        generated_values, predicted_values = (
            network.likelihood.compute_means(grid) * network.is_modeled[:, None]
            for grid in (generated_values, outputs)
        )
        imputed_values = predicted_values.lerp(values, mask)
        return CriticInputs(
            values,
            mask,
            generated_values,
            self.mask_model.sample_mask(logits),
            imputed_values,
            samples,
            outputs,
        )
