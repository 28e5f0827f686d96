"""Lower and upper limits on the estimates of each channel, such as 100 for SpO2."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array
from uneven.data.buffers import get_series_indices
from uneven.data.query_points import QueryPoints
from uneven.data.schema import normalize_channel_name
from uneven.data.series import SeriesSet
from uneven.preprocessing.scaling import get_statistics_input

type Bounds = Mapping[str, tuple[float | None, float | None]]

MAX_OUTLIER_FRACTION = 0.002  # of the values, which may lie beyond a limit
MIN_SATURATED_COUNT, MIN_SATURATED_FRACTION = 4, 0.01  # of the values, at a limit
MIN_SATURATED_RATIO = 0.5  # of the count at a limit, to that at the next value. A tail has less.
MIN_EXCEEDING_FRACTION = 0.25  # of a series' values. With fewer, its extreme becomes its limit.


@dataclass(frozen=True)
class ValueLimits:
    lows: Array  # (channels,), infinite where there is none
    highs: Array
    is_user_specified: Array  # (channels,), False where the limits were detected

    @classmethod
    def fit(cls, data: SeriesSet, bounds: Bounds | None) -> ValueLimits:
        """Use `bounds` where given, and otherwise the extremes at which the values saturate."""
        columns = get_statistics_input(data)
        lows = np.array([-find_upper_limit(-values) for values in columns])
        highs = np.array([find_upper_limit(values) for values in columns])
        is_user_specified = np.zeros(len(columns), bool)
        indices = {normalize_channel_name(name): index for index, name in enumerate(data.channels)}
        if not isinstance(bounds, Mapping | None):
            raise InputError(
                f"`bounds=` is {bounds!r}; expected a mapping such as {{'spo2': (0, 100)}}."
            )
        for name, pair in (bounds or {}).items():
            if (index := indices.get(normalize_channel_name(str(name)))) is None:
                raise InputError(
                    f"`bounds=` names {name!r}; expected one of {format_items(data.channels, 20)}."
                )
            lows[index], highs[index] = _parse_bounds(name, pair)
            is_user_specified[index] = True
        return cls(lows, highs, is_user_specified)

    def clip_values(
        self, values: Array, points: QueryPoints, data: SeriesSet | None = None
    ) -> Array:
        """Clip `values`, of shape (..., points), to the limits.

        A detected limit is relaxed for the series of `data` that exceed it.
        """
        lows, highs = self.lows[points.channels], self.highs[points.channels]
        if data is not None:
            keys = points.series * len(self.lows) + points.channels
            lows = -self._relax_upper_limits(-lows, keys, -data.values, -self.lows, data)
            highs = self._relax_upper_limits(highs, keys, data.values, self.highs, data)
        return values.clip(lows, highs)

    def _relax_upper_limits(
        self, point_limits: Array, keys: Array, values: Array, limits: Array, data: SeriesSet
    ) -> Array:
        """Raise `point_limits` where `values` exceed them.

        Each of `keys` is series × channel count + channel.
        """
        channels = data.value_channels
        is_beyond = (values > limits[channels]) & ~self.is_user_specified[channels]
        if not is_beyond.any():
            return point_limits
        observed_keys = get_series_indices(data) * len(limits) + channels
        exceeding_keys, inverse, beyond_counts = np.unique(
            observed_keys[is_beyond], return_inverse=True, return_counts=True
        )
        relaxed_limits = np.full(len(exceeding_keys), -np.inf)
        np.maximum.at(relaxed_limits, inverse, values[is_beyond])
        counts = np.unique(
            observed_keys[np.isin(observed_keys, exceeding_keys)], return_counts=True
        )[1]
        relaxed_limits[beyond_counts >= MIN_EXCEEDING_FRACTION * counts] = np.inf
        indices = exceeding_keys.searchsorted(keys).clip(max=len(exceeding_keys) - 1)
        return np.where(exceeding_keys[indices] == keys, relaxed_limits[indices], point_limits)


def find_upper_limit(values: Array) -> float:
    """Return the value at which `values` saturate, or infinity if they have a tail."""
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 2:
        return np.inf
    top_index = int(np.cumsum(counts).searchsorted((1 - MAX_OUTLIER_FRACTION) * len(values)))
    min_count = max(
        MIN_SATURATED_COUNT,
        MIN_SATURATED_FRACTION * len(values),
        MIN_SATURATED_RATIO * counts[top_index - 1],
        20 * counts[top_index + 1 :].sum(),
    )
    return float(levels[top_index]) if top_index and counts[top_index] >= min_count else np.inf


def _parse_bounds(name: str, pair: object) -> tuple[float, float]:
    match pair:
        case (Real() | None as low, Real() | None as high):
            limits = -np.inf if low is None else float(low), np.inf if high is None else float(high)
            if limits[0] <= limits[1]:
                return limits
    raise InputError(
        f"`bounds=` of {name!r} is {pair!r}; expected (low, high) with low <= high; "
        "either may be None."
    )
