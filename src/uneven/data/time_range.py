"""The time range that a model covers."""

from typing import NamedTuple

import numpy as np

from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.buffers import (
    SeriesBuffers,
    compute_durations,
)
from uneven.data.outlying_times import MIN_GAP_RATIO, compute_time_bounds


class TimeWindow(NamedTuple):
    start: float
    end: float

    @classmethod
    def from_all_series(cls, data: SeriesBuffers) -> TimeWindow:
        """Return the range of all series, without outlying times or very distant series."""
        return cls._fit_trimmed(data, trim=0.1, margin=MIN_GAP_RATIO)

    @classmethod
    def fit(cls, data: SeriesBuffers) -> TimeWindow:
        """Return `from_all_series`, without the extreme 1% of series if they extend it by half."""
        wide, narrow = cls.from_all_series(data), cls._fit_trimmed(data, trim=0.01, margin=0.5)
        return cls(max(wide.start, narrow.start), min(wide.end, narrow.end))

    @classmethod
    def _fit_trimmed(cls, data: SeriesBuffers, trim: float, margin: float) -> TimeWindow:
        """Return the range of the series within `margin` lengths of the trimmed range.

        The trimmed range runs from the `trim` quantile of the start times to the 1 - `trim`
        quantile of the end times.
        """
        starts, ends = compute_time_bounds(data.step_offsets, data.times)
        starts, ends = starts[starts <= ends], ends[starts <= ends]
        if not len(starts):
            return cls(0.0, 1.0)
        start = np.quantile(starts, trim, method="lower")
        end = np.quantile(ends, 1 - trim, method="higher")
        max_distance = margin * (end - start) or np.inf
        return cls(
            float(starts[starts >= start - max_distance].min()),
            float(ends[ends <= end + max_distance].max()),
        )

    @property
    def length(self) -> float:
        return self.end - self.start or 1.0

    def normalize_times(self, times: Array) -> Array:
        """Map `times` linearly, so that `start` is 0 and `end` is 1."""
        return (times - self.start) / self.length

    def is_outside(self, times: Array) -> Array:
        """Return whether each time is outside the window, with a tolerance of 1% of its length."""
        tolerance = 0.01 * (self.end - self.start)
        return (times < self.start - tolerance) | (times > self.end + tolerance)

    def warn_outside_window(self, data: SeriesBuffers, consequence: str) -> None:
        if count := np.diff(data.value_offsets)[self.is_outside(data.times)].sum():
            unit = f" {data.time_unit}" if data.time_unit else ""
            emit_warning(
                f"{count:,} observations are outside the fitted window, {self.start:g} to "
                f"{self.end:g}{unit}. {consequence} To widen it, fit on series that cover these "
                "times."
            )

    def warn_low_coverage(self, data: SeriesBuffers) -> None:
        if len(durations := compute_durations(data)) and np.median(durations) < 0.02 * self.length:
            emit_warning(
                "The median series duration is under 2% of the time window, so series differ "
                "mostly by start time. To compare their trajectories, read them with `origin=` "
                "first."
            )
