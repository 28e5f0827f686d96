import json
import os
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from samples import irregular

import uneven
from uneven import ISEA, InputError, MetricLearner
from uneven.core.persistence.layouts import LAYOUTS, OPTIONAL_STATE_KEYS


@pytest.fixture(scope="module")
def model():
    data = irregular()
    return MetricLearner(max_epochs=1).fit(data, data.labels)


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.uneven")
    return tmp_path / "model.uneven"


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["manifest.json", "tensors.safetensors"]
        return json.loads(archive.read("manifest.json")), safetensors.numpy.load(
            archive.read("tensors.safetensors")
        )


def write_members(path, manifest, tensors):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        archive.writestr("tensors.safetensors", safetensors.numpy.save(tensors))


def test_truncated_or_corrupt_file_raises(saved):
    original = saved.read_bytes()
    flipped = bytearray(original)
    flipped[len(original) // 2] ^= 1
    for content in (b"", b"id,time\n", original[:100], original[:-30], flipped):
        saved.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            uneven.load(saved)


def test_missing_tensor_is_named_in_the_error(saved):
    manifest, tensors = read_members(saved)
    for name in tensors:
        write_members(
            saved, manifest, {other: item for other, item in tensors.items() if other != name}
        )
        with pytest.raises(InputError, match=f"{name} is missing"):
            uneven.load(saved)


def test_newer_format_or_unregistered_class_raises(saved):
    manifest, tensors = read_members(saved)
    write_members(saved, {**manifest, "format": 99}, tensors)
    with pytest.raises(InputError, match="Upgrade"):
        uneven.load(saved)
    write_members(
        saved,
        {**manifest, "object": {**manifest["object"], "class": "fractions:Fraction"}},
        tensors,
    )
    with pytest.raises(InputError, match="fractions:Fraction"):
        uneven.load(saved)


@pytest.mark.parametrize("section", ["arguments", "state"])
def test_missing_or_unknown_field_is_named_in_the_error(saved, section):
    manifest, tensors = read_members(saved)
    fields = manifest["object"][section]
    cases = {
        f"'{key}' are missing": {k: fields[k] for k in fields.keys() - {key}}
        for key in fields.keys() - OPTIONAL_STATE_KEYS
    }
    for message, changed in {**cases, "'extra' are unknown": {**fields, "extra": 1}}.items():
        write_members(
            saved, {**manifest, "object": {**manifest["object"], section: changed}}, tensors
        )
        with pytest.raises(InputError, match=message):
            uneven.load(saved)


def test_renamed_attribute_keeps_its_key(tmp_path, monkeypatch):
    distance = uneven.GAK().fit(irregular())
    distance.save(tmp_path / "distance.uneven")
    monkeypatch.setitem(LAYOUTS, "gak", LAYOUTS["gak"]._replace(renamed={"schema_": "inputs_"}))
    assert uneven.load(tmp_path / "distance.uneven").inputs_ == distance.schema_


def test_model_fitted_on_gpu_predicts_without_gpu(model, saved):
    manifest, tensors = read_members(saved)
    manifest["object"]["arguments"]["device"] = "cuda"
    write_members(saved, manifest, tensors)
    np.testing.assert_array_equal(
        uneven.load(saved).transform(irregular()), model.transform(irregular())
    )


def test_metric_learner_stores_no_raw_measurement(saved):
    stored = np.concatenate(
        [tensor.ravel() for name, tensor in read_members(saved)[1].items() if "centers" not in name]
    )
    assert not np.isin(irregular().values, stored).any()


def test_failed_save_keeps_the_existing_file(model, saved, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    saved.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="No space"):
        model.save(saved)
    assert [file.read_bytes() for file in saved.parent.iterdir()] == [b"old"]


def test_custom_weight_is_passed_to_load(tmp_path):
    def weight(path):
        return 1 / (1 + path.gap)

    data = irregular()
    distance = ISEA(weight=weight).fit(data)
    distance.save(path := tmp_path / "distance.uneven")
    with pytest.raises(InputError, match="weight="):
        uneven.load(path)
    assert uneven.load(path, weight=weight)(data[0], data[1]) == distance(data[0], data[1])


def test_saving_a_custom_distance_raises(tmp_path):
    class CustomDistance(uneven.LockStep):
        pass

    model = uneven.NeighborsClassifier(CustomDistance(), n_neighbors=1).fit(
        np.eye(4)[..., None], [0, 1] * 2
    )
    with pytest.raises(uneven.InputError, match="CustomDistance is user code"):
        model.save(tmp_path / "model.uneven")
    assert not list(tmp_path.iterdir())
