"""Dynamic time warping."""

from uneven.core.exceptions import check_integer
from uneven.core.types import Array
from uneven.data.series import SeriesLike
from uneven.distances.framed import MAX_SERIES_FRAMES
from uneven.distances.warping.base import WarpingDistance
from uneven.distances.warping.parameters import RecurrenceParameters


class DTW(WarpingDistance):
    """The square root of the minimum sum of squared distances along a warping path.

    Parameters
    ----------
    radius : int, default=None
        Sakoe-Chiba band radius in frames, in addition to the difference in length. None leaves the
        path unconstrained.
    scale : bool or "auto", default="auto"
        Whether to standardize the channels. "auto" scales named channels, but not bare arrays.

    Examples
    --------
    >>> import numpy as np
    >>> DTW()(np.array([0.0, 1.0, 2.0]), np.array([0.0, 2.0]))
    1.0
    """

    def __init__(self, radius: int | None = None, scale: bool | str = "auto") -> None:
        self.radius = radius
        self.scale = scale

    @property
    def is_metric(self) -> bool:
        return False

    def get_recurrence(self) -> RecurrenceParameters | None:
        if self.radius is None:
            return RecurrenceParameters()
        check_integer("radius", self.radius, least=0)
        return RecurrenceParameters(min(int(self.radius), MAX_SERIES_FRAMES))

    def path(self, x: SeriesLike, y: SeriesLike) -> Array:
        """Return the optimal warping path between two series.

        Parameters
        ----------
        x, y : SeriesSet or array-like
            One series each.

        Returns
        -------
        ndarray of shape (path_length, 2)
            The matched (step of x, step of y) indices, in increasing order.
        """
        distance, x_series, y_series = self._prepare_pair(x, y)
        return distance._backtrack_alignment(x_series, y_series)[0][::-1].astype(int)
