"""`uneven evaluate` with subgroups, held-out sites and periods, and several models."""

import json

import polars as pl
import pytest

import uneven

READING = "sites.csv --label sick --exclude outcome,site,year,sex"


@pytest.fixture(autouse=True)
def write_sites(run_cli):
    patient = pl.col("patient")
    uneven.synthetic_ward(60).with_columns(
        sick=pl.col("outcome") == "shock",
        site=pl.format("[bold]site{}", patient % 3),
        year=2010 + patient // 10,
        sex=pl.when(patient % 2 == 0).then(pl.lit("F")).otherwise(pl.lit("M")),
    ).write_csv("sites.csv")


def test_held_out_sites_are_compared_between_models(run_cli):
    command = f"evaluate {READING} --model neighbors --model dtw --hold-out site --by sex"
    output = run_cli(f"{command} --threshold 0.3").out
    for text in ("Difference from neighbors", "[bold]site2", "F (n = 30)", "sensitivity"):
        assert text in output


def test_latest_period_is_ordered_by_a_column(run_cli):
    command = f"evaluate {READING} --model neighbors --hold-out latest:year --json"
    result = json.loads(run_cli(command).out)["neighbors"]
    assert (result["held_out"], result["series"]) == (["from 2014"], 21)
    assert "latest:year" in run_cli(command.replace(":year", ""), exit_code=1).err


def test_fitted_models_are_compared_by_a_column_that_is_no_feature(run_cli):
    for name in ("neighbors", "dtw"):
        run_cli(f"fit {READING} --model {name} -o {name}.uneven")
    command = "evaluate sites.csv --fitted neighbors.uneven --fitted dtw.uneven --by sex --json"
    first, second = json.loads(run_cli(command).out).values()
    difference = second["scores"]["auroc"]["value"] - first["scores"]["auroc"]["value"]
    assert second["differences"]["auroc"]["value"] == pytest.approx(difference)
    assert first["subgroups"]["sex"]["M"]["series"] == 30
    assert "'ward'" in run_cli(command.replace("sex", "ward"), exit_code=1).err
