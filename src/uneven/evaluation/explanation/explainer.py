"""The attributions of a default model's predictions, as arrays, in chunks of series."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from uneven.core.exceptions import InputError
from uneven.core.progress import track_progress
from uneven.core.types import Array, Label
from uneven.data.outcome_times import (
    TIME_TOLERANCE,
    compute_observed_bounds,
    parse_times,
    remove_later_steps,
)
from uneven.data.series import SeriesSet
from uneven.data.time_units import get_conversion_factor
from uneven.evaluation.explanation.raw_scores import (
    ExplainedTarget,
    build_score_function,
    compute_path_slopes,
)
from uneven.models.causal.attribution import CausalDecomposition, build_causal_grid
from uneven.models.causal.dynamic import DynamicModel
from uneven.models.causal.survival import Landmark, SurvivalModel
from uneven.models.supervised.attribution.cells import PERIOD_COUNT, CellGrid, match_totals
from uneven.models.supervised.attribution.series import (
    DecomposableEnsemble,
    build_cell_grid,
    create_decomposition,
    split_attribution_chunks,
)
from uneven.tasks.base import Estimator
from uneven.tasks.losses import compute_constant_scores

DURATION_NAME, TIME_NAME, EMPTY_NAME = "(duration)", "(time)", "(no observations)"


class Explanation(NamedTuple):
    """Its terms have a row for each channel, then each static feature, and last the time."""

    grid: CellGrid  # The values and times are in the units of the input.
    row_names: tuple[str, ...]
    terms: Array  # (series, rows, periods); only in observed cells, or else the first period
    raw_scores: Array
    baselines: Array
    target_names: Array
    scale_name: str


class _Inputs(NamedTuple):
    """What the learners read, in the model's channels and time unit."""

    data: SeriesSet
    is_scored: Array  # False where the model falls back on its prior
    times: Array | None = None  # at which causal features are computed
    landmarks: Array | None = None

    def select_rows(self, rows: slice) -> _Inputs:
        times, landmarks = (None if own is None else own[rows] for own in self[2:])
        return _Inputs(self.data[rows], self.is_scored[rows], times, landmarks)


def check_explainable(model: Estimator) -> None:
    if not isinstance(model, DecomposableEnsemble | DynamicModel | SurvivalModel):
        raise InputError(
            f"`model=` is of type {type(model).__name__}; attributions require a Classifier, "
            "Regressor, SurvivalModel, DynamicClassifier or DynamicRegressor."
        )
    check_is_fitted(model)


def iter_explanations(
    model: Estimator,
    raw: SeriesSet,
    target: Label | None = None,
    landmark: Landmark = None,
    at: Landmark = None,
) -> Iterator[Explanation]:
    """Yield the explanations of consecutive chunks of `raw`; at least one."""
    check_explainable(model)
    if not len(raw):
        raise InputError("X has no series; expected at least one.")
    explained = ExplainedTarget.from_model(model, target)
    inputs = _prepare_inputs(model, raw, landmark, at)
    with track_progress("Explaining", len(raw)) as advance:
        for chunk in split_attribution_chunks(inputs.data):
            explanation = _explain_chunk(model, inputs.select_rows(chunk), explained)
            yield explanation._replace(grid=_convert_time_unit(explanation.grid, raw.time_unit))
            advance(chunk.stop - chunk.start)


def _prepare_inputs(model: Estimator, raw: SeriesSet, landmark: Landmark, at: Landmark) -> _Inputs:
    keywords = {"landmark": (landmark, SurvivalModel), "at": (at, DynamicModel)}
    for name, (value, model_class) in keywords.items():
        if value is not None and not isinstance(model, model_class):
            raise InputError(f"`{name}=` does not apply to {type(model).__name__}. Remove it.")
    if isinstance(model, DecomposableEnsemble):
        if_empty = "gets the training prior as its prediction"
        data = model._validate_input(model._check_shifts(raw), if_empty)
        return _Inputs(data, data.counts > 0)
    factor = get_conversion_factor(raw.time_unit, model.schema_.time_unit)
    if isinstance(model, DynamicModel):
        times = model._get_last_points(raw)[2] if at is None else _parse_point_times(at, raw)
        model.preprocessor_.warn_if_extrapolating(factor * times)
        data = _validate_until(model, raw, times, "is predicted without them")
        return _Inputs(data, np.ones(len(data), bool), factor * times)
    landmarks, horizon = model._predict_outcomes(raw, (), landmark)[0], model.task_.horizon
    ends = landmarks if horizon is None else np.full(len(raw), horizon / factor)
    data, landmarks = _validate_until(model, raw, ends, ""), factor * landmarks
    times = np.fmax(landmarks.clip(max=model.last_landmark_), compute_observed_bounds(data)[1])
    return _Inputs(data, data.counts > 0, times, landmarks)


def _parse_point_times(at: Landmark, data: SeriesSet) -> Array:
    if (times := parse_times(at, data.time_unit, "at")).shape not in ((), (len(data),)):
        raise InputError(
            f"`at=` has the shape {times.shape}; expected one time, or ({len(data)},), one for "
            "each series."
        )
    return np.broadcast_to(times, len(data))


def _validate_until(model: Estimator, raw: SeriesSet, ends: Array, if_empty: str) -> SeriesSet:
    known = remove_later_steps(raw, ends + TIME_TOLERANCE * np.abs(ends))
    data: SeriesSet = model._validate_input(model._check_shifts(known, False), if_empty)
    return data


def _explain_chunk(model: Estimator, inputs: _Inputs, target: ExplainedTarget) -> Explanation:
    data, is_scored, times, landmarks = inputs
    encoder, output_count = model.preprocessor_.static_encoder, len(target.names)
    time_name = DURATION_NAME if times is None else TIME_NAME
    row_names = (*data.channels, *encoder.scalings, *encoder.categories, time_name)
    outputs = np.tile(_compute_fallback_outputs(model), (len(data), 1))
    scores, terms = outputs[:, :output_count], np.zeros((len(data), len(row_names), PERIOD_COUNT))
    baseline_scores = scores.copy()
    if len(rows := np.flatnonzero(is_scored)):
        decomposition = (
            create_decomposition(model, data[rows])
            if times is None
            else CausalDecomposition(model, data[rows], times[rows])
        )
        outputs[rows] = decomposition.predict_outputs()
        baseline_scores[rows] = decomposition.compute_baseline_scores()
    indices = target.choose_indices(scores)
    function = build_score_function(model, outputs, indices, times, landmarks)
    raw_scores, baselines = function(scores), function(baseline_scores)
    if len(rows):
        slopes = compute_path_slopes(function, baseline_scores, scores)[rows]
        # The sums differ by rounding, and where a regression limits a learner's score.
        terms[rows] = match_totals(
            decomposition.decompose_scores(slopes), (raw_scores - baselines)[rows]
        )
    grid = (
        build_cell_grid(data, model.feature_extractor_.interpolator)
        if times is None
        else build_causal_grid(data, times)
    )
    terms[:, : len(data.channels)] = grid.move_to_observed_cells(terms[:, : len(data.channels)])
    names = target.get_names(indices)
    return Explanation(grid, row_names, terms, raw_scores, baselines, names, target.scale_name)


def _compute_fallback_outputs(model: Estimator) -> Array:
    """Return the outputs of a series that is not scored: those of the class prior, or NaN."""
    loss, count = model.task_.loss, len(model.stacking_model_.biases)
    if not hasattr(model, "class_prior_"):
        return np.full(2 * count if loss == "squared" else count, np.nan)
    prior = model.class_prior_[None, model.trained_outputs_]
    return compute_constant_scores(loss, prior, np.ones(prior.shape))


def _convert_time_unit(grid: CellGrid, unit: str | None) -> CellGrid:
    if (factor := get_conversion_factor(grid.data.time_unit, unit)) == 1:
        return grid
    data = replace(grid.data, times=factor * grid.data.times, time_unit=unit)
    return replace(grid, data=data, edges=factor * grid.edges)
