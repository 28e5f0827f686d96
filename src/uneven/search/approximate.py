"""Approximate vector search: FAISS proposes candidates, which are re-ranked exactly."""

from typing import cast

import numpy as np
lazy import faiss

from uneven.core.parallel import is_openmp_single_threaded
from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.kernels.heaps import NeighborHeaps
from uneven.search.exact import NeighborFilter, find_nearest_candidates, find_nearest_vectors
from uneven.search.projection import PCAProjection

MAX_TRAINING_VECTORS, TARGET_RECALL = 50_000, 0.97
TUNING_QUERY_COUNT, TUNING_NEIGHBOR_COUNT = 300, 10
MAX_PCA_COMPONENTS = 256
COORDINATE_CLIP_LIMIT = 10.0  # in units of PCAProjection.max_abs_value
ADDED_VECTORS_PER_CHUNK, CANDIDATES_PER_CHUNK = 100_000, 2_000_000
MAX_EXCLUDED_FRACTION = 0.1  # of a query's candidates; above it, the query is searched exactly


def _limit_faiss_threads() -> None:
    """Apply OpenMP's thread limit. It is thread-local, so every entry point must call this."""
    if is_openmp_single_threaded():
        faiss.omp_set_num_threads(1)


class IVFIndex:
    """An inverted file index over product-quantised PCA projections.

    `nprobe` and the oversampling factor are tuned on stored vectors to reach TARGET_RECALL.
    """

    def __init__(self, stored: Array, projection: PCAProjection) -> None:
        _limit_faiss_threads()
        rng, self.projection = np.random.default_rng(0), projection
        # A random rotation equalises the variance across the subquantisers.
        n_axes = min(MAX_PCA_COMPONENTS, projection.projected_vectors.shape[1])
        n_dimensions = -(-n_axes // 4) * 4
        self.rotation = (
            np.linalg.qr(rng.normal(size=(n_dimensions, n_dimensions))).Q[:n_axes]
            / projection.max_abs_value
        )
        sample = projection.projected_vectors[
            rng.choice(len(stored), min(len(stored), MAX_TRAINING_VECTORS), False)
        ]
        n_lists = min(int(len(stored) ** 0.5), len(sample) // 40)
        description = f"IVF{n_lists},PQ{n_dimensions}x4fsr"
        self.faiss_index = cast(faiss.IndexIVF, faiss.index_factory(n_dimensions, description))
        self.faiss_index.train(self._rotate_vectors(sample))
        for start in range(0, len(stored), ADDED_VECTORS_PER_CHUNK):
            self.faiss_index.add(
                self._rotate_vectors(
                    projection.projected_vectors[start : start + ADDED_VECTORS_PER_CHUNK]
                )
            )
        self._tune_search_parameters(
            stored, rng.choice(len(stored), TUNING_QUERY_COUNT, False), n_lists
        )

    def find_nearest(
        self, queries: Array, stored: Array, n_neighbors: int, neighbor_filter: NeighborFilter
    ) -> tuple[Array, Array]:
        _limit_faiss_threads()
        n_candidates = self.oversampling_factor * max(n_neighbors, TUNING_NEIGHBOR_COUNT)
        distances, indices = NeighborHeaps.create_empty(
            len(queries), n_neighbors, len(stored), float
        )
        needs_exact = np.empty(len(queries), bool)
        for chunk in split_into_chunks(np.full(len(queries), n_candidates), CANDIDATES_PER_CHUNK):
            candidates = self.faiss_index.search(
                self._rotate_vectors(self.projection.transform(queries[chunk])), n_candidates
            )[1]
            chunk_filter = neighbor_filter._replace(
                query_groups=neighbor_filter.query_groups[chunk]
            )
            distances[chunk], indices[chunk] = find_nearest_candidates(
                queries[chunk], stored, n_neighbors, chunk_filter, candidates
            )
            # Excluded series, such as the query's own group, can displace eligible candidates.
            is_same_group = (
                neighbor_filter.stored_groups[candidates] == chunk_filter.query_groups[:, None]
            )
            is_excluded = is_same_group | ~neighbor_filter.is_eligible[candidates]
            needs_exact[chunk] = (is_excluded & (candidates >= 0)).mean(1) > MAX_EXCLUDED_FRACTION
        needs_exact |= indices[:, -1] == len(stored)
        if needs_exact.any():
            exact_filter = neighbor_filter._replace(
                query_groups=neighbor_filter.query_groups[needs_exact]
            )
            distances[needs_exact], indices[needs_exact] = find_nearest_vectors(
                queries[needs_exact], stored, n_neighbors, exact_filter, self.projection
            )
        return distances, indices

    def _rotate_vectors(self, projected: Array) -> Array:
        # Clip outliers, which would reduce the quantiser's resolution for all vectors.
        rotated: Array = np.nan_to_num(projected[:, : len(self.rotation)]) @ self.rotation
        return rotated.clip(-COORDINATE_CLIP_LIMIT, COORDINATE_CLIP_LIMIT).astype(np.float32)

    def _tune_search_parameters(self, stored: Array, query_indices: Array, n_lists: int) -> None:
        neighbor_filter = NeighborFilter(
            query_indices, np.arange(len(stored)), np.ones(len(stored), bool)
        )
        kth_distances = find_nearest_vectors(
            stored[query_indices], stored, TUNING_NEIGHBOR_COUNT, neighbor_filter, self.projection
        )[0][:, -1:]

        def measure_recall(n_probes: int, oversampling: int) -> float:
            self.faiss_index.nprobe, self.oversampling_factor = n_probes, oversampling
            distances = self.find_nearest(
                stored[query_indices], stored, TUNING_NEIGHBOR_COUNT, neighbor_filter
            )[0]
            return float(np.mean(distances <= kth_distances))

        n_probes, oversampling = 4, 4
        while (
            measure_recall(n_probes, oversampling) < TARGET_RECALL
            and n_probes < n_lists
            and oversampling < 1000
        ):
            options = (n_probes * 3 // 2, oversampling), (n_probes, oversampling * 3 // 2)
            n_probes, oversampling = max(options, key=lambda option: measure_recall(*option))
