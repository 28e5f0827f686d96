"""A small hospital export: long labs, wide vitals, admissions, patients and a code dictionary."""

import numpy as np
import pandas as pd

import uneven

LAB_NAMES = {501: "creatinine", 502: "lactate", 503: "sodium"}
EXPORT_KEYWORDS = {
    "id": "stay_id",
    "origin": "admitted",
    "start": "-2h",
    "horizon": "24h",
    "static": ["age", "sex"],
    "label": "died",
}


def generate_export(stay_count=40, seed=0):
    """Return the tables as pandas frames. Some labs lack an id, a time or a matching stay."""
    rng = np.random.default_rng(seed)
    stays = np.arange(stay_count) + 1000 * (seed + 7)
    admissions = pd.DataFrame(
        {
            "stay_id": stays,
            "patient_id": stays // 2 + 50_000,
            "admitted": pd.Timestamp("2024-01-13")
            + pd.to_timedelta(np.arange(stay_count) * 101, "h"),
            "died": np.arange(stay_count) % 3 // 2,
            "discharge_ward": rng.choice(["home", "rehab"], stay_count),
        }
    )
    patient_ids = admissions["patient_id"].unique()
    patients = pd.DataFrame(
        {
            "patient_id": patient_ids,
            "age": rng.integers(20, 90, len(patient_ids)),
            "sex": rng.choice(["F", "M"], len(patient_ids)),
        }
    )

    def draw_rows(count):
        rows = admissions.iloc[np.arange(stay_count).repeat(count)].reset_index(drop=True)
        minutes = np.concatenate([rng.choice(2_400, count, replace=False) - 300 for _ in stays])
        return rows, rows["admitted"] + pd.to_timedelta(minutes, "min")

    rows, times = draw_rows(18)
    labs = pd.DataFrame(
        {
            "stay_id": rows["stay_id"].astype("Int64"),
            "drawn": times,
            "code": rng.choice(list(LAB_NAMES), len(rows)),
            "result": (rng.normal(5, 1, len(rows)) + 2 * rows["died"]).round(2),
        }
    )
    labs.loc[[3, 30], "stay_id"], labs.loc[5, "stay_id"], labs.loc[8, "drawn"] = pd.NA, 1, pd.NaT
    rows, times = draw_rows(12)
    vitals = pd.DataFrame(
        {
            "stay_id": rows["stay_id"],
            "time": times,
            "hr": rng.normal(80, 9, len(rows)).round(),
            "temp": np.where(
                rng.random(len(rows)) < 0.5, np.nan, rng.normal(37, 0.5, len(rows)).round(1)
            ),
        }
    )
    codes = pd.DataFrame({"code": list(LAB_NAMES), "label": list(LAB_NAMES.values())})
    return {
        "labs": labs,
        "vitals": vitals,
        "admissions": admissions,
        "patients": patients,
        "codes": codes,
    }


def write_export(tables, directory):
    directory.mkdir(exist_ok=True)
    for name, table in tables.items():
        table.to_csv(directory / f"{name}.csv", index=False)
    return {name: directory / f"{name}.csv" for name in tables}


def read_export(sources, **keywords):
    labs = uneven.Table(sources["labs"], time="drawn", channel_names=sources["codes"])
    static_tables = [sources["patients"], sources["admissions"]]
    return uneven.read(
        [labs, sources["vitals"]], static_table=static_tables, **EXPORT_KEYWORDS | keywords
    )


def assert_same_observations(data, expected):
    """Compare with a pandas frame of id, time, channel and value."""
    actual, expected = (
        frame[["id", "time", "channel", "value"]]
        .astype({"id": str, "time": float, "channel": str, "value": float})
        .round({"time": 9})
        .sort_values(["id", "channel", "time"], ignore_index=True)
        for frame in (data.to_frame().to_pandas(), expected)
    )
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-12)
