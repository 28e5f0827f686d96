"""The protocol of models that have a distance, and access to that distance."""

from contextlib import suppress
from typing import Protocol, runtime_checkable

from uneven.core.exceptions import InputError
from uneven.distances.base import Distance, resolve_distance


@runtime_checkable
class HasDistance(Protocol):
    """A model with a fitted distance. `distance_` raises AttributeError if it has none yet."""

    @property
    def distance_(self) -> Distance: ...


@runtime_checkable
class _SupportsFitCheck(Protocol):
    def _check_fitted(self) -> None: ...


def resolve_distance_or_model(source: object, parameter: str = "distance") -> Distance:
    """Return the distance that `source` is, names or has fitted. Errors name `parameter`."""
    if isinstance(source, Distance | str):
        return resolve_distance(source)
    if isinstance(source, HasDistance):
        if isinstance(source, _SupportsFitCheck):
            source._check_fitted()
        with suppress(AttributeError):  # from a Classifier that was fitted without neighbours
            return source.distance_
    raise InputError(
        f"`{parameter}=` is of type {type(source).__name__}, which has no distance; expected "
        f"{'a distance, its name, ' * (parameter == 'distance')}a MetricLearner, "
        "a NeighborsClassifier, or a Classifier fitted `with_neighbors=True`."
    )
