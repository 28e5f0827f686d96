"""ROC and calibration charts of predicted probabilities."""

import numpy as np
lazy from sklearn.metrics import roc_curve

from uneven.core.types import Array
from uneven.tasks.charts import Chart, Curve
from uneven.tasks.metrics import N_CALIBRATION_BINS

N_ROC_POINTS, MIN_SERIES_PER_BIN = 101, 10

type BinaryPredictions = tuple[Array, Array]  # whether an outcome occurred, and its probability


def build_probability_charts(
    roc_title: str,
    rankings: dict[str, list[BinaryPredictions]],
    calibration_title: str,
    calibrations: dict[str, BinaryPredictions],
) -> list[Chart]:
    """Return a chart with the mean ROC curve of each list, and a chart of calibration curves."""
    rocs = [
        Curve(name, *_compute_mean_roc(defined), color_index=index)
        for index, (name, entries) in enumerate(rankings.items())
        if (defined := [entry for entry in entries if len(np.unique(entry[0])) == 2])
    ]
    reliabilities = [
        Curve(name, *_compute_calibration(*entry), color_index=index)
        for index, (name, entry) in enumerate(calibrations.items())
    ]
    charts = [
        Chart(roc_title, "false positive rate", "true positive rate", rocs),
        Chart(calibration_title, "predicted probability", "observed fraction", reliabilities),
    ]
    return [chart._replace(has_diagonal=True, y_range=(0, 1)) for chart in charts if chart.curves]


def _compute_mean_roc(entries: list[BinaryPredictions]) -> tuple[Array, Array]:
    false_positive_rates = np.linspace(0, 1, N_ROC_POINTS)
    curves = [
        np.interp(false_positive_rates, *roc_curve(outcomes, probabilities.round(7))[:2])
        for outcomes, probabilities in entries
    ]
    return np.append(0, false_positive_rates), np.append(0, np.mean(curves, 0))


def _compute_calibration(outcomes: Array, probabilities: Array) -> tuple[Array, Array]:
    """Return the mean probability and the mean outcome in bins of about equal count."""
    bin_count = np.clip(len(outcomes) // MIN_SERIES_PER_BIN, 1, N_CALIBRATION_BINS)
    rounded = probabilities.round(6)
    edges = np.quantile(rounded, np.linspace(0, 1, 1 + bin_count)[1:])
    bins = np.unique(np.searchsorted(edges, rounded), return_inverse=True)[1]
    sizes = np.bincount(bins)
    return np.bincount(bins, probabilities) / sizes, np.bincount(bins, outcomes) / sizes
