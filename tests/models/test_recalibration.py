"""`recalibrate`, and the out-of-fold scores of `fit`, against simulated truths."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from cohorts import simulate_cohort
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression

import uneven
from uneven import InputError, SeriesSet
from uneven.data.labels import create_structured_array
from uneven.models.supervised.recalibration import ScoreAdjustment, update_residual_distribution
from uneven.tasks.base import Targets
from uneven.tasks.conformal import ResidualDistribution

STEP_COUNT = 5


def simulate_markers(count, seed):
    """Return series that measure one latent marker each, the markers, and a generator."""
    rng = np.random.default_rng(seed)
    markers = rng.normal(size=count)
    values = markers[:, None] + 0.1 * rng.normal(size=(count, STEP_COUNT))
    return SeriesSet.from_arrays(values, np.arange(STEP_COUNT), time_unit="h"), markers, rng


def simulate_classes(kind, count, seed, offset=0.0):
    """Return labelled series, and the true probabilities in the layout of `predict_proba`."""
    data, markers, rng = simulate_markers(count, seed)
    scores = np.column_stack([0 * markers, 2 * markers - 1 + offset, -markers - offset])
    if kind == "multilabel":
        truth = expit(scores[:, 1:])
        labels = (rng.random(truth.shape) < truth).astype(float)
        labels[::7, 0] = np.nan
    else:
        truth = softmax(scores[:, : 3 if kind == "multiclass" else 2], axis=1)
        labels = (rng.random((count, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    if kind == "dynamic":
        labels = labels[:, None].repeat(STEP_COUNT, 1)
    return replace(data, labels=labels), truth


def simulate_numbers(is_dynamic, count, seed, offset=0.0, noise=1.0):
    data, markers, rng = simulate_markers(count, seed)
    labels = 10 + offset + 2 * markers + noise * rng.normal(size=count)
    return replace(data, labels=labels[:, None].repeat(STEP_COUNT, 1) if is_dynamic else labels)


def convert_to_minutes(data, factor=60):
    return replace(data, times=data.times * factor, time_unit="min")


@pytest.fixture(scope="module", params=["binary", "multiclass", "multilabel", "dynamic"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def classifier(kind):
    data = simulate_classes(kind, 400, 0)[0]
    threshold = None if kind == "multiclass" else {"alert_rate": 0.2}
    model_class = uneven.DynamicClassifier if kind == "dynamic" else uneven.Classifier
    return model_class(n_folds=2, threshold=threshold).fit(data, data.labels)


@pytest.fixture(scope="module", params=[uneven.Regressor, uneven.DynamicRegressor])
def regressor(request):
    data = simulate_numbers(request.param is uneven.DynamicRegressor, 300, 0)
    return request.param(n_folds=2).fit(data, data.labels)


@pytest.fixture(scope="module")
def survival_model():
    data = simulate_cohort(400)[0]
    return uneven.SurvivalModel(n_folds=2).fit(data, data.labels)


def test_classifier_recovers_the_probabilities_of_a_new_site(kind, classifier, tmp_path):
    site, (test, truth) = simulate_classes(kind, 600, 1, 2)[0], simulate_classes(kind, 400, 2, 2)
    before = classifier.predict_proba(test)
    state = pickle.dumps([classifier.stacking_model_, classifier.task_])
    classifier.recalibrate(site).save(tmp_path / "site.uneven")
    after = uneven.load(tmp_path / "site.uneven").predict_proba(test)
    assert np.abs(before - truth).mean() > 0.2
    assert np.abs(after - truth).mean() < 0.06
    assert pickle.dumps([classifier.stacking_model_, classifier.task_]) == state
    assert classifier.recalibrations_ == ()


def test_threshold_goal_is_resolved_again(kind, classifier):
    if kind == "multilabel":
        site = simulate_classes(kind, 50, 1, 2)[0]
        thresholds = classifier.recalibrate(site, site.labels + np.array([np.nan, 0])).threshold_
        assert np.equal(thresholds, classifier.threshold_).tolist() == [True, False]
    if kind != "multiclass":
        site = simulate_classes(kind, 300, 1, 2)[0]
        site = site[np.argsort(site.values[::STEP_COUNT])[180:]]  # a sicker population
        assert abs(np.mean(classifier.predict(site), axis=0) - 0.2).max() > 0.05
        rates = np.mean(classifier.recalibrate(site).predict(site), axis=0)
        np.testing.assert_allclose(rates, 0.2, atol=0.03)


def test_out_of_fold_auroc_estimates_that_of_new_series(kind, classifier):
    scores = uneven.evaluate(classifier, simulate_classes(kind, 600, 3)[0], n_resamples=1)["scores"]
    assert classifier.validation_.scores["auroc"] == pytest.approx(
        scores["auroc"]["value"], abs=0.05
    )


def test_dynamic_scores_undo_the_sampling_of_the_common_class(monkeypatch):
    data = simulate_classes("dynamic", 1500, 0, offset=-3)[0]
    expected = uneven.DynamicClassifier(n_folds=2).fit(data, data.labels).validation_.scores
    for name in ("MIN_TRAINING_POINTS", "MAX_TRAINING_POINTS"):
        monkeypatch.setattr(f"uneven.models.causal.dynamic.{name}", 1500)
    actual = uneven.DynamicClassifier(n_folds=2).fit(data, data.labels).validation_.scores
    assert actual["auprc"] == pytest.approx(expected["auprc"], abs=0.1)


def test_adjustment_is_logistic_regression_with_many_labels_and_small_with_few():
    rng = np.random.default_rng(0)
    scores = rng.normal(-1, 2, (20_000, 1))
    labels = rng.random(scores.shape) < expit(0.6 * scores + 0.5)
    expected = LogisticRegression().fit(scores, labels[:, 0])
    actual = ScoreAdjustment.fit(scores, "logistic", Targets(labels, np.ones(scores.shape)))
    np.testing.assert_allclose(np.ravel(actual), [*expected.coef_[0], *expected.intercept_], 0.02)
    for separable in (scores[:10] > -1, scores[:10] < -1, scores[:10] > 99):
        few = ScoreAdjustment.fit(scores[:10], "logistic", Targets(separable, np.ones((10, 1))))
        assert 0 < few.slopes[0] < 1.5
        assert abs(few.transform(scores[:10]).mean() - scores[:10].mean()) < 2


def test_weights_act_as_repeated_series(classifier, kind):
    site = simulate_classes(kind, 60, 1, 2)[0]
    weighted = classifier.recalibrate(site, sample_weight=np.arange(60) < 30)
    assert weighted.recalibrations_ == (30,)
    expected = classifier.recalibrate(convert_to_minutes(site[:30])).predict_proba(site)
    np.testing.assert_allclose(logit(weighted.predict_proba(site)), logit(expected), atol=1e-4)


def test_invalid_labels_raise_input_error(classifier, kind):
    site = simulate_classes(kind, 30, 1)[0]
    with pytest.raises(InputError, match="at least 10"):
        classifier.recalibrate(site[:9])
    with pytest.raises(InputError, match="no labels"):
        classifier.recalibrate(replace(site, labels=None))
    labels = site.labels.copy()
    labels[0] = 7
    with pytest.raises(InputError, match=r"cannot add a class|as in training"):
        classifier.recalibrate(site, labels)


def test_regressor_corrects_bias_and_intervals(regressor, tmp_path):
    is_dynamic = isinstance(regressor, uneven.DynamicRegressor)
    site, test = (simulate_numbers(is_dynamic, 500, seed, 12, noise=3) for seed in (1, 2))
    truth, before = test.labels.reshape(len(test), -1)[:, 0], regressor.predict_interval(test)
    regressor.recalibrate(site).save(tmp_path / "site.uneven")
    model = uneven.load(tmp_path / "site.uneven")
    assert abs(np.mean(model.predict(test) - truth)) < 0.5
    assert np.std(model.predict(test) - truth) < 3.3
    for level in (0.5, 0.9):
        lower, upper = model.predict_interval(test, level).T
        assert np.mean((lower <= truth) & (truth <= upper)) == pytest.approx(level, abs=0.06)
    np.testing.assert_array_equal(regressor.predict_interval(test), before)
    assert regressor.validation_.scores["rmse"] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("count", "noise"), [(15, 1), (15, 2), (50, 0.5), (50, 2)])
def test_intervals_from_few_residuals_are_finite_nested_and_cover(count, noise):
    rng = np.random.default_rng(0)
    fitted = ResidualDistribution.fit(rng.normal(size=(3000, 1)), np.ones((3000, 1)))
    test, coverages = rng.normal(0, noise, 5000), []
    for residuals in rng.normal(0, noise, (60, count, 1)):
        updated = update_residual_distribution(fitted, Targets(residuals, np.ones((count, 1))))
        assert np.isfinite(updated.get_bounds(0.99)).all()
        bounds = updated.bounds[0, 4:]
        assert (np.diff(bounds, axis=0) * [1, -1] >= 0).all()
        lower, upper = updated.get_bounds(0.9)[0]
        coverages.append(np.mean((lower <= test) & (test <= upper)))
    assert 0.87 < np.mean(coverages) < 0.95


def test_target_without_new_labels_is_unchanged():
    data = simulate_numbers(False, 60, 0)
    labels = np.column_stack([data.labels, -data.labels])
    model = uneven.Regressor(n_folds=2).fit(data, labels)
    recalibrated = model.recalibrate(data, labels + np.array([5, np.nan]))
    for method in ("predict", "predict_interval"):
        changes = getattr(recalibrated, method)(data) - getattr(model, method)(data)
        np.testing.assert_allclose(changes[:, 1], 0, atol=1e-9)
        assert changes[:, 0].mean() == pytest.approx(5, abs=0.5)


def test_survival_model_recovers_the_hazards_of_a_new_site(survival_model, tmp_path):
    def accelerate(data, factor=2):
        labels = create_structured_array(
            event=data.labels["event"], duration=data.labels["duration"] / factor
        )
        return replace(data, times=data.times / factor, labels=labels)

    site, (test, scales) = accelerate(simulate_cohort(800, 1)[0]), simulate_cohort(300, 2)
    totals = scales.sum(axis=1, keepdims=True)
    truth = scales / totals * -np.expm1(-totals * (2 * 2.5) ** 1.5)
    survival_model.recalibrate(site).save(tmp_path / "site.uneven")
    in_days = replace(accelerate(site, 1 / 365.25), time_unit="d")
    before, after, converted = (
        model.predict_incidence(test, [2.5], landmark=0)[:, 0]
        for model in (
            survival_model,
            uneven.load(tmp_path / "site.uneven"),
            survival_model.recalibrate(in_days),
        )
    )
    assert np.abs(before - truth).mean() > 0.1
    assert np.abs(after - truth).mean() < 0.045
    np.testing.assert_allclose(converted, after, atol=0.005)


def test_out_of_fold_concordance_estimates_that_of_new_series(survival_model):
    test = simulate_cohort(1000, 3)[0]
    assert survival_model.validation_.scores["c_index"] == pytest.approx(
        survival_model.score(test, test.labels), abs=0.06
    )


def test_survival_recalibration_requires_events(survival_model):
    site = simulate_cohort(100, 1)[0]
    with pytest.raises(InputError, match="0 series have an event"):
        survival_model.recalibrate(site[site.labels["event"] == 0])
