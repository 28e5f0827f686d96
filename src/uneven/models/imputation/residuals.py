"""Selection between the candidate estimates on validation values, and residual quantiles."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from uneven.core.types import Array
from uneven.models.imputation.candidates import N_GAP_CLASSES, CandidateEstimates
from uneven.models.imputation.distribution import SHRINKAGE_PSEUDOCOUNT

NORMAL_SCORE_GRID = np.linspace(-4, 4, 41)  # the normal scores at which quantiles are stored
LAPLACE_QUANTILES = -np.sign(NORMAL_SCORE_GRID) * np.log(2 * ndtr(-np.abs(NORMAL_SCORE_GRID)))


@dataclass(frozen=True)
class ResidualModel:
    uses_network: Array  # (channels, gap classes): whether to use the network
    quantiles: Array  # (channels, gap classes, NORMAL_SCORE_GRID), of residual / error scale

    @classmethod
    def fit(
        cls, estimates: CandidateEstimates, targets: Array, is_modelled: Array
    ) -> ResidualModel:
        shape, gap_classes = (len(is_modelled), N_GAP_CLASSES), estimates.gap_classes
        strata = estimates.strata
        gains = np.abs(targets - estimates.interpolated) - np.abs(
            targets - estimates.network_estimates
        )
        mean_scales = _sum_by_stratum(strata, estimates.error_scales, shape) / _sum_by_stratum(
            strata, None, shape
        ).clip(min=1)
        # Clip each gain to 5 mean error scales, so that one outlier cannot decide the selection.
        total_gains = _sum_by_stratum(
            strata, (gains / mean_scales.ravel()[strata]).clip(-5, 5), shape
        )
        pooled_gains = total_gains.sum(0) / np.bincount(gap_classes, minlength=N_GAP_CLASSES).clip(
            min=1
        )
        uses_network = (total_gains + SHRINKAGE_PSEUDOCOUNT * pooled_gains > 0) & is_modelled[
            :, None
        ]
        model = cls(uses_network, np.zeros((*shape, len(NORMAL_SCORE_GRID))))
        errors = model.compute_scaled_residuals(estimates, targets)
        pooled_quantiles = shrink_quantiles(errors, LAPLACE_QUANTILES)
        for gap_class in range(N_GAP_CLASSES):
            class_errors, channels = (
                column[gap_classes == gap_class] for column in (errors, estimates.channels)
            )
            class_quantiles = shrink_quantiles(class_errors, pooled_quantiles)
            for channel in np.flatnonzero(is_modelled):
                model.quantiles[channel, gap_class] = shrink_quantiles(
                    class_errors[channels == channel], class_quantiles
                )
        return model

    def select_estimates(self, estimates: CandidateEstimates) -> Array:
        uses_network = self.uses_network[estimates.channels, estimates.gap_classes]
        return np.where(uses_network, estimates.network_estimates, estimates.interpolated)

    def compute_scaled_residuals(self, estimates: CandidateEstimates, targets: Array) -> Array:
        errors: Array = (targets - self.select_estimates(estimates)) / estimates.error_scales
        return errors

    def compute_quantiles(self, estimates: CandidateEstimates, normal_scores: Array) -> Array:
        """Return the quantiles at `normal_scores`, with shape (..., points)."""
        errors = interpolate_quantiles(self.quantiles, estimates.strata, normal_scores)
        values: Array = self.select_estimates(estimates) + estimates.error_scales * errors
        return values

    def compute_normal_scores(self, estimates: CandidateEstimates, targets: Array) -> Array:
        normal_scores: Array = ndtri(
            estimates.compute_percentile_ranks(self.compute_scaled_residuals(estimates, targets))
        )
        return normal_scores


def interpolate_quantiles(quantiles: Array, strata: Array, normal_scores: Array) -> Array:
    """Return (..., points) from `quantiles`, which has a row on `NORMAL_SCORE_GRID` per stratum."""
    grid_size = len(NORMAL_SCORE_GRID)
    indices = np.interp(normal_scores, NORMAL_SCORE_GRID, np.arange(grid_size)) + strata * grid_size
    values: Array = np.interp(indices, np.arange(quantiles.size), quantiles.ravel())
    return values


def _sum_by_stratum(strata: Array, weights: Array | None, shape: tuple[int, int]) -> Array:
    return np.bincount(strata, weights, minlength=shape[0] * shape[1]).reshape(shape)


def shrink_quantiles(errors: Array, prior: Array) -> Array:
    """Return the quantiles of `errors`, shrunk towards `prior` in tails with few samples."""
    if not len(errors):
        return prior
    prior_scale = np.ptp(np.interp(ndtri([0.1, 0.9]), NORMAL_SCORE_GRID, prior)) / 2 + 1e-12
    scale_weight = len(errors) / (len(errors) + 10)
    prior = prior * (
        1 - scale_weight + scale_weight * np.quantile(np.abs(errors), 0.8) / prior_scale
    )
    tail_counts = len(errors) * ndtr(-np.abs(NORMAL_SCORE_GRID))
    weights = tail_counts**2 / (tail_counts**2 + 4)
    # Weibull plotting positions give a new error its nominal coverage at any sample size.
    empirical_quantiles = np.quantile(errors, ndtr(NORMAL_SCORE_GRID), method="weibull")
    lower, _, upper = np.split(
        weights * empirical_quantiles + (1 - weights) * prior,
        [len(NORMAL_SCORE_GRID) // 2, len(NORMAL_SCORE_GRID) // 2 + 1],
    )
    return np.concatenate([np.sort(lower.clip(max=0)), [0], np.sort(upper.clip(min=0))])
