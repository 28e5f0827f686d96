"""A network that corrects each channel's forecast, from the statistics of all channels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from uneven.features.causal_statistics import STATISTIC_NAMES

# A channel's input: its causal statistics, then the filter's mean and log deviation at the origin.
INPUT_NAMES = (*STATISTIC_NAMES, "filtered", "log_std")
# The correction moves the forecast towards these, if they exist.
_LEVELS = ("last", "mean", "min", "max", "decayed_mean")
_LEVEL_COLUMNS = [index for index, name in enumerate(INPUT_NAMES) if name in _LEVELS]
_SHARED = ("last", "mean", "gap", "filtered", "decayed_count", "std")
_SHARED_COLUMNS = [index for index, name in enumerate(INPUT_NAMES) if name in _SHARED]
MESSAGE_SIZE, MAX_INPUT = 4, 6.0


class ForecastBatch(NamedTuple):
    statistics: Tensor  # (origins, channels, INPUT_NAMES), with NaN for undefined ones
    context: Tensor  # (origins, features): static features and the time
    origins: Tensor  # (pairs,) indices into the above
    channels: Tensor
    horizons: Tensor  # from 0 to 1, on a logarithmic scale
    means: Tensor  # the filter's forecast
    stds: Tensor


class ForecastNetwork(nn.Module):
    """One small head serves all channels, so a rare one learns from the others."""

    input_means: Tensor
    input_scales: Tensor

    def __init__(self, channel_count: int, context_size: int, width: int) -> None:
        super().__init__()
        self.register_buffer("input_means", torch.zeros(channel_count, len(INPUT_NAMES)))
        self.register_buffer("input_scales", torch.ones(channel_count, len(INPUT_NAMES)))
        shared_size = channel_count * len(_SHARED_COLUMNS) + context_size
        self.encoder = nn.Linear(shared_size, 2 * width)
        self.mixer = nn.Linear(2 * width, 2 * width)
        self.messages = nn.Linear(2 * width, channel_count * MESSAGE_SIZE)
        self.summary = nn.Linear(2 * width, width, bias=False)
        self.channel_embedding = nn.Embedding(channel_count, 2 * width)
        self.own = nn.Linear(len(INPUT_NAMES) + len(_LEVEL_COLUMNS) + MESSAGE_SIZE, width)
        self.hidden = nn.Linear(width + 4, width)
        self.shift = nn.Linear(width, 1 + len(_LEVEL_COLUMNS) + MESSAGE_SIZE)
        self.spread = nn.Linear(width, 2)
        nn.init.normal_(self.channel_embedding.weight, std=0.3)
        for parameter in (*self.shift.parameters(), *self.spread.parameters()):
            nn.init.zeros_(parameter)

    def fit_input_scales(self, statistics: Tensor) -> None:
        means = statistics.nanmean(0).nan_to_num()
        stds = (statistics - means).square().nanmean(0).nan_to_num().sqrt()
        self.input_means.copy_(means)
        self.input_scales.copy_(torch.where(stds > 1e-6, 1 / stds, 0))

    def forward(self, batch: ForecastBatch) -> tuple[Tensor, Tensor]:
        """Return each pair's shift and standard deviation, in units of `batch.stds`."""
        inputs = ((batch.statistics - self.input_means) * self.input_scales).nan_to_num_()
        inputs.clamp_(-MAX_INPUT, MAX_INPUT)
        shared = torch.cat([inputs[..., _SHARED_COLUMNS].flatten(1), batch.context], 1)
        state = functional.silu(self.encoder(shared))
        state = state + functional.silu(self.mixer(state))
        rows = batch.origins * inputs.shape[1] + batch.channels
        messages = self.messages(state).view(-1, MESSAGE_SIZE).index_select(0, rows)
        own = batch.statistics.flatten(0, 1).index_select(0, rows)
        levels, filtered, origin_stds = own[:, _LEVEL_COLUMNS], own[:, -2], own[:, -1].exp()
        deviations = ((levels - filtered[:, None]) / origin_stds[:, None]).nan_to_num().asinh()
        first_bias, second_bias = self.channel_embedding(batch.channels).chunk(2, 1)
        features = torch.cat([inputs.flatten(0, 1).index_select(0, rows), deviations, messages], 1)
        hidden = functional.silu(
            self.own(features) + first_bias + self.summary(state).index_select(0, batch.origins)
        )
        # The factors do not depend on the horizon, so the variance grows as the filter's does.
        initial_fraction = (origin_stds / batch.stds).square().clamp(max=1)
        fractions = torch.stack([initial_fraction, 1 - initial_fraction], 1)
        variances = (fractions * (4 * self.spread(hidden).div(4).tanh()).exp()).sum(1)
        drift = ((batch.means - filtered) / batch.stds).clamp(-MAX_INPUT, MAX_INPUT)
        timing = torch.stack([4 * batch.horizons - 2, initial_fraction, drift, drift.abs()], 1)
        hidden = hidden + functional.silu(self.hidden(torch.cat([hidden, timing], 1)) + second_bias)
        candidates = ((levels - batch.means[:, None]) / batch.stds[:, None]).nan_to_num()
        terms = [
            torch.ones_like(messages[:, :1]),
            candidates.clamp(-MAX_INPUT, MAX_INPUT),
            messages,
        ]
        return (self.shift(hidden) * torch.cat(terms, 1)).sum(1) / 4, variances.sqrt()
