"""Attributions are checked against the public predictions, and against planted causes."""

import re
from dataclasses import replace
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from cohorts import simulate_cohort
from polars.testing import assert_frame_equal
from scipy.special import logit

import uneven
from uneven.data.outcome_times import remove_later_steps
from uneven.evaluation.explanation.reasons import build_reason_table

CHANNELS = ["noise", "pulse", "lactate", "$other$"]
MODEL_NAMES = [
    *("binary", "multiclass", "multilabel", "regressor"),
    *("survival", "dynamic-classifier", "dynamic-regressor"),
]


def simulate_stays(count, seed):
    """The label raises lactate from 30 to 42 h. Ages are independent of it."""
    rng, times = np.random.default_rng(seed), np.arange(49.0)
    labels, values = rng.integers(2, size=count), rng.normal(size=(count, 49, 4))
    values[:, 31:43, 2] += 4 * labels[:, None]
    values[:, 1:-1][rng.random((count, 47, 4)) > 0.4] = np.nan
    data = uneven.SeriesSet.from_arrays(
        (10 + values).round(1), times, channels=CHANNELS, labels=labels, time_unit="h"
    )
    static = {"ward": rng.choice(["east", "west"], count), "age": rng.uniform(20, 90, count) // 1}
    return replace(data, static_features=static)


def build_labels(name, data):
    is_ill, ages = data.labels, data.static_features["age"]
    match name:
        case "multiclass":
            return np.where(is_ill, "shock", np.where(ages > 55, "frail", "well"))
        case "multilabel":
            return pl.DataFrame({"never": 0 * is_ill, "shock": is_ill, "old": ages > 55})
        case "regressor":
            return pl.DataFrame({"days": np.exp(is_ill + ages / 50), "cost": 1000 * ages})
        case "dynamic-classifier" | "dynamic-regressor":
            return list(is_ill[:, None] * (np.arange(49) > 33) * 1)
    return is_ill


@cache
def fit_model(name):
    """Return a model, and new series for it."""
    if name == "survival":
        train, new = simulate_cohort(250)[0], simulate_cohort(12, seed=1)[0]
        return uneven.SurvivalModel(n_folds=2).fit(train, train.labels), new
    model_class = {
        "regressor": uneven.Regressor,
        "dynamic-classifier": uneven.DynamicClassifier,
        "dynamic-regressor": uneven.DynamicRegressor,
    }.get(name, uneven.Classifier)
    train = simulate_stays(120, 0)
    return model_class(n_folds=2).fit(train, build_labels(name, train)), simulate_stays(20, 1)


def reconstruct_scores(model, data, **keywords):
    table = uneven.compute_attributions(model, data, with_scores=True, **keywords)
    totals = table.group_by("id", maintain_order=True).agg(
        pl.col("raw_score").first(), total=pl.col("contribution").sum() + pl.col("baseline").first()
    )
    assert totals["id"].to_list() == data.ids.tolist()
    np.testing.assert_allclose(totals["total"], totals["raw_score"], 1e-5, 1e-5)
    return totals["total"].to_numpy()


def compute_shares(table):
    totals = table.group_by("channel").agg(pl.col("contribution").abs().sum())
    return dict(
        zip(totals["channel"], totals["contribution"] / totals["contribution"].sum(), strict=True)
    )


SCORE_CASES = [
    ("binary", {}, lambda model, data: logit(model.predict_proba(data)[:, 1])),
    ("binary", {"target": 0}, lambda model, data: logit(model.predict_proba(data)[:, 0])),
    ("multiclass", {}, lambda model, data: logit(model.predict_proba(data).max(axis=1))),
    ("multiclass", {"target": "well"}, lambda model, data: logit(model.predict_proba(data)[:, 2])),
    ("multilabel", {"target": "old"}, lambda model, data: logit(model.predict_proba(data)[:, 2])),
    ("regressor", {}, lambda model, data: model.predict(data)[:, 0]),
    ("regressor", {"target": "cost"}, lambda model, data: model.predict(data)[:, 1]),
    ("survival", {}, lambda model, data: np.log(model.predict(data))),
    ("survival", {"landmark": "18mo"}, lambda model, data: np.log(model.predict(data, 1.5))),
    ("survival", {"landmark": 30}, lambda model, data: np.log(model.predict(data, 30))),
    ("dynamic-classifier", {}, lambda model, data: logit(model.predict_proba(data)[:, 1])),
    (
        "dynamic-regressor",
        {"at": "1.5d"},
        lambda model, data: model.predict_over_time(data, [36])["prediction"],
    ),
]


@pytest.mark.parametrize(("name", "keywords", "predict"), SCORE_CASES)
def test_contributions_sum_to_public_prediction(name, keywords, predict):
    model, data = fit_model(name)
    ends = np.where(np.arange(len(data)) == 3, -np.inf, np.inf)  # One series is empty.
    data = remove_later_steps(data, ends)
    actual = reconstruct_scores(model, data, **keywords)
    np.testing.assert_allclose(actual, predict(model, data), 1e-9, 1e-6)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_learners_terms_are_complete_before_final_correction(name, monkeypatch):
    model, data = fit_model(name)
    monkeypatch.setattr("uneven.evaluation.explanation.explainer.match_totals", lambda t, _: t)
    if name == "regressor":
        monkeypatch.setattr(type(model), "_clip_scores", lambda _, scores: scores)
    reconstruct_scores(model, data)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_result_is_independent_of_batch_and_saving(name, tmp_path, monkeypatch):
    model, data = fit_model(name)
    expected = uneven.compute_attributions(model, data)
    assert expected.columns == ["id", "channel", "start", "end", "contribution"]
    model.save(tmp_path / "model")
    monkeypatch.setattr("uneven.models.supervised.attribution.series.MAX_SERIES_PER_CHUNK", 2)
    actual = uneven.compute_attributions(uneven.load(tmp_path / "model"), data[[7, 2, 5]])
    assert_frame_equal(actual, pl.concat(expected.filter(id=i) for i in (7, 2, 5)), abs_tol=1e-6)


@pytest.mark.parametrize("name", ["binary", "dynamic-classifier", "dynamic-regressor"])
def test_planted_cause_gets_most_of_the_attribution(name):
    model, data = fit_model(name)
    table = uneven.compute_attributions(model, data[data.labels == 1])
    table = table.filter(pl.col("channel") != "(time)")
    assert compute_shares(table)["lactate"] > 0.7
    lactate = table.filter(channel="lactate")
    in_period = lactate.filter(pl.col("start") >= 30, pl.col("end") <= 42)
    assert in_period["contribution"].sum() > 0.6 * lactate["contribution"].abs().sum()


@pytest.mark.parametrize(
    ("name", "target", "expected"),
    [
        ("multilabel", "shock", "lactate"),
        ("multilabel", "old", "age"),
        ("regressor", "cost", "age"),
        ("survival", 1, "bilirubin"),
        ("survival", 2, "albumin"),
    ],
)
def test_each_target_is_attributed_to_its_own_cause(name, target, expected):
    shares = compute_shares(uneven.compute_attributions(*fit_model(name), target=target))
    assert max(shares, key=shares.get) == expected


def test_contributions_have_mean_zero_in_training():
    table = uneven.compute_attributions(fit_model("binary")[0], simulate_stays(120, 0))
    totals = table.group_by("channel").agg(pl.col("contribution").sum() / 120)
    assert totals["contribution"].abs().max() < 0.1


def test_later_observations_do_not_change_an_explanation():
    for name, keyword, time in (("dynamic-classifier", "at", 20), ("survival", "landmark", 1)):
        model, data = fit_model(name)
        known = remove_later_steps(data, np.full(len(data), time))
        tables = [uneven.compute_attributions(model, x, **{keyword: time}) for x in (data, known)]
        assert_frame_equal(*tables)
        assert tables[0]["end"].max() <= time


def test_periods_are_in_the_unit_of_the_input():
    model, data = fit_model("binary")
    minutes = replace(data, times=60 * data.times, time_unit="min")
    expected = uneven.compute_attributions(model, data).with_columns(pl.col("start", "end") * 60)
    assert_frame_equal(uneven.compute_attributions(model, minutes), expected, abs_tol=1e-4)


def test_rows_cover_observed_periods_absent_channels_and_static_features():
    model, _ = fit_model("binary")
    values = np.full((1, 4, 4), np.nan)
    values[0, 0, 1], values[0, :, 2] = 9, [10, 10, 15.5, 10]
    data = uneven.SeriesSet.from_arrays(
        values, [2, 6, 40, 50], ids=["a"], channels=CHANNELS, time_unit="h"
    )
    table = uneven.compute_attributions(model, data, merge_below=0)
    assert table.select("channel", "start", "end").rows() == [
        ("noise", 0, 50),
        ("pulse", 0, 6),
        *(("lactate", *period) for period in ((0, 6), (36, 42), (42, 50))),
        ("$other$", 0, 50),
        *((name, None, None) for name in ("age", "ward", "(duration)")),
    ]
    empty = uneven.compute_attributions(model, remove_later_steps(data, np.zeros(1)))
    assert empty.rows() == [("a", "(no observations)", None, None, 0)]
    reasons = build_reason_table(model, data, 9).select("^reason.*$").row(0)
    assert {"lactate high: 15.5 at 40 h", "noise not measured"} <= set(reasons)
    assert reasons[-1] is None


def test_only_minor_periods_are_merged():
    model, data = fit_model("binary")
    cells, merged = (uneven.compute_attributions(model, data[1], merge_below=f) for f in (0, 0.1))
    limit = 0.1 * cells["contribution"].abs().max()
    assert len(merged) < len(cells) / 2
    for _, channel, start, end, contribution in merged.drop_nulls().rows():
        parts = cells.filter(pl.col("start") >= start, pl.col("end") <= end, channel=channel)
        assert parts["contribution"].sum() == pytest.approx(contribution)
        assert len(parts) == 1 or parts["contribution"].abs().max() < limit


def test_regular_series_of_unequal_length_use_their_own_steps():
    rng = np.random.default_rng(0)
    labels, series = np.arange(60) % 2, [rng.normal(size=16 + 8 * (i % 3)) for i in range(60)]
    for own, label in zip(series, labels, strict=True):
        own[-len(own) // 4 :] += 5 * label
    model = uneven.Classifier(n_folds=2).fit(series, labels)
    table = uneven.compute_attributions(model, [series[5]], merge_below=0).drop_nulls()
    assert table["end"].to_list() == [*np.arange(3.5, 28, 4), 31]
    assert table["contribution"].arg_max() >= 6


def test_reasons_give_the_value_and_the_period():
    model, data = fit_model("multilabel")
    data = data[data.labels == 1]
    table = build_reason_table(model, data, 1, "shock")
    assert table["explained"][0] == "log odds of shock"
    assert (table["contribution_1"] > 0).all()
    for series, reason in zip(data, table["reason_1"], strict=True):
        match = re.fullmatch(r"lactate high: (\S+) at (?:(\d+) to )?(\d+) h", reason)
        start, end = float(match[2] or int(match[3]) - 1), float(match[3])
        rows = series.to_frame().filter(pl.col("time").is_between(start, end, "right"))
        assert float(match[1]) == rows.filter(channel="lactate")["value"].max()
        assert 30 <= start < end <= 42
    ages = [f"age: {age:g}" for age in data.static_features["age"]]
    actual = build_reason_table(model, data, 1, "old")["reason_1"]
    assert (actual == pl.Series(ages)).mean() > 0.7


@pytest.mark.parametrize("name", ["binary", "regressor", "survival"])
def test_plot_shades_periods_and_lists_reasons(name):
    model, data = fit_model(name)
    figure = uneven.plot_attributions(model, data[0], n_channels=2)
    figure.canvas.draw()
    table = uneven.compute_attributions(model, data[0], merge_below=0)
    panel, bars = figure.subfigs[0].axes[0], figure.subfigs[1].axes[0]
    rows = table.filter(channel=panel.get_ylabel().replace("\\", ""))
    assert [patch.get_x() for patch in panel.patches] == rows["start"].to_list()
    assert sum(bar.get_width() for bar in bars.patches) == pytest.approx(
        table["contribution"].sum()
    )
    plt.close(figure)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("binary", {"target": "x"}, "`target=` is 'x'.*'0', '1'"),
        ("multilabel", {"target": "never"}, "learned: 'shock', 'old'"),
        ("binary", {"landmark": 3}, "`landmark=` does not apply to Classifier"),
        ("survival", {"at": 3}, "`at=` does not apply"),
        ("dynamic-regressor", {"at": [1, 2]}, r"`at=` has the shape \(2,\)"),
    ],
)
def test_invalid_keyword_raises_input_error(name, keywords, message):
    with pytest.raises(uneven.InputError, match=message):
        uneven.compute_attributions(*fit_model(name), **keywords)


def test_other_models_are_refused():
    with pytest.raises(uneven.InputError, match="of type GRUD; attributions require"):
        uneven.compute_attributions(uneven.GRUD(), simulate_stays(2, 0))
