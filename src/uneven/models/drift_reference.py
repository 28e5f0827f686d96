"""Summaries of the training inputs by time since a series' start, to which drift is relative."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.labels import convert_to_strings, is_missing
from uneven.data.outcome_times import remove_later_steps, round_time
from uneven.data.outlying_times import compute_time_bounds
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.data.series import SeriesSet
from uneven.preprocessing.fitted_ranges import VALUE_SAMPLE_SIZE
from uneven.preprocessing.scaling import compute_median
from uneven.preprocessing.static_features import MAX_STATIC_CATEGORIES
from uneven.tasks.splits import encode_groups

MIN_UNIT_COUNT = 10  # series or groups behind any saved mean
# Quantiles of the steps' elapsed times. Early periods are short, as short records end in them.
PERIOD_LEVELS = (1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4)
CLIP_QUANTILE, CLIP_FACTOR = 0.9, 3  # of the nonzero distances from the median

type StaticCategories = Mapping[str, tuple[str, ...] | None]  # None for a numeric feature


class Column(NamedTuple):
    """The observations of a channel or a static feature, sorted by series and period."""

    series: Array
    periods: Array
    values: Array
    weights: Array  # in the count of observations


class Records(NamedTuple):
    """Series in periods of elapsed time. Period 0 is the first step, and has an exposure of 1."""

    units: Array  # each series' sampling unit
    exposures: Array  # (units, periods): the time on record
    columns: Iterator[Column]

    def compute_expected_counts(self, rates: Array) -> Array:
        counts: Array = np.einsum("up,p->u", self.exposures, rates)
        return counts

    def sum_by_unit(self, series: Array, terms: Array | None = None) -> Array:
        return np.bincount(self.units[series], terms, len(self.exposures))


class Cells(NamedTuple):
    """The mean value of each series in each period in which it has observations."""

    series: Array
    periods: Array
    means: Array

    @classmethod
    def from_column(cls, column: Column, bounds: Array) -> Self:
        is_new = (np.diff(column.series, prepend=-1) != 0) | (
            np.diff(column.periods, prepend=-1) != 0
        )
        indices = is_new.cumsum() - 1
        means = np.bincount(indices, column.values.clip(*bounds)) / np.bincount(indices)
        return cls(column.series[is_new], column.periods[is_new], means)


class ColumnSummary(NamedTuple):
    """One row of each of `DriftReference`'s arrays."""

    bounds: Array  # (2,) to which values are clipped
    means: Array  # (periods,)
    rates: Array  # (periods,) observations for each unit of exposure
    scale: float  # the standard deviation of the clipped values; 1 if they are constant
    mean_variance: float  # the sampling variance of the mean, in squared scales
    dispersion: float  # the variance of a unit's count over its expected count
    observation_count: float
    unit_count: float


@dataclass(frozen=True)
class DriftReference:
    """Rows are the channels, and then the static features, with a row for each category.

    A row is NaN if fewer than MIN_UNIT_COUNT units have the channel. Values are rounded.
    """

    edges: Array  # between the periods, from 0; a period includes its end
    last_step_weight: float
    static_categories: StaticCategories
    bounds: Array
    means: Array
    rates: Array
    statistics: Array  # (rows, 5): the scalars of `ColumnSummary`

    @classmethod
    def fit(cls, data: SeriesSet) -> Self:
        """Summarize `data`, which has the model's channels and time unit."""
        stride = min(1 + len(data.values) // VALUE_SAMPLE_SIZE, len(data) // (10 * MIN_UNIT_COUNT))
        data = data[::stride] if stride > 1 else data
        units = get_sampling_units(data)
        edges, weight = _choose_periods(data, units)
        categories = _choose_static_categories(data, units)
        records = _split_records(data, edges, weight, categories)
        rows = [_summarize_column(column, records) for column in records.columns]
        bounds, means, rates, *statistics = map(np.array, zip(*rows, strict=True))
        return cls(edges, weight, categories, bounds, means, rates, np.column_stack(statistics))

    @property
    def static_names(self) -> list[str]:
        return [
            row_name
            for name, categories in self.static_categories.items()
            for row_name in ([name] if categories is None else [f"{name}={c}" for c in categories])
        ]

    def get_summary(self, row: int) -> ColumnSummary:
        scalars = self.statistics[row].tolist()
        return ColumnSummary(self.bounds[row], self.means[row], self.rates[row], *scalars)

    def split_records(self, data: SeriesSet) -> Records:
        return _split_records(data, self.edges, self.last_step_weight, self.static_categories)


def get_sampling_units(data: SeriesSet) -> Array:
    """Return each series' group index, or its own index if the groups are too few."""
    groups = encode_groups(data)
    return groups if groups.max(initial=0) + 1 >= MIN_UNIT_COUNT else np.arange(len(data))


def compute_ratio_variance(numerators: Array, denominators: Array) -> float:
    """Return the cluster-robust variance of the ratio of two sums over units."""
    total, count = denominators.sum(), np.count_nonzero(denominators)
    residuals = numerators - numerators.sum() / total * denominators
    return float(np.square(residuals).sum() / total**2 * count / max(count - 1, 1))


def _compute_elapsed_times(data: SeriesSet) -> tuple[SeriesSet, Array, Array]:
    """Return `data` without empty or late outlying steps, its steps' elapsed times, and spans."""
    data = remove_later_steps(data, np.full(len(data), np.inf))
    starts, ends = compute_time_bounds(data.step_offsets, data.times)
    data = remove_later_steps(data, ends)
    elapsed = (data.times - starts[get_segment_ids(data.step_offsets)]).clip(min=0)
    return data, elapsed, (ends - starts).clip(min=0)


def _choose_periods(data: SeriesSet, units: Array) -> tuple[Array, float]:
    """Return the periods' edges, and the weight of a record's last step in its counts.

    A record ends at its last step, so the gap in progress is not counted as exposure. By renewal
    theory, that inflates the step count by the gaps' squared coefficient of variation.
    """
    _, elapsed, spans = _compute_elapsed_times(data)
    unit_spans = np.zeros(max(units.max() + 1, MIN_UNIT_COUNT))
    np.maximum.at(unit_spans, units, spans)
    if not (shared_span := np.sort(unit_spans)[-MIN_UNIT_COUNT]):
        return np.zeros(1), 1.0
    gaps = np.diff(elapsed)[np.diff(elapsed) > 0]
    quantiles = np.quantile(elapsed[elapsed > 0], PERIOD_LEVELS)
    # The factor keeps an edge off a regular grid, where rounding errors would choose the period.
    edges = np.unique([0, *(1.0001 * round_time(quantile) for quantile in quantiles)])
    return edges[edges < shared_span], round(max(0.0, 1 - gaps.var() / gaps.mean() ** 2), 2)


def _choose_static_categories(data: SeriesSet, units: Array) -> StaticCategories:
    """Return the static features, each with the categories that enough units have."""
    categories: dict[str, tuple[str, ...] | None] = {}
    for name, items in data.static_features.items():
        if items.dtype.kind == "f":
            categories[name] = None
            continue
        is_known = ~is_missing(items)
        names, indices = np.unique(_fold_case(items[is_known]), return_inverse=True)
        pairs = np.unique(indices * len(data) + units[is_known])
        is_common = np.bincount(pairs // len(data)) >= MIN_UNIT_COUNT
        categories[name] = tuple(names[is_common][:MAX_STATIC_CATEGORIES].tolist())
    return categories


def _fold_case(items: Array) -> Array:
    return np.strings.lower(convert_to_strings(items))


def _split_records(
    data: SeriesSet, edges: Array, last_step_weight: float, categories: StaticCategories
) -> Records:
    units = get_sampling_units(data)
    data, elapsed, spans = _compute_elapsed_times(data)
    overlaps = np.diff(np.append(edges, np.inf).clip(max=spans[:, None]))
    exposures = np.zeros((units.max() + 1, len(edges) + 1))
    np.add.at(exposures, units, np.column_stack([np.ones(len(data)), overlaps]))
    series, periods = get_segment_ids(data.step_offsets), edges.searchsorted(elapsed)
    weights = np.where((elapsed == spans[series]) & (elapsed > 0), last_step_weight, 1)

    def iter_columns() -> Iterator[Column]:
        order = np.argsort(data.value_channels, kind="stable")
        offsets = compute_offsets(np.bincount(data.value_channels, minlength=len(data.channels)))
        value_steps = get_segment_ids(data.value_offsets)
        for indices in np.split(order, offsets[1:-1]):
            steps = value_steps[indices]
            yield Column(series[steps], periods[steps], data.values[indices], weights[steps])
        yield from _iter_static_columns(data, categories)

    return Records(units, exposures, iter_columns())


def _iter_static_columns(data: SeriesSet, categories: StaticCategories) -> Iterator[Column]:
    features = {name.casefold(): items for name, items in data.static_features.items()}
    for name, names in categories.items():
        items = features.get(name.casefold(), np.zeros(0))
        items = items[series := np.flatnonzero(~is_missing(items))]
        if names is not None:
            texts = _fold_case(items)
            columns = [texts == category for category in names]
        elif items.dtype.kind == "f" or not len(items):
            columns = [items]
        else:
            raise InputError(
                f"The static column {name!r} contains text; expected numbers, as in training."
            )
        for values in columns:
            yield Column(series, np.zeros_like(series), values.astype(float), np.ones(len(series)))


def _summarize_column(column: Column, records: Records) -> ColumnSummary:
    period_count = records.exposures.shape[1]
    unit_count = int(np.count_nonzero(records.sum_by_unit(column.series)))
    if unit_count < MIN_UNIT_COUNT:
        unknown = np.full(period_count, np.nan)
        return ColumnSummary(unknown[:2], unknown, unknown, *[np.nan] * 5)
    bounds = compute_clip_bounds(column.values)
    scale = float(clipped.std()) if np.ptp(clipped := column.values.clip(*bounds)) else 1.0
    cells = Cells.from_column(column, bounds)
    keys = np.unique(records.units[cells.series] * period_count + cells.periods)
    means = np.where(
        np.bincount(keys % period_count, minlength=period_count) >= MIN_UNIT_COUNT,
        np.bincount(cells.periods, cells.means, period_count)
        / np.bincount(cells.periods, minlength=period_count).clip(min=1),
        cells.means.mean(),
    )
    residuals = records.sum_by_unit(cells.series, (cells.means - means[cells.periods]) / scale)
    exposures = records.exposures.sum(axis=0)
    rates = np.bincount(column.periods, column.weights, period_count) / np.where(
        exposures, exposures, np.inf
    )
    counts = records.sum_by_unit(column.series, column.weights)
    expected = records.compute_expected_counts(rates)
    dispersion = compute_ratio_variance(counts, expected) * counts.sum() if counts.any() else 0
    mean_variance = compute_ratio_variance(residuals, records.sum_by_unit(cells.series))
    return ColumnSummary(
        bounds,
        np.array([round_time(mean, scale / 100) for mean in means]),
        np.array([round_significant(rate) for rate in rates]),
        *map(round_significant, (scale, mean_variance, dispersion, counts.sum(), unit_count)),
    )


def compute_clip_bounds(values: Array) -> Array:
    """Return rounded bounds that limit outliers. For normal values they are about ±5 SD."""
    median = compute_median(values)
    distances = np.abs(values - median)[values != median]
    if not len(distances):
        return np.array([-np.inf, np.inf])
    margin = CLIP_FACTOR * np.quantile(distances, CLIP_QUANTILE, method="lower")
    return np.array([round_time(median + sign * margin, margin / 3) for sign in (-1, 1)])


def round_significant(value: float, digit_count: int = 3) -> float:
    return float(f"{value:.{digit_count}g}")
