"""DeepLIFT's rescale rule (Shrikumar et al., 2017), from pooled convolutions back to frames.

The reference input is 0: every channel is constant at its median.
"""

import math

import numpy as np

from uneven.core.parallel import map_in_threads
from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.features.random_convolutions import (
    FILTER_OUTPUTS_PER_CHUNK,
    MAX_CHANNELS_PER_FILTER,
    THRESHOLDS_PER_FILTER,
    RandomConvolutions,
    allocate_padded_buffer,
    compute_margin,
    compute_views,
    convolve_simd_block,
    mix_channels,
)
from uneven.kernels.arithmetic import select_if_less
from uneven.kernels.block import LANES, load_vector, store_block
from uneven.kernels.costs import allocate_lane_buffer
from uneven.kernels.jit import jit_kernel
from uneven.models.supervised.attribution.cells import PERIOD_COUNT

# A slope is change * x / (x² + penalty), so that an output x near 0 does not amplify terms that
# cancel. The penalty is this times the squared distance between the filter's thresholds.
RELATIVE_PENALTY, MIN_PENALTY = 0.05, 1e-6


def compute_reference_features(convolutions: RandomConvolutions) -> Array:
    """Return the features of a long series of zeros."""
    thresholds = convolutions.thresholds
    return np.stack([thresholds < 0, np.sqrt((-thresholds).clip(min=0))], axis=2).ravel()


def decompose_convolutions(
    convolutions: RandomConvolutions,
    frames: Array,
    offsets: Array,
    periods: Array,
    features: Array,
    multipliers: Array,
    n_jobs: int | None,
) -> Array:
    """Split the sum of multipliers * (features - reference features) among the cells.

    `periods` has the period of each frame. The result has the shape (series, channels, periods).
    """
    values, shape = frames.astype(np.float32, order="C"), (*convolutions.thresholds.shape, 2)
    features, multipliers = (
        np.ascontiguousarray(table, np.float32).reshape(-1, *shape)
        for table in (features, multipliers)
    )
    filters = convolutions.filter_parameters
    transposed = (*filters[:3], convolutions.filter_weights[:, ::-1].copy(), *filters[4:])

    def decompose_chunk(chunk: slice) -> Array:
        return _compute_cell_terms(
            values,
            offsets[chunk.start : chunk.stop + 1].copy(),
            periods,
            filters,
            transposed,
            convolutions.thresholds,
            features[chunk],
            multipliers[chunk],
        )

    chunks = split_into_chunks(shape[0] * np.diff(offsets), FILTER_OUTPUTS_PER_CHUNK)
    return np.concatenate(list(map_in_threads(decompose_chunk, chunks, n_jobs)))


@jit_kernel
def _compute_cell_terms(
    frames: Array,
    offsets: Array,
    periods: Array,
    filters: tuple[Array, ...],
    transposed_filters: tuple[Array, ...],
    thresholds: Array,
    features: Array,
    multipliers: Array,
) -> Array:
    view_indices, channel_indices, channel_weights = filters[:3]
    cells = np.zeros((len(features), frames.shape[1], PERIOD_COUNT))
    # For each threshold, the weights of the changes in a frame's exceedance and in its excess.
    weights = np.zeros((THRESHOLDS_PER_FILTER, 2), np.float32)
    lane_indices = allocate_lane_buffer(frames, 1)
    for lane in range(LANES):
        lane_indices[0, lane] = lane
    for series in range(len(cells)):
        frame_count = offsets[series + 1] - offsets[series]
        views = compute_views(frames[offsets[series] : offsets[series + 1]])
        width, block_count = views.shape[1], views.shape[1] // LANES
        input_buffer, input_row = allocate_padded_buffer(views)
        slope_buffer, slope_row = allocate_padded_buffer(views)
        gradients = allocate_lane_buffer(views, len(views) * block_count)
        for index in range(len(thresholds)):
            margin = compute_margin(frame_count, filters, index)
            output_count = frame_count - 2 * margin
            for k in range(THRESHOLDS_PER_FILTER):
                # With root² = excess / (count + 1), the change in root² is linear in both changes.
                reference_square = max(-thresholds[index, k], 0)
                divisor = (features[series, index, k, 0] * output_count + 1) * (
                    features[series, index, k, 1] + math.sqrt(reference_square)
                )
                weights[k, 1] = multipliers[series, index, k, 1] / divisor if divisor else 0
                weights[k, 0] = (
                    multipliers[series, index, k, 0] / output_count
                    - weights[k, 1] * reference_square
                )
            spread = thresholds[index, -1] - thresholds[index, 0]
            penalty = RELATIVE_PENALTY * spread**2 + MIN_PENALTY
            mix_channels(views, filters, index, input_buffer)
            for block in range(block_count):
                outputs = convolve_simd_block(input_row, width, filters, index, block * LANES)
                changes = outputs * 0
                for k in range(THRESHOLDS_PER_FILTER):
                    threshold = thresholds[index, k]
                    exceedance = select_if_less(threshold, outputs, 1, 0) - 1.0 * (threshold < 0)
                    excess = max(outputs - threshold, 0) - max(-threshold, 0)
                    changes = changes + exceedance * weights[k, 0] + excess * weights[k, 1]
                slopes = changes * outputs / (outputs * outputs + penalty)
                positions = load_vector(lane_indices, 0) + block * LANES
                slopes = select_if_less(positions, margin, 0, slopes)
                slopes = select_if_less(positions, frame_count - margin, slopes, 0)
                store_block(slope_buffer, block_count + block, slopes)
            for block in range(block_count):
                slopes = convolve_simd_block(
                    slope_row, width, transposed_filters, index, block * LANES
                )
                for source in range(MAX_CHANNELS_PER_FILTER):
                    view = 3 * channel_indices[index, source] + view_indices[index]
                    row = view * block_count + block
                    total = load_vector(gradients, row) + slopes * channel_weights[index, source]
                    store_block(gradients, row, total)
        view_gradients = gradients.reshape(views.shape)
        for view in range(len(views)):
            for frame in range(frame_count):
                cells[series, view // 3, periods[offsets[series] + frame]] += (
                    views[view, frame] * view_gradients[view, frame]
                )
    return cells
