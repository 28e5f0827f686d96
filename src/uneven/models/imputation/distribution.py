"""The protocol of predictive distributions, and helpers for its implementations."""

import zlib
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from uneven.core.progress import track_progress
from uneven.core.types import Array
from uneven.data.query_points import QueryPoints
from uneven.data.ragged import compute_offsets, split_into_chunks
from uneven.data.series import SeriesSet
from uneven.preprocessing.preprocessor import Preprocessor

# A channel with this many errors gives them the same weight as the pooled errors of all channels.
SHRINKAGE_PSEUDOCOUNT = 30


class PredictiveDistribution(Protocol):
    """Query times are in the fitted time unit, and results in the channels' original units."""

    @property
    def preprocessor(self) -> Preprocessor: ...

    @property
    def data(self) -> SeriesSet: ...

    def compute_quantiles(self, points: QueryPoints, normal_scores: Array) -> Array:
        """Return (scores, points) quantiles at the probabilities Φ(`normal_scores`)."""

    def draw_samples(self, points: QueryPoints, count: int, seed: int | None) -> Array:
        """Return (count, points) samples, drawn jointly within each series."""


def iter_query_chunks(
    data: SeriesSet, points: QueryPoints, series_costs: Array, budget: float, task: str = "Imputing"
) -> Iterator[tuple[SeriesSet, Array, QueryPoints]]:
    """Yield (series, indices into `points`, points) per chunk, sorted by series and time."""
    point_counts = np.bincount(points.series, minlength=len(data))
    order, offsets = (
        np.argsort(points.series + 1j * points.times, kind="stable"),
        compute_offsets(point_counts),
    )
    queried_series = np.flatnonzero(point_counts)
    with track_progress(task, len(queried_series)) as advance:
        for chunk in split_into_chunks((series_costs + point_counts)[queried_series], budget):
            series = queried_series[chunk]
            indices = order[offsets[series[0]] : offsets[series[-1] + 1]]
            chunk_points = points.select_points(indices)
            yield (
                data[series],
                indices,
                chunk_points._replace(series=np.searchsorted(series, chunk_points.series)),
            )
            advance(len(series))


def create_series_rng(series: SeriesSet, seed: int) -> np.random.Generator:
    """Return a generator seeded by `seed` and the series' content, independent of its batch."""
    encoded_id = str(series.ids[0]).encode() if series.has_ids else b""
    return np.random.default_rng(
        [seed, zlib.crc32(encoded_id + series.times.tobytes() + series.values.tobytes())]
    )
