"""A Gaussian copula of imputation errors, over time and across channels.

Within a gap, a channel's error is the sum of a drift, which is a Brownian bridge with exponentially
decaying correlation, and white noise. At one time, both terms are correlated between channels.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import solve_banded

from uneven.core.types import Array
from uneven.models.imputation.candidates import CandidateEstimates

TIME_CONSTANT_CANDIDATES = 2.0 ** np.arange(0, 12)  # in median gaps
CORRELATION_PSEUDOCOUNT = 20  # A correlation from this many pairs is shrunk by half.


@dataclass(frozen=True)
class GaussianCopula:
    drift_fractions: Array  # (channels,): the fraction of the variance that is drift
    time_constants: Array  # (channels,): the decay time of the drift's correlation
    correlation_sqrt: Array  # (channels, channels): a square root of the correlation matrix

    @classmethod
    def fit(
        cls, estimates: CandidateEstimates, scores: Array, median_gaps: Array
    ) -> GaussianCopula:
        """Fit to points that were masked together, and the normal `scores` of their errors."""
        order, bridge_correlations, lags = _compute_bridge_correlations(estimates)
        products, channels = scores[order] * np.roll(scores[order], 1), estimates.channels[order]
        n_channels = len(median_gaps)
        candidate_correlations = [
            bridge_correlations * np.exp(-lags / (factor * median_gaps[channels]))
            for factor in TIME_CONSTANT_CANDIDATES
        ]
        # Weight points by their predicted error scale, since large ones dominate sample variance.
        point_weights = 4 * estimates.compute_percentile_ranks(estimates.error_scales)[order] ** 3
        variances = (
            np.bincount(channels, point_weights * scores[order] ** 2, n_channels)
            + CORRELATION_PSEUDOCOUNT
        ) / (np.bincount(channels, point_weights, n_channels) + CORRELATION_PSEUDOCOUNT)
        products /= variances[channels]
        cross_products = np.array(
            [
                np.bincount(channels, point_weights * correlations * products, n_channels)
                for correlations in candidate_correlations
            ]
        )
        sums_of_squares = np.array(
            [
                np.bincount(channels, point_weights * correlations**2, n_channels)
                for correlations in candidate_correlations
            ]
        )
        drift_fractions = (
            (cross_products + 0.5 * CORRELATION_PSEUDOCOUNT)
            / (sums_of_squares + CORRELATION_PSEUDOCOUNT)
        ).clip(0, 1)
        best_indices = (
            drift_fractions * (2 * cross_products - drift_fractions * sums_of_squares)
        ).argmax(0)
        return cls(
            drift_fractions[best_indices, np.arange(n_channels)],
            TIME_CONSTANT_CANDIDATES[best_indices] * median_gaps,
            _estimate_correlation_sqrt(estimates, scores, n_channels),
        )

    def sample_normal_scores(
        self, estimates: CandidateEstimates, count: int, rng: np.random.Generator
    ) -> Array:
        """Return correlated standard normal scores of shape (count, points)."""
        order, bridge_correlations, lags = _compute_bridge_correlations(estimates)
        step_indices, channels = _compute_step_indices(estimates)[order], estimates.channels[order]
        queried_channels, columns = np.unique(channels, return_inverse=True)
        # A square root of the correlation matrix of the queried channels.
        mixing_matrix = np.linalg.qr(self.correlation_sqrt[:, queried_channels], mode="r")
        normal_samples = (
            rng.normal(size=(2, count, step_indices.max() + 1, len(queried_channels)))
            @ mixing_matrix
        )
        innovations, noise = normal_samples[..., step_indices, columns]
        correlations = bridge_correlations * np.exp(-lags / self.time_constants[channels])
        recurrence = [np.ones(len(correlations)), np.append(-correlations[1:], 1)]
        drift = solve_banded((1, 0), recurrence, (innovations * np.sqrt(1 - correlations**2)).T).T
        drift_fractions, scores = self.drift_fractions[channels], np.empty(noise.shape)
        scores[:, order] = np.sqrt(drift_fractions) * drift + np.sqrt(1 - drift_fractions) * noise
        return scores


def _compute_step_indices(estimates: CandidateEstimates) -> Array:
    return np.unique(estimates.series + 1j * estimates.times, return_inverse=True)[1]


def _compute_bridge_correlations(estimates: CandidateEstimates) -> tuple[Array, Array, Array]:
    """Return (order, correlations, lags) of the points sorted by series, channel and time.

    `correlations` is the Brownian bridge correlation of each point with its predecessor, and `lags`
    the time between them. Both are 0 unless the two lie in the same gap.
    """
    order = np.lexsort((estimates.times, estimates.channels, estimates.series))
    current, previous = estimates.select_points(order), estimates.select_points(np.roll(order, 1))
    is_same_gap = (current.series == previous.series) & (current.channels == previous.channels)
    is_same_gap &= current.n_earlier_observations == previous.n_earlier_observations
    is_same_gap[:1] = False
    ratios = (previous.gap_before * current.gap_after + 1e-12) / (
        current.gap_before * previous.gap_after + 1e-12
    )
    return (
        order,
        np.sqrt(ratios.clip(max=1)) * is_same_gap,
        (current.times - previous.times) * is_same_gap,
    )


def _estimate_correlation_sqrt(
    estimates: CandidateEstimates, scores: Array, n_channels: int
) -> Array:
    coordinates, shape = (
        (_compute_step_indices(estimates), estimates.channels),
        (len(scores), n_channels),
    )
    score_matrix, indicator_matrix = (
        sparse.csr_array((entries, coordinates), shape)
        for entries in (scores, np.ones(len(scores)))
    )
    correlations = (score_matrix.T @ score_matrix).toarray() / (
        (indicator_matrix.T @ indicator_matrix).toarray() + CORRELATION_PSEUDOCOUNT
    )
    np.fill_diagonal(correlations, 1)
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    matrix_sqrt = eigenvectors * np.sqrt(eigenvalues.clip(min=1e-3)) @ eigenvectors.T
    normalized_sqrt: Array = matrix_sqrt / np.linalg.norm(matrix_sqrt, axis=0)
    return normalized_sqrt
