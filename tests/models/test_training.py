"""Checkpoints, divergence and input limits of the neural models."""

import numpy as np
import pytest
from samples import irregular
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from uneven import (
    GRUD,
    PVAE,
    ContinuousConvClassifier,
    Imputer,
    InputError,
    Notice,
    PBiGAN,
    SeriesSet,
)
from uneven.data.time_range import TimeWindow
from uneven.nn.training import trainer

DATA = irregular(60)


def interrupt_fit(model, monkeypatch, step_count):
    remaining_steps, run_step = iter(range(step_count)), trainer._run_optimizer_step

    def run_step_or_interrupt(*arguments):
        if next(remaining_steps, None) is None:
            raise KeyboardInterrupt
        return run_step(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "_run_optimizer_step", run_step_or_interrupt)
        model.fit(DATA, DATA.labels)


@pytest.mark.parametrize("model_class", [PVAE, PBiGAN, GRUD])
def test_interrupted_fit_resumes_to_identical_model(model_class, tmp_path, monkeypatch):
    uninterrupted = model_class(max_epochs=4).fit(DATA, DATA.labels)
    resumed = clone(uninterrupted).set_params(checkpoint=tmp_path / "fit.checkpoint")
    interrupt_fit(resumed, monkeypatch, step_count=17)
    with pytest.raises(NotFittedError):
        resumed.predict(DATA)
    with pytest.warns(Notice, match="Resuming .* after epoch [12]"):
        resumed.fit(DATA, DATA.labels)
    assert resumed.history_ == uninterrupted.history_
    np.testing.assert_array_equal(resumed.predict_proba(DATA), uninterrupted.predict_proba(DATA))
    assert not list(tmp_path.iterdir())


def test_interrupted_imputer_resumes_with_identical_history(tmp_path, monkeypatch):
    uninterrupted = Imputer(max_epochs=4).fit(DATA)
    resumed = clone(uninterrupted).set_params(checkpoint=tmp_path / "fit.checkpoint")
    interrupt_fit(resumed, monkeypatch, step_count=60)
    with pytest.warns(Notice, match="Resuming"):
        assert resumed.fit(DATA).history_ == uninterrupted.history_


def test_mismatched_checkpoint_is_rejected_and_preserved(tmp_path, monkeypatch):
    model = GRUD(checkpoint=(path := tmp_path / "fit.checkpoint"))
    interrupt_fit(model, monkeypatch, step_count=10)
    checkpoint_bytes = path.read_bytes()
    for estimator, labels in [
        (model, 1 - DATA.labels),
        (clone(model).set_params(width=8), DATA.labels),
    ]:
        with pytest.raises(InputError, match="not a checkpoint of this fit"):
            estimator.fit(DATA, labels)
    assert path.read_bytes() == checkpoint_bytes


@pytest.mark.parametrize("model_class", [PVAE, PBiGAN, ContinuousConvClassifier])
def test_divergence_raises_input_error_and_saves_nothing(model_class, tmp_path):
    model = model_class(learning_rate=1e12, checkpoint=tmp_path / "fit.checkpoint")
    with pytest.raises(InputError, match="Training diverged"):
        model.fit(DATA, DATA.labels)
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model.uneven")
    assert not list(tmp_path.iterdir())


def test_outlier_series_does_not_widen_time_window():
    times = [[0, 40 + index / 100] for index in range(300)]
    assert TimeWindow.fit(SeriesSet.from_arrays([[1, 2]] * 301, [*times, [3, 6000]])) == (0, 42.99)


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [(GRUD(), (2, 10_001, 1), "10,001 steps"), (PVAE(), (2, 2, 2001), "2,001 channels")],
)
def test_input_above_size_limit_raises_input_error(model, shape, message):
    with pytest.raises(InputError, match=message):
        model.fit(np.ones(shape), [0, 1])


@pytest.mark.parametrize(
    "parameters",
    [{"width": 0}, {"hidden_share": 0.9}, {"n_draws": 0}, {"label_weight": -1}],
    ids=str,
)
def test_invalid_parameter_is_named_in_error(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        PVAE(**parameters).fit(DATA)
