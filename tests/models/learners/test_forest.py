"""The vectorized forest gives LightGBM's own raw scores."""

import lightgbm
import numpy as np
import pytest

from uneven.models.supervised.learners.forest import Forest


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("class_count", [1, 3])
def test_raw_scores_equal_lightgbm(class_count, dtype):
    rng = np.random.default_rng(0)
    train, test = rng.normal(size=(2, 1_100, 6)).round(1).astype(dtype)
    labels = np.digitize(train.sum(1), [-1, 1])
    train[:, :3][rng.random((len(train), 3)) < 0.2] = np.nan
    test[rng.random(test.shape) < 0.2] = np.nan
    objective = {"objective": "multiclass", "num_class": 3} if class_count > 1 else {}
    boosters = [
        lightgbm.train(
            objective
            | {"num_leaves": 32, "min_data_in_leaf": size, "verbose": -1, "num_threads": 1},
            lightgbm.Dataset(train, labels),
            rounds,
        )
        for size, rounds in ((2, 9), (5_000, 1), (100, 4))  # The second model has no splits.
    ]
    forest = Forest.from_texts([booster.model_to_string() for booster in boosters])
    is_finite = np.abs(forest.thresholds) < 9
    test[:50] = forest.thresholds[is_finite][:50, None].round(8)
    expected = np.column_stack([booster.predict(test, raw_score=True) for booster in boosters])
    np.testing.assert_allclose(forest.predict_raw_scores(test, 2), expected, atol=1e-12)
