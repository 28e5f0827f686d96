"""Separate date and time columns, compact timestamps, epochs, durations and time zones."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import uneven

CASES_DIRECTORY = Path(__file__).parent / "cases"


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, **keywords):
        (path := tmp_path / "table.csv").write_text(text)
        return uneven.read(path, **keywords)

    return write_and_read


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("date_beside_time_of_day", [0, 3, 83.5]),
        ("date_join_undone_na", [0, 3, 83.5]),
        ("date_join_undone_2400", [0, 2, 3]),
        ("date_join_undone_hhmm", [0, 3]),
        ("packed_times", [0, 0.5, 1]),
    ],
)
def test_case_file_gives_elapsed_hours(name, expected):
    assert uneven.read(CASES_DIRECTORY / f"{name}.csv")[0].times.tolist() == expected


@pytest.mark.parametrize(
    ("header", "first_time", "second_time", "keywords"),
    [
        ("date,hour", "2024-01-01,22", "2024-01-02,1", {"time": "hour"}),
        ("day,time", "1,22:00", "2,01:00", {"time": "time", "origin": "first"}),
        (
            "Sample Date,Sample Time",
            "20240101,10:00 PM",
            "20240102,1:00 AM",
            {"time": "sample_time"},
        ),
        (
            "birth_date,visit_date,time",
            "1950-01-01,2024-01-01 00:00:00,22:00",
            "1950-01-01,2024-01-02 00:00:00,01:00",
            {},
        ),
        ("date,time", "2024-01-01 00:00:00+01:00,22:00", "2024-01-02 00:00:00+01:00,01:00", {}),
        ("time", "20231231T2200", "20240101T0100", {}),
        ("time", "20231231220000", "20240101010000", {}),
    ],
)
def test_date_and_time_formats_give_elapsed_hours(
    read_text, header, first_time, second_time, keywords
):
    data = read_text(f"id,{header},x\n1,{first_time},1.5\n1,{second_time},7.5\n", **keywords)
    assert data.to_frame().drop("id").rows() == [(0, "x", 1.5), (3, "x", 7.5)]


def test_ambiguous_date_column_raises_input_error(read_text):
    text = "id,order_date,sample_date,time,x\n1,2024-01-01,2024-01-02,22:00,1.5\n"
    text += "1,2024-01-02,2024-01-04,01:00,2.5\n"
    with pytest.raises(uneven.InputError, match="exclude="):
        read_text(text)
    assert read_text(text, exclude="order_date").times.tolist() == [0, 27]


def test_nanosecond_epochs_keep_precision(read_text):
    epochs = 1_704_067_200_000_000_000 + 100 * np.arange(3)
    table = pd.DataFrame({"id": 1, "time": epochs, "x": [1.5, 7.5, 2.5]})
    dated = table.assign(time=pd.to_datetime(epochs))
    for frame in (table, dated):
        for data in (
            uneven.read(frame, time_unit="ns"),
            read_text(frame.to_csv(index=False), time_unit="ns"),
        ):
            np.testing.assert_allclose(data.times, [0, 100, 200])


def test_negative_durations_are_parsed(read_text, tmp_path):
    durations = [timedelta(hours=hours) for hours in (-2, -0.5, 24)]
    table = pd.DataFrame({"id": 1, "time": durations, "x": [1.5, 7.5, 2.5]})
    assert read_text(table.to_csv(index=False)).times.tolist() == [-2, -0.5, 24]
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet, duration_format = book.add_worksheet(), book.add_format({"num_format": "[h]:mm"})
        sheet.write_row(0, 0, table.columns)
        for row, duration in enumerate(durations, 1):
            sheet.write_row(row, 0, [1, None, row * row + 0.5])
            sheet.write_number(row, 1, duration / timedelta(days=1), duration_format)
    assert uneven.read(tmp_path / "book.xlsx").times.tolist() == [-2, -0.5, 24]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Asia/Kolkata", "America/Lima"])
@pytest.mark.parametrize("is_file", [False, True])
def test_naive_origin_and_output_use_time_zone_of_data(read_text, zone, is_file):
    timestamps = pd.date_range("2024-03-30 10:00", periods=4, freq="12h", tz=zone)
    table = pd.DataFrame(
        {"id": 1, "time": timestamps, "x": [1.5, 7.5, 2.5, 3.5], "start": "2024-03-30 09:00"}
    )
    for origin in ("2024-03-30 09:00", "start"):
        data = (
            read_text(table.to_csv(index=False), origin=origin)
            if is_file
            else uneven.read(table, origin=origin)
        )
        assert data.times.tolist() == [1, 13, 25, 37]
    imputer = uneven.Imputer().fit(data)
    output_timestamps = imputer.impute(data).to_frame()["timestamp"]
    assert [timestamp.isoformat() for timestamp in output_timestamps] == [
        timestamp.isoformat() for timestamp in timestamps
    ]
    queried = imputer.impute(data, at=pl.DataFrame({"id": [1], "time": ["2024-03-30 11:00"]}))
    assert queried.times.tolist() == [[2]]


def test_aware_date_joined_with_time_keeps_local_day():
    dates = pd.to_datetime(["2024-01-02", "2024-01-03"]).tz_localize("Asia/Tokyo")
    data = uneven.read(
        pd.DataFrame({"id": 1, "date": dates, "time": ["10:00", "01:00"], "x": [1.5, 7.5]})
    )
    assert data.origins.tolist() == [datetime(2024, 1, 2, 1)]  # in UTC
    assert data.times.tolist() == [0, 15]


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        ("hour,sedated", ["0,0", "1,1", "2,0"], [0, 1, 2]),
        ("hour,etomidate_mg", ["0,0", "1,20", "2,0"], [0, 1, 2]),
        ("time,dose_date", ["0,2024-01-01", "12,2024-01-01", "48,2024-01-03"], [0, 12, 48]),
        ("time,visit_date", ["0,2024-01-01", "120,2024-05-01", "240,2024-09-01"], [0, 120, 240]),
        ("date,time", ["20240131,233000", "20240201,3000", "20240201,10000"], [0, 1, 1.5]),
        ("date,time", ["45322,23:30", "45323,00:30", "45323,01:00"], [0, 1, 1.5]),
        (
            "collected,time",
            ["2024-01-31,23:30", "2024-02-01,00:30", "2024-02-01,01:00"],
            [0, 1, 1.5],
        ),
    ],
)
def test_only_dates_and_times_of_day_are_joined(read_text, header, rows, expected):
    lines = [f"1,{row},{index}.5" for index, row in enumerate(rows)]
    data = read_text("\n".join([f"id,{header},x", *lines]))
    assert data.times.tolist() == expected
    assert data.to_frame().filter(channel="x")["value"].to_list() == [0.5, 1.5, 2.5]


def test_ambiguous_numeric_date_requires_time_format(read_text):
    text = "id,date,time,x\n1,240131,23:30,1.5\n1,240201,01:00,2.5\n"
    with pytest.raises(uneven.InputError, match="time_format="):
        read_text(text)
    assert read_text(text, time_format="%y%m%d %H:%M").times.tolist() == [0, 1.5]


def test_datetime_index_takes_precedence_over_column_names():
    index = pd.date_range("2024-01-01 23:00", periods=2, freq="h")
    frame = pd.DataFrame({"T": [15.5, 15.5], "hour": [23, 0]}, index)
    data = uneven.SeriesSet.from_arrays([frame])
    assert (data.channels, data.times.tolist()) == (("T", "hour"), [0, 1])
