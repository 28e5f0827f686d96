"""What was left out: series without a label or not at risk, and the reader's rows and columns."""

import numpy as np

from uneven.core.exceptions import format_items
from uneven.data.labels import is_missing
from uneven.data.series import SeriesSet
from uneven.evaluation.bootstrap import ScoredPredictions
from uneven.io.accounting import RowStatus
from uneven.reporting.html.cohort import Cohort
from uneven.reporting.html.document import Section, Table
from uneven.reporting.html.formatting import WITHHELD, capitalize_first, format_time
from uneven.reporting.html.suppression import SuppressionRule
from uneven.tasks.timed.survival import SurvivalTask

MAX_LISTED_COLUMNS = 20
_UNUSED_COLUMN_PREFIX = "not used: "
_COLUMN_REASONS = {"excluded": "not selected", "not named": "not selected"}


def build_exclusion_section(
    data: SeriesSet, cohort: Cohort, scored: ScoredPredictions | None
) -> Section:
    """`data` holds all series that were read."""
    rule, counts = cohort.rule, {} if scored is None else _count_exclusions(data, scored)
    is_total_withheld = bool(rule.is_small(np.array([len(cohort.data), *counts.values()])).any())
    rows = [
        ["Read", WITHHELD if is_total_withheld else f"{len(data):,}"],
        *([f"Excluded: {reason}", rule.format_count(count)] for reason, count in counts.items()),
        ["Analysed", rule.format_count(len(cohort.data))],
    ]
    notes = []
    if empty_count := int((cohort.data.counts == 0).sum()):
        notes.append(f"Of those analysed, {rule.format_count(empty_count)} have no measurement.")
    if repeat_count := data.notes.get("repeats"):
        notes.append(
            "Values that repeat the record, time and measurement of another are merged with it "
            f"({rule.format_count(repeat_count)})."
        )
    tables = [Table("excluded-records", "Records", ["", "Records"], rows, " ".join(notes))]
    tables += _build_row_table(data, rule, is_total_withheld)
    tables += _build_column_table(data)
    finding = "No record that was read is left out of the analysis."
    if counts:
        reason, count = max(counts.items(), key=lambda item: item[1])
        finding = f"The commonest reason for leaving a record out is {reason}"
        finding += f" ({rule.format_count(count)} records)."
    return Section("exclusions", "What was excluded", tables=tables, spare_finding=finding)


def _count_exclusions(data: SeriesSet, scored: ScoredPredictions) -> dict[str, int]:
    assert data.labels is not None
    task, is_unlabelled = scored.task, is_missing(data.labels)
    counts, other_reason = {"no known outcome": int(is_unlabelled.sum())}, "no time to score"
    if isinstance(task, SurvivalTask) and isinstance(task.landmark, float):
        time = format_time(task.landmark, task.time_unit)
        durations = data.labels[(data.labels.dtype.names or ())[-1]]
        counts[f"an event or the end of follow-up by {time}"] = int(
            np.sum(durations[~is_unlabelled] <= task.landmark)
        )
        other_reason = f"no measurement by {time}"
    counts[other_reason] = len(data) - len(scored.ids) - sum(counts.values())
    return {reason: count for reason, count in counts.items() if count > 0}


def _build_row_table(data: SeriesSet, rule: SuppressionRule, hides_totals: bool) -> list[Table]:
    """A table may have a row for each series, so its total is withheld whenever theirs is."""
    summaries, rows = data.notes.get("tables") or (), []
    for summary in summaries:
        used_count = summary[RowStatus.USED.description]
        dropped = {
            status.description: summary[status.description]
            for status in RowStatus
            if status != RowStatus.USED and summary[status.description]
        }
        has_small_count = rule.is_small(np.array([used_count, *dropped.values()])).any()
        rows += [
            [str(summary["table"])],
            ["Read", WITHHELD if hides_totals or has_small_count else f"{summary['rows']:,}"],
            *([f"Excluded: {name}", rule.format_count(count)] for name, count in dropped.items()),
            ["Used", WITHHELD if hides_totals else rule.format_count(used_count)],
        ]
    return [Table("excluded-rows", "Rows of the source", ["", "Rows"], rows)] if rows else []


def _build_column_table(data: SeriesSet) -> list[Table]:
    by_reason: dict[str, list[str]] = {}
    for column, usage in data.notes.get("columns", {}).items():
        if usage.startswith(_UNUSED_COLUMN_PREFIX):
            reason = usage.removeprefix(_UNUSED_COLUMN_PREFIX)
            by_reason.setdefault(_COLUMN_REASONS.get(reason, reason), []).append(column)
    rows = [
        [capitalize_first(reason), format_items(columns, MAX_LISTED_COLUMNS)]
        for reason, columns in by_reason.items()
    ]
    header = ["Reason", "Columns"]
    return [Table("excluded-columns", "Columns not used", header, rows, "", False)] if rows else []
