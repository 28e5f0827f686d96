"""The neural process: a set encoder, a pointwise decoder and a context-conditioned prior."""

from uneven.models.generative.base import GenerativeModel
from uneven.models.generative.domains import Decoder, Encoder
from uneven.models.neural import generate_constructor
from uneven.nn.distributions.posteriors import ContextPosterior
from uneven.nn.networks.base import LatentNetwork
from uneven.nn.networks.set_encoders import PointDecoder, SetEncoder
from uneven.nn.objectives.base import TrainingData
from uneven.nn.objectives.neural_process import NeuralProcessObjective


@generate_constructor
class NeuralProcess(GenerativeModel):
    """Neural process (Garnelo et al.). Labels are optional.

    Parameters
    ----------
    width, hidden_share, max_epochs, batch_size, learning_rate, validation_fraction, patience
        See `PVAE`.
    checkpoint, device, random_state, n_latents, label_weight, likelihood, bounds
        See `PVAE`.

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(200)
    >>> model = uneven.NeuralProcess(max_epochs=2).fit(X)
    >>> model.transform(X).shape
    (200, 32)
    """

    def _build_network(self) -> LatentNetwork:
        return self._build_latent_network(ContextPosterior)

    def _build_encoder(self, n_static_features: int, width: int) -> Encoder:
        return SetEncoder(self._grid, n_static_features, width)

    def _build_decoder(self, n_latents: int, n_outputs: int, width: int) -> Decoder:
        return PointDecoder(self._grid, n_latents, n_outputs, width)

    def _build_objective(
        self, network: LatentNetwork, training_data: TrainingData
    ) -> NeuralProcessObjective:
        return NeuralProcessObjective(network, training_data, 1, self.label_weight)
