"""`cross_validate`: scores of copies of a model over folds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from uneven.core.cluster import map_on_cluster
from uneven.core.exceptions import check_integer
from uneven.core.notices import deduplicate_warnings, emit_warning
from uneven.core.seeds import resolve_seed
from uneven.core.types import Label, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import validate_sample_weight
from uneven.data.series import SeriesLike, SeriesSet
from uneven.evaluation.backtests import cross_validate_forecaster
from uneven.evaluation.bootstrap import (
    ScoredPredictions,
    compare_predictions,
)
from uneven.evaluation.imputation import ImputationErrors
from uneven.evaluation.out_of_fold import CrossValidator
from uneven.evaluation.results import Result, aggregate_fold_scores
from uneven.evaluation.sampling import compute_sampling_auroc
from uneven.evaluation.subgroups import Columns, find_subgroups, resolve_columns
from uneven.evaluation.task_resolution import (
    FORECASTING_TASK_NAME,
    attach_labels,
    check_unused_keywords,
    find_unlabelled_task,
    resolve_task,
)
from uneven.preprocessing.fitted_ranges import mark_checked
from uneven.tasks.base import Estimator, EvaluationOptions
from uneven.tasks.splits import Split, encode_groups, make_outer_splits
from uneven.tasks.thresholds import ThresholdGoal

RESAMPLE_COUNT = 500


class ValidationSettings(NamedTuple):
    n_folds: int
    seed: int
    by: Columns | None = None
    hold_out: Columns | None = None
    sample_weight: ArrayLike | None = None


@deduplicate_warnings()
def cross_validate(
    model: Estimator,
    X: SeriesLike,
    y: Labels | None = None,
    *,
    n_folds: int = 5,
    positive: Label | None = None,
    landmark: float | str | None = None,
    times: Sequence[float | str] | None = None,
    threshold: ThresholdGoal | None = None,
    by: Columns | None = None,
    reference: Estimator = None,
    hold_out: Columns | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: Seed = 0,
) -> Result:
    """Score copies of a model over stratified folds that keep groups together.

    A model that imputes, and has no labels to learn, is scored on values masked from it. A
    `Forecaster` is scored on later values, beside the last value.

    Parameters
    ----------
    model : estimator
        It is cloned for each fold.
    X : SeriesSet or array-like
        The series.
    y : array-like of shape (n_series,) or (n_series, n_outputs), default=None
        The labels; by default those of `X`.
    n_folds : int, default=5
        The number of folds.
    positive : label, default=None
        Of two classes, the one that is scored. By default 1 or True, else the rarer.
    landmark : float or str, default=None
        For survival, the time up to which series are observed. Only those still at risk are scored.
    times : sequence of float or str, default=None
        For survival, the times at which predictions are scored; for forecasts, the horizons.
    threshold : float or mapping, default=None
        The alert threshold; by default the model's. A goal is resolved outside each test fold.
    by : str, list of str, mapping or data frame, default=None
        Static features, or a name with a value for each series, whose subgroups are also scored.
    reference : estimator, default=None
        A second model, whose scores on the same series are subtracted in "differences".
    hold_out : str or mapping, default=None
        Instead of random folds, test each value of a static feature in turn; or those of a name
        with a value for each series. "latest" tests the last 1 / `n_folds` of the series by their
        starting date, and "latest:year" or {"latest": values} by other values.
    sample_weight : array-like of shape (n_series,), default=None
        Each series' weight in fitting. The scores are unweighted.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the folds and the masks.

    Returns
    -------
    dict
        "task", "series", "folds", and "scores", which has "mean", "std" and "folds" for each
        metric. With labels, each also has "baseline", the score of each training fold's best
        constant; and the result has facts such as "positive" and, for classes, the
        "sampling_auroc" of a model that sees only durations, counts and missingness. "subgroups"
        and "differences" are as in `evaluate`, from the out-of-fold predictions. With
        `hold_out`, "held_out" names the folds, and they are also subgroups.

    Examples
    --------
    >>> uneven.cross_validate(uneven.Classifier(), data)["scores"]["auroc"]["mean"]
    """
    options = EvaluationOptions(positive, landmark, times, threshold)
    models = [model] if reference is None else [reference, model]
    settings = ValidationSettings(n_folds, resolve_seed(random_state), by, hold_out, sample_weight)
    return cross_validate_models(models, convert_to_series_set(X), y, options, settings)[-1]


def cross_validate_models(
    models: list[Estimator],
    data: SeriesSet,
    y: Labels | None,
    options: EvaluationOptions,
    settings: ValidationSettings,
) -> list[Result]:
    """Score each model, with its differences from the first that predicts labels."""
    data, results, first = mark_checked(data), [], None
    check_integer("n_folds", settings.n_folds, least=2)
    for model in models:
        if name := find_unlabelled_task(model, has_labels=y is not None or data.labels is not None):
            results.append(_validate_without_labels(name, model, data, options, settings))
            continue
        result, scored = _validate_on_labels(model, attach_labels(data, y), options, settings)
        if first is None:
            first = scored
        else:
            result["differences"] = compare_predictions(
                scored, first, RESAMPLE_COUNT, settings.seed
            )
        results.append(result)
    return results


def _validate_without_labels(
    name: str,
    model: Estimator,
    data: SeriesSet,
    options: EvaluationOptions,
    settings: ValidationSettings,
) -> Result:
    n_folds, seed, by, hold_out, sample_weight = settings
    is_forecast = name == FORECASTING_TASK_NAME
    options.check_applicable(name, "times" if is_forecast else "positive")
    check_unused_keywords(name, by=by, hold_out=hold_out, sample_weight=sample_weight)
    scores = (
        cross_validate_forecaster(model, data, n_folds, options.times, seed)
        if is_forecast
        else aggregate_fold_scores(list(_score_imputation_folds(model, data, n_folds, seed)))
    )
    return {"task": name, "series": len(data), "folds": n_folds, "scores": scores}


def _validate_on_labels(
    model: Estimator, data: SeriesSet, options: EvaluationOptions, settings: ValidationSettings
) -> tuple[Result, ScoredPredictions]:
    n_folds, seed, by, hold_out, sample_weight = settings
    weights = validate_sample_weight(sample_weight, data)
    task = resolve_task(model, data, options, is_fitted=False)
    validator = CrossValidator.from_task(data, task, n_folds, seed, hold_out)
    rows, columns = validator.pooled_rows, resolve_columns(data, by, "by")
    subgroups = find_subgroups(data[rows], {name: values[rows] for name, values in columns.items()})
    predictions, tasks = validator.predict_with_thresholds(model, weights, options.threshold)
    scores = validator.score_folds(predictions, tasks)
    baseline = validator.score_folds(validator.predict_baseline(), tasks)
    for name, score in scores.items():
        score["baseline"] = baseline.get(name, {}).get("mean")
    if tasks[0].threshold is not None:
        mean = np.mean([np.asarray(own.threshold) for own in tasks], 0).tolist()
        task = task.replace_threshold(tuple(mean) if isinstance(mean, list) else mean)
    result = cast(Result, task.describe_targets()) | {
        "task": task.name,
        "series": len(rows),
        "folds": len(predictions),
        "scores": scores,
        "sampling_auroc": compute_sampling_auroc(validator, scores, seed),
    }
    folds = np.arange(len(predictions)).repeat(list(map(len, predictions)))
    if names := validator.split_names:
        result["held_out"] = list(names)
        held_out = {name: np.flatnonzero(folds == fold) for fold, name in enumerate(names)}
        subgroups = {"held out": held_out} | subgroups
    scored = ScoredPredictions(
        task,
        validator.pooled_targets,
        np.concatenate(predictions),
        encode_groups(data)[rows],
        data.ids[rows],
        folds,
        tasks,
    )
    if subgroups:
        result["subgroups"] = scored.score_subgroups(subgroups, RESAMPLE_COUNT, seed)
    return result, scored


def _score_imputation_folds(
    model: Estimator, data: SeriesSet, n_folds: int, seed: int
) -> Iterator[dict[str, float]]:
    def score_mask(fold: int) -> dict[str, float]:
        errors = ImputationErrors.from_unfitted_model(clone(model), data, seed + fold)
        return errors.compute_scores()

    def score_split(split: Split) -> dict[str, float]:
        fitted = clone(model).fit(data[split[0]])
        return ImputationErrors.from_fitted_model(fitted, data[split[1]], seed).compute_scores()

    if (group_count := encode_groups(data).max() + 1) < n_folds:
        emit_warning(
            f"{group_count} series or groups are too few for {n_folds} folds, so each fold masks "
            "other values of them all."
        )
        return map_on_cluster(score_mask, range(n_folds))
    splits = make_outer_splits(data, np.zeros(len(data), int), n_folds, seed)
    return map_on_cluster(score_split, splits)
