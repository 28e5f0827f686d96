"""The command `explain`."""

from functools import partial
from pathlib import Path

import uneven
from uneven.cli.commands.models import apply_saved_model, load_model, read_labelled_series
from uneven.cli.destinations import check_table_output
from uneven.cli.options import ReadKeywords
from uneven.cli.output import write_table
from uneven.io.exports.specification import list_input_paths
from uneven.models.capabilities import HasTask


def run_attributions(
    path: Path,
    source: Path,
    reading: ReadKeywords,
    output: Path | None,
    target: str | None,
    landmark: float | str | None,
    at: str | None,
) -> None:
    build_table = partial(
        uneven.compute_attributions, target=target, landmark=landmark, at=at, with_scores=True
    )
    apply_saved_model(build_table, HasTask, path, source, reading, output)


def run_importance(
    path: Path,
    source: Path,
    reading: ReadKeywords,
    output: Path | None,
    landmark: float | str | None,
    seed: int,
) -> None:
    check_table_output(output, path, *list_input_paths(source, reading))
    model = load_model(path, HasTask)
    data = read_labelled_series(source, reading, like=model)
    write_table(
        uneven.compute_importance(model, data, landmark=landmark, random_state=seed), output
    )
