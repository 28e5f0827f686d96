"""P-VAE's objective: the importance-weighted bound on observed data, plus a label loss."""

import math
from collections.abc import Sequence

from torch import Tensor

from uneven.nn.networks.base import LatentNetwork, LatentSamples
from uneven.nn.objectives.base import (
    Minibatch,
    SeriesObjective,
    TrainingData,
    compute_labeled_log_loss,
)
from uneven.nn.training.trainer import OptimizerStep


def compute_iwae_bound(log_weights: Tensor) -> Tensor:
    """Return a lower bound on log p(x) from log p(x, z) − log q(z | x) of shape (draws, ...)."""
    return log_weights.logsumexp(0) - math.log(len(log_weights))


class VariationalObjective(SeriesObjective):
    def __init__(
        self,
        network: LatentNetwork,
        training_data: TrainingData,
        n_draws: int,
        label_weight: float,
    ) -> None:
        super().__init__(training_data)
        self.network, self.n_draws, self.label_weight = network, n_draws, label_weight

    def create_optimizer_steps(self) -> Sequence[OptimizerStep]:
        return [self.create_sharded_step("bound", self.network, self.compute_loss)]

    def sample_weighted_latents(self, batch: Minibatch) -> tuple[LatentSamples, Tensor]:
        """Return latent samples and their log importance weights."""
        network = self.network
        samples = network.encode_batch(
            batch.masked_input, network.sample_standard_normal(self.n_draws, len(batch.target))
        )
        assert samples.log_ratios is not None and network.prior_weight is not None
        log_likelihoods = network.compute_log_likelihood(
            network.decoder(samples.latents), batch.target
        )
        return samples, log_likelihoods + network.prior_weight * samples.log_ratios

    def compute_loss(self, batch: Minibatch) -> Tensor:
        samples, log_weights = self.sample_weighted_latents(batch)
        # Normalize per observation, so that `label_weight` is independent of series length.
        loss = -compute_iwae_bound(log_weights).mean() / self.training_data.mean_observation_count
        if self.network.head is None or not self.training:
            return loss
        importance_weights = log_weights.detach().softmax(0)[..., None]
        expected_log_probs = (
            importance_weights * self.network.compute_class_log_probs(samples)
        ).sum(0)
        return loss + self.label_weight * compute_labeled_log_loss(expected_log_probs, batch)

    def compute_evaluation_loss(self, batch: Minibatch) -> Tensor:
        if not self.has_validation_labels:
            return self.compute_loss(batch)
        noise = self.network.sample_standard_normal(self.n_draws, len(batch.target))
        return compute_labeled_log_loss(self.network.predict_log_proba(batch.target, noise), batch)
