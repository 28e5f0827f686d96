"""The raw score that is explained, as a function of an ensemble's outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array, Label
from uneven.data.labels import convert_to_strings
from uneven.tasks.base import Estimator

PATH_STEP_COUNT = 8
MIN_SCORE_DIFFERENCE = 1e-6  # A secant over a shorter distance would amplify rounding errors.
ALL_CAUSES = -1

type ScoreFunction = Callable[[Array], Array]  # from (series, outputs) to (series,)


@dataclass(frozen=True)
class ExplainedTarget:
    """A class, label, numeric target or cause, among the outputs of a model's learners."""

    names: Array  # (outputs,)
    index: int | None  # None is each series' most probable class.
    scale_name: str

    @classmethod
    def from_model(cls, model: Estimator, target: Label | None) -> Self:
        task = getattr(model.task_, "point_task", model.task_)
        default: int | None = 0
        match task.loss:
            case "softmax":
                names, scale_name = task.classes, "log odds"
                default = task.positive_index
                target = getattr(model, "positive", None) if target is None else target
            case "logistic":
                names, scale_name = task.label_names, "log odds"
            case "squared":
                names, scale_name = task.target_names, "prediction"
            case _:
                names, scale_name, default = task.causes, "log risk", ALL_CAUSES
        names = convert_to_strings(np.asarray(names))
        trained = names[[i for i in getattr(model, "trained_outputs_", ()) if i < len(names)]]
        trained = trained if len(trained) else names
        if target is None:
            return cls(trained, default, scale_name)
        name = convert_to_strings(np.array([target], object))[0]
        if name not in trained:
            raise InputError(
                f"`target=` is {target!r}; expected one that the model learned: "
                f"{format_items(trained, 20)}."
            )
        return cls(trained, trained.tolist().index(name), scale_name)

    def choose_indices(self, scores: Array) -> Array:
        """Return the output that is explained for each series."""
        return scores.argmax(axis=1) if self.index is None else np.full(len(scores), self.index)

    def get_names(self, indices: Array) -> Array:
        return np.where(indices == ALL_CAUSES, "any event", self.names[indices])


def build_score_function(
    model: Estimator, outputs: Array, indices: Array, times: Array | None, landmarks: Array | None
) -> ScoreFunction:
    """Return the map from the learners' combined scores to each series' raw score.

    `outputs` are the series' own scores, followed for numeric targets by their error scales.
    """
    rows, output_count = np.arange(len(outputs)), len(model.stacking_model_.biases)

    def compute_class_log_odds(scores: Array) -> Array:
        others = np.where(np.arange(output_count) == indices[:, None], -np.inf, scores)
        log_odds: Array = scores[rows, indices] - np.logaddexp.reduce(others, axis=1)
        return log_odds

    def compute_estimates(scores: Array) -> Array:
        parameters = np.stack([scores, outputs[:, output_count:]], axis=1)
        estimates: Array = model._compute_estimates(parameters)[rows, indices]
        return estimates

    def compute_log_risks(scores: Array) -> Array:
        assert landmarks is not None
        hazards = np.where(  # NaN marks a series without observations.
            np.isnan(scores)[:, None],
            model.marginal_hazards_.compute_hazards(np.zeros(scores.shape), landmarks),
            model.hazards_.compute_hazards(scores, times),
        )
        ends = landmarks + model.task_.risk_period
        risks = model.hazards_.integrate_hazards(hazards, landmarks, ends)
        chosen = np.where(indices == ALL_CAUSES, risks.sum(axis=1), risks[rows, indices])
        log_risks: Array = np.log(chosen.clip(min=np.finfo(float).tiny))
        return log_risks

    functions: dict[str, ScoreFunction] = {
        "softmax": compute_class_log_odds,
        "logistic": lambda scores: scores[rows, indices],
        "squared": compute_estimates,
        "poisson": compute_log_risks,
    }
    return functions[model.task_.loss]


def compute_path_slopes(function: ScoreFunction, baselines: Array, scores: Array) -> Array:
    """Return (series, outputs) slopes, with which `scores - baselines` sums to the change in value.

    They are the mean secants along a path that advances one output at a time, in small steps.
    """
    differences = scores - baselines
    differences[np.abs(differences) < MIN_SCORE_DIFFERENCE] = MIN_SCORE_DIFFERENCE
    position, changes = baselines.copy(), np.zeros(scores.shape)
    previous, outputs = function(position), list(range(scores.shape[1]))
    for _ in range(PATH_STEP_COUNT):
        for output in outputs:
            position[:, output] += differences[:, output] / PATH_STEP_COUNT
            current = function(position)
            changes[:, output] += current - previous
            previous = current
        outputs.reverse()  # No output is always first.
    slopes: Array = changes / differences
    return slopes
