"""Out-of-fold predictions of any estimator, scored by its task."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from uneven.core.cluster import map_on_cluster
from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array
from uneven.data.labels import UNLABELLED, validate_targets
from uneven.data.series import SeriesSet
from uneven.evaluation.held_out import split_by_column
from uneven.evaluation.results import Score, aggregate_fold_scores
from uneven.evaluation.subgroups import Columns
from uneven.tasks.base import Estimator, Targets, Task, fit_threshold
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.splits import Split, make_outer_splits
from uneven.tasks.thresholds import ThresholdGoal


def mark_labels_as_classes(data: SeriesSet) -> SeriesSet:
    """Prevent a fold from taking for quantities the labels that are classes in the whole set."""
    return replace(data, roles={**data.roles, "label_type": "class"})


def _get_weight_keyword(model: Estimator) -> str:
    """Return the keyword of `fit` that takes sample weights; in a pipeline, its last step's."""
    if isinstance(model, Pipeline):
        name, last_step = model.steps[-1]
        return f"{name}__{_get_weight_keyword(last_step)}"
    if not has_fit_parameter(model, "sample_weight"):
        raise InputError(
            f"`sample_weight=` is given, but {type(model).__name__}.fit has no such parameter. "
            "Remove it."
        )
    return "sample_weight"


@dataclass(frozen=True)
class CrossValidator:
    """One set of folds, on which several estimators can be scored.

    A series that the task does not score is never tested, but is trained on with its label.
    """

    data: SeriesSet
    labels: Array
    task: Task
    targets: Targets
    splits: list[Split]
    split_names: tuple[str, ...] = ()  # what each holds out, unless they are random

    @classmethod
    def from_task(
        cls, data: SeriesSet, task: Task, n_folds: int, seed: int, hold_out: Columns | None = None
    ) -> Self:
        labels = validate_targets(data.labels, data)
        targets = task.encode_targets(labels, data)
        strata = np.where(targets.is_labelled, task.get_strata(targets), UNLABELLED)
        named = (
            {}
            if hold_out is None
            else split_by_column(data, hold_out, targets.is_labelled, n_folds)
        )
        splits = list(named.values()) or make_outer_splits(data, strata, n_folds, seed)
        data = mark_labels_as_classes(data) if task.loss == "softmax" else data
        return cls(data, labels, task, targets, splits, tuple(named))

    @property
    def pooled_rows(self) -> Array:
        return np.concatenate([test for _, test in self.splits])

    @property
    def pooled_targets(self) -> Targets:
        """The targets of all test sets, concatenated."""
        return self.targets.select_rows(self.pooled_rows)

    def predict_folds(self, model: Estimator, sample_weight: Array | None = None) -> list[Array]:
        """Return, for each split, the predictions of a copy of `model` for its test series."""
        return self.predict_with_thresholds(model, sample_weight)[0]

    def predict_with_thresholds(
        self,
        model: Estimator,
        sample_weight: Array | None = None,
        goal: ThresholdGoal | None = None,
    ) -> tuple[list[Array], list[Task]]:
        """Also return the task with each split's threshold, which its test series do not affect."""
        positive = self.task.describe_targets().get("positive")
        if positive is not None and "positive" in model.get_params(deep=False):
            model = clone(model).set_params(positive=positive)  # A fold's rarer class may differ.
        if goal is not None and "threshold" in model.get_params(deep=False):
            model, goal = clone(model).set_params(threshold=goal), None
        if isinstance(goal, Mapping) and len(self.splits) < 2:
            raise InputError(
                f"{type(model).__name__} cannot resolve the goal of `threshold=` with one split. "
                "Pass a number."
            )
        predictions, tasks = map(list, zip(*self._fit_folds(model, sample_weight), strict=True))
        if goal is None:
            return predictions, tasks
        pooled, targets = np.concatenate(predictions), self.pooled_targets
        folds = np.arange(len(tasks)).repeat(list(map(len, predictions)))
        masks = [(folds != fold) | (len(tasks) < 2) for fold in range(len(tasks))]
        return predictions, [
            fit_threshold(self.task, goal, targets.select_rows(rows), pooled[rows])
            for rows in masks
        ]

    def _fit_folds(
        self, model: Estimator, sample_weight: Array | None
    ) -> Iterator[tuple[Array, Task]]:
        strata = self.task.get_strata(self.targets)
        weights = {} if sample_weight is None else {_get_weight_keyword(model): sample_weight}

        def predict_fold(split: Split) -> tuple[Array, Task]:
            train, test = split
            if (
                isinstance(self.task, ClassificationTask)
                and len(np.setdiff1d(strata[train], UNLABELLED)) < 2
            ):
                rare = np.unique(self.labels[test][~np.isin(strata[test], strata[train])])
                raise InputError(
                    f"The labels {format_items(rare)} have too few series or groups for folds; "
                    "expected each in at least two."
                )
            keywords = {name: values[train] for name, values in weights.items()}
            fitted = clone(model).fit(self.data[train], self.labels[train], **keywords)
            task = self.task
            if getattr(fitted, "threshold_", None) is not None:
                task = task.replace_threshold(fitted.threshold_)
            return task.collect_predictions(fitted, self.data[test]), task

        return map_on_cluster(predict_fold, self.splits)

    def predict_baseline(self) -> list[Array]:
        """Return, for each split, the best constant prediction from its training set."""
        is_labelled = self.targets.is_labelled
        return [
            repeat_baseline(
                self.task, self.targets.select_rows(train[is_labelled[train]]), len(test)
            )
            for train, test in self.splits
        ]

    def score_folds(
        self, predictions: list[Array], tasks: list[Task] | None = None
    ) -> dict[str, Score]:
        folds = zip(tasks or [self.task] * len(predictions), self.splits, predictions, strict=True)
        scores = aggregate_fold_scores(
            [
                task.compute_metrics(self.targets.select_rows(test), own)
                for task, (_, test), own in folds
            ]
        )
        pooled = self.task.compute_pooled_metrics(self.pooled_targets, np.concatenate(predictions))
        for name, (value, perfect) in pooled.items():
            scores[name] |= {"mean": value, "std": None, "perfect": perfect}
        return scores


def repeat_baseline(task: Task, targets: Targets, row_count: int) -> Array:
    """Return `row_count` copies of the best constant prediction of `targets`."""
    return np.repeat(task.compute_baseline(targets)[None], row_count, axis=0)
