"""Corrections of a fitted model's scores and residuals from new labels, shrunk toward none."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.models.supervised.stacking import StackingModel
from uneven.tasks.base import Targets
from uneven.tasks.conformal import TAIL_PROBABILITIES, ResidualDistribution
from uneven.tasks.losses import INVERSE_LINKS, LOSS_FUNCTIONS, Loss, compute_weighted_means

MIN_RECALIBRATION_SERIES = 10
# The standard deviations of normal priors. That of the offset is in log odds, log hazards, or
# standard deviations of the training targets.
SLOPE_PRIOR_STD, OFFSET_PRIOR_STD = 0.25, 1.0
MIN_SLOPE = 0.05  # The ranking of the series is never reversed or lost.
# The number of new series that weigh as much as the fitted residuals' spread, and as their shape.
SPREAD_PRIOR_COUNT, SHAPE_PRIOR_COUNT = 3, 50
TAIL_PRIOR_COUNT = 5  # new series beyond a bound, at which it weighs as much as the fitted one


class ScoreAdjustment(NamedTuple):
    """The map from raw scores to slopes × scores + intercepts, with an entry for each output."""

    slopes: Array  # all equal under the softmax loss
    intercepts: Array

    @classmethod
    def fit(cls, scores: Array, loss: Loss, targets: Targets) -> Self:
        """Return the posterior mode. The weights must count each independent outcome once."""
        if loss == "softmax" and (count := (~targets.values.any(axis=1)).sum()):
            raise InputError(
                f"`y=` has {count:,} labels of classes that the model did not learn; recalibration "
                "cannot add a class. Leave them out, or fit a new model."
            )
        means, output_count = compute_weighted_means(scores, targets.weights), scores.shape[1]
        centered, is_joint = scores - means, loss == "softmax"
        slope_count = 1 if is_joint else output_count
        # Under the softmax loss, log odds are a difference of two offsets.
        precisions = np.repeat(
            [SLOPE_PRIOR_STD**-2, (1 + is_joint) * OFFSET_PRIOR_STD**-2],
            [slope_count, output_count],
        )

        def compute_loss_and_gradient(changes: Array) -> tuple[float, Array]:
            adjusted = scores + changes[:slope_count] * centered + changes[slope_count:]
            errors = targets.weights * (INVERSE_LINKS[loss](adjusted) - targets.values)
            slope_gradient = (errors * centered).sum(axis=None if is_joint else 0)
            total = (targets.weights * LOSS_FUNCTIONS[loss](adjusted, targets.values)).sum()
            return (
                total + precisions @ changes**2 / 2,
                np.r_[slope_gradient, errors.sum(axis=0)] + precisions * changes,
            )

        bounds = [(MIN_SLOPE - 1, None)] * slope_count + [(None, None)] * output_count
        initial = np.zeros(len(precisions))
        changes = minimize(compute_loss_and_gradient, initial, jac=True, bounds=bounds).x
        slope_changes = np.broadcast_to(changes[:slope_count], output_count)
        return cls(1 + slope_changes, changes[slope_count:] - slope_changes * means)

    def transform(self, scores: Array) -> Array:
        adjusted: Array = self.slopes * scores + self.intercepts
        return adjusted

    def adjust_stacking_model(self, model: StackingModel, loss: Loss) -> StackingModel:
        """Return the stacking model whose scores are those of `model`, transformed."""
        weights = (
            model.weights * self.slopes[0]
            if loss == "softmax"
            else model.weights.reshape(len(model.weights), -1) * self.slopes
        )
        return StackingModel(weights, self.transform(model.biases))


def update_residual_distribution(
    fitted: ResidualDistribution, residuals: Targets, series_count: int | None = None
) -> ResidualDistribution:
    """Rescale `fitted` to the new `residuals`, and average it with their own distribution.

    The new quantiles weigh more as more series lie beyond them, so with many series the bounds are
    conformal for the new ones. `series_count` is that of `ResidualDistribution.fit`. An output
    without new residuals is unchanged.
    """
    slice_means, bounds = fitted.slice_means.copy(), fitted.bounds.copy()
    for output in np.flatnonzero(residuals.weights.any(axis=0)).tolist():
        values, weights = residuals.select_outputs([output])
        count = series_count or weights.sum() ** 2 / np.square(weights, dtype=float).sum()
        new = ResidualDistribution.fit(values, weights, series_count)
        spread, new_spread = (
            np.abs(means - np.median(means)).mean()
            for means in (slice_means[output], new.slice_means[0])
        )
        if not spread:  # The training targets were constant.
            slice_means[output], bounds[output] = new.slice_means[0], new.bounds[0]
            continue
        factor = (count * new_spread / spread + SPREAD_PRIOR_COUNT) / (count + SPREAD_PRIOR_COUNT)
        slice_means[output] = _average_quantiles(
            factor * slice_means[output], new.slice_means[0], count / (count + SHAPE_PRIOR_COUNT)
        )
        tail_counts = count * TAIL_PROBABILITIES[:, None]
        averaged = _average_quantiles(
            factor * bounds[output], new.bounds[0], tail_counts / (tail_counts + TAIL_PRIOR_COUNT)
        )
        # The slope and the intercept were fitted to these residuals, and are themselves uncertain.
        center = np.median(slice_means[output])
        distances = (averaged - center) * [-1, 1] * np.sqrt(1 + 4 / count)
        bounds[output] = center + np.maximum.accumulate(distances[::-1])[::-1] * [-1, 1]
    return replace(fitted, slice_means=slice_means, bounds=bounds)


def _average_quantiles(fitted: Array, new: Array, new_fraction: Array | float) -> Array:
    """Return the weighted mean; where one is infinite, the other."""
    fitted = np.where(np.isinf(fitted), new, fitted)
    averaged: Array = (1 - new_fraction) * fitted + new_fraction * np.where(
        np.isinf(new), fitted, new
    )
    return averaged
