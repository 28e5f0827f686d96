"""The axes and colours of a `Chart`, shared by the report and by Matplotlib figures."""

import numpy as np
lazy from matplotlib.ticker import MaxNLocator

from uneven.core.types import Array
from uneven.tasks.charts import Chart, Curve

_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c564b")
MAX_MARKED_POINTS, MAX_TICK_INTERVALS = 12, 5


def get_curve_color(curve: Curve) -> str:
    return _COLORS[curve.color_index % len(_COLORS)]


def has_markers(curve: Curve) -> bool:
    return curve.style == "points" or (curve.style == "line" and len(curve.x) <= MAX_MARKED_POINTS)


def compute_axis_ticks(chart: Chart) -> tuple[Array, Array]:
    """Return round x and y ticks, whose first and last are the limits of the axis."""
    x_values = [curve.x for curve in chart.curves]
    y_values = [values for curve in chart.curves for values in (curve.y, *(curve.band or ()))]
    if chart.y_range is not None:
        y_values = [np.array(chart.y_range)]
    if chart.has_diagonal:
        x_values = y_values = x_values + y_values if chart.y_range is None else y_values
    return compute_ticks(x_values), compute_ticks(y_values)


def compute_ticks(arrays: list[Array]) -> Array:
    values = np.concatenate([[], *arrays])
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0, 1)
    margin = (abs(low) / 10 or 1) if np.isclose(low, high, rtol=1e-9, atol=0) else 0
    locator = MaxNLocator(MAX_TICK_INTERVALS, steps=[1, 2, 2.5, 5, 10])
    return np.asarray(locator.tick_values(low - margin, high + margin))


def format_ticks(ticks: Array) -> list[str]:
    """Format `ticks` without the rounding error of their step."""
    rounded = ticks.round(3 - int(np.floor(np.log10(ticks[1] - ticks[0]))))
    return [f"{tick:z,.6g}" for tick in rounded]
