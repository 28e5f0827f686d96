"""A heat map of each channel's and period's contribution to a distance."""

from typing import Protocol, runtime_checkable

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from matplotlib.figure import Figure

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.arrays import convert_to_single_series
from uneven.data.series import SeriesLike
from uneven.reporting.plots.labels import format_plot_label
from uneven.search.protocols import HasDistance, resolve_distance_or_model

MAX_EXPLANATION_ROWS = 15


@runtime_checkable
class ExplainingModel(HasDistance, Protocol):
    def explain(self, x: SeriesLike, y: SeriesLike, n_periods: int, /) -> pl.DataFrame: ...

    def pairwise(self, X: SeriesLike, Y: SeriesLike, /) -> Array: ...


def plot_explanation(
    model: ExplainingModel, x: SeriesLike, y: SeriesLike, n_periods: int = 6
) -> Figure:
    """Plot `model.explain` as a heat map of the 15 most important channels and static features.

    Parameters
    ----------
    model : MetricLearner, NeighborsClassifier or Classifier
        A fitted model. A `Classifier` must have been fitted with `with_neighbors=True`.
    x, y : SeriesSet or array-like
        One series each.
    n_periods : int, default=6
        The number of periods into which time is divided.

    Returns
    -------
    figure : matplotlib.figure.Figure

    Examples
    --------
    >>> from uneven import NeighborsClassifier
    >>> X = np.random.default_rng(0).normal(size=(20, 30, 2))
    >>> figure = plot_explanation(NeighborsClassifier().fit(X, [0, 1] * 10), X[0], X[1])
    """
    if not isinstance(model, ExplainingModel):
        raise InputError(
            f"`model=` is of type {type(model).__name__}, which has no distance to explain; "
            "expected a fitted model such as MetricLearner."
        )
    schema = resolve_distance_or_model(model, "model").schema_
    explanation = model.explain(x, y, n_periods)
    edges = np.unique(explanation.select("start", "end").drop_nulls().to_numpy())
    edges = edges if len(edges) > 1 else edges + np.array([-0.5, 0.5])
    rows = (
        explanation.sort("start")
        .group_by("channel", pl.col("start").is_null(), maintain_order=True)
        .agg("closeness", size=pl.col("closeness").abs().sum(), total=pl.col("closeness").sum())
        .top_k(MAX_EXPLANATION_ROWS, by="size")
        .sort(~pl.col("start"), "total")
    )
    # A static feature has no period, so its closeness is divided equally among the periods.
    matrix = np.array(
        [
            np.resize(closeness, len(edges) - 1) * len(closeness) / (len(edges) - 1)
            for closeness in rows["closeness"].to_list()
        ]
    )
    figure, axes = plt.subplots(figsize=(7.5, 1.6 + 0.3 * len(matrix)), layout="constrained")
    color_limit = np.abs(matrix).max() or 1
    mesh = axes.pcolormesh(
        edges, np.arange(len(matrix) + 1), matrix, cmap="RdBu", vmin=-color_limit, vmax=color_limit
    )
    names = [
        format_plot_label(name) + " (static)" * is_static
        for name, is_static in rows["channel", "start"].rows()
    ]
    axes.set_yticks(np.arange(len(matrix)) + 0.5, names)
    first, second = map(convert_to_single_series, (x, y))
    subject = (
        f"Series {format_plot_label(first.ids[0])} and {format_plot_label(second.ids[0])}"
        if first.has_ids and second.has_ids
        else "The series"
    )
    distance = model.pairwise(first, second).item()
    unit = f" ({schema.time_unit})" if schema.time_unit else ""
    axes.set(
        xlabel=f"Time{unit}" if schema.has_times else "Step",
        title=f"{subject} are {distance:.3g} apart; blue draws them together",
    )
    figure.colorbar(mesh, label="Closeness")
    return figure
