"""Whether thresholds and bootstrap intervals hold on new data. Sections: alerts, coverage."""

import sys
import warnings

import datasets
import numpy as np
from scipy.special import expit
from timing import format_mean_std, print_header, print_row

import uneven
from uneven.evaluation.bootstrap import score_predictions
from uneven.tasks.base import Targets
from uneven.tasks.classification import ClassificationTask

SIMULATION_COUNT, GROUP_COUNT, POPULATION_GROUP_COUNT = 200, 150, 400_000
METRICS = ("auroc", "auprc", "sensitivity", "specificity", "ppv", "npv", "alert_rate", "brier")


def benchmark_alerts():
    train, test, rates = datasets.load_icu("a"), datasets.load_icu("b"), []
    for seed in range(3):
        model = uneven.Classifier(random_state=seed, threshold={"alert_rate": 0.1})
        rates.append(model.fit(train, train.labels).predict(test).mean())
    print(f"A 10% alert rate on set A is {format_mean_std(rates)} on set B.")


def simulate_groups(task, group_count, rng):
    """Return targets, predictions and groups. A group's one to eight series are much alike."""
    groups = np.arange(group_count).repeat(rng.integers(1, 9, group_count))
    signals, errors = rng.normal(size=(2, group_count))[:, groups] + rng.normal(
        0, 0.4, (2, len(groups))
    )
    risks = expit(2 * signals - 1.7)
    labels = (signals + errors > 1)[:, None] == task.classes
    return Targets(1.0 * labels, np.ones(labels.shape)), np.column_stack([1 - risks, risks]), groups


def benchmark_coverage():
    task = ClassificationTask(np.array([False, True]), np.array([0.75, 0.25]), threshold=0.3)
    rng, is_covered = np.random.default_rng(0), []
    truth = task.compute_metrics(*simulate_groups(task, POPULATION_GROUP_COUNT, rng)[:2])
    for seed in range(SIMULATION_COUNT):
        scores = score_predictions(task, *simulate_groups(task, GROUP_COUNT, rng), 1000, seed)
        is_covered.append(
            [scores[key]["low"] <= truth[key] <= scores[key]["high"] for key in METRICS]
        )
    print_header(*METRICS)
    print_row(*(f"{coverage:.1%}" for coverage in np.mean(is_covered, 0)))


SECTIONS = {"alerts": benchmark_alerts, "coverage": benchmark_coverage}
if __name__ == "__main__":
    warnings.simplefilter("ignore", uneven.Notice)
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
