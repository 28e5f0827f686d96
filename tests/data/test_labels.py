"""Validation of class labels `y`, and their alignment with series."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import uneven
from uneven import InputError, NeighborsClassifier, SeriesSet

VALUES = np.random.default_rng(0).normal(size=(400, 6))


@pytest.mark.parametrize(
    "y",
    [
        np.random.default_rng(0).geometric(0.1, 400),
        np.random.default_rng(0).poisson(7, 400),
        np.random.default_rng(0).integers(1, 53, 400),
        np.array([(i % 2, i % 9) for i in range(400)], [("event", bool), ("time", float)]),
        (np.arange(400) % 3).astype("m8[D]"),
    ],
    ids=["geometric", "poisson", "uniform", "survival", "timedelta"],
)
def test_non_categorical_labels_raise_input_error(y):
    with pytest.raises(InputError, match=r"(?i)bin"):
        NeighborsClassifier().fit(VALUES, y)


def test_many_balanced_or_declared_classes_are_accepted():
    assert len(NeighborsClassifier().fit(VALUES, np.arange(400) % 50).classes_) == 50
    table = SeriesSet.from_arrays(VALUES).to_frame().to_pandas()
    table["y"] = np.random.default_rng(0).geometric(0.1, 400).repeat(6)
    data = uneven.read(table, label="y", label_type="class")
    assert len(NeighborsClassifier().fit(data, data.labels).classes_) == table["y"].nunique()


@pytest.mark.parametrize("name", [None, "patient"])
@pytest.mark.parametrize("ids", [np.arange(101, 141), np.array([f"p{i}" for i in range(40)])])
def test_labels_indexed_by_id_are_aligned_or_raise(ids, name):
    data = SeriesSet.from_arrays(VALUES[:40], ids=ids)
    y = pd.Series(np.arange(40) < 10, pd.Index(ids, name=name))
    model = NeighborsClassifier(n_neighbors=1)
    np.testing.assert_array_equal(model.fit(data, y[::-1]).predict(data), y)
    with pytest.raises(InputError, match="index contains 8 of the 20 series ids"):
        model.fit(data[:20], y[12:32])


def test_default_index_is_positional_in_cross_validation():
    labels = np.arange(40) % 2
    data = SeriesSet.from_arrays(VALUES[:40] + 9 * labels[:, None], ids=np.arange(1, 41))
    assert cross_val_score(NeighborsClassifier(), data, pd.Series(labels)).min() == 1
