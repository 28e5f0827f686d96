"""Random sampling from the current shard's generator, or else PyTorch's global generator."""

from contextvars import ContextVar

import torch
from torch import Tensor, nn

shard_generator: ContextVar[torch.Generator | None] = ContextVar("shard_generator", default=None)


def sample_uniform(*shape: int) -> Tensor:
    return torch.rand(shape, generator=shard_generator.get())


def sample_normal(*shape: int) -> Tensor:
    return torch.randn(shape, generator=shard_generator.get())


def apply_dropout(inputs: Tensor, rate: float) -> Tensor:
    return inputs * (sample_uniform(*inputs.shape) >= rate).to(inputs) / (1 - rate)


class Dropout(nn.Dropout):
    """Dropout that samples its mask from `shard_generator`."""

    def forward(self, input: Tensor) -> Tensor:
        return apply_dropout(input, self.p) if self.training else input
