"""The learner of the local error: the expected absolute residual, relative to its mean."""

from dataclasses import dataclass

import numpy as np

from uneven.core.types import Array
from uneven.models.supervised.learners.trees import BoostedTreeLearner
from uneven.models.supervised.stacking import StackingModel
from uneven.tasks.base import Targets
from uneven.tasks.losses import compute_weighted_means
from uneven.tasks.splits import make_splits_from_folds

MIN_RELATIVE_ERROR, MAX_RELATIVE_ERROR = 0.01, 8.0  # One outlier must not dominate the fit.
MAX_LOG_SCALE = 2.3  # Scales lie within a factor of 10 of the mean error.
MAX_LOCATION = 3.0  # standard deviations, beyond which the scale is not extrapolated
TREE_PARAMETERS = {
    "learning_rate": 0.1,
    "early_stopping_round": 20,
    "num_leaves": 6,
    "metric": "poisson",
}


@dataclass(frozen=True)
class ErrorScaleLearner:
    """Stacks boosted trees with a trend in the predicted location, on a logarithmic scale."""

    trees: BoostedTreeLearner
    stacking_model: StackingModel

    @classmethod
    def fit(
        cls,
        features: Array,
        locations: Array,
        residuals: Targets,
        strata: Array,
        folds: Array,
        seed: int,
        n_jobs: int | None,
    ) -> tuple[ErrorScaleLearner, Array]:
        """Return the learner, and each sample's out-of-fold scales, of shape (samples, outputs)."""
        errors = np.abs(residuals.values)
        errors /= compute_weighted_means(errors, residuals.weights).clip(min=1e-12)
        targets = residuals._replace(values=errors.clip(MIN_RELATIVE_ERROR, MAX_RELATIVE_ERROR))
        overrides = {**TREE_PARAMETERS, "min_data_in_leaf": int(np.clip(len(folds) / 20, 8, 50))}
        trees, tree_scores = BoostedTreeLearner.fit(
            features, "poisson", targets, make_splits_from_folds(folds), seed, n_jobs, overrides
        )
        scores = _collect_scores(tree_scores, locations)
        learner = cls(trees, StackingModel.fit(scores, "poisson", targets, strata, folds, 0))
        return learner, learner._combine_scores(scores)

    def predict_scales(self, features: Array, locations: Array, n_jobs: int | None) -> Array:
        tree_scores = self.trees.predict_raw_scores(features, n_jobs)
        return self._combine_scores(_collect_scores(tree_scores, locations))

    def _combine_scores(self, scores: Array) -> Array:
        log_scales = self.stacking_model.combine_scores(scores)
        scales: Array = np.exp(log_scales.clip(-MAX_LOG_SCALE, MAX_LOG_SCALE))
        return scales


def _collect_scores(tree_scores: Array, locations: Array) -> Array:
    """Stacking weights are non-negative, so the trend is offered with both signs."""
    trend = locations.clip(-MAX_LOCATION, MAX_LOCATION)
    return np.array([tree_scores, trend, -trend])
