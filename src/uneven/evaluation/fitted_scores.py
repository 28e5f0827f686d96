"""`evaluate`: scores of a fitted model on new series, with bootstrap intervals."""

from collections.abc import Sequence
from contextlib import suppress
from typing import cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from uneven.core.exceptions import InputError, check_integer
from uneven.core.notices import deduplicate_warnings, emit_warning
from uneven.core.seeds import resolve_seed
from uneven.core.types import Label, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.series import SeriesLike, SeriesSet
from uneven.evaluation.backtests import Backtest, add_last_value_baseline, choose_horizons
from uneven.evaluation.bootstrap import (
    ScoredPredictions,
    bootstrap_scores,
    compare_predictions,
    score_predictions,
)
from uneven.evaluation.imputation import ImputationErrors
from uneven.evaluation.out_of_fold import CrossValidator, repeat_baseline
from uneven.evaluation.results import Result
from uneven.evaluation.sampling import compute_sampling_auroc, has_sampling_baseline
from uneven.evaluation.subgroups import Columns, find_subgroups, resolve_columns
from uneven.evaluation.task_resolution import (
    FORECASTING_TASK_NAME,
    IMPUTATION_TASK_NAME,
    attach_labels,
    check_unused_keywords,
    find_scored_series,
    find_unlabelled_task,
)
from uneven.models.base import SeriesModel
from uneven.models.capabilities import HasTask
from uneven.tasks.base import Estimator, EvaluationOptions, fit_threshold
from uneven.tasks.inference import fit_class_task
from uneven.tasks.splits import encode_groups
from uneven.tasks.thresholds import ThresholdGoal

RESAMPLE_COUNT, SAMPLING_FOLD_COUNT = 1000, 5


@deduplicate_warnings()
def evaluate(
    model: Estimator,
    X: SeriesLike,
    y: Labels | None = None,
    *,
    n_resamples: int = RESAMPLE_COUNT,
    positive: Label | None = None,
    landmark: float | str | None = None,
    times: Sequence[float | str] | None = None,
    threshold: ThresholdGoal | None = None,
    by: Columns | None = None,
    reference: Estimator = None,
    random_state: Seed = 0,
) -> Result:
    """Score a fitted model, with 95% intervals from a bootstrap over groups.

    Parameters
    ----------
    model : fitted estimator
        One that was fitted without labels is scored on values masked from it, and a `Forecaster`
        on later values, beside the last value.
    X : SeriesSet or array-like
        The test series.
    y : array-like of shape (n_series,) or (n_series, n_outputs), default=None
        The labels; by default those of `X`.
    n_resamples : int, default=1000
        The number of bootstrap samples.
    positive : label, default=None
        Of two classes, the one that is scored. By default the model's `positive_`.
    landmark : float or str, default=None
        For survival, the time up to which series are observed. Only those still at risk are scored.
    times : sequence of float or str, default=None
        For survival, the times at which predictions are scored; for forecasts, the horizons.
    threshold : float or mapping, default=None
        The alert threshold; by default the model's. A goal is resolved on these series.
    by : str, list of str, mapping or data frame, default=None
        Static features, or a name with a value for each series, whose subgroups are also scored.
    reference : fitted estimator, default=None
        A second model, whose scores on the same series are subtracted in "differences".
    random_state : int, RandomState, Generator or None, default=0
        Fixes the resampling and the mask.

    Returns
    -------
    dict
        "task" and "series"; "seen_series" and "seen_groups", which count the overlap with the
        training data; and "scores", which has "value", "low" and "high" for each metric. With
        labels, each also has "baseline", the score of the best constant for these targets; and the
        result has facts such as "positive", and "sampling_auroc", which is None unless there are
        classes and enough series for folds. "subgroups" has "series" and "scores" for each column
        and level of `by`.

    Examples
    --------
    >>> uneven.evaluate(model, new)["scores"]["auroc"]["value"]
    """
    check_integer("n_resamples", n_resamples)
    data, seed = convert_to_series_set(X), resolve_seed(random_state)
    options = EvaluationOptions(positive, landmark, times, threshold)
    result, scored = score_fitted_model(model, data, options, by, n_resamples, seed, y)
    if reference is not None:
        other_result, other = score_fitted_model(reference, data, options, None, 1, seed, y)
        if scored is None or other is None:
            raise InputError(
                f"`reference=` compares models that predict labels; got the tasks "
                f"{result['task']!r} and {other_result['task']!r}."
            )
        result["differences"] = compare_predictions(scored, other, n_resamples, seed)
    return result


def score_fitted_model(
    model: Estimator,
    data: SeriesSet,
    options: EvaluationOptions,
    by: Columns | None,
    n_resamples: int,
    seed: int,
    y: Labels | None = None,
) -> tuple[Result, ScoredPredictions | None]:
    """Return the result of `evaluate`, and the predictions if they are of labels."""
    check_is_fitted(model)
    unlabelled_task = find_unlabelled_task(model, has_labels=isinstance(model, HasTask))
    if unlabelled_task:
        check_unused_keywords(unlabelled_task, by=by)
    groups, times = encode_groups(data), options.times
    if unlabelled_task == FORECASTING_TASK_NAME:
        options.check_applicable(unlabelled_task, "times")
        backtest = Backtest.from_fitted_model(model, data, choose_horizons(data, times), seed)
        scores = bootstrap_scores(backtest.compute_scores, groups, {}, n_resamples, seed)
        add_last_value_baseline(scores, [backtest])
        return _start_result(unlabelled_task, model, data) | {"scores": scores}, None
    if unlabelled_task:
        options.check_applicable(IMPUTATION_TASK_NAME, "positive")
        errors = ImputationErrors.from_fitted_model(model, model._check_value_shifts(data), seed)
        scores = bootstrap_scores(errors.compute_scores, groups, {}, n_resamples, seed)
        return _start_result(IMPUTATION_TASK_NAME, model, data) | {"scores": scores}, None
    labelled, columns = attach_labels(data, y), resolve_columns(data, by, "by")
    rows, task, targets = find_scored_series(model, labelled, options)
    data = labelled[rows]
    subgroups = find_subgroups(data, {name: values[rows] for name, values in columns.items()})
    predictions = task.collect_predictions(model, data)
    task = fit_threshold(task, options.threshold, targets, predictions)
    scored = ScoredPredictions(task, targets, predictions, groups[rows], data.ids)
    scores = score_predictions(task, targets, predictions, groups[rows], n_resamples, seed)
    baseline = task.compute_metrics(targets, repeat_baseline(task, targets, len(data)))
    for name, score in scores.items():
        score["baseline"] = None if np.isnan(value := baseline.get(name, np.nan)) else value
    for name, (_, perfect) in task.compute_pooled_metrics(targets, predictions).items():
        scores[name]["perfect"] = perfect
    result = _start_result(task.name, model, data) | {"scores": scores, "sampling_auroc": None}
    if has_sampling_baseline(task):
        with suppress(InputError):  # Too few series or classes for folds are still scored.
            own_task = fit_class_task(data.labels, data)
            validator = CrossValidator.from_task(data, own_task, SAMPLING_FOLD_COUNT, seed)
            result["sampling_auroc"] = compute_sampling_auroc(validator, scores, seed)
    if subgroups:
        result["subgroups"] = scored.score_subgroups(subgroups, n_resamples, seed)
    return result | cast(Result, task.describe_targets()), scored


def _start_result(task_name: str, model: Estimator, data: SeriesSet) -> Result:
    """Return the counts of all series and of those seen in training, and warn of the latter."""
    if not isinstance(model, SeriesModel):
        return {"task": task_name, "series": len(data)}
    records = model.training_record_, *model.recalibration_records_
    overlap = np.max([record.count_overlap(data) for record in records], 0).tolist()
    action = "fitted or recalibrated" if model.recalibration_records_ else "fitted"
    for unit, count in zip(("series", "groups"), overlap, strict=True):
        if count:
            emit_warning(
                f"The model was {action} on {count:,} of these {unit}, so the scores are too "
                "optimistic.",
                cause=f"overlap of {unit}",
            )
    return {
        "task": task_name,
        "series": len(data),
        "seen_series": overlap[0],
        "seen_groups": overlap[1],
    }
