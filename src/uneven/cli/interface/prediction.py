"""The options and help of the commands that fit and apply a model."""

from pathlib import Path
from typing import Annotated

import typer

from uneven.cli.model_config import ModelConfig
from uneven.cli.options import (
    MODEL_HELP,
    DistanceOption,
    EveryOption,
    LandmarkOption,
    ModelFileArgument,
    OutputOption,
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
)
lazy from uneven.cli.commands import explanation, models

TargetOption = Annotated[
    str | None,
    typer.Option(
        help="The class, label, target or cause to explain. Default: the positive or the most "
        "probable class, the first label or target, or all causes."
    ),
]


@add_read_options
def fit(
    source: SourceArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    model: Annotated[str | None, typer.Option(help=MODEL_HELP)] = None,
    task: TaskOption = None,
    within: WithinOption = None,
    with_neighbors: Annotated[
        bool,
        typer.Option(
            "--with-neighbors",
            help="Also serve `neighbors` and `embed`. The file then holds ids and labels.",
        ),
    ] = False,
    positive: PositiveClassOption = None,
    threshold: ThresholdOption = None,
    distance: DistanceOption = None,
    settings: SettingsOption = None,
    seed: SeedOption = 0,
    *,
    reading: ReadKeywords,
) -> None:
    """Learn a model: by default for the labels' task, or without labels, to impute."""
    config = ModelConfig(distance, settings, seed, task, within)
    models.run_fit(source, reading, config, model, output, with_neighbors, positive, threshold)


@add_read_options
def predict(
    model: ModelFileArgument,
    source: SourceArgument,
    output: OutputOption = None,
    landmark: LandmarkOption = None,
    times: TimesOption = None,
    every: EveryOption = None,
    at: Annotated[
        str | None, typer.Option(help="Comma-separated times, or a table of id and time.")
    ] = None,
    all_times: Annotated[
        bool, typer.Option("--all-times", help="Predict at each series' own times.")
    ] = False,
    reasons: Annotated[
        int | None,
        typer.Option(help="Add this many leading reasons for each series, in words."),
    ] = None,
    target: TargetOption = None,
    *,
    reading: ReadKeywords,
) -> None:
    """Predict for each series: id, the task's columns such as p_<class>..., warning."""
    options = parse_evaluation_options(None, landmark, times)
    if target is not None and reasons is None:
        raise typer.BadParameter("--target selects what --reasons explains; pass --reasons too.")
    if every is None and at is None and not all_times:
        models.run_predict(model, source, reading, output, options, reasons, target)
    elif reasons is not None:
        raise typer.BadParameter(
            "--reasons explains each series' last time, so it excludes --every, --at and "
            "--all-times. For another time, use `uneven explain --at`."
        )
    elif landmark or times or (all_times and (every or at)):
        raise typer.BadParameter(
            "Pass only one of --every, --at, --all-times and --landmark or --times."
        )
    else:
        models.run_predict_over_time(model, source, reading, output, at, every)


@add_read_options
def explain(
    model: ModelFileArgument,
    source: SourceArgument,
    output: OutputOption = None,
    target: TargetOption = None,
    landmark: LandmarkOption = None,
    at: Annotated[
        str | None,
        typer.Option(help="For a dynamic model, the time to explain. Default: each series' last."),
    ] = None,
    importance: Annotated[
        bool,
        typer.Option(
            "--importance",
            help="Instead write each channel's importance on labelled series: channel, "
            "importance, lower, upper.",
        ),
    ] = False,
    seed: SeedOption = 0,
    *,
    reading: ReadKeywords,
) -> None:
    """Explain each prediction: id, channel, start, end, contribution, target, raw_score..."""
    options = parse_evaluation_options(None, landmark, None)
    if not importance:
        explanation.run_attributions(model, source, reading, output, target, options.landmark, at)
    elif target is not None or at is not None:
        raise typer.BadParameter(
            "--importance scores all targets and times, so it excludes --target and --at."
        )
    else:
        explanation.run_importance(model, source, reading, output, options.landmark, seed)


COMMANDS = (
    fit,
    predict,
    explain,
)
