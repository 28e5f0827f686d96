"""Alerts over time, counted as a ward would: by event and by episode."""

import numpy as np

from uneven.core.types import Array
from uneven.data.time_units import get_conversion_factor
from uneven.tasks.thresholds import AlertOutcomes


def compute_episode_metrics(
    outcomes: AlertOutcomes, times: Array, event_times: Array, threshold: float, unit: str | None
) -> dict[str, float]:
    """Score points that are sorted by series and time.

    An episode is a run of consecutive alerts, and an event a run of positive labels. `event_times`
    has each series' time of the event, or NaN, in which case an event begins with its labels.
    """
    is_positive, risks, series = outcomes
    is_alert, is_first = risks >= threshold, np.diff(series, prepend=-1) != 0
    episodes, episode_starts = _find_runs(is_alert, is_first)
    events, event_starts = _find_runs(is_positive, is_first)
    hits = np.flatnonzero(is_alert & is_positive)
    caught, first_indices = np.unique(events[hits], return_index=True)
    first_hits = hits[first_indices]
    onsets = event_times[series[first_hits]]
    onsets = np.where(np.isnan(onsets), times[event_starts[caught]], onsets)
    lead_times = onsets - times[episode_starts[episodes[first_hits]]]
    # An event without a prediction in the period before it is missed.
    is_unlabelled = ~np.isnan(event_times)
    is_unlabelled[series[is_positive]] = False
    event_count = len(event_starts) + int(is_unlabelled.sum())
    exposure, suffix = float(len(event_times)), "series"
    if unit is not None:
        gaps = np.diff(times)[~is_first[1:]]
        # A series' last prediction holds for one usual gap.
        duration = gaps.sum() + is_first.sum() * np.median(gaps) if len(gaps) else np.nan
        exposure, suffix = float(duration) * get_conversion_factor(unit, "d") or np.nan, "day"
    false_count = len(episode_starts) - len(np.unique(episodes[hits]))
    return {
        "events_caught": len(caught) / event_count if event_count else np.nan,
        "lead_time": float(np.median(lead_times)) if len(caught) else np.nan,
        f"alerts_per_{suffix}": len(episode_starts) / exposure,
        f"false_alerts_per_{suffix}": false_count / exposure,
    }


def _find_runs(is_set: Array, is_first: Array) -> tuple[Array, Array]:
    """Return the index of the latest run at each point, and the first point of each run."""
    is_start = is_set & (is_first | ~np.roll(is_set, 1))
    return is_start.cumsum() - 1, np.flatnonzero(is_start)
