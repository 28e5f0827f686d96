"""Appending to an index's stored representation."""

from itertools import chain
from typing import cast

import numpy as np

from uneven.core.memory import check_available_memory
from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.data.series import SeriesSet, concatenate_series_sets
from uneven.distances.base import Distance, SeriesRepresentation

INDEX_OBSERVATIONS_PER_CHUNK = 4_000_000


def extend_representation(
    stored: SeriesRepresentation | None,
    owns_spare_capacity: bool,
    distance: Distance,
    data: SeriesSet,
    n_jobs: int | None,
) -> SeriesRepresentation:
    """Return `stored` followed by the representation of `data`.

    If `owns_spare_capacity`, the rows of `stored.base` after `stored` may be overwritten.
    """
    parts = (
        distance.compute_representation(distance.validate_input(data[chunk]), np.float32, n_jobs)
        for chunk in split_into_chunks(data.counts + 1, INDEX_OBSERVATIONS_PER_CHUNK)
    )
    first = next(parts)
    existing = first[:0] if stored is None else stored
    if isinstance(existing, SeriesSet):  # Concatenation drops the labels, which search never reads.
        series_sets = cast(list[SeriesSet], [existing, first, *parts])
        return concatenate_series_sets(series_sets[stored is None :])
    rows = _grow_buffer(existing, existing.base if owns_spare_capacity else None, len(data))
    offset = len(existing)
    for part in chain([first], parts):
        rows[offset : (offset := offset + len(part))] = part
    return rows


def _grow_buffer(rows: Array, buffer: object, n_new_rows: int) -> Array:
    """Return `rows` followed by `n_new_rows` uninitialised rows, in `buffer` if they fit.

    Spare capacity gives amortised linear time, and takes no physical memory until it is written.
    """
    n_rows = len(rows) + n_new_rows
    if not (
        isinstance(buffer, np.ndarray)
        and buffer.shape[1:] == rows.shape[1:]
        and len(buffer) >= n_rows
        and len(rows)
    ):
        check_available_memory(
            float(n_rows) * rows.itemsize * np.prod(rows.shape[1:]),
            "This index",
            "Split the series over several indexes.",
        )
        buffer = np.empty((n_rows + len(rows), *rows.shape[1:]), rows.dtype)
        buffer[: len(rows)] = rows
    grown: Array = buffer[:n_rows]
    return grown
