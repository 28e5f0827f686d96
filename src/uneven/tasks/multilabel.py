"""The task of predicting several binary labels for each series, any of which may be unknown."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array, Labels
from uneven.data.labels import (
    UNLABELLED,
    convert_to_strings,
    find_binary_classes,
    get_target_names,
    is_missing,
    validate_targets,
)
from uneven.data.series import SeriesSet
from uneven.tasks.base import Estimator, EvaluationOptions, Targets
from uneven.tasks.charts import Chart
from uneven.tasks.losses import Loss, compute_weighted_means
from uneven.tasks.metrics import average_scores, compute_ranking_scores, count_balanced_samples
from uneven.tasks.probability_charts import build_probability_charts
from uneven.tasks.thresholds import (
    AlertOutcomes,
    Threshold,
    ThresholdGoal,
    check_threshold,
    count_alert_samples,
    score_alerts,
)

MAX_CHARTED_LABELS = 8
RANKING_METRICS = ("auroc", "auprc")


@dataclass(frozen=True)
class MultiLabelTask:
    """Targets are 1 where a label has its positive value, and have weight 0 where it is unknown."""

    label_names: tuple[str, ...]
    classes: Array  # (labels, 2): the negative and the positive value; None if never seen
    prior: Array  # the prevalence of each label
    threshold: Threshold | None = None
    name: ClassVar[str] = "multilabel"
    loss: ClassVar[Loss] = "logistic"

    @classmethod
    def fit(cls, y: Labels | None, data: SeriesSet) -> Self:
        labels = _validate_label_matrix(y, data)
        names, pairs = get_target_names(y, data, labels.shape[1]), []
        if len(set(names)) < len(names):
            raise InputError(f"y has the columns {format_items(names)}; expected distinct names.")
        for name, column in zip(names, labels.T, strict=True):
            if (pair := find_binary_classes(column)) is None:
                values = np.unique(convert_to_strings(column[~is_missing(column)]))
                raise InputError(
                    f"The label {name!r} has the values {format_items(values, 3)}; expected two "
                    "classes in each column of y. For numbers, use Regressor."
                )
            pairs.append(pair)
        is_uniform = len({type(value) for pair in pairs for value in pair}) == 1
        classes = np.array(pairs, None if is_uniform else object)
        return cls(names, classes, compute_weighted_means(*_encode_columns(labels, classes, names)))

    def encode_targets(self, y: Labels | None, data: SeriesSet) -> Targets:
        """Columns are matched by name if both `y` and the training labels have names."""
        labels, expected = _validate_label_matrix(y, data), self.label_names
        names = get_target_names(y, data, labels.shape[1])
        indices = tuple(map(str, range(len(expected))))
        if indices in (names, expected) and len(names) == len(expected):
            names = expected
        if not set(expected) <= set(names):
            raise InputError(
                f"y has the columns {format_items(names)}; expected the model's labels, "
                f"{format_items(expected)}."
            )
        columns = [names.index(name) for name in expected]
        return _encode_columns(labels[:, columns], self.classes, expected)

    def decode_probabilities(self, probabilities: Array) -> Array:
        """Return each label's more probable value, or its threshold's, as (series, labels)."""
        is_positive = (
            probabilities > 0.5 if self.threshold is None else probabilities >= self.threshold
        )
        labels: Array = self.classes[np.arange(len(self.classes)), is_positive * 1]
        return labels

    def check_threshold_goal(self, goal: ThresholdGoal | None) -> None:
        if goal is not None:
            check_threshold(goal)

    def replace_threshold(self, threshold: Threshold | None) -> Self:
        return replace(self, threshold=threshold)

    def get_alert_outcomes(self, targets: Targets, predictions: Array) -> dict[str, AlertOutcomes]:
        entries = self._select_known_entries(targets, predictions).items()
        return {
            name: AlertOutcomes(*entry, np.flatnonzero(weights))
            for (name, entry), weights in zip(entries, targets.weights.T, strict=True)
        }

    def compute_alert_metrics(
        self, targets: Targets, predictions: Array, threshold: Threshold
    ) -> dict[str, float]:
        by_label = self.get_alert_outcomes(targets, predictions)
        thresholds = np.broadcast_to(threshold, len(by_label))
        return {
            f"{metric}/{name}": value
            for (name, outcomes), own in zip(by_label.items(), thresholds, strict=True)
            for metric, value in score_alerts(outcomes, own).items()
        }

    def get_strata(self, targets: Targets) -> Array:
        """Return 1 + the index of the rarest minority value that each row has; 0 if it has none."""
        is_minority = (targets.values != (self.prior > 0.5)) & (targets.weights > 0)
        frequencies = np.where(is_minority, np.minimum(self.prior, 1 - self.prior), np.inf)
        strata = np.where(is_minority.any(axis=1), frequencies.argmin(axis=1) + 1, 0)
        return np.where(targets.is_labelled, strata, UNLABELLED)

    def get_class_columns(self, targets: Targets) -> Array:
        """Return (series, labels) class indices, with `UNLABELLED` where a label is unknown."""
        return np.where(targets.weights > 0, targets.values.astype(int), UNLABELLED)

    def compute_baseline(self, targets: Targets) -> Array:
        return compute_weighted_means(*targets)

    def collect_predictions(self, model: Estimator, data: SeriesSet) -> Array:
        """Return the probabilities of this task's positive values, which may not be the model's."""
        outputs = model.predict_proba(data)
        if isinstance(outputs, list):  # scikit-learn's forests give a matrix for each label
            return np.column_stack(
                [
                    output @ _match_values(classes, positive)
                    for output, classes, (_, positive) in zip(
                        outputs, model.classes_, self.classes.tolist(), strict=True
                    )
                ]
            )
        if np.shape(getattr(model, "classes_", ())) != self.classes.shape:
            return np.asarray(outputs, float)
        is_reversed = [
            _match_values(classes, positive)[0] or _match_values(classes, negative)[1]
            for classes, (negative, positive) in zip(
                model.classes_, self.classes.tolist(), strict=True
            )
        ]
        probabilities: Array = np.where(is_reversed, 1 - outputs, outputs)
        return probabilities

    def compute_metrics(self, targets: Targets, predictions: Array) -> dict[str, float]:
        """Return the means over the labels that define them, and then each label's scores."""
        scores = np.array(
            [
                compute_ranking_scores(*ranking)
                for ranking in self._select_known_entries(targets, predictions).values()
            ]
        )
        by_metric = dict(zip(RANKING_METRICS, scores.T.tolist(), strict=True))
        metrics = {metric: average_scores(values) for metric, values in by_metric.items()} | {
            f"{metric}/{name}": value
            for metric, values in by_metric.items()
            for name, value in zip(self.label_names, values, strict=True)
        }
        if self.threshold is None:
            return metrics
        return metrics | self.compute_alert_metrics(targets, predictions, self.threshold)

    def compute_pooled_metrics(
        self, targets: Targets, predictions: Array
    ) -> dict[str, tuple[float, float]]:
        return {}

    def count_effective_samples(self, targets: Targets, groups: Array) -> dict[str, float]:
        counts = {
            f"/{name}": count_balanced_samples(values[is_known], groups[is_known])
            for name, values, is_known in zip(
                self.label_names, targets.values.T, targets.weights.T > 0, strict=True
            )
            if is_known.any()
        }
        counts[""] = max(counts.values())
        sizes = {metric + key: count for key, count in counts.items() for metric in RANKING_METRICS}
        for name, (is_positive, _, rows) in self.get_alert_outcomes(
            targets, targets.values
        ).items():
            own = count_alert_samples(is_positive, groups[rows])
            sizes |= {f"{metric}/{name}": count for metric, count in own.items()}
        return sizes

    def build_charts(self, targets: Targets, predictions: Array) -> list[Chart]:
        entries = self._select_known_entries(targets, predictions)
        names = [name for name, (outcomes, _) in entries.items() if len(np.unique(outcomes)) == 2]
        is_truncated = len(names) > MAX_CHARTED_LABELS
        subject = f"for the first {MAX_CHARTED_LABELS} labels" if is_truncated else "for each label"
        entries = {name: entries[name] for name in names[:MAX_CHARTED_LABELS]}
        rankings = {name: [entry] for name, entry in entries.items()}
        return build_probability_charts(
            f"ROC {subject}", rankings, f"Calibration {subject}", entries
        )

    def to_columns(self, predictions: Array) -> dict[str, Array]:
        by_prefix = {
            "prediction": self.decode_probabilities(predictions),
            "p": predictions.round(6),
        }
        return {
            f"{prefix}_{name}": column
            for prefix, matrix in by_prefix.items()
            for name, column in zip(self.label_names, matrix.T, strict=True)
        }

    def configure_evaluation(self, y: Labels, data: SeriesSet, options: EvaluationOptions) -> Self:
        options.check_applicable(self.name, "threshold")
        self.check_threshold_goal(options.threshold)
        return self

    def configure_prediction(self, options: EvaluationOptions) -> Self:
        options.check_applicable(self.name)
        return self

    def describe_targets(self) -> dict[str, object]:
        """State each positive value that is not 1 or True."""
        positives = zip(self.label_names, self.classes[:, 1].tolist(), strict=True)
        stated = {name: value for name, value in positives if value not in (1, None)}
        facts: dict[str, object] = {"positive_values": stated} if stated else {}
        if self.threshold is not None:
            thresholds = np.broadcast_to(self.threshold, len(self.label_names)).tolist()
            facts["threshold"] = dict(zip(self.label_names, thresholds, strict=True))
        return facts

    def check_training_targets(self, targets: Targets) -> None:
        """Report the labels from which nothing can be learned. At least one must vary."""
        entries = self._select_known_entries(targets, targets.values)
        constant = [name for name, (outcomes, _) in entries.items() if len(np.unique(outcomes)) < 2]
        if len(constant) == len(entries):
            raise InputError("Every column of y has one class or none; expected two in some.")
        if constant:
            emit_warning(
                f"The labels {format_items(constant)} have fewer than two classes in training, so "
                "their predictions are about constant."
            )

    def _select_known_entries(
        self, targets: Targets, predictions: Array
    ) -> dict[str, tuple[Array, Array]]:
        """Return each label's (outcomes, probabilities) in the rows where it is known."""
        columns = zip(targets.values.T, predictions.T, targets.weights.T > 0, strict=True)
        return {
            name: (values[is_known] > 0, probabilities[is_known])
            for name, (values, probabilities, is_known) in zip(
                self.label_names, columns, strict=True
            )
        }


def _validate_label_matrix(y: Labels | None, data: SeriesSet) -> Array:
    labels = validate_targets(y, data)
    if labels.ndim != 2 or labels.dtype.kind in "VmM":
        raise InputError(
            f"y has the shape {labels.shape} and the dtype {labels.dtype}; expected a matrix of "
            "series by binary labels. Name several columns in `label=`."
        )
    return labels


def _match_values(items: Array, value: object) -> Array:
    """Return which `items` equal `value`, unless that is None. 1, 1.0, "1" and True are equal."""
    names = convert_to_strings(np.append(items.astype(object), np.array([value], object)))
    names = np.where(names == "True", "1", np.where(names == "False", "0", names))
    is_match: Array = (names[:-1] == names[-1]) & ~is_missing(items) & (value is not None)
    return is_match


def _encode_columns(labels: Array, classes: Array, names: tuple[str, ...]) -> Targets:
    values, is_known = np.zeros(labels.shape), ~is_missing(labels.ravel()).reshape(labels.shape)
    for index, (column, (negative, positive)) in enumerate(
        zip(labels.T, classes.tolist(), strict=True)
    ):
        is_positive = _match_values(column, positive)
        is_other = is_known[:, index] & ~is_positive & ~_match_values(column, negative)
        if is_other.any() and None not in (negative, positive):
            raise InputError(
                f"The label {names[index]!r} has the values "
                f"{format_items(np.unique(convert_to_strings(column[is_other])), 3)}; expected "
                f"{negative!r} or {positive!r}, as in training."
            )
        values[:, index] = is_other if positive is None else is_positive
    return Targets(values, is_known)
