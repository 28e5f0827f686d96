"""A state-space model of each channel alone: a level, a trend, drifts, cycles and noise."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from uneven.core.parallel import map_in_threads
from uneven.core.progress import track_progress
from uneven.core.types import Array
from uneven.data.ragged import compute_offsets, concatenate_ranges, get_segment_ids
from uneven.data.series import SeriesSet
from uneven.data.time_units import get_conversion_factor
from uneven.models.forecasting.cycles import MAX_SERIES_COUNT, find_cycles
from uneven.models.forecasting.kalman import Process
from uneven.models.forecasting.pairs import ForecastPairs, limit_lags, sample_lags

# The parameters of a channel are fitted on a sample of its values.
FITTING_VALUE_COUNT, MIN_FITTING_SERIES, MIN_VALUES_PER_CYCLE = 4_000, 3, 12
MAX_ITERATIONS = 30
DEGREES_OF_FREEDOM = 10  # of the Student's t loss, which limits the influence of outliers
PRIOR_STD, MAX_DEVIATION = 2.5, 14.0  # of a parameter's logarithm, from its initial value


class ChannelHistory(NamedTuple):
    """One channel's observations, sorted by series and time."""

    steps: Array
    times: Array
    values: Array


class BaseForecast(NamedTuple):
    means: Array
    variances: Array
    last_values: Array  # NaN if the channel has no earlier observation
    last_times: Array

    def select_pairs(self, selection: Array) -> BaseForecast:
        return BaseForecast(*(column[selection] for column in self))


def split_histories(data: SeriesSet) -> list[ChannelHistory]:
    steps = get_segment_ids(data.value_offsets)
    return [
        ChannelHistory(steps[indices], data.times[steps[indices]], data.values[indices])
        for indices in _group_by_channel(data.value_channels, len(data.channels))
    ]


def _group_by_channel(channels: Array, channel_count: int) -> list[Array]:
    order = np.argsort(channels.astype(np.int16), kind="stable")
    return np.split(order, np.bincount(channels, minlength=channel_count).cumsum()[:-1])


@dataclass(frozen=True)
class StateSpaceModel:
    """Each list has an entry for each channel, as `Process` defines it, for scaled values."""

    centers: Array  # The processes have a mean of 0, and a scaled channel a median of 0.
    noise_variances: Array
    weights: list[Array]
    rates: list[Array]
    frequencies: list[Array]

    @classmethod
    def fit(cls, data: SeriesSet, seed: int, n_jobs: int | None) -> Self:
        week = get_conversion_factor("w", data.time_unit) if data.time_unit else None

        def fit_channel(history: ChannelHistory) -> Process:
            offsets = np.unique(history.steps.searchsorted(data.step_offsets))
            return _fit_process(history, offsets, week, np.random.default_rng(seed))

        histories, processes = split_histories(data), []
        centers = np.array([own.values.sum() / max(1, len(own.values)) for own in histories])
        histories = [
            own._replace(values=own.values - center)
            for own, center in zip(histories, centers, strict=True)
        ]
        with track_progress("Fitting channels", len(data.channels)) as advance:
            for process in map_in_threads(fit_channel, histories, n_jobs):
                processes.append(process)
                advance(1)
        noise_variances, *terms = map(list, zip(*processes, strict=True))
        return cls(centers, np.array(noise_variances), *terms)

    def predict_pairs(
        self, data: SeriesSet, pairs: ForecastPairs, n_jobs: int | None
    ) -> BaseForecast:
        """Forecast `pairs`, which are sorted by series and origin, from the scaled `data`."""
        histories, columns = split_histories(data), np.empty((4, len(pairs.times)))
        channel_rows = _group_by_channel(pairs.channels, len(histories))

        def predict_channel(channel: int) -> None:
            (steps, times, values), rows = histories[channel], channel_rows[channel]
            starts = steps.searchsorted(data.step_offsets)[pairs.series[rows]]
            stops = steps.searchsorted(pairs.origins[rows], "right")
            process = Process(
                self.noise_variances[channel],
                self.weights[channel],
                self.rates[channel],
                self.frequencies[channel],
            )
            columns[:2, rows] = process.predict_values(
                times, values - self.centers[channel], starts, stops, pairs.times[rows]
            )
            columns[0, rows] += self.centers[channel]
            last_indices = np.where(stops > starts, stops - 1, -1)
            columns[2, rows] = np.append(values, np.nan)[last_indices]
            columns[3, rows] = np.append(times, np.nan)[last_indices]

        queried = [channel for channel, rows in enumerate(channel_rows) if len(rows)]
        list(map_in_threads(predict_channel, queried, n_jobs if len(pairs.times) > 10_000 else 1))
        return BaseForecast(*columns)


def _fit_process(
    history: ChannelHistory, offsets: Array, week: float | None, rng: np.random.Generator
) -> Process:
    """Maximize the likelihood of forecasts at many lags. `offsets` delimits the series."""
    if not history.values.any():
        return Process(1.0, *np.zeros((3, 0)))
    order = rng.permutation(len(offsets) - 1)
    frequencies, cycle_variances = find_cycles(
        [
            (history.times[start:stop], history.values[start:stop])
            for start, stop in np.array(list(pairwise(offsets)))[order[: 5 * MAX_SERIES_COUNT]]
        ],
        week,
    )
    # The filter's cost is quadratic in the number of cycles.
    budget = int(FITTING_VALUE_COUNT / max(1, len(frequencies) / 20))
    limit = max(
        MIN_VALUES_PER_CYCLE * len(frequencies), budget // min(MIN_FITTING_SERIES, len(order))
    )
    counts = np.diff(offsets)[order].clip(max=limit)
    counts = counts[compute_offsets(counts)[:-1] < budget]
    rows, sample_offsets = concatenate_ranges(offsets[order[: len(counts)] + 1] - counts, counts)
    times, values = history.times[rows], history.values[rows]
    starts, targets = sample_offsets[:-1].repeat(counts), np.arange(len(rows))
    lags = sample_lags(limit_lags(targets - starts + 1, counts.repeat(counts)), rng)
    starts, stops = np.tile(starts, 2), np.append(targets, targets + 1 - lags)
    query_order = np.argsort(stops, kind="stable")
    targets = np.tile(targets, 2)[query_order]
    queries = starts[query_order], stops[query_order], times[targets]
    initial = np.log(_guess_parameters(history, offsets, cycle_variances))
    # The channel's center comes from these series, so a new level must stay plausible.
    min_level_variance = np.mean(history.values**2) * (0.02 + 2 / len(order))

    def build_process(deviations: Array) -> Process:
        parameters = np.exp(initial + deviations)
        return _build_process(parameters, min_level_variance, frequencies, cycle_variances)

    def compute_loss(deviations: Array) -> float:
        means, variances = build_process(deviations).predict_values(times, values, *queries)
        squares = (values[targets] - means) ** 2 / (DEGREES_OF_FREEDOM * variances)
        losses = np.log(variances) + (DEGREES_OF_FREEDOM + 1) * np.log1p(squares)
        return float(losses.sum() / 2 + deviations @ deviations / PRIOR_STD**2) / math.sqrt(
            len(rows)
        )

    result = minimize(
        compute_loss,
        np.zeros(len(initial)),
        method="L-BFGS-B",
        bounds=[(-MAX_DEVIATION, MAX_DEVIATION)] * len(initial),
        options={"maxiter": MAX_ITERATIONS, "eps": 1e-4, "ftol": 1e-5},
    )
    return build_process(result.x)


def _guess_parameters(history: ChannelHistory, offsets: Array, cycle_variances: Array) -> Array:
    """Return the parameters of `_build_process` that the channel's scales suggest."""
    _, times, values = history
    counts, total = np.diff(offsets), np.mean(values**2)
    is_within = np.diff(get_segment_ids(offsets)) == 0
    if is_within.any():
        gap = np.median(np.diff(times)[is_within])
        duration = np.median((times[offsets[1:] - 1] - times[offsets[:-1]])[counts > 1])
        step_variance = np.mean(np.diff(values)[is_within] ** 2) / 2
    else:
        gap, duration, step_variance = *2 * [np.ptp(times) or 1.0], total
    series_means = np.add.reduceat(values, offsets[:-1]) / counts
    within = np.mean((values - series_means.repeat(counts)) ** 2)
    step_variance = max(step_variance, 1e-8 * total)
    drift = max(within - cycle_variances.sum(), 0.1 * within, step_variance / 2)
    variances = [step_variance / 2, drift / 3, drift, drift / 3, max(total - within, drift / 10)]
    rates = [1 / (3 * gap), 1 / duration, 1 / np.sqrt(gap * duration)]
    return np.array(variances + rates + [1, 0.1 / duration] * bool(len(cycle_variances)))


def _build_process(
    parameters: Array, min_level_variance: float, frequencies: Array, cycle_variances: Array
) -> Process:
    noise, fast, slow, trend, level, fast_rate, slow_rate, trend_rate = parameters[:8]
    cycle_factor, cycle_rate = parameters[8:] if len(frequencies) else (0, 0)
    # The two terms of the trend have no slope at lag 0, so it is smooth and continues its course.
    weights = [fast, slow, 2 * trend, -trend, level + min_level_variance]
    rates = [fast_rate, slow_rate, trend_rate, 2 * trend_rate, 0]
    return Process(
        noise + 1e-11 * (fast + slow + trend + weights[-1]),  # The filter cancels these.
        np.append(weights, cycle_factor * cycle_variances),
        np.append(rates, np.full(len(frequencies), cycle_rate)),
        np.append(np.zeros(len(weights)), frequencies),
    )
