"""The distance of neighbour models: a wrapper that scales the channels."""

from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.exceptions import format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array, Labels
from uneven.data.arrays import convert_to_series_set
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.data.schema import drop_steps
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import (
    CostEstimate,
    Distance,
    PreparedBlock,
    SeriesRepresentation,
    resolve_distance,
)
from uneven.distances.framed import FrameDistance
from uneven.preprocessing.scaling import ChannelScaler


class ScaledDistance(Distance):
    """`distance` on robustly scaled channels. An empty series takes the channel medians."""

    inner_: FrameDistance
    scaler_: ChannelScaler
    scale = True

    def __init__(self, distance: Distance | str) -> None:
        self.distance = distance

    @property
    def is_metric(self) -> bool:
        return resolve_distance(self.distance).is_metric

    @property
    def is_embedded(self) -> bool:
        return self.inner_.is_embedded

    @property
    def clock_(self) -> str:
        return self.inner_.clock_

    @property
    def static_feature_names(self) -> list[str]:
        """The names of the static features that the distance uses."""
        return []

    def compute_frame_edges(self, series: SeriesSet) -> Array:
        return self.inner_.compute_frame_edges(series)

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        self.start_time_ = float(data.times.min())
        inner = cast(FrameDistance, resolve_distance(self.distance).clone_unfitted())
        inner.scale = False
        self.inner_ = inner.fit(data, y)

    def validate_input(self, X: SeriesLike) -> SeriesSet:
        data = self._scale_values(self.schema_.conform_series(convert_to_series_set(X)))
        if (is_empty := data.counts == 0).any():
            emit_warning(
                f"No observations in {is_empty.sum():,} series: "
                f"{format_items(data.ids[is_empty])}. Each is predicted as the class prior, and "
                "searched as a series of channel medians."
            )
            data = _fill_empty_series(data, is_empty, self.start_time_)
        return self._validate_scaled_input(data)

    def _validate_scaled_input(self, data: SeriesSet) -> SeriesSet:
        return self.inner_.validate_input(data)

    def compute_representation(
        self, data: SeriesSet, dtype: DTypeLike, n_jobs: int | None
    ) -> SeriesRepresentation:
        return self.inner_.compute_representation(data, dtype, n_jobs)

    def estimate_costs(self, items: SeriesRepresentation) -> CostEstimate:
        return self.inner_.estimate_costs(items)

    def prepare_block(self, items: SeriesRepresentation, dtype: DTypeLike) -> PreparedBlock:
        return self.inner_.prepare_block(items, dtype)

    def finalize_distances(self, values: Array) -> Array:
        return self.inner_.finalize_distances(values)

    def _compute_alignment(self, x: SeriesSet, y: SeriesSet) -> Array:
        return self.inner_._compute_alignment(x, y)


def _fill_empty_series(data: SeriesSet, is_empty: Array, time: float) -> SeriesSet:
    """Give each empty series one step at `time`, with the scaled value 0 in channel 0."""
    data = drop_steps(data, is_empty[get_segment_ids(data.step_offsets)])
    step_indices = data.step_offsets[:-1][is_empty]
    value_indices = data.value_offsets[step_indices]
    return replace(
        data,
        step_offsets=compute_offsets(data.lengths + is_empty),
        times=np.insert(data.times, step_indices, time),
        value_offsets=compute_offsets(np.insert(np.diff(data.value_offsets), step_indices, 1)),
        value_channels=np.insert(data.value_channels, value_indices, 0),
        values=np.insert(data.values, value_indices, 0),
    )
