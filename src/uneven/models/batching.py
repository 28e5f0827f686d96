"""Prediction in batches on the workers of a cluster."""

import inspect
from collections.abc import Callable
from functools import partial, wraps

import numpy as np

from uneven.core.cluster import get_cluster_task_count, map_on_cluster
from uneven.core.notices import deduplicate_warnings
from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.base import SeriesModel

MIN_OBSERVATIONS_PER_TASK, MAX_OBSERVATIONS_PER_TASK = 5_000, 2_000_000


def run_in_batches[Model: SeriesModel](
    method: Callable[[Model, SeriesLike], Array],
) -> Callable[[Model, SeriesLike], Array]:
    """Wrap a method with an independent row for each series: check shifts, and use any cluster."""

    @wraps(method)
    @deduplicate_warnings()
    def run_method(self: Model, X: SeriesLike) -> Array:
        data = self._check_shifts(X)
        if not (count := get_cluster_task_count()):
            return method(self, data)
        # `method` cannot be pickled by its name, which now means the wrapper.
        predict_batch = partial(_call_unwrapped, method.__name__, self)
        size = np.clip(
            len(data.values) / count, MIN_OBSERVATIONS_PER_TASK, MAX_OBSERVATIONS_PER_TASK
        )
        batches = (data[chunk] for chunk in split_into_chunks(data.counts + 1, size))
        return np.concatenate(list(map_on_cluster(predict_batch, batches)))

    return run_method


def _call_unwrapped(name: str, model: SeriesModel, data: SeriesSet) -> Array:
    rows: Array = inspect.unwrap(getattr(type(model), name))(model, data)
    return rows
