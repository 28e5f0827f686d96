"""The warping cost of one pair, as a SIMD wavefront.

Each lane processes BLOCK_ROWS frames of `x`, one column behind the previous lane.
"""

import math

import numpy as np

from uneven.core.types import Array
from uneven.distances.warping.cell import (
    CellState,
    advance_column,
    apply_band_mask,
    compute_band_bounds,
    decode_total_cost,
    load_state,
    mark_unreachable,
    set_band_mask,
)
from uneven.kernels.block import (
    BLOCK_ROWS,
    LANES,
    load_block,
    load_slice,
    make_constant_block,
    shift_lanes,
    store_block,
)
from uneven.kernels.costs import SQUARED, accumulate_cost, allocate_lane_buffer
from uneven.kernels.jit import jit_inline, jit_kernel

STRIP_HEIGHT = BLOCK_ROWS * LANES  # frames of `x` processed concurrently


@jit_kernel
def compute_warping_cost(
    x: Array, y: Array, radius: int, rate: float | None, is_gak: bool, tape: Array | None
) -> float:
    """Return the total cost of aligning `x` and `y`. It is non-finite if any input value is.

    `tape`, if given, receives two rows of predecessor fractions for each strip, step and block row.
    """
    n, m, channels = len(x), len(y), x.shape[1]
    low, high = compute_band_bounds(n, m, radius)
    strip, column = (
        allocate_lane_buffer(x, channels * BLOCK_ROWS),
        allocate_lane_buffer(x, 2 * BLOCK_ROWS),
    )
    costs, band_mask = allocate_lane_buffer(x, BLOCK_ROWS), allocate_lane_buffer(x, BLOCK_ROWS + 1)
    for lane in range(LANES):
        set_band_mask(band_mask, lane, low, high, lane * (BLOCK_ROWS + 1))
    # Reverse `y`, so that a contiguous slice gives each lane the frame before the previous lane's.
    y_reversed = np.zeros((channels, m + 2 * LANES), x.dtype)
    for j in range(m):
        for channel in range(channels):
            y_reversed[channel, np.uintp(m + LANES - 2 - j)] = y[j, channel]
    boundary = np.empty((2, m + LANES + 1), x.dtype)  # the row above the strip, from column −1
    for j in range(boundary.shape[1]):
        boundary[0, j], boundary[1, j] = math.inf if j else 0, 1
    for i in range(0, n, STRIP_HEIGHT):
        height = min(STRIP_HEIGHT, n - i)
        for row in range(height):
            for channel in range(channels):
                strip[np.uintp(channel * BLOCK_ROWS + row % BLOCK_ROWS), row // BLOCK_ROWS] = x[
                    i + row, channel
                ]
        start, stop = max(0, i + low), min(m, i + STRIP_HEIGHT + high) + (height - 1) // BLOCK_ROWS
        mark_unreachable(column, 0, BLOCK_ROWS)
        last_state = load_state(column, 0, rate)
        corner = _shift_state_lanes(last_state, boundary, start)
        boundary[0, start] = math.inf
        for step in range(start, stop):
            local_costs = make_constant_block(x, 0)
            for channel in range(channels):
                frames = load_slice(y_reversed, channel, m + LANES - 2 - step)
                local_costs = accumulate_cost(
                    local_costs, load_block(strip, channel * BLOCK_ROWS) - frames, SQUARED
                )
            store_block(
                costs,
                0,
                apply_band_mask(local_costs, band_mask, step - i)
                if radius < max(n, m)
                else local_costs,
            )
            above = _shift_state_lanes(last_state, boundary, step + 1)
            tape_index = (
                i // STRIP_HEIGHT * count_strip_steps(n, m, radius) + step - start
            ) * BLOCK_ROWS
            last_state = advance_column(
                costs,
                min(BLOCK_ROWS, height),
                column,
                above,
                corner,
                rate,
                is_gak,
                tape,
                tape_index,
            )
            corner, finished_column = above, max(0, step - LANES + 2)
            boundary[0, finished_column], boundary[1, finished_column] = (
                column[BLOCK_ROWS - 1, -1],
                column[-1, -1],
            )
    return decode_total_cost(
        column, (n - 1) % BLOCK_ROWS, (n - 1) % STRIP_HEIGHT // BLOCK_ROWS, rate, is_gak
    )


@jit_kernel
def compute_paired_warping_costs(
    x: Array, x_offsets: Array, rows: Array, y: Array, y_offsets: Array, columns: Array,
    radius: int, rate: float | None, is_gak: bool,
) -> Array:  # fmt: skip
    """Return the float64 cost between series rows[k] of `x` and columns[k] of `y`, for each k."""
    costs = np.empty(len(rows))
    for k in range(len(rows)):
        x_frames, y_frames = (
            get_series_frames(x, x_offsets, rows[k]),
            get_series_frames(y, y_offsets, columns[k]),
        )
        if len(x_frames) < min(len(y_frames), STRIP_HEIGHT):  # Fill more lanes.
            x_frames, y_frames = y_frames, x_frames
        costs[k] = compute_warping_cost(x_frames, y_frames, radius, rate, is_gak, None)
    return costs


@jit_inline
def get_series_frames(frames: Array, offsets: Array, index: int) -> Array:
    return frames[offsets[index] : offsets[index + 1]]


@jit_inline
def count_strip_steps(n: int, m: int, radius: int) -> int:
    low, high = compute_band_bounds(n, m, radius)
    return min(m, STRIP_HEIGHT + high - low) + LANES - 1


@jit_inline
def _shift_state_lanes(last_state: CellState, boundary: Array, index: int) -> CellState:
    """Return each lane's upper neighbor: the previous lane's last state, or boundary[:, index]."""
    return shift_lanes(last_state[0], boundary[0, index]), shift_lanes(
        last_state[1], boundary[1, index]
    )
