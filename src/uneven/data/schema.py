"""The schema of the training data, and conversion of later input to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.array_input import make_default_channel_names
from uneven.data.buffers import (
    compute_durations,
    get_series_indices,
)
from uneven.data.domain import Domain, describe_domain, is_table
from uneven.data.outlying_times import find_outlying_times
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.data.series import SeriesSet
from uneven.data.time_units import get_conversion_factor

UNIT_MISMATCH_RATIO = 10  # Gaps and durations that both differ by more imply another unit.
PREVALENCE_SAMPLE_SIZE = 300  # series
ABSENCE_P_VALUE = 0.01


def normalize_channel_name(name: str) -> str:
    """Return `name` with case and whitespace normalized, for matching."""
    return " ".join(name.split()).casefold()


def is_evenly_spaced(data: SeriesSet) -> bool:
    """Return whether all gaps are equal within 1%, ignoring series with outlying times."""
    if len(outliers := find_outlying_times(data.step_offsets, data.times)):
        data = data[
            np.setdiff1d(np.arange(len(data)), get_segment_ids(data.step_offsets)[outliers])
        ]
    gaps = np.diff(data.times).compress(np.diff(get_segment_ids(data.step_offsets)) == 0)
    return bool(not len(gaps) or gaps.max() - gaps.min() <= 0.01 * gaps.max())


def drop_steps(data: SeriesSet, is_dropped: Array) -> SeriesSet:
    """Remove the steps where `is_dropped` is true, which must have no observations."""
    if not is_dropped.any():
        return data
    return replace(
        data,
        step_offsets=compute_offsets(~is_dropped)[data.step_offsets],
        times=data.times[~is_dropped],
        value_offsets=compute_offsets(np.diff(data.value_offsets)[~is_dropped]),
    )


def trim_empty_steps(data: SeriesSet) -> SeriesSet:
    """Remove leading and trailing empty steps, such as a shared grid adds, if `data` has times."""
    is_observed = np.diff(data.value_offsets) > 0
    if not data.has_times or is_observed.all():
        return data
    cumulative_counts, series = compute_offsets(is_observed), get_segment_ids(data.step_offsets)
    bounds = cumulative_counts[data.step_offsets]
    return drop_steps(
        data,
        (cumulative_counts[1:] == bounds[series]) | (cumulative_counts[:-1] == bounds[series + 1]),
    )


def _find_constant_channels(data: SeriesSet) -> list[str]:
    """Return the channels that differ between series but never within one, unless all do."""
    rows = np.full((len(data), len(data.channels)), np.nan)
    keys = get_series_indices(data), data.value_channels
    rows[keys] = data.values
    is_repeated = np.bincount(keys[1], minlength=rows.shape[1]) >= 2 * (~np.isnan(rows)).sum(0)
    is_constant = is_repeated & (np.fmin.reduce(rows) < np.fmax.reduce(rows))
    is_constant[keys[1][rows[keys] != data.values]] = False
    return [] if is_constant.all() else np.array(data.channels)[is_constant].tolist()


def _compute_prevalences(data: SeriesSet) -> Array:
    """Return the fraction of series that have each channel."""
    if data.is_complete:
        return np.ones(len(data.channels))
    sample = data[:: -(-len(data) // PREVALENCE_SAMPLE_SIZE)]
    keys = np.unique(get_series_indices(sample) * len(data.channels) + sample.value_channels)
    return np.bincount(keys % len(data.channels), minlength=len(data.channels)) / len(sample)


def _compute_time_scale(data: SeriesSet) -> tuple[float, float] | None:
    if not len(durations := compute_durations(data)):
        return None
    mean_gaps = durations / (data.lengths[data.lengths > 1] - 1)
    return float(np.median(mean_gaps)), float(np.median(durations))


@dataclass(frozen=True)
class Schema:
    channels: tuple[str, ...]
    events: tuple[str, ...]
    time_unit: str | None
    has_times: bool
    time_scale: tuple[float, float] | None  # (median gap, median duration)
    roles: Mapping[str, Any]
    domain: Domain = "time"
    prevalences: Array | None = field(default=None, compare=False)  # per channel, in training

    @classmethod
    def fit(cls, data: SeriesSet) -> Schema:
        """Return the schema of `data`. Time series channels that are never observed are dropped."""
        channels = data.channels
        if (
            data.domain == "time"
            and not data.is_complete
            and channels != make_default_channel_names(len(channels))
        ):
            counts = np.bincount(data.value_channels, minlength=len(channels))
            channels = tuple(name for name, count in zip(channels, counts, strict=True) if count)
        if data.notes.get("has_unchosen_columns") and (
            constant_channels := _find_constant_channels(data)
        ):
            emit_warning(
                f"Columns {format_items(constant_channels)} were not used: they are constant "
                "within each series, so they may be outcomes or ids. To use one, pass a single "
                "table to uneven.read, with `static=`."
            )
            channels = tuple(name for name in channels if name not in constant_channels)
        events = tuple(name for name in data.events if name in channels)
        return cls(
            channels,
            events,
            data.time_unit,
            data.has_times,
            _compute_time_scale(data),
            dict(data.roles),
            data.domain,
            _compute_prevalences(data)[np.isin(data.channels, channels)]
            if data.domain == "time"
            else None,
        )

    def warn_absent_channels(self, present: Sequence[str], series_count: int) -> None:
        """Warn about channels whose absence is improbable given their training prevalence."""
        present_names = set(map(normalize_channel_name, present))
        prevalences = (
            [1.0 if self.shape else 0.5] * len(self.channels)
            if self.prevalences is None
            else self.prevalences.tolist()
        )
        absent = [
            name
            for name, prevalence in zip(self.channels, prevalences, strict=True)
            if normalize_channel_name(name) not in present_names
            and (1 - prevalence) ** series_count < ABSENCE_P_VALUE
        ]
        if absent:
            emit_warning(
                f"The input lacks the fitted channels {format_items(absent)}; they are treated as "
                "missing."
            )

    @cached_property
    def is_event(self) -> Array:
        return np.isin(self.channels, self.events)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a table row or an image; () for time series."""
        return () if isinstance(self.domain, str) else self.domain

    def check_has_times(self, data: SeriesSet) -> None:
        if self.has_times and not data.has_times:
            raise InputError(
                "The input has no times, but the training data had. Use "
                "SeriesSet.from_arrays(values, times)."
            )

    def conform_series(self, data: SeriesSet) -> SeriesSet:
        """Return `data` with this schema's channels, channel order, events and time unit."""
        if data.domain != self.domain and not (is_table(data.domain) and is_table(self.domain)):
            layout = {0: "default", 1: "table"}.get(len(self.shape), "images")
            raise InputError(
                f"The input is {describe_domain(data.domain)}; expected "
                f"{describe_domain(self.domain)}, as in training."
                + f" For an array, use SeriesSet.from_arrays(array, layout={layout!r})."
                * (data.domain == "time")
            )
        data = self._align_channels(data)
        if self.time_unit and data.time_unit and self.time_unit != data.time_unit:
            times = data.times * get_conversion_factor(data.time_unit, self.time_unit)
            data = replace(data, times=times, time_unit=self.time_unit)
        # A user-specified unit may have been meant for another file, so it is not trusted.
        is_unit_known = self.time_unit and data.time_unit and "time_unit" not in data.roles
        if data.has_times and not is_unit_known:
            self._check_time_scale(data)
        return data if data.events == self.events else replace(data, events=self.events)

    def _check_time_scale(self, data: SeriesSet) -> None:
        if self.time_scale is None or (scale := _compute_time_scale(data)) is None:
            return
        ratios = np.divide(scale, self.time_scale)
        is_longer, is_shorter = (
            (ratios > UNIT_MISMATCH_RATIO).all(),
            (ratios < 1 / UNIT_MISMATCH_RATIO).all(),
        )
        if not (is_longer or is_shorter):
            return
        message = (
            f"The times appear to be in another unit: the median duration is {scale[1]:.4g} and "
            f"the median gap {scale[0]:.4g}, against {self.time_scale[1]:.4g} and "
            f"{self.time_scale[0]:.4g} in training. If so, convert them, or read both data sets "
            "with `time_unit=`."
        )
        # A few closely spaced steps may be a series that has just started, so only warn.
        typical_gap_count = self.time_scale[1] / self.time_scale[0]
        if is_longer or np.median(data.lengths[data.lengths > 1] - 1) >= min(
            5, typical_gap_count / 2
        ):
            raise InputError(message)
        emit_warning(message)

    def _align_channels(self, data: SeriesSet) -> SeriesSet:
        if data.channels == self.channels:
            return data
        if data.channels == make_default_channel_names(len(data.channels)):
            if len(data.channels) != len(self.channels):
                raise InputError(
                    f"The input has {len(data.channels)} unnamed channels; expected "
                    f"{len(self.channels)}, as in training."
                    + " Array axes are (series, time, channels)."
                    * (not self.shape)
                )
            return replace(data, channels=self.channels)
        channel_indices = {
            normalize_channel_name(name): index for index, name in enumerate(self.channels)
        }
        channel_indices |= {name: index for index, name in enumerate(self.channels)}
        targets = np.array(
            [
                channel_indices.get(name, channel_indices.get(normalize_channel_name(name), -1))
                for name in data.channels
            ],
            np.int32,
        )
        if len(set(targets[targets >= 0])) < (targets >= 0).sum():
            raise InputError(
                f"Some of the channels {format_items(data.channels, 20)} differ only in letter "
                "case or whitespace; expected distinct names."
            )
        channels = targets[data.value_channels]
        is_kept = channels >= 0
        if not is_kept.all():
            unknown_names = format_items(
                data.channels[index] for index in np.unique(data.value_channels[~is_kept])
            )
            has_all_channels = (targets >= 0).sum() == len(self.channels)
            if is_kept.mean() < 0.5 and not (
                has_all_channels and data.notes.get("has_unchosen_columns")
            ):
                raise InputError(
                    f"Most observations are in channels that were not fitted: {unknown_names}. "
                    f"Rename them to {format_items(self.channels)}, or drop them."
                )
            emit_warning(f"Ignored channels that were not fitted: {unknown_names}.")
        if not data.notes.get("is_read_like_fit"):  # `read` has reported them
            self.warn_absent_channels(data.channels, len(data))
        steps = get_segment_ids(data.value_offsets)[is_kept]
        order = np.argsort(steps * len(self.channels) + channels[is_kept], kind="stable")
        counts = np.bincount(steps, minlength=len(data.times))
        aligned = replace(
            data,
            channels=self.channels,
            domain=self.domain,
            value_offsets=compute_offsets(counts),
            value_channels=channels[is_kept][order],
            values=data.values[is_kept][order],
        )
        # Drop steps that had only unknown channels, as if those channels had not been read.
        is_emptied = (counts == 0) & (np.diff(data.value_offsets) > 0)
        return drop_steps(aligned, is_emptied) if data.has_times else aligned
