"""Minibatch sampling, input masking and validation shared by the series objectives."""

from abc import abstractmethod
from bisect import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from uneven.core.types import Array
from uneven.data.labels import UNLABELLED
from uneven.nn.networks.base import LatentNetwork
from uneven.nn.observation_batch import ObservationBatch
from uneven.nn.training.noise import sample_uniform
from uneven.nn.training.trainer import Objective, OptimizerStep, use_torch_seed
from uneven.tasks.splits import MIN_VALIDATION_SIZE

# The batch size is reduced on small datasets, so that an epoch has enough steps.
MIN_BATCHES_PER_EPOCH, MIN_BATCH_SIZE = 16, 8
# Observations per batch from which 2 and 4 shards are used.
SHARDING_THRESHOLDS = (4_000, 40_000)


class Minibatch(NamedTuple):
    target: ObservationBatch
    masked_input: ObservationBatch  # the encoder's input: `target` after masking
    classes: Tensor
    weights: Tensor | None = None  # of each series' label


@dataclass(frozen=True)
class TrainingData:
    """The training series, validation split and training hyperparameters."""

    data: ObservationBatch
    classes: Array
    is_validation: Array
    batch_size: int
    learning_rate: float
    mask_fraction: float
    is_shardable: bool = False  # Sharding does not speed up a recurrent network.
    weights: Array | None = None  # of each series' label, with a labelled mean of 1

    @cached_property
    def mean_observation_count(self) -> float:
        return float(self.data.counts.float().mean())


class SeriesObjective(Objective):
    is_averaged = True

    def __init__(self, training_data: TrainingData) -> None:
        super().__init__()
        self.training_data = training_data
        self.train_indices = np.flatnonzero(~training_data.is_validation)
        self.validation_indices = np.flatnonzero(training_data.is_validation)
        labeled_indices = self.validation_indices[
            training_data.classes[self.validation_indices] != UNLABELLED
        ]
        self.has_validation_labels = len(labeled_indices) >= MIN_VALIDATION_SIZE
        self.validation_indices = (
            labeled_indices if self.has_validation_labels else self.validation_indices
        )
        max_batch_size = max(MIN_BATCH_SIZE, len(self.train_indices) // MIN_BATCHES_PER_EPOCH)
        self.batch_size = min(training_data.batch_size, max_batch_size)

    @abstractmethod
    def compute_evaluation_loss(self, batch: Minibatch) -> Tensor:
        """Return the mean loss per series: the labels' log loss if `has_validation_labels`."""

    def create_optimizer_step(
        self,
        name: str,
        module: nn.Module,
        compute_loss: Callable[[Minibatch], Tensor],
        betas: tuple[float, float] = (0.9, 0.99),
    ) -> OptimizerStep:
        return OptimizerStep(
            name,
            list(module.parameters()),
            compute_loss,
            learning_rate=self.training_data.learning_rate,
            weight_decay=0.01,
            betas=betas,
            max_gradient_norm=5.0,
        )

    def create_sharded_step(
        self,
        name: str,
        module: nn.Module,
        compute_loss: Callable[[Minibatch], Tensor],
        betas: tuple[float, float] = (0.9, 0.99),
    ) -> OptimizerStep:
        """Return a step on batches of indices. `compute_loss` must be a mean over series."""
        observations_per_batch = self.batch_size * self.training_data.mean_observation_count
        is_sharded = self.training_data.is_shardable and next(module.parameters()).is_cpu
        return replace(
            self.create_optimizer_step(name, module, compute_loss, betas),
            compute_loss=lambda indices: compute_loss(self.create_minibatch(indices)),
            shard_count=2 ** bisect(SHARDING_THRESHOLDS, observations_per_batch)
            if is_sharded
            else 1,
        )

    def compute_autoencoding_loss(
        self, network: LatentNetwork, grid: Tensor, batch: ObservationBatch, weight: float
    ) -> Tensor:
        """Return `weight` times the mean reconstruction loss, plus a term that fits the noise."""
        targets = network.select_modeled_channels(batch)
        outputs = network.readout(grid, targets)
        loss: Tensor = (
            weight * network.likelihood.compute_fixed_scale_losses(outputs, targets).sum()
            - network.likelihood(outputs.detach(), targets).sum()
        )
        return loss / (len(batch) * self.training_data.mean_observation_count)

    def create_minibatch(self, indices: Array) -> Minibatch:
        device = next(self.parameters()).device
        target = self.training_data.data.take(indices).to(device)
        classes = torch.from_numpy(self.training_data.classes[indices]).to(device)
        all_weights = self.training_data.weights
        weights = None if all_weights is None else torch.from_numpy(all_weights[indices]).to(device)
        return Minibatch(target, self.mask_input(target), classes, weights)

    def mask_input(self, target: ObservationBatch) -> ObservationBatch:
        return (
            drop_random_observations(target, self.training_data.mask_fraction)
            if self.training
            else target
        )

    def iter_batches(self) -> Iterator[Array | Minibatch]:
        return self.iter_batch_indices()

    def iter_batch_indices(self) -> Iterator[Array]:
        """Return the shuffled series indices of each training batch."""
        shuffled = self.train_indices[torch.randperm(len(self.train_indices)).numpy()]
        return iter(self._split_into_batches(shuffled))

    def compute_validation_loss(self) -> float | None:
        if not len(self.validation_indices):
            return None
        index_batches = self._split_into_batches(self.validation_indices)
        with use_torch_seed(0):  # Use the same noise in every epoch.
            losses = [
                float(self.compute_evaluation_loss(self.create_minibatch(indices)))
                for indices in index_batches
            ]
        return float(np.average(losses, weights=[len(indices) for indices in index_batches]))

    def _split_into_batches(self, indices: Array) -> list[Array]:
        return np.array_split(indices, -(-len(indices) // self.batch_size))


def sample_observation_mask(batch: ObservationBatch, series_rates: Tensor) -> Tensor:
    """Select each observation independently, with its series' probability in `series_rates`."""
    rates = series_rates.index_select(0, batch.series)
    return sample_uniform(len(batch.values)).to(rates) < rates


def drop_random_observations(batch: ObservationBatch, fraction: float) -> ObservationBatch:
    """Drop about `fraction` of the observations: half independently, half in time intervals.

    An interval extends in either direction from a point within a channel's time range, so that the
    model learns to extrapolate.
    """
    if not fraction or not len(batch.values):
        return batch
    if not batch.times.any():  # A finite index set has no time intervals.
        rates = 2 * fraction * sample_uniform(len(batch)).to(batch.times)
        return batch.where(~sample_observation_mask(batch, rates))
    n_channels = int(batch.channels.max()) + 1
    group_ids = batch.series * n_channels + batch.channels
    anchor_fractions, extents, selection_draws = sample_uniform(3, len(batch) * n_channels).to(
        batch.times
    )
    first_times, last_times = (
        anchor_fractions.scatter_reduce(0, group_ids, batch.times, reduction, include_self=False)
        for reduction in ("amin", "amax")
    )
    extents = torch.where(selection_draws < 2.5 * fraction, extents - 0.5, 0)
    anchors, extents = (
        per_group.index_select(0, group_ids)
        for per_group in (first_times.lerp(last_times, anchor_fractions), extents)
    )
    is_in_interval = (batch.times - anchors) * (batch.times - anchors - extents) < 0
    is_dropped_independently = sample_observation_mask(
        batch, fraction * sample_uniform(len(batch)).to(extents)
    )
    return batch.where(~(is_in_interval | is_dropped_independently))


def compute_labeled_log_loss(log_probabilities: Tensor, batch: Minibatch) -> Tensor:
    """Return the mean weighted log loss over the labelled series, or 0 if there are none."""
    if batch.weights is not None:
        log_probabilities = log_probabilities * batch.weights[:, None]
    total = nn.functional.nll_loss(
        log_probabilities, batch.classes, ignore_index=UNLABELLED, reduction="sum"
    )
    return total / (batch.classes != UNLABELLED).sum().clamp(min=1)
