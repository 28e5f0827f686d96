"""`Classifier`: the stacked ensemble, with one class label or several binary labels."""

from typing import Self

from numpy.typing import ArrayLike

from uneven.core.exceptions import InputError
from uneven.core.notices import deduplicate_warnings
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Label, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.labels import validate_sample_weight
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.base import SeriesClassifier
from uneven.models.batching import run_in_batches
from uneven.models.capabilities import MissingCapabilityError
from uneven.models.neighbors.metric_learner import MetricLearner
from uneven.models.supervised.series_ensemble import SeriesEnsemble
from uneven.preprocessing.fitted_ranges import mark_checked
from uneven.tasks.base import Targets, fit_threshold
from uneven.tasks.class_weights import ClassWeight, apply_class_weights
from uneven.tasks.classification import ClassificationTask
from uneven.tasks.inference import fit_class_task
from uneven.tasks.multilabel import MultiLabelTask
from uneven.tasks.thresholds import Threshold, ThresholdGoal


def _delegate_to_metric(name: str) -> property:
    """Return a property that gives the member `name` of a classifier's `metric_`."""

    def get_member(model: Classifier) -> object:
        if model.metric_ is None:
            raise MissingCapabilityError(
                f"This Classifier has no `{name}`, because it stores no training series. "
                "To store them, refit it with `with_neighbors=`."
            )
        return getattr(model.metric_, name)

    return property(get_member)


class Classifier(SeriesClassifier, SeriesEnsemble):
    """The most accurate classifier here, with calibrated probabilities.

    It stacks boosted trees on summary statistics, ridge regression on random convolutions, and
    small networks on the channels' local means over time. It predicts one class for each series,
    or several binary labels.

    Parameters
    ----------
    n_folds : int, default=5
        Folds of whole groups. Out-of-fold scores stop the training and fit the stacking weights.
    with_neighbors : bool, default=False
        Also fit a `MetricLearner`, as `metric_`, which serves `kneighbors`, `pairwise`,
        `transform` and `explain`. The predictions do not use it. The model then holds each
        training series' id, label and embedding.
    n_jobs : int or None, default=-1
        Threads for the trees and convolutions; -1 is every core.
    random_state : int, RandomState, Generator or None, default=0
        Fixes the folds, filters, trees and weights.
    positive : label, default=None
        Of two classes, the one that metrics describe. By default 1 or True, else the rarer.
    class_weight : "balanced", mapping or list of mappings, default=None
        Each class's weight in the loss, which multiplies `sample_weight`. "balanced" gives every
        class the same total. With several labels, a list has a mapping for each. The
        probabilities are then calibrated for the weighted population.
    threshold : float or mapping, default=None
        The risk from which `predict` gives the positive class; or one goal for it, such as
        {"alert_rate": 0.02}, which out-of-fold risks resolve into `threshold_`. The other goals
        are "sensitivity", "specificity" and "ppv".

    Examples
    --------
    >>> model = uneven.Classifier().fit(data, data.labels)
    >>> risks = model.predict_proba(new)
    """

    task_: ClassificationTask | MultiLabelTask
    metric_: MetricLearner | None = None

    kneighbors = _delegate_to_metric("kneighbors")
    pairwise = _delegate_to_metric("pairwise")
    explain = _delegate_to_metric("explain")
    transform = _delegate_to_metric("transform")
    get_feature_names_out = _delegate_to_metric("get_feature_names_out")
    distance_ = _delegate_to_metric("distance_")
    training_class_indices_ = _delegate_to_metric("training_class_indices_")
    ids_ = _delegate_to_metric("ids_")
    groups_ = _delegate_to_metric("groups_")

    def __init__(
        self,
        n_folds: int = 5,
        with_neighbors: bool = False,
        n_jobs: int | None = -1,
        random_state: Seed = 0,
        positive: Label | None = None,
        class_weight: ClassWeight = None,
        threshold: ThresholdGoal | None = None,
    ) -> None:
        self.n_folds = n_folds
        self.with_neighbors = with_neighbors
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.positive = positive
        self.class_weight = class_weight
        self.threshold = threshold

    @deduplicate_warnings()
    def fit(
        self, X: SeriesLike, y: Labels | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit the learners in folds, and stack their out-of-fold scores.

        Parameters
        ----------
        X : SeriesSet or array-like
            The training series.
        y : array-like of shape (n_series,) or (n_series, n_labels)
            The classes, or a column for each binary label. None or NaN means unknown.
        sample_weight : array-like of shape (n_series,), default=None
            Each series' relative weight in the loss. One of weight 0 counts as unlabelled.

        Returns
        -------
        self
        """
        data = convert_to_series_set(X)
        weights = validate_sample_weight(sample_weight, data)
        super().fit(data, y, weights)
        if self.with_neighbors:
            learner = MetricLearner(
                n_jobs=self.n_jobs, random_state=resolve_seed(self.random_state)
            )
            self.metric_ = learner.fit(mark_checked(data), y, weights)
        return self

    @property
    def label_names_(self) -> tuple[str, ...]:
        """The names of the columns of a multi-label `y`; empty for one label."""
        return self.task_.label_names if isinstance(self.task_, MultiLabelTask) else ()

    @property
    def threshold_(self) -> Threshold | None:
        """The risk from which there is an alert, for each label; None without `threshold`."""
        return self.task_.threshold

    def _fit_decision_rule(self, predictions: Array, targets: Targets) -> None:
        self.task_ = fit_threshold(self.task_, self.threshold, targets, predictions)

    def _create_task(
        self, data: SeriesSet, y: Labels | None
    ) -> ClassificationTask | MultiLabelTask:
        task = fit_class_task(y, data, self.positive)
        task.check_threshold_goal(self.threshold)
        if self.with_neighbors and isinstance(task, MultiLabelTask):
            raise InputError(
                f"`with_neighbors=` needs one label for each series, but y has "
                f"{len(task.label_names)}. Leave it out."
            )
        return task

    def _reweight_targets(self, targets: Targets, row_weights: Array | None) -> Targets:
        weighted = targets.reweight_rows(row_weights)
        weighted = apply_class_weights(weighted, self.classes_, self.class_weight)
        if weighted is not targets:
            self.task_.check_training_targets(weighted)
        return weighted

    @run_in_batches
    def predict_proba(self, X: SeriesLike) -> Array:
        """Return each series' class probabilities.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to classify. One without observations gets the class prior.

        Returns
        -------
        ndarray of shape (n_series, n_classes) or (n_series, n_labels)
            Columns follow `classes_`. For several labels, each is that of the positive value.
        """
        return self._predict_outputs(X, self.class_prior_)
