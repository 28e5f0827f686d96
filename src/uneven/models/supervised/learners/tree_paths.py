"""Saabas's attribution of trees: each split's feature gets the change in the expected value."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from uneven.core.types import Array
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.models.supervised.learners.forest import Forest, parse_tree_field


class TreePaths(NamedTuple):
    """A leaf's terms sum to its value less its root's. Leaves are numbered over all trees."""

    forest: Forest
    root_values: Array  # (trees,): the mean leaf value of the training samples
    leaf_offsets: Array  # (trees + 1,)
    leaf_terms: csr_array  # (leaves, features)

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse a model in LightGBM's text format."""
        parse_field = partial(parse_tree_field, text)
        leaf_offsets = compute_offsets(leaf_counts := parse_field("num_leaves", int))
        split_offsets = compute_offsets(leaf_counts - 1)
        leaf_count, split_count = leaf_offsets[-1], split_offsets[-1]
        # The nodes are all leaves, followed by all splits. A negative child is a leaf.
        parents, trees = np.full(leaf_count + split_count, -1), get_segment_ids(split_offsets)
        for name in ("left_child", "right_child"):
            children = parse_field(name, int)
            nodes = np.where(
                children < 0,
                leaf_offsets[trees] + ~children,
                leaf_count + split_offsets[trees] + children,
            )
            parents[nodes] = leaf_count + np.arange(split_count)
        leaves, nodes = _list_ancestors(parents, leaf_count)
        sizes = parse_field("leaf_count", float, "1").clip(min=1)[leaves]
        values = np.bincount(nodes, sizes * parse_field("leaf_value", float)[leaves])
        values /= np.bincount(nodes, sizes)
        roots = np.where(leaf_counts > 1, leaf_count + split_offsets[:-1], leaf_offsets[:-1])
        leaves, nodes = leaves[parents[nodes] >= 0], nodes[parents[nodes] >= 0]
        features = parse_field("split_feature", np.int32)[parents[nodes] - leaf_count]
        terms = csr_array(
            (values[nodes] - values[parents[nodes]], (leaves.astype(np.int32), features)),
            (leaf_count, parse_field("max_feature_idx", int)[0] + 1),
        )
        return cls(Forest.from_texts([text]), values[roots], leaf_offsets, terms)

    def sum_terms(self, features: Array, tree_weights: Array, n_jobs: int | None) -> Array:
        """Return the terms of `features`, summed with the (samples, trees) `tree_weights`."""
        leaves = self.forest.predict_leaves(features, n_jobs)
        columns = (leaves + self.leaf_offsets[:-1]).astype(np.int32).ravel()
        row_offsets = np.arange(len(leaves) + 1, dtype=np.int32) * leaves.shape[1]
        shape = len(leaves), self.leaf_offsets[-1]
        selection = csr_array((tree_weights.ravel(), columns, row_offsets), shape)
        terms: Array = (selection @ self.leaf_terms).toarray()
        return terms


def _list_ancestors(parents: Array, leaf_count: int) -> tuple[Array, Array]:
    """Return the (leaf, node) pairs in which the node is the leaf or one of its ancestors."""
    leaves = nodes = np.arange(leaf_count)
    levels = []
    while len(leaves):
        levels.append((leaves, nodes))
        has_parent = parents[nodes] >= 0
        leaves, nodes = leaves[has_parent], parents[nodes[has_parent]]
    leaves, nodes = np.hstack(levels)
    return leaves, nodes
