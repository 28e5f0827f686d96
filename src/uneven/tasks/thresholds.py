"""Alert thresholds: choosing one for a goal, and scoring the alerts that it gives."""

from collections.abc import Mapping
from numbers import Real
from typing import NamedTuple

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array

type ThresholdGoal = float | Mapping[str, float]
type Threshold = float | tuple[float, ...]  # one for each label, if there are several

GOAL_NAMES = ("alert_rate", "sensitivity", "specificity", "ppv")
MIN_ALERT_COUNT = 5  # from which a PPV is estimated


class AlertOutcomes(NamedTuple):
    """An entry for each prediction that could raise an alert."""

    is_positive: Array
    risks: Array
    series: Array


def parse_threshold(text: str) -> ThresholdGoal:
    """Parse a probability such as "0.2", or a goal such as "alert_rate=2%"."""
    name, _, number = text.strip().rpartition("=")
    try:
        value = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
    except ValueError as error:
        raise InputError(
            f"`threshold=` is {text!r}; expected a probability, or a goal such as "
            f"alert_rate=0.02. The goals are {format_items(GOAL_NAMES)}."
        ) from error
    return check_threshold({name.strip().lower().replace("-", "_"): value} if name else value)


def check_threshold(goal: ThresholdGoal) -> ThresholdGoal:
    entries: list[tuple[str, object]] = (
        list(goal.items()) if isinstance(goal, Mapping) else [(GOAL_NAMES[0], goal)]
    )
    name, value = entries[0] if len(entries) == 1 else ("", None)
    if name in GOAL_NAMES and isinstance(value, Real) and 0 < float(value) < 1:
        return goal
    raise InputError(
        f"`threshold=` is {goal!r}; expected a number between 0 and 1, exclusive, or one goal "
        f"with such a number, as {{'alert_rate': 0.02}}. The goals are {format_items(GOAL_NAMES)}."
    )


def resolve_threshold(
    goal: ThresholdGoal,
    is_positive: Array,
    risks: Array,
    weights: Array | None = None,
    fallback: float = 0.5,
) -> float:
    """Return the threshold that just meets `goal`, midway between two of the `risks`."""
    if not isinstance(goal := check_threshold(goal), Mapping):
        return float(goal)
    ((name, target),) = goal.items()
    weights = np.ones(len(risks)) if weights is None else weights
    levels, ranks = np.unique(-risks.round(7), return_inverse=True)
    # Entry k describes alerts for the k highest distinct risks.
    true, false, counts = (
        np.cumulative_sum(np.bincount(ranks, column), include_initial=True)
        for column in (weights * is_positive, weights * ~is_positive, np.ones(len(risks)))
    )
    rates = _compute_rates(true, false, true[-1], false[-1])[name]
    margins = target - rates if name == "alert_rate" else rates - target
    if name == "ppv":
        margins[counts < min(MIN_ALERT_COUNT, len(risks))] = np.nan
    if np.isnan(margins).all():
        emit_warning(
            f"The labels do not define the {name} of `threshold=`, so it is {fallback:.3g}."
        )
        return fallback
    if len(satisfying := np.flatnonzero(margins >= -1e-9)):
        index = satisfying[0 if name == "sensitivity" else -1]
    else:
        index = np.nanargmax(margins)
        emit_warning(
            f"No threshold reaches the {name} of {target:g} that `threshold=` asks for. The one "
            f"chosen gives the highest, {rates[index]:.2f}."
        )
    bounds = np.concatenate([[1 + 1e-7], -levels, [-1e-7]])
    return round(float(bounds[index : index + 2].mean()), 8)


def compute_threshold_metrics(
    is_positive: Array, risks: Array, threshold: float
) -> dict[str, float]:
    """Score an alert for each risk of `threshold` or more. An undefined rate is NaN."""
    is_alert = risks >= threshold
    counts = np.array([is_alert & is_positive, is_alert & ~is_positive, is_positive, ~is_positive])
    return {name: float(rate) for name, rate in _compute_rates(*counts.sum(1)).items()}


def score_alerts(outcomes: AlertOutcomes, threshold: float) -> dict[str, float]:
    is_positive, risks, _ = outcomes
    brier = float(np.mean((risks - is_positive) ** 2)) if len(risks) else np.nan
    return compute_threshold_metrics(is_positive, risks, threshold) | {"brier": brier}


def count_alert_samples(is_positive: Array, groups: Array) -> dict[str, float]:
    """Return the number of groups behind each of the rates."""
    positive, negative = (
        max(1, len(np.unique(groups[rows]))) for rows in (is_positive, ~is_positive)
    )
    return {"sensitivity": positive, "ppv": positive, "specificity": negative, "npv": negative}


def _compute_rates(
    true: Array, false: Array, positives: Array, negatives: Array
) -> dict[str, Array]:
    """`true` and `false` count the alerts."""
    with np.errstate(invalid="ignore"):
        return {
            "sensitivity": true / positives,
            "specificity": 1 - false / negatives,
            "ppv": true / (true + false),
            "npv": (negatives - false) / (positives - true + negatives - false),
            "alert_rate": (true + false) / (positives + negatives),
        }
