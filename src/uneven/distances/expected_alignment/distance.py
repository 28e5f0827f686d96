"""Expected alignment (DECADE; Che et al., 2017), computed exactly instead of sampled."""

from numbers import Integral

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.exceptions import InputError, check_choice
from uneven.core.parallel import map_in_threads
from uneven.core.types import Array, Labels
from uneven.data.ragged import split_into_chunks
from uneven.data.schema import drop_steps
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import CostEstimate, PreparedBlock, SeriesRepresentation
from uneven.distances.engine.points import VectorBlock, estimate_vector_costs
from uneven.distances.expected_alignment import legendre
from uneven.distances.expected_alignment.prepared import ExpectedAlignmentBlock
from uneven.distances.expected_alignment.vectors import allocate_vectors, compute_legendre_vectors
from uneven.distances.framed import FrameDistance, check_alignment_memory, check_frame_counts
from uneven.kernels.costs import COST_CODES
from uneven.preprocessing.interpolation import CLOCKS, FrameInterpolator

MAX_PATH_LENGTH = 200_000


class ExpectedAlignment(FrameDistance):
    """The mean cost E(x, y) over all monotone alignment paths between two series.

    Parameters
    ----------
    path_lengths : tuple of (int, int), default=None
        Inclusive range of path lengths. Longer paths stay closer to lock-step alignment. None uses
        the range from the median number of time steps to 1.5 times that number.
    cost : {"euclidean", "squared", "manhattan", "chebyshev"}, default="euclidean"
        Local cost between two frames.
    debias : bool, default=True
        Whether to return √(2E(x, y) − E(x, x) − E(y, y)). If False, return E(x, y), which is
        nonzero on identical series and favors low-variance series as neighbors.
    clock : {"auto", "index", "time"}, default="auto"
        "index" aligns time steps, rescaling series to a common length. "time" aligns timestamps
        within the fitted window. "auto" selects "index" for arrays and for complete, regularly
        sampled series.
    scale : bool or "auto", default="auto"
        Whether to standardize the channels. "auto" scales named channels, but not bare arrays.

    Examples
    --------
    >>> x, y = np.array([0.0, 1.0, 2.0]), np.array([0.0, 2.0])
    >>> ExpectedAlignment().alignment(x, y).shape
    (3, 2)
    """

    def __init__(
        self,
        path_lengths: tuple[int, int] | None = None,
        cost: str = "euclidean",
        debias: bool = True,
        clock: str = "auto",
        scale: bool | str = "auto",
    ) -> None:
        self.path_lengths = path_lengths
        self.cost = cost
        self.debias = debias
        self.clock = clock
        self.scale = scale

    @property
    def is_metric(self) -> bool:
        # The debiased value is a metric only for costs of negative type; Chebyshev is not one.
        return bool(self.debias) and self.cost != "chebyshev"

    @property
    def is_embedded(self) -> bool:
        """Whether the distance is the Euclidean distance between the rows of `transform`."""
        return bool(self.debias) and self.cost == "squared"

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        check_choice("cost", self.cost, COST_CODES)
        check_choice("clock", self.clock, CLOCKS)
        check_frame_counts(data.lengths, data)
        median_length = int(np.median(data.lengths))
        lengths = (
            (median_length, median_length * 3 // 2)
            if self.path_lengths is None
            else self.path_lengths
        )
        if not (
            np.shape(lengths) == (2,)
            and all(isinstance(length, Integral) for length in lengths)
            and 1 <= lengths[0] <= lengths[1] <= MAX_PATH_LENGTH
        ):
            raise InputError(
                f"`path_lengths=` is {lengths!r}; expected integers (lo, hi) with "
                f"1 <= lo <= hi <= {MAX_PATH_LENGTH:,}."
            )
        self.path_lengths_ = int(lengths[0]), int(lengths[1])
        self.interpolator_ = FrameInterpolator.fit(data, self.clock)

    def validate_input(self, X: SeriesLike) -> SeriesSet:
        data = super().validate_input(X)
        if self.clock_ == "time":
            self.schema_.check_has_times(data)
            data = drop_steps(data, np.diff(data.value_offsets) == 0)
        if not self.is_embedded:
            check_frame_counts(self._estimate_frame_counts(data), data)
        self.interpolator_.warn_outside_window(data)
        return data

    def transform(self, X: SeriesLike) -> Array:
        """Return the Legendre vector of each series.

        Parameters
        ----------
        X : SeriesSet or array-like
            Series with the fitted channels.

        Returns
        -------
        ndarray of shape (n_series, n_features)
            Vectors whose Euclidean distances equal this distance with cost="squared" and
            debias=True.
        """
        self._check_fitted()
        return self.compute_vectors(self.validate_input(X), np.float32, -1)

    def get_spectrum(self, dtype: DTypeLike) -> legendre.LegendreSpectrum:
        return legendre.compute_spectrum(self.path_lengths_, np.dtype(dtype))

    def compute_vectors(self, data: SeriesSet, dtype: DTypeLike, n_jobs: int | None) -> Array:
        """Return float64 Legendre vectors, truncated to the terms that `dtype` can resolve."""
        sqrt_eigenvalues = self.get_spectrum(dtype).sqrt_eigenvalues
        vectors = allocate_vectors(len(data), len(data.channels) * len(sqrt_eigenvalues), float)
        # Sort by length, so that the series of a chunk share their Legendre factors.
        order = np.argsort(data.lengths, kind="stable")
        sizes = data.lengths[order] * (len(data.channels) + 1)

        def embed_chunk(chunk: slice) -> None:
            vectors[order[chunk]] = compute_legendre_vectors(
                data[order[chunk]], self.interpolator_, sqrt_eigenvalues
            )

        list(map_in_threads(embed_chunk, split_into_chunks(sizes, 150_000), n_jobs))
        return vectors

    def compute_representation(
        self, data: SeriesSet, dtype: DTypeLike, n_jobs: int | None
    ) -> SeriesRepresentation:
        return self.compute_vectors(data, dtype, n_jobs) if self.is_embedded else data

    def estimate_costs(self, items: SeriesRepresentation) -> CostEstimate:
        if not isinstance(items, SeriesSet):
            return estimate_vector_costs(items)
        frame_counts, spectrum = self._estimate_frame_counts(items), self.get_spectrum(np.float32)
        n_terms, channels = len(spectrum.sqrt_eigenvalues), len(items.channels)
        band_fraction = min(1.0, 12 / np.sqrt(spectrum.min_path_length))
        # On the index clock, series of equal length share their Legendre factors.
        sharing_factor = (
            np.minimum(np.bincount(frame_counts)[frame_counts], 16) if self.clock_ == "index" else 1
        )
        relative_cost = frame_counts * np.sqrt(
            band_fraction * (channels + 4 + n_terms / sharing_factor)
        )
        return CostEstimate(
            relative_cost,
            frame_counts * (20 * channels + 8 * n_terms / sharing_factor + 32),
            192,
            np.where(n_terms > 10 * channels + 40, sharing_factor, 1),
        )

    def prepare_block(self, items: SeriesRepresentation, dtype: DTypeLike) -> PreparedBlock:
        if isinstance(items, SeriesSet):
            return ExpectedAlignmentBlock(self, self.interpolator_.compute_frames(items), dtype)
        return VectorBlock(items, dtype)

    def _compute_alignment(self, x: SeriesSet, y: SeriesSet) -> Array:
        frames = [self.interpolator_.compute_frames(series) for series in (x, y)]
        check_alignment_memory(len(frames[0].starts) * len(frames[1].starts))
        sqrt_eigenvalues = self.get_spectrum(np.float64).sqrt_eigenvalues
        x_factors, y_factors = (
            legendre.build_legendre_basis(series, sqrt_eigenvalues, np.float64).factors
            for series in frames
        )
        weights: Array = np.maximum(x_factors @ y_factors.T, 0)
        return weights

    def _estimate_frame_counts(self, data: SeriesSet) -> Array:
        """Return upper bounds. On the time clock, each gap and each event may add one frame."""
        if self.clock_ == "index":
            return data.lengths
        gap_counts = data.lengths * len(data.channels) - data.counts
        bounds: Array = data.lengths * (1 + bool(data.events)) + gap_counts
        return bounds.clip(max=data.counts + 1)
