"""A plot of one series' measurements, with the periods that contributed to its prediction."""

import textwrap

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.figure import Figure
from scipy.special import expit

from uneven.core.exceptions import InputError, check_integer
from uneven.core.notices import deduplicate_warnings
from uneven.core.types import Array, Label
from uneven.data.arrays import convert_to_single_series
from uneven.data.domain import describe_domain
from uneven.data.overview import format_number
from uneven.data.series import SeriesLike
from uneven.evaluation.explanation.explainer import Explanation, iter_explanations
from uneven.evaluation.explanation.reasons import describe_row, rank_rows
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.reporting.plots.labels import format_plot_label
from uneven.tasks.base import Estimator

MAX_PANEL_COUNT, MIN_BAR_COUNT = 20, 8
LOWERING_COLOR, RAISING_COLOR = "#5b9bd5", "#ee7a55"


@deduplicate_warnings()
def plot_attributions(
    model: Estimator,
    x: SeriesLike,
    *,
    n_channels: int = 5,
    target: Label | None = None,
    landmark: float | str | None = None,
    at: float | str | None = None,
) -> Figure:
    """Plot a series' leading channels, shaded by each period's contribution, beside its reasons.

    Parameters
    ----------
    model : Classifier, Regressor, SurvivalModel, DynamicClassifier or DynamicRegressor
        A fitted model.
    x : SeriesSet or array-like
        One time series.
    n_channels : int, default=5
        The number of observed channels to draw, at most 20.
    target, landmark, at : default=None
        As in `compute_attributions`.

    Returns
    -------
    figure : matplotlib.figure.Figure

    Examples
    --------
    >>> uneven.plot_attributions(model, new[0]).savefig("reasons.png")
    """
    check_integer("n_channels", n_channels)
    if n_channels > MAX_PANEL_COUNT:
        raise InputError(f"`n_channels=` is {n_channels}; expected at most {MAX_PANEL_COUNT}.")
    series = convert_to_single_series(x)
    if series.domain != "time":
        raise InputError(f"x is {describe_domain(series.domain)}; expected a time series.")
    (explanation,) = iter_explanations(model, series, target, landmark, at)
    terms, observed = explanation.terms[0], np.flatnonzero(explanation.grid.counts[0].any(axis=1))
    if not len(observed):
        raise InputError("x has no observations that the model reads; expected at least one.")
    channels = observed[np.argsort(-np.abs(terms[observed].sum(1)), kind="stable")[:n_channels]]
    figure = plt.figure(figsize=(12, max(4.2, 1.6 + len(channels))), layout="constrained")
    layout = figure.add_gridspec(1, 2, width_ratios=(6, 5))
    left, right = figure.add_subfigure(layout[0]), figure.add_subfigure(layout[1])
    panels = left.subplots(len(channels), sharex=True, squeeze=False)[:, 0]
    colors = ScalarMappable(
        CenteredNorm(0, np.abs(terms[channels]).max() or 1),
        LinearSegmentedColormap.from_list("", [LOWERING_COLOR, "white", RAISING_COLOR]),
    )
    for axes, channel in zip(panels, channels, strict=True):
        _draw_channel(axes, model.preprocessor_, explanation, channel, colors)
    unit = f" ({series.time_unit})" if series.time_unit else ""
    panels[-1].set_xlabel(f"Time{unit}" if series.has_times else "Step")
    panels[0].set_title("Measurements; the dotted line is the training median", fontsize="medium")
    left.align_ylabels(panels)
    left.colorbar(colors, ax=panels, label="Contribution of the period", aspect=35, pad=0.02)
    _draw_reasons(right.subplots(), model.preprocessor_, explanation, n_channels)
    subject = f"Series {format_plot_label(series.ids[0])}: " if series.has_ids else ""
    figure.suptitle(subject + _describe_prediction(explanation))
    return figure


def _draw_channel(
    axes: Axes,
    preprocessor: Preprocessor,
    explanation: Explanation,
    channel: int,
    colors: ScalarMappable,
) -> None:
    grid, name = explanation.grid, explanation.row_names[channel]
    times, values, _ = grid.get_observations(0, channel)
    shades = colors.to_rgba(explanation.terms[0, channel])
    for period in np.flatnonzero(grid.counts[0, channel]):
        axes.axvspan(*grid.edges[0, period : period + 2], color=shades[period], linewidth=0)
    axes.axhline(preprocessor.scaler.centers[channel], color="0.4", linestyle=":", linewidth=1)
    axes.plot(times, values, "k.-", linewidth=0.5 * (name not in grid.data.events), markersize=4)
    axes.margins(x=0.01, y=0.15)
    axes.set_ylabel(_wrap_label(name, 12, 3))


def _draw_reasons(
    axes: Axes, preprocessor: Preprocessor, explanation: Explanation, min_count: int
) -> None:
    totals: Array = explanation.terms[0].sum(axis=1)
    rows, other_rows = np.split(rank_rows(totals), [max(min_count, MIN_BAR_COUNT)])
    labels = [_wrap_label(describe_row(preprocessor, explanation, 0, row), 38, 2) for row in rows]
    widths = totals[rows]
    if len(other_rows):
        labels.append(f"{len(other_rows):,} more, summed")
        widths = np.append(widths, totals[other_rows].sum())
    colors = np.where(widths > 0, RAISING_COLOR, LOWERING_COLOR).tolist()
    axes.barh(np.arange(len(widths)), widths, 0.6, color=colors)
    axes.set_yticks(np.arange(len(widths)), labels, fontsize="small")
    axes.axvline(0, color="k", linewidth=0.8)
    axes.invert_yaxis()
    axes.locator_params(axis="x", nbins=5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(f"Contribution to the {explanation.scale_name}")


def _wrap_label(text: str, width: int, line_count: int) -> str:
    lines = textwrap.wrap(text, width, max_lines=line_count, placeholder="…")
    return "\n".join(format_plot_label(line, width) for line in lines)


def _describe_prediction(explanation: Explanation) -> str:
    scores = np.array([explanation.raw_scores[0], explanation.baselines[0]])
    match explanation.scale_name:
        case "log odds":
            quantity, texts = "probability", [f"{value:.1%}" for value in expit(scores)]
        case "log risk":
            quantity, texts = "risk score", [f"{value:.3g}" for value in np.exp(scores)]
        case _:
            quantity, texts = "prediction", [format_number(value) for value in scores]
    name = format_plot_label(explanation.target_names[0])
    return f"{quantity} of “{name}” is {texts[0]}, against a baseline of {texts[1]}"
