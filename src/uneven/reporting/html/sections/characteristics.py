"""The cohort tables: static features and measurements, by outcome."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from uneven.core.types import Array
from uneven.data.buffers import get_series_indices
from uneven.data.outcome_times import TIME_TOLERANCE, remove_later_steps
from uneven.data.overview import count_groups, get_source_column_names
from uneven.data.series import SeriesSet
from uneven.evaluation.bootstrap import ScoredPredictions
from uneven.evaluation.subgroups import MISSING_LEVEL, find_levels
from uneven.reporting.html.cohort import (
    ALL_RECORDS_NAME,
    CENSORED_NAME,
    EVER_PREFIX,
    Cohort,
    Levels,
    is_categorical,
    split_by_label,
)
from uneven.reporting.html.document import Section, Table
from uneven.reporting.html.formatting import (
    UNDEFINED,
    WITHHELD,
    format_count_with_percent,
    format_time,
    join_words,
)
from uneven.tasks.multilabel import MultiLabelTask
from uneven.tasks.regression import RegressionTask
from uneven.tasks.timed.survival import SurvivalTask

MAX_TABLE_FEATURES, MAX_GROUPS_IN_FINDING = 60, 3


def build_cohort_section(cohort: Cohort, scored: ScoredPredictions | None) -> Section:
    data, groups, rule = cohort.data, cohort.outcome_groups, cohort.rule
    has_groups = len(groups.names) > 1
    header = [ALL_RECORDS_NAME, *groups.names * has_groups]
    sizes = [format_count_with_percent(count, len(data)) for count in groups.counts]
    rows = [["Records", rule.format_count(len(data)), *sizes * has_groups]]
    rows += _iter_outcome_rows(cohort, scored)
    for name, values in list(data.static_features.items())[:MAX_TABLE_FEATURES]:
        rows += _iter_feature_rows(cohort, name, values)
    notes = ["A record is one series of measurements, such as one patient or one stay."]
    if data.groups is not None:
        group_count = rule.format_count(count_groups(data) or 0)
        notes.append(f"The records belong to {group_count} groups, which no split divides.")
    note = "Counts with the percentage of their column, or the median with the quartiles."
    note += _describe_omitted_count(len(data.static_features), "static features")
    suffix = " by outcome" * has_groups
    tables = [Table("cohort", f"Characteristics{suffix}", ["", *header], rows, note)]
    period = ""
    if scored is not None and isinstance(landmark := getattr(scored.task, "landmark", None), float):
        data = remove_later_steps(data, np.full(len(data), landmark * (1 + TIME_TOLERANCE)))
        period = f" up to {format_time(landmark, data.time_unit)}"
    rows, column_count = _build_measurement_rows(cohort._replace(data=data))
    note = (
        f"The median and quartiles, over records, of each record's median{period}. For a yes-or-no "
        "measurement, the records in which it is ever 1."
    ) + _describe_omitted_count(column_count, "measurements")
    header = ["", "Measured in", *header]
    tables.append(Table("measurements", f"Measurements{suffix}", header, rows, note))
    finding = _write_finding(cohort, scored)
    return Section("cohort", "Cohort", notes, tables=tables, finding=finding)


def _describe_omitted_count(count: int, noun: str) -> str:
    return f" Only {MAX_TABLE_FEATURES} of {count:,} {noun} are listed." * (
        count > MAX_TABLE_FEATURES
    )


def _iter_outcome_rows(cohort: Cohort, scored: ScoredPredictions | None) -> Iterator[list[str]]:
    if scored is None:
        return
    task, (values, weights) = scored.task, scored.targets
    if isinstance(task, SurvivalTask):
        name = "Follow-up" + (f" ({task.time_unit})" if task.time_unit else "")
        yield [name, *_format_quartile_cells(cohort, values[:, 0])]
    elif isinstance(task, RegressionTask):
        names = task.target_names if values.shape[1] > 1 else [cohort.label_name or "Target"]
        for name, column in zip(names, np.where(weights > 0, values, np.nan).T, strict=True):
            yield [name, *_format_quartile_cells(cohort, column)]
    elif isinstance(task, MultiLabelTask):
        for name, levels in list(split_by_label(task, scored).items())[:MAX_TABLE_FEATURES]:
            if not set(levels.names) & set(cohort.outcome_groups.names):
                yield from _iter_level_rows(cohort, name, levels)


def _iter_feature_rows(cohort: Cohort, name: str, values: Array) -> Iterator[list[str]]:
    """The levels are those of the subgroups, so that both tables withhold the same rows."""
    levels = Levels.from_indices(find_levels(values, bins_numbers=True), len(values))
    rows = _iter_level_rows(cohort, name, levels, prefix := f"{name}: ")
    if is_categorical(values):
        yield from rows
        return
    yield (quartiles := [name, *_format_quartile_cells(cohort, values.astype(float))])
    if MISSING_LEVEL in levels.names:
        withheld = [prefix + MISSING_LEVEL, *[WITHHELD] * (len(quartiles) - 1)]
        yield next((row for row in rows if row[0] == withheld[0]), withheld)


def _iter_level_rows(
    cohort: Cohort, name: str, levels: Levels, prefix: str = ""
) -> Iterator[list[str]]:
    merged = levels.merge_small(cohort.rule)
    rows = _format_count_cells(cohort, merged)
    if len(merged.names) == 1 and merged.names[0] not in levels.names:
        yield [name, *[WITHHELD] * len(rows[0])]
    else:
        yield from ([prefix + own, *cells] for own, cells in zip(merged.names, rows, strict=True))


def _format_count_cells(cohort: Cohort, levels: Levels) -> list[list[str]]:
    """Return each level's count in all records and, if there are several, in each group."""
    counts, is_withheld = cohort.cross_tabulate(levels)
    is_total_withheld = cohort.rule.find_suppressed_rows(levels.counts[:, None])
    sizes, rows = cohort.outcome_groups.counts, []
    for index, row in enumerate(counts):
        total = format_count_with_percent(row.sum(), sizes.sum())
        cells = [
            WITHHELD if is_withheld[index] else format_count_with_percent(count, size)
            for count, size in zip(row, sizes, strict=True)
        ]
        rows.append([WITHHELD if is_total_withheld[index] else total, *cells * (len(sizes) > 1)])
    return rows


def _format_quartile_cells(cohort: Cohort, values: Array) -> list[str]:
    names, codes = cohort.outcome_groups
    masks = [True, *[codes == code for code in range(len(names))] * (len(names) > 1)]
    return [cohort.rule.format_quartiles(values[mask & ~np.isnan(values)]) for mask in masks]


def _build_measurement_rows(cohort: Cohort) -> tuple[list[list[str]], int]:
    """Return a row for each of the most measured source columns, and the count of all columns."""
    data, rule, rows = cohort.data, cohort.rule, []
    channels = select_displayed_channels(data, MAX_TABLE_FEATURES)
    by_series = (
        pl.DataFrame(
            {
                "channel": data.value_channels,
                "series": get_series_indices(data),
                "value": data.values,
            }
        )
        .filter(pl.col("channel").is_in(list(channels.values())))
        .group_by("channel", "series")
        .agg(
            median=pl.col("value").median(),
            maximum=pl.col("value").max(),
            is_binary=pl.col("value").is_in([0.0, 1.0]).all(),
        )
    )
    for name, channel in sorted(channels.items(), key=lambda item: item[0].casefold()):
        own = by_series.filter(pl.col("channel") == channel)
        is_binary, values = own["is_binary"].all(), np.full(len(data), np.nan)
        values[own["series"].to_numpy()] = own["maximum" if is_binary else "median"].to_numpy()
        measured_count, cells = len(own), _format_quartile_cells(cohort, values)
        if name in data.categorical:  # Its categories may be rare, or names.
            cells = [UNDEFINED] * len(cells)
        elif is_binary:
            # Beside the count measured, the count of 1 gives that of 0.
            codes = np.nan_to_num(values, nan=2).astype(int)
            cells = _format_count_cells(cohort, Levels([""] * 3, codes))[1]
            if rule.is_small(np.bincount(codes)).any():
                cells = [WITHHELD] * len(cells)
        is_withheld = rule.is_small_split(measured_count, len(data))
        measured = format_count_with_percent(measured_count, len(data))
        rows.append([name, WITHHELD if is_withheld else measured, *cells])
    return rows, len(set(get_source_column_names(data).values()))


def select_displayed_channels(data: SeriesSet, max_count: int) -> dict[str, int]:
    """Return a channel index for each of the most observed source columns, in that order.

    A categorical column's indicators are observed together, so one represents them all.
    """
    columns = {name: index for index, name in enumerate(get_source_column_names(data).values())}
    counts = np.bincount(data.value_channels, minlength=len(data.channels))
    ranked = sorted(columns.items(), key=lambda item: -counts[item[1]])[:max_count]
    return {name: index for name, index in ranked if counts[index]}


def _write_finding(cohort: Cohort, scored: ScoredPredictions | None) -> str:
    data, groups = cohort.data, cohort.outcome_groups
    opening = f"The cohort has {cohort.rule.format_count(len(data))} records"
    if scored is None:
        count = len(set(get_source_column_names(data).values()))
        return f"{opening}, with {count:,} {'kinds' if count > 1 else 'kind'} of measurement."
    if isinstance(landmark := getattr(scored.task, "landmark", None), float):
        opening += f" still at risk at {format_time(landmark, data.time_unit)}"
    if len(groups.names) == 1:
        return f"{opening}, too few of which differ in outcome to be counted apart."
    if isinstance(scored.task, RegressionTask):
        (name, text, *_), *_ = _iter_outcome_rows(cohort, scored)
        median, _, quartiles = text.partition(" (")
        if quartiles:
            return f"{opening}; the median {name} is {median}, and half lie from {quartiles[:-1]}."
    if (name := groups.names[-1]).startswith(EVER_PREFIX):
        count_text = format_count_with_percent(groups.counts[-1], len(data))
        outcome = name.removeprefix(EVER_PREFIX)
        return f"{opening}, of which {count_text} have “{outcome}” at some time."
    if len(groups.names) > MAX_GROUPS_IN_FINDING:
        smallest, largest = (f"{own(groups.counts):,}" for own in (min, max))
        sizes = " to ".join(dict.fromkeys([smallest, largest]))
        return f"{opening}, in {len(groups.names)} outcome groups of {sizes}."
    parts = [
        f"{format_count_with_percent(count, len(data))} with "
        + ("no event" if name == CENSORED_NAME else f"“{name}”")
        for name, count in zip(groups.names, groups.counts, strict=True)
    ]
    return f"{opening}: {join_words(parts[::-1])}."
