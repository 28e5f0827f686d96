"""Series profiles: each channel's level, trend, variability and density at reference times."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from uneven.nn.observation_batch import ObservationBatch

N_REFERENCE_TIMES, N_PROFILE_FEATURES = 8, 7
# An observation's weight is exp(−rate × time difference), with the window as the time unit.
FAST_DECAY_RATE, SLOW_DECAY_RATE = 16, 2
HINGE_THRESHOLD, NEGATIVE_SLOPE = 0.7, 0.2


def compute_asinh(values: Tensor) -> Tensor:
    """Return asinh(values). `torch.asinh` is not vectorized."""
    return (values + (values.square() + 1).sqrt()).log()


def compute_decay_weighted_sums(
    batch: ObservationBatch, n_channels: int, decay_rate: float, n_powers: int
) -> list[Tensor]:
    """Return decay-weighted sums of values ** p, p < `n_powers`, as (times, series, channels)."""
    centers = (
        torch.arange(0.5, N_REFERENCE_TIMES, dtype=batch.times.dtype, device=batch.times.device)[
            :, None
        ]
        / N_REFERENCE_TIMES
    )
    terms = (batch.times.clamp(0, 1) - centers).abs_().mul_(-decay_rate).exp_()
    cells = (batch.series * n_channels + batch.channels).expand_as(terms)
    zeros, sums = terms.new_zeros(N_REFERENCE_TIMES, len(batch) * n_channels), []
    for power in range(n_powers):
        terms = terms * batch.values if power else terms
        sums.append(
            zeros.scatter_add(1, cells, terms).view(N_REFERENCE_TIMES, len(batch), n_channels)
        )
    return sums


def compute_profiles(batch: ObservationBatch, n_channels: int) -> Tensor:
    """Return profiles of shape (series, times, features, channels).

    A level persists across gaps, and is 0 in a channel without observations.
    """
    batch = replace(batch, values=compute_asinh(batch.values))
    weight_sums, sums, squares = compute_decay_weighted_sums(batch, n_channels, FAST_DECAY_RATE, 3)
    slow_weight_sums, slow_sums = compute_decay_weighted_sums(batch, n_channels, SLOW_DECAY_RATE, 2)
    levels = sums / (weight_sums + 1e-20)
    features = [
        levels,
        levels.abs() - 0.5 * (weight_sums > 0).to(levels),
        (levels.abs() - HINGE_THRESHOLD).relu(),
        (levels - HINGE_THRESHOLD).relu(),
        levels - slow_sums / (slow_weight_sums + 1e-20),
        ((squares / (weight_sums + 1e-20) - levels.square()).relu() + 1e-4).sqrt(),
        weight_sums.log1p() / 3,
    ]
    return torch.stack(features, 2).transpose(0, 1)


class ProfileLayer(nn.Module):
    """A hidden layer at each reference time of a profile, with learned attention pooling."""

    def __init__(self, n_channels: int, n_descriptors: int, width: int, n_members: int = 1) -> None:
        super().__init__()
        self.hidden_layer = nn.Linear(N_PROFILE_FEATURES * n_channels, n_members * width)
        self.static_weight = nn.Parameter(torch.zeros(n_descriptors, n_members * width))
        self.attention_logits = nn.Parameter(create_attention_logits(width).repeat(1, n_members))

    def forward(self, profiles: Tensor, static: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pooled (series, units) and unpooled (series, times, units) activations."""
        dropout_mask = nn.functional.dropout(torch.ones_like(profiles[:, :1]), 0.25, self.training)
        inputs = [
            (profiles * dropout_mask).flatten(2),
            static[:, None].expand(-1, N_REFERENCE_TIMES, -1),
        ]
        weight = torch.cat([self.hidden_layer.weight, self.static_weight.T], 1)
        hidden = nn.functional.linear(torch.cat(inputs, 2), weight, self.hidden_layer.bias)
        hidden = nn.functional.leaky_relu(hidden, NEGATIVE_SLOPE)
        pooled = (hidden * self.attention_logits.softmax(0)).sum(1)
        # Dropout with p=0.5. PyTorch's dropout samples its mask several times slower.
        if self.training:
            pooled = pooled * torch.rand_like(pooled).round_().mul_(2)
        return pooled, hidden


def create_attention_logits(width: int) -> Tensor:
    """Return initial (times, width) logits. Units favour different periods, mostly late ones."""
    return torch.linspace(0, 1, N_REFERENCE_TIMES)[:, None] * torch.linspace(-2, 6, width)
