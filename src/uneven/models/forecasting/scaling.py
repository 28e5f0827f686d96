"""Logarithmic scales for the channels whose changes are proportional to their level."""

import numpy as np
from scipy import stats

from uneven.data.series import SeriesSet
from uneven.models.forecasting.state_space import ChannelHistory, split_histories
from uneven.preprocessing.skewness import MIN_DISTINCT_VALUES, SkewCorrectingScaler

CHANGES_PER_BLOCK, MIN_BLOCK_COUNT, MAX_CHANGE_COUNT = 4, 5, 50_000
MIN_EXPONENT, MIN_T_STATISTIC, MIN_LEVEL_RATIO = 0.6, 2.5, 1.5
WIDTH_FRACTION = 0.2  # of a low value. Below the width, the scale is linear.


def fit_forecast_scaler(data: SeriesSet) -> SkewCorrectingScaler:
    widths = [_choose_width(history, data) for history in split_histories(data)]
    return SkewCorrectingScaler.fit_with_widths(data, np.array(widths))


def _choose_width(history: ChannelHistory, data: SeriesSet) -> float:
    """Regress the log of the changes' size on that of the level; 0 unless the slope nears 1."""
    steps, _, values = (column[:MAX_CHANGE_COUNT] for column in history)
    is_within = np.diff(data.step_offsets.searchsorted(steps, "right")) == 0
    block_count = is_within.sum() // CHANGES_PER_BLOCK
    if block_count < MIN_BLOCK_COUNT or len(np.unique(values)) < MIN_DISTINCT_VALUES:
        return 0.0
    low, high = np.quantile(values, [0.02, 0.98])
    if low <= 0 or history.values.min() < 0 or high < MIN_LEVEL_RATIO * low:
        return 0.0
    levels, changes = (values[1:] + values[:-1])[is_within] / 2, np.abs(np.diff(values))[is_within]
    blocks = np.argsort(levels, kind="stable")[: block_count * CHANGES_PER_BLOCK]
    means = np.array([levels, changes])[:, blocks].reshape(2, block_count, -1).mean(2)
    means = means[:, means.all(0)]
    if means.shape[1] < MIN_BLOCK_COUNT or not np.ptp(means[0]):
        return 0.0
    line = stats.linregress(*np.log(means))
    is_proportional = line.slope > max(MIN_EXPONENT, MIN_T_STATISTIC * line.stderr)
    return float(f"{WIDTH_FRACTION * low:.0e}") if is_proportional else 0.0
