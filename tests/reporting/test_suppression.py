"""Small-cell suppression, against linear programs and direct counts."""

import numpy as np
import pytest
from scipy.optimize import linprog

from uneven.reporting.html.formatting import format_percent
from uneven.reporting.html.outcomes import CANDIDATE_THRESHOLDS, bin_risks
from uneven.reporting.html.suppression import SuppressionRule
from uneven.tasks.thresholds import AlertOutcomes

RULE = SuppressionRule()


def compute_cell_bounds(counts, row, column):
    """Return the range of one cell over all nonnegative tables with the margins of `counts`."""
    row_count, column_count = counts.shape
    equations = np.vstack(
        [np.eye(row_count).repeat(column_count, axis=1), np.tile(np.eye(column_count), row_count)]
    )
    margins = np.r_[counts.sum(axis=1), counts.sum(axis=0)]
    objective = np.eye(counts.size)[row * column_count + column]
    return [sign * linprog(sign * objective, A_eq=equations, b_eq=margins).fun for sign in (1, -1)]


def test_small_cells_cannot_be_recovered_from_the_margins():
    rng, small_cell_count = np.random.default_rng(0), 0
    for _ in range(60):
        counts = rng.choice([0, 1, 3, 4, 5, 8, 20, 60], (rng.integers(2, 7), rng.integers(2, 4)))
        if min(counts.sum(axis=0).min(), counts.sum(axis=1).min()) < 5:  # These would be merged.
            continue
        is_suppressed = RULE.find_suppressed_rows(counts)
        hidden = counts[is_suppressed]
        assert not np.isin([*counts[~is_suppressed].flat, *hidden.sum(axis=0)], [1, 2, 3, 4]).any()
        for row, column in np.argwhere((hidden > 0) & (hidden < 5)):
            low, high = compute_cell_bounds(hidden, row, column)
            assert high - low >= 5 - 1e-6
            small_cell_count += 1
    assert small_cell_count > 50


def test_only_the_smallest_other_row_is_suppressed_beside_a_small_one():
    counts = np.array([[50, 40], [9, 2], [0, 0], [8, 7], [30, 0]])
    assert RULE.find_suppressed_rows(counts).tolist() == [False, True, False, True, False]
    assert not SuppressionRule(1).find_suppressed_rows(counts).any()


@pytest.mark.parametrize("points_per_series", [1, 12])
def test_each_risk_bin_has_no_series_or_five_of_each_outcome(points_per_series):
    rng = np.random.default_rng(1)
    series = np.arange(300).repeat(points_per_series)
    risks = rng.beta(1, 4, 300)[series] * rng.uniform(0.99, 1, len(series))
    is_positive = rng.random(len(series)) < risks
    bins = bin_risks(AlertOutcomes(is_positive, risks, series), None, 0.2345, RULE)
    assert len(bins.thresholds) > 10
    assert set(bins.thresholds) - set(CANDIDATE_THRESHOLDS) == {0.2345}
    for index, low in enumerate(bins.thresholds):
        is_inside = (risks >= low) & (risks < np.r_[bins.thresholds, 2][index + 1])
        for is_outcome, sums in ((is_positive, bins.positives), (~is_positive, bins.negatives)):
            assert sums[index] == (is_inside & is_outcome).sum()
            assert len(set(series[is_inside & is_outcome])) not in (1, 2, 3, 4)


def test_threshold_that_leaves_a_small_count_is_not_a_bin_edge():
    risks = np.linspace(0.005, 0.995, 100)
    points = AlertOutcomes(np.arange(100) % 2 == 0, risks, np.arange(100))
    assert 0.945 not in bin_risks(points, None, 0.945, RULE).thresholds
    assert 0.895 in bin_risks(points, None, 0.895, RULE).thresholds


def test_percentages_near_zero_and_one_keep_their_digits():
    texts = [format_percent(value) for value in (0, 0.0004, 0.023, 0.1, 0.456, 0.9991, 1, np.nan)]
    assert texts == ["0%", "0.040%", "2.3%", "10%", "46%", "99.910%", "100%", "–"]
