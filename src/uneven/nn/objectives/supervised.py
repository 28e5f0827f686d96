"""The cross-entropy objective of the neural classifiers."""

from collections.abc import Sequence

from torch import Tensor

from uneven.nn.networks.base import ClassifierNetwork
from uneven.nn.objectives.base import (
    Minibatch,
    SeriesObjective,
    TrainingData,
    compute_labeled_log_loss,
)
from uneven.nn.training.trainer import OptimizerStep


class SupervisedObjective(SeriesObjective):
    def __init__(self, network: ClassifierNetwork, training_data: TrainingData) -> None:
        super().__init__(training_data)
        self.network = network

    def create_optimizer_steps(self) -> Sequence[OptimizerStep]:
        return [self.create_sharded_step("classes", self.network, self.compute_evaluation_loss)]

    def compute_evaluation_loss(self, batch: Minibatch) -> Tensor:
        return compute_labeled_log_loss(self.network(batch.masked_input), batch)
