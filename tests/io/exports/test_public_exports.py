"""Public exports, each against an independent pandas script."""

import tarfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from export_samples import assert_same_observations

import uneven

KEYS = ["id", "time", "channel"]
HOUR = pd.Timedelta("1h")


def merge_repeats(rows, method="mean"):
    return rows.dropna(subset=[*KEYS, "value"]).groupby(KEYS, as_index=False)["value"].agg(method)


def assert_all_rows_counted(data, row_counts):
    assert {table["table"]: table["rows"] for table in uneven.inspect(data)["tables"]} == row_counts


def test_mimic4(public_data):
    root = public_data / "mimic-iv-demo"
    tables = {path.name.split(".")[0]: pd.read_csv(path) for path in root.glob("*/*.gz")}
    stays = tables["admissions"].merge(tables["patients"]).set_index("hadm_id")
    labs = tables["labevents"].merge(tables["d_labitems"]).dropna(subset=["hadm_id", "valuenum"])
    labs["channel"] = labs["label"] + " (" + labs["fluid"] + ", " + labs["category"] + ")"
    is_split = labs.groupby("channel")["valueuom"].transform("nunique") > 1
    labs.loc[is_split, "channel"] += " [" + labs["valueuom"] + "]"
    outputs = tables["outputevents"].merge(tables["d_items"]).rename(columns={"label": "channel"})

    def select_first_day(rows, method):
        rows["id"] = rows["hadm_id"].astype(int)
        admitted = pd.to_datetime(rows["id"].map(stays["admittime"]))
        rows["time"] = (pd.to_datetime(rows["charttime"]) - admitted) / HOUR
        return merge_repeats(rows[rows["time"].between(-24, 24)], method)

    data = uneven.read(root)
    expected = [
        select_first_day(labs.assign(value=labs["valuenum"]), "mean"),
        select_first_day(outputs, "sum"),
    ]
    assert_same_observations(data, pd.concat(expected))
    stays = stays.loc[data.ids]
    assert data.labels.tolist() == stays["hospital_expire_flag"].tolist()
    assert data.groups.tolist() == stays["subject_id"].tolist()
    assert data.static.to_dict(as_series=False) == stays[
        ["anchor_age", "gender", "admission_type"]
    ].to_dict("list")
    assert_all_rows_counted(
        data,
        {
            name: len(tables[name])
            for name in ("labevents", "outputevents", "admissions", "patients")
        },
    )


def test_eicu(public_data):
    root = public_data / "eicu-demo"
    tables = {
        path.name.split(".")[0]: pd.read_csv(path, low_memory=False) for path in root.glob("*.gz")
    }
    vitals = tables["vitalAperiodic"].iloc[:, 1:].melt(["patientunitstayid", "observationoffset"])
    parts = [vitals, tables["lab"].iloc[:, [1, 2, 4, 5]], tables["infusiondrug"].iloc[:, 1:5]]
    rows = pd.concat(part.set_axis([*KEYS, "value"], axis=1) for part in parts)
    rows["channel"] = rows["channel"].str.strip().replace("Temperature", "blood gas temperature")
    rows["time"], rows["value"] = rows["time"] / 60, pd.to_numeric(rows["value"], errors="coerce")
    data = uneven.read(root, format="eicu")
    assert_same_observations(data, merge_repeats(rows[rows["time"].between(-24, 24)]))
    stays = tables["patient"].set_index("patientunitstayid").loc[data.ids]
    assert data.groups.tolist() == stays["uniquepid"].tolist()
    assert [label or "" for label in data.labels] == stays["hospitaldischargestatus"].fillna(
        ""
    ).tolist()
    np.testing.assert_array_equal(
        data.static["age"], stays["age"].replace("> 89", "89").astype(float)
    )
    assert_all_rows_counted(data, {name: len(table) for name, table in tables.items()})


def test_omop(public_data):
    rows, visits = (
        pd.read_csv(public_data / "omop" / f"{name}.csv", dtype=str)
        for name in ("measurement", "visit_occurrence")
    )
    rows = rows.merge(visits, on=["visit_occurrence_id", "person_id"]).query(
        "measurement_concept_id != '0'"
    )
    rows = rows.assign(
        id=rows["visit_occurrence_id"],
        channel=rows["measurement_concept_id"],
        value=rows["value_as_number"].astype(float),
        time=(
            pd.to_datetime(rows["measurement_datetime"])
            - pd.to_datetime(rows["visit_start_datetime"])
        )
        / HOUR,
    )
    data = uneven.read(public_data / "omop", format="omop")
    assert_same_observations(data, merge_repeats(rows))
    assert set(zip(map(str, data.ids), map(str, data.groups), strict=True)) == set(
        zip(rows["id"], rows["person_id"], strict=True)
    )


def test_sdtm(public_data):
    signs, subjects = (public_data / "sdtm" / name for name in ("vs.xpt", "dm.xpt"))
    data = uneven.read(
        signs, time="VSDTC", channel="VSTESTCD", value="VSSTRESN", repeats="mean", time_unit="d",
        static_table=subjects, origin="RFSTDTC", static=["AGE", "SEX"],
    )  # fmt: skip
    rows = pd.read_sas(signs, encoding="ascii").merge(
        pd.read_sas(subjects, encoding="ascii"), on="USUBJID"
    )
    rows["time"] = (pd.to_datetime(rows["VSDTC"]) - pd.to_datetime(rows["RFSTDTC"])).dt.days
    rows = rows.rename(columns={"USUBJID": "id", "VSTESTCD": "channel", "VSSTRESN": "value"})
    assert_same_observations(data, merge_repeats(rows))
    assert data.static["AGE"].to_list() == rows.groupby("id")["AGE"].first().tolist()


def test_long_and_wide_spss_files_give_the_same_series(public_data):
    long_path, wide_path = (public_data / "spss" / f"Curran{name}.sav" for name in ("Long", "Data"))
    rows = (
        pyreadstat.read_sav(long_path)[0].astype({"id": int}).rename(columns={"occasion": "time"})
    )
    expected = rows.melt(["id", "time"], ["anti", "read"], "channel").dropna()
    long = uneven.read(long_path, time="occasion", channels=["anti", "read"], static="momage")
    wide = uneven.read(
        wide_path, column_pattern=r"(?P<channel>anti|read)(?P<time>\d)", origin=1, static="momage"
    )
    assert_same_observations(long, expected)
    assert wide.to_frame().equals(long.to_frame())
    assert wide.static.equals(long.static)


def test_physionet2019(public_data):
    path = public_data / "physionet2019" / "training_setA.tar.gz"
    with tarfile.open(path) as archive:
        members = [member for member in archive if member.isfile()][::100]
        stays = {
            member.name[-11:-4]: pd.read_csv(archive.extractfile(member), sep="|")
            for member in members
        }
    rows = pd.concat(stays, names=["id"]).reset_index("id").rename(columns={"ICULOS": "time"})
    data = uneven.read(path)
    labels = np.concatenate(list(data.labels))
    assert (len(data), len(labels), labels["label"].sum()) == (20_336, 790_215, 17_136)
    data = data[np.isin(data.ids, list(stays))]
    assert_same_observations(
        data, rows.melt(["id", "time"], rows.columns[1:35], "channel").dropna()
    )
    assert np.concatenate(list(data.labels)).tolist() == list(
        zip(rows["time"], rows["SepsisLabel"], strict=True)
    )


def test_cmapss(public_data):
    path, lives = (public_data / "cmapss" / f"{name}_FD001.txt.gz" for name in ("test", "RUL"))
    data = uneven.read(path, column_names=["id", "time"], channels="*", label_table=lives)
    rows = pd.read_csv(
        path, sep=r"\s+", names=["id", "time", *(f"column_{n}" for n in range(3, 27))]
    )
    assert_same_observations(data, rows.melt(["id", "time"], var_name="channel"))
    assert data.labels.tolist() == pd.read_csv(lives, header=None)[0].tolist()


@pytest.mark.parametrize(
    ("name", "time", "channel", "death_count"),
    [("aids", "obstime", "CD4", 188), ("prothro", "time", "pro", 292)],
)
def test_survival_cohort_from_visits_and_from_intervals(
    public_data, name, time, channel, death_count
):
    rows = pd.read_csv(path := public_data / "survival" / f"{name}.csv")
    rows = rows.rename(columns={"patient": "id"})
    outcomes = rows.groupby("id")[["death", "Time"]].first()
    for keywords in (
        {"time": time, "label": "death", "duration": "Time"},
        {"time": "start", "label": "event", "duration": "stop"},
    ):
        data = uneven.read(path, **keywords)
        assert_same_observations(
            data, merge_repeats(rows.assign(time=rows[time], channel=channel, value=rows[channel]))
        )
        assert data.labels["event"].sum() == death_count
        np.testing.assert_allclose(data.labels.tolist(), outcomes, atol=2e-6)  # as the files differ
