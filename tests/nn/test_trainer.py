import pytest
import torch
from torch import nn

from uneven import InputError
from uneven.nn.training.trainer import Objective, OptimizerStep, train_objective


class AdversarialObjective(Objective):
    """Two optimizer steps. Each loss depends on both parameters, but must update only one."""

    def __init__(self, validation_losses=()):
        super().__init__()
        self.critic, self.generator = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))
        self.calls, self.validation_losses, self.critic_history = [], iter(validation_losses), []

    def create_optimizer_steps(self):
        def make_loss(name, sign):
            return lambda batch: (
                self.calls.append(name) or sign * (self.critic + self.generator + batch)
            )

        return [
            OptimizerStep("critic", [self.critic], make_loss("c", 1), learning_rate=1.0),
            OptimizerStep(
                "generator",
                [self.generator],
                make_loss("g", -1),
                batch_interval=3,
                learning_rate=0.5,
            ),
        ]

    def iter_batches(self):
        return [0.0, 0.0]

    def compute_validation_loss(self):
        self.critic_history.append(self.critic.item())
        return next(self.validation_losses, None)


def test_optimizer_steps_alternate_and_update_only_their_parameters():
    objective = AdversarialObjective()
    history = train_objective(objective, max_epochs=3, patience=1)
    assert "".join(objective.calls) == "cccgcccg"
    assert (objective.critic.item(), objective.generator.item()) == pytest.approx((-6, 1))
    assert [set(epoch) for epoch in history] == [
        {"critic"},
        {"critic", "generator"},
        {"critic", "generator"},
    ]


def test_early_stopping_restores_best_epoch():
    objective = AdversarialObjective(validation_losses=[3, 1, 2, 2, 0])
    assert len(train_objective(objective, max_epochs=9, patience=2)) == 4
    assert objective.critic.item() == objective.critic_history[1]


def test_nonfinite_loss_raises_input_error():
    objective = AdversarialObjective()
    objective.iter_batches = lambda: [float("nan")]
    with pytest.raises(InputError, match="critic loss became nan"):
        train_objective(objective, 1, 1)
