"""Results do not depend on the thread count, the default dtype or parameters set after fit."""

import sys

import numpy as np
import pytest
import torch
from contract_helpers import convert_labels
from samples import irregular
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import uneven
from uneven.core import registry
from uneven.models.baselines import create_model


def make_model(name, **settings):
    model = create_model(name)
    settings = {"max_epochs": 1, "n_folds": 2} | settings
    return model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})


def compute_outputs(model, data):
    if hasattr(model, "impute"):
        return model.impute(data, at=[10.01]).to_array()
    if hasattr(model, "forecast"):
        return model.forecast(data, ahead=5).to_array()
    return getattr(model, "predict_proba", model.predict)(data)


@pytest.mark.parametrize("name", ["imputer", "classifier", "pvae", "conv", "pbigan", "metric"])
def test_model_is_independent_of_thread_count(name, brief_epochs, monkeypatch):
    monkeypatch.setattr("uneven.nn.objectives.base.SHARDING_THRESHOLDS", (100,))
    data, outputs = uneven.read(uneven.synthetic_ward(130), label="outcome"), []
    original_thread_count = torch.get_num_threads()
    try:
        for thread_count in (1, 2):
            torch.set_num_threads(thread_count)
            with threadpool_limits(thread_count):
                model = make_model(name, max_epochs=2, n_jobs=thread_count).fit(data, data.labels)
                assert torch.get_num_threads() == thread_count
            torch.set_num_threads(1)
            outputs.append(compute_outputs(model, data[:20]))
    finally:
        torch.set_num_threads(original_thread_count)
    np.testing.assert_allclose(*outputs, rtol=1e-9)


@pytest.mark.parametrize("name", registry.MODELS)
def test_outputs_are_independent_of_default_dtype(name, tmp_path, brief_epochs):
    data = irregular(30)
    labels = convert_labels(make_model(name), data.labels, data)
    expected = compute_outputs(make_model(name).fit(data, labels), data)
    torch.set_default_dtype(torch.float64)
    try:
        make_model(name).fit(data, labels).save(tmp_path / "model")
        actual = compute_outputs(uneven.load(tmp_path / "model"), data)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["imputer", "pvae", "gru-d", "metric"])
def test_set_params_after_fit_does_not_affect_saved_model(name, tmp_path, brief_epochs):
    data = irregular(30)
    model = make_model(name).fit(data, data.labels)
    expected = compute_outputs(model, data)
    for _ in range(2):
        changes = {"width": 5, "n_latents": 3, "encoder": torch.nn.Identity()}
        model.set_params(**{key: changes[key] for key in changes.keys() & model.get_params()})
        model.save(tmp_path / "model")
        model = uneven.load(tmp_path / "model")
        np.testing.assert_allclose(compute_outputs(model, data), expected, rtol=1e-5)


def test_pipeline_with_imputer_supports_set_output(brief_epochs):
    data = irregular(30)
    pipeline = make_pipeline(make_model("imputer"), make_model("metric")).set_output(
        transform="pandas"
    )
    with config_context(transform_output="pandas"):
        assert pipeline.fit_transform(data, data.labels).columns[0] == "z0"


def test_lightgbm_and_faiss_are_single_threaded_on_macos(monkeypatch):
    faiss, lightgbm = pytest.importorskip("faiss"), pytest.importorskip("lightgbm")
    data, thread_counts, cross_validate = irregular(30), [], lightgbm.cv
    # Trigger the lazy imports before sys.platform is patched.
    model = make_model("classifier").fit(data, data.labels)
    index = uneven.Index(uneven.ExpectedAlignment(cost="squared")).add(
        np.random.default_rng(0).normal(size=(700, 4))
    )
    monkeypatch.setattr("uneven.search.index.MIN_VECTORS_FOR_PROJECTION", 100)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    monkeypatch.setattr(faiss, "omp_set_num_threads", thread_counts.append)

    def record_threads(settings, *arguments, **keywords):
        thread_counts.append(settings["num_threads"])
        return cross_validate(settings, *arguments, **keywords)

    monkeypatch.setattr(lightgbm, "cv", record_threads)
    monkeypatch.setattr(sys, "platform", "darwin")
    model.fit(data, data.labels)
    index.search([[0, 1, 2, 3]], exact=False)
    assert len(thread_counts) > 1 and set(thread_counts) == {1}


def test_missing_openmp_runtime_error_names_libomp(python):
    stdout = python(
        "import sys, uneven\n"
        "class Finder:\n"
        "    def find_spec(self, name, *_):\n"
        "        if name == 'lightgbm': raise OSError('dlopen failed')\n"
        "sys.meta_path.insert(0, Finder())\n"
        "try: uneven.Classifier\n"
        "except uneven.InputError as error: print(error)"
    )
    assert "brew install libomp" in stdout


def test_mps_device_falls_back_to_cpu(brief_epochs):
    data = irregular(30)
    with pytest.warns(uneven.Notice, match="'mps' does not support float64"):
        model = make_model("imputer", device="mps").fit(data)
    np.testing.assert_array_equal(
        *(compute_outputs(fitted, data) for fitted in (model, make_model("imputer").fit(data)))
    )


@pytest.mark.parametrize(("platform", "is_mapped"), [("linux", True), ("win32", False)])
def test_memory_mapping_is_disabled_on_windows(platform, is_mapped, tmp_path, monkeypatch):
    uneven.Index().add(irregular()).save(tmp_path / "index")
    mapped_paths, memmap = [], np.memmap
    monkeypatch.setattr("uneven.core.persistence.tensors.MIN_MEMMAP_BYTES", 0)
    monkeypatch.setattr(
        np, "memmap", lambda path, *arguments: mapped_paths.append(path) or memmap(path, *arguments)
    )
    monkeypatch.setattr(sys, "platform", platform)
    assert len(uneven.load(tmp_path / "index")) == 24
    assert bool(mapped_paths) == is_mapped
