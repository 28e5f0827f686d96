"""Random dilated filters, pooled over a series, after ROCKET (Dempster et al., 2020)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from uneven.core.parallel import map_in_threads
from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.kernels.arithmetic import select_if_less
from uneven.kernels.block import LANES, load_slice, load_vector, store_block, sum_and_clear
from uneven.kernels.costs import allocate_lane_buffer
from uneven.kernels.jit import jit_inline, jit_kernel

FILTER_LENGTH, MAX_CHANNELS_PER_FILTER, THRESHOLDS_PER_FILTER = 9, 4, 2
SERIES_PER_THRESHOLD = 3
FILTER_OUTPUTS_PER_CHUNK = 10**7  # filters × frames
VIEW_PROBABILITIES = (0.5, 0.25, 0.25)


@dataclass(frozen=True)
class RandomConvolutions:
    """Filters over weighted sums of a few channels' values, first differences or z-scores.

    Methods take evenly spaced `frames` of shape (frames, channels), concatenated over the series,
    and the `offsets` at which the series start.
    """

    view_indices: Array  # (filters,): 0 for values, 1 for first differences, 2 for z-scores
    channel_indices: Array  # (filters, MAX_CHANNELS_PER_FILTER)
    channel_weights: Array  # (filters, MAX_CHANNELS_PER_FILTER), 0 where unused
    filter_weights: Array  # (filters, FILTER_LENGTH)
    dilations: Array
    is_padded: Array
    thresholds: Array  # (filters, THRESHOLDS_PER_FILTER)

    @classmethod
    def fit(
        cls, frames: Array, offsets: Array, n_features: int, rng: np.random.Generator
    ) -> RandomConvolutions:
        """Draw the filters. Thresholds are random output quantiles, averaged over a few series."""
        n_filters, n_channels = n_features // (2 * THRESHOLDS_PER_FILTER), frames.shape[1]
        n_sources = rng.integers(min(n_channels, MAX_CHANNELS_PER_FILTER), size=(n_filters, 1))
        is_used = np.arange(MAX_CHANNELS_PER_FILTER) <= n_sources
        channel_weights = (
            rng.choice([-1, 1], is_used.shape) * rng.uniform(0.5, 1, is_used.shape) * is_used
        )
        filter_weights = np.tile(
            np.where(np.arange(FILTER_LENGTH) < FILTER_LENGTH // 3, 2, -1), (n_filters, 1)
        )
        max_dilation = max(1, (np.median(np.diff(offsets)) - 1) / (FILTER_LENGTH - 1))
        convolutions = cls(
            rng.choice(3, n_filters, p=VIEW_PROBABILITIES),
            rng.integers(n_channels, size=is_used.shape),
            channel_weights.astype(np.float32),
            rng.permuted(filter_weights, axis=1).astype(np.float32),
            (max_dilation ** rng.random(n_filters)).astype(int),
            rng.random(n_filters) < 0.5,
            np.zeros((n_filters, THRESHOLDS_PER_FILTER), np.float32),
        )
        # Consecutive entries of a permutation are distinct, so no threshold fits a single series.
        order = rng.permutation(len(offsets) - 1)
        sample_indices = order[
            (rng.integers(len(order), size=(n_filters, 1)) + np.arange(SERIES_PER_THRESHOLD))
            % len(order)
        ]
        quantiles = (
            rng.random((n_filters, THRESHOLDS_PER_FILTER)) + np.arange(THRESHOLDS_PER_FILTER)
        ) / THRESHOLDS_PER_FILTER
        for series_index in np.unique(sample_indices):
            series_frames = frames[offsets[series_index] : offsets[series_index + 1]].astype(
                np.float32
            )
            views = compute_views(series_frames)
            for filter_index in np.nonzero(sample_indices == series_index)[0].tolist():
                outputs = np.sort(
                    _apply_filter(
                        views, len(series_frames), convolutions.filter_parameters, filter_index
                    )
                )
                convolutions.thresholds[filter_index] += (
                    outputs[(quantiles[filter_index] * len(outputs)).astype(int)]
                    / SERIES_PER_THRESHOLD
                )
        convolutions.thresholds[...] += 2e-5  # so that rounding errors on constant input stay below
        return convolutions

    @property
    def filter_parameters(self) -> tuple[Array, ...]:
        return (
            self.view_indices,
            self.channel_indices,
            self.channel_weights,
            self.filter_weights,
            self.dilations,
            self.is_padded,
        )

    def transform(self, frames: Array, offsets: Array, n_jobs: int | None) -> Array:
        """Return (series, features): each threshold's exceedance rate and root mean excess."""
        values = frames.astype(np.float32, order="C")

        def transform_chunk(chunk: slice) -> Array:
            chunk_offsets = offsets[chunk.start : chunk.stop + 1].copy()
            return _compute_pooled_features(
                values, chunk_offsets, self.filter_parameters, self.thresholds
            )

        chunks = split_into_chunks(
            len(self.filter_weights) * np.diff(offsets), FILTER_OUTPUTS_PER_CHUNK
        )
        features = np.concatenate(list(map_in_threads(transform_chunk, chunks, n_jobs)))
        return features.reshape(len(features), -1)


@jit_kernel
def compute_views(frames: Array) -> Array:
    """Return one series' (channels × views, frames), zero-padded to a multiple of LANES frames."""
    n_frames, n_channels = frames.shape
    views = np.zeros((3 * n_channels, -(-n_frames // LANES) * LANES), np.float32)
    for channel in range(n_channels):
        mean = sum_of_squares = 0.0
        for frame in range(n_frames):
            mean += frames[frame, channel]
        mean /= n_frames
        for frame in range(n_frames):
            sum_of_squares += (frames[frame, channel] - mean) ** 2
        inverse_std = 1 / (math.sqrt(sum_of_squares / n_frames) + 1e-6)
        for frame in range(n_frames):
            views[3 * channel, frame] = value = frames[frame, channel]
            views[3 * channel + 1, frame] = value - frames[max(0, frame - 1), channel]
            views[3 * channel + 2, frame] = (value - mean) * inverse_std
    return views


@jit_inline
def allocate_padded_buffer(views: Array) -> tuple[Array, Array]:
    """Return a zero-padded buffer for a filter's input, viewed as SIMD vectors and as one row."""
    buffer = allocate_lane_buffer(views, 3 * views.shape[1] // LANES + 1)
    return buffer, buffer.reshape(1, -1)


@jit_inline
def mix_channels(
    views: Array, filters: tuple[Array, ...], filter_index: int, buffer: Array
) -> None:
    view_indices, channel_indices, channel_weights = filters[:3]
    for start in range(0, views.shape[1], LANES):
        mixed = load_vector(buffer, 0)
        for source in range(MAX_CHANNELS_PER_FILTER):
            row = 3 * channel_indices[filter_index, source] + view_indices[filter_index]
            mixed = mixed + load_slice(views, row, start) * channel_weights[filter_index, source]
        store_block(buffer, (views.shape[1] + start) // LANES, mixed)


@jit_inline
def convolve_simd_block(
    row: Array, width: int, filters: tuple[Array, ...], filter_index: int, start: int
) -> Any:
    """Return the filter's outputs at LANES frames from `start`, as a Numba SIMD block."""
    filter_weights, dilations = filters[3:5]
    outputs = load_slice(row, 0, 0)
    for tap in range(FILTER_LENGTH):
        shift = min(width, max(-width, (tap - FILTER_LENGTH // 2) * dilations[filter_index]))
        outputs = (
            outputs + load_slice(row, 0, width + start + shift) * filter_weights[filter_index, tap]
        )
    return outputs


@jit_inline
def compute_margin(n_frames: int, filters: tuple[Array, ...], filter_index: int) -> int:
    dilations, is_padded = filters[4:]
    return (
        0
        if is_padded[filter_index]
        else int(min(dilations[filter_index] * (FILTER_LENGTH // 2), (n_frames - 1) // 2))
    )


@jit_kernel
def _apply_filter(
    views: Array, n_frames: int, filters: tuple[Array, ...], filter_index: int
) -> Array:
    (buffer, row), margin = (
        allocate_padded_buffer(views),
        compute_margin(n_frames, filters, filter_index),
    )
    mix_channels(views, filters, filter_index, buffer)
    outputs = allocate_lane_buffer(views, views.shape[1] // LANES)
    for block_index, start in enumerate(range(margin, n_frames - margin, LANES)):
        store_block(
            outputs,
            block_index,
            convolve_simd_block(row, views.shape[1], filters, filter_index, start),
        )
    return outputs.reshape(-1)[: n_frames - 2 * margin]


@jit_kernel
def _compute_pooled_features(
    frames: Array, offsets: Array, filters: tuple[Array, ...], thresholds: Array
) -> Array:
    pooled = np.empty((len(offsets) - 1, len(thresholds), THRESHOLDS_PER_FILTER, 2), np.float32)
    sums = allocate_lane_buffer(frames, 2 * THRESHOLDS_PER_FILTER)
    lane_indices = allocate_lane_buffer(frames, 1)
    for lane in range(LANES):
        lane_indices[0, lane] = lane
    for series in range(len(pooled)):
        n_frames = offsets[series + 1] - offsets[series]
        views = compute_views(frames[offsets[series] : offsets[series + 1]])
        buffer, row = allocate_padded_buffer(views)
        for filter_index in range(len(thresholds)):
            margin = compute_margin(n_frames, filters, filter_index)
            mix_channels(views, filters, filter_index, buffer)
            for start in range(margin, n_frames - margin, LANES):
                outputs = convolve_simd_block(row, views.shape[1], filters, filter_index, start)
                n_remaining = n_frames - margin - start
                outputs = select_if_less(
                    load_vector(lane_indices, 0), n_remaining, outputs, -math.inf
                )
                for k in range(THRESHOLDS_PER_FILTER):
                    excess = max(outputs - thresholds[filter_index, k], 0)
                    store_block(
                        sums, 2 * k, load_vector(sums, 2 * k) + select_if_less(0, excess, 1, 0)
                    )
                    store_block(sums, 2 * k + 1, load_vector(sums, 2 * k + 1) + excess)
            for k in range(THRESHOLDS_PER_FILTER):
                count, total_excess = sum_and_clear(sums, 2 * k), sum_and_clear(sums, 2 * k + 1)
                pooled[series, filter_index, k, 0] = count / np.float32(n_frames - 2 * margin)
                pooled[series, filter_index, k, 1] = math.sqrt(
                    total_excess / (count + np.float32(1))
                )
    return pooled
