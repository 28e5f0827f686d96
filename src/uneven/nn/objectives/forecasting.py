"""The loss of `ForecastNetwork`, over minibatches of origins."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uneven.core.types import Array
from uneven.nn.networks.forecasting import ForecastBatch, ForecastNetwork
from uneven.nn.training.trainer import Objective, OptimizerStep

MIN_BATCH_SIZE, MAX_BATCH_SIZE, BATCHES_PER_EPOCH = 32, 256, 200
MAX_QUADRATIC_ERROR = 4.0  # Beyond it the loss is linear, which limits the influence of outliers.
SPREAD_WEIGHT = 0.2


class ForecastObjective(Objective):
    """`build_batch` maps origin indices to their pairs, standardized errors and loss units."""

    is_averaged = True

    def __init__(
        self,
        network: ForecastNetwork,
        build_batch: Callable[[Array], tuple[ForecastBatch, Tensor, Tensor]],
        is_validation: Array,
    ) -> None:
        super().__init__()
        self.network, self.build_batch = network, build_batch
        self.train_indices = np.flatnonzero(~is_validation)
        self.validation_indices = np.flatnonzero(is_validation)
        self.batch_size = int(
            np.clip(len(self.train_indices) // 64, MIN_BATCH_SIZE, MAX_BATCH_SIZE)
        )

    def create_optimizer_steps(self) -> Sequence[OptimizerStep]:
        step = OptimizerStep(
            "forecast",
            list(self.parameters()),
            self.compute_loss,
            learning_rate=3e-3,
            weight_decay=2.0,  # Origins of one series are nearly equal, so it overfits early.
            betas=(0.9, 0.99),
            max_gradient_norm=5.0,
            shard_count=2 if self.batch_size == MAX_BATCH_SIZE else 1,
        )
        return [step]

    def iter_batches(self) -> Iterator[Array]:
        shuffled = self.train_indices[torch.randperm(len(self.train_indices)).numpy()]
        return self._split_into_batches(shuffled[: BATCHES_PER_EPOCH * self.batch_size])

    def compute_loss(self, indices: Array) -> Tensor:
        batch, errors, units = self.build_batch(indices)
        shifts, stds = self.network(batch)
        losses = functional.huber_loss(
            units * shifts, units * errors, reduction="none", delta=MAX_QUADRATIC_ERROR
        )
        # The Laplace likelihood fits the spread, and leaves the mean to the squared error.
        spread_losses = 2**0.5 * (errors - shifts.detach()).abs().clamp(max=20) / stds + stds.log()
        return torch.mean(losses + SPREAD_WEIGHT * spread_losses)

    def compute_validation_loss(self) -> float:
        batches = self._split_into_batches(self.validation_indices)
        return float(np.mean([float(self.compute_loss(indices)) for indices in batches]))

    def _split_into_batches(self, indices: Array) -> Iterator[Array]:
        return iter(np.array_split(indices, -(-len(indices) // self.batch_size)))
