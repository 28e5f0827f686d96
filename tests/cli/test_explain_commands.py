"""`uneven explain`, `uneven predict --reasons` and `uneven fit --threshold`."""

import numpy as np
import polars as pl
from scipy.special import logit

import uneven


def read_output(output):
    return pl.read_csv(output.out.encode())


def test_explain_and_reasons_agree_with_predictions(run_cli):
    run_cli("fit train.csv --label outcome --set n_folds=2 -o ward.uneven")
    predictions = read_output(run_cli("predict ward.uneven new.csv --reasons 2 --target shock"))
    table = read_output(run_cli("explain ward.uneven new.csv --target shock"))
    totals = table.group_by("id", maintain_order=True).agg(
        pl.col("contribution").sum() + pl.col("baseline").first()
    )
    np.testing.assert_allclose(totals["contribution"], logit(predictions["p_shock"]), atol=0.01)
    channels = table.group_by("id", "channel").agg(pl.col("contribution").sum())
    for row in predictions.iter_rows(named=True):
        leading = channels.filter(id=row["id"]).top_k(1, by=pl.col("contribution").abs())
        assert row["reason_1"].startswith(leading["channel"][0].strip("()"))
        assert abs(row["contribution_1"]) >= abs(row["contribution_2"])
    importance = read_output(run_cli("explain ward.uneven new.csv --importance"))
    assert set(importance["channel"]) == set(uneven.load("ward.uneven").schema_.channels)
    assert "--reasons must be" in run_cli("predict ward.uneven new.csv --reasons 0", 1).err
    assert "--at does not apply" in run_cli("explain ward.uneven new.csv --at 3", 1).err


def test_inapplicable_options_are_refused(run_cli):
    assert "attributions require" in run_cli("explain model.uneven new.csv", 1).err
    assert "excludes" in run_cli("predict model.uneven new.csv --reasons 1 --every 1", 2).err
    assert "pass --reasons" in run_cli("predict model.uneven new.csv --target shock", 2).err
    assert "excludes" in run_cli("explain model.uneven new.csv --importance --at 3", 2).err


def test_fit_passes_the_threshold(run_cli):
    pl.read_csv("train.csv").with_columns(pl.col("outcome") == "shock").write_csv("binary.csv")
    command = "fit binary.csv --label outcome -o ward.uneven --threshold"
    run_cli(f"{command} alert_rate=20% --set n_folds=2")
    assert uneven.load("ward.uneven").threshold == {"alert_rate": 0.2}
    assert "--threshold is 'high'" in run_cli(f"{command} high", 1).err
    assert "--threshold applies to" in run_cli(f"{command} 0.2 --model gru-d", 1).err
