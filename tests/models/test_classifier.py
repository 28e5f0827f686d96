from dataclasses import replace

import numpy as np
import pytest
from samples import irregular, walks
from scipy.special import softmax
from scipy.stats import skew
from sklearn.linear_model import Ridge

import uneven
from uneven import Classifier, SeriesSet
from uneven.data.ragged import compute_offsets
from uneven.features.random_convolutions import RandomConvolutions
from uneven.features.summary_statistics import IntervalStatistics
from uneven.models.supervised.learners.ridge import RIDGE_PENALTIES, RidgeLearner
from uneven.models.supervised.stacking import StackingModel
from uneven.tasks.base import Targets


def compute_reference_statistics(times, values):
    if len(values) < 2:
        known_statistics = [*np.repeat(values, 8), *times]
        return [len(values), *known_statistics, *[np.nan] * (13 - len(known_statistics))]
    centered_times = times - times.mean()
    return [
        len(values),
        *np.quantile(values, [0, 0.25, 0.5, 0.75, 1]),
        *(values.mean(), values[0], values[-1], times[-1], values.std(), skew(values)),
        np.abs(np.diff(values)).mean(),
        centered_times @ values / (centered_times @ centered_times + 1e-3),
    ]


def test_interval_statistics_match_numpy():
    data, depths = irregular(6), [2, 0, 1]
    actual = IntervalStatistics(np.array(depths)).transform(data, (data.times + 0.01) / 50)
    for series, row in zip(data, actual, strict=True):
        times, expected = (series.times + 0.01) / 50, []
        for values, max_depth in zip(series.to_array()[0].T, depths, strict=True):
            for interval_count in 2 ** np.arange(max_depth + 1):
                for interval_index in range(interval_count):
                    in_interval = ~np.isnan(values) & (
                        np.floor(times * interval_count) == interval_index
                    )
                    expected += compute_reference_statistics(
                        times[in_interval], values[in_interval]
                    )
        np.testing.assert_allclose(row, expected, rtol=1e-2, atol=1e-5)


def test_random_convolutions_match_numpy():
    series_list = walks([40, 3, 75, 1])
    frames, offsets = (
        np.vstack(series_list),
        compute_offsets([len(series) for series in series_list]),
    )
    convolutions = RandomConvolutions.fit(frames, offsets, 160, np.random.default_rng(0))
    for series, row in zip(series_list, convolutions.transform(frames, offsets, 2), strict=True):
        views = (
            series,
            np.diff(series, axis=0, prepend=series[:1]),
            (series - series.mean(0)) / (series.std(0) + 1e-6),
        )
        for index, actual in enumerate(row.reshape(-1, 2, 2)):
            projected, radius = (
                views[convolutions.view_indices[index]][:, convolutions.channel_indices[index]]
                @ convolutions.channel_weights[index],
                4 * convolutions.dilations[index],
            )
            kernel = np.zeros(2 * radius + 1)
            kernel[:: convolutions.dilations[index]] = convolutions.filter_weights[index]
            outputs = np.correlate(np.pad(projected, radius), kernel)
            margin = 0 if convolutions.is_padded[index] else min(radius, (len(series) - 1) // 2)
            excess = (
                outputs[margin : len(series) - margin] - convolutions.thresholds[index, :, None]
            )
            mean_excess = excess.clip(min=0).sum(1) / ((excess > 0).sum(1) + 1)
            np.testing.assert_allclose(
                actual.T, [(excess > 0).mean(1), mean_excess**0.5], atol=2e-3
            )


@pytest.mark.parametrize("feature_count", [5, 80])
def test_ridge_learner_matches_scikit_learn(feature_count):
    features = np.random.default_rng(0).normal(size=(40, feature_count))
    classes = features[:, :3].argmax(1)
    targets = np.eye(3)[classes]
    learner, _ = RidgeLearner.fit(
        features, Targets(targets, np.ones((40, 3))), uneven.folds(features, 4, y=classes)
    )
    inputs = (features - learner.feature_means) * learner.inverse_scales
    references = [
        Ridge(penalty * feature_count).fit(inputs, targets) for penalty in RIDGE_PENALTIES
    ]
    assert min(abs(ridge.coef_.T - learner.weights).max() for ridge in references) < 1e-9


def test_stacking_recovers_true_probabilities_from_miscalibrated_scores():
    rng = np.random.default_rng(0)
    first_logits, second_logits, noise = rng.normal(size=(3, 6000, 3))
    expected = softmax(first_logits + second_logits + np.array([1, 0, -1]), 1)
    classes = (rng.random((6000, 1)) > expected.cumsum(1)).sum(1)
    scores = np.array([9 * first_logits, 0.1 * second_logits + [0, 0.05, 0], noise])
    targets = Targets(np.eye(3)[classes], np.ones((6000, 3)))
    model = StackingModel.fit(scores, "softmax", targets, classes, np.arange(6000) % 5, 0)
    actual = softmax(model.combine_scores(scores), 1)
    assert abs(actual - expected).mean() < 0.02


def test_classifies_shapes_at_any_phase_amplitude_and_length():
    rng, labels = np.random.default_rng(0), np.arange(120) % 2
    phases = [np.arange(rng.integers(60, 120)) / 13 + rng.random() for _ in labels]
    # A sawtooth and its time reversal have the same value distribution.
    values = [
        (phase * (2 * label - 1)) % 1 * rng.lognormal()
        for phase, label in zip(phases, labels, strict=True)
    ]
    assert (
        Classifier(n_folds=3).fit(values[:40], labels[:40]).score(values[40:], labels[40:]) > 0.95
    )


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2], [0, 0, 0, 1, 2, 3, 4]], ids=str)
def test_singleton_class_is_learned_without_overconfidence(labels):
    def make_sines(labels, seed):
        noise = np.random.default_rng(seed).normal(size=(len(labels), 60))
        return np.sin(np.outer(np.add(labels, 1), np.arange(60) / 6)) + 0.1 * noise

    model = Classifier().fit(make_sines(labels, 0), labels)
    assert model.score(make_sines(labels, 1), labels) == 1
    assert model.predict_proba(make_sines(labels, 1)).max() < 0.99


def test_static_features_are_used():
    ages = np.random.default_rng(0).normal(size=200)
    data = replace(irregular(200), static_features={"age": ages})
    assert (
        Classifier(n_folds=3).fit(data[:120], ages[:120] > 0).score(data[120:], ages[120:] > 0)
        > 0.85
    )


def test_group_specific_signal_does_not_inflate_confidence():
    rng, groups = np.random.default_rng(0), np.arange(240) // 6
    values = rng.normal(size=(40, 10, 2))[groups] + 0.01 * rng.normal(size=(240, 10, 2))
    data = SeriesSet.from_arrays(values, labels=groups % 2, groups=groups)
    model = Classifier(n_folds=3).fit(data[:180], data.labels[:180])
    assert abs(model.predict_proba(data[180:]) - 0.5).mean() < 0.15


def test_with_neighbors_matches_metric_learner_after_loading(tmp_path):
    data = irregular(20)
    Classifier(n_folds=2, with_neighbors=True).fit(data, data.labels).save(tmp_path / "saved")
    loaded, metric_learner = (
        uneven.load(tmp_path / "saved"),
        uneven.MetricLearner().fit(data, data.labels),
    )
    np.testing.assert_array_equal(loaded.transform(data), metric_learner.transform(data))
    assert not hasattr(Classifier(), "kneighbors")


def test_neighbor_search_without_with_neighbors_raises_error():
    model = uneven.Classifier().fit(np.eye(8)[..., None], [0, 1] * 4)
    with pytest.raises(AttributeError, match="refit it with `with_neighbors=`"):
        model.kneighbors(np.eye(8)[..., None])
    with pytest.raises(uneven.InputError, match="with_neighbors=True"):
        uneven.Index(model).add(np.eye(8)[..., None])
