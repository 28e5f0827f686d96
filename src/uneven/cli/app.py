"""The entry point of the command line, and its diagnostics."""

import re
import sys
import warnings
from typing import Annotated

import typer

import uneven
from uneven.cli.interface import (
    generation,
    inspection,
    monitoring,
    prediction,
    reporting,
    scoring,
    similarity,
)
from uneven.cli.options import (
    READ_OPTION_SPECS,
    SingleValueCommand,
)
from uneven.cli.process import check_standard_output, exit_on_termination, tune_process
from uneven.core.display import escape_control_characters

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(uneven.__version__)
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Compare, search, embed, classify, impute and generate irregular, incomplete time series."""


for module in (inspection, prediction, generation, similarity, scoring, monitoring, reporting):
    for command in module.COMMANDS:
        app.command(cls=SingleValueCommand)(command)


def _print_diagnostic(kind: str, message: object) -> None:
    """Print to standard error, with Python's keywords spelled as options."""
    keywords = "|".join(
        [
            "n_neighbors",
            "with_neighbors",
            "positive",
            "at",
            "every",
            "level",
            "draws",
            "model",
            "masked",
            "task",
            "landmark",
            "times",
            "within",
            "ahead",
            "threshold",
            "by",
            "hold_out",
            "reasons",
            "export",
            *READ_OPTION_SPECS,
        ]
    )
    text = re.sub(rf"`({keywords})=`", lambda m: "--" + m[1].replace("_", "-"), str(message))
    print(f"{kind}: {escape_control_characters(text)}", file=sys.stderr)


def main() -> None:
    tune_process()
    printed = set()

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in printed:
            printed.add(str(message))
            _print_diagnostic("note", message)

    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            with exit_on_termination(), check_standard_output():
                # On Windows, a pattern such as ward/*.csv would become several arguments.
                app(prog_name="uneven", windows_expand_args=False)
        except uneven.InputError as error:
            _print_diagnostic("error", error)
            sys.exit(1)
