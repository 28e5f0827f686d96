"""The course of the leading channels in each outcome group."""

from typing import NamedTuple

import numpy as np
import polars as pl

from uneven.core.types import Array
from uneven.data.observations import Observations
from uneven.data.outcome_times import compute_observed_bounds, round_time
from uneven.data.series import SeriesSet
from uneven.reporting.html.chart_layout import build_chart_figure
from uneven.reporting.html.cohort import Cohort
from uneven.reporting.html.document import Figure, Section
from uneven.reporting.html.sections.characteristics import select_displayed_channels
from uneven.tasks.charts import Chart, Curve

MAX_CHARTS, MAX_CANDIDATE_CHANNELS, CHART_HEIGHT = 6, 60, 150
MIN_BIN_COUNT, MAX_BIN_COUNT, VALUES_PER_BIN = 4, 12, 40
START_QUANTILE, END_QUANTILE = 0.1, 0.9


class TimeAxis(NamedTuple):
    """The period that most series cover, rounded so that it gives no series' own times."""

    start: float
    length: float
    offset: float  # subtracted from the times that are shown
    label: str

    @classmethod
    def fit(cls, data: SeriesSet) -> TimeAxis:
        first_times, last_times = compute_observed_bounds(data)
        start, end = 0.0, 0.0
        if len(data.values):
            start = float(np.nanquantile(first_times, START_QUANTILE))
            end = float(np.nanquantile(last_times, END_QUANTILE))
        resolution = (end - start or 1) / 10
        start = -round_time(-start, resolution, is_upward=True) + 0.0
        end = round_time(end, resolution, is_upward=True)
        length = end - start or 1
        # Absolute times, such as Unix seconds, could identify a series.
        offset = start if abs(start) > 10 * length else 0
        unit = data.time_unit or ("" if data.has_times else "steps")
        label = "Time" + " since the start" * bool(offset) + f" ({unit})" * bool(unit)
        return cls(start, length, offset, label)

    def assign_bins(self, times: Array, bin_count: int) -> Array:
        """Return each time's bin, or -1 outside the period."""
        positions = (times - self.start) / self.length
        bins = (positions.clip(0, 1) * bin_count).astype(int).clip(max=bin_count - 1)
        return np.where((positions >= 0) & (positions <= 1), bins, -1)


def build_trajectory_section(cohort: Cohort, ranked_names: list[str]) -> Section:
    """Chart the first of `ranked_names` that have enough series, or else the most observed."""
    data, axis = cohort.data, TimeAxis.fit(cohort.data)
    figures: list[Figure] = []
    channels = select_displayed_channels(data, len(data.channels))
    names = [name for name in dict.fromkeys([*ranked_names, *channels]) if name in channels]
    observations = Observations.from_series_set(data)
    for name in names[:MAX_CANDIDATE_CHANNELS]:
        if len(figures) < MAX_CHARTS and name not in data.categorical:
            own = observations.select_observations(observations.channels == channels[name])
            chart = build_trajectory_chart(name, own, cohort, axis)
            if any(len(curve.x) > 1 for curve in chart.curves):
                figures.append(build_chart_figure("trajectory", chart, height=CHART_HEIGHT))
    notes = [
        f"The {'leading markers' if ranked_names else 'most frequent measurements'} over time.",
        "A line is the median of the records measured in each period, and its band holds the "
        "middle half of them. Records that have ended drop out, so later periods describe fewer.",
        f"A point needs {cohort.rule.min_quartile_count} records." * (cohort.rule.min_count > 1),
    ]
    if not figures:
        notes = ["No measurement has enough records in two periods to draw its course."]
    title = "Trajectories" + " by outcome" * (len(cohort.outcome_groups.names) > 1)
    return Section("trajectories", title, notes, figures)


def build_trajectory_chart(
    name: str, observations: Observations, cohort: Cohort, axis: TimeAxis
) -> Chart:
    """Each series counts once in a bin, however often it is measured there."""
    series, times, _, values, _ = observations
    (group_names, codes), rule = cohort.outcome_groups, cohort.rule
    is_binary = bool(np.isin(values, (0, 1)).all())
    counts = np.bincount(codes[series], minlength=len(group_names))
    bin_count = int(np.clip(counts.min() // VALUES_PER_BIN, MIN_BIN_COUNT, MAX_BIN_COUNT))
    bin_count = min(bin_count, len(np.unique(times)))
    value = pl.col("value")
    cells = (
        pl.DataFrame(
            {"series": series, "group": codes[series], "time": times, "value": values}
            | {"bin": axis.assign_bins(times, bin_count)}
        )
        .filter(pl.col("bin") >= 0)
        .group_by("group", "bin", "series", maintain_order=True)
        .agg(pl.col("time").mean(), value.max() if is_binary else value.median())
        .group_by("group", "bin")
        .agg(
            pl.col("time").mean(),
            count=pl.len().cast(pl.Int64),
            total=value.sum(),
            median=value.median(),
            low=value.quantile(0.25, "linear"),
            high=value.quantile(0.75, "linear"),
        )
        .filter(pl.col("count") >= rule.min_quartile_count)
        .sort("bin")
    )
    curves = []
    for code, group_name in enumerate(group_names):
        x, sizes, totals, y, low, high = (
            column.to_numpy() for column in cells.filter(group=code).drop("group", "bin")
        )
        curve = Curve(group_name * (len(group_names) > 1), x - axis.offset, y, "line", code)
        if is_binary:
            is_shown = ~rule.is_small_split(totals, sizes)
            curve = curve._replace(x=curve.x[is_shown], y=(totals / sizes)[is_shown])
        if len(curve.x):
            curves.append(curve if is_binary else curve._replace(band=(low, high)))
    if is_binary:
        return Chart(name, axis.label, "Share with a 1", curves, y_range=(0, 1))
    return Chart(name, axis.label, "Median and quartiles", curves)
