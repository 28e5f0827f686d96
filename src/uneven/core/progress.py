"""A progress bar, shown after a delay and only in interactive sessions."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress

DISPLAY_DELAY_SECONDS = 1.0


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def track_progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a callback that adds its argument to the completed part of `total`."""
    start_time, completed, bar = time.monotonic(), 0.0, None

    def advance_progress(amount: float) -> None:
        nonlocal completed, bar
        completed += amount
        if (
            bar is None
            and time.monotonic() - start_time > DISPLAY_DELAY_SECONDS
            and _is_interactive()
        ):
            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(description, total=total)
            stack.enter_context(bar)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=completed)

    with ExitStack() as stack:
        yield advance_progress
