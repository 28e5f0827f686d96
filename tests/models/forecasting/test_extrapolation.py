"""`Forecaster` on trends, calendar months, skewed values and widely spread sessions."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import uneven
from uneven import Forecaster, SeriesSet


def forecast_series(values, ahead):
    frame = Forecaster().fit([values]).forecast([values], ahead).to_frame()
    return frame["value", "lower", "upper"].to_numpy().T


def test_short_sessions_over_years_do_not_match_neighboring_times():
    rng = np.random.default_rng(0)
    times = 1.7e9 + 2e6 * np.arange(30)[:, None] + np.arange(20)
    data = SeriesSet.from_arrays(rng.normal(size=(30, 20)), list(times))
    model = Forecaster().fit(data)
    assert not model.forecast(data, 3).to_frame()["observed"].any()
    assert not model.forecast(data[0], at=times[0, 5:7] + 0.6).to_frame()["observed"].any()


def test_trends_pass_a_plateau_and_zero():
    rng = np.random.default_rng(0)
    total = np.append(rng.exponential(2, 290), np.zeros(10)).cumsum()
    assert forecast_series(total, [30])[2, 0] > total[-1] + 20
    falling = np.linspace(20, 0.8, 200) + rng.normal(0, 0.1, 200)
    assert forecast_series(falling, [40])[0, 0] == pytest.approx(-3.1, abs=1)


def test_distant_horizons_extrapolate_linearly():
    line = np.arange(100) + np.random.default_rng(0).normal(size=100)
    _, lower, upper = forecast_series(line, [200])[:, 0]
    assert -500 < lower < 299 < upper < 1_000


def test_growing_meters_are_forecast_beyond_their_fitted_range():
    totals = np.random.default_rng(0).exponential(size=(4, 700)).cumsum(1)
    forecast = Forecaster().fit(totals[:, :200]).forecast(totals[:, 600:699]).to_array()
    np.testing.assert_allclose(forecast.ravel(), totals[:, 699], rtol=0.1)


@pytest.mark.parametrize("is_month_end", [False, True])
def test_monthly_series_follow_the_calendar(is_month_end):
    dates = pl.date_range(date(2019, 1, 1), date(2024, 4, 1), "1mo", eager=True)
    dates = dates.dt.month_end() if is_month_end else dates
    data = uneven.read(
        pl.DataFrame({"date": dates[:-5], "sales": np.sin(np.arange(len(dates) - 5))})
    )
    model = Forecaster().fit(data)
    actual = model.forecast(data, "5mo").to_frame()["timestamp"].dt.date()
    assert actual.to_list() == dates[-5:].to_list()
    assert "mae/1mo" in uneven.evaluate(model, data, n_resamples=1)["scores"]


def test_intervals_follow_each_series_own_spread():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(160, 40)) * np.tile([1, 6], 80)[:, None]
    frame = Forecaster(max_epochs=3).fit(values).forecast(values).to_frame()
    quiet, noisy = (frame["upper"] - frame["lower"]).to_numpy().reshape(-1, 2).mean(0)
    assert noisy > 3 * quiet


def test_draws_average_to_the_forecast_of_skewed_and_categorical_channels():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "id": np.arange(100).repeat(20),
            "time": np.tile(np.arange(20), 100),
            "demand": (rng.random(2_000) < 0.25) * rng.exponential(3, 2_000),
            "mode": rng.choice(["fault", "idle", "run"], 2_000, p=[0.05, 0.35, 0.6]),
        }
    )
    data = uneven.read(frame, channels=["demand", "mode"])
    forecast = Forecaster(max_epochs=0).fit(data).forecast(data[:30], 2)
    for actual in (forecast.draw(300).mean((0, 1, 2)), forecast.to_array().mean((0, 1))):
        np.testing.assert_allclose(actual, data.to_array().mean((0, 1)), rtol=0.15, atol=0.01)


def test_history_shorter_than_a_cycle_is_reported():
    values = np.sin(np.arange(400) / 8) + np.random.default_rng(0).normal(0, 0.1, 400)
    with pytest.warns(uneven.Notice, match="longest fitted cycle"):
        Forecaster().fit([values]).forecast([values[:10]])
