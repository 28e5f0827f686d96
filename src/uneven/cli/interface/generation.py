"""The options and help of the commands that write series."""

from pathlib import Path
from typing import Annotated

import typer

from uneven.cli.model_config import ModelConfig
from uneven.cli.options import (
    EveryOption,
    ModelFileArgument,
    OutputOption,
    ReadKeywords,
    SeedOption,
    SettingsOption,
    add_read_options,
    split_commas,
)
lazy from uneven.cli.commands import generation

FilesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="[MODEL] SOURCE", help="Without a model file, one is fitted on the source."
    ),
]
AtOption = Annotated[
    str | None,
    typer.Option(help="Comma-separated times, or a table of id, time and perhaps channel."),
]
OnlyOption = Annotated[str | None, typer.Option(help="The channels to write. Comma-separated.")]
LevelOption = Annotated[float, typer.Option(help="The probability of each interval.")]
DrawsOption = Annotated[int, typer.Option(help="Add this many columns of joint random samples.")]
FitSeedOption = Annotated[int | None, typer.Option(help="Fixes the fit, without a model file.")]


def _parse_files(
    files: list[Path], settings: list[str] | None, seed: int | None
) -> tuple[Path | ModelConfig, Path]:
    """Return the model file or the settings of a new model, and the source."""
    if len(files) > 2 or files[-1].suffix == ".uneven":
        raise typer.BadParameter(
            f"Got {len(files)} files; expected SOURCE, or MODEL and then SOURCE."
        )
    if len(files) == 1:
        return ModelConfig(None, settings, seed or 0), files[0]
    if settings or seed is not None:
        raise typer.BadParameter("--set and --seed apply to a new fit. Leave out the model file.")
    return files[0], files[1]


@add_read_options
def impute(
    files: FilesArgument,
    output: OutputOption = None,
    at: AtOption = None,
    every: EveryOption = None,
    only: OnlyOption = None,
    level: LevelOption = 0.9,
    draws: DrawsOption = 0,
    settings: SettingsOption = None,
    seed: FitSeedOption = None,
    *,
    reading: ReadKeywords,
) -> None:
    """Fill in series: id, time, channel, value, lower, upper, observed."""
    origin, source = _parse_files(files, settings, seed)
    channels = None if only is None else split_commas(only)
    options = {"every": every, "channels": channels, "level": level}
    generation.run_estimation("impute", origin, source, reading, output, at, draws, **options)


@add_read_options
def forecast(
    files: FilesArgument,
    output: OutputOption = None,
    ahead: Annotated[
        str | None,
        typer.Option(
            help="How far from each series' last observation, as 6h; or several horizons."
        ),
    ] = None,
    every: EveryOption = None,
    at: AtOption = None,
    only: OnlyOption = None,
    level: LevelOption = 0.9,
    draws: DrawsOption = 0,
    settings: SettingsOption = None,
    seed: FitSeedOption = None,
    *,
    reading: ReadKeywords,
) -> None:
    """Forecast series: id, time, channel, value, lower, upper, observed."""
    origin, source = _parse_files(files, settings, seed)
    channels = None if only is None else split_commas(only)
    options = {"ahead": ahead, "every": every, "channels": channels, "level": level}
    generation.run_estimation("forecast", origin, source, reading, output, at, draws, **options)


def sample(
    model: ModelFileArgument,
    count: Annotated[int, typer.Option("--count", "-n", help="How many series.")] = 100,
    output: OutputOption = None,
    at: Annotated[str | None, typer.Option(help="Comma-separated times.")] = None,
    every: EveryOption = None,
    masked: Annotated[bool | None, typer.Option(help="Draw where values are observed too.")] = None,
    noise: Annotated[bool, typer.Option(help="Add measurement noise to the curves.")] = True,
    seed: SeedOption = 0,
) -> None:
    """Generate new series: id, time, channel, value."""
    generation.run_sample(
        model, output, count, at, every=every, noise=noise, masked=masked, random_state=seed
    )


COMMANDS = (impute, forecast, sample)
