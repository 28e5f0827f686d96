"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each matrix's gradient covariance."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

PRECONDITIONER_INTERVAL = 50
# Larger dimensions are not preconditioned: eigendecomposition takes cubic time.
MAX_PRECONDITIONER_DIM = 400


class SOAP(torch.optim.Optimizer):
    """An optimizer with AdamW's hyperparameters that needs far fewer steps on correlated inputs."""

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        betas: tuple[float, float],
        weight_decay: float,
    ) -> None:
        super().__init__(parameters, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: object = None) -> Any:
        (group,) = self.param_groups
        for parameter in group["params"]:
            if parameter.grad is not None:
                direction = _compute_update_direction(
                    parameter.grad, self.state[parameter], *group["betas"]
                )
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(direction, alpha=group["lr"])


def _compute_update_direction(
    gradient: Tensor, state: dict[str, Tensor], beta1: float, beta2: float
) -> Tensor:
    preconditioned_dims = [
        dim
        for dim, size in enumerate(gradient.shape)
        if gradient.ndim == 2 and size <= MAX_PRECONDITIONER_DIM
    ]
    if "square" not in state:
        state |= {name: torch.zeros_like(gradient) for name in ("mean", "square")}
        state |= {
            f"spread{dim}": gradient.new_zeros(2 * [gradient.shape[dim]])
            for dim in preconditioned_dims
        }
        state["step"] = torch.zeros(())
    step = int(state["step"].add_(1))
    for dim in preconditioned_dims:
        rows = gradient.T if dim else gradient
        covariance = state[f"spread{dim}"].addmm_(rows, rows.T, beta=beta2, alpha=1 - beta2)
        if step % PRECONDITIONER_INTERVAL == 0 or step in (1, 2, 4, 8, 16, 32):
            # Sorted by eigenvalue, so each eigenvector inherits a similar one's second moment.
            eigenvectors = torch.linalg.eigh(covariance.double().nan_to_num(0, 0, 0))[1]
            # Contiguous, to match the layout after a checkpoint is restored.
            state[f"axes{dim}"] = eigenvectors.to(covariance).contiguous()

    def rotate_matrix(matrix: Tensor, is_inverse: bool = False) -> Tensor:
        for dim in preconditioned_dims:
            eigenvectors = state[f"axes{dim}"].T if is_inverse else state[f"axes{dim}"]
            matrix = matrix @ eigenvectors if dim else eigenvectors.T @ matrix
        return matrix

    first_moment = rotate_matrix(state["mean"].lerp_(gradient, 1 - beta1)) / (1 - beta1**step)
    second_moment = state["square"].lerp_(rotate_matrix(gradient).square(), 1 - beta2) / (
        1 - beta2**step
    )
    # Clamp, because a new eigenvector can inherit a second moment that is far too small.
    return rotate_matrix(
        (first_moment / second_moment.sqrt_().add_(1e-8)).clamp_(-1, 1), is_inverse=True
    )
