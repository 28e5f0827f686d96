"""A generalized linear model with a ridge penalty, which is chosen across folds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from uneven.core.types import Array
from uneven.tasks.base import Targets
from uneven.tasks.losses import INVERSE_LINKS, LOSS_FUNCTIONS, Loss, compute_constant_scores

LINEAR_PENALTIES = 10.0 ** np.arange(3.5, -0.6, -0.5)  # on the loss summed over independent samples
MAX_MOMENT_SAMPLES, MAX_FLOAT64_SIZE = 20_000, 5_000_000
CLIP_LIMIT = 4.0  # standard deviations
MAX_ITERATIONS = 100  # for each penalty, starting from the solution of the previous one


@dataclass(frozen=True)
class LinearLearner:
    feature_means: Array
    inverse_scales: Array
    weights: Array  # (features, outputs)
    biases: Array  # (outputs,)

    @classmethod
    def fit(
        cls, features: Array, loss: Loss, targets: Targets, folds: Array, gains: Array
    ) -> tuple[Self, Array]:
        """Return the learner, and each sample's out-of-fold raw scores.

        A missing feature counts as its mean. Each feature's penalty is divided by the square of its
        entry in `gains`; one whose gain is 0 is not used.
        """
        means, deviations = np.zeros((2, features.shape[1]))
        sample = features[:: 1 + len(features) // MAX_MOMENT_SAMPLES]
        # Missing values do not count, so a feature that is rarely known is not amplified.
        is_known = ~np.isnan(sample).all(axis=0)
        means[is_known] = np.nanmean(sample[:, is_known], 0, float)
        deviations[is_known] = np.nanstd(sample[:, is_known], 0, float)
        inverse_scales = np.where(deviations > 1e-4, 1 / (deviations + 1e-2), 0)
        is_used = gains * inverse_scales > 0
        dtype = np.float32 if features.size > MAX_FLOAT64_SIZE else float
        inputs = _standardize_features(
            features[:, is_used], means[is_used].astype(dtype), inverse_scales[is_used]
        )
        inputs *= gains[is_used]
        solution, out_of_fold = _solve_penalty_path(inputs, loss, targets, folds)
        weights = np.zeros((len(means), targets.values.shape[1]))
        weights[is_used] = solution[1:] * gains[is_used, None]
        return cls(means, inverse_scales, weights, solution[0]), out_of_fold

    def predict_raw_scores(self, features: Array) -> Array:
        is_used = self.weights.any(axis=1)
        inputs = _standardize_features(
            features[:, is_used], self.feature_means[is_used], self.inverse_scales[is_used]
        )
        scores: Array = inputs @ self.weights[is_used] + self.biases
        return scores

    def decompose_scores(self, features: Array, output_weights: Array) -> Array:
        """Return each feature's term in the weighted sum of the raw scores, less `biases`."""
        inputs = _standardize_features(features, self.feature_means, self.inverse_scales)
        terms: Array = inputs * (output_weights @ self.weights.T)
        return terms


def _standardize_features(features: Array, means: Array, inverse_scales: Array) -> Array:
    inputs: Array = features - means
    inputs *= inverse_scales
    inputs[np.isnan(inputs)] = 0
    return inputs.clip(-CLIP_LIMIT, CLIP_LIMIT, out=inputs)


def _solve_penalty_path(
    inputs: Array, loss: Loss, targets: Targets, folds: Array
) -> tuple[Array, Array]:
    """Return the (1 + features, outputs) biases and weights, and the out-of-fold scores.

    The model of each fold and that of all samples are solved together, as one matrix product.
    """
    model_count, output_count = folds.max() + 2, targets.values.shape[1]
    values, shape = targets.values[:, None], (1 + inputs.shape[1], model_count, output_count)
    weights = targets.weights[:, None] * (folds[:, None] != np.arange(model_count))[..., None]
    baseline = compute_constant_scores(loss, *targets)
    # The biases are scaled, so that the loss has a similar curvature in every parameter.
    bias_scale = 3.0

    def compute_scores(parameters: Array) -> Array:
        coefficients = parameters[1:].reshape(shape[0] - 1, model_count * output_count)
        products = inputs @ coefficients.astype(inputs.dtype)
        scores: Array = products.reshape(-1, *shape[1:]) + bias_scale * parameters[0] + baseline
        return scores

    def compute_loss_and_gradient(flat: Array, penalty: float) -> tuple[float, Array]:
        scores = compute_scores(parameters := flat.reshape(shape))
        errors = weights * (INVERSE_LINKS[loss](scores) - values)
        products = (errors.reshape(len(inputs), -1).T.astype(inputs.dtype) @ inputs).T
        gradient = np.concatenate(
            [bias_scale * errors.sum(0, keepdims=True), products.reshape(-1, *shape[1:])]
        )
        # A bias has a weak penalty too, because a fold may lack one outcome.
        shrinkage = parameters * np.r_[0.1, np.full(shape[0] - 1, penalty)][:, None, None]
        total = (weights * LOSS_FUNCTIONS[loss](scores, values)).sum()
        return total + (shrinkage * parameters).sum() / 2, (gradient + shrinkage).ravel()

    flat, best_loss = np.zeros(np.prod(shape)), np.inf
    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-6}
    for penalty in LINEAR_PENALTIES:
        flat = minimize(
            compute_loss_and_gradient, flat, (penalty,), "L-BFGS-B", jac=True, options=options
        ).x
        scores = compute_scores(flat.reshape(shape))[np.arange(len(folds)), folds]
        validation_loss = (targets.weights * LOSS_FUNCTIONS[loss](scores, targets.values)).sum()
        if validation_loss >= best_loss:
            break
        best_loss, solution, out_of_fold = (
            validation_loss,
            flat.reshape(shape)[:, -1].copy(),
            scores,
        )
    solution[0] = bias_scale * solution[0] + baseline
    return solution, out_of_fold
