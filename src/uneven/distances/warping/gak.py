"""The global alignment kernel (Cuturi, 2011), as a distance."""

import numpy as np

from uneven.core.exceptions import check_scale
from uneven.core.types import Array, Labels
from uneven.data.series import SeriesSet
from uneven.distances.warping.base import WarpingDistance
from uneven.distances.warping.parameters import RecurrenceParameters

BANDWIDTH_SAMPLE_SERIES, BANDWIDTH_SAMPLE_FRAMES = 256, 100


class GAK(WarpingDistance):
    """The distance √(2 − 2k), where k is the normalized global alignment kernel.

    The kernel sums a similarity over all warping paths.

    Parameters
    ----------
    sigma : float, default=None
        Kernel bandwidth. None uses twice the median distance between frames, times the square root
        of the median series length.
    debias : bool, default=True
        Whether to normalize the kernel. If False, the value is −log of the unnormalized kernel,
        which is not a metric and is negative between similar series.
    scale : bool or "auto", default="auto"
        Whether to standardize the channels. "auto" scales named channels, but not bare arrays.

    Examples
    --------
    >>> x = np.array([0.0, 1.0, 2.0])
    >>> GAK(sigma=1.0)(x, x)
    0.0
    """

    def __init__(
        self, sigma: float | None = None, debias: bool = True, scale: bool | str = "auto"
    ) -> None:
        self.sigma = sigma
        self.debias = debias
        self.scale = scale

    @property
    def is_metric(self) -> bool:
        return bool(self.debias)

    @property
    def is_debiased(self) -> bool:
        return bool(self.debias)

    def get_recurrence(self) -> RecurrenceParameters | None:
        sigma = getattr(self, "sigma_", self.sigma)
        if sigma is None:
            return None
        check_scale("sigma", sigma)
        return RecurrenceParameters(inverse_temperature=0.5 / float(sigma) ** 2, is_gak=True)

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        super()._fit_parameters(data, y)
        self.sigma_ = self._estimate_bandwidth(data)

    def _estimate_bandwidth(self, data: SeriesSet) -> float:
        if self.sigma is not None:
            return float(self.sigma)
        frames = self._compute_frame_values(data[:: -(-len(data) // BANDWIDTH_SAMPLE_SERIES)])
        # Sample at quantiles of the norm, so that the sample is independent of the series order.
        norm_order = np.argsort(np.einsum("ij,ij->i", frames, frames), kind="stable")
        sample = frames[
            norm_order[
                (
                    np.arange(0.5, BANDWIDTH_SAMPLE_FRAMES) * len(frames) / BANDWIDTH_SAMPLE_FRAMES
                ).astype(int)
            ]
        ]
        distances = np.concatenate(
            [np.linalg.norm(sample[:index] - sample[index], axis=1) for index in range(len(sample))]
        )
        median_distance = np.median(distances[distances > 0]) if distances.any() else 1.0
        return float(np.clip(2 * median_distance * np.sqrt(np.median(data.lengths)), 1e-100, 1e100))

    def finalize_distances(self, values: Array) -> Array:
        """Convert the block output −log k, which ranks pairs even if k underflows, to √(2 − 2k)."""
        if not self.debias:
            return values
        np.expm1(np.negative(values, out=values), out=values)
        values *= -2
        distances: Array = np.sqrt(values, out=values)
        return distances
