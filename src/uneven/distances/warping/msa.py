"""Multiple sequence alignment (Hogeweg and Hesper, 1984): every series warped onto one template."""

import numpy as np
from numpy.typing import DTypeLike
lazy from scipy.cluster.hierarchy import linkage

from uneven.core.memory import check_available_memory
from uneven.core.parallel import map_in_threads
from uneven.core.progress import track_progress
from uneven.core.types import Array, Labels
from uneven.data.ragged import split_into_chunks
from uneven.data.series import SeriesSet
from uneven.distances.base import CostEstimate, PreparedBlock, SeriesRepresentation
from uneven.distances.engine.points import VectorBlock, estimate_vector_costs
from uneven.distances.framed import FrameDistance, check_alignment_memory
from uneven.distances.pairwise import pairwise
from uneven.distances.warping.base import compute_checked_alignment
from uneven.distances.warping.dtw import DTW
from uneven.distances.warping.parameters import RecurrenceParameters
from uneven.kernels.jit import jit_kernel

MAX_TEMPLATE_SERIES = 1_000  # The linkage requires all pairwise distances.


class MSA(FrameDistance):
    """The Euclidean distance between series after DTW warps each onto a fitted template.

    The template is built along an average-linkage tree of the DTW distances. Each merge warps the
    shorter profile onto the longer one and averages them.

    Parameters
    ----------
    radius : int, default=None
        Sakoe-Chiba band radius of every DTW alignment. None leaves paths unconstrained.
    scale : bool or "auto", default="auto"
        Whether to standardize the channels. "auto" scales named channels, but not bare arrays.

    Examples
    --------
    >>> X = [np.array([0.0, 1.0, 2.0]), np.array([0.0, 2.0])]
    >>> MSA().fit(X).template_.shape
    (3, 1)
    """

    def __init__(self, radius: int | None = None, scale: bool | str = "auto") -> None:
        self.radius = radius
        self.scale = scale

    @property
    def is_metric(self) -> bool:
        return True

    def _get_recurrence(self) -> RecurrenceParameters:
        return DTW(self.radius).require_recurrence()

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        super()._fit_parameters(data, y)
        data = data[:: -(-len(data) // MAX_TEMPLATE_SERIES)]
        series = np.split(self._compute_frame_values(data), data.step_offsets[1:-1])
        # The tree is invariant to scale, so normalize the values to avoid float32 overflow.
        scale = max(np.abs(frames).max() for frames in series) or 1.0
        matrix = pairwise([frames / scale for frames in series], distance=DTW(self.radius))
        squared_distances = matrix[np.triu_indices(len(series), 1)].astype(float) ** 2
        merges = (
            linkage(squared_distances, "average")[:, :2].astype(int)
            if len(squared_distances)
            else []
        )
        profiles = {index: (frames, 1) for index, frames in enumerate(series)}
        for index, children in enumerate(merges, len(series)):
            (short_profile, short_count), (long_profile, long_count) = sorted(
                map(profiles.pop, children), key=_get_profile_sort_key
            )
            warped = _warp_to_template(short_profile, long_profile, self._get_recurrence())
            profiles[index] = (
                (short_count * warped + long_count * long_profile) / (short_count + long_count),
                short_count + long_count,
            )
        self.template_ = profiles.popitem()[1][0]

    def compute_representation(
        self, data: SeriesSet, dtype: DTypeLike, n_jobs: int | None
    ) -> SeriesRepresentation:
        template, recurrence = np.array(self.template_), self._get_recurrence()
        check_available_memory(
            8.0 * len(data) * template.size, "Warping the series", "Process the series in batches."
        )
        vectors = np.empty((len(data), *template.shape))

        def warp_chunk(chunk: slice) -> int:
            subset = data[chunk]
            for index, frames in enumerate(
                np.split(self._compute_frame_values(subset), subset.step_offsets[1:-1])
            ):
                vectors[chunk.start + index] = _warp_to_template(frames, template, recurrence)
            return len(subset)

        with track_progress("Warping", len(data)) as advance:
            for series_count in map_in_threads(
                warp_chunk, split_into_chunks(data.lengths * template.size, 5e7), n_jobs
            ):
                advance(series_count)
        return vectors.reshape(len(data), -1)

    def estimate_costs(self, items: SeriesRepresentation) -> CostEstimate:
        return estimate_vector_costs(np.asarray(items))

    def prepare_block(self, items: SeriesRepresentation, dtype: DTypeLike) -> PreparedBlock:
        return VectorBlock(np.asarray(items), dtype)

    def _compute_alignment(self, x: SeriesSet, y: SeriesSet) -> Array:
        """Return weights that pair the frames that are aligned to the same template frame."""
        assignments = []
        for frames in (self._compute_frame_values(x), self._compute_frame_values(y)):
            check_alignment_memory(len(frames) * max(len(self.template_), len(y.times)))
            cells = compute_checked_alignment(
                frames, np.array(self.template_), self._get_recurrence()
            )[0]
            assignment = np.zeros((len(frames), len(self.template_)))
            assignment[cells[:, 0], cells[:, 1]] = 1
            assignments.append(assignment / assignment.sum(axis=0))
        weights: Array = assignments[0] @ assignments[1].T
        return weights


def _get_profile_sort_key(profile: tuple[Array, int]) -> tuple[int, int, float]:
    """Order profiles by length, series count and squared norm. The greater is the warp target."""
    frames, count = profile
    return len(frames), count, float(np.square(frames).sum())


def _warp_to_template(series: Array, template: Array, recurrence: RecurrenceParameters) -> Array:
    return _average_aligned_frames(
        series, compute_checked_alignment(series, template, recurrence)[0], len(template)
    )


@jit_kernel
def _average_aligned_frames(series: Array, cells: Array, length: int) -> Array:
    """Return, for each template frame, the mean of the frames of `series` aligned to it."""
    means, counts = np.zeros((length, series.shape[1])), np.zeros(length)
    for step in range(len(cells)):
        i, j = cells[step, 0], cells[step, 1]
        counts[j] += 1
        for channel in range(series.shape[1]):
            means[j, channel] += (series[i, channel] - means[j, channel]) / counts[j]
    return means
