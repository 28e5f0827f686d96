"""A new task is all that the ensemble, the evaluation and the report need for a new estimator."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin

import uneven
from uneven.models.supervised.series_ensemble import SeriesEnsemble
from uneven.tasks.base import Targets


class MeanTask(NamedTuple):
    median: float
    name: str = "mean"
    loss: str = "squared"
    threshold: None = None

    def replace_threshold(self, threshold):
        return self

    def get_alert_outcomes(self, targets, predictions):
        return {}

    def encode_targets(self, y, data):
        return Targets(np.asarray(y, float)[:, None], np.ones((len(data), 1), bool))

    def get_strata(self, targets):
        return (targets.values[:, 0] > self.median).astype(int)

    def compute_baseline(self, targets):
        return targets.values.mean(axis=0)

    def configure_evaluation(self, y, data, options):
        return self

    def collect_predictions(self, model, data):
        return model.predict(data)[:, None]

    def compute_metrics(self, targets, predictions):
        return {"mae": float(np.abs(targets.values - predictions).mean())}

    def compute_pooled_metrics(self, targets, predictions):
        return {}

    def count_effective_samples(self, targets, groups):
        return {}

    def build_charts(self, targets, predictions):
        return []

    def describe_targets(self):
        return {}


class MeanRegressor(RegressorMixin, SeriesEnsemble):
    n_folds, n_jobs, random_state = 2, 1, 0

    def _create_task(self, data, y):
        return MeanTask(np.median(y))

    def predict(self, X):
        return self._predict_outputs(X, np.zeros(1))[:, 0]


def make_levels(series_count, seed):
    """Return noisy series, labelled with their level."""
    rng = np.random.default_rng(seed)
    levels = rng.normal(size=series_count)
    values = levels[:, None] + 0.3 * rng.normal(size=(series_count, 12))
    return uneven.SeriesSet.from_arrays(values, labels=levels)


def test_ensemble_fits_squared_loss():
    train, test = make_levels(120, 0), make_levels(60, 1)
    model = MeanRegressor().fit(train, train.labels)
    score = uneven.evaluate(model, test, n_resamples=50)["scores"]["mae"]
    assert score["value"] == pytest.approx(np.abs(model.predict(test) - test.labels).mean())
    assert score["low"] < score["value"] < score["high"] < 0.25  # The mean's error is 0.8.


def test_cross_validation_and_report_use_the_metrics_of_the_task(tmp_path):
    data = make_levels(80, 2)
    scores = uneven.cross_validate(MeanRegressor(), data, n_folds=2)["scores"]
    assert list(scores) == ["mae"]
    assert scores["mae"]["mean"] < 0.4
    uneven.report(data, tmp_path / "report.html", MeanRegressor(), n_folds=2)
    assert f"{scores['mae']['mean']:.3f}" in (tmp_path / "report.html").read_text("utf-8")


class UpperTailTask(MeanTask):
    """Scores only the targets above the median, as a landmark scores only those at risk."""

    def encode_targets(self, y, data):
        values = np.asarray(y, float)[:, None]
        return Targets(values, values > self.median)


def test_unscored_series_are_trained_on_unless_their_group_is_tested():
    data, folds = replace(make_levels(60, 3), groups=np.arange(60) // 2), []

    class RecordingRegressor(RegressorMixin, BaseEstimator):
        def _create_task(self, data, y):
            return UpperTailTask(0.0)

        def fit(self, X, y):
            np.testing.assert_array_equal(y, data.labels[X.ids])
            self.train_ids_ = X.ids
            return self

        def predict(self, X):
            folds.append((self.train_ids_, X.ids))
            return np.zeros(len(X))

    scored_ids = np.flatnonzero(data.labels > 0)
    assert uneven.cross_validate(RecordingRegressor(), data, n_folds=3)["series"] == len(scored_ids)
    assert sorted(np.concatenate([test for _, test in folds])) == scored_ids.tolist()
    for train, test in folds:
        assert train.tolist() == np.flatnonzero(~np.isin(data.groups, data.groups[test])).tolist()
    result = uneven.evaluate(RecordingRegressor().fit(data, data.labels), data, n_resamples=2)
    assert result["scores"]["mae"]["value"] == pytest.approx(data.labels[scored_ids].mean())
