"""`Regressor`: the stacked ensemble, with the regression task and conformal intervals."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from uneven.core.exceptions import InputError, check_choice
from uneven.core.notices import emit_warning
from uneven.core.types import Array, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import validate_sample_weight
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.batching import run_in_batches
from uneven.models.supervised.attribution.series import DecomposableEnsemble
from uneven.models.supervised.regression_ensemble import RegressionEnsemble
from uneven.models.supervised.target_distribution import STATISTICS
from uneven.tasks.base import Targets
from uneven.tasks.conformal import check_level
from uneven.tasks.regression import RegressionTask


class Regressor(RegressorMixin, DecomposableEnsemble, RegressionEnsemble):  # type: ignore[misc]
    """Predicts one or several numbers for each series, with conformal prediction intervals.

    It stacks boosted trees on summary statistics, ridge regressions on random convolutions and
    moving averages, and small networks. Targets may be skewed, zero-inflated or bounded.

    Parameters
    ----------
    n_folds : int, default=5
        Folds of whole groups. Out-of-fold scores stop the training, fit the stacking weights and
        calibrate the intervals.
    statistic : {"mean", "median"}, default="mean"
        What `predict` estimates. The mean minimizes the squared error, and the median the absolute
        error. It can be changed without a new fit.
    n_jobs : int or None, default=-1
        Threads for the trees and convolutions; -1 is every core.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the folds, filters, trees and weights.

    Examples
    --------
    >>> model = uneven.Regressor().fit(data, data.labels)
    >>> days = model.predict(new)
    >>> lower, upper = model.predict_interval(new, level=0.9).T
    """

    task_: RegressionTask

    def __init__(
        self,
        n_folds: int = 5,
        statistic: str = "mean",
        n_jobs: int | None = -1,
        random_state: Seed = 0,
    ) -> None:
        self.n_folds = n_folds
        self.statistic = statistic
        self.n_jobs = n_jobs
        self.random_state = random_state

    def predict(self, X: SeriesLike) -> Array:
        """Return each series' expected target, or its median if `statistic` is "median".

        Parameters
        ----------
        X : SeriesSet or array-like
            The series. One without observations gets the training targets' mean or median.

        Returns
        -------
        ndarray of shape (n_series,) or (n_series, n_targets)
            In the units of `y`, and with as many dimensions.
        """
        return self._match_target_shape(self._compute_estimates(self._predict_parameters(X)))

    def predict_interval(self, X: SeriesLike, level: float = 0.9) -> Array:
        """Return conformal prediction intervals, which are wider where the error is larger.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series. One without observations gets the training targets' own interval.
        level : float, default=0.9
            The probability that an interval holds the target, on average over series like the
            training ones. With fewer than (1 + level) / (1 - level) labelled training series, the
            bounds are infinite or the target's floor and ceiling, and a notice says so.

        Returns
        -------
        ndarray of shape (n_series, 2) or (n_series, n_targets, 2)
            The lower and upper bounds, in the units of `y`.
        """
        check_level(level)
        return self._match_target_shape(self._compute_bounds(self._predict_parameters(X), level))

    def score(self, X: SeriesLike, y: Labels, sample_weight: ArrayLike | None = None) -> float:
        """Return R² on the labelled series; with several targets, its mean over them.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series.
        y : array-like of shape (n_series,) or (n_series, n_targets)
            The true targets; None or NaN means unknown.
        sample_weight : array-like of shape (n_series,), default=None
            Each series' weight.

        Returns
        -------
        float
        """
        data = convert_to_series_set(X)
        predictions = self.predict(data).reshape(len(data), -1)
        row_weights = validate_sample_weight(sample_weight, data)
        values, weights = self.task_.encode_targets(y, data).reweight_rows(row_weights)
        scores = [
            r2_score(
                values[rows, output], predictions[rows, output], sample_weight=weights[rows, output]
            )
            for output, rows in enumerate(weights.T > 0)
            if rows.sum() > 1
        ]
        if not scores:
            raise InputError("y is known for fewer than 2 series; R² requires at least 2.")
        return float(np.mean(scores))

    def _create_task(self, data: SeriesSet, y: Labels | None) -> RegressionTask:
        check_choice("statistic", self.statistic, STATISTICS)
        return RegressionTask.fit(y, data)

    def _fit_learners(self, data: SeriesSet, targets: Targets, folds: Array, seed: int) -> None:
        for output, name in enumerate(self.task_.target_names):
            subject = f"The target {name!r} of y" if self.task_.is_multi_output else "y"
            values = targets.values[targets.weights[:, output] > 0, output]
            if len(values) < 2:
                raise InputError(
                    f"{subject} is known for {len(values)} series with observations and a positive "
                    "weight; expected at least 2."
                )
            if not np.ptp(values):
                emit_warning(f"{subject} is always {values[0]:g}, and so is its prediction.")
        super()._fit_learners(data, targets, folds, seed)

    @run_in_batches
    def _predict_parameters(self, X: SeriesLike) -> Array:
        """Return (series, 2, targets) locations and scales; NaN for a series without data."""
        parameters = self._predict_outputs(X, np.full(len(self.trained_outputs_), np.nan))
        return parameters.reshape(len(parameters), 2, -1)

    def _predict_with_interval(self, X: SeriesLike, level: float) -> Array:
        """Return the (series, targets, 3) predictions, lower bounds and upper bounds."""
        return self._compute_columns(self._predict_parameters(X), level)

    def _match_target_shape(self, outputs: Array) -> Array:
        return outputs if self.task_.is_multi_output else outputs[:, 0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
