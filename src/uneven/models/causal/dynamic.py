"""The base of the models that predict a label at any time of a series."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from uneven.core.notices import deduplicate_warnings
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Labels
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import validate_sample_weight
from uneven.data.outcome_times import TIME_TOLERANCE, compute_observed_bounds, remove_later_steps
from uneven.data.query_points import check_at_or_every, make_regular_times
from uneven.data.series import SeriesLike, SeriesSet, build_point_columns, to_polars_column
from uneven.data.time_units import compute_bin_indices, get_conversion_factor, parse_bin_width
from uneven.features.causal_statistics import PredictionPoints, compute_typical_gap
from uneven.io.query_table import QuerySource, collect_steps, resolve_query_points
from uneven.models.causal.ensemble import CausalEnsemble
from uneven.models.fit_record import Validation
from uneven.models.supervised.recalibration import ScoreAdjustment
from uneven.tasks.base import Targets
from uneven.tasks.losses import INVERSE_LINKS
from uneven.tasks.timed.dynamic import DynamicTask, pool_targets

MIN_TRAINING_POINTS, MAX_TRAINING_POINTS = 20_000, 150_000
MAX_TRAINING_FEATURES = 110_000_000
EFFECTIVE_POINTS_PER_SERIES = 4  # The weights count this many independent outcomes.
MAX_VALIDATION_POINTS = 500_000


class TrainingSample(NamedTuple):
    features: Array
    targets: Targets
    sampling_rates: Array  # each point's relative probability of being in the sample
    folds: Array
    series_count: int


class DynamicModel(CausalEnsemble):
    """A subclass fits and predicts the points' targets; this class finds the points."""

    task_: DynamicTask

    def _create_task(self, data: SeriesSet, y: Labels | None) -> DynamicTask:
        raise NotImplementedError

    def _fit_sample(self, sample: TrainingSample, seed: int) -> Array:
        """Fit the learners, and return the point task's out-of-fold predictions."""
        features, targets, sampling_rates, folds, _ = sample
        parameters = _choose_tree_parameters(features.shape, targets)
        weights = targets.weights / sampling_rates[:, None]
        scores = self._fit_scores(features, targets, folds, seed, parameters, weights)
        predictions = INVERSE_LINKS[self.task_.loss](scores)
        self._fit_decision_rule(predictions, targets._replace(weights=weights))
        return predictions

    def _recalibrate_points(
        self, predict_scores: Callable[[], Array], targets: Targets, series_count: int
    ) -> None:
        """Adjust to the points' `targets`, whose weights count independent outcomes."""
        loss, scores = self.task_.loss, predict_scores()
        adjustment = ScoreAdjustment.fit(scores, loss, targets)
        self.stacking_model_ = adjustment.adjust_stacking_model(self.stacking_model_, loss)
        self._fit_decision_rule(INVERSE_LINKS[loss](adjustment.transform(scores)), targets)

    def _predict_columns(self, data: SeriesSet, series: Array, times: Array) -> Array:
        """Return the point task's predictions at (series, time) pairs, in any order."""
        raise NotImplementedError

    @deduplicate_warnings()
    def predict_over_time(
        self, X: SeriesLike, at: QuerySource | None = None, every: float | str | None = None
    ) -> pl.DataFrame:
        """Predict at many times of each series, each from the observations up to it alone.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series.
        at : sequence of float or str, or table, default=None
            Times for all series, or a table with the columns id and time. By default each
            series' own times.
        every : float or str, default=None
            The step of a grid, such as "1h", from each series' first observation to its last,
            both rounded up.

        Returns
        -------
        polars.DataFrame
            The columns id, time and prediction; then p_<class> for each class, or lower and upper
            of a 90% interval; and timestamp, if the series were read from dates.
        """
        self._check_fitted()
        data = convert_to_series_set(X)
        check_at_or_every(at, every, data.domain)
        if at is not None:
            series, times, _ = resolve_query_points(at, data, ("",), np.zeros(1, int))
        else:
            series, times = collect_steps(data) if every is None else _make_grid(data, every)
        return self._build_frame(data, series, times)

    def _build_frame(self, data: SeriesSet, series: Array, times: Array) -> pl.DataFrame:
        columns = self.task_.to_columns(self._predict_columns(data, series, times))
        keys, timestamps = build_point_columns(data, series, times)
        named = {name: to_polars_column(name, column) for name, column in columns.items()}
        return pl.DataFrame(keys | named | timestamps)

    def _get_last_points(self, X: SeriesLike) -> tuple[SeriesSet, Array, Array]:
        """Return the series, their indices, and each one's last time; 0 if it has none."""
        data = convert_to_series_set(X)
        return data, np.arange(len(data)), np.nan_to_num(compute_observed_bounds(data)[1])

    def _get_scored_points(
        self, X: SeriesLike, y: Labels, sample_weight: ArrayLike | None
    ) -> tuple[Array, Array, Array]:
        """Return the targets, the predictions and the weights of all labelled points."""
        self._check_fitted()
        data = convert_to_series_set(X)
        points, targets = self.task_.label_points(y, data)
        weights = validate_sample_weight(sample_weight, data)
        weights = points.weights * (1 if weights is None else weights[points.series])
        return targets.values, self._predict_columns(data, points.series, points.times), weights

    def _compute_outputs(self, raw: SeriesSet, series: Array, times: Array) -> Array:
        """Return `_predict_points` at pairs in any order, whose times are in the unit of `raw`."""
        self._check_fitted()
        end_times = np.full(len(raw), -np.inf)
        np.maximum.at(end_times, series, times + TIME_TOLERANCE * np.abs(times))
        queried, series = np.unique(series, return_inverse=True)
        known = remove_later_steps(raw, end_times)[queried]
        data = self._validate_input(
            self._check_shifts(known, checks_duration=False), "is predicted without them"
        )
        order = np.lexsort((times, series))
        factor = get_conversion_factor(raw.time_unit, data.time_unit)
        self.preprocessor_.warn_if_extrapolating(factor * times)
        outputs = self._predict_points(data, PredictionPoints(series[order], factor * times[order]))
        outputs[order] = outputs.copy()
        return outputs

    def _encode_training_targets(self, data: SeriesSet, y: Labels | None) -> Targets:
        """For `within`, also label times between the steps, at which a grid would predict."""
        rng = np.random.default_rng(resolve_seed(self.random_state))
        factor = get_conversion_factor(self.task_.time_unit, data.time_unit)
        longest_gap = 2 * max(factor * (self.task_.within or 0), compute_typical_gap(data))
        return self.task_.encode_targets(y, data, longest_gap * rng.random(len(data.times)))

    def _select_training_observations(self, data: SeriesSet, targets: Targets) -> SeriesSet:
        last_times = [rows[-1, 0] if len(rows) else np.inf for rows in targets.values[:, 0]]
        return remove_later_steps(data, last_times + TIME_TOLERANCE * np.abs(last_times))

    def _fit_points(self, data: SeriesSet, targets: Targets, folds: Array, seed: int) -> None:
        series, times, pooled = pool_targets(targets)
        budget = np.clip(
            MAX_TRAINING_FEATURES / self._count_features(), MIN_TRAINING_POINTS, MAX_TRAINING_POINTS
        )
        classes = pooled.values.argmax(axis=1)
        probabilities = _compute_sampling_rates(np.bincount(classes), budget)[classes]
        rows = np.flatnonzero(np.random.default_rng(seed).random(len(times)) < probabilities)
        features = self._fit_features(data, PredictionPoints(series[rows], times[rows]))
        sampled = _discount_points(pooled.select_rows(rows), len(data))
        rates = probabilities[rows] / probabilities.max()
        predictions = self._fit_sample(
            TrainingSample(features, sampled, rates, folds[series[rows]], len(data)), seed
        )
        multiplicities = pooled.weights[rows, 0] / rates
        metrics = self._score_sample(sampled.values, predictions, multiplicities, seed)
        self.validation_ = Validation.from_metrics(metrics, len(data))

    def _score_sample(
        self, values: Array, predictions: Array, multiplicities: Array, seed: int
    ) -> dict[str, float]:
        """Repeat each point about `multiplicities` times, because the metrics are unweighted."""
        counts = multiplicities * min(1, MAX_VALIDATION_POINTS / multiplicities.sum())
        counts = (counts + np.random.default_rng([seed, 1]).random(len(counts))).astype(int)
        if not len(rows := np.arange(len(counts)).repeat(counts)):
            return {}
        targets = Targets(values[rows], np.ones(values[rows].shape))
        metrics = self.task_.point_task.compute_metrics(targets, predictions[rows])
        # Where outcomes are rare, the most probable class is always the same.
        return {name: value for name, value in metrics.items() if not name.endswith("accuracy")}

    def _recalibrate_parts(self, data: SeriesSet, targets: Targets) -> None:
        series, times, pooled = pool_targets(targets)
        predict_scores = partial(self._compute_outputs, data, series, times)
        self._recalibrate_points(predict_scores, _discount_points(pooled, len(data)), len(data))


def _discount_points(targets: Targets, series_count: int) -> Targets:
    """Scale the weights down, because the points of a series are not independent."""
    factor = min(1, EFFECTIVE_POINTS_PER_SERIES * series_count / len(targets.values))
    return targets._replace(weights=targets.weights * factor)


def _choose_tree_parameters(shape: tuple[int, ...], targets: Targets) -> dict[str, object]:
    """Return strong regularization, because neighbouring points of a series are nearly equal."""
    point_count, feature_count = shape
    return {
        "learning_rate": 0.06,
        "early_stopping_round": 40,
        "early_stopping_min_delta": 1e-4,
        "min_data_in_leaf": int(np.clip(point_count / 250, 5, 400)),
        "lambda_l2": float(targets.weights.mean() * np.clip(point_count / 600, 5, 200)),
        "feature_fraction": min(0.5, 1.6 / feature_count**0.5),
        "max_bin": 63,
    }


def _compute_sampling_rates(counts: Array, budget: float) -> Array:
    """Return the fraction to keep of each class: the largest are cut to fit `budget`."""
    ascending = np.sort(counts)
    limits = (budget - ascending.cumsum() + ascending) / np.arange(len(counts), 0, -1)
    rates: Array = (limits.max() / counts.clip(min=1)).clip(max=1)
    return rates


def _make_grid(data: SeriesSet, every: float | str) -> tuple[Array, Array]:
    step, observed = parse_bin_width(data.time_unit, every), np.flatnonzero(data.counts)
    bounds = (
        -compute_bin_indices(-np.array(compute_observed_bounds(data))[:, observed], step) * step
    )
    indices, times = make_regular_times(bounds[0], bounds[1], step, data.time_unit)
    return observed[indices], times
