"""Times that are stored in several columns."""

from dataclasses import replace
from datetime import date, datetime, time
from pathlib import Path

import polars as pl
import pytest

import uneven
from uneven import InputError
from uneven.io.options import ReadOptions
from uneven.io.parsing.times.resolution import resolve_time_column
from uneven.io.parsing.times.timestamps import read_times

CASES_DIRECTORY = Path(__file__).parent.parent / "cases"
START = datetime(2024, 2, 29, 22)
CALENDAR = {"year": [2024, 2024], "month": [2, 3], "day": [29, 1], "hour": [22, 1]}
# Each is START, and 3 hours later.
PARTS = [
    CALENDAR,
    dict(reversed(CALENDAR.items())),
    dict(zip("abcd", CALENDAR.values(), strict=True)),
    CALENDAR | {"month": ["February", "MAR"], "minute": [0, 0], "second": [0.0, 0.0]},
    {"year": [2024] * 2, "month": [2, 3], "day": [29, 1], "clock": ["10:00 PM", "1:00 AM"]},
    {"year": [2024] * 2, "doy": [60, 61], "hour": [22, 1]},
    {"year": [2024] * 2, "day": [60, 61], "hhmm": [2200, 100]},
    {"a": ["2024-02-29", "2024-03-01"], "b": ["22:00", "01:00"]},
    {"a": ["22:00", "01:00"], "b": ["29/02/2024", "01/03/2024"]},
    {"a": [time(22), time(1)], "b": [date(2024, 2, 29), date(2024, 3, 1)]},
    {"Time": ["22.00.00", "01.00.00"], "Date": ["29.02.24", "01.03.24"]},
    {"a": ["29.02.2024", "01.03.2024"], "b": ["22.00.00", "01.00.00"]},
    {"a": [20240229, 20240301], "b": [2200, 100]},
    {"day": ["2024-02-29", "2024-03-01"], "hour": [22, 1], "minute": [0, 0]},
]


def make_table(columns):
    return pl.DataFrame({"id": 1, **columns, "x": [1.5, 7.5]})


def test_case_files_give_elapsed_hours():
    data = uneven.read(CASES_DIRECTORY / "dotted_time.csv", missing=-200)
    assert data.times.tolist() == [0, 24, 25]
    for keywords in ({}, {"time": "hour"}, {"time": "day"}):
        with pytest.warns(uneven.Notice, match="Combined the columns 'year', 'month', 'day', 'h"):
            data = uneven.read(CASES_DIRECTORY / "time_in_parts.csv", id="station", **keywords)
        assert (data.times.tolist(), data.channels) == ([0, 1, 24, 25], ("pm",))


@pytest.mark.parametrize("parts", PARTS)
def test_listed_parts_give_timestamps(tmp_path, parts):
    make_table(parts).write_csv(path := tmp_path / "table.csv")
    for source in (make_table(parts), path):
        fitted = uneven.read(source, time=list(parts))
        for data in (fitted, uneven.read(source, like=fitted)):
            assert (data.origins[0], data.times.tolist(), data.channels) == (START, [0, 3], ("x",))


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"day": [1, 40], "clock": ["22:00", "01:00"]}, [46, 961]),
        ({"visit": [-1, 2], "hour": [22.0, 1.5]}, [-2, 49.5]),
        ({"hour": [1, 2], "minute": [30, 15]}, [1.5, 2.25]),
        ({"year": [2020, 2020], "month": [1, 3]}, [0, 1440]),
        (CALENDAR | {"day": [29, 29], "month": [2, 2], "hour": [22, 24]}, [0, 2]),
        ({"date": ["2024-02-29"] * 2, "hour": [22, 24]}, [0, 2]),
    ],
)
def test_listed_parts_give_elapsed_hours(parts, expected):
    assert uneven.read(make_table(parts), time=list(parts)).times.tolist() == expected


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (CALENDAR, ReadOptions()),
        (PARTS[2], ReadOptions(time_parts=tuple("abcd"))),
        ({"date": ["2024-02-29", "2024-03-01"], "hour": [22, 1]}, ReadOptions()),
    ],
)
def test_resolved_options_reproduce_the_result(columns, options):
    expected, resolved = resolve_time_column(make_table(columns), options)
    assert (resolved.time_parts, {*expected.columns}) == (
        tuple(columns),
        {"id", "x", resolved.time},
    )
    inherited = replace(resolved, inherited=frozenset(["time", "time_parts", "date_column"]))
    assert resolve_time_column(make_table(columns), resolved)[0].equals(expected)
    assert resolve_time_column(make_table(columns), inherited)[0].equals(expected)


def test_like_accepts_one_timestamp_column_in_place_of_parts():
    fitted = uneven.read(make_table(CALENDAR), time=list(CALENDAR))
    table = make_table({"timestamp": ["2024-01-01 10:00", "2024-01-01 12:00"]})
    assert uneven.read(table, like=fitted).times.tolist() == [0, 2]


@pytest.mark.parametrize("parts", [CALENDAR, PARTS[7]])
def test_empty_part_gives_null_time(parts):
    for name in parts:
        table = make_table(parts | {name: [parts[name][0], None]})
        cells, options = resolve_time_column(table, ReadOptions(time_parts=tuple(parts)))
        assert read_times(cells[options.time], options)[0].is_null().to_list() == [False, True]


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (CALENDAR | {"year": [2023] * 2}, "year=2023, month=2, day=29, hour=22 .* no such day"),
        (CALENDAR | {"month": ["Feb", "Mrz"]}, "month=Mrz, .* from 1 to 12"),
        (CALENDAR | {"hour": [22, 25]}, "hour=25 .* from 0 to 24"),
        (CALENDAR | {"year": [24, 24]}, "year=24, .* from 1000 to 9999"),
        ({"year": [2023] * 2, "doy": [1, 366]}, "doy=366 .* no such day"),
        ({"day": [1.0, 2.5], "hour": [1, 2]}, "day=2.5, hour=2 .* must be an integer"),
        ({"date": ["2024-01-01"] * 2, "time": [10.3, 11.45]}, "'2024-01-01 10.3' in row 0"),
        ({"month": [1, 2], "hour": [1, 2]}, "`time=` lists 'month', 'hour'"),
        ({"day": [1, 2], "time": ["10:00", "noon"]}, "'noon' beside the day numbers"),
    ],
)
def test_invalid_parts_raise_input_error(parts, message):
    with pytest.raises(InputError, match=message):
        uneven.read(make_table(parts), time=list(parts))


@pytest.mark.parametrize(
    ("columns", "keywords", "expected"),
    [
        (CALENDAR | {"hour": [22, 49]}, {"time": "hour"}, [22, 49]),
        (
            CALENDAR | {"hour": [1, 5]},
            {"time": "hour", "exclude": ["year", "month", "day"]},
            [1, 5],
        ),
        (CALENDAR | {"t": [0, 7]}, {"time": "t"}, [0, 7]),
        (CALENDAR | {"min": [5, 9], "max": [20, 31]}, {}, [0, 3]),
        (
            {"year": [2024] * 2, "month": [2, 3], "day": [29, 1], "time": ["22:00", "1:00"]},
            {},
            [0, 3],
        ),
        ({"date": ["2024-01-01"] * 2, "time": ["13.02.24", "14.02.24"]}, {"time": "time"}, [0, 24]),
        ({"Time, s": [0, 5]}, {"time": ["Time", "s"]}, [0, 5]),
    ],
)
def test_only_calendar_columns_are_combined(columns, keywords, expected):
    assert uneven.read(make_table(columns), **keywords).times.tolist() == expected


def test_model_fitted_on_one_calendar_column_keeps_it():
    fitted = uneven.read(make_table({"day": [1, 5]}))
    assert uneven.read(make_table(CALENDAR), like=fitted).times.tolist() == [1, 29]
