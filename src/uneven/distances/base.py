"""The `Distance` base class, and the interface between a distance and the tiled engine."""

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self, cast

import numpy as np
from numpy.typing import DTypeLike
lazy import torch

from uneven.core import registry
from uneven.core.exceptions import InputError, format_items
from uneven.core.persistence.archive import Saveable, get_constructor_parameters
from uneven.core.types import Array, Labels
from uneven.data.arrays import (
    convert_to_series_set,
    convert_to_single_series,
    make_default_channel_names,
)
from uneven.data.domain import is_image
from uneven.data.schema import Schema, trim_empty_steps
from uneven.data.series import SeriesLike, SeriesSet, concatenate_series_sets
from uneven.preprocessing.scaling import ChannelScaler

# The input of `prepare_block`: the series themselves, or one vector per series.
type SeriesRepresentation = SeriesSet | Array
type Device = str | torch.device


class SearchBounds(NamedTuple):
    """Pruning bounds for a tile. A pruned pair may get any value that excludes it as a neighbor."""

    distance_limits: Array  # Each row already has `n_neighbors` neighbors within its limit.
    n_neighbors: int
    excluded_mask: Array | None  # True for pairs that cannot be neighbors.


class PreparedBlock(Protocol):
    """A block of series, preprocessed once and reused in many tiles."""

    device: Device

    def compute_distances(self, other: Self, search: SearchBounds | None = None) -> Array:
        """Return the tile of distances. Runs on a worker thread, mostly without the GIL."""


class CostEstimate(NamedTuple):
    """Approximate costs that determine block sizes. Series of similar cost share a block."""

    relative_cost: Array  # Pair (i, j) takes about relative_cost[i] × relative_cost[j] operations.
    memory_bytes: Array  # per prepared series
    max_block_size: int  # in series
    sharing_factor: Array | int = 1  # number of series that share computation within a block


class Distance(Saveable, ABC):
    """A distance between series, with scikit-learn's conventions for parameters."""

    schema_: Schema
    scale: bool | str = "auto"  # "auto" scales named channels, but not bare arrays.
    scaler_: ChannelScaler | None = None

    @property
    @abstractmethod
    def is_metric(self) -> bool:
        """Whether the distance is 0 on identical series, symmetric and subadditive."""

    @property
    def is_embedded(self) -> bool:
        """Whether the distance is the Euclidean distance between Legendre vectors."""
        return False

    @abstractmethod
    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None: ...

    @abstractmethod
    def _compute_alignment(self, x: SeriesSet, y: SeriesSet) -> Array: ...

    @abstractmethod
    def estimate_costs(self, items: SeriesRepresentation) -> CostEstimate: ...

    @abstractmethod
    def prepare_block(self, items: SeriesRepresentation, dtype: DTypeLike) -> PreparedBlock: ...

    def compute_representation(
        self, data: SeriesSet, dtype: DTypeLike, n_jobs: int | None
    ) -> SeriesRepresentation:
        """Return the representation of validated series that `prepare_block` takes."""
        return data

    def finalize_distances(self, values: Array) -> Array:
        """Convert block outputs to distances with a monotonic map, possibly in place."""
        return values

    def validate_input(self, X: SeriesLike) -> SeriesSet:
        """Return `X` conformed to the fitted schema and scaled, or raise InputError."""
        return self._scale_values(
            trim_empty_steps(
                _require_observations(self.schema_.conform_series(convert_to_series_set(X)))
            )
        )

    def _scale_values(self, data: SeriesSet) -> SeriesSet:
        return data if self.scaler_ is None else self.scaler_.transform(data)

    def _should_scale(self, data: SeriesSet) -> bool:
        if isinstance(self.scale, bool):
            return self.scale
        if self.scale != "auto":
            raise InputError(f"`scale=` is {self.scale!r}; expected 'auto', True or False.")
        return not is_image(data.domain) and data.channels != make_default_channel_names(
            len(data.channels)
        )

    def fit(self, X: SeriesLike, y: Labels | None = None) -> Self:
        """Estimate the schema, the channel scales and each parameter set to None from `X`.

        Parameters
        ----------
        X : SeriesSet or array-like
            Training series. Each must have at least one observation.
        y : array-like of shape (n_series,), default=None
            Class labels. Only supervised distances, such as `LDMLT`, use them.

        Returns
        -------
        self
            The fitted distance.
        """
        self._clear_fitted_state()
        data = _require_observations(convert_to_series_set(X))
        schema = Schema.fit(data)
        data = trim_empty_steps(schema.conform_series(data))
        if self._should_scale(data):
            self.scaler_ = ChannelScaler.fit(data)
        self._fit_parameters(self._scale_values(data), y)
        self.schema_ = schema
        return self

    @property
    def is_fitted(self) -> bool:
        return hasattr(self, "schema_")

    def __call__(self, x: SeriesLike, y: SeriesLike) -> float:
        """Return the distance between two series, computed in float64.

        Parameters
        ----------
        x, y : SeriesSet or array-like
            One series each. If the distance is unfitted, a copy is fitted on these two.

        Returns
        -------
        float
            The distance.
        """
        distance, *pair = self._prepare_pair(x, y)
        x_block, y_block = (
            distance.prepare_block(
                distance.compute_representation(series, np.float64, 1), np.float64
            )
            for series in pair
        )
        return float(distance.finalize_distances(x_block.compute_distances(y_block))[0, 0])

    def alignment(self, x: SeriesLike, y: SeriesLike) -> Array:
        """Return the weight of each pair of frames in the distance between two series.

        Parameters
        ----------
        x, y : SeriesSet or array-like
            One series each. If the distance is unfitted, a copy is fitted on these two.

        Returns
        -------
        ndarray of shape (n_frames_x, n_frames_y)
            The alignment weights.
        """
        distance, x_series, y_series = self._prepare_pair(x, y)
        return distance._compute_alignment(x_series, y_series)

    def _prepare_pair(self, x: SeriesLike, y: SeriesLike) -> tuple[Self, SeriesSet, SeriesSet]:
        x, y, distance = convert_to_single_series(x), convert_to_single_series(y), self
        if not self.is_fitted:
            shared_schema = replace(
                Schema.fit(x), channels=x.channels, time_scale=None, prevalences=None
            )
            distance = self.clone_unfitted().fit(
                concatenate_series_sets([x, shared_schema.conform_series(y)])
            )
            distance.schema_ = replace(distance.schema_, time_scale=None)
        return distance, distance.validate_input(x), distance.validate_input(y)

    def set_params(self, **parameters: object) -> Self:
        """Set constructor parameters and discard the fitted state.

        Parameters
        ----------
        **parameters : dict
            New values, by parameter name.

        Returns
        -------
        self
            The unfitted distance.
        """
        if unknown_names := parameters.keys() - self.get_params().keys():
            raise InputError(
                f"{type(self).__name__} has no parameter {format_items(unknown_names)}; "
                f"expected one of {', '.join(self.get_params())}."
            )
        self._clear_fitted_state()
        vars(self).update(parameters)
        return self

    def clone_unfitted(self) -> Self:
        return copy.copy(self).set_params()

    def _check_fitted(self) -> None:
        if not self.is_fitted:
            raise InputError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __repr__(self) -> str:
        defaults = get_constructor_parameters(cast(Any, type(self)))
        non_default = (
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        )
        return f"{type(self).__name__}({', '.join(non_default)})"


def resolve_distance(distance: Distance | str) -> Distance:
    """Return `distance` itself, or a new instance if it is a registry name."""
    if isinstance(distance, Distance):
        return distance
    instance: Distance = registry.resolve_class("distance", distance, registry.DISTANCES)()
    return instance


def _require_observations(data: SeriesSet) -> SeriesSet:
    if (is_empty := data.counts == 0).any():
        raise InputError(
            f"Series {format_items(data.ids[is_empty])} have no observations; a distance "
            "requires at least one. Exclude them with data[data.counts > 0], or --skip-empty on "
            "the command line."
        )
    return data
