"""The Kalman filter of a process whose covariance is a sum of damped cosines, at uneven times."""

from typing import NamedTuple

import numpy as np

from uneven.core.types import Array
from uneven.kernels.jit import jit_inline, jit_kernel


class Process(NamedTuple):
    """Its covariance at a lag is sum(weights * exp(-rates * lag) * cos(2 pi frequencies * lag)).

    The terms of frequency 0 come first. A weight may be negative, if the sum is a covariance.
    """

    noise_variance: float
    weights: Array
    rates: Array
    frequencies: Array

    def predict_values(
        self, times: Array, values: Array, starts: Array, stops: Array, query_times: Array
    ) -> Array:
        """Return (2, queries): the mean and variance given `values[start:stop]` of each query.

        Queries must be sorted by `starts` and then by `stops`.
        """
        is_cycle = self.frequencies > 0
        moments = np.empty((2, len(query_times)))
        _filter_queries(
            float(self.noise_variance),
            float(self.noise_variance + self.weights.sum()),
            self.weights.repeat(1 + is_cycle),
            self.rates.repeat(1 + is_cycle),
            2 * np.pi * self.frequencies[is_cycle],
            times,
            values,
            starts,
            stops,
            query_times,
            moments,
        )
        return moments


@jit_inline
def _fill_loadings(elapsed: float, angular_frequencies: Array, loadings: Array) -> None:
    """A cycle has two states, the amplitudes of a cosine and of a sine."""
    first = len(loadings) - 2 * len(angular_frequencies)
    for index in range(len(angular_frequencies)):
        phase = angular_frequencies[index] * elapsed
        loadings[first + 2 * index], loadings[first + 2 * index + 1] = np.cos(phase), np.sin(phase)


@jit_inline
def _fill_decays(gap: float, rates: Array, decays: Array) -> None:
    for state in range(len(rates)):
        is_repeated = state and rates[state] == rates[state - 1]
        decays[state] = decays[state - 1] if is_repeated else np.exp(-rates[state] * gap)


@jit_kernel
def _filter_queries(
    noise_variance: float,
    prior_variance: float,
    weights: Array,
    rates: Array,
    angular_frequencies: Array,
    times: Array,
    values: Array,
    starts: Array,
    stops: Array,
    query_times: Array,
    moments: Array,
) -> None:
    size = len(weights)
    # `explained` is the states' stationary covariance less their posterior covariance.
    means, explained = np.zeros(size), np.zeros((size, size))
    loadings, decays, decayed, gains = np.ones(size), np.ones(size), np.ones(size), np.ones(size)
    start = position = -1
    for query in range(len(query_times)):
        if starts[query] != start:
            start = position = starts[query]
            means[:], explained[:] = 0.0, 0.0
        while True:
            is_update = position < stops[query]
            time = times[position] if is_update else query_times[query]
            is_first = position == start
            _fill_loadings(0.0 if is_first else time - times[start], angular_frequencies, loadings)
            _fill_decays(0.0 if is_first else max(0.0, time - times[position - 1]), rates, decays)
            mean, variance = 0.0, prior_variance
            for state in range(size):
                decayed[state] = decays[state] * loadings[state]
            for row in range(size):
                total = 0.0
                for column in range(size):
                    total += explained[row, column] * decayed[column]
                gains[row] = weights[row] * loadings[row] - decays[row] * total
                variance -= decayed[row] * total
                mean += decayed[row] * means[row]
            variance = max(variance, noise_variance)
            if not is_update:
                moments[0, query], moments[1, query] = mean, variance
                break
            for row in range(size):
                decay, gain = decays[row], gains[row] / variance
                means[row] = decay * means[row] + gain * (values[position] - mean)
                for column in range(size):
                    explained[row, column] = (
                        decay * decays[column] * explained[row, column] + gain * gains[column]
                    )
            position += 1
