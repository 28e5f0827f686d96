"""An alignment distance as a loss between predicted and target series."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from uneven.core.exceptions import InputError, check_choice, format_items
from uneven.core.types import Array
from uneven.distances.base import Distance
from uneven.nn.alignment.autograd import PairIndices
from uneven.nn.alignment.distances import AlignmentDistances, TensorLike

SeriesTensors = Tensor | Sequence[Tensor]


class AlignmentLoss(nn.Module):
    """The distance from each prediction to its target, differentiable in both.

    Parameters
    ----------
    distance : Distance or str, default="soft-dtw"
        As in `AlignmentDistances`. The default is the soft-DTW divergence.
    reduction : {"mean", "sum", "none"}, default="mean"
        Reduction over the batch.

    Examples
    --------
    >>> predictions = torch.randn(4, 20, 3, requires_grad=True)
    >>> AlignmentLoss()(predictions, torch.randn(4, 25, 3)).backward()
    """

    def __init__(self, distance: Distance | str = "soft-dtw", reduction: str = "mean") -> None:
        super().__init__()
        check_choice("reduction", reduction, ("mean", "sum", "none"))
        self.distances, self.reduction = AlignmentDistances(distance), reduction

    def forward(
        self,
        predictions: SeriesTensors,
        targets: SeriesTensors,
        lengths: TensorLike | None = None,
        target_lengths: TensorLike | None = None,
    ) -> Tensor:
        """Compute the loss between `predictions` and `targets`.

        Parameters
        ----------
        predictions : Tensor or list of Tensor
            Shape (series, time, channels) or (series, time), or one tensor per series.
        targets : Tensor or list of Tensor
            Same forms as `predictions`. NaN values are interpolated, and a channel that is all NaN
            in a target is ignored.
        lengths : array-like of shape (series,), default=None
            Unpadded lengths of `predictions`. None means no padding.
        target_lengths : array-like of shape (series,), default=None
            Unpadded lengths of `targets`. None uses `lengths` if both have the same padded size.

        Returns
        -------
        Tensor
            Shape (series,) if `reduction` is "none", otherwise a scalar.
        """
        x, x_lengths = _pad_series(predictions, lengths, "predictions", "lengths")
        if (
            target_lengths is None
            and isinstance(targets, Tensor)
            and targets.shape[:2] == x.shape[:2]
        ):
            target_lengths = lengths
        y, y_lengths = _pad_series(targets, target_lengths, "targets", "target_lengths")
        if x.shape[::2] != y.shape[::2]:
            raise InputError(
                f"`predictions=` has shape {tuple(x.shape)} and `targets=` {tuple(y.shape)}; "
                "expected (series, time, channels) shapes that differ only in time."
            )
        has_target = None
        if y.isnan().any():
            is_observed = _create_length_mask(y, y_lengths)[..., None] & ~y.isnan()
            has_target = is_observed.flatten(1).any(1)
            x, y = (
                torch.where(is_observed.any(1, keepdim=True), x, 0),
                _interpolate_missing(y, is_observed),
            )
        series_indices = np.arange(len(x))
        losses = self.distances.compute_pair_distances(
            PairIndices(series_indices, series_indices + len(x)),
            torch.cat([_remove_padding(x, x_lengths), _remove_padding(y, y_lengths)]),
            np.concatenate([x_lengths, y_lengths]),
            starts=None,
            guide=None,
        )
        if has_target is not None:
            losses = losses * has_target
        if self.reduction == "none":
            return losses
        return losses.mean() if self.reduction == "mean" else losses.sum()


def _pad_series(
    series: SeriesTensors, lengths: TensorLike | None, series_name: str, lengths_name: str
) -> tuple[Tensor, Array]:
    """Return a (series, time, channels) tensor and the length of each series."""
    if not isinstance(series, Tensor):
        shapes = {
            tuple(tensor.shape[1:]) if isinstance(tensor, Tensor) else None for tensor in series
        }
        if len(shapes) != 1 or None in shapes or not all(tensor.ndim for tensor in series):
            raise InputError(
                f"`{series_name}=` is a {type(series).__name__} whose items have channel shapes "
                f"{shapes}; expected a tensor, or a list of tensors with the same channels."
            )
        lengths = [len(tensor) for tensor in series] if lengths is None else lengths
        series = nn.utils.rnn.pad_sequence(list(series), batch_first=True)
    if series.ndim not in (2, 3) or not series.numel():
        raise InputError(
            f"`{series_name}=` has shape {tuple(series.shape)}; expected a non-empty "
            "(series, time, channels) or (series, time) tensor."
        )
    series_count, max_length = series.shape[:2]
    series = series if series.ndim == 3 else series[..., None]
    if lengths is None:
        return series, np.full(series_count, max_length)
    lengths = torch.as_tensor(lengths).numpy(force=True)
    is_valid = (lengths >= 1) & (lengths <= max_length) & (lengths == np.floor(lengths))
    if lengths.shape != (series_count,) or not is_valid.all():
        raise InputError(
            f"`{lengths_name}=` is {format_items(lengths.ravel().tolist())}; "
            f"expected {series_count} integers, each from 1 to {max_length}."
        )
    return series, lengths.astype(int)


def _create_length_mask(series: Tensor, lengths: Array) -> Tensor:
    return torch.from_numpy(np.arange(series.shape[1]) < lengths[:, None]).to(series.device)


def _remove_padding(series: Tensor, lengths: Array) -> Tensor:
    rows = series.flatten(0, 1)
    if len(rows) == lengths.sum():
        return rows
    return rows.index_select(0, _create_length_mask(series, lengths).ravel().nonzero()[:, 0])


def _interpolate_missing(series: Tensor, is_observed: Tensor) -> Tensor:
    """Interpolate linearly in time, with constant extrapolation and 0 in empty channels."""
    length = series.shape[1]
    steps = torch.arange(length, device=series.device)[:, None]
    previous_indices = torch.where(is_observed, steps, -1).cummax(1).values
    next_indices = torch.where(is_observed, steps, length).flip(1).cummin(1).values.flip(1)
    previous_indices = torch.where(previous_indices < 0, next_indices, previous_indices).clamp(
        max=length - 1
    )
    next_indices = torch.where(next_indices == length, previous_indices, next_indices)
    observed_values = torch.where(is_observed, series, 0)
    fraction = (steps - previous_indices).to(series.dtype) / (
        next_indices - previous_indices
    ).clamp(min=1)
    return observed_values.gather(1, previous_indices).lerp(
        observed_values.gather(1, next_indices), fraction
    )
