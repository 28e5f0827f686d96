"""The commands that fit, apply and score a `Forecaster`."""

import io
import json
from pathlib import Path

import polars as pl

import uneven


def test_saved_forecaster_gives_the_same_table_as_python(run_cli):
    run_cli("fit train.csv --task forecasting --time-unit h --set max_epochs=0 -o next.uneven")
    output = run_cli("forecast next.uneven new.csv --ahead 6h --every 2h --only pressure").out
    model = uneven.load("next.uneven")
    forecast = model.forecast(uneven.read("new.csv", like=model), "6h", "2h", channels="pressure")
    assert pl.read_csv(io.StringIO(output)).equals(forecast.to_frame())
    assert "--task forecasting" in run_cli("forecast model.uneven new.csv", exit_code=1).err
    assert "--ahead" in run_cli("forecast next.uneven new.csv --ahead 0", exit_code=1).err
    result = json.loads(run_cli("evaluate new.csv --fitted next.uneven --times 2h,8h --json").out)
    score = result["forecaster"]["scores"]["mae/8h"]
    assert score["high"] < score["baseline"]


def test_forecast_fits_without_a_model_file(run_cli):
    table = pl.read_csv(io.StringIO(run_cli("forecast new.csv --ahead 1,5 --draws 2").out))
    assert table.shape == (45 * 2 * 4, 9)


def test_report_compares_each_horizon_with_the_last_value(run_cli):
    run_cli("report new.csv --task forecasting --folds 2")
    page = Path("report.html").read_text("utf-8")
    assert "Last value" in page
    assert "Error by horizon" in page
