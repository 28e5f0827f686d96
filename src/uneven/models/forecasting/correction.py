"""A learned correction of the state-space forecasts, kept where validation confirms it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from uneven.core.types import Array
from uneven.data.ragged import compute_offsets, gather_segments, get_segment_ids
from uneven.data.series import SeriesSet
from uneven.features.causal_statistics import STATISTIC_NAMES, CausalStatistics, PredictionPoints
from uneven.models.forecasting.pairs import ForecastPairs, sample_pairs
from uneven.models.forecasting.state_space import BaseForecast, StateSpaceModel
from uneven.nn.networks.forecasting import INPUT_NAMES, ForecastBatch, ForecastNetwork
from uneven.nn.objectives.forecasting import MAX_QUADRATIC_ERROR, ForecastObjective
from uneven.nn.training.trainer import train_objective, use_torch_seed
from uneven.nn.training.weights import convert_to_arrays, load_weights
from uneven.preprocessing.preprocessor import Preprocessor

NETWORK_WIDTH, PATIENCE = 64, 3
MAX_ORIGIN_COUNT, MAX_TRAINING_FEATURES, FEATURES_PER_CHUNK = 100_000, 70_000_000, 2_000_000
PAIRS_PER_CHUNK = 20_000
VALIDATION_ORIGIN_COUNT, VALIDATION_BLOCK_COUNT, SIGNIFICANCE_LEVEL = 8_000, 20, 0.02
MIN_SPREAD_GAIN = 0.02  # in log-likelihood for each pair
SHRINKAGE_PAIR_COUNT = 3_000  # A channel with this many weighs its own fit as the pooled one.
# These grow without bound along a series, so they describe only series of a common window.
_CUMULATIVE_COLUMNS = [STATISTIC_NAMES.index(name) for name in ("count", "change")]


class ForecastInput(NamedTuple):
    """Scaled series, with the fitted parts that describe their origins."""

    data: SeriesSet
    preprocessor: Preprocessor
    state_space: StateSpaceModel
    n_jobs: int | None


@dataclass(frozen=True)
class ForecastCorrection:
    causal_statistics: CausalStatistics
    horizon_range: tuple[float, float]  # in training
    uses_elapsed_time: bool
    channel_weights: Array  # the fraction of the network's shift that each channel takes
    context_size: int
    network_weights: dict[str, Array]

    @classmethod
    def fit(
        cls, inputs: ForecastInput, is_validation: Array, max_epochs: int, seed: int
    ) -> Self | None:
        """Return None unless the means or the spreads improve at the `is_validation` steps."""
        data, rng = inputs.data, np.random.default_rng(seed)
        origin_count = MAX_TRAINING_FEATURES // (len(data.channels) * len(INPUT_NAMES))
        parts = (
            sample_pairs(data, ~is_validation, min(origin_count, MAX_ORIGIN_COUNT), rng),
            sample_pairs(data, is_validation, min(origin_count // 8, VALIDATION_ORIGIN_COUNT), rng),
        )
        *columns, indices = map(np.concatenate, zip(*((*p, i) for p, i in parts), strict=True))
        rows = np.argsort(columns[1], kind="stable")
        rows = rows[inputs.preprocessor.is_modelled[columns[3][rows]]]
        pairs, targets = ForecastPairs(*columns).select_pairs(rows), data.values[indices[rows]]
        del parts, columns
        is_held_out = is_validation[pairs.origins]
        if is_held_out.all() or len(np.unique(pairs.origins[is_held_out])) < VALIDATION_BLOCK_COUNT:
            return None
        base = inputs.state_space.predict_pairs(data, pairs, inputs.n_jobs)
        errors = (targets - base.means) / np.sqrt(base.variances)
        units = _compute_loss_units(pairs.channels, targets - base.means, base.variances)
        shortest, longest = np.quantile(pairs.compute_horizons(data), [0.02, 0.999]).tolist()
        correction = cls(
            CausalStatistics.fit(data),
            (shortest, max(longest, 2 * shortest)),
            bool(is_validation[data.step_offsets[:-1]].any()),
            np.ones(len(data.channels)),
            inputs.preprocessor.static_encoder.feature_count + 1,
            {},
        )
        network = correction._train_network(
            inputs, pairs, base, (errors, units), is_validation, max_epochs, seed
        )
        correction = replace(correction, network_weights=convert_to_arrays(network.state_dict()))
        pairs, base = pairs.select_pairs(is_held_out), base.select_pairs(is_held_out)
        (shifts, stds), errors = (
            correction._predict_shifts(inputs, pairs, base),
            errors[is_held_out],
        )
        own_units = units[is_held_out]
        weights = _fit_channel_weights(
            pairs, shifts * own_units, errors * own_units, len(data.channels)
        )
        if weights.any() or _is_spread_improved(pairs.channels, np.abs(errors), stds):
            return replace(correction, channel_weights=weights)
        return None

    def correct_forecast(
        self, inputs: ForecastInput, pairs: ForecastPairs, base: BaseForecast
    ) -> BaseForecast:
        """Correct the `pairs` that have a known step. They are sorted by series and origin."""
        horizons = pairs.compute_horizons(inputs.data)
        rows = np.isfinite(horizons)
        shifts, stds = self._predict_shifts(
            inputs, pairs.select_pairs(rows), base.select_pairs(rows)
        )
        # The shift fades beyond the horizons of training.
        fading = self.horizon_range[1] / horizons[rows].clip(min=self.horizon_range[1])
        means, variances = base.means.copy(), base.variances.copy()
        weights = self.channel_weights[pairs.channels[rows]] * fading
        means[rows] += weights * shifts * np.sqrt(variances[rows])
        variances[rows] *= stds**2
        return base._replace(means=means, variances=variances)

    def _build_network(self) -> ForecastNetwork:
        return ForecastNetwork(len(self.channel_weights), self.context_size, NETWORK_WIDTH)

    @cached_property
    def _network(self) -> ForecastNetwork:
        """In float64, because the rounding of float32 would depend on the batch size."""
        with use_torch_seed(0):
            network = self._build_network()
        load_weights(network, self.network_weights, "network")
        return network.double().eval().requires_grad_(False)

    def _train_network(
        self,
        inputs: ForecastInput,
        pairs: ForecastPairs,
        base: BaseForecast,
        targets: tuple[Array, Array],
        is_validation: Array,
        max_epochs: int,
        seed: int,
    ) -> ForecastNetwork:
        origins, counts = np.unique(pairs.origins, return_counts=True)
        shape = len(origins), len(self.channel_weights), len(INPUT_NAMES)
        statistics = np.empty(shape, np.float32)
        context = np.empty((len(origins), self.context_size), np.float32)
        for chunk, *features in self._iter_origin_features(inputs, origins):
            statistics[chunk], context[chunk] = features
        table = np.stack(
            [*self._get_pair_columns(inputs.data, pairs, base), *targets], 1, dtype=np.float32
        )
        offsets = compute_offsets(counts)

        def build_batch(indices: Array) -> tuple[ForecastBatch, Tensor, Tensor]:
            rows, batch_offsets = gather_segments(offsets, indices)
            keys = get_segment_ids(batch_offsets), pairs.channels[rows].astype(int)
            arrays = statistics[indices], context[indices], *keys, *table[rows].T.copy()
            *fields, errors, units = map(torch.from_numpy, arrays)
            return ForecastBatch(*fields), errors, units

        with use_torch_seed(seed):
            network = self._build_network()
            network.fit_input_scales(torch.from_numpy(statistics[:: 1 + len(origins) // 5_000]))
            objective = ForecastObjective(network, build_batch, is_validation[origins])
            train_objective(objective, max_epochs, PATIENCE)
        return network

    def _predict_shifts(
        self, inputs: ForecastInput, pairs: ForecastPairs, base: BaseForecast
    ) -> Array:
        """Return (2, pairs): the outputs of the network."""
        origins, inverse = np.unique(pairs.origins, return_inverse=True)
        columns = self._get_pair_columns(inputs.data, pairs, base)
        outputs = np.empty((2, len(inverse)))
        for chunk, statistics, context in self._iter_origin_features(inputs, origins):
            first, last = inverse.searchsorted([chunk.start, chunk.stop])
            for start in range(first, last, PAIRS_PER_CHUNK):
                rows = slice(start, min(last, start + PAIRS_PER_CHUNK))
                indices = inverse[rows] - chunk.start
                used = slice(indices[0], indices[-1] + 1)
                keys = indices - indices[0], pairs.channels[rows].astype(int)
                features = statistics[used], context[used], *keys
                arrays = *features, *(column[rows] for column in columns)
                outputs[:, rows] = torch.stack(
                    self._network(ForecastBatch(*map(torch.tensor, arrays)))
                ).numpy()
        return outputs

    def _get_pair_columns(
        self, data: SeriesSet, pairs: ForecastPairs, base: BaseForecast
    ) -> tuple[Array, Array, Array]:
        """Return the last three fields of `ForecastBatch`."""
        horizons = np.log(pairs.compute_horizons(data).clip(*self.horizon_range))
        shortest, longest = np.log(self.horizon_range)
        return (horizons - shortest) / (longest - shortest), base.means, np.sqrt(base.variances)

    def _iter_origin_features(
        self, inputs: ForecastInput, origins: Array
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Yield the first two fields of `ForecastBatch`, for slices of the sorted `origins`."""
        data, preprocessor, state_space, n_jobs = inputs
        count, series = len(data.channels), data.step_offsets.searchsorted(origins, "right") - 1
        points = PredictionPoints(series, data.times[origins])
        channels = np.tile(np.arange(count), len(origins))
        dense = ForecastPairs(
            series.repeat(count), origins.repeat(count), points.times.repeat(count), channels
        )
        means, variances, *_ = state_space.predict_pairs(data, dense, n_jobs)
        filtered = np.stack([means, np.log(variances) / 2], 1).reshape(len(origins), count, 2)
        del channels, dense, means, variances, _
        static, window = preprocessor.static_encoder.build_timeline(data), preprocessor.window
        elapsed = (4 * (points.times - window.start) / window.length - 2).clip(-2, 2)
        chunk_size = max(1, FEATURES_PER_CHUNK // (count * len(INPUT_NAMES)))
        for chunk, table in self.causal_statistics.iter_chunks(data, points, chunk_size):
            table[..., _CUMULATIVE_COLUMNS] *= self.uses_elapsed_time
            known_static = static.get_known_values(*points.select_points(chunk))
            context = np.column_stack([known_static, elapsed[chunk] * self.uses_elapsed_time])
            yield chunk, np.concatenate([table, filtered[chunk]], 2), context


def _compute_loss_units(channels: Array, errors: Array, variances: Array) -> Array:
    """Return the factor from each standardized error to the unit in which the loss counts it.

    That unit lies between the channel's typical error and the pooled one, so that a channel that
    is easy to forecast is not neglected.
    """
    squares = np.minimum(errors**2, 25)
    mean_squares = np.bincount(channels, squares)[channels] / np.bincount(channels)[channels]
    units: Array = np.sqrt(variances / (np.sqrt(mean_squares * squares.mean()) + 1e-30))
    return units


def _is_gain_significant(gains: Array, min_gain: float = 0) -> bool:
    """Neighboring pairs are correlated, so the test counts blocks of them."""
    means = np.array([block.mean() for block in np.array_split(gains, VALIDATION_BLOCK_COUNT)])
    margin = stats.t.isf(SIGNIFICANCE_LEVEL, len(means) - 1) * stats.sem(means)
    return bool(means.mean() > max(margin, min_gain))


def _is_spread_improved(channels: Array, magnitudes: Array, stds: Array) -> bool:
    """Compare Laplace likelihoods, after each channel's constant factor, which calibration fits."""

    def compute_losses(scales: Array) -> Array:
        ratios = magnitudes / scales + 1e-12
        factors = np.bincount(channels, ratios)[channels] / np.bincount(channels)[channels]
        losses: Array = ratios / factors + np.log(scales * factors)
        return losses

    return _is_gain_significant(
        compute_losses(np.ones(len(stds))) - compute_losses(stds), MIN_SPREAD_GAIN
    )


def _fit_channel_weights(
    pairs: ForecastPairs, shifts: Array, errors: Array, channel_count: int
) -> Array:
    """Regress held-out `errors` on `shifts`; return zeros if the gain may be due to chance."""
    errors = errors.clip(-2 * MAX_QUADRATIC_ERROR, 2 * MAX_QUADRATIC_ERROR)
    if not _is_gain_significant(errors**2 - (errors - shifts) ** 2):
        return np.zeros(channel_count)
    products, squares = (
        np.bincount(pairs.channels, terms, channel_count) + SHRINKAGE_PAIR_COUNT * terms.mean()
        for terms in (shifts * errors, shifts**2)
    )
    weights: Array = (products / squares).clip(0, 1)
    return weights
