"""Classification scores, from class probabilities."""

from collections.abc import Iterable

import numpy as np

from uneven.core.types import Array

N_CALIBRATION_BINS, N_CALIBRATION_SIMULATIONS = 10, 100


def compute_classification_scores(
    y_true: Array, probabilities: Array, positive: int | None = None, predicted: Array | None = None
) -> dict[str, float]:
    """Score (series, classes) `probabilities` against the class indices `y_true`.

    With two classes, AUROC, AUPRC and calibration are those of `positive`. With more,
    the first two are means over classes, and calibration is that of the predicted class.
    A score that these series cannot give is NaN. `predicted` defaults to the most probable class.
    """
    is_correct = (probabilities.argmax(axis=1) if predicted is None else predicted) == y_true
    is_class = y_true[:, None] == np.arange(probabilities.shape[1])
    scored_classes = range(probabilities.shape[1]) if positive is None else [positive]
    aurocs, auprcs = zip(
        *(compute_ranking_scores(is_class[:, c], probabilities[:, c]) for c in scored_classes),
        strict=True,
    )
    confidence, outcome = get_confidences_and_outcomes(y_true, probabilities, positive)
    return {
        "accuracy": float(is_correct.mean()),
        "balanced_accuracy": average_scores(
            [is_correct[y_true == c].mean() for c in np.unique(y_true)]
        ),
        "auroc": average_scores(aurocs),
        "auprc": average_scores(auprcs),
        "calibration_error": compute_calibration_error(confidence, outcome),
    }


def get_confidences_and_outcomes(
    y_true: Array, probabilities: Array, positive: int | None
) -> tuple[Array, Array]:
    """Return the probability of `positive`, or of the predicted class; and its outcome."""
    classes = probabilities.argmax(1) if positive is None else np.full(len(y_true), positive)
    return probabilities[np.arange(len(y_true)), classes].round(7), classes == y_true


def compute_calibration_error(confidence: Array, outcome: Array) -> float:
    bins = np.minimum(confidence * N_CALIBRATION_BINS, N_CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, outcome - confidence)).sum() / len(outcome))


def compute_perfect_calibration_error(confidence: Array) -> float:
    """Return the expected calibration error if these probabilities are the true ones."""
    rng = np.random.default_rng(0)
    outcomes = (rng.random(len(confidence)) < confidence for _ in range(N_CALIBRATION_SIMULATIONS))
    return float(np.mean([compute_calibration_error(confidence, sample) for sample in outcomes]))


def average_scores(scores: Iterable[float]) -> float:
    """Return the mean of the scores that are not NaN, or NaN if there are none."""
    defined = [score for score in scores if not np.isnan(score)]
    return float(np.mean(defined)) if defined else np.nan


def count_balanced_samples(classes: Array, groups: Array) -> float:
    """Return the independent samples behind a metric that weights all classes equally."""
    sizes = np.unique_counts(np.unique([classes, groups], axis=1)[0]).counts
    return float(min(len(np.unique(groups)), len(sizes) ** 2 / (1 / sizes).sum()))


def compute_ranking_scores(is_positive: Array, probabilities: Array) -> tuple[float, float]:
    """Return the AUROC and the AUPRC; NaN unless both outcomes occur."""
    if not 0 < is_positive.sum() < len(is_positive):
        return np.nan, np.nan
    scores = probabilities.round(7)  # Rounding removes the offsets that break tied votes.
    # scikit-learn's versions spend most of a bootstrap checking their arguments.
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    lower_counts = negatives.searchsorted(positives)
    auroc = (lower_counts + negatives.searchsorted(positives, "right")).mean() / 2 / len(negatives)
    true_counts = len(positives) - positives.searchsorted(positives)
    return float(auroc), float(np.mean(true_counts / (true_counts + len(negatives) - lower_counts)))
