"""Approximate search under a non-Euclidean distance: shortlist by embedding, then re-rank."""

from dataclasses import replace

import numpy as np

from uneven.core.parallel import map_in_threads
from uneven.core.types import Array
from uneven.data.series import SeriesSet
from uneven.distances.base import Distance, SeriesRepresentation
from uneven.distances.expected_alignment.distance import ExpectedAlignment
from uneven.preprocessing.scaling import compute_robust_scale

EMBEDDER_SAMPLE_SERIES = 2_000
COMPRESSION_SCALE_FACTOR = 10.0  # in units of the robust scale


class ShortlistEmbedder:
    """Embeds series so that Euclidean distance approximates the ranking under `distance`."""

    def __init__(self, distance: Distance, stored: SeriesRepresentation) -> None:
        self.compression_scale = np.inf
        if not isinstance(stored, SeriesSet):
            return
        sample = stored[:: -(-len(stored) // EMBEDDER_SAMPLE_SERIES)]
        if isinstance(inner := getattr(distance, "inner_", distance), ExpectedAlignment):
            self.alignment = inner
            if inner.cost != "squared":
                self.compression_scale = COMPRESSION_SCALE_FACTOR * compute_robust_scale(
                    self._center_values(sample)
                )
        else:
            # Short paths tolerate time shifts, as warping distances do.
            min_length = max(1, int(np.median(sample.lengths) ** 0.5))
            self.alignment = ExpectedAlignment((min_length, 2 * min_length), clock="index")
            self.alignment._fit_parameters(sample, None)

    def __call__(self, representation: SeriesRepresentation, n_jobs: int | None) -> Array:
        if not isinstance(representation, SeriesSet):
            return representation.reshape(len(representation), -1)
        if self.compression_scale < np.inf:
            # Compress outliers, which a squared cost would weight more than the distance does.
            centered = self._center_values(representation)
            shift = (
                self.compression_scale * np.arcsinh(centered / self.compression_scale) - centered
            )
            representation = replace(representation, values=representation.values + shift)
        vectors: Array = self.alignment.compute_vectors(representation, np.float32, n_jobs)
        return vectors

    def _center_values(self, data: SeriesSet) -> Array:
        centered: Array = data.values - self.alignment.interpolator_.centers[data.value_channels]
        return centered


def rerank_candidates(
    distance: Distance,
    queries: SeriesRepresentation,
    stored: SeriesRepresentation,
    candidates: Array,
    n_neighbors: int,
    n_jobs: int | None,
) -> tuple[Array, Array]:
    """Return the (distances, indices) of the `n_neighbors` nearest of each query's `candidates`."""
    candidates = np.sort(candidates)

    def compute_row(index: int) -> Array:
        query_block, candidate_block = (
            distance.prepare_block(series, np.float32)
            for series in (queries[index : index + 1], stored[candidates[index]])
        )
        row: Array = query_block.compute_distances(candidate_block)[0]
        return row

    raw_distances = np.array(
        list(map_in_threads(compute_row, range(len(candidates)), n_jobs)), np.float32
    )
    order = np.argsort(raw_distances, kind="stable")[:, :n_neighbors]
    distances = distance.finalize_distances(np.take_along_axis(raw_distances, order, 1))
    return distances, np.take_along_axis(candidates, order, 1)
