"""The learner that averages a small network for each fold."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.data.series import SeriesSet
from uneven.nn.layers.profiles import (
    N_PROFILE_FEATURES,
    N_REFERENCE_TIMES,
    NEGATIVE_SLOPE,
    compute_profiles,
)
from uneven.nn.networks.fold_ensemble import CrossFittingObjective, FoldEnsembleNetwork
from uneven.nn.observation_batch import build_batch
from uneven.nn.training.trainer import train_objective, use_torch_seed
from uneven.nn.training.weights import convert_to_arrays, load_weights
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.tasks.base import Targets
from uneven.tasks.losses import Loss

MAX_EPOCHS, PATIENCE = 60, 8
PROFILE_OBSERVATIONS_PER_CHUNK = 50_000


@dataclass(frozen=True)
class NetworkLearner:
    dimensions: tuple[int, int, int, int]  # members, channels, static features, outputs
    weights: dict[str, Array]

    def __post_init__(self) -> None:
        self._network  # noqa: B018  A damaged file must fail when it is opened.

    @classmethod
    def fit(
        cls,
        preprocessor: Preprocessor,
        data: SeriesSet,
        loss: Loss,
        targets: Targets,
        folds: Array,
        seed: int,
    ) -> tuple[NetworkLearner, Array]:
        """Return the learner, and each series' out-of-fold raw scores."""
        dimensions = (
            folds.max() + 1,
            preprocessor.n_channels,
            preprocessor.static_encoder.feature_count,
            targets.values.shape[1],
        )
        with use_torch_seed(seed):
            network = FoldEnsembleNetwork(*dimensions)
            objective = CrossFittingObjective(
                network,
                *_build_network_inputs(preprocessor, data, torch.float32),
                loss,
                targets,
                folds,
            )
            train_objective(objective, MAX_EPOCHS, PATIENCE)
        out_of_fold = objective.eval().compute_out_of_fold_scores().double().numpy()
        return cls(dimensions, convert_to_arrays(network.state_dict())), out_of_fold

    def predict_raw_scores(self, preprocessor: Preprocessor, data: SeriesSet) -> Array:
        scores: Array = (
            self._network(*_build_network_inputs(preprocessor, data, torch.float64)).mean(0).numpy()
        )
        return scores

    def compute_reference_scores(self) -> Array:
        """Return the (outputs,) raw scores of inputs that are all 0."""
        shape = 1, N_REFERENCE_TIMES, N_PROFILE_FEATURES, self.dimensions[1]
        inputs = torch.zeros(shape).double(), torch.zeros(1, self.dimensions[2]).double()
        scores: Array = self._network(*inputs).mean(0)[0].numpy()
        return scores

    def decompose_scores(
        self, preprocessor: Preprocessor, data: SeriesSet, output_weights: Array
    ) -> tuple[Array, Array]:
        """Split the weighted sum of the raw scores, less the reference's, by DeepLIFT's rule.

        Return the (series, channels, reference times) and (series, static columns) terms.
        """
        network, layer = self._network, self._network.profile_layer
        profiles, static = _build_network_inputs(preprocessor, data, torch.float64)
        weight, bias = layer.hidden_layer.weight, layer.hidden_layer.bias
        differences = profiles.flatten(2) @ weight.T + (static @ layer.static_weight)[:, None]
        # The leaky ReLU is NEGATIVE_SLOPE * x + (1 - NEGATIVE_SLOPE) * relu(x).
        slopes = ((differences + bias).relu_() - bias.relu()).div_(differences)
        slopes = slopes.nan_to_num_(0.5).clamp_(0, 1).mul_(1 - NEGATIVE_SLOPE).add_(NEGATIVE_SLOPE)
        unit_weights = torch.tensor(output_weights) @ network.output_weight.flatten(0, 1).T
        slopes *= layer.attention_logits.softmax(0) / self.dimensions[0]
        slopes *= unit_weights[:, None]
        profile_terms = ((slopes @ weight).view_as(profiles) * profiles).sum(2)
        return profile_terms.mT.numpy(), (slopes.sum(1) @ layer.static_weight.T * static).numpy()

    @cached_property
    def _network(self) -> FoldEnsembleNetwork:
        with use_torch_seed(0):
            network = FoldEnsembleNetwork(*self.dimensions)
        load_weights(network, self.weights, "network")
        return network.double().eval().requires_grad_(False)


def _build_network_inputs(
    preprocessor: Preprocessor, data: SeriesSet, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    chunks = split_into_chunks(
        data.counts + preprocessor.series_overhead, PROFILE_OBSERVATIONS_PER_CHUNK
    )
    batches = (build_batch(preprocessor, data[chunk], dtype) for chunk in chunks)
    static = torch.tensor(preprocessor.static_encoder.transform(data), dtype=dtype)
    return torch.cat(
        [compute_profiles(batch, preprocessor.n_channels) for batch in batches]
    ), static
