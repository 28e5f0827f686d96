"""The commands `fit`, `predict`, `neighbors`, `embed` and `distances`."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import starmap
from pathlib import Path

import numpy as np
import polars as pl

import uneven
from uneven.cli.destinations import check_model_output, check_table_output
from uneven.cli.model_config import ModelConfig
from uneven.cli.options import ReadKeywords
from uneven.cli.output import write_table, write_table_chunks
from uneven.core.display import escape_control_characters
from uneven.core.exceptions import InputError, check_choice
from uneven.core.notices import emit_warning
from uneven.core.registry import TASK_MODELS, UNLABELLED_TASKS
from uneven.core.types import Array
from uneven.data.labels import convert_to_strings
from uneven.data.series import SeriesSet, to_polars_column
from uneven.evaluation.results import format_target_facts
from uneven.io.exports.specification import list_input_paths
from uneven.io.query_table import is_query_table
from uneven.models.capabilities import (
    HasTask,
    PredictsOverTime,
    SupportsEmbedding,
    SupportsForecasting,
    SupportsImputation,
    SupportsNeighbors,
    SupportsSampling,
)
from uneven.tasks.base import Estimator, EvaluationOptions
from uneven.tasks.thresholds import parse_threshold
lazy from uneven.evaluation.explanation.reasons import build_reason_table
lazy from uneven.models.base import SeriesModel
lazy from uneven.models.neighbors.classifier import NeighborModel

# Each capability, and the option of `uneven fit` that gives it.
_CAPABILITY_HINTS: dict[type, tuple[str, str]] = {
    HasTask: ("classify", "--label"),
    PredictsOverTime: ("predict over time", "--dynamic-label or --within"),
    SupportsNeighbors: ("compare series", "--with-neighbors"),
    SupportsEmbedding: ("give an embedding", "--with-neighbors"),
    SupportsImputation: ("impute", "--model imputer"),
    SupportsForecasting: ("forecast", "--task forecasting"),
    SupportsSampling: ("generate series", "--model pvae"),
}


def load_model(path: Path, capability: type = object) -> Estimator:
    """Load a saved model, which must implement the protocol `capability`."""
    model = uneven.load(path)
    if not isinstance(model, SeriesModel):
        raise InputError(
            f"{path} is a saved {type(model).__name__}, not a model from `uneven fit`."
        )
    if not isinstance(model, capability):
        action, option = _CAPABILITY_HINTS[capability]
        raise InputError(f"The model in {path} cannot {action}. Fit one with {option}.")
    return model


def read_labelled_series(source: Path, reading: ReadKeywords, like: Estimator = None) -> SeriesSet:
    data = uneven.read(source, like=like, **reading)
    if data.labels is None:
        raise InputError(
            f"{source} has no labels. Name their column with --label, or give --label-table."
        )
    return data


def read_series_and_build_models(
    source: Path, reading: ReadKeywords, config: ModelConfig, names: list[str], if_unlabelled: str
) -> tuple[SeriesSet, dict[str, SeriesModel]]:
    """Return the series, and the named models or the default one for their task.

    `if_unlabelled` is the notice, if any, for when missing labels make that task imputation.
    """
    if config.task is not None:
        check_choice("task", config.task, TASK_MODELS)
    models = config.build_models(names) if names else {}
    needs_labels = config.task not in UNLABELLED_TASKS and (
        config.task
        or config.within
        or any(model.__sklearn_tags__().target_tags.required for model in models.values())
    )
    data = read_labelled_series(source, reading) if needs_labels else uneven.read(source, **reading)
    if data.labels is None and if_unlabelled and not (models or config.task):
        emit_warning(
            f"There are no labels, so {if_unlabelled}. To classify, name them with --label."
        )
    data = config.apply_task(data)
    models = models or config.build_models([config.choose_default_model(data)])
    for model in models.values():
        config.check_model(model, data)
    return data, models


def run_fit(
    source: Path,
    reading: ReadKeywords,
    config: ModelConfig,
    name: str | None,
    output: Path,
    with_neighbors: bool,
    positive: str | None,
    threshold: str | None,
) -> None:
    check_model_output(output, *list_input_paths(source, reading))
    goal = None if threshold is None else parse_threshold(threshold)
    data, models = read_series_and_build_models(
        source, reading, config, [name] if name else [], "the model will impute"
    )
    (model,) = models.values()
    if with_neighbors and not isinstance(model, NeighborModel):
        _set_classifier_option(model, "with_neighbors", True)
    if positive is not None:
        _set_classifier_option(model, "positive", positive)
    if goal is not None:
        _set_classifier_option(model, "threshold", goal)
    model.fit(data, data.labels).save(output)
    summary = f"Fitted {type(model).__name__} on {len(data):,} series"
    if isinstance(model, HasTask) and (facts := model.task_.describe_targets()):
        summary = escape_control_characters("; ".join([summary, *format_target_facts(facts)]))
    print(f"{summary}: {output}", file=sys.stderr)


def _set_classifier_option(model: SeriesModel, name: str, value: object) -> None:
    if name not in model.get_params():
        option = name.replace("_", "-")
        raise InputError(f"--{option} applies to Classifier, not to {type(model).__name__}.")
    model.set_params(**{name: value})


def run_predict(
    path: Path,
    source: Path,
    reading: ReadKeywords,
    output: Path | None,
    options: EvaluationOptions,
    reason_count: int | None,
    target: str | None,
) -> None:
    def build_table(model: Estimator, data: SeriesSet) -> pl.DataFrame:
        table = build_prediction_table(model, data, options)
        if reason_count is None:
            return table
        return table.hstack(build_reason_table(model, data, reason_count, target, options.landmark))

    apply_saved_model(build_table, HasTask, path, source, reading, output)


def run_predict_over_time(
    path: Path,
    source: Path,
    reading: ReadKeywords,
    output: Path | None,
    at: str | None,
    every: str | None,
) -> None:
    def build_table(model: Estimator, data: SeriesSet) -> pl.DataFrame:
        table: pl.DataFrame = model.predict_over_time(data, at, every)
        return table

    if at is not None and is_query_table(at):  # Its ids must all be in one batch.
        check_table_output(output, path, Path(at), *list_input_paths(source, reading))
        model = load_model(path, PredictsOverTime)
        write_table(build_table(model, uneven.read(source, like=model, **reading)), output)
    else:
        apply_saved_model(build_table, PredictsOverTime, path, source, reading, output)


def run_neighbors(
    path: Path,
    source: Path,
    reading: ReadKeywords,
    output: Path | None,
    count: int,
    exclude_own_group: bool,
) -> None:
    build_table = partial(build_neighbor_table, count=count, exclude_own_group=exclude_own_group)
    apply_saved_model(build_table, SupportsNeighbors, path, source, reading, output)


def run_embed(path: Path, source: Path, reading: ReadKeywords, output: Path | None) -> None:
    apply_saved_model(build_embedding_table, SupportsEmbedding, path, source, reading, output)


def apply_saved_model(
    build_table: Callable[[Estimator, SeriesSet], pl.DataFrame],
    capability: type,
    path: Path,
    source: Path,
    reading: ReadKeywords,
    output: Path | None,
) -> None:
    check_table_output(output, path, *list_input_paths(source, reading))
    model = load_model(path, capability)
    batches = uneven.read_batches(source, like=model, **reading)
    write_table_chunks((build_table(model, batch) for batch in batches), output)


def build_prediction_table(
    model: Estimator, data: SeriesSet, options: EvaluationOptions
) -> pl.DataFrame:
    task = model.task_.configure_prediction(options)
    warnings = pl.Series("warning", model.describe_shifts(data).tolist(), pl.String)
    if hasattr(model, "_build_frame"):  # A dynamic model answers for each series' last time.
        frame: pl.DataFrame = model._build_frame(*model._get_last_points(data))
        return frame.with_columns(warnings)
    columns = {"id": data.ids, **task.to_columns(task.collect_predictions(model, data))}
    return pl.DataFrame([*starmap(to_polars_column, columns.items()), warnings])


def build_neighbor_table(
    model: NeighborModel, data: SeriesSet, count: int, exclude_own_group: bool
) -> pl.DataFrame:
    distances, indices = model.kneighbors(data, count, exclude_own_group=exclude_own_group)
    labels = to_polars_column(
        "label", model.classes_[model.training_class_indices_[indices.ravel()]]
    )
    return _build_ranking_table(data, distances, model.ids_[indices]).with_columns(labels)


def build_embedding_table(model: SupportsEmbedding, data: SeriesSet) -> pl.DataFrame:
    vectors = model.transform(data)
    return _build_matrix_table(data, vectors, model.get_feature_names_out().tolist())


def _build_matrix_table(data: SeriesSet, matrix: Array, names: list[str]) -> pl.DataFrame:
    if len({"id", *names}) <= len(names):
        raise InputError(
            "The column ids repeat or include 'id', so they cannot head a matrix. Use -k."
        )
    return pl.DataFrame(matrix, schema=names, orient="row").insert_column(
        0, to_polars_column("id", data.ids)
    )


def _build_ranking_table(data: SeriesSet, distances: Array, neighbors: Array) -> pl.DataFrame:
    count = distances.shape[1]
    return pl.DataFrame(
        {
            "id": to_polars_column("id", np.repeat(data.ids, count)),
            "rank": np.tile(np.arange(1, count + 1), len(data)),
            "neighbor": to_polars_column("neighbor", neighbors.ravel()),
            "distance": distances.ravel(),
        }
    )


def run_distances(
    source: Path,
    other: Path | None,
    reading: ReadKeywords,
    config: ModelConfig,
    fitted: Path | None,
    count: int | None,
    skip_empty: bool,
    output: Path | None,
) -> None:
    check_table_output(output, other, fitted, *list_input_paths(source, reading))
    if fitted is None:
        model, distance = None, config.build_distance()
    else:
        config.check_no_fit_options()
        model = load_model(fitted, SupportsNeighbors)
        distance = model.distance_

    def read_series(path: Path, like: SeriesModel | SeriesSet | None) -> SeriesSet:
        data = uneven.read(path, like=like, **reading)
        return data[data.counts > 0] if skip_empty else data

    references = read_series(other or source, model)
    queries = references if other is None else read_series(source, model or references)
    if count is None:
        matrix = uneven.pairwise(queries, references, distance=distance)
        write_table(
            _build_matrix_table(queries, matrix, convert_to_strings(references.ids).tolist()),
            output,
        )
    else:
        index = uneven.Index(distance).append_series(references)
        nearest, indices = index.search_indices(None if other is None else queries, count)
        write_table(_build_ranking_table(queries, nearest, references.ids[indices]), output)
