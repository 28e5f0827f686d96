"""Li and Marlin's layers between observations and a uniform time grid.

Time and memory are linear in the observation count. Times are clamped to [0, 1].
"""

import math

import torch
from torch import Tensor, nn

from uneven.core.exceptions import InputError, check_integer, check_positive
from uneven.nn.observation_batch import ObservationBatch

# In strides. Keeps rounding from deciding whether a time on a filter's edge is inside it.
EDGE_TOLERANCE = 2e-5


def _check_channels(batch: ObservationBatch, n_channels: int) -> None:
    if len(batch.channels) and (max_index := int(batch.channels.max())) >= n_channels:
        raise InputError(
            f"`batch=` has channel index {max_index}; the layer has only {n_channels} channels."
        )


class ContinuousConv(nn.Module):
    """Continuous convolution: cross-correlate observations with piecewise linear filters.

    A filter's sum is divided by the number n of its channel's observations that it covers.

    Parameters
    ----------
    n_channels : int
        Number of input channels.
    n_outputs : int, default=64
        Number of output channels.
    n_centers : int, default=98
        Number of filter positions, evenly spaced over [0, 1].
    n_knots : int, default=7
        Number of learned values that each filter interpolates.
    overlap : float, default=0.5
        Fraction of a filter's width that overlaps the next position, in [0, 1).
    sees_presence : bool, default=True
        Apply a second filter to the value log(1 + n), which distinguishes an observed zero from a
        missing value, and many observations from few.

    Examples
    --------
    >>> data = uneven.read(uneven.synthetic_ward(8), label="outcome")
    >>> ContinuousConv(len(data.channels), 16)(ObservationBatch.of(data)).shape
    torch.Size([8, 16, 98])
    """

    def __init__(
        self,
        n_channels: int,
        n_outputs: int = 64,
        n_centers: int = 98,
        n_knots: int = 7,
        overlap: float = 0.5,
        sees_presence: bool = True,
    ) -> None:
        super().__init__()
        check_integer("n_centers", n_centers)
        check_integer("n_knots", n_knots, least=2)
        if not 0 <= overlap < 1:
            raise InputError(f"`overlap=` is {overlap!r}; expected a value in [0, 1).")
        self.n_centers, self.overlap = n_centers, overlap
        weight = torch.empty(n_outputs, n_channels, n_knots).uniform_(-1, 1) / n_channels**0.5
        self.weight, self.bias = nn.Parameter(weight), nn.Parameter(torch.zeros(n_outputs))
        self.presence_weight = nn.Parameter(torch.zeros_like(weight)) if sees_presence else None

    def forward(self, batch: ObservationBatch) -> Tensor:
        """Apply the filters to `batch`.

        Parameters
        ----------
        batch : ObservationBatch
            The observations.

        Returns
        -------
        Tensor of shape (series, n_outputs, n_centers)
            The filter responses.
        """
        _, n_channels, n_knots = self.weight.shape
        _check_channels(batch, n_channels)
        observation_indices, centers, positions = self._find_covering_centers(batch.times)
        first_cells = batch.series * (self.n_centers * n_channels) + batch.channels
        cells = first_cells.index_select(0, observation_indices) + centers * n_channels
        n_cells = len(batch) * self.n_centers * n_channels
        counts = cells.bincount(minlength=n_cells).index_select(0, cells).to(positions.dtype)
        positions = positions * (n_knots - 1)
        left_knots = positions.detach().floor().clamp(max=n_knots - 2)
        knots = (cells * n_knots + left_knots.long()) + torch.arange(2, device=cells.device)[
            :, None
        ]
        knot_weights = torch.stack([left_knots + 1 - positions, positions - left_knots]) / counts

        def apply_filter(values: Tensor, weight: Tensor, offset: Tensor) -> Tensor:
            # The layer is linear in its weights, so first sum the coefficient of each weight.
            sums = knot_weights.new_zeros(n_cells * n_knots)
            sums.scatter_add_(0, knots.ravel(), (knot_weights * values).ravel())
            return offset.addmm(sums.view(-1, n_channels * n_knots), weight.flatten(1).T)

        outputs = apply_filter(
            batch.values.index_select(0, observation_indices), self.weight, self.bias
        )
        if self.presence_weight is not None:
            outputs = apply_filter(counts.log1p(), self.presence_weight, outputs)
        return outputs.view(len(batch), self.n_centers, len(self.bias)).mT.contiguous()

    def _find_covering_centers(self, times: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return (observation index, centre index, position in the filter) of each covered pair."""
        width = 1 / (1 - self.overlap)  # in strides
        strides = times.clamp(0, 1) * (self.n_centers - 1 + width)
        center_offsets = torch.arange(int(width + 2 * EDGE_TOLERANCE) + 1, device=times.device)[
            :, None
        ]
        centers = (strides.detach() + EDGE_TOLERANCE).floor() - center_offsets
        is_covered = (
            (strides - centers <= width + EDGE_TOLERANCE)
            & (centers >= 0)
            & (centers < self.n_centers)
        )
        pairs = is_covered.ravel().nonzero()[:, 0]
        positions = (strides - centers).ravel().index_select(0, pairs) / width
        observation_indices = torch.arange(len(times), device=times.device).repeat(
            len(center_offsets)
        )
        return (
            observation_indices.index_select(0, pairs),
            centers.ravel().index_select(0, pairs).long(),
            positions.clamp(0, 1),
        )


class KernelSmoother(nn.Module):
    """Evaluate gridded curves at a batch's times and channels with an Epanechnikov kernel.

    Parameters
    ----------
    n_points : int, default=128
        Number of grid points, evenly spaced over [0, 1].
    bandwidth : float, default=None
        Kernel radius as a fraction of the window. None means 3 / `n_points`.

    Examples
    --------
    >>> data = uneven.read(uneven.synthetic_ward(8), label="outcome")
    >>> grid = torch.randn(8, len(data.channels), 128)
    >>> values = KernelSmoother()(grid, ObservationBatch.of(data))
    """

    def __init__(self, n_points: int = 128, bandwidth: float | None = None) -> None:
        super().__init__()
        check_integer("n_points", n_points, least=2)
        bandwidth = 3 / n_points if bandwidth is None else bandwidth
        check_positive("bandwidth", bandwidth)
        self.n_points, self.radius = n_points, bandwidth * (n_points - 1)
        if self.radius <= 0.5:
            raise InputError(
                f"`bandwidth=` is {bandwidth!r}; expected more than half the grid spacing, "
                f"{0.5 / (n_points - 1):.3g}."
            )

    def forward(self, grid: Tensor, batch: ObservationBatch) -> Tensor:
        """Evaluate `grid` at the observations of `batch`.

        Parameters
        ----------
        grid : Tensor of shape (..., series, channels, n_points)
            Curve values at the grid points.
        batch : ObservationBatch
            The times and channels to evaluate.

        Returns
        -------
        Tensor of shape (..., observations)
            The smoothed values.
        """
        if grid.ndim < 3 or (grid.shape[-3], grid.shape[-1]) != (len(batch), self.n_points):
            raise InputError(
                f"`grid=` has shape {tuple(grid.shape)}; expected "
                f"(..., {len(batch)} series, channels, {self.n_points} points)."
            )
        _check_channels(batch, grid.shape[-2])
        points, weights = self.compute_taps(batch.times)
        cells = (batch.series * grid.shape[-2] + batch.channels) * self.n_points + points
        flat_grid = grid.flatten(-3)
        tap_values = flat_grid.gather(-1, cells.ravel().expand(*flat_grid.shape[:-1], -1))
        return (tap_values.view(*flat_grid.shape[:-1], *cells.shape) * weights).sum(-2)

    def compute_taps(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """Return the grid indices near each time and their normalized weights, as (taps, times)."""
        positions, taps_per_side = times.clamp(0, 1) * (self.n_points - 1), math.ceil(self.radius)
        tap_offsets = torch.arange(1 - taps_per_side, taps_per_side + 1, device=times.device)[
            :, None
        ]
        points = positions.detach().floor() + tap_offsets
        clamped_points = points.clamp(0, self.n_points - 1)
        weights = self.evaluate_kernel((positions - points) / self.radius) * (
            points == clamped_points
        )
        return clamped_points.long(), weights / weights.sum(0)

    def evaluate_kernel(self, scaled_distances: Tensor) -> Tensor:
        return (1 - scaled_distances.square()).relu()

    def compute_quadrature_weights(self) -> Tensor:
        """Return the weight of each grid point in the curve's integral over the window."""
        count = 32 * (self.n_points - 1)
        points, weights = self.compute_taps((torch.arange(count) + 0.5) / count)
        return points.ravel().bincount(weights.ravel(), minlength=self.n_points) / count


class LinearInterpolation(KernelSmoother):
    """A smoother with a triangular kernel whose radius is one grid step."""

    def __init__(self, n_points: int) -> None:
        super().__init__(n_points)
        self.radius = 1.0

    def evaluate_kernel(self, scaled_distances: Tensor) -> Tensor:
        return 1 - scaled_distances.abs()
