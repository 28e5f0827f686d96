"""The options and help of the commands that describe data or a model."""

from pathlib import Path
from typing import Annotated

import typer

from uneven.cli.options import (
    JsonOption,
    ReadKeywords,
    add_read_options,
)
lazy from uneven.cli.commands.inspection import run_inspect


@add_read_options
def inspect(
    source: Annotated[
        Path, typer.Argument(help="A source of series, as for `uneven fit`; or a model file.")
    ],
    as_json: JsonOption = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Also write the inferred specification to this .toml file."
        ),
    ] = None,
    *,
    reading: ReadKeywords,
) -> None:
    """Show how a source is understood, and what became of each row; or a model's card."""
    run_inspect(source, reading, as_json, output)


COMMANDS = (inspect,)
