"""The metric-learning objective: a loss on the pairwise distances of an encoded minibatch."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.nn.alignment.distances import AlignmentDistances
from uneven.nn.batch import Batch
from uneven.nn.training.trainer import Objective, OptimizerStep
from uneven.tasks.splits import has_multiple_groups

MAX_FRAMES_PER_BATCH = 100_000  # bounds memory for long series
MIN_BATCH_SIZE = 8
# Series are sampled in same-class groups of this size, so that each has a positive.
SAMPLES_PER_CLASS = 4
VALIDATION_REFERENCE_BATCHES = 4  # training minibatches per validation anchor


class MetricObjective(Objective):
    def __init__(
        self,
        encoder: nn.Module,
        distances: AlignmentDistances,
        loss: nn.Module,
        data: Batch,
        classes: Array,
        groups: Array,
        batch_size: int,
        learning_rate: float,
        seed: int,
        fixed_paths: bool,
        weights: Array | None = None,
    ) -> None:
        super().__init__()
        self.encoder, self.distances, self.loss_function = encoder, distances, loss
        self.data, self.classes, self.all_groups, self.weights = data, classes, groups, weights
        self.learning_rate, self.rng = learning_rate, np.random.default_rng(seed)
        self.fixed_paths, self.is_averaged = fixed_paths, getattr(encoder, "is_averaged", False)
        self.class_weight = getattr(encoder, "class_weight", 0)
        if self.class_weight:
            self.head = nn.Linear(cast(int, encoder.n_features), classes.max() + 1)
        max_batch_size = int(MAX_FRAMES_PER_BATCH / data.lengths.float().mean())
        self.batch_size = min(batch_size, max(MIN_BATCH_SIZE, max_batch_size))
        self.set_validation_split(np.zeros(len(classes), bool))

    def set_validation_split(self, is_validation: Array) -> None:
        """Validate on the `is_validation` series, against references from the training series."""
        self.train_indices = np.flatnonzero(~is_validation)
        spans_groups = has_multiple_groups(
            self.classes[self.train_indices], self.all_groups[self.train_indices]
        )
        # If no class spans several groups, allow within-group pairs: there are no others.
        self.groups = self.all_groups if spans_groups.any() else np.arange(len(self.classes))
        anchors = self._resample_by_weight(np.flatnonzero(is_validation))
        chunks = split_into_chunks(np.ones(len(anchors)), self.batch_size)
        references = self.rng.permutation(self._resample_by_weight(self.train_indices))
        self.validation_batches = [
            (
                anchors[chunk],
                np.roll(references, chunk.start)[: VALIDATION_REFERENCE_BATCHES * self.batch_size],
            )
            for chunk in chunks
        ]

    def _resample_by_weight(self, indices: Array) -> Array:
        """Draw as many `indices` by systematic resampling, since a pair loss takes no weights."""
        if self.weights is None or not len(indices):
            return indices
        cumulative = np.cumsum(self.weights[indices])
        positions = (np.arange(len(indices)) + self.rng.random()) / len(indices)
        sample: Array = indices[np.searchsorted(cumulative, positions * cumulative[-1])]
        return sample

    def create_optimizer_steps(self) -> Sequence[OptimizerStep]:
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return [
            OptimizerStep(
                "metric",
                parameters,
                self.compute_batch_loss,
                learning_rate=self.learning_rate,
                weight_decay=0.01,
            )
        ]

    def iter_batches(self) -> Iterator[Array]:
        shuffled = self.rng.permutation(self._resample_by_weight(self.train_indices))
        sorted_indices = shuffled[np.argsort(self.classes[shuffled], kind="stable")]
        block_ids = np.arange(len(sorted_indices)) // SAMPLES_PER_CLASS
        order = sorted_indices[
            np.argsort(self.rng.permutation(block_ids[-1] + 1)[block_ids], kind="stable")
        ]
        yield from np.array_split(order, -(-len(order) // self.batch_size))

    def compute_batch_loss(
        self, indices: Array, n_anchors: int | None = None, with_head: bool = True
    ) -> Tensor:
        """Return the loss over all pairs, or of the first `n_anchors` series against the rest."""
        device = next(self.parameters()).device
        batch = self.data.take(indices).to(device)
        frames = batch.apply_encoder(self.encoder)
        distance_matrix = self.distances(
            frames,
            batch.lengths,
            batch.starts,
            n_queries=n_anchors,
            guide=batch.values if self.fixed_paths else None,
        )
        rows, columns = slice(n_anchors), slice(n_anchors, None)
        classes, groups = self.classes[indices], self.groups[indices]
        # Exclude pairs from the same group, which would reward identifying the subject.
        pair_masks = classes[rows, None] == classes[columns], groups[rows, None] != groups[columns]
        loss: Tensor = self.loss_function(
            distance_matrix, *(torch.from_numpy(mask).to(device) for mask in pair_masks)
        )
        if not (self.class_weight and with_head):
            return loss
        logits = self.head(batch.means(frames)[rows])
        targets = torch.from_numpy(classes[rows]).to(device)
        return loss + self.class_weight * nn.functional.cross_entropy(logits, targets)

    def compute_validation_loss(self, with_head: bool = True) -> float | None:
        if not self.validation_batches:
            return None
        losses = [
            float(self.compute_batch_loss(np.concatenate(pair), len(pair[0]), with_head))
            for pair in self.validation_batches
        ]
        return float(
            np.average(losses, weights=[len(anchors) for anchors, _ in self.validation_batches])
        )
