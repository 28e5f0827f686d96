"""The report's 2-D projection of the series, with the details of each, for `include_series`."""

import base64
import warnings

import numpy as np
import polars as pl
from scipy.special import ndtri
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from uneven.core.notices import Notice
from uneven.core.types import Array
from uneven.data.labels import convert_to_strings
from uneven.data.observations import Observations
from uneven.data.query_points import QueryPoints
from uneven.data.ragged import compute_offsets
from uneven.data.series import SeriesSet
from uneven.distances.expected_alignment.distance import ExpectedAlignment
from uneven.distances.pairwise import nearest
from uneven.models.imputation.imputer import Imputer
from uneven.models.neighbors.scaled_distance import ScaledDistance
from uneven.reporting.html.chart_layout import build_chart_figure
from uneven.reporting.html.cohort import Levels
from uneven.reporting.html.document import Figure
from uneven.tasks.charts import Chart, Curve

MAX_PROJECTED_SERIES, MAX_TSNE_INPUT_DIMENSIONS, MIN_SERIES_FOR_TSNE = 10_000, 50, 30
N_NEIGHBORS, MAX_REPORT_PANELS, N_BAND_TIMES, MAX_POINTS_PER_PANEL = 5, 12, 32, 128
MAX_IMPUTER_TRAINING_SERIES = 2_000


def build_case_map(data: SeriesSet, groups: Levels, seed: int) -> tuple[dict[str, object], Figure]:
    """Return the data of page.js, and the map as a static figure. Code -1 has no group."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(data.counts))
    data, codes = data[order[:MAX_PROJECTED_SERIES]], groups.codes[order[:MAX_PROJECTED_SERIES]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Notice)  # Cross-validation has already emitted these.
        distance = ScaledDistance(ExpectedAlignment(cost="squared")).fit(data)
        vectors = np.asarray(
            distance.compute_representation(distance.validate_input(data), np.float32, -1)
        )
        details = _build_series_details(data, distance, seed)
    points = _project_to_2d(vectors, seed)
    curves = [
        Curve(name, points[codes == code, 0], 1000 - points[codes == code, 1], "points", code)
        for code, name in enumerate(["Not scored", *groups.names], -1)
        if code in codes
    ]
    cases = {
        "points": points.tolist(),
        "classIndices": codes.tolist(),
        "classes": groups.names,
        "omitted": len(order) - len(data),
    }
    return cases | details, build_chart_figure("map", Chart("Map of the records", "", "", curves))


def _project_to_2d(vectors: Array, seed: int) -> Array:
    """Return (series, 2) integers in [0, 1000], by t-SNE, or by PCA if there are few series."""
    points = np.zeros((len(vectors), 2))
    if np.ptp(vectors, axis=0).any():
        n_components = min(MAX_TSNE_INPUT_DIMENSIONS, *vectors.shape)
        components = PCA(n_components, random_state=0).fit_transform(vectors)
        points[:, :n_components] = components[:, :2]
        if len(vectors) >= MIN_SERIES_FOR_TSNE and n_components > 1:
            perplexity = min(30, len(vectors) / 4)
            points = TSNE(
                perplexity=perplexity, max_iter=500, angle=0.8, random_state=seed % 2**32
            ).fit_transform(components)
    points -= (points.min(0) + points.max(0)) / 2
    coordinates: Array = np.rint(500 + 500 * points / (np.abs(points).max() or 1)).astype(int)
    return coordinates


def _build_series_details(
    data: SeriesSet, distance: ScaledDistance, seed: int
) -> dict[str, object]:
    n_neighbors = min(N_NEIGHBORS + 1, len(data))
    distances, indices = nearest(data, data, n_neighbors, distance=distance)
    # Drop each series from its own neighbours, even if an exact duplicate ranks before it.
    neighbor_ranks = np.argsort(indices == np.arange(len(data))[:, None], axis=1, kind="stable")[
        :, :-1
    ]
    observation_counts = np.bincount(data.value_channels, minlength=len(data.channels))
    channels = np.sort(
        np.argsort(-observation_counts, kind="stable")[
            : min(MAX_REPORT_PANELS, (observation_counts > 0).sum())
        ]
    )
    starts, ends = data.times[data.step_offsets[:-1]], data.times[data.step_offsets[1:] - 1]
    bands = _compute_prediction_bands(data, channels, starts, ends, seed)
    return {
        "ids": convert_to_strings(data.ids).tolist(),
        "channels": [data.channels[index] for index in channels],
        "unit": data.time_unit or "",
        "bandTimes": N_BAND_TIMES,
        "packed": {
            name: base64.b64encode(array.tobytes()).decode()
            for name, array in {
                "neighbors": np.take_along_axis(indices, neighbor_ranks, 1).astype("<u4"),
                "distances": np.take_along_axis(distances, neighbor_ranks, 1).astype("<f4"),
                "spans": np.column_stack([starts, ends]).astype("<f8"),
                **_quantize_panels(data, channels, bands, starts, ends),
            }.items()
        },
    }


def _compute_prediction_bands(
    data: SeriesSet, channels: Array, starts: Array, ends: Array, seed: int
) -> Array:
    """Return (series, channels, 3, times): the median, 5% and 95% quantiles; NaN for events."""
    model = Imputer(random_state=seed).fit(data[:MAX_IMPUTER_TRAINING_SERIES])
    names = [data.channels[index] for index in channels]
    fitted_indices = [index for index, name in enumerate(names) if name in model.schema_.channels]
    # Grid midpoints rarely coincide with observations, where a band would have zero width.
    times = starts[:, None] + (ends - starts)[:, None] * np.arange(0.5, N_BAND_TIMES) / N_BAND_TIMES
    query_points = QueryPoints.from_steps(
        np.arange(len(data)).repeat(N_BAND_TIMES),
        times.ravel(),
        np.array([model.schema_.channels.index(names[index]) for index in fitted_indices]),
    )
    is_non_event = ~model.schema_.is_event[query_points.channels]
    quantiles = np.full((3, len(is_non_event)), np.nan)
    distribution = model._predict_distribution(model._validate_input(data, "has no bands"))
    quantiles[:, is_non_event] = distribution.compute_quantiles(
        query_points.select_points(is_non_event), ndtri([0.5, 0.05, 0.95])
    )
    bands = np.full((len(data), len(channels), 3, N_BAND_TIMES), np.nan)
    bands[:, fitted_indices] = quantiles.reshape(3, len(data), N_BAND_TIMES, -1).transpose(
        1, 3, 0, 2
    )
    return bands


def _quantize_panels(
    data: SeriesSet, channels: Array, bands: Array, starts: Array, ends: Array
) -> dict[str, Array]:
    """Return each panel's value range, and its bands and points as uint8; 255 marks no band."""
    columns = np.full(len(data.channels), -1)
    columns[channels] = range(len(channels))
    series, times, value_channels, values, _ = Observations.from_series_set(
        data
    ).select_observations(columns[data.value_channels] >= 0)
    rank, size = pl.int_range(pl.len()).over("panel"), pl.len().over("panel")
    points = (
        pl.DataFrame(
            {
                "panel": series * len(channels) + columns[value_channels],
                "time": (times - starts[series])
                / np.where(ends > starts, ends - starts, 1)[series],
                "value": values,
            }
        )
        .sort("panel", maintain_order=True)
        .filter(rank % ((size + MAX_POINTS_PER_PANEL - 1) // MAX_POINTS_PER_PANEL) == 0)
    )
    panels, normalized_times, values = (column.to_numpy() for column in points)
    bands = bands.reshape(len(data) * len(channels), -1)
    minima, maxima = np.fmin.reduce(bands, 1), np.fmax.reduce(bands, 1)
    np.fmin.at(minima, panels, values)
    np.fmax.at(maxima, panels, values)
    step_sizes = np.where(maxima > minima, maxima - minima, 1) / 254
    quantized_values = (values - minima[panels]) / step_sizes[panels]
    return {
        "ranges": np.column_stack([minima, maxima]).astype("<f8"),
        "bands": np.nan_to_num((bands - minima[:, None]) / step_sizes[:, None], nan=255)
        .round()
        .astype("u1"),
        "offsets": compute_offsets(np.bincount(panels, minlength=len(bands))).astype("<u4"),
        "points": np.column_stack([255 * normalized_times, quantized_values]).round().astype("u1"),
    }
