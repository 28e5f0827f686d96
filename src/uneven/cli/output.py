"""Writing a table to a file or to standard output."""

import gzip
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from uneven.core.display import escape_control_characters, escape_formulas
from uneven.core.persistence.atomic import open_atomic


def write_table(table: pl.DataFrame, output: Path | None) -> None:
    write_table_chunks([table], output)


def write_table_chunks(parts: Iterable[pl.DataFrame], output: Path | None) -> None:
    """Write `parts` as one table, with one part in memory at a time."""
    name = "" if output is None else output.name.lower()
    with nullcontext(sys.stdout.buffer) if output is None else open_atomic(output) as file:
        if name.endswith(".parquet"):
            try:
                _write_parquet(parts, file)
            except pl.exceptions.PolarsError as error:  # how Polars reports a failed write
                raise OSError(str(error).partition("\n")[0]) from error
            return
        separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        for index, part in enumerate(parts):
            text = escape_formulas(part).write_csv(separator=separator, include_header=not index)
            content = (escape_control_characters(text) if file.isatty() else text).encode()
            file.write(gzip.compress(content) if name.endswith(".gz") else content)


def _write_parquet(parts: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    # Polars cannot append, so the parts are staged on the output's file system.
    with TemporaryDirectory(dir=Path(file.name).parent, prefix=".") as staging_directory:
        paths = []
        for index, part in enumerate(parts):
            paths.append(Path(staging_directory, f"{index}.parquet"))
            part.write_parquet(paths[-1], compression="lz4")
        pl.scan_parquet(paths, glob=False).sink_parquet(file)
