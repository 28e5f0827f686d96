"""Writing a file all at once or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from uneven.core.exceptions import InputError
from uneven.core.types import PathLike


def check_writable(path: PathLike) -> None:
    """Refuse a hopeless destination before the work that would fill it."""
    if Path(path).is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not Path(path).parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {Path(path).parent} does not exist.")


@contextmanager
def open_atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` only once it is complete."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device is written to, never replaced.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        draft.unlink(missing_ok=True)
