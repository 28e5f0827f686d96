"""The backward pass of the warping recurrence: alignments and gradients."""

import math

import numpy as np

from uneven.core.types import Array
from uneven.distances.warping.cell import compute_band_bounds
from uneven.distances.warping.single_pair import (
    STRIP_HEIGHT,
    compute_warping_cost,
    count_strip_steps,
    get_series_frames,
)
from uneven.kernels.block import BLOCK_ROWS, LANES
from uneven.kernels.jit import jit_inline, jit_kernel


@jit_kernel
def backtrack_alignment(
    x: Array, y: Array, radius: int, rate: float | None, is_gak: bool
) -> tuple[Array, Array]:
    """Return the cells (i, j) that paths visit, in reverse order, and their probabilities.

    For DTW, the cells are the optimal path. The result is empty if the cost overflows.
    """
    n, m = len(x), len(y)
    steps, low = count_strip_steps(n, m, radius), compute_band_bounds(n, m, radius)[0]
    tape = np.empty((-(-n // STRIP_HEIGHT) * steps * BLOCK_ROWS * 2, LANES), x.dtype)
    max_cells = n + m if rate is None else n * m
    cells, masses, count = np.empty((max_cells, 2), np.int32), np.empty(max_cells, x.dtype), 0
    min_mass = np.finfo(x.dtype).eps / 100
    # Probability mass of the current row and the row above, starting at column −1.
    current_row, upper_row = np.zeros(m + 1), np.zeros(m + 1)
    current_row[m] = math.isfinite(compute_warping_cost(x, y, radius, rate, is_gak, tape))
    first_column, last_column = m - 1, m - 1
    for i in range(n - 1, -1, -1):
        strip, lane = i // STRIP_HEIGHT, i % STRIP_HEIGHT // BLOCK_ROWS
        origin = (
            strip * steps + lane - max(0, strip * STRIP_HEIGHT + low)
        ) * BLOCK_ROWS + i % BLOCK_ROWS
        j, min_column, from_right, last_column = last_column, first_column, 0.0, -1
        while j >= 0 and (j >= min_column or from_right > min_mass):
            mass, from_right, current_row[j + 1] = current_row[j + 1] + from_right, 0.0, 0
            if mass > min_mass:
                tape_row = np.uintp(2 * (origin + j * BLOCK_ROWS))
                above_fraction, corner_fraction = (
                    tape[tape_row, lane],
                    tape[tape_row + np.uintp(1), lane],
                )
                upper_row[j + 1] += mass * above_fraction
                upper_row[j] += mass * corner_fraction
                from_right = mass * (1.0 - above_fraction - corner_fraction)
                cells[count, 0], cells[count, 1], masses[count] = i, j, mass
                count, first_column, last_column = count + 1, j - 1, max(last_column, j)
            j -= 1
        current_row, upper_row = upper_row, current_row
    return cells[:count], masses[:count]


@jit_kernel
def accumulate_alignment_costs(
    guide: Array, values: Array, offsets: Array, rows: Array, columns: Array, radius: int,
    rate: float | None, is_gak: bool, weights: Array, gradient: Array | None,
) -> None:  # fmt: skip
    """Align pairs on `guide`, and add the cost of each alignment on `values` to `weights`.

    If `gradient` is given, add the gradient of Σ weights · costs to it instead. If `guide` is
    `values`, this is the gradient of `compute_warping_cost`.
    """
    for k in range(len(rows)):
        pair = (
            get_series_frames(guide, offsets, rows[k]),
            get_series_frames(guide, offsets, columns[k]),
        )
        cells, masses = backtrack_alignment(*pair, radius, rate, is_gak)
        for step in range(len(masses)):
            i = np.uintp(offsets[rows[k]] + cells[step, 0])
            j = np.uintp(offsets[columns[k]] + cells[step, 1])
            if gradient is None:
                weights[k] += masses[step] * _compute_squared_distance(values, i, j)
                continue
            coefficient = 2 * weights[k] * masses[step]
            if rate is not None and is_gak:
                coefficient *= (
                    2 * rate / (2 - math.exp(-rate * _compute_squared_distance(values, i, j)))
                )
            _accumulate_frame_gradient(values, i, j, values.dtype.type(coefficient), gradient)
            _accumulate_frame_gradient(values, j, i, values.dtype.type(coefficient), gradient)


@jit_inline
def _compute_squared_distance(values: Array, i: np.uintp, j: np.uintp) -> float:
    cost = values.dtype.type(0)
    for channel in range(values.shape[1]):
        cost += (values[i, channel] - values[j, channel]) ** 2
    return float(cost)


@jit_inline
def _accumulate_frame_gradient(
    values: Array, i: np.uintp, j: np.uintp, coefficient: float, gradient: Array
) -> None:
    for channel in range(values.shape[1]):
        gradient[i, channel] += coefficient * (values[i, channel] - values[j, channel])
