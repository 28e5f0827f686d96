"""The estimators, data and helpers that the contract tests share.

Each estimator is reduced to `fit_clone` and `compute_outputs`, so the same tests cover all of
them, including any new registry entry.
"""

from pkgutil import resolve_name

import numpy as np
from samples import irregular
from sklearn.base import clone, is_classifier, is_regressor

import uneven
from uneven import (
    DTW,
    ISEA,
    ExpectedAlignment,
    MetricLearner,
    SoftDTW,
    pairwise,
)
from uneven.core import registry
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import create_structured_array
from uneven.models.base import SeriesModel


def set_fast_parameters(model, max_epochs=2):
    """Set the parameters that make `model` fast to fit, and return it."""
    if "width" in model.get_params():
        model.set_params(width=16)
    if "n_folds" in model.get_params():
        model.set_params(n_folds=2)
    return model.set_params(max_epochs=max_epochs) if "max_epochs" in model.get_params() else model


DISTANCES = [
    *(resolve_name(entry)() for entry in registry.DISTANCES.values()),
    ExpectedAlignment(cost="squared"),
    ExpectedAlignment(clock="index", debias=False),
    ISEA(method="sampled", n_paths=4, rounds=1),
    DTW(radius=2),
    SoftDTW(debias=False),
]
MODELS = [
    *(set_fast_parameters(resolve_name(entry)()) for entry in registry.MODELS.values()),
    set_fast_parameters(MetricLearner(encoder="shapes")),
    set_fast_parameters(MetricLearner(ISEA(), "paper", "margin")),
    *(set_fast_parameters(uneven.baseline(name)) for name in ("mdtw-nn", "ma-nn", "gak")),
]
TRAIN_DATA, TEST_DATA = irregular(30), irregular(8, seed=1)


def fit_clone(estimator, data, labels=None):
    labels = data.labels if labels is None else labels
    return clone(estimator).fit(data, convert_labels(estimator, labels, data))


def convert_labels(estimator, classes, data):
    """Return `classes` as labels at each step, or as events that are sooner in later classes."""
    data = convert_to_series_set(data)
    if hasattr(estimator, "predict_over_time"):
        times = [series.times for series in data]
        pairs = zip(times, np.asarray(classes), strict=True)
        return [
            create_structured_array(time=own, label=np.full(len(own), label))
            for own, label in pairs
        ]
    if not isinstance(estimator, uneven.SurvivalModel):
        return classes
    indices = np.unique(classes, return_inverse=True)[1]
    durations = (
        data.times.max() + 60 - 40 * indices / (1 + indices.max()) + np.arange(len(data)) % 7
    )
    return create_structured_array(event=np.arange(len(data)) % 4 > 0, duration=durations)


def compute_outputs(fitted, data, references=TRAIN_DATA):
    """Return every output of `fitted` on `data`, with one row per series."""
    if not isinstance(fitted, SeriesModel):
        return pairwise(data, references, distance=fitted)
    outputs = [fitted.predict_proba(data)] if is_classifier(fitted) else []
    if is_regressor(fitted):
        outputs += [fitted.predict(data)[:, None], fitted.predict_interval(data, level=0.8)]
    if hasattr(fitted, "predict_survival"):
        outputs.append(fitted.predict(data)[:, None])
    if hasattr(fitted, "kneighbors"):
        outputs.append(fitted.kneighbors(data)[0])
    if hasattr(fitted, "get_feature_names_out"):
        outputs.append(fitted.transform(data))
    if hasattr(fitted, "impute"):
        outputs.append(
            fitted.impute(data, at=fitted.preprocessor_.time_range)
            .to_array()
            .reshape(len(data), -1)
        )
    if hasattr(fitted, "forecast"):
        ahead = ["1h", "7h"] if getattr(data, "time_unit", None) else [1, 7]
        outputs.append(fitted.forecast(data, ahead).to_array().reshape(len(data), -1))
    return np.hstack(outputs)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5 * np.abs(expected).mean())
