"""The task of predicting one class for each series."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array, Label, Labels
from uneven.data.labels import (
    UNLABELLED,
    choose_positive_class,
    convert_to_strings,
    encode_labels,
    is_missing,
    validate_labels,
)
from uneven.data.series import SeriesSet, to_polars_column
from uneven.tasks.base import Estimator, EvaluationOptions, Targets
from uneven.tasks.charts import Chart
from uneven.tasks.losses import Loss, compute_weighted_means
from uneven.tasks.metrics import (
    compute_calibration_error,
    compute_classification_scores,
    compute_perfect_calibration_error,
    count_balanced_samples,
    get_confidences_and_outcomes,
)
from uneven.tasks.probability_charts import build_probability_charts
from uneven.tasks.thresholds import (
    AlertOutcomes,
    Threshold,
    ThresholdGoal,
    check_threshold,
    count_alert_samples,
    score_alerts,
)

NEGATIVE_CLASS_NAMES = ("0", "none")


@dataclass(frozen=True)
class ClassificationTask:
    """Targets are one-hot rows. A label that is not among `classes` is a labelled row of zeros."""

    classes: Array
    prior: Array
    positive: Label | None = None  # as the user named it
    threshold: float | None = None
    name: ClassVar[str] = "classification"
    loss: ClassVar[Loss] = "softmax"

    def __post_init__(self) -> None:
        choose_positive_class(self.classes, self.prior, self.positive)

    @classmethod
    def fit(cls, y: Labels | None, data: SeriesSet, positive: Label | None = None) -> Self:
        classes, indices = encode_labels(y, data)
        counts = np.bincount(indices[indices != UNLABELLED])
        return cls(classes, counts / counts.sum(), positive)

    @property
    def positive_index(self) -> int | None:
        return choose_positive_class(self.classes, self.prior, self.positive)

    @property
    def negative_index(self) -> int | None:
        """The class without an alert. Of more than two, it must be 0 or "none"."""
        if (index := self.positive_index) is not None:
            return 1 - index
        names = np.strings.lower(convert_to_strings(self.classes))
        return next(iter(np.flatnonzero(np.isin(names, NEGATIVE_CLASS_NAMES)).tolist()), None)

    def check_threshold_goal(self, goal: ThresholdGoal | None) -> None:
        if goal is not None and check_threshold(goal) and self.negative_index is None:
            raise InputError(
                f"`threshold=` needs two classes, or a class 0 or 'none' that raises no alert; "
                f"the classes are {format_items(self.classes)}. Merge some, or leave it out."
            )

    def replace_threshold(self, threshold: Threshold | None) -> Self:
        assert not isinstance(threshold, tuple)
        return replace(self, threshold=threshold)

    def get_alert_outcomes(self, targets: Targets, predictions: Array) -> dict[str, AlertOutcomes]:
        if (negative := self.negative_index) is None:
            return {}
        index, rows = self.positive_index, np.flatnonzero(targets.is_labelled)
        name = f"other than {self.classes[negative]}" if index is None else str(self.classes[index])
        risks = np.delete(predictions[rows], negative, 1).sum(1)
        return {name: AlertOutcomes(targets.values[rows, negative] == 0, risks, rows)}

    def compute_alert_metrics(
        self, targets: Targets, predictions: Array, threshold: Threshold
    ) -> dict[str, float]:
        assert not isinstance(threshold, tuple)
        (outcomes,) = self.get_alert_outcomes(targets, predictions).values()
        return score_alerts(outcomes, threshold)

    def encode_targets(self, y: Labels | None, data: SeriesSet) -> Targets:
        labels = validate_labels(y, data)
        is_labelled = ~is_missing(labels)
        names, indices = np.unique(convert_to_strings(labels[is_labelled]), return_inverse=True)
        is_match = names[:, None] == convert_to_strings(self.classes)
        if not is_match.any():
            raise InputError(
                f"y has the labels {format_items(names)}; expected the model's classes, "
                f"{format_items(self.classes)}."
            )
        if len(unknown := names[~is_match.any(axis=1)]):
            emit_warning(
                f"The labels {format_items(unknown)} were not in training, and count as errors."
            )
        values = np.zeros((len(data), len(self.classes)))
        values[is_labelled] = is_match[indices]
        return Targets(values, np.broadcast_to(is_labelled[:, None], values.shape))

    def get_strata(self, targets: Targets) -> Array:
        """Return class indices. Unknown labels share the index after the last class."""
        values = targets.values
        indices = np.where(values.any(axis=1), values.argmax(axis=1), values.shape[1])
        return np.where(targets.is_labelled, indices, UNLABELLED)

    def get_class_columns(self, targets: Targets) -> Array:
        """Return (series, 1) class indices."""
        return self.get_strata(targets)[:, None]

    def check_training_targets(self, targets: Targets) -> None:
        if (class_count := targets.values[targets.is_labelled].any(axis=0).sum()) < 2:
            raise InputError(
                f"The series with observations and a positive weight have {class_count} classes; "
                "expected at least two."
            )

    def decode_probabilities(self, probabilities: Array) -> Array:
        """Return each series' most probable class, among those that any threshold allows."""
        labels: Array = self.classes[self._choose_classes(probabilities)]
        return labels

    def _choose_classes(self, probabilities: Array) -> Array:
        if self.threshold is None or (negative := self.negative_index) is None:
            return np.asarray(probabilities.argmax(axis=1))
        others = np.delete(probabilities, negative, 1)
        indices = np.delete(np.arange(len(self.classes)), negative)[others.argmax(axis=1)]
        return np.where(others.sum(1) >= self.threshold, indices, negative)

    def compute_baseline(self, targets: Targets) -> Array:
        return compute_weighted_means(*targets)

    def collect_predictions(self, model: Estimator, data: SeriesSet) -> Array:
        probabilities = np.zeros((len(data), len(self.classes)))
        probabilities[:, np.searchsorted(self.classes, model.classes_)] = model.predict_proba(data)
        return probabilities

    def compute_metrics(self, targets: Targets, predictions: Array) -> dict[str, float]:
        y_true = self.get_strata(targets)
        scores = compute_classification_scores(
            y_true, predictions, self.positive_index, self._choose_classes(predictions)
        )
        if self.threshold is None:
            return scores
        return scores | self.compute_alert_metrics(targets, predictions, self.threshold)

    def compute_pooled_metrics(
        self, targets: Targets, predictions: Array
    ) -> dict[str, tuple[float, float]]:
        confidences, outcomes = get_confidences_and_outcomes(
            self.get_strata(targets), predictions, self.positive_index
        )
        error = compute_calibration_error(confidences, outcomes)
        return {"calibration_error": (error, compute_perfect_calibration_error(confidences))}

    def count_effective_samples(self, targets: Targets, groups: Array) -> dict[str, float]:
        balanced = count_balanced_samples(self.get_strata(targets), groups)
        by_class = dict.fromkeys(["balanced_accuracy", "auroc", "auprc"], balanced)
        for is_positive, _, rows in self.get_alert_outcomes(targets, targets.values).values():
            by_class |= count_alert_samples(is_positive, groups[rows])
        return {"accuracy": float(groups.max() + 1), **by_class}

    def build_charts(self, targets: Targets, predictions: Array) -> list[Chart]:
        """With two classes, the curves of the positive one; with more, the mean ROC curve."""
        y_true, index = self.get_strata(targets), self.positive_index
        scored_classes = range(len(self.classes)) if index is None else [index]
        rankings = [(y_true == c, predictions[:, c]) for c in scored_classes]
        confidences, outcomes = get_confidences_and_outcomes(y_true, predictions, index)
        subject = "" if index is None else f" for “{self.classes[index]}”"
        return build_probability_charts(
            "ROC" + (subject or ", the mean over classes"),
            {"": rankings},
            "Calibration" + (subject or " of the predicted class"),
            {"": (outcomes, confidences)},
        )

    def to_columns(self, predictions: Array) -> dict[str, Array]:
        names = "p_" + to_polars_column("", self.classes).cast(str)
        columns = dict(zip(names, predictions.round(6).T, strict=True))
        return {"prediction": self.decode_probabilities(predictions), **columns}

    def configure_evaluation(self, y: Labels, data: SeriesSet, options: EvaluationOptions) -> Self:
        options.check_applicable(self.name, "positive", "threshold")
        self.check_threshold_goal(options.threshold)
        return self.replace_positive(options.positive)

    def replace_positive(self, positive: Label | None) -> Self:
        """Return this task with another positive class, and the same decisions."""
        task = replace(self, positive=positive)
        if self.threshold is None or task.positive_index == self.positive_index:
            return task
        return replace(task, threshold=1 - self.threshold)

    def configure_prediction(self, options: EvaluationOptions) -> Self:
        options.check_applicable(self.name)
        return self

    def describe_targets(self) -> dict[str, object]:
        index = self.positive_index
        facts = {} if index is None else {"positive": self.classes.tolist()[index]}
        return facts if self.threshold is None else facts | {"threshold": self.threshold}
