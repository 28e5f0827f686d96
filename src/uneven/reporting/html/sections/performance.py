"""The scores and curves of a model that predicts labels, beside its baselines."""

from collections.abc import Collection

import numpy as np

from uneven.evaluation.bootstrap import ScoredPredictions
from uneven.evaluation.out_of_fold import repeat_baseline
from uneven.evaluation.results import Score, format_scores, format_target_facts
from uneven.evaluation.sampling import has_sampling_baseline, warn_if_sampling_leaks
from uneven.reporting.html.cohort import Cohort
from uneven.reporting.html.document import Section, Table
from uneven.reporting.html.formatting import (
    WITHHELD,
    capitalize_first,
    format_metric_title,
    format_percent,
    format_time,
    format_value,
)
from uneven.reporting.html.held_out import HeldOutResults
from uneven.reporting.html.outcomes import Outcomes
from uneven.reporting.html.sections.curves import (
    MAX_CHARTED_OUTCOMES,
    build_outcome_figures,
    build_task_figures,
)
from uneven.tasks.timed.dynamic import DynamicTask

MIN_RESAMPLE_COUNT, MAX_RESAMPLED_POINTS = 100, 5_000_000
MAIN_METRICS = ("auroc", "c_index", "mae")
SAMPLING_BASELINE_NAME = "Sampling only"
INTERVAL_NOTE = "In brackets, 95% intervals from a bootstrap over records, or over their groups."
_WITHHELD_FINDING = "Too few records have, or lack, the outcome for any score to be shown."
_METRIC_NOTES = {
    "auroc": "AUROC is the chance that an outcome has a higher risk than a non-outcome.",
    "auprc": "AUPRC is the mean PPV over all sensitivities.",
    "c_index": "The C index is the chance that, of two records, the one with the higher risk has "
    "the earlier event.",
    "calibration_error": "Calibration error is the mean gap between predicted and observed risk; "
    "“perfect” is what chance alone would give a perfect model.",
    "mae": "MAE is the mean absolute error, and RMSE the root of the mean squared error.",
    "coverage": "Coverage is the share of true values within the model's 90% intervals.",
}


def choose_resample_count(scored: ScoredPredictions, max_count: int) -> int:
    """Use fewer bootstrap samples for many points, so that the time stays bounded."""
    first_column = scored.targets.values[:, 0]
    size = sum(map(len, first_column)) if first_column.dtype == object else len(first_column)
    return int(np.clip(MAX_RESAMPLED_POINTS // size, MIN_RESAMPLE_COUNT, max_count))


def find_main_metric(names: Collection[str]) -> str:
    matches = (name for main in MAIN_METRICS for name in names if name.partition("/")[0] == main)
    return next(matches, next(iter(names)))


def build_performance_section(
    results: HeldOutResults, scores: dict[str, Score], outcomes: Outcomes, cohort: Cohort
) -> Section:
    scored, rule = results.scored, cohort.rule
    task, targets, predictions = scored.task.replace_threshold(None), *scored[1:3]
    notes = _describe_targets(task.describe_targets())
    warning = warn_if_sampling_leaks(results.sampling_scores, scores)
    warnings = [warning.replace("`horizon=`", "horizon")] if warning else []
    if outcomes.is_withheld or rule.is_small(len(scored.ids)):
        notes.append(_WITHHELD_FINDING)
        return Section("performance", "Performance", notes, (), (), warnings, _WITHHELD_FINDING)
    baseline = task.compute_metrics(targets, repeat_baseline(task, targets, len(predictions)))
    names = [name for name in baseline if _is_metric_shown(name, scores, outcomes, cohort)]
    by_model = {"Model": {name: scores[name] for name in names}}
    for name, (_, perfect) in task.compute_pooled_metrics(targets, predictions).items():
        by_model["Model"][name] = {**scores[name], "perfect": perfect}
    families = {name.partition("/")[0] for name in names}
    table_notes = [
        INTERVAL_NOTE,
        *(text for name, text in _METRIC_NOTES.items() if name in families),
    ]
    if results.sampling_predictions is not None:
        metrics = task.compute_metrics(targets, results.sampling_predictions)
        by_model[SAMPLING_BASELINE_NAME] = _convert_to_scores(metrics)
        table_notes.append(
            f"“{SAMPLING_BASELINE_NAME}” sees when records are measured, but no value."
        )
    if outcomes.withheld_keys:  # The baseline's scores are prevalences.
        notes.append("Outcomes with a small count are left out.")
    else:
        baseline_name = "Class prior" if has_sampling_baseline(task) else "Baseline"
        by_model[baseline_name] = _convert_to_scores(baseline)
        table_notes.append(f"“{baseline_name}” is the best prediction that is the same for all.")
    table = build_score_table(by_model, " ".join(table_notes), getattr(task, "time_unit", None))
    withheld_names = (
        [] if isinstance(task, DynamicTask) else _find_small_proportions(by_model, cohort)
    )
    for row, name in zip(table.rows, by_model["Model"], strict=True):
        row[1:] = [WITHHELD] * len(by_model) if name in withheld_names else row[1:]
    shown = {name: own for name, own in by_model["Model"].items() if name not in withheld_names}
    return Section(
        "performance",
        "Performance",
        notes + _describe_curves(outcomes, rule.min_count),
        build_outcome_figures(outcomes.shown) + build_task_figures(scored, rule),
        [table],
        warnings,
        _write_score_finding(shown, baseline, outcomes, cohort.label_name),
        _write_calibration_finding(shown, outcomes),
    )


def build_score_table(
    by_model: dict[str, dict[str, Score]], note: str, time_unit: str | None = None
) -> Table:
    rows = [
        [
            format_metric_title(name, time_unit),
            *format_scores([own.get(name, {}) for own in by_model.values()]),
        ]
        for name in next(iter(by_model.values()))
    ]
    return Table("scores", "Scores", ["", *by_model], rows, note)


def _convert_to_scores(metrics: dict[str, float]) -> dict[str, Score]:
    return {name: {"value": None if np.isnan(value) else value} for name, value in metrics.items()}


def _is_metric_shown(
    name: str, scores: dict[str, Score], outcomes: Outcomes, cohort: Cohort
) -> bool:
    metric, separator, key = name.partition("/")
    if name not in scores or (separator and key in outcomes.withheld_keys):
        return False
    # For one outcome, the two accuracies give the counts at one more threshold.
    is_revealing = len(outcomes.shown) == 1 and cohort.rule.min_count > 1
    return not (is_revealing and metric in ("accuracy", "balanced_accuracy"))


def _find_small_proportions(by_model: dict[str, dict[str, Score]], cohort: Cohort) -> list[str]:
    """Return the metrics that are a fraction of the series, and give a small count of them."""
    count = len(cohort.data)
    return [
        name
        for name, score in by_model["Model"].items()
        if name.partition("/")[0] in ("accuracy", "coverage")
        and cohort.rule.is_small_split(round((score["value"] or 0) * count), count)
    ]


def _describe_targets(facts: dict[str, object]) -> list[str]:
    notes = [f"The positive class is “{facts.pop('positive')}”."] if "positive" in facts else []
    unit = str(facts.pop("time_unit", "")) or None
    if isinstance(landmark := facts.pop("landmark", None), float):
        time = format_time(landmark, unit).removeprefix("time ")
        notes.append(f"Landmark: {time}. The model sees the measurements up to then.")
    if isinstance(times := facts.pop("times", None), list):
        first, last = (format_time(times[index], unit) for index in (0, -1))
        notes.append(f"Risks are scored {f'from {first} to' if len(times) > 1 else 'at'} {last}.")
    if isinstance(within := facts.pop("within", None), float):
        time = format_time(within, unit).removeprefix("time ")
        notes.append(f"At each time, the model predicts an event within the next {time}.")
    return notes + [f"{capitalize_first(text)}." for text in format_target_facts(facts)]


def _describe_curves(outcomes: Outcomes, min_count: int) -> list[str]:
    if not outcomes.shown:
        return []
    first, count = outcomes.shown[0], len(outcomes.shown)
    notes = [f"The first four figures are for {first.phrase}."] if count == 1 else []
    if count > MAX_CHARTED_OUTCOMES:
        notes.append(
            f"The curves are those of the first {MAX_CHARTED_OUTCOMES} of {count} outcomes."
        )
    if first.weights is not None:
        notes.append(
            "Records whose follow-up ends earlier are allowed for by weighting the others."
        )
    if min_count > 1:
        notes.append(
            f"Between two points of a curve lie at least {min_count} records of each outcome, or "
            "none, so a small cohort has coarse curves. The scores use every record."
        )
    return notes


def _write_score_finding(
    scores: dict[str, Score], baseline: dict[str, float], outcomes: Outcomes, label_name: str
) -> str:
    name = find_main_metric(scores)
    score, (metric, _, target) = scores[name], name.partition("/")
    if (value := score["value"]) is None:
        return f"These records do not define the model's {format_metric_title(name)}."
    low, high = score["low"], score["high"]
    format_number = format_value if metric == "mae" else "{:.2f}".format
    interval = ""
    if low is not None and high is not None:
        interval = f"95% interval {format_number(low)} to {format_number(high)}"
    if metric == "mae":
        return (
            f"Predictions of {target or label_name or 'the target'} are off by "
            f"{format_value(value)} on average{f' ({interval})' * bool(interval)}, against "
            f"{format_value(baseline[name])} for predicting the mean for all."
        )
    details = ", ".join(filter(None, [f"{format_metric_title(name)} {value:.2f}", interval]))
    if metric == "c_index":
        clause = "Of two records, the model gives the higher risk to the one with the earlier event"
    elif metric == "auroc" and outcomes.shown:
        noun = "time" if outcomes.shown[0].is_repeated else "record"
        clause = f"Given a {noun} with {'the' if len(outcomes.shown) == 1 else 'an'} outcome and "
        clause += "one without, the model gives the higher risk to the first"
    else:
        return f"The model's score is {details}."
    return f"{clause} in {format_percent(value)} of pairs, where chance gives 50% ({details})."


def _write_calibration_finding(scores: dict[str, Score], outcomes: Outcomes) -> str:
    if len(outcomes.shown) == 1:
        bins = outcomes.shown[0].bins
        predicted = bins.risk_sums.sum() / (bins.positives + bins.negatives).sum()
        return (
            f"The predicted risk of {outcomes.shown[0].phrase} averages "
            f"{format_percent(predicted)}, against {format_percent(bins.prevalence)} observed."
        )
    coverage, width = (scores.get(name, {}).get("value") for name in ("coverage", "interval_width"))
    if coverage is None or width is None:
        return ""
    return (
        f"The model's 90% intervals hold {format_percent(coverage)} of the true values, and are "
        f"{format_value(width)} wide on average."
    )
