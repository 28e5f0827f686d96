"""Protocols for what only some models can do. None of them imports PyTorch."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from uneven.core.exceptions import InputError
from uneven.core.types import Array, Labels
from uneven.data.series import SeriesSet
from uneven.tasks.base import Estimator, Task


class MissingCapabilityError(InputError, AttributeError):
    """The class has this member, but the model was fitted without what it needs."""


@runtime_checkable
class HasTask(Protocol):
    """A model that was fitted on labels."""

    task_: Task


@runtime_checkable
class CreatesTask(Protocol):
    """A model that can be fitted on labels."""

    def _create_task(self, data: SeriesSet, y: Labels | None) -> Task: ...


@runtime_checkable
class PredictsOverTime(Protocol):
    predict_over_time: Callable[..., object]


@runtime_checkable
class SupportsImputation(Protocol):
    impute: Callable[..., object]


@runtime_checkable
class SupportsForecasting(Protocol):
    forecast: Callable[..., object]


@runtime_checkable
class SupportsSampling(Protocol):
    sample: Callable[..., SeriesSet]


@runtime_checkable
class SupportsEmbedding(Protocol):
    transform: Callable[[SeriesSet], Array]
    get_feature_names_out: Callable[[], Array]


@runtime_checkable
class SupportsNeighbors(Protocol):
    kneighbors: Callable[..., tuple[Array, Array]]


@runtime_checkable
class SupportsRecalibration(Protocol):
    recalibrate: Callable[..., Estimator]
