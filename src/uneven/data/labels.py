"""Validation and encoding of labels, ids and groups, preserving their values and types."""

import warnings
from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

import numpy as np
lazy from sklearn.exceptions import DataConversionWarning

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array
from uneven.data.buffers import (
    SeriesBuffers,
)

UNLABELLED = -1
MAX_UNCHECKED_CLASSES = 12  # Integer labels with at most this many values are classes.
MAX_UNBALANCED_CLASSES = 30  # Above this, integer labels are classes only if balanced.
SINGLETON_GROUP_PREFIX = "series:"  # of the group name of a series that has no group


def create_structured_array(**fields: Array) -> Array:
    """Return a structured array with the given fields, which have equal lengths."""
    columns = list(fields.values())
    return np.asarray(np.rec.fromarrays(columns, names=list(fields))).view(
        [(name, column.dtype) for name, column in fields.items()]
    )


def create_ragged_array(rows: Sequence[object]) -> Array:
    """Return a one-dimensional object array of `rows`, even if they are arrays of one length."""
    return np.fromiter(rows, object, len(rows))


def get_label_kind(labels: Array) -> Literal["survival", "dynamic", "scalar"]:
    """Return whether `labels` are (event, duration) records, arrays of (time, label), or values."""
    if labels.dtype.names:
        return "survival"
    first = (
        next((item for item in labels.flat if item is not None), None)
        if labels.dtype == object
        else None
    )
    is_dynamic = isinstance(first, np.ndarray)
    return "dynamic" if is_dynamic else "scalar"


def is_missing(items: Array) -> Array:
    """Return whether each item is missing; for a matrix, whether each row is, entirely."""
    if items.ndim == 2:
        mask: Array = is_missing(items.ravel()).reshape(items.shape).all(axis=1)
        return mask
    if (kind := get_label_kind(items)) == "survival":
        return is_missing(items[(items.dtype.names or ())[-1]])
    if kind == "dynamic":
        return np.array([records is None or not len(records) for records in items])
    if items.dtype == object:
        # pandas' NA is neither None nor unequal to itself, so match its type name.
        flags = (item is None or type(item).__name__ == "NAType" or item != item for item in items)
        return np.fromiter(flags, bool, len(items))
    return np.isnan(items) if items.dtype.kind == "f" else np.zeros(len(items), bool)


def mask_as_missing(items: Array, mask: Array) -> Array:
    fill_value = np.array(np.nan, items.dtype) if items.dtype.kind == "f" else np.array(None)
    return np.where(mask, fill_value, items) if mask.any() else items


def convert_to_strings(items: Array) -> Array:
    """Return `items` as strings in which 7, 7.0 and "7" are equal, for matching across files."""
    if items.dtype.kind in "fO":
        normalized = (
            int(value) if isinstance(value, float) and value.is_integer() else value
            for value in items.tolist()
        )
        return np.array([str(item) for item in normalized], str)
    return items.astype(str)


def concatenate_preserving_types(parts: Sequence[Array]) -> Array:
    """Concatenate `parts` without NumPy's promotion of numbers to strings."""
    is_mixed = len({part.dtype.kind for part in parts}) > 1
    return np.concatenate(parts, dtype=object if is_mixed else None)


def get_group_names(groups: Array | None, ids: Array) -> Array:
    """Return each series' group as a string. A series without one forms a singleton group."""
    singleton_names = np.char.add(SINGLETON_GROUP_PREFIX, convert_to_strings(ids))
    return (
        singleton_names
        if groups is None
        else np.where(is_missing(groups), singleton_names, convert_to_strings(groups))
    )


def validate_targets(y: object, data: SeriesBuffers) -> Array:
    """Return `y` with one row per series, of any kind, aligned by id if it has a pandas index."""
    if y is None:
        raise InputError(
            "Fitting requires y to be passed, but the target y is None. Read the series "
            "with `label=`, and pass their labels."
        )
    if isinstance(y, list | tuple) and len(y) and isinstance(y[0], np.ndarray) and y[0].dtype.names:
        y = create_ragged_array(y)
    # NumPy would convert NaN in a list of strings to "nan".
    targets = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if targets.ndim and (order := find_row_order_by_id(y, data)) is not None:
        targets = targets[order]
    if targets.shape[:1] != (len(data),) or targets.ndim > 2:
        raise InputError(
            f"y has the shape {targets.shape}; expected ({len(data)},), one label for each series."
        )
    return targets


def get_target_names(y: object, data: SeriesBuffers, count: int) -> tuple[str, ...]:
    """Return the names of the `count` columns of `y`: its own, those that were read, or indices."""
    for names in (getattr(y, "columns", None), data.roles.get("label_columns")):
        if names is not None and len(names) == count:
            return tuple(map(str, names))
    return tuple(map(str, range(count)))


def is_label_matrix(labels: Array) -> bool:
    return labels.ndim == 2 and labels.shape[1] > 1


def check_not_dynamic(labels: Array) -> None:
    if get_label_kind(labels) == "dynamic":
        raise InputError(
            "y has labels that change in time; expected one label for each series. Use "
            "DynamicClassifier or DynamicRegressor, or read the series with `label=`."
        )


def validate_labels(y: object, data: SeriesBuffers) -> Array:
    """Return `y` as an array with one plain label per series."""
    labels, n_series = validate_targets(y, data), len(data)
    if labels.dtype.kind in "VmM":
        raise InputError(
            f"y has the dtype {labels.dtype}, which holds times or several fields; expected one "
            "class for each series. Bin the times, or use SurvivalModel."
        )
    check_not_dynamic(labels)
    if labels.shape == (n_series, 1):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        labels = labels[:, 0]
    if labels.shape != (n_series,):
        raise InputError(
            f"y has the shape {labels.shape}; expected ({n_series},), one label for each series. "
            "For several binary labels, fit a Classifier, and for several numbers a Regressor."
        )
    return labels


def validate_sample_weight(sample_weight: object, data: SeriesBuffers) -> Array | None:
    """Return a non-negative float for each series, aligned by id as labels are; or None."""
    if sample_weight is None:
        return None
    try:
        weights = np.asarray(sample_weight, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`sample_weight=` must be numbers ({error}).") from error
    if weights.ndim == 1 and (order := find_row_order_by_id(sample_weight, data)) is not None:
        weights = weights[order]
    if weights.shape != (len(data),) or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(
            f"`sample_weight=` has the shape {weights.shape}; expected ({len(data)},), a finite "
            "number of at least 0 for each series."
        )
    return weights


def find_row_order_by_id(y: object, data: SeriesBuffers) -> Array | None:
    """Return the row of a pandas `y` for each series, or None if `y` is matched by position."""
    index: Any = getattr(y, "index", None)
    if not (data.has_ids and hasattr(index, "names")):
        return None
    levels = (
        convert_to_strings(np.asarray(index.get_level_values(level_index)))
        for level_index in range(index.nlevels)
    )
    label_ids, series_ids = (
        reduce(lambda joined, level: joined + "/" + level, levels),
        convert_to_strings(data.ids),
    )
    if np.array_equal(label_ids, series_ids):
        return None
    is_found = np.isin(series_ids, label_ids)
    if (
        index.dtype.kind == "i"
        and index.name is None
        and _is_positional_index(np.asarray(index), data, is_found)
    ):
        return None
    if not is_found.all() or len(np.unique(label_ids)) < len(label_ids):
        raise InputError(
            f"y's index contains {is_found.sum():,} of the {len(series_ids):,} series ids; "
            "expected all of them, and no duplicates. Pass y.reindex(data.ids) to leave the "
            "others unlabelled, or y.to_numpy() to match by position."
        )
    order = np.argsort(label_ids)
    return order[np.searchsorted(label_ids[order], series_ids)]


def _is_positional_index(rows: Array, data: SeriesBuffers, is_found: Array) -> bool:
    """Return whether the unnamed integer index `rows` is pandas' default index, or a subset."""
    if not is_found.any() or np.array_equal(rows, np.arange(len(data))):
        return True
    if len(rows) != len(data) or data.ids.dtype.kind not in "iu":
        return False
    # For ascending ids, id minus row number is non-decreasing, and stays so in a subset.
    differences = (data.ids - rows)[np.argsort(rows)]
    return bool(differences[0] >= 0 and (np.diff(differences) >= 0).all())


def _is_continuous_target(classes: Array, class_indices: Array) -> bool:
    """Return whether integer labels resemble a count or a duration rather than class codes."""
    if len(classes) <= MAX_UNCHECKED_CLASSES:
        return False
    counts = np.bincount(class_indices)
    if len(classes) > MAX_UNBALANCED_CLASSES:
        return bool(np.ptp(counts) > 1 or counts.min() < 2)
    return bool(counts.max() >= 8 * counts.min() or np.ptp(classes) >= 1.2 * len(classes))


def _is_declared_numeric(labels: Array, data: SeriesBuffers) -> bool:
    """Return whether `labels` are those that were read with `label_type="number"`."""
    own = data.labels
    if data.roles.get("label_type") != "number" or own is None:
        return False
    return np.array_equal(labels, own, equal_nan=labels.dtype.kind == own.dtype.kind == "f")


def has_numeric_targets(labels: Array, data: SeriesBuffers) -> bool:
    """Return whether plain `labels`, a vector or a matrix, are quantities rather than classes."""
    columns = list(labels.T) if labels.ndim == 2 else [labels]
    numbers = [np.array(column[~is_missing(column)].tolist()) for column in columns]
    if not labels.size or any(column.dtype.kind not in "biuf" for column in numbers):
        return False
    if _is_declared_numeric(labels, data) or any(
        (column != np.round(column * 1.0)).any() for column in numbers
    ):
        return True
    if data.roles.get("label_type") == "class":
        return False
    if is_label_matrix(labels):
        return any(len(np.unique(column)) > 2 for column in numbers)
    return _is_continuous_target(*np.unique(numbers[0], return_inverse=True))


def find_binary_classes(column: Array) -> tuple[object, object] | None:
    """Return a label's (negative, positive) values, or None if it is not binary.

    The positive value is 1, True or "yes"; else the rarer. One that never occurs may be None.
    """
    values = np.array(column[~is_missing(column)].tolist())
    if values.dtype.kind == "f":
        if not (np.isfinite(values) & (values == values.round())).all():
            return None
        values = values.astype(int)
    classes, counts = np.unique(values, return_counts=True)
    if classes.dtype.kind in "biu" and np.isin(classes, (0, 1)).all():
        return (False, True) if classes.dtype == bool else (0, 1)
    if len(classes) > 2:
        return None
    pair = [*classes[np.argsort(-counts, kind="stable")].tolist(), None][:2]
    is_reversed = str(pair[0]).lower() in ("1", "true", "yes", "y")
    return (pair[1], pair[0]) if is_reversed else (pair[0], pair[1])


def choose_positive_class(classes: Array, prior: Array, positive: object = None) -> int | None:
    """Return the index of the positive one of two `classes`, or None if there are more.

    It is `positive` if given; else 1 or True; else the class with the lower `prior`.
    """
    names = convert_to_strings(classes).tolist()
    if positive is not None:
        name = convert_to_strings(np.array([positive]))[0]
        if len(names) != 2 or name not in names:
            raise InputError(
                f"`positive=` is {positive!r}; expected one of exactly two classes, and the "
                f"classes are {format_items(names)}."
            )
        return int(names.index(name))
    if len(names) != 2:
        return None
    for index, name in enumerate(names):
        if name.lower() in ("1", "true"):
            return index
    return int(prior[1] <= prior[0])


def encode_labels(y: object, data: SeriesBuffers) -> tuple[Array, Array]:
    """Return the sorted classes, and each series' class index or `UNLABELLED`."""
    labels = validate_labels(y, data)
    is_labelled = ~is_missing(labels)
    present_labels = labels[is_labelled]
    if present_labels.dtype == object:
        if len({isinstance(label, str) for label in present_labels}) > 1:
            raise InputError(
                "The labels mix strings and numbers; expected one type. Convert them first."
            )
        present_labels = np.array(present_labels.tolist())
    if (
        present_labels.dtype.kind in "fc"
        and (np.isinf(present_labels) | (present_labels != np.round(present_labels))).any()
    ):
        raise InputError(
            f"The labels are continuous ({format_items(np.unique(present_labels), 3)}); expected "
            "classes. Use Regressor, or bin them."
        )
    classes, class_indices = np.unique(present_labels, return_inverse=True)
    label_type = data.roles.get("label_type")
    if _is_declared_numeric(labels, data):
        raise InputError(
            "`label_type=` is 'number'; expected class labels. Use Regressor, or bin the labels."
        )
    if (
        present_labels.dtype.kind in "iuf"
        and label_type != "class"
        and _is_continuous_target(classes, class_indices)
    ):
        raise InputError(
            f"The labels look continuous: {len(classes):,} distinct numbers, from {classes[0]:g} "
            f"to {classes[-1]:g}, for {len(present_labels):,} series. Use Regressor, bin them or, "
            "if they are classes, pass them as strings or set `label_type=` to 'class'."
        )
    if len(classes) < 2:
        actual = f"only one class, {format_items(classes)}" if len(classes) else "no classes"
        raise InputError(f"The labels have {actual}; expected at least two classes.")
    codes = np.full(len(data), UNLABELLED)
    codes[is_labelled] = class_indices
    return classes, codes
