"""`Forecast`, and the times that it holds."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.outcome_times import TimeLike, compute_observed_bounds, parse_times
from uneven.data.query_points import QueryPoints, make_regular_times
from uneven.data.ragged import get_segment_ids
from uneven.data.series import SeriesSet, build_point_columns
from uneven.data.time_units import SECONDS_PER_UNIT, get_conversion_factor, parse_bin_width
from uneven.models.imputation.result import Imputation

type Horizons = TimeLike | Sequence[TimeLike]

MIN_REGULAR_FRACTION = 0.3  # of the gaps, which equal the commonest one in a regular series
# In seconds: round numbers of minutes, hours, days and weeks; then months and a year.
_CLOCK_STEPS = np.concatenate(
    [
        SECONDS_PER_UNIT[unit] * np.array(counts)
        for unit, counts in {
            "min": (1, 2, 5, 10, 15, 30),
            "h": (1, 2, 3, 6, 12),
            "d": (1, 2, 7, 14),
            "mo": (1, 3, 6, 12),
        }.items()
    ]
)


class Forecast(Imputation):
    """The result of `forecast`: an estimate and a prediction interval at each future point.

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(50)
    >>> uneven.Forecaster().fit(X).forecast(X, ahead=0.2, every=0.1).to_array().shape
    (50, 2, 3)
    """


def choose_default_step(data: SeriesSet) -> float:
    """Return the gap between the steps of regular series, or a round number near the usual gap."""
    gaps = np.diff(data.times)[np.diff(get_segment_ids(data.step_offsets)) == 0]
    if not len(gaps):
        return 1.0
    month = get_conversion_factor("mo", data.time_unit)
    month_count = round(float(np.median(gaps)) / month) if data.time_unit else 0
    monthly_gaps = gaps[np.abs(gaps / month - month_count) < 0.1]
    # Calendar months differ in length, unlike periods of four weeks or of 30 days.
    if month_count and 2 * len(monthly_gaps) > len(gaps) and np.ptp(monthly_gaps) > month / 50:
        return month_count * month
    for gap in np.quantile(gaps, [0.2, 0.5], method="lower"):
        if (is_equal := np.isclose(gaps, gap, 1e-4, 0)).mean() >= MIN_REGULAR_FRACTION:
            return float(gaps[is_equal].mean())
    gap = np.median(gaps)
    candidates = 10 ** np.floor(np.log10(gap)) * np.array([1, 2, 5, 10])
    if data.time_unit:
        clock_steps = _CLOCK_STEPS / SECONDS_PER_UNIT[data.time_unit]
        candidates = clock_steps if clock_steps[0] <= gap <= 1.5 * clock_steps[-1] else candidates
    return float(candidates[np.abs(np.log(candidates / gap)).argmin()])


def count_whole_months(horizons: Array, unit: str | None) -> Array | None:
    """Return `horizons` as integer months, or None unless they all are."""
    months = horizons * get_conversion_factor(unit, "mo")
    is_whole = unit is not None and np.allclose(months, months.round(), 1e-9, 0)
    return months.round().astype(int) if is_whole else None


def _add_calendar_months(data: SeriesSet, starts: Array, months: Array) -> Array:
    """Return (series, months) times. A series that ends on a month's last day stays on one."""
    series = np.arange(len(data)).repeat(len(months))
    dates = build_point_columns(data, series, starts[series])[1]["timestamp"]
    offsets = pl.Series(np.tile(months, len(data))).cast(pl.String) + "mo"
    later = dates.dt.offset_by(offsets)
    later = later.dt.month_end().zip_with(dates == dates.dt.month_end(), later)
    seconds = (later - dates).dt.total_seconds().to_numpy().reshape(len(data), -1)
    times: Array = starts[:, None] + seconds * get_conversion_factor("s", data.time_unit)
    return times


def parse_horizons(horizons: Horizons, unit: str | None, keyword: str) -> Array:
    """Return sorted, distinct and positive durations in `unit`."""
    items = horizons.split(",") if isinstance(horizons, str) else horizons
    parsed = np.unique(parse_times(items, unit, keyword))
    if not len(parsed) or parsed[0] <= 0:
        raise InputError(f"`{keyword}=` is {horizons!r}; expected positive durations such as '6h'.")
    return parsed


def build_future_points(
    data: SeriesSet,
    ahead: Horizons | None,
    every: float | str | None,
    default_step: float,
    default_start: float,
    channels: Array,
) -> QueryPoints:
    """Return points after each series' last observation, or after `default_start` without one."""
    step = default_step if every is None else parse_bin_width(data.time_unit, every)
    horizons = parse_horizons(step if ahead is None else ahead, data.time_unit, "ahead")
    if np.ndim(np.asarray(ahead, object)) or len(horizons) > 1:
        if every is not None:
            raise InputError("`ahead=` lists the horizons, so `every=` has no effect. Remove it.")
    else:
        grid = make_regular_times(np.zeros(1), horizons, step, data.time_unit)[1][1:]
        horizons = np.append(grid[grid < horizons[0] - 1e-3 * step], horizons)
    points = QueryPoints.from_shared_times(len(data), horizons, channels)
    starts = np.nan_to_num(compute_observed_bounds(data)[1], nan=default_start)
    if (
        data.origins is not None
        and (months := count_whole_months(horizons, data.time_unit)) is not None
    ):
        times = _add_calendar_months(data, starts, months)
        return points._replace(times=times.ravel().repeat(len(channels)))
    return points._replace(times=starts[points.series] + points.times)
