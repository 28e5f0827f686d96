"""Check that a later batch resembles the first, on which an index fitted its distance."""

from warnings import catch_warnings

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import Notice
from uneven.data.arrays import make_default_channel_names
from uneven.data.schema import normalize_channel_name
from uneven.data.series import SeriesSet
from uneven.data.time_range import TimeWindow
from uneven.distances.base import Distance
from uneven.distances.framed import FrameDistance
from uneven.distances.lock_step import LockStep
from uneven.distances.warping.msa import MSA
from uneven.preprocessing.interpolation import is_regularly_sampled
from uneven.preprocessing.scaling import ChannelScaler, split_values_by_channel

MAX_OUTSIDE_FRACTION = 0.1  # of the window's length
MAX_STATISTIC_RATIO = 3.0  # between a statistic of the first batch and that of a later one
MIN_COMPARED_SERIES, MIN_COMPARED_VALUES = 10, 30


def check_batch_compatibility(distance: Distance, first_length: float, data: SeriesSet) -> None:
    """Raise InputError if `data` differs from the fitted batch in channels, times or scale.

    `first_length` is the median number of steps of the series that `distance` was fitted on.
    """
    if not isinstance(distance, FrameDistance) or not len(data.values):
        return
    if difference := _describe_difference(distance, first_length, data):
        raise InputError(
            f"This index fitted its distance on the first batch, but X {difference}. "
            "Fit the distance on a sample of all series, as in Index(distance.fit(sample))."
        )


def _describe_difference(distance: FrameDistance, first_length: float, data: SeriesSet) -> str:
    fitted_channels = set(map(normalize_channel_name, distance.schema_.channels))
    observed_channels = [data.channels[index] for index in np.unique(data.value_channels)]
    is_named = data.channels != make_default_channel_names(len(data.channels))
    if is_named and (
        new_channels := [
            name
            for name in observed_channels
            if normalize_channel_name(name) not in fitted_channels
        ]
    ):
        return f"has channels that the first batch lacks: {format_items(new_channels)}"
    with catch_warnings(action="ignore", category=Notice):  # validate_input emits them later
        data = distance.schema_.conform_series(data)
    fitted_window, window = (
        TimeWindow(*distance.interpolator_.window),
        TimeWindow.from_all_series(data),
    )
    has_enough_series = len(data) >= MIN_COMPARED_SERIES
    if distance.clock_ == "time":
        excess = max(fitted_window.start - window.start, window.end - fitted_window.end)
        if excess > MAX_OUTSIDE_FRACTION * fitted_window.length or (
            has_enough_series and MAX_STATISTIC_RATIO * window.length < fitted_window.length
        ):
            return (
                f"spans the times {window.start:g} to {window.end:g}; expected about "
                f"{fitted_window.start:g} to {fitted_window.end:g}"
            )
    elif getattr(distance, "clock", None) == "auto" and not is_regularly_sampled(data):
        return "has missing values or irregular times; expected regular sampling, as in that batch"
    if not has_enough_series:
        return ""
    median_length = float(np.median(data.lengths))
    is_length_fitted = (
        isinstance(distance, LockStep | MSA) or getattr(distance, "path_lengths", 0) is None
    )
    if (
        is_length_fitted
        and not 1 / MAX_STATISTIC_RATIO <= median_length / first_length <= MAX_STATISTIC_RATIO
    ):
        return f"has a median length of {median_length:g} steps; expected about {first_length:g}"
    if distance.scaler_ is not None:
        has_enough_values = [
            len(np.unique(values)) >= MIN_COMPARED_VALUES
            for values in split_values_by_channel(data)
        ]
        scale_ratios = ChannelScaler.fit(data).scales / distance.scaler_.scales
        if (
            scale_differs := has_enough_values
            & (np.abs(np.log(scale_ratios)) > np.log(MAX_STATISTIC_RATIO))
        ).any():
            return (
                f"differs from it in scale by a factor above {MAX_STATISTIC_RATIO:g} in the "
                f"channels {format_items(np.array(data.channels)[scale_differs])}"
            )
    return ""
