"""The distribution of standardized forecast errors, by channel and horizon."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from uneven.core.types import Array
from uneven.models.imputation.distribution import SHRINKAGE_PSEUDOCOUNT
from uneven.models.imputation.residuals import (
    NORMAL_SCORE_GRID,
    interpolate_quantiles,
    shrink_quantiles,
)
from uneven.preprocessing.scaling import compute_median

HORIZON_BIN_COUNT, CALIBRATED_LEVEL = 7, 0.9
LONG_HORIZON_MARGIN = 4.0  # the added variance at a horizon as long as all series together
SHRINKAGE_COUNT = 300  # A horizon bin with this many errors gets half of its own factor.


@dataclass(frozen=True)
class ForecastCalibration:
    log_horizons: Array
    log_factors: Array  # (channels, log_horizons): of the errors' scale, and interpolated
    quantiles: Array  # (channels, NORMAL_SCORE_GRID)

    @classmethod
    def fit(
        cls,
        errors: Array,
        horizons: Array,
        channels: Array,
        is_modelled: Array,
        total_duration: float,
    ) -> Self:
        knots, log_factors = np.log([total_duration / 1000]), np.zeros((len(is_modelled), 1))
        if len(errors) >= SHRINKAGE_COUNT:
            knots, log_factors = _fit_horizon_factors(
                np.abs(errors), np.log(horizons), channels, len(is_modelled)
            )
        quantiles = np.zeros((len(is_modelled), len(NORMAL_SCORE_GRID)))
        errors = errors / cls(knots, log_factors, quantiles)._compute_factors(horizons, channels)
        pooled = shrink_quantiles(errors, NORMAL_SCORE_GRID)
        for channel in np.flatnonzero(is_modelled):
            own = errors[channels == channel]
            # Skewed errors have a mean of 0, but another median.
            median = compute_median(own) * len(own) / (len(own) + SHRINKAGE_PSEUDOCOUNT)
            quantiles[channel] = median + shrink_quantiles(own - median, pooled)
        # The series hold only a few independent errors at a long horizon, which a fit understates.
        extended = np.union1d(knots, np.log(total_duration * np.geomspace(0.01, 1, 7)))
        margins = np.log1p(LONG_HORIZON_MARGIN * np.exp(extended) / total_duration) / 2
        rows = [np.interp(extended, knots, row) + margins for row in log_factors]
        return cls(extended, np.array(rows), quantiles)

    def widen_channels(self, factors: Array) -> Self:
        return replace(self, quantiles=self.quantiles * factors[:, None])

    def compute_errors(self, horizons: Array, channels: Array, normal_scores: Array) -> Array:
        """Return the quantiles at `normal_scores`, with the shape (..., points)."""
        errors = interpolate_quantiles(self.quantiles, channels, normal_scores)
        scaled: Array = errors * self._compute_factors(horizons, channels)
        return scaled

    def _compute_factors(self, horizons: Array, channels: Array) -> Array:
        knots, table = self.log_horizons, self.log_factors.ravel()
        columns = np.interp(np.log(horizons.clip(min=1e-300)), knots, np.arange(len(knots)))
        factors: Array = np.exp(
            np.interp(channels * len(knots) + columns, np.arange(len(table)), table)
        )
        return factors


def _fit_horizon_factors(
    magnitudes: Array, log_horizons: Array, channels: Array, channel_count: int
) -> tuple[Array, Array]:
    """Return the centers of equally wide bins, and each channel's log factor in each."""
    start, end = np.quantile(log_horizons, [0.02, 0.98])
    edges = np.linspace(start, end, HORIZON_BIN_COUNT + 1)[1:-1]
    bins = np.unique(edges.searchsorted(log_horizons + 1e-3), return_inverse=True)[1]
    knots = np.bincount(bins, log_horizons) / np.bincount(bins)

    def shrink_factors(rows: Array, prior: Array) -> Array:
        own, own_bins, log_factors = magnitudes[rows], bins[rows], prior.copy()
        for index, count in zip(*np.unique(own_bins, return_counts=True), strict=True):
            inside, overall = (
                np.quantile(part, CALIBRATED_LEVEL) + 1e-12
                for part in (own[own_bins == index], own)
            )
            deviation = np.log(inside / overall).clip(-2, 2) - prior[index]
            log_factors[index] += deviation * count / (count + SHRINKAGE_COUNT)
        return log_factors

    pooled = shrink_factors(np.arange(len(bins)), np.zeros(len(knots)))
    rows = [shrink_factors(channels == channel, pooled) for channel in range(channel_count)]
    return knots, np.array(rows)
