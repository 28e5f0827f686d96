"""The options and help of the commands that score models."""

from pathlib import Path
from typing import Annotated

import typer

from uneven.cli.model_config import ModelConfig
from uneven.cli.options import (
    MODEL_HELP,
    ByOption,
    DistanceOption,
    FoldsOption,
    JsonOption,
    LandmarkOption,
    PositiveClassOption,
    ReadKeywords,
    SeedOption,
    SettingsOption,
    SourceArgument,
    TaskOption,
    ThresholdOption,
    TimesOption,
    WithinOption,
    add_read_options,
    parse_evaluation_options,
    split_commas,
)
lazy from uneven.cli.commands import scoring
lazy from uneven.evaluation.cross_validation import ValidationSettings


@add_read_options
def evaluate(
    source: SourceArgument,
    model: Annotated[
        list[str] | None, typer.Option(help=f"{MODEL_HELP} Repeatable; 'baselines' is those ten.")
    ] = None,
    fitted: Annotated[
        list[Path] | None,
        typer.Option(help="Score this model file instead. Repeat it to compare with the first."),
    ] = None,
    folds: FoldsOption = 5,
    hold_out: Annotated[
        str | None,
        typer.Option(help="Test each value of this column in turn; or latest, or latest:COLUMN."),
    ] = None,
    by: ByOption = None,
    threshold: ThresholdOption = None,
    paper: Annotated[
        bool, typer.Option("--paper", help="Give k-NN accuracy for each k, and broken triangles.")
    ] = False,
    plots: Annotated[
        Path | None, typer.Option(help="A directory for the figures of --paper, which it implies.")
    ] = None,
    distance: DistanceOption = None,
    settings: SettingsOption = None,
    seed: SeedOption = 0,
    task: TaskOption = None,
    within: WithinOption = None,
    positive: PositiveClassOption = None,
    landmark: LandmarkOption = None,
    times: TimesOption = None,
    as_json: JsonOption = False,
    *,
    reading: ReadKeywords,
) -> None:
    """Score models by cross-validation, or a fitted one on new data."""
    config = ModelConfig(distance, settings, seed, task, within)
    options = parse_evaluation_options(positive, landmark, times, threshold)
    columns = split_commas(by) if by else None
    if fitted:
        if hold_out:
            raise typer.BadParameter("--hold-out fits new models. With --fitted, use --by.")
        config.check_no_fit_options(bool(model or paper or plots))
        scoring.score_fitted_models(source, reading, fitted, columns, seed, options, as_json)
    elif paper or plots is not None:
        if task or within or by or hold_out or any(option is not None for option in options):
            raise typer.BadParameter(
                "--paper gives accuracy only. Leave out --positive, --task, --landmark, --times, "
                "--threshold, --by and --hold-out."
            )
        candidates = config.build_models(model or ["metric"])
        scoring.run_comparison(source, reading, candidates, folds, seed, plots, as_json)
    else:
        validation = ValidationSettings(folds, seed, columns, hold_out)
        scoring.run_cross_validation(source, reading, config, model, validation, options, as_json)


COMMANDS = (evaluate,)
