"""PyTorch layers and losses, for uneven's models and for your own."""

from uneven.nn.alignment.distances import AlignmentDistances
from uneven.nn.batch import Batch
from uneven.nn.layers.continuous import ContinuousConv, KernelSmoother
from uneven.nn.losses.alignment import AlignmentLoss
from uneven.nn.losses.metric import LargeMarginLoss, NeighborhoodLoss
from uneven.nn.networks.frame_encoders import (
    ContinuousNetwork,
    FrameNetwork,
    PaperNetwork,
    PerFrame,
    ShapeNetwork,
)
from uneven.nn.observation_batch import ObservationBatch

__all__ = [
    "AlignmentDistances",
    "AlignmentLoss",
    "Batch",
    "ContinuousConv",
    "ContinuousNetwork",
    "FrameNetwork",
    "KernelSmoother",
    "LargeMarginLoss",
    "NeighborhoodLoss",
    "ObservationBatch",
    "PaperNetwork",
    "PerFrame",
    "ShapeNetwork",
]
