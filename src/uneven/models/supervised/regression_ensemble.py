"""The learners for numeric targets: a location and a scale for each series and target."""

from dataclasses import replace
from functools import partial

import numpy as np

from uneven.core.progress import track_progress
from uneven.core.types import Array
from uneven.data.schema import trim_empty_steps
from uneven.data.series import SeriesSet
from uneven.features.random_fourier import RandomFourierFeatures
from uneven.models.fit_record import Validation
from uneven.models.supervised.learners.networks import NetworkLearner
from uneven.models.supervised.learners.ridge import RegressionRidgeLearner
from uneven.models.supervised.learners.trees import BoostedTreeLearner
from uneven.models.supervised.series_ensemble import RIDGE_INDEX, SeriesEnsemble
from uneven.models.supervised.stacking import StackingModel
from uneven.models.supervised.target_distribution import TargetDistributionMixin
from uneven.tasks.base import Targets
from uneven.tasks.losses import compute_weighted_means
from uneven.tasks.splits import (
    assign_group_folds,
    make_splits_from_folds,
)

# Linear learners read values that are compressed only beyond this many robust standard
# deviations, because a target may be proportional to the peaks of a heavy-tailed channel.
WIDE_LINEAR_RANGE = 100.0
STATIC_REPEATS = 4  # Repetition lowers a feature's penalty, and selects it more often.
TREE_LEARNING_RATE, EARLY_STOPPING_ROUNDS = 0.04, 100
MIN_STACKING_ERROR = 0.01  # standard deviations of the scores


class RegressionEnsemble(TargetDistributionMixin, SeriesEnsemble):
    """Raw scores have the locations of all targets, then their scales."""

    def _assign_folds(self, data: SeriesSet, targets: Targets, seed: int) -> Array:
        return assign_group_folds(data, self._get_strata(targets), self.n_folds, seed)

    def _fit_learners(self, data: SeriesSet, targets: Targets, folds: Array, seed: int) -> None:
        strata, splits = self._get_strata(targets), make_splits_from_folds(folds)
        self._fit_feature_extractor(data, seed)
        self.trained_outputs_ = np.arange(2 * targets.values.shape[1])
        wide = self._scale_series_widely(data)
        averages = self._compute_moving_averages(wide)
        raw_targets, targets = targets, self._fit_transforms(targets, averages, splits)
        self.fourier_features_ = RandomFourierFeatures.fit(averages, np.random.default_rng(seed))
        tree_features = self._compute_tree_features(data, averages)
        overrides = {
            "learning_rate": TREE_LEARNING_RATE,
            "early_stopping_round": EARLY_STOPPING_ROUNDS,
            "min_data_in_leaf": int(np.clip(len(data) / 100, 4, 30)),
        }
        with track_progress("Fitting", 3) as advance:
            self.trees_, tree_scores = BoostedTreeLearner.fit(
                tree_features, "squared", targets, splits, seed, self.n_jobs, overrides
            )
            scores, self.ridges_ = [tree_scores], []
            advance(1)
            for blocks in self._compute_ridge_features(wide, averages):
                ridge, ridge_scores = RegressionRidgeLearner.fit_each_output(
                    blocks, targets, splits
                )
                self.ridges_.append(ridge)
                scores.append(ridge_scores)
                advance(1)
        self.networks_, network_scores = NetworkLearner.fit(
            self.preprocessor_, data, "squared", targets, folds, seed
        )
        clipped_scores = self._clip_scores(np.array([*scores, network_scores]))
        stacking_model = _fit_stacking_model(clipped_scores, targets, strata, folds)
        locations = stacking_model.combine_scores(clipped_scores)
        parameters = self._fit_residuals(tree_features, locations, targets, strata, folds, seed)
        metrics = self.task_.compute_metrics(
            raw_targets._replace(weights=raw_targets.weights > 0),
            self._compute_unbounded_columns(parameters),
        )
        self.validation_ = Validation.from_metrics(metrics, len(data))
        self.stacking_model_ = stacking_model

    def _recalibrate_parts(self, data: SeriesSet, targets: Targets) -> None:
        self._recalibrate_distribution(partial(self._predict_recalibration_scores, data), targets)

    def _predict_scores(self, data: SeriesSet) -> Array:
        wide = self._scale_series_widely(data)
        averages = self._compute_moving_averages(wide)
        tree_features = self._compute_tree_features(data, averages)
        ridge_inputs = zip(self.ridges_, self._compute_ridge_features(wide, averages), strict=True)
        scores = [
            self.trees_.predict_raw_scores(tree_features, self.n_jobs),
            *(ridge.predict_raw_scores(np.hstack(blocks)) for ridge, blocks in ridge_inputs),
            self.networks_.predict_raw_scores(self.preprocessor_, data),
        ]
        locations = self.stacking_model_.combine_scores(self._clip_scores(np.array(scores)))
        scales = self.error_scale_.predict_scales(tree_features, locations, self.n_jobs)
        return np.hstack([locations, scales])

    def _clip_scores(self, scores: Array) -> Array:
        ranges = [transform.score_range for transform in self.target_transforms_]
        clipped: Array = scores.clip(*np.transpose(ranges))
        return clipped

    def _scale_series_widely(self, data: SeriesSet) -> SeriesSet:
        values = self.preprocessor_.scaler.transform_values(
            data.values, data.value_channels, WIDE_LINEAR_RANGE
        )
        return trim_empty_steps(replace(data, values=values))

    def _compute_moving_averages(self, wide: SeriesSet) -> Array:
        static = self.preprocessor_.static_encoder.transform(wide).repeat(STATIC_REPEATS, 1)
        averages = self.feature_extractor_.compute_moving_average_features(wide)
        return np.hstack([averages, static], dtype=np.float32)

    def _compute_tree_features(self, data: SeriesSet, averages: Array) -> Array:
        return np.hstack([self._compute_summaries(self._scale_series(data)), averages])

    def _compute_ridge_features(self, wide: SeriesSet, averages: Array) -> list[list[Array]]:
        """Return the blocks of features of each ridge regression."""
        fourier_features = self.fourier_features_.transform(averages)
        return [[self._compute_convolutions(wide), averages], [fourier_features]]


def _fit_stacking_model(
    scores: Array, targets: Targets, strata: Array, folds: Array
) -> StackingModel:
    """Fit in units of the best learner's error, so that penalties do not swamp small errors."""
    squared_errors = [
        compute_weighted_means(np.square(own_scores - targets.values), targets.weights)
        for own_scores in scores
    ]
    units = np.sqrt(np.min(squared_errors, axis=0)).clip(min=MIN_STACKING_ERROR)
    scaled_targets = targets._replace(values=targets.values / units)
    model = StackingModel.fit(scores / units, "squared", scaled_targets, strata, folds, RIDGE_INDEX)
    return replace(model, biases=model.biases * units)
