"""The formats of Li and Marlin's experiments: their npz files, and MIMIC-III's tables."""

import gzip
import shutil

import numpy as np
import polars as pl
import pytest
from samples import assert_same_series

import uneven
from uneven import InputError

ARRAYS = {
    "time": np.array([[[0.5, 0.1], [0.1, 0]], [[0, 0], [1, 0]]]),
    "data": np.array([[[1.0, 2], [3, 99]], [[99, np.inf], [0, 99]]]),
    "mask": np.array([[[1, 1], [1, 0]], [[0, 0], [1, 0]]], np.float32),
    "label": np.array([1, 0]),
}


def test_npz_keeps_only_observed_entries(tmp_path):
    np.savez_compressed(tmp_path / "cases.npz", **ARRAYS)
    data = uneven.read(tmp_path / "cases.npz")
    assert data.to_frame().rows() == [
        (0, 0.1, "channel_0", 2),
        (0, 0.1, "channel_1", 3),
        (0, 0.5, "channel_0", 1),
        (1, 1.0, "channel_1", 0),
    ]
    assert data.labels.tolist() == [1, 0]


def test_npz_with_splits_requires_a_valid_split(tmp_path):
    split_arrays = {f"train_{name}": array for name, array in ARRAYS.items()} | {
        f"test_{name}": array[1:] for name, array in ARRAYS.items()
    }
    np.savez(path := tmp_path / "parts.npz", **split_arrays)
    train = uneven.read(path, split="train")
    assert (len(train), uneven.read(path, split="test").values.tolist()) == (2, [0])
    for keywords in ({}, {"like": train}, {"split": "val"}):
        with pytest.raises(InputError, match="splits 'train', 'test'"):
            uneven.read(path, **keywords)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"mask": None}, "the arrays 'mask' are missing"),
        ({"time": np.zeros((2, 2))}, "have the shapes"),
        ({"mask": ARRAYS["mask"] / 2}, "mask contains 0.5"),
        ({"label": np.ones(3)}, "array label has shape"),
        ({"time": np.full((2, 2, 2), np.nan)}, "time is NaN or infinite"),
        ({"data": ARRAYS["data"].astype(object)}, "numeric dtype"),
    ],
)
def test_invalid_npz_raises_input_error(tmp_path, overrides, message):
    np.savez(
        tmp_path / "bad.npz",
        **{name: array for name, array in (ARRAYS | overrides).items() if array is not None},
    )
    with pytest.raises(InputError, match=message):
        uneven.read(tmp_path / "bad.npz")


TABLES = {
    "ADMISSIONS": """"ROW_ID","SUBJECT_ID","HADM_ID","ADMITTIME","DISCHTIME","HOSPITAL_EXPIRE_FLAG"
1,7,20,2100-01-01 00:00:00,2100-01-09 00:00:00,1
2,7,10,2090-01-01 00:00:00,2090-01-03 00:00:00,0
3,8,30,2100-01-01 00:00:00,2100-01-02 23:59:00,1
""",
    "CHARTEVENTS": """ROW_ID,SUBJECT_ID,HADM_ID,ITEMID,"CHARTTIME","VALUE","VALUENUM","ERROR"
1,7,20,211,2100-01-04 00:00:00,"70",70,0
2,7,20,211,2100-01-04 00:01:00,"71",71,0
3,7,20,220045,2100-01-02 01:00:00,"80",80,0
4,7,20,211,2100-01-02 01:00:00,"90",90,
5,7,20,211,2100-01-01 00:00:00,"0",0,0
6,7,20,211,2100-01-02 02:00:00,"60",60,1
7,7,20,999,2100-01-01 00:00:00,"a note
on three
lines, with a comma",,0
8,7,20,676,2100-01-02 02:00:00,"40",40,0
9,7,20,190,2100-01-02 02:00:00,".4",0.4,0
10,7,20,224308,2100-01-02 02:00:00,"Abnormal >3 Seconds",,0
11,7,20,115,2100-01-02 03:00:00,"Other/Remarks",,0
12,7,20,220739,2100-01-02 04:00:00,"Spontaneously",4,0
13,7,20,223900,2100-01-02 04:00:00,"Oriented",5,0
14,7,20,223901,2100-01-02 04:00:00,"Flex-withdraws",4,0
15,7,20,223901,2100-01-02 05:00:00,"Flex-withdraws",4,0
16,8,30,211,2100-01-01 01:00:00,"70",70,0
""",
    "OUTPUTEVENTS": """"ROW_ID","SUBJECT_ID","HADM_ID","CHARTTIME","ITEMID","VALUE","ISERROR"
1,7,20,2100-01-02 00:00:00,226559,30,
2,7,,2100-01-02 00:00:00,40055,30,
""",
}


@pytest.fixture
def mimic_directory(tmp_path):
    (mimic_directory := tmp_path / "mimic").mkdir()
    for name, text in TABLES.items():
        (mimic_directory / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    return mimic_directory


def test_mimic_fixture_gives_expected_observations(mimic_directory):
    with pytest.warns(uneven.Notice) as notices:
        data = uneven.read(mimic_directory)
    assert "1 values of 0 or less" in str(notices[0].message)
    assert (data.ids.tolist(), data.labels.tolist(), data.groups.tolist()) == (
        [10, 20],
        [0, 1],
        [7, 7],
    )
    assert data.to_frame().drop("id").rows() == [
        (0, "Urine", 30),
        (1, "HR", 85),
        (2, "Temp", 104),
        (2, "CapRefill", 2),
        (2, "FiO2", 40),
        (4, "GCS", 13),
        (48, "HR", 70),
    ]
    assert uneven.read(mimic_directory, horizon="3d").times.max() == pytest.approx(48 + 1 / 60)
    assert uneven.read(mimic_directory, horizon=90, time_unit="min").times.tolist() == [0, 60]


@pytest.mark.parametrize("block_bytes", [1, 30, 100, 345])
def test_mimic_result_is_independent_of_block_size(mimic_directory, monkeypatch, block_bytes):
    expected = uneven.read(mimic_directory)
    monkeypatch.setattr("uneven.io.parsing.sources.BLOCK_BYTES", block_bytes)
    assert_same_series(
        uneven.read(shutil.make_archive(mimic_directory, "zip", mimic_directory)), expected
    )


def test_missing_mimic_table_raises_input_error(mimic_directory):
    (mimic_directory / "OUTPUTEVENTS.csv.gz").unlink()
    with pytest.raises(InputError, match="'OUTPUTEVENTS' are missing"):
        uneven.read(mimic_directory)


@pytest.mark.parametrize("source", ["carevue", "metavision"])
def test_mimic_demo_covers_channels_in_both_source_systems(public_data, source):
    data = uneven.read(public_data / "mimic-iii-demo")
    stays = pl.read_csv(public_data / "mimic-iii-demo/ICUSTAYS.csv.gz").filter(dbsource=source)
    data = data[np.isin(data.ids, stays["hadm_id"]) & (data.counts > 0)]
    by_channel = data.to_frame().group_by("channel")
    statistics = by_channel.agg(pl.col("id").n_unique() / len(data), pl.col("value").median())
    coverage, medians = (
        dict(statistics.select("channel", name).rows()) for name in ("id", "value")
    )
    min_coverage = {"FiO2": 0.4, "pH": 0.5, "CapRefill": 0}
    assert all(coverage.get(name, 0) >= min_coverage.get(name, 0.9) for name in data.channels), (
        coverage
    )
    assert 30 <= medians["FiO2"] <= 70
    assert 97 <= medians["Temp"] <= 100
    assert 9 <= medians["GCS"] <= 15


def test_zero_urine_and_high_glucose_are_dropped_only_by_the_paper_protocol(mimic_directory):
    extra_rows = {
        "CHARTEVENTS": '17,7,20,807,2100-01-02 06:00:00,"640",640,0\n',
        "OUTPUTEVENTS": "3,7,20,2100-01-02 07:00:00,226559,0,\n",
    }
    for name, row in extra_rows.items():
        (mimic_directory / f"{name}.csv.gz").write_bytes(
            gzip.compress((TABLES[name] + row).encode())
        )
    extreme_rows = {(20, 6, "Glucose", 640), (20, 7, "Urine", 0)}
    assert extreme_rows <= set(uneven.read(mimic_directory).to_frame().rows())
    assert extreme_rows.isdisjoint(uneven.read(mimic_directory, protocol="paper").to_frame().rows())
