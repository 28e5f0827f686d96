"""Detection of series whose values or durations are far outside the training ranges."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.buffers import get_series_indices
from uneven.data.domain import is_image
from uneven.data.outlying_times import compute_time_bounds
from uneven.data.schema import trim_empty_steps
from uneven.data.series import SeriesSet, add_notes
from uneven.preprocessing.scaling import compute_median, split_values_by_channel

TAIL_FRACTION = 0.005  # of the training values or durations, beyond each end of their range
BATCH_TAIL_FRACTION = 0.05  # of the durations. The narrower range applies to whole batches.
DURATION_MARGIN_FACTOR = 1.5  # ratio by which a duration may exceed its range
MIN_VALUE_COUNT = 20  # required to estimate a channel's range
MIN_SERIES_COUNT = 10  # required to estimate the range of durations
MIN_SHIFTED_COUNT, MIN_SHIFTED_FRACTION = 3, 0.75  # of a batch's series, for it to be rejected
MIN_REPRESENTATIVE_COUNT = 20  # of the shifted series, unless they are half of the batch
VALUE_SAMPLE_SIZE = 2_000_000  # values


def mark_checked(data: SeriesSet) -> SeriesSet:
    """Mark `data` as checked for distribution shift, so that its subsets are not checked again."""
    return add_notes(data, is_checked=True)


def is_checked(data: SeriesSet) -> bool:
    return bool(data.notes.get("is_checked"))


class DistributionShift(NamedTuple):
    """The series in which one quantity is out of range."""

    quantity: str
    series: Array
    is_batch_wide: bool
    observed_range: Array
    fitted_range: Array


@dataclass(frozen=True)
class FittedRanges:
    """The central ranges of the training data, rounded outward. NaN means unknown."""

    values: Array  # (channels, 2)
    durations: Array  # (2, 2): for one series, and for a batch

    @classmethod
    def fit(cls, data: SeriesSet) -> FittedRanges:
        """Estimate the ranges from `data`, which has the model's channels and time unit."""
        values, durations = np.full((len(data.channels), 2), np.nan), np.full((2, 2), np.nan)
        if is_image(data.domain):
            return cls(values[:0], durations)
        sample = data[:: 1 + len(data.values) // VALUE_SAMPLE_SIZE]
        for index, column in enumerate(split_values_by_channel(sample)):
            if len(column) >= MIN_VALUE_COUNT and data.channels[index] not in data.events:
                values[index] = _compute_range(column, TAIL_FRACTION)
        values[values[:, 0] == values[:, 1]] = np.nan
        observed_durations = _compute_observed_durations(data)[data.counts > 0]
        if (
            data.has_times
            and len(observed_durations) >= MIN_SERIES_COUNT
            and observed_durations.any()
        ):
            durations[:] = [
                _compute_range(observed_durations, fraction)
                for fraction in (TAIL_FRACTION, BATCH_TAIL_FRACTION)
            ]
        return cls(values, durations)

    def find_shifts(self, data: SeriesSet, checks_duration: bool) -> list[DistributionShift]:
        shifts = self._find_value_shifts(data) if len(self.values) else []
        if checks_duration and data.has_times:
            shifts += self._find_duration_shifts(data)
        return shifts

    def _find_value_shifts(self, data: SeriesSet) -> list[DistributionShift]:
        """Return a shift for each channel in which most values of a series are out of bounds."""
        lows, highs = self.values.T
        lows, highs = _extend_lower_bounds(lows, highs), -_extend_lower_bounds(-highs, -lows)
        channels = data.value_channels
        is_outside = (data.values < lows[channels]) | (data.values > highs[channels])
        series, shifts = get_series_indices(data), []
        for channel in np.unique(channels[is_outside]):
            indices = np.flatnonzero(channels == channel)
            counts = np.bincount(series[indices])
            outside_counts = np.bincount(series[indices], is_outside[indices])
            shifted = np.flatnonzero(2 * outside_counts > counts)
            # Rare tests are ordered for ill patients, so a few extremes do not imply another unit.
            is_representative = len(shifted) >= min(MIN_REPRESENTATIVE_COUNT, len(data) / 2)
            is_batch_wide = is_representative and _is_batch_wide(
                len(shifted), int(np.count_nonzero(counts))
            )
            if not is_batch_wide:  # A disconnected sensor reports 0, which is 0 in any unit.
                outside_counts = np.bincount(
                    series[indices], is_outside[indices] & (data.values[indices] != 0)
                )
                shifted = np.flatnonzero(2 * outside_counts > counts)
            if len(shifted):
                shifts.append(
                    DistributionShift(
                        f"values of {format_items([data.channels[channel]])}",
                        shifted,
                        is_batch_wide,
                        np.quantile(data.values[indices], [TAIL_FRACTION, 1 - TAIL_FRACTION]),
                        self.values[channel],
                    )
                )
        return shifts

    def _find_duration_shifts(self, data: SeriesSet) -> list[DistributionShift]:
        durations = _compute_observed_durations(data)
        shifted, batch_shifted = (
            np.flatnonzero(
                (durations < low / DURATION_MARGIN_FACTOR)
                | (durations > high * DURATION_MARGIN_FACTOR)
            )
            for low, high in self.durations
        )
        # Another horizon or unit yields similar durations; unfinished stays yield varied ones.
        median = compute_median(durations[batch_shifted])
        is_near_median = (median / 2 <= durations[batch_shifted]) & (
            durations[batch_shifted] <= 2 * median
        )
        is_batch_wide = _is_batch_wide(
            int(is_near_median.sum()), int(np.count_nonzero(data.counts))
        )
        if not len(series := batch_shifted if is_batch_wide else shifted):
            return []
        observed_range = np.array([durations[series].min(), durations[series].max()])
        fitted_range = self.durations[int(is_batch_wide)]
        return [DistributionShift("durations", series, is_batch_wide, observed_range, fitted_range)]


def describe_shifts(shifts: list[DistributionShift], series_count: int) -> Array:
    """Return a description for each shifted series, and None for the others."""
    descriptions = np.full(series_count, None)
    for shift in shifts:
        description = f"{shift.quantity} far outside {_format_range(shift.fitted_range)}"
        for index in shift.series:
            descriptions[index] = (
                description
                if descriptions[index] is None
                else f"{descriptions[index]}; {description}"
            )
    return descriptions


def report_shifts(shifts: list[DistributionShift], data: SeriesSet) -> None:
    """Raise for a batch-wide shift unless `allow_shift` is set; warn about any other shift."""
    for shift in shifts:
        if shift.is_batch_wide and not data.notes.get("allow_shift"):
            remedy = (
                "Fit on series of this duration, with `horizon=`"
                if shift.quantity == "durations"
                else "Convert them to the fitted unit"
            )
            raise InputError(
                f"The {shift.quantity} range from {_format_range(shift.observed_range)}, but from "
                f"{_format_range(shift.fitted_range)} in training. {remedy} or, to use them "
                "unchanged, read them with `allow_shift=`."
            )
    if shifts:
        series = np.unique(np.concatenate([shift.series for shift in shifts]))
        quantities = ", ".join(shift.quantity for shift in shifts[:8])
        emit_warning(
            f"{len(series):,} series are far outside the fitted ranges ({quantities}), so their "
            f"results are unreliable: {format_items(data.ids[series])}."
        )


def _extend_lower_bounds(lows: Array, highs: Array) -> Array:
    """Lower each bound by half its range; on a log scale if it is positive and that is tighter."""
    linear = lows - (highs - lows) / 2
    # A positive quantity in a larger unit is near 0, so the lower bound must stay above 0.
    with np.errstate(divide="ignore", invalid="ignore"):
        logarithmic = lows * np.minimum(np.sqrt(lows / highs), 0.5)
    extended: Array = np.where(lows > 0, np.maximum(linear, logarithmic), linear)
    return extended


def _is_batch_wide(shifted_count: int, series_count: int) -> bool:
    return shifted_count >= max(MIN_SHIFTED_COUNT, MIN_SHIFTED_FRACTION * series_count)


def _compute_observed_durations(data: SeriesSet) -> Array:
    """Return the time from each series' first observation to its last; NaN if it has none."""
    data = trim_empty_steps(data)
    starts, ends = compute_time_bounds(data.step_offsets, data.times)
    return np.where(data.counts > 0, ends - starts, np.nan)


def _compute_range(values: Array, tail_fraction: float) -> Array:
    """Return two quantiles, rounded outward so that neither is one series' exact value."""
    low, high = np.quantile(values, [tail_fraction, 1 - tail_fraction])
    if low == high:
        return np.array([low, high])
    magnitudes = np.array([min(abs(end) or np.inf, high - low) for end in (low, high)])
    steps = 10 ** (np.floor(np.log10(magnitudes)) - 1)
    rounded: Array = np.array([np.floor(low / steps[0]), np.ceil(high / steps[1])]) * steps
    return rounded


def _format_range(bounds: Array) -> str:
    return f"{bounds[0]:.4g} to {bounds[1]:.4g}"
