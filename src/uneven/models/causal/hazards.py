"""Piecewise-constant hazards, which turn risk scores into survival curves."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from uneven.core.types import Array
from uneven.data.outcome_times import round_time
from uneven.features.causal_statistics import PredictionPoints
from uneven.models.supervised.recalibration import ScoreAdjustment
from uneven.tasks.base import Targets
from uneven.tasks.losses import MAX_LOG_RATE

MAX_INTERVALS, MIN_EVENTS_PER_INTERVAL = 24, 8
SMOOTHNESS_PENALTY = 4.0  # on the differences between neighbouring intervals' log rates
INITIAL_SMOOTHING_FRACTION = 0.02
# Those of the score, of its product with the recency, and of the recency.
COEFFICIENT_PRIOR, COEFFICIENT_PENALTIES = np.array([1.0, 0, 0]), np.array([4.0, 1, 4])
# In recalibration, an interval's fitted rate weighs as much as this many new events.
INTERVAL_PRIOR_EVENTS = 15.0


class FollowUp(NamedTuple):
    """Periods at risk, each from a landmark to an event or a censoring."""

    starts: Array
    ends: Array
    events: Array  # (periods, causes): whether each ends in that cause
    weights: Array

    @classmethod
    def from_landmarks(cls, points: PredictionPoints, targets: Targets, cause_count: int) -> Self:
        durations, codes = targets.values.T
        events = codes[points.series, None] == np.arange(1, cause_count + 1)
        has_event, ends = events.any(axis=1), durations[points.series]
        # An event that is recorded to the day occurred, on average, half a day earlier.
        shift = _compute_time_resolution(durations) / 2
        ends = np.where(has_event, np.maximum(ends - shift, (points.times + ends) / 2), ends)
        # A series' landmarks share one outcome, so the weights are scaled to count each event once.
        weights = targets.weights[points.series, 0]
        return cls(
            points.times, ends, events, weights * (codes > 0).sum() / weights[has_event].sum()
        )


@dataclass(frozen=True)
class HazardModel:
    """A cause's log hazard is its interval's log rate, plus a slope times the risk score.

    The slope and a further offset decay with the time since the score's landmark.
    """

    edges: Array  # (intervals - 1,) between the intervals; the first and the last are unbounded
    log_rates: Array  # (intervals, causes)
    coefficients: Array  # (3, causes)
    decay_time: float

    @classmethod
    def fit(
        cls, follow_up: FollowUp, edges: Array, scores: Array | None, decay_time: float
    ) -> Self:
        """Fit by penalized maximum likelihood. Without `scores`, the hazards are marginal."""
        model = cls(edges, np.zeros(0), np.zeros(0), decay_time)
        exposures = (
            model._compute_overlaps(follow_up.starts, follow_up.ends) * follow_up.weights[:, None]
        )
        recencies = model._compute_recencies(follow_up.starts) * (scores is not None)
        intervals = edges.searchsorted(follow_up.ends)
        events = follow_up.events * follow_up.weights[:, None]
        scores = np.zeros(events.shape) if scores is None else scores
        solutions = np.column_stack(
            [
                _fit_cause(exposures, recencies, intervals, cause_events, cause_scores)
                for cause_events, cause_scores in zip(events.T, scores.T, strict=True)
            ]
        )
        return replace(model, log_rates=solutions[:-3], coefficients=solutions[-3:])

    def recalibrate(self, follow_up: FollowUp, scores: Array) -> Self:
        """Adjust each cause's slope and overall rate to `follow_up`, then each interval's rate."""
        starts, ends, events, weights = follow_up
        events = events * weights[:, None]
        exposures = self._compute_overlaps(starts, ends) * weights[:, None]
        expected = np.einsum("si,sic->sc", exposures, self.compute_hazards(scores, starts))
        baselines = (expected / np.exp(scores)).clip(min=1e-12)
        slopes, intercepts = ScoreAdjustment.fit(
            scores, "poisson", Targets(events / baselines, baselines)
        )
        coefficients = self.coefficients + np.outer([1, 0, 0], slopes - 1)
        model = replace(self, log_rates=self.log_rates + intercepts, coefficients=coefficients)
        expected = np.einsum("si,sic->ic", exposures, model.compute_hazards(scores, starts))
        observed = np.zeros(expected.shape)
        np.add.at(observed, self.edges.searchsorted(ends), events)
        ratios = (observed + INTERVAL_PRIOR_EVENTS) / (expected + INTERVAL_PRIOR_EVENTS)
        return replace(model, log_rates=model.log_rates + np.log(ratios))

    def compute_event_ratios(self, follow_up: FollowUp, periods: Array) -> Targets:
        """Return observed over expected events, weighted by the expected, as Poisson targets.

        Both are summed over follow-ups that are cut at each of `periods` after their start.
        """
        starts, ends, events, weights = follow_up
        hazards = self.compute_hazards(np.zeros(events.shape), starts)
        cuts = starts + periods[:, None]
        expected = np.sum(
            [self.integrate_hazards(hazards, starts, ends.clip(max=cut)) for cut in cuts], 0
        )
        observed, expected = events * (ends <= cuts).sum(0)[:, None], expected.clip(min=1e-6)
        return Targets(
            observed / expected, expected * weights[:, None] * events.sum() / observed.sum()
        )

    def compute_hazards(self, scores: Array, score_times: Array) -> Array:
        """Return (series, intervals, causes), from (series, causes) scores."""
        recencies = self._compute_recencies(score_times)[..., None]
        slopes, recent_slopes, recent_offsets = self.coefficients
        log_hazards = self.log_rates + scores[:, None] * (slopes + recencies * recent_slopes)
        hazards: Array = np.exp((log_hazards + recencies * recent_offsets).clip(-600, 600))
        return hazards

    def integrate_hazards(self, hazards: Array, starts: Array, ends: Array) -> Array:
        """Return the (series, causes) cumulative hazards from `starts` to `ends`."""
        totals: Array = np.einsum("si,sic->sc", self._compute_overlaps(starts, ends), hazards)
        return totals

    def compute_incidences(self, hazards: Array, starts: Array, ends: Array) -> Array:
        """Return the (series, causes) probabilities of an event from `starts` to `ends`."""
        totals = hazards.sum(axis=2)
        increments = self._compute_overlaps(starts, ends) * totals
        survival_before = np.exp(increments - increments.cumsum(axis=1))
        probabilities = survival_before * -np.expm1(-increments)
        incidences: Array = np.einsum("si,sic->sc", probabilities, hazards / totals[..., None])
        return incidences

    def _compute_overlaps(self, starts: Array, ends: Array) -> Array:
        """Return the (periods, intervals) time that each period spends in each interval."""
        bounds = np.r_[-np.inf, self.edges, np.inf]
        clipped: Array = bounds.clip(starts[:, None], np.maximum(starts, ends)[:, None])
        return np.diff(clipped, axis=1)

    def _compute_recencies(self, starts: Array) -> Array:
        """Return the (periods, intervals) exp(-(midpoint - start) / decay_time)."""
        last_bound = np.maximum(self.edges.max(initial=0), starts) + 2 * self.decay_time
        bounds = np.column_stack([starts, np.maximum(self.edges, starts[:, None]), last_bound])
        recencies: Array = np.exp(
            (starts[:, None] - (bounds[:, 1:] + bounds[:, :-1]) / 2) / self.decay_time
        )
        return recencies


def choose_edges(targets: Targets, first_landmark: float) -> Array:
    """Return a time just before the first event, and rounded quantiles of the events' times."""
    durations, codes = targets.values.T
    times = np.sort(durations[codes > 0])
    count = int(np.clip(len(times) / MIN_EVENTS_PER_INTERVAL, 1, MAX_INTERVALS))
    quantiles = np.setdiff1d(times[np.arange(count) * len(times) // count - 1], times[-1])
    gaps = np.diff(quantiles, prepend=first_landmark)
    edges = np.unique(
        [round_time(edge, gap / 4) for edge, gap in zip(quantiles, gaps, strict=True)]
    )
    onset = times[0] - _compute_time_resolution(durations)
    onset = -round_time(-onset, (times[0] - first_landmark) / 20, is_upward=True)
    return np.append(min(onset, edges.min(initial=np.inf)), edges)


def _compute_time_resolution(durations: Array) -> float:
    return float(np.median(gaps)) if len(gaps := np.diff(np.unique(durations))) else 0.0


def _fit_cause(
    exposures: Array, recencies: Array, intervals: Array, events: Array, scores: Array
) -> Array:
    """Return the log rate of each interval, followed by the three coefficients."""
    interval_count = exposures.shape[1]
    event_recencies = recencies[np.arange(len(events)), intervals]
    event_totals = np.r_[
        np.bincount(intervals, events, interval_count),
        np.array([scores, scores * event_recencies, event_recencies]) @ events,
    ]
    # A cause without events gets a low, finite rate.
    event_totals[:interval_count] += 0.01 * exposures.sum(axis=0) / exposures.sum()
    # The rate before the first event may be far lower, as where parts wear out.
    smoothing = np.full(interval_count - 1, SMOOTHNESS_PENALTY)
    smoothing[0] *= INITIAL_SMOOTHING_FRACTION

    def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        log_rates, (slope, recent_slope, recent_offset) = np.split(parameters, [interval_count])
        log_hazards = (slope * scores)[:, None] + recencies * (
            recent_slope * scores + recent_offset
        )[:, None]
        expected = exposures * np.exp(
            (log_hazards + log_rates + offset).clip(max=MAX_LOG_RATE + offset)
        )
        recent = (expected * recencies).sum(axis=1)
        gradient = np.r_[expected.sum(0), scores @ expected.sum(1), scores @ recent, recent.sum()]
        differences, deviations = np.diff(log_rates), parameters[-3:] - COEFFICIENT_PRIOR
        gradient[:-3] -= np.diff(smoothing * differences, prepend=0, append=0)
        gradient[-3:] += COEFFICIENT_PENALTIES * deviations
        penalty = smoothing @ differences**2 + COEFFICIENT_PENALTIES @ deviations**2
        return expected.sum() - event_totals @ parameters + penalty / 2, gradient - event_totals

    offset = np.log(event_totals[:interval_count].sum() / exposures.sum())
    initial = np.r_[np.zeros(interval_count), COEFFICIENT_PRIOR]
    solution: Array = minimize(compute_loss_and_gradient, initial, method="L-BFGS-B", jac=True).x
    solution[:interval_count] += offset
    return solution
