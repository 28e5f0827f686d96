"""The `Task` protocol: everything that depends on what kind of target a model predicts."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.types import Array, Label, Labels
from uneven.data.series import SeriesSet
from uneven.tasks.charts import Chart
from uneven.tasks.losses import Loss
from uneven.tasks.thresholds import AlertOutcomes, Threshold, ThresholdGoal, resolve_threshold

type Estimator = Any  # any scikit-learn estimator or pipeline, which is untyped


class Targets(NamedTuple):
    values: Array  # (n_samples, n_outputs)
    weights: Array  # the same shape; 0 where unlabelled, and 1 on average elsewhere

    @property
    def is_labelled(self) -> Array:
        mask: Array = self.weights.any(axis=1, keepdims=True).ravel()
        return mask

    def select_rows(self, rows: Array) -> Self:
        return self._replace(values=self.values[rows], weights=self.weights[rows])

    def select_outputs(self, outputs: Array | list[int]) -> Self:
        return self._replace(values=self.values[:, outputs], weights=self.weights[:, outputs])

    def reweight_rows(self, row_weights: Array | None) -> Self:
        """Multiply the weights by `row_weights`, scaled to a mean of 1 over the rows it keeps."""
        if row_weights is None:
            return self
        if not len(kept_weights := row_weights[self.is_labelled & (row_weights > 0)]):
            raise InputError("Every labelled series has zero weight; expected a positive one.")
        return self._replace(weights=self.weights * (row_weights / kept_weights.mean())[:, None])


class EvaluationOptions(NamedTuple):
    """The keywords of `evaluate`, `cross_validate` and `report` that belong to one task."""

    positive: Label | None = None
    landmark: float | str | None = None
    times: Sequence[float | str] | None = None
    threshold: ThresholdGoal | None = None

    def check_applicable(self, task_name: str, *applicable: str) -> None:
        for name, value in self._asdict().items():
            if value is not None and name not in applicable:
                raise InputError(f"`{name}=` does not apply to the task {task_name!r}. Remove it.")


class WithoutAlerts:
    """The alert members of a task that predicts no binary outcome."""

    @property
    def threshold(self) -> None:
        return None

    def get_alert_outcomes(self, targets: Targets, predictions: Array) -> dict[str, AlertOutcomes]:
        return {}

    def compute_alert_metrics(
        self, targets: Targets, predictions: Array, threshold: Threshold
    ) -> dict[str, float]:
        return {}

    def replace_threshold(self, threshold: Threshold | None) -> Self:
        assert threshold is None
        return self


class Task(Protocol):
    """A fitted description of the targets, free of PyTorch. A model saves it as `task_`."""

    @property
    def name(self) -> str:
        """The task's name in results and on the command line, such as "classification"."""

    @property
    def loss(self) -> Loss:
        """The loss that learners minimize, between raw scores and `Targets.values`."""

    @property
    def threshold(self) -> Threshold | None:
        """The risk from which there is an alert. If set, `compute_metrics` scores the alerts."""

    def get_alert_outcomes(self, targets: Targets, predictions: Array) -> dict[str, AlertOutcomes]:
        """Return, by name, each binary outcome that alerts can be raised for."""

    def compute_alert_metrics(
        self, targets: Targets, predictions: Array, threshold: Threshold
    ) -> dict[str, float]:
        """Return the metrics of the alerts at `threshold`."""

    def replace_threshold(self, threshold: Threshold | None) -> Self:
        """Return this task with another threshold. A task without alerts accepts only None."""

    def encode_targets(self, y: Labels | None, data: SeriesSet) -> Targets:
        """Convert the user's `y` to a row of targets for each series."""

    def get_strata(self, targets: Targets) -> Array:
        """Return an integer for each row, which splits keep balanced."""

    def compute_baseline(self, targets: Targets) -> Array:
        """Return the best constant prediction, as a row of `collect_predictions`."""

    def collect_predictions(self, model: Estimator, data: SeriesSet) -> Array:
        """Return a fitted model's predictions, a row for each series, for the methods below."""

    def compute_metrics(self, targets: Targets, predictions: Array) -> dict[str, float]:
        """Return each metric by name; NaN if these rows do not define it."""

    def compute_pooled_metrics(
        self, targets: Targets, predictions: Array
    ) -> dict[str, tuple[float, float]]:
        """Return (value, a perfect model's value) of each metric that small samples inflate."""

    def count_effective_samples(self, targets: Targets, groups: Array) -> dict[str, float]:
        """Return the number of independent samples behind each metric that is a proportion."""

    def build_charts(self, targets: Targets, predictions: Array) -> list[Chart]:
        """Return the charts that compare `predictions` with `targets`."""

    def to_columns(self, predictions: Array) -> dict[str, Array]:
        """Return the columns that `uneven predict` writes."""

    def configure_evaluation(self, y: Labels, data: SeriesSet, options: EvaluationOptions) -> Self:
        """Return this task as it is scored on `data`. Options of other tasks are an error."""

    def configure_prediction(self, options: EvaluationOptions) -> Self:
        """Return this task as `uneven predict` uses it. Options of other tasks are an error."""

    def describe_targets(self) -> dict[str, object]:
        """Return the facts that every result states, such as the positive class."""


def fit_threshold[T: Task](
    task: T,
    goal: ThresholdGoal | None,
    targets: Targets,
    predictions: Array,
    row_weights: Array | None = None,
) -> T:
    """Return `task` with the threshold at which `predictions` meet `goal`, if there is one."""
    if goal is None:
        return task
    outcomes = task.get_alert_outcomes(targets, predictions).values()
    fallbacks = np.broadcast_to(task.threshold or 0.5, len(outcomes)).tolist()
    thresholds = tuple(
        resolve_threshold(
            goal, is_positive, risks, None if row_weights is None else row_weights[rows], fallback
        )
        for (is_positive, risks, rows), fallback in zip(outcomes, fallbacks, strict=True)
    )
    return task.replace_threshold(thresholds[0] if len(thresholds) == 1 else thresholds)
