"""Soft-DTW (Cuturi and Blondel, 2017), and its divergence (Blondel, Mensch and Vert, 2021)."""

from uneven.core.exceptions import check_scale
from uneven.distances.warping.base import WarpingDistance
from uneven.distances.warping.parameters import RecurrenceParameters


class SoftDTW(WarpingDistance):
    """A smooth version of squared DTW: S = −γ log Σ exp(−cost / γ) over all warping paths.

    Parameters
    ----------
    gamma : float, default=1.0
        Smoothing parameter γ, in squared units of the values.
    debias : bool, default=True
        Whether to return the divergence S(x, y) − ½S(x, x) − ½S(y, y). If False, return S(x, y),
        which is nonzero on identical series and can be negative.
    scale : bool or "auto", default="auto"
        Whether to standardize the channels. "auto" scales named channels, but not bare arrays.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.array([0.0, 1.0, 2.0])
    >>> SoftDTW(gamma=0.1)(x, x)
    0.0
    """

    def __init__(self, gamma: float = 1.0, debias: bool = True, scale: bool | str = "auto") -> None:
        self.gamma = gamma
        self.debias = debias
        self.scale = scale

    @property
    def is_metric(self) -> bool:
        return False

    @property
    def is_debiased(self) -> bool:
        return bool(self.debias)

    def get_recurrence(self) -> RecurrenceParameters:
        check_scale("gamma", self.gamma)
        return RecurrenceParameters(inverse_temperature=1 / float(self.gamma))
