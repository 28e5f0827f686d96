"""Scores with intervals from a bootstrap over groups: overall, by subgroup, and paired."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.ragged import compute_offsets, gather_segments
from uneven.evaluation.results import Score, SubgroupResult
from uneven.evaluation.subgroups import Subgroups
from uneven.tasks.base import Targets, Task
from uneven.tasks.metrics import average_scores

INTERVAL_PERCENTILES = (2.5, 97.5)


class ScoredPredictions(NamedTuple):
    """A row of targets and of predictions, a group and an id, for each scored series."""

    task: Task
    targets: Targets
    predictions: Array
    groups: Array
    ids: Array
    folds: Array | None = None  # of each row, if they come from several fits
    fold_tasks: Sequence[Task] = ()  # with the threshold of each fit

    def compute_metrics(self, rows: Array) -> dict[str, float]:
        """Return the metrics of `rows`; with folds, the mean of those of each fold."""
        if self.folds is None:
            return self.task.compute_metrics(self.targets.select_rows(rows), self.predictions[rows])
        by_fold = [
            task.compute_metrics(self.targets.select_rows(own), self.predictions[own])
            for fold, task in enumerate(self.fold_tasks)
            if len(own := rows[self.folds[rows] == fold])
        ]
        return {name: average_scores(own[name] for own in by_fold) for name in by_fold[0]}

    def score_subgroups(
        self, subgroups: Subgroups, n_resamples: int, seed: int
    ) -> dict[str, dict[str, SubgroupResult]]:
        def score_rows(rows: Array) -> SubgroupResult:
            parts = self.targets.select_rows(rows), self.predictions[rows], self.groups[rows]
            folds = [] if self.folds is None else np.unique(self.folds[rows]).tolist()
            task = self.fold_tasks[folds[0]] if len(folds) == 1 else self.task
            scores = score_predictions(task, *parts, n_resamples, seed)
            return {"series": len(rows), "scores": scores}

        return {
            column: {level: score_rows(rows) for level, rows in levels.items()}
            for column, levels in subgroups.items()
        }


def compare_predictions(
    scored: ScoredPredictions, reference: ScoredPredictions, n_resamples: int, seed: int
) -> dict[str, Score]:
    """Return the scores less those of `reference`, with both scored on each resample."""
    own, other = (
        {"task": item.task.name} | item.task.describe_targets() for item in (scored, reference)
    )
    for name in own | other:
        if name != "threshold" and own.get(name) != other.get(name):
            raise InputError(
                f"The models differ in their {name.replace('_', ' ')}: {own.get(name)!r} and "
                f"{other.get(name)!r}. A comparison needs the same outcome."
            )
    if not np.array_equal(scored.ids, reference.ids):
        raise InputError(
            f"The models score different series, {len(scored.ids):,} and {len(reference.ids):,}. "
            "A comparison needs the same ones."
        )

    def compute_differences(rows: Array) -> dict[str, float]:
        scores, baseline = scored.compute_metrics(rows), reference.compute_metrics(rows)
        return {name: value - baseline[name] for name, value in scores.items() if name in baseline}

    differences = bootstrap_scores(compute_differences, scored.groups, {}, n_resamples, seed)
    if ("threshold" in own) != ("threshold" in other):  # The decision rules are not comparable.
        differences = {name: score for name, score in differences.items() if "accuracy" not in name}
    if scored.folds is not None:  # A mean over folds would differ from the pooled score.
        for name in scored.task.compute_pooled_metrics(scored.targets, scored.predictions):
            del differences[name]
    return differences


def score_predictions(
    task: Task, targets: Targets, predictions: Array, groups: Array, n_resamples: int, seed: int
) -> dict[str, Score]:
    groups = np.unique(groups, return_inverse=True)[1]

    def compute_metrics(rows: Array) -> dict[str, float]:
        return task.compute_metrics(targets.select_rows(rows), predictions[rows])

    sizes = task.count_effective_samples(targets, groups)
    return bootstrap_scores(compute_metrics, groups, sizes, n_resamples, seed)


def bootstrap_scores(
    score_rows: Callable[[Array], dict[str, float]],
    groups: Array,
    effective_sizes: dict[str, float],
    n_resamples: int,
    seed: int,
) -> dict[str, Score]:
    """Resample whole groups. Metrics in `effective_sizes` get at least the binomial width."""
    groups, rng = np.unique(groups, return_inverse=True)[1], np.random.default_rng(seed)
    order, offsets = np.argsort(groups, kind="stable"), compute_offsets(np.bincount(groups))
    draws = (rng.integers(len(offsets) - 1, size=len(offsets) - 1) for _ in range(n_resamples))
    samples = [score_rows(order[gather_segments(offsets, draw)[0]]) for draw in draws]
    scores: dict[str, Score] = {}
    for name, value in score_rows(np.arange(len(groups))).items():
        defined = [sample[name] for sample in samples if not np.isnan(sample[name])]
        low = high = None
        if defined and groups.any():
            low, high = np.percentile(defined, INTERVAL_PERCENTILES).tolist()
            if name in effective_sizes:
                # This fraction of the population may be unlike every sampled case.
                unseen = 1 - (INTERVAL_PERCENTILES[0] / 100) ** (1 / effective_sizes[name])
                low, high = min(low, value * (1 - unseen)), max(high, value + unseen * (1 - value))
        scores[name] = {"value": None if np.isnan(value) else value, "low": low, "high": high}
    return scores
