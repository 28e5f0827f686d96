"""Training landmarks: times at which series are at risk, chosen without regard to their future."""

import numpy as np

from uneven.core.types import Array
from uneven.data.ragged import get_segment_ids
from uneven.data.series import SeriesSet
from uneven.features.causal_statistics import PredictionPoints

MIN_GRID_SIZE, MAX_GRID_SIZE = 3, 10
MAX_GRID_FEATURES = 20_000_000  # The grid shrinks for larger cohorts.


def choose_landmark_grid(data: SeriesSet, feature_count: int) -> Array:
    """Return quantiles of the observation times, which every series shares as landmarks."""
    size = int(
        np.clip(MAX_GRID_FEATURES / (len(data) * feature_count), MIN_GRID_SIZE, MAX_GRID_SIZE)
    )
    levels = np.r_[(np.arange(size - 1) + 0.5) / (size - 1), 0.995]
    return np.unique(np.quantile(data.times, levels).clip(min=0))


def sample_landmarks(
    data: SeriesSet, durations: Array, grid: Array, adds_visits: bool
) -> PredictionPoints:
    """Return the times of `grid` from each series' entry until its duration.

    With `adds_visits`, also return its first observation in each cell of the grid. Whether a time
    is a landmark is known at that time, so neither a record's length nor its outcome leaks.
    """
    entries = data.times[data.step_offsets[:-1]]
    series, cells = np.nonzero((entries[:, None] <= grid) & (grid < durations[:, None]))
    keys = series + 1j * grid[cells]
    if adds_visits:
        step_series, times = get_segment_ids(data.step_offsets), data.times.clip(min=0)
        is_first = np.diff(step_series * (len(grid) + 1) + grid.searchsorted(times), prepend=-1) > 0
        keys = np.unique(np.r_[keys, (step_series + 1j * times)[is_first]])
    return PredictionPoints(keys.real.astype(int), keys.imag)
