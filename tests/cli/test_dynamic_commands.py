"""The commands with `--dynamic-label` and `--within`."""

import json
from pathlib import Path

import polars as pl

import uneven

EVENT_OPTIONS = "--label outcome --duration onset --censored stable --time-unit h --within 4h"


def write_ward():
    ward = uneven.synthetic_ward(60, with_onset=True)
    ward.write_csv("ward.csv")
    is_ill = pl.col("hour") >= pl.col("onset")
    ward.with_columns(ill=is_ill.cast(int)).drop("onset", "outcome").write_csv("states.csv")


def test_fit_within_and_predict_at_every_hour(run_cli):
    write_ward()
    summary = run_cli(f"fit ward.csv {EVENT_OPTIONS} --set n_folds=2 -o warning.uneven").err
    assert "DynamicClassifier" in summary and "within: 4" in summary
    model = uneven.load("warning.uneven")
    data = uneven.read("ward.csv", like=model)
    Path("at.csv").write_text("patient,hour\n3,20\n2,5\n")
    for option, keywords in (
        ("--every 1h", {"every": 1}),
        ("--all-times", {}),
        ("--at at.csv", {"at": "at.csv"}),
    ):
        table = pl.read_csv(run_cli(f"predict warning.uneven ward.csv {option}").out.encode())
        assert table.equals(model.predict_over_time(data, **keywords))
    latest = pl.read_csv(run_cli("predict warning.uneven ward.csv").out.encode())
    assert latest.columns[:3] == ["id", "time", "prediction"]
    assert latest["p_shock"].to_list() == model.predict_proba(data)[:, 2].round(6).tolist()


def test_dynamic_label_chooses_the_model_of_evaluate_and_report(run_cli):
    write_ward()
    source = "states.csv --dynamic-label ill --folds 2 --set n_folds=2"
    result = json.loads(run_cli(f"evaluate {source} --json").out)["dynamic-classifier"]
    assert (result["task"], result["series"]) == ("dynamic-classification", 60)
    assert result["scores"]["auroc"]["mean"] > 0.9
    run_cli(f"report {source}")
    assert "AUROC by time" in Path("report.html").read_text("utf-8")
