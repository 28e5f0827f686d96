"""I-SEA (Rambhatla, Che and Liu, 2022): expected alignment with importance-weighted paths."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from uneven.core.exceptions import InputError, check_choice, check_integer
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Labels, Seed
from uneven.data.series import SeriesSet
from uneven.distances.base import CostEstimate, PreparedBlock, SeriesRepresentation
from uneven.distances.expected_alignment.distance import ExpectedAlignment
from uneven.distances.isea import paths, weights
from uneven.distances.isea.prepared import ControlVariateBlock, ImportanceSamplingBlock
from uneven.distances.isea.weights import PATH_SCORE_FUNCTIONS, PathWeight

MAX_TOTAL_PATH_STEPS = 100_000_000  # over all of a pair's paths


class ISEA(ExpectedAlignment):
    """Expected alignment with importance weights. It can violate the triangle inequality.

    Parameters
    ----------
    path_lengths : tuple of (int, int), default=None
        Inclusive range of path lengths; see `ExpectedAlignment`.
    cost : {"euclidean", "squared", "manhattan", "chebyshev"}, default="euclidean"
        Local cost between two frames.
    debias : bool, default=True
        Whether to return √(2E(x, y) − E(x, x) − E(y, y)) instead of E(x, y).
    clock : {"auto", "index", "time"}, default="auto"
        Whether to align time steps or timestamps; see `ExpectedAlignment`.
    n_paths : int, default=10
        Paths per pair, rounded up to an even number if method="controlled".
    rounds : int, default=4
        Number of KDE updates of the path length distribution. 0 is the paper's WIS-Unif.
    weight : str or callable, default="cosine"
        "cosine", "linear", "polynomial", "sigmoid", "softmax", "rbf", "laplacian", or a function
        from `PathStatistics` to nonnegative scores.
    method : {"controlled", "sampled"}, default="controlled"
        "controlled" corrects the exact expected alignment with one sample of paths shared by all
        pairs. "sampled" is the paper's Algorithm 1, with new paths for each pair and round.
    random_state : int, RandomState, Generator or None, default=0
        Seed of the paths, resolved in `fit`.
    scale : bool or "auto", default="auto"
        Whether to standardize the channels. "auto" scales named channels, but not bare arrays.

    Examples
    --------
    >>> x = np.array([0.0, 1.0, 2.0])
    >>> ISEA(n_paths=20)(x, x)
    0.0
    """

    def __init__(
        self,
        path_lengths: tuple[int, int] | None = None,
        cost: str = "euclidean",
        debias: bool = True,
        clock: str = "auto",
        n_paths: int = 10,
        rounds: int = 4,
        weight: PathWeight = "cosine",
        method: str = "controlled",
        random_state: Seed = 0,
        scale: bool | str = "auto",
    ) -> None:
        super().__init__(path_lengths, cost, debias, clock, scale)
        self.n_paths = n_paths
        self.rounds = rounds
        self.weight = weight
        self.method = method
        self.random_state = random_state

    @property
    def is_metric(self) -> bool:
        return False

    @property
    def is_embedded(self) -> bool:
        return False

    def _fit_parameters(self, data: SeriesSet, y: Labels | None) -> None:
        check_integer("n_paths", self.n_paths)
        check_integer("rounds", self.rounds, least=0)
        check_choice("method", self.method, ("controlled", "sampled"))
        if not callable(self.weight):
            check_choice("weight", self.weight, PATH_SCORE_FUNCTIONS)
        super()._fit_parameters(data, y)
        if self.n_paths * self.path_lengths_[1] > MAX_TOTAL_PATH_STEPS:
            raise InputError(
                f"`n_paths=` is {self.n_paths:,} and the maximum path length is "
                f"{self.path_lengths_[1]:,}; expected their product to be "
                f"at most {MAX_TOTAL_PATH_STEPS:,}."
            )
        self.seed_ = resolve_seed(self.random_state)

    def estimate_costs(self, items: SeriesRepresentation) -> CostEstimate:
        relative_cost, memory_bytes, _, sharing_factor = super().estimate_costs(items)
        steps = self.n_paths * self.path_lengths_[1]
        path_cost = steps * (len(self.schema_.channels) + 4.0)
        if self.method == "sampled":
            # This method is not vectorized, and samples new paths for every pair.
            relative_cost = np.full(len(relative_cost), np.sqrt(50 * path_cost * (self.rounds + 1)))
        max_block_size = max(1, int(400 / np.sqrt(self.n_paths)))
        return CostEstimate(
            np.sqrt(relative_cost**2 + path_cost),
            memory_bytes + 8 * steps,
            min(max_block_size, 128),
            sharing_factor,
        )

    def prepare_block(self, items: SeriesRepresentation, dtype: DTypeLike) -> PreparedBlock:
        assert isinstance(items, SeriesSet)
        return self._build_block(items, dtype)

    def _build_block(
        self, data: SeriesSet, dtype: DTypeLike
    ) -> ControlVariateBlock | ImportanceSamplingBlock:
        if self.method == "sampled":
            return ImportanceSamplingBlock(
                self, self.interpolator_.compute_frames(data), np.float64
            )
        return ControlVariateBlock(self, self.interpolator_.compute_frames(data), dtype)

    def _compute_alignment(self, x: SeriesSet, y: SeriesSet) -> Array:
        alignment = super()._compute_alignment(x, y) * (self.method == "controlled")
        x_block: Any = self._build_block(x, np.float64)
        y_block = self._build_block(y, np.float64)
        _, path_weights, *lengths_and_seeds = x_block.compute_weighted_paths(
            y_block, x_block.all_indices, y_block.all_indices
        )
        if self.method == "controlled":
            path_weights = weights.compute_weight_correction(
                np, np.eye(len(path_weights)), path_weights
            )[:, None]
        for path_weight, length, *seeds in zip(
            *(array[:, 0] for array in (path_weights, *lengths_and_seeds)), strict=True
        ):
            steps = np.empty((2, length), np.int64)
            for block, seed, series_steps in zip((x_block, y_block), seeds, steps, strict=True):
                paths.sample_path_steps(block.frames, 0, seed, series_steps)
            np.add.at(alignment, tuple(steps), path_weight / length)
        return alignment
