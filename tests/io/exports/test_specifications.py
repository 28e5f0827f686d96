import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from export_samples import generate_export, read_export, write_export
from samples import assert_same_series

import uneven
from uneven import InputError, Notice
from uneven.cli.app import main

SPECIFICATION = """
id = "stay_id"
origin = "admitted"
start = "-2h"
horizon = "24h"
static = ["age", "sex"]
label = "died"
static_table = ["patients.csv", "admissions.csv"]

[[tables]]
source = "labs.csv"
time = "drawn"
channel_names = "codes.csv"

[[tables]]
source = "vitals.csv"
"""
TRAINING, NEW = generate_export(), generate_export(6, seed=1)


@pytest.fixture
def specification(tmp_path):
    write_export(TRAINING, tmp_path / "export")
    (path := tmp_path / "export" / "ward.toml").write_text(SPECIFICATION)
    return path


@pytest.fixture
def run_command(monkeypatch, capsys):
    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["uneven", *map(str, arguments)])
        with pytest.raises(SystemExit, match=f"^{status}$"):
            main()
        return capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("secret_directory")
    stays = TRAINING["admissions"]["stay_id"].tolist()
    data = read_export(write_export(TRAINING, directory), where={"stay_id": stays[1:]})
    uneven.Classifier(n_folds=2).fit(data, data.labels).save(directory / "model.uneven")
    return directory / "model.uneven"


def test_specification_equals_keywords(specification, tmp_path):
    assert_same_series(uneven.read(specification), read_export(TRAINING))
    assert uneven.read(specification, horizon="3h").times.max() <= 3
    (tmp_path / "new" / "hosp").mkdir(parents=True)
    for name, table in NEW.items():
        table.to_parquet(tmp_path / "new" / "hosp" / f"{name.upper()}.parquet")
    assert_same_series(uneven.read(tmp_path / "new", format=specification), read_export(NEW))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizen", "unknown keyword 'horizen'. Did you mean 'horizon'?"),
        ("time =", "tme =", "table 'labs.csv': unknown keyword 'tme'. Did you mean 'time'?"),
        ("time =", "window =", "'window' applies to the whole data set"),
        ("[[tables]]", "[[table]]", "Did you mean 'tables'?"),
        ('"died"', "died", "not valid TOML: Invalid value (at line 7"),
        ('"died"', "{ a = 1 }", "`label=` must be a list"),
        ("labs.csv", "lab.csv", "table 'lab.csv': no such file"),
        ('source = "vitals.csv"', "", "lacks the key 'source'"),
        ('id = "stay_id"', "where = 3", "`where=` must be a mapping"),
        ('id = "stay_id"', "id = 3", "found no column '3'"),
        ('"died"', "3", "found no column '3'"),
    ],
)
def test_invalid_specification_gives_one_line(specification, run_command, old, new, message):
    specification.write_text(SPECIFICATION.replace(old, new))
    lines = run_command("inspect", specification, status=1).err.splitlines()
    assert [line for line in lines if not line.startswith("note:")] == lines[-1:]
    assert message.replace("`label=`", "--label").replace("`where=`", "--where") in lines[-1]


def test_inspect_writes_a_specification_that_reads_the_same(specification, run_command, tmp_path):
    output = run_command("inspect", specification, "-o", tmp_path / "inferred.toml").out
    assert "outside the window" in output
    assert 'value = "result"' in (tmp_path / "inferred.toml").read_text()
    assert_same_series(uneven.read(tmp_path / "inferred.toml"), read_export(TRAINING))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "column_per_visit.csv",
            ["--column-pattern", r"(?P<channel>\w+)_(?P<time>\d)", "--label", "outcome"],
        ),
        (
            "named_visits.csv",
            ["--time-map", "baseline=0,month_3=3mo,month_12=1y", "--time-unit", "mo"],
        ),
        (
            "nonmem_dose_rows.csv",
            ["--where", "EVID=0", "--channels", "DV", "--channel-names", "DV=drug"],
        ),
        ("time_in_parts.csv", []),
        ("dotted_time.csv", ["--missing", "-200"]),
        ("replicates.csv", ["--repeats", "last"]),
    ],
)
def test_specification_of_one_table_round_trips(request, run_command, tmp_path, name, options):
    source = request.path.parent.parent / "cases" / name
    expected = run_command("inspect", source, *options, "-o", tmp_path / "a.toml").out
    actual = run_command("inspect", tmp_path / "a.toml").out
    assert sorted(actual.splitlines()) == sorted(expected.splitlines())


def test_output_must_not_be_a_table_of_the_specification(specification, model_path, run_command):
    labs = specification.with_name("labs.csv")
    assert (
        "also an input"
        in run_command("predict", model_path, specification, "-o", labs, status=1).err
    )


def test_saved_model_holds_no_path_or_id(model_path):
    manifest = zipfile.ZipFile(model_path).read("manifest.json").decode()
    assert "drawn" in manifest
    assert not any(text in manifest for text in ("secret_directory", ".csv", '"7001"', '"53500"'))


@pytest.mark.parametrize("form", ["directory", "renamed files", "frames", "workbook"])
def test_model_reads_a_new_export_without_keywords(model_path, tmp_path, form):
    model = uneven.load(model_path)
    tables = {
        name: table.drop(columns="died", errors="ignore")
        for name, table in NEW.items()
        if name != "codes"
    }
    source = tmp_path
    if form == "frames":
        source = list(tables.values())[::-1]
    elif form == "workbook":
        for name, table in tables.items():
            table.to_excel(tmp_path / f"{name}.xlsx", index=False, engine="xlsxwriter")
    else:
        names = tables if form == "directory" else "dcba"
        write_export(dict(zip(names, tables.values(), strict=True)), tmp_path)
    data, expected = uneven.read(source, like=model), read_export(NEW)
    assert data.labels is None
    assert data.to_frame().equals(expected.to_frame())
    np.testing.assert_array_equal(model.predict_proba(data), model.predict_proba(expected))


def test_predict_needs_no_options(model_path, tmp_path, run_command):
    write_export(NEW, tmp_path)
    predictions = pl.read_csv(run_command("predict", model_path, tmp_path).out.encode())
    expected = uneven.load(model_path).predict_proba(read_export(NEW))[:, 1]
    np.testing.assert_allclose(predictions["p_1"], expected, atol=1e-6)


def test_absent_fitted_tables_are_reported(model_path, tmp_path):
    model, paths = uneven.load(model_path), write_export(NEW, tmp_path)
    paths["labs"].unlink()
    with pytest.warns(Notice, match="lacks the fitted tables 'labs'"):
        assert uneven.read(tmp_path, like=model).channels == ("hr", "temp")
    paths["admissions"].unlink()
    paths["patients"].unlink()
    with pytest.raises(InputError, match="found no column 'admitted'"):
        uneven.read(tmp_path, like=model)
