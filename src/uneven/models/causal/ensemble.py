"""The ensemble for predictions at points in time, each from the observations up to it alone."""

from collections.abc import Iterator, Mapping

import numpy as np

from uneven.core.memory import check_available_memory
from uneven.core.progress import track_progress
from uneven.core.types import Array
from uneven.data.series import SeriesSet
from uneven.features.causal_statistics import STATISTIC_NAMES, CausalStatistics, PredictionPoints
from uneven.models.supervised.ensemble import StackedEnsemble
from uneven.models.supervised.learners.linear import LinearLearner
from uneven.models.supervised.learners.trees import BoostedTreeLearner
from uneven.models.supervised.stacking import StackingModel
from uneven.preprocessing.skewness import SkewCorrectingScaler
from uneven.tasks.base import Targets
from uneven.tasks.splits import assign_group_folds, make_splits_from_folds

FEATURES_PER_CHUNK = 4_000_000
TRAINING_BYTES_PER_FEATURE = 16.0
# The linear learner's prior standard deviation for each statistic's weight. The others have 0.
LINEAR_GAINS = {
    "last": 1.0,
    "decayed_mean": 0.5,
    "mean": 0.5,
    "change": 0.5,
    "min": 0.3,
    "max": 0.3,
    "std": 0.3,
    "slope": 0.3,
    "gap": 0.3,
    "decayed_count": 0.3,
}
STATIC_GAIN = 1.5
MAGNITUDE_GAIN = 0.6  # of a channel's distance from its median, as both extremes may be harmful
CHANNELS_PER_STATIC_COPY, CHANNELS_PER_TIME_COPY = 10, 3
# Beyond this many, a channel with under one value for each series has only `_RARE_COLUMNS`.
MIN_DETAILED_CHANNELS = 50
_RARE_COLUMNS = [0, len(STATISTIC_NAMES) - 1]  # the last value, and the slowly decayed count
_MEAN_COLUMNS = [index for index, name in enumerate(STATISTIC_NAMES) if name.endswith("mean")]


class CausalEnsemble(StackedEnsemble):
    """A linear model and boosted trees, on causal statistics, static features and the time."""

    _has_fixed_duration = False

    def _assign_folds(self, data: SeriesSet, targets: Targets, seed: int) -> Array:
        return assign_group_folds(data, self._get_strata(targets), self.n_folds, seed)

    def _fit_points(self, data: SeriesSet, targets: Targets, folds: Array, seed: int) -> None:
        """Choose the training points, and pass them to `_fit_features` and `_fit_scores`."""
        raise NotImplementedError

    def _fit_learners(self, data: SeriesSet, targets: Targets, folds: Array, seed: int) -> None:
        counts = np.bincount(data.value_channels, minlength=len(data.channels))
        self.is_detailed_ = counts >= min(len(data), np.sort(counts)[-MIN_DETAILED_CHANNELS:][0])
        self._fit_points(data, targets, folds, seed)

    def _fit_features(self, data: SeriesSet, points: PredictionPoints) -> Array:
        """Fit the scaler and the statistics, and return the features of `points`."""
        check_available_memory(
            TRAINING_BYTES_PER_FEATURE * len(points.times) * self._count_features(),
            f"Extracting the features of {len(points.times):,} points",
            "Fit on fewer series or channels.",
        )
        self.scaler_ = SkewCorrectingScaler.fit(data)
        self.causal_statistics_ = CausalStatistics.fit(data)
        scaled = self.scaler_.transform(data)
        features = np.empty((len(points.times), self._count_features()), np.float32)
        for chunk, chunk_features in self._iter_features(scaled, points):
            features[chunk] = chunk_features
        return features

    def _fit_scores(
        self,
        features: Array,
        targets: Targets,
        folds: Array,
        seed: int,
        tree_parameters: Mapping[str, object],
        stacking_weights: Array | None = None,
    ) -> Array:
        """Fit the learners and their stacking, and return the out-of-fold raw scores.

        The penalties suit weights that count each independent outcome about once.
        `stacking_weights` replaces them in the calibration, to undo a biased sample.
        """
        loss, folds = self.task_.loss, np.unique(folds, return_inverse=True)[1]
        with track_progress("Fitting", 2) as advance:
            self.linear_, linear_scores = LinearLearner.fit(
                features, loss, targets, folds, self._get_linear_gains()
            )
            advance(1)
            splits = make_splits_from_folds(folds)
            self.trees_, tree_scores = BoostedTreeLearner.fit(
                features, loss, targets, splits, seed, self.n_jobs, tree_parameters
            )
            advance(1)
        scores = np.array([linear_scores, tree_scores])
        targets = (
            targets if stacking_weights is None else targets._replace(weights=stacking_weights)
        )
        self.stacking_model_ = StackingModel.fit_validated_scores(scores, loss, targets)
        return self.stacking_model_.combine_scores(scores)

    def _predict_points(self, data: SeriesSet, points: PredictionPoints) -> Array:
        """Return `_predict_scores` for each point, in bounded memory."""
        parts = []
        with track_progress("Predicting", len(points.times)) as advance:
            for _, features in self._iter_features(self.scaler_.transform(data), points):
                parts.append(self._predict_scores(features))
                advance(len(features))
        return np.concatenate(parts) if parts else np.zeros((0, len(self.stacking_model_.biases)))

    def _predict_scores(self, features: Array) -> Array:
        raw_scores = [
            self.linear_.predict_raw_scores(features),
            self.trees_.predict_raw_scores(features, self.n_jobs),
        ]
        return self.stacking_model_.combine_scores(np.array(raw_scores))

    def _count_features(self) -> int:
        return len(self._get_linear_gains())

    def _get_linear_gains(self) -> Array:
        """Return an entry for each column of `_iter_features`."""
        channel_gains = [LINEAR_GAINS.get(name, 0) for name in STATISTIC_NAMES]
        channel_gains += [MAGNITUDE_GAIN, 0, 0, 0]
        static_gains = np.zeros(self._get_static_columns().shape)
        static_gains[: self.preprocessor_.static_encoder.feature_count + 1] = STATIC_GAIN
        rare_gains = np.tile(np.take(channel_gains, _RARE_COLUMNS), (~self.is_detailed_).sum())
        return np.hstack(
            [np.tile(channel_gains, self.is_detailed_.sum()), rare_gains, static_gains]
        )

    def _get_static_columns(self) -> Array:
        """Return indices into the static features and the time, which trees sample more often."""
        static_count, count = (
            self.preprocessor_.static_encoder.feature_count,
            int(self.is_detailed_.sum()),
        )
        columns = np.tile(np.arange(static_count + 1), 1 + count // CHANNELS_PER_STATIC_COPY)
        return np.append(columns, np.full(count // CHANNELS_PER_TIME_COPY, static_count))

    def _iter_features(
        self, scaled: SeriesSet, points: PredictionPoints
    ) -> Iterator[tuple[slice, Array]]:
        static = self.preprocessor_.static_encoder.build_timeline(scaled)
        times = (
            points.times - self.preprocessor_.window.start
        ) / self.causal_statistics_.decay_times[-1]
        chunk_size = max(1, FEATURES_PER_CHUNK // (len(scaled.channels) * len(STATISTIC_NAMES)))
        for chunk, table in self.causal_statistics_.iter_chunks(scaled, points, chunk_size):
            rare = table[..., _RARE_COLUMNS][:, ~self.is_detailed_].reshape(len(table), -1)
            table = table[:, self.is_detailed_]
            mean, fast, slow = (table[..., [column]] for column in _MEAN_COLUMNS)
            table = np.concatenate([table, np.abs(fast), fast - slow, fast - mean, slow - mean], 2)
            known_static = static.get_known_values(*points.select_points(chunk))
            context = np.column_stack([known_static, times[chunk]])
            columns = [table.reshape(len(table), -1), rare, context[:, self._get_static_columns()]]
            yield chunk, np.hstack(columns, dtype=np.float32)
