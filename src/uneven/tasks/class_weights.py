"""The parameter `class_weight`, as in scikit-learn, for one label or several."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from uneven.core.exceptions import InputError, check_non_negative, format_items
from uneven.core.types import Array
from uneven.data.labels import convert_to_strings
from uneven.tasks.base import Targets

type ClassWeight = Mapping[Any, float] | Sequence[Mapping[Any, float]] | str | None


def apply_class_weights(targets: Targets, classes: Array, class_weight: ClassWeight) -> Targets:
    """Multiply each weight by that of its class, keeping the total weight of each output.

    `classes` has the shape (classes,) for one-hot targets, or (labels, 2) for binary labels.
    """
    if class_weight is None:
        return targets
    is_multilabel = classes.ndim == 2
    # The class index and the weight of each series, in a row for each label
    indices = targets.values.T.astype(int) if is_multilabel else targets.values.argmax(1)[None]
    weights = targets.weights.T[: len(indices)].astype(float)
    classes = np.atleast_2d(classes)
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.array(
            [np.bincount(*pair, classes.shape[1]) for pair in zip(indices, weights, strict=True)]
        )
        factors = 1 / np.where(totals > 0, totals, 1)
    else:
        factors = _look_up_factors(classes, class_weight)
    weighted = weights * np.take_along_axis(factors, indices, 1)
    weighted *= (weights.sum(1) / weighted.sum(1).clip(min=1e-300))[:, None]
    return targets._replace(weights=np.broadcast_to(weighted.T, targets.values.shape))


def _look_up_factors(classes: Array, class_weight: ClassWeight) -> Array:
    """Return the weight of each of the (labels, classes) `classes`; 1 if it is not given."""
    if isinstance(class_weight, Mapping):
        return _look_up_mapping(classes.ravel(), class_weight).reshape(classes.shape)
    if (
        isinstance(class_weight, list | tuple)
        and len(class_weight) == len(classes)
        and all(isinstance(mapping, Mapping) for mapping in class_weight)
    ):
        return np.array(list(map(_look_up_mapping, classes, class_weight, strict=True)))
    raise InputError(
        f"`class_weight=` is {class_weight!r}; expected 'balanced', a mapping from classes to "
        "weights, or a list with a mapping for each label."
    )


def _look_up_mapping(classes: Array, mapping: Mapping[Any, float]) -> Array:
    factors, is_given, unknown = np.ones(len(classes)), np.zeros(len(classes), bool), []
    for key, weight in mapping.items():
        check_non_negative("class_weight", weight)
        is_match = convert_to_strings(classes) == convert_to_strings(np.array([key]))
        is_match |= classes.astype(object) == key
        factors[is_match], is_given[is_match] = weight, True
        unknown += [] if is_match.any() else [key]
    # If every class has a weight, another key is a class that this training fold lacks.
    if unknown and not (is_given | np.equal(classes.astype(object), np.array(None))).all():
        raise InputError(
            f"`class_weight=` has the keys {format_items(unknown)}; expected the classes, "
            f"{format_items(dict.fromkeys(classes.tolist()))}."
        )
    return factors
