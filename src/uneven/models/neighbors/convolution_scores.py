"""Class scores from ridge regression on random convolutions, as inputs to an encoder."""

from dataclasses import dataclass

import numpy as np

from uneven.core.types import Array
from uneven.data.series import SeriesSet
from uneven.features.extraction import FeatureExtractor
from uneven.models.supervised.learners.ridge import RidgeLearner
from uneven.tasks.base import Targets
from uneven.tasks.splits import assign_inner_folds, make_splits_from_folds

N_FOLDS = 5


@dataclass(frozen=True)
class ConvolutionRidgeScores:
    feature_extractor: FeatureExtractor
    ridge: RidgeLearner
    scale: float

    @classmethod
    def fit(
        cls, scaled: SeriesSet, classes: Array, seed: int, n_jobs: int | None
    ) -> tuple[ConvolutionRidgeScores, Array]:
        """Also return the out-of-fold scores, which are distributed like those of new series."""
        extractor = FeatureExtractor.fit(scaled, np.random.default_rng(seed))
        splits = make_splits_from_folds(assign_inner_folds(scaled, classes, N_FOLDS, seed))
        one_hot = np.eye(classes.max() + 1)[classes]
        ridge, out_of_fold = RidgeLearner.fit(
            extractor.compute_convolution_features(scaled, n_jobs),
            Targets(one_hot, np.ones_like(one_hot)),
            splits,
        )
        scale = max(float(out_of_fold.std()), 1e-3)
        return cls(extractor, ridge, scale), out_of_fold / scale

    @property
    def n_features(self) -> int:
        return int(self.ridge.weights.shape[1])

    def transform(self, scaled: SeriesSet, n_jobs: int | None) -> Array:
        return (
            self.ridge.predict_raw_scores(
                self.feature_extractor.compute_convolution_features(scaled, n_jobs)
            )
            / self.scale
        )
