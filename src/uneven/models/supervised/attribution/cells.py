"""Cells, which are (channel, period) pairs, and the allocation of statistics' terms to them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uneven.core.types import Array
from uneven.data.buffers import get_series_indices
from uneven.data.series import SeriesSet
from uneven.preprocessing.static_features import StaticFeatureEncoder

PERIOD_COUNT = 8
MIN_SQUARE = 0.01  # of a scaled value, so that values at the median still share a term


def get_allocation_rule(statistic: str) -> str:
    """Return the rule of `CellGrid.compute_shares` for a summary or causal statistic."""
    if statistic in ("last_time", "gap", "step", "change"):
        return "last"
    return statistic if statistic in ("min", "max", "first", "last", "count") else "squares"


def assign_periods(normalized_times: Array) -> Array:
    """Return the period of each time in [0, 1]. One on a boundary is in the earlier period."""
    indices = np.ceil((normalized_times - 1e-7) * PERIOD_COUNT) - 1
    periods: Array = indices.clip(0, PERIOD_COUNT - 1).astype(int)
    return periods


def normalize_shares(weights: Array) -> Array:
    """Scale the last axis to a sum of 1. Where all weights are 0, the shares are equal."""
    weights = weights + ~weights.any(axis=-1, keepdims=True)
    shares: Array = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def match_totals(table: Array, totals: Array) -> Array:
    """Return `table` with each series' sum at `totals`, changing terms in proportion to size."""
    terms = table.reshape(len(table), -1)
    corrections = normalize_shares(np.abs(terms)) * (totals - terms.sum(1))[:, None]
    matched: Array = table + corrections.reshape(table.shape)
    return matched


def build_term_table(
    encoder: StaticFeatureEncoder, cells: Array, static: Array, time_terms: Array | float = 0.0
) -> Array:
    """Return (series, channels + static features + 1, periods). The last row is the time's.

    `static` has the encoder's columns. A term without a period is stored in the first.
    """
    widths = [1] * len(encoder.scalings) + [len(own) for own in encoder.categories.values()]
    others = np.zeros((len(cells), len(widths) + 1, PERIOD_COUNT))
    others[:, :-1, 0] = static @ np.eye(len(widths)).repeat(widths, axis=0)
    others[:, -1, 0] = time_terms
    return np.concatenate([cells, others], axis=1)


@dataclass(frozen=True)
class CellGrid:
    """The observations of `data` by cell. Arrays have the shape (series, channels, periods)."""

    data: SeriesSet
    step_periods: Array  # (steps,)
    edges: Array  # (series, periods + 1) times

    @cached_property
    def cell_indices(self) -> Array:
        """The flat index of each observation's cell."""
        rows = get_series_indices(self.data) * len(self.data.channels) + self.data.value_channels
        indices: Array = rows * PERIOD_COUNT + self.repeat_steps(self.step_periods)
        return indices

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.data), len(self.data.channels), PERIOD_COUNT

    def repeat_steps(self, items: Array) -> Array:
        """Return each observation's item, from one for each step."""
        return items.repeat(np.diff(self.data.value_offsets))

    def get_observations(self, index: int, channel: int) -> tuple[Array, Array, Array]:
        """Return the times, values and periods of one channel of the series `index`."""
        start, stop = self.data.value_offsets[self.data.step_offsets[index : index + 2]]
        indices = start + np.flatnonzero(self.data.value_channels[start:stop] == channel)
        steps = self.data.value_offsets.searchsorted(indices, "right") - 1
        return self.data.times[steps], self.data.values[indices], self.step_periods[steps]

    def sum_by_cell(self, weights: Array | None = None) -> Array:
        """Return the sums of the observations' `weights`; by default their counts."""
        return np.bincount(self.cell_indices, weights, np.prod(self.shape)).reshape(self.shape)

    def max_by_cell(self, items: Array) -> Array:
        """Return the maxima of the observations' `items`; -inf in a cell without any."""
        maxima = np.full(np.prod(self.shape), -np.inf)
        np.maximum.at(maxima, self.cell_indices, items)
        return maxima.reshape(self.shape)

    @cached_property
    def counts(self) -> Array:
        return self.sum_by_cell()

    @cached_property
    def squares(self) -> Array:
        return self.sum_by_cell(np.square(self.data.values) + MIN_SQUARE)

    @cached_property
    def _priorities(self) -> dict[str, Array]:
        """For each statistic that selects one observation, a key that is largest in its cell."""
        periods = np.where(self.counts, np.arange(PERIOD_COUNT), np.nan)
        first, last = (np.nan_to_num(sign * periods, nan=-np.inf) for sign in (-1, 1))
        return {
            "min": self.max_by_cell(-self.data.values),
            "max": self.max_by_cell(self.data.values),
            "first": first,
            "last": last,
        }

    def compute_shares(self, rule: str, periods: slice = slice(None)) -> Array:
        """Return each of `periods`' share in a statistic that is computed over them.

        A statistic that selects an observation belongs to its period, and a count to all
        observations equally. Any other is shared by the squares of the scaled values.
        """
        if rule in self._priorities:
            priorities = self._priorities[rule][..., periods]
            return normalize_shares(1.0 * (priorities == priorities.max(axis=2, keepdims=True)))
        weights = self.counts if rule == "count" else self.squares
        return normalize_shares(weights[..., periods])

    def move_to_observed_cells(self, cells: Array) -> Array:
        """Add the term of each cell without observations to its channel's nearest with some.

        The terms of a channel without any are summed in the first period.
        """
        periods, is_observed = np.arange(PERIOD_COUNT), self.counts > 0
        earlier = np.maximum.accumulate(np.where(is_observed, periods, -99), axis=2)
        later = np.minimum.accumulate(np.where(is_observed, periods, 99)[..., ::-1], axis=2)
        later = later[..., ::-1]
        targets = np.where(periods - earlier <= later - periods, earlier, later)
        targets = targets * is_observed.any(axis=2, keepdims=True)
        indices = np.arange(cells.size).reshape(cells.shape) - periods + targets
        return np.bincount(indices.ravel(), cells.ravel(), cells.size).reshape(cells.shape)
