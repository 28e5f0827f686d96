"""The table of thresholds: what alerts at each would catch, and how many would be false."""

import numpy as np

from uneven.evaluation.bootstrap import ScoredPredictions
from uneven.evaluation.results import Score
from uneven.reporting.html.document import Section, Table
from uneven.reporting.html.formatting import (
    WITHHELD,
    format_metric_title,
    format_percent,
    format_value,
)
from uneven.reporting.html.outcomes import Outcome, count_series_by_outcome
from uneven.reporting.html.sections.curves import MAX_CHARTED_OUTCOMES
from uneven.reporting.html.suppression import SuppressionRule
from uneven.tasks.thresholds import score_alerts

ALERT_RATES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
RATE_NAMES = ("alert_rate", "sensitivity", "specificity", "ppv", "npv")
EVENT_METRICS = ("events_caught", "lead_time")  # They rest on the series that are caught.
_RATE_NOTE = (
    "An alert is a predicted risk at or above the threshold. Sensitivity is the share of outcomes "
    "that have an alert, and specificity the share of the others that have none. PPV is the share "
    "of alerts that are right, and NPV that of non-alerts."
)
_EPISODE_NOTE = (
    "These rates count every prediction time. An event is caught if an alert falls on one of its "
    "positive times; the lead time is the median from that run of alerts to the event, or to its "
    "first positive label. Alerts per day count a run once, for each day of each record."
)


def build_threshold_section(
    outcomes: list[Outcome],
    scored: ScoredPredictions,
    scores: dict[str, Score],
    rule: SuppressionRule,
    is_threshold_fitted_here: bool,
) -> Section:
    """`scores` has the metrics at the chosen threshold, with intervals."""
    outcomes = outcomes[:MAX_CHARTED_OUTCOMES]
    if not outcomes:
        return Section("thresholds", "Thresholds")
    first, notes, header, rows = outcomes[0], [_RATE_NOTE], [], []
    for outcome in outcomes:
        by_bin = _compute_threshold_rows(outcome, scored, rule)
        rows += [[outcome.name]] * (len(outcomes) > 1 and bool(by_bin))
        for index, metrics in by_bin.items():
            threshold = outcome.bins.thresholds[index]
            name = format_risk(threshold) + " (chosen)" * bool(
                threshold == outcome.chosen_threshold
            )
            header = ["Threshold", *(_format_title(own, scored) for own in metrics)]
            rows.append([name, *(_format_metric(*item) for item in metrics.items())])
    notes += [_EPISODE_NOTE] * first.is_repeated
    if is_threshold_fitted_here:
        notes.append(
            "The chosen threshold was set to meet its goal on these same predictions, so it will "
            "meet it less exactly elsewhere."
        )
    if any(outcome.is_threshold_withheld for outcome in outcomes):
        notes.append(
            "The results at a chosen threshold are withheld, since it leaves a small count."
        )
    if not rows:
        return Section("thresholds", "Thresholds", ["Every threshold would leave a small count."])
    subject = first.phrase if len(outcomes) == 1 else "each outcome"
    tables = [Table("thresholds", f"Alerts for {subject}", header, rows)]
    finding = ""
    if len(outcomes) == 1 and (operating := first.find_operating_bin()) is not None:
        finding = _write_finding(first, operating, by_bin[operating], scored)
        if first.chosen_threshold == first.bins.thresholds[operating]:
            tables += _build_interval_table(scores, by_bin[operating], scored)
    return Section("thresholds", "Thresholds", notes, tables=tables, finding=finding)


def format_risk(risk: float) -> str:
    return format_percent(risk, 1) if risk > 0.99 else f"{100 * risk:.3g}%"


def _compute_threshold_rows(
    outcome: Outcome, scored: ScoredPredictions, rule: SuppressionRule
) -> dict[int, dict[str, float | None]]:
    """Return the metrics of each listed bin, from the highest threshold. None is withheld."""
    if (operating := outcome.find_operating_bin()) is None:
        return {}
    rates, rows = outcome.bins.compute_rates(), {}
    nearest = np.abs(rates["alert_rate"][1:, None] - ALERT_RATES).argmin(axis=0) + 1
    is_positive, risks, series = outcome.points
    caught_counts = [0, count_series_by_outcome(outcome.points)[1]]
    for index in dict.fromkeys([operating, *nearest.tolist()]):
        metrics: dict[str, float | None] = {name: rates[name][index] for name in RATE_NAMES}
        if outcome.is_repeated:
            threshold = float(outcome.bins.thresholds[index])
            point_names = score_alerts(outcome.points, threshold).keys()
            own = scored.task.compute_alert_metrics(scored.targets, scored.predictions, threshold)
            metrics |= {name: value for name, value in own.items() if name not in point_names}
            caught_count = len(np.unique(series[is_positive & (risks >= threshold)]))
            if rule.is_small(np.abs(caught_count - np.array(caught_counts))).any():
                metrics |= {name: None for name in EVENT_METRICS if name in metrics}
            else:
                caught_counts.append(caught_count)
        rows[index] = metrics
    return dict(sorted(rows.items(), reverse=True))


def _format_title(name: str, scored: ScoredPredictions) -> str:
    unit = getattr(scored.task, "time_unit", None)
    suffix = f" ({unit})" if unit and name == "lead_time" else ""
    return format_metric_title(name.replace("_series", "_record")) + suffix


def _format_metric(name: str, value: float | None, decimals: int = 1) -> str:
    if value is None:
        return WITHHELD
    is_fraction = name in (*RATE_NAMES, "events_caught")
    return format_percent(value, decimals) if is_fraction else format_value(value)


def _build_interval_table(
    scores: dict[str, Score], metrics: dict[str, float | None], scored: ScoredPredictions
) -> list[Table]:
    rows = [
        [_format_title(name, scored)]
        + [
            _format_metric(name, np.nan if value is None else value)
            for value in (scores[name]["value"], scores[name]["low"], scores[name]["high"])
        ]
        for name in (*metrics, "brier")
        if name in scores and metrics.get(name, 0) is not None
    ]
    header = ["", "Estimate", "Lower 95% limit", "Upper 95% limit"]
    return [Table("chosen-threshold", "At the chosen threshold", header, rows)] if rows else []


def _write_finding(
    outcome: Outcome, index: int, metrics: dict[str, float | None], scored: ScoredPredictions
) -> str:
    threshold = outcome.bins.thresholds[index]
    kind = "the chosen" if threshold == outcome.chosen_threshold else "an example"
    texts = {name: _format_metric(name, value, 0) for name, value in metrics.items()}
    opening = f"At {kind} risk threshold of {format_risk(threshold)}, the model"
    if metrics.get("events_caught") is None:
        if outcome.is_repeated:
            return (
                f"{opening} flags {texts['alert_rate']} of prediction times, including "
                f"{texts['sensitivity']} of the times with {outcome.phrase}; {texts['ppv']} of "
                "the flagged times have that outcome."
            )
        return (
            f"{opening} flags {texts['alert_rate']} of records and catches "
            f"{texts['sensitivity']} of those with {outcome.phrase}; {texts['ppv']} of its "
            "alerts are right."
        )
    name = next(name for name in metrics if name.startswith("false_alerts"))
    exposure = "days of follow-up" if name.endswith("day") else "records"
    false_count = format_value(100 * (metrics[name] or 0))
    return (
        f"{opening} catches {texts['events_caught']} of events, with {false_count} false alerts "
        f"per 100 {exposure}."
    )
