"""Frame-by-frame distance, without alignment."""

import numpy as np
from numpy.typing import DTypeLike
lazy from scipy.sparse import csr_array

from uneven.core.exceptions import check_choice
from uneven.core.memory import check_available_memory
from uneven.core.types import Array, Labels
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.data.series import SeriesSet
from uneven.distances.base import CostEstimate, PreparedBlock, SeriesRepresentation
from uneven.distances.engine.points import VectorBlock, estimate_vector_costs
from uneven.distances.framed import FrameDistance, check_alignment_memory
from uneven.kernels.costs import MANHATTAN, SQUARED

NORM_COST_CODES = {"euclidean": SQUARED, "manhattan": MANHATTAN}


class LockStep(FrameDistance):
    """The norm of the difference of two series, resampled to the maximum fitted length.

    Parameters
    ----------
    norm : {"euclidean", "manhattan"}, default="euclidean"
        The norm, taken over all frames and channels.
    scale : bool or "auto", default="auto"
        Whether to standardize the channels. "auto" scales named channels, but not bare arrays.

    Examples
    --------
    >>> LockStep()(np.array([0.0, 0.0]), np.array([3.0, 4.0]))
    5.0
    """

    def __init__(self, norm: str = "euclidean", scale: bool | str = "auto") -> None:
        self.norm = norm
        self.scale = scale

    @property
    def is_metric(self) -> bool:
        return True

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        check_choice("norm", self.norm, NORM_COST_CODES)
        super()._fit_parameters(data, y)
        self.length_ = int(data.lengths.max())

    def compute_resampling_weights(self, offsets: Array) -> tuple[Array, Array, Array]:
        """Return the sparse resampling matrix as (output frames, input frames, weights).

        Frames of a series shorter than `length_` are repeated; those of a longer one are averaged.
        """
        lengths = np.diff(offsets)
        bounds = compute_offsets(np.maximum(lengths, self.length_))
        series_ids = get_segment_ids(bounds)
        numerators, denominators = (
            2 * (np.arange(len(series_ids)) - bounds[series_ids]) + 1,
            2 * np.diff(bounds)[series_ids],
        )
        output_frames = series_ids * self.length_ + self.length_ * numerators // denominators
        input_frames = offsets[series_ids] + lengths[series_ids] * numerators // denominators
        return output_frames, input_frames, 1 / np.bincount(output_frames)[output_frames]

    def _build_resampling_matrix(self, data: SeriesSet) -> csr_array:
        output_frames, input_frames, weights = self.compute_resampling_weights(data.step_offsets)
        return csr_array((weights, (output_frames, input_frames)))

    def compute_representation(
        self, data: SeriesSet, dtype: DTypeLike, n_jobs: int | None
    ) -> SeriesRepresentation:
        cell_count = len(data) * self.length_ * (len(data.channels) + 1)
        check_available_memory(
            8.0 * cell_count, "Resampling the series", "Process the series in batches."
        )
        vectors: Array = self._build_resampling_matrix(data) @ self._compute_frame_values(data)
        return vectors.reshape(len(data), -1)

    def estimate_costs(self, items: SeriesRepresentation) -> CostEstimate:
        return estimate_vector_costs(np.asarray(items))

    def prepare_block(self, items: SeriesRepresentation, dtype: DTypeLike) -> PreparedBlock:
        return VectorBlock(np.asarray(items), dtype, NORM_COST_CODES[self.norm])

    def _compute_alignment(self, x: SeriesSet, y: SeriesSet) -> Array:
        check_alignment_memory(len(x.times) * len(y.times))
        weights: Array = (
            self._build_resampling_matrix(x).T @ self._build_resampling_matrix(y)
        ).toarray()
        return weights
