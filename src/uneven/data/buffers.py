"""The storage layout of a `SeriesSet`, for the modules that its methods call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, TypedDict

import numpy as np

from uneven.core.types import Array
from uneven.data.domain import Domain


class StepBuffers(TypedDict):
    """The fields of `SeriesBuffers` that hold the time steps and their values."""

    step_offsets: Array
    times: Array
    value_offsets: Array
    value_channels: Array
    values: Array


@dataclass(frozen=True, eq=False, repr=False)
class SeriesBuffers:
    """The read-only fields of a `SeriesSet`: flat buffers, segmented by offsets."""

    ids: Array
    channels: tuple[str, ...]
    step_offsets: Array  # (series + 1,) into `times`
    times: Array  # (steps,)
    value_offsets: Array  # (steps + 1,) into `values`
    value_channels: Array  # (observations,) indices into `channels`
    values: Array  # (observations,)
    labels: Array | None = None
    groups: Array | None = None
    static_features: Mapping[str, Array] = field(default_factory=dict)
    events: tuple[str, ...] = ()
    time_unit: str | None = None
    has_times: bool = True  # False if the times are row numbers
    has_ids: bool = True  # False if the ids are series indices
    roles: Mapping[str, Any] = field(default_factory=dict)  # reused by `read(like=...)`
    origins: Array | None = None  # (series,) the timestamp of time 0, if read from dates
    # "time", a table's (columns,) or an image's shape. A table row or an image is stored as one
    # step, with a channel for each entry.
    domain: Domain = "time"
    notes: Mapping[str, Any] = field(default_factory=dict)  # read metadata; not saved in models

    def __post_init__(self) -> None:
        for item in (*vars(self).values(), *self.static_features.values()):
            if isinstance(item, np.ndarray):
                item.flags.writeable = False
        for name in ("static_features", "roles", "notes"):
            object.__setattr__(self, name, MappingProxyType(dict(getattr(self, name))))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def categorical(self) -> dict[str, tuple[str, ...]]:
        """The one-hot channel names of each categorical source column."""
        indicators = {
            column: tuple(f"{column}={category}" for category in categories)
            for column, categories in self.roles.get("categories", {}).items()
        }
        return {column: names for column, names in indicators.items() if names[0] in self.channels}

    @property
    def lengths(self) -> Array:
        """The number of time steps in each series, of shape (n_series,)."""
        return np.diff(self.step_offsets)

    @property
    def counts(self) -> Array:
        """The number of observed values in each series, of shape (n_series,)."""
        return np.diff(self.value_offsets[self.step_offsets])

    @property
    def is_complete(self) -> bool:
        """Whether every channel is observed at every step."""
        return len(self.values) == len(self.times) * len(self.channels)


def get_series_indices(data: SeriesBuffers) -> Array:
    """Return the series index of each observation."""
    return np.arange(len(data)).repeat(data.counts)


def get_event_mask(data: SeriesBuffers) -> Array:
    """Return whether each channel is an event channel."""
    return np.isin(data.channels, data.events)


def compute_durations(data: SeriesBuffers) -> Array:
    """Return the time from the first step to the last, for each series with several steps."""
    indices = np.flatnonzero(data.lengths > 1)
    durations: Array = (
        data.times[data.step_offsets[indices + 1] - 1] - data.times[data.step_offsets[indices]]
    )
    return durations
