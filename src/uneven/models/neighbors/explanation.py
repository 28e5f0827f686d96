"""Attribution of a distance to channels, periods and static features, by ablation."""

from dataclasses import replace

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, check_integer
from uneven.core.types import Array
from uneven.data.arrays import convert_to_single_series
from uneven.data.ragged import get_segment_ids, split_into_chunks
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.pairwise import pairwise
from uneven.models.neighbors.scaled_distance import ScaledDistance

ABLATED_OBSERVATIONS_PER_CHUNK, MAX_PERIODS = 1_000_000, 100


def explain_distance(
    distance: ScaledDistance, x: SeriesLike, y: SeriesLike, n_periods: int, n_jobs: int | None
) -> pl.DataFrame:
    check_integer("n_periods", n_periods)
    if n_periods > MAX_PERIODS:
        raise InputError(f"`n_periods=` is {n_periods}; expected at most {MAX_PERIODS}.")
    first, second = (
        distance.schema_.conform_series(convert_to_single_series(series)) for series in (x, y)
    )
    if not (len(first.values) and len(second.values)):
        raise InputError(
            f"x has {len(first.values):,} observations and y has {len(second.values):,}; "
            "an explanation requires at least one in each."
        )
    times = np.concatenate(
        [series.times[get_segment_ids(series.value_offsets)] for series in (first, second)]
    )
    edges = np.linspace(times.min(), times.max(), (n_periods if np.ptp(times) else 1) + 1)
    static_names = distance.static_feature_names

    def compute_increases(series: SeriesSet, other: SeriesSet) -> Array:
        def compute_distances(variants: SeriesSet) -> Array:
            return pairwise(variants, other, distance=distance, dtype="float64", n_jobs=n_jobs)[
                :, 0
            ]

        periods = np.searchsorted(edges[1:-1], series.times, "right")[
            get_segment_ids(series.value_offsets)
        ]
        segment_ids = series.value_channels * (len(edges) - 1) + periods
        observed_segments, medians = (
            np.unique(segment_ids),
            distance.scaler_.centers[series.value_channels],
        )
        distances = np.full(
            len(series.channels) * (len(edges) - 1), baseline := compute_distances(series)[0]
        )
        for chunk in split_into_chunks(
            np.full(len(observed_segments), len(segment_ids)), ABLATED_OBSERVATIONS_PER_CHUNK
        ):
            values = np.where(segment_ids == observed_segments[chunk, None], medians, series.values)
            distances[observed_segments[chunk]] = compute_distances(
                replace(series[np.zeros(len(values), int)], values=values.ravel())
            )
        static_distances = (
            compute_distances(_mask_static_feature(series, name)) for name in static_names
        )
        increases: Array = np.concatenate([distances, *static_distances]) - baseline
        return increases

    nulls = [None] * len(static_names)
    table = {
        "channel": [*np.repeat(first.channels, len(edges) - 1).tolist(), *static_names],
        "start": edges[:-1].tolist() * len(first.channels) + nulls,
        "end": edges[1:].tolist() * len(first.channels) + nulls,
        "closeness": (compute_increases(first, second) + compute_increases(second, first)) / 2,
    }
    return pl.DataFrame(table).sort("closeness", descending=True, maintain_order=True)


def _mask_static_feature(series: SeriesSet, name: str) -> SeriesSet:
    other_features = {
        key: values
        for key, values in series.static_features.items()
        if key.casefold() != name.casefold()
    }
    return replace(series, static_features=other_features | {name: np.array([np.nan])})
