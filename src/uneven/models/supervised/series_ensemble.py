"""The ensemble for one prediction per series: boosted trees, ridge regression and networks."""

import numpy as np

from uneven.core.memory import check_available_memory
from uneven.core.progress import track_progress
from uneven.core.types import Array
from uneven.data.ragged import split_into_chunks
from uneven.data.schema import trim_empty_steps
from uneven.data.series import SeriesLike, SeriesSet
from uneven.features.extraction import FeatureExtractor
from uneven.models.base import fill_empty_series
from uneven.models.fit_record import Validation
from uneven.models.supervised.ensemble import StackedEnsemble
from uneven.models.supervised.learners.networks import NetworkLearner
from uneven.models.supervised.learners.ridge import RidgeLearner
from uneven.models.supervised.learners.trees import BoostedTreeLearner
from uneven.models.supervised.recalibration import ScoreAdjustment
from uneven.models.supervised.stacking import StackingModel
from uneven.tasks.base import Targets
from uneven.tasks.losses import INVERSE_LINKS
from uneven.tasks.splits import (
    make_splits_from_folds,
)

PREDICT_SERIES_PER_CHUNK, PREDICT_OBSERVATIONS_PER_CHUNK = 1_000, 2_000_000
RIDGE_INDEX = 1  # among the learners. Only the ridge regression is fitted on every series.


class SeriesEnsemble(StackedEnsemble):
    """Trees on summary statistics, ridge on random convolutions, and networks on local means."""

    def _fit_learners(self, data: SeriesSet, targets: Targets, folds: Array, seed: int) -> None:
        strata, loss = self._get_strata(targets), self.task_.loss
        self.trained_outputs_ = np.flatnonzero((targets.values * targets.weights).any(axis=0))
        all_targets, targets = targets, targets.select_outputs(self.trained_outputs_)
        scaled, splits = self._fit_feature_extractor(data, seed), make_splits_from_folds(folds)
        # Each feature table is freed before the next is computed.
        with track_progress("Fitting", 3) as advance:
            self.trees_, tree_scores = BoostedTreeLearner.fit(
                self._compute_summaries(scaled), loss, targets, splits, seed, self.n_jobs
            )
            advance(1)
            self.ridge_, ridge_scores = RidgeLearner.fit(
                self._compute_convolutions(scaled), targets, splits
            )
            advance(1)
        self.networks_, network_scores = NetworkLearner.fit(
            self.preprocessor_, data, loss, targets, folds, seed
        )
        scores = np.array([tree_scores, ridge_scores, network_scores])
        self.stacking_model_ = StackingModel.fit(scores, loss, targets, strata, folds, RIDGE_INDEX)
        unweighted = all_targets._replace(weights=all_targets.weights > 0)
        predictions = self._convert_scores(
            self.stacking_model_.combine_scores(scores), unweighted.values.shape[1]
        )
        self._fit_decision_rule(predictions, unweighted)
        metrics = self.task_.compute_metrics(unweighted, predictions)
        self.validation_ = Validation.from_metrics(metrics, len(data))

    def _recalibrate_parts(self, data: SeriesSet, targets: Targets) -> None:
        loss, scores = self.task_.loss, self._predict_recalibration_scores(data)
        adjustment = ScoreAdjustment.fit(
            scores, loss, targets.select_outputs(self.trained_outputs_)
        )
        self.stacking_model_ = adjustment.adjust_stacking_model(self.stacking_model_, loss)
        predictions = self._convert_scores(adjustment.transform(scores), targets.values.shape[1])
        previous, is_known = self.task_.threshold, targets.weights > 0
        self._fit_decision_rule(predictions, targets._replace(weights=is_known))
        if isinstance(previous, tuple) and isinstance(current := self.task_.threshold, tuple):
            # One of several labels may be unknown in every new series.
            thresholds = np.where(is_known.any(axis=0), current, previous)
            self.task_ = self.task_.replace_threshold(tuple(thresholds.tolist()))

    def _predict_recalibration_scores(self, data: SeriesSet) -> Array:
        return self._predict_scores_in_chunks(self._validate_input(self._check_shifts(data), ""))

    def _fit_feature_extractor(self, data: SeriesSet, seed: int) -> SeriesSet:
        """Set `feature_extractor_`, and return the scaled series on which it was fitted."""
        check_available_memory(
            len(data) * (600.0 * len(data.channels) + 50_000),
            f"Extracting the features of {len(data):,} series",
            "Fit on fewer series or channels.",
        )
        scaled = self._scale_series(data)
        self.feature_extractor_ = FeatureExtractor.fit(scaled, np.random.default_rng(seed))
        return scaled

    def _predict_outputs(self, X: SeriesLike, fallback: Array) -> Array:
        """Return (series, outputs) predictions. A series without observations gets `fallback`."""
        data = self._validate_input(X, "gets the training prior as its prediction")
        predictions = self._convert_scores(self._predict_scores_in_chunks(data), len(fallback))
        return fill_empty_series(predictions, data, fallback)

    def _convert_scores(self, scores: Array, output_count: int) -> Array:
        """Apply the inverse link. An output that was not trained is predicted as 0."""
        predictions = np.zeros((len(scores), output_count))
        predictions[:, self.trained_outputs_] = INVERSE_LINKS[self.task_.loss](scores)
        return predictions

    def _predict_scores_in_chunks(self, data: SeriesSet) -> Array:
        """Return `_predict_scores` in bounded memory; 0 for a series without observations."""
        observed = np.flatnonzero(data.counts)
        scores = np.zeros((len(data), len(self.trained_outputs_)))
        costs = data.counts[observed] + self.preprocessor_.series_overhead
        chunks = split_into_chunks(costs, PREDICT_OBSERVATIONS_PER_CHUNK, PREDICT_SERIES_PER_CHUNK)
        with track_progress("Predicting", len(observed)) as advance:
            for chunk in chunks:
                rows = observed[chunk]
                scores[rows] = self._predict_scores(data[rows])
                advance(len(rows))
        return scores

    def _predict_scores(self, data: SeriesSet) -> Array:
        scaled = self._scale_series(data)
        raw_scores = [
            self.trees_.predict_raw_scores(self._compute_summaries(scaled), self.n_jobs),
            self.ridge_.predict_raw_scores(self._compute_convolutions(scaled)),
            self.networks_.predict_raw_scores(self.preprocessor_, data),
        ]
        return self.stacking_model_.combine_scores(np.array(raw_scores))

    def _scale_series(self, data: SeriesSet) -> SeriesSet:
        return trim_empty_steps(self.preprocessor_.scaler.transform(data))

    def _compute_summaries(self, scaled: SeriesSet) -> Array:
        static = self.preprocessor_.static_encoder.transform(scaled)
        return self.feature_extractor_.compute_summary_features(scaled, static)

    def _compute_convolutions(self, scaled: SeriesSet) -> Array:
        return self.feature_extractor_.compute_convolution_features(scaled, self.n_jobs)
