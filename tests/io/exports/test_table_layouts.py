from pathlib import Path

import numpy as np
import polars as pl
import pytest

import uneven
from uneven import InputError, Notice

CASES = Path(__file__).parent.parent / "cases"
GLUCOSE = pl.DataFrame(
    {
        "id": 1,
        "time": range(4),
        "test": "glucose",
        "value": [90, 5, 108, 7],
        "unit": ["mg/dL", "mmol/L", "mg/dL", "mmol/L"],
    }
)


def get_values(data):
    return dict(data.to_frame().group_by("channel", maintain_order=True).agg("value").rows())


def test_rows_without_a_time_are_dropped_and_counted():
    with pytest.warns(Notice, match="2 without a time"):
        data = uneven.read(
            CASES / "untimed_settings_rows.csv",
            id="",
            time="When",
            channels="Glucose",
            missing="Low",
        )
    assert (len(data), data.values.tolist()) == (1, [101, 96])
    assert uneven.inspect(data)["tables"][0]["not numeric"] == 1


def test_limits_are_kept_and_pairs_are_two_channels():
    with pytest.warns(Notice, match="3 values .* read as their limit"):
        data = uneven.read(CASES / "censored.csv")
    assert get_values(data) == {
        "trop": [0.01, 0.4, 50, 0.02, 0.9],
        "bp_1": [121, 133, 118],
        "bp_2": [80, 84, 76],
    }
    one_patient = pl.read_csv(CASES / "censored.csv")[[0, 3]]
    assert get_values(uneven.read(one_patient, like=data)) == {
        "trop": [0.01],
        "bp_1": [121],
        "bp_2": [80],
    }
    wide = pl.read_csv(CASES / "censored.csv").pivot("test", values="result")
    wide_data = uneven.read(wide)
    assert get_values(wide_data) == get_values(data)
    assert get_values(uneven.read(wide[:1], like=wide_data)) == {
        "trop": [0.01],
        "bp_1": [121],
        "bp_2": [80],
    }


def test_static_limits_are_numbers_only_beside_numbers():
    def read_ages(ages, **keywords):
        table = pl.DataFrame({"id": range(len(ages)), "time": 0, "x": 1.5, "age": ages})
        return uneven.read(table, static="age", channels="x", **keywords)

    assert read_ages(["<65", ">=65"]).static["age"].to_list() == ["<65", ">=65"]
    assert read_ages(["> 89"], like=read_ages(["50", "60"])).static["age"].to_list() == [89]


def test_stray_text_is_listed_at_once():
    table = pl.DataFrame(
        {"id": 1, "time": range(6), "x": ["1", "2", "clot", "3", "see note", "QNS"]}
    )
    with pytest.raises(InputError, match=r"'clot' in row 2.*'see note', 'QNS'"):
        uneven.read(table)
    assert uneven.read(table, missing="*").values.tolist() == [1, 2, 3]


def test_column_per_visit():
    with pytest.raises(InputError, match="`column_pattern=`"):
        uneven.read(CASES / "column_per_visit.csv")
    data = uneven.read(
        CASES / "column_per_visit.csv",
        column_pattern=r"(?P<channel>\w+)_(?P<time>\d+)",
        label="outcome",
    )
    assert get_values(data) == {"bp": [120, 125, 140, 150], "hr": [60, 62, 80, 85]}
    assert (data.times.tolist(), data.labels.tolist()) == ([1, 2, 1, 3], [0, 1])


def test_named_visit_columns_without_ids():
    table = pl.DataFrame({"bp_pre": [120, 130], "bp_post": [110, 125]})
    data = uneven.read(table, column_pattern="bp_(?P<time>.*)", time_map={"pre": 0, "post": 6})
    assert data.to_frame().rows() == [
        (1, 0, "bp", 120),
        (1, 6, "bp", 110),
        (2, 0, "bp", 130),
        (2, 6, "bp", 125),
    ]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(", "not a regular expression"),
        ("bp_.", "lacks the group"),
        ("x(?P<time>.)", "matches no"),
        ("(?P<channel>.).*(?P<time>_).*", "same channel and time"),
    ],
)
def test_invalid_column_pattern_raises_input_error(pattern, message):
    with pytest.raises(InputError, match=message):
        uneven.read(CASES / "column_per_visit.csv", column_pattern=pattern)


def test_where_removes_dose_rows():
    data = uneven.read(CASES / "nonmem_dose_rows.csv", where={"EVID": 0}, channels="DV")
    assert len(data.values) == 10
    assert data[0].to_frame().filter(time=12)["value"].item() == 3


@pytest.mark.parametrize(
    ("repeats", "expected"),
    [("mean", [122, 132, 111]), ("first", [120, 130, 110]), ("last", [124, 134, 112])],
)
def test_replicates(repeats, expected):
    assert uneven.read(CASES / "replicates.csv", repeats=repeats).values.tolist() == expected


@pytest.mark.parametrize("repeats", ["first", "last", "mean"])
def test_repeats_follow_row_order_in_a_shuffled_table(repeats):
    rng = np.random.default_rng(0)
    keys = ["id", "time", "channel"]
    table = pl.DataFrame(
        {**{key: rng.integers(5, size=3_000) for key in keys}, "value": rng.random(3_000)}
    )
    expected = table.group_by(keys).agg(getattr(pl.col("value"), repeats)()).sort(keys)["value"]
    np.testing.assert_allclose(uneven.read(table, repeats=repeats).values, expected)


@pytest.mark.parametrize(
    ("name", "empty"), [("empty_column.csv", "ketone"), ("empty_channel.csv", "colour")]
)
def test_empty_columns_and_channels_are_reported_as_empty(name, empty):
    with pytest.warns(Notice, match=rf"'{empty}' \(empty\)"):
        assert len(uneven.read(CASES / name).channels) == 1


@pytest.mark.parametrize("id_column", [None, "file"])
def test_measurements_are_not_offered_as_an_id(id_column):
    with pytest.raises(
        InputError, match=r"'sensor position' says.*`channel=`.*`value=` to one of 'sensor value'"
    ):
        uneven.read(CASES / "value_offered_as_id", id=id_column)


def test_one_column_is_one_series_in_row_order(tmp_path):
    (tmp_path / "a.csv").write_text("hr\n60\n62\n61\n")
    data = uneven.read(tmp_path / "a.csv")
    assert data.to_frame().rows() == [(1, 0, "hr", 60), (1, 1, "hr", 62), (1, 2, "hr", 61)]
    assert uneven.read(tmp_path / "a.csv", like=data).to_frame().equals(data.to_frame())
    table = pl.DataFrame({"id": [1, 2, 1, 2], "x": [5, 6, 7, 9]})
    assert uneven.read(table, time="").times.tolist() == [0, 1, 0, 1]


def test_each_unit_is_a_channel_unless_converted():
    with pytest.warns(Notice, match="`unit_scales=`"):
        assert get_values(uneven.read(GLUCOSE)) == {
            "glucose [mg/dL]": [90, 108],
            "glucose [mmol/L]": [5, 7],
        }
    for scales in ({"MMOL / l": 18}, {"mmol/L": 18, "mg/dL": 1}):
        assert get_values(uneven.read(GLUCOSE, unit_scales={"Glucose": scales})) == {
            "glucose": [90, 90, 108, 126]
        }
    assert uneven.read(GLUCOSE, unit_scales={"glucose": {"mmol/L": (2, 1)}}).values[1] == 11
    with pytest.raises(InputError, match="found no channel 'sugar'"):
        uneven.read(GLUCOSE, unit_scales={"sugar": {"mmol/L": 18}})
    with pytest.raises(InputError, match="`unit_scales=` must be a mapping from channel"):
        uneven.read(GLUCOSE, unit_scales={"mmol/L": 18})


def test_units_keep_their_fitted_channels():
    milligrams, millimoles = GLUCOSE[::2], GLUCOSE[1::2]
    assert uneven.read(millimoles, like=uneven.read(GLUCOSE)).channels == ("glucose [mmol/L]",)
    assert uneven.read(millimoles, like=uneven.read(milligrams)).channels == ("glucose [mmol/L]",)
    converted = uneven.read(milligrams, unit_scales={"glucose": {"mmol/L": 18}})
    assert get_values(uneven.read(millimoles, like=converted)) == {"glucose": [90, 126]}


def test_codes_and_columns_can_share_a_name():
    long = pl.DataFrame(
        {"id": 1, "time": range(3), "code": [211, 220045, 51], "value": [60, 70, 120]}
    )
    names = {211: "hr", "220045": "hr"}
    expected = {"hr": [60, 70], "51": [120]}
    assert get_values(uneven.read(long, channel_names=names)) == expected
    assert (
        get_values(
            uneven.read(
                long.pivot("code", values="value"), channel_names=names, channels=["hr", "51"]
            )
        )
        == expected
    )
    with pytest.raises(InputError, match="has none of the codes"):
        uneven.read(long, channel_names={1: "hr"})
    with pytest.raises(InputError, match="'211' in column 'code' have several names"):
        uneven.read(long, channel_names=pl.DataFrame({"code": [211, 211], "name": ["a", "b"]}))


def test_start_and_horizon_are_inclusive():
    table = pl.DataFrame({"id": 1, "time": [-7, -6, 0, 24, 25], "x": [1, 2, 4, 3, 5]})
    assert uneven.read(table, start="-6h", horizon="1d", time_unit="h").times.tolist() == [
        -6,
        0,
        24,
    ]
    with pytest.raises(InputError, match="expected at most `horizon=`"):
        uneven.read(table, start=5, horizon=4)
