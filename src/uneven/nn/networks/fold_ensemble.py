"""Small networks over profiles, one for each fold, trained side by side."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from uneven.core.types import Array
from uneven.nn.layers.profiles import ProfileLayer
from uneven.nn.training.trainer import Objective, OptimizerStep
from uneven.tasks.base import Targets
from uneven.tasks.losses import Loss, compute_constant_scores

BATCH_SIZE, MIN_BATCHES_PER_EPOCH = 64, 8
MAX_SERIES_PER_EPOCH = 10_000  # An epoch samples a larger set, so that early stopping acts in time.

# From (members, series, outputs) raw scores and targets to losses that broadcast to that shape.
_LOSS_FUNCTIONS: dict[Loss, Callable[[Tensor, Tensor], Tensor]] = {
    "softmax": lambda raw_scores, targets: nn.functional.cross_entropy(
        raw_scores.mT, targets.argmax(2), reduction="none"
    )[..., None],
    "logistic": partial(nn.functional.binary_cross_entropy_with_logits, reduction="none"),
    "squared": lambda raw_scores, targets: (raw_scores - targets).square(),
}


class FoldEnsembleNetwork(nn.Module):
    """Each member has its own slice of one layer's units, and a linear output."""

    def __init__(
        self,
        n_members: int,
        n_channels: int,
        n_static_features: int,
        n_outputs: int,
        width: int = 128,
    ) -> None:
        super().__init__()
        self.profile_layer = ProfileLayer(n_channels, n_static_features, width, n_members)
        self.output_weight = nn.Parameter(
            torch.randn(n_members, width, n_outputs) * 0.5 / width**0.5
        )
        self.output_bias = nn.Parameter(torch.zeros(n_members, 1, n_outputs))

    def forward(self, profiles: Tensor, static: Tensor) -> Tensor:
        """Return (members, series, outputs) raw scores."""
        pooled = self.profile_layer(profiles, static)[0]
        return self.output_bias.baddbmm(
            pooled.view(len(pooled), len(self.output_weight), -1).transpose(0, 1),
            self.output_weight,
        )


class CrossFittingObjective(Objective):
    """A member learns from every fold but its own, and is validated on that."""

    is_averaged = True

    def __init__(
        self,
        network: FoldEnsembleNetwork,
        profiles: Tensor,
        static: Tensor,
        loss: Loss,
        targets: Targets,
        folds: Array,
    ) -> None:
        super().__init__()
        self.network, self.profiles, self.static = network, profiles, static
        self.targets = torch.tensor(targets.values, dtype=torch.float32)
        self.weights = torch.tensor(targets.weights, dtype=torch.float32)
        self.loss_function, self.folds = _LOSS_FUNCTIONS[loss], torch.tensor(folds)
        count = min(len(folds), MAX_SERIES_PER_EPOCH)
        self.n_batches = min(max(MIN_BATCHES_PER_EPOCH, count // BATCH_SIZE), count)
        if loss == "softmax":
            network.output_bias.detach().add_(self.targets.sum(0).clamp(min=1).log())
        else:
            network.output_bias.detach().add_(
                torch.tensor(compute_constant_scores(loss, *targets).clip(-8, 8))
            )

    def create_optimizer_steps(self) -> Sequence[OptimizerStep]:
        parameters = list(self.parameters())
        return [OptimizerStep("targets", parameters, self.compute_loss, 1, 3e-3, 0.3, (0.9, 0.99))]

    def iter_batches(self) -> Sequence[Tensor]:
        return torch.randperm(len(self.folds))[:MAX_SERIES_PER_EPOCH].tensor_split(self.n_batches)

    def compute_loss(self, indices: Tensor) -> Tensor:
        raw_scores = self.network(self.profiles[indices], self.static[indices])
        losses = self.loss_function(raw_scores, self.targets[indices].expand_as(raw_scores))
        is_trained = self.folds[indices] != torch.arange(len(raw_scores))[:, None]
        return ((losses * self.weights[indices]).mean(2) * is_trained).mean()

    @torch.no_grad()
    def compute_out_of_fold_scores(self, stride: int = 1) -> Tensor:
        return torch.cat(
            [
                self.network(self.profiles[indices], self.static[indices])[
                    self.folds[indices], torch.arange(len(indices))
                ]
                for indices in torch.split(torch.arange(0, len(self.folds), stride), BATCH_SIZE)
            ]
        )

    def compute_validation_loss(self) -> float:
        stride = -(-len(self.folds) // MAX_SERIES_PER_EPOCH)
        raw_scores = self.compute_out_of_fold_scores(stride)
        losses = self.loss_function(raw_scores[None], self.targets[None, ::stride])
        return float((losses * self.weights[::stride]).mean())
