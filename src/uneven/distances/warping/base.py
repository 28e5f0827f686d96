"""The base class of DTW, soft-DTW and GAK."""

import math
from abc import abstractmethod

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.exceptions import InputError
from uneven.core.types import Array, Labels
from uneven.data.arrays import MAX_ABSOLUTE_VALUE
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import CostEstimate, PreparedBlock, SeriesRepresentation
from uneven.distances.framed import MAX_SERIES_FRAMES, FrameDistance, check_alignment_memory
from uneven.distances.warping.backward import backtrack_alignment
from uneven.distances.warping.parameters import RecurrenceParameters
from uneven.distances.warping.prepared import WarpingBlock
from uneven.distances.warping.single_pair import compute_warping_cost


class WarpingDistance(FrameDistance):
    """A distance over warping paths, with the squared Euclidean distance as the local cost."""

    @abstractmethod
    def get_recurrence(self) -> RecurrenceParameters | None:
        """Validate the parameters and return the recurrence, or None if it requires fitting."""

    @property
    def is_debiased(self) -> bool:
        """Whether half of each series' cost with itself is subtracted from the cost of a pair."""
        return False

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        self.get_recurrence()
        super()._fit_parameters(data, y)

    def __call__(self, x: SeriesLike, y: SeriesLike) -> float:
        # Fast path: complete arrays need no interpolation, which dominates for short series.
        recurrence, x_frames, y_frames = (
            self.get_recurrence(),
            self._to_fast_path_array(x),
            self._to_fast_path_array(y),
        )
        if (
            recurrence
            and x_frames is not None
            and y_frames is not None
            and x_frames.shape[1] == y_frames.shape[1]
        ):
            cost = compute_warping_cost(x_frames, y_frames, *recurrence, None)
            if self.is_debiased:
                self_costs = (
                    compute_warping_cost(frames, frames, *recurrence, None)
                    for frames in (x_frames, y_frames)
                )
                cost = max(cost - sum(self_costs) / 2, 0.0)
            if math.isfinite(cost):
                return float(
                    self.finalize_distances(
                        np.array(
                            math.sqrt(cost) if recurrence.inverse_temperature is None else cost
                        )
                    )
                )
        return super().__call__(x, y)

    def _to_fast_path_array(self, x: object) -> Array | None:
        if self.scale not in ("auto", False) or self.scaler_ is not None:
            return None
        if type(x) is not np.ndarray or x.dtype.kind not in "fiu" or x.ndim not in (1, 2):
            return None
        if not x.size or len(x) > MAX_SERIES_FRAMES:
            return None
        frames = np.array(x[:, None] if x.ndim == 1 else x, float, order="C")
        if not np.abs(frames).max() <= MAX_ABSOLUTE_VALUE:
            return None
        if self.is_fitted and (
            self.schema_.events or len(self.schema_.channels) != frames.shape[1]
        ):
            return None
        return frames

    def estimate_costs(self, items: SeriesRepresentation) -> CostEstimate:
        assert isinstance(items, SeriesSet)
        recurrence, frame_counts, channels = (
            self.require_recurrence(),
            items.lengths,
            len(items.channels),
        )
        band_fraction = np.clip(
            (2 * recurrence.radius + 8 + frame_counts.std()) / frame_counts, None, 1
        )
        relative_cost = frame_counts * np.sqrt(
            band_fraction * (channels + (4 if recurrence.inverse_temperature is None else 20))
        )
        return CostEstimate(relative_cost, frame_counts * 20.0 * channels + 64, 256)

    def prepare_block(self, items: SeriesRepresentation, dtype: DTypeLike) -> PreparedBlock:
        assert isinstance(items, SeriesSet)
        frames, offsets = self._compute_frame_values(items), items.step_offsets.copy()
        return WarpingBlock(frames, offsets, self.require_recurrence(), self.is_debiased, dtype)

    def require_recurrence(self) -> RecurrenceParameters:
        if (recurrence := self.get_recurrence()) is None:
            self._check_fitted()
        assert recurrence is not None
        return recurrence

    def _backtrack_alignment(self, x: SeriesSet, y: SeriesSet) -> tuple[Array, Array]:
        return compute_checked_alignment(
            self._compute_frame_values(x), self._compute_frame_values(y), self.require_recurrence()
        )

    def _compute_alignment(self, x: SeriesSet, y: SeriesSet) -> Array:
        check_alignment_memory(len(x.times) * len(y.times))
        cells, masses = self._backtrack_alignment(x, y)
        weights = np.zeros((len(x.times), len(y.times)))
        weights[cells[:, 0], cells[:, 1]] = masses
        return weights


def compute_checked_alignment(
    x: Array, y: Array, recurrence: RecurrenceParameters
) -> tuple[Array, Array]:
    check_alignment_memory(recurrence.count_table_cells(len(x), len(y)))
    cells, masses = backtrack_alignment(x, y, *recurrence)
    if not len(cells):
        raise InputError("The alignment cost overflows. Scale the values to a smaller range.")
    return cells, masses
