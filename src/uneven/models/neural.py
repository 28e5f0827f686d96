"""Fitting, running and saving a network that reads observations in continuous time."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from uneven.core.devices import resolve_device
from uneven.core.exceptions import InputError, check_holdout_fraction, check_integer, check_positive
from uneven.core.notices import deduplicate_warnings
from uneven.core.persistence.archive import Attributes
from uneven.core.progress import track_progress
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Labels, PathLike, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.domain import describe_domain, get_domain_kind
from uneven.data.labels import UNLABELLED
from uneven.data.ragged import split_into_chunks
from uneven.data.schema import Schema
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.base import SeriesClassifier, SeriesModel, fill_empty_series
from uneven.models.batching import run_in_batches
from uneven.models.training_record import TrainingDigest
from uneven.nn.networks.base import ClassificationHead
from uneven.nn.networks.gru_d import MAX_RECURRENT_STEPS
from uneven.nn.objectives.base import SeriesObjective, TrainingData
from uneven.nn.observation_batch import ObservationBatch, build_batch
from uneven.nn.training.checkpoint import Checkpoint
from uneven.nn.training.trainer import train_objective, use_torch_seed
from uneven.nn.training.weights import convert_to_arrays, load_weights
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.tasks.splits import encode_groups, sample_validation_mask

NETWORK_VALUES_PER_CHUNK = 100_000  # observations, plus the grid values that the networks hold


@dataclass_transform(kw_only_default=True, eq_default=False)
def generate_constructor[Model](model: type[Model]) -> type[Model]:
    """Generate a keyword-only constructor from the annotated attributes, inherited ones too."""
    return dataclass(eq=False, repr=False, kw_only=True)(model)


@generate_constructor
class NeuralModel(SeriesModel):
    """A model that trains one network. Subclasses build the network and its objective.

    Parameters
    ----------
    width : int
        The size of the hidden layers.
    hidden_share : float
        The fraction of the observations that is masked from the encoder in training.
    max_epochs, batch_size, learning_rate : int, int, float
        Of the training, which keeps a running average of the weights.
    validation_fraction : float, default=0.1
        The fraction held out, in whole groups, for early stopping.
    patience : int
        The number of epochs without improvement after which training stops.
    checkpoint : str or path, default=None
        A file that is written after each epoch, from which the same fit resumes if interrupted.
        It is removed at the end.
    device : str or torch.device, default="auto"
        Where the network trains; "auto" is the CPU.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the split, the initial weights and all noise.
    """

    width: int | None = 32
    hidden_share: float | None = 0.2
    max_epochs: int | None = 100
    batch_size: int | None = 64
    learning_rate: float | None = 3e-3
    validation_fraction: float = 0.1
    patience: int | None = 15
    checkpoint: PathLike | None = None
    device: str | torch.device = "auto"
    random_state: Seed = 0

    _is_recurrent: ClassVar[bool] = False
    _supported_domains: ClassVar[tuple[str, ...]] = ("time", "table")  # A row has one step.

    @property
    def _inference_dtype(self) -> torch.dtype:
        """The dtype after fitting. In float32, rounding would depend on the batch size."""
        return torch.float64

    def _build_network(self) -> Any:
        raise NotImplementedError

    def _build_objective(self, network: Any, training_data: TrainingData) -> SeriesObjective:
        raise NotImplementedError

    def _finalize_fit(self, data: SeriesSet, training_data: TrainingData) -> None:
        """Fit the parts that need the trained network."""

    @deduplicate_warnings()
    def fit(
        self, X: SeriesLike, y: Labels | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : SeriesSet or array-like
            The training series.
        y : array-like of shape (n_series,), default=None
            The labels; None or NaN means unlabelled.
        sample_weight : array-like of shape (n_series,), default=None
            Each series' relative weight in the label loss. One of weight 0 counts as unlabelled.

        Returns
        -------
        self
        """
        self._clear_fitted_state()
        data = convert_to_series_set(X)
        if get_domain_kind(data.domain) not in self._supported_domains:
            raise InputError(
                f"{type(self).__name__} needs time series, not {describe_domain(data.domain)}. "
                "Use MIWAE for a table, and PVAE for images."
            )
        self.defaults_ = {
            k: v for k, v in self._compute_defaults(data).items() if getattr(self, k) is None
        }
        self._check_parameters()
        classes, weights = self._fit_weighted_classes(data, y, sample_weight)
        if not len(data.values):
            raise InputError("X has no observations; expected at least one.")
        self.training_record_ = TrainingDigest.fit(data)
        self.seed_, self.preprocessor_ = (
            resolve_seed(self.random_state),
            self._build_preprocessor(data),
        )
        data = self._validate_input(data, "is left out of training")
        self._record_training_inputs(data)
        is_training = self._get_training_mask(data, classes)
        data = data[is_training]
        training_data = self._build_training_data(data, classes[is_training])
        if weights is not None:
            training_data = replace(training_data, weights=weights[is_training].astype(np.float32))
        checkpoint, device = self._create_checkpoint(training_data), resolve_device(self.device)
        with use_torch_seed(self.seed_):
            network = self._build_network()
            objective = self._build_objective(network, training_data).to(device)
            self.history_ = train_objective(
                objective,
                self._get_max_epochs(training_data),
                self._resolve_parameter("patience"),
                checkpoint,
            )
        self._set_inference_network(network)
        self._finalize_fit(data, training_data)
        self.n_parameters_ = sum(parameter.numel() for parameter in objective.parameters())
        if checkpoint:
            checkpoint.delete_file()
        return self

    @property
    def schema_(self) -> Schema:
        return self.preprocessor_.schema

    def _compute_defaults(self, data: SeriesSet) -> Attributes:
        """Return the values, for this `data`, of the parameters that may be None."""
        return {}

    def _resolve_parameter(self, name: str) -> Any:
        value = getattr(self, name)
        return self.defaults_.get(name) if value is None else value

    def _build_preprocessor(self, data: SeriesSet) -> Preprocessor:
        return self._fit_preprocessor(data)

    def _fit_preprocessor(self, data: SeriesSet) -> Preprocessor:
        return Preprocessor.fit(data)

    def _build_training_data(self, data: SeriesSet, classes: Array) -> TrainingData:
        strata = np.unique(classes, return_inverse=True)[1]
        return TrainingData(
            build_batch(self.preprocessor_, data, torch.float32),
            classes,
            sample_validation_mask(
                strata, encode_groups(data), self.validation_fraction, self.seed_
            ),
            self._limit_batch_size(self._estimate_series_costs(data)),
            self._resolve_parameter("learning_rate"),
            self._resolve_parameter("hidden_share"),
            is_shardable=not self._is_recurrent,
        )

    def _limit_batch_size(self, costs: Array) -> int:
        # An entry of a table or an image costs a network far less than a timed observation.
        budget = NETWORK_VALUES_PER_CHUNK * (16 if self.schema_.shape else 1)
        return int(min(self._resolve_parameter("batch_size"), max(2, budget / costs.mean())))

    def _get_max_epochs(self, training_data: TrainingData) -> int:
        return int(self._resolve_parameter("max_epochs"))

    def _get_training_mask(self, data: SeriesSet, classes: Array) -> Array:
        is_labelled: Array = classes != UNLABELLED
        return is_labelled

    def _validate_input(self, X: SeriesLike, if_empty: str) -> SeriesSet:
        data = self.preprocessor_.validate_input(X, if_empty)
        if self._is_recurrent and data.lengths.max() > MAX_RECURRENT_STEPS:
            raise InputError(
                f"Series {str(data.ids[data.lengths.argmax()])!r} has {data.lengths.max():,} "
                f"steps, and this model's limit is {MAX_RECURRENT_STEPS:,}. Resample it."
            )
        return data

    def _estimate_series_costs(self, data: SeriesSet) -> Array:
        """Return the cost of encoding each series, as a number of observations."""
        if not self._is_recurrent:
            return data.counts
        return data.counts.clip(min=data.lengths * self.preprocessor_.n_channels // 4)

    def _iter_batches(self, data: SeriesSet) -> Iterator[ObservationBatch]:
        costs = self._estimate_series_costs(data) + self.preprocessor_.series_overhead
        with track_progress("Encoding", len(data)) as advance:
            for chunk in split_into_chunks(costs, NETWORK_VALUES_PER_CHUNK):
                yield build_batch(self.preprocessor_, data[chunk], self._inference_dtype)
                advance(chunk.stop - chunk.start)

    def _map_batches(self, data: SeriesSet, compute: Callable[[ObservationBatch], Tensor]) -> Array:
        return torch.cat([compute(batch) for batch in self._iter_batches(data)]).numpy()

    def _set_inference_network(self, network: Any) -> None:
        self.network_ = network.to("cpu", self._inference_dtype).eval().requires_grad_(False)

    def _create_checkpoint(self, training_data: TrainingData) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        parameters = {**self.get_params(), "random_state": self.seed_, "checkpoint": 0, "device": 0}
        digest = hashlib.sha256(repr((type(self).__name__, parameters)).encode())
        data = training_data.data
        for tensor in (data.values, data.times, data.channels, data.counts, data.static):
            digest.update(tensor.numpy().tobytes())
        digest.update(training_data.classes.tobytes() + training_data.is_validation.tobytes())
        if training_data.weights is not None:
            digest.update(training_data.weights.tobytes())
        return Checkpoint(self.checkpoint, digest.hexdigest())

    def _check_parameters(self) -> None:
        for name in ("width", "max_epochs", "patience", "batch_size"):
            check_integer(name, self._resolve_parameter(name))
        check_positive("learning_rate", self._resolve_parameter("learning_rate"))
        check_holdout_fraction("validation_fraction", self.validation_fraction)
        check_holdout_fraction("hidden_share", self._resolve_parameter("hidden_share"))

    def __sklearn_is_fitted__(self) -> bool:
        return "n_parameters_" in vars(self)

    def _get_init_arguments(self) -> Attributes:
        return {**super()._get_init_arguments(), "device": str(self.device), "checkpoint": None}

    def _get_fitted_state(self) -> Attributes:
        weights = {name: item.float() for name, item in self.network_.state_dict().items()}
        return {**super()._get_fitted_state(), "network_": convert_to_arrays(weights)}

    def _set_fitted_state(self, state: Attributes) -> None:
        super()._set_fitted_state(state)
        with use_torch_seed(0):
            network = self._build_network()
        load_weights(network, state["network_"], "network")
        self._set_inference_network(network)


class NeuralClassifier(SeriesClassifier, NeuralModel):
    def _compute_log_probabilities(self, batch: ObservationBatch) -> Tensor:
        raise NotImplementedError

    @run_in_batches
    def predict_proba(self, X: SeriesLike) -> Array:
        """Return each series' class probabilities.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to classify. One without observations gets the class prior.

        Returns
        -------
        ndarray of shape (n_series, n_classes)
            Columns follow `classes_`.
        """
        self._check_fitted()
        if "task_" not in vars(self):
            raise InputError("This model was fitted without labels. To classify, pass y to fit.")
        data = self._validate_input(X, "gets the class prior as its prediction")
        probabilities = np.exp(self._map_batches(data, self._compute_log_probabilities))
        return fill_empty_series(probabilities, data, self.class_prior_)

    def _build_class_head(self, n_inputs: int) -> ClassificationHead:
        return ClassificationHead(n_inputs, torch.tensor(self.class_prior_).log().float())
