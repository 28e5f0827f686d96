"""`uneven inspect`: a summary of how a source was read, or a model's card."""

import json
import sys
from pathlib import Path
from typing import Any

import uneven
from uneven.cli.destinations import check_output_path
from uneven.cli.display import print_table
from uneven.cli.options import ReadKeywords
from uneven.core.display import escape_control_characters
from uneven.core.exceptions import InputError
from uneven.core.persistence.archive import is_saved_file
from uneven.core.persistence.atomic import open_atomic
from uneven.data.series import SeriesSet
from uneven.io.exports.plan import build_read_plan
from uneven.io.exports.specification import is_specification_path, list_input_paths
from uneven.io.exports.specification_writer import format_specification
from uneven.reporting.summary import format_number, format_overview, inspect
lazy from uneven.evaluation.results import format_metric_name, format_scores
lazy from uneven.reporting.model_card import format_model_card

STATISTIC_HEADERS = {
    "median_gap": "gap",
    "longest_gap": "longest",
    "min": "min",
    "median": "median",
    "max": "max",
    "wild": "wild",
}


def run_inspect(source: Path, reading: ReadKeywords, as_json: bool, output: Path | None) -> None:
    if is_saved_file(source):
        if output is not None or any(value is not None for value in reading.values()):
            raise InputError(f"{source} is a model file; expected no option other than --json.")
        print_model_card(inspect(uneven.load(source)), as_json)
        return
    if output is not None:
        check_output_path(output, *list_input_paths(source, reading))
        if not is_specification_path(output):
            raise InputError(f"--output is {output}; expected a path such as {output.stem}.toml.")
    data = uneven.read(source, **reading)
    print_summary(data, as_json)
    if output is not None:
        text = format_specification(
            build_read_plan(source, reading, None), data.roles, output.parent
        )
        with open_atomic(output) as file:
            file.write(text.encode())
        print(f"Wrote {output}", file=sys.stderr)


def _print_lines(lines: dict[str, str]) -> None:
    print(escape_control_characters("".join(f"{name:<14}{text}\n" for name, text in lines.items())))


def print_model_card(card: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(card, indent=2, default=str))
        return
    _print_lines(format_model_card(card))
    if card["validation"] and (scores := card["validation"]["scores"]):
        print_table(
            ["metric", "out of fold"],
            (
                [format_metric_name(name), *format_scores([{"value": value}])]
                for name, value in scores.items()
            ),
        )
        print()
    if channels := card["channels"]:
        keys = ("low", "median", "high")
        print_table(
            ["channel", *keys],
            ([name, *(format_number(row[key]) for key in keys)] for name, row in channels.items()),
        )


def print_summary(data: SeriesSet, as_json: bool) -> None:
    summary = inspect(data)
    if as_json:
        print(json.dumps(summary, indent=2, default=str))
        return
    lines = {
        "format": data.roles.get("specification", data.roles["format"]),
        **format_overview(data),
    }
    if data.domain == "time":
        first, last = (format_number(summary["times"][end]) for end in ("min", "max"))
        lines["times"] = f"{first} to {last} {data.time_unit or ''}"
    _print_lines(lines)
    if tables := summary["tables"]:
        # The statuses are rows, because a terminal is too narrow for them as columns.
        print_table(
            ["rows", *(table["table"] for table in tables)],
            (
                ["in all" if key == "rows" else key, *(f"{table[key]:,}" for table in tables)]
                for key in list(tables[0])[1:]
                if any(table[key] for table in tables)
            ),
        )
        print()
    if summary["columns"]:
        print_table(["column", "understood as"], summary["columns"].items(), n_texts=2)
        print()
    rows = [
        [
            name,
            format_number(statistics["observations"]),
            f"{statistics['series'] / len(data):.0%}",
            *(format_number(statistics[key]) for key in STATISTIC_HEADERS),
        ]
        for name, statistics in summary["channels"].items()
    ]
    if rows:
        print_table(["channel", "values", "series", *STATISTIC_HEADERS.values()], rows)
