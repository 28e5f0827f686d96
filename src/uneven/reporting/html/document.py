"""The parts of a report as plain data, which the page and the exported files share."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Table(NamedTuple):
    name: str  # in the exported file's name, so it holds no user text
    title: str
    header: list[str]
    rows: list[list[str]]  # A row with one cell is a subheading.
    note: str = ""
    is_numeric: bool = True  # whether the cells after the first are right-aligned


class Figure(NamedTuple):
    name: str  # as in `Table`
    title: str
    kind: Literal["chart", "intervals", "heatmap"]  # the macro in figures.svg that draws it
    layout: dict[str, object]
    note: str = ""


class Section(NamedTuple):
    name: str  # the anchor
    title: str
    notes: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    tables: Sequence[Table] = ()
    warnings: Sequence[str] = ()
    finding: str = ""  # one sentence for the top of the page
    spare_finding: str = ""  # used if the other sections have too few

    @property
    def is_empty(self) -> bool:
        return not (self.notes or self.figures or self.tables or self.warnings)
