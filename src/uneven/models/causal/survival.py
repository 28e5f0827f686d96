"""`SurvivalModel`: the causal ensemble, with the survival task and calibrated hazards."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from uneven.core.exceptions import InputError
from uneven.core.notices import deduplicate_warnings, emit_warning
from uneven.core.types import Array, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import validate_sample_weight
from uneven.data.outcome_times import (
    TIME_TOLERANCE,
    TimeLike,
    compute_observed_bounds,
    parse_landmarks,
    parse_prediction_times,
    remove_later_steps,
    round_time,
)
from uneven.data.series import SeriesLike, SeriesSet
from uneven.data.time_units import get_conversion_factor
from uneven.features.causal_statistics import PredictionPoints
from uneven.models.causal.ensemble import CausalEnsemble
from uneven.models.causal.hazards import FollowUp, HazardModel, choose_edges
from uneven.models.causal.landmarks import choose_landmark_grid, sample_landmarks
from uneven.models.fit_record import Validation
from uneven.tasks.base import EvaluationOptions, Targets
from uneven.tasks.timed.survival import SurvivalTask
from uneven.tasks.timed.survival_metrics import compute_concordance

type Landmark = TimeLike | Iterable[TimeLike] | None

MIN_EVENT_COUNT = 2
# The learners' loss is a mean over these multiples of `risk_period`, so near events count most.
TRAINING_PERIODS = np.array([0.5, 1, 2, np.inf])


class SurvivalModel(CausalEnsemble):
    """Predicts the time to an event from repeated measurements, with censoring and competing risks.

    A prediction is made at a landmark, from the observations up to it alone. `fit` takes whole
    records, and samples landmarks among the series still at risk. It stacks a ridge-penalized
    hazard model and boosted trees.

    Parameters
    ----------
    n_folds : int, default=5
        Folds of whole groups. Out-of-fold scores choose the penalty, stop the trees, and calibrate
        the hazards.
    n_jobs : int or None, default=-1
        Threads for the trees; -1 is every core.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the folds and the trees.

    Examples
    --------
    >>> data = uneven.read("visits.csv", label="status", duration="days", time_unit="d")
    >>> model = uneven.SurvivalModel().fit(data, data.labels)
    >>> survival = model.predict_survival(new, ["3y", "5y"], landmark="2y")
    """

    task_: SurvivalTask
    _if_empty_in_training = ""  # Another notice counts the series that are never at risk.

    def __init__(self, n_folds: int = 5, n_jobs: int | None = -1, random_state: Seed = 0) -> None:
        self.n_folds = n_folds
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def causes_(self) -> Array:
        """The sorted event values other than censoring."""
        return self.task_.causes

    def predict(self, X: SeriesLike, landmark: Landmark = None) -> Array:
        """Return a risk score, which is higher where an event is expected sooner.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series. One without observations by its landmark gets the cohort's hazards.
        landmark : float, str or array-like of shape (n_series,), default=None
            The time of the prediction, as a number in the unit of `X` or as "2y". By default each
            series' last observation, or the `horizon` of the training series.

        Returns
        -------
        ndarray of shape (n_series,)
            The cumulative hazard of all causes, over a fixed period after the landmark.
        """
        return self._predict_outcomes(X, (), landmark)[1]

    def predict_survival(
        self, X: SeriesLike, times: Iterable[TimeLike], landmark: Landmark = None
    ) -> Array:
        """Return the probability of no event by each time, given none by the landmark.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series. One without observations by its landmark gets the cohort's hazards.
        times : sequence of float or str
            Times since the origin, as numbers in the unit of `X` or as "5y". With a plus sign, as
            in "+5y", a time counts from the landmark.
        landmark : float, str or array-like of shape (n_series,), default=None
            The time of the prediction. By default each series' last observation, or the `horizon`
            of the training series.

        Returns
        -------
        ndarray of shape (n_series, n_times)
            It is 1 up to the landmark, and never rises.
        """
        survival: Array = (1 - self.predict_incidence(X, times, landmark).sum(axis=2)).clip(min=0)
        return survival

    def predict_incidence(
        self, X: SeriesLike, times: Iterable[TimeLike], landmark: Landmark = None
    ) -> Array:
        """Return the probability of each cause by each time, given no event by the landmark.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series.
        times : sequence of float or str
            As in `predict_survival`.
        landmark : float, str or array-like of shape (n_series,), default=None
            As in `predict_survival`.

        Returns
        -------
        ndarray of shape (n_series, n_times, n_causes)
            The last axis follows `causes_`. With the survival, it sums to 1.
        """
        return self._predict_outcomes(X, times, landmark)[2]

    def score(self, X: SeriesLike, y: Labels, sample_weight: ArrayLike | None = None) -> float:
        """Return Harrell's C among the series at risk at the default landmark of `evaluate`.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series.
        y : structured array of shape (n_series,)
            The events and durations.
        sample_weight : array-like of shape (n_series,), default=None
            The weight of the pairs in which each series has the earlier event.

        Returns
        -------
        float
            NaN if no pair is comparable.
        """
        self._check_fitted()
        data = convert_to_series_set(X)
        task = self.task_.configure_evaluation(y, data, EvaluationOptions())
        targets = task.encode_targets(y, data)
        targets = targets.reweight_rows(validate_sample_weight(sample_weight, data))
        values, weights = targets.select_rows(rows := targets.is_labelled)
        risks = self.predict(data[rows], task.landmark)
        return compute_concordance(values[:, 0], values[:, 1] > 0, risks, weights[:, 0])

    def _create_task(self, data: SeriesSet, y: Labels | None) -> SurvivalTask:
        return SurvivalTask.fit(y, data)

    def _encode_training_targets(self, data: SeriesSet, y: Labels | None) -> Targets:
        """Return targets whose durations are in the unit of `data`."""
        factor = get_conversion_factor(self.task_.time_unit, data.time_unit)
        horizon = self.task_.horizon and factor * self.task_.horizon
        return replace(self.task_, horizon=horizon).encode_targets(y, data)

    def _select_training_observations(self, data: SeriesSet, targets: Targets) -> SeriesSet:
        """Remove the observations from each event or censoring on, and the series never at risk."""
        durations, codes = targets.values.T
        usable = remove_later_steps(data, durations * (1 - TIME_TOLERANCE) - np.finfo(float).tiny)
        removed_count = int((data.counts - usable.counts)[targets.is_labelled].sum())
        is_most_removed = 2 * removed_count > len(data.values)
        if is_most_removed and not data.has_times:
            raise InputError(
                "The series have no times, and most of their row numbers exceed their durations. "
                "Give them times in the durations' unit: at most 0 for those before the follow-up."
            )
        if removed_count:
            emit_warning(
                f"{removed_count:,} observations at or after their series' event or censoring were "
                "not used." + " Check that times and durations have one unit." * is_most_removed
            )
        if (event_count := (codes[targets.is_labelled] > 0).sum()) < MIN_EVENT_COUNT:
            raise InputError(
                f"{event_count} series have an event after their first observation and any "
                f"`horizon=`; expected at least {MIN_EVENT_COUNT}. Times and durations must share "
                "their origin and unit."
            )
        if count := (~targets.is_labelled).sum():
            emit_warning(
                f"{count:,} series were not used: their outcome is unknown, or is not after their "
                f"first observation{'' if self.task_.horizon is None else ' and the horizon'}."
            )
        return usable

    def _choose_landmarks(self, data: SeriesSet) -> Array:
        if self.task_.horizon is None:
            return choose_landmark_grid(data, self._count_features())
        return np.array([self.task_.horizon])

    def _fit_points(self, data: SeriesSet, targets: Targets, folds: Array, seed: int) -> None:
        horizon, (durations, codes) = self.task_.horizon, targets.values.T
        grid = self._choose_landmarks(data)
        points = sample_landmarks(data, durations, grid, adds_visits=horizon is None)
        self.last_landmark_ = (
            float(grid[-1]) if horizon is not None else round_time(grid[-1], np.ptp(grid) / 20)
        )
        self.last_follow_up_ = round_time(durations.max(), np.ptp(durations) / 100, is_upward=True)
        follow_up = FollowUp.from_landmarks(points, targets, len(self.causes_))
        period, edges = self.task_.risk_period, choose_edges(targets, points.times.min())
        self.marginal_hazards_ = HazardModel.fit(follow_up, edges, None, period / 2)
        ratios = self.marginal_hazards_.compute_event_ratios(follow_up, period * TRAINING_PERIODS)
        parameters = _choose_tree_parameters(len(points.times), int((codes > 0).sum()))
        scores = self._fit_scores(
            self._fit_features(data, points), ratios, folds[points.series], seed, parameters
        )
        self.hazards_ = HazardModel.fit(follow_up, edges, scores, period / 2)
        landmark = grid[np.abs(grid - self.task_.default_landmark).argmin()]
        if (rows := points.times == landmark).any():
            self.validation_ = self._validate_scores(
                targets.select_rows(points.series[rows]), scores[rows], landmark
            )

    def _validate_scores(self, targets: Targets, scores: Array, landmark: float) -> Validation:
        """Return Harrell's C of the out-of-fold `scores` of the series at risk at `landmark`."""
        (durations, codes), starts = targets.values.T, np.full(len(scores), landmark)
        period, hazards = self.task_.risk_period, self.hazards_.compute_hazards(scores, starts)
        risks = self.hazards_.integrate_hazards(hazards, starts, starts + period).sum(axis=1)
        c_index = compute_concordance(durations, codes > 0, risks, np.ones(len(risks)))
        rounded = self.task_.horizon or round_time(landmark, period / 20)
        return Validation.from_metrics({"c_index": c_index}, len(risks), rounded)

    def _recalibrate_parts(self, data: SeriesSet, targets: Targets) -> None:
        factor = get_conversion_factor(data.time_unit, self.schema_.time_unit)
        usable = self._select_training_observations(data, targets)
        data = self._validate_input(self._check_shifts(usable, checks_duration=False), "")
        targets = targets._replace(values=targets.values * [factor, 1])
        data, targets = data[rows := data.counts > 0], targets.select_rows(rows)
        grid = np.unique(self._choose_landmarks(data).clip(max=self.last_landmark_))
        points = sample_landmarks(data, targets.values[:, 0], grid, self.task_.horizon is None)
        follow_up = FollowUp.from_landmarks(points, targets, len(self.causes_))
        self.hazards_ = self.hazards_.recalibrate(follow_up, self._predict_points(data, points))

    @deduplicate_warnings()
    def _predict_outcomes(
        self, X: SeriesLike, times: Iterable[TimeLike], landmark: Landmark
    ) -> tuple[Array, Array, Array]:
        """Return the landmarks in the unit of `X`, the risks, and the incidences."""
        self._check_fitted()
        raw, horizon = convert_to_series_set(X), self.task_.horizon
        factor = get_conversion_factor(raw.time_unit, self.schema_.time_unit)
        if landmark is not None:
            raw_landmarks = parse_landmarks(landmark, raw)
        elif horizon is not None:
            raw_landmarks = np.full(len(raw), horizon / factor)
        else:
            raw_landmarks = np.nan_to_num(compute_observed_bounds(raw)[1]).clip(min=0)
        ends = factor * parse_prediction_times(times, raw_landmarks, raw.time_unit)
        landmarks = factor * raw_landmarks
        if horizon is not None and (landmarks * (1 + TIME_TOLERANCE) < horizon).any():
            raise InputError(
                f"`landmark=` is {raw_landmarks.min():g}; expected at least {horizon / factor:g}, "
                "the `horizon=` of the training series. For any landmark, fit on whole records."
            )
        if (ends > np.maximum(self.last_follow_up_, landmarks)[:, None]).any():
            emit_warning(
                f"Some `times=` are beyond the last follow-up in training, "
                f"{self.last_follow_up_ / factor:g}. The last hazards are extrapolated."
            )
        cut_times = raw_landmarks if horizon is None else np.full(len(raw), horizon / factor)
        hazards = self._predict_hazards(
            remove_later_steps(raw, cut_times * (1 + TIME_TOLERANCE)), landmarks
        )
        risks = self.hazards_.integrate_hazards(
            hazards, landmarks, landmarks + self.task_.risk_period
        )
        incidences = np.empty((*ends.shape, len(self.causes_)))
        for index, end in enumerate(ends.T):
            incidences[:, index] = self.hazards_.compute_incidences(hazards, landmarks, end)
        return raw_landmarks, risks.sum(axis=1), incidences

    def _predict_hazards(self, known: SeriesSet, landmarks: Array) -> Array:
        """Return (series, intervals, causes) from series that end at or before their landmarks."""
        known = self._check_shifts(known, checks_duration=False)
        data = self._validate_input(known, "gets the hazards of the training cohort")
        observed = np.flatnonzero(data.counts)
        # Longer gaps than at the last landmark of training say nothing that was learned.
        last_times = compute_observed_bounds(data)[1]
        score_times = np.maximum(landmarks.clip(max=self.last_landmark_), last_times)[observed]
        scores = self._predict_points(data, PredictionPoints(observed, score_times))
        hazards = self.marginal_hazards_.compute_hazards(
            np.zeros((len(data), len(self.causes_))), landmarks
        )
        hazards[observed] = self.hazards_.compute_hazards(scores, score_times)
        return hazards

    def __sklearn_is_fitted__(self) -> bool:
        return "hazards_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _choose_tree_parameters(point_count: int, event_count: int) -> dict[str, object]:
    """Return parameters under which a leaf holds the landmarks of several events."""
    return {
        "learning_rate": 0.08,
        "num_leaves": int(np.clip(event_count / 25, 4, 24)),
        "min_data_in_leaf": int(
            np.clip(10 * point_count / event_count, 3, max(point_count / 20, 3))
        ),
        "early_stopping_round": 30,
        "lambda_l2": 10,
        "feature_fraction": 0.25,
        "poisson_max_delta_step": 0.3,
    }
