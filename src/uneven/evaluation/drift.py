"""`compute_drift`: how the inputs of a fitted model differ from its training inputs."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtr

from uneven.core.exceptions import InputError
from uneven.core.forks import check_polars_usable
from uneven.core.notices import deduplicate_warnings, emit_warning
from uneven.core.types import Array
from uneven.data.arrays import convert_to_series_set
from uneven.data.domain import describe_domain
from uneven.data.labels import get_label_kind
from uneven.data.outcome_times import remove_later_steps, validate_survival_labels
from uneven.data.series import SeriesLike, SeriesSet
from uneven.data.time_units import get_conversion_factor
from uneven.models.base import SeriesModel
from uneven.models.drift_reference import (
    MIN_UNIT_COUNT,
    Cells,
    Column,
    ColumnSummary,
    DriftReference,
    Records,
    compute_clip_bounds,
    compute_ratio_variance,
)
from uneven.preprocessing.scaling import compute_median
from uneven.tasks.splits import encode_groups
lazy from uneven.models.causal.ensemble import CausalEnsemble

SIGNIFICANCE_LEVEL = 0.05  # family-wise, over the values and the rates of all rows
MIN_VALUE_SHIFT = 0.25  # standard deviations
MIN_RATE_FACTOR = 4 / 3  # in either direction
MIN_TESTED_UNITS = 5  # that have a channel, for a test of its values


class ValueComparison(NamedTuple):
    training_mean: float = np.nan
    mean: float = np.nan
    value_shift: float = np.nan
    value_p: float = np.nan


class RateComparison(NamedTuple):
    rate_ratio: float = np.nan
    rate_p: float = np.nan


@deduplicate_warnings()
def compute_drift(model: SeriesModel, X: SeriesLike) -> pl.DataFrame:
    """Compare each channel's values and measurement rate with those in training.

    Series are compared with the training series at the same time since their first observation,
    so they may be unfinished. The sampling unit is the series, or its group. No labels are needed.

    Parameters
    ----------
    model : fitted model
        Any model of this package that was fitted on time series.
    X : SeriesSet or array-like
        At least 10 new series.

    Returns
    -------
    polars.DataFrame of shape (n_channels + n_static_features, 12)
        A row for each channel, static number and static category ("sex=f"), with the columns
        channel, is_static and series, the count that have it; training_mean and mean, in the
        data's units; value_shift, their difference in training standard deviations; rate_ratio,
        the observed over the expected count of measurements; value_p and rate_p, adjusted by Holm's
        method; and value_flag, rate_flag and flag, which is either. A flag requires p < 0.05, and
        a shift of at least 0.25 or a ratio beyond 3/4 to 4/3. Too few series give null.

    Examples
    --------
    >>> uneven.compute_drift(model, new).filter("flag")
    """
    check_polars_usable()
    reference = _get_reference(model)
    data = model.schema_.conform_series(convert_to_series_set(X))
    model.schema_.check_has_times(data)
    if len(data) < MIN_UNIT_COUNT:
        raise InputError(
            f"`X=` has {len(data)} series; expected at least {MIN_UNIT_COUNT}. To check single "
            "series, use `describe_shifts`."
        )
    data = _remove_later_observations(model, data, convert_to_series_set(X).time_unit)
    records = reference.split_records(data)
    if (group_count := encode_groups(data).max() + 1) < len(records.exposures):
        emit_warning(
            f"The series are in {group_count} groups, fewer than {MIN_UNIT_COUNT}, so they are "
            "tested as independent. A flag then describes these groups, not others like them."
        )
    rows = [
        (
            len(np.unique(column.series)),
            *_compare_values(column, records, reference.get_summary(index)),
            *_compare_rates(column, records, reference.get_summary(index)),
        )
        for index, column in enumerate(records.columns)
    ]
    names = ("series", *ValueComparison._fields, *RateComparison._fields)
    columns = dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))
    columns["value_p"], columns["rate_p"] = np.split(
        adjust_p_values(np.r_[columns["value_p"], columns["rate_p"]]), 2
    )
    ratios = columns["rate_ratio"]
    value_flags = (columns["value_p"] < SIGNIFICANCE_LEVEL) & (
        np.abs(columns["value_shift"]) >= MIN_VALUE_SHIFT
    )
    rate_flags = (columns["rate_p"] < SIGNIFICANCE_LEVEL) & (
        (ratios >= MIN_RATE_FACTOR) | (ratios <= 1 / MIN_RATE_FACTOR)
    )
    return pl.DataFrame(
        {
            "channel": [*data.channels, *reference.static_names],
            "is_static": np.arange(len(rows)) >= len(data.channels),
            **columns,
            "value_flag": value_flags,
            "rate_flag": rate_flags,
            "flag": value_flags | rate_flags,
        },
        nan_to_null=True,
    )


def _remove_later_observations(model: object, data: SeriesSet, label_unit: str | None) -> SeriesSet:
    """End each record with its follow-up, if the model's training records ended there."""
    if (
        not isinstance(model, CausalEnsemble)
        or data.labels is None
        or get_label_kind(data.labels) != "survival"
    ):
        return data
    durations = validate_survival_labels(data.labels, data)[0]
    ends = np.where(np.isnan(durations), np.inf, durations) * get_conversion_factor(
        label_unit, data.time_unit
    )
    followed = remove_later_steps(data, np.nextafter(ends, -np.inf))
    if removed_count := len(data.values) - len(followed.values):
        emit_warning(
            f"{removed_count:,} observations from the event or censoring on are left out, as in "
            "training."
        )
    return followed[followed.counts > 0]


def adjust_p_values(p_values: Array) -> Array:
    """Return Holm's adjusted p-values. NaN is no test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def _get_reference(model: object) -> DriftReference:
    if not isinstance(model, SeriesModel):
        raise InputError(f"`model=` is a {type(model).__name__}; expected a fitted uneven model.")
    model._check_fitted()
    if (domain := model.schema_.domain) != "time":
        raise InputError(
            f"The model was fitted on {describe_domain(domain)}; expected time series."
        )
    if (reference := model.drift_reference_) is None:
        raise InputError(
            "The model has no summaries of its training data, because an earlier version of "
            "uneven fitted it. Fit it again to measure drift."
        )
    if np.isnan(reference.statistics).all():
        raise InputError(
            f"No channel was in {MIN_UNIT_COUNT} or more of the model's training series or groups, "
            "so it has no summaries. Fit it on more series to measure drift."
        )
    return reference


def _compare_values(column: Column, records: Records, summary: ColumnSummary) -> ValueComparison:
    if np.isnan(summary.scale) or not len(column.values):
        return ValueComparison()
    bounds = summary.bounds
    if not bounds[0] <= compute_median(column.values) <= bounds[1]:  # as in another unit
        bounds = compute_clip_bounds(column.values)
    cells = Cells.from_column(column, bounds)
    expected = summary.means[cells.periods]
    residuals = records.sum_by_unit(cells.series, (cells.means - expected) / summary.scale)
    sizes = records.sum_by_unit(cells.series)
    shift, unit_count = residuals.sum() / sizes.sum(), int(np.count_nonzero(sizes))
    comparison = ValueComparison(expected.mean(), cells.means.mean(), shift)
    if unit_count < MIN_TESTED_UNITS:
        return comparison
    # A small sample of a skewed channel often lacks its tail, and understates its own variance.
    variance = summary.mean_variance + max(
        compute_ratio_variance(residuals, sizes),
        summary.mean_variance * summary.unit_count / unit_count,
    )
    p_value = _compute_p_value(shift, variance, min(unit_count, summary.unit_count))
    return comparison._replace(value_p=p_value)


def _compare_rates(column: Column, records: Records, summary: ColumnSummary) -> RateComparison:
    """Test as overdispersed Poisson counts, whose square root has a constant variance."""
    expected = records.compute_expected_counts(summary.rates)
    if not expected.sum() > 0:
        return RateComparison()
    counts = records.sum_by_unit(column.series, column.weights)
    ratio = counts.sum() / expected.sum()
    variance = summary.dispersion / summary.observation_count + max(
        compute_ratio_variance(counts, expected) / ratio if ratio else 0,
        summary.dispersion / expected.sum(),
    )
    unit_count = min(len(counts), summary.unit_count)
    return RateComparison(ratio, _compute_p_value(2 * (np.sqrt(ratio) - 1), variance, unit_count))


def _compute_p_value(difference: float, variance: float, unit_count: float) -> float:
    """Return the two-sided p-value of a t-test. The variance includes the summaries' rounding."""
    return float(2 * stdtr(unit_count - 1, -abs(difference) / np.sqrt(variance + 0.005**2)))
