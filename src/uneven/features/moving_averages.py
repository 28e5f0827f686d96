"""Statistics of exponential moving averages, which describe exposure at several time scales."""

import numpy as np
from scipy.signal import lfilter

from uneven.core.types import Array

STATISTICS_PER_AVERAGE = 8
MIN_TIME_CONSTANT = 0.5  # grid points
MIN_TIME_CONSTANT_COUNT, MAX_TIME_CONSTANT_COUNT = 2, 8
TARGET_FEATURE_COUNT = 1_200


def compute_moving_average_statistics(grid: Array) -> Array:
    """Return statistics of each channel's moving average, at several time constants.

    They are its maximum, minimum, last value, mean, standard deviation and mean absolute change,
    and the extremes of its own moving average, which responds with a delay.

    `grid` has the shape (series, points, channels), and is centered: each average starts at 0.
    Time constants are spaced geometrically, up to the whole window.
    """
    _, point_count, channel_count = grid.shape
    count = TARGET_FEATURE_COUNT // (STATISTICS_PER_AVERAGE * channel_count)
    count = min(max(count, MIN_TIME_CONSTANT_COUNT), MAX_TIME_CONSTANT_COUNT)
    columns = []
    for decay in np.exp(-1 / np.geomspace(MIN_TIME_CONSTANT, point_count, count)):
        averages = lfilter([1 - decay], [1, -decay], grid, axis=1)
        last_values = averages[:, -1].copy()  # A view would keep `averages` in memory.
        columns += [averages.max(axis=1), averages.min(axis=1), last_values, averages.mean(axis=1)]
        columns += [averages.std(axis=1), np.abs(np.diff(averages, axis=1)).mean(axis=1)]
        averages = lfilter([1 - decay], [1, -decay], averages, axis=1)
        columns += [averages.max(axis=1), averages.min(axis=1)]
    return np.hstack(columns, dtype=np.float32)
