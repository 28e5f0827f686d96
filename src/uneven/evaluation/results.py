"""The dictionaries that `evaluate` and `cross_validate` return."""

import math
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from uneven.core.exceptions import format_items
from uneven.data.overview import format_number


class Score(TypedDict, total=False):
    """One metric: over folds (mean, std, folds), or with an interval (value, low, high)."""

    mean: float | None
    std: float | None
    folds: list[float | None]
    value: float | None
    low: float | None
    high: float | None
    perfect: float
    baseline: float | None  # the score of the best constant prediction


class SubgroupResult(TypedDict):
    series: int
    scores: dict[str, Score]


class Result(TypedDict, total=False):
    """It also has the facts of `Task.describe_targets`."""

    task: str
    series: int
    folds: int
    seen_series: int
    seen_groups: int
    scores: dict[str, Score]
    sampling_auroc: float | None
    held_out: list[str]  # what each fold tests
    subgroups: dict[str, dict[str, SubgroupResult]]
    differences: dict[str, Score]  # from the reference model


def aggregate_fold_scores(by_fold: list[dict[str, float]]) -> dict[str, Score]:
    scores: dict[str, Score] = {}
    for name in by_fold[0]:
        values = [fold[name] for fold in by_fold]
        defined = [value for value in values if not np.isnan(value)]
        scores[name] = {
            "mean": float(np.mean(defined)) if defined else None,
            "std": float(np.std(defined, ddof=1)) if len(defined) > 1 else None,
            "folds": [None if np.isnan(value) else value for value in values],
        }
    return scores


def get_score_value(score: Score) -> float | None:
    return score.get("value", score.get("mean"))


def format_scores(scores: Sequence[Score]) -> list[str]:
    """Format one metric of several models, at the precision that suits the largest value."""
    scale = max(abs(get_score_value(score) or 0) for score in scores)
    if not scale or 0.01 <= scale < 10:
        specification = "z.3f"
    elif 1e-5 <= scale < 1e12:
        significant_digits = 3 if scale < 1 else 4
        specification = f"z,.{max(0, significant_digits - 1 - math.floor(math.log10(scale)))}f"
    else:
        specification = "z.2e"
    return [_format_score(score, specification) for score in scores]


def _format_score(score: Score, specification: str) -> str:
    """Format a metric with its standard deviation or interval, and a perfect model's value."""
    if (value := get_score_value(score)) is None:
        return "undefined"
    text = format(value, specification)
    if score.get("std") is not None:
        text += f" ± {score['std']:{specification}}"
    elif score.get("low") is not None:
        text += f" ({score['low']:{specification}} to {score['high']:{specification}})"
    return f"{text}; perfect {score['perfect']:{specification}}" if "perfect" in score else text


def format_metric_name(name: str) -> str:
    """Return the words of a metric. In "metric/target", the target is kept verbatim."""
    metric, separator, target = name.partition("/")
    return metric.replace("_", " ") + separator + target


def get_target_facts(result: Result) -> dict[str, object]:
    return {key: value for key, value in result.items() if key not in Result.__optional_keys__}


def format_target_facts(facts: Mapping[str, object]) -> list[str]:
    """Return "name: value" for each fact of `Task.describe_targets`."""
    return [f"{name.replace('_', ' ')}: {_format_fact(value)}" for name, value in facts.items()]


def _format_fact(value: object) -> str:
    match value:
        case float():
            return format_number(value)
        case Mapping():
            return ", ".join(f"{key} {_format_fact(item)}" for key, item in value.items())
        case list() | tuple():
            # A number's own commas would look like separators.
            texts = (_format_fact(item) for item in value)
            return ", ".join(
                text.replace(",", "") if text[:1].isdigit() else text for text in texts
            )
    return format_items([value])
