"""The report's sampling pattern: when each channel is observed. It uses no observed values."""

import numpy as np

from uneven.data.observations import Observations
from uneven.reporting.html.chart_layout import compute_heatmap_layout
from uneven.reporting.html.cohort import Cohort
from uneven.reporting.html.document import Figure, Section
from uneven.reporting.html.formatting import format_value
from uneven.reporting.html.sections.characteristics import select_displayed_channels
from uneven.reporting.html.sections.trajectories import TimeAxis

MAX_TIME_BINS, MAX_PATTERN_ROWS = 48, 60


def build_sampling_section(cohort: Cohort) -> Section:
    data, rule, axis = cohort.data, cohort.rule, TimeAxis.fit(cohort.data)
    rows = compute_measured_fractions(cohort, axis)
    note = "The darker a period, the more records have a value in it, from none to all."
    if rule.min_count > 1:
        note += f" Fewer than {rule.min_count} are drawn as none, and so few missing as all."
    figures, finding = [], "Too few records are measured to describe when they are."
    if rows:
        start = axis.start - axis.offset
        layout = compute_heatmap_layout(rows, start, start + axis.length, axis.label)
        figures.append(Figure("sampling", "Share of records measured", "heatmap", layout, note))
        finding = (
            f"A typical record has {format_value(float(np.median(data.counts)))} measured values, "
            f"and {next(iter(rows))} is measured most often."
        )
    notes = [finding] * (not rows)
    return Section(
        "sampling", "When measurements were taken", notes, figures, spare_finding=finding
    )


def compute_measured_fractions(cohort: Cohort, axis: TimeAxis) -> dict[str, list[float]]:
    """Return the fraction of series observed in each time bin, for the most observed channels."""
    data, rule, rows = cohort.data, cohort.rule, {}
    series, times, channels, _, _ = Observations.from_series_set(data)
    bin_count = max(1, min(MAX_TIME_BINS, len(np.unique(data.times[:100_000]))))
    if np.array_equal(times, times.round()):  # Each bin has as many whole times, without stripes.
        bin_count = min(bin_count, max(1, round(axis.length / np.ceil(axis.length / bin_count))))
    bins = axis.assign_bins(times, bin_count)
    for name, channel in select_displayed_channels(data, MAX_PATTERN_ROWS).items():
        is_selected = (channels == channel) & (bins >= 0)
        cells = series[is_selected] * bin_count + bins[is_selected]
        counts = np.bincount(cells[np.diff(cells, prepend=-1) > 0] % bin_count, minlength=bin_count)
        counts[rule.is_small(counts)] = 0
        counts[rule.is_small(len(data) - counts) & (counts > 0)] = len(data)
        if counts.any():
            rows[name] = (counts / len(data)).tolist()
    return rows
