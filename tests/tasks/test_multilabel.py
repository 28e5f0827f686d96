"""Multi-label classification: encoding, metrics, strata, and `Classifier`."""

import numpy as np
import pandas as pd
import pytest
from samples import make_multilabel_series
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import uneven
from uneven import Classifier, InputError, Notice
from uneven.tasks.multilabel import MultiLabelTask

TRAIN, TRAIN_LABELS = make_multilabel_series(100, seed=0)
TEST, TEST_LABELS = make_multilabel_series(60, seed=1)


@pytest.fixture(scope="module")
def model():
    return Classifier(n_folds=2, n_jobs=1).fit(TRAIN, TRAIN_LABELS)


def test_predictions_keep_names_and_values_after_loading(model, tmp_path):
    model.save(tmp_path / "model.uneven")
    loaded = uneven.load(tmp_path / "model.uneven")
    assert loaded.label_names_ == ("high_level", "rising", "noisy")
    assert loaded.classes_.tolist() == [[False, True], [0, 1], ["no", "yes"]]
    np.testing.assert_array_equal(loaded.predict_proba(TEST), model.predict_proba(TEST))
    is_known = TEST_LABELS.notna().to_numpy()
    accuracy = (loaded.predict(TEST) == TEST_LABELS.to_numpy())[is_known].mean()
    assert loaded.score(TEST, TEST_LABELS) == pytest.approx(accuracy)
    assert accuracy > 0.85


def test_metrics_match_scikit_learn_on_known_entries_in_any_column_order(model):
    result = uneven.evaluate(model, TEST, TEST_LABELS.iloc[:, ::-1], n_resamples=20)
    scores, probabilities = result["scores"], model.predict_proba(TEST)
    for metric, oracle in (("auroc", roc_auc_score), ("auprc", average_precision_score)):
        expected = []
        for index, (name, column) in enumerate(TEST_LABELS.items()):
            outcomes = column.dropna().isin([True, 1, "yes"])
            expected.append(oracle(outcomes, probabilities[column.notna(), index].round(7)))
            score = scores[f"{metric}/{name}"]
            assert score["low"] < score["value"] == pytest.approx(expected[-1])
            assert score["baseline"] == pytest.approx(0.5 if metric == "auroc" else outcomes.mean())
        assert scores[metric]["value"] == pytest.approx(np.mean(expected))
    assert result["task"] == "multilabel"


def test_constant_and_unknown_labels_are_fitted_with_a_notice():
    labels = TRAIN_LABELS.assign(never=0, always="yes", unknown=np.nan, once=np.arange(100) == 3)
    with pytest.warns(Notice, match="'never', 'always', 'unknown' have fewer than two"):
        fitted = Classifier(n_folds=2, n_jobs=1).fit(TRAIN, labels)
    np.testing.assert_allclose(fitted.predict_proba(TEST)[:, 3:].mean(0), [0, 1, 0, 0], atol=0.06)
    assert fitted.predict(TEST)[0, 3:5].tolist() == [0, "yes"]


def test_folds_spread_each_rare_label_evenly():
    labels = np.zeros((100, 3))
    labels[::2, 0], labels[:5, 1], labels[50:60, 2] = 1, 1, 1
    for _, test in uneven.folds(uneven.SeriesSet.from_arrays(np.ones((100, 2)), labels=labels), 5):
        assert labels[test, 1:].sum(0).tolist() == [1, 2]


def test_probabilities_are_reversed_if_the_model_has_another_positive_value(model):
    task = MultiLabelTask(model.label_names_, model.classes_[:, ::-1], model.class_prior_)
    np.testing.assert_allclose(task.collect_predictions(model, TEST), 1 - model.predict_proba(TEST))


def test_foreign_forest_is_cross_validated_also_with_a_label_that_a_fold_lacks():
    forest = make_pipeline(
        FunctionTransformer(lambda data: data.to_array()[:, :, 0]),
        RandomForestClassifier(10, random_state=0),
    )
    labels = np.column_stack([TRAIN_LABELS["high_level"], np.arange(100) == 0])
    scores = uneven.cross_validate(forest, TRAIN, labels, n_folds=2)["scores"]
    assert scores["auroc/0"]["mean"] > 0.9
    assert sorted(scores["auroc/1"]["folds"], key=str) == [0.5, None]


def test_sampling_leak_of_one_label_is_named():
    rng = np.random.default_rng(0)
    labels = pd.DataFrame(rng.integers(2, size=(60, 4)), columns=["a", "died", "c", "d"])
    data = uneven.SeriesSet.from_arrays([rng.normal(size=9 - 4 * died) for died in labels["died"]])
    forest = make_pipeline(
        FunctionTransformer(lambda data: data.to_array()[:, :3, 0]), RandomForestClassifier(2)
    )
    with pytest.warns(Notice, match="leaks the label 'died'"):
        uneven.cross_validate(forest, data, labels, n_folds=2)


@pytest.mark.parametrize(
    ("estimator", "labels", "message"),
    [
        (uneven.NeighborsClassifier(), TRAIN_LABELS, "fit a Classifier"),
        (uneven.GRUD(), TRAIN_LABELS, "fit a Classifier"),
        (Classifier(), TRAIN_LABELS.assign(age=range(100)), "'age' has the values .* Regressor"),
        (Classifier(), np.zeros((100, 2)), "Every column of y has one class"),
        (Classifier(positive=1), TRAIN_LABELS, "`positive=` does not apply"),
        (Classifier(with_neighbors=True), TRAIN_LABELS, "`with_neighbors=` needs one label"),
    ],
)
def test_invalid_fit_raises_input_error(estimator, labels, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(TRAIN, labels)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (TEST_LABELS.rename(columns={"noisy": "other"}), "expected the model's labels"),
        (TEST_LABELS.assign(noisy="maybe"), "expected 'no' or 'yes'"),
        (TEST_LABELS["rising"], "expected a matrix"),
    ],
)
def test_labels_unlike_those_of_training_raise_input_error(model, labels, message):
    with pytest.raises(InputError, match=message):
        uneven.evaluate(model, TEST, labels)
