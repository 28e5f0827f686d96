"""Fixed-length feature matrices of series, for tabular learners."""

from dataclasses import dataclass

import numpy as np

from uneven.core.types import Array
from uneven.data.arrays import build_series_from_rows, make_default_channel_names
from uneven.data.ragged import get_segment_ids, split_into_chunks
from uneven.data.series import SeriesSet
from uneven.features.moving_averages import compute_moving_average_statistics
from uneven.features.random_convolutions import FILTER_LENGTH, RandomConvolutions
from uneven.features.summary_statistics import IntervalStatistics
from uneven.preprocessing.interpolation import FrameInterpolator, PackedFrames

FEATURE_VALUES_PER_CHUNK = 4_000_000  # steps × channels
MAX_PRINCIPAL_COMPONENTS, STATIC_COPIES = 8, 8
MAX_RESAMPLED_LENGTH = 2_048
MIN_CONVOLUTION_FEATURES, MAX_CONVOLUTION_FEATURES = 1_000, 10_000
TARGET_FEATURE_MATRIX_SIZE = 8_000_000  # series × features


@dataclass(frozen=True)
class FeatureExtractor:
    """Summary and convolution features. Every method expects scaled, non-empty series."""

    interpolator: FrameInterpolator
    principal_axes: Array  # (channels, components): whitened contrasts between channels
    channel_statistics: IntervalStatistics
    component_statistics: IntervalStatistics | None
    resampled_length: int
    grid_convolutions: RandomConvolutions  # over each series resampled to resampled_length
    step_convolutions: RandomConvolutions  # over each series' original steps

    @classmethod
    def fit(cls, data: SeriesSet, rng: np.random.Generator) -> FeatureExtractor:
        interpolator = FrameInterpolator.fit(data, "auto")
        n_points = int(np.clip(np.quantile(data.lengths, 0.9), FILTER_LENGTH, MAX_RESAMPLED_LENGTH))
        sample = data[rng.permutation(len(data))[: split_feature_chunks(data, n_points)[0].stop]]
        frames = interpolator.interpolate_at_steps(sample)
        axes = _compute_principal_axes(frames.values)
        components = _project_onto_axes(sample, interpolator, axes)
        n_features = int(
            np.clip(
                TARGET_FEATURE_MATRIX_SIZE / len(data),
                MIN_CONVOLUTION_FEATURES,
                MAX_CONVOLUTION_FEATURES,
            )
        )
        return cls(
            interpolator,
            axes,
            IntervalStatistics.fit(data),
            IntervalStatistics.fit(components, max_depth=0) if axes.size else None,
            n_points,
            RandomConvolutions.fit(
                *resample_to_grid(sample, frames, interpolator, n_points), n_features // 2, rng
            ),
            RandomConvolutions.fit(frames.values, frames.offsets, n_features // 2, rng),
        )

    def compute_summary_features(self, data: SeriesSet, static: Array) -> Array:
        statistics = np.vstack(
            [self._summarize_chunk(data[chunk]) for chunk in split_feature_chunks(data, 1)]
        )
        # Trees subsample columns, so repeating the most reliable ones selects them more often.
        full_window = statistics[:, self.channel_statistics.full_window_columns]
        return np.hstack(
            [statistics, full_window, full_window, static.repeat(STATIC_COPIES, 1)],
            dtype=np.float32,
        )

    def split_summary_columns(
        self, table: Array, static_count: int
    ) -> tuple[Array, Array, Array, Array, Array]:
        """Split a table whose first columns are the summary features, and sum repeated ones.

        Return those of the channels' statistics, the duration, the components' statistics and the
        static features; and the columns that follow.
        """
        full_window = self.channel_statistics.full_window_columns
        sizes = [
            self.channel_statistics.n_features,
            1,
            self.component_statistics.n_features if self.component_statistics else 0,
            2 * len(full_window),
            STATIC_COPIES * static_count,
        ]
        channels, duration, components, copies, static, rest = np.hsplit(table, np.cumsum(sizes))
        channels = channels.copy()
        channels[:, full_window] += copies.reshape(len(table), 2, -1).sum(1)
        static = static.reshape(len(table), static_count, STATIC_COPIES).sum(2)
        return channels, duration[:, 0], components, static, rest

    def _summarize_chunk(self, data: SeriesSet) -> Array:
        normalized_times = self.interpolator.normalize_step_times(data)
        durations = data.times[data.step_offsets[1:] - 1] - data.times[data.step_offsets[:-1]]
        feature_blocks = [
            self.channel_statistics.transform(data, normalized_times),
            np.log1p(durations)[:, None],
        ]
        if self.component_statistics:
            components = _project_onto_axes(data, self.interpolator, self.principal_axes)
            feature_blocks.append(self.component_statistics.transform(components, normalized_times))
        return np.hstack(feature_blocks, dtype=np.float32)

    def compute_convolution_features(self, data: SeriesSet, n_jobs: int | None) -> Array:
        chunks = split_feature_chunks(data, self.resampled_length)
        return np.vstack([self._convolve_chunk(data[chunk], n_jobs) for chunk in chunks])

    def _convolve_chunk(self, data: SeriesSet, n_jobs: int | None) -> Array:
        frames = self.interpolator.interpolate_at_steps(data)
        grid = resample_to_grid(data, frames, self.interpolator, self.resampled_length)
        step_features = self.step_convolutions.transform(frames.values, frames.offsets, n_jobs)
        return np.hstack([self.grid_convolutions.transform(*grid, n_jobs), step_features])

    def compute_moving_average_features(self, data: SeriesSet) -> Array:
        chunks = split_feature_chunks(data, self.resampled_length)
        grids = (self._resample_chunk(data[chunk]) for chunk in chunks)
        return np.vstack([compute_moving_average_statistics(grid) for grid in grids])

    def _resample_chunk(self, data: SeriesSet) -> Array:
        frames = self.interpolator.interpolate_at_steps(data)
        grid, _ = resample_to_grid(data, frames, self.interpolator, self.resampled_length)
        return grid.reshape(len(data), self.resampled_length, -1)


def split_feature_chunks(data: SeriesSet, n_points: int) -> list[slice]:
    return split_into_chunks(
        (data.lengths + n_points) * len(data.channels), FEATURE_VALUES_PER_CHUNK
    )


def _compute_principal_axes(frames: Array) -> Array:
    if frames.shape[1] == 1:
        return np.empty((1, 0))
    centered = frames - frames.mean(0)
    variances, axes = np.linalg.eigh(centered.T @ centered / len(frames))
    whitening: Array = axes / np.sqrt(variances + 1e-3)
    return whitening[:, -MAX_PRINCIPAL_COMPONENTS:]


def _project_onto_axes(data: SeriesSet, interpolator: FrameInterpolator, axes: Array) -> SeriesSet:
    return build_series_from_rows(
        interpolator.interpolate_at_steps(data).values @ axes,
        ids=data.ids,
        channels=make_default_channel_names(axes.shape[1]),
        step_offsets=data.step_offsets,
        times=data.times,
    )


def resample_to_grid(
    data: SeriesSet, frames: PackedFrames, interpolator: FrameInterpolator, n_points: int
) -> tuple[Array, Array]:
    """Return each series' frames at `n_points` evenly spaced normalised times, and the offsets."""
    # Normalised times lie in [0, 1], so adding twice the series index keeps series disjoint.
    step_times = interpolator.normalize_step_times(data) + 2 * get_segment_ids(frames.offsets)
    grid_times = (np.arange(n_points) + 0.5) / n_points + 2 * np.arange(len(data))[:, None]
    first_steps, last_steps = frames.offsets[:-1, None], frames.offsets[1:, None] - 1
    fractional_steps = np.interp(grid_times, step_times, np.arange(len(step_times))).clip(
        first_steps, last_steps
    )
    lower_steps = fractional_steps.astype(int)
    lower_values, upper_values = (
        frames.values[lower_steps],
        frames.values[np.minimum(lower_steps + 1, last_steps)],
    )
    grid = lower_values + (fractional_steps - lower_steps)[..., None] * (
        upper_values - lower_values
    )
    return grid.reshape(-1, len(data.channels)), n_points * np.arange(len(data) + 1)
