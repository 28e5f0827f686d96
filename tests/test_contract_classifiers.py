"""The contract of every registered classifier."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from contract_helpers import (
    MODELS,
    TEST_DATA,
    TRAIN_DATA,
    assert_close,
    compute_outputs,
    fit_clone,
    set_fast_parameters,
)
from samples import irregular, irregular_arrays
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import uneven
from uneven import (
    ExpectedAlignment,
    InputError,
    SeriesSet,
)
from uneven.models.baselines import create_model

SERIES_CLASSIFIERS = [
    model for model in MODELS if is_classifier(model) and not hasattr(model, "predict_over_time")
]


def compute_unit_invariant_outputs(fitted, data):
    """Return distances or probabilities, which do not depend on the channels' units."""
    if hasattr(fitted, "pairwise"):
        return fitted.pairwise(data)
    return fitted.predict_proba(data)


@pytest.fixture(scope="module", params=SERIES_CLASSIFIERS, ids=repr)
def model(request):
    return request.param


# One model per base class, for behavior that the other models inherit unchanged.
REPRESENTATIVE_MODELS = [
    set_fast_parameters(create_model(name))
    for name in ("metric", "neighbors", "pvae", "classifier")
]
parametrize_representative_models = pytest.mark.parametrize(
    "model", REPRESENTATIVE_MODELS, ids=repr
)


def test_accuracy_on_separable_classes(model):
    fitted, test_data = (
        fit_clone(set_fast_parameters(clone(model), 20), irregular(80)),
        irregular(40, seed=5),
    )
    assert fitted.score(test_data, test_data.labels) >= 0.9
    np.testing.assert_allclose(fitted.predict_proba(test_data).sum(axis=1), 1)


@parametrize_representative_models
def test_pandas_labels_are_aligned_by_id(model):
    labels = pd.Series(TRAIN_DATA.labels, TRAIN_DATA.ids).sort_index()
    assert_close(
        compute_outputs(fit_clone(model, TRAIN_DATA, labels), TEST_DATA),
        compute_outputs(fit_clone(model, TRAIN_DATA), TEST_DATA),
    )
    with pytest.raises(InputError, match=r"index contains .* of the 25 series ids"):
        fit_clone(model, TRAIN_DATA[:25], labels[:25])


@parametrize_representative_models
def test_fit_transform_matches_fit_then_transform(model):
    if not hasattr(model, "transform"):
        pytest.skip("The model has no transform method.")
    expected = fit_clone(model, TRAIN_DATA).transform(TRAIN_DATA)
    np.testing.assert_array_equal(
        clone(model).fit_transform(TRAIN_DATA, TRAIN_DATA.labels), expected
    )


def test_empty_series_get_class_prior(model):
    times, values, labels = irregular_arrays(10)
    labels[:3] = 1
    data = SeriesSet.from_arrays(
        [np.empty((0, 3)), *values[1:9], [[np.nan] * 3]], [[], *times[1:9], [1]]
    )
    fitted = fit_clone(model, data, labels)
    with pytest.warns(uneven.Notice, match="No observations in 2 series"):
        actual = compute_outputs(fitted, data)
    assert np.isfinite(actual).all()
    np.testing.assert_allclose(actual[[0, 9], :2], [[0.3, 0.7]] * 2)
    assert_close(actual[1:9], compute_outputs(fitted, data[1:9]))
    if hasattr(fitted, "kneighbors"):
        assert not np.isin(fitted.kneighbors(data, 8)[1], [0, 9]).any()


@pytest.mark.parametrize(
    "classes", [["a long, long label " * 9, "b", "007"], [True, False], [-3, 40, 7]], ids=repr
)
@parametrize_representative_models
def test_labels_keep_value_and_type(model, classes, tmp_path):
    labels = [classes[index % 2] for index in range(len(TRAIN_DATA) - 1)] + classes[-1:]
    fit_clone(model, TRAIN_DATA, labels).save(tmp_path / "saved.uneven")
    loaded = uneven.load(tmp_path / "saved.uneven")
    assert loaded.classes_.tolist() == sorted(classes)
    assert {type(label) for label in loaded.predict(TEST_DATA).tolist()} == {type(classes[0])}


@pytest.mark.parametrize("missing_label", [None, np.nan])
def test_unlabelled_series_are_excluded_from_classes_neighbors_and_score(model, missing_label):
    labels = [
        missing_label if index % 3 == 0 else "ab"[label]
        for index, label in enumerate(TRAIN_DATA.labels)
    ]
    fitted = fit_clone(model, TRAIN_DATA, labels)
    assert fitted.classes_.tolist() == ["a", "b"]
    assert np.isfinite(compute_outputs(fitted, TEST_DATA)).all()
    if hasattr(fitted, "kneighbors"):
        assert (fitted.kneighbors(TEST_DATA, 20)[1] % 3).all()
    assert fitted.score(TRAIN_DATA[:3], labels[:3]) == fitted.score(TRAIN_DATA[1:3], labels[1:3])


@parametrize_representative_models
def test_resampled_output_is_independent_of_batch_grid(model):
    fitted = fit_clone(model, TRAIN_DATA.resample(2))
    assert_close(
        np.vstack([compute_outputs(fitted, series.resample(2)) for series in TEST_DATA]),
        compute_outputs(fitted, TEST_DATA.resample(2)),
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.ones(30), "one class"),
        (np.linspace(0, 1, 30), "continuous"),
        ([0, 1], "one label for each"),
        (None, "y is None"),
        (["a", 1] * 15, "mix"),
    ],
)
@parametrize_representative_models
def test_invalid_labels_raise_input_error(model, labels, message):
    if labels is None and hasattr(model, "impute"):
        pytest.skip("The model does not require labels.")
    with pytest.raises(InputError, match=message):
        clone(model).fit(TRAIN_DATA, labels)


def test_fit_is_robust_to_one_outlier(model):
    values = TRAIN_DATA.values.copy()
    values[5] = 1e9
    test_data = irregular(20, seed=4)
    expected, actual = (
        compute_unit_invariant_outputs(fit_clone(model, data), test_data)
        for data in (TRAIN_DATA, replace(TRAIN_DATA, values=values))
    )
    assert np.abs(actual - expected).mean() < 0.1 * expected.mean()


def test_output_is_invariant_to_channel_units(model):
    train_data, test_data = (
        replace(data, values=1e6 + 0.01 * data.values) for data in (TRAIN_DATA, TEST_DATA)
    )
    actual = compute_unit_invariant_outputs(fit_clone(model, train_data), test_data)
    np.testing.assert_allclose(
        actual, compute_unit_invariant_outputs(fit_clone(model, TRAIN_DATA), TEST_DATA), rtol=5e-3
    )


@parametrize_representative_models
def test_works_with_pipeline_and_grid_search(model):
    cv = uneven.folds(TRAIN_DATA, 2)
    assert cross_val_score(make_pipeline(model), TRAIN_DATA, TRAIN_DATA.labels, cv=cv).shape == (2,)
    grid = {"distance__clock": ["index", "time"]}
    if not hasattr(model, "distance"):
        grid = {"random_state": [4, 8]}
    elif not isinstance(model.distance, str | ExpectedAlignment | None):
        grid = {"n_neighbors": [1, 3]}
    search = GridSearchCV(model, grid, cv=2, error_score="raise")
    assert len(search.fit(TRAIN_DATA, TRAIN_DATA.labels).predict(TEST_DATA)) == len(TEST_DATA)


VARIABLE_LENGTH_REASON = "The columns of a 2-D array are time steps, so their count may vary."
SKIPPED_CHECKS = {
    "check_n_features_in": VARIABLE_LENGTH_REASON,
    "check_n_features_in_after_fitting": VARIABLE_LENGTH_REASON,
    "check_classifiers_train": VARIABLE_LENGTH_REASON,
    "check_transformer_general": VARIABLE_LENGTH_REASON,
    "check_classifier_data_not_an_array": "A data frame must go through uneven.read.",
    "check_regressor_data_not_an_array": "A data frame must go through uneven.read.",
    "check_sample_weights_pandas_series": "A data frame must go through uneven.read.",
    "check_sample_weight_equivalence_on_dense_data": "Repeats would change the folds and scaling.",
}


@parametrize_with_checks([*REPRESENTATIVE_MODELS, set_fast_parameters(create_model("regressor"))])
def test_sklearn_estimator_checks(estimator, check):
    if reason := SKIPPED_CHECKS.get(check.func.__name__):
        pytest.skip(reason)
    check(estimator)
