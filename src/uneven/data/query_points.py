"""Query points: the (series, time, channel) triples at which values are estimated."""

from typing import NamedTuple

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.limits import check_value_count
from uneven.core.types import Array
from uneven.data.domain import Domain, describe_domain
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.data.series import SeriesSet
from uneven.data.time_units import compute_bin_indices, parse_bin_width, parse_duration

BYTES_PER_QUERY_POINT = 120.0  # peak memory during imputation


class QueryPoints(NamedTuple):
    series: Array
    times: Array
    channels: Array

    @classmethod
    def from_steps(cls, series: Array, times: Array, channels: Array) -> QueryPoints:
        """Return a point for each of `channels` at each (series, time) pair."""
        _check_point_count(len(times) * len(channels))
        return cls(
            series.repeat(len(channels)), times.repeat(len(channels)), np.tile(channels, len(times))
        )

    @classmethod
    def from_shared_times(cls, n_series: int, times: Array, channels: Array) -> QueryPoints:
        _check_point_count(n_series * len(times) * len(channels))
        series = np.arange(n_series).repeat(len(times))
        return cls.from_steps(series, np.tile(times, n_series), channels)

    def select_points(self, selection: Array) -> QueryPoints:
        return QueryPoints(*(column[selection] for column in self))

    def get_observed_values(self, data: SeriesSet, slack: float) -> Array:
        """Return each point's value in `data`, or NaN. `slack` is the tolerance for times."""
        if not len(data.values):
            return np.full(len(self.times), np.nan)
        # Complex numbers sort by their real part, and then by the imaginary one.
        step_series = get_segment_ids(data.step_offsets)
        next_steps = np.searchsorted(step_series + 1j * data.times, self.series + 1j * self.times)
        adjacent_steps = (next_steps - 1).clip(min=0), next_steps.clip(max=len(step_series) - 1)
        gap_before, gap_after = (
            np.where(
                step_series[candidates] == self.series,
                np.abs(data.times[candidates] - self.times),
                np.inf,
            )
            for candidates in adjacent_steps
        )
        steps = np.where(gap_before < gap_after, *adjacent_steps)
        has_step = np.minimum(gap_before, gap_after) <= slack + 4 * np.spacing(np.abs(self.times))
        observed_keys = (
            get_segment_ids(data.value_offsets) * len(data.channels) + data.value_channels
        )
        query_keys = steps * len(data.channels) + self.channels
        indices = np.searchsorted(observed_keys, query_keys).clip(max=len(observed_keys) - 1)
        return np.where(
            has_step & (observed_keys[indices] == query_keys), data.values[indices], np.nan
        )


def _check_point_count(count: float) -> None:
    check_value_count(
        count,
        BYTES_PER_QUERY_POINT,
        f"Estimating {count:,.0f} values",
        "Request fewer times, channels or series per call.",
    )


def check_at_or_every(at: object, every: object, domain: Domain) -> None:
    if domain != "time" and (at is not None or every is not None):
        raise InputError(
            f"The input is {describe_domain(domain)}, which have no times. Omit `at=` and `every=`."
        )
    if at is not None and every is not None:
        raise InputError("Pass `at=` or `every=`, not both.")


def parse_query_times(at: object, unit: str | None) -> Array:
    """Return `at`, numbers or durations such as "90min", as sorted distinct times in `unit`."""
    times = np.array(at.split(",") if isinstance(at, str) else at, ndmin=1)
    has_dates = (
        times.dtype.kind == "U"
        and (np.char.count(times, ":") + np.char.count(times, "-") > 1).any()
    )
    if times.ndim != 1 or not len(times) or times.dtype.kind not in "iufU" or has_dates:
        raise InputError(
            f"`at=` is [{format_items(times.ravel())}]; expected a non-empty 1-D list of numbers "
            "or of durations such as '2h'. For dates, pass a table with the columns id and time."
        )
    if times.dtype.kind == "U":
        times = np.array([parse_duration(unit, time, "at") for time in times.tolist()])
    if not np.isfinite(times).all():
        raise InputError("`at=` contains NaN or infinity; expected finite times.")
    return np.unique(times.astype(float))


def make_regular_times(
    starts: Array, ends: Array, every: float | str, unit: str | None
) -> tuple[Array, Array]:
    """Return (series, times): multiples of `every` from each start, rounded down, to its end."""
    step = parse_bin_width(unit, every)
    first_bins, last_bins = compute_bin_indices(np.array([starts, ends]), step)
    _check_point_count((last_bins - first_bins + 1).sum())
    offsets = compute_offsets((last_bins - first_bins + 1).astype(int))
    series = get_segment_ids(offsets)
    return series, (first_bins[series] + np.arange(len(series)) - offsets[series]) * step
