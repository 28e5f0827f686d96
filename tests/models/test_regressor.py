"""`Regressor` recovers known targets, and its intervals have the stated coverage."""

import copy
import re
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn.metrics import r2_score

import uneven
from uneven import InputError, Regressor, SeriesSet


def make_levels(series_count, seed):
    """Return series that scatter around a standard normal level, the levels, and a generator."""
    rng = np.random.default_rng(seed)
    levels = rng.normal(size=series_count)
    values = levels[:, None] + 0.2 * rng.normal(size=(series_count, 10))
    return SeriesSet.from_arrays(values), levels, rng


def fit_regressor(data, y, **keywords):
    return Regressor(n_folds=3, n_jobs=1).fit(data, y, **keywords)


def compute_coverage(bounds, y):
    return np.mean((bounds[..., 0] <= y) & (y <= bounds[..., 1]), axis=0)


def sample_targets(levels, rng):
    """Return a frame of targets with known conditional distributions."""
    noise = rng.normal(size=(4, len(levels)))
    is_positive = levels + noise[2] > 1.19  # in 20% of the series
    return pd.DataFrame(
        {
            "heteroscedastic": levels + np.where(np.abs(levels) > 0.7, 0.9, 0.15) * noise[0],
            "lognormal": np.exp(0.5 * levels + 0.8 * noise[1]),
            "zero_inflated": is_positive * rng.gamma(4, 5, len(levels)),
            "saturated": (85 + 20 * levels + 8 * noise[3]).clip(max=97),
        }
    )


@pytest.fixture(scope="module")
def model():
    data, levels, rng = make_levels(601, 0)
    y = sample_targets(levels, rng)
    y.loc[::4, "saturated"] = np.nan
    return fit_regressor(data, y)


@pytest.fixture(scope="module")
def holdout():
    data, levels, rng = make_levels(2_000, 1)
    return data, levels, sample_targets(levels, rng)


@pytest.fixture(scope="module")
def small_model():
    data, levels, _ = make_levels(20, 0)
    return fit_regressor(data, levels)


@pytest.mark.parametrize(("level", "tolerance"), [(0.9, 0.04), (0.6, 0.06)])
def test_intervals_have_the_stated_coverage(model, holdout, level, tolerance):
    data, _, y = holdout
    bounds = model.predict_interval(data, level)
    assert bounds.shape == (len(data), 4, 2)
    coverage = compute_coverage(bounds, y.to_numpy())
    assert (coverage > level - tolerance).all()
    assert (coverage[:2] < level + tolerance).all()  # Ties at a limit can only add coverage.


def test_intervals_are_wider_where_the_noise_is_larger(model, holdout):
    data, levels, _ = holdout
    widths = np.diff(model.predict_interval(data)[:, 0])[:, 0]
    assert widths[np.abs(levels) > 1].mean() > 2.5 * widths[np.abs(levels) < 0.4].mean()


def test_outputs_stay_within_evident_limits(model, holdout):
    data = holdout[0]
    bounds, predictions = model.predict_interval(data, 0.99), model.predict(data)
    assert bounds[:, 2].min() == 0
    assert min(bounds[:, 1].min(), predictions[:, 1:3].min()) >= 0
    assert predictions[:, 3].max() <= bounds[:, 3].max() == 97


def test_mean_and_median_of_a_skewed_target_match_their_formulas(model, holdout):
    data, levels, y = holdout
    medians = np.exp(0.5 * levels)
    for statistic, expected in (("mean", medians * np.exp(0.8**2 / 2)), ("median", medians)):
        predictions = copy.copy(model).set_params(statistic=statistic).predict(data)[:, 1]
        assert np.abs(predictions - expected).mean() < 0.17 * expected.mean()
    assert model.predict(data)[:, 2].mean() == pytest.approx(y["zero_inflated"].mean(), rel=0.2)


def test_score_is_r2_over_known_targets(model, holdout):
    data, y = holdout[0][:200], holdout[2][:200].copy()
    y.loc[:99, "lognormal"] = np.nan
    predictions = model.predict(data)
    expected = [
        r2_score(y[name].dropna(), predictions[y[name].notna(), index])
        for index, name in enumerate(y)
    ]
    assert expected[3] > 0.7
    assert model.score(data, y) == pytest.approx(np.mean(expected))
    assert model.score(data, y.iloc[:, ::-1]) == pytest.approx(np.mean(expected))


def test_empty_series_gets_the_marginal_prediction_and_interval(model, holdout):
    _, levels, rng = make_levels(601, 0)
    empty = SeriesSet.from_arrays(np.r_[np.full((1, 10), np.nan), np.ones((1, 10))])
    with pytest.warns(uneven.Notice, match="No observations in 1 series"):
        predictions, bounds = model.predict(empty)[0], model.predict_interval(empty)[0]
    np.testing.assert_allclose(predictions[:3], sample_targets(levels, rng).mean()[:3])
    coverage = compute_coverage(bounds, holdout[2].to_numpy())
    assert ((coverage > 0.87) & (coverage < 0.98)).all()


def test_saved_file_holds_no_target_and_no_row_per_series(model, holdout, tmp_path):
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        tensors = safetensors.numpy.load(archive.read("tensors.safetensors"))
        manifest = archive.read("manifest.json")
    assert not any(601 in tensor.shape for tensor in tensors.values())
    _, levels, rng = make_levels(601, 0)
    saved_numbers = np.concatenate(
        [
            np.array(re.findall(rb"\d+\.\d+", manifest), float),
            *(tensor.ravel() for tensor in tensors.values() if tensor.dtype == float),
        ]
    )
    values = sample_targets(levels, rng).to_numpy()[:, :2].T
    scores = [
        own.transform(row) for own, row in zip(model.target_transforms_, values, strict=False)
    ]
    assert not np.isin(np.abs([*values, *scores]), np.abs(saved_numbers)).any()
    data = holdout[0][:5]
    restored = uneven.load(tmp_path / "model")
    np.testing.assert_array_equal(restored.predict_interval(data), model.predict_interval(data))


def test_level_beyond_the_sample_gives_infinite_bounds_with_notice(small_model, holdout):
    data = holdout[0][:3]
    assert np.isfinite(small_model.predict_interval(data, 0.9)).all()
    with pytest.warns(uneven.Notice, match="level 0.99 requires at least 199"):
        bounds = small_model.predict_interval(data, 0.99)
    np.testing.assert_array_equal(bounds, [[-np.inf, np.inf]] * 3)


@pytest.mark.parametrize("level", [0, 1, 90, np.nan, "0.9", True])
def test_invalid_level_raises_input_error(small_model, holdout, level):
    with pytest.raises(InputError, match="`level=`"):
        small_model.predict_interval(holdout[0][:3], level)


@pytest.mark.parametrize(("offset", "factor"), [(0, 1e-12), (1e9, 0.01), (0, 1e30)])
def test_accuracy_is_independent_of_the_target_unit(holdout, offset, factor):
    data, levels, _ = make_levels(60, 2)
    predictions = fit_regressor(data, offset + factor * levels).predict(holdout[0][:200])
    assert r2_score(holdout[1][:200], (predictions - offset) / factor) > 0.97


def test_target_proportional_to_heavy_tailed_peaks_is_recovered():
    rng = np.random.default_rng(0)
    values = rng.random((300, 30))
    values[np.arange(300), rng.integers(5, 25, 300)] = rng.uniform(5, 40, 300)
    y = values.sum(axis=1)
    assert fit_regressor(values[:200], y[:200]).score(values[200:], y[200:]) > 0.99


def test_sample_weight_selects_between_conflicting_targets(holdout):
    data, levels, _ = make_levels(120, 3)
    is_even = np.arange(120) % 2 == 0
    y, weights = np.where(is_even, levels, -levels), np.where(is_even, 1, 1e-3)
    fitted = fit_regressor(data, y, sample_weight=weights)
    assert fitted.score(holdout[0][:200], holdout[1][:200]) > 0.9


def test_intervals_cover_new_groups():
    def make_subjects(seed):
        """Four near copies of each subject's series share a target that no series predicts."""
        rng = np.random.default_rng(seed)
        groups = np.arange(200) // 4
        values = rng.normal(size=(50, 10))[groups] + 0.01 * rng.normal(size=(200, 10))
        return SeriesSet.from_arrays(values, groups=groups, labels=rng.normal(size=50)[groups])

    train, test = make_subjects(0), make_subjects(1)
    bounds = fit_regressor(train, train.labels).predict_interval(test)
    assert compute_coverage(bounds, test.labels) > 0.75


def test_constant_target_is_predicted_with_notice(holdout):
    with pytest.warns(uneven.Notice, match="y is always 7.5"):
        fitted = fit_regressor(holdout[0][:24], [7.5] * 24)
    assert fitted.predict(holdout[0][30:32]).tolist() == [7.5, 7.5]
    assert fitted.predict_interval(holdout[0][30:32]).tolist() == [[7.5, 7.5]] * 2


def test_two_series_of_one_group_fit_with_notice(holdout):
    data = replace(holdout[0][:2], groups=np.array(["a", "a"]))
    with pytest.warns(uneven.Notice, match="one group"):
        fitted = fit_regressor(data, [[1.0], [2.0]])
    predictions = fitted.predict(holdout[0][:5])
    assert predictions.shape == (5, 1)
    assert np.isfinite(predictions).all()


def test_invalid_fit_arguments_raise_input_error(holdout):
    data = holdout[0][:4]
    with pytest.raises(InputError, match="`statistic=`"):
        Regressor(statistic="mode").fit(data, [1, 2, 3, 4])
    with pytest.raises(InputError, match="'1' of y is known for 0 series with observations"):
        fit_regressor(data, [[1, None], [2, None], [3, 1], [4, 2]], sample_weight=[1, 1, 0, 0])
