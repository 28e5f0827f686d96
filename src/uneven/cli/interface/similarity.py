"""The options and help of the commands that compare series."""

from pathlib import Path
from typing import Annotated

import typer

from uneven.cli.model_config import ModelConfig
from uneven.cli.options import (
    DistanceOption,
    ModelFileArgument,
    OutputOption,
    ReadKeywords,
    SeedOption,
    SettingsOption,
    SourceArgument,
    add_read_options,
)
lazy from uneven.cli.commands import models


@add_read_options
def neighbors(
    model: ModelFileArgument,
    source: SourceArgument,
    output: OutputOption = None,
    n_neighbors: Annotated[int, typer.Option("--n-neighbors", "-k", help="For each series.")] = 5,
    exclude_own_group: Annotated[
        bool,
        typer.Option("--exclude-own-group", help="Skip a series' own group, or its own id."),
    ] = False,
    *,
    reading: ReadKeywords,
) -> None:
    """List the most similar training cases: id, rank, neighbor, distance, label."""
    models.run_neighbors(model, source, reading, output, n_neighbors, exclude_own_group)


@add_read_options
def embed(
    model: ModelFileArgument,
    source: SourceArgument,
    output: OutputOption = None,
    *,
    reading: ReadKeywords,
) -> None:
    """Write a vector for each series: id, z0, z1..."""
    models.run_embed(model, source, reading, output)


@add_read_options
def distances(
    source: SourceArgument,
    references: Annotated[Path | None, typer.Argument(help="Default: the source itself.")] = None,
    output: OutputOption = None,
    distance: DistanceOption = None,
    fitted: Annotated[Path | None, typer.Option(help="Use this model's distance.")] = None,
    n_neighbors: Annotated[
        int | None, typer.Option("--n-neighbors", "-k", help="List only each series' nearest.")
    ] = None,
    skip_empty: Annotated[
        bool, typer.Option("--skip-empty", help="Leave out series without observations.")
    ] = False,
    settings: SettingsOption = None,
    seed: SeedOption = 0,
    *,
    reading: ReadKeywords,
) -> None:
    """Write the matrix of distances: id, then a column for each reference."""
    config = ModelConfig(distance, settings, seed)
    models.run_distances(
        source, references, reading, config, fitted, n_neighbors, skip_empty, output
    )


COMMANDS = (
    neighbors,
    embed,
    distances,
)
