"""`compute_importance`: the decrease in a model's score when each channel is removed."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
from scipy.special import stdtrit
from sklearn.utils.validation import check_is_fitted

from uneven.core.exceptions import InputError, check_integer
from uneven.core.notices import Notice, deduplicate_warnings, emit_warning
from uneven.core.progress import track_progress
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Label, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.buffers import get_series_indices
from uneven.data.domain import describe_domain, is_image
from uneven.data.labels import is_missing, mask_as_missing
from uneven.data.observations import drop_observations
from uneven.data.schema import drop_steps
from uneven.data.series import SeriesLike, SeriesSet
from uneven.evaluation.task_resolution import (
    attach_labels,
    find_unlabelled_task,
    select_scored_series,
)
from uneven.models.capabilities import HasTask, PredictsOverTime
from uneven.preprocessing.fitted_ranges import mark_checked
from uneven.tasks.base import Estimator, EvaluationOptions, Targets, Task
from uneven.tasks.metrics import average_scores
from uneven.tasks.splits import encode_groups

MAIN_METRICS = ("auroc", "c_index", "r2")  # The first that a task computes is used.
JACKKNIFE_BLOCK_COUNT, UPPER_QUANTILE = 30, 0.975
# The check of the time unit uses medians over a batch, which a few series could distort.
MIN_BATCH_SIZE = 100


@deduplicate_warnings()
def compute_importance(
    model: Estimator,
    X: SeriesLike,
    y: Labels | None = None,
    *,
    positive: Label | None = None,
    landmark: float | str | None = None,
    times: Sequence[float | str] | None = None,
    max_series: int | None = 2000,
    random_state: Seed = 0,
) -> pl.DataFrame:
    """Return the decrease in score when each channel or static feature is missing.

    The score is the AUROC for classes, Harrell's C for survival and R² for numbers; with several
    classes, labels or targets, their mean. The model is not refitted.

    Parameters
    ----------
    model : fitted estimator
        One that was fitted on labels.
    X : SeriesSet or array-like
        Series that were not in training.
    y : array-like of shape (n_series,) or (n_series, n_outputs), default=None
        The labels; by default those of `X`.
    positive, landmark, times : default=None
        As in `evaluate`.
    max_series : int or None, default=2000
        Of more series, a random sample of whole groups is scored, because each channel costs one
        prediction. None scores all.
    random_state : int, RandomState, Generator or None, default=0
        Fixes that sample and the blocks of the jackknife.

    Returns
    -------
    polars.DataFrame
        The columns channel, importance, lower and upper, in descending order of importance. The
        bounds are a 95% interval from a jackknife over groups, or null if it is undefined.

    Examples
    --------
    >>> uneven.compute_importance(model, new).head(5)
    """
    check_is_fitted(model)
    if find_unlabelled_task(model, has_labels=isinstance(model, HasTask)):
        raise InputError(
            f"`model=` is a {type(model).__name__} that was not fitted on labels; expected a "
            "supervised model."
        )
    data, rng = convert_to_series_set(X), np.random.default_rng(resolve_seed(random_state))
    if is_image(data.domain):
        raise InputError(f"X is {describe_domain(data.domain)}; expected time series or a table.")
    options = EvaluationOptions(positive, landmark, times)
    data, task, targets = select_scored_series(model, attach_labels(data, y), options)
    groups = encode_groups(data)
    groups = rng.permutation(groups.max() + 1)[groups]
    rows = _sample_groups(groups, max_series)
    data, targets, blocks = data[rows], targets.select_rows(rows), groups[rows]
    blocks %= JACKKNIFE_BLOCK_COUNT
    predictions = task.collect_predictions(model, data)
    full_scores = _compute_jackknife_scores(task, targets, predictions, blocks)
    if np.isnan(full_scores[0]):
        raise InputError(
            f"The score is undefined on these {len(data):,} series; expected y to have different "
            "outcomes."
        )
    data, records = mark_checked(data), []
    with track_progress("Removing channels", len(data.channels) + len(data.static_features)) as add:
        for name, reduced, is_changed in _iter_reduced_sets(data):
            rows = np.flatnonzero(is_changed | (np.arange(len(data)) < MIN_BATCH_SIZE))
            reduced_predictions = predictions.copy()
            reduced_predictions[rows] = _predict_reduced(task, model, data[rows], reduced[rows])
            scores = _compute_jackknife_scores(task, targets, reduced_predictions, blocks)
            records.append((name, *_estimate_interval(full_scores - scores)))
            add(1)
    schema = {"channel": pl.String} | dict.fromkeys(("importance", "lower", "upper"), pl.Float64)
    table = pl.DataFrame(records, schema, orient="row").fill_nan(None)
    return table.sort("importance", descending=True, nulls_last=True, maintain_order=True)


def _sample_groups(groups: Array, max_series: int | None) -> Array:
    """Return the rows of the groups with the lowest indices, which total about `max_series`."""
    if max_series is not None:
        check_integer("max_series", max_series, least=2)
    if max_series is None or len(groups) <= max_series:
        return np.arange(len(groups))
    rows = np.flatnonzero(groups <= max(1, np.sort(groups)[max_series - 1]))
    if len(rows) < len(groups):
        emit_warning(
            f"Importance is estimated on a random {len(rows):,} of the {len(groups):,} scored "
            "series, to limit its time."
        )
    return rows


def _iter_reduced_sets(data: SeriesSet) -> Iterator[tuple[str, SeriesSet, Array]]:
    """Yield each feature's name, `data` without it, and whether each series had it."""
    columns = {channel: name for name, own in data.categorical.items() for channel in own}
    names = np.array([columns.get(channel, channel) for channel in data.channels])
    series, had_values = get_series_indices(data), np.diff(data.value_offsets) > 0
    for name in dict.fromkeys(names.tolist()):
        reduced = drop_observations(data, is_dropped := (names == name)[data.value_channels])
        if data.has_times:  # A source without the channel would not have these steps.
            reduced = drop_steps(reduced, had_values & (np.diff(reduced.value_offsets) == 0))
        yield name, reduced, np.bincount(series[is_dropped], minlength=len(data)) > 0
    for name, items in data.static_features.items():
        features = {**data.static_features, name: mask_as_missing(items, np.ones(len(data), bool))}
        yield name, replace(data, static_features=features), ~is_missing(items)


def _predict_reduced(task: Task, model: Estimator, data: SeriesSet, reduced: SeriesSet) -> Array:
    """Predict from `reduced`. The notices that apply to the input were emitted for `data`."""
    with warnings.catch_warnings(action="ignore", category=Notice):
        if not isinstance(model, PredictsOverTime):
            return task.collect_predictions(model, reduced)
        return task.collect_predictions(_bind_series(model, reduced), data)


def _bind_series(model: Estimator, reduced: SeriesSet) -> Estimator:
    """Return a dynamic model that reads `reduced`, at the labelled times of the complete series."""
    return SimpleNamespace(
        _predict_columns=lambda _, series, times: model._predict_columns(reduced, series, times),
        classes_=getattr(model, "classes_", None),
    )


def _compute_jackknife_scores(
    task: Task, targets: Targets, predictions: Array, blocks: Array
) -> Array:
    """Return the score of all rows, followed by the score without each block."""
    indices = np.unique(blocks)
    scores = []
    for rows in (blocks != block for block in [-1, *(indices if len(indices) > 1 else ())]):
        metrics = task.compute_metrics(targets.select_rows(rows), predictions[rows])
        # With several targets, the keys are "metric/target".
        families = [key.partition("/")[0] for key in metrics]
        name = next((name for name in MAIN_METRICS if name in families), None)
        if name is None:
            raise InputError(f"The task {task.name!r} has none of the metrics {MAIN_METRICS}.")
        values = (value for key, value in metrics.items() if key.partition("/")[0] == name)
        scores.append(metrics[name] if name in metrics else average_scores(values))
    return np.array(scores)


def _estimate_interval(estimates: Array) -> tuple[float, float, float]:
    """Return the first of `estimates` and its bounds, from the delete-a-block ones that follow."""
    value, replicates = float(estimates[0]), estimates[1:]
    if len(replicates) < 2:
        return value, np.nan, np.nan
    degrees = len(replicates) - 1
    margin = float(stdtrit(degrees, UPPER_QUANTILE) * np.sqrt(degrees * replicates.var()))
    return value, value - margin, value + margin
