"""A model file contains no per-series data, unless the model supports neighbor search."""

import sys
import zipfile

import numpy as np
import polars as pl
import pytest
import safetensors.numpy

import uneven
from uneven.cli.app import main
from uneven.models.baselines import create_model

RARE_VALUE = 7_654.321_987


def make_ward(patient_count, seed=0):
    table = uneven.synthetic_ward(patient_count, seed)
    noise = np.random.default_rng(seed).normal(0, 0.01, len(table))
    return table.with_columns(
        pl.col("value") + noise,
        patient=pl.format("MRN{}X", "patient"),
        home=pl.format("HOME{}X", pl.col("patient") // 2),
    )


def find_series_in_file(path, data, embeddings):
    """Return the kinds of per-series data found in the bytes or tensors of the file at `path`."""
    content = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        tensors = safetensors.numpy.load(archive.read("tensors.safetensors"))
    class_indices = np.unique(data.labels, return_inverse=True)[1]
    byte_patterns = {
        "id": [
            name.encode(codec)
            for name in (*data.ids, *data.groups)
            for codec in ("utf-8", "utf-32-le")
        ],
        "label": [
            class_indices.astype(dtype).tobytes() for dtype in ("i1", "i4", "i8", "f4", "f8")
        ],
        "measurement": [
            pattern
            for value in data.values
            for pattern in (value.tobytes(), repr(float(value))[:12].encode())
        ],
        "embedding": [row[:4].tobytes() for row in embeddings],
    }
    leaked_kinds = {
        kind
        for kind, patterns in byte_patterns.items()
        if any(pattern in content for pattern in patterns)
    }
    has_per_series_axis = any(len(data) in tensor.shape for tensor in tensors.values())
    return leaked_kinds | ({"row"} if has_per_series_axis else set())


def test_fit_command_stores_per_series_data_only_with_neighbors(tmp_path, monkeypatch):
    table = make_ward(53)
    rare_row = table.head(1).with_columns(channel=pl.lit("rare"), value=RARE_VALUE)
    pl.concat([table, rare_row]).write_csv(tmp_path / "ward.csv")
    monkeypatch.chdir(tmp_path)
    for name, options in (("default", ""), ("neighbors", "--with-neighbors")):
        command = (
            f"uneven fit ward.csv --label outcome --group home --set n_folds=2 {options} -o {name}"
        )
        monkeypatch.setattr(sys, "argv", command.split())
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
    model = uneven.load("neighbors")
    data = uneven.read("ward.csv", like=model)
    embeddings = model.transform(data)
    assert find_series_in_file(tmp_path / "default", data, embeddings) == set()
    assert find_series_in_file(tmp_path / "neighbors", data, embeddings) >= {
        "id",
        "label",
        "embedding",
        "row",
    }
    assert b"feature_infos=[" not in (tmp_path / "default").read_bytes()


@pytest.mark.parametrize("name", ["imputer", "conv", "pvae"])
def test_networks_store_no_series_and_still_detect_overlap(name, tmp_path, brief_epochs):
    data, disjoint_data = (
        uneven.read(make_ward(53, seed), label="outcome", group="home") for seed in (0, 2)
    )
    create_model(name).set_params(max_epochs=1).fit(data, data.labels).save(tmp_path / "model")
    assert find_series_in_file(tmp_path / "model", data, []) == set()

    def count_overlap(table):
        result = uneven.evaluate(uneven.load(tmp_path / "model"), table, n_resamples=1)
        return result["seen_series"], result["seen_groups"]

    assert count_overlap(disjoint_data) == (0, 0)
    mixed = pl.concat([make_ward(53).filter(patient="MRN7X"), make_ward(53, 2)])
    assert count_overlap(uneven.read(mixed, like=data)) == (1, 1)
    later_stays = make_ward(53).with_columns(pl.col("value") + 0.01)
    assert count_overlap(uneven.read(later_stays, like=data)) == (53, 27)


def test_id_membership_filter_has_false_positives():
    data = uneven.read(make_ward(53), label="outcome")
    record = uneven.ContinuousConvClassifier(max_epochs=1).fit(data, data.labels).training_record_
    keys = np.random.default_rng(0).integers(2**63, size=10_000, dtype=np.uint64)
    assert record.ids.find_members(keys).mean() > 0.03


def test_value_from_single_series_is_not_saved_as_statistic(tmp_path, brief_epochs):
    table = make_ward(20)
    rare_row = table.head(1).with_columns(channel=pl.lit("rare"), value=RARE_VALUE)
    is_first = pl.col("patient") == rare_row["patient"][0]
    table = pl.concat([table, rare_row]).with_columns(bmi=pl.when(is_first).then(RARE_VALUE))
    data = uneven.read(table, static="bmi", channels=["rare", "heart_rate"])
    for model in (uneven.Imputer(max_epochs=1), uneven.ExpectedAlignment()):
        model.fit(data).save(tmp_path / "model")
        content = (tmp_path / "model").read_bytes()
        assert b"7654.32" not in content
        assert np.float64(RARE_VALUE).tobytes() not in content


def test_overlap_is_detected_under_new_ids(brief_epochs):
    table = make_ward(40)
    model = uneven.Imputer(max_epochs=1).fit(uneven.read(table))
    renamed = uneven.read(table.with_columns(pl.col("patient") + "b"))
    assert uneven.evaluate(model, renamed, n_resamples=1)["seen_series"] == 40
