"""`DynamicClassifier`: class probabilities at every time of a series."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from uneven.core.notices import deduplicate_warnings
from uneven.core.persistence.archive import Attributes
from uneven.core.types import Array, Label, Labels, Seed
from uneven.data.outcome_times import TimeLike
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.causal.dynamic import DynamicModel
from uneven.tasks.base import Targets, fit_threshold
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.losses import INVERSE_LINKS
from uneven.tasks.thresholds import Threshold, ThresholdGoal
from uneven.tasks.timed.dynamic import DynamicTask


class DynamicClassifier(ClassifierMixin, DynamicModel):  # type: ignore[misc]
    """Predicts a class at any time, from what is known until then, as an early warning does.

    `fit` takes labels that change in time or, with `within`, events with durations. It stacks a
    linear model and boosted trees on each channel's running statistics.

    Parameters
    ----------
    within : float or str, default=None
        For events with durations, the period after each time in which an event is predicted, such
        as "6h".
    n_folds : int, default=5
        Folds of whole series and groups. Out-of-fold scores stop the trees and calibrate the risks.
    n_jobs : int or None, default=-1
        Threads for the trees; -1 is every core.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the folds, the sample of training times and the trees.
    positive : label, default=None
        Of two classes, the one that metrics describe. By default the event, 1 or True, else the
        rarer.
    threshold : float or mapping, default=None
        The risk from which `predict` gives the positive class; or one goal for it, such as
        {"alert_rate": 0.02}, which out-of-fold risks resolve into `threshold_`. The other goals
        are "sensitivity", "specificity" and "ppv".

    Examples
    --------
    >>> data = uneven.read("hourly.csv", dynamic_label="sepsis")
    >>> model = uneven.DynamicClassifier().fit(data, data.labels)
    >>> risks = model.predict_over_time(new, every="1h")
    """

    def __init__(
        self,
        within: TimeLike | None = None,
        n_folds: int = 5,
        n_jobs: int | None = -1,
        random_state: Seed = 0,
        positive: Label | None = None,
        threshold: ThresholdGoal | None = None,
    ) -> None:
        self.within = within
        self.n_folds = n_folds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.positive = positive
        self.threshold = threshold

    @property
    def classes_(self) -> Array:
        """The sorted labels; with `within`, the causes and 0, False or "none"."""
        return self._point_task.classes

    @property
    def _point_task(self) -> ClassificationTask:
        assert isinstance(self.task_.point_task, ClassificationTask)
        return self.task_.point_task

    @property
    def threshold_(self) -> Threshold | None:
        """The risk from which there is an alert; None without `threshold`."""
        return self.task_.threshold

    @deduplicate_warnings()
    def predict_proba(self, X: SeriesLike) -> Array:
        """Return the class probabilities at each series' last observation.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series.

        Returns
        -------
        ndarray of shape (n_series, n_classes)
            Columns follow `classes_`.
        """
        return self._predict_columns(*self._get_last_points(X))

    def predict(self, X: SeriesLike) -> Array:
        """Return the most probable class, or that of `threshold_`, at each last observation.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series.

        Returns
        -------
        ndarray of shape (n_series,)
        """
        probabilities = self.predict_proba(X)
        return self._point_task.decode_probabilities(probabilities)

    def score(self, X: SeriesLike, y: Labels, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy over all labelled times. For rare outcomes, use `evaluate`.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series.
        y : array-like of shape (n_series,)
            The labels, as in `fit`.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of each series' times.

        Returns
        -------
        float
        """
        values, probabilities, weights = self._get_scored_points(X, y, sample_weight)
        is_predicted = (
            self._point_task.decode_probabilities(probabilities)[:, None] == self.classes_
        )
        return float(np.average((values * is_predicted).sum(axis=1), weights=weights))

    def _get_init_arguments(self) -> Attributes:
        arguments = dict(super()._get_init_arguments())
        if isinstance(within := arguments["within"], timedelta):
            arguments["within"] = f"{within.total_seconds()}s"
        return arguments

    def _create_task(self, data: SeriesSet, y: Labels | None) -> DynamicTask:
        task = DynamicTask.fit_classes(y, data, self.within, self.positive)
        assert isinstance(task.point_task, ClassificationTask)
        task.point_task.check_threshold_goal(self.threshold)
        return task

    def _fit_decision_rule(self, predictions: Array, targets: Targets) -> None:
        weights = targets.weights[:, 0]
        task = fit_threshold(self._point_task, self.threshold, targets, predictions, weights)
        self.task_ = replace(self.task_, point_task=task)

    def _predict_columns(self, data: SeriesSet, series: Array, times: Array) -> Array:
        return INVERSE_LINKS["softmax"](self._compute_outputs(data, series, times))
