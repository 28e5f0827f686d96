"""P-VAE, and the variational models that differ from it only in networks and defaults."""

from functools import partial
from typing import Any, ClassVar

from uneven.core.exceptions import check_integer, check_positive
from uneven.data.domain import is_image
from uneven.data.series import SeriesSet
from uneven.models.generative.base import GenerativeModel
from uneven.models.generative.domains import Decoder, DomainDefaults, Encoder
from uneven.models.neural import generate_constructor
from uneven.nn.distributions.posteriors import FlowPosterior
from uneven.nn.networks.base import LatentNetwork
from uneven.nn.networks.dense import DenseDecoder, DenseEncoder
from uneven.nn.networks.ode import ODEDecoder, ODERNNEncoder
from uneven.nn.networks.set_encoders import SetEncoder
from uneven.nn.objectives.base import TrainingData
from uneven.nn.objectives.variational import VariationalObjective


@generate_constructor
class PVAE(GenerativeModel):
    """Partial variational autoencoder (Li and Marlin). Labels are optional.

    A parameter set to None takes a default that depends on the data. Three values below are
    those for time series, tables and images. `defaults_` holds the values that `fit` used.

    Parameters
    ----------
    width : int or None, default=None
        The size of the hidden layers: 32, 16 or 32, doubled for a table of over 64 columns.
    hidden_share : float or None, default=None
        The fraction of observations masked from the encoder in training: 0.2, 0 or 0.2.
    max_epochs : int or None, default=None
        The maximum number of epochs: 100, 300 or 200; fewer for large tables and image sets.
    batch_size : int or None, default=None
        The maximum number of series in a minibatch: 64, 128 or 128.
    learning_rate : float or None, default=None
        The learning rate: 0.003, 0.003 or 0.001.
    validation_fraction : float, default=0.1
        The fraction of series held out, in whole groups, for early stopping and calibration.
    patience : int or None, default=None
        The number of epochs without improvement before early stopping: 15, 40 or 15.
    checkpoint : path-like or None, default=None
        A file written after each epoch, from which an interrupted fit resumes. It is deleted
        when the fit completes.
    device : str or torch.device, default="auto"
        The training device. "auto" is the CPU.
    random_state : int, RandomState, Generator or None, default=0
        The seed of the validation split, the initial weights and all sampling.
    n_latents : int or None, default=None
        The size of the latent vector: 32, 12 or 32, doubled for a table of over 64 columns.
    label_weight : float, default=5.0
        The weight of a series' classification log loss, relative to its mean loss per observation.
    likelihood : {"gaussian", "student-t", "bernoulli"} or None, default=None
        The observation model: Gaussian, Student's t or Bernoulli. Bernoulli requires values from
        0 to 1 or integers from 0 to 255; other images default to Gaussian.
    bounds : mapping of str to (low, high), or None, default=None
        Limits on the estimates of each named channel, as for `Imputer`.
    n_draws : int or None, default=None
        K, the number of samples in the importance-weighted bound: 8, 20 or 4.
    n_flows : int, default=2
        The number of inverse autoregressive flow steps in the posterior.
    prior_weight : float or None, default=None
        β, the weight of log p(z) − log q(z | x) in the bound: 0.5 for Bernoulli images, else 1.
    model_times : bool, default=False
        Whether to also learn p(t | z), the distribution of the observation times, for `sample`.

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(200)
    >>> model = uneven.PVAE(max_epochs=2).fit(X)
    >>> model.transform(X).shape
    (200, 32)
    """

    n_draws: int | None = None
    n_flows: int = 2
    prior_weight: float | None = None
    model_times: bool = False

    _domain_defaults: ClassVar[DomainDefaults] = GenerativeModel._domain_defaults | {
        "n_draws": (8, 20, 4)
    }

    def _compute_defaults(self, data: SeriesSet) -> dict[str, Any]:
        defaults = super()._compute_defaults(data)
        # Cross-entropy treats a grey level as a Bernoulli probability, so the reconstruction gain
        # of a latent is less than its KL cost. A lower `prior_weight` compensates.
        is_bernoulli_image = (
            self.likelihood or defaults["likelihood"]
        ) == "bernoulli" and is_image(data.domain)
        return defaults | {"prior_weight": 0.5 if is_bernoulli_image else 1.0}

    def _build_network(self) -> LatentNetwork:
        return self._build_latent_network(
            partial(FlowPosterior, n_flows=self.n_flows),
            self.model_times,
            prior_weight=self._resolve_parameter("prior_weight"),
        )

    def _build_objective(
        self, network: LatentNetwork, training_data: TrainingData
    ) -> VariationalObjective:
        network = network.fit_mask_model(training_data.data)
        return VariationalObjective(
            network, training_data, self._resolve_parameter("n_draws"), self.label_weight
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_integer("n_draws", self._resolve_parameter("n_draws"))
        check_integer("n_flows", self.n_flows, least=0)
        check_positive("prior_weight", self._resolve_parameter("prior_weight"))


@generate_constructor
class LatentODE(PVAE):
    """Latent ODE with an ODE-RNN encoder (Rubanova, Chen and Duvenaud), for time series only.

    The parameters are those of `PVAE`, with the defaults width=64, n_draws=3 and n_flows=0.

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(200)
    >>> model = uneven.LatentODE(max_epochs=2).fit(X)
    >>> model.transform(X).shape
    (200, 32)
    """

    width: int = 64
    n_draws: int = 3
    n_flows: int = 0

    _is_recurrent, _supported_domains = True, ("time",)

    def _build_encoder(self, n_static_features: int, width: int) -> Encoder:
        return ODERNNEncoder(self.preprocessor_.n_channels, n_static_features, width)

    def _build_decoder(self, n_latents: int, n_outputs: int, width: int) -> Decoder:
        return ODEDecoder(n_latents, n_outputs, width)


@generate_constructor
class MIWAE(PVAE):
    """Importance-weighted autoencoder with fully connected networks (Mattei and Frellsen).

    The parameters are those of `PVAE`, with the defaults n_draws=20, n_flows=0 and
    likelihood="student-t".

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(200)
    >>> model = uneven.MIWAE(max_epochs=2).fit(X)
    >>> model.transform(X).shape
    (200, 32)
    """

    n_draws: int = 20
    n_flows: int = 0
    likelihood: str = "student-t"

    def _build_encoder(self, n_static_features: int, width: int) -> Encoder:
        return DenseEncoder(self._grid, n_static_features, width)

    def _build_decoder(self, n_latents: int, n_outputs: int, width: int) -> Decoder:
        return DenseDecoder(self._grid, n_latents, n_outputs, width)


@generate_constructor
class PartialVAE(PVAE):
    """Partial VAE with a set encoder and the standard evidence lower bound (Ma et al.).

    The parameters are those of `PVAE`, with the defaults n_draws=1 and n_flows=0.

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(200)
    >>> model = uneven.PartialVAE(max_epochs=2).fit(X)
    >>> model.transform(X).shape
    (200, 32)
    """

    n_draws: int = 1
    n_flows: int = 0

    def _build_encoder(self, n_static_features: int, width: int) -> Encoder:
        return SetEncoder(self._grid, n_static_features, width)
