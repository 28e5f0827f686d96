"""Imputation and sampling, for the generative time series models."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from samples import CHANNELS, irregular
from sklearn.base import clone

import uneven
from uneven import PVAE, InputError, LatentODE, PBiGAN, SeriesSet
from uneven.data.synthetic.ward import synthetic_ward

TRAIN, TEST = (irregular(*size, time_unit="h") for size in [(30,), (6, 1)])
KEY_COLUMNS = ["id", "time", "channel"]


@pytest.fixture(
    scope="module", params=[PVAE(), PBiGAN(), LatentODE(), PVAE(model_times=True)], ids=repr
)
def model(request):
    return clone(request.param).set_params(max_epochs=2).fit(TRAIN)


@pytest.fixture(scope="module")
def pvae():
    return PVAE(max_epochs=2).fit(TRAIN)


def make_linear_series(count, seed):
    """Return (masked, complete) values: two channels with one linear trend and noise std 0.3."""
    rng = np.random.default_rng(seed)
    trend = rng.normal(size=(count, 1)) + rng.normal(size=(count, 1)) * np.linspace(-1, 1, 12)
    complete = np.stack([trend, 50 - 10 * trend], 2) + rng.normal(0, 0.3, (count, 12, 2)) * [1, 10]
    return np.where(rng.random(complete.shape) < 0.5, np.nan, complete), complete


@pytest.mark.parametrize("model_class", [PVAE, PBiGAN, LatentODE, uneven.NeuralProcess])
def test_imputation_is_accurate_and_calibrated(model_class):
    epoch_count = 50 if model_class is uneven.NeuralProcess else 20  # Its latents converge slowly.
    fitted = model_class(
        max_epochs=epoch_count, width=16, n_latents=4, validation_fraction=0.3
    ).fit(make_linear_series(600, 0)[0])
    masked, complete = make_linear_series(300, 1)
    imputation, is_masked = fitted.impute(masked), np.isnan(masked)
    errors = (imputation.to_array() - complete) / [1, 10]
    assert errors[is_masked].std() < 0.55  # Mean imputation gives 1.2; the noise floor is 0.3.
    table = imputation.to_frame().with_columns(truth=complete.ravel()).filter(~pl.col("observed"))
    assert 0.85 < table["truth"].is_between(table["lower"], table["upper"]).mean() < 0.96
    draws = imputation.draw(50)[:, is_masked]
    assert (
        0.86
        < ((draws > table["lower"].to_numpy()) & (draws < table["upper"].to_numpy())).mean()
        < 0.94
    )
    samples = fitted.sample(500).to_array()
    assert np.corrcoef(samples.reshape(-1, 2).T)[0, 1] < -0.7


@pytest.mark.parametrize("model_class", [PVAE, PBiGAN])
def test_model_times_learns_value_dependent_sampling_rate(model_class):
    rng = np.random.default_rng(0)
    levels = rng.normal(size=500)
    times = [np.sort(rng.random(1 + rng.poisson(10 * np.exp(level / 2)))) for level in levels]
    data = SeriesSet.from_arrays(
        [
            rng.normal(level, 0.2, len(series_times))
            for level, series_times in zip(levels, times, strict=True)
        ],
        times,
    )
    model = model_class(model_times=True, max_epochs=15, width=16, n_latents=4).fit(data)
    table = model.sample(1000).to_frame().group_by("id").agg(pl.col("value").mean(), pl.len())
    assert np.corrcoef(table["value"], table["len"])[0, 1] > 0.6
    assert table["len"].mean() == pytest.approx(data.counts.mean(), rel=0.2)


def test_default_query_is_every_channel_at_observed_times(model):
    imputation = model.impute(TEST)
    table, array, inputs = imputation.to_frame(), imputation.to_array(), TEST.to_array()
    assert table.columns == [*KEY_COLUMNS, "value", "lower", "upper", "observed"]
    assert len(table) == 3 * len(TEST.times)
    assert table.filter("observed").select(*KEY_COLUMNS, "value").equals(TEST.to_frame())
    assert ((table["lower"] < table["value"]) == ~table["observed"]).all()
    assert ((table["value"] < table["upper"]) == ~table["observed"]).all()
    np.testing.assert_array_equal(array[~np.isnan(array)], table["value"])
    np.testing.assert_array_equal(array[~np.isnan(inputs)], inputs[~np.isnan(inputs)])


def test_draws_preserve_observations_and_are_batch_independent(model):
    draws, inputs = model.impute(TEST).draw(3), TEST.to_array()
    assert (draws[:, ~np.isnan(inputs)] == inputs[~np.isnan(inputs)]).all()
    single_series_draws = model.impute(TEST[4]).draw(3)[:, 0]
    np.testing.assert_allclose(draws[:, 4, : single_series_draws.shape[1]], single_series_draws)
    assert not np.allclose(model.impute(TEST[4]).draw(3, random_state=5)[:, 0], single_series_draws)
    table = model.impute(TEST).to_frame(draws=3)
    np.testing.assert_array_equal(table["draw_2"], draws[2][~np.isnan(draws[2])])


def test_samples_are_reproducible_series_sets(model, tmp_path):
    samples = model.sample(4, at=[3, "90min"])
    assert (samples.channels, samples.time_unit) == (CHANNELS, "h")
    assert samples.times.tolist() == [1.5, 3] * 4
    model.save(tmp_path / "saved.uneven")
    np.testing.assert_array_equal(
        uneven.load(tmp_path / "saved.uneven").sample(9).values, model.sample(9).values
    )
    assert not np.allclose(model.sample(4, at=[1.5, 3], random_state=1).values, samples.values)
    assert model.sample(2, every="10h").times.tolist() == [0, 10, 20, 30, 40] * 2
    assert np.isfinite(model.transform(model.sample(3))).all()


def test_query_table_order_is_preserved(pvae, tmp_path):
    all_points = pvae.impute(TEST, at=[2, 7, TEST.times[0]]).to_frame()
    queries = all_points.sample(20, seed=0, with_replacement=True)
    queries.select(KEY_COLUMNS).rename(str.upper).write_csv(tmp_path / "queries.csv", separator=";")
    for table in (
        queries.select(KEY_COLUMNS),
        queries.select(KEY_COLUMNS).to_pandas(),
        tmp_path / "queries.csv",
    ):
        actual = pvae.impute(TEST, at=table).to_frame()
        assert actual.select(KEY_COLUMNS).equals(queries.select(KEY_COLUMNS))
        np.testing.assert_allclose(actual["upper"], queries["upper"])
    subset = pvae.impute(TEST, at=queries.select("id", "time")[:1], channels=["HEAT", "pulse"])
    assert subset.to_frame()["channel"].to_list() == list(subset.channels) == ["heat", "pulse"]


def test_grid_query_covers_window_and_matches_observations(pvae):
    series = SeriesSet.from_arrays([[[5, np.nan, np.nan]] * 2], [[0.3, 60]], channels=CHANNELS)
    with pytest.warns(uneven.Notice) as notices:
        table = pvae.impute(series, every=0.1, channels="pulse").to_frame()
    assert all("outside the fitted window" in str(notice.message) for notice in notices)
    assert (len(notices), len(table), table["observed"].sum()) == (1, 601, 2)


def test_timestamps_are_returned_and_accepted_as_queries():
    table = synthetic_ward(20).with_columns(
        hour=pl.datetime(2024, 5, 1)
        + pl.duration(days="patient", minutes=(pl.col("hour") * 60).cast(int))
    )
    data = uneven.read(table.unique(["patient", "hour", "channel"]), exclude="outcome")
    model = PVAE(max_epochs=1).fit(data)
    observed = model.impute(data[3:5]).to_frame().filter("observed")
    assert set(observed["timestamp"]) == set(table.filter(pl.col("patient").is_in([4, 5]))["hour"])
    noon = datetime(2024, 5, 5, 12)
    actual = model.impute(data, at=pl.DataFrame({"patient": [4], "hour": [noon]})).to_frame()
    assert set(actual["timestamp"]) == {noon}
    assert noon - timedelta(hours=actual["time"][0]) == observed["timestamp"][0]


def test_imputation_preserves_events_constants_and_nonnegativity():
    values = np.abs(make_linear_series(20, 0)[0])[..., [0, 0, 1]] * [1, 0, 1] + [0, 7, 0]
    data = replace(
        SeriesSet.from_arrays(values, channels=["level", "fixed", "dose"]), events=("dose",)
    )
    model = PVAE(max_epochs=1).fit(data)
    table = model.impute(data, level=0.999).to_frame(draws=1)
    doses = table.filter(channel="dose")
    assert doses.select(*KEY_COLUMNS, "value").equals(data.to_frame().filter(channel="dose"))
    assert (table.filter(channel="fixed").select("value", "lower", "draw_0").to_numpy() == 7).all()
    assert table["lower"].min() == 0
    assert min(np.nanmin(model.impute(data).draw(20)), model.sample(50).values.min()) >= 0
    assert set(model.sample(2).to_frame()["channel"]) == {"level", "fixed"}


def test_unobserved_channel_is_unbounded_and_constant_channel_is_ignored():
    values = make_linear_series(20, 0)[0][..., [0, 1, 1]] * [1, 0, np.nan]
    model, test_values = PVAE(max_epochs=1).fit(values), np.add(values, [0, 5, 0])
    test_values[:, 0, 2] = 9
    with pytest.warns(uneven.Notice, match="channel_2"):
        imputation = model.impute(test_values)
    np.testing.assert_array_equal(imputation.to_array()[..., 2], np.nan_to_num(test_values[..., 2]))
    assert imputation.to_frame().filter(channel="channel_2")["upper"].max() == np.inf
    np.testing.assert_allclose(model.transform(test_values), model.transform(values))
    np.testing.assert_array_equal(imputation.times, np.tile(np.arange(12), (20, 1)))


def test_query_table_uses_time_format_of_source():
    table = pl.DataFrame(
        {"id": 1, "date": "03/04/2020", "time": ["08:00", "09:30", "11:00"], "hr": [1, 5, 2]}
    )
    data = uneven.read(table, time_format="%d/%m/%Y %H:%M")
    actual = PVAE(max_epochs=1).fit(data).impute(data, at=table[1:2].drop("hr")).to_frame()
    assert actual.select("time", "value", "observed").row(0) == (1.5, 5, True)


def test_empty_series_is_imputed_from_prior(model):
    empty = SeriesSet.from_arrays([np.empty((0, 3))], [[]], channels=CHANNELS)
    with pytest.warns(uneven.Notice, match="prior"):
        assert model.impute(empty).to_frame().is_empty()
    curves = model.sample(2000, at=[20], noise=False).to_array()
    np.testing.assert_allclose(model.impute(empty, at=[20]).to_array()[0], curves.mean(0), atol=0.2)


def test_unlabelled_series_contribute_to_training():
    labels = [label if index < 10 else None for index, label in enumerate(TRAIN.labels)]
    perturbed = replace(TRAIN, values=np.r_[TRAIN.values[:-2], TRAIN.values[-2:][::-1]])
    first, second = (
        PVAE(max_epochs=1).fit(data, labels).transform(TEST) for data in (TRAIN, perturbed)
    )
    assert not np.allclose(first, second)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"at": [1], "every": 1}, "not both"),
        ({"at": [np.nan]}, "NaN"),
        ({"at": []}, "non-empty 1-D list"),
        ({"at": pl.DataFrame({"id": ["nobody"], "time": [1]})}, "'nobody' match no series"),
        (
            {"at": pl.DataFrame({"id": ["s1-0"], "when": [1]})},
            "expected one 'time' column",
        ),
        ({"at": pl.DataFrame({"id": ["s1-0"], "time": ["2024-05-30"]})}, "holds dates"),
        ({"every": 0}, "positive"),
        ({"every": "1ns"}, "limit"),
        ({"channels": ["mood"]}, "no channel 'mood'"),
        ({"level": 90}, "probability"),
    ],
)
def test_invalid_query_raises_input_error(pvae, keywords, message):
    with pytest.raises(InputError, match=message):
        pvae.impute(TEST, **keywords)


def test_predict_after_unsupervised_fit_raises_input_error(pvae):
    with pytest.raises(InputError, match="without labels"):
        pvae.predict(TEST)


def test_plot_imputation_shows_observations_and_estimates(pvae):
    figure = uneven.plot_imputation(pvae, TEST[0], ["heat", "pulse"])
    assert [axes.get_ylabel() for axes in figure.axes] == ["heat", "pulse"]
    curve, points = figure.axes[1].lines
    np.testing.assert_array_equal(
        points.get_ydata(), TEST[0].to_frame().filter(channel="pulse")["value"]
    )
    expected = pvae.impute(TEST[0], at=curve.get_xdata(), channels="pulse").to_array().ravel()
    np.testing.assert_allclose(curve.get_ydata(), expected)


def test_synthetic_waves_have_expected_amplitudes_and_sampling():
    observed, dense = uneven.synthetic_waves(500, random_state=1)
    curves, table = dense.to_array(), observed.to_frame()
    np.testing.assert_allclose(np.abs(curves).max(1), np.tile([0.8, 0.5, 1], (500, 1)), atol=0.01)
    assert observed.counts.mean() == pytest.approx(3 * 7.5, rel=0.03)
    times = pl.col("time")
    assert (
        0.24 < table.select((times.max() - times.min()).over("id", "channel").max()).item() < 0.25
    )
    channel_rows = table.filter(id=7, channel="f2")
    np.testing.assert_allclose(
        channel_rows["value"],
        np.interp(channel_rows["time"], dense[7].times, curves[7, :, 1]),
        atol=0.04,
    )
