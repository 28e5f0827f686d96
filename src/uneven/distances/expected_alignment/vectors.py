"""Series as Legendre vectors, whose Euclidean distance is the debiased squared-cost alignment."""

import math

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.memory import check_available_memory
from uneven.core.types import Array
from uneven.data.series import SeriesSet
from uneven.distances.expected_alignment.legendre import (
    LegendreBasis,
    build_legendre_basis,
    compute_factor_scales,
    compute_tail_integrals,
)
from uneven.kernels.jit import jit_kernel
from uneven.preprocessing.interpolation import FrameInterpolator, PackedFrames, StepFunctions


def compute_legendre_vectors(
    data: SeriesSet, interpolator: FrameInterpolator, sqrt_eigenvalues: Array
) -> Array:
    """Return float64 vectors of shape (series, channels × terms)."""
    if interpolator.clock == "index":
        return compute_frame_vectors(interpolator.compute_frames(data), sqrt_eigenvalues)
    vectors = _project_step_functions(
        interpolator.compute_step_functions(data),
        len(data.channels),
        sqrt_eigenvalues * math.sqrt(2),
    )
    return vectors.reshape(len(data), -1)


def compute_frame_vectors(frames: PackedFrames, sqrt_eigenvalues: Array) -> Array:
    vectors = project_frames(
        frames.values, build_legendre_basis(frames, sqrt_eigenvalues * math.sqrt(2), np.float64)
    )
    return vectors.reshape(len(vectors), -1)


def allocate_vectors(count: int, width: int, dtype: DTypeLike) -> Array:
    check_available_memory(
        np.dtype(dtype).itemsize * count * width,
        "The Legendre vector matrix",
        "Process the series in batches.",
    )
    return np.empty((count, width), dtype)


@jit_kernel
def project_frames(values: Array, basis: LegendreBasis) -> Array:
    """Return the (series, channels, terms) projection of each series' frames onto its factors."""
    channels, n_terms = values.shape[1], basis.factors.shape[1]
    vectors = np.zeros((len(basis.factor_offsets), channels, n_terms), values.dtype)
    for series in range(len(vectors)):
        start, transposed = basis.offsets[series], np.zeros((n_terms, channels), values.dtype)
        for i in range(basis.offsets[series + 1] - start):
            frame, row = np.uintp(start + i), np.uintp(basis.factor_offsets[series] + i)
            if channels > n_terms:  # Only the inner loop is vectorized, so make it the longer.
                for k in range(n_terms):
                    factor = basis.factors[row, k]
                    for channel in range(channels):
                        transposed[k, channel] += factor * values[frame, channel]
                continue
            for channel in range(channels):
                value = values[frame, channel]
                for k in range(n_terms):
                    vectors[series, channel, k] += value * basis.factors[row, k]
        for channel in range(channels if channels > n_terms else 0):
            for k in range(n_terms):
                vectors[series, channel, k] = transposed[k, channel]
    return vectors


@jit_kernel
def project_frames_adjoint(vectors: Array, basis: LegendreBasis) -> Array:
    """Apply the adjoint of `project_frames`, which backpropagates its gradient."""
    channels, n_terms = vectors.shape[1:]
    values = np.zeros((basis.offsets[-1], channels), vectors.dtype)
    for series in range(len(vectors)):
        start, transposed = basis.offsets[series], vectors[series].T.copy()
        for i in range(basis.offsets[series + 1] - start):
            frame, row = np.uintp(start + i), np.uintp(basis.factor_offsets[series] + i)
            for k in range(n_terms):
                factor = basis.factors[row, k]
                for channel in range(channels):
                    values[frame, channel] += factor * transposed[k, channel]
    return values


@jit_kernel
def _project_step_functions(steps: StepFunctions, channels: int, sqrt_eigenvalues: Array) -> Array:
    """Project step functions as sums of jumps, integrating each channel at its own timestamps."""
    vectors = np.zeros((len(steps.offsets) - 1, channels, len(sqrt_eigenvalues)))
    scales, tail, levels = (
        compute_factor_scales(sqrt_eigenvalues),
        np.empty(len(sqrt_eigenvalues)),
        np.empty(channels),
    )
    onset = -1.0
    for series in range(len(vectors)):
        levels.fill(0)
        for observation in range(steps.offsets[series], steps.offsets[series + 1]):
            if steps.onsets[observation] != onset:
                onset = steps.onsets[observation]
                compute_tail_integrals(onset, tail)
            channel = steps.channels[observation]
            jump, vector = steps.levels[observation] - levels[channel], vectors[series, channel]
            levels[channel] = steps.levels[observation]
            for k in range(len(sqrt_eigenvalues)):
                vector[k] += jump * tail[k] * scales[k]
    return vectors
