"""The SVG coordinates of each kind of figure, for the macros in figures.svg."""

import numpy as np

from uneven.core.types import Array
from uneven.reporting.chart_axes import (
    compute_axis_ticks,
    compute_ticks,
    format_ticks,
    get_curve_color,
    has_markers,
)
from uneven.reporting.html.document import Figure
from uneven.tasks.charts import Chart, Curve

PLOT_WIDTH, PLOT_HEIGHT = 240, 240
MAX_SHORT_LEGEND_LENGTH, LEGEND_COLUMN_WIDTH, LEGEND_ROW_HEIGHT = 20, 150, 15


def build_chart_figure(
    name: str, chart: Chart, note: str = "", height: int = PLOT_HEIGHT
) -> Figure:
    return Figure(name, chart.title, "chart", compute_chart_layout(chart, height), note)


def compute_chart_layout(chart: Chart, height: int = PLOT_HEIGHT) -> dict[str, object]:
    x_ticks, y_ticks = compute_axis_ticks(chart)

    def scale_x(values: Array) -> Array:
        return _scale_values(values, x_ticks, 0, PLOT_WIDTH)

    def scale_y(values: Array) -> Array:
        return _scale_values(values, y_ticks, height, 0)

    def scale_points(x: Array, y: Array, is_stepped: bool = False) -> Array:
        """Return the (points, 2) pixels of the finite points. A step holds until the next x."""
        x, y = np.asarray(x, float), np.asarray(y, float)
        x, y = (values[np.isfinite(x) & np.isfinite(y)] for values in (x, y))
        if is_stepped:
            x, y = x.repeat(2)[1:], y.repeat(2)[:-1]
        return np.column_stack([scale_x(x), scale_y(y)])

    def lay_out_curve(curve: Curve) -> dict[str, object]:
        is_stepped = curve.style == "steps"
        points = scale_points(curve.x, curve.y, is_stepped)
        edges = [scale_points(curve.x, edge, is_stepped) for edge in curve.band or ()]
        return {
            "name": curve.name,
            "style": curve.style,
            "color": get_curve_color(curve),
            "marker": curve.color_index,
            "line": "" if curve.style == "points" else _format_points(points),
            "markers": points.tolist() if has_markers(curve) else [],
            "band": _format_points(np.vstack([edges[0], edges[1][::-1]])) if edges else "",
        }

    curves = list(map(lay_out_curve, chart.curves))
    named = [own for own in curves if own["name"]]
    is_short = all(len(curve.name) <= MAX_SHORT_LEGEND_LENGTH for curve in chart.curves)
    rows, columns = np.divmod(np.arange(len(named)), 1 + is_short)
    positions = np.column_stack([columns * LEGEND_COLUMN_WIDTH, rows * LEGEND_ROW_HEIGHT])
    return chart._asdict() | {
        "height": height,
        "x_ticks": list(zip(scale_x(x_ticks).tolist(), format_ticks(x_ticks), strict=True)),
        "y_ticks": list(zip(scale_y(y_ticks).tolist(), format_ticks(y_ticks), strict=True)),
        "curves": curves,
        "legend": list(zip(positions.tolist(), named, strict=True)),
        "legend_height": LEGEND_ROW_HEIGHT * len(set(rows)),
    }


def compute_interval_layout(names: list[str], estimates: Array, x_label: str) -> dict[str, object]:
    """Lay out a row for each name. `estimates` is (names, 3): value, lower and upper bound."""
    ticks = compute_ticks([np.zeros(1), estimates.ravel()])
    estimates = np.where(np.isfinite(estimates), estimates, estimates[:, :1])
    pixels = _scale_values(estimates, ticks, 0, PLOT_WIDTH)
    tick_pixels = _scale_values(ticks, ticks, 0, PLOT_WIDTH)
    return {
        "rows": list(zip(names, pixels.tolist(), strict=True)),
        "x_ticks": list(zip(tick_pixels.tolist(), format_ticks(ticks), strict=True)),
        "zero": _scale_values(np.zeros(1), ticks, 0, PLOT_WIDTH).item(),
        "x_label": x_label,
    }


def compute_heatmap_layout(
    rows: dict[str, list[float]], start: float, end: float, x_label: str
) -> dict[str, object]:
    """Lay out a strip for each name, whose equal cells span the times from `start` to `end`."""
    ticks = compute_ticks([limits := np.array([start, end])])
    pixels = _scale_values(ticks, limits, 0, PLOT_WIDTH).tolist()
    labelled = zip(ticks, pixels, format_ticks(ticks), strict=True)
    return {
        "rows": list(rows.items()),
        "x_ticks": [(pixel, text) for tick, pixel, text in labelled if start <= tick <= end],
        "x_label": x_label,
    }


def _scale_values(values: Array, ticks: Array, first_pixel: int, last_pixel: int) -> Array:
    return np.round(np.interp(values, ticks[[0, -1]], (first_pixel, last_pixel)), 1)


def _format_points(points: Array) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)
