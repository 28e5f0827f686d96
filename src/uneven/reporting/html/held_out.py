"""Held-out predictions and importances, from one fit for each fold or from a fitted model."""

import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from uneven.core.cluster import map_on_cluster
from uneven.core.exceptions import InputError
from uneven.core.notices import Notice
from uneven.core.types import Array
from uneven.data.overview import get_source_column_names
from uneven.data.series import SeriesSet
from uneven.evaluation.bootstrap import ScoredPredictions
from uneven.evaluation.explanation.importance import compute_importance
from uneven.evaluation.fitted_scores import SAMPLING_FOLD_COUNT
from uneven.evaluation.out_of_fold import CrossValidator
from uneven.evaluation.results import Score
from uneven.evaluation.sampling import SamplingClassifier, has_sampling_baseline
from uneven.evaluation.task_resolution import find_scored_series, resolve_task
from uneven.preprocessing.fitted_ranges import mark_checked
from uneven.tasks.base import Estimator, EvaluationOptions, Task, fit_threshold
from uneven.tasks.inference import fit_class_task
from uneven.tasks.splits import Split, encode_groups

# Importance costs a prediction for each feature of each sampled series.
MAX_IMPORTANCE_SERIES, MAX_IMPORTANCE_PREDICTIONS, MAX_RANKED_FEATURES = 2_000, 60_000, 400


class HeldOutResults(NamedTuple):
    rows: Array  # the scored series, in ascending order
    scored: ScoredPredictions
    importance: (
        pl.DataFrame | None
    )  # None if the score is undefined, or there are too many features
    sampling_scores: dict[str, Score]  # over folds; empty unless the task has classes
    sampling_predictions: Array | None = None  # in the layout of `scored.predictions`


def cross_validate_model(
    model: Estimator, data: SeriesSet, options: EvaluationOptions, n_folds: int, seed: int
) -> HeldOutResults:
    task = resolve_task(model, data, options, is_fitted=False)
    validator = CrossValidator.from_task(mark_checked(data), task, n_folds, seed)
    rows, order = np.sort(validator.pooled_rows), np.argsort(validator.pooled_rows)
    sampling_scores, sampling_predictions = {}, None
    if has_sampling_baseline(task):  # It is quick, and rejects classes too rare for the folds.
        folds = validator.predict_folds(SamplingClassifier(seed))
        sampling_scores = validator.score_folds(folds)
        sampling_predictions = np.concatenate(folds)[order]

    def evaluate_fold(split: Split) -> tuple[Array, pl.DataFrame | None]:
        train, test = split
        fitted = clone(model).fit(validator.data[train], validator.labels[train])
        held_out = validator.data[test]
        predictions = task.collect_predictions(fitted, held_out)
        return predictions, _estimate_importance(fitted, task, held_out, n_folds, seed)

    by_fold, importances = zip(*map_on_cluster(evaluate_fold, validator.splits), strict=True)
    targets, predictions = validator.targets.select_rows(rows), np.concatenate(by_fold)[order]
    goal = getattr(model, "threshold", None) if options.threshold is None else options.threshold
    task = fit_threshold(task, goal, targets, predictions)
    scored = ScoredPredictions(
        task, targets, predictions, encode_groups(data)[rows], data.ids[rows]
    )
    importance = average_importances([table for table in importances if table is not None])
    return HeldOutResults(rows, scored, importance, sampling_scores, sampling_predictions)


def validate_fitted_model(
    model: Estimator, data: SeriesSet, options: EvaluationOptions, seed: int
) -> HeldOutResults:
    rows, task, targets = find_scored_series(model, data, options)
    groups, data = encode_groups(data)[rows], data[rows]
    predictions = task.collect_predictions(model, data)
    task = fit_threshold(task, options.threshold, targets, predictions)
    sampling_scores = {}
    if has_sampling_baseline(task):
        with suppress(InputError):  # Too few series or classes for folds are still scored.
            own_task = fit_class_task(data.labels, data)
            validator = CrossValidator.from_task(data, own_task, SAMPLING_FOLD_COUNT, seed)
            folds = validator.predict_folds(SamplingClassifier(seed))
            sampling_scores = validator.score_folds(folds)
    scored = ScoredPredictions(task, targets, predictions, groups, data.ids)
    importance = _estimate_importance(model, task, mark_checked(data), 1, seed)
    return HeldOutResults(rows, scored, importance, sampling_scores)


def _estimate_importance(
    model: Estimator, task: Task, data: SeriesSet, n_folds: int, seed: int
) -> pl.DataFrame | None:
    feature_count = len(set(get_source_column_names(data).values())) + len(data.static_features)
    if feature_count > MAX_RANKED_FEATURES:
        return None
    series_count = min(MAX_IMPORTANCE_SERIES, MAX_IMPORTANCE_PREDICTIONS // feature_count)
    facts = task.describe_targets()
    keywords: dict[str, Estimator] = {name: facts.get(name) for name in ("positive", "landmark")}
    # The predictions for these series have already emitted the notices about them.
    # An estimator from outside the package may reject a missing channel, or predict NaN for it.
    with (
        warnings.catch_warnings(action="ignore", category=Notice),
        suppress(InputError, ValueError, RuntimeWarning),
    ):
        warnings.filterwarnings("error", "invalid value encountered in cast", RuntimeWarning)
        return compute_importance(
            model, data, **keywords, max_series=max(2, series_count // n_folds), random_state=seed
        )
    return None


def average_importances(tables: list[pl.DataFrame]) -> pl.DataFrame | None:
    """Return the mean over folds. Their test sets are disjoint, so margins add in quadrature."""
    if not tables:
        return None
    importance, margin = pl.col("importance"), pl.col("upper") - pl.col("importance")
    means = (
        pl.concat(tables)
        .group_by("channel", maintain_order=True)
        .agg(importance.mean(), margin=(margin.pow(2).mean() / importance.count()).sqrt())
    )
    return means.select(
        "channel",
        importance,
        lower=importance - pl.col("margin"),
        upper=importance + pl.col("margin"),
    ).sort("importance", descending=True, nulls_last=True, maintain_order=True)
