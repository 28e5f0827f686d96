"""The predictive distribution of a latent variable model, conditioned on some series."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uneven.core.types import Array
from uneven.data.query_points import QueryPoints
from uneven.data.series import SeriesSet
from uneven.models.imputation.distribution import create_series_rng, iter_query_chunks
from uneven.nn.networks.base import LatentNetwork
from uneven.nn.observation_batch import ObservationBatch, build_batch, build_query_batch
from uneven.preprocessing.preprocessor import Preprocessor

DECODED_VALUES_PER_CHUNK = 400_000


class DecodedChunk(NamedTuple):
    """The decoder's output for a chunk of series."""

    data: SeriesSet
    query_indices: Array  # the indices of the chunk's points among all query points
    query_batch: ObservationBatch  # the chunk's query points
    mean: Tensor  # (series, channels, points)
    deviations: Tensor  # (samples, series, channels, points)
    sample_weights: Tensor  # (samples, series): the weights of `deviations`


@dataclass(frozen=True)
class LatentPredictiveDistribution:
    network: LatentNetwork
    preprocessor: Preprocessor
    latent_noise: Tensor  # (samples, 1, latents)
    interval_scale_factors: Array  # (channels,): calibration factors of the standard deviations
    data: SeriesSet
    seed: int

    def compute_quantiles(self, points: QueryPoints, normal_scores: Array) -> Array:
        means, stds = self.compute_mean_and_std(points)
        values = self.preprocessor.unscale_values(
            means + normal_scores[:, None] * stds, points.channels
        )
        return self.preprocessor.clip_to_limits(values, points, self.data)

    def compute_mean_and_std(self, points: QueryPoints) -> tuple[Array, Array]:
        """Return the mean and standard deviation at each point, in scaled units."""
        means, variances = np.empty((2, len(points.times)))
        for _, indices, query_batch, mean, deviations, weights in self._iter_decoded_chunks(points):
            moment_grids = torch.stack(
                [mean, _compute_weighted_mean(deviations.square_(), weights)]
            )
            means[indices], variances[indices] = self.network.readout(moment_grids, query_batch)
        variances += self.network.likelihood.compute_variances(means, points.channels)
        return means, np.sqrt(variances) * self.interval_scale_factors[points.channels]

    def draw_samples(self, points: QueryPoints, count: int, seed: int | None) -> Array:
        """Return (count, points) samples: one decoded curve per series and sample, plus noise."""
        samples = np.empty((count, len(points.times)))
        likelihood = self.network.likelihood
        scale_factors = (
            np.ones_like(self.interval_scale_factors)
            if likelihood.is_bounded
            else self.interval_scale_factors
        )
        for chunk, indices, query_batch, mean, deviations, weights in self._iter_decoded_chunks(
            points
        ):
            for series_index, series in enumerate(chunk):
                rng = create_series_rng(series, self.seed if seed is None else seed)
                latent_indices = rng.choice(len(weights), count, p=weights[:, series_index].numpy())
                grids = (
                    mean[series_index]
                    + torch.tensor(scale_factors)[:, None]
                    * deviations[latent_indices, series_index]
                )
                series_queries = query_batch.take(np.array([series_index]))
                curves, channels = (
                    self.network.readout(grids[:, None], series_queries).numpy(),
                    series_queries.channels.numpy(),
                )
                noise = likelihood.sample_noise(rng, curves, channels) * scale_factors[channels]
                samples[
                    :, indices[slice(*query_batch.offsets[series_index : series_index + 2])]
                ] = curves + noise
        return self.preprocessor.clip_to_limits(
            self.preprocessor.unscale_values(samples, points.channels), points, self.data
        )

    def _iter_decoded_chunks(self, points: QueryPoints) -> Iterator[DecodedChunk]:
        series_costs = len(self.latent_noise) * (
            self.data.counts + self.preprocessor.series_overhead
        )
        for chunk, indices, chunk_points in iter_query_chunks(
            self.data, points, series_costs, DECODED_VALUES_PER_CHUNK
        ):
            batch = build_batch(self.preprocessor, chunk, self.latent_noise.dtype)
            grids, log_weights = map(
                Tensor.double, self.network.reconstruct_batch(batch, self.latent_noise)
            )
            # Temper the weights: on a long series they collapse onto one sample, with variance 0.
            weights = (log_weights / log_weights.std(0).clamp(min=1)).softmax(0)
            yield DecodedChunk(
                chunk,
                indices,
                build_query_batch(self.preprocessor, chunk_points, len(chunk)),
                _compute_weighted_mean(grids, log_weights.softmax(0)),
                grids - _compute_weighted_mean(grids, weights),
                weights,
            )


def _compute_weighted_mean(grids: Tensor, weights: Tensor) -> Tensor:
    return (grids * weights[..., None, None]).sum(0)
