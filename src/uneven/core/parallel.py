"""Ordered thread-pool execution of GIL-free work, with prompt cancellation on Ctrl-C."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain, islice
from numbers import Integral

lazy import joblib  # Its CPU count respects container quotas and CPU affinity.

from uneven.core.exceptions import InputError

QUEUED_TASKS_PER_THREAD = 4


@cache
def _get_cpu_count() -> int:
    return int(joblib.cpu_count())


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`. As in scikit-learn, -1 is all cores, -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"`n_jobs=` must be a nonzero integer (-1 for all cores), not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, _get_cpu_count() + 1 + int(n_jobs))


def is_openmp_single_threaded() -> bool:
    """Return whether LightGBM and FAISS must use one thread.

    On macOS they and PyTorch each load an OpenMP runtime, and two threaded runtimes crash.
    """
    return sys.platform == "darwin"


def map_in_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int | None = -1
) -> Iterator[Result]:
    """Yield `function(task)` in task order.

    The task queue is bounded, which limits memory use and the cancellation delay.
    """
    tasks = iter(tasks)
    first_tasks = list(islice(tasks, 2))
    if len(first_tasks) < 2 or (thread_count := resolve_thread_count(n_jobs)) == 1:
        yield from map(function, chain(first_tasks, tasks))
        return
    executor = ThreadPoolExecutor(thread_count, thread_name_prefix="uneven")
    try:
        yield from executor.map(
            function, chain(first_tasks, tasks), buffersize=QUEUED_TASKS_PER_THREAD * thread_count
        )
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
