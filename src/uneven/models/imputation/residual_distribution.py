"""The predictive distribution of `Imputer`, conditioned on some series."""

from dataclasses import dataclass

import numpy as np

from uneven.core.types import Array
from uneven.data.query_points import QueryPoints
from uneven.data.series import SeriesSet
from uneven.models.imputation.candidates import CandidateEstimates
from uneven.models.imputation.copula import GaussianCopula
from uneven.models.imputation.distribution import create_series_rng, iter_query_chunks
from uneven.models.imputation.residuals import ResidualModel
from uneven.nn.networks.imputation import ImputationNetwork
from uneven.preprocessing.preprocessor import Preprocessor


@dataclass(frozen=True)
class ResidualPredictiveDistribution:
    network: ImputationNetwork
    preprocessor: Preprocessor
    residuals: ResidualModel
    copula: GaussianCopula
    data: SeriesSet
    seed: int

    def compute_quantiles(self, points: QueryPoints, normal_scores: Array) -> Array:
        estimates = CandidateEstimates.from_network(
            self.network, self.preprocessor, self.data, points
        )
        return self._clip_values(
            self.residuals.compute_quantiles(estimates, normal_scores[:, None]), points
        )

    def draw_samples(self, points: QueryPoints, count: int, seed: int | None) -> Array:
        estimates = CandidateEstimates.from_network(
            self.network, self.preprocessor, self.data, points
        )
        normal_scores = np.empty((count, len(points.times)))
        for series, indices, _ in iter_query_chunks(
            self.data, points, self.data.counts, 0, "Drawing"
        ):
            rng = create_series_rng(series, self.seed if seed is None else seed)
            normal_scores[:, indices] = self.copula.sample_normal_scores(
                estimates.select_points(indices), count, rng
            )
        return self._clip_values(self.residuals.compute_quantiles(estimates, normal_scores), points)

    def _clip_values(self, values: Array, points: QueryPoints) -> Array:
        return self.preprocessor.clip_to_limits(
            self.preprocessor.clip_to_bounds(values, points.channels), points, self.data
        )
