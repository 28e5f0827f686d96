"""The model card: what a fitted model, distance or index records about itself."""

from typing import Any

import numpy as np

from uneven.core.exceptions import format_items
from uneven.core.persistence.archive import Saveable
from uneven.data.domain import describe_domain, is_image
from uneven.data.overview import MAX_LISTED_NAMES, format_number
from uneven.data.schema import Schema
from uneven.evaluation.results import format_target_facts
from uneven.evaluation.task_resolution import find_unlabelled_task
from uneven.models.base import SeriesModel
from uneven.models.capabilities import HasTask
from uneven.tasks.base import Estimator

NOT_RECORDED = "not recorded"


def build_model_card(saved: Saveable) -> dict[str, Any]:
    """Return JSON-compatible facts. Those that `saved` did not record are None or empty."""
    saved._check_fitted()
    parts = _list_parts(saved)
    schema: Schema = _find_attribute(parts, "schema_")
    static_encoder = _find_attribute(parts, "static_encoder", "static_encoder_")
    window = _find_attribute(parts, "window") if schema.domain == "time" else None
    card = {
        "model": type(saved).__name__,
        "parameters": {
            name: _convert_parameter(value) for name, value in saved._get_init_arguments().items()
        },
        **dict.fromkeys(["task", "training_series", "validation", "versions"]),
        "targets": {},
        "classes": [],
        "recalibrations": [],
        "domain": schema.domain if isinstance(schema.domain, str) else list(schema.domain),
        "window": window and {"start": float(window[0]), "end": float(window[1])},
        "time_unit": schema.time_unit,
        "channels": {} if is_image(schema.domain) else _describe_channels(schema, parts),
        "static": [*static_encoder.scalings, *static_encoder.categories] if static_encoder else [],
        "format": saved._file_format,
    }
    return card | _describe_fit(saved) if isinstance(saved, SeriesModel) else card


def _list_parts(saved: object) -> list[object]:
    """Return `saved` and the fitted parts that may describe its input, outermost first."""
    parts = [saved]
    for name in ("preprocessor_", "distance_", "input_distance_", "inner_", "interpolator_"):
        if (part := _find_attribute(parts, name)) is not None:
            parts.append(part)
    return parts


def _find_attribute(parts: list[object], *names: str) -> Any:
    values = (getattr(part, name, None) for part in parts for name in names)
    return next((value for value in values if value is not None), None)


def _convert_parameter(value: object) -> object:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, bool | int | float | str | None) else repr(value)


def _describe_channels(schema: Schema, parts: list[object]) -> dict[str, dict[str, float | None]]:
    table = np.full((len(schema.channels), 3), np.nan)
    if (ranges := _find_attribute(parts, "fitted_ranges_")) is not None:
        table[:, ::2] = ranges.values
    if (scaler := _find_attribute(parts[:2], "scaler") or _find_attribute(parts, "scaler_")) and (
        not _find_attribute(parts, "is_bounded")
    ):
        is_observed = _find_attribute(parts, "is_observed")
        has_median = ~schema.is_event & (True if is_observed is None else is_observed)
        table[has_median, 1] = scaler.centers[has_median]
    return {
        name: {
            key: None if np.isnan(value) else float(f"{value:.12g}")
            for key, value in zip(("low", "median", "high"), row, strict=True)
        }
        for name, row in zip(schema.channels, table, strict=True)
    }


def _describe_fit(model: Estimator) -> dict[str, Any]:
    facts = {
        "task": find_unlabelled_task(model, has_labels=isinstance(model, HasTask)),
        "training_series": model.training_record_.series_count,
        "recalibrations": [{"series": count} for count in model.recalibrations_],
        "versions": model.versions_ and dict(model.versions_),
    }
    if (validation := model.validation_) is not None:
        facts["validation"] = {
            "method": "out-of-fold",
            "series": validation.series_count,
            "landmark": validation.landmark,
            "precedes_recalibration": bool(model.recalibrations_),
            "scores": dict(validation.scores),
        }
    if facts["task"] is None:
        names = getattr(model, "label_names_", ()) or getattr(model, "classes_", ())
        facts |= {
            "task": model.task_.name,
            "targets": model.task_.describe_targets(),
            "classes": list(map(_convert_parameter, names)),
        }
    return facts


def format_model_card(card: dict[str, Any]) -> dict[str, str]:
    """Return text by heading, for all but the scores and the channels of `card`."""
    unit, window, is_model = card["time_unit"] or "", card["window"], card["task"] is not None
    domain = describe_domain("time" if card["domain"] == "time" else tuple(card["domain"]))
    versions = [f"{name} {version}" for name, version in (card["versions"] or {}).items()]
    lines = {
        "model": card["model"],
        "task": "; ".join([card["task"], *format_target_facts(card["targets"])])
        if is_model
        else "",
        "labels" if card["task"] == "multilabel" else "classes": format_items(
            card["classes"], MAX_LISTED_NAMES
        ),
        "fitted on": f"{card['training_series']:,} {domain}" if is_model else domain,
        "window": window
        and f"{format_number(window['start'])} to {format_number(window['end'])} {unit}".strip(),
        "static": format_items(card["static"], MAX_LISTED_NAMES),
        "recalibrated": ", then ".join(
            f"on {entry['series']:,} series" for entry in card["recalibrations"]
        ),
        "validation": _format_validation(card["validation"], unit) if is_model else "",
        "versions": ", ".join(versions) or NOT_RECORDED,
        "file format": str(card["format"] or ""),
    }
    return {heading: text for heading, text in lines.items() if text}


def _format_validation(validation: dict[str, Any] | None, unit: str) -> str:
    if validation is None:
        return NOT_RECORDED
    text = f"internal: out of fold, on {validation['series']:,} training series"
    if validation["landmark"] is not None:
        text += f" at risk at {format_number(validation['landmark'])} {unit}".rstrip()
    return f"{text}, before recalibration" if validation["precedes_recalibration"] else text
