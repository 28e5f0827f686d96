"""`Index`: nearest-neighbour search over stored series."""

import copy
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Self, cast

import numpy as np

from uneven.core.exceptions import InputError, check_integer, format_items
from uneven.core.persistence.archive import Saveable
from uneven.core.types import Array
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import (
    SINGLETON_GROUP_PREFIX,
    concatenate_preserving_types,
    convert_to_strings,
    get_group_names,
)
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import Distance, SeriesRepresentation
from uneven.distances.engine.tiles import BlockCollection
from uneven.distances.pairwise import check_neighbor_count, find_nearest_in_blocks
from uneven.search.approximate import IVFIndex
from uneven.search.exact import NeighborFilter, find_nearest_vectors
from uneven.search.first_batch import check_batch_compatibility
from uneven.search.projection import PCAProjection
from uneven.search.protocols import HasDistance, resolve_distance_or_model
from uneven.search.shortlists import ShortlistEmbedder, rerank_candidates
from uneven.search.storage import extend_representation

MIN_VECTORS_FOR_PROJECTION = 50_000  # Fewer vectors are searched exactly, without PCA.
_CACHE_LOCK = threading.RLock()  # Concurrent searches compute each cache entry once.


class Index(Saveable):
    """An index for nearest-neighbour search, with memory use bounded by the stored series.

    Parameters
    ----------
    distance : Distance, str or fitted model, default="expected-alignment"
        A distance, its name, or a model that has a `distance_`. The first `add` copies it, and
        fits the copy if it is unfitted. It does not change afterwards.
    n_jobs : int or None, default=-1
        The number of threads; -1 uses every core.

    Attributes
    ----------
    distance_ : Distance
        The fitted distance.
    ids_ : ndarray of shape (n_series,)
        The ids of the stored series.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 30, 2))
    >>> distances, ids = Index("dtw").add(X).search(X[:4], n_neighbors=3)
    >>> ids.shape
    (4, 3)
    """

    distance_: Distance
    representation_: SeriesRepresentation
    ids_: Array
    groups_: Array
    # The median series length of the first batch, if the distance was fitted on that batch.
    first_batch_length_: float | None = None
    _owns_spare_capacity = False  # whether rows after representation_ in its buffer are writable

    def __init__(
        self, distance: Distance | str | HasDistance = "expected-alignment", n_jobs: int | None = -1
    ) -> None:
        self.distance: Distance | str | HasDistance | None = distance
        self.n_jobs = n_jobs
        self._stored_ids: set[str] | None = None
        self._cache: dict[str, object] = {}  # derived from the stored series on first use

    def __len__(self) -> int:
        return len(getattr(self, "ids_", ()))

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_cache": {}, "_owns_spare_capacity": False, "_stored_ids": None}

    def add(self, X: SeriesLike) -> Self:
        """Add series to the index.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series. Their ids must not be in the index yet. Series without ids are numbered
            consecutively after those already stored.

        Returns
        -------
        self : Index
        """
        data = convert_to_series_set(X)
        if data.has_ids:
            self._check_unique_ids(data.ids)
        if len(self) and self.first_batch_length_ is not None:
            check_batch_compatibility(self.distance_, self.first_batch_length_, data)
        return self.append_series(
            data if isinstance(X, SeriesSet) else replace(data, ids=data.ids + len(self))
        )

    def append_series(self, data: SeriesSet) -> Self:
        """Add series without the checks of `add`, since a model's training set may repeat an id."""
        ids = data.ids
        stored_ids = self.ids_.tolist() if len(self) and not data.has_ids else []
        # Subsets of one SeriesSet keep their default ids, unless these collide with stored ids.
        if stored_ids and not set(ids.tolist()).isdisjoint(stored_ids):
            max_id = max(
                series_id for series_id in stored_ids if isinstance(series_id, int | float)
            )
            ids = np.arange(len(data)) + int(max_id) + 1
        distance = self.distance_ if len(self) else self._make_fitted_distance(data)
        representation = extend_representation(
            getattr(self, "representation_", None),
            self._owns_spare_capacity,
            distance,
            data,
            self.n_jobs,
        )
        groups, self._owns_spare_capacity = get_group_names(data.groups, ids), True
        if self._stored_ids is not None:
            self._stored_ids.update(convert_to_strings(ids).tolist())
        if len(self):
            ids, groups = (
                concatenate_preserving_types([self.ids_, ids]),
                np.concatenate([self.groups_, groups]),
            )
        # Dropping the model keeps its training series out of a saved index.
        self.distance, self.distance_ = None, distance
        self.representation_, self.ids_, self.groups_, self._cache = representation, ids, groups, {}
        return self

    def search(
        self,
        queries: SeriesLike,
        n_neighbors: int = 1,
        exact: bool = True,
        *,
        exclude_own_group: bool = False,
        shortlist: int = 50,
    ) -> tuple[Array, Array]:
        """Find each query's nearest stored series.

        Parameters
        ----------
        queries : SeriesSet or array-like
            The query series.
        n_neighbors : int, default=1
            The number of neighbours per query.
        exact : bool, default=True
            If False, some true neighbours may be missed: Legendre vectors are searched, with
            FAISS if it is installed. If the distance is not the Euclidean distance between
            those vectors, it then re-ranks the candidates.
        exclude_own_group : bool, default=False
            Exclude the series of the query's group or, if it has no group, those with its id.
        shortlist : int, default=50
            The number of candidates to re-rank if `exact` is False. At least `2 * n_neighbors`
            are used.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances, ascending in each row.
        ids : ndarray of shape (n_queries, n_neighbors)
            The ids of the neighbours.
        """
        check_integer("shortlist", shortlist)
        distances, indices = self.search_indices(
            convert_to_series_set(queries),
            n_neighbors,
            exclude_own_group,
            shortlist=None if exact else shortlist,
        )
        return distances, self.ids_[indices]

    def search_indices(
        self,
        queries: SeriesSet | None,
        n_neighbors: int,
        exclude_own_group: bool = False,
        eligible: Array | None = None,
        shortlist: int | None = None,
    ) -> tuple[Array, Array]:
        """Return (distances, indices) like `search`, among the series where `eligible` is True.

        If `queries` is None, each stored series is a query, and is not its own neighbour.
        """
        self._check_fitted()
        eligible = np.ones(len(self), bool) if eligible is None else eligible
        check_neighbor_count(
            n_neighbors, len(self if queries is None else queries), int(eligible.sum())
        )
        neighbor_filter = NeighborFilter(
            *self._compute_group_codes(queries, exclude_own_group), eligible
        )
        group_sizes = np.bincount(
            neighbor_filter.stored_groups[eligible],
            minlength=neighbor_filter.query_groups.max() + 1,
        )
        if (
            min_candidates := int(eligible.sum() - group_sizes[neighbor_filter.query_groups].max())
        ) < n_neighbors:
            raise InputError(
                f"`n_neighbors=` is {n_neighbors}; expected at most {min_candidates}, the "
                "number of stored series left for a query after excluding itself or its group."
            )
        distance, stored = self.distance_, self.representation_
        query_representation = (
            stored
            if queries is None
            else distance.compute_representation(
                distance.validate_input(queries), np.float32, self.n_jobs
            )
        )
        if distance.is_embedded:
            vectors = cast(tuple[Array, Array], (query_representation, stored))
            distances, indices = self._search_vectors(
                *vectors, n_neighbors, neighbor_filter, shortlist is None
            )
            return distances.astype(np.float32), indices
        if shortlist is not None and len(self) > 2 * shortlist:
            embedder = self._get_cached("embedder", lambda: ShortlistEmbedder(distance, stored))
            vectors = (
                embedder(query_representation, self.n_jobs),
                self._get_cached("vectors", lambda: embedder(stored, self.n_jobs)),
            )
            candidates = self._search_vectors(
                *vectors,
                min(min_candidates, max(shortlist, 2 * n_neighbors)),
                neighbor_filter,
                False,
            )[1]
            return rerank_candidates(
                distance, query_representation, stored, candidates, n_neighbors, self.n_jobs
            )

        def compute_excluded_mask(rows: Array, columns: Array) -> Array:
            is_same_group: Array = (
                neighbor_filter.query_groups[rows, None] == neighbor_filter.stored_groups[columns]
            )
            return is_same_group | ~eligible[columns]

        stored_blocks = self._get_cached(
            f"blocks on {self.n_jobs}", lambda: self._build_block_collection(stored)
        )
        query_blocks = (
            stored_blocks if queries is None else self._build_block_collection(query_representation)
        )
        return find_nearest_in_blocks(
            query_blocks,
            stored_blocks,
            n_neighbors,
            None if min_candidates == len(self) else compute_excluded_mask,
        )

    def _search_vectors(
        self,
        queries: Array,
        stored: Array,
        n_neighbors: int,
        neighbor_filter: NeighborFilter,
        is_exact: bool,
    ) -> tuple[Array, Array]:
        if len(stored) < MIN_VECTORS_FOR_PROJECTION:
            return find_nearest_vectors(queries, stored, n_neighbors, neighbor_filter)
        projection = self._get_cached("projection", lambda: PCAProjection(stored))
        if is_exact or find_spec("faiss") is None:
            return find_nearest_vectors(queries, stored, n_neighbors, neighbor_filter, projection)
        return self._get_cached("lists", lambda: IVFIndex(stored, projection)).find_nearest(
            queries, stored, n_neighbors, neighbor_filter
        )

    def _get_cached[T](self, key: str, compute_value: Callable[[], T]) -> T:
        if key not in (cache := self._cache):
            with _CACHE_LOCK:
                cache[key] = cache[key] if key in cache else compute_value()
        return cast(T, cache[key])

    def _compute_group_codes(
        self, queries: SeriesSet | None, exclude_own_group: bool
    ) -> tuple[Array, Array]:
        """Return the group codes of the queries and the stored series. Equal codes never match."""
        if not exclude_own_group:
            codes = np.arange(len(self))
            return (codes, codes) if queries is None else (np.zeros(len(queries), int), codes + 1)
        names, codes = self._get_cached(
            "groups", lambda: np.unique(self.groups_, return_inverse=True)
        )
        if queries is None:
            return codes, codes
        self._check_query_groups(queries)
        query_names = get_group_names(queries.groups, queries.ids)
        matches = names.searchsorted(query_names).clip(max=len(names) - 1)
        return np.where(names[matches] == query_names, matches, len(names)), codes

    def _check_query_groups(self, queries: SeriesSet) -> None:
        if (
            queries.groups is None
            and not np.char.startswith(self.groups_, SINGLETON_GROUP_PREFIX).all()
        ):
            raise InputError(
                "The stored series have groups, but the queries have none. Read the queries with "
                "the same `group=`."
            )
        if queries.groups is None and not queries.has_ids:
            raise InputError(
                "`exclude_own_group=` needs queries with groups or ids, but these have neither. "
                "Add either one, or request one more neighbour and discard the first."
            )

    def _check_unique_ids(self, ids: Array) -> None:
        # The set is cached, so that many small additions take linear total time.
        if self._stored_ids is None:
            self._stored_ids = set(convert_to_strings(self.ids_).tolist()) if len(self) else set()
        counts = Counter(convert_to_strings(ids).tolist())
        if duplicates := [key for key in counts if counts[key] > 1 or key in self._stored_ids]:
            raise InputError(
                f"The ids {format_items(duplicates)} are repeated in X or already in this index; "
                "expected unique ids. Remove those series, or change their ids."
            )

    def _build_block_collection(self, representation: SeriesRepresentation) -> BlockCollection:
        return BlockCollection(self.distance_, representation, np.float32, self.n_jobs)

    def _make_fitted_distance(self, data: SeriesSet) -> Distance:
        distance = resolve_distance_or_model(self.distance)
        if distance.is_fitted:
            return copy.deepcopy(distance)
        distance = distance.clone_unfitted().fit(data, data.labels)
        self.first_batch_length_ = float(np.median(data.lengths))
        return distance

    def _check_fitted(self) -> None:
        if not len(self):
            raise InputError("This Index is empty. Call add(X) before searching.")
