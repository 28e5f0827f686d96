"""The neural process objective: log likelihood minus KL(target || context posterior)."""

from torch import Tensor

from uneven.nn.distributions.posteriors import ContextPosterior
from uneven.nn.networks.base import LatentSamples
from uneven.nn.objectives.base import Minibatch, sample_observation_mask
from uneven.nn.objectives.variational import VariationalObjective
from uneven.nn.observation_batch import ObservationBatch
from uneven.nn.training.noise import sample_uniform

# Fraction of contexts that are empty. They regularize the latents towards the prior that `sample`
# uses.
EMPTY_CONTEXT_FRACTION = 0.1


class NeuralProcessObjective(VariationalObjective):
    def mask_input(self, target: ObservationBatch) -> ObservationBatch:
        """Return the context: a random fraction of each series."""
        keep_rates = (sample_uniform(len(target)) - EMPTY_CONTEXT_FRACTION) / (
            1 - EMPTY_CONTEXT_FRACTION
        )
        return target.where(sample_observation_mask(target, keep_rates.to(target.times)))

    def sample_weighted_latents(self, batch: Minibatch) -> tuple[LatentSamples, Tensor]:
        network, posterior = self.network, self.network.posterior
        assert isinstance(posterior, ContextPosterior)
        samples = network.encode_batch(
            batch.target, network.sample_standard_normal(self.n_draws, len(batch.target))
        )
        divergences = posterior.compute_kl_divergence(
            samples.features, network.encoder(batch.masked_input), batch.masked_input.counts > 0
        )
        return samples, network.compute_log_likelihood(
            network.decoder(samples.latents), batch.target
        ) - divergences
