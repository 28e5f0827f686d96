"""The base class of encoder-decoder models: embedding, imputation and sampling."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uneven.core.exceptions import InputError, check_integer
from uneven.core.limits import check_value_count
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Labels, Seed
from uneven.data.domain import is_table
from uneven.data.labels import UNLABELLED
from uneven.data.observations import Observations, assemble_series_buffers, concatenate_observations
from uneven.data.query_points import (
    QueryPoints,
    check_at_or_every,
    make_regular_times,
    parse_query_times,
)
from uneven.data.ragged import split_into_chunks
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.base import SeriesEmbedder
from uneven.models.batching import run_in_batches
from uneven.models.generative.calibration import (
    compute_interval_scale_factors,
    mask_for_calibration,
)
from uneven.models.generative.domains import DomainModel
from uneven.models.generative.latent_distribution import LatentPredictiveDistribution
from uneven.models.imputation.base import ImputingModel
from uneven.models.neural import NETWORK_VALUES_PER_CHUNK
from uneven.nn.distributions.masks import MaskModel
from uneven.nn.networks.base import LatentNetwork
from uneven.nn.objectives.base import TrainingData
from uneven.nn.observation_batch import ObservationBatch, build_query_batch
from uneven.nn.training.trainer import use_torch_seed

# Latent samples per series at inference time.
N_LATENT_SAMPLES, N_TABLE_LATENT_SAMPLES = 32, 256
DEFAULT_SAMPLE_TIME_COUNT = 101


class GenerativeModel(SeriesEmbedder, ImputingModel, DomainModel):
    """Encodes each series as a latent vector, and decodes every channel at any time."""

    network_: LatentNetwork

    @run_in_batches
    def transform(self, X: SeriesLike) -> Array:
        """Return the posterior mean of each series' latent vector.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to embed. A series without observations gets the prior mean, 0.

        Returns
        -------
        ndarray of shape (n_series, n_latents), float32
        """
        data = self._validate_input(X, "is embedded as the prior mean, 0")
        means = self._map_batches(
            data,
            lambda batch: self.network_.encode_batch(batch, self._latent_noise).latents.mean(0),
        )
        return np.where(data.counts[:, None] > 0, means, 0).astype(np.float32)

    def draw_latents(self, X: SeriesLike, n: int, random_state: Seed = None) -> Array:
        """Sample latent vectors from the encoder's posterior for each series.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to encode. A series without observations is sampled from the prior.
        n : int
            The number of samples per series.
        random_state : int, RandomState, Generator or None, default=None
            The seed of the samples. None uses the model's seed.

        Returns
        -------
        ndarray of shape (n, n_series, n_latents)
        """
        self._check_fitted()
        check_integer("n", n)
        data = self._validate_input(X, "is sampled from the prior")
        with use_torch_seed(self._resolve_sampling_seed(random_state)):
            noise = self.network_.sample_standard_normal(n, 1)
        samples = self._map_batches(
            data, lambda batch: self.network_.encode_batch(batch, noise).latents.swapaxes(0, 1)
        )
        return np.where(data.counts[:, None] > 0, samples.swapaxes(0, 1), noise.numpy())

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like or None, default=None
            Ignored; accepted for compatibility with scikit-learn.

        Returns
        -------
        ndarray of shape (n_latents,)
            "z0", "z1", and so on.
        """
        self._check_fitted()
        return np.array([f"z{index}" for index in range(self.network_.n_latents)], object)

    def sample(
        self,
        n: int,
        at: ArrayLike | None = None,
        every: float | str | None = None,
        noise: bool = True,
        random_state: Seed = None,
        masked: bool | None = None,
    ) -> SeriesSet:
        """Generate `n` new series.

        Parameters
        ----------
        n : int
            The number of series.
        at : array-like or None, default=None
            The times of every series. Without `at`, `every` or a sampled mask, 101 evenly
            spaced times span the fitted time range.
        every : float, str or None, default=None
            The step of a regular grid over the fitted time range, such as "1h".
        noise : bool, default=True
            Whether to add observation noise. If False, the values are the decoder's means.
        random_state : int, RandomState, Generator or None, default=None
            The seed of the samples. None uses the model's seed.
        masked : bool or None, default=None
            Whether to also sample which points are observed. It requires `MisGAN` or
            `model_times=True`. None means True for time series from such a model when `at` and
            `every` are unset, and False for tables and images.

        Returns
        -------
        SeriesSet
            `n` series with the fitted channels.
        """
        self._check_fitted()
        check_integer("n", n)
        schema, times = self.schema_, self._resolve_sample_times(at, every, masked)
        values_per_series = (
            float(self._get_mask_model().mean_counts.sum())
            if times is None
            else len(times) * len(schema.channels)
        )
        check_value_count(
            n * values_per_series,
            100,
            f"A sample of {n:,} series",
            "Reduce `n=` and sample in several calls.",
        )
        chunks = split_into_chunks(
            np.full(n, values_per_series + self.preprocessor_.series_overhead),
            NETWORK_VALUES_PER_CHUNK,
        )
        with use_torch_seed(seed := self._resolve_sampling_seed(random_state)):
            latents, rng = self.network_.sample_standard_normal(n), np.random.default_rng(seed)
            chunk_observations = [
                self._generate_observations(
                    latents[chunk], chunk.start, times, rng if noise else None
                )
                for chunk in chunks
            ]
        observations = concatenate_observations(chunk_observations)
        observations = observations.select_observations(
            (self.preprocessor_.is_observed & ~schema.is_event)[observations.channels]
        )
        buffers = assemble_series_buffers(observations, n, schema.is_event)[0]
        if schema.shape:  # A table row or an image has one step, even without observations.
            buffers["value_offsets"] = buffers["value_offsets"][buffers["step_offsets"]]
            buffers |= {"step_offsets": np.arange(n + 1), "times": np.zeros(n)}
        return SeriesSet(
            ids=np.arange(n),
            channels=schema.channels,
            **buffers,
            events=schema.events,
            time_unit=schema.time_unit,
            has_times=schema.has_times,
            has_ids=False,
            domain=schema.domain,
        )

    def _get_mask_model(self) -> MaskModel:
        assert self.network_.mask_model is not None  # checked by `_resolve_sample_times`
        return self.network_.mask_model

    def _resolve_sampling_seed(self, random_state: Seed) -> int:
        return self.seed_ if random_state is None else resolve_seed(random_state)

    def _resolve_sample_times(
        self, at: ArrayLike | None, every: float | str | None, masked: bool | None
    ) -> Array | None:
        """Return the times of all series, or None if the mask model is to sample them."""
        check_at_or_every(at, every, self.schema_.domain)
        can_sample_times = at is None and every is None and self.network_.mask_model is not None
        if masked and not can_sample_times:
            raise InputError(
                f"`masked=` is {masked!r}, which requires `at=` and `every=` to be unset, and a "
                "MisGAN or a model fitted with `model_times=` True."
            )
        if masked or (masked is None and can_sample_times and not self.schema_.shape):
            return None
        if at is not None:
            self.preprocessor_.warn_if_extrapolating(
                times := parse_query_times(at, self.schema_.time_unit)
            )
            return times
        if every is None and self.schema_.has_times:
            return np.unique(np.linspace(*self.preprocessor_.time_range, DEFAULT_SAMPLE_TIME_COUNT))
        start, end = np.array(self.preprocessor_.time_range)[:, None]
        return make_regular_times(
            start, end, 1 if every is None else every, self.schema_.time_unit
        )[1]

    def _generate_observations(
        self,
        latents: Tensor,
        series_offset: int,
        times: Array | None,
        rng: np.random.Generator | None,
    ) -> Observations:
        network, preprocessor = self.network_, self.preprocessor_
        grid = network.generate_grid(latents)
        if times is None:
            sampled_points = self._get_mask_model().sample_points(
                grid[:, preprocessor.n_channels :]
            )
            sampled_times = preprocessor.window.start + sampled_points.times.numpy() * np.ptp(
                preprocessor.time_range
            )
            points = QueryPoints(
                sampled_points.series.numpy(), sampled_times, sampled_points.channels.numpy()
            )
        else:
            points = QueryPoints.from_shared_times(
                len(latents), times, np.arange(preprocessor.n_channels)
            )
        values = (
            network.likelihood.compute_means(
                network.readout(grid, build_query_batch(preprocessor, points, len(latents)))
            )
            .double()
            .numpy()
        )
        if rng is not None:
            values += network.likelihood.sample_noise(rng, values, points.channels)
        unscaled_values = preprocessor.clip_to_limits(
            preprocessor.unscale_values(values, points.channels), points
        )
        return Observations(
            points.series + series_offset, points.times, points.channels, unscaled_values
        )

    @property
    def _latent_noise(self) -> Tensor:
        """Antithetic noise of shape (samples, 1, latents), shared by all series. Its mean is 0."""
        sample_count = N_TABLE_LATENT_SAMPLES if is_table(self.schema_.domain) else N_LATENT_SAMPLES
        half_noise = np.random.default_rng(self.seed_).normal(
            size=(sample_count // 2, 1, self.network_.n_latents)
        )
        return torch.tensor(np.concatenate([half_noise, -half_noise]), dtype=self._inference_dtype)

    def _predict_distribution(self, data: SeriesSet) -> LatentPredictiveDistribution:
        return LatentPredictiveDistribution(
            self.network_,
            self.preprocessor_,
            self._latent_noise,
            self.interval_scale_factors_,
            data,
            self.seed_,
        )

    def _finalize_fit(self, data: SeriesSet, training_data: TrainingData) -> None:
        is_validation = training_data.is_validation
        self.interval_scale_factors_ = np.ones(self.preprocessor_.n_channels)
        masked_data, targets = mask_for_calibration(
            data[is_validation] if is_validation.any() else data, self.seed_
        )
        self.interval_scale_factors_ = compute_interval_scale_factors(
            self._predict_distribution(masked_data), targets
        )

    def _compute_log_probabilities(self, batch: ObservationBatch) -> Tensor:
        log_probabilities: Tensor = self.network_.predict_log_proba(batch, self._latent_noise)
        return log_probabilities

    def _fit_classes(self, data: SeriesSet, y: Labels | None) -> Array:
        return np.full(len(data), UNLABELLED) if y is None else super()._fit_classes(data, y)
