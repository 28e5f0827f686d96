"""A plot of one series' measurements above a dynamic model's predictions."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.utils.validation import check_is_fitted

from uneven.core.exceptions import InputError
from uneven.core.notices import deduplicate_warnings
from uneven.data.arrays import convert_to_single_series
from uneven.data.labels import get_label_kind
from uneven.data.outcome_times import validate_survival_labels
from uneven.data.series import SeriesLike, SeriesSet
from uneven.io.query_table import resolve_channel_indices
from uneven.reporting.plots.labels import format_plot_label
from uneven.tasks.base import Estimator
from uneven.tasks.timed.point_labels import collect_dynamic_labels

MAX_MEASUREMENT_PANELS, MAX_CLASS_CURVES = 5, 8
# The latest prediction has no width, so it has a marker.
_STEP_STYLE: dict[str, Any] = {"where": "post", "marker": "o", "markevery": [-1], "clip_on": False}


@deduplicate_warnings()
def plot_over_time(
    model: Estimator, x: SeriesLike, channels: Sequence[str] | None = None
) -> Figure:
    """Plot a series' measurements, one panel per channel, above its risk or prediction over time.

    Parameters
    ----------
    model : DynamicClassifier or DynamicRegressor
        A fitted model.
    x : SeriesSet or array-like
        One time series. If it has labels, they are marked.
    channels : sequence of str, default=None
        The channels to draw. If None, the five with the most observations in `x`.

    Returns
    -------
    figure : matplotlib.figure.Figure

    Examples
    --------
    >>> uneven.plot_over_time(model, new[0]).savefig("risk.png")
    """
    if not hasattr(model, "predict_over_time"):
        raise InputError(
            f"`model=` is of type {type(model).__name__}; expected DynamicClassifier or "
            "DynamicRegressor."
        )
    check_is_fitted(model)
    series = convert_to_single_series(x)
    counts = np.bincount(series.value_channels, minlength=len(series.channels))
    indices = (
        np.argsort(-counts, kind="stable")[: min(MAX_MEASUREMENT_PANELS, np.count_nonzero(counts))]
        if channels is None
        else resolve_channel_indices(np.atleast_1d(channels).tolist(), series.channels)
    )
    figure, grid = plt.subplots(
        len(indices) + 1,
        figsize=(7.5, 2.8 + 1.0 * len(indices)),
        height_ratios=[1] * len(indices) + [2],
        sharex=True,
        squeeze=False,
        layout="constrained",
    )
    times = series.times.repeat(np.diff(series.value_offsets))
    for axes, index in zip(grid[:-1, 0], indices, strict=True):
        rows = series.value_channels == index
        axes.plot(times[rows], series.values[rows], "k.-", linewidth=0.5, markersize=4)
        axes.set_ylabel(format_plot_label(series.channels[index]))
    axes = grid[-1, 0]
    _draw_predictions(axes, model, model.predict_over_time(series))
    if series.labels is not None:
        _draw_labels(axes, model, series)
    unit = f" ({series.time_unit})" if series.time_unit else ""
    axes.set_xlabel(f"Time{unit}" if series.has_times else "Step")
    axes.legend(frameon=False, fontsize="small")
    if series.has_ids:
        figure.suptitle(f"Series {format_plot_label(series.ids[0])}")
    return figure


def _draw_predictions(axes: Axes, model: Estimator, frame: pl.DataFrame) -> None:
    """Each prediction holds until the next, as it does for a user."""
    if "lower" in frame:
        bounds = frame["time"], frame["lower"], frame["upper"]
        axes.fill_between(*bounds, step="post", alpha=0.25, linewidth=0, label="90% interval")
        axes.step(frame["time"], frame["prediction"], label="prediction", **_STEP_STYLE)
        axes.set_ylabel("Prediction")
        return
    task, columns = model.task_.point_task, frame.select("^p_.*$").get_columns()
    # With several classes, the commonest is the remainder.
    indices = np.argsort(-task.prior)[1:][:MAX_CLASS_CURVES]
    for index in indices if task.positive_index is None else [task.positive_index]:
        label = f"probability of {format_plot_label(task.classes[index])}"
        axes.step(frame["time"], columns[index], label=label, **_STEP_STYLE)
    axes.set(ylabel="Risk", ylim=(0, None))


def _draw_labels(axes: Axes, model: Estimator, series: SeriesSet) -> None:
    assert series.labels is not None
    if (kind := get_label_kind(series.labels)) == "survival":
        durations, events, has_event = validate_survival_labels(series.labels, series)
        if has_event[0]:
            axes.axvline(
                durations[0],
                color="k",
                linestyle=":",
                label=f"event {format_plot_label(events[0])}",
            )
    elif kind == "dynamic":
        points = collect_dynamic_labels(series.labels, series)
        if not hasattr(model, "classes_"):
            axes.plot(points.times, points.labels, "k:", label="observed")
            return
        for index in np.flatnonzero(points.labels[1:] != points.labels[:-1])[:MAX_CLASS_CURVES] + 1:
            label = f"label becomes {format_plot_label(points.labels[index])}"
            axes.axvline(points.times[index], color="k", linestyle=":", label=label)
