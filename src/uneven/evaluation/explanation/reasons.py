"""Each series' leading contributions, as phrases in the units of the data."""

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, check_integer
from uneven.core.notices import deduplicate_warnings
from uneven.core.types import Array, Label
from uneven.data.labels import convert_to_strings, is_missing
from uneven.data.outcome_times import round_time
from uneven.data.overview import format_number
from uneven.data.series import SeriesSet
from uneven.evaluation.explanation.explainer import (
    DURATION_NAME,
    Explanation,
    iter_explanations,
)
from uneven.models.causal.survival import Landmark
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.tasks.base import Estimator

MAX_REASON_COUNT = 100
PERIOD_FRACTION = 0.5  # of the largest contribution, which an adjacent period needs to be included
# In robust standard deviations from the training median: of the mean, and of a single value.
MEAN_THRESHOLD, PEAK_THRESHOLD = 0.4, 2.5


@deduplicate_warnings()
def build_reason_table(
    model: Estimator,
    data: SeriesSet,
    count: int,
    target: Label | None = None,
    landmark: Landmark = None,
) -> pl.DataFrame:
    """Return the columns explained, reason_1, contribution_1 and so on, with a row per series."""
    check_integer("reasons", count)
    if count > MAX_REASON_COUNT:
        raise InputError(f"`reasons=` is {count}; expected at most {MAX_REASON_COUNT}.")
    records = []
    for explanation in iter_explanations(model, data, target, landmark):
        for index, totals in enumerate(explanation.terms.sum(axis=2)):
            record = [f"{explanation.scale_name} of {explanation.target_names[index]}"]
            for row in rank_rows(totals)[:count]:
                record += [describe_row(model.preprocessor_, explanation, index, row), totals[row]]
            records.append(record + [None] * (1 + 2 * count - len(record)))
    schema: dict[str, type[pl.DataType]] = {"explained": pl.String}
    for rank in range(1, count + 1):
        schema |= {f"reason_{rank}": pl.String, f"contribution_{rank}": pl.Float64}
    table = pl.DataFrame(records, schema, orient="row")
    return table.with_columns(pl.col(pl.Float64).round_sig_figs(4))


def rank_rows(totals: Array) -> Array:
    """Return the indices of the nonzero `totals`, in descending order of magnitude."""
    return np.argsort(-np.abs(totals), kind="stable")[: np.count_nonzero(totals)]


def describe_row(preprocessor: Preprocessor, explanation: Explanation, index: int, row: int) -> str:
    """Describe what the series `index` has in a channel, a static feature or the time."""
    name, grid = explanation.row_names[row], explanation.grid
    if row < len(grid.data.channels):
        return _describe_channel(preprocessor, explanation, index, row)
    if row < len(explanation.row_names) - 1:
        features = {key.casefold(): own for key, own in grid.data.static_features.items()}
        items = features.get(name.casefold(), np.full(len(grid.data), np.nan))[[index]]
        if is_missing(items)[0]:
            return f"{name} missing"
        is_number = items.dtype.kind == "f"
        return f"{name}: {format_number(items[0]) if is_number else convert_to_strings(items)[0]}"
    unit = _get_unit_suffix(grid.data)
    if name == DURATION_NAME:
        times = grid.data.times[slice(*grid.data.step_offsets[index : index + 2])]
        return f"duration: {format_number(np.ptp(times))}{unit}"
    return f"time: {format_number(grid.edges[index, -1])}{unit}"


def _describe_channel(
    preprocessor: Preprocessor, explanation: Explanation, index: int, channel: int
) -> str:
    grid, name = explanation.grid, explanation.row_names[channel]
    if not grid.counts[index, channel].any():
        return f"{name} {'not recorded' if name in grid.data.events else 'not measured'}"
    first, last = _choose_periods(explanation.terms[index, channel], grid.counts[index, channel])
    times, values, periods = grid.get_observations(index, channel)
    is_selected = (first <= periods) & (periods <= last)
    text = name + _describe_values(preprocessor, grid.data, channel, values[is_selected])
    if grid.data.domain != "time":
        return text
    edges, times = grid.edges[index], times[is_selected]
    bounds = times if len(times) == 1 else edges[[first, last + 1]]
    rounded = [round_time(time, np.ptp(edges) / 400) + 0.0 for time in bounds]
    period = " to ".join(f"{time:.12g}" for time in rounded)
    return (
        f"{text} at {'' if grid.data.has_times else 'step '}{period}{_get_unit_suffix(grid.data)}"
    )


def _choose_periods(terms: Array, counts: Array) -> tuple[int, int]:
    """Return the first and last of the adjacent periods that contribute most to the sum."""
    periods = np.flatnonzero(counts)
    aligned = terms[periods] * np.sign(terms.sum())
    first = last = int(aligned.argmax())
    is_large = aligned >= PERIOD_FRACTION * aligned.max()
    while first > 0 and is_large[first - 1]:
        first -= 1
    while last + 1 < len(periods) and is_large[last + 1]:
        last += 1
    return int(periods[first]), int(periods[last])


def _describe_values(
    preprocessor: Preprocessor, data: SeriesSet, channel: int, values: Array
) -> str:
    """Return the extreme value, if `values` are high or low for the training data."""
    name = data.channels[channel]
    if name in data.events:
        return f" total: {format_number(values.sum())}"
    if any(name in indicators for indicators in data.categorical.values()):
        return ": yes" if values.any() else ": no"
    if not preprocessor.is_modelled[channel]:  # It was constant in training.
        return f" recorded: {format_number(values[-1])}"
    center, scale = preprocessor.scaler.centers[channel], preprocessor.scaler.scales[channel]
    if preprocessor.is_nonnegative[channel] and center:  # A long tail inflates the scale.
        scale = min(scale, center)
    deviations = (values - center) / scale
    mean, peak = deviations.mean(), deviations[np.abs(deviations).argmax()]
    if abs(mean) < MEAN_THRESHOLD and abs(peak) < PEAK_THRESHOLD:
        return f" near median: {format_number(np.quantile(values, 0.5, method='lower'))}"
    if (mean if abs(mean) >= MEAN_THRESHOLD else peak) > 0:
        return f" high: {format_number(values.max())}"
    return f" low: {format_number(values.min())}"


def _get_unit_suffix(data: SeriesSet) -> str:
    return f" {data.time_unit}" if data.time_unit else ""
