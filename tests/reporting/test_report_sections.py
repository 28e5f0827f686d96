"""The numbers in the report's sections, read from its exported files and checked directly."""

import csv
import html
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import CensoredData, binomtest, ecdf
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import confusion_matrix, roc_auc_score

import uneven
from uneven.data.labels import create_structured_array
from uneven.data.observations import Observations
from uneven.evaluation.bootstrap import ScoredPredictions
from uneven.reporting.html.cohort import Cohort, Levels
from uneven.reporting.html.held_out import average_importances
from uneven.reporting.html.outcomes import RiskBins, collect_outcomes
from uneven.reporting.html.sections import curves
from uneven.reporting.html.sections.sampling_pattern import compute_measured_fractions
from uneven.reporting.html.sections.trajectories import TimeAxis, build_trajectory_chart
from uneven.reporting.html.suppression import SuppressionRule
from uneven.tasks.timed.survival import SurvivalTask

RULE = SuppressionRule()


def get_signal(data):
    """Return each series' mean of the first channel; 0 where it is missing."""
    series = np.arange(len(data)).repeat(data.counts)
    return np.bincount(series, data.values * (data.value_channels == 0), len(data)) / 4


class SignalClassifier(ClassifierMixin, BaseEstimator):
    fit_count = 0

    def fit(self, X, y):
        type(self).fit_count += 1
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X):
        risks = expit(2 * get_signal(X) - 1)
        return np.column_stack([1 - risks, risks])


class SignalRegressor(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return get_signal(X)


def make_cohort(count=600, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 1, 2)) + 0.1 * rng.normal(size=(count, 4, 2))
    data = uneven.SeriesSet.from_arrays(values, channels=["signal", "noise"])
    labels = (rng.random(count) < expit(2 * get_signal(data) - 1)).astype(int)
    features = {"sex": rng.choice(["f", "m"], count), "age": rng.uniform(20, 90, count)}
    return replace(data, labels=labels, static_features=features, roles={"label": "died"})


def run_report(directory, data, model=None, **keywords):
    """Return the page's text, its findings, and each table's rows by their first cell."""
    uneven.report(data, directory / "page.html", model, export=directory / "files", **keywords)
    tables = {}
    for path in (directory / "files").glob("*.csv"):
        rows = csv.reader(path.read_text("utf-8-sig").splitlines())
        tables[path.stem.split("-", 2)[2]] = {row[0]: row[1:] for row in rows}
    text = (directory / "page.html").read_text("utf-8")
    findings = list(map(html.unescape, re.findall(r"<li>(.*)</li>", text)))
    assert len(set(findings)) == len(findings) == 5
    return text, findings, tables


def parse_number(text):
    return float(re.match(r"[-\d.,]+", text)[0].replace(",", ""))


@pytest.fixture(scope="module")
def binary_report(tmp_path_factory):
    data, directory = make_cohort(), tmp_path_factory.mktemp("binary")
    SignalClassifier.fit_count = 0
    parts = run_report(directory, data, SignalClassifier(), n_folds=3, threshold=0.333)
    assert SignalClassifier.fit_count == 3
    return data, expit(2 * get_signal(data) - 1), directory, *parts


def test_findings_state_the_cohort_the_score_and_the_planted_marker(binary_report):
    data, risks, _, text, findings, tables = binary_report
    assert "<h1>Predicting died</h1>" in text
    assert (
        f"600 records: {data.labels.sum()} ({data.labels.mean():.1%}) with “died = 1”"
        in findings[0]
    )
    assert f"AUROC {roc_auc_score(data.labels, risks):.2f}" in findings[1]
    assert f"flags {np.mean(risks >= 0.333):.0%} of records" in findings[2]
    assert findings[3] == "The model relies most on signal."
    assert parse_number(tables["markers"]["signal"][0]) == pytest.approx(
        roc_auc_score(data.labels, risks) - 0.5, abs=0.01
    )


def test_cohort_tables_match_direct_summaries(binary_report):
    data, *_, tables = binary_report
    died, (sex, age) = data.labels == 1, data.static_features.values()
    assert tables["cohort"][""] == ["All", "died = 0", "died = 1"]
    assert (
        tables["cohort"]["sex: m"][2]
        == f"{sum(sex[died] == 'm')} ({np.mean(sex[died] == 'm'):.1%})"
    )
    assert tables["cohort"]["age"][1] == "{1:.3g} ({0:.3g} to {2:.3g})".format(
        *np.percentile(age[~died], [25, 50, 75])
    )
    expected = np.median(np.median(data.to_array()[died, :, 0], axis=1))
    assert tables["measurements"]["signal"][3].startswith(f"{expected:.3g} (")


def test_threshold_and_subgroup_rows_match_scikit_learn(binary_report):
    data, risks, *_, tables = binary_report
    assert "33.3% (chosen)" in tables["thresholds"]
    for name, cells in list(tables["thresholds"].items())[1:]:
        tn, fp, fn, tp = confusion_matrix(data.labels, risks >= parse_number(name) / 100).flat
        expected = [(tp + fp) / 600, tp / (tp + fn), tn / (tn + fp), tp / (tp + fp), tn / (tn + fn)]
        assert [parse_number(cell) / 100 for cell in cells] == pytest.approx(expected, abs=0.00051)
    rows = data.static_features["sex"] == "f"
    labels, is_alert = data.labels[rows], risks[rows] >= 0.333
    expected = [rows.sum(), labels.sum(), roc_auc_score(labels, risks[rows])]
    expected += [round(100 * is_alert[labels == 1].mean(), 1)]
    assert list(map(parse_number, tables["subgroups"]["f"][:4])) == pytest.approx(
        expected, abs=1e-3
    )


def test_every_figure_and_table_is_exported(binary_report):
    _, _, directory, text, _, tables = binary_report
    figures = sorted((directory / "files").glob("*.svg"))
    assert (len(figures), len(tables)) == (text.count("<figure"), text.count("<table"))
    assert {"roc", "precision-recall", "calibration", "decision-curve"} < {
        path.stem.split("-", 2)[2] for path in figures
    }
    for path in figures:
        assert ElementTree.parse(path).getroot().tag == "{http://www.w3.org/2000/svg}svg"


def test_fitted_model_is_not_refitted(tmp_path):
    data = make_cohort(100)
    model = SignalClassifier().fit(data, data.labels)
    SignalClassifier.fit_count = 0
    text, _, tables = run_report(tmp_path, data, fitted=model, title="Site B", by=[])
    assert (SignalClassifier.fit_count, "subgroups" in tables) == (0, False)
    assert "<h1>Site B</h1>" in text
    with pytest.raises(uneven.InputError, match="both given"):
        uneven.report(data, tmp_path / "page.html", model, fitted=model)
    with pytest.raises(uneven.InputError, match="is a file"):
        uneven.report(data, tmp_path / "page.html", model, export=tmp_path / "page.html" / "files")
    assert SignalClassifier.fit_count == 0


def test_small_levels_and_exclusions_are_withheld_with_their_complements(tmp_path):
    data = make_cohort(403)
    labels = np.r_[data.labels[:400], [np.nan] * 3]
    site = np.where(np.arange(403) % 2, "north", "south").astype(object)
    site[np.r_[np.flatnonzero(labels == 1)[:2], np.flatnonzero(labels == 0)[:20]]] = "east"
    site[np.flatnonzero(site == "north")[:60]] = "west"
    ward = np.array(["Zanzibar"] * 2 + ["a"] * 98 + ["b"] * 303)
    data = replace(data, labels=labels, static_features={"site": site, "ward": ward})
    text, _, tables = run_report(tmp_path, data, SignalClassifier(), n_folds=2)
    assert not re.search(r"Zanzibar|\b403\b(?![.\d])", re.sub(r"<[^>]*>", " ", text))
    assert list(tables["excluded-records"].values())[1:] == [["*"], ["fewer than 5"], ["400"]]
    assert tables["cohort"]["ward: a or other"][0] == "100 (25.0%)"
    for name in ("east", "west"):
        assert tables["cohort"][f"site: {name}"][1:] == ["*", "*"]
        assert tables["subgroups"][name][1] == tables["subgroups"][name][3] == "*"
    assert tables["subgroups"]["east"][2] == "*" != tables["subgroups"]["west"][2]
    assert "*" not in tables["cohort"]["site: south"]


def test_cohort_table_does_not_give_back_a_subgroup_that_is_withheld(tmp_path):
    data = make_cohort(300)
    age = np.where(data.labels == 1, 60.0, 20.0) + np.arange(300) / 10
    age[np.flatnonzero(data.labels == 1)[:2]] = 1  # the only two events of the youngest
    age[np.flatnonzero(data.labels == 0)[:8]] = age[np.flatnonzero(data.labels)[-8:]] = np.nan
    data = replace(data, static_features={"age": age})
    tables = run_report(tmp_path, data, SignalClassifier(), n_folds=2)[2]
    assert tables["subgroups"]["(missing)"][:2] == ["16", "*"]
    assert tables["cohort"]["age: (missing)"] == ["16 (5.3%)", "*", "*"]


def test_outcome_of_three_series_withholds_every_score(tmp_path):
    data = replace(make_cohort(60), labels=(np.arange(60) < 3) * 1)
    text, findings, tables = run_report(tmp_path, data, SignalClassifier(), n_folds=2)
    assert tables["cohort"]["Records"] == ["60"]
    assert not {"scores", "thresholds", "markers", "subgroups"} & set(tables)
    assert "ROC" not in text
    assert findings[1].startswith("Too few")


def test_regression_report_groups_by_quartile(tmp_path):
    data = make_cohort(200)
    labels = get_signal(data) + np.random.default_rng(1).normal(size=200)
    data = replace(data, labels=labels, roles={"label": "stay"})
    text, findings, tables = run_report(tmp_path, data, SignalRegressor(), n_folds=2)
    assert tables["cohort"][""][1] == f"stay up to {np.percentile(labels, 25):.3g}"
    assert f"off by {np.abs(labels - get_signal(data)).mean():.3g}" in findings[1]
    assert "Observed against predicted" in text
    assert "thresholds" not in tables


def test_calibration_band_and_net_benefit_match_their_definitions():
    positives, negatives = np.array([10.0, 30]), np.array([150.0, 10])
    bins = RiskBins(
        np.array([0, 0.2]), np.ones(2, bool), positives, negatives, np.array([16.0, 20])
    )
    x, y, band = curves.compute_calibration(bins)
    np.testing.assert_allclose([x, y], [[0.1, 0.5], [10 / 160, 0.75]])
    np.testing.assert_allclose(
        np.array(band)[:, 1], binomtest(30, 40).proportion_ci(method="wilson")
    )
    np.testing.assert_allclose(curves.compute_net_benefits(bins)[1], [0.2, (30 - 10 / 4) / 200])


def test_trajectories_and_sampling_omit_periods_with_few_series():
    values = np.random.default_rng(0).normal(size=(30, 4, 1))
    values[9:, 2], values[3:, 3], values[:2, 1] = np.nan, np.nan, np.nan
    data = uneven.SeriesSet.from_arrays(values)
    cohort, axis = Cohort(data, Levels(["All"], np.zeros(30, int)), "", RULE), TimeAxis(0, 4, 0, "")
    (curve,) = build_trajectory_chart("", Observations.from_series_set(data), cohort, axis).curves
    expected = np.nanpercentile(values[:, :2, 0], [25, 50, 75], axis=0)
    np.testing.assert_allclose([curve.band[0], curve.y, curve.band[1]], expected)
    assert compute_measured_fractions(cohort, axis) == {"channel_0": [1, 1, 0.3, 0]}


def test_survival_curves_allow_for_censoring_and_omit_small_counts():
    rng, count = np.random.default_rng(0), 90
    rates, times = np.exp(rng.normal(size=count)), np.arange(1, 10) / 5
    event_times, ends = rng.exponential(1 / rates), rng.exponential(2, count)
    durations, has_event = np.minimum(event_times, ends), event_times < ends
    labels = create_structured_array(event=has_event, duration=durations)
    data = uneven.SeriesSet.from_arrays(np.zeros((count, 1)), labels=labels)
    task = replace(SurvivalTask.fit(labels, data), landmark=0.0, times=tuple(times))
    predictions = np.column_stack([np.zeros(count), rates, 1 - np.exp(-np.outer(rates, times))])
    scored = ScoredPredictions(
        task, task.encode_targets(labels, data), predictions, *[data.ids] * 2
    )

    def estimate_survival(rows, times):
        return ecdf(CensoredData.right_censored(durations[rows], ~has_event[rows])).sf.evaluate(
            times
        )

    (outcome,) = collect_outcomes(scored, Cohort.from_predictions(data, scored, "", RULE)).shown
    assert outcome.bins.prevalence == pytest.approx(1 - estimate_survival(slice(None), 1.0))
    observed = curves.build_survival_chart(task, scored, RULE).curves[1::2]
    for curve, rows in zip(observed, np.split(np.argsort(rates), 3), strict=True):
        np.testing.assert_allclose(curve.y, estimate_survival(rows, curve.x))
        event_counts = (has_event[rows] & (durations[rows] <= curve.x[:, None])).sum(axis=1)
        assert not np.isin(np.diff(event_counts, prepend=0), [1, 2, 3, 4]).any()
        assert (durations[rows] > curve.x[-1]).sum() >= 5


def test_dynamic_chart_omits_periods_that_rest_on_few_series(tmp_path, monkeypatch):
    rng, lengths = np.random.default_rng(0), [300] * 3 + [20] * 37
    values = rng.normal(size=sum(lengths))
    table = pl.DataFrame(
        {
            "id": np.arange(40).repeat(lengths),
            "time": np.concatenate(list(map(np.arange, lengths))),
            "x": values,
            "ill": (values + rng.normal(size=len(values)) > 1) * 1,
        }
    )
    charts, build_figure = {}, curves.build_chart_figure

    def record_chart(name, chart, *arguments):
        charts[chart.title] = chart
        return build_figure(name, chart, *arguments)

    monkeypatch.setattr(curves, "build_chart_figure", record_chart)
    data = uneven.read(table, dynamic_label="ill", time_unit="h")
    model = uneven.DynamicClassifier(n_folds=2).fit(data, data.labels)
    text, _, tables = run_report(tmp_path, data, fitted=model)
    assert 0 < charts["AUROC by time"].curves[0].x.max() < 60
    assert "False alerts per day" in tables["thresholds"]["Threshold"]
    assert "The model was fitted on 40 of these records" in text


def test_margins_of_fold_importances_add_in_quadrature():
    tables = [
        pl.DataFrame(
            {"channel": "a", "importance": own, "lower": own - margin, "upper": own + margin}
        )
        for own, margin in ((1.0, 3.0), (3.0, 4.0))
    ]
    assert average_importances(tables).row(0) == pytest.approx(("a", 2, -0.5, 4.5))
