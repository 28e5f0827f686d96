"""Stratified splits that keep each group on one side."""

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.notices import emit_warning
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Seed
from uneven.data.labels import (
    UNLABELLED,
    get_group_names,
)
from uneven.data.series import SeriesSet

Split = tuple[Array, Array]

MIN_VALIDATION_SIZE, MAX_VALIDATION_SIZE = 5, 2_000


def encode_groups(data: SeriesSet) -> Array:
    """Return each series' group index. Series that share an id share a group."""
    return np.unique(get_group_names(data.groups, data.ids), return_inverse=True)[1]


def has_multiple_groups(strata: Array, groups: Array) -> Array:
    """For each stratum, return whether its series lie in more than one group."""
    return np.bincount(np.unique([strata, groups], axis=1)[0]) > 1


def make_outer_splits(data: SeriesSet, strata: Array, n: int, random_state: Seed) -> list[Split]:
    """Return `n` (train, test) pairs. Series whose stratum is `UNLABELLED` are never tested."""
    labelled, groups = np.flatnonzero(strata != UNLABELLED), encode_groups(data)
    if (n_groups := len(np.unique(groups[labelled]))) < n:
        unit = "series" if data.groups is None else "groups"
        raise InputError(f"{n} folds need at least {n} labelled {unit}, but there are {n_groups}.")
    strata = np.unique(strata[labelled], return_inverse=True)[1]
    fold_indices = assign_folds(strata, groups[labelled], n, resolve_seed(random_state))
    test_sets = [labelled[fold_indices == fold] for fold in range(n)]
    return [(np.flatnonzero(~np.isin(groups, groups[test])), test) for test in test_sets]


def assign_inner_folds(data: SeriesSet, strata: Array, n: int, seed: int) -> Array:
    """Return each series' fold, of up to `n`. Groups are split only if no stratum spans two."""
    groups = encode_groups(data)
    groups = groups if has_multiple_groups(strata, groups).any() else np.arange(len(data))
    return np.unique(assign_folds(strata, groups, n, seed), return_inverse=True)[1]


def assign_group_folds(data: SeriesSet, strata: Array, n: int, seed: int) -> Array:
    """Return each series' fold, of up to `n`. A group is split only if it is the only one."""
    if not (groups := encode_groups(data)).any():
        emit_warning("All labelled series are in one group, so nothing is calibrated for others.")
        groups = np.arange(len(data))
    return np.unique(assign_folds(strata, groups, n, seed), return_inverse=True)[1]


def make_splits_from_folds(fold_indices: Array) -> list[Split]:
    return [
        (np.flatnonzero(fold_indices != k), np.flatnonzero(fold_indices == k))
        for k in np.unique(fold_indices)
    ]


def sample_validation_mask(strata: Array, groups: Array, fraction: float, seed: int) -> Array:
    """Return a mask of whole groups for validation. Every stratum keeps training series."""
    fraction = min(fraction, MAX_VALIDATION_SIZE / len(strata))
    if fraction * len(strata) < MIN_VALIDATION_SIZE:
        return np.zeros(len(strata), bool)
    fold_indices = assign_folds(strata, groups, round(1 / fraction), seed)
    # Groups may be very unequal, so take the fold that is nearest the requested size.
    used_folds, sizes = np.unique(fold_indices, return_counts=True)
    size_errors = np.abs(sizes - fraction * len(strata)) + np.random.default_rng(seed).random(
        len(sizes)
    )
    is_validation = fold_indices == used_folds[size_errors.argmin()]
    is_absent_from_training = ~np.isin(strata, strata[~is_validation])
    mask: Array = is_validation & ~np.isin(groups, groups[is_absent_from_training])
    return mask


def assign_folds(strata: Array, groups: Array, n: int, seed: int) -> Array:
    """Return each series' fold. Each group, largest first, joins the emptiest fold for it."""
    groups = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((groups.max() + 1, strata.max() + 1))
    np.add.at(counts, (groups, strata), 1)
    sizes = counts.sum(axis=1)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    fold_indices = np.empty(len(counts), int)
    if (sizes == 1).all():
        order = shuffled[np.argsort(counts[shuffled].argmax(axis=1), kind="stable")]
        fold_indices[order] = np.arange(len(order)) % n
        return fold_indices[groups]
    class_fractions = counts / np.maximum(counts.sum(axis=0), 1)
    fold_loads = np.zeros((n, counts.shape[1]))
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_indices[group] = np.lexsort(
            (fold_loads.sum(axis=1), fold_loads @ class_fractions[group])
        )[0]
        fold_loads[fold_indices[group]] += class_fractions[group]
    return fold_indices[groups]
