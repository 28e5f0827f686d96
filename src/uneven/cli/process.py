"""The command line's process: its signals, its standard output and its exit."""

import gc
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from typing import NoReturn

from uneven.core.exceptions import InputError

_TERMINATION_SIGNALS = [getattr(signal, n) for n in ("SIGTERM", "SIGHUP") if hasattr(signal, n)]


def tune_process() -> None:
    """Set what the library must leave alone in a host process. Call it before loading PyTorch."""
    gc.set_threshold(20_000, 20, 20)  # Collections while the libraries load would take a second.
    # Freeing a large block raises glibc's trim threshold, so that freed pages are then reused.
    bytes(32_000_000)
    # OpenMP's threads spin a hundred times longer by default, which stalls shared cores.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def _raise_exit(signal_number: int, _: object) -> NoReturn:
    raise SystemExit(128 + signal_number)


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that partial files are removed."""
    with ExitStack() as stack:
        for number in _TERMINATION_SIGNALS:
            if signal.getsignal(number) == signal.SIG_DFL:  # nohup's SIG_IGN stays
                signal.signal(number, _raise_exit)
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


@contextmanager
def check_standard_output() -> Iterator[None]:
    """Raise InputError for any OSError, including a failed write to standard output."""
    stream = sys.stdout
    # With PYTHONUNBUFFERED, a short write would lose the rest of its bytes without an error.
    if isinstance(getattr(stream, "buffer", None), io.RawIOBase):
        stream = open(  # noqa: SIM115
            stream.fileno(), "w", encoding=stream.encoding, errors=stream.errors, closefd=False
        )
    try:
        with redirect_stdout(stream):
            try:
                yield
            finally:
                stream.flush()
    except OSError as error:
        # The interpreter flushes again at exit, which would print a second error.
        with suppress(io.UnsupportedOperation):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        target = error.filename or "the output"
        raise InputError(f"Cannot access {target}: {error.strerror or error}.") from error
