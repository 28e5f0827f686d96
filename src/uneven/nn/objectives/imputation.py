"""The imputer's objective: leave-one-out prediction from a randomly masked input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from uneven.core.types import Array
from uneven.nn.networks.imputation import ImputationNetwork
from uneven.nn.objectives.base import Minibatch, SeriesObjective, TrainingData
from uneven.nn.observation_batch import ObservationBatch, UniqueSteps
from uneven.nn.training.noise import sample_uniform
from uneven.nn.training.trainer import OptimizerStep

SCALE_LOSS_WEIGHT = 0.06  # The point estimate has priority over the interval width.
# A small dataset is repeated within an epoch, with new masks, to reach this count.
MIN_BATCHES_PER_EPOCH = 24
MEAN_OUTAGE_LENGTHS = (3, 24)  # in steps, for short and long outages


def _sample_group_mask(group_ids: Tensor, rate: float) -> Tensor:
    """Select each group with probability `rate`, and return a mask over the groups' members."""
    is_selected = sample_uniform(int(group_ids.max()) + 1) < rate
    return is_selected.to(group_ids.device).index_select(0, group_ids)


def sample_missingness_mask(batch: ObservationBatch, fraction: float) -> Tensor:
    """Return a mask that selects about `fraction` of the observations.

    It mixes four missingness patterns: single observations, outages of one channel, outages of all
    channels, and entire channels of a series.
    """

    step_indices, n_channels = (
        UniqueSteps.from_batch(batch).step_indices,
        int(batch.channels.max()) + 1,
    )
    is_masked = _sample_group_mask(
        torch.arange(len(step_indices), device=step_indices.device), 0.35 * fraction
    )
    is_masked |= _sample_group_mask(batch.series * n_channels + batch.channels, 0.15 * fraction)
    for length in MEAN_OUTAGE_LENGTHS:
        is_boundary = sample_uniform(int(step_indices[-1]) + 1).to(step_indices.device) < 1 / length
        interval_ids = is_boundary.cumsum(0).index_select(0, step_indices)
        is_masked |= _sample_group_mask(interval_ids, 0.15 * fraction)
        is_masked |= _sample_group_mask(interval_ids * n_channels + batch.channels, 0.1 * fraction)
    return is_masked


class ImputationObjective(SeriesObjective):
    def __init__(
        self, network: ImputationNetwork, training_data: TrainingData, is_modeled: Tensor
    ) -> None:
        super().__init__(training_data)
        self.network = network
        # Upweight smooth channels, whose small errors would otherwise be negligible.
        self.register_buffer("weights", is_modeled * network.change_scales.rsqrt())

    def create_optimizer_steps(self) -> Sequence[OptimizerStep]:
        step = self.create_sharded_step(
            "error", self.network, self.compute_evaluation_loss, (0.95, 0.99)
        )
        return [replace(step, weight_decay=0.15, is_preconditioned=True)]

    def iter_batches(self) -> Iterator[Array]:
        for _ in range(-(-MIN_BATCHES_PER_EPOCH * self.batch_size // len(self.train_indices))):
            yield from self.iter_batch_indices()

    def mask_input(self, target: ObservationBatch) -> ObservationBatch:
        return target.where(~sample_missingness_mask(target, self.training_data.mask_fraction))

    def compute_evaluation_loss(self, batch: Minibatch) -> Tensor:
        targets = batch.target
        medians, log_scales = self.network(batch.masked_input, targets)
        errors = (medians - targets.values).abs()
        weights = self.get_buffer("weights").index_select(0, targets.channels)
        error_offsets = 0.005 * self.network.change_scales.index_select(0, targets.channels)
        laplace_losses = ((errors.detach() + error_offsets) / log_scales.exp()).clamp(
            max=100
        ) + log_scales
        loss: Tensor = (weights * errors + SCALE_LOSS_WEIGHT * (weights > 0) * laplace_losses).sum()
        return loss / (len(targets) * self.training_data.mean_observation_count)
