"""Scoring a forecaster from past origins of each series, beside the last value."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import clone

from uneven.core.cluster import map_on_cluster
from uneven.core.exceptions import InputError
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.outcome_times import remove_later_steps
from uneven.data.ragged import get_segment_ids
from uneven.data.series import SeriesSet
from uneven.data.time_units import get_conversion_factor
from uneven.evaluation.results import Score, aggregate_fold_scores
from uneven.models.forecasting.forecaster import Forecaster
from uneven.models.forecasting.pairs import MAX_LAG_FRACTION, MIN_LAG_LIMIT, sample_pairs
from uneven.models.forecasting.result import (
    Horizons,
    choose_default_step,
    count_whole_months,
    parse_horizons,
)
from uneven.tasks.splits import Split, encode_groups, make_outer_splits

BACKTEST_ORIGIN_COUNT = 20_000
DEFAULT_HORIZON_STEPS = np.array([1, 4, 12, 24, 100, 400, 2_000])
MAX_DEFAULT_HORIZON_COUNT = 5
HORIZON_MARGIN = 1.03  # so that a month includes 31 days
_METRICS = ("mae", "rmse", "coverage")


def choose_horizons(data: SeriesSet, times: Horizons | None, max_steps: float = np.inf) -> Array:
    """Return the upper ends of the horizon ranges that are scored, in the unit of `data`."""
    if times is not None:
        return parse_horizons(times, data.time_unit, "times")
    length = np.quantile(data.lengths, 0.75)
    limit = min(length / 2, max(MIN_LAG_LIMIT, MAX_LAG_FRACTION * length), max_steps)
    steps = DEFAULT_HORIZON_STEPS[max(1, limit) >= DEFAULT_HORIZON_STEPS]
    horizons: Array = choose_default_step(data) * steps[:MAX_DEFAULT_HORIZON_COUNT]
    return horizons


class Backtest(NamedTuple):
    """Errors are in units of their channel's fitted scale."""

    horizon_names: list[str]
    # (series, horizons, 6): count, covered count, then two methods' absolute and squared errors
    totals: Array

    @classmethod
    def from_fitted_model(
        cls,
        model: Forecaster,
        raw: SeriesSet,
        horizons: Array,
        seed: int,
        first_origins: Array | None = None,
    ) -> Self:
        """`first_origins` has each series' earliest time to forecast from, in the fitted unit."""
        distribution = model._predict_distribution(raw, "is not scored")
        data, scales = distribution.data, model.preprocessor_.scaler.scales
        is_selected = np.ones(len(data.times), bool)
        if first_origins is not None:
            is_selected = data.times >= first_origins[get_segment_ids(data.step_offsets)]
        edges = HORIZON_MARGIN * horizons * get_conversion_factor(raw.time_unit, data.time_unit)
        pairs, indices = sample_pairs(
            data, is_selected, BACKTEST_ORIGIN_COUNT, np.random.default_rng(seed), edges[-1]
        )
        rows = model.preprocessor_.is_modelled[pairs.channels]
        pairs, targets = pairs.select_pairs(rows), data.values[indices[rows]]
        forecast = distribution.predict_pairs(pairs)
        estimates, lower, upper = distribution.compute_summaries(
            pairs, forecast, ndtri([0.5, 0.05, 0.95])
        )
        last_values = model.scaler_.inverse_transform_values(
            np.nan_to_num(forecast.last_values), pairs.channels, forecast.last_values
        )
        errors = np.abs([estimates, last_values] - targets) / scales[pairs.channels]
        columns = None, (lower <= targets) & (targets <= upper), *errors, *errors**2
        cells = pairs.series * len(edges) + edges[:-1].searchsorted(pairs.compute_horizons(data))
        totals = np.transpose([np.bincount(cells, c, len(data) * len(edges)) for c in columns])
        months = count_whole_months(horizons, raw.time_unit)
        numbers, unit = (horizons, raw.time_unit or "") if months is None else (months, "mo")
        names = [f"{number:.6g}{unit}" for number in numbers]
        return cls(names, totals.reshape(len(data), len(edges), -1))

    def compute_scores(self, rows: Array | slice = np.s_[:], method: int = 0) -> dict[str, float]:
        """Return the model's scores; or with `method` 1, those of the last value."""
        totals = self.totals[rows].sum(0)
        count, covered, *errors = np.vstack([totals.sum(0), totals]).T
        with np.errstate(invalid="ignore"):
            scores = errors[method] / count, np.sqrt(errors[2 + method] / count), covered / count
        suffixes = ["", *(f"/{name}" for name in self.horizon_names)]
        return {
            metric + suffix: value
            for metric, values in list(zip(_METRICS, scores, strict=True))[: 3 - method]
            for suffix, value in zip(suffixes, values.tolist(), strict=True)
        }


def add_last_value_baseline(scores: dict[str, Score], backtests: list[Backtest]) -> None:
    if not any(backtest.totals.any() for backtest in backtests):
        raise InputError(
            "X has no value that follows an earlier step of its series within the horizons; "
            "expected some to score. Check `times=`."
        )
    baseline = aggregate_fold_scores([backtest.compute_scores(method=1) for backtest in backtests])
    for name, score in scores.items():
        score["baseline"] = baseline.get(name, {}).get("mean")


def cross_validate_forecaster(
    model: Forecaster, data: SeriesSet, n_folds: int, times: Horizons | None, seed: int
) -> dict[str, Score]:
    backtests = list(_iter_backtests(model, data, n_folds, times, seed))
    scores = aggregate_fold_scores([backtest.compute_scores() for backtest in backtests])
    add_last_value_baseline(scores, backtests)
    return scores


def _iter_backtests(
    model: Forecaster, data: SeriesSet, n_folds: int, times: Horizons | None, seed: int
) -> Iterator[Backtest]:
    """Hold out whole groups; or if they are too few, the periods of each series' second half."""
    data = remove_later_steps(data, np.full(len(data), np.inf))
    data = data[data.counts > 0]
    if (group_count := len(np.unique(encode_groups(data)))) >= n_folds:
        horizons = choose_horizons(data, times)

        def score_split(split: Split) -> Backtest:
            fitted = clone(model).fit(data[split[0]])
            return Backtest.from_fitted_model(fitted, data[split[1]], horizons, seed)

        splits = make_outer_splits(data, np.zeros(len(data), int), n_folds, seed)
        return map_on_cluster(score_split, splits)
    if not group_count:
        raise InputError("X has no observations; expected at least one.")
    emit_warning(
        f"{group_count} series or groups are too few for {n_folds} folds, so each fold forecasts "
        "a later period of them all."
    )
    horizons = choose_horizons(data, times, data.lengths.max() / (2 * n_folds))
    last_steps = np.linspace(0.5, 1, n_folds + 1)[:, None] * (data.lengths - 1)
    cuts = data.times[data.step_offsets[:-1] + np.ceil(last_steps).astype(int)]

    def score_period(fold: int) -> Backtest:
        fitted = clone(model).fit(remove_later_steps(data, cuts[fold]))
        known = remove_later_steps(data, cuts[fold + 1])
        return Backtest.from_fitted_model(fitted, known, horizons, seed, cuts[fold])

    return map_on_cluster(score_period, range(n_folds))
