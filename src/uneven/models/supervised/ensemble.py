"""The stacked ensemble that serves any `Task`: learners fitted in folds, and combined."""

import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from uneven.core.exceptions import InputError, check_integer
from uneven.core.notices import deduplicate_warnings, emit_warning
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import validate_sample_weight
from uneven.data.observations import drop_observations
from uneven.data.schema import Schema
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.base import SeriesModel, mask_zero_weight_labels
from uneven.models.supervised.recalibration import MIN_RECALIBRATION_SERIES
from uneven.models.supervised.stacking import StackingModel
from uneven.models.training_record import TrainingDigest
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.tasks.base import Targets, Task
from uneven.tasks.splits import (
    assign_inner_folds,
    encode_groups,
    has_multiple_groups,
)


class StackedEnsemble(SeriesModel):
    """A subclass supplies the learners; its own subclass a constructor, a task and predictions."""

    n_folds: int
    n_jobs: int | None
    random_state: Seed
    task_: Task
    stacking_model_: StackingModel
    _if_empty_in_training = "is left out of training"

    def _create_task(self, data: SeriesSet, y: Labels | None) -> Task:
        raise NotImplementedError

    def _fit_task(self, data: SeriesSet, y: Labels | None) -> Targets:
        self.task_ = self._create_task(data, y)
        return self._encode_training_targets(data, y)

    def _encode_training_targets(self, data: SeriesSet, y: Labels | None) -> Targets:
        return self.task_.encode_targets(y, data)

    def _reweight_targets(self, targets: Targets, row_weights: Array | None) -> Targets:
        return targets.reweight_rows(row_weights)

    def _select_training_observations(self, data: SeriesSet, targets: Targets) -> SeriesSet:
        """Remove the observations from which nothing may be learned."""
        return data

    def _fit_learners(self, data: SeriesSet, targets: Targets, folds: Array, seed: int) -> None:
        """Fit the learners and `stacking_model_`, on labelled series with observations."""
        raise NotImplementedError

    def _recalibrate_parts(self, data: SeriesSet, targets: Targets) -> None:
        """Adjust to labelled series that have observations, in their own channels and time unit.

        Fitted attributes must be replaced, not modified: the original model shares them.
        """
        raise NotImplementedError

    def _fit_decision_rule(self, predictions: Array, targets: Targets) -> None:
        """Choose what depends on held-out `predictions`, such as a threshold."""

    @deduplicate_warnings()
    def fit(
        self, X: SeriesLike, y: Labels | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the learners in folds, and stack their out-of-fold scores.

        Parameters
        ----------
        X : SeriesSet or array-like
            The training series.
        y : array-like of shape (n_series,) or (n_series, n_outputs)
            The targets; None or NaN means unlabelled.
        sample_weight : array-like of shape (n_series,), default=None
            Each series' relative weight in the loss. One of weight 0 counts as unlabelled.

        Returns
        -------
        self
        """
        self._clear_fitted_state()
        check_integer("n_folds", self.n_folds, least=2)
        raw, seed = convert_to_series_set(X), resolve_seed(self.random_state)
        row_weights = validate_sample_weight(sample_weight, raw)
        y = mask_zero_weight_labels(y, raw, row_weights)
        targets = self._reweight_targets(self._fit_task(raw, y), row_weights)
        self.training_record_ = TrainingDigest.fit(raw)
        usable = self._select_training_observations(raw, targets)
        self.preprocessor_ = Preprocessor.fit(
            usable, hides_rare_channels=True, covers_all_times=not self._has_fixed_duration
        )
        data = self._validate_input(usable, self._if_empty_in_training)
        self._record_training_inputs(data)
        rows = targets.is_labelled & (data.counts > 0)
        if rows.sum() < 2:
            raise InputError(
                f"{rows.sum()} labelled series have observations; expected at least 2."
            )
        data, targets = data[rows], targets.select_rows(rows)
        self._fit_learners(data, targets, self._assign_folds(data, targets, seed), seed)
        return self

    @deduplicate_warnings()
    def recalibrate(
        self, X: SeriesLike, y: Labels | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Return a copy that is calibrated for the population of `X`. No learner is refitted.

        The raw scores get a new slope and intercept, which few labels change little. Prediction
        intervals, baseline hazards and a `threshold` goal are adjusted too.

        Parameters
        ----------
        X : SeriesSet or array-like
            At least 10 labelled series that the model was not fitted on, such as a new site's.
        y : array-like of shape (n_series,) or (n_series, n_outputs), default=None
            The targets, as in `fit`; by default the labels of `X`.
        sample_weight : array-like of shape (n_series,), default=None
            Each series' relative weight. One of weight 0 counts as unlabelled.

        Returns
        -------
        estimator
            A fitted model of the same class. This one is unchanged.

        Examples
        --------
        >>> model.recalibrate(new_site).save("new_site.uneven")
        """
        self._check_fitted()
        data = convert_to_series_set(X)
        if (y := data.labels if y is None else y) is None:
            raise InputError("`y=` is None, and X has no labels. Read the series with `label=`.")
        targets = self._reweight_targets(
            self._encode_training_targets(data, y), validate_sample_weight(sample_weight, data)
        )
        rows = targets.is_labelled & (self.schema_.conform_series(data).counts > 0)
        if (count := int(rows.sum())) < MIN_RECALIBRATION_SERIES:
            raise InputError(
                f"{count} series have a label and observations; recalibration requires at least "
                f"{MIN_RECALIBRATION_SERIES}."
            )
        if count < len(data):
            emit_warning(f"{len(data) - count:,} series lack a usable label or observations.")
        data, model = data[rows], copy.copy(self)
        if seen_count := self.training_record_.count_overlap(data).series_count:
            emit_warning(
                f"The model was fitted on {seen_count:,} of these series, so recalibrating on "
                "them makes it overconfident."
            )
        model._recalibrate_parts(data, targets.select_rows(rows))
        model.recalibrations_, model._file_format = (*self.recalibrations_, count), None
        model.recalibration_records_ = (*self.recalibration_records_, TrainingDigest.fit(data))
        return model

    @property
    def schema_(self) -> Schema:
        return self.preprocessor_.schema

    def _validate_input(self, X: SeriesLike, if_empty: str) -> SeriesSet:
        data = self.preprocessor_.validate_input(X, if_empty)
        is_unseen = ~self.preprocessor_.is_observed
        return drop_observations(data, is_unseen[data.value_channels]) if is_unseen.any() else data

    def _get_strata(self, targets: Targets) -> Array:
        return np.unique(self.task_.get_strata(targets), return_inverse=True)[1]

    def _assign_folds(self, data: SeriesSet, targets: Targets, seed: int) -> Array:
        strata = self._get_strata(targets)
        if not has_multiple_groups(strata, encode_groups(data)).any():
            emit_warning(
                "Each class has one series or group; calibration for new groups needs at least two."
            )
        return assign_inner_folds(data, strata, self.n_folds, seed)

    def __sklearn_is_fitted__(self) -> bool:
        return "stacking_model_" in vars(self)
