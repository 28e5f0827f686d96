"""Validation and scaling of a network's input, and inverse scaling of its output."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.forks import check_polars_usable
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.arrays import convert_to_series_set
from uneven.data.buffers import get_event_mask, get_series_indices
from uneven.data.observations import Observations, drop_observations
from uneven.data.outcome_times import round_time
from uneven.data.query_points import QueryPoints
from uneven.data.schema import Schema
from uneven.data.series import SeriesSet
from uneven.data.time_range import TimeWindow
from uneven.data.time_units import get_conversion_factor
from uneven.preprocessing.scaling import (
    ChannelScaler,
    compute_median,
    compute_robust_scale,
    split_values_by_channel,
)
from uneven.preprocessing.static_features import StaticFeatureEncoder
from uneven.preprocessing.value_limits import ValueLimits

MAX_MODEL_CHANNELS = 2_000
SCALE_SAMPLE_SIZE = 1_000_000
MIN_SERIES_FOR_HIDING = 20
MIN_CONSTANT_COUNT = 10  # equal values, after which the next is the same with a probability of 90%
MAX_EPISODE_STEPS = 1_000
# About 11 robust standard deviations, so that one squared error cannot dominate a batch.
SCALED_CLIP_LIMIT = 7.0


@dataclass(frozen=True)
class Preprocessor:
    schema: Schema
    scaler: ChannelScaler
    static_encoder: StaticFeatureEncoder
    time_range: tuple[float, float]
    is_observed: Array  # for each channel, whether training observed it
    is_modelled: Array  # neither an event nor a constant
    is_nonnegative: Array
    clip_limit: float = SCALED_CLIP_LIMIT
    is_bounded: bool = False  # whether scaled values lie from 0 to 1
    limits: ValueLimits | None = None  # set only for imputation models
    is_undersampled: Array | None = None  # constant, but with under MIN_CONSTANT_COUNT values

    @classmethod
    def fit(
        cls,
        data: SeriesSet,
        max_channels: int = MAX_MODEL_CHANNELS,
        hides_rare_channels: bool = False,
        covers_all_times: bool = False,
    ) -> Preprocessor:
        schema = Schema.fit(data)
        if len(schema.channels) > max_channels:
            raise InputError(
                f"The input has {len(schema.channels):,} channels; this model's limit is "
                f"{max_channels:,}. Select fewer with `channels=`."
            )
        data = schema.conform_series(data)
        if hides_rare_channels and len(data) >= MIN_SERIES_FOR_HIDING:
            data = _hide_single_series_channels(data)
        window, columns = TimeWindow.fit(data), split_values_by_channel(data)
        if covers_all_times and len(data.times):
            window = _round_time_range(data.times)
        elif data.has_times:
            window.warn_low_coverage(data)
        is_varying = np.array(
            [len(column) > 0 and column.min() < column.max() for column in columns]
        )
        return cls(
            schema,
            ChannelScaler.fit(data),
            StaticFeatureEncoder.fit(data),
            (window.start, window.end),
            is_observed=np.array([len(column) > 0 for column in columns]),
            is_modelled=is_varying & ~schema.is_event,
            is_nonnegative=np.array([(column >= 0).all() for column in columns]),
            is_undersampled=~is_varying
            & np.array([len(column) < MIN_CONSTANT_COUNT for column in columns]),
        )

    @classmethod
    def fit_shared_scale(cls, data: SeriesSet, max_value: float | None) -> Preprocessor:
        """Fit one scale for all channels, as for pixels: from 0 to `max_value`, if given."""
        if max_value is None:
            sample = data.values[:: 1 + len(data.values) // SCALE_SAMPLE_SIZE]
            center = compute_median(sample)
            scale = compute_robust_scale(sample - center)
        else:
            center, scale = 0.0, max_value
        schema, window = Schema.fit(data), TimeWindow.fit(data)
        all_channels = np.ones(len(schema.channels), bool)
        return cls(
            schema,
            ChannelScaler(center * all_channels, scale * all_channels),
            StaticFeatureEncoder.fit(data),
            (window.start, window.end),
            is_observed=all_channels,
            is_modelled=~schema.is_event,
            is_nonnegative=all_channels & (data.values.min() >= 0),
            is_bounded=max_value is not None,
        )

    @property
    def window(self) -> TimeWindow:
        return TimeWindow(*self.time_range)

    @property
    def n_channels(self) -> int:
        return len(self.schema.channels)

    @property
    def series_overhead(self) -> int:
        """A network's fixed memory cost per series, as an equivalent number of observations."""
        return self.n_channels // 4 + 50 if self.schema.shape else 16 * self.n_channels + 200

    def get_shared_time_range(self, unit: str | None) -> Array:
        """Return (start, end) in `unit` if the series share the window, else an empty array."""
        is_shared = True
        if self.schema.time_scale:
            gap, duration = self.schema.time_scale
            is_shared = self.window.length / 4 <= duration <= MAX_EPISODE_STEPS * gap
        bounds = self.time_range if is_shared else ()
        converted: Array = get_conversion_factor(self.schema.time_unit, unit) * np.array(bounds)
        return converted

    def validate_input(self, X: object, if_empty: str, checks_window: bool = True) -> SeriesSet:
        """Return `X` with the fitted channels and time unit, and warn about unusual input.

        `if_empty` completes the sentence "Such a series ..." in the warning about empty series;
        "" omits that warning.
        """
        data = self.schema.conform_series(convert_to_series_set(X))
        self.schema.check_has_times(data)
        self._check_value_range(data.values)
        self.static_encoder.warn_unknown_features(data)
        if checks_window:
            self.window.warn_outside_window(data, "The model was not trained on such times.")
        is_present = np.bincount(data.value_channels, minlength=self.n_channels) > 0
        if len(unknown_channels := np.array(data.channels)[is_present & ~self.is_observed]):
            emit_warning(
                f"Ignored channels that were not fitted: {format_items(unknown_channels)}."
            )
        if (is_empty := data.counts == 0).any() and if_empty:
            emit_warning(
                f"No observations in {is_empty.sum():,} series: "
                f"{format_items(data.ids[is_empty])}. Such a series {if_empty}."
            )
        return data

    def _check_value_range(self, values: Array) -> None:
        """Reject pixels in [0, 255] if the training pixels were in [0, 1], and vice versa."""
        if self.is_bounded and len(values):
            fitted_max, actual_max = self.scaler.scales[0], values.max()
            if (
                actual_max > 1.5 * fitted_max
                or values.min() < -0.5 * fitted_max
                or (actual_max <= 1 < fitted_max and (values % 1).any())
            ):
                raise InputError(
                    f"The values range from {values.min():.3g} to {actual_max:.3g}; expected 0 to "
                    f"{fitted_max:g}, as in training. Rescale them."
                )

    def transform(self, data: SeriesSet) -> SeriesSet:
        """Scale the values for a network, with event channels as cumulative sums."""
        values = self.scale_values(_accumulate_events(data), data.value_channels)
        # Zero the channels that were constant in training: their weights are untrained.
        values *= (self.is_modelled | self.schema.is_event)[data.value_channels]
        return replace(data, values=values)

    def scale_values(self, values: Array, channels: Array) -> Array:
        return self._clip_scaled_values(self.scaler.transform_values(values, channels))

    def _clip_scaled_values(self, scaled: Array) -> Array:
        return (
            scaled.clip(0, 1) if self.is_bounded else scaled.clip(-self.clip_limit, self.clip_limit)
        )

    def warn_if_extrapolating(self, times: Array) -> None:
        if self.window.is_outside(times).any():
            emit_warning(
                f"Some query times are outside the fitted window, {self.window.start:g} to "
                f"{self.window.end:g}, so their estimates are less reliable."
            )

    def unscale_values(self, scaled: Array, channels: Array) -> Array:
        """Convert `scaled`, of shape (..., points), to the original units of `channels`."""
        values = self.scaler.inverse_transform_values(
            self._clip_scaled_values(scaled) * self.is_modelled[channels], channels
        )
        return self.clip_to_bounds(values, channels)

    def clip_to_bounds(self, values: Array, channels: Array) -> Array:
        """Clip at 0 the channels that were non-negative in training, and at 1 one-hot channels."""
        return values.clip(
            np.where(self.is_nonnegative, 0, -np.inf)[channels], self._upper_bounds[channels]
        )

    def clip_to_limits(
        self, values: Array, points: QueryPoints, data: SeriesSet | None = None
    ) -> Array:
        return values if self.limits is None else self.limits.clip_values(values, points, data)

    @cached_property
    def _upper_bounds(self) -> Array:
        categorical_columns = self.schema.roles.get("categories") or ()
        return np.where(
            [name.partition("=")[0] in categorical_columns for name in self.schema.channels],
            1,
            np.inf,
        )


def _round_time_range(times: Array) -> TimeWindow:
    """Return a window of all `times`, rounded outward so that neither end is one series' time."""
    resolution = float(np.ptp(times)) / 10
    return TimeWindow(
        -round_time(-times.min(), resolution, True), round_time(times.max(), resolution, True)
    )


def _hide_single_series_channels(data: SeriesSet) -> SeriesSet:
    """Remove the values of channels that only one series has: their median would reveal it."""
    series = get_series_indices(data)
    last_series = np.zeros(len(data.channels), int)
    last_series[data.value_channels] = series
    is_shared = np.zeros(len(data.channels), bool)
    is_shared[data.value_channels[series != last_series[data.value_channels]]] = True
    return (
        data
        if is_shared.all() or not is_shared.any()
        else drop_observations(data, ~is_shared[data.value_channels])
    )


def _accumulate_events(data: SeriesSet) -> Array:
    if not data.events:
        return data.values
    check_polars_usable()
    observations = pl.DataFrame(Observations.from_series_set(data)._asdict())
    totals = observations.select(pl.col("values").cum_sum().over("series", "channels")).to_series()
    return np.where(get_event_mask(data)[data.value_channels], totals.to_numpy(), data.values)
