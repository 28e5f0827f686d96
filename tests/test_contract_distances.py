"""The contract of every registered distance."""

import numpy as np
import oracles
import pytest
from contract_helpers import DISTANCES, TEST_DATA, TRAIN_DATA, assert_close, fit_clone
from samples import walks
from sklearn.base import clone

from uneven import (
    LDMLT,
    ExpectedAlignment,
    InputError,
    SeriesSet,
    pairwise,
)


@pytest.fixture(scope="module", params=DISTANCES, ids=repr)
def distance(request):
    return request.param


def test_matrix_is_symmetric_and_debiased_diagonal_is_zero(distance):
    matrix = pairwise(TRAIN_DATA, TRAIN_DATA[:], distance=distance)
    assert_close(matrix, matrix.T)
    assert_close(matrix, pairwise(TRAIN_DATA, distance=distance))
    if distance.get_params().get("debias", True):
        assert (matrix >= 0).all()
        assert not matrix.diagonal().any()
    else:
        assert matrix.diagonal().any()


def test_metric_satisfies_triangle_inequality(distance):
    if not distance.is_metric:
        pytest.skip("is_metric is False.")
    matrix = pairwise(TRAIN_DATA, distance=distance)
    assert (matrix[:, None, :] <= matrix[:, :, None] + matrix[None] + 1e-5).all()


def test_call_matches_pairwise(distance):
    fitted = fit_clone(distance, TRAIN_DATA)
    assert fitted(TEST_DATA[0], TEST_DATA[1]) == pytest.approx(
        pairwise(TEST_DATA, distance=fitted)[0, 1], 1e-4
    )
    x, y = walks([4, 90])
    distance = fitted if isinstance(distance, LDMLT) else distance  # LDMLT requires labels.
    assert distance(x, y) == pytest.approx(distance(y, x), 1e-9)


def test_alignment_covers_both_series_or_reproduces_distance(distance):
    x, y = walks([7, 11])
    if not isinstance(distance, ExpectedAlignment):
        weights = fit_clone(distance, TRAIN_DATA).alignment(x, y)
        assert weights.shape == (7, 11)
        assert (weights >= 0).all()
        assert min(weights.sum(axis=0).min(), weights.sum(axis=1).min()) > 0
        return
    biased = clone(distance).set_params(debias=False)
    weights = biased.alignment(x, y)
    assert weights.sum() == pytest.approx(1)
    assert (weights * oracles.local_costs(x, y, biased.cost)).sum() == pytest.approx(biased(x, y))


def test_empty_series_error_names_ids(distance):
    data = SeriesSet.from_arrays([[1, 2], [np.nan], []], ids=["a", "b", "c"])
    fitted = clone(distance).fit([[1, 2], [2, 3]], [0, 1])
    with pytest.raises(InputError, match="'b', 'c' have no observations"):
        pairwise(data, data[0], distance=fitted)


def test_outlier_does_not_affect_other_pairs(distance):
    values = np.array(walks([8] * 12)) + 1e6
    with_outlier = values.copy()
    with_outlier[0, 3, 1] = 1e9
    fitted = clone(distance).fit(with_outlier, np.arange(12) % 2)
    actual = pairwise(with_outlier, distance=fitted)
    np.testing.assert_allclose(
        actual, pairwise(with_outlier, distance=fitted, dtype="float64"), rtol=1e-4
    )
    assert_close(actual[1:, 1:], pairwise(values, distance=fitted)[1:, 1:])
