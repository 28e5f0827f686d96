"""The regression task's targets, strata, metrics and charts, and conformal quantiles."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.dummy import DummyRegressor

from uneven import InputError, SeriesSet
from uneven.data.labels import UNLABELLED, create_structured_array
from uneven.tasks.conformal import ResidualDistribution
from uneven.tasks.regression import RegressionTask


def fit_task(y):
    """Return the task of `y`, its targets, and as many series."""
    data = SeriesSet.from_arrays(np.zeros((len(y), 3)))
    task = RegressionTask.fit(y, data)
    return task, task.encode_targets(y, data), data


@pytest.mark.parametrize(
    "y", [[1.5, None, 3], np.array(["1.5", "", " 3 "]), np.array(["1.5", np.nan, 3], object)]
)
def test_numeric_strings_and_missing_values_are_accepted(y):
    targets = fit_task(y)[1]
    assert targets.is_labelled.tolist() == [True, False, True]
    assert targets.values[[0, 2], 0].tolist() == [1.5, 3]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["1", "mild", "2"], "values 'mild'; expected numbers"),
        ([1, 2, -np.inf], "value -inf; expected finite"),
        ([1, None, None], "known for 1 series"),
        (np.arange(3).astype("m8[D]"), "expected real numbers"),
        (create_structured_array(event=np.ones(3), duration=np.ones(3)), "SurvivalModel"),
    ],
)
def test_invalid_targets_raise_input_error(y, message):
    with pytest.raises(InputError, match=message):
        fit_task(y)


@pytest.mark.parametrize(
    ("y", "sizes"),
    [
        ([1, 2], [1, 1]),
        ([0] * 99 + [5], [99, 1]),
        ([0] + [5] * 99, [1, 99]),
        ([3] * 4, [4]),
        (range(100), [20] * 5),
    ],
)
def test_strata_are_quantile_bins_that_keep_ties_together(y, sizes):
    task, targets, _ = fit_task([None, *y])
    strata = task.get_strata(targets)
    assert strata[0] == UNLABELLED
    assert np.bincount(strata[1:]).tolist() == sizes


def test_metrics_match_scikit_learn():
    y, predicted = np.array([1, 2, 4, 8.0]), np.array([2, 2, 3, 5.0])
    task, targets, _ = fit_task(np.column_stack([[*y, np.nan], np.arange(5)]))
    columns = np.append(predicted, 99)[:, None] + [0, -1, 2]
    scores = task.compute_metrics(targets, np.hstack([columns, columns]))
    assert scores["rmse/0"] == pytest.approx(metrics.root_mean_squared_error(y, predicted))
    assert scores["mae/0"] == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert scores["r2/0"] == pytest.approx(metrics.r2_score(y, predicted))
    assert (scores["coverage/0"], scores["interval_width/0"]) == (0.75, 3)
    assert [(name, *column) for name, column in task.to_columns(np.arange(6)[None]).items()] == [
        ("prediction_0", 0),
        ("prediction_1", 3),
        ("lower_0", 1),
        ("lower_1", 4),
        ("upper_0", 2),
        ("upper_1", 5),
    ]


def test_foreign_regressor_has_undefined_interval_metrics():
    y = np.arange(6.0)
    task, targets, data = fit_task(y)
    predictions = task.collect_predictions(DummyRegressor().fit(np.zeros((6, 1)), y), data)
    scores = task.compute_metrics(targets, predictions)
    assert scores["mae"] == 1.5
    assert np.isnan([scores["coverage"], scores["interval_width"]]).all()


def test_baseline_is_the_mean_with_finite_sample_quantiles():
    task, targets, _ = fit_task(np.arange(1, 100))
    columns = task.to_columns(task.compute_baseline(targets))
    assert columns == {"prediction": 50, "lower": 5, "upper": 95}


def test_chart_points_aggregate_several_series():
    y = np.arange(12.0)
    task, targets, _ = fit_task(y)
    (chart,) = task.build_charts(targets, np.tile(2 * y[:, None], 3))
    assert (chart.curves[0].x.tolist(), chart.curves[0].y.tolist()) == ([5, 17], [2.5, 8.5])
    assert task.build_charts(targets.select_rows(np.arange(4)), np.zeros((4, 3))) == []


@pytest.mark.parametrize("sample_count", [5, 18, 19, 20, 39, 199, 250])
@pytest.mark.parametrize("percent", [50, 90, 95, 99])
def test_conformal_bounds_are_order_statistics(sample_count, percent):
    ranks = np.random.default_rng(0).permutation(sample_count)[:, None] + 1.0
    bounds = ResidualDistribution.fit(ranks, np.ones_like(ranks)).get_bounds(percent / 100)[0]
    rank = (sample_count + 1) * (100 - percent) // 200
    assert bounds.tolist() == ([rank, sample_count + 1 - rank] if rank else [-np.inf, np.inf])
