"""Channel importance, against scores of tables from which the channel's rows were deleted."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cohorts import simulate_cohort
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score, roc_auc_score

import uneven


class FirstValueRegressor(RegressorMixin, BaseEstimator):
    """Adds the first value of the first channel and the static feature "dose"; missing is 0."""

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        first_values = np.nan_to_num(X.to_array()[:, 0, 0])
        return first_values + np.nan_to_num(X.static_features["dose"])


def simulate_series(group_count, seed, copies=1):
    rng = np.random.default_rng(seed)
    values, doses = rng.normal(size=(group_count, 2, 2)), 0.5 * rng.normal(size=group_count)
    labels = values[:, 0, 0] + doses + 0.75**0.5 * rng.normal(size=group_count)
    rows = np.arange(group_count).repeat(copies)
    data = uneven.SeriesSet.from_arrays(values[rows], labels=labels[rows], groups=rows)
    return replace(data, static_features={"dose": doses[rows]})


MODEL = FirstValueRegressor().fit(None, None)


def test_importance_is_the_decrease_in_score():
    data = simulate_series(150, 0)
    table = uneven.compute_importance(MODEL, data)
    assert table.columns == ["channel", "importance", "lower", "upper"]
    assert table["channel"].to_list() == ["channel_0", "dose", "channel_1"]
    remaining = data.static_features["dose"], data.to_array()[:, 0, 0], MODEL.predict(data)
    scores = np.array([r2_score(data.labels, predictions) for predictions in remaining])
    np.testing.assert_allclose(table["importance"], scores[-1] - scores, atol=1e-12)


def test_interval_covers_the_truth_with_repeated_series_in_groups():
    """The first channel explains 1 of the labels' variance of 2."""
    tables = [uneven.compute_importance(MODEL, simulate_series(80, seed, 5)) for seed in range(100)]
    rows = pl.concat(tables).filter(channel="channel_0")
    assert 0.88 <= ((rows["lower"] < 0.5) & (rows["upper"] > 0.5)).mean() <= 0.99


def test_large_set_is_sampled_with_a_notice():
    with pytest.warns(uneven.Notice, match="a random 102 of the 300 scored series"):
        uneven.compute_importance(MODEL, simulate_series(100, 0, 3), max_series=100)


def test_one_group_has_no_interval():
    data = replace(simulate_series(20, 0), groups=np.zeros(20, int))
    assert uneven.compute_importance(MODEL, data)["lower"].is_null().all()


def test_classifier_importance_matches_reading_without_the_channel():
    train, table = (
        uneven.synthetic_ward(count, seed).with_columns(pl.col("outcome") == "shock")
        for count, seed in ((50, 0), (120, 1))
    )
    train, data = (uneven.read(own, label="outcome") for own in (train, table))
    model = uneven.Classifier(n_folds=2).fit(train, train.labels)
    channel, importance, *_ = uneven.compute_importance(model, data).row(0)
    reduced = uneven.read(table.filter(pl.col("channel") != channel), like=model)
    scores = [roc_auc_score(own.labels, model.predict_proba(own)[:, 1]) for own in (data, reduced)]
    assert importance == pytest.approx(scores[0] - scores[1])


@pytest.mark.parametrize(
    "model", [uneven.SurvivalModel(n_folds=2), uneven.DynamicClassifier("2y", n_folds=2)]
)
def test_timed_models_rank_the_cause_first(model):
    train, data = (simulate_cohort(200, seed, 1.5, cause_count=1)[0] for seed in (0, 1))
    data = uneven.hide(data, 0.2)  # Some steps then have only the channel that is removed.
    cause, other = uneven.compute_importance(model.fit(train, train.labels), data).rows()
    assert cause[0] == "bilirubin"
    assert cause[2] > 0.1 > other[3]


def test_constant_labels_raise_input_error():
    with pytest.raises(uneven.InputError, match="score is undefined"):
        uneven.compute_importance(MODEL, simulate_series(20, 0), np.ones(20))
