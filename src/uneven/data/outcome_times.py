"""Survival labels, landmarks and prediction times, and series as they were known at a time."""

from collections.abc import Iterable
from datetime import timedelta

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.labels import find_row_order_by_id, get_label_kind, is_missing, validate_targets
from uneven.data.observations import drop_observations
from uneven.data.ragged import get_segment_ids
from uneven.data.schema import drop_steps
from uneven.data.series import SeriesSet
from uneven.data.time_units import parse_duration

type TimeLike = float | str | timedelta

# A time at a landmark stays there, even if a change of unit has rounded it past the landmark.
TIME_TOLERANCE = 8 * np.finfo(float).eps


def validate_survival_labels(y: object, data: SeriesSet) -> tuple[Array, Array, Array]:
    """Return the durations, NaN where unknown; the events; and whether each is not a censoring."""
    labels = validate_targets(y, data)
    names = labels.dtype.names or ()
    if get_label_kind(labels) != "survival" or len(names) != 2 or labels.ndim != 1:
        raise InputError(
            "y has no events and durations; expected a structured array of these two fields. Read "
            "the series with `label=` and `duration=`, or use Classifier or Regressor."
        )
    events, durations = labels[names[0]], labels[names[1]]
    if durations.dtype.kind not in "iuf" or names[1].casefold() in ("event", "status"):
        raise InputError(
            f"y's second field is {names[1]!r}, of dtype {durations.dtype}; expected durations as "
            "numbers. Its first field is the event."
        )
    durations = np.where(is_missing(events), np.nan, durations)
    if (is_invalid := (durations < 0) | np.isinf(durations)).any():
        raise InputError(
            f"y has the duration {durations[is_invalid][0]:g}, for the series "
            f"{data.ids[is_invalid].tolist()[0]!r}; expected a finite number of at least 0."
        )
    is_known = ~np.isnan(durations)
    has_event = is_known.copy()
    has_event[is_known] = [event not in (0, "", "0") for event in events[is_known].tolist()]
    return durations, events, has_event


def remove_later_steps(data: SeriesSet, end_times: Array) -> SeriesSet:
    """Keep the steps that have observations and lie at or before their series' `end_times`."""
    is_later = data.times > end_times[get_segment_ids(data.step_offsets)]
    counts = np.diff(data.value_offsets)
    if is_later.any():
        data = drop_observations(data, is_later.repeat(counts))
    return drop_steps(data, is_later | (counts == 0))


def compute_observed_bounds(data: SeriesSet) -> tuple[Array, Array]:
    """Return the time of each series' first and last observation; NaN if it has none."""
    data = drop_steps(data, np.diff(data.value_offsets) == 0)
    first_times, last_times = np.full((2, len(data)), np.nan)
    is_observed = data.lengths > 0
    first_times[is_observed] = data.times[data.step_offsets[:-1][is_observed]]
    last_times[is_observed] = data.times[data.step_offsets[1:][is_observed] - 1]
    return first_times, last_times


def parse_times(times: object, unit: str | None, keyword: str) -> Array:
    """Return numbers, or durations such as "2y", as finite floats in `unit`, in the same shape."""
    items = np.asarray(times, None if isinstance(times, np.ndarray) else object)
    if items.dtype.kind not in "iuf":
        # At a finer resolution, the items would become integers.
        items = items.astype(f"{items.dtype.kind}8[us]") if items.dtype.kind in "mM" else items
        parsed = [parse_duration(unit, item, keyword) for item in items.ravel().tolist()]
        items = np.reshape(parsed, items.shape)
    if not np.isfinite(items).all():
        raise InputError(
            f"`{keyword}=` has {items[~np.isfinite(items)][0]}; expected finite times."
        )
    return items.astype(float)


def parse_landmarks(landmark: TimeLike | Iterable[TimeLike], data: SeriesSet) -> Array:
    """Return a landmark for each series, in the unit of `data`. A pandas index holds ids."""
    landmarks = parse_times(landmark, data.time_unit, "landmark")
    if landmarks.ndim == 1 and (order := find_row_order_by_id(landmark, data)) is not None:
        landmarks = landmarks[order]
    if landmarks.shape not in ((), (len(data),)):
        raise InputError(
            f"`landmark=` has the shape {landmarks.shape}; expected one time, or ({len(data)},), "
            "one for each series."
        )
    if (landmarks < 0).any():
        raise InputError(
            f"`landmark=` is {landmarks.min():g}; expected at least 0, where durations start."
        )
    return np.broadcast_to(landmarks, len(data))


def parse_prediction_times(
    times: TimeLike | Iterable[TimeLike], landmarks: Array, unit: str | None
) -> Array:
    """Return (landmarks, times). A time such as "+5y" counts from the landmark."""
    items = np.atleast_1d(np.asarray(times, None if isinstance(times, np.ndarray) else object))
    if items.ndim != 1:
        raise InputError(f"`times=` has the shape {items.shape}; expected a list of times.")
    is_relative = [isinstance(item, str) and item.lstrip().startswith("+") for item in items]
    absolute: Array = parse_times(items, unit, "times") + np.outer(landmarks, is_relative)
    return absolute


def round_time(time: float, resolution: float | None = None, is_upward: bool = False) -> float:
    """Round to a power of ten that is at most `resolution`; by default a tenth of `time`."""
    resolution = time / 10 if resolution is None else resolution
    if not resolution > 0:
        return float(time)
    step = 10 ** np.floor(np.log10(resolution))
    return float(f"{(np.ceil if is_upward else np.round)(time / step) * step:.15g}")
