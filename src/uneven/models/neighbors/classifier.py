"""Classification by the vote of the nearest training series."""

from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
lazy import polars as pl

from uneven.core.exceptions import check_integer, format_items
from uneven.core.notices import deduplicate_warnings, emit_warning
from uneven.core.types import Array, Labels
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import UNLABELLED
from uneven.data.schema import Schema
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import Distance, resolve_distance
from uneven.distances.expected_alignment.distance import ExpectedAlignment
from uneven.distances.pairwise import pairwise
from uneven.models.base import SeriesClassifier, fill_empty_series
from uneven.models.batching import run_in_batches
from uneven.models.neighbors.scaled_distance import ScaledDistance
from uneven.models.training_record import TrainingIds
from uneven.search.index import Index
lazy from uneven.models.neighbors.explanation import explain_distance


def compute_vote_fractions(
    neighbor_classes: Array, n_classes: int, vote_weights: Array | None = None
) -> Array:
    """Return (queries, classes) vote fractions from (queries, neighbours) indices and weights.

    A tie is broken in favour of the class with the nearest neighbour.
    """
    votes = np.zeros((len(neighbor_classes), n_classes))
    for rank, classes in enumerate(neighbor_classes.T):
        weights = 1 if vote_weights is None else vote_weights[:, rank]
        votes[np.arange(len(votes)), classes] += weights * (1 + 1e-9 / 2.0 ** min(rank, 60))
    fractions: Array = votes / votes.sum(axis=1, keepdims=True)
    return fractions


class NeighborModel(SeriesClassifier):
    """The base class of nearest-neighbour classifiers. Subclasses implement `_fit_distance`."""

    distance: Distance | str | None
    n_jobs: int | None
    training_weights_: Array | None = None  # of the votes, if they differ

    def _fit_distance(
        self, data: SeriesSet, classes: Array, weights: Array | None
    ) -> tuple[ScaledDistance, int]:
        """Return the fitted distance and the number of neighbours that vote.

        `data` has no empty series. `classes` is `UNLABELLED` for a series without a label.
        """
        raise NotImplementedError

    @deduplicate_warnings()
    def fit(
        self, X: SeriesLike, y: Labels | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the distance and index the training series.

        Parameters
        ----------
        X : SeriesSet or array-like
            The training series.
        y : array-like of shape (n_series,)
            The class labels. None or NaN marks an unlabelled series.
        sample_weight : array-like of shape (n_series,), default=None
            The relative weight of each series' vote, and its frequency in training a metric. One
            of weight 0 counts as unlabelled.

        Returns
        -------
        self
        """
        self._clear_fitted_state()
        data = convert_to_series_set(X)
        class_indices, weights = self._fit_weighted_classes(data, y, sample_weight)
        rows = data.counts > 0
        distance, n_neighbors = self._fit_distance(
            data[rows], class_indices[rows], None if weights is None else weights[rows]
        )
        self.training_class_indices_ = class_indices
        if weights is not None:
            self.training_weights_ = weights
        self.index_ = Index(distance, self.n_jobs).append_series(data)
        self._record_training_inputs(self.schema_.conform_series(data))
        self.n_neighbors_ = min(n_neighbors, int((class_indices != UNLABELLED).sum()))
        return self

    @property
    def distance_(self) -> ScaledDistance:
        """The fitted distance, scaling included, for `pairwise`, `nearest` and `Index`."""
        return cast(ScaledDistance, self.index_.distance_)

    @property
    def schema_(self) -> Schema:
        return self.index_.distance_.schema_

    @property
    def ids_(self) -> Array:
        """The ids of the training series, which the indices from `kneighbors` refer to."""
        return self.index_.ids_

    @property
    def groups_(self) -> Array:
        return self.index_.groups_

    @property
    def training_record_(self) -> TrainingIds:
        return TrainingIds(self.ids_, self.groups_)

    @deduplicate_warnings()
    def kneighbors(
        self,
        X: SeriesLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        exclude_own_group: bool = False,
    ) -> tuple[Array, Array] | Array:
        """Find the nearest labelled training series of each query, nearest first.

        Parameters
        ----------
        X : SeriesSet, array-like or None, default=None
            The queries. None queries each training series against the others.
        n_neighbors : int or None, default=None
            The number of neighbours. None uses `n_neighbors_`.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.
        exclude_own_group : bool, default=False
            Whether to exclude the series of the query's group or, without a group, of its id.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance` is True.
        indices : ndarray of shape (n_queries, n_neighbors)
            Indices into the training series and `ids_`.
        """
        self._check_fitted()
        result = self.index_.search_indices(
            None if X is None else self._check_shifts(X),
            self.n_neighbors_ if n_neighbors is None else n_neighbors,
            exclude_own_group,
            eligible=self.training_class_indices_ != UNLABELLED,
        )
        return result if return_distance else result[1]

    @run_in_batches
    def predict_proba(self, X: SeriesLike) -> Array:
        """Return the fraction of each series' neighbours in each class.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to classify. A series without observations gets the class prior.

        Returns
        -------
        ndarray of shape (n_series, n_classes)
            The columns are in the order of `classes_`.
        """
        data = convert_to_series_set(X)
        indices, weights = self.kneighbors(data)[1], self.training_weights_
        fractions = compute_vote_fractions(
            self.training_class_indices_[indices],
            len(self.classes_),
            None if weights is None else weights[indices],
        )
        return fill_empty_series(fractions, data, self.class_prior_)

    @deduplicate_warnings()
    def pairwise(self, X: SeriesLike, Y: SeriesLike | None = None) -> Array:
        """Return the fitted distance from each series of `X` to each series of `Y`.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series of the rows.
        Y : SeriesSet, array-like or None, default=None
            The series of the columns. None uses `X`.

        Returns
        -------
        ndarray of shape (len(X), len(Y))
        """
        collections = (
            self._check_shifts(collection)
            for collection in ([X] if Y is None or Y is X else [X, Y])
        )
        return pairwise(*collections, distance=self.distance_, n_jobs=self.n_jobs)

    def explain(self, x: SeriesLike, y: SeriesLike, n_periods: int = 6) -> pl.DataFrame:
        """Attribute the similarity of two series to channels, periods and static features.

        Parameters
        ----------
        x, y : SeriesSet or array-like
            One series each.
        n_periods : int, default=6
            The number of equal periods that the time range is divided into, at most 100.

        Returns
        -------
        polars.DataFrame
            The columns channel, start, end and closeness, sorted by descending closeness.
            Closeness is the increase in distance when one series' values in that channel and
            period are replaced by the channel's median, averaged over the two series. A static
            feature has null start and end.
        """
        self._check_fitted()
        return explain_distance(self.distance_, x, y, n_periods, self.n_jobs)

    def set_params(self, **parameters: Any) -> Self:
        if any(name.startswith("distance__") for name in parameters):
            # Nested parameters require an instance, so resolve a name or None first.
            distance = parameters.get("distance", self.distance)
            parameters["distance"] = (
                ExpectedAlignment(cost="squared")
                if distance is None
                else resolve_distance(distance)
            )
        super().set_params(**parameters)
        if hasattr(self, "index_"):
            self.index_.n_jobs = self.n_jobs
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_neighbors_")


class NeighborsClassifier(NeighborModel):
    """k-nearest-neighbour classifier with a fixed distance on robustly scaled channels.

    Parameters
    ----------
    distance : Distance or str, default="expected-alignment"
        A distance or its name. A copy is fitted on the scaled series.
    n_neighbors : int, default=5
        The number of neighbours that vote.
    n_jobs : int or None, default=-1
        The number of threads. -1 uses every core.

    Examples
    --------
    >>> X = uneven.read(uneven.synthetic_ward(200), label="outcome")
    >>> model = uneven.NeighborsClassifier("dtw").fit(X, X.labels)
    >>> model.predict_proba(X[:3]).shape
    (3, 3)
    """

    distance: Distance | str

    def __init__(
        self,
        distance: Distance | str = "expected-alignment",
        n_neighbors: int = 5,
        n_jobs: int | None = -1,
    ) -> None:
        self.distance = distance
        self.n_neighbors = n_neighbors
        self.n_jobs = n_jobs

    def _fit_distance(
        self, data: SeriesSet, classes: Array, weights: Array | None
    ) -> tuple[ScaledDistance, int]:
        check_integer("n_neighbors", self.n_neighbors)
        if data.static_features:
            emit_warning(
                "NeighborsClassifier does not use the static features "
                f"{format_items(data.static_features)}. MetricLearner can use them."
            )
        labels = [None if code == UNLABELLED else str(code) for code in classes]
        return ScaledDistance(self.distance).fit(data, labels), self.n_neighbors
