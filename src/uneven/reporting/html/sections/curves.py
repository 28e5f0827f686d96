"""ROC, precision-recall, calibration and decision curves, and the charts of other tasks."""

import numpy as np
from scipy.special import ndtri

from uneven.core.types import Array
from uneven.evaluation.bootstrap import ScoredPredictions
from uneven.reporting.html.chart_layout import build_chart_figure
from uneven.reporting.html.document import Figure
from uneven.reporting.html.outcomes import Outcome, RiskBins
from uneven.reporting.html.suppression import SuppressionRule
from uneven.tasks.charts import Chart, Curve
from uneven.tasks.timed.dynamic import (
    CHART_PERIOD_COUNT,
    DynamicTask,
    _choose_period_edges,
    _pool_points,
)
from uneven.tasks.timed.survival import (
    MIN_SERIES_PER_RISK_GROUP,
    RISK_GROUP_COLORS,
    RISK_GROUP_NAMES,
    SurvivalTask,
)
from uneven.tasks.timed.survival_metrics import estimate_survival

MAX_CHARTED_OUTCOMES, MIN_CALIBRATION_SIZE = 8, 20
DECISION_POINT_COUNT, MIN_DECISION_SENSITIVITY = 200, 0.05
_PROBABILITY_LOSSES = ("softmax", "logistic")


def build_outcome_figures(outcomes: list[Outcome]) -> list[Figure]:
    if not (outcomes := outcomes[:MAX_CHARTED_OUTCOMES]):
        return []
    is_single, bins = len(outcomes) == 1, outcomes[0].bins
    rocs, precisions, calibrations, benefits = [], [], [], []
    for index, outcome in enumerate(outcomes):
        name, rates = "Model" if is_single else outcome.name, outcome.bins.compute_rates()
        recalls, template = (
            rates["sensitivity"],
            Curve(name, np.zeros(0), np.zeros(0), "line", index),
        )
        untitled = template._replace(name="" if is_single else name)
        rocs.append(untitled._replace(x=np.r_[1 - rates["specificity"], 0], y=np.r_[recalls, 0]))
        precisions.append(template._replace(x=recalls, y=rates["ppv"]))
        x, y, band = compute_calibration(outcome.bins)
        has_band = is_single and outcome.weights is None and not outcome.is_repeated
        calibrations.append(untitled._replace(x=x, y=y, band=band if has_band else None))
        x, y = compute_net_benefits(outcome.bins)
        benefits.append(template._replace(x=x, y=y))
    end = max(curve.x.max() for curve in benefits) or 0.5
    prevalence = max(outcome.bins.prevalence for outcome in outcomes)
    floor = min(-prevalence / 10, *(curve.y.min() for curve in benefits))
    if is_single:
        precisions.append(Curve("Chance", np.arange(2), np.full(2, bins.prevalence), "dashed", 1))
        x = np.linspace(0, end, DECISION_POINT_COUNT)
        benefits.append(Curve("Alert for all", x, 1 - (1 - prevalence) / (1 - x), "dashed", 1))
    benefits.append(Curve("Alert for none", np.array([0, end]), np.zeros(2), "dashed", 7))
    benefits = [own._replace(y=np.where(own.y >= floor, own.y, np.nan)) for own in benefits]
    top = max(np.max([curve.x, curve.y, *(curve.band or ())]) for curve in calibrations)
    charts = {
        "roc": (
            Chart("ROC curve", "1 − specificity", "Sensitivity", rocs, True, (0, 1)),
            "The nearer the top left, the better the model separates the outcomes.",
        ),
        "precision-recall": (
            Chart("Precision–recall curve", "Sensitivity", "PPV", precisions, False, (0, 1)),
            "The share of alerts that are right (PPV), as more outcomes are caught.",
        ),
        "calibration": (
            Chart("Calibration", "Predicted risk", "Observed rate", calibrations, True, (0, top)),
            "On the diagonal, a predicted risk can be taken at face value."
            + " The band is a 95% interval." * (calibrations[0].band is not None),
        ),
        "decision-curve": (
            Chart("Decision curve", "Risk threshold", "Net benefit", benefits),
            "True alerts less false ones, weighted by the odds of the threshold. The model helps "
            "where it lies above alerting for all and for none.",
        ),
    }
    return [build_chart_figure(name, *entry) for name, entry in charts.items()]


def compute_calibration(bins: RiskBins) -> tuple[Array, Array, tuple[Array, Array]]:
    """Return the mean risk, the observed rate and its Wilson interval, between risk quantiles."""
    sizes = bins.positives + bins.negatives
    starts, tails = [0], sizes[::-1].cumsum()[::-1]
    min_size = min(MIN_CALIBRATION_SIZE, tails[0] / 4)
    for index in np.flatnonzero(bins.is_quantile):
        if min(tails[starts[-1]] - tails[index], tails[index]) >= min_size:
            starts.append(int(index))
    sizes, positives, risks = np.add.reduceat([sizes, bins.positives, bins.risk_sums], starts, 1)
    square = ndtri(0.975) ** 2
    center = (positives + square / 2) / (sizes + square)
    margin = np.sqrt(square * (positives * (1 - positives / sizes) + square / 4)) / (sizes + square)
    return (
        risks / sizes,
        positives / sizes,
        ((center - margin).clip(0), (center + margin).clip(0, 1)),
    )


def compute_net_benefits(bins: RiskBins) -> tuple[Array, Array]:
    """Return the thresholds that still catch some outcomes, and the net benefit at each."""
    rates = bins.compute_rates()
    rows = (rates["sensitivity"] >= MIN_DECISION_SENSITIVITY) & (bins.thresholds < 1)
    thresholds, true = bins.thresholds[rows], rates["sensitivity"][rows] * bins.prevalence
    return thresholds, true - (rates["alert_rate"][rows] - true) * thresholds / (1 - thresholds)


def build_task_figures(scored: ScoredPredictions, rule: SuppressionRule) -> list[Figure]:
    """Return the task's charts that `build_outcome_figures` does not replace."""
    task, targets, predictions = scored[:3]
    if isinstance(task, SurvivalTask):
        charts = [build_survival_chart(task, scored, rule)]
    elif isinstance(task, DynamicTask):
        charts = _build_dynamic_charts(task, scored, rule)
    else:
        charts = [] if task.loss in _PROBABILITY_LOSSES else task.build_charts(targets, predictions)
    return [
        build_chart_figure(task.name, chart)
        for chart in charts
        if any(len(curve.x) for curve in chart.curves)
    ]


def build_survival_chart(
    task: SurvivalTask, scored: ScoredPredictions, rule: SuppressionRule
) -> Chart:
    """Compare risk groups with Kaplan-Meier, at times with no small count at risk or of events."""
    times, curves = np.array(task.times, float), []
    survival = 1 - task._get_incidences(scored.predictions).sum(axis=2)
    count = min(len(survival) // MIN_SERIES_PER_RISK_GROUP, len(RISK_GROUP_NAMES))
    risks = -survival.sum(axis=1)
    # Equal risks share a group, so that the order of the series does not matter.
    groups = np.sort(risks).searchsorted(risks) * count // len(risks)
    indices = [index for index in np.unique(groups) if (groups == index).sum() >= rule.min_count]
    for index, name in zip(indices, RISK_GROUP_NAMES.get(len(indices), ()), strict=True):
        durations, codes = scored.targets.values[groups == index].T
        shown, shown_count = [], 0
        for time in times:
            event_count = int(np.sum((codes > 0) & (durations <= time)))
            is_followed = (durations > time).sum() >= rule.min_count
            if is_followed and not rule.is_small(event_count - shown_count):
                shown.append(time)
                shown_count = event_count
        observed = estimate_survival(durations, codes > 0, np.array(shown))
        predicted, color = survival[groups == index].mean(axis=0), RISK_GROUP_COLORS[name]
        x, y = np.r_[task.landmark, times], np.r_[1, predicted]
        curves.append(Curve(f"{name}, predicted", x, y, "dashed", color))
        if shown:
            curves.append(Curve(f"{name}, observed", np.array(shown), observed, "points", color))
    x_label = f"Time ({task.time_unit})" if task.time_unit else "Time"
    return Chart("Survival by risk group", x_label, "Share without event", curves, y_range=(0, 1))


def _build_dynamic_charts(
    task: DynamicTask, scored: ScoredPredictions, rule: SuppressionRule
) -> list[Chart]:
    """The task bins points, so drop each bin whose points come from too few series."""
    times, targets, predictions, series = _pool_points(scored.targets, scored.predictions)
    classes = targets.values.argmax(axis=1)  # all 0 for a numeric target
    edges, charts = _choose_period_edges(times, CHART_PERIOD_COUNT), []
    for chart in task.build_charts(scored.targets, scored.predictions):
        if chart.has_diagonal and task.loss in _PROBABILITY_LOSSES:
            continue
        (curve,) = chart.curves
        if chart.has_diagonal:
            bins = np.array_split(np.argsort(predictions[:, 0], kind="stable"), len(curve.x))
        else:
            periods = np.searchsorted(edges, times)
            bins = [np.flatnonzero(periods == own) for own in np.searchsorted(edges, curve.x)]
        members = (np.unique(series[rows] * (classes.max() + 1) + classes[rows]) for rows in bins)
        is_shown = np.array(
            [not rule.is_small(np.bincount(own % (classes.max() + 1))).any() for own in members]
        )
        band = curve.band and (curve.band[0][is_shown], curve.band[1][is_shown])
        curve = curve._replace(x=curve.x[is_shown], y=curve.y[is_shown], band=band)
        charts.append(chart._replace(curves=[curve]))
    return charts
