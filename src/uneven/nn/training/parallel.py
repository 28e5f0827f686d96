"""Thread-parallel evaluation of PyTorch code."""

from collections.abc import Callable, Iterator

import torch
from threadpoolctl import ThreadpoolController

from uneven.core.parallel import map_in_threads


def map_single_threaded[Task, Result](
    function: Callable[[Task], Result], tasks: list[Task], n_jobs: int | None
) -> Iterator[Result]:
    """Run `map_in_threads` with one PyTorch intra-op thread per task.

    Small operations gain little from more threads, and idle OpenMP threads busy-wait on cores that
    other tasks need.
    """
    # Unlike `torch.set_num_threads`, this limit is thread-local and is restored on exit.
    runtimes = ThreadpoolController().select(user_api="openmp")

    def run_task(task: Task) -> Result:
        torch.get_num_threads()  # A thread's first PyTorch call would reset the limit.
        with runtimes.limit(limits=1):
            return function(task)

    return map_in_threads(run_task, tasks, n_jobs)
