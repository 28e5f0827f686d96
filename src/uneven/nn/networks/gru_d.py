"""GRU-D, a recurrent encoder over each series' own observation times."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from uneven.nn.layers.observation_lookup import gather_rows
from uneven.nn.layers.packed_gru import PackedGRUCell, PackedSchedule
from uneven.nn.observation_batch import ObservationBatch, UniqueSteps

# Per series. Each step is a Python iteration whose activations are stored for the backward pass.
MAX_RECURRENT_STEPS = 10_000


class DenseSteps(NamedTuple):
    """A dense table with one row per distinct time of each series."""

    values: Tensor  # (steps, channels), 0 where not observed
    observed: Tensor  # (steps, channels)
    times: Tensor  # (steps,)
    lengths: Tensor  # (series,)

    @classmethod
    def from_batch(cls, batch: ObservationBatch, n_channels: int) -> DenseSteps:
        series, times, steps = UniqueSteps.from_batch(batch)
        cells = steps, batch.channels
        values = batch.values.new_zeros(len(times), n_channels).index_put_(cells, batch.values)
        observed = torch.zeros_like(values, dtype=torch.bool)
        observed[cells] = True
        return cls(values, observed, times, series.bincount(minlength=len(batch)))

    @property
    def first_step_indices(self) -> Tensor:
        """Index of the first step of each step's series, of shape (steps,)."""
        return (self.lengths.cumsum(0) - self.lengths).repeat_interleave(self.lengths)


def find_last_observations(steps: DenseSteps) -> tuple[Tensor, Tensor]:
    """Return the age and value of each channel's previous observation, as (steps, channels).

    Before a channel's first observation, they are the time since the series' first step, and 0.
    """
    first_indices = steps.first_step_indices[:, None]
    step_indices = torch.arange(len(first_indices), device=first_indices.device)[:, None]
    # Transpose, so that the running maximum is over contiguous memory.
    last_indices = (step_indices.T * steps.observed.T).cummax(1).values.T.roll(1, 0)
    last_indices = torch.where(
        step_indices > first_indices, last_indices.maximum(first_indices), first_indices
    )
    values = steps.values.gather(0, last_indices) * (step_indices > first_indices)
    return steps.times[:, None] - gather_rows(steps.times, last_indices), values


class GRUDEncoder(nn.Module):
    """GRU-D (Che et al., 2018): inputs and state decay towards 0 with elapsed time."""

    def __init__(self, n_channels: int, n_descriptors: int = 0, width: int = 64) -> None:
        super().__init__()
        self.n_channels, self.width, self.n_features = n_channels, width, width + n_descriptors
        self.input_decay_weight = nn.Parameter(torch.ones(n_channels))
        self.input_decay_bias = nn.Parameter(torch.zeros(n_channels))
        self.state_decay_layer = nn.Linear(n_channels, width)
        self.gru_cell = PackedGRUCell(2 * n_channels, width)
        with torch.no_grad():
            self.state_decay_layer.weight.mul_(0.1)
            self.state_decay_layer.bias.zero_()

    def forward(self, batch: ObservationBatch) -> Tensor:
        steps = DenseSteps.from_batch(batch, self.n_channels)
        schedule = PackedSchedule.from_lengths(steps.lengths)
        gaps, last_values, values, observed = map(
            schedule.pack_rows, (*find_last_observations(steps), steps.values, steps.observed)
        )
        decayed = last_values * _compute_decay(
            self.input_decay_bias.addcmul(gaps, self.input_decay_weight)
        )
        projected_inputs = self.gru_cell.input_projection(
            torch.cat([torch.where(observed, values, decayed), observed], 1)
        )
        state = self.gru_cell.run_with_decay(
            schedule, _compute_decay(self.state_decay_layer(gaps)), projected_inputs
        )
        return torch.cat([state, batch.static], 1)


def _compute_decay(exponents: Tensor) -> Tensor:
    return exponents.relu().neg().exp_()
