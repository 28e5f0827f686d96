"""Stratified, grouped cross-validation folds."""

import numpy as np
import pytest

from uneven import InputError, SeriesSet, folds


def make_labelled_series(labels, groups=None):
    return SeriesSet.from_arrays(np.ones((len(labels), 2)), labels=labels, groups=groups)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("group_size", [1, 4])
def test_folds_partition_stratify_and_keep_groups_together(seed, group_size):
    groups = np.random.default_rng(seed).permutation(200) // group_size
    labels = groups % 5 == 0
    splits = folds(make_labelled_series(labels, groups), 5, random_state=seed)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(200))
    for train, test in splits:
        assert (len(train), len(test), labels[test].sum()) == (160, 40, 8)
        assert not set(groups[train]) & set(groups[test])


def test_unlabelled_series_are_in_train_unless_their_group_is_in_test():
    for train, test in folds(make_labelled_series([0, 1, 0, 1, None, None], [0, 1, 2, 3, 0, 9]), 2):
        assert test.max() < 4
        assert 5 in train
        assert (4 in train) == (0 in train)


def test_too_few_groups_raise_input_error():
    with pytest.raises(InputError, match="3 folds need at least 3 labelled groups"):
        folds(make_labelled_series([0, 1, 0, 1], [1, 1, 2, 2]), 3)
