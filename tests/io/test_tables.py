"""Reading wide and long tables."""

import gzip
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import assert_same_series

import uneven
from uneven import InputError, Notice

WIDE = """\
patient,time,hr,temp,age,died
007,0,80,36.5,61,yes
007,1.5,,37.25,61,yes
007,30,95,38,61,yes
12,2,60,,40,no
12,3,64,36.75,40,no
"""
ROWS = [
    ("007", 0, "hr", 80),
    ("007", 0, "temp", 36.5),
    ("007", 1.5, "temp", 37.25),
    ("007", 30, "hr", 95),
    ("007", 30, "temp", 38),
    ("12", 2, "hr", 60),
    ("12", 3, "hr", 64),
    ("12", 3, "temp", 36.75),
]
LONG = pl.DataFrame(ROWS, {"id": str, "time": float, "channel": str, "value": float}, orient="row")


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return uneven.read(tmp_path / name, **options)

    return write_and_read


def test_wide_table_is_read_exactly(read_content):
    data = read_content(WIDE, label="died", static="age")
    assert data.to_frame().rows() == ROWS
    assert data.labels.tolist() == ["yes", "no"]
    assert data.static.to_dict(as_series=False) == {"age": [61, 40]}


def test_all_source_types_give_equal_series(read_content, tmp_path):
    LONG.write_parquet(tmp_path / "long.parquet")
    frame = LONG.to_pandas()
    sources = [
        LONG,
        LONG.lazy(),
        LONG.reverse(),
        tmp_path / "long.parquet",
        frame,
        frame.set_index(["id", "time"]),
        frame.astype({"channel": "category", "value": "Float64"}),
        frame.pivot(index=["id", "time"], columns="channel", values="value").assign(
            temp=lambda pivoted: pivoted.temp
        ),
    ]
    for source in sources:
        assert_same_series(uneven.read(source), read_content(WIDE))
    assert_same_series(
        read_content(gzip.compress(LONG.write_csv().encode()), "long.csv.gz"), read_content(WIDE)
    )


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n\n,,,,,\n"),
        lambda text: text.replace("\n", ",\n"),
        lambda text: text.replace(",,", ",NA,"),
        lambda text: text.replace(",,", ",?,"),
        lambda text: text.replace("patient,time", "Patient ID,TIME"),
        lambda text: "Ward 7, exported on Monday\n\n" + text,
        lambda text: "Ward 7,,,,,\n" + text,
        lambda text: text + text.partition("\n")[0],
        lambda text: text + "End of export\n",
        lambda text: text.replace("007,0", "007\0,0"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("age", "âge").encode("cp1252"),
    ],
)
def test_csv_dialects_and_encodings_give_equal_series(read_content, transform):
    assert_same_series(read_content(transform(WIDE)), read_content(WIDE))


@pytest.mark.parametrize(
    "pattern",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%MZ",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d-%b-%Y %H:%M:%S.%f",
        "%B %d %Y %H:%M",
    ],
)
def test_timestamps_become_hours_since_series_start(read_content, pattern):
    start = datetime(2024, 3, 30, 23)
    timestamps = [(start + timedelta(hours=hours)).strftime(pattern) for hours in LONG["time"]]
    data = read_content(LONG.with_columns(time=pl.Series(timestamps)).write_csv())
    assert (data.times.tolist(), data.time_unit) == ([0, 1.5, 30, 0, 1], "h")


def test_elapsed_time_is_correct_across_dst_change(read_content):
    start = datetime(2024, 3, 31, tzinfo=UTC)
    timestamps = pl.Series([start + timedelta(hours=hours) for hours in LONG["time"]])
    table = LONG.with_columns(time=timestamps.dt.convert_time_zone("Europe/Berlin"))
    for data in (
        uneven.read(table),
        uneven.read(table.to_pandas()),
        read_content(table.write_csv()),
    ):
        assert data.times.tolist() == [0, 1.5, 30, 0, 1]


def test_utf8_is_detected_and_normalized(read_content):
    data = read_content("id,time,name,value\n1,0,e\u0301,−1.5\n1,1,\u00e9,2\n")
    assert (data.channels, data.values.tolist()) == (("é",), [-1.5, 2])


def test_labels_differing_only_in_case_emit_notice(read_content):
    with pytest.warns(Notice, match="'Yes', 'yes' differ only in case"):
        read_content(WIDE.replace(",no", ",Yes"), label="died")


def test_ambiguous_date_requires_time_format(read_content):
    text = "id,date,x\n1,01/02/2024,1\n1,01/03/2024,2\n"
    with pytest.raises(InputError, match=r"'01/02/2024'.*time_format"):
        read_content(text)
    assert read_content(text, time_format="%d/%m/%Y", time_unit="days").times.tolist() == [0, 29]


def test_ambiguous_comma_requires_decimal(read_content):
    text = "id;time;x\n1;0;1,234\n1;1;2,500\n"
    with pytest.raises(InputError, match=r"'1,234'.*decimal"):
        read_content(text)
    assert read_content(text, decimal=",").values.tolist() == [1.234, 2.5]
    assert read_content(text, decimal=".").values.tolist() == [1234, 2500]


def test_date_and_decimal_formats_are_inferred_and_reused_by_like(read_content):
    first = read_content("id;date;x;y\n1;11/03/2024;1.200;0,5\n1;14/03/2024;2.300;1,5\n")
    assert first.values.tolist() == [1200, 0.5, 2300, 1.5]
    later = read_content("id;date;x\n2;02/04/2024;1.250\n2;03/04/2024;7\n", like=first)
    assert (later.times.tolist(), later.values.tolist()) == ([0, 24], [1250, 7])
    other = read_content("id,date,x\n2,04/13/2024,1.5\n2,04/14/2024,1.250\n", like=first)
    assert (other.times.tolist(), other.values.tolist()) == ([0, 24], [1.5, 1.25])


def test_unfitted_channel_does_not_shift_origin(read_content):
    text = "id,time,channel,value\n1,2024-01-03,hr,1\n1,2024-01-04,hr,2\n"
    fitted = uneven.ExpectedAlignment().fit(read_content(text))
    assert (
        fitted(read_content(text), read_content(text + "1,2024-01-01,mood,3\n", like=fitted)) == 0
    )


def test_duplicates_are_averaged_with_like(read_content):
    assert read_content(
        "patient,time,hr\n1,0,60\n1,0,70\n", like=read_content(WIDE)
    ).values.tolist() == [65]


def test_datetime_origin_survives_save_and_load(read_content, tmp_path):
    data = read_content("id,time,x\n1,2024-01-02,1\n1,2024-01-03,2\n", origin=datetime(2024, 1, 1))
    uneven.ExpectedAlignment().fit(data).save(tmp_path / "saved")
    assert read_content(
        "id,time,x\n1,2024-01-05,1\n", like=uneven.load(tmp_path / "saved")
    ).times == [96]


def test_durations_origin_and_horizon_determine_times(read_content):
    assert read_content("id,time,x\n1,01:30,1\n1,47:45:00,2\n").times.tolist() == [1.5, 47.75]
    assert read_content(WIDE, origin="first").times.tolist() == [0, 1.5, 30, 0, 1]
    assert read_content(WIDE, origin=2, time_unit="h", horizon="60min").times.tolist() == [
        -2,
        -0.5,
        0,
        1,
    ]
    dated = "id,time,admitted,x\n1,2024-01-02,2024-01-01,1\n1,2024-01-03,2024-01-01,2\n"
    assert read_content(dated, origin="admitted").times.tolist() == [24, 48]
    assert read_content(dated, origin="2024-01-03", time_unit="d").times.tolist() == [-1, 0]


@pytest.mark.parametrize("code", [0, -1, -99.99, "none taken"])
def test_missing_code_is_treated_as_missing(read_content, code):
    assert_same_series(
        read_content(WIDE.replace(",,", f",{code},"), missing=code), read_content(WIDE)
    )


def test_possible_outcomes_and_row_counters_are_excluded_by_default():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"id": np.arange(90) // 3, "time": np.arange(90) % 3, "x": rng.random(90)})
    table = table.with_columns(
        survival=pl.col("id") * 2, n=pl.int_range(90) * 3, note=pl.format("w{}", "x")
    )
    with pytest.warns(Notice, match="'survival'.*leakage.*'n'.*row counter.*'note'"):
        assert uneven.read(table.sample(fraction=1, shuffle=True, seed=0)).channels == ("x",)
    assert uneven.read(table, channels=["n", "survival"]).channels == ("n", "survival")


def test_near_constant_and_last_row_outcomes_are_excluded():
    rng, ids, times = np.random.default_rng(0), np.arange(300) // 3, np.arange(300) % 3
    columns = {
        "x": rng.random(300),
        "alarm": np.arange(300) == 7,
        "dose": np.full(300, 5),
        "stay_length": ids % 2 + (np.arange(300) == 4),
        "obs": rng.permutation(100)[ids] * 5 + times,
        "timestamp": 1.7e9 + 3600 * times,
    }
    wide = pl.DataFrame({"id": ids, "hour": times, **columns})
    assert uneven.read(wide, time="hour", events="dose").channels == ("x", "alarm", "dose")
    long = wide.select("id", "hour", "x", died=pl.when(pl.col("hour") == 2).then(pl.col("id") % 2))
    long = long.unpivot(index=["id", "hour"])
    with pytest.warns(Notice, match="'died'.*label leakage"):
        assert uneven.read(long).channels == ("x",)
    assert uneven.read(long, channels=["x", "died"]).channels == ("x", "died")


def test_static_features_ignore_rows_after_horizon(read_content):
    text = "id,time,x,score,word\n1,0,1,,\n1,1,8,,\n1,20,8,2,late\n2,0,1,3,early\n"
    data = read_content(text, horizon=10, static=["score", "word"])
    assert data.static.rows() == [(None, None), (3, "early")]


@pytest.mark.parametrize(
    "rows",
    [
        "date,time,x\n1,2024-01-31,23:00,1\n1,2024-02-01,23:00,2",
        "date,x\n1,20240131,1\n1,20240201,2",
        "time,x\n1,0 days 00:00:00,1\n1,1 days 00:00:00,2",
    ],
)
def test_time_formats_parse_one_day_interval(read_content, rows):
    assert read_content("id," + rows).times.tolist() == [0, 24]


@pytest.mark.parametrize("text", ["patient,time,hr\n1,0,60\n", "patient,time,hr,temp\n1,0,60,\n"])
def test_absent_fitted_channel_emits_notice(read_content, text):
    with pytest.warns(Notice, match="fitted channels 'temp'"):
        read_content(text, like=read_content(WIDE))


def test_varying_static_column_uses_earliest_value(read_content):
    with pytest.warns(Notice, match="'temp' varies"):
        data = uneven.read(pl.read_csv(WIDE.encode()).reverse(), static=["temp", "died"])
    assert data.static.rows() == [(36.5, "yes"), (36.75, "no")]


def test_rare_duplicates_are_averaged_and_events_summed():
    table = pl.DataFrame({"id": 1, "time": [0, *range(40)], "x": [1.0, 3, *range(39)]})
    with pytest.warns(Notice, match="1 observations duplicate"):
        assert uneven.read(table).values[0] == 2
    assert uneven.read(table, events="x").values[0] == 4


def test_frequent_duplicates_error_suggests_id_column():
    table = pl.DataFrame(
        {"patient": 1, "visit": [1, 1, 2, 2], "time": [0, 1] * 2, "x": [5, 6, 8, 9]}
    )
    with pytest.raises(InputError, match="add one of 'visit' to `id=`"):
        uneven.read(table, exclude="visit")
    data = uneven.read(table, id=["patient", "visit"])
    assert (data.ids.tolist(), data.groups.tolist()) == (["1/1", "1/2"], [1, 1])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", "12"], ["007", "12"]),
        (["9", "10"], [9, 10]),
        (["p9", "p10"], ["p9", "p10"]),
        (["False", "True"], [False, True]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
    ],
)
def test_ids_and_labels_keep_their_value_and_type(read_content, cells, expected):
    data = read_content(
        "id,time,x,y\n" + "".join(f"{cell},{t},{t},{cell}\n" for cell in cells for t in (0, 1)),
        label="y",
    )
    assert repr(data.ids.tolist()) == repr(data.labels.tolist()) == repr(expected)


def test_label_table_supplies_only_label_and_reports_unmatched_ids(read_content):
    outcomes = pd.DataFrame({"patient": ["12", "99"], "score": [3, 4], "dead": [1, 0]})
    with pytest.warns(Notice) as notices:
        data = read_content(WIDE, label_table=outcomes, label="dead")
    assert (data.labels.tolist(), data.channels) == ([None, 1], ("hr", "temp"))
    assert "'99'" in str(notices[-3].message)
    assert "'007'" in str(notices[-2].message)
    with pytest.raises(InputError, match="cannot infer the label column"):
        read_content(WIDE, label_table=outcomes)
    with pytest.raises(InputError, match="none of its ids"):
        read_content(WIDE, label_table=outcomes[1:], label="dead")


def test_like_reuses_column_roles_for_single_row(read_content):
    renamed = WIDE.replace("patient,time", "who,when")
    model = read_content(renamed, id="who", time="when", label="died", static="age", missing=-1)
    new_data = read_content("WHEN,age,temp,who,hr\n4,70,39,x,-1\n", like=model)
    assert new_data.to_frame().rows() == [("x", 4, "temp", 39)]
    assert (new_data.labels, new_data.static["age"][0]) == (None, 70)
    with pytest.raises(InputError, match=r"fitted channels 'hr', 'temp'.*'pulse', 'heat'"):
        read_content("who,when,pulse,heat\n1,1,1,1\n", like=model)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "found no table"),
        ("id,time,x\n", {}, "no rows"),
        (WIDE, {"label": "dead"}, "no column 'dead'.*'died'"),
        (WIDE, {"label": "time", "time": "time"}, "more than one role"),
        (
            WIDE.replace("age", "subject"),
            {},
            "several columns could be the id.*'patient', 'subject'",
        ),
        (WIDE.replace("time", "when"), {}, "cannot infer the time column"),
        (WIDE.replace("age", "hr"), {}, "duplicate names 'hr'"),
        (WIDE.replace("37.25", "low"), {}, "'low' in row 3, column 'temp'"),
        (WIDE.replace("37.25", "inf"), {}, "'007' has the value inf in channel 'temp'"),
        (WIDE.replace("37.25", "37,25"), {}, "row 3 has more cells"),
        (WIDE.replace(",1.5,", ",soon,"), {}, "'soon' in row 3"),
        (
            WIDE.replace("38,61,yes", "38,61,no"),
            {"label": "died"},
            "varies within the series '007'",
        ),
        ("id,time,what,value\n1,0,hr,80\n1,1,temp,37\n", {}, "'what'.*channel"),
        ("id,time,x\n1,0,1\n2,0,2\n", {}, "no channel column could be inferred"),
        ("id,time,name,value\n1,0,hr,80\n1,1,HR,37\n", {}, "'HR', 'hr' differ only in letter case"),
        ("id,time,concept_id,value\n1,0,211,80\n1,1,51,37\n", {}, "channel.*'concept_id'"),
        (WIDE[:-12], {}, "probably truncated"),
        (WIDE, {"horizon": -1}, "excludes every observation"),
        (WIDE, {"missing": {"hr": -1}}, "applies to all columns"),
        (WIDE, {"horizon": "2h"}, "no unit"),
        (WIDE, {"time_unit": "moon"}, "not a time unit"),
    ],
)
def test_invalid_table_error_reports_location(read_content, text, options, message):
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read_content(text, **options)


@pytest.mark.parametrize("source", ["no/such/file.csv", np.ones((2, 2)), None])
def test_unsupported_source_raises_input_error(source):
    with pytest.raises(InputError, match=r"no such file|cannot read"):
        uneven.read(source)


@pytest.mark.parametrize("seed", range(4))
def test_corrupt_file_raises_only_input_error(read_content, seed):
    rng, error_count = np.random.default_rng(seed), 0
    for _ in range(40):
        content = bytearray((WIDE if seed % 2 else LONG.write_csv()).encode())
        for index in rng.integers(len(content), size=3):
            content[index] = rng.choice(list(b',;"\n\r\x00\xff-.:e9 '))
        try:
            assert np.isfinite(read_content(bytes(content[: rng.integers(20, 200)])).values).all()
        except InputError:
            error_count += 1
    assert error_count


def test_single_series_table_needs_no_id(tmp_path):
    (path := tmp_path / "sensor.csv").write_text(
        "time;heat;damp;note\n0;20,5;0,4;\n1;21;;odd\n2;22;0,5;\n"
    )
    data = uneven.read(path)
    np.testing.assert_array_equal(data.to_array(), [[[20.5, 0.4], [21, np.nan], [22, 0.5]]])
    path.write_text("time,heat,damp\n0,20,7\n1,21,7\n2,22,8\n")  # Both columns are id candidates.
    with pytest.raises(InputError, match="If the table is one series"):
        uneven.read(path)
    assert uneven.read(path, id="").lengths.tolist() == [3]
    assert uneven.read(path, like=data).lengths.tolist() == [3]
