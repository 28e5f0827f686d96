"""`DynamicClassifier` and `DynamicRegressor`: labels, times, calibration and causality."""

import json
import warnings
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from cohorts import simulate_cohort
from sklearn.metrics import average_precision_score, roc_auc_score

import uneven
from uneven import DynamicClassifier, DynamicRegressor, InputError, Notice, SeriesSet
from uneven.data.labels import create_structured_array
from uneven.data.observations import drop_observations
from uneven.data.outcome_times import remove_later_steps
from uneven.tasks.timed.point_labels import label_upcoming_events

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside|fitted ranges):uneven.Notice")


def simulate_rows(count, seed):
    """Return a noisy sensor of a random walk. The error of `level` is larger where `load` is."""
    rng = np.random.default_rng(seed)
    state, load = rng.normal(0, 0.4, (count, 30)).cumsum(axis=1), rng.random((count, 30))
    columns = {
        "id": np.arange(count).repeat(30) + 10_000 * seed,
        "time": rng.uniform(0.5, 1.5, state.shape).cumsum(axis=1).round(2),
        "sensor": state + 0.2 * rng.normal(size=state.shape),
        "load": load,
        "level": 50 + 10 * state + (1 + 8 * load) * rng.normal(size=state.shape),
        "state": np.where(rng.random(state.shape) < 1 / (1 + np.exp(4 - 1.5 * state)), "ill", "ok"),
    }
    return pl.DataFrame({name: column.ravel() for name, column in columns.items()})


def read_rows(rows, label):
    return uneven.read(rows, channels=["sensor", "load"], dynamic_label=label, time_unit="h")


TRAIN_ROWS, TEST_ROWS = simulate_rows(150, 0), simulate_rows(200, 1)
TEST = read_rows(TEST_ROWS, "state")


def fit_on_rows(model, label):
    data = read_rows(TRAIN_ROWS, label)
    return model.fit(data, data.labels)


@pytest.fixture(scope="module")
def classifier():
    return fit_on_rows(DynamicClassifier(n_folds=3), "state")


@pytest.fixture(scope="module")
def regressor():
    return fit_on_rows(DynamicRegressor(n_folds=3), "level")


@pytest.fixture(params=["classifier", "regressor"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("seed", range(3))
def test_result_at_a_time_ignores_all_later_observations(model, seed):
    rng = np.random.default_rng(seed)
    data = TEST[rng.choice(len(TEST), 12, replace=False)]
    cuts = np.where(rng.random(12) < 0.5, rng.uniform(-1, 30, 12), data.times[4::30])
    is_later = (data.times > cuts.repeat(30)).repeat(2)
    changed = replace(data, values=data.values + is_later * rng.normal(0, 1, len(is_later)))
    thinned = drop_observations(data, is_later & (rng.random(len(is_later)) < 0.5))
    # The later query keeps the rest of each record in the computation.
    at = pl.DataFrame({"id": np.tile(data.ids, 2), "time": np.r_[cuts, np.full(12, 40)]})
    with pytest.warns(Notice):
        expected, *others = (
            model.predict_over_time(version, at)[:12]
            for version in (data, changed, thinned, remove_later_steps(data, cuts))
        )
    assert all(expected.equals(actual) for actual in others)


def test_last_time_equals_predict_and_chunks_change_nothing(model, monkeypatch):
    frame = model.predict_over_time(TEST[:9])
    assert frame.select("id", "time").equals(TEST_ROWS.select("id", "time")[: 9 * 30])
    assert frame["prediction"][29::30].to_list() == pytest.approx(model.predict(TEST[:9]).tolist())
    monkeypatch.setattr("uneven.models.causal.ensemble.FEATURES_PER_CHUNK", 300)
    np.testing.assert_allclose(model.predict_over_time(TEST[:9])[:, -1], frame[:, -1], atol=1e-6)


def test_grid_is_rounded_up_and_is_in_the_unit_of_the_input(model):
    frame = model.predict_over_time(TEST[0], every="2h")
    assert frame["time"].to_list() == list(range(2, 2 * int(np.ceil(TEST.times[29] / 2)) + 1, 2))
    minutes = replace(TEST[0], times=TEST[0].times * 60, time_unit="min")
    for keywords in ({"every": "2h"}, {}):
        actual, expected = (model.predict_over_time(x, **keywords) for x in (minutes, TEST[0]))
        np.testing.assert_allclose(actual["time"], expected["time"] * 60)
        np.testing.assert_allclose(actual[:, -1], expected[:, -1], atol=1e-5)


def test_dates_give_timestamps(classifier):
    start = datetime(2031, 5, 1, tzinfo=UTC)
    times = [start, start + timedelta(minutes=90)]
    rows = pl.DataFrame({"id": 1, "time": times, "sensor": [0.1, 0.3], "load": [0.2, 0.5]})
    frame = classifier.predict_over_time(uneven.read(rows, like=classifier), every="1h")
    assert frame["timestamp"].to_list() == [start + timedelta(hours=hour) for hour in range(3)]


def test_pooled_scores_equal_scikit_learn_and_risks_are_calibrated(classifier):
    result = uneven.evaluate(classifier, TEST, n_resamples=20)
    risks, is_ill = classifier.predict_over_time(TEST)["p_ill"], TEST_ROWS["state"] == "ill"
    scores = {name: score["value"] for name, score in result["scores"].items()}
    assert scores["auroc"] == pytest.approx(roc_auc_score(is_ill, risks), abs=1e-4)
    assert scores["auprc"] == pytest.approx(average_precision_score(is_ill, risks), abs=1e-4)
    (name,) = (name for name in scores if name.startswith("auroc_after_"))
    is_late = TEST_ROWS["time"] > float(name.rpartition("_")[2])
    expected = roc_auc_score(is_ill.filter(is_late), risks.filter(is_late))
    assert scores[name] == pytest.approx(expected, abs=1e-4)
    assert scores["auroc"] > 0.88 and scores["calibration_error"] < 0.02
    assert (result["positive"], result["scores"]["auroc"]["baseline"]) == ("ill", 0.5)
    json.dumps(result, allow_nan=False)


def test_subsampled_negatives_leave_the_mean_risk_unbiased(monkeypatch):
    monkeypatch.setattr("uneven.models.causal.dynamic.MAX_TRAINING_POINTS", 1200)
    model = fit_on_rows(DynamicClassifier(n_folds=3), "state")
    risks = model.predict_over_time(read_rows(TRAIN_ROWS, "state"))["p_ill"]
    assert risks.mean() == pytest.approx((TRAIN_ROWS["state"] == "ill").mean(), abs=0.015)


def test_intervals_cover_and_follow_the_error(regressor):
    frame = regressor.predict_over_time(TEST).with_columns(TEST_ROWS.select("level", "load"))
    assert 0.87 < frame["level"].is_between(frame["lower"], frame["upper"]).mean() < 0.95
    widths = frame["upper"] - frame["lower"]
    assert (
        widths.filter(frame["load"] > 0.8).mean() > 1.5 * widths.filter(frame["load"] < 0.2).mean()
    )
    data = read_rows(TEST_ROWS, "level")
    assert regressor.score(data, data.labels) > 0.8
    with pytest.warns(Notice, match="199 labelled training series"):
        assert np.isinf(regressor.predict_interval(data, 0.99)[:, 1]).all()


def test_noise_in_records_that_stop_after_the_event_is_no_better_than_elapsed_time():
    def simulate_noise(count, seed):
        rng = np.random.default_rng(seed)
        onsets = np.where(rng.random(count) < 0.4, rng.integers(3, 40, count), np.inf)
        lengths = np.minimum(onsets + 4, rng.integers(10, 40, count)).astype(int)
        values = [rng.normal(size=(length, 3)) for length in lengths]
        labels = [np.arange(len(own)) >= onset for own, onset in zip(values, onsets, strict=True)]
        return SeriesSet.from_arrays(values), labels

    model, (test, labels) = DynamicClassifier(n_folds=3), simulate_noise(1500, 1)
    frame = model.fit(*simulate_noise(400, 0)).predict_over_time(test)
    frame = frame.with_columns(label=np.concatenate(labels))
    by_time = frame.select(pl.col("label").mean().over("time")).to_series()
    assert (
        roc_auc_score(frame["label"], frame[:, -2]) < roc_auc_score(frame["label"], by_time) + 0.01
    )


def test_static_value_is_used_only_from_the_row_that_records_it():
    is_recorded = pl.col("time") > 15
    rows = TRAIN_ROWS.with_columns(
        code=pl.when(is_recorded).then(pl.col("id") % 2), odd=pl.col("id") % 2
    )
    keywords = {"channels": ["load"], "static": "code"}
    data = uneven.read(rows, dynamic_label="odd", **keywords)
    model = DynamicClassifier(n_folds=2).fit(data[20:], data.labels[20:])
    whole, cut = (uneven.read(own, **keywords)[:20] for own in (rows, rows.filter(~is_recorded)))
    assert model.predict_over_time(whole, at=[12]).equals(model.predict_over_time(cut, at=[12]))
    assert model.predict(whole).tolist() == [0, 1] * 10


def test_censoring_does_not_bias_the_scores():
    rng = np.random.default_rng(0)
    event_times = rng.exponential(50, 1200)
    labels = create_structured_array(event=event_times < 30, duration=event_times.clip(max=30))
    data = SeriesSet.from_arrays(rng.normal(size=(1200, 6, 1)), np.arange(0, 30, 5))
    scores = uneven.cross_validate(DynamicClassifier(20, 2), data, labels, n_folds=2)["scores"]
    assert scores["auroc"]["mean"] == pytest.approx(0.5, abs=0.05)
    assert scores["calibration_error"]["mean"] < 0.03


@pytest.mark.parametrize("event_count", [3, 24])
def test_cross_validation_completes_if_few_or_all_series_have_the_event(event_count):
    events = np.where(np.arange(24) < event_count, "failure", "")
    labels = create_structured_array(event=events, duration=np.full(24, 20.0))
    model = DynamicClassifier(within=5, n_folds=2)
    result = uneven.cross_validate(model, TEST[:24], labels, n_folds=4)
    assert result["positive"] == "failure" and result["scores"]["auroc"]["mean"] > 0.5


def test_unlabelled_and_very_long_series_fit_without_a_notice():
    values = [
        np.random.default_rng(seed).normal(size=(20 if seed else 2000, 1)) for seed in range(30)
    ]
    labels = [None if index == 1 else own[:, 0] > 1 for index, own in enumerate(values)]
    with warnings.catch_warnings(action="error", category=Notice):
        model = DynamicClassifier(n_folds=2).fit(values, labels)
    with pytest.warns(Notice, match="query times are outside"):
        model.predict_over_time(values[2:4], at=[1e6])


def test_rare_channel_among_many_is_learned():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((100, 10, 60)) < 0.05, 1.0, np.nan)
    values[..., :50] = rng.normal(size=(100, 10, 50))
    labels = (values[..., -1] == 1).cumsum(axis=1) > 0
    model = DynamicClassifier(n_folds=2).fit(values[:80], labels[:80])
    assert model.is_detailed_.sum() == 50
    assert roc_auc_score(labels[80:].ravel(), model.predict_over_time(values[80:])[:, -1]) > 0.95


def test_upcoming_events_are_labelled_as_enumerated():
    data = SeriesSet.from_arrays(np.ones((2, 5, 1)), [-1, 0, 4, 7, 10])
    labels = create_structured_array(event=np.array(["shock", ""]), duration=np.array([10, 8.5]))
    points = label_upcoming_events(labels, data, within=6)
    assert points.times.tolist() == [0, 4, 7] * 2
    assert points.labels.tolist() == ["none", "shock", "shock", "none", "none", "none"]
    assert points.weights.tolist() == pytest.approx([1, 1, 1, 1, 0.75, 0.25])


def test_risk_within_a_period_is_near_the_true_one():
    train, (test, scales) = simulate_cohort(500)[0], simulate_cohort(300, seed=1)
    model = DynamicClassifier(within="24mo", n_folds=3).fit(train, train.labels)
    assert model.classes_.tolist() == [0, 1, 2]
    rows = test.labels["duration"] > 3
    expected = np.exp(-scales.sum(axis=1) * (5**1.5 - 3**1.5))[rows]
    assert np.abs(model.predict_over_time(test[rows], at=[3])["p_0"] - expected).mean() < 0.05


def test_cross_validation_keeps_series_whole():
    """The label is a constant of the series that its own values identify, but do not predict."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(120, 1, 4)) + 0.01 * rng.normal(size=(120, 20, 4))
    labels = (np.arange(120) % 2)[:, None].repeat(20, axis=1)
    scores = uneven.cross_validate(DynamicClassifier(n_folds=3), values, labels, n_folds=2)[
        "scores"
    ]
    assert scores["auroc"]["mean"] < 0.65
    model = DynamicClassifier(n_folds=3).fit(values, labels)
    assert np.abs(model.predict_proba(rng.normal(size=(50, 20, 4))) - 0.5).mean() < 0.15


@pytest.mark.parametrize(
    ("estimator", "labels", "message"),
    [
        (DynamicClassifier(), np.arange(200) % 2, "one label for each series"),
        (DynamicClassifier(), np.zeros((200, 29)), "one for each of its 30 times"),
        (DynamicClassifier(within=6), TEST.labels, "`within=` needs events"),
        (DynamicClassifier(), read_rows(TEST_ROWS, "level").labels, "continuous"),
        (DynamicRegressor(), TEST.labels, "expected numbers"),
        (DynamicRegressor(), simulate_cohort(200)[0].labels, "else SurvivalModel"),
        (uneven.Classifier(), TEST.labels, "Use DynamicClassifier"),
    ],
)
def test_labels_of_another_kind_raise_input_error(estimator, labels, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(TEST, labels)


def test_plot_shows_the_channels_above_the_predictions(model):
    figure = uneven.plot_over_time(model, replace(TEST[0], labels=None), channels=["load"])
    assert [len(axes.lines[0].get_xdata()) for axes in figure.axes] == [30, 30]
    column = "p_ill" if hasattr(model, "classes_") else "prediction"
    expected = model.predict_over_time(TEST[0])[column]
    np.testing.assert_allclose(figure.axes[1].lines[0].get_ydata(), expected)
