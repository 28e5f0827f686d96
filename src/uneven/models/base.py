"""The base classes of all models, and of all classifiers."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from uneven.core.display import render_html_table
from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.persistence.archive import Attributes, Saveable
from uneven.core.types import Array, Labels
from uneven.data.arrays import convert_to_series_set
from uneven.data.domain import describe_domain, is_image
from uneven.data.labels import (
    UNLABELLED,
    create_structured_array,
    get_label_kind,
    is_label_matrix,
    is_missing,
    mask_as_missing,
    validate_labels,
    validate_sample_weight,
    validate_targets,
)
from uneven.data.outcome_times import validate_survival_labels
from uneven.data.series import SeriesLike, SeriesSet
from uneven.features.sampling import report_sampling_leak
from uneven.models.drift_reference import DriftReference
from uneven.models.fit_record import Validation, collect_versions
from uneven.models.training_record import TrainingDigest
from uneven.preprocessing.fitted_ranges import (
    DistributionShift,
    FittedRanges,
    describe_shifts,
    is_checked,
    mark_checked,
    report_shifts,
)
from uneven.tasks.base import Targets
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.multilabel import MultiLabelTask

# They may change without a new fit.
_RUNTIME_PARAMETERS = ("n_jobs", "device", "positive", "statistic")


def fill_empty_series(predictions: Array, data: SeriesSet, fallback: Array) -> Array:
    """Set the rows of the series without observations to `fallback`, in place."""
    predictions[data.counts == 0] = fallback
    return predictions


def mask_zero_weight_labels(
    y: Labels | None, data: SeriesSet, weights: Array | None
) -> Labels | None:
    """Return `y`, where a series of weight 0 is unlabelled. A matrix is not changed."""
    if y is None or weights is None or weights.all():
        return y
    if not weights.any():
        raise InputError("`sample_weight=` is zero for every series; expected a positive weight.")
    labels = validate_targets(y, data)
    if get_label_kind(labels) == "survival":
        durations, events, _ = validate_survival_labels(labels, data)
        return create_structured_array(event=events, duration=np.where(weights, durations, np.nan))
    if is_label_matrix(labels) or get_label_kind(labels) == "dynamic":
        return y
    return mask_as_missing(validate_labels(labels, data), weights == 0)


class SeriesModel(BaseEstimator, Saveable):  # type: ignore[misc]
    fitted_ranges_: FittedRanges | None = None
    drift_reference_: DriftReference | None = None
    validation_: Validation | None = None
    versions_: Mapping[str, str] | None = None
    recalibrations_: tuple[int, ...] = ()  # the series count of each, oldest first
    recalibration_records_: tuple[TrainingDigest, ...] = ()
    _has_fixed_duration = True  # False if the model predicts from records of any length

    def describe_shifts(self, X: SeriesLike) -> Array:
        """Describe how each series lies outside the fitted ranges.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to check.

        Returns
        -------
        ndarray of shape (n_series,)
            A text for each shifted series, and None for the others.
        """
        self._check_fitted()
        data = self.schema_.conform_series(convert_to_series_set(X))
        return describe_shifts(self._find_shifts(data, self._has_fixed_duration), len(data))

    def _record_training_inputs(self, data: SeriesSet) -> None:
        """Summarize `data`, which has the fitted channels, and record the library versions."""
        self.fitted_ranges_, self.versions_ = FittedRanges.fit(data), dict(collect_versions())
        if data.domain == "time":
            self.drift_reference_ = DriftReference.fit(data)

    def _find_shifts(self, data: SeriesSet, checks_duration: bool) -> list[DistributionShift]:
        ranges = self.fitted_ranges_
        return [] if ranges is None else ranges.find_shifts(data, checks_duration)

    def _check_shifts(self, X: SeriesLike, checks_duration: bool = True) -> SeriesSet:
        """Return `X` with the fitted channels and time unit, after `report_shifts`."""
        self._check_fitted()
        data = self.schema_.conform_series(convert_to_series_set(X))
        if not is_checked(data):
            report_shifts(self._find_shifts(data, checks_duration), data)
        return mark_checked(data)

    def _clear_fitted_state(self) -> None:
        """Also record the current parameters, which `save` writes even if they change later."""
        super()._clear_fitted_state()
        self._fitted_arguments = self.get_params(deep=False)

    def _get_init_arguments(self) -> Attributes:
        current = self.get_params(deep=False)
        runtime = {name: current[name] for name in _RUNTIME_PARAMETERS if name in current}
        return {**current, **self._fitted_arguments, **runtime}

    def _set_fitted_state(self, state: Attributes) -> None:
        self._clear_fitted_state()
        super()._set_fitted_state(state)

    def _fit_classes(self, data: SeriesSet, y: Labels | None) -> Array:
        return np.full(len(data), UNLABELLED)

    def _fit_weighted_classes(
        self, data: SeriesSet, y: Labels | None, sample_weight: ArrayLike | None
    ) -> tuple[Array, Array | None]:
        """Return the class indices, and weights with a labelled mean of 1, or None if equal."""
        weights = validate_sample_weight(sample_weight, data)
        classes = self._fit_classes(data, mask_zero_weight_labels(y, data, weights))
        if weights is None:
            return classes, None
        if not len(kept_weights := weights[classes != UNLABELLED]):
            emit_warning("`sample_weight=` is not used: it weights labels, and none are learned.")
            return classes, None
        return classes, weights / kept_weights.mean() if np.ptp(kept_weights) else None

    def _check_fitted(self) -> None:
        check_is_fitted(self)

    def _repr_html_(self) -> str:
        """Return a notebook table of the parameters and the fitted state, without any id."""
        if not self._get_fitted_attribute_names():
            return render_html_table(repr(self), {"state": "not fitted"})
        schema, history = self.schema_, getattr(self, "history_", ())
        facts = {
            "fitted on": f"{self.training_record_.series_count:,} {describe_domain(schema.domain)}",
            "channels": "" if is_image(schema.domain) else format_items(schema.channels, 12),
            "labels": format_items(names := getattr(self, "label_names_", ()), 12),
            "classes": "" if names else format_items(getattr(self, "classes_", ()), 12),
            "time unit": schema.time_unit or "",
            "epochs": str(len(history) or ""),
        }
        return render_html_table(repr(self), {name: text for name, text in facts.items() if text})

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags


class SeriesEmbedder(TransformerMixin):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class SeriesClassifier(ClassifierMixin, SeriesModel):  # type: ignore[misc]
    task_: ClassificationTask | MultiLabelTask

    def predict_proba(self, X: SeriesLike) -> Array:
        raise NotImplementedError

    @property
    def classes_(self) -> Array:
        """The sorted class labels; for several labels, each one's negative and positive value."""
        return self.task_.classes

    @property
    def class_prior_(self) -> Array:
        """The fraction of the labelled training series in each class, or with each label."""
        return self.task_.prior

    @property
    def positive_(self) -> object:
        """The positive one of two classes, or None if there are more."""
        task = self.task_
        if isinstance(task, ClassificationTask):
            task = replace(task, positive=self.get_params(deep=False).get("positive"))
        return task.describe_targets().get("positive")

    def predict(self, X: SeriesLike) -> Array:
        """Return each series' most probable class.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to classify.

        Returns
        -------
        ndarray of shape (n_series,), or (n_series, n_labels) for several labels
            Elements of `classes_`.
        """
        probabilities = self.predict_proba(X)
        return self.task_.decode_probabilities(probabilities)

    def score(self, X: SeriesLike, y: Labels, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the labelled series; for several labels, on the known entries.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to classify.
        y : array-like of shape (n_series,) or (n_series, n_labels)
            The true labels; None or NaN means unlabelled.
        sample_weight : array-like of shape (n_series,), default=None
            Each series' weight in the mean.

        Returns
        -------
        float
        """
        data = convert_to_series_set(X)
        predicted, weights = self.predict(data), validate_sample_weight(sample_weight, data)
        if predicted.ndim == 2:
            values, is_known = self.task_.encode_targets(y, data)
            is_correct = (predicted == self.classes_[:, 1]) == values
        else:
            labels = validate_labels(y, data)
            is_known, is_correct = ~is_missing(labels), np.zeros(len(data), bool)
            is_correct[is_known] = predicted[is_known] == labels[is_known]
        weights = is_known.T if weights is None else is_known.T * weights
        return float(np.average(is_correct.T, weights=weights))

    def _create_task(
        self, data: SeriesSet, y: Labels | None
    ) -> ClassificationTask | MultiLabelTask:
        return ClassificationTask.fit(y, data, self.get_params(deep=False).get("positive"))

    def _fit_task(self, data: SeriesSet, y: Labels | None) -> Targets:
        """Set `task_`, and return the targets. Series without observations get weight 0."""
        self.task_ = self._create_task(data, y)
        values, weights = self.task_.encode_targets(y, data)
        targets = Targets(values, weights & (data.counts > 0)[:, None])
        self.task_.check_training_targets(targets)
        if not is_checked(data):
            report_sampling_leak(data, self.task_.get_class_columns(targets))
        return targets

    def _fit_classes(self, data: SeriesSet, y: Labels | None) -> Array:
        """Set `task_`, and return each series' class index, or `UNLABELLED`."""
        targets = self._fit_task(data, y)
        return self.task_.get_strata(targets)
