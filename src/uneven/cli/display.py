"""Tables and scores on standard output."""

from collections.abc import Iterable, Sequence
from itertools import batched

from rich.console import Console

from uneven.core.display import build_text_table, escape_control_characters
from uneven.core.exceptions import format_items
from uneven.evaluation.results import (
    Result,
    Score,
    format_metric_name,
    format_scores,
    format_target_facts,
    get_target_facts,
)

METRIC_COLUMN_WIDTH, INTERVAL_COLUMN_WIDTH = 22, 25


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], n_texts: int = 1) -> None:
    Console().print(build_text_table(header, rows, n_texts))


def print_scores(results: dict[str, Result]) -> None:
    first = next(iter(results.values()))
    variability = (
        f"mean ± standard deviation over {first['folds']} folds"
        if "folds" in first
        else "95% intervals"
    )
    if first.get("folds") == 1:
        variability = f"tested {first['held_out'][0]}"
    facts = get_target_facts(first)
    parts = [f"{first['series']:,} series", variability]
    if len(results) > 1 and any("threshold" in own for own in results.values()):
        facts["threshold"] = {
            name: get_target_facts(own).get("threshold") for name, own in results.items()
        }
    if "positive" in facts:
        parts.append(f"the positive class is {format_items([facts.pop('positive')])}")
    print(escape_control_characters("; ".join(parts + format_target_facts(facts))))
    columns = [(name, result["scores"]) for name, result in results.items()]
    baseline: dict[str, Score] = {
        name: {"value": score["baseline"]}
        for _, scores in reversed(columns)
        for name, score in scores.items()
        if "baseline" in score
    }
    columns += [("baseline", baseline)] if baseline else []
    _print_score_columns(columns)
    if first.get("sampling_auroc") is not None:
        print(f"Durations, counts and missingness alone: AUROC {first['sampling_auroc']:.3f}")
    if differences := [
        (name, own["differences"]) for name, own in results.items() if "differences" in own
    ]:
        reference = next(name for name, own in results.items() if "sampling_auroc" in own)
        print(
            escape_control_characters(f"\nDifference from {reference}, with paired 95% intervals")
        )
        _print_score_columns(differences)
    for name, result in results.items():
        for column, levels in result.get("subgroups", {}).items():
            model = f"{name}, " * (len(results) > 1)
            print(escape_control_characters(f"\n{model}{column}, with 95% intervals"))
            titled = [
                (f"{level} (n = {own['series']:,})", own["scores"]) for level, own in levels.items()
            ]
            column_count = (Console().width - METRIC_COLUMN_WIDTH) // INTERVAL_COLUMN_WIDTH
            for batch in batched(titled, max(1, column_count), strict=False):
                _print_score_columns(batch)


def _print_score_columns(columns: Sequence[tuple[str, dict[str, Score]]]) -> None:
    rows = (
        [format_metric_name(name), *format_scores([scores.get(name, {}) for _, scores in columns])]
        for name in dict.fromkeys(name for _, scores in columns for name in scores)
    )
    print_table(["", *(title for title, _ in columns)], rows)
