"""What a model records about its fit for its model card: scores and library versions."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Self
lazy from importlib import metadata

from uneven.models.drift_reference import round_significant

RECORDED_LIBRARIES = ("numpy", "scipy", "scikit-learn", "lightgbm", "torch", "numba", "polars")
SCORE_DIGIT_COUNT = 4


@dataclass(frozen=True)
class Validation:
    """The metrics of the out-of-fold predictions of `fit`."""

    scores: Mapping[str, float]
    series_count: int
    landmark: float | None = None

    @classmethod
    def from_metrics(
        cls, metrics: Mapping[str, float], series_count: int, landmark: float | None = None
    ) -> Self:
        """Keep the metrics that are defined, rounded."""
        scores = {
            name: round_significant(value, SCORE_DIGIT_COUNT)
            for name, value in metrics.items()
            if math.isfinite(value)
        }
        return cls(scores, series_count, landmark)


@cache
def collect_versions() -> Mapping[str, str]:
    """Return the versions of uneven and of its main libraries, without importing them."""
    versions = {"uneven": resolve_name("uneven:__version__")}
    for name in RECORDED_LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # A frozen application has no metadata.
            versions[name] = metadata.version(name)
    return versions
