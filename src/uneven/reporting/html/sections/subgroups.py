"""Scores in subgroups, such as those of each sex or site."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uneven.core.types import Array
from uneven.data.labels import is_missing
from uneven.data.series import SeriesSet
from uneven.evaluation.bootstrap import ScoredPredictions, score_predictions
from uneven.evaluation.results import Score, format_scores
from uneven.evaluation.subgroups import MAX_NUMERIC_LEVELS, Subgroups, find_levels
from uneven.reporting.html.cohort import Cohort, Levels, is_categorical
from uneven.reporting.html.document import Section, Table
from uneven.reporting.html.formatting import (
    WITHHELD,
    format_count_with_percent,
    format_metric_title,
    format_percent,
)
from uneven.reporting.html.outcomes import Outcome
from uneven.reporting.html.sections.performance import choose_resample_count, find_main_metric
from uneven.reporting.html.sections.thresholds import format_risk
from uneven.tasks.thresholds import _compute_rates
from uneven.tasks.timed.dynamic import DynamicTask
from uneven.tasks.timed.survival import SurvivalTask

MAX_DEFAULT_COLUMNS, MAX_RESAMPLE_COUNT = 4, 200
RATE_NAMES = ("sensitivity", "specificity", "ppv")


class SubgroupScore(NamedTuple):
    column: str
    level: str
    score: Score


def choose_default_columns(data: SeriesSet) -> dict[str, Array]:
    """Return age, if it is a static feature, and the first features with a few values."""
    features = data.static_features
    names = [name for name in features if name.casefold() == "age"]
    names += [name for name, values in features.items() if is_categorical(values)]
    names = [
        name
        for name in dict.fromkeys(names)
        if not is_missing(features[name]).all()
        and 1 < len(find_levels(features[name], bins_numbers=True)) <= MAX_NUMERIC_LEVELS
    ]
    return {name: features[name] for name in names[:MAX_DEFAULT_COLUMNS]}


def build_subgroup_section(
    subgroups: Subgroups,
    cohort: Cohort,
    scored: ScoredPredictions,
    outcomes: list[Outcome],
    seed: int,
) -> Section:
    if not subgroups:
        return Section("subgroups", "Subgroups")
    task = scored.task.replace_threshold(None)  # The bootstrap needs only the main metric.
    task = replace(task, period_edges=()) if isinstance(task, DynamicTask) else task
    scored = scored._replace(task=task)
    metric = find_main_metric(scored.compute_metrics(np.arange(len(scored.ids))))
    has_outcome = _find_series_with_outcome(cohort, scored, outcomes)
    operating = outcomes[0].find_operating_bin() if len(outcomes) == 1 else None
    threshold = None if operating is None else float(outcomes[0].bins.thresholds[operating])
    rows, results = [], []
    for column, indices in subgroups.items():
        levels = Levels.from_indices(indices, len(scored.ids)).merge_small(cohort.rule)
        columns = [[cohort.rule.format_count(count) for count in levels.counts]]
        is_withheld = cohort.rule.is_small(levels.counts)
        if has_outcome is not None:
            counts = levels.count_pairs(has_outcome, 2)
            # The cohort table has the same levels, so what it withholds stays withheld.
            is_withheld = cohort.rule.find_suppressed_rows(counts, cohort.cross_tabulate(levels)[1])
            texts = map(format_count_with_percent, counts[:, 1], levels.counts, strict=True)
            columns.append(np.where(is_withheld, WITHHELD, list(texts)).tolist())
        scores = {
            levels.names[code]: _score_series(scored, levels.codes == code, metric, seed)
            for code in np.flatnonzero(_find_scorable_levels(levels, cohort, scored, outcomes))
        }
        results += [SubgroupScore(column, *item) for item in scores.items()]
        formatted = dict(zip(scores, format_scores([*scores.values(), {}]), strict=False))
        columns.append([formatted.get(name, WITHHELD) for name in levels.names])
        if threshold is not None:
            columns += _iter_rate_columns(levels, outcomes[0], threshold, is_withheld, cohort)
        rows += [[column], *map(list, zip(levels.names, *columns, strict=True))]
    header = ["", "Records", *["With outcome"] * (has_outcome is not None)]
    header.append(f"{format_metric_title(metric)} (95% interval)")
    note = "Intervals that overlap widely are no evidence of a difference."
    if threshold is not None and all(row[-1] == WITHHELD for row in rows if len(row) > 1):
        rows = [row[: len(header)] for row in rows]
        note += " Rates at a threshold would reveal small counts in every subgroup."
    elif threshold is not None:
        header += map(format_metric_title, RATE_NAMES)
        note += (
            f" The rates are for {outcomes[0].phrase}, at a threshold of {format_risk(threshold)}."
        )
    table = Table("subgroups", "Performance by subgroup", header, rows, note)
    return Section(
        "subgroups", "Subgroups", tables=[table], finding=_write_finding(results, metric)
    )


def _score_series(scored: ScoredPredictions, mask: Array, metric: str, seed: int) -> Score:
    parts = scored.targets.select_rows(mask), scored.predictions[mask], scored.groups[mask]
    resample_count = choose_resample_count(scored, MAX_RESAMPLE_COUNT)
    return score_predictions(scored.task, *parts, resample_count, seed).get(metric, {})


def _find_scorable_levels(
    levels: Levels, cohort: Cohort, scored: ScoredPredictions, outcomes: list[Outcome]
) -> Array:
    """Return the levels that have no small count of series, with an outcome or without."""
    tables = [levels.counts[:, None]]
    if isinstance(scored.task, SurvivalTask):
        tables.append(levels.count_pairs(scored.targets.values[:, 1] > 0, 2))
    else:
        tables += [_count_series_in_cells(levels, own, own.points[0], 2) for own in outcomes]
    return np.asarray(~cohort.rule.is_small(np.hstack(tables)).any(axis=1))


def _find_series_with_outcome(
    cohort: Cohort, scored: ScoredPredictions, outcomes: list[Outcome]
) -> Array | None:
    if isinstance(scored.task, SurvivalTask):
        has_outcome: Array = scored.targets.values[:, 1] > 0
    elif len(outcomes) == 1 and scored.task.loss == "softmax":
        is_positive, _, series = outcomes[0].points
        has_outcome = np.isin(np.arange(len(scored.ids)), series[is_positive])
    else:
        return None
    counts = cohort.outcome_groups.count_pairs(has_outcome, 2)
    return None if cohort.rule.is_small(counts).any() else has_outcome


def _count_series_in_cells(
    levels: Levels, outcome: Outcome, cells: Array, cell_count: int
) -> Array:
    """Return the (levels, cells) counts of distinct series, given each point's cell."""
    series, cells = np.divmod(np.unique(outcome.points.series * cell_count + cells), cell_count)
    return levels._replace(codes=levels.codes[series]).count_pairs(cells, cell_count)


def _iter_rate_columns(
    levels: Levels, outcome: Outcome, threshold: float, is_withheld: Array, cohort: Cohort
) -> Iterator[list[str]]:
    is_positive, risks, series = outcome.points
    cells = 2 * is_positive + (risks >= threshold)
    counts = _count_series_in_cells(levels, outcome, cells, 4)
    is_withheld = cohort.rule.find_suppressed_rows(counts, is_withheld)
    sums = np.bincount(4 * levels.codes[series] + cells, outcome.weights, counts.size)
    true_negatives, false, missed, true = sums.reshape(-1, 4).T
    rates = _compute_rates(true, false, true + missed, false + true_negatives)
    for name in RATE_NAMES:
        texts = [format_percent(rate, 1) for rate in rates[name]]
        yield np.where(is_withheld, WITHHELD, texts).tolist()


def _write_finding(results: list[SubgroupScore], metric: str) -> str:
    """Contrast two levels of the column in which the score varies most."""
    by_column: dict[str, list[SubgroupScore]] = {}
    for result in results:
        if result.score.get("low") is not None and result.score["value"] is not None:
            by_column.setdefault(result.column, []).append(result)

    def get_value(result: SubgroupScore) -> float:
        return result.score["value"] or 0

    def are_apart(pair: tuple[SubgroupScore, SubgroupScore]) -> bool:
        return (pair[0].score["high"] or 0) < (pair[1].score["low"] or 0)

    pairs = [
        (min(own, key=get_value), max(own[::-1], key=get_value))
        for own in by_column.values()
        if len(own) > 1
    ]
    if not pairs:
        return ""
    low, high = max(pairs, key=lambda own: (are_apart(own), get_value(own[1]) - get_value(own[0])))
    low_text, high_text = format_scores([{"value": get_value(own)} for own in (low, high)])
    verdict = "do not overlap" if are_apart((low, high)) else "overlap, so this may be chance"
    return (
        f"Among subgroups, the clearest difference in {format_metric_title(metric)} is by "
        f"{low.column}: {low_text} for “{low.level}” and {high_text} for “{high.level}”; their "
        f"intervals {verdict}."
    )
