"""The encoder and decoder of the Latent ODE (Rubanova, Chen and Duvenaud, 2019).

Both integrate with fixed steps. An adaptive solver would choose them for a whole batch, and
so make a series' result depend on the others.
"""

import torch
from torch import Tensor, nn
from torchdiffeq import odeint

from uneven.nn.layers.continuous import LinearInterpolation
from uneven.nn.layers.packed_gru import PackedGRUCell, PackedSchedule
from uneven.nn.networks.gru_d import DenseSteps
from uneven.nn.observation_batch import ObservationBatch

MAX_EULER_STEP = 1 / 8  # as a fraction of the window
N_SOLVER_STEPS = 24


def _create_vector_field(size: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(size, width), nn.Tanh(), nn.Linear(width, size))


class ODERNNEncoder(nn.Module):
    """A reverse-time ODE-RNN: an ODE evolves the state between steps, and a GRU updates it."""

    def __init__(self, n_channels: int, n_descriptors: int = 0, width: int = 64) -> None:
        super().__init__()
        self.n_channels, self.width, self.n_features = n_channels, width, width + n_descriptors
        self.vector_field = _create_vector_field(width, width)
        self.gru_cell = PackedGRUCell(2 * n_channels, width)

    def forward(self, batch: ObservationBatch) -> Tensor:
        steps = DenseSteps.from_batch(batch, self.n_channels)
        times = steps.times.clamp(0, 1)
        is_first = torch.arange(len(times), device=times.device) == steps.first_step_indices
        gaps = torch.where(is_first, times, times - times.roll(1))[:, None]
        schedule = PackedSchedule.from_lengths(steps.lengths.flip(0))
        gaps, inputs = (
            schedule.pack_rows(rows.flip(0))
            for rows in (gaps, torch.cat([steps.values, steps.observed], 1))
        )
        state = schedule.compute_final_states(
            self._advance_state, self.width, gaps, self.gru_cell.input_projection(inputs)
        )
        return torch.cat([state.flip(0), batch.static], 1)

    def _advance_state(self, state: Tensor, gaps: Tensor, projected_input: Tensor) -> Tensor:
        state = self.gru_cell.forward(state, projected_input)
        for step_index in range(1 + int(gaps.max() / MAX_EULER_STEP)):
            step_size = (gaps - step_index * MAX_EULER_STEP).clamp(0, MAX_EULER_STEP)
            state = state.addcmul(step_size, self.vector_field(state))
        return state


class ODEDecoder(nn.Module):
    """Integrates the latents from the window's start and projects the trajectory linearly."""

    def __init__(self, n_latents: int, n_outputs: int, width: int = 64) -> None:
        super().__init__()
        self.vector_field = _create_vector_field(n_latents, width)
        self.output_layer = nn.Linear(n_latents, n_outputs)
        self.readout = LinearInterpolation(N_SOLVER_STEPS + 1)

    def forward(self, latents: Tensor) -> Tensor:
        times = torch.linspace(0, 5, N_SOLVER_STEPS + 1, dtype=latents.dtype, device=latents.device)
        trajectory = odeint(lambda _, state: self.vector_field(state), latents, times, method="rk4")
        grid: Tensor = self.output_layer(trajectory).movedim(0, -1)
        return grid
