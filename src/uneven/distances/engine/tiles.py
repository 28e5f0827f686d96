"""Split collections into blocks, and compute the tile of each pair of blocks on threads."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.devices import can_align_on_gpu
from uneven.core.exceptions import InputError
from uneven.core.memory import check_available_memory
from uneven.core.parallel import map_in_threads, resolve_thread_count
from uneven.core.progress import track_progress
from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.distances.base import (
    Device,
    Distance,
    PreparedBlock,
    SearchBounds,
    SeriesRepresentation,
)
from uneven.kernels.block import LANES

# Square roots of a tile's operation count: from the minimum that amortizes a thread to ~0.1 s.
MIN_BLOCK_COST, MAX_BLOCK_COST = 5_000.0, 70_000.0
MAX_SHARED_BLOCK_COST = 4 * MAX_BLOCK_COST
MAX_PREPARED_BYTES = 500e6  # per collection


class IndexedBlock(NamedTuple):
    indices: Array
    total_cost: float
    block: PreparedBlock


class Tile(NamedTuple):
    rows: Array
    columns: Array
    distances: Array


class BlockCollection:
    """A collection split into blocks of similar cost, prepared one memory-bounded chunk at a time.

    The last chunk is cached, so a collection that fits in one chunk is prepared only once.
    """

    def __init__(
        self,
        distance: Distance,
        items: SeriesRepresentation,
        dtype: DTypeLike,
        n_jobs: int | None,
        device: Device = "cpu",
    ) -> None:
        self.distance, self.representation, self.dtype, self.n_jobs = distance, items, dtype, n_jobs
        self.device = device
        self.series_costs, memory_bytes, max_block_size, sharing_factor = distance.estimate_costs(
            items
        )
        check_available_memory(
            memory_bytes.max(), "The largest series", "Resample it, or select fewer channels."
        )
        order = np.argsort(self.series_costs, kind="stable")
        # Use enough blocks to occupy every thread and to limit redundant work on the diagonal.
        target_cost = self.series_costs.sum() / max(6, 2 * np.sqrt(resolve_thread_count(n_jobs)))
        block_cost = np.clip(target_cost, MIN_BLOCK_COST, MAX_BLOCK_COST)
        # Series that share computation may form a larger block, unless threads would be idle.
        sharing_factor = np.minimum(
            sharing_factor, np.ceil(len(items) / np.sqrt(resolve_thread_count(n_jobs)))
        )
        load = np.clip(
            0.999 / sharing_factor,
            self.series_costs / MAX_SHARED_BLOCK_COST,
            self.series_costs / block_cost,
        )
        load = np.maximum(load, 4 * memory_bytes / MAX_PREPARED_BYTES)
        blocks = [
            order[chunk] for chunk in split_into_chunks(load[order], 1.0, max_block_size, LANES)
        ]
        block_bytes = np.array([memory_bytes[indices].sum() for indices in blocks])
        self.chunks = [
            blocks[chunk] for chunk in split_into_chunks(block_bytes, MAX_PREPARED_BYTES)
        ]
        self._cached_chunk: tuple[int, list[IndexedBlock]] = -1, []

    def __len__(self) -> int:
        return len(self.representation)

    def get_prepared_chunk(self, chunk_index: int) -> list[IndexedBlock]:
        cached = self._cached_chunk
        if cached[0] != chunk_index:
            self._cached_chunk = cached = -1, []
            # Preparing small blocks mostly holds the GIL, so threads would slow it down.
            n_jobs = self.n_jobs if self.series_costs.sum() > 2 * MAX_BLOCK_COST else 1
            blocks = list(map_in_threads(self._prepare_block, self.chunks[chunk_index], n_jobs))
            self._cached_chunk = cached = chunk_index, blocks
        return cached[1]

    def _prepare_block(self, indices: Array) -> IndexedBlock:
        dtype = np.float64 if can_align_on_gpu(self.device) else self.dtype
        block = self.distance.prepare_block(self.representation[indices], dtype)
        block.device = self.device
        return IndexedBlock(indices, self.series_costs[indices].sum(), block)


def compute_tiles(
    queries: BlockCollection,
    references: BlockCollection,
    search: Callable[[Array, Array], SearchBounds] | None = None,
) -> Iterator[Tile]:
    """Yield tiles that cover every pair once. If `queries is references`, compute one triangle.

    `search(rows, columns)` returns the pruning bounds of a tile.
    """
    is_square = queries is references

    def compute_tile(pair: tuple[IndexedBlock, IndexedBlock]) -> tuple[Tile, float]:
        row_block, column_block = pair
        bounds = (
            search(row_block.indices, column_block.indices) if search and not is_square else None
        )
        distances = row_block.block.compute_distances(column_block.block, bounds)
        if row_block is column_block:
            distances = np.where(np.tri(len(distances), dtype=bool), distances.T, distances)
        if not max(distances.max(), -distances.min()) <= np.finfo(queries.dtype).max:
            raise InputError(
                f"The distances overflow {np.dtype(queries.dtype)}. "
                "Scale the values, or set `dtype=` to float64."
            )
        tile = Tile(
            row_block.indices, column_block.indices, distances.astype(queries.dtype, copy=False)
        )
        return tile, row_block.total_cost * column_block.total_cost

    def iterate_block_pairs() -> Iterator[tuple[IndexedBlock, IndexedBlock]]:
        for row_chunk in range(len(queries.chunks)):
            rows = queries.get_prepared_chunk(row_chunk)
            for column_chunk in range(row_chunk if is_square else 0, len(references.chunks)):
                is_diagonal = is_square and column_chunk == row_chunk
                columns = rows if is_diagonal else references.get_prepared_chunk(column_chunk)
                for row_index, row_block in enumerate(rows):
                    yield from (
                        (row_block, column_block)
                        for column_block in columns[row_index * is_diagonal :]
                    )

    total_cost = queries.series_costs.sum() * references.series_costs.sum()
    # Small jobs do not amortize thread startup, and a GPU has memory for one tile.
    n_jobs = (
        queries.n_jobs
        if total_cost > 4 * MIN_BLOCK_COST**2 and not can_align_on_gpu(queries.device)
        else 1
    )
    with track_progress("Distances", total_cost) as advance:
        for tile, tile_cost in map_in_threads(compute_tile, iterate_block_pairs(), n_jobs):
            yield tile
            advance(tile_cost)
            if is_square and tile.rows is not tile.columns:
                yield Tile(tile.columns, tile.rows, tile.distances.T)
                advance(tile_cost)
