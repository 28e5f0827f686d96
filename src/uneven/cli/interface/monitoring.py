"""The options and help of the commands that check and adjust a model on new data."""

from pathlib import Path
from typing import Annotated

import typer

from uneven.cli.options import (
    JsonOption,
    ModelFileArgument,
    ReadKeywords,
    SourceArgument,
    add_read_options,
)
lazy from uneven.cli.commands import monitoring


@add_read_options
def drift(
    model: ModelFileArgument,
    source: SourceArgument,
    as_json: JsonOption = False,
    *,
    reading: ReadKeywords,
) -> None:
    """Flag the channels whose values or measurement rates differ from training."""
    monitoring.run_drift(model, source, reading, as_json)


@add_read_options
def recalibrate(
    model: ModelFileArgument,
    source: SourceArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    *,
    reading: ReadKeywords,
) -> None:
    """Calibrate a fitted model on a new site's labels, without refitting it."""
    monitoring.run_recalibrate(model, source, reading, output)


COMMANDS = (drift, recalibrate)
