"""The expected cost Σ W[i, j] · cost(x_i, y_j), over the band where W is not negligible."""

import math

import numpy as np

from uneven.core.types import Array
from uneven.distances.expected_alignment.legendre import LegendreBasis, LegendreSpectrum
from uneven.kernels.block import (
    BLOCK_ROWS,
    LANES,
    accumulate_rows,
    load_block,
    make_constant_block,
    make_row_indices,
    store_block,
    sum_and_clear,
)
from uneven.kernels.costs import (
    accumulate_cost_gradient,
    allocate_lane_buffer,
    compute_block_costs,
    compute_block_dot_products,
    pack_frames,
)
from uneven.kernels.jit import jit_inline, jit_kernel


def make_pairwise_span(n_queries: int, n_references: int) -> Array:
    """Return the span that covers every query-reference pair."""
    return np.array([[0, n_queries, 0, n_references]])


def make_paired_spans(queries: Array, references: Array) -> Array:
    """Return one span for each pair (queries[k], references[k])."""
    return np.stack([queries, queries + 1, references, references + 1], axis=1)


@jit_inline
def _get_frame_count(basis: LegendreBasis, series: int) -> int:
    return int(basis.offsets[series + 1] - basis.offsets[series])


@jit_inline
def _count_angles_below(angles: Array, first: int, length: int, limit: float) -> int:
    low, high = 0, length
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if angles[first + middle] < limit else (low, middle)
    return low


@jit_inline
def _fill_band_weights(
    x_basis: LegendreBasis, query: int, y_basis: LegendreBasis, reference: int, j: int,
    spectrum: LegendreSpectrum, y_factors: Array, weights: Array,
) -> tuple[int, int]:  # fmt: skip
    """Fill `weights` with W for LANES reference frames from `j`; return the query frame range."""
    x_length, y_length = _get_frame_count(x_basis, query), _get_frame_count(y_basis, reference)
    x_row, y_row = x_basis.factor_offsets[query], y_basis.factor_offsets[reference]
    variance, n_terms = 1 / spectrum.min_path_length, len(spectrum.sqrt_eigenvalues)
    if x_basis.is_index_clock:
        variance += 1 / x_length + 1 / y_length
        n_terms = min(n_terms, x_length, y_length)
    half_width = math.sqrt(spectrum.log_weight_cutoff * variance)
    y_end = y_basis.angles[y_row + j + LANES] if j + LANES < y_length else math.pi / 2
    low = max(
        0,
        _count_angles_below(x_basis.angles, x_row, x_length, y_basis.angles[y_row + j] - half_width)
        - 1,
    )
    high = _count_angles_below(x_basis.angles, x_row, x_length, y_end + half_width)
    for i in range(low, high, BLOCK_ROWS):
        rows = make_row_indices(x_row + i, x_row + x_length - 1)
        store_block(
            weights, i - low, compute_block_dot_products(x_basis.factors, rows, y_factors, n_terms)
        )
    store_block(weights, high - low, make_constant_block(weights, 0))
    return low, high


@jit_kernel
def accumulate_band_costs(
    x: Array, x_basis: LegendreBasis, y: Array, y_basis: LegendreBasis, spans: Array,
    cost_code: int, spectrum: LegendreSpectrum, pair_values: Array, gradient: Array | None,
) -> None:  # fmt: skip
    """Add the expected costs to `pair_values`.

    If `gradient` is given, add the gradient of Σ pair_values · costs with respect to `y` to it
    instead. A span (q0, q1, r0, r1) covers queries q0:q1 against references r0:r1, and corresponds
    to the next (q1 − q0) × (r1 − r0) entries of `pair_values`. W is computed once per pair of
    groups, LANES columns at a time, which amortizes its cost and keeps it in cache.
    """
    channels, max_length, max_references = x.shape[1], 0, 0
    for query in range(len(x_basis.factor_offsets)):
        max_length = max(max_length, _get_frame_count(x_basis, query))
    for span in range(len(spans)):
        max_references = max(max_references, spans[span, 3] - spans[span, 2])
    lane_buffer = allocate_lane_buffer(x, max_references * channels)
    lane_gradient = allocate_lane_buffer(x, 0 if gradient is None else max_references * channels)
    weights, y_factors = (
        allocate_lane_buffer(x, max_length + BLOCK_ROWS),
        allocate_lane_buffer(x, len(spectrum.sqrt_eigenvalues)),
    )
    sums, span_offset = allocate_lane_buffer(x, max_references), 0
    for span in range(len(spans)):
        q0, q1, r0, r1 = spans[span, 0], spans[span, 1], spans[span, 2], spans[span, 3]
        r_start = r0
        while r_start < r1:
            r_stop, y_length = (
                min(y_basis.group_stops[r_start], r1),
                _get_frame_count(y_basis, r_start),
            )
            for j in range(0, y_length, LANES):
                lane_count = min(LANES, y_length - j)
                pack_frames(
                    y_basis.factors, y_basis.factor_offsets[r_start] + j, lane_count, y_factors, 0
                )
                for r in range(r_start, r_stop):
                    pack_frames(
                        y, y_basis.offsets[r] + j, lane_count, lane_buffer, (r - r_start) * channels
                    )
                q_start = q0
                while q_start < q1:
                    q_stop = min(x_basis.group_stops[q_start], q1)
                    low, high = _fill_band_weights(
                        x_basis, q_start, y_basis, r_start, j, spectrum, y_factors, weights
                    )
                    for q in range(q_start, q_stop):
                        first_pair = span_offset + (q - q0) * (r1 - r0) + r_start - r0
                        for i in range(low, high, BLOCK_ROWS):
                            rows = make_row_indices(
                                x_basis.offsets[q] + i, x_basis.offsets[q + 1] - 1
                            )
                            weight = load_block(weights, i - low)
                            for r in range(r_stop - r_start):
                                if gradient is None:
                                    costs = compute_block_costs(
                                        x, rows, lane_buffer, r * channels, cost_code
                                    )
                                    accumulate_rows(sums, r, weight * costs)
                                elif pair_values[first_pair + r] != 0:
                                    scaled_weight = weight * make_constant_block(
                                        x, pair_values[first_pair + r]
                                    )
                                    accumulate_cost_gradient(
                                        x,
                                        rows,
                                        lane_buffer,
                                        r * channels,
                                        cost_code,
                                        scaled_weight,
                                        lane_gradient,
                                    )
                        for r in range(r_stop - r_start):
                            pair_values[first_pair + r] += sum_and_clear(sums, r)
                    q_start = q_stop
                if gradient is not None:
                    for r in range(r_start, r_stop):
                        for lane in range(lane_count):
                            for channel in range(channels):
                                derivative = lane_gradient[(r - r_start) * channels + channel, lane]
                                gradient[y_basis.offsets[r] + j + lane, channel] += derivative
                    lane_gradient[: (r_stop - r_start) * channels].fill(0)
            r_start = r_stop
        span_offset += (q1 - q0) * (r1 - r0)
