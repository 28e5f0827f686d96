"""MisGAN: a data generator, a mask generator and an imputer, trained adversarially."""

from functools import partial
from typing import ClassVar

from uneven.core.exceptions import check_integer, check_non_negative
from uneven.models.generative.base import GenerativeModel
from uneven.models.generative.domains import DomainDefaults
from uneven.models.neural import generate_constructor
from uneven.nn.distributions.masks import BernoulliMask
from uneven.nn.distributions.posteriors import FlowPosterior
from uneven.nn.networks.base import GeneratorPair, LatentNetwork
from uneven.nn.objectives.base import TrainingData
from uneven.nn.objectives.misgan import MisGANObjective


@generate_constructor
class MisGAN(GenerativeModel):
    """GAN for incomplete data (Li, Jiang and Marlin). Labels are optional.

    The defaults differ from `PVAE`'s: hidden_share=0.2, batch_size=64 and learning_rate=0.001.

    Parameters
    ----------
    width, hidden_share, max_epochs, batch_size, learning_rate, validation_fraction, patience
        See `PVAE`.
    checkpoint, device, random_state, n_latents, label_weight, likelihood, bounds
        See `PVAE`.
    critic_steps : int, default=2
        The number of critic updates per update of the generators and the imputer.
    data_weight : float, default=0.1
        α, the weight of the data critic in the mask generator's loss.
    autoencoding_weight : float, default=50.0
        The weight of the imputer's mean reconstruction error on observed values.
    prior_weight : float, default=0.3
        β, the weight of the divergence of the imputer's latents from the prior, relative to the
        reconstruction error.

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(200)
    >>> model = uneven.MisGAN(max_epochs=2).fit(X)
    >>> len(model.sample(5))
    5
    """

    critic_steps: int = 2
    data_weight: float = 0.1
    autoencoding_weight: float = 50.0
    prior_weight: float = 0.3

    _domain_defaults: ClassVar[DomainDefaults] = GenerativeModel._domain_defaults | {
        "hidden_share": (0.2, 0.2, 0.2),
        "batch_size": (64, 64, 64),
        "learning_rate": (1e-3, 1e-3, 1e-3),
    }

    def _build_network(self) -> LatentNetwork:
        grid, width, n_latents = (
            self._grid,
            self._resolve_parameter("width"),
            self._resolve_parameter("n_latents"),
        )
        generator = GeneratorPair(
            self._build_decoder(n_latents, grid.n_channels, width),
            self._build_decoder(n_latents, grid.n_channels, -(-width // 2)),
        )
        create_posterior = partial(FlowPosterior, n_flows=0)
        return self._build_latent_network(
            create_posterior, mask_model=BernoulliMask(grid), generator=generator
        )

    def _build_objective(
        self, network: LatentNetwork, training_data: TrainingData
    ) -> MisGANObjective:
        return MisGANObjective(
            network.fit_mask_model(training_data.data),
            training_data,
            self._resolve_parameter("width"),
            self.critic_steps,
            self.data_weight,
            self.autoencoding_weight,
            self.prior_weight,
            self.label_weight,
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("critic_steps", self.critic_steps)
        for name in ("data_weight", "autoencoding_weight", "prior_weight"):
            check_non_negative(name, getattr(self, name))
