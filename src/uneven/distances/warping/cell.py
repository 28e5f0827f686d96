"""The warping recurrence for one cell and one column, vectorized across lanes.

A cell's state is (level, mantissa). For DTW, where the inverse temperature `rate` is None, the
level is the minimum cost of a path to the cell. Otherwise, mantissa × 2^−level is the sum over
paths of a product of local factors: g = exp(−rate × cost) for soft-DTW, and g / (2 − g) for GAK. A
separate exponent per cell prevents overflow without logarithms.

An array of states stores all levels first, then all mantissas.
"""

import math

import numpy as np

from uneven.core.types import Array
from uneven.kernels.arithmetic import (
    exp2_neg_fraction,
    exp2_neg_integer,
    extract_exponent,
    extract_mantissa,
    round_to_nearest,
    select_if_less,
)
from uneven.kernels.block import BLOCK_ROWS, LANES, Block, load_block, load_vector, store_block
from uneven.kernels.jit import jit_inline

LOG_2 = math.log(2)

type CellState = tuple[Block, Block]  # (level, mantissa)


@jit_inline
def compute_cell(
    cost: Block,
    above: CellState,
    left: CellState,
    corner: CellState,
    rate: float | None,
    is_gak: bool,
) -> tuple[CellState, Block, Block]:
    """Return the cell's state, and the fractions of its path mass from `above` and `corner`."""
    min_level = min(above[0], min(left[0], corner[0]))
    if rate is None:
        corner_fraction = select_if_less(min_level, corner[0], 0, 1)
        return (
            (min_level + cost, above[1]),
            select_if_less(min_level, above[0], 0, 1 - corner_fraction),
            corner_fraction,
        )
    from_above = above[1] * exp2_neg_integer(above[0] - min_level)
    from_corner = corner[1] * exp2_neg_integer(corner[0] - min_level)
    total = left[1] * exp2_neg_integer(left[0] - min_level) + from_corner + from_above
    exponent = cost * (rate / LOG_2)
    integer_part = round_to_nearest(exponent)
    factor = exp2_neg_fraction(min(exponent - integer_part, 0.5))
    if is_gak:
        factor = factor / (2 - factor * exp2_neg_integer(integer_part))
    return (min_level + integer_part, total * factor), from_above / total, from_corner / total


@jit_inline
def normalize_state(state: CellState) -> CellState:
    return state[0] - extract_exponent(state[1]), extract_mantissa(state[1])


@jit_inline
def advance_column(
    costs: Array, n_rows: int, column: Array, above: CellState, corner: CellState,
    rate: float | None, is_gak: bool, tape: Array | None, tape_index: int,
) -> CellState:  # fmt: skip
    """Advance `column` by one step and return its last state. `tape` records the fractions."""
    normalized = above
    for row in range(n_rows):
        left = load_state(column, row, rate)
        above, above_fraction, corner_fraction = compute_cell(
            load_vector(costs, row), above, left, corner, rate, is_gak
        )
        # Keep normalization off the critical path: a mantissa changes little within one column.
        normalized = above if rate is None else normalize_state(above)
        store_state(column, row, normalized, rate)
        if tape is not None:
            store_block(tape, 2 * (tape_index + row), above_fraction)
            store_block(tape, 2 * (tape_index + row) + 1, corner_fraction)
        corner = left
    return normalized


@jit_inline
def load_state(states: Array, index: int, rate: float | None) -> CellState:
    return load_vector(states, index), load_vector(
        states, index if rate is None else index + len(states) // 2
    )


@jit_inline
def store_state(states: Array, index: int, state: CellState, rate: float | None) -> None:
    store_block(states, index, state[0])
    if rate is not None:
        store_block(states, index + len(states) // 2, state[1])


@jit_inline
def mark_unreachable(states: Array, start: int, stop: int) -> None:
    """Set the level of states[start:stop] to infinity."""
    for index in range(start, stop):
        for lane in range(LANES):
            states[index, lane], states[index + len(states) // 2, lane] = math.inf, 1


@jit_inline
def decode_total_cost(
    states: Array, index: int, lane: int, rate: float | None, is_gak: bool
) -> float:
    """Return a cell's minimum path cost (DTW), soft minimum (soft-DTW) or −log path sum (GAK)."""
    level = np.float64(states[index, lane])
    if rate is None:
        return float(level)
    negative_log_sum = float(
        level * LOG_2 - math.log(np.float64(states[index + len(states) // 2, lane]))
    )
    return negative_log_sum if is_gak else negative_log_sum / rate


@jit_inline
def compute_band_bounds(n: int, m: int, radius: int) -> tuple[int, int]:
    """Return the minimum and maximum of j − i in the band, widened to include both corners."""
    return min(0, m - n) - radius, max(0, m - n) + radius


@jit_inline
def set_band_mask(band_mask: Array, lane: int, low: int, high: int, lag: int) -> None:
    """Store the band of `lane`. `lag` is the first lane's j − i minus that of `lane`."""
    for row in range(BLOCK_ROWS):
        band_mask[row, lane] = -row - lag - (low + high) / 2
    band_mask[BLOCK_ROWS, lane] = (high - low) / 2


@jit_inline
def apply_band_mask(costs: Block, band_mask: Array, offset: int) -> Block:
    """Return `costs` with infinity outside the band. `offset` is j − i of the first cell."""
    return select_if_less(
        load_vector(band_mask, BLOCK_ROWS), abs(load_block(band_mask, 0) + offset), math.inf, costs
    )
