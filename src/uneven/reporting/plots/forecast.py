"""A plot of one series' recent observations, and the fan of its forecast."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from uneven.core.exceptions import InputError
from uneven.core.notices import deduplicate_warnings
from uneven.data.arrays import convert_to_single_series
from uneven.data.outcome_times import TimeLike
from uneven.data.series import SeriesLike, build_point_columns
from uneven.models.forecasting.forecaster import Forecaster
from uneven.models.forecasting.result import parse_horizons
from uneven.reporting.plots.imputation import (
    MAX_IMPUTATION_PANELS,
    add_panel_captions,
    create_channel_panels,
    draw_observations,
)

FAN_LEVELS, FAN_POINT_COUNT = (0.95, 0.8, 0.5), 400
HISTORY_FACTOR, MIN_HISTORY_STEPS = 3, 60  # The past shown is this many times `ahead`, or longer.


@deduplicate_warnings()
def plot_forecast(
    model: Forecaster, x: SeriesLike, ahead: TimeLike, channels: Sequence[str] | None = None
) -> Figure:
    """Plot a series' recent observations and its forecast, with 50%, 80% and 95% intervals.

    Parameters
    ----------
    model : Forecaster
        A fitted model.
    x : SeriesSet or array-like
        One time series.
    ahead : float or str
        How far to forecast from its last observation, such as "6h".
    channels : sequence of str, default=None
        The channels to draw. If None, the six with the most observations in `x`.

    Returns
    -------
    figure : matplotlib.figure.Figure

    Examples
    --------
    >>> uneven.plot_forecast(model, data[0], "12h").savefig("forecast.png")
    """
    if not isinstance(model, Forecaster):
        raise InputError(f"`model=` is of type {type(model).__name__}; expected a Forecaster.")
    series = convert_to_single_series(x)
    horizon = parse_horizons(ahead, series.time_unit, "ahead")[-1]
    step = max(horizon / FAN_POINT_COUNT, min(horizon / 10, model._get_default_step(series)))
    frames = [
        model.forecast(series, horizon, step, channels=channels, level=level).to_frame()
        for level in FAN_LEVELS
    ]
    names = frames[0]["channel"].unique(maintain_order=True).to_list()
    observations = series.to_frame()
    if channels is None:
        names.sort(key=lambda name: -(observations["channel"] == name).sum())
        names = names[:MAX_IMPUTATION_PANELS]
    start = frames[0]["time"][-1] - (1 + HISTORY_FACTOR) * horizon
    recent = observations.filter(
        pl.col("time") >= np.min(series.times[-MIN_HISTORY_STEPS:], initial=start)
    )
    if series.origins is not None:
        frames = [frame.with_columns(time="timestamp") for frame in frames]
        dates = build_point_columns(series, np.zeros(len(recent), int), recent["time"].to_numpy())[
            1
        ]
        recent = recent.with_columns(time=dates["timestamp"])
    figure, panels = create_channel_panels(names)
    for axes, name in zip(panels, names, strict=True):
        draw_observations(axes, recent.filter(pl.col("channel") == name))
        for index, (level, frame) in enumerate(zip(FAN_LEVELS, frames, strict=True)):
            curve = frame.filter(pl.col("channel") == name)
            color = "C0", 0.15 * (index + 1)
            axes.fill_between(
                *curve["time", "lower", "upper"], color=color, lw=0, label=f"{level:.0%}"
            )
        axes.plot(curve["time"], curve["value"], color="C0", label="forecast")
    add_panel_captions(figure, series)
    if series.origins is not None:
        axis = panels[-1].xaxis
        locator = AutoDateLocator(series.notes.get("zone"))  # type: ignore[no-untyped-call]
        formatter = ConciseDateFormatter(locator, series.notes.get("zone"))  # type: ignore[no-untyped-call]
        axis.set(major_locator=locator, major_formatter=formatter, label_text="")
    return figure
