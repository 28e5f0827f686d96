"""Detection of forked child processes, in which Polars' thread pool would deadlock."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from uneven.core.exceptions import InputError

_THREADS_DIRECTORY = Path("/proc/self/task")
_pool_owner_pid: int | None = None  # the process whose Polars thread pool was running at a fork


def _has_polars_pool() -> bool:
    if not _THREADS_DIRECTORY.is_dir():
        return "polars" in sys.modules
    for name_file in _THREADS_DIRECTORY.glob("*/comm"):
        with suppress(OSError):  # The thread has exited.
            if name_file.read_bytes().startswith((b"polars-0", b"tokio-")):
                return True
    return False


def _record_pool_owner() -> None:
    global _pool_owner_pid
    if _pool_owner_pid is None and _has_polars_pool():
        _pool_owner_pid = os.getpid()


def register_fork_handler() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_record_pool_owner)


def check_polars_usable() -> None:
    if _pool_owner_pid not in (None, os.getpid()):
        raise InputError(
            "This process was forked after its parent had used Polars, which would deadlock here. "
            "Start workers with multiprocessing.get_context('spawn') or 'forkserver'."
        )
