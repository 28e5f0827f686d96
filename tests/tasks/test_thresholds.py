"""Thresholds and alert metrics, against enumeration and worked examples."""

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

import uneven
from uneven import InputError
from uneven.tasks.thresholds import (
    AlertOutcomes,
    compute_threshold_metrics,
    parse_threshold,
    resolve_threshold,
)
from uneven.tasks.timed.alerts import compute_episode_metrics


def simulate_risks(seed, count=200):
    rng = np.random.default_rng(seed)
    risks = rng.beta(1, 3, count).round(2)
    return rng.random(count) < risks, risks


def test_metrics_equal_scikit_learn():
    is_positive, risks = simulate_risks(0)
    is_alert = risks >= 0.3
    assert compute_threshold_metrics(is_positive, risks, 0.3) == pytest.approx(
        {
            "sensitivity": recall_score(is_positive, is_alert),
            "specificity": recall_score(~is_positive, ~is_alert),
            "ppv": precision_score(is_positive, is_alert),
            "npv": precision_score(~is_positive, ~is_alert),
            "alert_rate": is_alert.mean(),
        }
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "target"),
    [("alert_rate", 0.1), ("sensitivity", 0.8), ("specificity", 0.9), ("ppv", 0.4)],
)
def test_goal_gives_the_best_feasible_alerts_among_tied_risks(name, target, seed):
    is_positive, risks = simulate_risks(seed)
    rates = {cut: compute_threshold_metrics(is_positive, risks, cut)[name] for cut in risks}
    sign = -1 if name == "alert_rate" else 1
    feasible = [cut for cut, rate in rates.items() if sign * (rate - target) >= -1e-9]
    expected = max(feasible) if name == "sensitivity" else min(feasible)
    threshold = resolve_threshold({name: target}, is_positive, risks)
    np.testing.assert_array_equal(risks >= threshold, risks >= expected)
    assert threshold not in risks


def test_weights_count_as_repetitions():
    is_positive, risks = simulate_risks(0)
    counts, goal = np.where(is_positive, 1, 4), {"alert_rate": 0.2}
    expected = resolve_threshold(goal, is_positive.repeat(counts), risks.repeat(counts))
    assert resolve_threshold(goal, is_positive, risks, counts) == expected


def test_unreachable_goal_is_reported():
    with pytest.warns(uneven.Notice, match="No threshold reaches"):
        resolve_threshold({"ppv": 0.9}, np.arange(40) % 4 == 0, np.linspace(0, 1, 40))


def test_text_is_parsed():
    assert [parse_threshold(text) for text in ("0.2", "alert-rate=2%")] == [
        0.2,
        {"alert_rate": 0.02},
    ]
    for text in ("high", "recall=0.8", "sensitivity=80", "nan"):
        with pytest.raises(InputError, match="threshold="):
            parse_threshold(text)


def test_episodes_in_a_worked_example():
    # Hourly rows of four series: caught early, missed, falsely alerted, and an unlabelled event.
    labels = "000011" "000011" "000000" "000000"  # fmt: skip
    alerts = "100111" "010000" "110011" "100000"  # fmt: skip
    is_positive, is_alert = (np.array(list(text)) == "1" for text in (labels, alerts))
    outcomes = AlertOutcomes(is_positive, 1.0 * is_alert, np.arange(4).repeat(6))
    times, event_times = np.tile(np.arange(6.0), 4), np.array([5.5, 6, np.nan, 30])
    assert compute_episode_metrics(outcomes, times, event_times, 0.5, "h") == pytest.approx(
        {"events_caught": 1 / 3, "lead_time": 2.5, "alerts_per_day": 6, "false_alerts_per_day": 5}
    )
    by_label = compute_episode_metrics(outcomes, times, np.full(4, np.nan), 0.5, None)
    assert list(by_label.values()) == [0.5, 1, 1.5, 1.25]
