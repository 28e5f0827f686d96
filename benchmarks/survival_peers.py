"""scikit-survival's models and metrics for `survival.py`, which runs this in their environment."""

import sys

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv import metrics
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis


def predict_with_peer(model, features, labels, train, test, times):
    pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), model)
    pipeline.fit(features[train], labels[train])
    curves = pipeline.predict_survival_function(features[test])
    return pipeline.predict(features[test]), np.array([curve(times) for curve in curves])


def compute_scores(labels, risks, survival, times):
    """Return Harrell's C, Uno's C, the integrated Brier score, and each time's AUC and Brier."""
    has_event, durations = labels["event"], labels["duration"]
    has_cases = times >= durations[has_event].min()
    aucs = np.full(len(times), np.nan)
    aucs[has_cases] = metrics.cumulative_dynamic_auc(
        labels, labels, 1 - survival[:, has_cases], times[has_cases]
    )[0]
    # scikit-survival refuses times before the first duration, when every series is a control.
    is_accepted, brier_scores = times >= durations.min(), np.square(1 - survival).mean(axis=0)
    arguments = labels, labels, survival[:, is_accepted], times[is_accepted]
    brier_scores[is_accepted] = metrics.brier_score(*arguments)[1]
    return [
        metrics.concordance_index_censored(has_event, durations, risks)[0],
        metrics.concordance_index_ipcw(labels, labels, risks, tau=times[-1])[0],
        metrics.integrated_brier_score(*arguments)
        if is_accepted.all()
        else np.trapezoid(brier_scores, times) / np.ptp(times),
        *aucs,
        *brier_scores,
    ]


def score_fold(job, index):
    labels, times, test = job["labels"], job["times"], job["is_test"][index]
    forest = RandomSurvivalForest(500, min_samples_leaf=5, n_jobs=2, random_state=index)
    peers = (CoxPHSurvivalAnalysis(alpha=0.01), "last_values"), (forest, "summaries")
    predictions = [(job["risks"][index, test], job["survival"][index, test])] + [
        predict_with_peer(model, job[name], labels, ~test, test, times) for model, name in peers
    ]
    return [compute_scores(labels[test], *prediction, times) for prediction in predictions]


if __name__ == "__main__":
    job = dict(np.load(sys.argv[1]))
    np.save(sys.argv[2], [score_fold(job, index) for index in range(len(job["is_test"]))])
