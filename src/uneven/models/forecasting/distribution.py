"""The predictive distribution of `Forecaster`, conditioned on some series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from uneven.core.types import Array
from uneven.data.query_points import QueryPoints
from uneven.data.series import SeriesSet
from uneven.models.forecasting.calibration import ForecastCalibration
from uneven.models.forecasting.correction import ForecastCorrection, ForecastInput
from uneven.models.forecasting.pairs import ForecastPairs
from uneven.models.forecasting.state_space import BaseForecast, StateSpaceModel
from uneven.models.imputation.candidates import CandidateEstimates
from uneven.models.imputation.copula import GaussianCopula
from uneven.models.imputation.distribution import create_series_rng, iter_query_chunks
from uneven.models.imputation.one_hot import OneHotGroups
from uneven.nn.layers.observation_lookup import MAX_NEIGHBOR_GAP
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.preprocessing.skewness import SkewCorrectingScaler


def predict_moments(
    inputs: ForecastInput, correction: ForecastCorrection | None, pairs: ForecastPairs
) -> BaseForecast:
    """Return the scaled forecast of each of `pairs`, which may be in any order."""
    order = np.argsort(pairs.origins + pairs.series, kind="stable")
    pairs = pairs.select_pairs(order)
    forecast = inputs.state_space.predict_pairs(inputs.data, pairs, inputs.n_jobs)
    if correction is not None:
        forecast = correction.correct_forecast(inputs, pairs, forecast)
    # A channel that was constant in training keeps its last value.
    is_constant = ~inputs.preprocessor.is_modelled[pairs.channels]
    forecast.means[is_constant] = np.nan_to_num(forecast.last_values[is_constant])
    return forecast.select_pairs(np.argsort(order, kind="stable"))


def convert_to_gap_estimates(pairs: ForecastPairs, forecast: BaseForecast) -> CandidateEstimates:
    """Describe forecasts to the imputer's copula, as points in a gap that has no end."""
    elapsed = pairs.times - forecast.last_times
    return CandidateEstimates(
        pairs.series,
        pairs.times,
        pairs.channels,
        interpolated=forecast.last_values,
        network_estimates=forecast.means,
        error_scales=np.sqrt(forecast.variances),
        gap_before=np.nan_to_num(elapsed.clip(min=0), nan=MAX_NEIGHBOR_GAP),
        gap_after=np.full(len(elapsed), MAX_NEIGHBOR_GAP),
        n_earlier_observations=np.nan_to_num(forecast.last_times, nan=-np.inf),
    )


@dataclass(frozen=True)
class ForecastDistribution:
    preprocessor: Preprocessor
    scaler: SkewCorrectingScaler
    state_space: StateSpaceModel
    correction: ForecastCorrection | None
    calibration: ForecastCalibration
    copula: GaussianCopula
    data: SeriesSet  # without empty steps
    seed: int
    n_jobs: int | None

    def compute_quantiles(self, points: QueryPoints, normal_scores: Array) -> Array:
        pairs = ForecastPairs.from_query_points(self.data, points)
        return self.compute_summaries(pairs, self.predict_pairs(pairs), normal_scores)

    def draw_samples(self, points: QueryPoints, count: int, seed: int | None) -> Array:
        pairs = ForecastPairs.from_query_points(self.data, points)
        forecast = self.predict_pairs(pairs)
        estimates = convert_to_gap_estimates(pairs, forecast)
        normal_scores = np.empty((count, len(points.times)))
        for series, indices, _ in iter_query_chunks(
            self.data, points, self.data.counts, 0, "Drawing"
        ):
            rng = create_series_rng(series, self.seed if seed is None else seed)
            normal_scores[:, indices] = self.copula.sample_normal_scores(
                estimates.select_points(indices), count, rng
            )
        samples = self._compute_values(pairs, forecast, self._compute_errors(pairs, normal_scores))
        # One score selects a category, with the forecast probabilities.
        groups, means = (
            OneHotGroups.from_query_points(points, self),
            self._compute_values(pairs, forecast, 0),
        )
        rows = np.empty(len(groups.query_points.times), int)
        rows[groups.requested_indices] = np.arange(len(points.times))
        for indices in (rows[own] for own in groups.group_indices):
            bounds = means[indices].clip(min=1e-9).cumsum(1)
            choices = (ndtr(normal_scores[:, indices[:, :1]]) * bounds[:, -1:] > bounds).sum(2)
            samples[:, indices] = np.eye(indices.shape[1])[choices]
        return samples

    def predict_pairs(self, pairs: ForecastPairs) -> BaseForecast:
        return predict_moments(self._inputs, self.correction, pairs)

    def compute_summaries(
        self, pairs: ForecastPairs, forecast: BaseForecast, normal_scores: Array
    ) -> Array:
        """Return (scores, pairs): the mean for a score of 0, and else a quantile on its side."""
        errors, signs = (
            self._compute_errors(pairs, normal_scores[:, None]),
            np.sign(normal_scores)[:, None],
        )
        return self._compute_values(pairs, forecast, signs * (signs * errors).clip(min=0))

    def _compute_errors(self, pairs: ForecastPairs, normal_scores: Array) -> Array:
        horizons = pairs.compute_horizons(self.data)
        return self.calibration.compute_errors(horizons, pairs.channels, normal_scores)

    def _compute_values(
        self, pairs: ForecastPairs, forecast: BaseForecast, errors: Array | float
    ) -> Array:
        """Add standardized `errors`, and return values in the channels' units and limits."""
        channels, preprocessor = pairs.channels, self.preprocessor
        scaled = forecast.means + np.sqrt(forecast.variances) * errors
        values, last_values = (
            self.scaler.inverse_transform_values(column, channels, forecast.last_values)
            for column in (scaled, forecast.last_values)
        )
        limits = preprocessor.limits
        assert limits is not None
        lows, highs = (
            preprocessor.clip_to_bounds(bounds[channels], channels)
            for bounds in (limits.lows, limits.highs)
        )
        # A series whose last value is beyond a detected limit does not have that limit.
        is_fixed = limits.is_user_specified[channels]
        tolerance = 1e-9 * preprocessor.scaler.scales[channels]
        lows = np.where(last_values < lows - tolerance, -np.inf, lows)
        highs = np.where(last_values > highs + tolerance, np.inf, highs)
        return values.clip(
            np.where(is_fixed, limits.lows[channels], lows),
            np.where(is_fixed, limits.highs[channels], highs),
        )

    @cached_property
    def _inputs(self) -> ForecastInput:
        scaled = self.scaler.transform(self.data)
        return ForecastInput(scaled, self.preprocessor, self.state_space, self.n_jobs)
