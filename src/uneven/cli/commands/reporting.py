"""The command `report`."""

import sys
from pathlib import Path
from typing import NamedTuple

import uneven
from uneven.cli.commands.columns import read_series_columns
from uneven.cli.commands.models import (
    load_model,
    read_labelled_series,
    read_series_and_build_models,
)
from uneven.cli.destinations import check_output_path
from uneven.cli.model_config import ModelConfig
from uneven.cli.options import ReadKeywords
from uneven.core.exceptions import InputError
from uneven.io.exports.specification import list_input_paths
from uneven.models.capabilities import HasTask
from uneven.tasks.base import EvaluationOptions


class PageOptions(NamedTuple):
    output: Path
    title: str | None
    by: list[str] | None
    export: Path | None
    include_series: bool


def run_report(
    source: Path,
    reading: ReadKeywords,
    config: ModelConfig,
    name: str | None,
    fitted_path: Path | None,
    n_folds: int,
    options: EvaluationOptions,
    page: PageOptions,
) -> None:
    check_output_path(output := page.output, fitted_path, *list_input_paths(source, reading))
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output is {output}; expected an HTML path such as {output.stem}.html.")
    model = fitted = None
    if fitted_path is None:
        names = [name] if name else []
        data, models = read_series_and_build_models(source, reading, config, names, "")
        (model,) = models.values()
    else:
        config.check_no_fit_options(name is not None)
        data = (
            read_labelled_series(source, reading, fitted)
            if isinstance(fitted := load_model(fitted_path), HasTask)
            else uneven.read(source, like=fitted, **reading)
        )
    uneven.report(
        data,
        output,
        model,
        fitted=fitted,
        title=page.title,
        by=None if page.by is None else read_series_columns(source, reading, data, page.by, fitted),
        export=page.export,
        n_folds=n_folds,
        include_series=page.include_series,
        **options._asdict(),
        random_state=config.seed,
    )
    suffix = "" if page.export is None else f", and its figures and tables in {page.export}"
    print(f"Wrote {output}{suffix}", file=sys.stderr)
