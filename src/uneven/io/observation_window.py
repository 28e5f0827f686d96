"""The range of times, from `start=` to `horizon=`, in which observations are kept."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.observations import Observations
from uneven.data.time_units import parse_duration
from uneven.io.accounting import RowAccounts, RowStatus
from uneven.io.options import ReadOptions

# Maps (series indices, raw times) to times since the origin.
ElapsedTimeFunction = Callable[[Array, Array], Array]
# An observation at a bound is kept, even if a change of unit has rounded it past the bound.
_RELATIVE_TOLERANCE = 4 * np.finfo(float).eps


class ObservationWindow(NamedTuple):
    """Inclusive bounds on the time since the origin."""

    start: float
    horizon: float

    @classmethod
    def from_options(cls, options: ReadOptions, unit: str | None) -> ObservationWindow:
        start = -np.inf if options.start is None else parse_duration(unit, options.start, "start")
        horizon = (
            np.inf if options.horizon is None else parse_duration(unit, options.horizon, "horizon")
        )
        if start > horizon:
            raise InputError(
                f"`start=` is {options.start!r}; expected at most `horizon=`, {options.horizon!r}."
            )
        return cls(
            start - _RELATIVE_TOLERANCE * abs(start), horizon + _RELATIVE_TOLERANCE * abs(horizon)
        )

    def contains_times(self, times: Array) -> Array:
        return (self.start <= times) & (times <= self.horizon)

    def truncate_observations(
        self,
        observations: Observations,
        compute_elapsed: ElapsedTimeFunction,
        accounts: RowAccounts,
    ) -> Observations:
        """Return the observations inside the window, with times since the origin."""
        times = compute_elapsed(observations.series, observations.times)
        observations = observations._replace(times=times)
        if (is_inside := self.contains_times(times)).all():
            return observations
        if not is_inside.any():
            keyword, bound = (
                ("horizon", self.horizon) if times.max() > self.horizon else ("start", self.start)
            )
            raise InputError(
                f"`{keyword}=` is {bound:g}, which excludes every observation: times start at "
                f"{times.min():g} and end at {times.max():g}. To measure from the start of each "
                "series, set `origin=` to 'first'."
            )
        if observations.rows is not None:
            accounts.set_status(observations.rows[~is_inside], RowStatus.OUTSIDE_THE_WINDOW)
        return observations.select_observations(is_inside)
