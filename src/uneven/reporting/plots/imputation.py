"""A plot of one series with its imputed values and prediction intervals."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uneven.core.exceptions import InputError
from uneven.data.arrays import convert_to_single_series
from uneven.data.domain import describe_domain
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.imputation.base import ImputingModel
from uneven.reporting.plots.labels import format_plot_label

MAX_IMPUTATION_PANELS, CURVE_POINT_COUNT_RANGE = 6, (300, 3_000)


def plot_imputation(
    model: ImputingModel, x: SeriesLike, channels: Sequence[str] | None = None, level: float = 0.9
) -> Figure:
    """Plot a series' observations, imputed values and prediction intervals, one panel per channel.

    Parameters
    ----------
    model : Imputer, PVAE or PBiGAN
        A fitted model with an `impute` method.
    x : SeriesSet or array-like
        One time series.
    channels : sequence of str, default=None
        The channels to draw. If None, the six with the most observations in `x`.
    level : float, default=0.9
        The coverage probability of the intervals.

    Returns
    -------
    figure : matplotlib.figure.Figure

    Examples
    --------
    >>> import uneven
    >>> data = uneven.read(uneven.synthetic_ward(40), label="outcome")
    >>> figure = plot_imputation(uneven.Imputer().fit(data), data[0])
    """
    if not isinstance(model, ImputingModel):
        raise InputError(
            f"`model=` is of type {type(model).__name__}, which cannot impute; expected a fitted "
            "model such as Imputer."
        )
    series = convert_to_single_series(x)
    if series.domain != "time":
        raise InputError(
            f"x holds {describe_domain(series.domain)}; plot_imputation expects a time series."
        )
    imputation = model.impute(series, channels=channels)
    observations = imputation.to_frame().filter("observed")
    covered_times = np.concatenate(
        [model.preprocessor_.get_shared_time_range(series.time_unit), series.times]
    )
    # Grid midpoints rarely coincide with observations, where the curve would jump to the value.
    n_points = int(np.clip(len(series.times), *CURVE_POINT_COUNT_RANGE))
    times = covered_times.min() + np.ptp(covered_times) * np.arange(0.5, n_points) / n_points
    names = list(imputation.channels)
    if channels is None:
        names = sorted(names, key=lambda name: -(observations["channel"] == name).sum())[
            :MAX_IMPUTATION_PANELS
        ]
    curves = model.impute(series, at=times, channels=names, level=level).to_frame()
    figure, panels = create_channel_panels(names)
    for axes, name in zip(panels, names, strict=True):
        curve, points = (
            table.filter(pl.col("channel") == name) for table in (curves, observations)
        )
        interval = curve["time"], curve["lower"], curve["upper"]
        axes.fill_between(*interval, alpha=0.25, linewidth=0, label=f"{100 * level:g}% interval")
        axes.plot(curve["time"], curve["value"], label="estimate")
        draw_observations(axes, points)
    add_panel_captions(figure, series)
    return figure


def create_channel_panels(names: Sequence[str]) -> tuple[Figure, list[Axes]]:
    size = 7.5, 0.9 + 1.3 * len(names)
    figure, grid = plt.subplots(
        len(names), figsize=size, sharex=True, squeeze=False, layout="constrained"
    )
    for axes, name in zip(grid[:, 0], names, strict=True):
        axes.set_ylabel(format_plot_label(name))
    return figure, list(grid[:, 0])


def draw_observations(axes: Axes, points: pl.DataFrame) -> None:
    size = 6 if len(points) < 100 else 3 if len(points) < 400 else 1.5
    axes.plot(points["time"], points["value"], "k.", markersize=size, label="observed")


def add_panel_captions(figure: Figure, series: SeriesSet) -> None:
    """Label the time axis, and add the legend of the last panel under the id of `series`."""
    axes = figure.axes[-1]
    unit = f" ({series.time_unit})" if series.time_unit else ""
    axes.set_xlabel(f"Time{unit}" if series.has_times else "Step")
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside upper center",
        ncols=5,
        frameon=False,
        title=f"Series {format_plot_label(series.ids[0])}" if series.has_ids else None,
    )
