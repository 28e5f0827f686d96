"""Charts of a task's predictions, as plain data that a page or a figure can draw."""

from typing import Literal, NamedTuple

from uneven.core.types import Array


class Curve(NamedTuple):
    """Aggregated points, none of which describes a single series."""

    name: str
    x: Array
    y: Array
    style: Literal["line", "points", "steps", "dashed"] = "line"
    color_index: int = 0  # Curves that belong together share it.
    band: tuple[Array, Array] | None = None  # the lower and upper y at each x


class Chart(NamedTuple):
    title: str
    x_label: str
    y_label: str
    curves: list[Curve]
    has_diagonal: bool = False  # whether y = x is the reference, on equal axes
    y_range: tuple[float, float] | None = None  # by default that of the curves
