"""Workbooks, directories of files, categorical channels and windowing."""

import gzip
import shutil
from datetime import datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from samples import assert_same_series

import uneven
from uneven import InputError, Notice

HEADER = ["id", "time", "hr", "trace"]
ROWS = [
    ["007", 0, 80, 1.25e-11],
    ["007", 1.5, "NA", 0.1],
    ["007", 30, 95, 1.234],
    ["12", 0, 60, "?"],
    ["12", 3, 64, 7],
]
CSV_CONTENT = "\n".join(",".join(map(str, row)) for row in [HEADER, *ROWS])


@pytest.fixture
def expected_series(tmp_path):
    (tmp_path / "clean.csv").write_text(CSV_CONTENT)
    return uneven.read(tmp_path / "clean.csv")


def write_workbook(path, sheets, time_format=None):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                for column, cell in enumerate(row):
                    is_time = isinstance(cell, datetime | timedelta | time)
                    sheet.write(
                        index,
                        column,
                        cell,
                        book.add_format({"num_format": time_format}) if is_time else None,
                    )
    return path


@pytest.mark.parametrize(
    ("convert_time", "time_format"),
    [
        (float, None),
        (lambda hours: datetime(2024, 2, 1) + timedelta(hours=hours), "dd/mm/yyyy hh:mm"),
        (lambda hours: timedelta(hours=hours), "[h]:mm"),
    ],
)
def test_workbook_matches_csv(expected_series, tmp_path, convert_time, time_format):
    rows = [[series_id, convert_time(hours), *rest] for series_id, hours, *rest in ROWS]
    sheets = {"Notes": [["Read me"]], "Vitals": [["Ward 7"], [], HEADER, *rows]}
    assert_same_series(
        uneven.read(write_workbook(tmp_path / "ward.xlsx", sheets, time_format)), expected_series
    )


def test_workbook_errors_report_sheet_and_row(expected_series, tmp_path):
    path = write_workbook(
        tmp_path / "ward.xlsx",
        {"Old": [[], HEADER, ROWS[0], ["007", 1, "low", 2], ROWS[2]], "New": [HEADER, *ROWS]},
    )
    with pytest.raises(InputError, match=r"'Old', 'New'.*`sheet=`"):
        uneven.read(path)
    with pytest.raises(InputError, match=r"'low' in row 4, column 'hr'"):
        uneven.read(path, sheet="old")
    assert_same_series(uneven.read(path, sheet="New"), expected_series)


@pytest.fixture
def directory(tmp_path):
    (ward := tmp_path / "ward/sick").mkdir(parents=True)
    (ward / "007.csv").write_text("time,hr,trace\n0,80,1.25e-11\n1.5,,0.1\n30,95,1.234\n")
    (ward := tmp_path / "ward/well").mkdir()
    (ward / "12.csv.gz").write_bytes(
        gzip.compress("Bed 4\nTrace;TIME;HR\n?;0;60\n7;3;64\n".encode("utf-16"))
    )
    (ward.parent / "README.txt").write_text("One file for each patient.")
    return ward.parent


def test_directory_glob_and_archive_yield_one_series_per_file(expected_series, directory, tmp_path):
    data = uneven.read(directory, label="folder")
    assert (data.ids.tolist(), data.labels.tolist()) == (["sick/007", "well/12"], ["sick", "well"])
    (flat_directory := tmp_path / "flat").mkdir()
    for file in directory.glob("*/*"):
        shutil.copy(file, flat_directory)
    for source in (
        flat_directory,
        flat_directory / "*.csv*",
        tmp_path / "fl*/**/*",
        shutil.make_archive(tmp_path / "a", "gztar", flat_directory),
    ):
        assert_same_series(uneven.read(source), expected_series)
    assert uneven.read(flat_directory / "007.csv", like=data).ids.tolist() == ["007"]
    (flat_directory / "labels.csv").write_text("file,died\n007.csv,1\n12.csv.gz,0\n")
    with pytest.warns(Notice, match="without a time column: 'labels.csv'"):
        assert uneven.read(
            flat_directory, label_table=flat_directory / "labels.csv"
        ).labels.tolist() == [1, 0]


def test_files_with_id_column_are_concatenated(expected_series, tmp_path):
    (tmp_path / "parts").mkdir()
    lines = CSV_CONTENT.splitlines()
    for name, data_lines in (("a", lines[1:3]), ("b", lines[3:])):
        (tmp_path / f"parts/{name}.csv").write_text("\n".join([lines[0], *data_lines]))
    assert_same_series(uneven.read(tmp_path / "parts"), expected_series)


def test_invalid_cell_error_reports_file_name(directory):
    (directory / "well/13.csv").write_text("time,hr,trace\n0,50,1\n1,high,2\n")
    with pytest.raises(InputError, match=r"'high' in row 3 of well/13\.csv"):
        uneven.read(directory)
    with pytest.raises(InputError, match="no such file"):
        uneven.read(directory / "*.tsv")


def test_type_or_encoding_change_after_first_block_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr("uneven.io.parsing.sources.BLOCK_BYTES", 2_000)
    prefix = "id,time,x\n" + "".join(f"7,{index},{index % 9}.5\n" for index in range(1500))
    for suffix, encoding, expected_last in [
        ("007,0,1\n", "utf-8", ("007", 1)),
        ("7,2000,NULL\n7,2001, 3 \n", "utf-8", (7, 3)),
        ("é,0,4\n", "cp1252", ("é", 4)),
    ]:
        (tmp_path / "long.csv").write_text(prefix + suffix, encoding)
        table = uneven.read(tmp_path / "long.csv").to_frame()
        assert (len(table), table.filter(id=expected_last[0])["value"][-1]) == (
            1501,
            expected_last[1],
        )


RHYTHM_TABLE = pl.DataFrame(
    {
        "id": [1, 1, 1, 2, 2],
        "time": [0, 1, 2, 0, 1],
        "hr": [80, 90, 95, 60, 64],
        "rhythm": ["Sinus", "AF", None, "sinus ", "None"],
    }
)


@pytest.mark.parametrize(
    "table", [RHYTHM_TABLE, RHYTHM_TABLE.cast(pl.String).unpivot(index=["id", "time"])]
)
def test_text_column_becomes_categorical_channel(table):
    data = uneven.read(table)
    assert data.categorical == {"rhythm": ("rhythm=af", "rhythm=none", "rhythm=sinus")}
    expected = [[80, 0, 0, 1], [90, 1, 0, 0], [95, *[np.nan] * 3]]
    np.testing.assert_array_equal(data[0].to_array()[0], expected)
    assert uneven.read(table, exclude="rhythm").channels == ("hr",)


def test_saved_model_retains_categories(tmp_path):
    data = uneven.read(RHYTHM_TABLE)
    uneven.Imputer().fit(data).save(tmp_path / "saved")
    model = uneven.load(tmp_path / "saved")
    with pytest.warns(Notice, match="not seen in training: 'paced'"):
        new_data = uneven.read(
            RHYTHM_TABLE[:3].with_columns(rhythm=pl.Series(["af", "paced", None])), like=model
        )
    assert new_data.channels == data.channels
    np.testing.assert_array_equal(new_data.to_array()[0, :2, 1:], [[1, 0, 0], [0, 0, 0]])
    probabilities = model.impute(new_data, channels=new_data.categorical["rhythm"]).to_frame()
    assert probabilities["lower"].min() >= 0
    assert probabilities["upper"].max() <= 1


def test_free_text_dates_and_constant_text_are_excluded():
    table = RHYTHM_TABLE.with_columns(
        note=pl.Series(list("abcde")),
        seen=pl.Series(["1/2/24", "3/2/24"] * 2 + [None]),
        fate=pl.format("f{}", "id"),
    )
    assert list(uneven.read(table).categorical) == ["rhythm"]
    assert list(uneven.read(table, channels=["hr", "note"]).categorical) == ["note"]


@pytest.mark.parametrize("seed", range(5))
def test_windows_match_reference_implementation(seed):
    rng = np.random.default_rng(seed)
    length, stride = rng.integers(1, 9, 2).tolist()
    table = pl.DataFrame(
        {
            "id": rng.integers(3, size=40),
            "time": rng.choice(200, 40, False) / 4 - 9,
            "x": rng.random(40),
        }
    )
    expected = []
    for (series_id,), series_rows in table.sort("id", "time").group_by("id", maintain_order=True):
        for window_index in range(int(series_rows["time"].min() // stride), 1000):
            window_rows = series_rows.filter(
                pl.col("time").is_between(
                    window_index * stride, window_index * stride + length, "left"
                )
            )
            expected += [
                (f"{series_id}/{window_index}", t - window_index * stride, "x", x)
                for _, t, x in window_rows.rows()
            ]
            if window_index * stride + length > series_rows["time"].max():
                break
    data = uneven.read(table, window=length, stride=stride)
    assert data.to_frame().rows() == expected
    assert data.groups.tolist() == [int(name[0]) for name in data.ids]


def test_windows_have_own_labels_and_origins():
    timestamps = pl.datetime_range(
        datetime(2024, 1, 1), datetime(2024, 1, 1, 0, 29), "1m", eager=True
    )
    table = pl.DataFrame(
        {
            "id": "a",
            "time": timestamps,
            "x": np.sin(range(30)),
            "doing": ["sit"] * 15 + ["run"] * 15,
        }
    )
    with pytest.warns(Notice, match="changes within 1 windows"):
        data = uneven.read(table, label="doing", window="10min")
    assert (data.labels.tolist(), data.lengths.tolist()) == (["sit", None, "run"], [10] * 3)
    assert data.origins.tolist() == timestamps[::10].to_list()
    outcomes = pl.DataFrame({"id": ["a"], "ill": [True]})
    assert uneven.read(table, window="10min", label_table=outcomes).labels.tolist() == [True] * 3
    assert_same_series(uneven.read(table.drop("doing"), like=data), data)


def test_decimal_mark_is_detected_per_file_and_cell(tmp_path):
    (directory := tmp_path / "ward").mkdir()
    (directory / "a.csv").write_text("time,ph\n0,7.412\n1,7.385\n")
    (directory / "b.csv").write_text("time;ph\n0;7,4\n1;7,125\n")
    write_workbook(directory / "c.xlsx", {"c": [["time", "ph"], [0, 7.412], [1, "7,5"]]})
    (directory / "d.csv").write_text("")
    (directory / ".backup").mkdir()
    shutil.copy(directory / "a.csv", directory / ".backup")
    assert uneven.read(directory).values.tolist() == [7.412, 7.385, 7.4, 7.125, 7.412, 7.5]
    fitted = uneven.read(directory / "b.csv")
    for name in ("a.csv", "c.xlsx"):
        assert uneven.read(directory / name, like=fitted).values[0] == 7.412


def test_id_column_is_used_when_fitted_data_had_none(directory):
    table = pl.DataFrame({"patient": [1, 1, 2, 2], "time": [0, 1] * 2, "hr": [60.5, 61, 90, 91]})
    table.write_csv(path := directory.parent / "new.csv")
    for fitted in (uneven.read(directory), uneven.read(table[:2].drop("patient"))):
        assert uneven.read(path, like=fitted).ids.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("id,datetime,x\n1,20200131,1\n1,20200201,2\n", [0, 24]),
        ("Exported,2020-01-01\n\nid,time,x\n1,0,1\n1,3,2\n", [0, 3]),
        ('id,time,"heart rate\n(bpm)"\n1,0,1\n1,3,2\n', [0, 3]),
    ],
)
def test_compact_dates_preamble_and_multiline_header_are_parsed(tmp_path, text, times):
    (tmp_path / "a.csv").write_text(text)
    assert uneven.read(tmp_path / "a.csv").times.tolist() == times


def test_mixed_naive_and_aware_times_raise_input_error():
    times = ["2024-01-01T10:00:00+01:00", "2024-01-01T10:30:00+01:00"]
    table = pl.DataFrame({"id": 1, "time": times, "x": [1, 2], "start": "2024-01-01 09:00"})
    with pytest.raises(InputError, match=r"'time' has the time zone .*the series have none"):
        uneven.read(table.with_columns(time=pl.lit(times[0])), time="start", origin="time")
    with pytest.raises(InputError, match="has no time zone"):
        uneven.read(table.with_columns(time=pl.Series([times[0], times[1][:-6]])))


def test_final_status_and_numbers_with_units_are_not_categorical():
    table = pl.DataFrame(
        {"id": np.arange(30) // 3, "time": np.arange(30) % 3, "x": np.sin(range(30))}
    )
    table = table.with_columns(
        status=pl.Series(["in", "in", "dead", "in", "in", "home"] * 5),
        heat=pl.format("3{} C", "time"),
        urine=pl.Series(["-", "+", "n/a", "++", "-"] * 6),
    )
    assert uneven.read(table).categorical == {"urine": ("urine=+", "urine=++", "urine=-")}


def test_window_inherits_label_but_not_future_static_values():
    table = pl.DataFrame(
        {"id": 1, "time": range(4), "x": [1, 3, 2, 5], "s": [None] * 3 + [7], "y": [1] + [None] * 3}
    )
    data = uneven.read(table, static="s", label="y", window=2)
    assert (data.static["s"].to_list(), data.labels.tolist()) == ([None, 7], [1, 1])
    epoch_table = pl.DataFrame(
        {"id": 1, "time": 1.7e9 + np.arange(100) / 100, "x": np.sin(range(100))}
    )
    assert uneven.read(epoch_table, window=0.1).lengths.tolist() == [10] * 10
