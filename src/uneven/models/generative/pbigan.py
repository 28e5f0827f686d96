"""P-BiGAN: the same encoder and decoder as P-VAE, trained against a critic."""

from typing import ClassVar

from uneven.core.exceptions import check_non_negative
from uneven.models.generative.base import GenerativeModel
from uneven.models.generative.domains import DomainDefaults
from uneven.models.neural import generate_constructor
from uneven.nn.distributions.posteriors import ImplicitPosterior
from uneven.nn.networks.base import LatentNetwork
from uneven.nn.networks.convolutional import ConvEncoder
from uneven.nn.objectives.adversarial import BiGANCritic, BiGANObjective
from uneven.nn.objectives.base import TrainingData


@generate_constructor
class PBiGAN(GenerativeModel):
    """Partial bidirectional GAN (Li and Marlin). Labels are optional.

    The defaults differ from `PVAE`'s: hidden_share=0.35, batch_size=128, and max_epochs=70 for
    time series and at most 200 for tables and images.

    Parameters
    ----------
    width, hidden_share, max_epochs, batch_size, learning_rate, validation_fraction, patience
        See `PVAE`.
    checkpoint, device, random_state, n_latents, label_weight, likelihood, bounds
        See `PVAE`.
    autoencoding_weight : float, default=3.0
        The weight of the mean squared error of a series reconstructed from its latents.
    mmd_weight : float, default=1.0
        The weight of the squared maximum mean discrepancy between the latents and the prior.
    model_times : bool, default=False
        Whether to also learn p(t | z), the distribution of the observation times, for `sample`.

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(200)
    >>> model = uneven.PBiGAN(max_epochs=2).fit(X)
    >>> model.transform(X).shape
    (200, 32)
    """

    autoencoding_weight: float = 3.0
    mmd_weight: float = 1.0
    model_times: bool = False

    _domain_defaults: ClassVar[DomainDefaults] = GenerativeModel._domain_defaults | {
        "hidden_share": (0.35, 0.35, 0.35),
        "max_epochs": (70, 200, 200),
        "batch_size": (128, 128, 128),
    }

    def _build_network(self) -> LatentNetwork:
        return self._build_latent_network(ImplicitPosterior, self.model_times)

    def _build_objective(
        self, network: LatentNetwork, training_data: TrainingData
    ) -> BiGANObjective:
        grid, width = self._grid, -(-self._resolve_parameter("width") // 2)
        encoder = (
            self._build_encoder(0, width) if grid.shape else ConvEncoder(grid.n_channels, 0, width)
        )
        return BiGANObjective(
            network.fit_mask_model(training_data.data),
            BiGANCritic(
                encoder, encoder.n_features, network.n_latents, grid if self.model_times else None
            ),
            training_data,
            self.autoencoding_weight,
            self.mmd_weight,
            self.label_weight,
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name in ("autoencoding_weight", "mmd_weight"):
            check_non_negative(name, getattr(self, name))
