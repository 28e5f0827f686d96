"""`MetricLearner`: a frame encoder trained so that alignment distances separate classes."""

import copy
from typing import Any, NamedTuple, Protocol, cast, runtime_checkable

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import nn

from uneven.core.devices import resolve_device
from uneven.core.exceptions import (
    InputError,
    check_choice,
    check_holdout_fraction,
    check_integer,
    check_positive,
)
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Seed
from uneven.data.labels import UNLABELLED
from uneven.data.schema import is_evenly_spaced
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import Distance, resolve_distance
from uneven.distances.warping.dtw import DTW
from uneven.distances.warping.gak import GAK
from uneven.distances.warping.soft_dtw import SoftDTW
from uneven.models.base import SeriesEmbedder
from uneven.models.batching import run_in_batches
from uneven.models.neighbors.classifier import NeighborModel, compute_vote_fractions
from uneven.models.neighbors.learned_distance import LearnedDistance, create_default_distance
from uneven.nn.alignment.distances import AlignmentDistances, check_differentiable
from uneven.nn.batch import Batch
from uneven.nn.losses.metric import LOSSES
from uneven.nn.objectives.metric import MetricObjective
from uneven.nn.training.trainer import train_objective, use_torch_seed
from uneven.search.index import Index
from uneven.tasks.splits import encode_groups, sample_validation_mask

NEIGHBOR_COUNTS = (5, 3, 9, 1, 15, 25, 45, 75, 125, 200)  # Ties go to the earlier entry.
CALIBRATION_FRAMES = 200_000
MAX_SHAPE_ENCODER_CHANNELS, MISSING_RATE_THRESHOLD = 8, 0.1
# Selecting a second encoder requires this many validation series, and a loss lower by this factor.
MIN_SERIES_FOR_SELECTION, ALTERNATIVE_LOSS_FACTOR = 12, 1.1


@runtime_checkable
class _SupportsCalibration(Protocol):
    """An encoder that estimates statistics of its input before training."""

    def calibrate(self, batch: Batch, /) -> None: ...


class _EncoderTrial(NamedTuple):
    distance: LearnedDistance
    scaled_data: SeriesSet
    objective: MetricObjective
    history: list[dict[str, float]]

    @property
    def validation_loss(self) -> float:
        """The metric loss without the classification head, comparable across encoders."""
        with torch.no_grad():
            return self.objective.eval().compute_validation_loss(with_head=False) or 0.0


def _list_candidate_encoders(data: SeriesSet) -> list[str]:
    """Return the names of the encoders that suit `data`, in order of preference."""
    frame_encoder = "shapes" if len(data.channels) <= MAX_SHAPE_ENCODER_CHANNELS else "frames"
    is_sparse = len(data.values) < (1 - MISSING_RATE_THRESHOLD) * len(data.times) * len(
        data.channels
    )
    return (
        ["continuous", frame_encoder]
        if is_sparse or not is_evenly_spaced(data)
        else [frame_encoder]
    )


class MetricLearner(SeriesEmbedder, NeighborModel):
    """Learn a distance under which the nearest neighbours of a series share its class.

    An encoder maps each frame to a vector, and `distance` aligns the encoded series.

    Parameters
    ----------
    distance : Distance, str or None, default=None
        The distance for training and search: any except `MSA` and `LDMLT`. None is expected
        alignment with squared cost (the Euclidean distance between Legendre vectors) and path
        lengths near the square root of the median series length.
    encoder : str or torch.nn.Module, default="auto"
        "continuous", "frames", "shapes", "paper", or a module that takes a `uneven.nn.Batch`.
        Its `calibrate(batch)` method, if any, is called before training. "auto" trains the
        encoders that suit the data, and selects by validation loss.
    loss : {"nca", "margin"} or torch.nn.Module, default="nca"
        "margin" is Eq. 7 of the I-SEA paper. A module is called like `uneven.nn.NeighborhoodLoss`.
    n_neighbors : int or None, default=None
        The number of neighbours that vote. None selects it on the validation series.
    max_epochs : int, default=60
        The maximum number of epochs before the final training on all series.
    batch_size : int, default=64
        The maximum number of series in a minibatch; at least 4.
    learning_rate : float, default=0.005
        The learning rate of AdamW.
    validation_fraction : float, default=0.2
        The fraction of series held out, in whole groups, for early stopping. Training then
        resumes from the best epoch on all series, for half that number of epochs.
    patience : int, default=10
        The number of epochs without improvement before early stopping.
    device : str or torch.device, default="auto"
        The training device. "auto" is the CPU.
    n_jobs : int or None, default=-1
        The number of threads for search. -1 uses every core.
    random_state : int, RandomState, Generator or None, default=0
        The seed of the validation split, the minibatches and the initial weights.
    fixed_paths : bool, default=False
        With `DTW`, whether to train along the warping paths of the inputs instead of those of
        their encodings, as MDTW-NN does in the I-SEA paper.

    Examples
    --------
    >>> X = uneven.read(uneven.synthetic_ward(200), label="outcome")
    >>> model = uneven.MetricLearner(max_epochs=2).fit(X, X.labels)
    >>> distances, indices = model.kneighbors(X[:3], 5)
    """

    def __init__(
        self,
        distance: Distance | str | None = None,
        encoder: nn.Module | str = "auto",
        loss: nn.Module | str = "nca",
        n_neighbors: int | None = None,
        max_epochs: int = 60,
        batch_size: int = 64,
        learning_rate: float = 5e-3,
        validation_fraction: float = 0.2,
        patience: int = 10,
        device: str | torch.device = "auto",
        n_jobs: int | None = -1,
        random_state: Seed = 0,
        fixed_paths: bool = False,
    ) -> None:
        self.distance = distance
        self.encoder = encoder
        self.loss = loss
        self.n_neighbors = n_neighbors
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.fixed_paths = fixed_paths

    @property
    def distance_(self) -> LearnedDistance:
        """The learned distance, scaling included, for `pairwise`, `nearest` and `Index`."""
        return cast(LearnedDistance, self.index_.distance_)

    @property
    def encoder_(self) -> nn.Module:
        """The trained encoder."""
        return self.distance_.encoder_

    @run_in_batches
    def transform(self, X: SeriesLike) -> Array:
        """Embed each series as the Legendre vector of its encoded frames.

        With the default `distance`, Euclidean distances between vectors equal the model's.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to embed.

        Returns
        -------
        ndarray of shape (n_series, n_features), float32
        """
        self._check_fitted()
        vectors = self.distance_.compute_embeddings(
            self.distance_.validate_input(X), np.float32, self.n_jobs
        )
        return np.asarray(vectors, np.float32)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like or None, default=None
            Ignored; accepted for compatibility with scikit-learn.

        Returns
        -------
        ndarray of shape (n_features,)
            "z0", "z1", and so on.
        """
        self._check_fitted()
        alignment = self.distance_.embedding_alignment
        feature_count = len(alignment.schema_.channels) * len(
            alignment.get_spectrum(np.float32).sqrt_eigenvalues
        )
        return np.array([f"z{index}" for index in range(feature_count)], object)

    def _fit_distance(
        self, data: SeriesSet, classes: Array, weights: Array | None
    ) -> tuple[LearnedDistance, int]:
        self._check_parameters()
        seed, is_labelled = resolve_seed(self.random_state), classes != UNLABELLED
        device = resolve_device(self.device)
        distance = create_default_distance(data) if self.distance is None else self.distance
        labelled_data, classes = data[is_labelled], classes[is_labelled]
        weights = None if weights is None else weights[is_labelled]
        is_validation = sample_validation_mask(
            classes, encode_groups(labelled_data), self.validation_fraction, seed
        )
        encoders = _list_candidate_encoders(data) if self.encoder == "auto" else [self.encoder]
        with use_torch_seed(seed):
            trials: list[_EncoderTrial] = []
            for encoder in (
                encoders if is_validation.sum() >= MIN_SERIES_FOR_SELECTION else encoders[:1]
            ):
                learned_distance = LearnedDistance(distance, encoder).fit(data)
                scaled_data = learned_distance.validate_input(labelled_data)
                objective = self._build_objective(
                    learned_distance,
                    scaled_data,
                    classes,
                    weights,
                    encode_groups(labelled_data),
                    seed,
                )
                objective.set_validation_split(is_validation)
                history = train_objective(objective.to(device), self.max_epochs, self.patience)
                trials.append(_EncoderTrial(learned_distance, scaled_data, objective, history))
            best_trial = min(
                trials,
                key=lambda trial: (
                    trial.validation_loss * (1 if trial is trials[0] else ALTERNATIVE_LOSS_FACTOR)
                ),
            )
            learned_distance, scaled_data, objective, self.history_ = best_trial
            learned_distance.fit_output_distance(scaled_data)
            n_neighbors = self.n_neighbors or self._select_n_neighbors(
                learned_distance, labelled_data, classes, weights, is_validation
            )
            if is_validation.any():
                best_epoch = 1 + int(np.argmin([epoch["validation"] for epoch in self.history_]))
                objective.set_validation_split(np.zeros_like(is_validation))
                self.history_ += train_objective(objective.to(device), -(-best_epoch // 2), 0)
                learned_distance.fit_output_distance(scaled_data)
        return learned_distance, n_neighbors

    def _check_parameters(self) -> None:
        for name in ("max_epochs", "patience"):
            check_integer(name, getattr(self, name))
        check_integer("batch_size", self.batch_size, least=4)
        check_integer("n_neighbors", 1 if self.n_neighbors is None else self.n_neighbors)
        check_positive("learning_rate", self.learning_rate)
        check_holdout_fraction("validation_fraction", self.validation_fraction)
        if not isinstance(self.loss, nn.Module):
            check_choice("loss", self.loss, LOSSES)
        distance = resolve_distance(
            "expected-alignment" if self.distance is None else self.distance
        )
        check_differentiable(distance)
        if self.fixed_paths and not isinstance(distance, DTW):
            raise InputError(f"`fixed_paths=` requires DTW, but `distance=` is {distance!r}.")
        if isinstance(distance, SoftDTW | GAK) and not distance.debias and self.loss == "nca":
            raise InputError(
                f"`distance=` {distance!r} can be negative, which `loss=` 'nca' does not support. "
                "Set `loss=` to 'margin', or use a debiased distance."
            )

    def _build_objective(
        self,
        learned_distance: LearnedDistance,
        scaled_data: SeriesSet,
        classes: Array,
        weights: Array | None,
        groups: Array,
        seed: int,
    ) -> MetricObjective:
        distances = AlignmentDistances(learned_distance.input_distance_)
        batch = learned_distance.build_training_batch(scaled_data, classes, seed, self.n_jobs)
        encoder = learned_distance.encoder_
        if isinstance(encoder, _SupportsCalibration):
            stride = -(-len(batch.values) // CALIBRATION_FRAMES)
            encoder.calibrate(batch.take(np.arange(0, len(scaled_data), stride)))
        if not any(parameter.requires_grad for parameter in encoder.parameters()):
            raise InputError(
                f"`encoder=` {type(encoder).__name__} has no trainable parameters. "
                "Use NeighborsClassifier for a fixed distance."
            )
        loss = copy.deepcopy(self.loss) if isinstance(self.loss, nn.Module) else LOSSES[self.loss]()
        return MetricObjective(
            encoder,
            distances,
            loss,
            batch,
            classes,
            groups,
            self.batch_size,
            self.learning_rate,
            seed,
            self.fixed_paths,
            weights,
        )

    def _select_n_neighbors(
        self,
        learned_distance: LearnedDistance,
        data: SeriesSet,
        classes: Array,
        weights: Array | None,
        is_validation: Array,
    ) -> int:
        """Return the number of neighbours with the lowest validation Brier score."""
        if not is_validation.any():
            return int(np.clip(np.bincount(classes).min(), 1, NEIGHBOR_COUNTS[0]))
        train_classes = classes[~is_validation]
        counts = [count for count in NEIGHBOR_COUNTS if count <= len(train_classes)]
        index = Index(learned_distance, self.n_jobs).append_series(data[~is_validation])
        neighbors = index.search_indices(data[is_validation], max(counts))[1]
        weights = np.ones(len(data)) if weights is None else weights
        neighbor_classes, vote_weights = (
            train_classes[neighbors],
            weights[~is_validation][neighbors],
        )
        one_hot_targets = classes[is_validation, None] == np.arange(classes.max() + 1)
        votes = (
            compute_vote_fractions(neighbor_classes[:, :k], classes.max() + 1, vote_weights[:, :k])
            for k in counts
        )
        brier_scores = [
            weights[is_validation] @ np.square(fractions - one_hot_targets).sum(1)
            for fractions in votes
        ]
        return counts[int(np.argmin(np.round(brier_scores, 6)))]

    def _get_init_arguments(self) -> dict[str, Any]:
        # Only training uses `device` and `loss`, so save them as text that loads anywhere.
        return {**super()._get_init_arguments(), "device": str(self.device), "loss": str(self.loss)}
