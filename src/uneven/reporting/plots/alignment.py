"""A plot of the alignment between two series."""

from collections.abc import Sequence
from typing import cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array
from uneven.data.arrays import convert_to_single_series
from uneven.data.schema import trim_empty_steps
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import Distance
from uneven.distances.framed import FrameDistance
from uneven.models.neighbors.scaled_distance import ScaledDistance
from uneven.reporting.plots.labels import format_plot_label
from uneven.search.protocols import HasDistance, resolve_distance_or_model

MAX_ALIGNMENT_CHANNELS = 4
MAX_PIXELS_PER_AXIS = 400  # at most the figure's resolution, so that a thin path stays visible


def plot_alignment(
    x: SeriesLike,
    y: SeriesLike,
    distance: Distance | str | HasDistance = "expected-alignment",
    channels: Sequence[str] | None = None,
) -> Figure:
    """Plot the alignment weight of each pair of frames of two series.

    Parameters
    ----------
    x, y : SeriesSet or array-like
        One series each. `x` is drawn to the left of the weight matrix, and `y` above it.
    distance : Distance, str or fitted model, default="expected-alignment"
        A distance, its name, or a model that has a `distance_`.
    channels : sequence of str, default=None
        The channels to draw. If None, the four with the most observations.

    Returns
    -------
    figure : matplotlib.figure.Figure

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 30, 1))
    >>> figure = plot_alignment(x, y, "dtw")
    """
    first, second = convert_to_single_series(x), convert_to_single_series(y)
    distance = cast(FrameDistance | ScaledDistance, resolve_distance_or_model(distance))
    fitted, *validated = distance._prepare_pair(first, second)
    weights = fitted._compute_alignment(*validated).clip(min=0)
    first, second = (
        trim_empty_steps(fitted.schema_.conform_series(series)) for series in (first, second)
    )
    figure, ((legend_axes, top_axes), (left_axes, matrix_axes)) = plt.subplots(
        2,
        2,
        figsize=(7, 6.2),
        width_ratios=(1, 3),
        height_ratios=(1, 3),
        sharex="col",
        sharey="row",
        layout="constrained",
    )
    row_edges, column_edges = (fitted.compute_frame_edges(series) for series in validated)
    # A frame's weight grows with its duration, so plot the weight per unit of time.
    uses_time = fitted.clock_ == "time"
    if uses_time:
        weights /= np.outer(np.diff(row_edges), np.diff(column_edges)).clip(min=1e-300)
    weights, row_edges = _max_pool_rows(weights, row_edges)
    weights, column_edges = _max_pool_rows(weights.T, column_edges)
    weights /= weights.max()
    mesh = matrix_axes.pcolormesh(
        column_edges, row_edges, weights.T, cmap="Blues", norm=PowerNorm(0.5, 0, 1), rasterized=True
    )
    figure.colorbar(mesh, ax=matrix_axes, label="Weight, relative to the greatest", shrink=0.8)
    channel_indices, lines = _select_channels(first, second, channels), []
    arrays = [series.to_array()[0] for series in (first, second)]
    for color_index, channel in enumerate(channel_indices):
        values = np.concatenate([array[:, channel] for array in arrays])
        values = values[~np.isnan(values)]
        center, scale = (
            (values.mean(), values.std() if np.ptp(values) else 1) if len(values) else (0, 1)
        )
        for axes, series, array in zip((left_axes, top_axes), (first, second), arrays, strict=True):
            is_observed = ~np.isnan(array[:, channel])
            positions = series.times[is_observed] if uses_time else np.flatnonzero(is_observed)
            curve = positions, (array[is_observed, channel] - center) / scale
            (line,) = axes.plot(
                *curve[:: 1 if axes is top_axes else -1],
                ".-",
                color=f"C{color_index}",
                markersize=3 * (len(positions) < 200),
                linewidth=1,
            )
        lines.append(line)
    axis_name = "time" if uses_time else "step"
    names = (
        format_plot_label(series.ids[0]) if series.has_ids else name
        for series, name in ((first, "x"), (second, "y"))
    )
    left_axes.set(
        ylabel=f"{next(names)}, {axis_name}", xlabel="Standardised", ylim=row_edges[[-1, 0]]
    )
    matrix_axes.set(xlabel=f"{next(names)}, {axis_name}", xlim=column_edges[[0, -1]])
    legend_axes.set_axis_off()
    legend_axes.legend(
        lines,
        [format_plot_label(first.channels[index]) for index in channel_indices],
        loc="center",
        frameon=False,
    )
    inner = fitted.inner_ if isinstance(fitted, ScaledDistance) else fitted
    top_axes.set_title(f"{type(inner).__name__}: {distance(x, y):.4g}")
    return figure


def _max_pool_rows(weights: Array, edges: Array) -> tuple[Array, Array]:
    starts = np.arange(0, len(weights), -(-len(weights) // MAX_PIXELS_PER_AXIS))
    return np.maximum.reduceat(weights, starts), np.append(edges[starts], edges[-1])


def _select_channels(first: SeriesSet, second: SeriesSet, names: Sequence[str] | None) -> list[int]:
    if names is None:
        value_channels = np.concatenate([first.value_channels, second.value_channels])
        counts = np.bincount(value_channels)
        return [
            int(index)
            for index in np.argsort(-counts, kind="stable")[:MAX_ALIGNMENT_CHANNELS]
            if counts[index]
        ]
    names = [names] if isinstance(names, str) else list(names)
    if not names or not set(names) <= set(first.channels):
        raise InputError(
            f"`channels=` is {names!r}; expected one or more of {format_items(first.channels, 20)}."
        )
    return [first.channels.index(name) for name in names]
