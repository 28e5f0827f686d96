"""The positive class, the calibration error, and rare classes."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import average_precision_score

import uneven


class OracleClassifier(ClassifierMixin, BaseEstimator):
    """Reads the probability of the second class from a series' first value."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        probabilities = X.to_array()[:, 0, 0]
        return np.column_stack([1 - probabilities, probabilities])


def make_cohort(classes, size=205):
    rng = np.random.default_rng(0)
    probabilities = rng.beta(4, 1.5, size)
    labels = np.array(classes)[(rng.random(size) < probabilities).astype(int)]
    return uneven.SeriesSet.from_arrays(probabilities[:, None].repeat(3, 1), labels=labels)


@pytest.mark.parametrize(
    ("classes", "positive", "expected"),
    [
        (["died", "survived"], None, "died"),
        (["died", "survived"], "survived", "survived"),
        ([0, 1], None, 1),
        ([False, True], None, True),
        ([0, 1], "0", 0),
    ],
)
def test_positive_class_is_scored_and_reported(classes, positive, expected, tmp_path):
    data, keywords = make_cohort(classes), {"positive": positive} if positive else {}
    model = OracleClassifier().fit(data, data.labels)
    result = uneven.evaluate(model, data, n_resamples=1, **keywords)
    scores = model.predict_proba(data)[:, classes.index(expected)]
    assert result["scores"]["auprc"]["value"] == pytest.approx(
        average_precision_score(data.labels == expected, scores)
    )
    assert (
        result["positive"] == uneven.cross_validate(model, data, **keywords)["positive"] == expected
    )
    uneven.report(data[:25], tmp_path / "page.html", model, **keywords)
    assert f"The positive class is “{expected}”" in (tmp_path / "page.html").read_text("utf-8")


def test_positive_class_persists_after_loading(tmp_path):
    data = make_cohort(["died", "survived"], 30)
    uneven.Classifier(n_folds=2, positive="survived").fit(data, data.labels).save(
        tmp_path / "model"
    )
    assert (
        uneven.evaluate(uneven.load(tmp_path / "model"), data, n_resamples=1)["positive"]
        == "survived"
    )
    with pytest.raises(uneven.InputError, match="`positive=` is 'dead'"):
        uneven.Classifier(positive="dead").fit(data, data.labels)


def test_calibration_error_is_pooled_over_folds():
    data = make_cohort([0, 1])
    model = OracleClassifier().fit(data, data.labels)
    cross_validated = uneven.cross_validate(model, data)["scores"]["calibration_error"]
    pooled = uneven.evaluate(model, data, n_resamples=1)["scores"]["calibration_error"]
    assert cross_validated["mean"] == pytest.approx(pooled["value"])
    assert cross_validated["mean"] == pytest.approx(cross_validated["perfect"], abs=0.03)
    assert cross_validated["perfect"] < 0.7 * np.mean(cross_validated["folds"])


@pytest.mark.parametrize("class_sizes", [(119, 1), (118, 2), (60, 59, 1)])
def test_rare_class_probability_is_near_its_prior(class_sizes):
    train, test = np.random.default_rng(0).normal(size=(2, 120, 12))
    model = uneven.Classifier().fit(train, np.arange(len(class_sizes)).repeat(class_sizes))
    assert model.predict_proba(test)[:, -1].mean() < 0.04
