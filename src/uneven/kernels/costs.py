"""The local cost between two frames and its gradient, for a SIMD block of frame pairs.

The frames of one operand are rows of `x`, of shape (frames, channels). Those of the other are
packed in `lane_buffer`, with one frame per lane and one row per channel, from row `first_row`.
"""

import math

import numpy as np

from uneven.core.types import Array
from uneven.kernels.arithmetic import divide_or_zero, select_if_less
from uneven.kernels.block import (
    LANES,
    Block,
    RowIndices,
    accumulate_rows,
    broadcast_column,
    broadcast_row,
    make_constant_block,
)
from uneven.kernels.jit import jit_inline

EUCLIDEAN, SQUARED, MANHATTAN, CHEBYSHEV = range(4)
COST_CODES = {
    "euclidean": EUCLIDEAN,
    "squared": SQUARED,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
}


def get_cost_code(name: str, channels: int) -> int:
    # With one channel, the Euclidean cost equals the Manhattan cost and needs no square root.
    return MANHATTAN if channels == 1 and name == "euclidean" else COST_CODES[name]


@jit_inline
def accumulate_cost(partial_cost: Block, difference: Block, cost_code: int) -> Block:
    """Add one channel's `difference` to `partial_cost`. Accepts scalars and blocks."""
    if cost_code == MANHATTAN:
        return partial_cost + abs(difference)
    if cost_code == CHEBYSHEV:
        return max(partial_cost, abs(difference))
    return partial_cost + difference * difference


@jit_inline
def finalize_cost(partial_cost: Block, cost_code: int) -> Block:
    return math.sqrt(partial_cost) if cost_code == EUCLIDEAN else partial_cost


@jit_inline
def _accumulate_block_costs(
    x: Array, rows: RowIndices, lane_buffer: Array, first_row: int, cost_code: int
) -> Block:
    partial_cost = make_constant_block(x, 0)
    for channel in range(x.shape[1]):
        partial_cost = accumulate_cost(
            partial_cost,
            broadcast_row(lane_buffer, first_row + channel) - broadcast_column(x, rows, channel),
            cost_code,
        )
    return partial_cost


@jit_inline
def compute_block_costs(
    x: Array, rows: RowIndices, lane_buffer: Array, first_row: int, cost_code: int
) -> Block:
    """Return the costs between x[rows] and the frames packed from `first_row`."""
    # A constant `cost_code` in each call removes the branch from the innermost loop.
    if cost_code == MANHATTAN:
        return _accumulate_block_costs(x, rows, lane_buffer, first_row, MANHATTAN)
    if cost_code == CHEBYSHEV:
        return _accumulate_block_costs(x, rows, lane_buffer, first_row, CHEBYSHEV)
    return finalize_cost(
        _accumulate_block_costs(x, rows, lane_buffer, first_row, SQUARED), cost_code
    )


@jit_inline
def accumulate_cost_gradient(
    x: Array,
    rows: RowIndices,
    lane_buffer: Array,
    first_row: int,
    cost_code: int,
    weights: Block,
    gradient: Array,
) -> None:
    """Add the gradient of (weights × costs).sum() with respect to `lane_buffer` to `gradient`."""
    costs = (
        make_constant_block(x, 0.5)
        if cost_code == SQUARED
        else compute_block_costs(x, rows, lane_buffer, first_row, cost_code)
    )
    scaled_weights = divide_or_zero(weights, costs)
    for channel in range(x.shape[1]):
        difference = broadcast_row(lane_buffer, first_row + channel) - broadcast_column(
            x, rows, channel
        )
        if cost_code == MANHATTAN:
            channel_gradient = weights * divide_or_zero(difference, abs(difference))
        elif cost_code == CHEBYSHEV:
            channel_gradient = weights * select_if_less(
                abs(difference), costs, 0, divide_or_zero(difference, costs)
            )
        else:
            channel_gradient = scaled_weights * difference
        accumulate_rows(gradient, first_row + channel, channel_gradient)


@jit_inline
def allocate_lane_buffer(like: Array, count: int) -> Array:
    """Return a zeroed (count, LANES) buffer, 64-byte aligned so that no load spans cache lines."""
    flat = np.zeros((count + 1) * LANES, like.dtype)
    padding = np.intp(-flat.ctypes.data % np.uintp(64)) // flat.itemsize
    return flat[padding : padding + count * LANES].reshape(count, LANES)


@jit_inline
def pack_frames(frames: Array, start: int, count: int, lane_buffer: Array, first_row: int) -> None:
    """Copy `count` consecutive frames into the lanes, and zero the remaining lanes."""
    for column in range(frames.shape[1]):
        for lane in range(LANES):
            lane_buffer[first_row + column, lane] = (
                frames[start + lane, column] if lane < count else 0
            )


@jit_inline
def compute_block_dot_products(x: Array, rows: RowIndices, lane_buffer: Array, width: int) -> Block:
    """Return the dot products of x[rows] with the packed frames, over `width` columns."""
    dot_products = make_constant_block(x, 0)
    for column in range(width):
        dot_products = dot_products + broadcast_row(lane_buffer, column) * broadcast_column(
            x, rows, column
        )
    return dot_products
