"""Warping costs of all query-reference pairs, with one reference per SIMD lane."""

import math

import numpy as np

from uneven.core.types import Array
from uneven.distances.warping.cell import (
    advance_column,
    apply_band_mask,
    compute_band_bounds,
    decode_total_cost,
    load_state,
    mark_unreachable,
    set_band_mask,
    store_state,
)
from uneven.kernels.block import (
    BLOCK_ROWS,
    LANES,
    has_value_below,
    load_block,
    make_row_indices,
    store_block,
)
from uneven.kernels.costs import SQUARED, allocate_lane_buffer, compute_block_costs
from uneven.kernels.jit import jit_inline, jit_kernel

ScratchBuffers = tuple[Array, Array, Array, Array]


@jit_kernel
def compute_pairwise_warping_costs(
    x: Array, x_offsets: Array, y: Array, y_offsets: Array, is_symmetric: bool, radius: int,
    rate: float | None, is_gak: bool, search: tuple[Array, Array, Array, Array] | None,
) -> Array:  # fmt: skip
    """Return the float64 (queries, references) costs. `is_symmetric` means that `y` is `x`.

    `search` is (limits, slacks, nearest, excluded), for DTW only. A pair is abandoned early once
    its cost must exceed min(limits, nearest[:, -1]) + slacks for its query. `nearest` holds the
    lowest costs found so far, in ascending order.
    """
    n_queries, n_references, channels = len(x_offsets) - 1, len(y_offsets) - 1, x.shape[1]
    costs, max_length = np.empty((n_queries, n_references)), 0
    for reference in range(n_references):
        max_length = max(max_length, y_offsets[reference + 1] - y_offsets[reference])
    lane_buffer, boundary = (
        allocate_lane_buffer(x, max_length * channels),
        allocate_lane_buffer(x, 2 * (max_length + 1)),
    )
    scratch = (
        boundary,
        allocate_lane_buffer(x, 2 * BLOCK_ROWS),
        allocate_lane_buffer(x, BLOCK_ROWS),
        allocate_lane_buffer(x, BLOCK_ROWS + 1),
    )
    for first_reference in range(0, n_references, LANES):
        stop = min(first_reference + LANES, n_references)
        lengths = _pack_series(y, y_offsets[first_reference : stop + 1], lane_buffer)
        for query in range(stop if is_symmetric else n_queries):
            cutoff = math.inf
            if search is not None:
                limits, slacks, nearest, excluded = search
                cutoff = 1.001 * min(limits[query], nearest[query, -1]) + slacks[query]
            query_frames = x[x_offsets[query] : x_offsets[query + 1]]
            _run_recurrence(
                query_frames, lane_buffer, lengths, radius, rate, is_gak, cutoff, scratch
            )
            for reference in range(first_reference, stop):
                lane = reference - first_reference
                cost = decode_total_cost(boundary, lengths[lane], lane, rate, is_gak)
                costs[query, reference] = cost = cutoff if cost > cutoff else cost
                if is_symmetric:
                    costs[reference, query] = cost
                if search is not None and not excluded[query, reference]:
                    _insert_sorted(nearest[query], cost)
    return costs


@jit_inline
def _pack_series(y: Array, offsets: Array, lane_buffer: Array) -> Array:
    """Pack one series per lane, padded with infinity, and return their lengths."""
    lengths, max_length, channels = np.zeros(LANES, np.intp), 0, y.shape[1]
    for lane in range(len(offsets) - 1):
        lengths[lane] = offsets[lane + 1] - offsets[lane]
        max_length = max(max_length, lengths[lane])
    for j in range(max_length):
        for lane in range(LANES):
            is_valid = j < lengths[lane]
            frame = np.uintp(offsets[lane] + j if is_valid else 0)
            for channel in range(channels):
                row = np.uintp(j * channels + channel)
                lane_buffer[row, lane] = y[frame, channel] if is_valid else math.inf
    return lengths[: len(offsets) - 1]


@jit_inline
def _run_recurrence(
    x: Array, lane_buffer: Array, lengths: Array, radius: int, rate: float | None, is_gak: bool,
    cutoff: float, scratch: ScratchBuffers,
) -> None:  # fmt: skip
    """Align `x` with every lane, BLOCK_ROWS frames at a time.

    On return, boundary[j + 1] is cell j of the last row. Cells with cost >= `cutoff` are pruned,
    and columns reachable only from pruned cells are skipped.
    """
    boundary, column, costs, band_mask = scratch
    n, m, low, high = len(x), 0, 0, 0
    for lane in range(len(lengths)):
        lane_low, lane_high = compute_band_bounds(n, lengths[lane], radius)
        m, low, high = max(m, lengths[lane]), min(low, lane_low), max(high, lane_high)
    is_banded = radius < max(n, m)
    for lane in range(len(lengths) if is_banded else 0):
        lane_low, lane_high = compute_band_bounds(n, lengths[lane], radius)
        set_band_mask(band_mask, lane, lane_low, lane_high, 0)
    mark_unreachable(boundary, 0, m + 1)
    for lane in range(LANES):
        boundary[0, lane] = 0
    first_active, last_active = 0, -1
    for i in range(0, n, BLOCK_ROWS):
        start, stop = max(first_active, i + low), min(m, i + BLOCK_ROWS + high)
        rows, n_rows, previous_last_active = (
            make_row_indices(i, n - 1),
            min(BLOCK_ROWS, n - i),
            last_active,
        )
        corner = load_state(boundary, start, rate)
        mark_unreachable(boundary, start, start + 1)
        mark_unreachable(column, 0, BLOCK_ROWS)
        first_active, last_active = m if cutoff < math.inf else 0, -1
        for j in range(start, stop):
            local_costs = compute_block_costs(x, rows, lane_buffer, j * x.shape[1], SQUARED)
            store_block(
                costs,
                0,
                apply_band_mask(local_costs, band_mask, j - i) if is_banded else local_costs,
            )
            above = load_state(boundary, j + 1, rate)
            last_state = advance_column(costs, n_rows, column, above, corner, rate, is_gak, None, 0)
            store_state(boundary, j + 1, last_state, rate)
            corner = above
            if rate is None and cutoff < math.inf:
                if has_value_below(last_state[0], cutoff):
                    first_active, last_active = min(first_active, j), j
                elif j > previous_last_active and not has_value_below(
                    load_block(column, 0), cutoff
                ):
                    break
        if first_active == m:
            return


@jit_inline
def _insert_sorted(sorted_values: Array, value: float) -> None:
    """Insert `value` into the ascending `sorted_values`, and drop the maximum."""
    if value < sorted_values[-1]:
        index = len(sorted_values) - 1
        while index and sorted_values[index - 1] > value:
            sorted_values[index] = sorted_values[index - 1]
            index -= 1
        sorted_values[index] = value
