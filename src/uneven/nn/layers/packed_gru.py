"""A GRU over packed variable-length series, without padding."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class PackedSchedule(NamedTuple):
    """The iteration order of packed series, aligned so that all end at the last iteration."""

    row_order: Tensor  # (steps,): row indices, sorted by iteration
    batch_sizes: list[int]  # number of active series in each iteration
    series_ranks: Tensor  # (series,): each series' index within an iteration

    @classmethod
    def from_lengths(cls, lengths: Tensor) -> PackedSchedule:
        ranks = lengths.argsort(descending=True, stable=True).argsort()
        series = torch.repeat_interleave(lengths)
        steps = torch.arange(len(series), device=series.device)
        remaining = lengths.cumsum(0).index_select(0, series) - 1 - steps
        order = (ranks[series] - remaining * len(lengths)).argsort()
        return cls(order, remaining.bincount().flip(0).tolist(), ranks)

    def pack_rows(self, rows: Tensor) -> Tensor:
        return rows.index_select(0, self.row_order)

    def split_by_iteration(self, *packed_tensors: Tensor) -> list[tuple[Tensor, ...]]:
        return list(
            zip(*(rows.split_with_sizes(self.batch_sizes) for rows in packed_tensors), strict=True)
        )

    def compute_final_states(
        self, advance_state: Callable[..., Tensor], width: int, *packed_tensors: Tensor
    ) -> Tensor:
        """Return each series' final state, from zeros, under `advance_state(state, *rows)`."""
        state = packed_tensors[0].new_zeros(0, width)

        def pad_state(count: int) -> Tensor:
            padding = count - state.shape[0]
            return nn.functional.pad(state, (0, 0, 0, padding)) if padding else state

        for size, rows in zip(
            self.batch_sizes, self.split_by_iteration(*packed_tensors), strict=True
        ):
            state = advance_state(pad_state(size), *rows)
        return pad_state(len(self.series_ranks))[self.series_ranks]


class PackedGRUCell(nn.Module):
    """A GRU cell whose caller applies `input_projection` to all steps at once."""

    def __init__(self, n_inputs: int, width: int) -> None:
        super().__init__()
        self.input_projection = nn.Linear(n_inputs, 3 * width)
        bound = width**-0.5
        self.recurrent_weight = nn.Parameter(torch.empty(width, 3 * width).uniform_(-bound, bound))
        # Initial time constants are 1 to 100 steps, so that early steps receive gradient.
        with torch.no_grad():
            self.input_projection.bias[width : 2 * width] = (
                torch.empty(width).uniform_(1, 100).log()
            )

    def forward(self, state: Tensor, projected_input: Tensor) -> Tensor:
        return _compute_gru_step(state, self.recurrent_weight, projected_input)[0]

    def run_with_decay(
        self, schedule: PackedSchedule, decays: Tensor, projected_inputs: Tensor
    ) -> Tensor:
        """Return each series' final state, multiplying the state by `decays` before each update."""
        if torch.is_grad_enabled() and schedule.batch_sizes:
            states: Tensor = _DecayGRUFunction.apply(
                schedule, self.recurrent_weight, decays, projected_inputs
            )
            return states
        return schedule.compute_final_states(
            lambda state, decay, projected_input: self.forward(decay * state, projected_input),
            len(self.recurrent_weight),
            decays,
            projected_inputs,
        )


def _compute_gru_step(
    state: Tensor, recurrent_weight: Tensor, projected_input: Tensor
) -> tuple[Tensor, ...]:
    """Return the next state, then the activations that the backward pass needs."""
    widths = [2 * state.shape[1], state.shape[1]]
    (recurrent_gates, recurrent_candidate), (gates, candidate) = (
        projection.split_with_sizes(widths, 1)
        for projection in (state @ recurrent_weight, projected_input)
    )
    reset_gate, update_gate = (gates + recurrent_gates).sigmoid_().chunk(2, 1)
    candidate = candidate.addcmul(reset_gate, recurrent_candidate).tanh_()
    return (
        candidate.lerp(state, update_gate),
        reset_gate,
        update_gate,
        recurrent_candidate,
        candidate,
    )


class _DecayGRUFunction(torch.autograd.Function):
    """A manual backward pass: 4 operations per iteration, against about 20 with autograd."""

    @staticmethod
    def forward(
        ctx: Any,
        schedule: PackedSchedule,
        recurrent_weight: Tensor,
        decays: Tensor,
        projected_inputs: Tensor,
    ) -> Tensor:
        saved_steps = []

        def advance_state(state: Tensor, decay: Tensor, projected_input: Tensor) -> Tensor:
            next_state, *activations = _compute_gru_step(
                decay * state, recurrent_weight, projected_input
            )
            saved_steps.append((state, *activations))
            return next_state

        states = schedule.compute_final_states(
            advance_state, len(recurrent_weight), decays, projected_inputs
        )
        ctx.schedule = schedule
        ctx.save_for_backward(
            recurrent_weight, decays, *map(torch.cat, zip(*saved_steps, strict=True))
        )
        return states

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        (
            recurrent_weight,
            decays,
            states,
            reset_gate,
            update_gate,
            recurrent_candidate,
            candidate,
        ) = ctx.saved_tensors
        decayed_states, candidate_weight = decays * states, 1 - update_gate
        candidate_slope = candidate_weight * (1 - candidate.square())
        recurrent_slope = candidate_slope * reset_gate
        reset_slope = recurrent_slope * recurrent_candidate * (1 - reset_gate)
        slopes = torch.stack(
            [
                reset_slope,
                (decayed_states - candidate) * update_gate * candidate_weight,
                recurrent_slope,
            ],
            1,
        )
        state_gradients, decayed_gradients = torch.empty_like(states), torch.empty_like(states)
        iterations = ctx.schedule.split_by_iteration(
            slopes, slopes.flatten(1), update_gate, decays, state_gradients, decayed_gradients
        )
        gradient, transposed_weight = (
            upstream[ctx.schedule.series_ranks.argsort()],
            recurrent_weight.T.contiguous(),
        )
        for (
            slope,
            flat_slope,
            step_update_gate,
            decay,
            state_gradient,
            decayed_gradient,
        ) in reversed(iterations):
            slope.mul_(state_gradient.copy_(gradient[: len(step_update_gate)])[:, None])
            gradient = (
                torch.mm(flat_slope, transposed_weight, out=decayed_gradient).addcmul_(
                    state_gradient, step_update_gate
                )
                * decay
            )
        weight_gradient = decayed_states.T @ slopes.flatten(1)
        slopes[:, 2] = state_gradients * candidate_slope
        return None, weight_gradient, decayed_gradients * states, slopes.flatten(1)
