"""Fitted thresholds, subgroups, held-out sites and periods, and paired comparisons."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import uneven
from uneven import InputError, SeriesSet
from uneven.evaluation.held_out import split_by_column
from uneven.evaluation.subgroups import find_subgroups


def simulate_cohort(count, seed):
    """The risk rises with the level. `site` and `age` are unrelated to it."""
    rng = np.random.default_rng(seed)
    levels = rng.normal(size=count)
    values = levels[:, None] + rng.normal(size=(count, 6))
    labels = np.where(rng.random(count) < expit(2 * levels - 1.5), "died", "lived")
    static = {
        "site": rng.choice(["north", "south", "west"], count),
        "age": rng.uniform(20, 90, count),
    }
    return replace(SeriesSet.from_arrays(values, labels=labels), static_features=static)


def create_pipeline(step_count=6):
    def compute_means(data):
        return data.to_array()[:, :step_count].mean(1)

    return make_pipeline(FunctionTransformer(compute_means), LogisticRegression())


TRAIN, TEST = simulate_cohort(400, 0), simulate_cohort(900, 1)


@pytest.fixture(scope="module")
def classifier():
    return uneven.Classifier(2, threshold={"alert_rate": 0.3}).fit(TRAIN, TRAIN.labels)


def test_goal_holds_on_new_series_and_survives_saving(classifier, tmp_path):
    classifier.save(tmp_path / "model.uneven")
    loaded = uneven.load(tmp_path / "model.uneven")
    is_alert = loaded.predict(TEST) == "died"
    np.testing.assert_array_equal(
        is_alert, loaded.predict_proba(TEST)[:, 0] >= classifier.threshold_
    )
    assert is_alert.mean() == pytest.approx(0.3, abs=0.06)
    result = uneven.evaluate(loaded, TEST, n_resamples=50)
    assert result["threshold"] == classifier.threshold_
    assert result["scores"]["ppv"]["value"] == np.mean(TEST.labels[is_alert] == "died")
    assert result["scores"]["accuracy"]["value"] == loaded.score(TEST, TEST.labels)


def test_other_positive_class_scores_the_same_decisions(classifier):
    own, other = (
        uneven.evaluate(classifier, TEST[:200], positive=label, n_resamples=2)["scores"]
        for label in ("died", "lived")
    )
    assert other["sensitivity"]["value"] == pytest.approx(own["specificity"]["value"])


def test_each_label_gets_its_own_threshold():
    y = np.column_stack([TRAIN.labels == "died", TRAIN.to_array()[:, 0, 0] > 0])
    model = uneven.Classifier(2, threshold={"alert_rate": 0.3}).fit(TRAIN, y)
    np.testing.assert_allclose(model.predict(TEST).mean(0), 0.3, atol=0.07)
    scores = uneven.evaluate(model, TRAIN, y, n_resamples=2)["scores"]
    assert scores["alert_rate/1"]["value"] == model.predict(TRAIN)[:, 1].mean()


def test_threshold_needs_a_class_without_alert():
    with pytest.raises(InputError, match="needs two classes"):
        uneven.Classifier(threshold=0.2).fit(TRAIN, TRAIN.static_features["site"])


def test_early_warning_meets_its_goal_and_counts_events():
    keywords = {"label": "outcome", "duration": "onset", "censored": "stable", "time_unit": "h"}
    train, test = (
        uneven.read(uneven.synthetic_ward(150, seed, True), **keywords) for seed in (0, 1)
    )
    model = uneven.DynamicClassifier("4h", 2, threshold={"alert_rate": 0.15}).fit(
        train, train.labels
    )
    scores = uneven.evaluate(model, test, n_resamples=5)["scores"]
    assert scores["alert_rate"]["value"] == pytest.approx(0.15, abs=0.05)
    alerts = model.predict_over_time(test).filter(pl.col("prediction") != "none")
    onsets = dict(zip(test.ids.tolist(), test.labels["duration"], strict=True))
    event_ids = set(test.ids[np.isin(test.labels["event"], ["fever", "shock"])].tolist())
    caught = {key for key, time in alerts["id", "time"].rows() if 0 < onsets[key] - time <= 4}
    assert scores["events_caught"]["value"] == len(caught & event_ids) / len(event_ids)


@pytest.mark.parametrize(
    "model", [create_pipeline(), uneven.Classifier(2)], ids=["pipeline", "own"]
)
def test_cross_validation_resolves_the_goal_outside_each_fold(model):
    result = uneven.cross_validate(model, TRAIN, n_folds=2, threshold={"alert_rate": 0.25})
    rates = result["scores"]["alert_rate"]["folds"]
    assert rates != [0.25, 0.25]
    assert np.mean(rates) == pytest.approx(0.25, abs=0.06)


def test_subgroup_scores_skip_unlabelled_series():
    model, labels = create_pipeline().fit(TRAIN, TRAIN.labels), TEST.labels.astype(object)
    labels[::3] = None
    result = uneven.evaluate(model, TEST, labels, by="SITE", n_resamples=50)
    for level, own in result["subgroups"]["site"].items():
        rows = (TEST.static_features["site"] == level) & (np.arange(len(TEST)) % 3 > 0)
        expected = roc_auc_score(labels[rows] == "died", model.predict_proba(TEST[rows])[:, 0])
        assert (own["series"], own["scores"]["auroc"]["value"]) == (
            rows.sum(),
            pytest.approx(expected),
        )


def test_levels_merge_letter_case_and_bin_numbers():
    by = {"sex": ["F", "f ", None, "M", np.nan] * 4, "age": np.arange(20) * 5}
    subgroups = find_subgroups(TEST[:20], by)
    sizes = {level: len(rows) for levels in subgroups.values() for level, rows in levels.items()}
    assert list(sizes.items())[:4] == [("F", 8), ("M", 4), ("(missing)", 8), ("under 24", 5)]
    with pytest.raises(InputError, match="names 'ward'"):
        find_subgroups(TEST, "ward")


def test_each_site_is_scored_by_a_model_of_the_others():
    result = uneven.cross_validate(create_pipeline(), TRAIN, hold_out="site")
    assert result["held_out"] == ["north", "south", "west"]
    is_west = TRAIN.static_features["site"] == "west"
    model = create_pipeline().fit(TRAIN[~is_west], TRAIN.labels[~is_west])
    expected = model.score(TRAIN[is_west], TRAIN.labels[is_west])
    assert result["scores"]["accuracy"]["folds"][2] == expected
    assert result["subgroups"]["held out"]["west"]["scores"]["accuracy"]["value"] == expected


def test_latest_period_excludes_its_groups_from_training():
    dates = np.datetime64("2020-01-01", "us") + np.arange(20) * np.timedelta64(1, "D")
    data = replace(TRAIN[:20], origins=dates, groups=np.arange(20) % 18)
    with pytest.warns(uneven.Notice, match="2 series share a group"):
        ((name, (train, test)),) = split_by_column(data, "latest", np.ones(20, bool), 5).items()
    assert (name, train.tolist(), test.tolist()) == (
        "from 2020-01-17",
        [*range(2, 16)],
        [16, 17, 18, 19],
    )


def test_paired_interval_is_narrower_than_either_model_s():
    better, worse = (create_pipeline(count).fit(TRAIN, TRAIN.labels) for count in (6, 3))
    result = uneven.evaluate(better, TEST, reference=worse, n_resamples=200)
    own, difference = result["scores"]["auroc"], result["differences"]["auroc"]
    other = roc_auc_score(TEST.labels == "died", worse.predict_proba(TEST)[:, 0])
    assert difference["value"] == pytest.approx(own["value"] - other)
    assert (
        0
        < difference["low"]
        < difference["high"]
        < difference["low"] + 0.7 * (own["high"] - own["low"])
    )
    same = uneven.cross_validate(create_pipeline(), TRAIN, reference=create_pipeline())
    assert same["differences"]["auroc"] == {"value": 0, "low": 0, "high": 0}


def test_goal_applies_to_the_named_positive_class_in_every_fold():
    keywords = {"n_folds": 2, "positive": "lived", "threshold": {"alert_rate": 0.2}}
    scores = uneven.cross_validate(uneven.Classifier(2), TRAIN, **keywords)["scores"]
    assert scores["alert_rate"]["mean"] < 0.35


def test_frame_is_matched_by_its_id_column():
    data = replace(TEST[:4], ids=np.array([7, 8, 9, 10]), has_ids=True, roles={"id": ["patient"]})
    frame = pl.DataFrame({"patient": [10, 8, 11, 7, 9], "ward": list("babab")})
    assert {
        level: rows.tolist() for level, rows in find_subgroups(data, frame)["ward"].items()
    } == {"a": [0, 1], "b": [2, 3]}
    with pytest.raises(InputError, match="lacks 1 of"):
        find_subgroups(data, frame[1:])


def test_early_warning_sees_no_drift_in_its_training_records_and_detects_recalibration_overlap(
    tmp_path,
):
    keywords = {"label": "outcome", "duration": "onset", "censored": "stable"}
    train, local = (
        uneven.read(uneven.synthetic_ward(150, seed, True), **keywords) for seed in (0, 1)
    )
    model = uneven.DynamicClassifier(4, 2).fit(train, train.labels)
    assert not uneven.compute_drift(model, train)["flag"].any()
    model.recalibrate(local).save(tmp_path / "model.uneven")
    result = uneven.evaluate(uneven.load(tmp_path / "model.uneven"), local, n_resamples=1)
    assert result["seen_series"] > 140
