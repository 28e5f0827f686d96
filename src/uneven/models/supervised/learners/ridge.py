"""Ridge regression on the targets, with its penalty chosen across folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from uneven.core.types import Array
from uneven.tasks.base import Targets
from uneven.tasks.losses import compute_weighted_means
from uneven.tasks.splits import Split

RIDGE_PENALTIES = 10.0 ** np.arange(-3, 2.1, 0.5)  # for each feature


@dataclass(frozen=True)
class RidgeLearner:
    feature_means: Array
    inverse_scales: Array
    weights: Array  # (features, outputs)
    penalties: ClassVar[Array] = RIDGE_PENALTIES
    clip_limit: ClassVar[float] = 5.0  # standard deviations

    @classmethod
    def fit(
        cls, features: Array, targets: Targets, splits: list[Split], gains: Array | float = 1.0
    ) -> tuple[Self, Array]:
        """Return the learner, and each series' out-of-fold raw scores.

        Each feature's penalty is divided by the square of its entry in `gains`.
        """
        means, deviations = features.mean(0, float), features.std(0, float)
        inverse_scales = np.where(deviations > 1e-4, 1 / (deviations + 1e-2), 0)
        inputs = _standardize_features(features, means, inverse_scales, cls.clip_limit)
        inputs *= gains
        penalties = cls.penalties * features.shape[1]
        # An unknown target is replaced by its mean, so that all outputs share one factorization.
        target_means, row_weights = (
            compute_weighted_means(*targets),
            targets.weights.max(1).astype(float),
        )
        values = np.where(targets.weights > 0, targets.values, target_means)
        out_of_fold = np.zeros((len(penalties), *values.shape))
        for train, test in splits:
            weights = _solve_ridge_path(inputs[train], values[train], row_weights[train], penalties)
            out_of_fold[:, test] = (inputs[test] - inputs[train].mean(0)) @ weights
        errors = targets.weights * np.square(out_of_fold + target_means - values)
        best = errors.sum((1, 2)).argmin()
        weights = _solve_ridge_path(inputs, values, row_weights, penalties[best, None])[0]
        learner = cls(means, inverse_scales, weights * np.reshape(gains, (-1, 1)))
        return learner, out_of_fold[best] + inputs.mean(0) @ weights

    def predict_raw_scores(self, features: Array) -> Array:
        inputs = _standardize_features(
            features, self.feature_means, self.inverse_scales, self.clip_limit
        )
        # Not by BLAS, whose threads would spin on while the next convolutions need the cores.
        scores: Array = np.einsum("ij,kj->ik", inputs, self.weights.T.astype(float, "C"))
        return scores

    def compute_multipliers(
        self, features: Array, reference: Array, output_weights: Array
    ) -> Array:
        """Return the secant slopes of the weighted sum of the raw scores, from `reference`."""
        inputs, reference_inputs = (
            _standardize_features(own, self.feature_means, self.inverse_scales, self.clip_limit)
            for own in (features, reference)
        )
        differences = features - reference
        slopes = np.zeros(inputs.shape) + self.inverse_scales * (
            np.abs(reference_inputs) < self.clip_limit
        )
        np.divide(inputs - reference_inputs, differences, slopes, where=np.abs(differences) > 1e-9)
        multipliers: Array = slopes * (output_weights @ self.weights.T)
        return multipliers


class RegressionRidgeLearner(RidgeLearner):
    """For numeric targets, which may be almost free of noise and proportional to extreme inputs."""

    penalties: ClassVar[Array] = 10.0 ** np.r_[-5, -4, -3, np.arange(-2, 1.1, 0.5), 2]
    clip_limit: ClassVar[float] = 20.0

    @classmethod
    def fit_each_output(
        cls, blocks: Sequence[Array], targets: Targets, splits: list[Split]
    ) -> tuple[Self, Array]:
        """Fit on the concatenated `blocks` of features, which count equally whatever their sizes.

        Each output has its own penalty, and its unknown targets are ignored.
        """
        features, sizes = np.hstack(blocks), np.array([block.shape[1] for block in blocks])
        gains = np.sqrt(sizes.mean() / sizes).repeat(sizes)
        # The weights of a fold must not sum to 0.
        targets = targets._replace(weights=targets.weights.astype(float).clip(min=1e-12))
        outputs = range(targets.values.shape[1])
        fits = [
            cls.fit(features, targets.select_outputs([output]), splits, gains) for output in outputs
        ]
        weights = np.hstack([learner.weights for learner, _ in fits])
        return replace(fits[0][0], weights=weights), np.hstack([scores for _, scores in fits])


def _standardize_features(
    features: Array, means: Array, inverse_scales: Array, clip_limit: float
) -> Array:
    inputs: Array = features - means
    inputs *= inverse_scales
    return inputs.clip(-clip_limit, clip_limit, out=inputs)


def _solve_ridge_path(inputs: Array, targets: Array, row_weights: Array, penalties: Array) -> Array:
    """Return (penalties, features, outputs) weights, through the smaller Gram matrix."""
    inputs, targets = (
        matrix - row_weights @ matrix / row_weights.sum() for matrix in (inputs, targets)
    )
    for matrix in (inputs, targets):
        matrix *= np.sqrt(row_weights)[:, None]
    is_wide = inputs.shape[1] > len(inputs)
    gram = inputs @ inputs.T if is_wide else inputs.T @ inputs
    right_side, solutions = (
        targets if is_wide else inputs.T @ targets,
        np.empty((len(penalties), len(gram), targets.shape[1])),
    )
    for index, penalty in enumerate(penalties):  # quicker than one eigendecomposition
        shifted = gram.copy()
        shifted.flat[:: len(gram) + 1] += penalty
        solutions[index] = cho_solve(
            cho_factor(shifted.T, overwrite_a=True), right_side, check_finite=False
        )
    weights: Array = np.tensordot(solutions, inputs, (1, 0)).mT if is_wide else solutions
    return weights
