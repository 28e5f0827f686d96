"""Stacking: a calibrated, non-negative combination of the learners' raw scores."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from uneven.core.types import Array
from uneven.tasks.base import Targets
from uneven.tasks.losses import INVERSE_LINKS, LOSS_FUNCTIONS, Loss, compute_constant_scores
from uneven.tasks.splits import has_multiple_groups

# Penalties on the loss summed over series, so that they matter only in small data sets.
WEIGHT_VARIANCE_PENALTY, WEIGHT_SUM_PENALTY, BIAS_PENALTY = 4.0, 0.3, 2.0
# Without validation, only the first learner is used, with the weight that suits a linear model
# that was fitted to the targets by least squares.
FALLBACK_WEIGHTS: dict[Loss, float] = {"softmax": 4, "logistic": 4, "squared": 1, "poisson": 1}


@dataclass(frozen=True)
class StackingModel:
    weights: Array  # (learners,) under the softmax loss; otherwise (learners, outputs)
    biases: Array  # (outputs,)

    @classmethod
    def fit(
        cls,
        scores: Array,
        loss: Loss,
        targets: Targets,
        strata: Array,
        folds: Array,
        fallback_index: int,
    ) -> StackingModel:
        """Fit on the learners' out-of-fold `scores`, of shape (learners, samples, outputs).

        If the folds cannot validate them, only the learner `fallback_index` is used.
        """
        # A stratum that lies in one fold was scored only by models that never saw it.
        is_validated = has_multiple_groups(strata, folds)
        if is_validated.sum() < max(2, len(is_validated) / 2):
            weights = FALLBACK_WEIGHTS[loss] * np.eye(len(scores))[fallback_index]
            return cls(weights, compute_constant_scores(loss, *targets))
        rows = is_validated[strata] if loss == "softmax" else np.arange(len(strata))
        return cls.fit_validated_scores(scores[:, rows], loss, targets.select_rows(rows))

    @classmethod
    def fit_validated_scores(cls, scores: Array, loss: Loss, targets: Targets) -> StackingModel:
        if loss == "softmax":
            return _fit_joint_outputs(scores, loss, targets)
        models = [
            _fit_joint_outputs(
                scores[:, rows][..., [output]],
                loss,
                targets.select_rows(rows).select_outputs([output]),
            )
            for output, rows in enumerate(targets.weights.T > 0)
        ]
        return cls(
            np.column_stack([model.weights for model in models]),
            np.concatenate([model.biases for model in models]),
        )

    def combine_scores(self, scores: Array) -> Array:
        """Return the (samples, outputs) raw scores of the ensemble."""
        weights = self.weights.reshape(len(scores), 1, -1)
        combined: Array = (weights * scores).sum(0) + self.biases
        return combined


def _fit_joint_outputs(scores: Array, loss: Loss, targets: Targets) -> StackingModel:
    """Calibrate each learner alone, so that equal weights are a sound start; then all together."""
    scales = scores.std(1).mean(1).clip(min=1e-4)
    standardized = scores[:, None] / scales[:, None, None, None]
    gains = np.ravel([_fit_weights(own, loss, targets).weights for own in standardized]) / scales
    joint = _fit_weights(scores * gains[:, None, None], loss, targets)
    return StackingModel(joint.weights * gains, joint.biases)


def _fit_weights(scores: Array, loss: Loss, targets: Targets) -> StackingModel:
    n_learners, n_series, n_outputs = scores.shape
    # Label smoothing assumes about one error, so that no errors do not imply certainty.
    smoothing = 2 / (n_series + 4) if loss in ("softmax", "logistic") else 0
    values = targets.values * (1 - smoothing) + smoothing / max(n_outputs, 2)
    means, baseline = scores.mean(1), compute_constant_scores(loss, values, targets.weights)
    centered = scores - means[:, None]

    def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        weights, biases = np.split(parameters, [n_learners])
        raw_scores = StackingModel(weights, biases + baseline).combine_scores(centered)
        errors = targets.weights * (INVERSE_LINKS[loss](raw_scores) - values)
        deviations = weights - weights.mean()
        intercepts = biases + baseline - weights @ means
        penalty = (
            WEIGHT_SUM_PENALTY * weights.sum() ** 2
            + WEIGHT_VARIANCE_PENALTY * deviations @ deviations
            + BIAS_PENALTY * intercepts.var() * n_outputs
        )
        bias_gradient = 2 * BIAS_PENALTY * (intercepts - intercepts.mean())
        weight_gradient = (
            np.tensordot(centered, errors)
            + 2 * WEIGHT_VARIANCE_PENALTY * deviations
            - means @ bias_gradient
            + 2 * WEIGHT_SUM_PENALTY * weights.sum()
        )
        gradient = np.concatenate([weight_gradient, errors.sum(0) + bias_gradient])
        return penalty + (
            targets.weights * LOSS_FUNCTIONS[loss](raw_scores, values)
        ).sum(), gradient

    initial = np.concatenate([np.full(n_learners, 1 / n_learners), np.zeros(n_outputs)])
    bounds = [(0, None)] * n_learners + [(None, None)] * n_outputs
    solution = minimize(compute_loss_and_gradient, initial, jac=True, bounds=bounds).x
    weights, biases = np.split(solution, [n_learners])
    return StackingModel(weights, biases + baseline - weights @ means)
