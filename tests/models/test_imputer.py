from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from samples import irregular, walks
from sklearn.pipeline import make_pipeline

import uneven
from uneven import Imputer, InputError, SeriesSet
from uneven.models.imputation.candidates import CandidateEstimates
from uneven.models.imputation.residuals import ResidualModel
from uneven.nn import ObservationBatch
from uneven.nn.networks.imputation import ImputationNetwork
from uneven.nn.training.trainer import use_torch_seed


def make_correlated_walks(count, length=30, seed=0):
    """Return three channels: a random walk, 2 * walk + 0.2 * noise, and independent noise."""
    rng = np.random.default_rng(seed)
    walk, perturbation, noise = rng.normal(size=(3, count, length))
    return np.stack([walk.cumsum(1), 2 * walk.cumsum(1) + 0.2 * perturbation, noise], 2)


def mask_values(values, fraction=0.15):
    is_masked = np.random.default_rng(1).random(values.shape) < fraction
    return np.where(is_masked, np.nan, values), is_masked


def interpolate_linearly(values, times=None):
    def interpolate_channel(channel_values):
        steps = np.arange(len(channel_values)) if times is None else times
        return np.interp(
            steps, steps[~np.isnan(channel_values)], channel_values[~np.isnan(channel_values)]
        )

    return np.apply_along_axis(interpolate_channel, 1, values)


@pytest.fixture(scope="module")
def model():
    return Imputer(width=16, max_epochs=8).fit(mask_values(make_correlated_walks(400))[0])


def test_leave_one_out_forward_pass_equals_explicit_removal():
    batch = ObservationBatch.of(irregular(3), dtype=torch.float64)
    batch = replace(batch, values=batch.values.float(), static=batch.static.float())
    with use_torch_seed(0):
        network = ImputationNetwork(3, 0, 8).requires_grad_(False)
        for parameter in network.parameters():
            parameter.normal_(std=0.2)
    network.fit_channel_statistics(batch)
    expected = [
        torch.cat(network(batch.where(~is_target), batch.where(is_target)))
        for is_target in torch.eye(len(batch.values), dtype=bool)
    ]
    torch.testing.assert_close(torch.stack(network(batch, batch), 1), torch.stack(expected))


def test_outperforms_interpolation_with_calibrated_intervals(model):
    complete = make_correlated_walks(300, seed=2)
    masked, is_masked = mask_values(complete)
    errors, interpolation_errors = (
        abs(estimates - complete)
        for estimates in (model.impute(masked).to_array(), interpolate_linearly(masked))
    )
    assert not errors[~is_masked].any()
    assert (errors.sum((0, 1)) / interpolation_errors.sum((0, 1)) < [0.5, 0.5, 0.9]).all()
    for level in (0.5, 0.9):
        table = model.impute(masked, level=level).to_frame()
        is_covered = (table["lower"] <= complete.ravel()) & (table["upper"] >= complete.ravel())
        assert is_covered.filter(is_masked.ravel()).mean() == pytest.approx(level, abs=0.05)


def test_missing_channel_is_inferred_from_other_channels(model):
    complete = make_correlated_walks(50, seed=3)
    imputed = model.impute(complete * [1, np.nan, 1]).to_array()
    assert abs(imputed - complete)[..., 1].mean() < 0.2 * complete[..., 1].std()


def test_draws_match_intervals_and_error_correlations(model):
    masked = make_correlated_walks(1, seed=4)
    masked[:, 10:16] = np.nan
    imputation = model.impute(masked)
    draws, table = imputation.draw(3000)[:, 0], imputation.to_frame()
    np.testing.assert_array_equal(draws[:, :10], masked[:, :10].repeat(3000, 0))
    is_below_upper = (draws.reshape(3000, -1) < table["upper"].to_numpy())[:, ~table["observed"]]
    np.testing.assert_allclose(is_below_upper.mean(0), 0.95, atol=0.02)
    correlations = np.corrcoef(draws[:, 12:14].reshape(3000, 6).T)
    assert min(correlations[0, 3], correlations[0, 1]) > 0.5
    assert abs(correlations[2, [0, 1, 3, 4, 5]]).max() < 0.25


def test_estimate_is_independent_of_other_query_points(model):
    masked = mask_values(make_correlated_walks(3))[0]
    all_estimates = model.impute(masked, at=[-4, 2.5, 7.25, 7.5, 99]).to_array()
    np.testing.assert_allclose(
        model.impute(masked, at=[7.25]).to_array(), all_estimates[:, 2:3], atol=1e-5
    )


def test_out_of_range_values_fall_back_to_interpolation(model):
    masked = mask_values(make_correlated_walks(3))[0] + 1e4
    np.testing.assert_allclose(model.impute(masked).to_array(), interpolate_linearly(masked))


def test_outlier_does_not_propagate_to_adjacent_estimates(model):
    masked = make_correlated_walks(1, seed=5)
    masked[0, 10, 2], masked[0, 11, 2] = 1e9, np.nan
    assert abs(model.impute(masked).to_array()[0, 11]).max() < 100


def test_small_dataset_is_interpolated_by_timestamp():
    times = np.sort(np.random.default_rng(0).random(20))
    masked = mask_values(np.array(walks([20] * 3)))[0]
    data = SeriesSet.from_arrays(masked, times)
    imputation = Imputer().fit(data).impute(data)
    np.testing.assert_allclose(
        imputation.to_array(), interpolate_linearly(masked, times), atol=1e-9
    )
    table = imputation.to_frame().filter(observed=False)
    assert ((table["lower"] < table["value"]) & (table["value"] < table["upper"])).all()


def test_each_channel_selects_candidate_with_lower_error():
    noise = np.random.default_rng(0).normal(size=(2, 400))
    channels, ones = np.arange(400) % 2, np.ones(400)
    interpolated_estimates, network_estimates = noise * np.where(channels, [[2], [1]], [[1], [2]])
    candidates = CandidateEstimates(
        ones, ones, channels, interpolated_estimates, network_estimates, ones, ones, ones, ones
    )
    residuals = ResidualModel.fit(candidates, 0 * ones, np.ones(2, bool))
    np.testing.assert_array_equal(
        residuals.select_estimates(candidates),
        np.where(channels, network_estimates, interpolated_estimates),
    )
    assert not residuals.uses_network[:, 1:].any()  # Unseen gap classes use interpolation.


def test_trains_on_single_long_series():
    complete = make_correlated_walks(1, 4000)
    masked = mask_values(complete)[0]
    model = Imputer(width=16, max_epochs=6).fit(masked)
    imputed = model.impute(masked).to_array()
    assert model.impute(masked[:, :48], every=1).times.shape == (1, 48)
    assert abs(imputed - complete).sum() < 0.7 * abs(interpolate_linearly(masked) - complete).sum()


@pytest.mark.parametrize("values", [[[1.0]], [[1, np.nan, 3]], [[2, 2, np.nan]], [[], [1, 5]]])
def test_fits_minimal_inputs(values):
    imputation = Imputer().fit(values).impute(values, at=[0.5])
    assert np.isfinite(imputation.draw(2)).all()


def test_transform_imputes_non_event_channels_and_preserves_metadata():
    data = replace(irregular(20), events=("heat",))
    imputed = Imputer(width=8, max_epochs=1).fit_transform(data)
    assert (imputed.ids.tolist(), imputed.labels.tolist()) == (
        data.ids.tolist(),
        data.labels.tolist(),
    )
    assert (np.bincount(imputed.value_channels)[:2] == len(data.times)).all()
    np.testing.assert_array_equal(imputed.to_array()[..., 2], data.to_array()[..., 2])


def test_works_as_pipeline_step():
    data, test_data = irregular(40), irregular(30, seed=1)
    pipeline = make_pipeline(Imputer(width=8, max_epochs=2), uneven.NeighborsClassifier())
    assert pipeline.fit(data, data.labels).score(test_data, test_data.labels) > 0.85


def test_evaluate_scores_masked_values(model):
    scores = uneven.evaluate(model, make_correlated_walks(200, seed=6), n_resamples=50)["scores"]
    assert scores["mae"]["high"] < scores["interpolation_mae"]["low"]
    assert scores["coverage"]["value"] == pytest.approx(0.9, abs=0.05)


def test_single_series_is_cross_validated_by_masking_values():
    with pytest.warns(uneven.Notice, match="too few for 2 folds"):
        scores = uneven.cross_validate(Imputer(), make_correlated_walks(1, 100), n_folds=2)[
            "scores"
        ]
    assert scores["mae"]["folds"] == pytest.approx(scores["interpolation_mae"]["folds"])
    assert scores["mae"]["std"] > 0


def test_excess_channels_or_zero_validation_fraction_raises_input_error():
    with pytest.raises(InputError, match="limit is 600"):
        Imputer().fit(np.ones((2, 2, 601)))
    with pytest.raises(InputError, match="validation_fraction"):
        Imputer(validation_fraction=0).fit(make_correlated_walks(2))


def make_posture_data(count=30, steps=20):
    rng, rows = np.random.default_rng(0), np.arange(count * steps)
    posture_indices = (rows // 7 + (rng.random(len(rows)) < 0.2)) % 3
    columns = {"id": rows // steps, "time": rows % steps + rng.random(len(rows))}
    pulse, names = (
        posture_indices + rng.normal(size=len(rows)),
        np.array(["lie", "sit", "walk"])[posture_indices],
    )
    return uneven.read(pl.DataFrame({**columns, "pulse": pulse, "posture": names}))


@pytest.mark.parametrize("model_class", [uneven.Imputer, uneven.PVAE])
def test_category_probabilities_sum_to_one_and_draws_are_one_hot(model_class):
    model = model_class(max_epochs=1).fit(data := make_posture_data())
    imputed = model.impute(data, every=2, channels="posture")
    probabilities, draws = imputed.to_array(), imputed.draw(3)
    np.testing.assert_allclose(probabilities.sum(2), 1)
    np.testing.assert_array_equal(np.sort(draws), np.broadcast_to([0, 0, 1], draws.shape))
    assert imputed.to_frame().select(pl.col("value").is_between("lower", "upper").all()).item()
    subset = model.impute(data, every=2, channels=["posture=sit", "pulse"]).to_array()
    np.testing.assert_allclose(subset[..., 0], probabilities[..., 1], atol=1e-5)


def test_grid_ends_with_each_series_when_lengths_vary_widely():
    lengths, rng = [3, 4, 5, 6, 8, 60], np.random.default_rng(0)
    times = [np.arange(length) for length in lengths]
    data = uneven.SeriesSet.from_arrays([rng.normal(size=(length, 1)) for length in lengths], times)
    imputed = uneven.Imputer(max_epochs=1).fit(data).impute(data, every=0.5)
    np.testing.assert_array_equal(np.nanmax(imputed.times, 1), np.array(lengths) - 1)
