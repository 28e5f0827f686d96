"""`Imputation`: estimates and prediction intervals at the query points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real

import numpy as np
import polars as pl
from scipy.special import ndtri

from uneven.core.exceptions import InputError, check_integer, format_items
from uneven.core.memory import check_available_memory
from uneven.core.notices import emit_warning
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Seed
from uneven.data.arrays import make_default_channel_names
from uneven.data.domain import is_table
from uneven.data.observations import Observations, assemble_series_buffers
from uneven.data.outlying_times import compute_time_bounds
from uneven.data.query_points import (
    QueryPoints,
    check_at_or_every,
    make_regular_times,
)
from uneven.data.series import SeriesSet, build_point_columns
from uneven.data.time_units import get_conversion_factor
from uneven.io.parsing.columns import match_column
from uneven.io.query_table import (
    QuerySource,
    collect_steps,
    resolve_channel_indices,
    resolve_query_points,
)
from uneven.models.imputation.distribution import PredictiveDistribution
from uneven.models.imputation.one_hot import OneHotGroups

# Times closer than this fraction of the window, such as 3 × 0.1 and 0.3, are treated as equal.
TIME_MATCH_TOLERANCE = 1e-7
MAX_MATCH_GAP_FRACTION = 1e-4  # of the usual gap, which a window may exceed by any factor


@dataclass(frozen=True, repr=False, eq=False)
class Imputation:
    """The result of `impute`: an estimate and a prediction interval at each query point.

    At an observed point, the estimate and both bounds equal the observed value.

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(200)
    >>> model = uneven.Imputer(max_epochs=2).fit(X)
    >>> result = model.impute(X, at=[0.25, 0.5])
    >>> result.to_array().shape
    (200, 2, 3)
    """

    _distribution: PredictiveDistribution
    _input_data: SeriesSet
    _query_points: QueryPoints  # in the time unit of `_input_data`
    _channel_indices: Array  # the requested channels
    _observed_values: Array  # each point's observed value, or NaN
    _estimates: Array  # (3, points): the value, and its lower and upper bound

    @property
    def channels(self) -> tuple[str, ...]:
        """The channel names along the last axis of `to_array`."""
        return tuple(self._distribution.data.channels[index] for index in self._channel_indices)

    @property
    def times(self) -> Array:
        """The times of `to_array`, of shape (n_series, n_times), padded with NaN."""
        times = np.full((len(self._input_data), self._max_length), np.nan)
        times[self._query_points.series, self._step_indices] = self._query_points.times
        return times

    @property
    def _is_estimated(self) -> Array:
        is_estimated: Array = np.isnan(self._observed_values) & ~np.isnan(self._estimates[0])
        return is_estimated

    def __repr__(self) -> str:
        counts = f"{len(self._input_data):,} series, {self._is_estimated.sum():,} estimates"
        return f"{type(self).__name__}({counts})"

    def to_frame(self, draws: int = 0) -> pl.DataFrame:
        """Return a long table with one row per query point.

        Parameters
        ----------
        draws : int, default=0
            The number of joint samples to add, as the columns draw_0, draw_1, and so on.

        Returns
        -------
        polars.DataFrame
            The columns id, time, channel, value, lower, upper and observed; timestamp, if the
            series were read from dates; and the samples.
        """
        check_integer("draws", draws, least=0)
        input_data, (series, times, channels) = self._input_data, self._query_points
        keys, timestamps = build_point_columns(input_data, series, times)
        columns: dict[str, pl.Series | Array] = {
            **keys,
            "channel": pl.Series(self._distribution.data.channels).gather(channels),
            **dict(zip(("value", "lower", "upper"), self._estimates, strict=True)),
            "observed": ~np.isnan(self._observed_values),
            **timestamps,
        }
        samples = self._draw_samples(draws, None) if draws else ()
        table = pl.DataFrame(
            columns | {f"draw_{index}": sample for index, sample in enumerate(samples)}
        )
        return table.filter(pl.col("value").is_not_nan())

    def to_array(self) -> Array:
        """Return the estimates and observed values as a dense array.

        Returns
        -------
        ndarray of shape (n_series, n_times, n_channels)
            NaN marks padding and points that were not queried. A table or images keep their
            input shape.
        """
        return self._scatter_to_array(self._estimates[0])

    def to_series(self) -> SeriesSet:
        """Return the estimates and observed values as series.

        Returns
        -------
        SeriesSet
            It has the ids, labels and static features of the input.
        """
        (series, times, channels), schema = (
            self._query_points,
            self._distribution.preprocessor.schema,
        )
        has_information = self._distribution.preprocessor.is_observed[channels] | ~np.isnan(
            self._observed_values
        )
        values = np.where(has_information, self._estimates[0], np.nan)
        # A query table may repeat a point, so duplicates are averaged, even for events.
        buffers, _ = assemble_series_buffers(
            Observations(series, times, channels, values),
            len(self._input_data),
            np.zeros(len(schema.channels), bool),
        )
        return replace(
            self._input_data,
            channels=schema.channels,
            events=schema.events,
            domain=schema.domain,
            **buffers,
        )

    def draw(self, n: int, random_state: Seed = None) -> Array:
        """Sample `n` completions, jointly over the times and channels of each series.

        Parameters
        ----------
        n : int
            The number of samples.
        random_state : int, RandomState, Generator or None, default=None
            The seed of the samples. None uses the model's seed.

        Returns
        -------
        ndarray of shape (n, n_series, n_times, n_channels)
            Each sample has the layout of `to_array`.
        """
        check_integer("n", n)
        return self._scatter_to_array(
            self._draw_samples(n, None if random_state is None else resolve_seed(random_state))
        )

    def _draw_samples(self, count: int, seed: int | None) -> Array:
        check_available_memory(
            48.0 * count * len(self._observed_values),
            f"Drawing {count:,} samples",
            "Request fewer samples.",
        )
        is_estimated = self._is_estimated
        points = _convert_to_fitted_unit(
            self._query_points.select_points(is_estimated), self._input_data, self._distribution
        )
        samples = np.tile(self._observed_values, (count, 1))
        groups = OneHotGroups.from_query_points(points, self._distribution)
        samples[:, is_estimated] = groups.convert_to_one_hot(
            self._distribution.draw_samples(groups.query_points, count, seed)
        )
        return samples

    @cached_property
    def _step_indices(self) -> Array:
        """The rank of each point's time among the distinct times of its series."""
        frame = pl.DataFrame(
            {"series": self._query_points.series, "time": self._query_points.times}
        )
        return frame.select(pl.col("time").rank("dense").over("series") - 1).to_series().to_numpy()

    @property
    def _max_length(self) -> int:
        return int(self._step_indices.max()) + 1 if len(self._step_indices) else 0

    def _scatter_to_array(self, values: Array) -> Array:
        if not isinstance(domain := self._input_data.domain, str):
            has_all_channels = len(self._channel_indices) == np.prod(domain)
            return values.reshape(
                *values.shape[:-1], len(self._input_data), *(domain if has_all_channels else [-1])
            ).copy()
        shape = (
            *values.shape[:-1],
            len(self._input_data),
            self._max_length,
            len(self._channel_indices),
        )
        check_available_memory(
            8.0 * np.prod(shape, dtype=float), f"An array of shape {shape}", "Use to_frame()."
        )
        columns = np.zeros(len(self._distribution.data.channels), int)
        columns[self._channel_indices] = np.arange(len(self._channel_indices))
        array = np.full(shape, np.nan)
        array[
            ..., self._query_points.series, self._step_indices, columns[self._query_points.channels]
        ] = values
        return array


def compute_imputation(
    distribution: PredictiveDistribution,
    input_data: SeriesSet,
    at: QuerySource | None,
    every: float | str | None,
    channels: str | Sequence[str] | None,
    level: float,
) -> Imputation:
    """Impute `input_data`, which `distribution.data` holds conformed to the fitted schema."""
    channel_indices = select_channels(distribution.data, input_data, channels)
    points = _build_query_points(distribution, input_data, at, every, channel_indices)
    return estimate_points(
        Imputation, distribution, input_data, points, channel_indices, level, at is not None
    )


def select_channels(
    data: SeriesSet, input_data: SeriesSet, channels: str | Sequence[str] | None
) -> Array:
    """Return the indices of `channels` in `data`, which is `input_data` after conforming."""
    names = [channels] if isinstance(channels, str) else channels
    if names is not None:  # Expand each categorical channel into its indicators.
        names = [
            indicator for name in names for indicator in input_data.categorical.get(name, [name])
        ]
    if names is None and is_table(input_data.domain):  # Return a table with its input columns.
        names = (
            None
            if input_data.channels == make_default_channel_names(len(input_data.channels))
            else input_data.channels
        )
        if unknown_names := [
            name for name in names or () if match_column(name, data.channels) is None
        ]:
            raise InputError(
                f"X has the columns {format_items(unknown_names)}, which the model was not "
                "fitted on. Drop them, or set `channels=`."
            )
    channel_indices = resolve_channel_indices(
        data.channels if names is None else dict.fromkeys(names), data.channels
    )
    if not len(channel_indices):
        raise InputError(
            "`channels=` is empty; expected at least one name. Omit it to select all channels."
        )
    return channel_indices


def estimate_points[Result: Imputation](
    result_type: type[Result],
    distribution: PredictiveDistribution,
    input_data: SeriesSet,
    points: QueryPoints,
    channel_indices: Array,
    level: float,
    checks_window: bool = False,
) -> Result:
    """Return the observed value, or an estimate and its interval, at each of `points`."""
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(
            f"`level=` is {level!r}; expected a probability between 0 and 1, exclusive."
        )
    data, preprocessor = distribution.data, distribution.preprocessor
    converted_points = _convert_to_fitted_unit(points, input_data, distribution)
    gap = (preprocessor.schema.time_scale or [np.inf])[0]
    slack = min(TIME_MATCH_TOLERANCE * preprocessor.window.length, MAX_MATCH_GAP_FRACTION * gap)
    observed_values = converted_points.get_observed_values(data, slack)
    is_estimated = np.isnan(observed_values) & ~preprocessor.schema.is_event[points.channels]
    missing_points = converted_points.select_points(is_estimated)
    if checks_window:
        preprocessor.warn_if_extrapolating(missing_points.times)
    estimates, z_score = np.tile(observed_values, (3, 1)), ndtri(0.5 + float(level) / 2)
    groups, normal_scores = (
        OneHotGroups.from_query_points(missing_points, distribution),
        np.array([0, -z_score, z_score]),
    )
    estimates[:, is_estimated] = groups.normalize_probabilities(
        distribution.compute_quantiles(groups.query_points, normal_scores)
    )
    if preprocessor.is_undersampled is not None:
        estimates[1:, is_estimated & preprocessor.is_undersampled[points.channels]] = [
            [-np.inf],
            [np.inf],
        ]
    if (is_untrained := is_estimated & ~preprocessor.is_observed[points.channels]).any():
        estimates[1:, is_untrained] = [[-np.inf], [np.inf]]
        untrained_names = format_items(
            data.channels[index] for index in np.unique(points.channels[is_untrained])
        )
        # Arrays of tables and images omit the intervals, so 0 would look like an estimate.
        if preprocessor.schema.shape:
            estimates[:, is_untrained] = np.nan
        outcome = (
            "remain missing"
            if preprocessor.schema.shape
            else "are imputed as 0, with infinite intervals"
        )
        emit_warning(
            f"The channels {untrained_names} have no training observations, so they {outcome}."
        )
    return result_type(
        distribution, input_data, points, channel_indices, observed_values, estimates
    )


def _build_query_points(
    distribution: PredictiveDistribution,
    input_data: SeriesSet,
    at: QuerySource | None,
    every: float | str | None,
    channel_indices: Array,
) -> QueryPoints:
    check_at_or_every(at, every, input_data.domain)
    if at is not None:
        return resolve_query_points(at, input_data, distribution.data.channels, channel_indices)
    series, times = collect_steps(input_data)
    if every is None:
        return QueryPoints.from_steps(series, times, channel_indices)
    time_range = distribution.preprocessor.get_shared_time_range(input_data.time_unit)
    starts, ends = compute_time_bounds(series.searchsorted(np.arange(len(input_data) + 1)), times)
    starts, ends = (
        starts.clip(max=time_range.min(initial=np.inf)),
        ends.clip(min=time_range.max(initial=-np.inf)),
    )
    starts, ends = np.nan_to_num([starts, ends], posinf=0, neginf=0)
    return QueryPoints.from_steps(
        *make_regular_times(starts, ends, every, input_data.time_unit), channel_indices
    )


def _convert_to_fitted_unit(
    points: QueryPoints, input_data: SeriesSet, distribution: PredictiveDistribution
) -> QueryPoints:
    return points._replace(
        times=points.times
        * get_conversion_factor(input_data.time_unit, distribution.data.time_unit)
    )
