"""`compute_drift` on simulated cohorts whose shifts and measurement rates are known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import ttest_ind

import uneven
from uneven import InputError, SeriesSet, compute_drift
from uneven.data.observations import drop_observations
from uneven.data.outcome_times import remove_later_steps
from uneven.evaluation.drift import adjust_p_values

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "core"


def simulate_stays(count, seed, step_count=30, channel_count=4, group_size=1):
    """Values have an SD of 10, mostly between groups. Early ones are higher and more frequent."""
    rng = np.random.default_rng(seed)
    times = [np.sort(48 * rng.random(1 + rng.poisson(step_count)) ** 2) for _ in range(count)]
    levels = rng.normal(0, 8, (count // group_size, channel_count)).repeat(group_size, 0)
    values = [
        np.where(
            rng.random((len(own), channel_count)) < 0.6,
            100 + level + 4.5 * rng.normal(size=(len(own), channel_count)) - own[:, None] * 0.28,
            np.nan,
        )
        for own, level in zip(times, levels, strict=True)
    ]
    groups = np.arange(count) // group_size if group_size > 1 else None
    data = SeriesSet.from_arrays(values, times, groups=groups, time_unit="h")
    static = {"age": rng.normal(60, 10, count), "sex": rng.choice(["f", "m"], count)}
    return replace(data, static_features=static)


def fit_model(data):
    return uneven.NeighborsClassifier(uneven.LockStep(), 1).fit(data, np.arange(len(data)) % 2)


def shift_channel(data, channel, amount):
    return replace(data, values=data.values + amount * (data.value_channels == channel))


def get_flagged(drift, column="flag"):
    return drift.filter(column)["channel"].to_list()


@pytest.fixture(scope="module")
def model():
    return fit_model(simulate_stays(1000, 0))


@pytest.fixture(scope="module")
def new():
    return simulate_stays(300, 1)


def test_value_shift_is_measured_and_flagged_in_its_channel_alone(model, new):
    assert get_flagged(compute_drift(model, new)) == []
    drift = compute_drift(model, shift_channel(new, 2, -5))
    assert get_flagged(drift) == get_flagged(drift, "value_flag") == ["channel_2"]
    row = drift.row(2, named=True)
    assert row["value_shift"] == pytest.approx(-0.5, abs=0.12)
    assert row["mean"] - row["training_mean"] == pytest.approx(-5, abs=1.2)


@pytest.mark.parametrize("kept_fraction", [0.5, 0])
def test_rate_change_is_measured_and_flagged_in_its_channel_alone(model, new, kept_fraction):
    is_dropped = np.random.default_rng(0).random(len(new.values)) >= kept_fraction
    drift = compute_drift(model, drop_observations(new, is_dropped & (new.value_channels == 1)))
    assert get_flagged(drift) == get_flagged(drift, "rate_flag") == ["channel_1"]
    assert drift["rate_ratio"][1] == pytest.approx(kept_fraction, abs=0.04)


def test_higher_rate_of_all_channels_is_flagged(model):
    drift = compute_drift(model, simulate_stays(100, 2, step_count=60))
    assert drift["rate_flag"].to_list() == (~drift["is_static"]).to_list()


@pytest.mark.parametrize("max_hours", [6, 48])
def test_unfinished_records_are_not_flagged(model, max_hours):
    data = simulate_stays(1000, 3)
    end_times = np.random.default_rng(0).uniform(1, max_hours, len(data))
    drift = compute_drift(model, remove_later_steps(data, end_times))
    np.testing.assert_allclose(drift["rate_ratio"], 1, atol=0.08)
    np.testing.assert_allclose(drift["value_shift"], 0, atol=0.12)


def test_short_records_on_a_regular_grid_have_the_training_rate():
    values = np.random.default_rng(0).normal(size=(100, 40, 2))
    model = fit_model(SeriesSet.from_arrays(values))
    for length in (1, 2, 7):
        drift = compute_drift(model, values[:, :length])
        np.testing.assert_allclose(drift["rate_ratio"], 1, atol=0.03)


def test_flag_requires_both_size_and_significance(model):
    large = compute_drift(model, shift_channel(simulate_stays(2000, 4), 0, 1.8)).row(0, named=True)
    assert large["value_p"] < 0.001
    assert not large["flag"]
    small = compute_drift(model, shift_channel(simulate_stays(10, 9), 0, 5)).row(0, named=True)
    assert small["value_shift"] > 0.25
    assert not small["flag"]


def test_false_flags_are_controlled_over_channels_and_groups():
    def simulate(count, seed):
        return simulate_stays(count, seed, step_count=8, channel_count=12, group_size=5)

    model, batches = fit_model(simulate(1500, 0)), [simulate(100, seed) for seed in range(1, 41)]
    assert sum(compute_drift(model, batch)["flag"].any() for batch in batches) <= 4
    ungrouped = [replace(batch, groups=None) for batch in batches[:10]]
    assert sum(compute_drift(model, batch)["flag"].any() for batch in ungrouped) > 0


def test_p_value_is_that_of_a_t_test_for_single_measurements():
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(400, 1)), rng.normal(0.2, 1.1, size=(400, 1))
    p_value = compute_drift(fit_model(SeriesSet.from_arrays(train)), test)["value_p"][0]
    expected = 2 * ttest_ind(train, test, equal_var=False).pvalue[0]  # the smaller of two tests
    assert np.log(p_value) == pytest.approx(np.log(expected), abs=0.3)


def test_holm_adjustment_matches_a_worked_example():
    adjusted = adjust_p_values(np.array([0.04, np.nan, 0.01, 0.03, 0.6]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.6])


def test_static_features_are_compared(model, new):
    sexes = np.where(np.arange(len(new)) % 5, "F", "m")
    changed = replace(new, static_features={"Age": new.static_features["age"] + 5, "sex": sexes})
    drift = compute_drift(model, changed)
    assert get_flagged(drift) == ["age", "sex=f", "sex=m"]
    assert drift["mean"][-2] == pytest.approx(0.8)
    absent = compute_drift(model, replace(new, static_features={"sex": new.static_features["sex"]}))
    assert get_flagged(absent) == get_flagged(absent, "rate_flag") == ["age"]
    with pytest.raises(InputError, match="'age' contains text"):
        compute_drift(model, replace(new, static_features={"age": sexes}))


def test_outlying_value_and_time_raise_no_flag(model, new):
    values, times = new.values.copy(), new.times.copy()
    values[0], times[-1] = 1e9, 1e6
    drift = compute_drift(model, replace(new, values=values, times=times))
    expected = compute_drift(model, new)
    for column in ("value_shift", "rate_ratio"):
        np.testing.assert_allclose(drift[column], expected[column], atol=0.02)


def test_result_is_invariant_to_time_unit_origin_order_and_saving(model, new, tmp_path):
    model.save(tmp_path / "model.uneven")
    moved = replace(new, times=60 * new.times + 1e6, time_unit="min")[::-1]
    actual = compute_drift(uneven.load(tmp_path / "model.uneven"), moved)
    for column in ("value_shift", "rate_ratio", "value_p", "rate_p"):
        np.testing.assert_allclose(actual[column], compute_drift(model, new)[column], atol=1e-6)


def test_summaries_omit_what_few_series_have():
    data = simulate_stays(60, 0)
    is_rare = (data.value_channels == 3) & (np.arange(len(data.values)) >= data.counts[:9].sum())
    diagnoses = np.where(np.arange(60) < 9, "rare", "common")
    data = replace(drop_observations(data, is_rare), static_features={"diagnosis": diagnoses})
    reference = (model := fit_model(data)).drift_reference_
    assert reference.static_names == ["diagnosis=common"]
    assert np.isnan(np.hstack(reference.get_summary(3))).all()
    assert not np.isin(data.values, np.hstack([reference.bounds, reference.means])).any()
    row = compute_drift(model, data).row(3, named=True)
    assert (row["series"], row["value_p"], row["rate_p"], row["flag"]) == (9, None, None, False)


def test_few_groups_are_tested_as_series_with_a_notice(model, new):
    with pytest.warns(uneven.Notice, match="2 groups"):
        drift = compute_drift(model, replace(new, groups=np.arange(len(new)) % 2))
    assert_frame_equal(drift, compute_drift(model, new))


def test_unusable_models_and_inputs_raise_input_error(model, new):
    cases = {
        "earlier version": (uneven.load(FIXTURE_DIRECTORY / "format-1/classifier.uneven"), new),
        "rows of a table": (uneven.load(FIXTURE_DIRECTORY / "format-1/table-pvae.uneven"), new),
        "more series": (fit_model(new[:9]), new),
        "is a DTW": (uneven.DTW(), new),
        "has 9 series": (model, new[:9]),
    }
    for message, arguments in cases.items():
        with pytest.raises(InputError, match=message):
            compute_drift(*arguments)


@pytest.mark.parametrize("name", ["Imputer", "Forecaster"])
def test_unsupervised_models_have_the_same_summaries(name, new, brief_epochs):
    data = simulate_stays(20, 0, step_count=6)
    model = getattr(uneven, name)(max_epochs=1).fit(data)
    assert compute_drift(model, new).equals(compute_drift(fit_model(data), new))
