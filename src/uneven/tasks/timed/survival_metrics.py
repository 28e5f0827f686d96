"""Estimators and metrics for censored times, defined as in scikit-survival.

At equal times, an event precedes a censoring.
"""

import numpy as np

from uneven.core.types import Array
from uneven.kernels.jit import jit_kernel

RISK_TOLERANCE = 1e-8  # Risks that differ by at most this are tied.


def _count_outcomes(durations: Array, has_event: Array) -> tuple[Array, Array, Array, Array]:
    """Return the distinct durations, and at each the numbers at risk, of events and censored."""
    times, inverse, counts = np.unique(durations, return_inverse=True, return_counts=True)
    event_counts = np.bincount(inverse, has_event, len(times))
    return times, counts[::-1].cumsum()[::-1], event_counts, counts - event_counts


def _evaluate_steps(step_times: Array, values: Array, initial: float, times: Array) -> Array:
    evaluated: Array = np.r_[initial, values][step_times.searchsorted(times, "right")]
    return evaluated


def estimate_survival(durations: Array, has_event: Array, times: Array) -> Array:
    """Return the Kaplan-Meier estimate at `times`."""
    step_times, at_risk, event_counts, _ = _count_outcomes(durations, has_event)
    return _evaluate_steps(step_times, np.cumprod(1 - event_counts / at_risk), 1, times)


def estimate_incidence(durations: Array, has_event: Array, is_cause: Array, times: Array) -> Array:
    """Return the Aalen-Johansen estimate of one cause's cumulative incidence at `times`."""
    step_times, at_risk, event_counts, _ = _count_outcomes(durations, has_event)
    survival_before = np.r_[1, np.cumprod(1 - event_counts / at_risk)[:-1]]
    increments = survival_before * _count_outcomes(durations, is_cause)[2] / at_risk
    return _evaluate_steps(step_times, increments.cumsum(), 0, times)


def compute_censoring_weights(durations: Array, has_event: Array, times: Array) -> Array:
    """Return the inverse probability of being uncensored at `times`; 0 where that is 0."""
    step_times, at_risk, event_counts, censored_counts = _count_outcomes(durations, has_event)
    hazards = censored_counts / (at_risk - event_counts).clip(min=1)
    probabilities = _evaluate_steps(step_times, np.cumprod(1 - hazards), 1, times)
    weights: Array = (probabilities > 0) / probabilities.clip(min=1e-300)
    return weights


def compute_concordance(durations: Array, has_event: Array, risks: Array, weights: Array) -> float:
    """Return the fraction of comparable pairs that `risks` order rightly, or NaN if there is none.

    A pair has the entry in `weights` of its earlier member.
    """
    order = np.lexsort((has_event, -durations))
    sorted_risks, risks = np.sort(risks), risks[order]
    ranks = [
        sorted_risks.searchsorted(risks),
        sorted_risks.searchsorted(risks - RISK_TOLERANCE),
        sorted_risks.searchsorted(risks + RISK_TOLERANCE, "right"),
    ]
    counts = _count_pairs(durations[order].astype(float), has_event[order], np.column_stack(ranks))
    concordant, comparable = weights[order] @ counts
    return float(concordant / comparable) if comparable else np.nan


@jit_kernel
def _count_pairs(durations: Array, has_event: Array, ranks: Array) -> Array:
    """Return each event's (concordant, comparable) pairs, given descending `durations`.

    `ranks` holds each risk's rank, then the bounds of the ranks tied with it. A Fenwick tree counts
    the ranks of the series that outlast the current event.
    """
    tree, counts, later_count = np.zeros(len(ranks) + 1), np.zeros((len(ranks), 2)), 0
    for row in np.flatnonzero(has_event):
        while durations[later_count] > durations[row] or not has_event[later_count]:
            node = ranks[later_count, 0] + 1
            while node < len(tree):
                tree[node] += 1
                node += node & -node
            later_count += 1
        for node in ranks[row, 1:]:
            while node > 0:
                counts[row, 0] += tree[node] / 2
                node -= node & -node
        counts[row, 1] = later_count
    return counts


def compute_dynamic_auc(case_risks: Array, case_weights: Array, control_risks: Array) -> float:
    """Return the weighted probability that a case's risk exceeds a control's, or NaN."""
    if not (len(control_risks) and case_weights.any()):
        return np.nan
    control_risks = np.sort(control_risks)
    lower_counts = control_risks.searchsorted(case_risks - RISK_TOLERANCE)
    upper_counts = control_risks.searchsorted(case_risks + RISK_TOLERANCE, "right")
    return float(np.average(lower_counts + upper_counts, weights=case_weights)) / (
        2 * len(control_risks)
    )


def compute_timed_scores(
    durations: Array, has_event: Array, is_cause: Array, times: Array, incidences: Array
) -> tuple[Array, Array]:
    """Return the AUC and the Brier score of the (series, times) `incidences` of a cause.

    Both are NaN at a time beyond which no series is followed.
    """
    own_weights, time_weights = np.split(
        compute_censoring_weights(durations, has_event, np.r_[durations, times]), [len(durations)]
    )
    aucs, brier_scores = np.full((2, len(times)), np.nan)
    for index in np.flatnonzero(times < durations.max(initial=-np.inf)):
        risks, is_control = incidences[:, index], durations > times[index]
        is_case = is_cause & ~is_control
        aucs[index] = compute_dynamic_auc(risks[is_case], own_weights[is_case], risks[is_control])
        weights = np.where(is_control, time_weights[index], own_weights * has_event)
        brier_scores[index] = np.mean(weights * np.square(risks - is_case))
    return aucs, brier_scores


def average_aucs(aucs: Array, observed_incidences: Array) -> float:
    """Return the mean of the defined `aucs`, each weighted by the incidence since the previous."""
    is_defined = ~np.isnan(aucs)
    weights = np.diff(observed_incidences[is_defined], prepend=0)
    return float(np.average(aucs[is_defined], weights=weights)) if weights.any() else np.nan


def integrate_brier_scores(scores: Array, times: Array) -> float:
    """Return the mean over time of the defined `scores`, by the trapezoidal rule."""
    scores, times = scores[~np.isnan(scores)], times[~np.isnan(scores)]
    if len(times) < 2:
        return float(scores[0]) if len(times) else np.nan
    return float(np.trapezoid(scores, times) / np.ptp(times))
