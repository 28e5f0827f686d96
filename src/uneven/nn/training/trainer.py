"""The training loop. An `Objective` defines the optimizer steps and their order."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn

from uneven.core.exceptions import InputError
from uneven.core.progress import track_progress
from uneven.core.types import Array
from uneven.nn.training.checkpoint import Checkpoint, TrainingState
from uneven.nn.training.shards import backpropagate_shards, limit_to_one_thread
from uneven.nn.training.soap import SOAP
from uneven.nn.training.weights import convert_to_arrays, convert_to_tensors

# Serializes seeded blocks, because all threads share PyTorch's global generator.
_GLOBAL_RNG_LOCK = threading.RLock()
_is_seeded = ContextVar("is_seeded", default=False)  # True inside `use_torch_seed`


@dataclass(frozen=True)
class OptimizerStep:
    """One optimizer update: a loss and the only parameters that it updates.

    A GAN has one step per critic and one for the generator, with `batch_interval=5` if the critics
    are updated five times per generator update.
    """

    name: str
    parameters: Sequence[nn.Parameter]
    compute_loss: Callable[[Any], Tensor]
    batch_interval: int = 1  # The step runs once per this many batches.
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    max_gradient_norm: float | None = None
    is_preconditioned: bool = False
    shard_count: int = 1  # If > 1, a batch is an index array that is split across threads.

    def create_optimizer(self) -> torch.optim.Optimizer:
        arguments = self.parameters, self.learning_rate, self.betas
        if self.is_preconditioned:
            return SOAP(*arguments, self.weight_decay)
        return torch.optim.AdamW(*arguments, weight_decay=self.weight_decay, fused=True)


class Objective(nn.Module, ABC):
    """A module that holds the trainable parameters, the losses and the training data."""

    is_averaged = False  # whether to validate and keep a running average of the weights

    @abstractmethod
    def create_optimizer_steps(self) -> Sequence[OptimizerStep]: ...

    @abstractmethod
    def iter_batches(self) -> Iterable[object]:
        """Return one epoch's batches, each passed to `OptimizerStep.compute_loss`."""

    def compute_validation_loss(self) -> float | None:
        """Return the validation loss (lower is better), or None to disable early stopping."""
        return None


@contextmanager
def use_torch_seed(seed: int) -> Iterator[None]:
    """Make the block reproducible, and restore PyTorch's global state on exit.

    The generators are seeded with `seed` and the default dtype is float32. Each operation uses one
    thread, because training amplifies rounding differences between thread counts.
    """
    gpu_generators = torch.cuda.default_generators  # Empty until CUDA is initialized.
    with (
        _GLOBAL_RNG_LOCK,
        torch.random.fork_rng(devices=range(len(gpu_generators))),
        ExitStack() as stack,
    ):
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.enter_context(limit_to_one_thread())
        stack.enter_context(_is_seeded.set(True))
        for generator in (torch.default_generator, *gpu_generators):
            generator.manual_seed(seed)
        yield


def train_objective(
    objective: Objective, max_epochs: int, patience: int, checkpoint: Checkpoint | None = None
) -> list[dict[str, float]]:
    """Train with early stopping after `patience` epochs, and load the best epoch's weights.

    Return each epoch's mean loss by step name, and its "validation" loss. Exact resumption from
    `checkpoint` requires that the objective use only PyTorch's generators.
    """
    run = _TrainingRun(objective)
    with ExitStack() as stack:
        # Inside `use_torch_seed`, later draws continue the CPU stream, and that block restores it.
        cpu_generators = () if _is_seeded.get() else (torch.default_generator,)
        for generator in (*cpu_generators, *torch.cuda.default_generators):
            stack.callback(generator.set_state, generator.get_state())
        if checkpoint and (state := checkpoint.read_state()):
            run.restore_state(state)
        advance_progress = stack.enter_context(
            track_progress("Training", max_epochs - len(run.history))
        )
        while len(run.history) < max_epochs and run.epochs_without_improvement < max(1, patience):
            try:
                run.train_epoch()
                run.validate_epoch()
            except InputError:
                if checkpoint:  # Resuming would only diverge again.
                    checkpoint.delete_file()
                raise
            if checkpoint:
                checkpoint.write_state(run.get_state())
            advance_progress(1)
    if run.history:
        objective.load_state_dict(run.best_weights)
    return run.history


class _TrainingRun:
    """The mutable state of one training run."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.optimizer_steps = objective, objective.create_optimizer_steps()
        self.optimizers = [step.create_optimizer() for step in self.optimizer_steps]
        self.history: list[dict[str, float]] = []
        self.step_count, self.epochs_without_improvement, self.best_loss = 0, 0, math.inf
        self.best_weights: dict[str, Tensor] = {}
        averaged = objective.named_parameters() if objective.is_averaged else ()
        self.current_weights = {name: parameter.detach() for name, parameter in averaged}
        self.averaged_weights = {
            name: tensor.clone() for name, tensor in self.current_weights.items()
        }

    def train_epoch(self) -> None:
        self.objective.train()
        # Reseed per epoch, so that a checkpoint needs no GPU generator state.
        for generator in torch.cuda.default_generators:
            generator.manual_seed(torch.initial_seed() + self.step_count)
        losses: dict[str, list[float]] = {}
        for batch in self.objective.iter_batches():
            self.step_count += 1
            for step, optimizer in zip(self.optimizer_steps, self.optimizers, strict=True):
                if self.step_count % step.batch_interval == 0:
                    losses.setdefault(step.name, []).append(
                        _run_optimizer_step(step, optimizer, batch)
                    )
            for name, average in self.averaged_weights.items():
                # The average spans about the last 10% of steps. The `swa_utils` EMA has a fixed
                # decay, and `AveragedModel` would deep-copy the training data.
                average.lerp_(self.current_weights[name], 10 / (self.step_count + 9))
        self.history.append(
            {name: sum(step_losses) / len(step_losses) for name, step_losses in losses.items()}
        )

    @torch.no_grad()
    def validate_epoch(self) -> None:
        latest_weights = self._copy_weights()
        if not all(tensor.isfinite().all() for tensor in latest_weights.values()):
            raise _create_divergence_error("some weights are NaN or infinite")
        candidate_weights = latest_weights | {
            name: tensor.clone() for name, tensor in self.averaged_weights.items()
        }
        self.objective.load_state_dict(candidate_weights)
        loss = self.objective.eval().compute_validation_loss()
        self.objective.load_state_dict(latest_weights)
        if loss is None:
            self.best_weights = candidate_weights
            return
        if not math.isfinite(loss):
            raise _create_divergence_error(f"the validation loss became {loss}")
        self.history[-1]["validation"] = loss
        self.epochs_without_improvement += 1
        if loss < self.best_loss:
            self.best_weights, self.best_loss, self.epochs_without_improvement = (
                candidate_weights,
                loss,
                0,
            )

    def get_state(self) -> TrainingState:
        return {
            "history": self.history,
            "counters": (self.step_count, self.epochs_without_improvement, self.best_loss),
            "weights": [
                convert_to_arrays(weights)
                for weights in (self._copy_weights(), self.best_weights, self.averaged_weights)
            ],
            "optimisers": [
                [
                    (index, convert_to_arrays(moments))
                    for index, moments in optimizer.state_dict()["state"].items()
                ]
                for optimizer in self.optimizers
            ],
            "generator": torch.get_rng_state().numpy(),
        }

    def restore_state(self, state: TrainingState) -> None:
        self.history = state["history"]
        self.step_count, self.epochs_without_improvement, self.best_loss = state["counters"]
        latest_weights, self.best_weights, averages = map(convert_to_tensors, state["weights"])
        self.objective.load_state_dict(latest_weights)
        for name, average in self.averaged_weights.items():
            average.copy_(averages[name])
        for optimizer, saved_moments in zip(self.optimizers, state["optimisers"], strict=True):
            moments = {index: convert_to_tensors(arrays) for index, arrays in saved_moments}
            optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        torch.set_rng_state(torch.tensor(state["generator"]))

    def _copy_weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.objective.state_dict().items()}


@torch.enable_grad()
def _run_optimizer_step(
    step: OptimizerStep, optimizer: torch.optim.Optimizer, batch: object
) -> float:
    optimizer.zero_grad()
    if step.shard_count > 1:
        loss = backpropagate_shards(
            step.compute_loss, step.parameters, cast(Array, batch), step.shard_count
        )
    else:
        loss = step.compute_loss(batch)
        torch.autograd.backward(loss, inputs=list(step.parameters))
    if not loss.isfinite():
        raise _create_divergence_error(f"the {step.name} loss became {loss.item()}")
    if step.max_gradient_norm:
        nn.utils.clip_grad_norm_(step.parameters, step.max_gradient_norm, foreach=True)
    optimizer.step()
    return float(loss.item())


def _create_divergence_error(reason: str) -> InputError:
    return InputError(
        f"Training diverged: {reason}. Lower `learning_rate=`, or check any custom encoder."
    )
