"""Joint imputation of a categorical channel's indicators, so that they remain one-hot."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uneven.core.types import Array
from uneven.data.query_points import QueryPoints
from uneven.models.imputation.distribution import PredictiveDistribution


class OneHotGroups(NamedTuple):
    """Query points, extended with all indicators of each requested categorical channel."""

    query_points: QueryPoints
    requested_indices: Array | slice  # the indices of the requested points in `query_points`
    group_indices: list[Array]  # per categorical channel, indices of shape (steps, categories)

    @classmethod
    def from_query_points(
        cls, points: QueryPoints, distribution: PredictiveDistribution
    ) -> OneHotGroups:
        data = replace(distribution.data, roles=distribution.preprocessor.schema.roles)
        indicator_groups = [
            names for names in data.categorical.values() if set(names) <= set(data.channels)
        ]
        if not indicator_groups:
            return cls(points, slice(None), [])
        parts: list[QueryPoints] = []
        group_indices: list[Array] = []
        requested_indices = np.full(len(points.series), -1)
        for names in indicator_groups:
            channels = np.flatnonzero(np.isin(data.channels, names))
            group_points = points.select_points(is_in_group := np.isin(points.channels, channels))
            # Complex numbers sort by their real part, and then by the imaginary one.
            steps, step_indices = np.unique(
                group_points.series + 1j * group_points.times, return_inverse=True
            )
            offset = sum(indices.size for indices in group_indices)
            parts.append(QueryPoints.from_steps(steps.real.astype(int), steps.imag, channels))
            group_indices.append(
                offset + np.arange(len(steps) * len(channels)).reshape(-1, len(channels))
            )
            requested_indices[is_in_group] = group_indices[-1][
                step_indices, channels.searchsorted(group_points.channels)
            ]
        parts.append(points.select_points(is_ungrouped := requested_indices < 0))
        requested_indices[is_ungrouped] = sum(
            indices.size for indices in group_indices
        ) + np.arange(is_ungrouped.sum())
        return cls(
            QueryPoints(*map(np.concatenate, zip(*parts, strict=True))),
            requested_indices,
            group_indices,
        )

    def normalize_probabilities(self, estimates: Array) -> Array:
        """Normalise each group of (value, lower, upper) in place; return the requested points."""
        for indices in self.group_indices:
            probabilities = estimates[0, indices].clip(min=1e-9)
            estimates[0, indices] = probabilities = probabilities / probabilities.sum(
                1, keepdims=True
            )
            estimates[1, indices] = np.minimum(estimates[1, indices], probabilities)
            estimates[2, indices] = np.maximum(estimates[2, indices], probabilities)
        return estimates[:, self.requested_indices]

    def convert_to_one_hot(self, samples: Array) -> Array:
        """Make each group of `samples` one-hot by argmax, in place; return the requested points."""
        for indices in self.group_indices:
            samples[:, indices] = np.eye(indices.shape[1])[samples[:, indices].argmax(2)]
        return samples[:, self.requested_indices]
