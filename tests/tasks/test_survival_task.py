"""Survival metrics against enumeration, and evaluation over landmarks, times and folds."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from cohorts import simulate_cohort

import uneven
from uneven import InputError, Notice
from uneven.data.labels import create_structured_array
from uneven.tasks.base import Targets
from uneven.tasks.timed.survival import SurvivalTask

TIMES = (3.0, 5.0, 8.0)
DATA, _ = simulate_cohort(120)


def compute_product_limit(durations, is_counted, is_removed_first, time):
    steps = [step for step in set(durations[is_counted]) if step <= time]
    at_risk = [(durations > s) | ((durations == s) & ~is_removed_first) for s in steps]
    counts = [(is_counted & (durations == step)).sum() for step in steps]
    return np.prod([1 - count / rows.sum() for count, rows in zip(counts, at_risk, strict=True)])


def enumerate_pairs(risks, pairs, weights):
    scores = [(risks[i] > risks[j]) + (risks[i] == risks[j]) / 2 for i, j in pairs]
    return np.average(scores, weights=[weights[i] for i, _ in pairs])


@pytest.mark.parametrize("seed", range(4))
def test_metrics_equal_enumeration_under_ties(seed):
    rng, rows = np.random.default_rng(seed), range(60)
    durations, codes = rng.integers(1, 12, 60).astype(float), rng.integers(0, 3, 60)
    has_event, risks = codes > 0, rng.integers(0, 8, 60) / 8
    incidences = np.sort(rng.integers(0, 9, (60, 3, 2)), axis=1) / 16
    task = SurvivalTask(np.array([1, 2]), None, None, 0, 1, 0, TIMES, True)
    actual = task.compute_metrics(
        Targets(np.column_stack([durations, codes]), np.ones((60, 2))),
        np.column_stack([np.zeros(60), risks, incidences.reshape(60, -1)]),
    )

    def get_weight(time):
        probability = compute_product_limit(durations, ~has_event, has_event, time)
        return probability and 1 / probability

    weights = np.array([get_weight(duration) for duration in durations])
    pairs = [
        (i, j)
        for i in np.flatnonzero(has_event)
        for j in rows
        if durations[j] > durations[i] or (durations[j] == durations[i] and not has_event[j])
    ]
    expected = {
        "c_index": enumerate_pairs(risks, pairs, np.ones(60)),
        "uno_c": enumerate_pairs(risks, pairs, weights**2 * (durations < 8)),
    }
    for suffix, is_cause, predicted in (
        ("", has_event, incidences.sum(axis=2)),
        ("/2", codes == 2, incidences[..., 1]),
    ):
        aucs, brier_scores, observed = [], [], []
        for time, column in zip(TIMES, predicted.T, strict=True):
            is_case, is_control = is_cause & (durations <= time), durations > time
            pairs = [(i, j) for i in rows for j in rows if is_case[i] and is_control[j]]
            aucs.append(enumerate_pairs(column, pairs, weights))
            row_weights = np.where(is_control, get_weight(time), weights * has_event)
            brier_scores.append(np.mean(row_weights * (column - is_case) ** 2))
            # Weighting the cases by the left limit of the censoring curve gives Aalen-Johansen.
            observed.append(sum(get_weight(duration - 0.5) for duration in durations[is_case]))
        expected[f"auc{suffix}"] = np.average(aucs, weights=np.diff(observed, prepend=0))
        expected[f"integrated_brier{suffix}"] = np.trapezoid(brier_scores, TIMES) / 5
        expected |= {} if suffix else {"auc_at_5": aucs[1], "brier_at_5": brier_scores[1]}
    assert {name: actual[name] for name in expected} == pytest.approx(expected, abs=1e-12)


@pytest.fixture(scope="module")
def model():
    return uneven.SurvivalModel(n_folds=2).fit(DATA, DATA.labels)


def test_evaluation_scores_those_at_risk_beside_a_baseline(model):
    test = simulate_cohort(300, seed=1)[0]
    result = uneven.evaluate(model, test, landmark="2y", n_resamples=50)
    assert result["series"] == (test.labels["duration"] > 2).sum()
    assert result["landmark"] == 2 < min(result["times"])
    concordance, brier = (result["scores"][name] for name in ("c_index", "integrated_brier"))
    assert concordance["baseline"] == 0.5 < concordance["low"] < concordance["value"]
    assert brier["value"] < brier["baseline"]
    json.dumps(result, allow_nan=False)


def test_time_at_the_last_follow_up_is_not_scored(model):
    test = simulate_cohort(60, seed=1)[0]
    last = test.labels["duration"].max()
    with pytest.warns(Notice, match="before the last follow-up"):
        result = uneven.evaluate(model, test, landmark=1, times=[5, last], n_resamples=2)
    assert result["times"] == [5]
    with pytest.raises(InputError, match="before the last follow-up"):
        uneven.evaluate(model, test, landmark=1, times=[last])


@pytest.mark.filterwarnings("ignore::uneven.Notice")
def test_cross_validation_completes_with_folds_that_lack_events_or_follow_up():
    durations = DATA.labels["duration"].copy()
    durations[0], events = 40, np.isin(np.arange(len(DATA)), np.flatnonzero(durations > 3)[1:5])
    data = replace(DATA, labels=create_structured_array(event=events, duration=durations))
    model = uneven.SurvivalModel(n_folds=2)
    scores = uneven.cross_validate(model, data, n_folds=6, landmark=1, times=[6, 30])["scores"]
    assert 2 <= scores["c_index"]["folds"].count(None) < 6
    assert scores["brier_at_30"]["folds"].count(None) == 5
    assert 0 < scores["integrated_brier"]["mean"] < 0.3


def test_causes_are_matched_to_the_fitted_ones(model):
    def evaluate_events(fitted, events):
        labels = create_structured_array(event=events, duration=DATA.labels["duration"])
        with warnings.catch_warnings(action="ignore", category=Notice):
            return uneven.evaluate(fitted, DATA, labels, n_resamples=1)["scores"]

    events = DATA.labels["event"]
    assert evaluate_events(model, events**2) == evaluate_events(model, events * (events == 1))
    with pytest.raises(InputError, match="expected the model's causes"):
        evaluate_events(model, events * 5)
    labels = create_structured_array(event=2 * (events > 0), duration=DATA.labels["duration"])
    single = uneven.SurvivalModel(n_folds=2).fit(DATA, labels)
    assert evaluate_events(single, events > 0) == evaluate_events(single, labels["event"])


def test_other_models_refuse_survival_labels():
    for model in (uneven.Classifier(), uneven.Regressor()):
        with pytest.raises(InputError, match="SurvivalModel"):
            uneven.cross_validate(model, DATA)
