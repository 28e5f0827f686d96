import numpy as np
import pytest
from samples import irregular
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.model_selection import cross_val_score

import uneven
from uneven import InputError, NeighborsClassifier, SeriesSet
from uneven.tasks.metrics import compute_classification_scores


@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_match_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    probabilities, y_true = (
        rng.multinomial(5, [1 / n_classes] * n_classes, 200) / 5,
        rng.integers(n_classes, size=200),
    )
    ranking_arguments = (
        (y_true, probabilities[:, 1])
        if n_classes == 2
        else (np.eye(n_classes)[y_true], probabilities)
    )
    scores = compute_classification_scores(y_true, probabilities, 1 if n_classes == 2 else None)
    assert scores["accuracy"] == metrics.accuracy_score(y_true, probabilities.argmax(1))
    assert scores["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(y_true, probabilities.argmax(1))
    )
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(*ranking_arguments))
    assert scores["auprc"] == pytest.approx(metrics.average_precision_score(*ranking_arguments))


def test_calibration_error_matches_closed_form():
    probabilities = np.array([0.25, 0.25, 0.25, 0.25, 1.0, 0.9])
    scores = compute_classification_scores(
        np.array([1, 0, 0, 0, 1, 0]), np.c_[1 - probabilities, probabilities]
    )
    assert scores["calibration_error"] == pytest.approx(0.9 / 6)


def test_cross_validation_matches_scikit_learn():
    data, model = irregular(40), NeighborsClassifier()
    expected = cross_val_score(model, data, data.labels, cv=uneven.folds(data, 4))
    assert (
        uneven.cross_validate(model, data, n_folds=4)["scores"]["accuracy"]["folds"]
        == expected.tolist()
    )


def test_grouped_cross_validation_prevents_subject_leakage():
    rng, subjects = np.random.default_rng(0), np.arange(400) // 5
    values, labels = rng.normal(size=(80, 6, 3))[subjects], rng.integers(2, size=80)[subjects]

    def compute_accuracy(groups):
        data = SeriesSet.from_arrays(values, labels=labels, groups=groups)
        return uneven.cross_validate(NeighborsClassifier(n_neighbors=1), data)["scores"][
            "accuracy"
        ]["mean"]

    assert compute_accuracy(None) > 0.95
    assert compute_accuracy(subjects) < 0.65


def test_confidence_intervals_have_binomial_width_and_widen_for_groups():
    rng = np.random.default_rng(0)
    model = NeighborsClassifier().fit(rng.normal(size=(20, 4)), np.arange(20) % 2)
    subjects = np.arange(400) // 4
    values, labels = rng.normal(size=(100, 4))[subjects], rng.integers(2, size=100)[subjects]
    for groups, effective_sample_size in ((None, 400), (subjects, 100)):
        score = uneven.evaluate(model, SeriesSet.from_arrays(values, groups=groups), labels)[
            "scores"
        ]["accuracy"]
        assert score["value"] == model.score(values, labels)
        assert score["high"] - score["low"] == pytest.approx(
            1.96 / np.sqrt(effective_sample_size), rel=0.15
        )


def test_evaluate_reports_overlap_with_training_data():
    data = irregular(groups=np.arange(24) // 4)
    model = NeighborsClassifier().fit(data[:14], data.labels[:14])
    with pytest.warns(uneven.Notice, match="too optimistic"):
        result = uneven.evaluate(model, data[11:], n_resamples=5)
    assert (result["seen_series"], result["seen_groups"]) == (3, 2)


def test_evaluate_handles_missing_unknown_and_single_class_labels():
    data = irregular(6)
    model = NeighborsClassifier(n_neighbors=1).fit(data, data.labels)
    result = uneven.evaluate(model, data, [0, 1, None, np.nan, 7, "1"], n_resamples=5)
    assert (result["series"], result["scores"]["accuracy"]["value"]) == (4, 0.75)
    assert uneven.evaluate(model, data, [0] * 6, n_resamples=5)["scores"]["auroc"]["value"] is None
    with pytest.raises(InputError, match="expected the model's classes, '0', '1'"):
        uneven.evaluate(model, data, ["no"] * 6)


@pytest.mark.parametrize("sample_count", [4, 30])
def test_perfect_score_has_exact_binomial_interval(sample_count):
    labels = np.arange(sample_count) % 2
    values = labels[:, None, None] + np.random.default_rng(0).normal(0, 0.01, (sample_count, 5, 1))
    model = uneven.NeighborsClassifier(n_neighbors=1).fit(values, labels)
    scores = uneven.evaluate(model, values, labels, n_resamples=50)["scores"]
    for name in ("accuracy", "balanced_accuracy", "auroc", "auprc"):
        bounds = scores[name]["low"], scores[name]["high"]
        assert bounds == pytest.approx(tuple(binomtest(sample_count, sample_count).proportion_ci()))
