"""The commands `drift` and `recalibrate`."""

import json
import sys
from pathlib import Path
from typing import Any

import polars as pl

import uneven
from uneven.cli.commands.models import load_model, read_labelled_series
from uneven.cli.destinations import check_model_output
from uneven.cli.display import print_table
from uneven.cli.options import ReadKeywords
from uneven.core.display import escape_control_characters
from uneven.core.exceptions import InputError, format_items
from uneven.data.overview import format_number
from uneven.evaluation.results import format_target_facts
from uneven.io.exports.specification import list_input_paths
from uneven.models.capabilities import SupportsRecalibration

DRIFT_HEADER = ("channel", "flag", "series", "training", "now", "shift (SD)", "rate ratio")


def run_drift(path: Path, source: Path, reading: ReadKeywords, as_json: bool) -> None:
    model = load_model(path)
    data = uneven.read(source, like=model, **reading)
    drift = uneven.compute_drift(model, data)
    flagged = drift.filter("flag")["channel"].to_list()
    if as_json:
        result = {"series": len(data), "flagged": flagged, "channels": drift.to_dicts()}
        print(json.dumps(result, indent=2))
        return
    subject = "channels and static features" if drift["is_static"].any() else "channels"
    summary = f"{len(data):,} series; drift in {len(flagged):,} of {len(drift):,} {subject}"
    print(escape_control_characters(summary + f": {format_items(flagged)}" * bool(flagged)))
    rows = drift.sort(~pl.col("flag"), maintain_order=True).iter_rows(named=True)
    print_table(DRIFT_HEADER, map(_format_drift_row, rows), n_texts=2)


def _format_drift_row(row: dict[str, Any]) -> list[str]:
    flags = ["values"] * row["value_flag"] + ["rate"] * row["rate_flag"]
    is_untested = row["value_p"] is None and row["rate_p"] is None
    return [
        row["channel"],
        "untested" if is_untested else ", ".join(flags),
        f"{row['series']:,}",
        format_number(row["training_mean"]),
        format_number(row["mean"]),
        "-" if row["value_shift"] is None else f"{row['value_shift']:+z.2f}",
        "-" if row["rate_ratio"] is None else f"{row['rate_ratio']:.2f}",
    ]


def run_recalibrate(path: Path, source: Path, reading: ReadKeywords, output: Path) -> None:
    check_model_output(output, path, *list_input_paths(source, reading))
    model = load_model(path)
    if not isinstance(model, SupportsRecalibration):
        raise InputError(
            f"The model in {path} is a {type(model).__name__}, which cannot be recalibrated; "
            "expected Classifier, Regressor, SurvivalModel or a dynamic model."
        )
    recalibrated = model.recalibrate(read_labelled_series(source, reading, model))
    recalibrated.save(output)
    parts = [
        f"Recalibrated {type(model).__name__} on {recalibrated.recalibrations_[-1]:,} series",
        *format_target_facts(recalibrated.task_.describe_targets()),
    ]
    print(escape_control_characters(f"{'; '.join(parts)}: {output}"), file=sys.stderr)
