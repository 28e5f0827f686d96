"""Small-cell suppression: no count from 1 to 4 is shown, or follows from those that are."""

from bisect import bisect
from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from uneven.core.types import Array
from uneven.reporting.html.formatting import UNDEFINED, WITHHELD, format_value

MIN_CELL_COUNT = 5


class SuppressionRule(NamedTuple):
    min_count: int = MIN_CELL_COUNT  # 1 suppresses nothing.

    @property
    def min_quartile_count(self) -> int:
        """Twice `min_count`, since the quartiles of five values are three of those values."""
        return 2 * self.min_count if self.min_count > 1 else 1

    def is_small(self, counts: Array | int) -> Array:
        mask: Array = (np.asarray(counts) > 0) & (np.asarray(counts) < self.min_count)
        return mask

    def is_small_split(self, counts: Array | int, total: Array | int) -> Array:
        """Return whether each count, or its complement in `total`, is small."""
        mask: Array = self.is_small(counts) | self.is_small(total - counts)
        return mask

    def format_count(self, count: int) -> str:
        return f"fewer than {self.min_count}" if self.is_small(count) else f"{count:,}"

    def format_quartiles(self, values: Array) -> str:
        if len(values) < self.min_quartile_count:
            return WITHHELD if len(values) else UNDEFINED
        low, median, high = map(format_value, np.quantile(values, [0.25, 0.5, 0.75]))
        return f"{median} ({low} to {high})"

    def find_suppressed_rows(self, counts: Array, is_suppressed: Array | None = None) -> Array:
        """Return the rows of a (rows, columns) table to hide, given that its margins are shown.

        These are the rows with a small cell or in `is_suppressed`, and then the smallest others,
        until at least two are hidden and no column's hidden total is small.
        """
        mask: Array = self.is_small(counts).any(axis=1)
        if is_suppressed is not None:
            mask |= is_suppressed
        totals = counts.sum(axis=1)
        for row in np.argsort(totals, kind="stable"):
            is_recoverable = (totals[mask] > 0).sum() == 1
            if not (is_recoverable or self.is_small(counts[mask].sum(axis=0)).any()):
                break
            mask[row] |= totals[row] > 0
        return mask

    def merge_adjacent_bins(
        self, bins: Array, is_positive: Array, series: Array, preferred_edges: Iterable[int]
    ) -> Array:
        """Return the first bin of each run of bins whose positives and negatives are not small.

        Points are counted by their distinct `series`. Each of `preferred_edges` in turn starts a
        run, unless that leaves a small count on either side.
        """
        keys = 2 * bins + is_positive
        pairs = np.unique(keys * (series.max() + 1) + series)
        keys, members = np.divmod(pairs, series.max() + 1)
        offsets = keys.searchsorted(np.arange(2 * bins.max() + 3))
        # `min_count` members of each cell suffice to decide whether any union is small.
        cells = [
            frozenset(members[start:stop][: self.min_count].tolist())
            for start, stop in pairwise(offsets)
        ]
        by_bin = list(zip(cells[::2], cells[1::2], strict=True))
        edges = [0, len(by_bin)]
        for edge in preferred_edges:
            if 0 < edge < len(by_bin) and edge not in edges:
                index = bisect(edges, edge)
                sides = by_bin[edges[index - 1] : edge], by_bin[edge : edges[index]]
                if all(self._is_publishable(self._accumulate_cells(own)[-1]) for own in sides):
                    edges.insert(index, edge)
        return np.concatenate(
            [np.add(start, self._split_runs(by_bin[start:stop])) for start, stop in pairwise(edges)]
        )

    def _split_runs(self, by_bin: list[_BinMembers]) -> list[int]:
        """Close runs greedily from the last bin, where a threshold is most often set."""
        lower_unions, starts, run = self._accumulate_cells(by_bin), [], _EMPTY_BIN
        for index in range(len(by_bin) - 1, 0, -1):
            run = self._unite_cells(run, by_bin[index])
            if self._is_publishable(run) and self._is_publishable(lower_unions[index - 1]):
                starts.append(index)
                run = _EMPTY_BIN
        return [0, *reversed(starts)]

    def _is_publishable(self, members: _BinMembers) -> bool:
        return any(members) and not any(0 < len(cell) < self.min_count for cell in members)

    def _accumulate_cells(self, by_bin: list[_BinMembers]) -> list[_BinMembers]:
        return list(accumulate(by_bin, self._unite_cells))

    def _unite_cells(self, first: _BinMembers, second: _BinMembers) -> _BinMembers:
        negatives, positives = (
            own if len(own) >= self.min_count else own | other
            for own, other in zip(first, second, strict=True)
        )
        return negatives, positives


type _BinMembers = tuple[frozenset[int], frozenset[int]]  # negative and positive series
_EMPTY_BIN: _BinMembers = frozenset(), frozenset()
