"""The options and help of the commands that write a page."""

from pathlib import Path
from typing import Annotated

import typer

from uneven.cli.model_config import ModelConfig
from uneven.cli.options import (
    MODEL_HELP,
    ByOption,
    DistanceOption,
    FoldsOption,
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
lazy from uneven.cli.commands import reporting as report_command
lazy from uneven.cli.commands.demo import run_demo


def demo(
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A new directory for the files. Default: a temporary one."
        ),
    ] = None,
) -> None:
    """Run the main job on generated ward records."""
    run_demo(output_directory)


@add_read_options
def report(
    source: SourceArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path(
        "report.html"
    ),
    model: Annotated[str | None, typer.Option(help=MODEL_HELP)] = None,
    fitted: Annotated[
        Path | None, typer.Option(help="Validate this model file, without refitting it.")
    ] = None,
    title: Annotated[str | None, typer.Option(help="Default: from the label's name.")] = None,
    by: ByOption = None,
    threshold: ThresholdOption = None,
    export: Annotated[
        Path | None, typer.Option(help="A directory for each figure as SVG and table as CSV.")
    ] = None,
    include_series: Annotated[
        bool,
        typer.Option(
            "--include-series", help="Add a map of the series, their data, and counts under five."
        ),
    ] = False,
    folds: FoldsOption = 5,
    task: TaskOption = None,
    within: WithinOption = None,
    positive: PositiveClassOption = None,
    landmark: LandmarkOption = None,
    times: TimesOption = None,
    distance: DistanceOption = None,
    settings: SettingsOption = None,
    seed: SeedOption = 0,
    *,
    reading: ReadKeywords,
) -> None:
    """Write one HTML page: findings, cohort, markers, curves, thresholds and subgroups."""
    config = ModelConfig(distance, settings, seed, task, within)
    options = parse_evaluation_options(positive, landmark, times, threshold)
    names = None if by is None else list(filter(None, split_commas(by)))
    page = report_command.PageOptions(output, title, names, export, include_series)
    report_command.run_report(source, reading, config, model, fitted, folds, options, page)


COMMANDS = (
    demo,
    report,
)
