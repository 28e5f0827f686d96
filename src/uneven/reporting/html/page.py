"""`report`: gather the page's sections, and write it."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from uneven.core.exceptions import InputError, check_integer
from uneven.core.notices import deduplicate_warnings
from uneven.core.persistence.atomic import check_writable, open_atomic
from uneven.core.registry import TASK_MODELS
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Label, Labels, PathLike, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.domain import describe_domain
from uneven.data.labels import UNLABELLED, is_missing
from uneven.data.series import SeriesLike, SeriesSet
from uneven.evaluation.bootstrap import score_predictions
from uneven.evaluation.cross_validation import cross_validate
from uneven.evaluation.fitted_scores import _start_result, evaluate
from uneven.evaluation.subgroups import Columns, find_subgroups, resolve_columns
from uneven.evaluation.task_resolution import (
    FORECASTING_TASK_NAME,
    IMPUTATION_TASK_NAME,
    attach_labels,
    check_unused_keywords,
    find_unlabelled_task,
)
from uneven.models.baselines import create_model
from uneven.models.capabilities import HasTask
from uneven.preprocessing.fitted_ranges import mark_checked
from uneven.reporting.html.cohort import Cohort, Levels
from uneven.reporting.html.document import Section
from uneven.reporting.html.held_out import (
    HeldOutResults,
    cross_validate_model,
    validate_fitted_model,
)
from uneven.reporting.html.outcomes import collect_outcomes
from uneven.reporting.html.rendering import check_export_directory, export_files, render_page
from uneven.reporting.html.sections.characteristics import build_cohort_section
from uneven.reporting.html.sections.exclusions import build_exclusion_section
from uneven.reporting.html.sections.markers import build_marker_section
from uneven.reporting.html.sections.performance import (
    build_performance_section,
    choose_resample_count,
)
from uneven.reporting.html.sections.sampling_pattern import build_sampling_section
from uneven.reporting.html.sections.subgroups import build_subgroup_section, choose_default_columns
from uneven.reporting.html.sections.thresholds import build_threshold_section
from uneven.reporting.html.sections.trajectories import build_trajectory_section
from uneven.reporting.html.sections.unlabelled import build_unlabelled_section
from uneven.reporting.html.suppression import MIN_CELL_COUNT, SuppressionRule
from uneven.tasks.base import Estimator, EvaluationOptions
from uneven.tasks.inference import choose_default_task
from uneven.tasks.thresholds import ThresholdGoal
lazy from uneven.reporting.html.sections.cases import build_case_map

FINDING_COUNT, MAX_RESAMPLE_COUNT = 5, 1000
_UNLABELLED_TITLES = {
    IMPUTATION_TASK_NAME: "Estimating missing measurements",
    FORECASTING_TASK_NAME: "Forecasting measurements",
}
_FINDING_ORDER = ("cohort", "performance", "thresholds", "markers", "subgroups")
_SPARE_FINDING_ORDER = ("performance", "methods", "exclusions", "sampling")


class Validation(NamedTuple):
    """How the model is scored: by `n_folds` copies, or as it is if that is None."""

    model: Estimator
    n_folds: int | None
    options: EvaluationOptions
    seed: int


@deduplicate_warnings()
def report(
    X: SeriesLike,
    path: PathLike,
    model: Estimator = None,
    *,
    y: Labels | None = None,
    fitted: Estimator = None,
    title: str | None = None,
    by: Columns | None = None,
    threshold: ThresholdGoal | None = None,
    export: PathLike | None = None,
    n_folds: int = 5,
    include_series: bool = False,
    positive: Label | None = None,
    landmark: float | str | None = None,
    times: Sequence[float | str] | None = None,
    random_state: Seed = 0,
) -> None:
    """Write one offline HTML page for a clinical reader: findings, cohort, curves and subgroups.

    Parameters
    ----------
    X : SeriesSet or array-like
        The time series.
    path : str or path
        The file to write.
    model : estimator, default=None
        The model to cross-validate, even if it is fitted; by default the one for the labels' task,
        or without labels `Imputer`.
    y : array-like of shape (n_series,) or (n_series, n_outputs), default=None
        The labels; by default those of `X`.
    fitted : fitted estimator, default=None
        A model to validate on `X` as it is, instead of `model`.
    title : str, default=None
        The page's title. By default it names the label.
    by : str, list of str, mapping or data frame, default=None
        Static features, or a name with a value for each series, whose subgroups are scored. By
        default age and the static features with few values, up to four; [] for none.
    threshold : float or mapping, default=None
        The alert threshold; by default the model's. A goal, such as {"alert_rate": 0.1}, is
        resolved on the held-out predictions.
    export : str or path, default=None
        A directory, created if needed, for each figure as SVG and each table as CSV.
    n_folds : int, default=5
        The number of folds, unless `fitted` is given.
    include_series : bool, default=False
        Add a map on which a click shows a series, with its id, measurements and nearest neighbours,
        and show counts under five. Otherwise the page holds none of these.
    positive : label, default=None
        Of two classes, the one that is scored. By default 1 or True, else the rarer.
    landmark : float or str, default=None
        For survival, the time up to which series are observed. Only those still at risk are scored.
    times : sequence of float or str, default=None
        For survival, the times at which predictions are scored; for forecasts, the horizons.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the folds, the default model, the bootstrap and the map.

    Examples
    --------
    >>> uneven.report(data, "report.html", by=["sex", "site"])
    >>> uneven.report(new, "validation.html", fitted=model, export="figures")
    """
    check_writable(path)
    check_integer("n_folds", n_folds, least=2)
    if export is not None:
        check_export_directory(export)
    if fitted is not None and model is not None:
        raise InputError("`model=` and `fitted=` are both given; expected one of them.")
    data, seed = _prepare_series(X, y), resolve_seed(random_state)
    label_name = _find_label_name(data, y)
    if fitted is not None:
        check_is_fitted(model := fitted)
    elif model is None:
        name = IMPUTATION_TASK_NAME if data.labels is None else choose_default_task(data, "model")
        model = create_model(TASK_MODELS[name]).set_params(random_state=seed)
    options = EvaluationOptions(positive, landmark, times, threshold)
    validation = Validation(model, n_folds if fitted is None else None, options, seed)
    rule = SuppressionRule(1 if include_series else MIN_CELL_COUNT)
    has_labels = data.labels is not None if fitted is None else isinstance(model, HasTask)
    if task_name := find_unlabelled_task(model, has_labels):
        check_unused_keywords(task_name, by=by)
        rows, cohort = np.arange(len(data)), Cohort.from_predictions(data, None, "", rule)
        sections = _build_unlabelled_sections(validation, cohort)
        default_title = _UNLABELLED_TITLES[task_name]
    else:
        columns = choose_default_columns(data) if by is None else resolve_columns(data, by, "by")
        find_subgroups(data, columns)  # Too many levels are refused before any fit.
        results = _predict_held_out(validation, data := attach_labels(data, None))
        rows = results.rows
        cohort = Cohort.from_predictions(data[rows], results.scored, label_name, rule)
        columns = {name: values[rows] for name, values in columns.items()}
        sections = _build_labelled_sections(validation, data, cohort, results, columns)
        default_title = f"Predicting {label_name.replace('_', ' ') or 'the outcome'}"
    sections += [build_sampling_section(cohort), _build_method_section(validation, cohort)]
    cases, map_sections = None, []
    if include_series:
        codes = np.full(len(data), UNLABELLED)
        codes[rows] = cohort.outcome_groups.codes if not task_name else UNLABELLED
        groups = Levels(cohort.outcome_groups.names * (not task_name), codes)
        cases, figure = build_case_map(mark_checked(data), groups, seed)
        map_sections.append(Section("records", "", figures=[figure]))
    page = render_page(
        title=default_title if title is None else title,
        subtitle=_describe_validation(validation),
        findings=_select_findings(sections),
        sections=[section for section in sections if not section.is_empty],
        min_count=rule.min_count,
        cases=cases,
    )
    with open_atomic(path) as file:
        file.write(page)
    if export is not None:
        export_files(sections + map_sections, export)


def _prepare_series(X: SeriesLike, y: Labels | None) -> SeriesSet:
    data = convert_to_series_set(X)
    if data.domain != "time":
        raise InputError(f"X holds {describe_domain(data.domain)}; a report needs time series.")
    if not len(data.values):
        raise InputError("X has no observations; expected at least one.")
    data = data if y is None else attach_labels(data, y)
    is_unlabelled = data.labels is not None and np.all(is_missing(data.labels))
    return replace(data, labels=None) if is_unlabelled else data


def _find_label_name(data: SeriesSet, y: Labels | None) -> str:
    """Return the name of a single label column, or an empty string."""
    if y is None or y is data.labels:
        name = data.roles.get("dynamic_label") or data.roles.get("label")
    else:
        name = getattr(y, "name", None)
    return name if isinstance(name, str) else ""


def _predict_held_out(validation: Validation, data: SeriesSet) -> HeldOutResults:
    model, n_folds, options, seed = validation
    if n_folds is None:
        return validate_fitted_model(model, data, options, seed)
    return cross_validate_model(model, data, options, n_folds, seed)


def _build_labelled_sections(
    validation: Validation,
    data: SeriesSet,
    cohort: Cohort,
    results: HeldOutResults,
    columns: dict[str, Array],
) -> list[Section]:
    scored, seed, rule = results.scored, validation.seed, cohort.rule
    outcomes = collect_outcomes(scored, cohort)
    task = scored.task
    if any(outcome.is_threshold_withheld for outcome in outcomes.shown):
        task = task.replace_threshold(None)
    resample_count = choose_resample_count(scored, MAX_RESAMPLE_COUNT)
    scores = score_predictions(task, *scored[1:4], resample_count, seed)
    goal = validation.options.threshold
    if goal is None and validation.n_folds is not None:
        goal = getattr(validation.model, "threshold", None)
    importance, sections = None, [build_performance_section(results, scores, outcomes, cohort)]
    if not (outcomes.is_withheld or rule.is_small(len(cohort.data))):
        importance, subgroups = results.importance, find_subgroups(cohort.data, columns)
        sections = [
            build_marker_section(importance, task.loss),
            *sections,
            build_threshold_section(outcomes.shown, scored, scores, rule, hasattr(goal, "items")),
            build_subgroup_section(subgroups, cohort, scored, outcomes.shown, seed),
        ]
    return [
        build_cohort_section(cohort, scored),
        build_exclusion_section(data, cohort, scored),
        build_trajectory_section(cohort, [] if importance is None else list(importance["channel"])),
        *sections,
    ]


def _build_unlabelled_sections(validation: Validation, cohort: Cohort) -> list[Section]:
    model, n_folds, options, seed = validation
    result = (
        evaluate(model, cohort.data, **options._asdict(), random_state=seed)
        if n_folds is None
        else cross_validate(
            model, cohort.data, n_folds=n_folds, **options._asdict(), random_state=seed
        )
    )
    return [
        build_cohort_section(cohort, None),
        build_exclusion_section(cohort.data, cohort, None),
        build_trajectory_section(cohort, []),
        build_unlabelled_section(result),
    ]


def _describe_validation(validation: Validation) -> str:
    if validation.n_folds is None:
        return "Validation of a fitted model, without refitting"
    return f"Internal validation, in {validation.n_folds} folds"


def _build_method_section(validation: Validation, cohort: Cohort) -> Section:
    model, n_folds, _, seed = validation
    notes = [f"The model is a {type(model).__name__}; uneven {version('uneven')}, seed {seed}."]
    warnings = []
    if n_folds is None:
        finding = "The model was fitted beforehand, and is scored here without any change."
        overlap = _start_result("", model, cohort.data)
        for noun, count in (
            ("records", overlap.get("seen_series")),
            ("groups", overlap.get("seen_groups")),
        ):
            if count:
                warnings.append(
                    f"The model was fitted on {cohort.rule.format_count(count)} of these {noun}, "
                    "so this is not an external validation, and the scores are too optimistic."
                )
        notes.append(finding)
    else:
        finding = "These results come from one source; they may be worse at another site or time."
        notes += [
            f"The records are split into {n_folds} folds, and each is predicted by a copy of the "
            "model that was fitted on the others.",
            finding,
        ]
    return Section("methods", "Methods", notes, warnings=warnings, spare_finding=finding)


def _select_findings(sections: list[Section]) -> list[str]:
    by_name = {section.name: section for section in sections}
    findings = [by_name[name].finding for name in _FINDING_ORDER if name in by_name]
    findings += [by_name[name].spare_finding for name in _SPARE_FINDING_ORDER]
    return list(filter(None, findings))[:FINDING_COUNT]
