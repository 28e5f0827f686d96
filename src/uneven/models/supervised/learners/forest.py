"""Prediction with LightGBM's trees, vectorized over samples instead of walking each path."""

import re
from typing import NamedTuple, Self

import numpy as np

from uneven.core.parallel import map_in_threads
from uneven.core.types import Array
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.kernels.jit import jit_kernel

MAX_LEAF_COUNT = 32  # A tree's leaves are the bits of a uint32.
SAMPLES_PER_BLOCK, SAMPLES_PER_TASK = 128, 1_024
# The top five bits of its product with a power of two differ for each of the 32 powers.
DE_BRUIJN_MULTIPLIER = 0x077CB531


def parse_tree_field(text: str, name: str, dtype: type, default: str = "") -> Array:
    """Return the concatenated values of one field of all trees in LightGBM's text format."""
    lines = re.findall(rf"\n{name}=(.*)", text)
    return np.array(" ".join(line or default for line in lines).split(), dtype)


class Forest(NamedTuple):
    """Each split rules out the leaves on one side, which leaves one leaf of its tree."""

    split_offsets: Array  # (trees + 1,)
    features: Array  # (splits,)
    thresholds: Array
    is_missing_left: Array
    leaf_masks: Array  # (splits, 2): the leaves that remain on going left, and on going right
    leaf_values: Array  # (trees, MAX_LEAF_COUNT), indexed by the hash of a leaf's bit
    outputs: Array  # (trees,): the column to which each tree adds

    @classmethod
    def from_texts(cls, texts: list[str]) -> Self:
        """Parse several models, whose raw scores become consecutive columns."""
        text = "".join(texts)
        leaf_offsets = compute_offsets(leaf_counts := parse_tree_field(text, "num_leaves", int))
        assert leaf_counts.max() <= MAX_LEAF_COUNT
        split_offsets, trees = compute_offsets(leaf_counts - 1), get_segment_ids(leaf_offsets)
        bits = 1 << (np.arange(len(trees)) - leaf_offsets[trees])
        leaf_values = np.zeros((len(leaf_counts), MAX_LEAF_COUNT))
        hashes = (bits * DE_BRUIJN_MULTIPLIER % 2**32) >> 27
        leaf_values[trees, hashes] = parse_tree_field(text, "leaf_value", float)
        children = np.column_stack(
            [parse_tree_field(text, name, int) for name in ("left_child", "right_child")]
        )
        masks = np.where(children < 0, 1 << np.maximum(0, ~children), 0)
        split_trees = get_segment_ids(split_offsets)
        ranks = np.arange(len(children)) - split_offsets[split_trees]
        for rank in range(leaf_counts.max() - 2, 0, -1):  # A child follows its parent.
            parents, sides = np.nonzero(children == rank)
            masks[parents, sides] = masks[parents - ranks[parents] + rank].sum(1)
        thresholds = parse_tree_field(text, "threshold", float)
        kinds = parse_tree_field(text, "decision_type", int)
        # Bit 3 marks a split that saw NaN, and bit 1 its side. Any other split takes NaN for 0.
        is_missing_left = np.where(kinds & 8, kinds & 2 > 0, thresholds >= 0)
        width = int(parse_tree_field(texts[0], "num_tree_per_iteration", int)[0])
        tree_counts = [own.count("\nTree=") for own in texts]
        outputs = (
            width * np.arange(len(texts)).repeat(tree_counts) + np.arange(len(leaf_counts)) % width
        )
        features = parse_tree_field(text, "split_feature", int)
        remaining = ~masks[:, ::-1].astype(np.uint32)
        return cls(
            split_offsets, features, thresholds, is_missing_left, remaining, leaf_values, outputs
        )

    def predict_raw_scores(self, features: Array, n_jobs: int | None) -> Array:
        """Return (samples, columns)."""
        features, thresholds = np.ascontiguousarray(features), self.thresholds
        if features.dtype == np.float32:  # Rounding down keeps the result of every comparison.
            with np.errstate(over="ignore"):
                rounded = thresholds.astype(np.float32)
                thresholds = np.where(rounded > thresholds, np.nextafter(rounded, -np.inf), rounded)
        scores = np.zeros((len(features), self.outputs.max() + 1))

        def predict_rows(start: int) -> None:
            rows = slice(start, start + SAMPLES_PER_TASK)
            _add_leaf_values(features[rows], scores[rows], *self._replace(thresholds=thresholds))

        list(map_in_threads(predict_rows, range(0, len(features), SAMPLES_PER_TASK), n_jobs))
        return scores


@jit_kernel
def _add_leaf_values(
    samples: Array,
    scores: Array,
    split_offsets: Array,
    features: Array,
    thresholds: Array,
    is_missing_left: Array,
    leaf_masks: Array,
    leaf_values: Array,
    outputs: Array,
) -> None:
    columns = np.empty((samples.shape[1], min(len(samples), SAMPLES_PER_BLOCK)), samples.dtype)
    leaves = np.empty(SAMPLES_PER_BLOCK, np.uint32)
    for start in range(0, len(samples), SAMPLES_PER_BLOCK):
        count = min(SAMPLES_PER_BLOCK, len(samples) - start)
        for feature in range(len(columns)):
            for row in range(count):
                columns[feature, row] = samples[start + row, feature]
        for tree in range(len(outputs)):
            first, stop = split_offsets[tree], split_offsets[tree + 1]
            all_leaves = np.uint32((2 << (stop - first)) - 1)
            for row in range(count):
                leaves[row] = all_leaves
            for split in range(first, stop):
                values, threshold = columns[features[split]], thresholds[split]
                left, right = leaf_masks[split, 0], leaf_masks[split, 1]
                if is_missing_left[split]:
                    for row in range(count):
                        leaves[row] &= right if values[row] > threshold else left
                else:
                    for row in range(count):
                        leaves[row] &= left if values[row] <= threshold else right
            for row in range(count):
                index = (np.int64(leaves[row]) * DE_BRUIJN_MULTIPLIER & 0xFFFFFFFF) >> 27
                scores[start + row, outputs[tree]] += leaf_values[tree, index]
