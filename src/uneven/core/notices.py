"""`Notice` warnings, attributed to the user's source line and deduplicated by cause."""

import os
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
# Stack frames to skip: a pipeline, a grid search or a decorator may call this package.
_LIBRARY_PREFIXES = (
    f"{_PACKAGE_DIRECTORY}{os.sep}",
    *(str(Path(sysconfig.get_path("purelib"), name)) for name in ("sklearn", "joblib", "torch")),
    str(Path(sysconfig.get_path("stdlib"), "contextlib")),
    "<frozen ",
)
_emitted_causes: ContextVar[set[str] | None] = ContextVar("emitted_causes", default=None)
_message_prefix: ContextVar[str] = ContextVar("message_prefix", default="")


class Notice(UserWarning):
    """Warning about an automatic decision, such as dropping a column.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", uneven.Notice)
    """

    cause = ""  # the source line that emitted it


def emit_warning(message: str, cause: str | None = None) -> None:
    """Emit a `Notice`. `cause` defaults to the caller's source line."""
    caller = sys._getframe(1)
    notice = Notice(_message_prefix.get() + message)
    notice.cause = cause or f"{caller.f_globals['__name__']}:{caller.f_lineno}"
    if (emitted := _emitted_causes.get()) is not None:
        if notice.cause in emitted:
            return
        emitted.add(notice.cause)
    warnings.warn(notice, skip_file_prefixes=_LIBRARY_PREFIXES)


@contextmanager
def prefix_warnings(prefix: str) -> Iterator[None]:
    """Start each notice with `prefix`, such as the name of the table that is being read."""
    with _message_prefix.set(prefix):
        yield


@contextmanager
def deduplicate_warnings() -> Iterator[None]:
    """Emit only the first notice of each cause, for work that repeats over folds or models."""
    emitted = _emitted_causes.get()
    with _emitted_causes.set(set() if emitted is None else emitted):
        yield
