"""The series that a report describes, split by outcome and by other columns."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from uneven.core.types import Array
from uneven.data.labels import convert_to_strings, is_missing
from uneven.data.series import SeriesSet
from uneven.evaluation.bootstrap import ScoredPredictions
from uneven.evaluation.subgroups import MAX_NUMERIC_LEVELS, MISSING_LEVEL
from uneven.reporting.html.formatting import format_value
from uneven.reporting.html.suppression import SuppressionRule
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.multilabel import MultiLabelTask
from uneven.tasks.timed.dynamic import DynamicTask, pool_targets
from uneven.tasks.timed.survival import SurvivalTask

MAX_OUTCOME_GROUPS = 6
ALL_RECORDS_NAME, CENSORED_NAME, EVER_PREFIX = "All", "No event", "Ever: "


class Levels(NamedTuple):
    """A partition of the series."""

    names: list[str]
    codes: Array  # each series' index in `names`

    @classmethod
    def from_indices(cls, levels: dict[str, Array], series_count: int) -> Levels:
        codes = np.zeros(series_count, int)
        for code, rows in enumerate(levels.values()):
            codes[rows] = code
        return cls(list(levels), codes)

    @property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.names))

    def count_pairs(self, column_codes: Array, column_count: int) -> Array:
        """Return the (levels, `column_count`) contingency table."""
        flat_indices = self.codes * column_count + column_codes
        counts = np.bincount(flat_indices, minlength=len(self.names) * column_count)
        return counts.reshape(-1, column_count)

    def merge_small(self, rule: SuppressionRule, is_merged: Array | None = None) -> Levels:
        """Drop empty levels, and merge small ones, since a rare name may itself identify a series.

        The levels in `is_merged` are merged too. The merged level comes last.
        """
        is_merged = rule.find_suppressed_rows(self.counts[:, None], is_merged)
        large = np.flatnonzero(is_merged & (self.counts >= rule.min_count))
        name = f"{self.names[large[0]]} or other" if len(large) == 1 else "Other"
        names = [*self.names, name + " values" * (name in self.names)]
        codes = np.where(is_merged[self.codes], len(self.names), self.codes)
        used, codes = np.unique(codes, return_inverse=True)
        return Levels([names[index] for index in used], codes)


class Cohort(NamedTuple):
    data: SeriesSet  # the scored series; without labels, all
    outcome_groups: Levels
    label_name: str  # empty if unknown
    rule: SuppressionRule

    @classmethod
    def from_predictions(
        cls, data: SeriesSet, scored: ScoredPredictions | None, name: str, rule: SuppressionRule
    ) -> Cohort:
        groups = Levels([ALL_RECORDS_NAME], np.zeros(len(data), int))
        if scored is not None:
            own = _group_by_outcome(scored, name, rule)
            is_merged = np.zeros(len(own.names), bool)
            if np.count_nonzero(own.counts) > MAX_OUTCOME_GROUPS:
                is_merged[np.argsort(-own.counts, kind="stable")[MAX_OUTCOME_GROUPS - 1 :]] = True
            own = own.merge_small(rule, is_merged)
            groups = own if len(own.names) > 1 else groups
        return cls(data, groups, name, rule)

    def cross_tabulate(self, levels: Levels) -> tuple[Array, Array]:
        """Return the (levels, outcome groups) counts, and which levels' counts are withheld."""
        counts = levels.count_pairs(self.outcome_groups.codes, len(self.outcome_groups.names))
        return counts, self.rule.find_suppressed_rows(counts)


def is_categorical(values: Array) -> bool:
    """Return whether a static feature is text, or numbers with few values."""
    known = values[~is_missing(values)]
    return values.dtype.kind not in "iuf" or len(np.unique(known)) <= MAX_NUMERIC_LEVELS


def describe_class(label_name: str, value: object) -> str:
    """Return a class as it is, or with its column's name if it is only a code."""
    text = str(convert_to_strings(np.array([value], object))[0])
    is_code = text.lower() in ("true", "false", "yes", "no", "y", "n") or not any(
        map(str.isalpha, text)
    )
    return f"{label_name or 'Label'} = {text}" if is_code else text


def describe_dynamic_outcome(task: DynamicTask, label_name: str) -> str:
    """Name what a dynamic classifier raises alerts for."""
    own = task.point_task
    assert isinstance(own, ClassificationTask)
    if own.positive_index is not None:
        return describe_class(label_name, own.classes[own.positive_index])
    return (
        "any event"
        if task.within
        else f"{label_name or 'Label'} ≠ {own.classes[own.negative_index]}"
    )


def _group_by_outcome(scored: ScoredPredictions, label_name: str, rule: SuppressionRule) -> Levels:
    task, (values, weights) = scored.task, scored.targets
    match task:
        case SurvivalTask():
            causes = [describe_class(label_name, cause) for cause in task.causes]
            return Levels([CENSORED_NAME, *causes], values[:, 1].astype(int))
        case ClassificationTask():
            names = [describe_class(label_name, value) for value in task.classes]
            return Levels([*names, "Not in training"], task.get_strata(scored.targets))
        case MultiLabelTask():
            # Groups by several labels would reveal, by subtraction, how many series have both.
            by_label = list(split_by_label(task, scored).values())
            return next(
                (own for own in by_label if not rule.is_small(own.counts).any()), by_label[0]
            )
        case DynamicTask():
            return _group_by_dynamic_outcome(task, scored, label_name)
    name = label_name or "Target"
    if values.shape[1] > 1:
        name = getattr(task, "target_names", [name])[0]
    return _split_at_quartiles(name, np.where(weights[:, 0] > 0, values[:, 0], np.nan))


def split_by_label(task: MultiLabelTask, scored: ScoredPredictions) -> dict[str, Levels]:
    columns = task.get_class_columns(scored.targets).T % 3  # Unknown, -1, becomes the last.
    return {
        name: Levels([f"{name} = {value}" for value in (*classes, MISSING_LEVEL)], codes)
        for name, classes, codes in zip(
            task.label_names, map(convert_to_strings, task.classes), columns, strict=True
        )
    }


def _group_by_dynamic_outcome(task: DynamicTask, scored: ScoredPredictions, name: str) -> Levels:
    for is_positive, _, series in task.get_alert_outcomes(*scored[1:3]).values():
        outcome = describe_dynamic_outcome(task, name)
        codes = np.bincount(series[is_positive], minlength=len(scored.ids)).clip(max=1)
        return Levels([f"Never: {outcome}", EVER_PREFIX + outcome], codes)
    if isinstance(task.point_task, ClassificationTask):
        names = [f"Rarest: {describe_class(name, own)}" for own in task.point_task.classes]
        return Levels(names, task.get_strata(scored.targets))
    series, _, pooled = pool_targets(scored.targets)
    means = np.bincount(series, pooled.values[:, 0]) / np.bincount(series)
    return _split_at_quartiles(f"Mean {name or 'target'}", means)


def _split_at_quartiles(name: str, values: Array) -> Levels:
    is_known = ~np.isnan(values)
    quartiles = np.quantile(values[is_known], [0.25, 0.5, 0.75]) if is_known.any() else [0.0]
    edges = np.unique([float(format_value(edge).replace(",", "")) for edge in quartiles])
    texts = list(map(format_value, edges))
    inner = [f"over {low} to {high}" for low, high in pairwise(texts)]
    names = [f"up to {texts[0]}", *inner, f"over {texts[-1]}", MISSING_LEVEL]
    codes = np.where(is_known, np.searchsorted(edges, values), len(names) - 1)
    return Levels([f"{name} {text}" for text in names], codes)
