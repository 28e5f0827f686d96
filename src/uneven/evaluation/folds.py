"""`folds`: splits for scikit-learn's model selection, stratified as the labels' task requires."""

import numpy as np

from uneven.core.exceptions import check_integer
from uneven.core.types import Array, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import UNLABELLED, convert_to_strings, is_missing, validate_labels
from uneven.data.series import SeriesLike, SeriesSet
from uneven.tasks.inference import fit_task, infer_task_name
from uneven.tasks.splits import Split, make_outer_splits


def folds(
    data: SeriesLike, n: int = 5, *, y: Labels | None = None, random_state: Seed = 0
) -> list[Split]:
    """Return stratified folds that keep `data.groups` together, for scikit-learn's `cv`.

    Parameters
    ----------
    data : SeriesSet or array-like
        The series. Those without a label are in every training set and no test set.
    n : int, default=5
        The number of folds.
    y : array-like of shape (n_series,) or (n_series, n_outputs), default=None
        The labels of any task, to stratify by; by default `data.labels`.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the assignment.

    Returns
    -------
    list of (train, test)
        `n` pairs of index arrays.

    Examples
    --------
    >>> cross_val_score(model, data, data.labels, cv=uneven.folds(data, 5))
    """
    data = convert_to_series_set(data)
    check_integer("n", n, least=2)
    y = data.labels if y is None else y
    strata = np.zeros(len(data), int) if y is None else _compute_strata(y, data)
    return make_outer_splits(data, strata, n, random_state)


def _compute_strata(y: Labels, data: SeriesSet) -> Array:
    if (name := infer_task_name(y, data)) != "classification":
        task = fit_task(name, y, data)
        targets = task.encode_targets(y, data)
        return np.where(targets.is_labelled, task.get_strata(targets), UNLABELLED)
    labels = validate_labels(y, data)  # A task would reject a single class.
    strata = np.unique(convert_to_strings(labels), return_inverse=True)[1]
    return np.where(is_missing(labels), UNLABELLED, strata)
