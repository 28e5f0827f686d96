"""Boosted trees with random splits, one model for each fold, averaged."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import torch

from uneven.core.exceptions import InputError
from uneven.core.parallel import is_openmp_single_threaded, resolve_thread_count
from uneven.core.types import Array
from uneven.models.supervised.learners.forest import Forest
from uneven.tasks.base import Targets
from uneven.tasks.losses import Loss
from uneven.tasks.splits import Split

try:
    import lightgbm
except OSError as error:
    raise InputError(
        "LightGBM cannot load its OpenMP runtime. Install it: `brew install libomp` on macOS, "
        "or `apt install libgomp1` on Debian."
    ) from error

MAX_TREES_PER_FOLD = 3_000  # for a fold, over all classes
# "binary" is reserved for two classes, whose raw scores have two columns.
_OBJECTIVES = {"logistic": "cross_entropy", "squared": "regression", "poisson": "poisson"}
_BINARY_OUTPUTS = [-0.5, 0.5]


@dataclass(frozen=True)
class BoostedTreeLearner:
    serialized_boosters: list[str]  # the folds of the first problem, then those of the next
    problem_count: int = 1  # more than 1 if each output has its own trees

    @classmethod
    def fit(
        cls,
        features: Array,
        loss: Loss,
        targets: Targets,
        splits: list[Split],
        seed: int,
        n_jobs: int | None,
        overrides: Mapping[str, object] = {},
    ) -> tuple[BoostedTreeLearner, Array]:
        """Return the learner, and each sample's out-of-fold raw scores.

        `overrides` replaces parameters of LightGBM.
        """
        outputs = range(targets.values.shape[1])
        problems = (
            [targets]
            if loss == "softmax"
            else [targets.select_outputs([index]) for index in outputs]
        )
        boosters = [
            booster
            for problem in problems
            for booster in _fit_fold_boosters(
                features, loss, problem, splits, seed, n_jobs, overrides
            )
        ]
        learner = cls(list(map(_serialize_booster, boosters)), len(problems))
        out_of_fold = np.zeros(targets.values.shape)
        for fold, (_, test) in enumerate(splits):
            own = cls(learner.serialized_boosters[fold :: len(splits)], len(problems))
            out_of_fold[test] = own.predict_raw_scores(features[test], n_jobs)
        return learner, out_of_fold

    def predict_raw_scores(self, features: Array, n_jobs: int | None) -> Array:
        scores = self._forest.predict_raw_scores(features, _resolve_booster_threads(n_jobs))
        fold_count = len(self.serialized_boosters) // self.problem_count
        width = scores.shape[1] // len(self.serialized_boosters)
        by_fold = scores.reshape(len(scores), self.problem_count, fold_count, width)
        means: Array = by_fold.mean(2).reshape(len(scores), self.problem_count * width)
        is_binary = "\nobjective=binary " in self.serialized_boosters[0][:200]
        return means * _BINARY_OUTPUTS if is_binary else means

    @cached_property
    def _forest(self) -> Forest:
        return Forest.from_texts(self.serialized_boosters)

    @cached_property
    def _boosters(self) -> list[lightgbm.Booster]:
        return [lightgbm.Booster(model_str=text) for text in self.serialized_boosters]


def _fit_fold_boosters(
    features: Array,
    loss: Loss,
    targets: Targets,
    splits: list[Split],
    seed: int,
    n_jobs: int | None,
    overrides: Mapping[str, object],
) -> list[lightgbm.Booster]:
    n_outputs, is_large = targets.values.shape[1], len(features) > 1000
    objective, labels, weights = _prepare_objective(loss, targets)
    learning_rate, patience = (0.03, 500) if n_outputs <= 2 and is_large else (0.1, 60)
    parameters = {
        "objective": objective,
        "num_class": n_outputs if n_outputs > 2 else 1,
        "learning_rate": learning_rate,
        "extra_trees": True,
        "num_leaves": 24,
        "min_data_in_leaf": int(np.clip(len(features) / 100, 2, 30)),
        "lambda_l2": 20 if is_large else 1,
        "feature_fraction": min(1, (1.2 if is_large else 2.5) / features.shape[1] ** 0.5),
        "max_bin": 31,
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "seed": seed % 2**31,
        "num_threads": _resolve_booster_threads(n_jobs),
        "verbose": -1,
        "early_stopping_round": patience,
        "early_stopping_min_delta": max(1e-4, 0.5 / len(features)),
        **overrides,
    }
    results = lightgbm.cv(
        parameters,
        lightgbm.Dataset(features, labels, weight=weights),
        MAX_TREES_PER_FOLD // n_outputs,
        splits,
        return_cvbooster=True,
    )
    # The trees after the best round still rank better, and stacking recalibrates them.
    return cast(lightgbm.CVBooster, results["cvbooster"]).boosters


def _prepare_objective(loss: Loss, targets: Targets) -> tuple[str, Array, Array]:
    """Return LightGBM's objective for `loss`, with its labels and sample weights."""
    values, weights = targets.values, targets.weights[:, 0].astype(float)
    if loss == "poisson":  # LightGBM refuses a fold without events.
        values = values.clip(min=1e-6)
    if loss != "softmax":
        # A fold in which every weight is 0 would have an undefined validation loss.
        return _OBJECTIVES[loss], values[:, 0], weights.clip(min=1e-12)
    classes, counts = values.argmax(axis=1), values.sum(axis=0)
    class_weights = np.sqrt(
        counts.max() / counts.clip(min=1)
    )  # Stacking removes the bias toward rare classes.
    return "multiclass" if len(counts) > 2 else "binary", classes, weights * class_weights[classes]


def _serialize_booster(booster: lightgbm.Booster) -> str:
    """Return the model's text without each feature's range, whose ends are single values."""
    ranges = "feature_infos=" + " ".join(["none"] * booster.num_feature())
    return re.sub(r"(?m)^feature_infos=.*", ranges, booster.model_to_string(-1))


def _resolve_booster_threads(n_jobs: int | None) -> int:
    """Return `n_jobs`, capped at the threads that Dask or joblib allows a worker."""
    if is_openmp_single_threaded():
        return 1
    return min(resolve_thread_count(n_jobs), torch.get_num_threads())
