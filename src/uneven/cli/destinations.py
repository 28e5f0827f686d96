"""Checks, before any work, that an output path is writable and is not an input."""

from pathlib import Path

from uneven.core.exceptions import InputError
from uneven.core.persistence.atomic import check_writable
lazy from uneven.io.parsing.sources import expand_glob

_NON_TABLE_SUFFIXES = ".uneven .xlsx .xls .json .npy .npz .zip .png .jpg .jpeg .html"


def check_output_path(output: Path | None, *inputs: Path | str | None) -> None:
    if output is None:
        return
    check_writable(output)
    for source in filter(None, inputs):
        if output.is_file() and _is_input_file(output, Path(source)):
            raise InputError(f"--output {output} is also an input; expected another path.")


def _is_input_file(file: Path, source: Path) -> bool:
    if source.is_dir():
        is_result = file.suffix.lower() in (".uneven", ".html", ".npy", ".toml")
        return file.resolve().is_relative_to(source.resolve()) and not is_result
    return any(
        file.samefile(path) for path in ([source] if source.exists() else expand_glob(source))
    )


def check_model_output(output: Path, *inputs: Path | str | None) -> None:
    check_output_path(output, *inputs)
    if output.suffix.lower() in (".csv", ".tsv", ".parquet", ".xlsx", ".txt", ".ts", ".gz"):
        raise InputError(
            f"--output {output} has a table extension; expected a model path such as "
            f"{output.stem}.uneven."
        )


def check_table_output(output: Path | None, *inputs: Path | str | None) -> None:
    check_output_path(output, *inputs)
    if output and output.suffix.lower() in _NON_TABLE_SUFFIXES.split():
        raise InputError(
            f"--output has the extension {output.suffix}; expected .csv, .tsv or .parquet."
        )
