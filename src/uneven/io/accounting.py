"""The fate of every input row, table by table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.ragged import compute_offsets


class RowStatus(IntEnum):
    USED = 0
    OUTSIDE_THE_WINDOW = 1
    WITHOUT_A_MATCHING_ID = 2
    WITHOUT_A_TIME = 3
    NOT_NUMERIC = 4
    REPEATED = 5
    WITHOUT_A_VALUE = 6
    NOT_SELECTED = 7

    @property
    def description(self) -> str:
        return self.name.lower().replace("_", " ")


class TableRows(NamedTuple):
    name: str
    tracked_count: int  # the rows that have an entry in `RowAccounts.statuses`
    untracked_counts: Mapping[RowStatus, int]  # the others, such as those dropped while loading
    # Returns the keywords that would distinguish duplicate rows. Called if too many conflict.
    suggest_keywords: Callable[[], str | None] = str


@dataclass
class RowAccounts:
    """A status for each row of several tables, which `Observations.rows` indexes.

    Each stage of reading overwrites the status of the rows that it drops. A row with several values
    therefore ends with the status of the one that reached the latest stage.
    """

    tables: list[TableRows] = field(default_factory=list)
    statuses: Array = field(default_factory=lambda: np.empty(0, np.uint8))

    def set_status(self, rows: Array | None, status: RowStatus) -> None:
        if rows is not None:
            self.statuses[rows] = status

    def append_accounts(self, other: RowAccounts) -> int:
        """Append the tables of `other`, and return the offset to add to its row indices."""
        offset = len(self.statuses)
        self.tables += other.tables
        self.statuses = np.concatenate([self.statuses, other.statuses])
        return offset

    @property
    def table_offsets(self) -> Array:
        return compute_offsets(np.array([table.tracked_count for table in self.tables], int))

    def count_rows_by_table(self, rows: Array) -> Array:
        return np.bincount(
            self.table_offsets.searchsorted(rows, "right") - 1, minlength=len(self.tables)
        )

    def summarize_tables(self) -> list[dict[str, str | int]]:
        """Return each table's name, its row count, and the count of each status."""
        summaries: list[dict[str, str | int]] = []
        for table, start in zip(self.tables, self.table_offsets, strict=False):
            statuses = self.statuses[start : start + table.tracked_count]
            counts = {
                status.description: int(np.count_nonzero(statuses == status.value))
                + table.untracked_counts.get(status, 0)
                for status in RowStatus
            }
            summaries.append({"table": table.name, "rows": sum(counts.values()), **counts})
        return summaries


def warn_unused_rows(summaries: list[dict[str, str | int]]) -> None:
    """Count the rows that were dropped although no keyword selected them for it.

    With several tables, also count the rows outside the window, which a specification may have set.
    """
    statuses = [RowStatus.WITHOUT_A_MATCHING_ID, RowStatus.WITHOUT_A_TIME]
    statuses += [RowStatus.OUTSIDE_THE_WINDOW] * (len(summaries) > 1)
    clauses = []
    for summary in summaries:
        if counts := [
            f"{summary[status.description]:,} {status.description}"
            for status in statuses
            if summary[status.description]
        ]:
            clauses.append(f"of {summary['rows']:,} in {summary['table']!r}, {', '.join(counts)}")
    if clauses:
        emit_warning(f"Rows not used: {'; '.join(clauses)}.")
