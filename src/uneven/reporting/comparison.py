"""The I-SEA paper's evaluation: k-NN accuracy, triangle inequality violations and MDS plots."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from io import StringIO
from itertools import batched
from typing import Any

import numpy as np
from rich.console import Console
from sklearn.base import clone
lazy from matplotlib.figure import Figure

from uneven.core.display import build_text_table
from uneven.core.exceptions import InputError, check_integer
from uneven.core.notices import deduplicate_warnings, emit_warning
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import UNLABELLED, encode_labels, validate_labels
from uneven.data.series import SeriesLike, SeriesSet
from uneven.distances.base import Distance
from uneven.evaluation.folds import folds
from uneven.evaluation.geometry import mds, triangle_violations
from uneven.evaluation.out_of_fold import mark_labels_as_classes
from uneven.models.baselines import create_model
from uneven.models.neighbors.classifier import (
    NeighborModel,
    NeighborsClassifier,
    compute_vote_fractions,
)
from uneven.preprocessing.fitted_ranges import mark_checked
from uneven.reporting.method_result import MDSProjection, MethodResult
lazy from uneven.reporting.plots import comparison as plots

MAX_SERIES_PER_SPLIT = 200  # sampled from each split, for violation rates and MDS

type Method = NeighborModel | Distance | str


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. Its repr is a table of accuracies and violation rates.

    Attributes
    ----------
    n_series : int
        The number of labelled series.
    classes : ndarray of shape (n_classes,)
        The class labels.
    neighbor_counts : tuple of int
        The values of k that were evaluated.
    methods : dict of str to MethodResult
        The results, by method name.
    """

    n_series: int
    classes: Array
    neighbor_counts: tuple[int, ...]
    methods: dict[str, MethodResult]

    def to_dict(self) -> dict[str, Any]:
        """Return the results as built-in types, without the MDS projections.

        Returns
        -------
        results : dict
            "series" and "folds" are counts. "methods" maps each name to its "accuracy" for each
            k, its "violations" in the training and test splits, and its run time in "seconds".
        """
        methods = {}
        for name, method in self.methods.items():
            accuracy_by_k = zip(self.neighbor_counts, method.accuracy.T, strict=True)
            train, test = map(_compute_nanmean, method.violation_rates.T)
            methods[name] = {
                "accuracy": {
                    count: {
                        "mean": float(fold_scores.mean()),
                        "std": float(fold_scores.std(ddof=1)),
                        "folds": fold_scores.tolist(),
                    }
                    for count, fold_scores in accuracy_by_k
                },
                "violations": {"train": train, "test": test},
                "seconds": method.seconds,
            }
        n_folds = len(next(iter(self.methods.values())).accuracy)
        return {"series": self.n_series, "folds": n_folds, "methods": methods}

    def __repr__(self) -> str:
        results = self.to_dict()
        rows = [["", *self.methods]]
        for count in self.neighbor_counts:
            scores = (method["accuracy"][count] for method in results["methods"].values())
            rows.append(
                [f"k = {count}", *(f"{score['mean']:.3f} ± {score['std']:.3f}" for score in scores)]
            )
        for split in ("train", "test"):
            rates = (method["violations"][split] for method in results["methods"].values())
            rows.append(
                [f"triangles, {split}", *("" if rate is None else f"{rate:.2%}" for rate in rates)]
            )
        console = Console(file=(output := StringIO()), width=200)
        for columns in batched(range(1, len(rows[0])), 4, strict=False):
            header, *body = ([row[index] for index in (0, *columns)] for row in rows)
            console.print("", build_text_table(header, body))
        return (
            f"{self.n_series:,} series; k-NN accuracy, mean ± standard deviation over "
            f"{results['folds']} folds; share of triangles broken\n{output.getvalue().rstrip()}"
        )

    def plot_accuracy(self) -> Figure:
        """Plot the error rate for each k and its variation over folds (the paper's Figure 3).

        Returns
        -------
        figure : matplotlib.figure.Figure
        """
        return plots.plot_knn_accuracy(self.methods, self.neighbor_counts)

    def plot_maps(self) -> Figure:
        """Plot the MDS projection of the series under each distance (the paper's Figure 4).

        Returns
        -------
        figure : matplotlib.figure.Figure
        """
        return plots.plot_mds_projections(self.methods, self.classes)

    def plot_violations(self) -> Figure:
        """Plot the rates of triangle inequality violations (the paper's Figure 5).

        Returns
        -------
        figure : matplotlib.figure.Figure
        """
        return plots.plot_violation_rates(
            {name: method["violations"] for name, method in self.to_dict()["methods"].items()}
        )


@deduplicate_warnings()
def compare(
    models: Method | Iterable[Method] | Mapping[str, Method],
    X: SeriesLike,
    y: Labels | None = None,
    *,
    n_folds: int = 5,
    neighbors: int | Iterable[int] = range(1, 20, 2),
    random_state: Seed = 0,
) -> Comparison:
    """Cross-validate the distances of several models on the same `uneven.folds`.

    Parameters
    ----------
    models : model, Distance or str, or a list or dict of these
        The methods to compare; a dict names them. A distance is evaluated as a
        `NeighborsClassifier`.
    X : SeriesSet or array-like
        The series.
    y : array-like of shape (n_series,), default=None
        The class labels. If None, `X.labels`.
    n_folds : int, default=5
        The number of folds, at least 2.
    neighbors : int or iterable of int, default=range(1, 20, 2)
        The values of k. Those above a fold's number of training series are skipped.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the folds, and the series and triples that are sampled.

    Returns
    -------
    comparison : Comparison
        Each method's k-NN accuracy, triangle inequality violations and MDS projection.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20, 30, 2))
    >>> comparison = compare(["dtw", "expected-alignment"], X, [0, 1] * 10, neighbors=[1, 3])
    >>> comparison.methods["dtw"].accuracy.shape
    (5, 2)
    """
    named_models, data, seed = (
        _resolve_named_models(models),
        convert_to_series_set(X),
        resolve_seed(random_state),
    )
    labels = validate_labels(data.labels if y is None else y, data)
    classes, class_indices = encode_labels(labels, data)
    data = mark_labels_as_classes(mark_checked(data))
    check_integer("n_folds", n_folds, least=2)
    splits = folds(data, n_folds, y=labels, random_state=seed)
    neighbors = list(neighbors) if isinstance(neighbors, Iterable) else [neighbors]
    for count in neighbors:
        check_integer("neighbors", count)
    is_usable = (class_indices != UNLABELLED) & (data.counts > 0)
    min_train_size = min(is_usable[train].sum() for train, _ in splits)
    if not (
        neighbor_counts := tuple(
            sorted({int(count) for count in neighbors if count <= min_train_size})
        )
    ):
        raise InputError(
            f"`neighbors=` is {neighbors}; expected a value of at most {min_train_size}, the "
            "number of training series in the smallest fold."
        )
    if max(neighbors) > min_train_size:
        emit_warning(
            f"The smallest fold has {min_train_size} training series; skipping larger values "
            "of `neighbors=`."
        )
    methods = {
        name: _evaluate_method(model, data, labels, class_indices, splits, neighbor_counts, seed)
        for name, model in named_models.items()
    }
    return Comparison(int((class_indices != UNLABELLED).sum()), classes, neighbor_counts, methods)


def _resolve_named_models(
    models: Method | Iterable[Method] | Mapping[str, Method],
) -> dict[str, NeighborModel]:
    if not isinstance(models, Mapping):
        model_list = (
            [models] if isinstance(models, str | Distance | NeighborModel) else list(models)
        )
        models = {
            model if isinstance(model, str) else " ".join(repr(model).split()): model
            for model in model_list
        }
    if not models:
        raise InputError("`models=` is empty; expected at least one model or distance.")
    return {str(name): _to_neighbor_model(model) for name, model in models.items()}


def _to_neighbor_model(model: object) -> NeighborModel:
    if isinstance(model, str):
        model = create_model(model)
    if isinstance(model, Distance):
        return NeighborsClassifier(model)
    if not isinstance(model, NeighborModel):
        raise InputError(
            f"`models=` contains {model!r}; expected a distance or a nearest-neighbour model. "
            "Use `cross_validate` for other models."
        )
    return model


def _evaluate_method(
    model: NeighborModel,
    data: SeriesSet,
    labels: Array,
    class_indices: Array,
    splits: list[tuple[Array, Array]],
    neighbor_counts: tuple[int, ...],
    seed: int,
) -> MethodResult:
    start_time, rng = time.perf_counter(), np.random.default_rng(seed)
    is_usable = (class_indices != UNLABELLED) & (data.counts > 0)
    accuracies, violations = [], []
    for train, test in splits:
        fitted = clone(model).fit(data[train], labels[train])
        neighbor_classes = class_indices[train][
            fitted.kneighbors(data[test], max(neighbor_counts))[1]
        ]
        predictions = np.array(
            [
                compute_vote_fractions(neighbor_classes[:, :k], class_indices.max() + 1).argmax(
                    axis=1
                )
                for k in neighbor_counts
            ]
        )
        predictions[:, ~is_usable[test]] = np.bincount(
            class_indices[train][class_indices[train] != UNLABELLED]
        ).argmax()
        accuracies.append((predictions == class_indices[test]).mean(axis=1))
        split_samples = [
            rng.permutation(split[is_usable[split]])[:MAX_SERIES_PER_SPLIT]
            for split in (train, test)
        ]
        sample = np.concatenate(split_samples)
        matrix, is_test = fitted.pairwise(data[sample]), np.isin(sample, test)
        violations.append(
            [
                triangle_violations(matrix[np.ix_(split, split)], random_state=seed)
                if split.sum() > 2
                else np.nan
                for split in (~is_test, is_test)
            ]
        )
    projection = MDSProjection(mds(matrix), sample, class_indices[sample], is_test)
    return MethodResult(
        np.array(accuracies), np.array(violations), projection, time.perf_counter() - start_time
    )


def _compute_nanmean(rates: Array) -> float | None:
    return None if np.isnan(rates).all() else float(np.nanmean(rates))
