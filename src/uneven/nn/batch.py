"""The input batch of frame encoders."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from uneven.core.exceptions import InputError
from uneven.core.memory import check_available_memory
from uneven.core.types import Array
from uneven.data.ragged import gather_segments, get_segment_ids
from uneven.data.series import SeriesSet
from uneven.preprocessing.interpolation import FrameInterpolator


@dataclass(frozen=True)
class Batch:
    """A batch of variable-length series with concatenated frames (time steps).

    An encoder maps it to (frames, features), or to padded (series, max_length, features).

    Parameters
    ----------
    values : Tensor of shape (frames, channels)
        Scaled values, with missing ones interpolated.
    observed : bool Tensor of shape (frames, channels)
        True where the value was observed.
    times : Tensor of shape (frames,)
        Times normalized to [0, 1] over the fitted window, or over the series.
    lengths : Tensor of shape (series,)
        Frame count of each series.
    static : Tensor of shape (series, descriptors)
        Scaled static descriptors.
    channels : tuple of str
        Channel names.
    starts : ndarray of shape (frames,)
        Start of each frame's interval on the alignment clock.

    Examples
    --------
    >>> class MeanCenteringEncoder(torch.nn.Module):
    ...     def forward(self, batch):
    ...         return batch.values - batch.means(batch.values)[batch.series]
    """

    values: Tensor
    observed: Tensor
    times: Tensor
    lengths: Tensor
    static: Tensor
    channels: tuple[str, ...]
    starts: Array

    @classmethod
    def from_series_set(
        cls, data: SeriesSet, interpolator: FrameInterpolator, static: Array
    ) -> Batch:
        check_available_memory(
            14.0 * len(data.times) * len(data.channels),
            f"Interpolating {len(data.times):,} steps of {len(data.channels):,} channels",
            "Resample the series, or keep fewer channels.",
        )
        frames = interpolator.interpolate_at_steps(data)
        observed = np.full(frames.values.shape, data.is_complete)
        if not data.is_complete:
            observed[get_segment_ids(data.value_offsets), data.value_channels] = True
        return cls(
            values=torch.from_numpy(frames.values.astype(np.float32)),
            observed=torch.from_numpy(observed),
            times=torch.from_numpy(interpolator.normalize_step_times(data).astype(np.float32)),
            lengths=torch.from_numpy(data.lengths),
            static=torch.from_numpy(static.astype(np.float32)),
            channels=data.channels,
            starts=frames.starts,
        )

    @cached_property
    def series(self) -> Tensor:
        """Series index of each frame, of shape (frames,)."""
        return torch.repeat_interleave(self.lengths)

    @cached_property
    def offsets(self) -> Array:
        """Index of each series' first frame, then the frame count: shape (series + 1,)."""
        return np.concatenate([[0], self.lengths.cpu().numpy().cumsum()])

    def pad(self, frames: Tensor) -> Tensor:
        """Split `frames` by series and zero-pad them to the maximum length.

        Parameters
        ----------
        frames : Tensor of shape (frames, ...)
            One row per frame.

        Returns
        -------
        Tensor of shape (series, max_length, ...)
            The rows, with zeros after the end of each series.
        """
        return torch.nn.utils.rnn.pad_sequence(
            list(torch.split(frames, self.lengths.tolist())), True
        )

    def means(self, frames: Tensor) -> Tensor:
        """Average `frames` within each series.

        Parameters
        ----------
        frames : Tensor of shape (frames, features)
            One row per frame.

        Returns
        -------
        Tensor of shape (series, features)
            The mean row of each series.
        """
        sums = frames.new_zeros(len(self.lengths), frames.shape[1]).index_add(
            0, self.series, frames
        )
        return sums / self.lengths[:, None]

    def apply_encoder(self, encoder: torch.nn.Module) -> Tensor:
        """Return the output of `encoder` for this batch, with shape (frames, features)."""
        try:
            encoded: Tensor = encoder(self)
        except (AttributeError, TypeError) as error:
            if "Batch" in str(error):
                error.add_note(
                    "`encoder=` is called with a Batch. Wrap a module that expects a tensor of "
                    "values in uneven.nn.PerFrame."
                )
            raise
        shape, max_length = tuple(getattr(encoded, "shape", ())), int(self.lengths.max())
        if len(shape) == 3 and shape[:2] == (len(self.lengths), max_length):
            return encoded[torch.arange(max_length, device=encoded.device) < self.lengths[:, None]]
        if len(shape) != 2 or shape[0] != len(self.values):
            raise InputError(
                f"`encoder=` returned {shape or type(encoded)}; expected a tensor of shape "
                f"({len(self.values)} frames, features) or "
                f"({len(self.lengths)} series, {max_length} steps, features)."
            )
        return encoded

    def take(self, positions: Array) -> Batch:
        """Select series by index.

        Parameters
        ----------
        positions : ndarray of int
            Indices of the series.

        Returns
        -------
        Batch
            The selected series, in the order of `positions`.
        """
        frame_indices = gather_segments(self.offsets, positions)[0]
        return replace(
            self,
            values=self.values[frame_indices],
            observed=self.observed[frame_indices],
            times=self.times[frame_indices],
            lengths=self.lengths[positions],
            static=self.static[positions],
            starts=self.starts[frame_indices],
        )

    def to(self, device: torch.device) -> Batch:
        """Move the tensors to `device`.

        Parameters
        ----------
        device : torch.device
            Target device.

        Returns
        -------
        Batch
            The same series on `device`.
        """
        attributes = {field.name: getattr(self, field.name) for field in fields(self)}
        moved = {
            name: value.to(device)
            for name, value in attributes.items()
            if isinstance(value, Tensor)
        }
        return Batch(**{**attributes, **moved})
