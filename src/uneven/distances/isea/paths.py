"""Sample random alignment paths, and compute statistics of pairs of series along them."""

import math
from typing import Any, NamedTuple

import numpy as np

from uneven.core.types import Array
from uneven.kernels.block import (
    BLOCK_ROWS,
    LANES,
    gather_row_indices,
    load_block,
    make_row_indices,
    store_block,
)
from uneven.kernels.costs import (
    EUCLIDEAN,
    SQUARED,
    accumulate_cost,
    accumulate_cost_gradient,
    allocate_lane_buffer,
    compute_block_costs,
    compute_block_dot_products,
    finalize_cost,
)
from uneven.kernels.jit import jit_inline, jit_kernel
from uneven.preprocessing.interpolation import PackedFrames

DOT_PRODUCT = -1  # The cost code for which `compute_tile_path_means` computes dot products.

# NumPy arrays and PyTorch tensors have no common static type.
type ArrayOrTensor = Any


class PathStatistics(NamedTuple):
    """The input of a weight function: means over each path's steps, of the uncentered values.

    Each array broadcasts to the shape (paths, ...pairs).
    """

    cost: ArrayOrTensor  # the local cost
    gap: ArrayOrTensor  # ‖x − y‖²
    dot: ArrayOrTensor  # ⟨x, y⟩
    x_square: ArrayOrTensor  # ‖x‖²
    y_square: ArrayOrTensor  # ‖y‖²
    channels: int


@jit_inline
def _apply_splitmix64(state: np.uint64) -> np.uint64:
    """Apply the SplitMix64 output function, so that a path is a pure function of its seed."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@jit_inline
def _sample_uniform(seed: np.uint64, counter: int) -> float:
    """Return number `counter` of the random stream `seed`, uniform in (0, 1]."""
    bits = _apply_splitmix64(
        _apply_splitmix64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    )
    return float(np.int64(bits >> np.uint64(11)) + 1) / 2.0**53


@jit_kernel
def sample_path_steps(frames: PackedFrames, series: int, seed: np.uint64, steps: Array) -> None:
    """Fill `steps` with the non-decreasing frame indices of `series` along a random path."""
    frame, last, length = frames.offsets[series], frames.offsets[series + 1] - 1, len(steps)
    if frames.is_index_clock:
        # Interleave "emit frame" and "advance" uniformly, so all sequences are equally likely.
        n_emitted = counter = 0
        while n_emitted < length:
            steps[n_emitted] = frame
            is_emitted = (
                _sample_uniform(seed, counter) * (length - n_emitted + last - frame)
                <= length - n_emitted
            )
            n_emitted, frame, counter = n_emitted + is_emitted, frame + 1 - is_emitted, counter + 1
        return
    remaining_fraction = 1.0
    for step in range(length):
        # The minimum of n uniform times leaves a fraction U^(1/n) of the window.
        remaining_fraction *= _sample_uniform(seed, step) ** (1 / (length - step))
        while frame < last and frames.starts[frame + 1] <= 1 - remaining_fraction:
            frame += 1
        steps[step] = frame


@jit_kernel
def sample_path_lengths(
    seeds: Array,
    min_length: int,
    max_length: int,
    lengths: Array,
    weights: Array,
    bandwidths: Array,
) -> Array:
    """Return (paths, pairs) lengths, rejection-sampled from each pair's weighted KDE."""
    sampled = np.empty_like(lengths)
    for pair in range(len(seeds)):
        counter = 0
        for path in range(len(lengths)):
            while True:
                length = (
                    max_length
                    + 1
                    - math.ceil(
                        _sample_uniform(seeds[pair], counter) * (max_length - min_length + 1)
                    )
                )
                # The weights sum to 1 and the kernel peaks at 1, so 1 is an envelope.
                density, threshold = 0.0, _sample_uniform(seeds[pair], counter + 1)
                counter += 2
                if bandwidths[pair] == np.inf:
                    break
                for other in range(len(lengths)):
                    z_score = (lengths[other, pair] - length) / bandwidths[pair]
                    density += weights[other, pair] * math.exp(-0.5 * z_score * z_score)
                if threshold <= density:
                    break
            sampled[path, pair] = length
    return sampled


@jit_kernel
def compute_path_statistics(
    x: PackedFrames, rows: Array, y: PackedFrames, columns: Array, centers: Array, cost_code: int,
    lengths: Array, x_seeds: Array, y_seeds: Array,
) -> Array:  # fmt: skip
    """Return the `PathStatistics` arrays of the listed pairs: float64, (5, paths, pairs)."""
    means = np.zeros((5, len(lengths), len(rows)))
    for pair in range(len(rows)):
        for path in range(len(lengths)):
            length = lengths[path, pair]
            x_steps, y_steps = np.empty(length, np.int64), np.empty(length, np.int64)
            sample_path_steps(x, rows[pair], x_seeds[path, pair], x_steps)
            sample_path_steps(y, columns[pair], y_seeds[path, pair], y_steps)
            costs = squared_distances = dots = x_squares = y_squares = 0.0
            for step in range(length):
                i, j, partial_cost = x_steps[step], y_steps[step], 0.0
                for channel in range(len(centers)):
                    difference = x.values[i, channel] - y.values[j, channel]
                    partial_cost, squared_distances = (
                        accumulate_cost(partial_cost, difference, cost_code),
                        squared_distances + difference * difference,
                    )
                    a = x.values[i, channel] + centers[channel]
                    b = y.values[j, channel] + centers[channel]
                    dots, x_squares, y_squares = dots + a * b, x_squares + a * a, y_squares + b * b
                costs += finalize_cost(partial_cost, cost_code)
            for field, value in enumerate((costs, squared_distances, dots, x_squares, y_squares)):
                means[field, path, pair] = value / length
    return means


@jit_kernel
def sample_shared_path_steps(
    frames: PackedFrames, group_stops: Array, path_offsets: Array, seeds: Array
) -> Array:
    """Return each series' frame indices along the shared paths: (steps of all paths, series)."""
    steps = np.empty((path_offsets[-1], len(group_stops)), np.int32)
    sampled = np.empty(path_offsets[-1], np.int64)
    group_start: Any = np.intp(0)  # A literal would compile `sample_path_steps` once more.
    while group_start < len(group_stops):
        for path in range(len(seeds)):
            sample_path_steps(
                frames,
                group_start,
                seeds[path],
                sampled[path_offsets[path] : path_offsets[path + 1]],
            )
        for step in range(len(sampled)):
            for series in range(group_start, group_stops[group_start]):
                steps[step, series] = (
                    sampled[step] + frames.offsets[series] - frames.offsets[group_start]
                )
        group_start = group_stops[group_start]
    return steps


@jit_kernel
def compute_tile_path_means(
    x: Array, x_steps: Array, y: Array, y_steps: Array, path_offsets: Array, cost_code: int,
    means: Array, gradient: Array | None,
) -> None:  # fmt: skip
    """Fill `means` with the mean cost and mean squared distance of every pair along every path.

    If `gradient` is given, add the gradient with respect to `y` of their sum, weighted by `means`,
    to it instead. `means` has shape (2, paths, queries, references). Queries follow shared path p;
    references, one per lane, follow its mirror path p ^ 1.
    """
    n_queries, last_query = x_steps.shape[1], x_steps.shape[1] - 1
    lane_buffer, lane_gradient = (
        allocate_lane_buffer(x, x.shape[1]),
        allocate_lane_buffer(x, x.shape[1]),
    )
    costs, squared_distances = (
        allocate_lane_buffer(x, n_queries + BLOCK_ROWS),
        allocate_lane_buffer(x, n_queries + BLOCK_ROWS),
    )
    for path in range(len(path_offsets) - 1):
        length, step_weight = (
            path_offsets[path + 1] - path_offsets[path],
            1 / (path_offsets[path + 1] - path_offsets[path]),
        )
        for first_reference in range(0, y_steps.shape[1], LANES):
            lane_count = min(LANES, y_steps.shape[1] - first_reference)
            costs.fill(0)
            squared_distances.fill(0)
            if gradient is not None:
                for q in range(n_queries):
                    for lane in range(lane_count):
                        costs[q, lane] = means[0, path, q, first_reference + lane] * step_weight
                        squared_distances[q, lane] = (
                            means[1, path, q, first_reference + lane] * step_weight
                        )
            for step in range(length):
                i, j = path_offsets[path] + step, path_offsets[path ^ 1] + step
                for lane in range(lane_count):
                    frame = np.uintp(y_steps[j, first_reference + lane])
                    for channel in range(x.shape[1]):
                        lane_buffer[channel, lane] = y[frame, channel]
                for q in range(0, n_queries, BLOCK_ROWS):
                    rows = gather_row_indices(x_steps, i, make_row_indices(q, last_query))
                    if gradient is None:
                        squared_distance = local_cost = compute_block_costs(
                            x, rows, lane_buffer, 0, SQUARED
                        )
                        if cost_code == EUCLIDEAN:
                            local_cost = finalize_cost(squared_distance, EUCLIDEAN)
                        elif cost_code == DOT_PRODUCT:
                            local_cost = compute_block_dot_products(
                                x, rows, lane_buffer, x.shape[1]
                            )
                        elif cost_code != SQUARED:
                            local_cost = compute_block_costs(x, rows, lane_buffer, 0, cost_code)
                        store_block(costs, q, load_block(costs, q) + local_cost)
                        store_block(
                            squared_distances,
                            q,
                            load_block(squared_distances, q) + squared_distance,
                        )
                    else:
                        accumulate_cost_gradient(
                            x, rows, lane_buffer, 0, cost_code, load_block(costs, q), lane_gradient
                        )
                        accumulate_cost_gradient(
                            x,
                            rows,
                            lane_buffer,
                            0,
                            SQUARED,
                            load_block(squared_distances, q),
                            lane_gradient,
                        )
                if gradient is not None:
                    for lane in range(lane_count):
                        for channel in range(x.shape[1]):
                            gradient[y_steps[j, first_reference + lane], channel] += lane_gradient[
                                channel, lane
                            ]
                    lane_gradient.fill(0)
            if gradient is None:
                for q in range(n_queries):
                    for lane in range(lane_count):
                        means[0, path, q, first_reference + lane] = costs[q, lane] * step_weight
                        means[1, path, q, first_reference + lane] = (
                            squared_distances[q, lane] * step_weight
                        )
