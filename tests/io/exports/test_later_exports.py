"""Reading another export with `like=`, and tables that interact."""

from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

import uneven
from uneven import InputError, Notice, Table

VITALS = pl.DataFrame({"id": [1, 1, 2, 2], "time": [0, 1, 0, 1], "hr": [70, 71, 72, 74]})
OUTCOMES = pl.DataFrame({"id": [1, 2], "died": [0, 1], "mrn": ["A77", "B12"]})
GLUCOSE = pl.DataFrame(
    {"id": 1, "time": [0, 1], "test": "glucose", "value": [5, 6], "unit": "mmol/L"}
)


def get_values(data):
    return dict(data.to_frame().group_by("channel").agg("value").rows())


def test_units_that_differ_between_tables_are_split():
    tables = [GLUCOSE, GLUCOSE.with_columns(value=pl.col("value") * 18, unit=pl.lit("mg/dL"))]
    with pytest.warns(Notice, match="differs between tables"):
        data = uneven.read(tables)
    assert get_values(data) == {"glucose [mmol/L]": [5, 6], "glucose [mg/dL]": [90, 108]}
    assert get_values(uneven.read(tables, like=data)) == get_values(data)
    assert get_values(uneven.read(tables, unit_scales={"glucose": {"mmol/L": 18}})) == {
        "glucose": [90, 108]
    }


def test_unconverted_values_never_enter_a_converted_channel():
    scales = {"glucose": {"mmol/L": 18}}
    data = uneven.read(GLUCOSE, unit_scales=scales)
    assert uneven.read(GLUCOSE.with_columns(unit=pl.lit("g/L")), like=data).channels == (
        "glucose [g/L]",
    )
    blank = GLUCOSE.with_columns(unit=pl.Series(["mmol/L", None]))
    assert get_values(uneven.read(blank, unit_scales=scales)) == {
        "glucose": [90],
        "glucose [no unit]": [6],
    }
    with pytest.raises(InputError, match="found no column 'unit'"):
        uneven.read(GLUCOSE.drop("unit"), like=data)
    with pytest.warns(Notice, match="converts no value of 'glucose'"):
        uneven.read(GLUCOSE, unit_scales={"glucose": {"mmol/L.": 18}})
    with pytest.raises(InputError, match="`unit_scales=` must be"):
        uneven.read(GLUCOSE, unit_scales={"glucose": {"mmol/L": float("nan")}})


def test_outcome_is_no_feature_through_a_code_or_another_table():
    long = pl.DataFrame({"id": 1, "time": [0, 1, 1], "code": [1, 1, 9], "value": [70, 71, 0]})
    data = uneven.read(long, dynamic_label="9", channel_names={1: "hr", 9: "aki"})
    assert (data.channels, data.labels[0].tolist()) == (("hr",), [(1, 0)])
    with pytest.raises(InputError, match="also in `static=`"):
        uneven.read(VITALS, static_table=OUTCOMES, label="died", static="died")
    states = VITALS.with_columns(state=pl.Series([3, 1, 2, 5]))
    assert uneven.read(
        [Table(states, dynamic_label="state"), states.rename({"hr": "rr"})]
    ).channels == ("hr", "rr")
    labels = OUTCOMES.select("id", state="died")
    assert uneven.read(states, label_table=labels, channels="*").channels == ("hr",)


def write_patient_files(directory, names):
    directory.mkdir()
    for index, name in enumerate(names):
        VITALS[:2].with_columns(id=index, hr=pl.col("hr") + index).write_csv(
            directory / f"{name}.csv"
        )
    pl.DataFrame({"id": range(len(names)), "died": 0}).write_csv(directory / "outcomes.csv")
    return directory


@pytest.mark.parametrize(
    "make_name", ["MRN{}".format, lambda index: "MRN" + chr(97 + index % 26) * (1 + index // 26)]
)
def test_files_of_patients_are_one_table_whose_names_are_not_kept(tmp_path, make_name):
    names = list(map(make_name, range(100, 200)))
    data = uneven.read(write_patient_files(tmp_path / "a", names[:12]), label="died")
    listed = uneven.read(sorted(tmp_path.glob("a/MRN*")))
    assert not any(name.lower() in str([data.roles, listed.roles]).lower() for name in names)
    for count in (3, 30, 80):
        later = uneven.read(write_patient_files(tmp_path / str(count), names[-count:]), like=data)
        assert later.labels.tolist() == [0] * count


def test_conditions_on_patients_and_outcomes_are_not_inherited():
    data = uneven.read(
        VITALS, static_table=OUTCOMES, label="died", where={"died": [0, 1], "mrn": ["A77", "B12"]}
    )
    assert "A77" not in str(data.roles)
    pending = OUTCOMES.with_columns(died=None, mrn=pl.col("mrn") + "0")
    assert len(uneven.read(VITALS, static_table=pending, like=data)) == 2


def test_static_table_keeps_its_own_date_order():
    def read_stay(time, admitted, **keywords):
        vitals = pl.DataFrame({"id": 1, "time": time, "hr": 70})
        stays = pl.DataFrame({"id": 1, "admitted": admitted})
        return uneven.read(vitals, static_table=stays, origin="admitted", channels="hr", **keywords)

    data = read_stay("03/13/2024 10:00", "13/03/2024 08:00")
    later = read_stay("03/04/2024 10:00", "04/03/2024 08:00", like=data)
    assert (later.times.tolist(), later.origins.tolist()) == ([2], [datetime(2024, 3, 4, 8)])


@pytest.mark.parametrize(("start", "expected"), [(None, [2, 10]), ("-inf", [-1, 2, 10])])
def test_window_of_a_table_keyed_by_patient_is_in_the_unit_of_the_data_set(start, expected):
    stays = pl.DataFrame({"stay_id": 1, "patient_id": "a", "admitted": 0})
    rows = pl.DataFrame({"patient_id": "a", "time": [-60, 120, 600, 1500], "hr": [7, 1, 2, 5]})
    data = uneven.read(
        [Table(rows, time_unit="min")], id="stay_id", static_table=stays, origin="admitted",
        time_unit="h", start=start, horizon=24,
    )  # fmt: skip
    assert data.times.tolist() == expected


def test_stop_time_counts_from_the_origin_in_a_single_row():
    row = pl.DataFrame({"id": 1, "start": 100, "stop": 104, "event": 1, "hr": 70})
    data = uneven.read(row, time="start", duration="stop", label="event", origin=100, channels="hr")
    assert data.labels.tolist() == [(1, 4)]


def test_channels_of_a_table_and_of_read_are_matched_by_code_or_name():
    long = pl.DataFrame({"id": 1, "time": range(4), "code": [5, 5, 6, 6], "value": range(4)})
    table = Table(long, channel_names={5: "rr", 6: "temp"}, channels=["rr", "temp"])
    assert uneven.read([table, VITALS], channels=["5", "hr"]).channels == ("rr", "hr")


def test_where_that_selects_no_row_of_a_table():
    final, cancelled = (VITALS.with_columns(status=pl.lit(text)) for text in ("final", "cancelled"))
    for tables, where in (
        ([Table(final, where={"status": "finl"}), VITALS], None),
        ([final, VITALS], {"status": "finl"}),
    ):
        with pytest.raises(InputError, match="selects no row"):
            uneven.read(tables, where=where)
    data = uneven.read([final, cancelled], where={"status": "final"})
    assert uneven.inspect(data)["tables"][1]["not selected"] == 4
    with pytest.warns(Notice, match="lacks the columns 'status'"):
        uneven.read(VITALS, like=data)


def test_where_sees_static_rows_that_have_only_an_id():
    reasons = pl.DataFrame({"id": [1, 2], "reason": [None, "withdrew"]})
    assert uneven.read(VITALS, static_table=reasons, where={"reason": ""}).ids.tolist() == [1]


def test_categories_of_all_tables_are_listed():
    tables = [
        VITALS.with_columns(rhythm=pl.Series(["sinus", text, text, "sinus"]))
        for text in ("afib", "paced")
    ]
    assert len(uneven.read(tables, channels="rhythm").categorical["rhythm"]) == 3


@pytest.mark.parametrize(
    "text", ["id,died\n", "id,died\n1,\n", "id,died\n9,1\n", "id,died\n1,0\n1,0\n"]
)
def test_outcomes_do_not_block_a_prediction(tmp_path, text):
    data = uneven.read([VITALS], label_table=OUTCOMES.drop("mrn"))
    VITALS.write_csv(tmp_path / "vitals.csv")
    (tmp_path / "outcomes.csv").write_text(text)
    assert len(uneven.read(tmp_path, like=data)) == 2


def test_sheets_are_tables(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        for name, table in {"ward": VITALS, "lab 2025": GLUCOSE, "stays": OUTCOMES}.items():
            table.write_excel(book, name)
    expected = uneven.read([VITALS, GLUCOSE], static_table=OUTCOMES, label="died")
    for keywords in ({"label": "died"}, {"like": expected}):
        data = uneven.read(tmp_path / "book.xlsx", **keywords)
        assert (get_values(data), data.labels.tolist()) == (get_values(expected), [0, 1])


def test_damaged_file_is_not_reported_as_an_absent_table(tmp_path):
    VITALS.write_csv(tmp_path / "vitals.csv")
    (tmp_path / "other.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(InputError, match=r"other\.parquet"):
        uneven.read(tmp_path, like=uneven.read([VITALS, GLUCOSE]))
