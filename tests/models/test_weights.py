"""`sample_weight` and `class_weight`."""

import numpy as np
import pytest
import torch
from contract_helpers import TEST_DATA, TRAIN_DATA, set_fast_parameters
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.class_weight import compute_sample_weight

import uneven
from uneven import Classifier, InputError
from uneven.models.baselines import create_model
from uneven.nn.objectives.base import Minibatch, compute_labeled_log_loss
from uneven.tasks.class_weights import apply_class_weights
from uneven.tasks.inference import fit_class_task

NOISE = uneven.SeriesSet.from_arrays(np.random.default_rng(0).normal(size=(60, 8)))


def fit_weighted(name, data, labels, weights, max_epochs=2):
    return set_fast_parameters(create_model(name), max_epochs).fit(data, labels, weights)


@pytest.mark.parametrize("name", ["classifier", "neighbors", "metric", "conv", "pvae"])
def test_zero_weight_equals_missing_label_at_any_scale(name):
    is_kept = np.arange(len(TRAIN_DATA)) % 3 > 0
    expected = fit_weighted(name, TRAIN_DATA, np.where(is_kept, TRAIN_DATA.labels, None), None)
    actual = fit_weighted(name, TRAIN_DATA, TRAIN_DATA.labels, 7.0 * is_kept)
    np.testing.assert_allclose(actual.predict_proba(TEST_DATA), expected.predict_proba(TEST_DATA))


@pytest.mark.parametrize("name", ["metric", "conv", "gru-d", "pvae", "pbigan", "misgan"])
def test_weights_shift_probabilities_toward_the_heavier_class(name):
    labels = np.arange(60) % 2
    light, heavy = (
        fit_weighted(name, NOISE, labels, np.where(labels, weight, 1), 4).predict_proba(NOISE)
        for weight in (0.05, 20)
    )
    assert heavy[:, 1].mean() > light[:, 1].mean() + 0.02


def test_label_loss_matches_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities, weights = rng.dirichlet([1, 1, 1], 7), np.array([0.5, 2, 0, 1, 1.5, 1, 9])
    classes = np.array([0, 1, 2, 0, 1, 2, -1])
    batch = Minibatch(None, None, torch.tensor(classes), torch.tensor(weights))
    assert compute_labeled_log_loss(torch.tensor(probabilities).log(), batch) == pytest.approx(
        log_loss(classes[:6], probabilities[:6], sample_weight=weights[:6])
    )


def test_weighted_votes_match_scikit_learn_after_loading(tmp_path):
    rng = np.random.default_rng(0)
    weights, labels = rng.uniform(0.1, 3, 30), rng.integers(2, size=30)
    fit_weighted("neighbors", TRAIN_DATA, labels, weights).save(tmp_path / "model")
    model = uneven.load(tmp_path / "model")
    oracle = KNeighborsClassifier(metric="precomputed").fit(np.eye(30), labels)
    indices = oracle.kneighbors(model.pairwise(TEST_DATA, TRAIN_DATA).clip(min=0))[1]
    expected = np.average(labels[indices], axis=1, weights=weights[indices])
    np.testing.assert_allclose(model.predict_proba(TEST_DATA)[:, 1], expected, atol=1e-7)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.5, 1: 4}])
@pytest.mark.parametrize("shape", [(60,), (60, 3)])
def test_class_weights_match_scikit_learn(class_weight, shape):
    labels = (np.random.default_rng(0).random(shape) < 0.25).astype(int)
    task = fit_class_task(labels, NOISE)
    actual = apply_class_weights(task.encode_targets(labels, NOISE), task.classes, class_weight)
    for index, column in enumerate(labels.reshape(60, -1).T):
        expected = compute_sample_weight(class_weight, column)
        np.testing.assert_allclose(actual.weights[:, index], expected / expected.mean())


@pytest.mark.parametrize(
    ("shape", "class_weight", "expected"),
    [
        ((60,), "balanced", [0.5, 0.5]),
        ((60,), {False: 1, True: 12}, [0.25, 0.75]),
        ((60, 2), [{1: 12}, {}], [0.75, 0.2]),
    ],
)
def test_class_weight_sets_the_base_rate_and_is_saved(shape, class_weight, expected, tmp_path):
    labels = (np.arange(np.prod(shape)) % 5 == 0).reshape(shape)
    Classifier(2, n_jobs=1, class_weight=class_weight).fit(NOISE, labels).save(tmp_path / "model")
    model = uneven.load(tmp_path / "model")
    assert repr(model.class_weight) == repr(class_weight)
    new = np.random.default_rng(1).normal(size=(100, 8))
    np.testing.assert_allclose(model.predict_proba(new).mean(0), expected, atol=0.13)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("equal", "expected 'balanced'"),
        ({"dead": 2}, "has the keys 'dead'"),
        ({1: -1}, "`class_weight=` must be"),
        ({1: 0}, "have 1 classes"),
    ],
)
def test_invalid_class_weight_raises_input_error(class_weight, message):
    with pytest.raises(InputError, match=message):
        Classifier(class_weight=class_weight).fit(TRAIN_DATA, TRAIN_DATA.labels)
