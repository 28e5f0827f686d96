"""JSON, JSON lines, lists of dicts, dicts of columns and pandas periods."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import assert_same_series

import uneven
from uneven import InputError

CASES_DIRECTORY = Path(__file__).parent.parent / "cases"
FRAME = pd.DataFrame(
    {"id": [1, 1, 2, 2], "time": [0, 1.5, 0, 4], "hr": [61.5, 62, None, 70], "bp": [9, 7, 8, 3]}
)
RECORDS = FRAME.to_dict("records")
JSON_TEXTS = {
    "array": FRAME.to_json(orient="records"),
    "indented array": FRAME.to_json(orient="records", indent=2),
    "lines": FRAME.to_json(orient="records", lines=True),
    "lines with NaN and blank lines": "\n\n".join(map(json.dumps, RECORDS)),
    "pandas columns": FRAME.to_json(),
    "column lists": json.dumps(FRAME.to_dict("list")),
}


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, name="table.json", encoding="utf-8", **keywords):
        (path := tmp_path / name).write_bytes(text.encode(encoding))
        return uneven.read(path, **keywords)

    return write_and_read


def test_json_lines_case_file():
    data = uneven.read(CASES_DIRECTORY / "records.jsonl")
    assert data.to_frame().rows() == [(1, 0, "hr", 61), (1, 1, "hr", 62), (2, 0, "hr", 70)]


@pytest.mark.parametrize("layout", JSON_TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_matches_data_frame(read_text, layout, encoding):
    text = JSON_TEXTS[layout].replace("\n", "\r\n")
    assert_same_series(read_text(text, "no_extension", encoding), uneven.read(FRAME))


@pytest.mark.parametrize("large_id", [2**63 - 1, 2**63 + 1])
def test_late_nested_and_mixed_keys_and_large_ids(read_text, large_id):
    records = [{"id": large_id, "time": index, "hr": index % 7} for index in range(300)]
    records += [
        {"id": 1, "time": 0, "hr": "NA", "lab": {"na": 140}},
        {"id": 1, "time": 1, "hr": "5.5", "lab": {"na": 131}},
    ]
    for data in (read_text(json.dumps(records)), uneven.read(records)):
        assert list(map(str, data.ids)) == ["1", str(large_id)]
        assert data[0].to_frame().drop("id").rows() == [
            (0, "lab.na", 140),
            (1, "hr", 5.5),
            (1, "lab.na", 131),
        ]


@pytest.mark.parametrize(
    "text",
    ["[]", "{}", "[{}]", "[1, 2]", "[[1], [2]]", '{"a": [1], "b": 2}', '{"a": [1], "b": []}'],
)
def test_json_that_is_not_a_table_raises_input_error(read_text, text):
    with pytest.raises(InputError, match=r"expected .*(record|columns of one length)|no records"):
        read_text(text)


def test_comment_before_json_lines_raises_input_error(read_text):
    with pytest.raises(InputError, match=r"invalid JSON .* line 1"):
        read_text("# export\n" + JSON_TEXTS["lines"])


def test_deeply_nested_json_raises_input_error(read_text):
    with pytest.raises(InputError, match="invalid JSON"):
        read_text('{"a":' * 200_000)


@pytest.mark.parametrize("layout", ["array", "lines", "pandas columns"])
def test_truncated_json_raises_input_error(read_text, layout):
    text = JSON_TEXTS[layout].rstrip()
    for length in range(len(text)):
        if layout != "lines" or not text[:length].rstrip().endswith("}"):
            with pytest.raises(InputError, match=r"\A[^\n]+\Z"):
                read_text(text[:length])


@pytest.mark.parametrize("title", ["[Export 2024]", "[1] Ward", "[2024]", "{ward}", '{"v": 2}'])
def test_csv_with_bracketed_title_is_read_as_csv(read_text, title):
    data = read_text(f"{title}\n{FRAME.to_csv(index=False)}", "table.csv")
    assert_same_series(data, uneven.read(FRAME))


@pytest.mark.parametrize(
    "source",
    [
        RECORDS,
        FRAME.to_dict(),
        FRAME.to_dict("list"),
        FRAME.to_dict("series"),
        {name: FRAME[name].to_numpy() for name in FRAME},
        [
            {name: pd.NA if value != value else value for name, value in row.items()}
            for row in RECORDS
        ],
        [row | {"id": np.int32(row["id"]), "hr": np.float32(row["hr"])} for row in RECORDS],
    ],
)
def test_records_and_columns_match_data_frame(source):
    assert_same_series(uneven.read(source), uneven.read(FRAME))


@pytest.mark.parametrize(
    "times",
    [
        [datetime(2024, 1, 1), datetime(2024, 1, 1, 3)],
        [date(2024, 1, 1), datetime(2024, 1, 1, 3)],
        [pd.Timestamp("2024-01-01"), "2024-01-01T03:00"],
        [np.datetime64("2024-01-01", "ns"), np.datetime64("2024-01-01T03", "ns")],
        [
            datetime(2024, 1, 1, tzinfo=UTC),
            datetime(2024, 1, 1, 5, tzinfo=timezone(timedelta(hours=2))),
        ],
        [timedelta(0), pd.Timedelta("3h")],
    ],
)
def test_record_times_give_elapsed_hours(times):
    records = [{"id": 1, "time": time, "x": index + 0.5} for index, time in enumerate(times)]
    assert uneven.read(records).times.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([{"id": 1}, 5], "row 1 is 5"),
        ({"id": [1], "time": [1, 2]}, "columns of one length"),
        ({"id": [1], "x": np.ones((1, 2))}, "one dimension"),
        ([{"id": 1, "time": time, "x": 1.5} for time in (datetime(2024, 1, 1), 5)], "not a time"),
    ],
)
def test_invalid_records_raise_input_error(source, message):
    with pytest.raises(InputError, match=message):
        uneven.read(source)


def test_periods_become_their_start_times():
    periods = pd.period_range("2020-01", periods=3, freq="M")
    columns = {"id": 1, "x": [1.5, 7.5, 3.5]}
    frame = pd.DataFrame(columns | {"time": periods})
    for source in (frame, pd.DataFrame(columns, periods), frame.to_dict("records")):
        assert uneven.read(source).times.tolist() == [0, 744, 1440]
