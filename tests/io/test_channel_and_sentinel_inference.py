"""Distinct channels, series and missing-value codes stay separate; equivalent names are merged."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from samples import assert_same_series

import uneven
from uneven import InputError

CASES_DIRECTORY = Path(__file__).parent / "cases"


@pytest.mark.parametrize(("name", "expected"), [("band", ("0", "1")), ("kind", ("x", "y"))])
def test_channel_name_column_is_inferred(name, expected):
    assert uneven.read(CASES_DIRECTORY / f"{name}_as_column.csv").channels == expected


def test_channel_name_column_with_several_value_columns_raises_input_error():
    table = pl.read_csv(CASES_DIRECTORY / "band_as_column.csv").with_columns(
        airmass=pl.col("mjd") % 1.7
    )
    with pytest.raises(InputError, match=r"'passband'.*`channel=`"):
        uneven.read(table)


def test_ambiguous_channel_column_raises_but_state_column_is_categorical():
    rng, (ids, times) = np.random.default_rng(0), np.divmod(np.arange(60), 20)
    table = pl.DataFrame({"id": ids, "time": times, "level": rng.normal(size=60)})
    alternating = table.with_columns(
        pl.col("level") + 50 * (times % 2), probe=np.where(times % 2, "a", "b")
    )
    with pytest.raises(InputError, match="`channel=`"):
        uneven.read(alternating)
    assert "probe" in uneven.read(table.with_columns(probe=alternating["probe"])).categorical


@pytest.mark.parametrize("keys", [["channel"], ["patient"], ["patient", "channel"]])
def test_partition_directories_are_columns(tmp_path, keys):
    table = uneven.synthetic_ward(4).drop("outcome")
    table.to_pandas().to_parquet(tmp_path, partition_cols=keys)
    expected = uneven.read(table)
    assert_same_series(uneven.read(tmp_path), expected)
    pattern = tmp_path / "**" / "*.parquet"
    assert_same_series(*uneven.read_batches(pattern, like=expected, cells=100), expected)


def test_directory_per_channel_requires_channel_option(tmp_path):
    table = uneven.synthetic_ward(4).drop("outcome")
    for (name,), rows in table.partition_by("channel", as_dict=True, include_key=False).items():
        rows.write_parquet(tmp_path / name / "0.parquet", mkdir=True)
    with pytest.raises(InputError, match="`channel=` to 'folder'"):
        uneven.read(tmp_path)
    assert_same_series(uneven.read(tmp_path, channel="folder"), uneven.read(table))


def test_same_id_across_files_requires_id_option():
    with pytest.raises(InputError, match="`id=` to 'file'"):
        uneven.read(CASES_DIRECTORY / "device_as_id")
    assert len(uneven.read(CASES_DIRECTORY / "device_as_id", id="file")) == 2
    assert len(uneven.read(CASES_DIRECTORY / "device_as_id", id="Device")) == 1


def test_sentinel_raises_unless_missing_is_set():
    with pytest.raises(InputError, match=r"-200 in 'co', 'temp'.*`missing=`"):
        uneven.read(CASES_DIRECTORY / "sentinel.csv")
    assert len(uneven.read(CASES_DIRECTORY / "sentinel.csv", missing=-200).values) == 19
    assert len(uneven.read(CASES_DIRECTORY / "sentinel.csv", missing=[]).values) == 24


@pytest.mark.parametrize(
    ("codes", "should_raise"), [([9999], True), ([-1, -1], True), ([0, 0], False), ([-3.2], False)]
)
@pytest.mark.parametrize("keywords", [{"id": ""}, {"format": "rows"}])
def test_only_conventional_codes_are_sentinels(codes, should_raise, keywords):
    table = pl.DataFrame({"hr": [*np.arange(60.0, 90), *codes]}).with_row_index("time")
    with pytest.raises(InputError, match="missing=") if should_raise else nullcontext():
        assert len(uneven.read(table, **keywords).values) >= len(table)


def test_non_breaking_space_is_normalized(tmp_path):
    long_table = pl.DataFrame(
        {"id": 1, "time": [0, 1], "channel": ["heart rate", "heart\xa0rate"], "value": [1, 2]}
    )
    assert uneven.read(long_table).channels == ("heart rate",)
    for index, name in enumerate(long_table["channel"]):
        (tmp_path / f"{index}.csv").write_text(f"time,{name}\n0,1.5\n1,{index}.25\n", "utf-8")
    assert uneven.read(tmp_path).channels == ("heart rate",)


def test_names_that_differ_in_digits_do_not_match():
    table = pl.DataFrame({"id": 1, "time": [0, 1], "channel": ["25.01", "hr"], "value": [1, 2]})
    with pytest.raises(InputError, match=r"no channel '250\.1'"):
        uneven.read(table, exclude="250.1")


def test_labels_that_differ_in_case_are_one_class():
    table = pl.DataFrame(
        {"id": [1, 2, 3], "time": 0, "x": [1, 2, 3], "y": ["died", "Died", "died"]}
    )
    assert {*uneven.read(table, channels="x", label="y").labels} == {"died"}
    assert len({*uneven.read(table, channels="x", label="y", label_type="class").labels}) == 2


def test_formula_without_a_saved_result_is_missing(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet()
        for row, cells in enumerate([["id", "time", "x"], [1, 0, 0], [1, 1, "=C2+2"], [1, 2]], 1):
            sheet.write_row(row, 1, cells)
        sheet.write_formula(4, 3, "=2+3", None, 5)
    with pytest.warns(uneven.Notice, match="1 formulas have no saved result.*'D4'"):
        assert uneven.read(tmp_path / "book.xlsx").values.tolist() == [0, 5]


@pytest.mark.parametrize(
    ("header", "label_fields", "expected"),
    [
        ("@classLabel true NA EU", ["NA", "EU"], ["NA", "EU"]),
        ("@classLabel true walk fast run", ["walk fast", "run"], ["walk fast", "run"]),
        ("@targetlabel false", ["", ""], None),
        ("@dimension 2\n@classLabel false", ["", ""], None),
    ],
)
def test_ts_header_variants_are_parsed(tmp_path, header, label_fields, expected):
    cases = "".join(f"1,2,3:4,5,6:{label_field}\n" for label_field in label_fields)
    (tmp_path / "set.ts").write_text(f"@timestamps false\n{header}\n@data\n{cases}")
    data = uneven.read(tmp_path / "set.ts")
    assert data.to_array().shape == (2, 3, 2)
    assert (None if data.labels is None else data.labels.tolist()) == expected


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_list_of_frames_keeps_names_and_times(library):
    timestamps = pd.to_datetime(["2024-01-01 00:00", "2024-01-01 01:00", "2024-01-02 16:00"])
    frames = [
        pd.DataFrame({"hr": [60.0 + i, 70, 80], "temp": [36.5, 37, 38 + i]}, timestamps)
        for i in range(4)
    ]
    swapped = [frame[["temp", "hr"]] for frame in frames]
    if library == "polars":
        frames, swapped = (
            [pl.from_pandas(frame.reset_index()) for frame in frame_list]
            for frame_list in (frames, swapped)
        )
    data = uneven.SeriesSet.from_arrays(frames)
    assert (data.channels, data[3].times.tolist()) == (("hr", "temp"), [0, 1, 40])
    model = uneven.NeighborsClassifier(n_neighbors=1).fit(frames, [0, 0, 1, 1])
    assert model.predict([*swapped[:2], *frames[2:]]).tolist() == [0, 0, 1, 1]


def test_label_case_may_vary_within_a_series():
    table = pl.DataFrame({"id": 1, "time": [0, 1], "x": [1.5, 2.5], "y": ["died", "DIED"]})
    assert uneven.read(table, label="y").labels.tolist() == ["died"]


@pytest.mark.parametrize(
    ("values", "keywords"),
    [
        ([*range(60, 90), -999, -998], {}),
        ([*range(60, 90), 997, 998, 999], {}),
        ([*range(60, 90), -999, 9999], {"missing": -999}),
        ([0, 1, 2, 3, -999], {}),
        ([*range(60, 90)] * 4 + [800] + [999] * 12, {}),
    ],
)
def test_sentinel_is_detected_among_other_outliers(values, keywords):
    table = pl.DataFrame({"id": 1, "time": range(len(values)), "x": values})
    with pytest.raises(InputError, match="missing="):
        uneven.read(table, channels="x", **keywords)
    assert uneven.read(table, channels="x", missing=[-5, ""]).values.tolist() == values


def test_sentinel_in_static_column_raises_input_error():
    table = pl.DataFrame({"id": range(6), "time": 0, "x": 1, "age": [50, 61, 72, 33, 44, -999]})
    with pytest.raises(InputError, match="-999 in 'age'"):
        uneven.read(table, channels="x", static="age")
