"""A baseline that sees only when series were measured. If it predicts well, that is a leak."""

from typing import Self

import numpy as np
lazy from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from uneven.core.notices import emit_warning
from uneven.core.types import Array, Labels
from uneven.data.arrays import convert_to_series_set
from uneven.data.series import SeriesLike
from uneven.evaluation.out_of_fold import CrossValidator
from uneven.evaluation.results import Score, get_score_value
from uneven.features.sampling import (
    LEAKAGE_AUROC_THRESHOLD,
    compute_sampling_features,
    describe_sampling_leak,
    has_varying_sampling,
    select_common_channels,
)
from uneven.models.base import SeriesClassifier
from uneven.tasks.base import Task
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.inference import fit_class_task
from uneven.tasks.multilabel import MultiLabelTask

MIN_RELATIVE_LEAKAGE_AUROC, LEAKAGE_AUROC_FRACTION = 0.7, 0.8
N_TREES, MAX_SAMPLES_PER_TREE = 60, 5_000


class SamplingClassifier(SeriesClassifier):
    """A forest on durations, counts and missingness. It never sees a value."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: SeriesLike, y: Labels) -> Self:
        data = convert_to_series_set(X)
        self.task_ = fit_class_task(y, data)
        targets = self.task_.encode_targets(y, data)
        self.channels_, rows = select_common_channels(data), targets.is_labelled
        # For several labels, one forest serves all, and an unknown label counts as its prior.
        forest_class, outputs = (
            (RandomForestRegressor, np.where(targets.weights, targets.values, self.class_prior_))
            if isinstance(self.task_, MultiLabelTask)
            else (RandomForestClassifier, self.task_.get_strata(targets))
        )
        self.forest_ = forest_class(
            N_TREES,
            min_samples_leaf=int(np.clip(rows.sum() / 50, 1, 10)),
            max_features="sqrt",
            max_samples=min(MAX_SAMPLES_PER_TREE, int(rows.sum())),
            random_state=self.random_state % 2**32,
        ).fit(compute_sampling_features(data, self.channels_)[rows], outputs[rows])
        return self

    def predict_proba(self, X: SeriesLike) -> Array:
        features = compute_sampling_features(convert_to_series_set(X), self.channels_)
        predict = getattr(self.forest_, "predict_proba", self.forest_.predict)
        probabilities: Array = predict(features)
        return probabilities


def has_sampling_baseline(task: Task) -> bool:
    """Return whether `task` predicts classes. Survival records end at the event by nature."""
    return isinstance(task, ClassificationTask | MultiLabelTask)


def compute_sampling_auroc(
    validator: CrossValidator, model_scores: dict[str, Score], seed: int
) -> float | None:
    """Return the baseline's mean AUROC, if the task has one, and warn if it indicates a leak."""
    if not has_sampling_baseline(validator.task):
        return None
    if not has_varying_sampling(validator.data):
        return 0.5
    scores = validator.score_folds(validator.predict_folds(SamplingClassifier(seed)))
    warn_if_sampling_leaks(scores, model_scores)
    return scores["auroc"]["mean"]


def warn_if_sampling_leaks(sampling: dict[str, Score], model: dict[str, Score]) -> str | None:
    """Emit and return the notice for the highest AUROC that indicates a leak, if any does."""
    leaks = [
        (score["mean"], name.partition("/")[2])
        for name, score in sampling.items()
        if name.partition("/")[0] == "auroc" and _indicates_leak(score, model.get(name, {}))
    ]
    if not leaks:
        return None
    auroc, label_name = max(leaks)
    emit_warning(warning := describe_sampling_leak(auroc or 0, label_name))
    return warning


def _indicates_leak(sampling: Score, model: Score) -> bool:
    """Return whether the baseline's AUROC is high beyond its standard error."""
    model_auroc, mean, std = get_score_value(model), sampling["mean"], sampling["std"]
    if mean is None or std is None or mean - 2 * std / len(sampling["folds"]) ** 0.5 < 0.6:
        return False
    explains_model = model_auroc is not None and (
        mean - 0.5 >= LEAKAGE_AUROC_FRACTION * (model_auroc - 0.5)
    )
    return mean >= (MIN_RELATIVE_LEAKAGE_AUROC if explains_model else LEAKAGE_AUROC_THRESHOLD)
