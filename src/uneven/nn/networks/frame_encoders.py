"""Frame encoders, which map a `Batch` to one vector per frame."""

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from uneven.nn.batch import Batch
from uneven.nn.layers.profiles import (
    N_REFERENCE_TIMES,
    ProfileLayer,
    compute_asinh,
    compute_profiles,
)
from uneven.nn.observation_batch import ObservationBatch
from uneven.preprocessing.scaling import LINEAR_RANGE

# Initial scale of the time-dependent features, which are noisier than the pooled ones.
TEMPORAL_FEATURE_SCALE = 0.1


class PerFrame(nn.Module):
    """An encoder that applies a module to each frame's values.

    Parameters
    ----------
    network : torch.nn.Module
        Maps (frames, channels) to (frames, features).

    Examples
    --------
    >>> learner = uneven.MetricLearner(encoder=PerFrame(torch.nn.Linear(4, 8)))
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch) -> Tensor:
        """Encode each frame of `batch`.

        Parameters
        ----------
        batch : Batch
            The series.

        Returns
        -------
        Tensor of shape (frames, features)
            One vector per frame.
        """
        encoded: Tensor = self.network(batch.values)
        return encoded


class Whitening(nn.Module):
    """Decorrelates its inputs with a fixed matrix that `calibrate` estimates."""

    mean: Tensor
    matrix: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("matrix", torch.eye(width))

    def calibrate(self, inputs: Tensor) -> None:
        inputs = inputs.clamp(-LINEAR_RANGE, LINEAR_RANGE)  # limits the influence of outliers
        self.mean = inputs.mean(0)
        centered = (inputs - self.mean).double()
        variances, eigenvectors = torch.linalg.eigh(centered.T @ centered / len(inputs))
        # `floor` prevents amplifying noise in low-variance directions.
        floor = 1e-2 * variances.mean() + 1e-12
        self.matrix = (
            eigenvectors * variances.clamp(min=0).sqrt() / (variances + floor) @ eigenvectors.T
        ).float()

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) @ self.matrix


class PaperNetwork(nn.Module):
    """The I-SEA paper's encoder, after whitening: two layers of width `n_channels`.

    Parameters
    ----------
    n_channels : int
        Number of input channels and of output features.
    n_descriptors : int, default=0
        Ignored. All encoders accept it.

    Examples
    --------
    >>> learner = uneven.MetricLearner(encoder=PaperNetwork(n_channels=4))
    """

    def __init__(self, n_channels: int, n_descriptors: int = 0) -> None:
        super().__init__()
        self.whitening = Whitening(n_channels)
        self.layers = nn.Sequential(
            nn.Linear(n_channels, n_channels),
            nn.ReLU(),
            nn.Linear(n_channels, n_channels),
            nn.Sigmoid(),
        )

    def calibrate(self, batch: Batch) -> None:
        self.whitening.calibrate(batch.values)

    def forward(self, batch: Batch) -> Tensor:
        """Encode each frame of `batch`.

        Parameters
        ----------
        batch : Batch
            The series.

        Returns
        -------
        Tensor of shape (frames, n_channels)
            One vector per frame.
        """
        encoded: Tensor = self.layers(self.whitening(batch.values))
        return encoded


class FrameNetwork(nn.Module):
    """An encoder with one hidden layer, applied to each frame.

    Its inputs are the frame's whitened values, their lagged differences, the missingness mask, the
    time and the series' static descriptors.

    Parameters
    ----------
    n_channels : int
        Number of input channels.
    n_descriptors : int, default=0
        Number of static descriptors.
    width : int, default=128
        Number of hidden units.
    n_features : int, default=32
        Number of output features.
    lags : tuple of int, default=(1, 8)
        Lags of the differences, in frames.

    Examples
    --------
    >>> learner = uneven.MetricLearner(encoder=FrameNetwork(n_channels=4, width=64))
    """

    def __init__(
        self,
        n_channels: int,
        n_descriptors: int = 0,
        width: int = 128,
        n_features: int = 32,
        lags: tuple[int, ...] = (1, 8),
    ) -> None:
        super().__init__()
        self.lags = lags
        self.whitening_layers = nn.ModuleList(Whitening(n_channels) for _ in range(1 + len(lags)))
        self.hidden_layer = nn.Linear(n_channels * (1 + len(lags)) + n_descriptors + 1, width)
        # Zero initialization, so that a network trained on complete data ignores missingness.
        self.missingness_weight = nn.Parameter(torch.zeros(n_channels, width))
        self.output_layer = nn.Linear(width, n_features)

    def _compute_lagged_inputs(self, batch: Batch) -> list[tuple[Whitening, Tensor]]:
        first_frames = (batch.lengths.cumsum(0) - batch.lengths)[batch.series]
        frames = torch.arange(len(first_frames), device=first_frames.device)
        lagged_values = (
            batch.values.index_select(0, (frames - lag).maximum(first_frames)) for lag in self.lags
        )
        lagged_inputs = [batch.values, *(batch.values - values for values in lagged_values)]
        return list(zip(cast(list[Whitening], self.whitening_layers), lagged_inputs, strict=True))

    def calibrate(self, batch: Batch) -> None:
        for whitening, lagged_input in self._compute_lagged_inputs(batch):
            whitening.calibrate(lagged_input)

    def _compute_preactivations(
        self, batch: Batch, lagged_inputs: list[tuple[Whitening, Tensor]]
    ) -> Tensor:
        whitened = [whitening(lagged_input) for whitening, lagged_input in lagged_inputs]
        times = (batch.times[:, None] - 0.5) * 12**0.5  # unit variance, if uniform
        hidden: Tensor = self.hidden_layer(
            torch.cat([*whitened, batch.static[batch.series], times], 1)
        )
        if not batch.observed.all():
            hidden = hidden.addmm((~batch.observed).to(hidden.dtype), self.missingness_weight)
        return hidden

    def forward(self, batch: Batch) -> Tensor:
        """Encode each frame of `batch`.

        Parameters
        ----------
        batch : Batch
            The series.

        Returns
        -------
        Tensor of shape (frames, n_features)
            One vector per frame.
        """
        encoded: Tensor = self.output_layer(
            self._compute_preactivations(batch, self._compute_lagged_inputs(batch)).relu_()
        )
        return encoded


class ShapeNetwork(FrameNetwork):
    """A `FrameNetwork` for few channels, with more lags and scale-invariant inputs.

    The differences are also divided by each series' own standard deviation.

    Parameters
    ----------
    n_channels : int
        Number of input channels.
    n_descriptors : int, default=0
        Number of static descriptors.
    n_motifs : int, default=0
        Number of trailing static columns that are appended to every frame's output, multiplied by
        one learned gain.
    width : int, default=96
        Number of hidden units.

    Examples
    --------
    >>> learner = uneven.MetricLearner(encoder=ShapeNetwork(n_channels=1))
    """

    is_averaged = True

    def __init__(
        self, n_channels: int, n_descriptors: int = 0, n_motifs: int = 0, width: int = 96
    ) -> None:
        super().__init__(n_channels, n_descriptors, width, lags=(1, 2, 4, 8, 16, 32))
        self.shape_layer = nn.Linear(n_channels * (2 + len(self.lags)), width, bias=False)
        self.static_split_sizes, self.log_gain = (
            [n_descriptors, n_motifs],
            nn.Parameter(torch.zeros(())),
        )

    def forward(self, batch: Batch) -> Tensor:
        """Encode each frame of `batch`.

        Parameters
        ----------
        batch : Batch
            The series.

        Returns
        -------
        Tensor of shape (frames, 32 + n_motifs)
            One vector per frame.
        """
        static, convolution_scores = batch.static.split_with_sizes(self.static_split_sizes, 1)
        weighted = (self.log_gain.exp() * convolution_scores).index_select(0, batch.series)
        return torch.cat([super().forward(replace(batch, static=static)), weighted], 1)

    def _compute_preactivations(
        self, batch: Batch, lagged_inputs: list[tuple[Whitening, Tensor]]
    ) -> Tensor:
        centered = batch.values - batch.means(batch.values)[batch.series]
        scales = (batch.means(centered.square()) + 1e-6).sqrt()[batch.series]
        shapes = [
            compute_asinh(differences / scales)
            for differences in (centered, *(lagged_input for _, lagged_input in lagged_inputs[1:]))
        ]
        inputs = torch.cat([*shapes, scales.log() / 2], 1)
        return (
            super()
            ._compute_preactivations(batch, lagged_inputs)
            .addmm_(inputs, self.shape_layer.weight.T)
        )


class ContinuousNetwork(nn.Module):
    """An encoder of per-channel profiles, computed from observed values at their own times.

    A frame's vector is an attention-pooled series vector plus a time-dependent vector.

    Parameters
    ----------
    n_channels : int
        Number of input channels.
    n_descriptors : int, default=0
        Number of static descriptors.
    width : int, default=128
        Number of hidden units.
    n_features : int, default=32
        Number of output features.

    Examples
    --------
    >>> learner = uneven.MetricLearner(encoder=ContinuousNetwork(n_channels=4))
    """

    is_averaged, class_weight = True, 3.0

    def __init__(
        self, n_channels: int, n_descriptors: int = 0, width: int = 128, n_features: int = 32
    ) -> None:
        super().__init__()
        self.n_features = n_features
        self.profile_layer = ProfileLayer(n_channels, n_descriptors, width)
        self.pooled_projection, self.temporal_projection = (
            nn.Linear(width, n_features, bias=False) for _ in range(2)
        )

    def forward(self, batch: Batch) -> Tensor:
        """Encode each frame of `batch`.

        Parameters
        ----------
        batch : Batch
            The series.

        Returns
        -------
        Tensor of shape (frames, n_features)
            One vector per frame.
        """
        frames, channels = batch.observed.nonzero().T
        counts = batch.series[frames].bincount(minlength=len(batch.lengths))
        observations = ObservationBatch(
            batch.values[frames, channels], batch.times[frames], channels, counts
        )
        pooled, hidden = self.profile_layer(
            compute_profiles(observations, batch.values.shape[1]), batch.static
        )
        grid = self.pooled_projection(pooled)[
            :, None
        ] + TEMPORAL_FEATURE_SCALE * self.temporal_projection(hidden)
        positions = (batch.times * N_REFERENCE_TIMES - 0.5).clamp(0, N_REFERENCE_TIMES - 1)
        left_indices = positions.floor().clamp(max=N_REFERENCE_TIMES - 2)
        rows = batch.series * N_REFERENCE_TIMES + left_indices.long()
        before, after = (
            grid.flatten(0, 1).index_select(0, differences) for differences in (rows, rows + 1)
        )
        encoded: Tensor = before.lerp(after, (positions - left_indices)[:, None])
        return encoded


ENCODERS = {
    "continuous": ContinuousNetwork,
    "frames": FrameNetwork,
    "shapes": ShapeNetwork,
    "paper": PaperNetwork,
}
