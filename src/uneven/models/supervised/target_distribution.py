"""The predictive distribution of numeric targets, around an ensemble's out-of-fold locations."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from uneven.core.exceptions import check_choice
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.models.supervised.learners.error_scale import ErrorScaleLearner
from uneven.models.supervised.learners.ridge import RegressionRidgeLearner
from uneven.models.supervised.recalibration import ScoreAdjustment, update_residual_distribution
from uneven.models.supervised.stacking import StackingModel
from uneven.preprocessing.scaling import LINEAR_RANGE, compute_median, compute_robust_scale
from uneven.tasks.base import Targets
from uneven.tasks.conformal import ResidualDistribution, count_required_samples
from uneven.tasks.losses import compute_weighted_means
from uneven.tasks.splits import Split
from uneven.tasks.target_transform import SCORE_STEP, TargetTransform

STATISTICS = ("mean", "median")
# The mean uses this power of the scale, because a convex inverse transform amplifies its noise.
SMEARING_EXPONENT = 0.5
MIN_NOISE_SCALE = 0.01  # standard deviations of the training targets


class TargetDistributionMixin:
    """Models each transformed target as location + scale × residual.

    `parameters` are (samples, 2, targets): the locations, then the scales.
    """

    statistic: str
    n_jobs: int | None
    stacking_model_: StackingModel

    def _fit_transforms(self, targets: Targets, averages: Array, splits: list[Split]) -> Targets:
        """Fit the targets' transforms and marginal distributions, and return their scores."""
        self.target_transforms_ = [
            TargetTransform.fit(
                targets.select_outputs([output]),
                partial(_compute_ridge_residuals, averages, splits),
            )
            for output in range(targets.values.shape[1])
        ]
        self.target_means_ = compute_weighted_means(*targets)
        scores = self._transform_targets(targets)
        marginal = ResidualDistribution.fit(scores, targets.weights)
        self.marginal_distribution_ = marginal.round_to_step(SCORE_STEP)
        return targets._replace(values=scores)

    def _transform_targets(self, targets: Targets) -> Array:
        values = np.where(targets.weights > 0, targets.values, self.target_means_)
        pairs = zip(self.target_transforms_, values.T, strict=True)
        return np.column_stack([transform.transform(column) for transform, column in pairs])

    def _fit_residuals(
        self,
        features: Array,
        locations: Array,
        targets: Targets,
        strata: Array,
        folds: Array,
        seed: int,
        series_count: int | None = None,
    ) -> Array:
        """Fit the scales and the residuals, and return the out-of-fold `parameters`."""
        residuals = targets._replace(values=targets.values - locations)
        self.error_scale_, scales = ErrorScaleLearner.fit(
            features, locations, residuals, strata, folds, seed, self.n_jobs
        )
        self.residuals_ = ResidualDistribution.fit(
            residuals.values / scales, residuals.weights, series_count
        )
        self.smearing_residuals_ = ResidualDistribution.fit(
            residuals.values / scales**SMEARING_EXPONENT, residuals.weights
        ).slice_means
        return np.stack([locations, scales], axis=1)

    def _recalibrate_distribution(
        self, predict_scores: Callable[[], Array], targets: Targets, series_count: int | None = None
    ) -> None:
        """Adjust the locations and then the residuals. The scales depend on the locations."""
        self.target_transforms_ = [
            _widen_limits(transform, values[weights > 0])
            for transform, values, weights in zip(
                self.target_transforms_, targets.values.T, targets.weights.T, strict=True
            )
        ]
        scores, weights = self._transform_targets(targets), targets.weights.astype(float)
        locations = np.hsplit(predict_scores(), 2)[0]
        adjustment = ScoreAdjustment.fit(
            locations, "squared", _weight_by_precision(Targets(scores, weights), locations)
        )
        self.stacking_model_ = adjustment.adjust_stacking_model(self.stacking_model_, "squared")
        locations, scales = np.hsplit(predict_scores(), 2)
        errors = scores - locations
        smearing = replace(self.residuals_, slice_means=self.smearing_residuals_)
        self.smearing_residuals_ = update_residual_distribution(
            smearing, Targets(errors / scales**SMEARING_EXPONENT, weights), series_count
        ).slice_means
        self.residuals_ = update_residual_distribution(
            self.residuals_, Targets(errors / scales, weights), series_count
        )

    def _compute_unbounded_columns(self, parameters: Array) -> Array:
        """Return a regression task's predictions with NaN bounds, which are then not scored."""
        estimates = self._compute_estimates(parameters)
        return (estimates[..., None] * [1, np.nan, np.nan]).reshape(len(estimates), -1)

    def _compute_columns(self, parameters: Array, level: float) -> Array:
        """Return the (samples, targets, 3) predictions, lower bounds and upper bounds."""
        estimates = self._compute_estimates(parameters)[..., None]
        return np.concatenate([estimates, self._compute_bounds(parameters, level)], axis=2)

    def _compute_estimates(self, parameters: Array) -> Array:
        """Return (series, targets). The mean is Duan's smearing estimate, over residual slices."""
        check_choice("statistic", self.statistic, STATISTICS)
        is_mean, columns = self.statistic == "mean", []
        residuals, exponent = (
            (self.smearing_residuals_, SMEARING_EXPONENT)
            if is_mean
            else (self.residuals_.medians[:, None], 1)
        )
        marginal_medians = self.marginal_distribution_.medians
        for output, transform in enumerate(self.target_transforms_):
            locations, scales = parameters[..., output].T
            scores = locations[:, None] + scales[:, None] ** exponent * residuals[output]
            if is_mean and transform.is_linear:  # Clipping each slice would bias it at a limit.
                scores = scores.mean(axis=1, keepdims=True)
            estimates = transform.inverse_transform(scores.clip(*transform.score_range)).mean(1)
            estimates[np.isnan(locations)] = (
                self.target_means_[output]
                if is_mean
                else transform.inverse_transform(marginal_medians[[output]])
            )
            columns.append(transform.clip_to_limits(estimates))
        return np.column_stack(columns)

    def _compute_bounds(self, parameters: Array, level: float) -> Array:
        """Return (series, targets, 2)."""
        residual_bounds = self.residuals_.get_bounds(level)
        if np.isinf(residual_bounds).any():
            emit_warning(
                f"An interval of level {level:g} requires at least "
                f"{count_required_samples(level):,} labelled training series of equal weight, and "
                "the model had fewer. The bounds are infinite, or the target's floor and ceiling."
            )
        locations, scales = parameters[:, 0, :, None], parameters[:, 1, :, None]
        scores = np.where(
            np.isnan(locations),
            self.marginal_distribution_.get_bounds(level),
            locations + scales * residual_bounds,
        )
        transforms = enumerate(self.target_transforms_)
        bounds = [transform.inverse_transform(scores[:, index]) for index, transform in transforms]
        return np.stack(bounds, axis=1)


def _widen_limits(transform: TargetTransform, values: Array) -> TargetTransform:
    """Return `transform` with limits that admit the targets `values`."""
    if not len(values):
        return transform
    low, high = transform.transform(np.array([values.min(), values.max()])) / SCORE_STEP
    return replace(
        transform,
        floor=transform.floor if values.min() >= transform.floor else -np.inf,
        ceiling=transform.ceiling if values.max() <= transform.ceiling else np.inf,
        score_range=(
            min(transform.score_range[0], math.floor(low) * SCORE_STEP),
            max(transform.score_range[1], math.ceil(high) * SCORE_STEP),
        ),
    )


def _weight_by_precision(targets: Targets, locations: Array) -> Targets:
    """Divide the weights by the variance of the errors, and clip outlying errors."""
    errors, weights = targets.values - locations, targets.weights.copy()
    for output, is_known in enumerate(weights.T > 0):
        center = compute_median(errors[is_known, output])
        scale = max(compute_robust_scale(errors[is_known, output] - center), MIN_NOISE_SCALE)
        margin = LINEAR_RANGE * scale
        errors[:, output] = errors[:, output].clip(center - margin, center + margin)
        weights[:, output] /= scale**2
    return Targets(locations + errors, weights)


def _compute_ridge_residuals(features: Array, splits: list[Split], targets: Targets) -> Array:
    targets = targets._replace(weights=targets.weights.astype(float).clip(min=1e-12))
    residuals: Array = targets.values - RegressionRidgeLearner.fit(features, targets, splits)[1]
    return residuals
