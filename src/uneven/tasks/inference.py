"""The task that a set of labels implies."""

from uneven.core.notices import emit_warning
from uneven.core.registry import TASK_MODELS
from uneven.core.types import Label, Labels
from uneven.data.labels import (
    get_label_kind,
    has_numeric_targets,
    is_label_matrix,
    validate_targets,
)
from uneven.data.series import SeriesSet
from uneven.tasks.base import EvaluationOptions, Task
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.multilabel import MultiLabelTask
from uneven.tasks.timed.point_labels import collect_dynamic_labels, create_placeholder_series
lazy from uneven.tasks.regression import RegressionTask
lazy from uneven.tasks.timed.dynamic import DynamicTask
lazy from uneven.tasks.timed.survival import SurvivalTask

_LABEL_DESCRIPTIONS = {
    "multilabel": "several binary columns",
    "regression": "quantities",
    "survival": "events with durations",
    "dynamic-classification": "classes that change in time",
    "dynamic-regression": "quantities that change in time",
}


def infer_task_name(y: Labels | None, data: SeriesSet) -> str:
    """Return the key of `TASK_MODELS` that suits the labels."""
    labels = validate_targets(y, data)
    if get_label_kind(labels) == "dynamic":
        points = collect_dynamic_labels(labels, data).labels
        is_numeric = has_numeric_targets(points, create_placeholder_series(points, data))
        return "dynamic-regression" if is_numeric else "dynamic-classification"
    if get_label_kind(labels) == "survival":
        return "survival"
    if has_numeric_targets(labels, data):
        return "regression"
    return "multilabel" if is_label_matrix(labels) else "classification"


def choose_default_task(data: SeriesSet, keyword: str) -> str:
    """Infer the task of `data.labels`, with a notice that names the overriding `keyword`."""
    if (name := infer_task_name(data.labels, data)) != "classification":
        emit_warning(
            f"The labels are {_LABEL_DESCRIPTIONS[name]}, so the task is {name!r} and the model "
            f"is {TASK_MODELS[name]!r}. To choose another, set `{keyword}=`."
        )
    return name


def fit_task(name: str, y: Labels | None, data: SeriesSet) -> Task:
    """Fit the task `name`, with its defaults. The shape of `y` decides between the class tasks."""
    if name == "dynamic-classification":
        return DynamicTask.fit_classes(y, data)
    if name == "dynamic-regression":
        return DynamicTask.fit_numbers(y, data)
    if name == "survival":
        return SurvivalTask.fit(y, data)
    return RegressionTask.fit(y, data) if name == "regression" else fit_class_task(y, data)


def fit_class_task(
    y: Labels | None, data: SeriesSet, positive: Label | None = None
) -> ClassificationTask | MultiLabelTask:
    """Fit the task of one class label, or of a matrix of binary labels."""
    if not is_label_matrix(validate_targets(y, data)):
        return ClassificationTask.fit(y, data, positive)
    EvaluationOptions(positive).check_applicable(MultiLabelTask.name)
    return MultiLabelTask.fit(y, data)
