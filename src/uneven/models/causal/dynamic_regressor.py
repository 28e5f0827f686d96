"""`DynamicRegressor`: a number with an interval at every time of a series."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from uneven.core.exceptions import check_choice
from uneven.core.notices import deduplicate_warnings
from uneven.core.types import Array, Labels, Seed
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.causal.dynamic import DynamicModel, TrainingSample
from uneven.models.supervised.target_distribution import STATISTICS, TargetDistributionMixin
from uneven.tasks.base import Targets
from uneven.tasks.conformal import check_level
from uneven.tasks.regression import EVALUATION_LEVEL
from uneven.tasks.splits import make_splits_from_folds
from uneven.tasks.timed.dynamic import DynamicTask

MAX_TRANSFORM_FEATURES = 200  # The targets' transform is chosen by a ridge regression on these.


class DynamicRegressor(RegressorMixin, TargetDistributionMixin, DynamicModel):  # type: ignore[misc]
    """Predicts a number at any time, such as a remaining life, from what is known until then.

    `fit` takes labels that change in time. It stacks a linear model and boosted trees on each
    channel's running statistics, and its conformal intervals follow the local error.

    Parameters
    ----------
    n_folds : int, default=5
        Folds of whole series and groups. Out-of-fold scores stop the trees and set the bounds.
    n_jobs : int or None, default=-1
        Threads for the trees; -1 is every core.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the folds, the sample of training times and the trees.
    statistic : {"mean", "median"}, default="mean"
        What is predicted. It can be changed without a new fit.

    Examples
    --------
    >>> data = uneven.read("engines.csv", dynamic_label="remaining_cycles")
    >>> model = uneven.DynamicRegressor().fit(data, data.labels)
    >>> lives = model.predict_over_time(new)
    """

    def __init__(
        self,
        n_folds: int = 5,
        n_jobs: int | None = -1,
        random_state: Seed = 0,
        statistic: str = "mean",
    ) -> None:
        self.n_folds = n_folds
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.statistic = statistic

    @deduplicate_warnings()
    def predict(self, X: SeriesLike) -> Array:
        """Return the expected target at each series' last observation.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series.

        Returns
        -------
        ndarray of shape (n_series,)
        """
        return self._compute_estimates(self._predict_parameters(*self._get_last_points(X)))[:, 0]

    @deduplicate_warnings()
    def predict_interval(self, X: SeriesLike, level: float = 0.9) -> Array:
        """Return a prediction interval at each series' last observation.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series.
        level : float, default=0.9
            The probability that an interval holds the target, on average over series and times
            like the training ones.

        Returns
        -------
        ndarray of shape (n_series, 2)
        """
        check_level(level)
        parameters = self._predict_parameters(*self._get_last_points(X))
        return self._compute_bounds(parameters, level)[:, 0]

    def score(self, X: SeriesLike, y: Labels, sample_weight: ArrayLike | None = None) -> float:
        """Return R² over all labelled times.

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
        values, columns, weights = self._get_scored_points(X, y, sample_weight)
        return float(r2_score(values[:, 0], columns[:, 0], sample_weight=weights))

    def _create_task(self, data: SeriesSet, y: Labels | None) -> DynamicTask:
        check_choice("statistic", self.statistic, STATISTICS)
        return DynamicTask.fit_numbers(y, data)

    def _fit_sample(self, sample: TrainingSample, seed: int) -> Array:
        features, targets, _, folds, series_count = sample
        columns = np.argsort(-self._get_linear_gains(), kind="stable")[:MAX_TRANSFORM_FEATURES]
        splits = make_splits_from_folds(folds)
        targets = self._fit_transforms(targets, np.nan_to_num(features[:, columns]), splits)
        locations = super()._fit_sample(sample._replace(targets=targets), seed)
        strata = np.arange(len(folds)) % 2  # Every fold validates the scales.
        return self._compute_unbounded_columns(
            self._fit_residuals(features, locations, targets, strata, folds, seed, series_count)
        )

    def _recalibrate_points(
        self, predict_scores: Callable[[], Array], targets: Targets, series_count: int
    ) -> None:
        self._recalibrate_distribution(predict_scores, targets, series_count)

    def _predict_scores(self, features: Array) -> Array:
        locations = super()._predict_scores(features)
        return np.hstack(
            [locations, self.error_scale_.predict_scales(features, locations, self.n_jobs)]
        )

    def _predict_parameters(self, data: SeriesSet, series: Array, times: Array) -> Array:
        return self._compute_outputs(data, series, times).reshape(len(times), 2, 1)

    def _predict_columns(self, data: SeriesSet, series: Array, times: Array) -> Array:
        parameters = self._predict_parameters(data, series, times)
        return self._compute_columns(parameters, EVALUATION_LEVEL)[:, 0]
