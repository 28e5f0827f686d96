"""Duration formats, serial dates, `time_map=`, partial dates, and months and years."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import uneven
from uneven import InputError
from uneven.data.time_units import parse_duration

CASES_DIRECTORY = Path(__file__).parent.parent / "cases"


def read_times(times, other_columns=None, **keywords):
    columns = {"id": 1, "time": times, "x": [1.5, 7.5, 2.5][: len(times)], **(other_columns or {})}
    return uneven.read(pl.DataFrame(columns), **keywords)


def test_minutes_and_seconds_case_file():
    data = uneven.read(CASES_DIRECTORY / "minutes_seconds.csv", time_format="%M:%S", time_unit="s")
    assert (data.times.tolist(), data.origins) == ([30, 60, 3570], None)


@pytest.mark.parametrize(
    ("time_format", "times", "expected"),
    [
        ("%M:%S", ["-0:05", "125:07"], [-5, 7507]),
        ("%M:%S.%f", ["00:01.25", "00:02"], [1.25, 2]),
        ("%M:%S%.f", ["00:01.25", "00:02"], [1.25, 2]),
        ("%H:%M", ["10:00", "47:30"], [36_000, 171_000]),
        ("%H.%M.%S", ["01.02.03", "25.00.00"], [3723, 90_000]),
        ("%H.%M", [1.0, 1.3], [3600, 5400]),
        ("%H%M", [30, 1130], [1800, 41_400]),
        ("%Hh %Mmin", ["1h 5min", "2h 00min"], [3900, 7200]),
        ("%I:%M %p", ["12:30 AM", "01:00 PM"], [1800, 46_800]),
    ],
)
def test_format_without_date_gives_durations(time_format, times, expected):
    assert read_times(times, time_format=time_format, time_unit="s").times.tolist() == expected


def test_invalid_duration_raises_input_error():
    with pytest.raises(InputError, match="'01:75' in row 1"):
        read_times(["00:30", "01:75"], time_format="%M:%S")
    with pytest.raises(InputError, match="`time_format=` '%M:%M' is invalid"):
        read_times(["00:30", "01:15"], time_format="%M:%M")


@pytest.mark.parametrize(
    ("time_format", "dates", "times"),
    [
        ("%H:%M", ["2024-01-01", "2024-01-02"], ["12:00", "06:00"]),
        ("%Hh%M", ["2024-01-01", "2024-01-02"], ["12h00", "06h00"]),
        ("%d/%m/%Y %H.%M.%S", ["01/01/2024", "02/01/2024"], ["12.00.00", "06.00.00"]),
        ("excel", [45292, 45293], ["12:00", "06:00"]),
        ("excel", [45292, 45293], [0.5, 0.25]),
    ],
)
def test_time_format_applies_beside_date_column(time_format, dates, times):
    data = read_times(times, {"date": dates}, time_format=time_format)
    assert (data.origins[0], data.times.tolist()) == (datetime(2024, 1, 1, 12), [0, 18])


@pytest.mark.parametrize("time_format", ["excel", "serial"])
def test_serial_dates_match_pandas(tmp_path, time_format):
    serials = [45292.5, 45292.5416666667, 45400.123456]
    expected = pd.to_datetime(serials, unit="D", origin="1899-12-30").round("ms")
    rows = [f"1;{serial};{index}.5".replace(".", ",") for index, serial in enumerate(serials)]
    (path := tmp_path / "a.csv").write_text("\n".join(["id;time;x", *rows]))
    for data in (
        read_times(serials, time_format=time_format),
        uneven.read(path, time_format=time_format),
    ):
        assert (data.origins[0], data.times[1]) == (expected[0], 1)
        np.testing.assert_allclose(data.times, (expected - expected[0]) / pd.Timedelta("1h"), 1e-12)


def test_serial_dates_are_proposed_and_validated():
    with pytest.warns(uneven.Notice, match="`time_format=` to 'excel'"):
        read_times([45292.5, 45293])
    with pytest.raises(InputError, match="'20240101' in row 1"):
        read_times([45292, 20240101], time_format="excel")


def test_named_visits_case_file():
    time_map = {" Baseline": 0, "month_3": "3", "MONTH_12": 12}
    data = uneven.read(CASES_DIRECTORY / "named_visits.csv", time="visit", time_map=time_map)
    assert (data.times.tolist(), data.time_unit) == ([0, 3, 12, 0, 12], None)


@pytest.mark.parametrize("codes", [[1, 2, 3], [1.0, 2.0, 3.0], ["01", "2", "3.0"]])
def test_numeric_visit_codes_and_duration_strings(codes):
    time_map = {1: 0, "2": "3mo", 3.0: "1y"}
    data = read_times(codes, time_map=time_map)
    assert (data.times.tolist(), data.time_unit) == ([0, 3, 12], "mo")
    assert read_times(codes, time_map=time_map, time_unit="d").times[-1] == 365.25


def test_time_map_does_not_apply_to_numeric_origin_column():
    keywords = {"time": "time", "time_map": {"a": 1, "b": 5}, "origin": "onset"}
    assert read_times(["a", "b"], {"onset": 2}, **keywords).times.tolist() == [-1, 3]


@pytest.mark.parametrize(
    ("time_map", "message"),
    [
        ({"a": 0}, "no time for 'b', 'c' in column 'time'"),
        ({"a": 0, "A": 1}, "two times for 'A'"),
        ({"a": "soon"}, "`time_map=` must be a number or a duration"),
        ({"a": "3 moons"}, "`time_map=`: 'moons' is not a time unit"),
    ],
)
def test_invalid_time_map_raises_input_error(time_map, message):
    with pytest.raises(InputError, match=message):
        read_times(["a", "b", "c"], time_map=time_map)


@pytest.mark.parametrize(
    ("duration", "days"),
    [("1y", 365.25), ("2 years", 730.5), ("1yr", 365.25), ("12 months", 365.25), ("1440m", 1)],
)
def test_months_and_years_have_fixed_lengths(duration, days):
    assert parse_duration("d", duration, "window") == days


def test_only_bounds_accept_infinity():
    assert parse_duration(None, "inf", "horizon") == np.inf
    assert parse_duration("h", -np.inf, "start") == -np.inf
    for duration in ("inf", "-."):
        with pytest.raises(InputError, match="`window=` must be a number"):
            parse_duration("h", duration, "window")


@pytest.mark.parametrize(
    "partial_date", ["2012-11", "2012", "2012---23", "--11-23", "2012-11--T10:30", "2012-11T10:30"]
)
def test_partial_date_raises_input_error(partial_date):
    with pytest.raises(InputError, match=f"'{partial_date}' in row 2"):
        read_times(["2012-11-23", "2012-11-24", partial_date])


@pytest.mark.parametrize("step", [1, -1])
def test_dates_and_timestamps_can_be_mixed(tmp_path, step):
    rows = ["1,2012-11-23,1.5", "1,2012-11-23T10:30,7.5", "1,2012-11-23T11,2.5"][::step]
    (path := tmp_path / "a.csv").write_text("\n".join(["id,time,x", *rows]))
    assert uneven.read(path).times.tolist() == [0, 10.5, 11]
