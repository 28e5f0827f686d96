"""`inspect`: summary statistics of a `SeriesSet`, and the roles of its source columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from uneven.core.persistence.archive import Saveable
from uneven.core.types import Array
from uneven.data.arrays import convert_to_series_set
from uneven.data.buffers import compute_durations
from uneven.data.domain import is_image
from uneven.data.observations import Observations
from uneven.data.overview import (
    compute_missing_fraction,
    compute_prevalences,
    count_class_members,
    count_groups,
    count_labelled_series,
    get_numeric_targets,
)
from uneven.data.overview import format_number as format_number
from uneven.data.overview import format_overview as format_overview
from uneven.data.overview import get_source_column_names as get_source_column_names
from uneven.data.series import SeriesLike, SeriesSet
from uneven.preprocessing.scaling import (
    LINEAR_RANGE,
    compute_median,
    compute_robust_scale,
    split_values_by_channel,
)
lazy from uneven.reporting.model_card import build_model_card


def inspect(data: SeriesLike | Saveable) -> dict[str, Any]:
    """Summarize the roles, counts and channels of a data set, or return a fitted model's card.

    Parameters
    ----------
    data : SeriesSet, array-like or fitted model
        The series to summarize; or a fitted model, distance or index.

    Returns
    -------
    dict
        JSON-compatible values. "roles" and "columns" describe how the source was read, and
        "tables" counts each table's rows by what became of them. "steps", "times" and
        "durations" each have a min, median and max. "classes" maps each class to its size,
        "prevalences" each of several binary labels to its positive fraction, and "targets" each
        numeric label to its min, median and max.
        "channels" maps each channel to its missing fraction, gaps, range and outlier count
        ("wild"); it is empty for images. The other entries are counts, "missing_share", "domain",
        "time_unit" and the "static" feature names.
        A model's card has "model", "parameters", "task", "targets", "classes", "domain",
        "training_series", "window", "time_unit", "channels" with their ranges, "static",
        "validation", "recalibrations", "format" and "versions"; None or empty where not recorded.

    Examples
    --------
    >>> uneven.inspect([[1.0, 2.0, 3.0], [4.0, 5.0]])["observations"]
    5
    """
    if isinstance(data, Saveable):
        return build_model_card(data)
    data = convert_to_series_set(data)
    return {
        "roles": dict(data.roles),
        "columns": dict(data.notes.get("columns", {})),
        "tables": [dict(table) for table in data.notes.get("tables", ())],
        "domain": data.domain,
        "series": len(data),
        "empty_series": int((data.counts == 0).sum()),
        "groups": count_groups(data),
        "observations": len(data.values),
        "missing_share": compute_missing_fraction(data),
        "repeats": data.notes.get("repeats", 0),
        "conflicting_repeats": data.notes.get("conflicts", 0),
        "steps": _summarize_range(data.lengths),
        "times": _summarize_range(data.times),
        "durations": _summarize_range(compute_durations(data)),
        "time_unit": data.time_unit,
        "static": list(data.static_features),
        "classes": count_class_members(data),
        "prevalences": compute_prevalences(data),
        "targets": {
            name: _summarize_range(values) for name, values in get_numeric_targets(data).items()
        },
        "unlabelled": len(data) - count_labelled_series(data),
        "channels": {} if is_image(data.domain) else compute_channel_statistics(data),
    }


def _summarize_range(values: Array) -> dict[str, float | None]:
    if not len(values):
        return dict.fromkeys(("min", "median", "max"))
    return {
        "min": float(values.min()),
        "median": compute_median(values),
        "max": float(values.max()),
    }


def compute_channel_statistics(data: SeriesSet) -> dict[str, dict[str, Any]]:
    """Return each channel's counts, gaps, range and outlier count, as JSON-compatible values."""
    observations = Observations.from_series_set(data)
    columns = (
        split_values_by_channel(replace(data, values=column))
        for column in (observations.series, observations.times, observations.values)
    )
    statistics = {}
    for name, series, times, values in zip(data.channels, *columns, strict=True):
        is_same_series, deviations = np.diff(series) == 0, np.abs(values - compute_median(values))
        gaps = _summarize_range(np.diff(times)[is_same_series])
        statistics[name] = {
            "observations": len(values),
            "series": int(len(values) - is_same_series.sum()),
            "missing_share": 1 - len(values) / max(1, len(data.times)),
            "median_gap": gaps["median"],
            "longest_gap": gaps["max"],
            **_summarize_range(values),
            "wild": int((deviations > LINEAR_RANGE * compute_robust_scale(deviations)).sum()),
        }
    return statistics
