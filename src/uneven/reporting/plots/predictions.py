"""A plot of a fitted model's predictions against the labels."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from uneven.core.exceptions import InputError
from uneven.core.notices import deduplicate_warnings
from uneven.core.types import Labels
from uneven.data.arrays import convert_to_series_set
from uneven.data.series import SeriesLike
from uneven.evaluation.task_resolution import (
    attach_labels,
    find_unlabelled_task,
    select_scored_series,
)
from uneven.models.capabilities import HasTask
from uneven.reporting.chart_axes import (
    compute_axis_ticks,
    format_ticks,
    get_curve_color,
    has_markers,
)
from uneven.reporting.plots.labels import format_plot_label
from uneven.tasks.base import Estimator, EvaluationOptions
from uneven.tasks.charts import Chart

MAX_CHARTS_PER_ROW, CHART_INCHES, MAX_TITLE_LENGTH = 3, 4.2, 52
_LINE_STYLES = {"line": "-", "steps": "-", "dashed": "--", "points": "none"}


@deduplicate_warnings()
def plot_predictions(
    model: Estimator, X: SeriesLike, y: Labels | None = None, *, landmark: float | str | None = None
) -> Figure:
    """Plot the charts of a model's task, such as ROC and calibration curves, as in `report`.

    Parameters
    ----------
    model : fitted estimator
        One that was fitted on labels.
    X : SeriesSet or array-like
        The test series.
    y : array-like of shape (n_series,) or (n_series, n_outputs), default=None
        The labels; by default those of `X`.
    landmark : float or str, default=None
        For survival, the time up to which series are observed, as in `evaluate`.

    Returns
    -------
    figure : matplotlib.figure.Figure

    Examples
    --------
    >>> uneven.plot_predictions(model, new).savefig("predictions.png")
    """
    check_is_fitted(model)
    if find_unlabelled_task(model, has_labels=isinstance(model, HasTask)):
        raise InputError(
            f"`model=` is a {type(model).__name__} fitted without labels; expected a model that "
            "predicts labels. Use plot_imputation or plot_forecast."
        )
    data = attach_labels(convert_to_series_set(X), y)
    data, task, targets = select_scored_series(model, data, EvaluationOptions(landmark=landmark))
    if not (charts := task.build_charts(targets, task.collect_predictions(model, data))):
        raise InputError(f"The labels of {len(data):,} series define no chart; expected more.")
    row_count = -(-len(charts) // MAX_CHARTS_PER_ROW)
    column_count = -(-len(charts) // row_count)
    figure = plt.figure(
        figsize=(CHART_INCHES * column_count, CHART_INCHES * row_count), layout="constrained"
    )
    for position, chart in enumerate(charts, 1):
        _draw_chart(figure.add_subplot(row_count, column_count, position), chart)
    return figure


def _draw_chart(axes: Axes, chart: Chart) -> None:
    x_ticks, y_ticks = compute_axis_ticks(chart)
    if chart.has_diagonal:
        axes.plot(x_ticks[[0, -1]], x_ticks[[0, -1]], ":", color="gray", linewidth=1)
    handles, names = [], []
    for curve in chart.curves:
        color, is_stepped = get_curve_color(curve), curve.style == "steps"
        if curve.band is not None:
            axes.fill_between(
                curve.x,
                *curve.band,
                step="post" if is_stepped else None,
                color=color,
                alpha=0.2,
                linewidth=0,
            )
        (line,) = axes.plot(
            curve.x,
            curve.y,
            color=color,
            linestyle=_LINE_STYLES[curve.style],
            drawstyle="steps-post" if is_stepped else "default",
            marker="o" if has_markers(curve) else "",
            markersize=4,
            clip_on=False,
        )
        if curve.name:
            handles.append(line)
            names.append(format_plot_label(curve.name))
    axes.set_xticks(x_ticks, format_ticks(x_ticks))
    axes.set_yticks(y_ticks, format_ticks(y_ticks))
    axes.set(xlim=x_ticks[[0, -1]], ylim=y_ticks[[0, -1]])
    axes.set_xlabel(format_plot_label(chart.x_label, MAX_TITLE_LENGTH))
    axes.set_ylabel(format_plot_label(chart.y_label, MAX_TITLE_LENGTH))
    axes.set_title(format_plot_label(chart.title, MAX_TITLE_LENGTH), fontsize="medium")
    axes.grid(alpha=0.3)
    axes.spines[:].set_visible(False)  # They would cover a perfect ROC curve.
    if handles:
        axes.legend(handles, names, frameon=False, fontsize="small")
