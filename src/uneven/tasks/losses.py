"""The losses that learners minimize. Each one's gradient is its inverse link less the targets."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from scipy.special import expit, log_softmax, logit, softmax

from uneven.core.types import Array

# Except under "softmax", each output is a separate problem.
type Loss = Literal["softmax", "logistic", "squared", "poisson"]

MAX_LOG_RATE = 30.0  # An optimizer's trial step must not overflow.

# Each maps raw scores of shape (n_samples, n_outputs) to the expected targets.
INVERSE_LINKS: dict[Loss, Callable[[Array], Array]] = {
    "softmax": lambda raw_scores: softmax(raw_scores, axis=-1),
    "logistic": expit,
    "squared": np.asarray,
    "poisson": lambda raw_scores: np.exp(raw_scores.clip(max=MAX_LOG_RATE)),
}
_LINKS: dict[Loss, Callable[[Array], Array]] = {
    "softmax": np.log,
    "logistic": logit,
    "squared": np.asarray,
    "poisson": np.log,
}
# Each maps (raw scores, targets) to the loss of every entry.
LOSS_FUNCTIONS: dict[Loss, Callable[[Array, Array], Array]] = {
    "softmax": lambda raw_scores, values: -values * log_softmax(raw_scores, -1),
    "logistic": lambda raw_scores, values: np.logaddexp(0, raw_scores) - values * raw_scores,
    "squared": lambda raw_scores, values: np.square(raw_scores - values) / 2,
    "poisson": lambda raw_scores, values: (
        INVERSE_LINKS["poisson"](raw_scores) - values * raw_scores
    ),
}


def compute_weighted_means(values: Array, weights: Array) -> Array:
    """Return the mean of each column; 0 for one whose weights are all 0."""
    means: Array = (values * weights).sum(0) / np.maximum(weights.sum(0), 1e-300)
    return means


def compute_constant_scores(loss: Loss, values: Array, weights: Array) -> Array:
    """Return the constant raw scores, of shape (n_outputs,), that minimize `loss`."""
    means = compute_weighted_means(values, weights)
    if loss != "squared":  # A score must be finite, even if an outcome never or always occurs.
        means = means.clip(1e-12, np.inf if loss == "poisson" else 1 - 1e-12)
    return _LINKS[loss](means)
