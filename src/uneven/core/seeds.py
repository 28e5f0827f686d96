"""Seed resolution that does not use a global random generator."""

import numpy as np

from uneven.core.exceptions import check_integer
from uneven.core.types import Seed


def resolve_seed(random_state: Seed) -> int:
    """Return an integer seed for any `random_state` that scikit-learn accepts, or a Generator."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    check_integer("random_state", random_state, least=0)
    return int(random_state) % 2**32
