"""The two candidate estimates at each query point: the network's and linear interpolation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from uneven.core.forks import check_polars_usable
from uneven.core.memory import check_available_memory
from uneven.core.types import Array
from uneven.data.query_points import QueryPoints
from uneven.data.ragged import split_into_chunks
from uneven.data.series import SeriesSet
from uneven.models.imputation.distribution import iter_query_chunks
from uneven.nn.layers.observation_lookup import (
    MAX_NEIGHBOR_GAP,
    ChannelNeighbors,
    ObservationLookup,
)
from uneven.nn.networks.imputation import EncodedSteps, ImputationNetwork
from uneven.nn.observation_batch import (
    ObservationBatch,
    UniqueSteps,
    build_batch,
    build_query_batch,
)
from uneven.preprocessing.preprocessor import SCALED_CLIP_LIMIT, Preprocessor

QUERY_POINTS_PER_CHUNK, ENCODING_BYTES_PER_POINT = 40_000, 600.0
GAP_CLASS_EDGES = (4.5, 16.5)  # between consecutive observations, in the channel's median gaps
N_GAP_CLASSES = len(GAP_CLASS_EDGES) + 3


class LinearInterpolator:
    """Linear interpolation of unscaled values, centred on each channel's median."""

    def __init__(self, preprocessor: Preprocessor, data: SeriesSet, median_gaps: Tensor) -> None:
        centered = replace(
            data, values=data.values - preprocessor.scaler.centers[data.value_channels]
        )
        batch = ObservationBatch.of(centered, preprocessor.time_range, dtype=torch.float64)
        self.lookup = ObservationLookup(batch, median_gaps)

    def find_neighbors(self, points: ObservationBatch) -> tuple[ChannelNeighbors, Tensor]:
        """Return each point's neighbours, and the count of earlier observations of its channel."""
        lookup, steps = self.lookup, UniqueSteps.from_batch(points)
        bounds = lookup.get_query_channel_bounds(lookup.search_steps(steps), steps, points.channels)
        return lookup.find_neighbors(bounds, points, 2), bounds.left - bounds.series_start


class CandidateEstimates(NamedTuple):
    """One array entry per query point. Values are in their channels' original units."""

    series: Array
    times: Array
    channels: Array
    interpolated: Array
    network_estimates: Array
    error_scales: Array  # the predicted scale of the error
    gap_before: Array  # the time since the channel's previous observation, in median gaps
    gap_after: Array
    n_earlier_observations: Array  # in the same series and channel

    @classmethod
    def from_network(
        cls,
        network: ImputationNetwork,
        preprocessor: Preprocessor,
        data: SeriesSet,
        points: QueryPoints,
    ) -> CandidateEstimates:
        """Estimate each of `points`, excluding any observation at the point itself."""
        series_costs = estimate_encoding_costs(data)
        columns = np.empty((6, len(points.times)))
        for chunk, indices, chunk_points in iter_query_chunks(
            data, points, series_costs, QUERY_POINTS_PER_CHUNK
        ):
            encoded_steps = network.encode_steps(build_imputer_batch(preprocessor, chunk))
            interpolator = LinearInterpolator(preprocessor, chunk, network.median_gaps)
            # Each distinct time has a cost for every channel, including those not queried.
            point_costs = (
                1
                + (np.diff(chunk_points.times, prepend=np.nan) != 0) * preprocessor.n_channels // 8
            )
            for batch_slice in split_into_chunks(point_costs, QUERY_POINTS_PER_CHUNK):
                batch_indices = np.arange(batch_slice.start, batch_slice.stop)
                query_batch = build_query_batch(
                    preprocessor, chunk_points.select_points(batch_indices), len(chunk)
                )
                columns[:, indices[batch_indices]] = _compute_estimate_columns(
                    network, encoded_steps, interpolator, preprocessor, query_batch
                )
        return cls(*points, *columns)

    def select_points(self, selection: Array) -> CandidateEstimates:
        return CandidateEstimates(*(column[selection] for column in self))

    @property
    def gap_classes(self) -> Array:
        """0 to 2: a short, medium or long gap; 3: extrapolation; 4: the channel is unobserved."""
        unbounded_side_count = (self.gap_before == MAX_NEIGHBOR_GAP).astype(int) + (
            self.gap_after == MAX_NEIGHBOR_GAP
        )
        gap_classes: Array = (
            np.searchsorted(GAP_CLASS_EDGES, self.gap_before + self.gap_after)
            + unbounded_side_count
        )
        return gap_classes

    @property
    def strata(self) -> Array:
        """The index of each point's (channel, gap class) pair."""
        strata: Array = self.channels * N_GAP_CLASSES + self.gap_classes
        return strata

    def compute_percentile_ranks(self, values: Array) -> Array:
        """Return the rank of each of `values` within its stratum, between 0 and 1."""
        check_polars_usable()
        ranks = (pl.col("value").rank() / (pl.len() + 1)).over("stratum")
        return (
            pl.DataFrame({"value": values, "stratum": self.strata})
            .select(ranks)
            .to_series()
            .to_numpy()
        )


def estimate_encoding_costs(data: SeriesSet) -> Array:
    """Return each series' encoding cost in points. Raise if one exceeds the available memory."""
    series_costs: Array = 200 + data.lengths * (len(data.channels) + 40) // 8
    check_available_memory(
        ENCODING_BYTES_PER_POINT * series_costs.max(),
        "Imputing the longest series",
        "Split it into shorter series.",
    )
    return series_costs


def build_imputer_batch(preprocessor: Preprocessor, data: SeriesSet) -> ObservationBatch:
    batch = build_batch(preprocessor, data, torch.float64)
    return replace(batch, values=batch.values.float(), static=batch.static.float())


def _compute_estimate_columns(
    network: ImputationNetwork,
    encoded_steps: EncodedSteps,
    interpolator: LinearInterpolator,
    preprocessor: Preprocessor,
    points: ObservationBatch,
) -> list[Array]:
    channels, scaler = points.channels.numpy(), preprocessor.scaler
    neighbors, n_earlier = interpolator.find_neighbors(points)
    neighbor_values, gaps, interpolated = (tensor.numpy() for tensor in neighbors)
    interpolated = interpolated + scaler.centers[channels]
    scaled_estimates, log_scales = (
        tensor.double().numpy() for tensor in network.predict_queries(encoded_steps, points)
    )
    scales, slope = (
        np.exp(log_scales),
        scaler.compute_inverse_derivative(scaled_estimates, channels),
    )
    # Interpolate where all neighbours exceed the range that the network was trained on.
    is_out_of_range = (
        np.abs(neighbor_values).min((0, 1)) > 1.5 * SCALED_CLIP_LIMIT * scaler.scales[channels]
    )
    return [
        interpolated,
        np.where(
            is_out_of_range,
            interpolated,
            scaler.inverse_transform_values(scaled_estimates, channels),
        ),
        scales * slope,
        *gaps[:, 0],
        n_earlier.numpy(),
    ]
