"""Distributions of residuals, summarized on fixed grids, with conformal quantiles."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.types import Array

# The probabilities of lying beyond one bound. Saved files are indexed by this grid.
TAIL_PROBABILITIES = np.r_[5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, np.arange(1, 201) / 400]
MAX_LEVEL = 0.9999
SLICE_COUNT = 50  # equally probable slices of a distribution, each represented by its mean
TOLERANCE = 1e-9  # so that rounding errors do not change a rank


@dataclass(frozen=True)
class ResidualDistribution:
    """A distribution for each output. No array has an entry for each sample."""

    slice_means: Array  # (outputs, SLICE_COUNT), ascending
    bounds: Array  # (outputs, len(TAIL_PROBABILITIES), 2); infinite where samples are too few

    @classmethod
    def fit(cls, residuals: Array, weights: Array, series_count: int | None = None) -> Self:
        """Both arrays have the shape (samples, outputs). A weight of 0 omits the residual.

        If the samples come from `series_count` series, a new one weighs as much as a whole series.
        """
        samples = [
            (column[own_weights > 0], own_weights[own_weights > 0])
            for column, own_weights in zip(residuals.T, weights.T, strict=True)
        ]
        return cls(
            np.array([_compute_slice_means(*sample) for sample in samples]),
            np.array(
                [_compute_bounds(*sample, TAIL_PROBABILITIES, series_count) for sample in samples]
            ),
        )

    @property
    def medians(self) -> Array:
        medians: Array = np.median(self.slice_means, axis=1)
        return medians

    def get_bounds(self, level: float) -> Array:
        """Return the (outputs, 2) bounds of the lowest level on the grid that reaches `level`."""
        return self.bounds[:, _find_tail_index(level)]

    def round_to_step(self, step: float) -> Self:
        """Return a copy that holds only multiples of `step`. Bounds move strictly outward."""
        steps = np.floor(self.bounds * [-1, 1] / step + TOLERANCE) + 1
        return replace(
            self,
            slice_means=np.round(self.slice_means / step) * step,
            bounds=steps * step * [-1, 1],
        )


def check_level(level: object) -> None:
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < float(level) <= MAX_LEVEL:
        raise InputError(
            f"`level=` must be a number above 0 and at most {MAX_LEVEL}, not {level!r}."
        )


def count_required_samples(level: float) -> int:
    """Return the smallest number of equally weighted samples that gives finite bounds."""
    return math.ceil(1 / float(TAIL_PROBABILITIES[_find_tail_index(level)]) - 1 - TOLERANCE)


def compute_marginal_interval(values: Array, weights: Array, level: float) -> Array:
    """Return the (lower, upper) that hold a new exchangeable value with probability `level`."""
    bounds: Array = _compute_bounds(values, weights, np.array([(1 - level) / 2]))[0]
    return bounds


def _find_tail_index(level: float) -> int:
    return int(TAIL_PROBABILITIES.searchsorted((1 - level) / 2 + TOLERANCE)) - 1


def _compute_bounds(
    values: Array, weights: Array, tail_probabilities: Array, series_count: int | None = None
) -> Array:
    lower, upper = (
        sign * _compute_upper_quantiles(sign * values, weights, tail_probabilities, series_count)
        for sign in (-1, 1)
    )
    return np.column_stack([lower, upper])


def _compute_upper_quantiles(
    values: Array, weights: Array, tail_probabilities: Array, series_count: int | None
) -> Array:
    """Return the values of rank ceil((n + 1) * (1 - tail)), or infinity if that exceeds n.

    With unequal weights, the new sample has the expected weight of a draw in proportion to weight.
    """
    if not len(values):
        return np.full(len(tail_probabilities), np.inf)
    order = np.argsort(values, kind="stable")
    weights = weights[order].astype(float)
    new_weight = weights.sum() / series_count if series_count else weights @ weights / weights.sum()
    total_weight = weights.sum() + new_weight
    indices = (weights.cumsum() / total_weight).searchsorted(1 - tail_probabilities - TOLERANCE)
    quantiles: Array = np.append(values[order], np.inf)[indices]
    return quantiles


def _compute_slice_means(values: Array, weights: Array) -> Array:
    """Return the mean of the quantile function over each of SLICE_COUNT equal intervals."""
    order = np.argsort(values, kind="stable")
    probabilities = weights[order] / weights.sum()
    integrals = np.interp(
        np.linspace(0, 1, SLICE_COUNT + 1),
        np.r_[0, probabilities.cumsum()],
        np.r_[0, (probabilities * values[order]).cumsum()],
    )
    means: Array = np.diff(integrals) * SLICE_COUNT
    return means
