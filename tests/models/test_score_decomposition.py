"""Each learner's decomposition, against a direct implementation."""

import lightgbm
import numpy as np
import pytest

from uneven.features.random_convolutions import RandomConvolutions
from uneven.models.supervised.attribution import convolutions
from uneven.models.supervised.learners.tree_paths import TreePaths


def compute_node_mean(node):
    if "leaf_value" in node:
        return node["leaf_value"], node["leaf_count"]
    values, counts = zip(
        *(compute_node_mean(node[side + "_child"]) for side in ("left", "right")), strict=True
    )
    return np.average(values, weights=counts), sum(counts)


def test_tree_paths_match_recursion_over_dumped_trees():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(300, 4))
    labels = features[:, 0] * features[:, 1] + features[:, 3]
    booster = lightgbm.train(
        {"verbose": -1, "num_leaves": 9, "num_threads": 1}, lightgbm.Dataset(features, labels), 6
    )
    weights, expected = rng.normal(size=(5, 6)), np.zeros((5, 4))
    for (sample, tree), weight in np.ndenumerate(weights):
        node = booster.dump_model()["tree_info"][tree]["tree_structure"]
        while "split_feature" in node:
            feature = node["split_feature"]
            child = node[
                "left_child" if features[sample, feature] <= node["threshold"] else "right_child"
            ]
            expected[sample, feature] += weight * (
                compute_node_mean(child)[0] - compute_node_mean(node)[0]
            )
            node = child
    paths = TreePaths.from_text(booster.model_to_string())
    actual = paths.sum_terms(features[:5], weights, 1)
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    assert paths.root_values.sum() == pytest.approx(booster.predict(features).mean())


def test_tree_without_splits_has_no_terms():
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(np.ones((9, 2)), np.full(9, 3.0)), 2)
    paths = TreePaths.from_text(booster.model_to_string())
    assert paths.root_values.tolist() == [3]
    assert not paths.sum_terms(np.zeros((1, 2)), np.ones((1, 1)), 1).any()


def decompose_directly(bank, frames, multipliers):
    """Return (frames, channels) terms, from each filter as an explicit matrix."""
    count, terms = len(frames), np.zeros(frames.shape)
    views = (
        frames,
        np.diff(frames, axis=0, prepend=frames[:1]),
        (frames - frames.mean(0)) / frames.std(0),
    )
    for index, thresholds in enumerate(bank.thresholds.astype(float)):
        dilation, weights = bank.dilations[index], np.zeros(frames.shape[1])
        np.add.at(weights, bank.channel_indices[index], bank.channel_weights[index])
        inputs, taps = (
            views[bank.view_indices[index]] * weights,
            enumerate(bank.filter_weights[index]),
        )
        matrix = sum(weight * np.eye(count, k=(tap - 4) * dilation) for tap, weight in taps)
        margin = 0 if bank.is_padded[index] else min(4 * dilation, (count - 1) // 2)
        matrix = matrix[margin : count - margin]
        outputs, changes = matrix @ inputs.sum(1), 0
        for threshold, (rate_weight, root_weight) in zip(
            thresholds, multipliers[index], strict=True
        ):
            is_above, excess, square = (
                outputs > threshold,
                (outputs - threshold).clip(0),
                max(-threshold, 0),
            )
            root = np.sqrt(excess.sum() / (is_above.sum() + 1))
            changes += rate_weight * (1.0 * is_above - (threshold < 0)) / len(outputs)
            if divisor := (is_above.sum() + 1) * (root + np.sqrt(square)):
                changes += root_weight * (excess - square * is_above) / divisor
        penalty = convolutions.RELATIVE_PENALTY * np.ptp(thresholds) ** 2 + convolutions.MIN_PENALTY
        slopes = changes * outputs / (outputs**2 + penalty)
        terms += (slopes @ matrix)[:, None] * inputs
    return terms


def test_convolution_terms_match_explicit_matrices():
    rng = np.random.default_rng(0)
    offsets = np.array([0, 5, 42, 106, 306])
    frames, periods = rng.normal(size=(306, 3)), rng.integers(8, size=306)
    bank = RandomConvolutions.fit(frames, offsets, 120, rng)
    features, multipliers = bank.transform(frames, offsets, 1), rng.normal(size=(4, 120))
    actual = convolutions.decompose_convolutions(
        bank, frames, offsets, periods, features, multipliers, 1
    )
    for index, rows in enumerate(np.split(np.arange(306), offsets[1:-1])):
        terms = decompose_directly(bank, frames[rows], multipliers[index].reshape(-1, 2, 2))
        np.testing.assert_allclose(actual[index], terms.T @ np.eye(8)[periods[rows]], atol=2e-3)
    changes = multipliers * (features - convolutions.compute_reference_features(bank))
    assert actual[-1].sum() == pytest.approx(
        changes[-1].sum(), abs=0.02 * np.abs(changes[-1]).sum()
    )
