"""Finite domains (tables and images), for every model that supports them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import uneven
from uneven import (
    MIWAE,
    PVAE,
    InputError,
    MisGAN,
    NeuralProcess,
    PartialVAE,
    PBiGAN,
    SeriesSet,
    hide,
)

MODELS = [
    *(PVAE(), PBiGAN(), MisGAN(), MIWAE(), PartialVAE(), NeuralProcess()),
    *(PVAE(model_times=True), PBiGAN(model_times=True, likelihood="gaussian")),
]


def to_series_set(array, **options):
    return SeriesSet.from_arrays(array, layout="table" if array.ndim == 2 else "images", **options)


def make_masked_samples(count, shape, seed=0):
    return hide(
        to_series_set(np.random.default_rng(seed).random((count, *shape))), 0.4, random_state=seed
    )


def make_striped_images(count, seed):
    """Images of 8 × 8, each with bright rows or bright columns."""
    rng = np.random.default_rng(seed)
    image = np.broadcast_to(np.arange(8) % 4 < 2, (8, 8))
    orientations = rng.integers(2, size=count)
    return np.where(orientations[:, None, None], image, image.T) * 0.8 + 0.1, orientations


def make_correlated_columns(count, seed):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(count, 1)) + rng.normal(0, 0.2, (count, 6))) * COLUMN_SCALES + 1000


COLUMN_SCALES = np.array([1, -1, 50, 1, 0.01, -3])


@pytest.mark.parametrize("shape", [(5,), (5, 9), (6, 3, 3)], ids=str)
@pytest.mark.parametrize("template", MODELS, ids=repr)
def test_imputation_preserves_shape_and_observed_values(template, shape, tmp_path):
    model = clone(template).set_params(max_epochs=1, width=4).fit(make_masked_samples(24, shape))
    inputs = make_masked_samples(5, shape, seed=1).to_array()
    inputs[0] = np.nan
    imputation, is_observed = model.impute(test_data := to_series_set(inputs)), ~np.isnan(inputs)
    imputed, draws = imputation.to_array(), imputation.draw(2)
    assert (imputed.shape, draws.shape) == (inputs.shape, (2, *inputs.shape))
    for completed in (imputed, *draws):
        assert np.isfinite(completed).all()
        np.testing.assert_array_equal(completed[is_observed], inputs[is_observed])
    assert (draws[0] != draws[1]).any()
    np.testing.assert_array_equal(imputation.to_series().to_array(), imputed)
    np.testing.assert_allclose(model.impute(test_data[3]).to_array()[0], imputed[3], atol=1e-5)
    samples = model.sample(3)
    assert (samples.domain, samples.is_complete) == (shape, True)
    model.save(tmp_path / "saved.uneven")
    loaded = uneven.load(tmp_path / "saved.uneven")
    np.testing.assert_array_equal(loaded.impute(test_data).to_array(), imputed)
    np.testing.assert_array_equal(loaded.sample(3).values, samples.values)


@pytest.mark.parametrize("model_class", [PVAE, PBiGAN, MisGAN, PartialVAE, NeuralProcess])
def test_learns_to_impute_and_classify_images(model_class):
    (train_images, labels), (complete, orientations) = (
        make_striped_images(256, 0),
        make_striped_images(60, 1),
    )
    model = model_class(max_epochs=12, width=8, learning_rate=4e-3).fit(
        hide(to_series_set(train_images), 0.7), labels
    )
    test_data = hide(to_series_set(complete), 0.7, random_state=1)
    errors = (model.impute(test_data).to_array() - complete)[np.isnan(test_data.to_array())]
    assert np.sqrt(np.mean(errors**2)) < 0.17  # Mean imputation has an RMSE of 0.28.
    assert model.score(test_data, orientations) > 0.9


def test_table_imputation_is_accurate_and_calibrated():
    model = MIWAE(max_epochs=25).fit(hide(to_series_set(make_correlated_columns(500, 0)), 0.3))
    complete = make_correlated_columns(400, 1)
    test_data = hide(to_series_set(complete), 0.3, random_state=1)
    imputation, is_masked = model.impute(test_data), np.isnan(test_data.to_array())
    assert ((imputation.to_array() - complete) / COLUMN_SCALES)[
        is_masked
    ].std() < 0.3  # The optimum is 0.23.
    table = imputation.to_frame()
    is_covered = (table["lower"] <= complete.ravel()) & (table["upper"] >= complete.ravel())
    assert 0.85 < is_covered.filter(is_masked.ravel()).mean() < 0.96


@pytest.mark.parametrize("template", [PVAE(model_times=True), PBiGAN(model_times=True)], ids=repr)
def test_learned_mask_depends_on_values(template):
    complete = make_correlated_columns(500, 0)
    complete[complete[:, 0] > 1000, 3:] = np.nan
    model = clone(template).set_params(max_epochs=25).fit(to_series_set(complete))
    samples = model.sample(1000, masked=True).to_array()
    is_missing, is_high = np.isnan(samples[:, 3:]).mean(1), samples[:, 0] > 1000
    assert is_missing[is_high].mean() - is_missing[~is_high].mean() > 0.5


def test_misgan_masks_match_missing_rate_and_cover_all_color_channels():
    data = hide(to_series_set(np.random.default_rng(0).random((200, 6, 6, 3))), 0.75)
    is_missing = np.isnan(
        MisGAN(max_epochs=6, width=4).fit(data).sample(500, masked=True).to_array()
    )
    assert (is_missing == is_missing[..., :1]).all()
    assert is_missing.mean() == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    ("scale", "likelihood", "max_value"),
    [(1, "bernoulli", 1), (255, "bernoulli", 255), (-9, "gaussian", 0)],
)
def test_samples_have_input_pixel_scale(scale, likelihood, max_value):
    pixels = np.random.default_rng(0).integers(2, size=(30, 4, 4)) * scale
    model = PVAE(max_epochs=1, width=4).fit(hide(to_series_set(pixels), 0.5))
    assert model.defaults_["likelihood"] == likelihood
    samples = model.sample(50).values
    assert abs(samples.mean() / scale - 0.5) < 0.6
    assert not max_value or set(samples) == {0, max_value}


def test_table_columns_are_matched_by_name():
    frame = pd.DataFrame(
        make_masked_samples(30, (3,)).to_array(), columns=["a", "b", "c"]
    ).convert_dtypes()
    model = MIWAE(max_epochs=1).fit(to_series_set(frame))
    imputed = model.impute(to_series_set(frame)).to_array()
    np.testing.assert_array_equal(
        model.impute(to_series_set(frame[["c", "a", "b"]])).to_array(), imputed[:, [2, 0, 1]]
    )
    assert model.impute(to_series_set(frame[["b", "c"]])).to_array().shape == (30, 2)
    with pytest.raises(InputError, match="'d'"):
        model.impute(to_series_set(frame.assign(d=1.0)))


def test_posterior_samples_are_centered_on_embedding():
    data = make_masked_samples(20, (4, 4))
    model = PVAE(max_epochs=1, width=4, n_latents=2, n_flows=0).fit(data)
    draws = model.draw_latents(data[:3], 4000)
    assert draws.shape == (4000, 3, 2)
    assert (np.abs(draws.mean(0) - model.transform(data[:3])) < 0.1 * draws.std(0)).all()


def test_domain_mismatch_raises_input_error():
    images = make_masked_samples(20, (4, 4))
    model = PVAE(max_epochs=1, width=4).fit(images)
    for invalid_call, message in [
        (
            lambda: model.impute(make_masked_samples(2, (4, 5))),
            "images of 4 × 5; expected images of 4 × 4",
        ),
        (lambda: model.impute(images.to_array()), "layout='images'"),
        (lambda: model.impute(to_series_set(255 * images.to_array())), "Rescale"),
        (lambda: model.impute(images, every=1), "no times"),
        (lambda: model.sample(2, masked=True), "model_times"),
        (lambda: uneven.LatentODE().fit(images), "needs time series"),
        (lambda: uneven.Imputer().fit(images), "needs time series"),
        (
            lambda: PVAE(likelihood="bernoulli").fit(to_series_set(make_correlated_columns(9, 0))),
            "from 0 to 1",
        ),
        (lambda: PVAE(likelihood="poisson").fit(images), "must be one of"),
        (lambda: images.resample(1), "Only time series"),
        (lambda: hide(make_masked_samples(2, (4,)), 0.5, "square"), "'square' requires images"),
    ]:
        with pytest.raises(InputError, match=message):
            invalid_call()


@pytest.mark.parametrize(
    ("values", "layout", "message"),
    [
        (np.ones(4), "table", "rows, columns"),
        (np.ones((2, 3, 4)), "table", "rows, columns"),
        (np.ones((4, 4)), "images", "images, height, width"),
        (np.ones((2, 3, 8, 8)), "images", "expected the color axis last"),
        ([np.ones((4, 4)), np.ones((4, 5))], "images", "one shape"),
        (np.ones((1, 600, 600)), "images", "limit"),
        ([["a"]], "table", "numbers"),
    ],
)
def test_invalid_shape_raises_input_error(values, layout, message):
    with pytest.raises(InputError, match=message):
        SeriesSet.from_arrays(values, layout=layout)


def test_square_and_dropout_masks_have_expected_geometry_and_rate():
    images = to_series_set(np.random.default_rng(0).random((400, 28, 28, 3)))
    is_observed = ~np.isnan(hide(images, 0.9, "square").to_array())
    assert (is_observed.sum((1, 2)) == 81).all()
    for axis in (1, 2):
        spans = is_observed.any((axis, 3))
        assert (spans.sum(1) == 9).all()
        assert set(spans.argmax(1)) == set(range(20))
    masked_twice = hide(hide(images, 0.5), 0.8, random_state=1).to_array()
    assert np.isnan(masked_twice).mean() == pytest.approx(0.9, abs=0.003)
    assert (np.isnan(masked_twice) == np.isnan(masked_twice[..., :1])).all()
    assert np.nanmax(np.abs(masked_twice - images.to_array())) == 0
