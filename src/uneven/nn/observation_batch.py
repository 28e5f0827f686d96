"""The input batch of continuous-time models: observations only, without interpolation."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uneven.core.types import Array
from uneven.data.query_points import QueryPoints
from uneven.data.ragged import compute_offsets, gather_segments, get_segment_ids
from uneven.data.series import SeriesSet
from uneven.data.time_range import TimeWindow
from uneven.preprocessing.preprocessor import Preprocessor


@dataclass(frozen=True)
class ObservationBatch:
    """A batch of series as concatenated (time, channel, value) observations in time order.

    Parameters
    ----------
    values : Tensor of shape (observations,)
        Observed values.
    times : Tensor of shape (observations,)
        Times normalized to [0, 1] over the window.
    channels : int Tensor of shape (observations,)
        Channel indices.
    counts : int Tensor of shape (series,)
        Observation count of each series.
    static : Tensor of shape (series, descriptors), default=None
        Static descriptors. None means zero descriptors.

    Examples
    --------
    >>> data = uneven.read(uneven.synthetic_ward(8), label="outcome")
    >>> len(ObservationBatch.of(data, window=(0, 48)))
    8
    """

    values: Tensor
    times: Tensor
    channels: Tensor
    counts: Tensor
    static: Tensor = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.static is None:
            object.__setattr__(self, "static", self.values.new_empty(len(self), 0))

    @classmethod
    def of(
        cls,
        data: SeriesSet,
        window: tuple[float, float] | None = None,
        static: Array | None = None,
        dtype: torch.dtype = torch.float32,
    ) -> ObservationBatch:
        """Convert `data` to a batch without scaling its values.

        Parameters
        ----------
        data : SeriesSet
            The series.
        window : (float, float), default=None
            The times that map to 0 and 1. None estimates them from `data`.
        static : ndarray of shape (series, descriptors), default=None
            Static descriptors.
        dtype : torch.dtype, default=torch.float32
            Dtype of the values, times and descriptors.

        Returns
        -------
        ObservationBatch
            All observations of `data`.
        """
        time_window = TimeWindow.fit(data) if window is None else TimeWindow(*window)
        return cls(
            values=torch.tensor(data.values, dtype=dtype),
            times=torch.tensor(
                time_window.normalize_times(data.times)[get_segment_ids(data.value_offsets)],
                dtype=dtype,
            ),
            channels=torch.tensor(data.value_channels, dtype=torch.int64),
            counts=torch.tensor(data.counts),
            static=torch.tensor(
                np.empty((len(data), 0)) if static is None else static, dtype=dtype
            ),
        )

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def series(self) -> Tensor:
        """Series index of each observation, of shape (observations,)."""
        return torch.repeat_interleave(self.counts)

    @cached_property
    def offsets(self) -> Array:
        """Index of each series' first observation, then the total count: shape (series + 1,)."""
        return compute_offsets(self.counts.cpu().numpy())

    def sums(self, items: Tensor) -> Tensor:
        """Sum `items` within each series.

        Parameters
        ----------
        items : Tensor of shape (..., observations)
            One value per observation.

        Returns
        -------
        Tensor of shape (..., series)
            The sum for each series.
        """
        totals = items.new_zeros(*items.shape[:-1], len(self))
        return totals.scatter_add(-1, self.series.expand_as(items), items)

    def take(self, positions: Array) -> ObservationBatch:
        """Select series by index.

        Parameters
        ----------
        positions : ndarray of int
            Indices of the series.

        Returns
        -------
        ObservationBatch
            The selected series, in the order of `positions`.
        """
        indices = gather_segments(self.offsets, positions)[0]
        indices = np.arange(indices.start, indices.stop) if isinstance(indices, slice) else indices
        selected = self._select_observations(
            torch.from_numpy(indices).to(self.channels), self.counts[positions]
        )
        return replace(selected, static=self.static[positions])

    def where(self, kept: Tensor) -> ObservationBatch:
        """Select observations by a boolean mask.

        Parameters
        ----------
        kept : bool Tensor of shape (observations,)
            True for each observation to keep.

        Returns
        -------
        ObservationBatch
            The same series with only those observations.
        """
        if kept.all():
            return self
        indices = kept.nonzero()[:, 0]
        return self._select_observations(
            indices, self.series.index_select(0, indices).bincount(minlength=len(self))
        )

    def to(self, device: torch.device) -> ObservationBatch:
        """Move the tensors to `device`.

        Parameters
        ----------
        device : torch.device
            Target device.

        Returns
        -------
        ObservationBatch
            The same series on `device`.
        """
        tensors = self.values, self.times, self.channels, self.counts, self.static
        return ObservationBatch(*(tensor.to(device) for tensor in tensors))

    def _select_observations(self, indices: Tensor, counts: Tensor) -> ObservationBatch:
        # Here and in the layers, index_select is several times faster than indexing.
        values, times, channels = (
            tensor.index_select(0, indices) for tensor in (self.values, self.times, self.channels)
        )
        return ObservationBatch(values, times, channels, counts, self.static)


class UniqueSteps(NamedTuple):
    """The distinct (series, time) pairs of a batch, in batch order."""

    series: Tensor
    times: Tensor
    step_indices: Tensor  # (observations,): the step index of each observation

    @classmethod
    def from_batch(cls, batch: ObservationBatch) -> UniqueSteps:
        is_step_start = (batch.times != batch.times.roll(1)) | (
            batch.series != batch.series.roll(1)
        )
        is_step_start[:1] = True
        return cls(
            batch.series[is_step_start], batch.times[is_step_start], is_step_start.cumsum(0) - 1
        )


def build_batch(
    preprocessor: Preprocessor, data: SeriesSet, dtype: torch.dtype
) -> ObservationBatch:
    """Return the preprocessed observations of `data`, without channels unseen in training."""
    static = preprocessor.static_encoder.transform(data)
    batch = ObservationBatch.of(
        preprocessor.transform(data), preprocessor.time_range, static, dtype
    )
    return batch.where(torch.from_numpy(preprocessor.is_observed[data.value_channels]))


def build_query_batch(
    preprocessor: Preprocessor, points: QueryPoints, series_count: int
) -> ObservationBatch:
    """Return `points`, which are sorted by series, as a batch whose values are 0."""
    times = torch.from_numpy(preprocessor.window.normalize_times(points.times))
    counts = torch.from_numpy(np.bincount(points.series, minlength=series_count))
    channels = torch.tensor(points.channels, dtype=torch.int64)
    return ObservationBatch(torch.zeros_like(times), times, channels, counts)
