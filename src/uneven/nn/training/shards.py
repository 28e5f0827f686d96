"""Data-parallel training whose result is independent of the thread count.

A batch is split into a fixed number of shards, and each shard runs on one thread.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import cast

import numpy as np
import torch
from torch import Tensor

from uneven.core.types import Array
from uneven.nn.training.noise import shard_generator

_shard_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("shard_pool", default=None)


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Use one intra-op thread, and a shard pool of PyTorch's previous thread count.

    The thread count is restored on exit.
    """
    thread_count = torch.get_num_threads()
    with ExitStack() as stack:
        if thread_count > 1:
            stack.callback(torch.set_num_threads, thread_count)
            torch.set_num_threads(1)
            pool = ThreadPoolExecutor(thread_count, "uneven", torch.set_num_threads, (1,))
            stack.enter_context(_shard_pool.set(stack.enter_context(pool)))
        yield


def backpropagate_shards(
    compute_loss: Callable[[Array], Tensor],
    parameters: Sequence[Tensor],
    indices: Array,
    shard_count: int,
) -> Tensor:
    """Set the gradients of `parameters`, and return the mean loss of the series at `indices`."""
    shards = np.array_split(indices, min(shard_count, len(indices)))

    def compute_gradients(shard: Array, seed: int) -> list[Tensor]:
        with shard_generator.set(torch.Generator().manual_seed(seed)):
            loss = compute_loss(shard) * (len(shard) / len(indices))
        return [loss.detach(), *torch.autograd.grad(loss, parameters, materialize_grads=True)]

    seeds = torch.randint(2**31, (len(shards),)).tolist()
    results = (pool.map if (pool := _shard_pool.get()) else map)(compute_gradients, shards, seeds)
    loss, *gradients = (reduce(torch.add, terms) for terms in zip(*results, strict=True))
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.contiguous()
    return cast(Tensor, loss)
