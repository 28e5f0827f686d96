"""Labels at points in time, from dynamic labels or from an event within a period."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.labels import get_label_kind, is_missing, validate_targets
from uneven.data.outcome_times import TIME_TOLERANCE, validate_survival_labels
from uneven.data.ragged import get_segment_ids
from uneven.data.series import SeriesSet

NO_EVENT_NAME = "none"  # the class without an event, if the causes are text


class PointLabels(NamedTuple):
    """Parallel arrays, sorted by series and then by time."""

    series: Array
    times: Array
    labels: Array
    weights: Array  # below 1 where censoring leaves the label uncertain

    def select_points(self, selection: Array) -> PointLabels:
        return PointLabels(*(column[selection] for column in self))


def collect_dynamic_labels(y: object, data: SeriesSet) -> PointLabels:
    """Return the known labels of `y`, which has (time, label) records or a label for each step."""
    rows = validate_targets(y, data)
    if get_label_kind(rows) == "survival":
        raise InputError(
            "y has events with durations; expected labels that change in time. To predict an event "
            "in the next period, use DynamicClassifier with `within=`; else SurvivalModel."
        )
    if rows.ndim == 1 and not any(isinstance(row, np.ndarray | list) for row in rows):
        raise InputError(
            "y has one label for each series; expected labels that change in time. Read the series "
            "with `dynamic_label=`, or use Classifier or Regressor."
        )
    parts = [_split_records(row, data, index) for index, row in enumerate(rows)]
    series = np.arange(len(data)).repeat([len(times) for times, _ in parts])
    parts = [part for part in parts if len(part[0])] or [(np.zeros(0), np.zeros(0))]
    times, labels = map(np.concatenate, zip(*parts, strict=True))
    if times.dtype.kind not in "iuf" or not np.isfinite(times).all():
        raise InputError("The times of y must be finite numbers, in the unit of the series' times.")
    points = PointLabels(series, times.astype(float), labels, np.ones(len(times)))
    order = np.lexsort((times, series))
    return points.select_points(order[~is_missing(labels)[order]])


def _split_records(row: object, data: SeriesSet, index: int) -> tuple[Array, Array]:
    row = row if isinstance(row, np.ndarray) else np.array(row, object)
    if not row.ndim and is_missing(row[None]):
        return np.zeros(0), np.zeros(0)
    if len(names := row.dtype.names or ()) == 2:
        return row[names[0]], row[names[1]]
    times = data.times[data.step_offsets[index] : data.step_offsets[index + 1]]
    times = times if data.has_times else np.arange(float(row.size))
    if row.shape != times.shape:
        raise InputError(
            f"y has labels of shape {row.shape} for the series {data.ids.tolist()[index]!r}; "
            f"expected one for each of its {len(times)} times, or (time, label) records."
        )
    return times, row


def label_upcoming_events(
    y: object, data: SeriesSet, within: float, filler_gaps: Array | None = None
) -> PointLabels:
    """Label each step at risk with the cause that occurs in the following `within`, if any.

    A step that is censored earlier has no event, and the followed fraction as its weight. Where no
    step follows within its entry of `filler_gaps`, that later time is labelled too.
    """
    if get_label_kind(validate_targets(y, data)) != "survival":
        raise InputError(
            "`within=` needs events with durations. Read the series with `label=` and `duration=`, "
            "or leave it out for a `dynamic_label=`."
        )
    durations, events, has_event = validate_survival_labels(y, data)
    series, times = get_segment_ids(data.step_offsets), data.times
    is_kept = np.diff(data.value_offsets) > 0
    series, times = series[is_kept], times[is_kept]
    if filler_gaps is not None:
        next_times = np.where(np.diff(series, append=-1) == 0, np.roll(times, -1), np.inf)
        later_times = times + filler_gaps[is_kept]
        is_kept = np.column_stack([np.ones(len(times), bool), later_times < next_times]).ravel()
        series, times = (
            series.repeat(2)[is_kept],
            np.column_stack([times, later_times]).ravel()[is_kept],
        )
    remaining, tolerance = durations[series] - times, TIME_TOLERANCE * np.abs(durations[series])
    is_upcoming = has_event[series] & (remaining <= within + tolerance)
    causes = np.array(events[~np.isnan(durations)].tolist())
    no_event = NO_EVENT_NAME if causes.dtype.kind in "US" else causes.dtype.type(0)
    labels = np.full(len(data), no_event, np.result_type(causes, np.array(no_event)))
    labels[has_event] = causes[has_event[~np.isnan(durations)]]
    weights = np.where(is_upcoming, 1, ((remaining + tolerance) / within).clip(max=1))
    points = PointLabels(series, times, np.where(is_upcoming, labels[series], no_event), weights)
    return points.select_points((times >= 0) & (remaining > tolerance))


def create_placeholder_series(labels: Array, data: SeriesSet) -> SeriesSet:
    """Return an empty series for each of `labels`, so that a task for whole series accepts them."""
    offsets = np.zeros(len(labels) + 1, int)
    return replace(
        data[:0], ids=np.arange(len(labels)), step_offsets=offsets, labels=labels, has_ids=False
    )
