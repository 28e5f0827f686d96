"""`compute_attributions`: each prediction's contributions by channel and period."""

import numpy as np
import polars as pl

from uneven.core.exceptions import check_fraction
from uneven.core.notices import deduplicate_warnings
from uneven.core.types import Array, Label
from uneven.data.arrays import convert_to_series_set
from uneven.data.series import SeriesLike, to_polars_column
from uneven.evaluation.explanation.explainer import EMPTY_NAME, Explanation, iter_explanations
from uneven.models.causal.survival import Landmark
from uneven.models.supervised.attribution.cells import PERIOD_COUNT
from uneven.tasks.base import Estimator


@deduplicate_warnings()
def compute_attributions(
    model: Estimator,
    X: SeriesLike,
    *,
    target: Label | None = None,
    landmark: Landmark = None,
    at: Landmark = None,
    merge_below: float = 0.1,
    with_scores: bool = False,
) -> pl.DataFrame:
    """Split each series' prediction among its channels, periods and static features.

    A series' contributions sum to its raw score less the baseline, which is the score of an average
    training series. The raw score is the log odds of a class or label, the prediction of a numeric
    target, or the logarithm of a survival model's risk.

    Parameters
    ----------
    model : Classifier, Regressor, SurvivalModel, DynamicClassifier or DynamicRegressor
        A fitted model.
    X : SeriesSet or array-like
        The series.
    target : label or str, default=None
        The class, label name, target name or cause to explain. By default the positive class; of
        more than two classes, each series' most probable; the first label or target; all causes.
    landmark : float, str or array-like of shape (n_series,), default=None
        For a `SurvivalModel`, as in its `predict`.
    at : float, str or array-like of shape (n_series,), default=None
        For a dynamic model, the time of the prediction. By default each series' last observation.
    merge_below : float, default=0.1
        A channel's consecutive periods share one row if each contributes less than this fraction
        of the series' largest contribution, in magnitude. With 0, no periods are merged.
    with_scores : bool, default=False
        Add the columns target, raw_score and baseline, which are constant within a series.

    Returns
    -------
    polars.DataFrame
        The columns id, channel, start, end and contribution. A channel has rows for those of the
        window's 8 periods in which it was observed, or else one for the whole window. The start
        and end are null for a static feature, and for "(duration)" or "(time)".

    Examples
    --------
    >>> table = uneven.compute_attributions(model, new)
    >>> table.group_by("id", "channel").agg(pl.col("contribution").sum())
    """
    check_fraction("merge_below", merge_below)
    data = convert_to_series_set(X)
    ids, offset, frames = to_polars_column("id", data.ids), 0, []
    for explanation in iter_explanations(model, data, target, landmark, at):
        frames.append(_build_frame(explanation, ids[offset:], merge_below, with_scores))
        offset += len(explanation.terms)
    return pl.concat(frames)


def _list_rows(explanation: Explanation, merge_below: float) -> tuple[Array, ...]:
    """Return the series, term row, first edge, last edge and contribution of each frame row.

    A series without any term gets only the last term row, with an index that is one higher.
    """
    terms, channel_count = explanation.terms, explanation.grid.shape[1]
    is_observed = np.zeros(terms.shape, bool)
    is_observed[:, :channel_count] = explanation.grid.counts > 0
    is_listed = is_observed | (terms != 0)
    is_empty = ~is_listed.any(axis=(1, 2))
    is_listed[:, channel_count:, 0] = ~is_empty[:, None]
    is_listed[:, -1, 0] = True
    series, rows, periods = np.nonzero(is_listed)
    contributions, limits = terms[is_listed], merge_below * np.abs(terms).max(axis=(1, 2))
    is_minor = np.abs(contributions) < limits[series]
    is_merged = is_minor[1:] & is_minor[:-1] & (np.diff(series) == 0) & (np.diff(rows) == 0)
    firsts, lasts = np.flatnonzero(np.r_[True, ~is_merged]), np.flatnonzero(np.r_[~is_merged, True])
    return (
        series[firsts],
        (rows + is_empty[series])[firsts],
        periods[firsts],
        np.where(is_observed[is_listed], periods + 1, PERIOD_COUNT)[lasts],
        np.add.reduceat(contributions, firsts),
    )


def _build_frame(
    explanation: Explanation, ids: pl.Series, merge_below: float, with_scores: bool
) -> pl.DataFrame:
    series, rows, first_edges, last_edges, contributions = _list_rows(explanation, merge_below)
    grid = explanation.grid
    has_period = (rows < grid.shape[1]) & (grid.data.domain == "time")
    columns = {
        "id": ids.gather(series),
        "channel": pl.Series([*explanation.row_names, EMPTY_NAME]).gather(rows),
        "start": np.where(has_period, grid.edges[series, first_edges], np.nan),
        "end": np.where(has_period, grid.edges[series, last_edges], np.nan),
        "contribution": contributions,
    }
    if with_scores:
        columns |= {
            "target": pl.Series(explanation.target_names).gather(series),
            "raw_score": explanation.raw_scores[series],
            "baseline": explanation.baselines[series],
        }
    return pl.DataFrame(columns, nan_to_null=True)
