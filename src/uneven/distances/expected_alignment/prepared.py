"""Blocks of series prepared for expected alignment, and the base class shared with I-SEA."""

from typing import Protocol, Self

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.devices import can_align_on_gpu
from uneven.core.types import Array
from uneven.distances.engine.precision import MixedPrecisionBlock, subtract_self_costs
from uneven.distances.expected_alignment import band, legendre
from uneven.kernels.costs import get_cost_code
from uneven.preprocessing.interpolation import PackedFrames
lazy from uneven.distances.gpu import expected, tables


class AlignmentParameters(Protocol):
    """The attributes of a fitted `ExpectedAlignment` that its blocks read."""

    cost: str
    debias: bool

    def get_spectrum(self, dtype: DTypeLike) -> legendre.LegendreSpectrum: ...


class AlignmentBlock(MixedPrecisionBlock):
    """Interpolated series, with the debiasing shared by all estimators of the expected cost."""

    def __init__(
        self, distance: AlignmentParameters, frames: PackedFrames, dtype: DTypeLike
    ) -> None:
        super().__init__(
            dtype, has_zero_self_distance=bool(distance.debias), applies_sqrt=bool(distance.debias)
        )
        self.distance, self.frames = distance, frames
        self.cost_code = get_cost_code(distance.cost, frames.values.shape[1])
        self.all_indices = np.arange(len(frames.offsets) - 1)
        with np.errstate(all="ignore"):
            self.values = frames.values.astype(dtype, copy=False)
            self.self_costs = self._compute_self_costs()
        # Rounding error grows with the distance of the values from the channel centers, and
        # debiasing adds cancellation error between similar series.
        squared_norms = np.einsum("ij,ij->i", frames.values, frames.values)
        error_bounds = (
            1e-5 * squared_norms if distance.cost == "squared" else 1e-3 * np.sqrt(squared_norms)
        )
        self.fingerprints = np.add.reduceat(error_bounds, frames.offsets[:-1]) / np.diff(
            frames.offsets
        )
        self.precision_thresholds = self.fingerprints + 2e-3 * self.self_costs

    def _compute_self_costs(self) -> Array:
        if self.applies_sqrt:
            return self.compute_paired_costs(self, self.all_indices, self.all_indices)
        return np.zeros(len(self.all_indices))

    def compute_pairwise_costs(self, other: Self) -> Array:
        rows, columns = np.indices((len(self.all_indices), len(other.all_indices)))
        return self.compute_paired_costs(other, rows.ravel(), columns.ravel()).reshape(rows.shape)

    def compute_paired_costs(self, other: Self, rows: Array, columns: Array) -> Array:
        raise NotImplementedError

    def to_float64(self) -> Self:
        return type(self)(self.distance, self.frames, np.float64)

    def compute_raw_distances(self, other: Self) -> Array:
        with np.errstate(all="ignore"):
            return self._debias_costs(
                self.compute_pairwise_costs(other), self.self_costs[:, None] + other.self_costs
            )

    def compute_paired_values(self, other: Self, rows: Array, columns: Array) -> Array:
        costs = self.compute_paired_costs(other, rows, columns)
        return self._debias_costs(costs, self.self_costs[rows] + other.self_costs[columns])

    def get_series_arrays(self, index: int) -> tuple[Array, ...]:
        frame_slice = slice(*self.frames.offsets[index : index + 2])
        return self.frames.values[frame_slice], self.frames.starts[frame_slice]

    def _debias_costs(self, costs: Array, self_costs: Array) -> Array:
        return subtract_self_costs(2 * costs, self_costs) if self.applies_sqrt else costs


class ExpectedAlignmentBlock(AlignmentBlock):
    def __init__(
        self, distance: AlignmentParameters, frames: PackedFrames, dtype: DTypeLike
    ) -> None:
        self.spectrum = distance.get_spectrum(dtype)
        self.legendre_basis = legendre.build_legendre_basis(
            frames, self.spectrum.sqrt_eigenvalues, dtype
        )
        super().__init__(distance, frames, dtype)

    def compute_pairwise_costs(self, other: Self) -> Array:
        if self.should_use_gpu(other):
            x, y = (tables.to_device_float64(block.values, self.device) for block in (self, other))
            operands = (
                x,
                self.legendre_basis,
                self.all_indices[:, None],
                y,
                other.legendre_basis,
                other.all_indices,
            )
            return expected.compute_expected_costs_gpu(*operands, self.cost_code).numpy(force=True)
        shape = len(self.all_indices), len(other.all_indices)
        return self._compute_band_costs(other, band.make_pairwise_span(*shape), shape)

    def compute_paired_costs(self, other: Self, rows: Array, columns: Array) -> Array:
        # Listed pairs each compute their weights; the pairwise kernel shares them within groups.
        n_group_pairs = len(np.unique(self.legendre_basis.group_stops)) * len(
            np.unique(other.legendre_basis.group_stops)
        )
        n_terms, channels = len(self.spectrum.sqrt_eigenvalues), self.values.shape[1] + 4
        if (
            n_group_pairs * n_terms + len(self.all_indices) * len(other.all_indices) * channels
            < len(rows) * n_terms
        ):
            costs: Array = ExpectedAlignmentBlock.compute_pairwise_costs(self, other)[rows, columns]
            return costs
        return self._compute_band_costs(other, band.make_paired_spans(rows, columns), rows.shape)

    def should_use_gpu(self, other: Self) -> bool:
        max_length = max(np.diff(block.frames.offsets).max() for block in (self, other))
        return can_align_on_gpu(self.device, max_length)

    def _compute_band_costs(self, other: Self, spans: Array, shape: tuple[int, ...]) -> Array:
        costs = np.zeros(shape)
        band.accumulate_band_costs(
            self.values, self.legendre_basis, other.values, other.legendre_basis,
            spans, self.cost_code, self.spectrum, costs.ravel(), None,
        )  # fmt: skip
        return costs
