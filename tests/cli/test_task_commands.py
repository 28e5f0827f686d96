"""The commands on labels of every task."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import uneven

FAST_OPTIONS = "--label-table labels.csv --set n_folds=2"


@pytest.fixture(autouse=True)
def write_labels(run_cli):
    series = pl.read_csv("train.csv")
    labels, rng = series.unique("patient", maintain_order=True), np.random.default_rng(0)
    labels.select("patient", ill=pl.col("outcome") != "stable").with_columns(
        cost=rng.normal(1200, 300, 45).round(1),
        grade=rng.integers(4, size=45),
        died=(rng.random(45) < 0.7).astype(int),
        stay=rng.uniform(10, 200, 45).round(1),
    ).write_csv("labels.csv")
    series.drop("outcome").write_csv("series.csv")


@pytest.mark.parametrize(
    ("options", "task", "column"),
    [
        ("--label ill,died", "multilabel", "p_died"),
        ("--label cost", "regression", "upper"),
        ("--label cost --label stay", "regression", "upper_stay"),
        ("--label grade --task regression", "regression", "lower"),
        ("--label died --duration stay", "survival", "id"),
    ],
)
def test_default_model_follows_the_task(run_cli, options, task, column):
    output = run_cli(f"fit series.csv {FAST_OPTIONS} {options} -o task.uneven")
    assert output.err.count(f"the task is '{task}'") == ("--task" not in options)
    assert uneven.load("task.uneven").task_.name == task
    table = pl.read_csv(run_cli("predict task.uneven series.csv").out.encode())
    assert (len(table), column in table.columns) == (45, True)
    scoring = "evaluate series.csv --label-table labels.csv --fitted task.uneven"
    (result,) = json.loads(run_cli(f"{scoring} --json").out).values()
    assert result["task"] == task
    assert all("baseline" in score for score in result["scores"].values())


@pytest.mark.parametrize("option", ['"ill,died"', "ill,died"])
def test_label_option_accepts_a_name_with_a_comma(run_cli, option):
    pl.read_csv("labels.csv").rename({"ill": "ill,died"}).write_csv("labels.csv")
    output = run_cli(f"inspect series.csv --label-table labels.csv --label {option} --json")
    assert json.loads(output.out)["roles"]["label"] == "ill,died"


def test_score_table_keeps_target_names_verbatim(run_cli):
    pl.read_csv("labels.csv").rename({"cost": "total_cost"}).write_csv("labels.csv")
    run_cli(f"fit series.csv {FAST_OPTIONS} --label total_cost,stay -o task.uneven")
    output = run_cli("evaluate series.csv --label-table labels.csv --fitted task.uneven")
    assert "interval width/total_cost" in output.out


def test_landmark_and_times_reach_the_survival_task(run_cli):
    source = f"series.csv {FAST_OPTIONS} --label died --duration stay"
    options = "--landmark 40 --times 80,120"
    at_risk_count = (pl.read_csv("labels.csv")["stay"] > 40).sum()
    output = run_cli(f"evaluate {source} {options} --folds 2").out
    assert output.startswith(f"{at_risk_count} series")
    assert "landmark: 40" in output
    assert output.splitlines()[1].split() == ["survival", "baseline"]
    run_cli(f"report {source} {options} --folds 2")
    assert "Landmark: 40" in Path("report.html").read_text("utf-8")
    run_cli(f"fit {source} -o task.uneven")
    table = pl.read_csv(run_cli(f"predict task.uneven series.csv {options}").out.encode())
    model = uneven.load("task.uneven")
    expected = model.predict_survival(uneven.read("series.csv"), [80, 120], landmark=40)
    np.testing.assert_allclose(table.select("^survival.*$").to_numpy(), expected, atol=1e-5)


def test_time_with_a_plus_sign_and_no_unit_counts_from_the_landmark(run_cli):
    summary = run_cli(f"fit series.csv {FAST_OPTIONS} --label died --duration stay -o task.uneven")
    assert "causes: " in summary.err
    output = run_cli("predict task.uneven series.csv --landmark 40 --times +40,80").out
    table = pl.read_csv(output.encode())
    assert table["survival_+40"].to_list() == table["survival_80"].to_list()


def test_imputation_task_ignores_labels(run_cli, brief_epochs):
    run_cli("fit train.csv --label outcome --task imputation --set max_epochs=1 -o task.uneven")
    assert isinstance(uneven.load("task.uneven"), uneven.Imputer)


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("evaluate train.csv --task ranking", "--task must be one of"),
        ("evaluate series.csv --task regression", "has no labels"),
        ("evaluate train.csv --label outcome --task multilabel", "has the task 'classification'"),
        ("evaluate train.csv --model neighbors --task imputation", "cannot impute"),
        ("fit train.csv --label outcome --within 6 -o x.uneven", "--within needs events"),
        ("predict model.uneven new.csv --landmark 2h", "--landmark does not apply"),
    ],
)
def test_mismatched_task_exits_with_a_message(run_cli, command_line, message):
    assert message in run_cli(command_line, exit_code=1).err
