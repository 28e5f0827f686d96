"""Type aliases shared by all packages."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Label = str | int | float | bool
type Labels = ArrayLike | Sequence[Label | None]  # None or NaN marks an unlabelled series.
type Seed = int | np.random.RandomState | np.random.Generator | None
type PathLike = str | os.PathLike[str]
