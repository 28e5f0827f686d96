"""The figures of a `Comparison`."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from matplotlib.typing import ColorType

from uneven.core.types import Array
from uneven.data.labels import convert_to_strings
from uneven.reporting.method_result import MethodResult
from uneven.reporting.plots.labels import format_plot_label

MARKERS = "osD^vP<>X*"
MAX_LEGEND_CLASSES = 20


def _get_color(index: int) -> ColorType:
    # tab20 alternates dark and light shades; use the ten dark ones first.
    return plt.get_cmap("tab20")((2 * index + index // 10) % 20)


def plot_knn_accuracy(
    methods: Mapping[str, MethodResult], neighbor_counts: Sequence[int]
) -> Figure:
    names = list(map(format_plot_label, methods))
    figure, (error_axes, std_axes) = plt.subplots(
        1, 2, figsize=(10, max(3.6, 0.3 * len(names))), width_ratios=(3, 2), layout="constrained"
    )
    for index, method in enumerate(methods.values()):
        style = {
            "color": _get_color(index),
            "marker": MARKERS[index % len(MARKERS)],
            "markersize": 4,
        }
        error_axes.plot(neighbor_counts, 1 - method.accuracy.mean(axis=0), **style)
        fold_stds = method.accuracy.std(axis=0, ddof=1)
        if np.ptp(fold_stds) > 1e-9:
            violin = std_axes.violinplot(
                fold_stds, [index], orientation="horizontal", showextrema=False, widths=0.8
            )
            violin["bodies"][0].set(facecolor=_get_color(index), alpha=0.3)
        std_axes.plot(fold_stds, np.full(len(fold_stds), index), linestyle="", **style)
    error_axes.set(xlabel="Neighbours, k", ylabel="Misclassified", xticks=neighbor_counts)
    error_axes.set_ylim(bottom=0)
    std_axes.set(xlabel="Standard deviation over folds, for each k", ylim=(len(names) - 0.5, -0.5))
    std_axes.set_xlim(left=0)
    std_axes.set_yticks(range(len(names)), names)
    for axis in (error_axes.yaxis, std_axes.xaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def plot_mds_projections(methods: Mapping[str, MethodResult], classes: Array) -> Figure:
    n_methods = len(methods)
    n_rows = -(-n_methods // 5)
    n_columns = -(-n_methods // n_rows)
    figure, grid = plt.subplots(
        n_rows,
        n_columns,
        figsize=(max(5, 2.4 * n_columns + 1.4), max(3.4, 2.4 * n_rows)),
        squeeze=False,
        layout="constrained",
    )
    for axes in grid.flat[n_methods:]:
        axes.set_axis_off()
    for axes, (name, method) in zip(grid.flat, methods.items(), strict=False):
        points, _, class_indices, is_test = method.projection
        colors = np.array([_get_color(index) for index in class_indices])
        axes.scatter(*points[~is_test].T, s=9, c=colors[~is_test], alpha=0.45, linewidths=0)
        axes.scatter(*points[is_test].T, s=12, c=colors[is_test], marker="x", linewidths=0.8)
        axes.set(title=format_plot_label(name), xticks=[], yticks=[])
        axes.spines[:].set_color("lightgrey")
        axes.set_aspect("equal", adjustable="datalim")
    legend_entries: list[tuple[str, ColorType, str]] = [
        ("training", "grey", "o"),
        ("held out", "grey", "x"),
    ]
    if len(classes) <= MAX_LEGEND_CLASSES:
        legend_entries += [
            (format_plot_label(label), _get_color(index), "s")
            for index, label in enumerate(convert_to_strings(classes))
        ]
    handles = [
        Line2D([], [], color=color, marker=marker, linestyle="")
        for _, color, marker in legend_entries
    ]
    figure.legend(
        handles,
        [entry[0] for entry in legend_entries],
        loc="outside right upper",
        frameon=False,
        ncols=1 + len(legend_entries) // 14,
    )
    return figure


def plot_violation_rates(rates_by_method: Mapping[str, Mapping[str, float | None]]) -> Figure:
    """Plot each method's "train" and "test" rate. A rate of None gets no bar."""
    figure, axes = plt.subplots(
        figsize=(6.5, 1.2 + 0.36 * len(rates_by_method)), layout="constrained"
    )
    for offset, split, label in ((-0.2, "train", "training"), (0.2, "test", "held out")):
        rates = [by_split[split] for by_split in rates_by_method.values()]
        bars = axes.barh(
            np.arange(len(rates)) + offset, [rate or 0 for rate in rates], 0.4, label=label
        )
        axes.bar_label(
            bars, ["" if rate is None else f"{rate:.2%}" for rate in rates], padding=3, size=8
        )
    axes.set_yticks(range(len(rates_by_method)), map(format_plot_label, rates_by_method))
    axes.set(
        xlabel="Triples that break the triangle inequality", ylim=(len(rates_by_method) - 0.5, -0.5)
    )
    axes.set_xlim(0, max(0.01, 1.1 * axes.get_xlim()[1] * any(axes.dataLim.intervalx)))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return figure
