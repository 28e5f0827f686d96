"""`Forecaster`: accuracy against known processes, calibration, causality and awkward input."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import uneven
from uneven import Forecaster, InputError, SeriesSet
from uneven.data.outcome_times import remove_later_steps

LENGTH = 30


def simulate_lagged_values(count, seed):
    """Channel 0 is autoregressive, and channel 1 repeats it one step later."""
    rng = np.random.default_rng(seed)
    driver = lfilter([1], [1, -0.8], rng.normal(size=(count, 2 * LENGTH)))[:, -LENGTH - 1 :]
    return np.stack([driver[:, 1:], driver[:, :-1] + rng.normal(0, 0.2, (count, LENGTH))], 2)


def build_series(values):
    return SeriesSet.from_arrays(values, np.arange(values.shape[1]), time_unit="h")


def get_estimates(forecast):
    return forecast.to_frame()["value", "lower", "upper"].to_numpy().T


@pytest.fixture(scope="module")
def model():
    return Forecaster(max_epochs=3).fit(build_series(simulate_lagged_values(300, 0)))


def test_forecasts_approach_the_optimum_and_use_other_channels(model):
    values = simulate_lagged_values(400, 1)
    forecast = model.forecast(build_series(values[:, :20]), "5h").to_array()
    optimum = values[:, 19, :1] * 0.8 ** np.arange(1, 6)
    assert np.sqrt(np.mean((forecast[..., 0] - optimum) ** 2)) < 0.25
    assert np.sqrt(np.mean((forecast[:, 0, 1] - values[:, 20, 1]) ** 2)) < 0.45


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_and_widen_with_the_horizon(model, level):
    values = simulate_lagged_values(1_500, 2)
    forecast = model.forecast(build_series(values[:, :20]), 8, level=level)
    _, lower, upper = get_estimates(forecast).reshape(3, -1, 8, 2)
    is_covered = (lower <= values[:, 20:28]) & (values[:, 20:28] <= upper)
    np.testing.assert_allclose(is_covered.mean((0, 2)), level, atol=0.07)
    assert (np.diff((upper - lower).mean(0)[[0, 1, 3, 7]], axis=0) > 0).all()


def test_draws_have_the_errors_correlation_and_the_intervals_width(model):
    series = build_series(simulate_lagged_values(1, 3))
    forecast = model.forecast(series, 6, channels="channel_0")
    draws = forecast.draw(4_000)[:, 0, :, 0]
    _, lower, upper = get_estimates(forecast)
    np.testing.assert_allclose(((lower < draws) & (draws < upper)).mean(0), 0.9, atol=0.02)
    variances = np.cumsum(0.64 ** np.arange(6))
    expected = 0.8 * np.sqrt(variances[:-1] / variances[1:])
    np.testing.assert_allclose(np.diag(np.corrcoef(draws.T), 1), expected, atol=0.12)


@pytest.mark.parametrize("seed", range(4))
def test_result_at_a_time_ignores_all_that_follows(model, seed):
    rng = np.random.default_rng(seed)
    values, time = simulate_lagged_values(6, seed), rng.uniform(-1, 20)
    values[rng.random(values.shape) < 0.3] = np.nan
    changed = values.copy()
    later = changed[:, int(np.floor(time)) + 1 :]
    later[:] = np.where(rng.random(later.shape) < 0.5, np.nan, rng.normal(0, 3, later.shape))
    data = build_series(values)
    expected = get_estimates(model.forecast(data, at=[time]))
    for other in (build_series(changed), remove_later_steps(data, np.full(6, time))):
        np.testing.assert_allclose(
            get_estimates(model.forecast(other, at=[time])), expected, atol=1e-9
        )


def test_network_outputs_are_independent_of_batch_and_survive_saving(model, tmp_path):
    values = simulate_lagged_values(5, 4)
    values[1], values[2, 1:] = np.nan, np.nan
    data = build_series(values)
    expected = get_estimates(model.forecast(data, [1, 500]))
    model.save(tmp_path / "model.uneven")
    loaded = uneven.load(tmp_path / "model.uneven")
    assert loaded.correction_ is not None
    assert np.isfinite(expected).all()
    actual = np.hstack([get_estimates(loaded.forecast(series, [1, 500])) for series in data])
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_network_is_dropped_where_it_does_not_help():
    assert Forecaster().fit(np.random.default_rng(0).normal(size=(1, 2_000))).correction_ is None


def test_one_long_incomplete_series_continues_its_cycles():
    rng, hours = np.random.default_rng(0), np.arange(1_200.0)
    signal = 3 * np.sin(2 * np.pi * hours / 24) + np.cos(2 * np.pi * hours / 168) + hours / 200
    kept = np.flatnonzero(rng.random(1_100) > 0.3)
    values = signal[kept] + rng.normal(0, 0.5, len(kept))
    data = SeriesSet.from_arrays([values], [hours[kept]], channels=["load"], time_unit="h")
    model = Forecaster().fit(data)
    np.testing.assert_allclose(model.periods_["load"][:2], [24, 168])
    forecast = model.forecast(data, at=hours[1_100:]).to_array().ravel()
    assert np.sqrt(np.mean((forecast - signal[1_100:]) ** 2)) < 0.25


def test_proportional_growth_is_continued():
    months = np.arange(168)
    expected = 100 * np.exp(0.01 * months + 0.2 * np.sin(np.pi * months / 6))
    history = [expected[:144] * np.random.default_rng(0).lognormal(0, 0.03, 144)]
    actual = Forecaster().fit(history).forecast(history, 24).to_array().ravel()
    np.testing.assert_allclose(actual, expected[144:], rtol=0.07)


def test_mostly_zero_channel_is_covered_without_negative_bounds():
    rng = np.random.default_rng(0)
    values = (rng.random((600, 12)) < 0.2) * rng.exponential(size=(600, 12))
    model = Forecaster(max_epochs=0).fit(values[:200])
    _, lower, upper = get_estimates(model.forecast(values[200:, :9], 3))
    assert lower.min() == 0
    assert np.mean((lower <= values[200:, 9:].ravel()) & (values[200:, 9:].ravel() <= upper)) > 0.88


def test_rows_carry_timestamps_from_each_series_last_observation():
    start = datetime(2024, 3, 1)
    rows = [("a", 0, 1.0), ("a", 1, 3.0), ("a", 2, 2.0), ("a", 5, 4.0), ("b", 30, 2.5)]
    frame = pl.DataFrame(
        [(name, start + timedelta(hours=hour), value) for name, hour, value in rows],
        ["id", "time", "level"],
        orient="row",
    )
    data = uneven.read(frame)
    result = Forecaster().fit(data).forecast(data, "150min").to_frame()
    expected = [start + timedelta(hours=last + step) for last in (5, 30) for step in (1, 2, 2.5)]
    assert result["timestamp"].to_list() == expected
    assert np.isfinite(result["value", "lower", "upper"].to_numpy()).all()


def test_constant_channel_keeps_its_last_value_and_bounds_hold():
    values = np.stack([np.full((20, 10), 7.0), np.tile(np.arange(10.0), (20, 1))], 2)
    data = SeriesSet.from_arrays(values, channels=["constant", "ramp"])
    model = Forecaster(bounds={"ramp": (None, 9.5)}).fit(data)
    forecast = model.forecast(replace(data, values=data.values + 0.25), 4).to_array()
    np.testing.assert_allclose(forecast[..., 0], 7.25)
    assert forecast[..., 1].max() <= 9.5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ahead": -1}, "positive durations"),
        ({"ahead": 1, "at": [40]}, "not both"),
        ({"ahead": [1, 2], "every": 1}, "lists the horizons"),
        ({"ahead": 1e12}, "Request fewer"),
        ({"level": 90}, "between 0 and 1"),
        ({"channels": "pulse"}, "pulse"),
    ],
)
def test_invalid_request_names_its_cause(model, keywords, message):
    with pytest.raises(InputError, match=message):
        model.forecast(build_series(simulate_lagged_values(1, 0)), **keywords)


def test_backtest_scores_match_the_known_errors_of_the_process():
    rng = np.random.default_rng(0)
    train, test = lfilter([1], [1, -0.5], rng.normal(size=(2, 150, LENGTH)))
    model = Forecaster(max_epochs=0).fit(train)
    scores = uneven.evaluate(model, test, times=[1, 4], n_resamples=20)["scores"]
    scale = model.preprocessor_.scaler.scales[0]
    assert scores["rmse/1"]["value"] * scale == pytest.approx(1, rel=0.05)
    last_value_rmse = np.sqrt(np.mean(np.diff(test) ** 2))
    assert scores["rmse/1"]["baseline"] * scale == pytest.approx(last_value_rmse, rel=0.03)
    assert scores["coverage/4"]["value"] == pytest.approx(0.9, abs=0.03)


def test_single_series_is_cross_validated_on_later_periods(monkeypatch):
    fitted_lengths, fit = [], Forecaster.fit
    monkeypatch.setattr(
        Forecaster, "fit", lambda self, X: fitted_lengths.append(len(X.times)) or fit(self, X)
    )
    values = np.sin(np.arange(201)) + np.random.default_rng(0).normal(0, 0.1, 201)
    with pytest.warns(uneven.Notice, match="later period"):
        scores = uneven.cross_validate(Forecaster(), [values], n_folds=2)["scores"]
    assert fitted_lengths == [101, 151]
    assert scores["mae"]["mean"] < scores["mae"]["baseline"] / 3


def test_plot_has_a_fan_for_each_channel(model):
    figure = uneven.plot_forecast(model, build_series(simulate_lagged_values(1, 0)), "6h")
    assert [len(axes.collections) for axes in figure.axes] == [3, 3]
    assert figure.axes[0].lines[-1].get_xdata()[-1] == LENGTH + 5
