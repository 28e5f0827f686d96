"""Ragged arrays: flat buffers divided into segments by offsets."""

import numpy as np

from uneven.core.types import Array


def compute_offsets(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def get_segment_ids(offsets: Array) -> Array:
    """Return the segment index of each buffer element."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def gather_segments(offsets: Array, segments: Array | slice) -> tuple[Array | slice, Array]:
    """Return the buffer index that selects `segments`, and their offsets in the result.

    The index of consecutive segments is a slice, so the result shares the buffer's memory.
    """
    if not isinstance(segments, slice) and len(segments) and (np.diff(segments) == 1).all():
        segments = slice(segments[0], segments[-1] + 1)
    if isinstance(segments, slice):
        selected_offsets = offsets[segments.start : segments.stop + 1]
        return slice(
            selected_offsets[0], selected_offsets[-1]
        ), selected_offsets - selected_offsets[0]
    return concatenate_ranges(offsets[segments], offsets[segments + 1] - offsets[segments])


def concatenate_ranges(starts: Array, counts: Array) -> tuple[Array, Array]:
    """Return the concatenated ranges [start, start + count), and their offsets."""
    offsets = compute_offsets(counts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts), offsets


def split_into_chunks(
    sizes: Array, budget: float, max_items: int | None = None, multiple: int = 1
) -> list[slice]:
    """Return consecutive slices of at most `max_items` items, with total size at most `budget`.

    An item that exceeds `budget` forms its own chunk. Where possible, the length of a chunk is a
    multiple of `multiple`.
    """
    cumulative_sizes = np.cumsum(sizes)
    chunks, start = [], 0
    while start < len(sizes):
        stop = int(
            np.searchsorted(
                cumulative_sizes, cumulative_sizes[start] - sizes[start] + budget, side="right"
            )
        )
        stop = max(start + 1, min(stop, start + (max_items or len(sizes))))
        if start + multiple < stop < len(sizes):
            stop -= (stop - start) % multiple
        chunks.append(slice(start, stop))
        start = stop
    return chunks
