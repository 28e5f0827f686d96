"""The command `evaluate`."""

import json
from pathlib import Path

import uneven
from uneven.cli.commands.columns import read_series_columns
from uneven.cli.commands.models import (
    load_model,
    read_labelled_series,
    read_series_and_build_models,
)
from uneven.cli.display import print_scores
from uneven.cli.model_config import ModelConfig
from uneven.cli.options import ReadKeywords
from uneven.core.exceptions import InputError
from uneven.core.notices import deduplicate_warnings
from uneven.core.persistence.atomic import check_writable, open_atomic
from uneven.core.persistence.layouts import get_layout_name
from uneven.evaluation.bootstrap import compare_predictions
from uneven.evaluation.cross_validation import ValidationSettings, cross_validate_models
from uneven.evaluation.fitted_scores import RESAMPLE_COUNT, score_fitted_model
from uneven.evaluation.held_out import LATEST
from uneven.evaluation.results import Result
from uneven.models.base import SeriesModel
from uneven.models.capabilities import HasTask
from uneven.tasks.base import EvaluationOptions

FIGURE_NAMES = ("accuracy", "maps", "violations")


def run_cross_validation(
    source: Path,
    reading: ReadKeywords,
    config: ModelConfig,
    names: list[str] | None,
    settings: ValidationSettings,
    options: EvaluationOptions,
    as_json: bool,
) -> None:
    data, models = read_series_and_build_models(
        source, reading, config, names or [], "imputation is scored"
    )
    if isinstance(by := settings.by, list):
        settings = settings._replace(by=read_series_columns(source, reading, data, by))
    if isinstance(hold_out := settings.hold_out, str) and hold_out != LATEST:
        name = hold_out.removeprefix(f"{LATEST}:")
        (values,) = read_series_columns(source, reading, data, [name], role="group").values()
        settings = settings._replace(hold_out={name if name == hold_out else LATEST: values})
    with deduplicate_warnings():
        results = cross_validate_models(list(models.values()), data, None, options, settings)
    _print_results(dict(zip(models, results, strict=True)), as_json)


def score_fitted_models(
    source: Path,
    reading: ReadKeywords,
    paths: list[Path],
    by: list[str] | None,
    seed: int,
    options: EvaluationOptions,
    as_json: bool,
) -> None:
    """Score each model on `source` as it reads that, and compare the others with the first."""
    results, reference = {}, None
    for path in paths:
        model = load_model(path)
        data = (
            read_labelled_series(source, reading, model)
            if isinstance(model, HasTask)
            else uneven.read(source, like=model, **reading)
        )
        columns = None if by is None else read_series_columns(source, reading, data, by, model)
        with deduplicate_warnings():
            result, scored = score_fitted_model(model, data, options, columns, RESAMPLE_COUNT, seed)
        if scored and reference:
            result["differences"] = compare_predictions(scored, reference, RESAMPLE_COUNT, seed)
        reference = reference or scored
        results[str(path if len(paths) > 1 else get_layout_name(model))] = result
    _print_results(results, as_json)


def _print_results(results: dict[str, Result], as_json: bool) -> None:
    if as_json:
        print(json.dumps(results, indent=2))
    else:
        print_scores(results)


def run_comparison(
    source: Path,
    reading: ReadKeywords,
    models: dict[str, SeriesModel],
    n_folds: int,
    seed: int,
    output_directory: Path | None,
    as_json: bool,
) -> None:
    data, paths = (
        read_labelled_series(source, reading),
        {} if output_directory is None else _prepare_figure_paths(output_directory),
    )
    comparison = uneven.compare(models, data, n_folds=n_folds, random_state=seed)
    print(json.dumps(comparison.to_dict(), indent=2) if as_json else comparison)
    for name, path in paths.items():
        with open_atomic(path) as file:
            getattr(comparison, f"plot_{name}")().savefig(file, format="png", dpi=150)


def _prepare_figure_paths(output_directory: Path) -> dict[str, Path]:
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot create the directory {output_directory}: {error.strerror}."
        ) from error
    paths = {name: output_directory / f"{name}.png" for name in FIGURE_NAMES}
    for path in paths.values():
        check_writable(path)
    return paths
