"""The task by which an estimator is scored, whether or not it is from this package."""

from dataclasses import replace

import numpy as np
from sklearn.base import is_classifier, is_regressor

from uneven.core.exceptions import InputError
from uneven.core.types import Array, Labels
from uneven.data.labels import (
    get_label_kind,
    get_target_names,
    is_label_matrix,
    is_missing,
    validate_labels,
    validate_targets,
)
from uneven.data.series import SeriesSet
from uneven.models.capabilities import CreatesTask, HasTask, SupportsForecasting, SupportsImputation
from uneven.tasks.base import Estimator, EvaluationOptions, Targets, Task
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.inference import fit_task, infer_task_name

IMPUTATION_TASK_NAME, FORECASTING_TASK_NAME = "imputation", "forecasting"


def find_unlabelled_task(model: Estimator, has_labels: bool) -> str | None:
    """Return the task by which `model` is scored on the series' own values, if not on labels."""
    if isinstance(model, SupportsForecasting):
        return FORECASTING_TASK_NAME
    is_imputer = isinstance(model, SupportsImputation) and not (has_labels and is_classifier(model))
    return IMPUTATION_TASK_NAME if is_imputer else None


def attach_labels(data: SeriesSet, y: Labels | None) -> SeriesSet:
    """Return `data` with `y` as its labels, and their names; by default with its own labels."""
    y = data.labels if y is None else y
    labels, roles = validate_targets(y, data), dict(data.roles)
    if y is not data.labels and roles.get("label_type") == "number":
        del roles["label_type"]  # It describes the labels that were read.
    if is_label_matrix(labels):
        roles["label_columns"] = get_target_names(y, data, labels.shape[1])
    else:
        labels = labels.reshape(len(data))
    return replace(data, labels=labels.copy(), roles=roles)


def resolve_task(
    model: Estimator, data: SeriesSet, options: EvaluationOptions, is_fitted: bool
) -> Task:
    """Return the task of `model`, configured for `data.labels`.

    A fitted model's own prior decides the positive class.
    """
    labels = validate_targets(data.labels, data)
    task: Task
    if is_fitted and isinstance(model, HasTask):
        task = model.task_
    elif isinstance(model, CreatesTask):
        task = model._create_task(data, labels)
    elif get_label_kind(labels) != "scalar":
        task = fit_task(infer_task_name(labels, data), labels, data)
    elif is_fitted and hasattr(model, "classes_") and not is_label_matrix(labels):
        counts = [np.sum(validate_labels(labels, data) == label) for label in model.classes_]
        task = ClassificationTask(model.classes_, np.array(counts))
    else:
        task = fit_task(_infer_foreign_task_name(model, data), labels, data)
    if options.positive is None:
        options = options._replace(positive=getattr(model, "positive", None))
    return task.configure_evaluation(labels, data, options)


def _infer_foreign_task_name(model: Estimator, data: SeriesSet) -> str:
    if is_regressor(model):
        return "regression"
    return "classification" if is_classifier(model) else infer_task_name(data.labels, data)


def select_scored_series(
    model: Estimator, data: SeriesSet, options: EvaluationOptions
) -> tuple[SeriesSet, Task, Targets]:
    """Return the series on which the fitted `model` is scored, its task, and their targets."""
    rows, task, targets = find_scored_series(model, data, options)
    return data[rows], task, targets


def find_scored_series(
    model: Estimator, data: SeriesSet, options: EvaluationOptions
) -> tuple[Array, Task, Targets]:
    if not (has_label := ~is_missing(validate_targets(data.labels, data))).any():
        raise InputError("No series has a label; expected at least one to score against.")
    data = data[has_label]
    task = resolve_task(model, data, options, is_fitted=True)
    targets = task.encode_targets(data.labels, data)
    if not (is_scored := targets.is_labelled).any():
        raise InputError("No labelled series can be scored; expected one at risk at `landmark=`.")
    return np.flatnonzero(has_label)[is_scored], task, targets.select_rows(is_scored)


def check_unused_keywords(task_name: str, **keywords: object) -> None:
    for name, value in keywords.items():
        if value is not None:
            raise InputError(f"`{name}=` does not apply to {task_name}. Remove it.")
