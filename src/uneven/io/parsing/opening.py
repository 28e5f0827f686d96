"""Resolve a source argument, and name it in the errors that reading it raises."""

import atexit
import csv
import lzma
import os
import shutil
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Protocol, runtime_checkable

import polars as pl

from uneven.core.exceptions import InputError
from uneven.io.parsing.sources import FileGroup, expand_glob

STANDARD_INPUT = "-"
_GZIP_MAGIC = b"\x1f\x8b"
_spooled_paths: dict[IO[bytes], Path] = {}  # by stream, because `sys.stdin` can be replaced
_CORRUPT_FILE_ERRORS = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile),
    *(
        NotImplementedError,
        UnicodeError,
        csv.Error,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ),
)


@runtime_checkable
class DataFrameLike(Protocol):
    """A pandas or Polars DataFrame, or another that Narwhals supports."""

    @property
    def columns(self) -> object: ...


@contextmanager
def open_source(source: object, frame_name: str) -> Iterator[Any]:
    """Yield `source` as a `Path` or an unchanged DataFrame, and prefix errors with its name.

    A DataFrame is named `frame_name`. Errors from corrupt files become `InputError`. The source
    "-" yields a temporary copy of standard input, so that it can be opened repeatedly.
    """
    name = source if isinstance(source, str | os.PathLike) else frame_name
    is_standard_input = (
        isinstance(source, str | os.PathLike) and os.fspath(source) == STANDARD_INPUT
    )
    if is_standard_input or (isinstance(source, Path) and source in _spooled_paths.values()):
        name = "standard input"
    try:
        if is_standard_input:
            source = _spool_standard_input()
        elif isinstance(source, str | os.PathLike) and not isinstance(source, FileGroup):
            source = Path(source).expanduser()
            if not (source.exists() or expand_glob(source)):
                raise InputError("no such file or directory.")
            if source == Path(STANDARD_INPUT):  # `Path` drops the directory of "./-".
                source = source.absolute()
        yield source
    except InputError as error:
        error.args = (f"{name}: {error}",)
        raise
    except _CORRUPT_FILE_ERRORS as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{name}: cannot be read ({cause}). Check whether it is corrupt or truncated."
        ) from error


def _spool_standard_input() -> Path:
    """Copy standard input, on the first call, to a private file that is removed at exit."""
    stream = getattr(sys.stdin, "buffer", None)
    if stream is None or (stream not in _spooled_paths and (stream.closed or stream.isatty())):
        raise InputError("it is a terminal or is closed; expected a pipe or a redirected file.")
    if stream not in _spooled_paths:
        directory = Path(tempfile.mkdtemp(prefix="uneven-"))
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        magic = stream.read(len(_GZIP_MAGIC))
        path = directory / ("stdin.gz" if magic == _GZIP_MAGIC else "stdin")
        with path.open("wb") as file:
            file.write(magic)
            shutil.copyfileobj(stream, file)
        _spooled_paths[stream] = path
    if not _spooled_paths[stream].stat().st_size:
        raise InputError("it is empty; expected a table.")
    return _spooled_paths[stream]
