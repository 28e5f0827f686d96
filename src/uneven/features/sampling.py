"""Features of the sampling pattern alone, used to detect label leakage."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.labels import UNLABELLED
from uneven.data.series import SeriesSet

LEAKAGE_AUROC_THRESHOLD, LEAKAGE_P_VALUE = 0.8, 0.01
MAX_CHANNELS, MAX_CHECKED_SERIES = 200, 1_000


def select_common_channels(data: SeriesSet) -> Array:
    counts = np.bincount(data.value_channels, minlength=len(data.channels))
    return np.argsort(-counts, kind="stable")[:MAX_CHANNELS]


def compute_sampling_features(data: SeriesSet, channels: Array) -> Array:
    """Return (series, features) of durations, counts and missingness, overall and per channel."""
    columns = np.full(len(data.channels), -1)
    columns[channels] = range(len(channels))
    n_channels, columns = len(channels), columns[data.value_channels]
    flat_indices = (np.arange(len(data)).repeat(data.counts) * n_channels + columns)[columns >= 0]
    counts = np.bincount(flat_indices, minlength=len(data) * n_channels).reshape(-1, n_channels)
    times, n_steps = np.append(data.times, 0), np.maximum(data.lengths, 1)
    durations = (times[data.step_offsets[1:] - 1] - times[data.step_offsets[:-1]]) * (n_steps > 1)
    totals = [durations, durations / n_steps, data.lengths, data.counts, data.counts / n_steps]
    return np.column_stack([*totals, (counts > 0).sum(1), counts, counts / n_steps[:, None]])


def has_varying_sampling(data: SeriesSet) -> bool:
    """Return whether the series differ in their observed times or channels."""
    return not (
        data.is_complete
        and np.ptp(data.lengths) == 0
        and len(np.unique(data.times)) == data.lengths[0]
    )


def describe_sampling_leak(auroc: float, label_name: str = "") -> str:
    label = f"the label {label_name!r}" if label_name else "the label"
    return (
        f"Durations, counts and missingness alone reach an AUROC of {auroc:.2f}, so the sampling "
        f"pattern leaks {label}. If series end at the outcome, truncate them at a `horizon=`."
    )


def report_sampling_leak(data: SeriesSet, class_columns: Array) -> None:
    """Warn if a single sampling feature separates a class of any column of class indices."""
    if data.domain != "time" or not has_varying_sampling(data):
        return
    p_value = LEAKAGE_P_VALUE / class_columns.shape[1]
    auroc = max(_find_best_feature_auroc(data, classes, p_value) for classes in class_columns.T)
    if auroc >= LEAKAGE_AUROC_THRESHOLD:
        emit_warning(describe_sampling_leak(auroc))


def _find_best_feature_auroc(data: SeriesSet, classes: Array, p_value: float) -> float:
    """Return the highest AUROC of one feature that passes a Mann-Whitney U test, or 0.5."""
    if not len(labelled_indices := np.flatnonzero(classes != UNLABELLED)):
        return 0.5
    sample = np.random.default_rng(0).permutation(labelled_indices)[:MAX_CHECKED_SERIES]
    data, classes = data[sample], classes[sample]
    ranks = rankdata(compute_sampling_features(data, select_common_channels(data)).round(9), axis=0)
    is_member = classes == np.unique(classes)[:, None]
    class_sizes = is_member.sum(1, keepdims=True)
    complement_sizes = np.maximum(len(classes) - class_sizes, 1)
    auroc_excess = (
        np.abs(is_member @ ranks / class_sizes - (len(classes) + 1) / 2) / complement_sizes
    )  # AUROC - 0.5
    standard_errors = np.sqrt((len(classes) + 1) / (12 * class_sizes * complement_sizes))
    is_significant = auroc_excess > -ndtri(p_value / 2 / auroc_excess.size) * standard_errors
    return float(0.5 + auroc_excess.max(initial=0, where=is_significant))
