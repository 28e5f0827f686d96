"""The Legendre factors of the expected alignment.

The probability that a random path pairs frame i of one series with frame j of another is
W[i, j] = Σ_k a[i, k] · b[j, k], where `a` depends on the first series' frames alone and `b`
on the second's: the integral of the k-th Legendre polynomial over the frame, times √λ_k.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.types import Array
from uneven.data.ragged import compute_offsets, gather_segments
from uneven.kernels.jit import jit_inline, jit_kernel
from uneven.preprocessing.interpolation import PackedFrames


class LegendreSpectrum(NamedTuple):
    """The eigenvalues for a range of path lengths, truncated for one floating-point precision."""

    sqrt_eigenvalues: Array  # √λ_k, for the non-negligible terms
    min_path_length: int
    log_weight_cutoff: float  # Frame pairs with weight below about exp(−cutoff) are skipped.


class LegendreBasis(NamedTuple):
    """Legendre factors. Consecutive series with equal frame starts form a group sharing them."""

    offsets: Array  # (series + 1,) into the frames
    group_stops: Array  # (series,) exclusive end index of the series' group
    factor_offsets: Array  # (series,) first row of the series' group in `factors` and `angles`
    factors: Array  # (rows, terms)
    angles: Array  # (rows,) arcsin √start, the variance-stabilizing transform of path position
    is_index_clock: bool


@lru_cache(maxsize=32)
def compute_spectrum(path_lengths: tuple[int, int], dtype: DTypeLike) -> LegendreSpectrum:
    min_eigenvalue, log_weight_cutoff = (
        (1e-8, 13.0) if np.dtype(dtype) == np.float32 else (1e-17, 32.0)
    )
    lengths = np.arange(path_lengths[0], path_lengths[1] + 1.0)
    eigenvalues, products = [], np.ones(len(lengths))
    while products.mean() > min_eigenvalue:
        eigenvalues.append(products.mean())
        products *= np.maximum(lengths - len(eigenvalues), 0) / (lengths + len(eigenvalues))
    return LegendreSpectrum(np.sqrt(eigenvalues), path_lengths[0], log_weight_cutoff)


def build_legendre_basis(
    frames: PackedFrames, sqrt_eigenvalues: Array, dtype: DTypeLike
) -> LegendreBasis:
    is_group_start = _find_group_starts(frames.offsets, frames.starts)
    group_starts, group_ids = np.flatnonzero(is_group_start), np.cumsum(is_group_start) - 1
    frame_indices, row_offsets = gather_segments(frames.offsets, group_starts)
    starts = frames.starts[frame_indices]
    factors = np.zeros((len(starts), len(sqrt_eigenvalues)), dtype)
    _fill_factors(row_offsets, starts, frames.is_index_clock, sqrt_eigenvalues, factors)
    group_stops = compute_offsets(np.bincount(group_ids))[1:][group_ids]
    angles = np.arcsin(np.sqrt(starts))
    return LegendreBasis(
        frames.offsets, group_stops, row_offsets[group_ids], factors, angles, frames.is_index_clock
    )


@jit_kernel
def _find_group_starts(offsets: Array, starts: Array) -> Array:
    is_group_start = np.ones(len(offsets) - 1, np.bool_)
    for series in range(1, len(is_group_start)):
        length = offsets[series + 1] - offsets[series]
        if length == offsets[series] - offsets[series - 1]:
            frame = offsets[series]
            while frame < offsets[series + 1] and starts[frame] == starts[frame - length]:
                frame += 1
            is_group_start[series] = frame < offsets[series + 1]
    return is_group_start


@jit_inline
def compute_tail_integrals(start: float, out: Array) -> None:
    """Set out[k] to the integral of P_k(2p − 1) over p from `start` to 1."""
    x = 2 * start - 1
    out[0] = 1 - start
    previous, current = 1.0, x
    for k in range(1, len(out)):
        following = (2 * k + 1) / (k + 1) * x * current - k / (k + 1) * previous
        out[k] = (previous - following) / (4 * k + 2)
        previous, current = current, following


@jit_kernel
def compute_factor_scales(sqrt_eigenvalues: Array) -> Array:
    """Return the multipliers that convert the integrals of P_k to factors."""
    scales = np.empty(len(sqrt_eigenvalues))
    for k in range(len(sqrt_eigenvalues)):
        scales[k] = sqrt_eigenvalues[k] * math.sqrt(2 * k + 1)
    return scales


@jit_kernel
def _fill_factors(
    offsets: Array, starts: Array, is_index_clock: bool, sqrt_eigenvalues: Array, factors: Array
) -> None:
    n_terms, scales = len(sqrt_eigenvalues), compute_factor_scales(sqrt_eigenvalues)
    tail, next_tail = np.empty(n_terms), np.empty(n_terms)
    for group in range(len(offsets) - 1):
        first_row, length = offsets[group], offsets[group + 1] - offsets[group]
        next_tail.fill(0)
        for i in range(length - 1, -1, -1):
            if is_index_clock:
                # Hahn recurrence for the mean of P_k under Beta(i + 1, length − i).
                previous, current = 0.0, 1 / length
                for k in range(min(n_terms, length)):
                    factors[first_row + i, k] = current * scales[k]
                    following = (2 * k + 1) * (2 * i + 1 - length) * current - k * (
                        length - k
                    ) * previous
                    previous, current = current, following * (1 / ((k + 1) * (length + k + 1)))
            else:
                compute_tail_integrals(starts[first_row + i], tail)
                for k in range(n_terms):
                    factors[first_row + i, k] = (tail[k] - next_tail[k]) * scales[k]
                    next_tail[k] = tail[k]
