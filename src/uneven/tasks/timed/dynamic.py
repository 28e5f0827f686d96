"""The task of predicting a class or a number at every time of each series."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from uneven.core.exceptions import InputError, check_positive
from uneven.core.types import Array, Label, Labels
from uneven.data.labels import UNLABELLED, create_ragged_array, has_numeric_targets
from uneven.data.outcome_times import TimeLike, round_time, validate_survival_labels
from uneven.data.series import SeriesSet
from uneven.data.time_units import get_conversion_factor, parse_duration
from uneven.tasks.base import Estimator, EvaluationOptions, Targets
from uneven.tasks.charts import Chart, Curve
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.losses import Loss
from uneven.tasks.metrics import compute_ranking_scores
from uneven.tasks.regression import RegressionTask
from uneven.tasks.thresholds import AlertOutcomes, Threshold, score_alerts
from uneven.tasks.timed.alerts import compute_episode_metrics
from uneven.tasks.timed.point_labels import (
    NO_EVENT_NAME,
    PointLabels,
    collect_dynamic_labels,
    create_placeholder_series,
    label_upcoming_events,
)

PERIOD_COUNT, CHART_PERIOD_COUNT, MIN_POINTS_PER_PERIOD = 3, 8, 50
MAX_SCORED_CLASSES = 8  # that have their own metrics, besides the commonest
# Where outcomes are rare, the most probable class is always the same.
_OMITTED_METRICS = ("accuracy", "balanced_accuracy")


class ScoredPoints(NamedTuple):
    times: Array
    targets: Targets
    predictions: Array
    series: Array


@dataclass(frozen=True)
class DynamicTask:
    """Applies `point_task` to the labelled times of all series, pooled.

    A row of targets holds one array, with a row for each point: its time, its weight, the time of
    the series' event or NaN, and the point task's targets. A row of predictions holds one array of
    the point task's predictions.
    """

    point_task: ClassificationTask | RegressionTask
    time_unit: str | None
    within: float | None = None  # the period in which an event is predicted
    period_edges: tuple[float, ...] = ()  # the times between the periods that are scored apart

    @classmethod
    def fit_classes(
        cls,
        y: Labels | None,
        data: SeriesSet,
        within: TimeLike | None = None,
        positive: Label | None = None,
    ) -> Self:
        period = None if within is None else parse_duration(data.time_unit, within, "within")
        if period is not None:
            check_positive("within", period)
        points = (
            collect_dynamic_labels(y, data)
            if period is None
            else label_upcoming_events(y, data, period)
        )
        if period is not None and len(classes := np.unique(points.labels)) < 2:
            raise InputError(
                f"An event follows {'every' if len(classes) and points.labels.all() else 'no'} "
                f"observation within {period:g}; expected both outcomes. Change `within=`."
            )
        if has_numeric_targets(
            points.labels, placeholder := create_placeholder_series(points.labels, data)
        ):
            raise InputError(
                "The labels look continuous; expected classes. Use DynamicRegressor or, if they "
                "are classes, set `label_type=` to 'class'."
            )
        task = ClassificationTask.fit(points.labels, placeholder)
        if positive is None and period is not None and len(task.classes) == 2:
            positive = next(
                label for label in task.classes.tolist() if label not in (0, NO_EVENT_NAME)
            )
        return cls(replace(task, positive=positive), data.time_unit, period)

    @classmethod
    def fit_numbers(cls, y: Labels | None, data: SeriesSet) -> Self:
        labels = collect_dynamic_labels(y, data).labels
        return cls(
            RegressionTask.fit(labels, create_placeholder_series(labels, data)), data.time_unit
        )

    @property
    def name(self) -> str:
        return f"dynamic-{self.point_task.name}"

    @property
    def loss(self) -> Loss:
        return self.point_task.loss

    @property
    def threshold(self) -> Threshold | None:
        return self.point_task.threshold

    def replace_threshold(self, threshold: Threshold | None) -> Self:
        return replace(self, point_task=self.point_task.replace_threshold(threshold))

    def get_alert_outcomes(self, targets: Targets, predictions: Array) -> dict[str, AlertOutcomes]:
        _, pooled, columns, series = _pool_points(targets, predictions)
        return {
            name: outcomes._replace(series=series)
            for name, outcomes in self.point_task.get_alert_outcomes(pooled, columns).items()
        }

    def compute_alert_metrics(
        self, targets: Targets, predictions: Array, threshold: Threshold
    ) -> dict[str, float]:
        return self._score_alerts(targets, _pool_points(targets, predictions), threshold)

    def _score_alerts(
        self, targets: Targets, points: ScoredPoints, threshold: Threshold
    ) -> dict[str, float]:
        assert not isinstance(threshold, tuple)
        times, pooled, columns, series = points
        event_times = np.array([rows[0, 2] for rows in targets.values[:, 0] if len(rows)])
        series = np.cumsum(targets.is_labelled)[series] - 1
        metrics: dict[str, float] = {}
        for outcomes in self.point_task.get_alert_outcomes(pooled, columns).values():
            metrics = score_alerts(outcomes, threshold) | compute_episode_metrics(
                outcomes._replace(series=series), times, event_times, threshold, self.time_unit
            )
        return metrics

    def label_points(
        self, y: Labels | None, data: SeriesSet, filler_gaps: Array | None = None
    ) -> tuple[PointLabels, Targets]:
        """Return the labelled points, and the point task's targets."""
        if self.within is None:
            points = collect_dynamic_labels(y, data)
        else:
            within = self.within * get_conversion_factor(self.time_unit, data.time_unit)
            points = label_upcoming_events(y, data, within, filler_gaps)
        if not len(points.labels):
            raise InputError("No series has a label at any time; expected at least one.")
        placeholder = create_placeholder_series(points.labels, data)
        values, weights = self.point_task.encode_targets(points.labels, placeholder)
        targets = Targets(values, weights * points.weights[:, None])
        return points.select_points(targets.is_labelled), targets.select_rows(targets.is_labelled)

    def encode_targets(
        self, y: Labels | None, data: SeriesSet, filler_gaps: Array | None = None
    ) -> Targets:
        """With `filler_gaps`, the targets are for training; without, for scoring."""
        points, targets = self.label_points(y, data, filler_gaps)
        weights = points.weights
        if filler_gaps is None:  # The metrics are unweighted, so a weight becomes a probability.
            weights = np.random.default_rng(0).random(len(weights)) < weights
        event_times = np.full(len(data), np.nan)
        if self.within is not None:
            durations, _, has_event = validate_survival_labels(y, data)
            event_times[has_event] = durations[has_event]
        rows = np.column_stack([points.times, weights, event_times[points.series], targets.values])
        counts = np.bincount(points.series, minlength=len(data))
        values = create_ragged_array(np.split(rows, counts.cumsum()[:-1]))
        return Targets(values[:, None], (counts > 0)[:, None])

    def get_strata(self, targets: Targets) -> Array:
        """Return the rarest class that each series ever has, or a quantile bin of its mean."""
        parts = [rows[:, 3:] for rows in targets.values[targets.is_labelled, 0]]
        strata = np.full(len(targets.values), UNLABELLED)
        if isinstance(task := self.point_task, ClassificationTask):
            bins = [(rows.any(axis=0) / task.prior).argmax() for rows in parts]
        else:
            means = np.array([rows.mean(axis=0) for rows in parts])
            bins = list(task.get_strata(Targets(means, np.ones(means.shape))))
        strata[targets.is_labelled] = bins
        return strata

    def compute_baseline(self, targets: Targets) -> Array:
        return create_ragged_array([self.point_task.compute_baseline(pool_targets(targets)[2])])

    def collect_predictions(self, model: Estimator, data: SeriesSet) -> Array:
        """Predict at the times of `data.labels`."""
        if not hasattr(model, "_predict_columns"):
            raise InputError(
                f"The labels change in time, which {type(model).__name__} does not predict. Use "
                "DynamicClassifier or DynamicRegressor."
            )
        points = self.label_points(data.labels, data)[0]
        columns = model._predict_columns(data, points.series, points.times)
        if isinstance(self.point_task, ClassificationTask):  # A fold may lack a rare class.
            columns = columns @ (model.classes_[:, None] == self.point_task.classes)
        bounds = points.series.searchsorted(np.arange(1, len(data)))
        return create_ragged_array(np.split(columns, bounds))[:, None]

    def compute_metrics(self, targets: Targets, predictions: Array) -> dict[str, float]:
        times, pooled, columns, _ = points = _pool_points(targets, predictions)
        metrics = self.point_task.replace_threshold(None).compute_metrics(pooled, columns)
        metrics = {name: value for name, value in metrics.items() if name not in _OMITTED_METRICS}
        if isinstance(task := self.point_task, ClassificationTask) and len(task.classes) > 2:
            for index in np.sort(np.argsort(-task.prior)[1:][:MAX_SCORED_CLASSES]):
                keys = f"auroc/{task.classes[index]}", f"auprc/{task.classes[index]}"
                rankings = compute_ranking_scores(pooled.values[:, index] > 0, columns[:, index])
                metrics |= zip(keys, rankings, strict=True)
        if self.period_edges:
            scores = self._score_periods(times, pooled, columns, self.period_edges)
            edges = [f"{edge:.10g}" for edge in self.period_edges]
            names = [f"until_{edges[0]}", *map("_to_".join, pairwise(edges)), f"after_{edges[-1]}"]
            for name, score in zip(names, scores, strict=True):
                metrics[f"{self._main_metric}_{name}"] = score
        if self.threshold is not None:
            metrics |= self._score_alerts(targets, points, self.threshold)
        return metrics

    def compute_pooled_metrics(
        self, targets: Targets, predictions: Array
    ) -> dict[str, tuple[float, float]]:
        return self.point_task.compute_pooled_metrics(*_pool_points(targets, predictions)[1:3])

    def count_effective_samples(self, targets: Targets, groups: Array) -> dict[str, float]:
        series, _, pooled = pool_targets(targets)
        counts = self.point_task.count_effective_samples(pooled, groups[series])
        return counts | {"events_caught": counts.get("sensitivity", 1)}

    def build_charts(self, targets: Targets, predictions: Array) -> list[Chart]:
        """Return the point task's charts, and its main metric by time."""
        times, pooled, columns, _ = _pool_points(targets, predictions)
        edges = _choose_period_edges(times, CHART_PERIOD_COUNT)
        scores = np.array(self._score_periods(times, pooled, columns, edges))
        periods = np.searchsorted(edges, times)
        centers = np.bincount(periods, times) / np.bincount(periods).clip(min=1)
        charts, name = self.point_task.build_charts(pooled, columns), self._main_metric.upper()
        if (is_defined := ~np.isnan(scores)).sum() > 1:
            time_label = "Time since the start" + (f" ({self.time_unit})" if self.time_unit else "")
            curve = Curve("", centers[is_defined], scores[is_defined])
            y_range = (0, 1 if name == "AUROC" else float(np.nanmax(scores)) or 1)
            charts.append(Chart(f"{name} by time", time_label, name, [curve], y_range=y_range))
        return charts

    def to_columns(self, predictions: Array) -> dict[str, Array]:
        """`predictions` are the point task's."""
        return self.point_task.to_columns(predictions)

    def configure_evaluation(self, y: Labels, data: SeriesSet, options: EvaluationOptions) -> Self:
        options.check_applicable(self.name, *["positive", "threshold"] * (self.loss == "softmax"))
        task = self.point_task
        if isinstance(task, ClassificationTask):
            task.check_threshold_goal(options.threshold)
            task = task if options.positive is None else task.replace_positive(options.positive)
        factor = get_conversion_factor(self.time_unit, data.time_unit)
        return replace(
            self,
            point_task=task,
            time_unit=data.time_unit,
            within=self.within and self.within * factor,
            period_edges=_choose_period_edges(self.label_points(y, data)[0].times, PERIOD_COUNT),
        )

    def configure_prediction(self, options: EvaluationOptions) -> Self:
        options.check_applicable(self.name)
        return self

    def describe_targets(self) -> dict[str, object]:
        facts = self.point_task.describe_targets() | {
            "within": self.within,
            "time_unit": self.time_unit,
        }
        return {name: value for name, value in facts.items() if value is not None}

    @property
    def _main_metric(self) -> str:
        return "auroc" if self.loss == "softmax" else "rmse"

    def _score_periods(
        self, times: Array, targets: Targets, columns: Array, edges: tuple[float, ...]
    ) -> list[float]:
        periods = np.searchsorted(edges, times)
        return [
            self.point_task.compute_metrics(targets.select_rows(rows), columns[rows])[
                self._main_metric
            ]
            if len(rows := np.flatnonzero(periods == period))
            else np.nan
            for period in range(len(edges) + 1)
        ]


def pool_targets(targets: Targets) -> tuple[Array, Array, Targets]:
    """Return the series, the time and the point task's targets of every point."""
    series = np.arange(len(targets.values)).repeat(list(map(len, targets.values[:, 0])))
    rows = np.concatenate(targets.values[:, 0].tolist())
    weights = rows[:, 1:2] * targets.weights[series]
    return series, rows[:, 0], Targets(rows[:, 3:], np.broadcast_to(weights, rows[:, 3:].shape))


def _pool_points(targets: Targets, predictions: Array) -> ScoredPoints:
    series, times, pooled = pool_targets(targets)
    is_constant = predictions[0, 0].ndim == 1  # A baseline has one prediction for each series.
    parts = predictions[:, 0].tolist()
    columns = np.array(parts)[series] if is_constant else np.concatenate(parts)
    if (is_known := pooled.weights[:, 0] == 1).all():
        return ScoredPoints(times, pooled, columns, series)
    return ScoredPoints(
        times[is_known], pooled.select_rows(is_known), columns[is_known], series[is_known]
    )


def _choose_period_edges(times: Array, max_count: int) -> tuple[float, ...]:
    """Return rounded quantiles of `times`, each of which some time exceeds."""
    count = min(max_count, len(times) // MIN_POINTS_PER_PERIOD)
    quantiles = np.quantile(times, np.arange(1, count) / max(count, 1))
    resolution = float(np.ptp(np.quantile(times, [0.1, 0.9]))) / max_count / 4
    edges = np.unique([round_time(quantile, resolution) for quantile in quantiles])
    return tuple(edges[edges < times.max()].tolist())
