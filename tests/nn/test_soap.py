import torch

from uneven.nn.training.soap import SOAP
from uneven.nn.training.trainer import use_torch_seed


def minimize_loss(optimizer_class, compute_loss, shape, n_steps):
    weights = torch.zeros(shape, requires_grad=True)
    optimizer = optimizer_class([weights], 0.05, (0.9, 0.99), weight_decay=0.01)
    for _ in range(n_steps):
        optimizer.zero_grad()
        compute_loss(weights).backward()
        optimizer.step()
    return weights.detach()


def test_soap_matches_adamw_on_vector_parameter():
    def compute_loss(weights):
        return (weights - torch.arange(1.0, 6)).abs().pow(3).sum()

    torch.testing.assert_close(
        *(
            minimize_loss(optimizer_class, compute_loss, 5, 30)
            for optimizer_class in (SOAP, torch.optim.AdamW)
        )
    )


def test_soap_converges_faster_than_adamw_on_correlated_inputs():
    with use_torch_seed(0):
        inputs, true_weights = torch.randn(200, 1) + 0.05 * torch.randn(200, 12), torch.randn(12, 3)

    def compute_loss(weights):
        return (inputs @ (weights - true_weights)).square().mean()

    soap_loss, adamw_loss = (
        compute_loss(minimize_loss(optimizer_class, compute_loss, (12, 3), 150))
        for optimizer_class in (SOAP, torch.optim.AdamW)
    )
    assert soap_loss < adamw_loss / 3
