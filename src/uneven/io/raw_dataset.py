"""`RawDataset`, the output of every series reader, and its conversion to a `SeriesSet`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, check_positive, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.arrays import validate_series_set
from uneven.data.labels import mask_as_missing
from uneven.data.observations import (
    Duplicates,
    Observations,
    assemble_series_buffers,
    sort_observations,
)
from uneven.data.outlying_times import find_outlying_times
from uneven.data.series import SeriesSet
from uneven.data.time_units import parse_duration
from uneven.io.accounting import RowAccounts, RowStatus, warn_unused_rows
from uneven.io.observation_window import ElapsedTimeFunction, ObservationWindow
from uneven.io.options import ReadOptions
from uneven.io.outcomes import build_dynamic_labels, build_survival_labels
from uneven.io.parsing.cells import parse_missing_codes
from uneven.io.parsing.columns import resolve_option_columns
from uneven.io.parsing.times.timestamps import TimeEncoding
from uneven.preprocessing.static_features import StaticTimes
from uneven.preprocessing.windowing import TimestampedLabels, split_into_windows

MAX_CONFLICT_FRACTION = 0.05
# With `id=` inherited from training, this few conflicts do not indicate an incomplete id.
MAX_TOLERATED_CONFLICTS = 200


class TimedLabels(NamedTuple):
    observations: Observations  # whose `channels` index `classes`
    classes: Array


class SurvivalOutcome(NamedTuple):
    events: pl.Series
    durations: pl.Series  # since the origin, in the time unit; or raw times, if `is_raw_time`
    is_raw_time: bool


@dataclass
class RawDataset:
    ids: Array
    channels: tuple[str, ...]
    observations: Observations
    time_encoding: TimeEncoding | None  # None if times are row indices
    labels: Array | None = None
    timed_labels: TimedLabels | None = None  # for `dynamic_label=`, or for the labels of windows
    survival_outcome: SurvivalOutcome | None = None
    groups: Array | None = None
    static_features: Mapping[str, Array] = field(default_factory=dict)
    # The raw time at which each static feature was recorded, per series.
    static_feature_times: Mapping[str, Array] = field(default_factory=dict)
    roles: Mapping[str, object] = field(default_factory=dict)  # inferred by the reader
    column_usage: Mapping[str, str] = field(default_factory=dict)  # how each column was used
    accounts: RowAccounts = field(default_factory=RowAccounts)
    id_columns: tuple[str, ...] = ()  # the id columns to look for in a joined table
    default_label_column: str | None = None
    has_ids: bool = True
    blank_rows: list[tuple[Array, Array]] = field(default_factory=list)  # (series, raw times)
    are_channels_selected: bool = False
    merge_rules: Mapping[str, str] | None = None  # as from `resolve_merge_rules`, if already known
    origins: Array | None = None  # the raw time 0 of each series, if the reader determines it


def resolve_merge_rules(source_names: Mapping[str, str], options: ReadOptions) -> dict[str, str]:
    """Return "sum" for each event channel, and `options.repeats` or "" for any other.

    `source_names` maps each channel to the name that it was derived from, or to itself.
    """
    names = list(dict.fromkeys([*source_names, *source_names.values()]))
    events = set(resolve_option_columns(options, "events", names, "channel"))
    return {
        channel: "sum" if events & {channel, source_name} else options.repeats or ""
        for channel, source_name in source_names.items()
    }


def build_series_set(dataset: RawDataset, options: ReadOptions, format: str) -> SeriesSet:
    """Apply `options` to `dataset`, and return a validated `SeriesSet`."""
    channels, observations = _select_channels(dataset, options)
    dataset.observations = observations.select_observations(np.arange(0))  # frees the raw arrays
    if options.missing and format != "table":  # The table reader has applied the codes.
        is_missing = np.isin(observations.values, parse_missing_codes(options.missing))
        observations = observations._replace(
            values=np.where(is_missing, np.nan, observations.values)
        )
    blank_rows = dataset.blank_rows
    if dataset.time_encoding is not None and (is_blank := np.isnan(observations.values)).any():
        blank_rows = [*blank_rows, (observations.series[is_blank], observations.times[is_blank])]
        observations = observations.select_observations(~is_blank)
    merge_rules = dataset.merge_rules or resolve_merge_rules(
        {name: name for name in channels}, options
    )
    rules = np.array([merge_rules[name] for name in channels], str)
    encoding = dataset.time_encoding or TimeEncoding(options.time_unit)
    if (origins := dataset.origins) is None:
        observations = sort_observations(observations)
        origins = _compute_origins(dataset, channels, observations, encoding, options)

    def compute_elapsed(series: Array, times: Array) -> Array:
        return encoding.scale_to_unit(times - origins[series] if origins.any() else times)

    window = ObservationWindow.from_options(options, encoding.unit)
    observations = window.truncate_observations(observations, compute_elapsed, dataset.accounts)
    buffers, duplicates = assemble_series_buffers(
        observations, len(dataset.ids), rules == "sum", rules
    )
    _check_conflict_rate(duplicates, dataset.accounts, options)
    dataset.accounts.set_status(duplicates.rows, RowStatus.REPEATED)
    dataset.accounts.set_status(duplicates.kept_rows, RowStatus.USED)
    if duplicates.total:
        methods = sorted({rule or "mean" for rule in rules.tolist()} - {"sum"})
        merging = "averaged" if methods in ([], ["mean"]) else f"merged by {format_items(methods)}"
        emit_warning(
            f"{duplicates.total:,} observations duplicate a series, time and channel, and were "
            f"{merging} (events are summed)."
        )
    labels = _build_labels(dataset, window, compute_elapsed, options)
    if format == "physionet2012" and labels is not None:
        labels = _mask_unknown_outcomes(labels)
    warn_unused_rows(table_summaries := dataset.accounts.summarize_tables())
    static_times = {
        name: compute_elapsed(np.arange(len(raw_times)), raw_times)
        for name, raw_times in dataset.static_feature_times.items()
    }
    data = SeriesSet(
        ids=dataset.ids,
        channels=channels,
        **buffers,
        labels=labels,
        groups=dataset.groups,
        static_features={
            name: mask_as_missing(values, static_times[name] > window.horizon)
            if name in static_times
            else values
            for name, values in dataset.static_features.items()
        },
        events=tuple(compress(channels, rules == "sum")),
        time_unit=encoding.unit,
        has_ids=dataset.has_ids,
        has_times=dataset.time_encoding is not None,
        roles={
            name: value
            for name, value in (
                {**options.get_persistent_options(), **dataset.roles, "format": format}
            ).items()
            if value is not None
        },
        origins=(origins // encoding.ticks_per_microsecond).astype("M8[us]")
        if encoding.is_datetime
        else None,
        notes={
            "columns": dict(dataset.column_usage),
            "tables": table_summaries,
            "repeats": duplicates.total,
            "conflicts": int(duplicates.is_conflicting.sum()),
            "zone": encoding.time_zone,
            "static_times": StaticTimes(dataset.ids, static_times, encoding.unit)
            if static_times and options.window is None
            else None,
            "blank_steps": _locate_blank_steps(blank_rows, dataset.ids, compute_elapsed, window)
            if options.window is None
            else None,
        },
    )
    if options.window is not None:
        data = _apply_windowing(data, dataset.timed_labels, static_times, options, compute_elapsed)
    return validate_series_set(data)


def _build_labels(
    dataset: RawDataset,
    window: ObservationWindow,
    compute_elapsed: ElapsedTimeFunction,
    options: ReadOptions,
) -> Array | None:
    if (outcome := dataset.survival_outcome) is not None:
        durations = outcome.durations.fill_null(0).to_numpy()
        if outcome.is_raw_time:
            durations = compute_elapsed(np.arange(len(durations)), durations)
        durations = np.where(outcome.durations.is_null().to_numpy(), np.nan, durations)
        return build_survival_labels(outcome.events, durations, dataset.ids, options)
    if dataset.timed_labels is None or options.window is not None:
        return dataset.labels
    observations, classes = dataset.timed_labels
    observations = window.truncate_observations(observations, compute_elapsed, dataset.accounts)
    dataset.accounts.set_status(observations.rows, RowStatus.USED)
    return build_dynamic_labels(observations, classes, dataset.ids, options)


def _mask_unknown_outcomes(labels: Array) -> Array:
    """Replace -1, PhysioNet 2012's code for an unknown outcome, with NaN."""
    if labels.dtype.kind not in "if" or not (is_unknown := labels == -1).any():
        return labels
    emit_warning(f"{is_unknown.sum():,} labels are -1, which means unknown in this format.")
    return np.where(is_unknown, np.nan, labels)


def _apply_windowing(
    data: SeriesSet,
    timed_labels: TimedLabels | None,
    static_times: Mapping[str, Array],
    options: ReadOptions,
    compute_elapsed: ElapsedTimeFunction,
) -> SeriesSet:
    length, stride = (
        parse_duration(
            data.time_unit, str(options.window if duration is None else duration), keyword
        )
        for keyword, duration in (("window", options.window), ("stride", options.stride))
    )
    check_positive("window", length)
    check_positive("stride", stride)
    labels = None
    if timed_labels:
        series, times, codes = timed_labels.observations[:3]
        labels = TimestampedLabels(
            series, compute_elapsed(series, times), codes, timed_labels.classes
        )
    return split_into_windows(data, length, stride, labels, static_times)


def _compute_origins(
    dataset: RawDataset,
    channels: tuple[str, ...],
    observations: Observations,
    encoding: TimeEncoding,
    options: ReadOptions,
) -> Array:
    # A channel that the fitted model ignores must not determine the origin.
    fitted_names = {name.casefold() for name in options.fitted_channels}
    is_fitted = np.array([name.casefold() in fitted_names for name in channels])
    candidates = (
        observations.select_observations(is_fitted[observations.channels])
        if is_fitted.any()
        else observations
    )
    if encoding.is_origin_first_observation(candidates.times, options.origin):
        offsets = candidates.series.searchsorted(
            np.arange(len(dataset.ids) + 1, dtype=candidates.series.dtype)
        )
        if len(outliers := find_outlying_times(offsets, candidates.times)):
            candidates = candidates.select_observations(
                np.delete(np.arange(len(candidates.times)), outliers)
            )
    return encoding.compute_origins(candidates, len(dataset.ids), options.origin)


def _locate_blank_steps(
    blank_rows: list[tuple[Array, Array]],
    ids: Array,
    compute_elapsed: ElapsedTimeFunction,
    window: ObservationWindow,
) -> tuple[Array, Array] | None:
    """Return the (ids, times) of the rows without a value, which `impute` fills."""
    if not blank_rows:
        return None
    series, raw_times = map(np.concatenate, zip(*blank_rows, strict=True))
    is_inside = window.contains_times(times := compute_elapsed(series, raw_times))
    return ids[series[is_inside]], times[is_inside]


def _select_channels(
    dataset: RawDataset, options: ReadOptions
) -> tuple[tuple[str, ...], Observations]:
    if dataset.are_channels_selected:
        return dataset.channels, dataset.observations
    names = (
        resolve_option_columns(options, "channels", dataset.channels, "channel") or dataset.channels
    )
    excluded = resolve_option_columns(options, "exclude", dataset.channels, "channel")
    names = tuple(name for name in names if name not in excluded)
    if not names:
        raise InputError(
            "`channels=` and `exclude=` leave none of the channels "
            f"{format_items(dataset.channels)}. Keep at least one."
        )
    if names == dataset.channels:
        return names, dataset.observations
    index_by_name = {name: index for index, name in enumerate(names)}
    codes = np.array([index_by_name.get(name, -1) for name in dataset.channels], np.int32)
    observations = dataset.observations._replace(channels=codes[dataset.observations.channels])
    return names, observations.select_observations(observations.channels >= 0)


def _check_conflict_rate(
    duplicates: Duplicates, accounts: RowAccounts, options: ReadOptions
) -> None:
    """Raise InputError if so many values of a table conflict that its id must be incomplete."""
    if (
        duplicates.rows is None
        or duplicates.kept_rows is None
        or not duplicates.is_conflicting.any()
    ):
        return
    conflict_counts = accounts.count_rows_by_table(duplicates.rows[duplicates.is_conflicting])
    value_counts = sum(map(accounts.count_rows_by_table, (duplicates.rows, duplicates.kept_rows)))
    tolerated_count = MAX_TOLERATED_CONFLICTS * ("id" in options.inherited)
    is_excessive = conflict_counts > np.maximum(
        MAX_CONFLICT_FRACTION * value_counts, tolerated_count
    )
    for index in np.flatnonzero(is_excessive):
        table = accounts.tables[index]
        remedy = (
            table.suggest_keywords()
            or "Check `id=` and `time=`, or list additive channels in `events=`."
        )
        raise InputError(
            f"{(conflict_counts / np.maximum(value_counts, 1))[index]:.0%} of the observations"
            + f" of {table.name!r}" * (len(accounts.tables) > 1)
            + " duplicate a series, time and channel with a different value, so the id is probably "
            f"incomplete. {remedy} If they are replicates, set `repeats=` to 'mean'."
        )
