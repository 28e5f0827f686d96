import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from export_samples import (
    EXPORT_KEYWORDS,
    LAB_NAMES,
    assert_same_observations,
    generate_export,
    read_export,
    write_export,
)
from samples import assert_same_series

import uneven
from uneven import InputError, Notice, Table

TABLES = generate_export()
VITALS = pl.DataFrame({"id": [7, 7, 8, 8], "time": [0, 1, 0, 2], "hr": [60, 61, 70, 72]})


def compute_expected_observations(tables, start=-2):
    labs = tables["labs"].rename(columns={"drawn": "time", "result": "value"})
    labs["channel"] = labs["code"].map(LAB_NAMES)
    vitals = tables["vitals"].melt(["stay_id", "time"], var_name="channel")
    rows = pd.concat([labs, vitals]).merge(tables["admissions"]).dropna(subset=["time", "value"])
    rows["time"] = (rows["time"] - rows["admitted"]) / pd.Timedelta("1h")
    return rows[rows["time"].between(start, 24)].rename(columns={"stay_id": "id"})


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_export_equals_pandas_join(tmp_path, is_on_disk):
    data = read_export(write_export(TABLES, tmp_path) if is_on_disk else TABLES)
    assert_same_observations(data, compute_expected_observations(TABLES))
    stays = TABLES["admissions"].merge(TABLES["patients"])
    assert data.ids.tolist() == stays["stay_id"].tolist()
    assert data.labels.tolist() == stays["died"].tolist()
    assert data.groups.tolist() == stays["patient_id"].tolist()
    assert data.static.to_dict(as_series=False) == stays[["age", "sex"]].to_dict("list")
    assert (data.origins == stays["admitted"].to_numpy()).all()


def test_every_row_is_accounted_for(tmp_path):
    labs = pd.concat([TABLES["labs"], TABLES["labs"].dropna()[20:60]], ignore_index=True)
    tables = TABLES | {"labs": labs}
    with pytest.warns(Notice, match="3 without a matching id, 1 without a time"):
        data = read_export(write_export(tables, tmp_path))
    accounts = {table.pop("table"): table for table in uneven.inspect(data)["tables"]}
    assert (
        {name: table.pop("rows") for name, table in accounts.items()}
        == {name: sum(accounts[name].values()) for name in accounts}
        == {name: len(tables[name]) for name in accounts}
    )
    inside, original = (
        compute_expected_observations(item).dropna(subset="code") for item in (tables, TABLES)
    )
    assert accounts["labs"]["used"] == len(original)
    assert accounts["labs"]["repeated"] == len(inside) - len(original) > 0
    assert accounts["labs"]["outside the window"] == len(labs) - len(inside) - 4
    assert accounts["patients"]["used"] == len(TABLES["patients"])


@pytest.mark.parametrize("keys", [["007", "008"], [7.0, 8.0], ["7.0", "8.0"], [7, 8]])
def test_padded_and_float_ids_match(keys):
    data = uneven.read(
        VITALS, static_table=pl.DataFrame({"id": keys, "age": [50, 60]}), static="age"
    )
    assert data.static["age"].to_list() == [50, 60]
    labs = pl.DataFrame({"id": np.repeat(keys, 2), "time": [0, 1] * 2, "crp": [1, 2, 3, 5]})
    assert uneven.read([VITALS, labs]).counts.tolist() == [4, 4]


def test_ids_that_collide_as_numbers_match_as_written_and_are_reported():
    vitals = VITALS.with_columns(id=pl.Series(["7", "7", "007", "007"]))
    with pytest.warns(Notice, match="'007', '7' are equal as numbers"):
        data = uneven.read(
            vitals, static_table=pl.DataFrame({"id": [7], "age": [50]}), static="age"
        )
    assert dict(zip(data.ids, data.static["age"], strict=True)) == {"007": None, "7": 50}


def test_long_ids_keep_every_digit(tmp_path):
    ids = [-(2**62) - 1, -(2**62) - 2]
    VITALS.with_columns(id=np.repeat(ids, 2)).write_csv(tmp_path / "vitals.csv")
    ages = pl.DataFrame({"id": ids, "age": [50, 60]})
    data = uneven.read(tmp_path / "vitals.csv", static_table=ages, static="age")
    assert dict(zip(data.ids.tolist(), data.static["age"], strict=True)) == dict(ages.rows())
    for rounded in (ages.cast(float), ages.with_columns(id=pl.Series(["4.61169E+18", "1"]))):
        with pytest.raises(InputError, match="lost their last digits"):
            uneven.read(tmp_path / "vitals.csv", static_table=rounded, static="age")


def test_null_tokens_in_the_id_column_are_not_a_series():
    vitals = VITALS.with_columns(id=pl.Series(["7", "7", "NA", "NULL"]))
    with pytest.warns(Notice, match="2 without a matching id"):
        assert uneven.read(vitals).ids.tolist() == [7]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        (
            {"static_table": pl.DataFrame({"id": [7, 7], "age": [1, 1]})},
            "'7' of 'id' occur in several",
        ),
        ({"static_table": pl.DataFrame({"id": [1, 2], "age": [1, 1]})}, "none of its ids"),
        ({"static": "agee"}, "found no column 'agee'.*'age'"),
        ({"label": "dead"}, "found no column 'dead'"),
        ({"origin": "admitted"}, "found no column 'admitted'"),
        ({"where": {"ward": 1}}, "found no column 'ward'"),
        ({"duration": "age", "static": None}, "requires `label=`"),
        (
            {"static_table": [pl.DataFrame({"id": [7], "age": [age]}) for age in (1, 2)]},
            "disagree on the static column 'age'",
        ),
    ],
)
def test_invalid_join_raises_input_error(keywords, message):
    defaults = {"static_table": pl.DataFrame({"id": [7, 8], "age": [50, 60]}), "static": "age"}
    with pytest.raises(InputError, match=message):
        uneven.read(VITALS, **defaults | keywords)


def test_patient_id_is_not_joined_to_stay_id():
    stays, patients = VITALS.rename({"id": "stay_id"}), VITALS.rename({"id": "patient_id"})
    with pytest.raises(InputError, match="may identify different things"):
        uneven.read([stays, patients])
    with pytest.raises(InputError, match="may not identify the series"):
        uneven.read(stays, static_table=patients.unique("patient_id"), static="hr")


def test_unnamed_columns_are_never_features():
    outcomes = ["discharge_status", "deathtime", "DTHFL", "dod"]
    vitals = VITALS.with_columns(**dict.fromkeys(outcomes, pl.Series([1.5, 2.5, 0.5, 7.0])))
    data = uneven.read(vitals, static_table=pl.DataFrame({"id": [7, 8], "died": [0, 1]}))
    assert (data.channels, data.static, data.labels) == (("hr",), None, None)


def test_where_on_a_static_table_selects_the_cohort():
    data, everyone = read_export(TABLES, where={"sex": "f"}), read_export(TABLES)
    assert 0 < len(data) < len(everyone)
    assert_same_series(data, everyone[everyone.static["sex"].to_numpy() == "F"])


def test_channels_are_shared_between_tables():
    data = read_export(TABLES, channels=["lactate", "503", "hr"])
    expected = compute_expected_observations(TABLES).query("channel in ['lactate', 'sodium', 'hr']")
    assert_same_observations(data, expected)
    assert read_export(TABLES, channels="hr").channels == ("hr",)
    with pytest.raises(InputError, match="found no channel 'lactic'"):
        read_export(TABLES, channels=["hr", "lactic"])


def test_table_keyed_by_patient_is_assigned_to_stays_by_time():
    tables = TABLES | {
        "labs": TABLES["labs"].merge(TABLES["admissions"][["stay_id", "patient_id"]])
    }
    by_patient = tables | {"labs": tables["labs"].drop(columns="stay_id")}
    expected = compute_expected_observations(TABLES)
    assert_same_observations(read_export(by_patient), expected)
    with pytest.raises(InputError, match=r"lacks the id column 'stay_id'.*`horizon=`"):
        read_export(by_patient, horizon=None)


def test_tables_in_different_time_units_are_converted():
    labs = pl.DataFrame({"id": 7, "time": [60, 90], "crp": [1.0, 2.0]})
    data = uneven.read([VITALS, Table(labs, time_unit="min")], time_unit="h")
    assert data[0].times.tolist() == [0, 1, 1.5]
    dated = labs.with_columns(time=pl.from_epoch("time"))
    for other in (Table(labs, time_unit="min"), dated):
        with pytest.raises(InputError, match="different kinds of time"):
            uneven.read([VITALS, other])


def test_empty_table_in_a_list_is_skipped(tmp_path):
    paths = write_export(TABLES | {"labs": TABLES["labs"][:0]}, tmp_path)
    with pytest.warns(Notice, match="Skipped an empty table"):
        assert read_export(paths).channels == ("hr", "temp")


def test_directory_of_different_tables_is_an_export(tmp_path):
    write_export(TABLES | {"labs": TABLES["labs"].rename(columns={"drawn": "date"})}, tmp_path)
    data = uneven.read(tmp_path, channel_names=tmp_path / "codes.csv", **EXPORT_KEYWORDS)
    assert_same_observations(data, compute_expected_observations(TABLES))


SAVE_FUNCTIONS = {
    "semicolons.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "day_first.csv": lambda table, path: table.to_csv(
        path, date_format="%d/%m/%Y %H:%M", index=False
    ),
    "upper.tsv": lambda table, path: table.rename(columns=str.upper).to_csv(
        path, sep="\t", index=False, encoding="utf-16"
    ),
    "na.csv.gz": lambda table, path: table.to_csv(path, na_rep="NA"),
    "titled.xlsx": lambda table, path: table.to_excel(
        path, startrow=2, index=False, engine="xlsxwriter"
    ),
    "table.parquet": lambda table, path: table.to_parquet(path),
    "lines.jsonl": lambda table, path: table.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "stata.dta": lambda table, path: table.to_stata(path, write_index=False),
}


@pytest.mark.parametrize("suffix", SAVE_FUNCTIONS)
def test_each_table_in_another_form_gives_the_same_result(tmp_path, suffix):
    paths = write_export(TABLES, tmp_path)
    expected = read_export(paths)
    for name, table in TABLES.items():
        SAVE_FUNCTIONS[suffix](table, path := tmp_path / f"{name}_{suffix}")
        data = read_export(paths | {name: path})
        assert [re.sub("HR|TEMP", lambda m: m[0].lower(), item) for item in data.channels] == list(
            expected.channels
        )
        for field in ("ids", "labels", "groups", "origins", "times", "values", "value_channels"):
            np.testing.assert_array_equal(getattr(data, field), getattr(expected, field), name)
        assert data.static.rows() == expected.static.rows()
