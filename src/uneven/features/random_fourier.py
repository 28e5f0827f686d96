"""Random Fourier features (Rahimi and Recht, 2007): a Gaussian kernel without stored samples."""

from dataclasses import dataclass

import numpy as np

from uneven.core.types import Array

PROJECTION_COUNT, INPUTS_PER_PROJECTION = 600, 6
MIN_FREQUENCY, MAX_FREQUENCY = 0.3, 2.5  # radians per standard deviation of a projection


@dataclass(frozen=True)
class RandomFourierFeatures:
    """The sine and cosine of sparse random projections of standardized features."""

    input_indices: Array  # (INPUTS_PER_PROJECTION, projections)
    weights: Array  # the same shape

    @classmethod
    def fit(cls, features: Array, rng: np.random.Generator) -> RandomFourierFeatures:
        shape = INPUTS_PER_PROJECTION, PROJECTION_COUNT
        indices = rng.integers(features.shape[1], size=shape, dtype=np.int32)
        deviations = features.std(0, float)
        inverse_scales = np.where(deviations > 1e-4, 1 / (deviations + 1e-2), 0)
        frequencies = np.geomspace(MIN_FREQUENCY, MAX_FREQUENCY, PROJECTION_COUNT)
        weights = rng.normal(size=shape) * frequencies / INPUTS_PER_PROJECTION**0.5
        return cls(indices, weights * inverse_scales[indices])

    def transform(self, features: Array) -> Array:
        phases = self._compute_phases(features)
        return np.hstack([np.cos(phases), np.sin(phases)], dtype=np.float32)

    def backpropagate_multipliers(
        self, features: Array, reference: Array, multipliers: Array
    ) -> Array:
        """Convert multipliers of the outputs' differences from `reference` to the inputs'."""
        phases, reference_phases = map(self._compute_phases, (features, reference[None]))
        midpoints = (phases + reference_phases) / 2
        cosine_multipliers, sine_multipliers = np.hsplit(multipliers, 2)
        # A secant slope of the sine is its derivative at the midpoint, times a sinc.
        slopes = sine_multipliers * np.cos(midpoints) - cosine_multipliers * np.sin(midpoints)
        slopes *= np.sinc((phases - reference_phases) / (2 * np.pi))
        projection = np.zeros((self.weights.shape[1], features.shape[1]))
        np.add.at(projection, (np.arange(len(projection)), self.input_indices), self.weights)
        input_multipliers: Array = slopes @ projection
        return input_multipliers

    def _compute_phases(self, features: Array) -> Array:
        phases = np.zeros((len(features), self.weights.shape[1]))
        for indices, weights in zip(self.input_indices, self.weights, strict=True):
            phases += features[:, indices] * weights
        return phases
