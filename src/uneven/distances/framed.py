"""The base class of distances that compare interpolated frames."""

import copy
from dataclasses import replace
from typing import Self

from uneven.core.exceptions import InputError, format_items
from uneven.core.memory import check_available_memory
from uneven.core.types import Array, Labels
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import Distance
from uneven.preprocessing.interpolation import FrameInterpolator, compute_channel_centers

MAX_SERIES_FRAMES = 100_000


class FrameDistance(Distance):
    """A distance between frames. By default, a frame is a time step with gaps interpolated."""

    interpolator_: FrameInterpolator

    @property
    def clock_(self) -> str:
        return self.interpolator_.clock

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        check_frame_counts(data.lengths, data)
        self.interpolator_ = FrameInterpolator.fit(data, "index")

    def validate_input(self, X: SeriesLike) -> SeriesSet:
        data = super().validate_input(X)
        check_frame_counts(data.lengths, data)
        return data

    def copy_with_channels(self, data: SeriesSet) -> Self:
        """Return a fitted copy whose schema and channel centers match the channels of `data`."""
        result = copy.copy(self)
        result.schema_ = replace(self.schema_, channels=data.channels, events=(), prevalences=None)
        result.interpolator_ = replace(self.interpolator_, centers=compute_channel_centers(data))
        return result

    def compute_frame_edges(self, series: SeriesSet) -> Array:
        """Return the frame boundaries of one series: in steps, or in times on the time clock."""
        return self.interpolator_.compute_frame_edges(self.interpolator_.compute_frames(series))

    def _compute_frame_values(self, data: SeriesSet) -> Array:
        """Return the concatenated frames of all series, of shape (frames, channels)."""
        return self.interpolator_.compute_frames(data).values


def check_frame_counts(frame_counts: Array, data: SeriesSet) -> None:
    if (is_too_long := frame_counts > MAX_SERIES_FRAMES).any():
        raise InputError(
            f"Series {format_items(data.ids[is_too_long])} have up to {frame_counts.max():,} "
            f"frames; expected at most {MAX_SERIES_FRAMES:,}. "
            "Resample them, or split them into windows."
        )


def check_alignment_memory(cell_count: float) -> None:
    """Raise if a table of `cell_count` frame pairs does not fit in memory."""
    check_available_memory(24.0 * cell_count, "This alignment", "Resample the series first.")
