"""Binary outcomes with their risks in bins, from which every curve and threshold is computed.

No bin has a small count of either outcome, so no sum or difference of bins has one.
"""

from typing import NamedTuple

import numpy as np

from uneven.core.types import Array
from uneven.evaluation.bootstrap import ScoredPredictions
from uneven.reporting.html.cohort import Cohort, describe_class, describe_dynamic_outcome
from uneven.reporting.html.formatting import format_time
from uneven.reporting.html.suppression import SuppressionRule
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.multilabel import MultiLabelTask
from uneven.tasks.thresholds import AlertOutcomes, _compute_rates
from uneven.tasks.timed.dynamic import DynamicTask, _pool_points
from uneven.tasks.timed.survival import SurvivalTask
from uneven.tasks.timed.survival_metrics import compute_censoring_weights

# Two significant digits, so that a threshold is never one series' own risk.
CANDIDATE_THRESHOLDS = np.concatenate(
    [
        [0],
        *(np.arange(10, 100) / 10**digits for digits in (5, 4, 3, 2)),
        np.arange(991, 1000) / 1000,
    ]
)

PREFERRED_ALERT_RATES = (0.1, 0.2, 0.05, 0.5, 0.3, 0.02, 0.01, 0.7, 0.4, 0.6, 0.8, 0.9)


class RiskBins(NamedTuple):
    """Weighted sums over the predictions from each threshold up to the next."""

    thresholds: Array  # ascending, from 0
    is_quantile: Array  # The other thresholds depend on the outcomes, so they can flatter.
    positives: Array
    negatives: Array
    risk_sums: Array

    @property
    def prevalence(self) -> float:
        return float(self.positives.sum() / (self.positives + self.negatives).sum())

    def compute_rates(self) -> dict[str, Array]:
        """Return the sensitivity and so on at each threshold."""
        true, false = (counts[::-1].cumsum()[::-1] for counts in (self.positives, self.negatives))
        return _compute_rates(true, false, true[0], false[0])


class Outcome(NamedTuple):
    name: str
    points: AlertOutcomes
    weights: Array | None  # for censoring; None if the points are counted
    bins: RiskBins
    chosen_threshold: float | None  # the model's or the user's
    is_repeated: bool  # whether a series has several points

    @property
    def phrase(self) -> str:
        """The name as part of a sentence. A survival outcome's is already prose."""
        return f"“{self.name}”" if self.weights is None else self.name

    @property
    def is_threshold_withheld(self) -> bool:
        return self.chosen_threshold not in (None, *self.bins.thresholds)

    def find_operating_bin(self) -> int | None:
        """Return the chosen threshold's bin, else the one whose alert rate matches prevalence."""
        if self.chosen_threshold is not None and not self.is_threshold_withheld:
            return int(self.bins.thresholds.searchsorted(self.chosen_threshold))
        distances = np.abs(self.bins.compute_rates()["alert_rate"][1:] - self.bins.prevalence)
        return int(distances.argmin()) + 1 if len(distances) else None


class Outcomes(NamedTuple):
    shown: list[Outcome]
    withheld_keys: list[str]  # as in the suffixes of metrics

    @property
    def is_withheld(self) -> bool:
        return bool(self.withheld_keys) and not self.shown


def collect_outcomes(scored: ScoredPredictions, cohort: Cohort) -> Outcomes:
    """Return the task's alert outcomes, or else each class, or an event by one time."""
    task, rule = scored.task, cohort.rule
    weights, entries = None, _name_alert_outcomes(scored, cohort.label_name)
    if isinstance(task, SurvivalTask) and task.times:
        name, points, weights = _binarize_survival(task, scored)
        entries = {"": (name, points)}
    elif not entries and task.loss == "softmax":
        entries = _binarize_classes(scored, cohort.label_name)
    thresholds = np.broadcast_to(np.array(task.threshold, object), len(entries)).tolist()
    outcomes = Outcomes([], [])
    for (key, (name, points)), threshold in zip(entries.items(), thresholds, strict=True):
        counts = count_series_by_outcome(points)
        is_small = rule.is_small(counts).any()
        if isinstance(task, ClassificationTask):  # A class may be merged with a small one.
            is_small |= rule.is_small(cohort.outcome_groups.count_pairs(points[0], 2)).any()
        if is_small:
            outcomes.withheld_keys.append(key)
        elif counts.all():
            bins = bin_risks(points, weights, threshold, rule)
            is_repeated = isinstance(task, DynamicTask)
            outcomes.shown.append(Outcome(name, points, weights, bins, threshold, is_repeated))
    return outcomes


def count_series_by_outcome(points: AlertOutcomes) -> Array:
    """Return the number of distinct series with a negative point, and with a positive one."""
    return np.array([len(np.unique(points.series[points.is_positive == own])) for own in (0, 1)])


def bin_risks(
    points: AlertOutcomes, weights: Array | None, threshold: float | None, rule: SuppressionRule
) -> RiskBins:
    is_positive, risks, series = points
    candidates = np.union1d(CANDIDATE_THRESHOLDS, [threshold or 0])
    indices = (candidates.searchsorted(risks, "right") - 1).clip(min=0)
    weights = np.ones(len(risks)) if weights is None else weights
    alert_rates = np.bincount(indices, weights)[::-1].cumsum()[::-1] / weights.sum()
    goals = [np.average(is_positive, weights=weights), *PREFERRED_ALERT_RATES]
    # Of thresholds with equal alerts, the highest is the nearest to a risk.
    preferred = len(alert_rates) - 1 - np.abs(alert_rates[::-1, None] - goals).argmin(axis=0)
    chosen = [] if threshold is None else [int(candidates.searchsorted(threshold))]
    starts = rule.merge_adjacent_bins(indices, is_positive, series, [*chosen, *preferred.tolist()])
    bins = starts.searchsorted(indices, "right") - 1
    sums = (np.bincount(bins, weights * own) for own in (is_positive, ~is_positive, risks))
    return RiskBins(candidates[starts], np.isin(starts, preferred), *sums)


def _name_alert_outcomes(
    scored: ScoredPredictions, label_name: str
) -> dict[str, tuple[str, AlertOutcomes]]:
    task, entries = scored.task, {}
    for key, points in task.get_alert_outcomes(scored.targets, scored.predictions).items():
        if isinstance(task, DynamicTask):
            name = describe_dynamic_outcome(task, label_name)
            name += f" within {format_time(task.within, task.time_unit)}" if task.within else ""
        else:
            name = key if isinstance(task, MultiLabelTask) else describe_class(label_name, key)
        entries[key] = name, points
    return entries


def _binarize_classes(
    scored: ScoredPredictions, label_name: str
) -> dict[str, tuple[str, AlertOutcomes]]:
    task, targets, predictions = scored[:3]
    series = np.arange(len(predictions))
    if isinstance(task, DynamicTask):
        _, targets, predictions, series = _pool_points(targets, predictions)
        task = task.point_task
    return {
        str(value): (
            describe_class(label_name, value),
            AlertOutcomes(targets.values[:, index] > 0, predictions[:, index], series),
        )
        for index, value in enumerate(getattr(task, "classes", ()))
    }


def _binarize_survival(
    task: SurvivalTask, scored: ScoredPredictions
) -> tuple[str, AlertOutcomes, Array]:
    """Return any event by the middle of `task.times`, with inverse probability of censoring."""
    time = task.times[index := (len(task.times) - 1) // 2]
    assert not isinstance(time, str)
    durations, codes = scored.targets.values.T
    is_positive = (codes > 0) & (durations <= time)
    weights = compute_censoring_weights(durations, codes > 0, np.minimum(durations, time))
    rows = np.flatnonzero((is_positive | (durations > time)) & (weights > 0))
    risks = task._get_incidences(scored.predictions)[rows, index].sum(axis=1)
    name = f"an event by {format_time(time, task.time_unit)}"
    return name, AlertOutcomes(is_positive[rows], risks, rows), weights[rows]
