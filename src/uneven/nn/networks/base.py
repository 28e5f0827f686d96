"""The networks that fitted models store: an encoder, with a decoder, a class head or both."""

from collections.abc import Callable
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor, nn

from uneven.nn.distributions.likelihoods import Likelihood
from uneven.nn.distributions.masks import MaskModel
from uneven.nn.observation_batch import ObservationBatch
from uneven.nn.training.noise import Dropout, apply_dropout, sample_normal

# Likelihood evaluation splits the draws into one more chunk per this many observations.
OBSERVATIONS_PER_CHUNK = 20_000


class ClassificationHead(nn.Module):
    """Class log probabilities from the sum of a linear map and a small MLP."""

    log_prior: Tensor

    def __init__(self, n_inputs: int, log_prior: Tensor, width: int = 64) -> None:
        super().__init__()
        self.register_buffer("log_prior", log_prior)
        self.linear = nn.Linear(n_inputs, len(log_prior))
        self.mlp = nn.Sequential(
            nn.Linear(n_inputs, width),
            nn.LeakyReLU(0.2),
            Dropout(0.5),
            nn.Linear(width, len(log_prior), bias=False),
        )

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.linear(inputs) + self.mlp(inputs) + self.log_prior
        return logits.log_softmax(-1)


class ClassifierNetwork(nn.Module):
    def __init__(self, encoder: nn.Module, head: ClassificationHead) -> None:
        super().__init__()
        self.encoder, self.dropout, self.head = encoder, Dropout(0.5), head

    def forward(self, batch: ObservationBatch) -> Tensor:
        """Return log probabilities of shape (series, classes)."""
        log_probabilities: Tensor = self.head(self.dropout(self.encoder(batch)))
        return log_probabilities


class LatentSamples(NamedTuple):
    """Latent samples, with the features and noise that produced them."""

    features: Tensor  # (series, features)
    noise: Tensor  # (draws, series or 1, latents)
    latents: Tensor  # (draws, series, latents)
    log_ratios: Tensor | None  # log p(z) − log q(z), if the posterior has a density


class GeneratorPair(nn.Module):
    """MisGAN's value and mask generators. The mask generator samples independent latents."""

    def __init__(self, value_generator: nn.Module, mask_generator: nn.Module) -> None:
        super().__init__()
        self.value_generator, self.mask_generator = value_generator, mask_generator

    def forward(self, latents: Tensor) -> Tensor:
        mask_latents = torch.randn(latents.shape).to(latents)
        return torch.cat([self.value_generator(latents), self.mask_generator(mask_latents)], -2)


class LatentNetwork(nn.Module):
    """Li and Marlin's encoder-decoder network.

    The decoder returns a grid for its `readout`: one output per channel for the values, then, if
    the mask model `times` is given, one per channel for p(t | z). If `generator` is given, it
    generates such grids and the decoder only imputes. The likelihood covers only `is_modeled`
    channels.

    `prior_weight` is β for a network trained on the importance-weighted bound, otherwise None.
    """

    is_modeled: Tensor

    def __init__(
        self,
        encoder: nn.Module,
        posterior: nn.Module,
        decoder: nn.Module,
        likelihood: Likelihood,
        head: ClassificationHead | None,
        n_latents: int,
        is_modeled: Tensor,
        times: MaskModel | None = None,
        generator: GeneratorPair | None = None,
        prior_weight: float | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.posterior, self.decoder, self.head = encoder, posterior, decoder, head
        self.n_latents, self.n_channels = n_latents, len(is_modeled)
        self.register_buffer("is_modeled", is_modeled, persistent=False)
        self.likelihood, self.mask_model, self.generator = likelihood, times, generator
        self.prior_weight = prior_weight

    @property
    def readout(self) -> Callable[[Tensor, ObservationBatch], Tensor]:
        return cast(nn.Module, self.decoder.readout)

    def fit_mask_model(self, data: ObservationBatch) -> Self:
        if self.mask_model is not None:
            self.mask_model.fit_mean_counts(data)
        return self

    def sample_standard_normal(self, *shape: int) -> Tensor:
        return sample_normal(*shape, self.n_latents).to(next(self.posterior.parameters()))

    def generate_grid(self, latents: Tensor) -> Tensor:
        """Return the grid for `latents` sampled from the prior."""
        grid: Tensor = (self.generator or self.decoder)(latents)
        return grid

    def encode_batch(self, batch: ObservationBatch, noise: Tensor) -> LatentSamples:
        features = self.encoder(batch)
        return LatentSamples(features, noise, *self.posterior(features, noise))

    def compute_class_log_probs(self, samples: LatentSamples) -> Tensor:
        """Return log p(y | z) for each sample, of shape (..., series, classes)."""
        assert self.head is not None
        latents = samples.latents
        if self.training and (n_conv_features := getattr(self.encoder, "n_conv_features", 0)):
            # Convolutional features could memorize the labels, so the label loss does not train
            # them.
            level_features, conv_features = (
                samples.features[:, :-n_conv_features],
                samples.features[:, -n_conv_features:],
            )
            features = torch.cat([apply_dropout(level_features, 0.3), conv_features.detach()], 1)
            latents = self.posterior(features, samples.noise)[0]
        log_probabilities: Tensor = self.head(latents)
        return log_probabilities

    def predict_log_proba(self, batch: ObservationBatch, noise: Tensor) -> Tensor:
        """Return (series, classes) log probabilities: the renormalized mean over samples.

        This is the prediction rule in Li and Marlin's slides.
        """
        return self.compute_class_log_probs(self.encode_batch(batch, noise)).mean(0).log_softmax(-1)

    def reconstruct_batch(self, batch: ObservationBatch, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the grid of means for each latent sample, and log weights (draws, series).

        A series without observations is sampled from the prior.
        """
        _, _, latents, log_ratios = self.encode_batch(batch, noise)
        is_observed = batch.counts > 0
        grids = self.decoder(latents)
        if not is_observed.all():
            prior_grids = (self.generator.value_generator if self.generator else self.decoder)(
                noise
            )
            grids = grids.where(is_observed[:, None, None], prior_grids)
        log_weights = torch.zeros_like(latents[..., 0])
        if self.prior_weight is not None:
            assert log_ratios is not None
            chunks = grids.chunk(1 + len(batch.values) // OBSERVATIONS_PER_CHUNK)
            log_likelihoods = torch.cat(
                [self.compute_log_likelihood(chunk, batch) for chunk in chunks]
            )
            log_weights += (log_likelihoods + self.prior_weight * log_ratios) * is_observed
        return self.likelihood.compute_means(grids[..., : self.n_channels, :]), log_weights

    def select_modeled_channels(self, batch: ObservationBatch) -> ObservationBatch:
        return batch.where(self.is_modeled.index_select(0, batch.channels))

    def compute_log_likelihood(self, grid: Tensor, batch: ObservationBatch) -> Tensor:
        """Return the (..., series) log likelihood of the values, plus that of any mask model."""
        targets = self.select_modeled_channels(batch)
        total: Tensor = self.likelihood(self.readout(grid, targets), targets)
        if self.mask_model is not None:
            total = total + self.mask_model(grid[..., self.n_channels :, :], batch)
        return total
