"""A text overview of a set of series, for notebooks, reports and the command line."""

from collections import Counter
from dataclasses import replace

import numpy as np

from uneven.core.exceptions import format_items
from uneven.core.types import Array
from uneven.data.buffers import SeriesBuffers, compute_durations
from uneven.data.domain import describe_domain, is_image
from uneven.data.labels import (
    convert_to_strings,
    find_binary_classes,
    get_label_kind,
    get_target_names,
    has_numeric_targets,
    is_label_matrix,
    is_missing,
)

MAX_LISTED_NAMES = 12
_LABEL_HEADINGS = {"scalar": "classes", "survival": "events", "dynamic": "timed labels"}


def format_overview(data: SeriesBuffers) -> dict[str, str]:
    """Return summary text by heading. It includes no ids and no measured values."""
    classes, n_empty, unit = (
        count_class_members(data),
        int((data.counts == 0).sum()),
        data.time_unit or "",
    )
    n_labelled, repeats = count_labelled_series(data), data.notes.get("repeats", 0)
    column_names = dict.fromkeys(get_source_column_names(data).values())
    targets = get_numeric_targets(data)
    class_texts = [
        f"{name}: {count:,} ({count / sum(classes.values()):.0%})"
        for name, count in classes.items()
    ]
    lines = {
        "series": f"{len(data):,}"
        + f" {describe_domain(data.domain)}" * (data.domain != "time")
        + f" ({n_empty:,} empty)" * bool(n_empty),
        "groups": f"{count_groups(data):,}" if data.groups is not None else "",
        "channels": ""
        if is_image(data.domain)
        else f"{len(column_names):,}: {format_items(column_names, MAX_LISTED_NAMES)}",
        "static": format_items(data.static_features, MAX_LISTED_NAMES),
        "observations": f"{len(data.values):,} "
        f"({compute_missing_fraction(data):.0%} of cells missing)",
        "repeats": f"{repeats:,} merged, {data.notes.get('conflicts', 0):,} with another value"
        * bool(repeats),
        "steps": _format_range(data.lengths, "") * (data.domain == "time"),
        "duration": _format_range(compute_durations(data), unit),
        _LABEL_HEADINGS[
            "scalar" if data.labels is None else get_label_kind(data.labels)
        ]: _join_texts(class_texts, ", "),
        "prevalence": _join_texts(
            [f"{name}: {100 * value:.3g}%" for name, value in compute_prevalences(data).items()],
            ", ",
        ),
        "target": _join_texts(
            [
                f"{name}: " * (len(targets) > 1) + _format_range(values, "")
                for name, values in targets.items()
            ],
            "; ",
        ),
        "follow-up": _format_range(_get_follow_up_durations(data), unit),
        "unlabelled": f"{len(data) - n_labelled:,}" * (0 < n_labelled < len(data)),
    }
    return {name: text for name, text in lines.items() if text}


def _join_texts(texts: list[str], separator: str) -> str:
    suffix = f" ... ({len(texts):,} in all)" * (len(texts) > MAX_LISTED_NAMES)
    return separator.join(texts[:MAX_LISTED_NAMES]) + suffix


def get_source_column_names(data: SeriesBuffers) -> dict[str, str]:
    """Map each channel to itself, or a one-hot channel to its column: a category is a value."""
    columns = {channel: name for name, channels in data.categorical.items() for channel in channels}
    return {name: columns.get(name, name) for name in data.channels}


def format_number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:,.4g}"


def _format_range(values: Array, unit: str) -> str:
    if not len(values):
        return ""
    minimum, median, maximum = map(
        format_number, map(float, (values.min(), np.median(values), values.max()))
    )
    return f"{minimum} to {maximum} {unit}".strip() + f", median {median}"


def count_groups(data: SeriesBuffers) -> int | None:
    return None if data.groups is None else len(np.unique(convert_to_strings(data.groups)))


def compute_missing_fraction(data: SeriesBuffers) -> float:
    return 1 - len(data.values) / max(1, len(data.times) * len(data.channels))


def count_labelled_series(data: SeriesBuffers) -> int:
    return 0 if data.labels is None else int((~is_missing(data.labels)).sum())


def _get_follow_up_durations(data: SeriesBuffers) -> Array:
    if data.labels is None or get_label_kind(data.labels) != "survival":
        return np.empty(0)
    return data.labels[(data.labels.dtype.names or ())[-1]][~is_missing(data.labels)]


def _get_known_label_columns(data: SeriesBuffers) -> dict[str, Array]:
    """Return the known values of each column of plain labels, by its name."""
    if data.labels is None or not len(data) or get_label_kind(data.labels) != "scalar":
        return {}
    columns = data.labels.reshape(len(data), -1).T
    names = get_target_names(None, data, len(columns))
    return {name: column[~is_missing(column)] for name, column in zip(names, columns, strict=True)}


def _pool_dynamic_labels(labels: Array) -> Array:
    return np.concatenate([row[row.dtype.names[-1]] if row.dtype.names else row for row in labels])


def get_numeric_targets(data: SeriesBuffers) -> dict[str, Array]:
    """Return the known values of each target, if the labels are quantities."""
    columns = _get_known_label_columns(data)
    if data.labels is not None and get_label_kind(data.labels) == "dynamic":
        labels = _pool_dynamic_labels(data.labels)
        is_numeric = has_numeric_targets(labels, replace(data, labels=labels))
        return {"0": labels[~is_missing(labels)].astype(float)} if is_numeric else {}
    if data.labels is None or not columns or not has_numeric_targets(data.labels, data):
        return {}
    return {name: column.astype(float) for name, column in columns.items()}


def compute_prevalences(data: SeriesBuffers) -> dict[str, float]:
    """Return the positive fraction of each binary column of a label matrix, where it is known."""
    if data.labels is None or not is_label_matrix(data.labels) or get_numeric_targets(data):
        return {}
    return {
        name: float(np.mean(column.astype(object) == classes[1]))
        for name, column in _get_known_label_columns(data).items()
        if len(column) and (classes := find_binary_classes(column))
    }


def name_events(labels: Array) -> Array:
    """Return the event of each survival label as text, or "censored"."""
    events = labels[(labels.dtype.names or ())[0]]
    return np.where(events.astype(bool), convert_to_strings(events), "censored")


def count_class_members(data: SeriesBuffers) -> dict[str, int]:
    """Count the series of each class or survival event, or the dynamic labels of each value."""
    labels = np.array([]) if data.labels is None else data.labels[~is_missing(data.labels)]
    if is_label_matrix(labels) or get_numeric_targets(data):
        return {}
    if (kind := get_label_kind(labels)) == "survival":
        labels = name_events(labels)
    elif kind == "dynamic":
        labels = _pool_dynamic_labels(labels)
    return dict(Counter(convert_to_strings(labels.ravel()).tolist()).most_common())
