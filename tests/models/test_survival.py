"""`SurvivalModel`: accuracy against known hazards, causality, and unusual labels."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cohorts import simulate_cohort

import uneven
from uneven import InputError, Notice, SeriesSet, SurvivalModel
from uneven.data.labels import create_structured_array
from uneven.data.outcome_times import remove_later_steps
from uneven.data.ragged import get_segment_ids

TIMES = np.array([3.0, 5, 7, 9])
TRAIN, _ = simulate_cohort(150)
TEST, TEST_SCALES = simulate_cohort(600, seed=1)


def fit_model(data, labels=None, **keywords):
    return SurvivalModel(n_folds=3).fit(data, data.labels if labels is None else labels, **keywords)


def replace_labels(data, **fields):
    own = {name: data.labels[name] for name in ("event", "duration")}
    return replace(data, labels=create_structured_array(**own | fields))


@pytest.fixture(scope="module")
def model():
    return fit_model(simulate_cohort(1000, seed=2)[0])


def test_curves_are_near_the_true_ones(model):
    totals = TEST_SCALES.sum(axis=1, keepdims=True)
    survival = np.exp(-totals * (TIMES**1.5 - 2**1.5))
    incidences = (1 - survival)[..., None] * (TEST_SCALES / totals)[:, None]
    rows = TEST.labels["duration"] > 2
    assert np.abs(model.predict_survival(TEST[rows], TIMES, 2) - survival[rows]).mean() < 0.03
    assert np.abs(model.predict_incidence(TEST[rows], TIMES, 2) - incidences[rows]).mean() < 0.03


@pytest.mark.parametrize("landmark", [None, 0, 2.5])
def test_curves_are_monotonic_and_sum_to_one(model, landmark):
    times = np.linspace(0, 13, 40)
    survival = model.predict_survival(TEST, times, landmark)
    incidences = model.predict_incidence(TEST, times, landmark)
    assert (np.diff(survival) <= 0).all() and (np.diff(incidences, axis=1) >= 0).all()
    assert (survival[:, times <= (landmark or 0)] == 1).all() and survival.min() >= 0
    np.testing.assert_allclose(survival + incidences.sum(axis=2), 1, atol=1e-12)


def test_observations_after_the_landmark_change_nothing(model):
    is_later = TEST.times[get_segment_ids(TEST.value_offsets)] > 2
    changed = replace(TEST, values=np.where(is_later, 1e6, TEST.values))
    expected = model.predict_incidence(TEST, TIMES, 2)
    for data in (changed, remove_later_steps(TEST, np.full(len(TEST), 2))):
        np.testing.assert_array_equal(model.predict_incidence(data, TIMES, 2), expected)


@pytest.mark.parametrize("landmark", [1, 4])
def test_record_lengths_do_not_leak_into_noise(landmark):
    train, test = (simulate_cohort(count, count, effect=0)[0] for count in (400, 2000))
    result = uneven.evaluate(fit_model(train), test, landmark=landmark, n_resamples=1)
    assert result["scores"]["c_index"]["value"] == pytest.approx(0.5, abs=0.04)


def test_observations_from_the_event_on_are_not_learned():
    late = SeriesSet.from_arrays(
        [np.vstack([own.to_array()[0], [[1e3, 50]] * 2]) for own in TRAIN],
        [np.r_[own.times, own.labels["duration"] + [0, 1]] for own in TRAIN],
        channels=TRAIN.channels,
    )
    with pytest.warns(Notice, match="600 observations at or after"):
        actual = fit_model(replace(late, time_unit="y"), TRAIN.labels)
    np.testing.assert_array_equal(actual.predict(TEST), fit_model(TRAIN).predict(TEST))


def test_default_landmark_is_the_last_observation(model):
    landmarks = TEST.times[TEST.step_offsets[1:] - 1][:20]
    expected = [
        model.predict_survival(own, [landmark + 0.5], landmark)[0]
        for own, landmark in zip(TEST[:20], landmarks, strict=True)
    ]
    np.testing.assert_allclose(model.predict_survival(TEST[:20], ["+6mo"]), expected)
    np.testing.assert_allclose(model.predict_survival(TEST[:20], ["+0.5"], landmarks), expected)


def test_times_are_in_the_unit_of_the_input(model):
    months = replace(TEST, times=TEST.times * 12, time_unit="mo")
    months = replace_labels(months, duration=TEST.labels["duration"] * 12)
    expected = model.predict_survival(TEST, [3, 5], 2)
    np.testing.assert_allclose(model.predict_survival(months, [36, "5y"], 24), expected, atol=1e-6)
    assert model.score(months, months.labels) == pytest.approx(model.score(TEST, TEST.labels))


def test_extrapolation_gives_a_notice(model):
    with pytest.warns(Notice, match="beyond the last follow-up"):
        assert np.isfinite(model.predict_survival(TEST, [50], 2)).all()


def test_series_is_at_risk_only_from_its_entry():
    """Half of the series enter at time 5, and only if they survive until then."""
    rng = np.random.default_rng(0)
    durations, entries = rng.exponential(5, 3000), np.arange(3000) % 2 * 5.0
    durations, entries = durations[durations > entries], entries[durations > entries]
    data = SeriesSet.from_arrays(rng.normal(size=(len(entries), 1, 1)), entries[:, None])
    labels = create_structured_array(event=durations < 15, duration=durations.clip(max=15))
    survival = fit_model(data, labels).predict_survival(data[entries == 0], TIMES, 0)
    np.testing.assert_allclose(survival.mean(axis=0), np.exp(-TIMES / 5), atol=0.03)


def test_series_without_observations_by_the_landmark_gets_the_cohort_hazards(model):
    with pytest.warns(Notice, match="hazards of the training cohort"):
        survival = model.predict_survival(replace(TEST, times=TEST.times + 1), TIMES, 0)
    expected = np.exp(-TEST_SCALES.sum(axis=1, keepdims=True) * TIMES**1.5).mean(axis=0)
    np.testing.assert_allclose(survival, np.tile(expected, (len(TEST), 1)), atol=0.04)


def test_tied_durations_and_durations_of_zero_fit():
    durations = np.random.default_rng(0).geometric(0.3, 2000).clip(max=6)
    durations[:5] = 0
    data = SeriesSet.from_arrays(np.random.default_rng(1).normal(size=(2000, 1, 1)), [0])
    with pytest.warns(Notice):
        model = fit_model(data, create_structured_array(event=durations < 6, duration=durations))
    survival = model.predict_survival(data, [1, 2, 4]).mean(axis=0)
    np.testing.assert_allclose(survival, 0.7 ** np.array([1, 2, 4]), atol=0.03)


@pytest.mark.parametrize("shape", ["early and tied", "wear-out"])
def test_mean_curve_follows_hazards_that_change_abruptly(shape):
    rng = np.random.default_rng(0)
    if shape == "wear-out":
        durations, times = rng.normal(200, 20, 150), [100, 150, 200]
    else:
        durations = np.ceil(rng.exponential(np.where(rng.random(1000) < 0.4, 2, 500)))
        times = [3, 7, 30]
    data = SeriesSet.from_arrays(rng.normal(size=(len(durations), 1, 1)), [0])
    labels = create_structured_array(event=durations < 365, duration=durations.clip(max=365))
    survival = fit_model(data, labels).predict_survival(data, times).mean(axis=0)
    np.testing.assert_allclose(survival, (durations[:, None] > times).mean(axis=0), atol=0.03)


def test_pandas_landmarks_are_matched_by_id_and_dates_are_refused(model):
    data = replace(TEST[:5], ids=np.array(list("abcde")), has_ids=True)
    landmarks = pd.Series(np.arange(5.0), data.ids)
    np.testing.assert_array_equal(
        model.predict(data, landmarks[::-1]), model.predict(data, range(5))
    )
    with pytest.raises(InputError, match="a number or a duration"):
        model.predict(data, np.arange(5).astype("M8[ns]"))


def test_unlabelled_series_give_one_notice():
    durations = np.where(np.arange(150) % 3, TRAIN.labels["duration"], np.nan)
    with pytest.warns(Notice, match="50 series were not used") as notices:
        fit_model(replace_labels(TRAIN, duration=durations))
    assert len(notices) == 1


def test_data_with_a_horizon_is_fitted_at_that_landmark():
    frame = TRAIN.to_frame().join(pl.DataFrame(TRAIN.labels).with_columns(id=TRAIN.ids), "id")
    data = uneven.read(frame, label="event", duration="duration", time_unit="y", horizon="2y")
    with pytest.warns(Notice, match="series were not used"):
        model = fit_model(data)
    expected = model.predict_survival(TEST, TIMES, 2)
    np.testing.assert_array_equal(model.predict_survival(TEST, TIMES), expected)
    assert uneven.evaluate(model, TEST, n_resamples=1)["landmark"] == 2
    with pytest.raises(InputError, match="expected at least 2, the `horizon=`"):
        model.predict(TEST, 1)


def test_causes_keep_their_values_and_other_field_names_are_accepted():
    names = np.array(["", "relapse", "death"])[TRAIN.labels["event"]]
    model = fit_model(TRAIN, create_structured_array(Status=names, Days=TRAIN.labels["duration"]))
    assert model.causes_.tolist() == ["death", "relapse"]
    mean_incidences = model.predict_incidence(TEST, [8], 0).mean(axis=(0, 1))
    assert mean_incidences[1] > 1.3 * mean_incidences[0]


def test_cause_with_one_event_fits():
    events = np.where(np.arange(len(TRAIN)) == 0, 3, TRAIN.labels["event"])
    incidences = fit_model(replace_labels(TRAIN, event=events)).predict_incidence(TEST, [8], 0)
    assert 0 < incidences[..., 2].mean() < 0.03


def test_weights_shift_the_hazards_and_zero_weights_remove_series():
    def predict_mean(weights):
        return fit_model(TRAIN, sample_weight=weights).predict_survival(TEST, [6], 0).mean()

    has_event = TRAIN.labels["event"] > 0
    assert predict_mean(np.where(has_event, 5, 1)) < predict_mean(None) - 0.1
    is_used = np.arange(len(TRAIN)) >= 30
    changed = replace_labels(TRAIN, event=TRAIN.labels["event"] * is_used)
    with warnings.catch_warnings(action="ignore", category=Notice):
        risks = [fit_model(data, sample_weight=is_used).predict(TEST) for data in (TRAIN, changed)]
    np.testing.assert_allclose(*risks)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (TRAIN.labels["event"], "use Classifier or Regressor"),
        (TRAIN.labels[["duration", "event"]], "first field is the event"),
        (replace_labels(TRAIN, event=np.zeros(150, bool)).labels, "0 distinct events"),
        (replace_labels(TRAIN, duration=-TRAIN.labels["duration"]).labels, "at least 0"),
        (replace_labels(TRAIN, duration=np.zeros(150)).labels, "share their origin"),
    ],
)
def test_invalid_labels_raise_input_error(labels, message):
    with pytest.raises(InputError, match=message):
        fit_model(TRAIN, labels)


def test_row_numbers_are_not_silently_cut_at_the_durations():
    with pytest.raises(InputError, match="have no times"):
        fit_model(np.random.default_rng(0).normal(size=(150, 100, 2)), TRAIN.labels)
