"""Distributed evaluation: split a job into a grid of tasks that cluster workers run locally."""

from collections.abc import Callable, Iterator

import numpy as np

from uneven.core.cluster import get_cluster_task_count, map_on_cluster
from uneven.core.devices import can_align_on_gpu
from uneven.core.progress import track_progress
from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.distances.engine.tiles import BlockCollection

# From the minimum that amortizes the transfer, to several seconds of computation.
MIN_OPERATIONS_PER_TASK, MAX_OPERATIONS_PER_TASK = 5e8, 2e11


def count_cluster_tasks(queries: BlockCollection, references: BlockCollection) -> int:
    """Return the number of cluster tasks, or 0 if the job runs locally."""
    operation_count = queries.series_costs.sum() * references.series_costs.sum()
    requested_count = 0 if can_align_on_gpu(queries.device) else get_cluster_task_count()
    return (
        int(
            np.clip(
                requested_count,
                operation_count / MAX_OPERATIONS_PER_TASK,
                operation_count / MIN_OPERATIONS_PER_TASK,
            )
        )
        if requested_count
        else 0
    )


def run_on_cluster[Result](
    job: Callable[[BlockCollection, BlockCollection], Result],
    queries: BlockCollection,
    references: BlockCollection,
    is_symmetric: bool,
) -> Iterator[tuple[Array, Array, Result]]:
    """Yield (rows, columns, result). If `is_symmetric`, a square job skips its lower triangle."""
    task_count, is_triangular = (
        count_cluster_tasks(queries, references),
        is_symmetric and queries is references,
    )
    side_cost = np.sqrt(
        queries.series_costs.sum()
        * references.series_costs.sum()
        / task_count
        / (1 + is_triangular)
    )
    side_cost = max(
        side_cost, side_cost**2 / min(queries.series_costs.sum(), references.series_costs.sum())
    )
    rows, columns = (
        _partition_by_cost(queries, side_cost),
        _partition_by_cost(references, side_cost),
    )
    tasks = [(i, j) for i in range(len(rows)) for j in range(i * is_triangular, len(columns))]
    distance, dtype, representations = (
        queries.distance,
        queries.dtype,
        (queries.representation, references.representation),
    )
    is_square = queries is references

    def run_task(task: tuple[int, int]) -> Result:
        row_blocks = BlockCollection(distance, representations[0][rows[task[0]]], dtype, 1)
        is_diagonal = is_square and task[0] == task[1]
        return job(
            row_blocks,
            row_blocks
            if is_diagonal
            else BlockCollection(distance, representations[1][columns[task[1]]], dtype, 1),
        )

    with track_progress("Distances", len(tasks)) as advance:
        for (i, j), result in zip(tasks, map_on_cluster(run_task, tasks), strict=True):
            yield rows[i], columns[j], result
            advance(1)


def _partition_by_cost(blocks: BlockCollection, side_cost: float) -> list[Array]:
    """Group indices by cost. Each group is sorted, so that ties break as in a local run."""
    order, total_cost = np.argsort(blocks.series_costs, kind="stable"), blocks.series_costs.sum()
    max_chunk_cost = total_cost / np.ceil(total_cost / side_cost) + blocks.series_costs.max()
    return [
        np.sort(order[chunk])
        for chunk in split_into_chunks(blocks.series_costs[order], max_chunk_cost)
    ]
