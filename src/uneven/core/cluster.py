"""Task execution on the Dask cluster that is joblib's active backend, if any."""

import pickle
import sys
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

lazy import cloudpickle
lazy from distributed import Client
lazy from joblib import parallel_config
lazy from joblib.parallel import get_active_backend

from uneven.core.exceptions import InputError
from uneven.core.notices import Notice, emit_warning

TASKS_PER_THREAD = 8  # Small tasks balance the load and are cheap to recompute.
_job_cache: dict[str, Callable[..., object]] = {}  # the most recent job, on a worker


def _get_dask_client() -> Client | None:
    if "distributed" not in sys.modules:
        return None
    return getattr(get_active_backend()[0], "client", None)


def get_cluster_task_count() -> int:
    """Return the number of tasks to split a job into, or 0 without a cluster."""
    client = _get_dask_client()
    return 0 if client is None else TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))


def map_on_cluster[Task, Result](
    job: Callable[[Task], Result], tasks: Iterable[Task]
) -> Iterator[Result]:
    """Yield `job(task)` in task order, on the cluster if there is one.

    `job` and the data that it references are sent to each worker once.
    """
    if (client := _get_dask_client()) is None:
        yield from map(job, tasks)
        return
    # Unlike scattered data, a task's result can be recomputed after its worker is lost.
    job_key = f"uneven-{uuid.uuid4().hex}"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        job_future = client.submit(bytes, cloudpickle.dumps(job), key=job_key)

    # A Dask client is not an Executor, so the number of pending tasks is bounded here.
    futures = (
        client.submit(_run_worker_task, job_key, job_future, task, pure=False) for task in tasks
    )
    pending = deque(islice(futures, get_cluster_task_count()))
    while pending:
        result, notices = pending.popleft().result()
        for notice in notices:
            emit_warning(str(notice), notice.cause)
        yield result
        pending.extend(islice(futures, 1))


def _run_worker_task(job_key: str, pickled_job: bytes, task: object) -> tuple[object, list[Notice]]:
    if (job := _job_cache.get(job_key)) is None:
        _job_cache.clear()
        job = _job_cache[job_key] = pickle.loads(pickled_job)
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", Notice)
        result = job(task)
    return result, [record.message for record in records if isinstance(record.message, Notice)]


@contextmanager
def connect_to_cluster(scheduler: str | None) -> Iterator[None]:
    """Make the Dask cluster at the address `scheduler` joblib's backend, unless it is None."""
    if scheduler is None:
        yield
        return
    try:
        client = Client(scheduler, timeout=10)
    except ImportError as error:
        raise InputError(
            f"Connecting to the scheduler {scheduler!r} requires Dask. Install uneven with its "
            "'dask' extra."
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {scheduler!r}. Check the address."
        ) from error
    with client, parallel_config("dask"):
        yield
