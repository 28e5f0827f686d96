"""The task of predicting one or several numbers for each series."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array, Labels
from uneven.data.labels import (
    UNLABELLED,
    check_not_dynamic,
    get_label_kind,
    get_target_names,
    is_missing,
    validate_targets,
)
from uneven.data.series import SeriesSet
from uneven.tasks.base import Estimator, EvaluationOptions, Targets, WithoutAlerts
from uneven.tasks.charts import Chart, Curve
from uneven.tasks.conformal import compute_marginal_interval
from uneven.tasks.losses import Loss, compute_weighted_means

EVALUATION_LEVEL = 0.9  # of the intervals that are scored and written
COLUMN_NAMES = ("prediction", "lower", "upper")
MAX_STRATA, MIN_SERIES_PER_STRATUM = 5, 10
MAX_CHART_BINS, MIN_SERIES_PER_CHART_BIN = 10, 5
MAX_TARGET_MAGNITUDE = 1e150  # Squared errors must not overflow.


@dataclass(frozen=True)
class RegressionTask(WithoutAlerts):
    """Targets are in the data's units, and a model standardizes them with `TargetTransform`.

    A row of predictions holds the prediction, the lower bound and the upper bound of the first
    target, then those of the next. With several targets, a metric's key is "metric/target".
    """

    target_names: tuple[str, ...]
    is_multi_output: bool = False  # whether y had two dimensions
    name: ClassVar[str] = "regression"
    loss: ClassVar[Loss] = "squared"

    @classmethod
    def fit(cls, y: Labels | None, data: SeriesSet) -> Self:
        values = validate_numeric_targets(y, data)
        columns = values.reshape(len(data), -1).T
        names = get_target_names(y, data, len(columns))
        for name, column in zip(names, columns, strict=True):
            if (count := np.isfinite(column).sum()) < 2:
                subject = f"The target {name!r} of y" if len(names) > 1 else "y"
                raise InputError(
                    f"{subject} is known for {count} series; expected more than one sample."
                )
        return cls(names, values.ndim == 2)

    def encode_targets(self, y: Labels | None, data: SeriesSet) -> Targets:
        values = validate_numeric_targets(y, data).reshape(len(data), -1)
        if values.shape[1] != len(self.target_names):
            raise InputError(
                f"y has {values.shape[1]} targets; expected the model's {len(self.target_names)}."
            )
        names = get_target_names(y, data, values.shape[1])
        if names != self.target_names and set(names) == set(self.target_names):
            values = values[:, [names.index(name) for name in self.target_names]]
        return Targets(np.nan_to_num(values), np.isfinite(values))

    def get_strata(self, targets: Targets) -> Array:
        """Return quantile bins of the targets' mean rank. Equal targets share a bin."""
        is_known, is_labelled = targets.weights > 0, targets.is_labelled
        ranks = np.zeros(is_known.shape)
        for output, rows in enumerate(is_known.T):
            ranks[rows, output] = _compute_midranks(targets.values[rows, output])
        mean_ranks = ranks[is_labelled].sum(axis=1) / is_known[is_labelled].sum(axis=1)
        bin_count = int(np.clip(len(mean_ranks) // MIN_SERIES_PER_STRATUM, 2, MAX_STRATA))
        strata = np.full(len(ranks), UNLABELLED)
        strata[is_labelled] = _assign_quantile_bins(mean_ranks, bin_count)
        return strata

    def compute_baseline(self, targets: Targets) -> Array:
        bounds = [
            compute_marginal_interval(values[weights > 0], weights[weights > 0], EVALUATION_LEVEL)
            for values, weights in zip(targets.values.T, targets.weights.T, strict=True)
        ]
        return np.column_stack([compute_weighted_means(*targets), bounds]).ravel()

    def collect_predictions(self, model: Estimator, data: SeriesSet) -> Array:
        """The bounds are NaN if `model` has no `predict_interval`."""
        if hasattr(model, "_predict_with_interval"):  # It extracts the features only once.
            columns: Array = model._predict_with_interval(data, EVALUATION_LEVEL)
            return columns.reshape(len(data), -1)
        columns = np.full((len(data), len(self.target_names), 3), np.nan)
        columns[..., 0] = np.reshape(model.predict(data), (len(data), -1))
        if hasattr(model, "predict_interval"):
            bounds = model.predict_interval(data, EVALUATION_LEVEL)
            columns[..., 1:] = np.reshape(bounds, (len(data), -1, 2))
        return columns.reshape(len(data), -1)

    def compute_metrics(self, targets: Targets, predictions: Array) -> dict[str, float]:
        by_output = [
            _compute_output_metrics(*_select_known_rows(targets, predictions, output))
            for output in range(len(self.target_names))
        ]
        return {
            self._qualify_name(metric, "/", output): scores[metric]
            for metric in by_output[0]
            for output, scores in enumerate(by_output)
        }

    def compute_pooled_metrics(
        self, targets: Targets, predictions: Array
    ) -> dict[str, tuple[float, float]]:
        return {}

    def count_effective_samples(self, targets: Targets, groups: Array) -> dict[str, float]:
        return {
            self._qualify_name("coverage", "/", output): float(len(np.unique(groups[weights > 0])))
            for output, weights in enumerate(targets.weights.T)
        }

    def build_charts(self, targets: Targets, predictions: Array) -> list[Chart]:
        """Return, for each target, its mean and its spread in quantile bins of the prediction."""
        charts = []
        for output, name in enumerate(self.target_names):
            values, _, columns = _select_known_rows(targets, predictions, output)
            if len(values) >= MIN_SERIES_PER_CHART_BIN:
                suffix = f": {name}" if len(self.target_names) > 1 else ""
                curves = [_build_binned_curve(values, columns[:, 0])]
                title = f"Observed against predicted{suffix}"
                charts.append(Chart(title, "Predicted", "Observed", curves, has_diagonal=True))
        return charts

    def to_columns(self, predictions: Array) -> dict[str, Array]:
        return {
            self._qualify_name(name, "_", output): predictions.T[3 * output + offset]
            for offset, name in enumerate(COLUMN_NAMES)
            for output in range(len(self.target_names))
        }

    def configure_evaluation(self, y: Labels, data: SeriesSet, options: EvaluationOptions) -> Self:
        return self.configure_prediction(options)

    def configure_prediction(self, options: EvaluationOptions) -> Self:
        options.check_applicable(self.name)
        return self

    def describe_targets(self) -> dict[str, object]:
        return {}

    def _qualify_name(self, name: str, separator: str, output: int) -> str:
        return name + separator + self.target_names[output] if len(self.target_names) > 1 else name


def validate_numeric_targets(y: object, data: SeriesSet) -> Array:
    """Return `y` as floats of shape (n_series,) or (n_series, n_targets), NaN where unknown."""
    targets = validate_targets(y, data)
    if get_label_kind(targets) == "survival":
        raise InputError(
            f"y has the fields {format_items(targets.dtype.names or ())}; expected numbers. "
            "For censored durations, use SurvivalModel."
        )
    check_not_dynamic(targets)
    if targets.dtype.kind in "mMc" or not targets.size:
        raise InputError(
            f"y has the dtype {targets.dtype} and the shape {targets.shape}; expected real "
            "numbers. Convert times to numbers of one unit."
        )
    items = targets.ravel()
    is_known = ~is_missing(items)
    if items.dtype.kind in "OUST":
        is_known[is_known] = np.strings.strip(items[is_known].astype(str)) != ""
    values = np.full(len(items), np.nan)
    try:
        values[is_known] = items[is_known].astype(float)
    except (TypeError, ValueError) as error:
        invalid_items = dict.fromkeys(str(item) for item in items[is_known] if not _is_number(item))
        raise InputError(
            f"y has the values {format_items(invalid_items, 3)}; expected numbers. For classes, "
            "use Classifier."
        ) from error
    if (is_invalid := np.abs(values) > MAX_TARGET_MAGNITUDE).any():
        raise InputError(
            f"y has the value {values[is_invalid][0]:g}; expected finite numbers within "
            f"±{MAX_TARGET_MAGNITUDE:g}, or NaN for unknown."
        )
    return values.reshape(targets.shape)


def _is_number(item: str | float) -> bool:
    try:
        float(item)
    except TypeError, ValueError:
        return False
    return True


def _compute_midranks(values: Array) -> Array:
    """Return each value's rank as a fraction in (0, 1). Ties share their mean rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Array = ((counts.cumsum() - counts / 2) / max(len(values), 1))[inverse]
    return ranks


def _assign_quantile_bins(values: Array, bin_count: int) -> Array:
    """Return consecutive bin indices from 0; at least two bins, unless `values` are all equal."""
    bins = (_compute_midranks(values) * bin_count).astype(int)
    return np.unique(bins, return_inverse=True)[1]


def _select_known_rows(
    targets: Targets, predictions: Array, output: int
) -> tuple[Array, Array, Array]:
    """Return the values, weights and (prediction, lower, upper) rows where `output` is known."""
    rows = targets.weights[:, output] > 0
    columns = predictions[rows, 3 * output : 3 * output + 3]
    return targets.values[rows, output], targets.weights[rows, output].astype(float), columns


def _compute_output_metrics(values: Array, weights: Array, columns: Array) -> dict[str, float]:
    if not len(values):
        return dict.fromkeys(("rmse", "mae", "r2", "coverage", "interval_width"), np.nan)

    def compute_mean(terms: Array) -> float:
        return float(np.average(terms, weights=weights))

    predicted, lower, upper = columns.T
    squared_error = compute_mean(np.square(predicted - values))
    variance = compute_mean(np.square(values - compute_mean(values)))
    is_covered = (lower <= values) & (values <= upper)
    return {
        "rmse": squared_error**0.5,
        "mae": compute_mean(np.abs(predicted - values)),
        "r2": 1 - squared_error / variance if variance and np.ptp(values) else np.nan,
        "coverage": np.nan if np.isnan(columns[:, 1:]).any() else compute_mean(is_covered),
        # An infinite bound has no width that could be averaged or written as JSON.
        "interval_width": compute_mean(upper - lower) if np.isfinite(columns).all() else np.nan,
    }


def _build_binned_curve(values: Array, predicted: Array) -> Curve:
    """Return the means in bins of `predicted`, with a band of one standard deviation."""
    bin_count = min(MAX_CHART_BINS, len(values) // MIN_SERIES_PER_CHART_BIN)
    bins = np.array_split(np.argsort(predicted, kind="stable"), bin_count)
    x, y, deviations = np.transpose(
        [(predicted[rows].mean(), values[rows].mean(), values[rows].std()) for rows in bins]
    )
    return Curve("Mean ± standard deviation", x, y, band=(y - deviations, y + deviations))
