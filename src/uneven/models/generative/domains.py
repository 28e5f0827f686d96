"""Selection of scaling, likelihood, networks and defaults by the domain of the data."""

from collections.abc import Callable
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import nn

from uneven.core.exceptions import InputError, check_choice, check_integer, check_non_negative
from uneven.data.domain import DOMAIN_KINDS, get_domain_kind, is_image, is_table
from uneven.data.series import SeriesSet
from uneven.models.capabilities import HasTask
from uneven.models.neural import NeuralClassifier, generate_constructor
from uneven.nn.distributions.likelihoods import (
    BernoulliLikelihood,
    GaussianLikelihood,
    Likelihood,
    StudentTLikelihood,
)
from uneven.nn.distributions.masks import BernoulliMask, MaskModel, PoissonProcessMask
from uneven.nn.layers.continuous import KernelSmoother
from uneven.nn.layers.grids import Grid
from uneven.nn.networks.base import GeneratorPair, LatentNetwork
from uneven.nn.networks.convolutional import ConvDecoder, ConvEncoder
from uneven.nn.networks.dense import DenseDecoder, DenseEncoder, GridEncoder
from uneven.nn.networks.images import ImageDecoder, ImageEncoder
from uneven.nn.networks.ode import ODEDecoder, ODERNNEncoder
from uneven.nn.networks.set_encoders import PointDecoder, SetEncoder
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.preprocessing.scaling import infer_pixel_maximum
from uneven.preprocessing.value_limits import Bounds

type Encoder = ConvEncoder | GridEncoder | ODERNNEncoder | SetEncoder
type Decoder = ConvDecoder | DenseDecoder | ImageDecoder | ODEDecoder | PointDecoder
# Each parameter's defaults for (time series, tables, images).
type DomainDefaults = dict[str, tuple[float, float, float] | tuple[str, str, str]]
# The default `max_epochs` for tables and images is limited to process about this many values.
TRAINING_VALUE_BUDGET, MIN_DEFAULT_EPOCHS = 5e8, 3


@generate_constructor
class DomainModel(NeuralClassifier):
    """A parameter set to None takes the default for the data's domain. `PVAE` documents them."""

    width: int | None = None
    hidden_share: float | None = None
    max_epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    patience: int | None = None
    n_latents: int | None = None
    label_weight: float = 5.0
    likelihood: str | None = None
    bounds: Bounds | None = None

    _supported_domains = DOMAIN_KINDS
    _domain_defaults: ClassVar[DomainDefaults] = {
        "width": (32, 16, 32),
        "hidden_share": (0.2, 0.0, 0.2),
        "max_epochs": (100, 300, 200),
        "patience": (15, 40, 15),
        "batch_size": (64, 128, 128),
        "learning_rate": (3e-3, 3e-3, 1e-3),
        "n_latents": (32, 12, 32),
        "likelihood": ("gaussian", "student-t", "bernoulli"),
    }

    def _compute_defaults(self, data: SeriesSet) -> dict[str, Any]:
        domain_index = DOMAIN_KINDS.index(get_domain_kind(data.domain))
        defaults: dict[str, Any] = {
            name: values[domain_index] for name, values in self._domain_defaults.items()
        }
        if is_table(data.domain):
            size_factor = 2 if len(data.channels) > 64 else 1
            defaults |= {name: size_factor * defaults[name] for name in ("width", "n_latents")}
        if not isinstance(data.domain, str):
            epochs = round(
                TRAINING_VALUE_BUDGET / len(data) / max(200, int(np.prod(data.domain[:2])))
            )
            defaults["max_epochs"] = min(defaults["max_epochs"], max(MIN_DEFAULT_EPOCHS, epochs))
        if defaults["likelihood"] == "bernoulli" and not infer_pixel_maximum(data.values):
            defaults["likelihood"] = "gaussian"
        return defaults

    def _fit_preprocessor(self, data: SeriesSet) -> Preprocessor:
        if self._resolve_parameter("likelihood") != "bernoulli":
            return (
                Preprocessor.fit_shared_scale(data, None)
                if is_image(data.domain)
                else Preprocessor.fit(data)
            )
        if (pixel_maximum := infer_pixel_maximum(data.values)) is None:
            raise InputError(
                "`likelihood=` 'bernoulli' requires values from 0 to 1, or integers from 0 to 255, "
                f"but X has values from {data.values.min():g} to {data.values.max():g}. "
                "Rescale them, or use 'gaussian'."
            )
        self.is_binary_ = bool(((data.values == 0) | (data.values == pixel_maximum)).all())
        return Preprocessor.fit_shared_scale(data, pixel_maximum)

    @property
    def _inference_dtype(self) -> torch.dtype:
        # PyTorch's 2D convolutions are several times slower in float64.
        return torch.float32 if self._grid.is_image else torch.float64

    @property
    def _grid(self) -> Grid:
        return Grid(self.preprocessor_.n_channels, self.schema_.shape)

    def _build_encoder(self, n_static_features: int, width: int) -> Encoder:
        grid = self._grid
        if grid.shape:
            return (ImageEncoder if grid.is_image else DenseEncoder)(grid, n_static_features, width)
        return ConvEncoder(grid.n_channels, n_static_features, width, keeps_timing=True)

    def _build_decoder(self, n_latents: int, n_outputs: int, width: int) -> Decoder:
        grid = self._grid
        if grid.shape:
            return (ImageDecoder if grid.is_image else DenseDecoder)(
                grid, n_latents, n_outputs, width
            )
        return ConvDecoder(n_latents, n_outputs, width)

    def _build_likelihood(self) -> Likelihood:
        name = self._resolve_parameter("likelihood")
        if name == "bernoulli":
            return BernoulliLikelihood(self.is_binary_)
        return (GaussianLikelihood if name == "gaussian" else StudentTLikelihood)(
            self.preprocessor_.n_channels
        )

    def _build_latent_network(
        self,
        create_posterior: Callable[[int, int], nn.Module],
        model_times: bool = False,
        *,
        mask_model: MaskModel | None = None,
        generator: GeneratorPair | None = None,
        prior_weight: float | None = None,
    ) -> LatentNetwork:
        """Assemble the network. `create_posterior` takes (n_features, n_latents)."""
        grid, width, n_latents = (
            self._grid,
            self._resolve_parameter("width"),
            self._resolve_parameter("n_latents"),
        )
        encoder = self._build_encoder(self.preprocessor_.static_encoder.feature_count, width)
        posterior = create_posterior(encoder.n_features, n_latents)
        decoder = self._build_decoder(n_latents, grid.n_channels * (2 if model_times else 1), width)
        if model_times:
            mask_model = (
                BernoulliMask(grid)
                if grid.shape
                else PoissonProcessMask(cast(KernelSmoother, decoder.readout), grid.n_channels)
            )
        head = self._build_class_head(n_latents) if isinstance(self, HasTask) else None
        is_modelled = torch.tensor(self.preprocessor_.is_modelled)
        return LatentNetwork(
            encoder,
            posterior,
            decoder,
            self._build_likelihood(),
            head,
            n_latents,
            is_modelled,
            mask_model,
            generator,
            prior_weight,
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(
            "likelihood",
            self._resolve_parameter("likelihood"),
            ("gaussian", "student-t", "bernoulli"),
        )
        check_integer("n_latents", self._resolve_parameter("n_latents"))
        check_non_negative("label_weight", self.label_weight)
