"""uneven's layers and losses inside a PyTorch model of your own: a denoiser of irregular series."""

import torch
from torch import nn

import uneven
from uneven.nn import AlignmentLoss, ContinuousConv, KernelSmoother, ObservationBatch

GRID_SIZE = 32


class Denoiser(nn.Module):
    """Map observations at irregular times to curves on a regular grid."""

    def __init__(self, n_channels):
        super().__init__()
        self.layers = nn.Sequential(
            ContinuousConv(n_channels, 32, n_centers=GRID_SIZE),
            nn.ReLU(),
            nn.Conv1d(32, n_channels, 9, padding="same"),
        )

    def forward(self, batch):
        return self.layers(batch)


torch.manual_seed(0)
observed, ground_truth = uneven.synthetic_waves(64)
batch = ObservationBatch.of(observed)
targets = torch.tensor(ground_truth.to_array()[:, ::6], dtype=torch.float32)

model, smoother = Denoiser(3), KernelSmoother(GRID_SIZE)
alignment_loss = AlignmentLoss(uneven.SoftDTW(0.1))
optimizer = torch.optim.Adam(model.parameters(), 0.01)
losses = []
for step in range(41):
    curves = model(batch)  # (series, channels, GRID_SIZE)
    reconstruction_loss = (smoother(curves, batch) - batch.values).square().mean()
    loss = reconstruction_loss + alignment_loss(curves.mT, targets) / GRID_SIZE
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
    if step % 20 == 0:
        print(f"Step {step}: loss {losses[-1]:.3f}")
