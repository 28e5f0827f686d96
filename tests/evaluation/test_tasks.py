"""Task inference, baselines, weights and formatting in `evaluate` and `cross_validate`."""

from dataclasses import replace

import numpy as np
import pytest
from samples import irregular
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import uneven
from uneven import InputError, NeighborsClassifier, SeriesSet
from uneven.data.labels import create_structured_array
from uneven.evaluation.results import format_scores
from uneven.tasks.inference import infer_task_name

VALUES = np.random.default_rng(0).normal(size=(60, 4))
TARGETS = 1000 + 300 * VALUES.sum(1) + np.random.default_rng(1).normal(0, 200, 60)
DATA, INDICES = SeriesSet.from_arrays(VALUES, labels=TARGETS), np.arange(60)


def create_linear_pipeline():
    flatten = FunctionTransformer(lambda data: data.to_array()[..., 0])
    return make_pipeline(flatten, LinearRegression())


@pytest.mark.parametrize(
    ("labels", "label_type", "expected"),
    [
        (INDICES % 5, None, "classification"),
        (INDICES % 5, "number", "regression"),
        (np.where(INDICES % 7, INDICES % 5, np.nan), "number", "regression"),
        (INDICES % 2 / 2, None, "regression"),
        (INDICES**2, None, "regression"),
        (INDICES**2, "class", "classification"),
        (INDICES.astype(str), None, "classification"),
        ((INDICES % 2)[:, None], None, "classification"),
        (np.c_[INDICES % 2, np.where(INDICES % 3, 1, None)], None, "multilabel"),
        (np.c_[INDICES % 2, INDICES % 3], None, "regression"),
        (create_structured_array(event=INDICES > 9, duration=TARGETS), None, "survival"),
    ],
)
def test_task_is_inferred_from_labels(labels, label_type, expected):
    data = replace(DATA, labels=labels, roles={"label_type": label_type})
    assert infer_task_name(labels, data) == expected


def test_foreign_regressor_and_baseline_match_scikit_learn_with_weights():
    weights, cv = np.random.default_rng(2).exponential(size=60), uneven.folds(DATA, 3)
    result = uneven.cross_validate(create_linear_pipeline(), DATA, n_folds=3, sample_weight=weights)
    keywords = {"cv": cv, "scoring": "neg_mean_absolute_error"}
    expected = -cross_val_score(
        LinearRegression(), VALUES, TARGETS, params={"sample_weight": weights}, **keywords
    )
    baseline = -cross_val_score(DummyRegressor(), VALUES, TARGETS, **keywords).mean()
    assert result["scores"]["mae"]["folds"] == pytest.approx(expected)
    assert result["scores"]["mae"]["baseline"] == pytest.approx(baseline)
    assert (result["task"], result["sampling_auroc"]) == ("regression", None)


def test_evaluate_takes_the_baseline_from_the_labelled_targets():
    model = create_linear_pipeline().fit(DATA, TARGETS)
    result = uneven.evaluate(model, DATA, np.where(INDICES < 20, TARGETS, np.nan), n_resamples=20)
    assert result["series"] == 20
    assert result["scores"]["rmse"]["baseline"] == pytest.approx(TARGETS[:20].std())


def test_binned_labels_replace_those_that_were_read_as_numbers():
    data = replace(DATA, roles={"label_type": "number"})
    result = uneven.cross_validate(NeighborsClassifier(), data, TARGETS > 900, n_folds=2)
    assert (result["task"], result["scores"]["auroc"]["baseline"]) == ("classification", 0.5)


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (NeighborsClassifier(), {"landmark": 3}, "`landmark=` does not apply"),
        (uneven.Imputer(), {"times": [3]}, "`times=` does not apply to the task 'imputation'"),
        (uneven.Imputer(), {"sample_weight": np.ones(24)}, "`sample_weight=` does not apply"),
    ],
)
def test_keywords_of_another_task_raise_input_error(model, keywords, message):
    with pytest.raises(InputError, match=message):
        uneven.cross_validate(model, irregular(), **keywords)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.00612, ["0.00612 ± 0.00061", "0.00000"]),
        (0.8123, ["0.812 ± 0.081", "0.000"]),
        (1234.56, ["1,235 ± 123", "0"]),
        (2e-9, ["2.00e-09 ± 2.00e-10", "-1.00e-17"]),
    ],
)
def test_scores_share_a_precision_that_suits_their_size(value, expected):
    assert format_scores([{"mean": value, "std": value / 10}, {"mean": -1e-17}]) == expected


def test_inspect_summarizes_numeric_and_binary_columns():
    summary = uneven.inspect(DATA)
    assert (summary["classes"], summary["targets"]["0"]["median"]) == ({}, np.median(TARGETS))
    labels = np.c_[INDICES < 6, np.where(INDICES < 20, INDICES % 2, np.nan)]
    data = replace(DATA, labels=labels, roles={"label_columns": ["a", "b"]})
    assert uneven.inspect(data)["prevalences"] == {"a": 0.1, "b": 0.5}
    assert "a: 10%, b: 50%" in data._repr_html_()
