"""The task of predicting when an event occurs, under censoring and with competing causes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array, Labels
from uneven.data.labels import UNLABELLED, convert_to_strings
from uneven.data.outcome_times import (
    compute_observed_bounds,
    parse_landmarks,
    parse_prediction_times,
    round_time,
    validate_survival_labels,
)
from uneven.data.series import SeriesSet
from uneven.data.time_units import get_conversion_factor, parse_duration
from uneven.tasks.base import Estimator, EvaluationOptions, Targets, WithoutAlerts
from uneven.tasks.charts import Chart, Curve
from uneven.tasks.losses import Loss
from uneven.tasks.timed.survival_metrics import (
    average_aucs,
    compute_censoring_weights,
    compute_concordance,
    compute_timed_scores,
    estimate_incidence,
    estimate_survival,
    integrate_brier_scores,
)

MAX_CAUSES = 20
DEFAULT_TIME_COUNT = 8
MIN_FOLLOWED_FRACTION = 0.2  # of the scored series, beyond the last default time
MIN_SERIES_PER_RISK_GROUP = 10
RISK_GROUP_NAMES = {
    1: ("All",),
    2: ("Low risk", "High risk"),
    3: ("Low risk", "Medium risk", "High risk"),
}
RISK_GROUP_COLORS = {"All": 0, "Low risk": 0, "High risk": 1, "Medium risk": 2}
CALIBRATION_GROUP_COUNT = 5


@dataclass(frozen=True)
class SurvivalTask(WithoutAlerts):
    """A row of targets is (duration, cause), where the cause counts from 1 and 0 is censored.

    A row of predictions is the landmark, the risk, and each cause's incidence at each of `times`.
    """

    causes: Array
    time_unit: str | None
    horizon: float | None  # with which the series were read; it is then the only landmark
    default_landmark: float
    risk_period: float  # the median time from the default landmark to an event
    landmark: float | str | None = None  # None is each series' last observation.
    times: tuple[float | str, ...] = ()
    scores_each_time: bool = False
    name: ClassVar[str] = "survival"
    loss: ClassVar[Loss] = "poisson"

    @classmethod
    def fit(cls, y: Labels | None, data: SeriesSet) -> Self:
        durations, events, has_event = validate_survival_labels(y, data)
        causes = np.unique(np.array(events[has_event].tolist()))
        if not 1 <= len(causes) <= MAX_CAUSES:
            raise InputError(
                f"y has {len(causes):,} distinct events other than censoring; expected 1 to "
                f"{MAX_CAUSES} causes. Its first field is the event, and its second the duration."
            )
        horizon = parse_duration(data.time_unit, data.roles.get("horizon", "inf"), "horizon")
        horizon = max(horizon, 0.0)
        landmark = horizon if horizon < np.inf else _choose_landmark(data, durations[has_event])
        periods = durations[has_event & (durations > landmark)] - landmark
        risk_period = round_time(np.median(periods)) if len(periods) else 1.0
        return cls(
            causes, data.time_unit, landmark if horizon < np.inf else None, landmark, risk_period
        )

    def encode_targets(self, y: Labels | None, data: SeriesSet) -> Targets:
        """A series has weight 0 unless it is observed and at risk at the landmark, or at any."""
        durations, events, has_event = validate_survival_labels(y, data)
        codes = np.zeros(len(data))
        codes[has_event] = self._encode_causes(events[has_event])
        entries = compute_observed_bounds(data)[0].clip(min=0)
        fixed = self.horizon if self.landmark is None else self.landmark
        landmarks = entries if fixed is None else parse_landmarks(fixed, data)
        is_at_risk = (entries <= landmarks) & (landmarks < durations)
        values = np.column_stack([np.nan_to_num(durations), codes])
        return Targets(values, np.column_stack([is_at_risk, is_at_risk]))

    def get_strata(self, targets: Targets) -> Array:
        """Return each series' cause, crossed with whether its duration is above the median."""
        durations, codes = targets.values.T
        strata = np.full(len(codes), UNLABELLED)
        for code in np.unique(codes[targets.is_labelled]):
            rows = targets.is_labelled & (codes == code)
            strata[rows] = 2 * code + (durations[rows] > np.median(durations[rows]))
        return strata

    def compute_baseline(self, targets: Targets) -> Array:
        durations, codes = targets.values.T
        incidences = [
            estimate_incidence(durations, codes > 0, codes == code, np.array(self.times))
            for code in range(1, len(self.causes) + 1)
        ]
        return np.append([self.landmark, 0], np.transpose(incidences))

    def collect_predictions(self, model: Estimator, data: SeriesSet) -> Array:
        if not hasattr(model, "_predict_outcomes"):
            raise InputError(
                f"The labels are events with durations, which {type(model).__name__} does not "
                "predict. Use SurvivalModel."
            )
        landmarks, risks, fitted = model._predict_outcomes(data, self.times, self.landmark)
        # A fold may lack a rare cause.
        matches = convert_to_strings(model.causes_)[:, None] == convert_to_strings(self.causes)
        return np.column_stack([landmarks, risks, (fitted @ matches).reshape(len(data), -1)])

    def compute_metrics(self, targets: Targets, predictions: Array) -> dict[str, float]:
        (durations, codes), times = targets.values.T, np.array(self.times)
        has_event, risks, incidences = (
            codes > 0,
            predictions[:, 1],
            self._get_incidences(predictions),
        )
        uno_weights = compute_censoring_weights(durations, has_event, durations) ** 2
        metrics = {
            "c_index": compute_concordance(durations, has_event, risks, np.ones(len(risks))),
            "uno_c": compute_concordance(
                durations, has_event, risks, uno_weights * (durations < times[-1])
            ),
        }
        outcomes = [("", has_event, incidences.sum(axis=2))]
        if len(self.causes) > 1:
            for index, cause in enumerate(convert_to_strings(self.causes)):
                outcomes.append((f"/{cause}", codes == index + 1, incidences[..., index]))
        for suffix, is_cause, predicted in outcomes:
            aucs, brier_scores = compute_timed_scores(
                durations, has_event, is_cause, times, predicted
            )
            observed = estimate_incidence(durations, has_event, is_cause, times)
            metrics[f"auc{suffix}"] = average_aucs(aucs, observed)
            metrics[f"integrated_brier{suffix}"] = integrate_brier_scores(brier_scores, times)
            if self.scores_each_time and not suffix:
                for name, scores in (("auc", aucs), ("brier", brier_scores)):
                    metrics |= {
                        f"{name}_at_{t:.10g}": float(s) for t, s in zip(times, scores, strict=True)
                    }
        return metrics | {
            "calibration_error": self._compute_calibration_error(targets, predictions)
        }

    def compute_pooled_metrics(
        self, targets: Targets, predictions: Array
    ) -> dict[str, tuple[float, float]]:
        errors = [
            # The mean absolute error of a Kaplan-Meier estimate that equals the prediction.
            np.sqrt(2 / np.pi * predicted * (1 - predicted) / followed_counts)
            for predicted, _, followed_counts in self._compare_risk_groups(targets, predictions)
        ]
        perfect = float(np.concatenate(errors).mean()) if any(map(len, errors)) else np.nan
        return {
            "calibration_error": (self._compute_calibration_error(targets, predictions), perfect)
        }

    def count_effective_samples(self, targets: Targets, groups: Array) -> dict[str, float]:
        count = len(np.unique(groups[targets.values[:, 1] > 0]))
        return dict.fromkeys(("c_index", "uno_c", "auc"), float(count)) if count else {}

    def build_charts(self, targets: Targets, predictions: Array) -> list[Chart]:
        """Return the predicted and the Kaplan-Meier curves of each risk group, and calibration."""
        if len(predictions) < MIN_SERIES_PER_RISK_GROUP:
            return []
        groups, curves = self._compare_risk_groups(targets, predictions, len(RISK_GROUP_NAMES)), []
        for index, (predicted, observed, _) in enumerate(groups):
            name = RISK_GROUP_NAMES[len(groups)][index]
            color = RISK_GROUP_COLORS[name]
            times = np.r_[self.landmark, self.times[: len(observed)]]
            curves += [
                Curve(f"{name}, predicted", times, np.r_[1, predicted], "dashed", color),
                Curve(f"{name}, Kaplan-Meier", times, np.r_[1, observed], "points", color),
            ]
        time_label = f"Time ({self.time_unit})" if self.time_unit else "Time"
        charts = [Chart("Survival by risk group", time_label, "Survival", curves, y_range=(0, 1))]
        groups = self._compare_risk_groups(targets, predictions)
        if time_count := min(len(group[0]) for group in groups):
            predicted, observed = 1 - np.array(
                [[group[i][time_count - 1] for group in groups] for i in (0, 1)]
            )
            title = f"Calibration at {self.times[time_count - 1]:g} {self.time_unit or ''}".strip()
            curve = Curve("Risk groups", predicted, observed)
            charts.append(Chart(title, "Predicted risk", "Kaplan-Meier risk", [curve], True))
        return charts

    def to_columns(self, predictions: Array) -> dict[str, Array]:
        incidences = self._get_incidences(predictions)
        names = [time if isinstance(time, str) else f"{time:.10g}" for time in self.times]
        columns = {"landmark": predictions[:, 0], "risk": predictions[:, 1]}
        columns |= {
            f"survival_{name}": (1 - incidences[:, index].sum(axis=1)).clip(min=0)
            for index, name in enumerate(names)
        }
        for output, cause in enumerate(
            convert_to_strings(self.causes) if len(self.causes) > 1 else ()
        ):
            columns |= {
                f"incidence_{cause}_{name}": incidences[:, index, output]
                for index, name in enumerate(names)
            }
        return columns

    def configure_evaluation(self, y: Labels, data: SeriesSet, options: EvaluationOptions) -> Self:
        """Fix one landmark and the times, as numbers in the unit of `data`."""
        options.check_applicable(self.name, "landmark", "times")
        landmark = self.default_landmark * get_conversion_factor(self.time_unit, data.time_unit)
        if options.landmark is not None:
            landmark = parse_duration(data.time_unit, options.landmark, "landmark")
        task = replace(self, time_unit=data.time_unit, landmark=landmark)
        targets = task.encode_targets(y, data)
        durations, codes = targets.values[targets.is_labelled].T
        if not len(durations):
            raise InputError(
                f"No series is observed and at risk at `landmark=` {landmark:g}; expected a "
                "landmark after the first observations and before the last durations."
            )
        if not codes.any():
            emit_warning("No scored series has an event. If some should, check `censored=`.")
        if options.times is None:
            return replace(task, times=_choose_times(landmark, durations, codes > 0))
        times = np.unique(
            parse_prediction_times(options.times, np.array([landmark]), data.time_unit)
        )
        is_defined = (landmark < times) & (times < durations.max())
        message = (
            f"Scores are defined after the landmark, {landmark:g}, and before the last follow-up, "
            f"{durations.max():g}, but `times=` has {format_items(times[~is_defined])}."
        )
        if not is_defined.any():
            raise InputError(message)
        if not is_defined.all():
            emit_warning(f"{message} They are not scored.")
        return replace(task, times=tuple(times[is_defined].tolist()), scores_each_time=True)

    def configure_prediction(self, options: EvaluationOptions) -> Self:
        options.check_applicable(self.name, "landmark", "times")
        times: Sequence[float | str] = options.times or [
            f"+{factor * self.risk_period:g}{self.time_unit or ''}" for factor in (0.5, 1, 2)
        ]
        return replace(self, landmark=options.landmark, times=tuple(dict.fromkeys(times)))

    def describe_targets(self) -> dict[str, object]:
        facts: dict[str, object] = (
            {"landmark": self.landmark, "times": list(self.times)}
            if self.times
            else {"causes": self.causes.tolist()}
        )
        return facts | ({"time_unit": self.time_unit} if self.time_unit else {})

    def _encode_causes(self, events: Array) -> Array:
        """Return each event's cause, counted from 1; 0, a censoring, if it was not fitted."""
        names, indices = np.unique(convert_to_strings(events), return_inverse=True)
        matches = names[:, None] == convert_to_strings(self.causes)
        if matches.size == 1:  # One event may be coded as True, 1 or 2.
            return np.ones(len(events))
        if len(names) and not matches.any():
            raise InputError(
                f"y has the events {format_items(names)}; expected the model's causes, "
                f"{format_items(self.causes)}."
            )
        if len(unknown := names[~matches.any(axis=1)]):
            emit_warning(
                f"The events {format_items(unknown)} were not in training, and count as censored."
            )
        codes: Array = (matches @ np.arange(1, len(self.causes) + 1))[indices]
        return codes

    def _get_incidences(self, predictions: Array) -> Array:
        return predictions[:, 2:].reshape(len(predictions), len(self.times), len(self.causes))

    def _compare_risk_groups(
        self, targets: Targets, predictions: Array, max_count: int = CALIBRATION_GROUP_COUNT
    ) -> list[tuple[Array, Array, Array]]:
        """Return each group's mean predicted survival, Kaplan-Meier estimate and effective size.

        They cover the times at which the estimate is defined.
        """
        survival, groups = 1 - self._get_incidences(predictions).sum(axis=2), []
        count = int(np.clip(len(survival) // MIN_SERIES_PER_RISK_GROUP, 1, max_count))
        risks = -survival.mean(axis=1)
        # Equal risks share a group, so that the order of the series does not matter.
        bins = np.sort(risks).searchsorted(risks) * count // len(risks)
        for index in np.unique(bins):
            durations, codes = targets.values[bins == index].T
            observed = estimate_survival(durations, codes > 0, times := np.array(self.times))
            is_defined = (times < durations.max()) | (observed == 0)
            sizes = (
                len(durations)
                / compute_censoring_weights(durations, codes > 0, times).clip(min=1) ** 0.5
            )
            predicted = survival[bins == index].mean(axis=0).clip(0, 1)
            groups.append((predicted[is_defined], observed[is_defined], sizes[is_defined]))
        return groups

    def _compute_calibration_error(self, targets: Targets, predictions: Array) -> float:
        groups = self._compare_risk_groups(targets, predictions)
        errors = np.concatenate([predicted - observed for predicted, observed, _ in groups])
        return float(np.abs(errors).mean()) if len(errors) else np.nan


def _choose_landmark(data: SeriesSet, event_times: Array) -> float:
    """Return the lower quartile of the events' times, or the last observation's if earlier."""
    first_times, last_times = compute_observed_bounds(data)
    if not np.isfinite(first_times).any():
        return 0.0
    entry = max(np.quantile(first_times[np.isfinite(first_times)], 0.25, method="higher"), 0)
    landmark = np.clip(np.quantile(event_times, 0.25), entry, max(np.nanmax(last_times), entry))
    # Rounding must not pass the events, as it would with calendar years as times.
    return round_time(landmark, float(np.median(event_times) - landmark) / 10, is_upward=True)


def _choose_times(landmark: float, durations: Array, has_event: Array) -> tuple[float, ...]:
    """Return evenly spaced times, until few series are followed or no event is left."""
    end = np.quantile(durations, 1 - MIN_FOLLOWED_FRACTION)
    end = min(end, durations[has_event].max() if has_event.any() else end)
    step = (end - landmark) / DEFAULT_TIME_COUNT
    step = round_time(step, step / 2)
    times = landmark + step * np.arange(1, int((end - landmark) / step + 1e-9) + 1)
    return tuple(float(f"{time:.15g}") for time in times[times < durations.max()])
