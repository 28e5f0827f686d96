"""Networks that only classify: an encoder and a head, trained by cross-entropy."""

from typing import ClassVar

from torch import Tensor

from uneven.models.neural import NeuralClassifier, generate_constructor
from uneven.nn.networks.base import ClassifierNetwork
from uneven.nn.networks.convolutional import ConvEncoder
from uneven.nn.networks.gru_d import GRUDEncoder
from uneven.nn.objectives.base import TrainingData
from uneven.nn.objectives.supervised import SupervisedObjective
from uneven.nn.observation_batch import ObservationBatch


class SupervisedModel(NeuralClassifier):
    _encoder_class: ClassVar[type[ConvEncoder | GRUDEncoder]]

    def _build_network(self) -> ClassifierNetwork:
        encoder = self._encoder_class(
            self.preprocessor_.n_channels,
            self.preprocessor_.static_encoder.feature_count,
            self._resolve_parameter("width"),
        )
        return ClassifierNetwork(encoder, self._build_class_head(encoder.n_features))

    def _build_objective(
        self, network: ClassifierNetwork, training_data: TrainingData
    ) -> SupervisedObjective:
        return SupervisedObjective(network, training_data)

    def _compute_log_probabilities(self, batch: ObservationBatch) -> Tensor:
        log_probabilities: Tensor = self.network_(batch)
        return log_probabilities


@generate_constructor
class ContinuousConvClassifier(SupervisedModel):
    """Li and Marlin's "Cont classifier": a continuous convolution, then ordinary ones.

    It takes the keyword parameters `width=32`, `hidden_share=0.2`, `max_epochs=100`,
    `batch_size=64`, `learning_rate=0.003`, `validation_fraction=0.1`, `patience=15`,
    `checkpoint`, `device` and `random_state`, as `NeuralModel` describes them.

    Examples
    --------
    >>> model = uneven.ContinuousConvClassifier().fit(data, data.labels)
    """

    _encoder_class = ConvEncoder


@generate_constructor
class GRUD(SupervisedModel):
    """GRU-D (Che et al., 2018), on each series' own times.

    It takes the parameters of `ContinuousConvClassifier`, with `width=64`.

    Examples
    --------
    >>> model = uneven.GRUD().fit(data, data.labels)
    """

    width: int = 64

    _encoder_class, _is_recurrent = GRUDEncoder, True
