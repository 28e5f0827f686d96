"""Monotonic maps from numeric targets to scores of unit variance, and the targets' limits."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from uneven.core.types import Array
from uneven.preprocessing.value_limits import find_upper_limit
from uneven.tasks.base import Targets

# The half-widths of the linear part of a candidate, in median distances from its anchor.
WIDTH_FACTORS = (6.0, 2.0)
# A nonlinear candidate must exceed the log-likelihood of the linear one by these, in nats.
MIN_TOTAL_GAIN, MIN_GAIN_PER_SAMPLE = 4.0, 0.03
MIN_RESIDUAL_VARIANCE = 1e-12
MARGIN_PER_SIGNAL_TO_NOISE, MAX_MARGIN = 0.1, 10.0  # of extrapolation, in ranges of the targets
SCORE_STEP = 0.125  # standard deviations, to which saved quantiles of the targets are rounded
MAX_SINH_ARGUMENT = 300.0  # Larger ones could overflow.
NATURAL_CEILINGS = (1.0, 100.0)  # of fractions and percentages
# A natural ceiling applies if this fraction of the targets lies within this fraction below it.
MIN_CROWDED_FRACTION, MIN_CROWDED_COUNT = 0.05, 4


@dataclass(frozen=True)
class TargetTransform:
    """score = (asinh((target - anchor) / width) - center) / scale; or the same without asinh.

    Near the anchor the map is linear, and far from it logarithmic. An anchor at the low end of the
    targets suits a right skew, one at the high end a left skew, and the median two heavy tails.
    """

    anchor: float
    width: float
    is_linear: bool
    center: float = 0.0
    scale: float = 1.0
    floor: float = -np.inf  # in the data's units
    ceiling: float = np.inf
    score_range: tuple[float, float] = (-np.inf, np.inf)  # to which predictions may extrapolate

    @classmethod
    def fit(cls, targets: Targets, compute_residuals: Callable[[Targets], Array]) -> Self:
        """Choose the map under which residuals are likeliest as normal noise, as Box and Cox do.

        `targets` has one output. `compute_residuals` returns a model's out-of-fold residuals for
        the given scores, which have a column for each candidate.
        """
        is_known = targets.weights[:, 0] > 0
        values, weights = targets.values[is_known, 0], targets.weights[is_known, 0].astype(float)
        if not np.ptp(values):
            return cls(float(values[0]), 1.0, True, floor=values[0], ceiling=values[0])
        candidates = [
            cls(*parameters)._fit_standardization(values, weights)
            for parameters in _propose_candidates(values)
        ]
        scores = np.zeros((len(is_known), len(candidates)))
        scores[is_known] = np.transpose([candidate.transform(values) for candidate in candidates])
        residuals = compute_residuals(Targets(scores, targets.weights.repeat(len(candidates), 1)))
        variances = _compute_variance(residuals[is_known], weights).clip(min=MIN_RESIDUAL_VARIANCE)
        log_slopes = [candidate._compute_log_slopes(values) for candidate in candidates]
        log_likelihoods = np.average(log_slopes, axis=1, weights=weights) - np.log(variances) / 2
        log_likelihoods[0] += MIN_GAIN_PER_SAMPLE + MIN_TOTAL_GAIN / len(values)
        best = int(log_likelihoods.argmax())
        return candidates[best]._fit_limits(values, max(0.0, 1 / variances[best] - 1))

    def transform(self, values: Array) -> Array:
        distances = (values - self.anchor) / self.width
        scores: Array = distances if self.is_linear else np.arcsinh(distances)
        return (scores - self.center) / self.scale

    def inverse_transform(self, scores: Array) -> Array:
        """Return the targets of `scores`, within the floor and the ceiling. Infinities pass."""
        distances = scores * self.scale + self.center
        if not self.is_linear:
            expanded = np.sinh(distances.clip(-MAX_SINH_ARGUMENT, MAX_SINH_ARGUMENT))
            distances = np.where(np.isinf(distances), distances, expanded)
        return self.clip_to_limits(self.anchor + self.width * distances)

    def clip_to_limits(self, values: Array) -> Array:
        return values.clip(self.floor, self.ceiling)

    def _compute_log_slopes(self, values: Array) -> Array:
        distances = (values - self.anchor) / self.width * (not self.is_linear)
        log_slopes: Array = -np.log(np.hypot(1, distances) * self.width * self.scale)
        return log_slopes

    def _fit_standardization(self, values: Array, weights: Array) -> Self:
        scores = self.transform(values)
        center, variance = np.average(scores, weights=weights), _compute_variance(scores, weights)
        return replace(self, center=float(center), scale=float(np.sqrt(variance)))

    def _fit_limits(self, values: Array, signal_to_noise: float) -> Self:
        """Predictions may leave the targets' range only if a linear model explains them well."""
        margin = np.ptp(values) * min(MARGIN_PER_SIGNAL_TO_NOISE * signal_to_noise, MAX_MARGIN)
        low, high = self.transform(np.array([values.min() - margin, values.max() + margin]))
        return replace(
            self,
            floor=0.0 - _find_ceiling(-values, ()),
            ceiling=_find_ceiling(values, NATURAL_CEILINGS),
            score_range=(
                math.floor(low / SCORE_STEP) * SCORE_STEP,
                math.ceil(high / SCORE_STEP) * SCORE_STEP,
            ),
        )


def _propose_candidates(values: Array) -> list[tuple[float, float, bool]]:
    """Return each candidate's (anchor, width, is_linear), the linear one first.

    Anchors and widths are rounded, so that a saved model holds no series' target.
    """
    candidates = []
    for quantile in (0.5, 0.01, 0.99):
        anchor = np.quantile(values, quantile)
        distance = np.median(np.abs(values - anchor)[values != anchor])
        step = 2.0 ** (np.floor(np.log2(distance)) - 3)
        anchor, distance = (float(np.round(number / step) * step) for number in (anchor, distance))
        candidates += [(anchor, factor * distance, False) for factor in WIDTH_FACTORS]
    linear_width = float(2.0 ** np.floor(np.log2(np.ptp(values))))
    return [(candidates[0][0], linear_width, True), *candidates]


def _compute_variance(values: Array, weights: Array) -> Array:
    deviations = values - np.average(values, axis=0, weights=weights)
    variance: Array = np.average(np.square(deviations), axis=0, weights=weights)
    return variance


def _find_ceiling(values: Array, natural_ceilings: tuple[float, ...]) -> float:
    """Return the value at which `values` saturate, or else a natural ceiling, or else infinity."""
    if (saturation := find_upper_limit(values)) >= values.max() and np.isfinite(saturation):
        return saturation
    if values.max() <= 0:
        return 0.0
    for ceiling in natural_ceilings:
        crowded_count = (values > (1 - MIN_CROWDED_FRACTION) * ceiling).sum()
        is_crowded = crowded_count >= max(MIN_CROWDED_COUNT, MIN_CROWDED_FRACTION * len(values))
        if values.min() >= 0 and values.max() <= ceiling and is_crowded:
            return ceiling
    return np.inf
