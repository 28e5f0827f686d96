"""Conversion of a format-1 manifest to format 2. It works on the JSON alone."""

import re

from uneven.core.persistence.layouts import LAYOUTS, JsonObject

UNSET: JsonObject = {"unset": True}

_CLASS_NAMES = {
    "completion": "interpolator",
    "inputs": "preprocessor",
    "blend": "stacking",
    "motifs": "convolution-scores",
    "descriptors": "static-encoder",
}
_KEYS = {
    "axes": "principal_axes",
    "blend": "stacking_model",
    "completion": "interpolator",
    "descriptors": "static_encoder",
    "drift_shares": "drift_fractions",
    "features": "feature_extractor",
    "gains": "inverse_scales",
    "inputs": "preprocessor",
    "is_learned": "uses_network",
    "is_seen": "is_observed",
    "items": "representation",
    "learned_classes": "trained_outputs",
    "memories": "time_constants",
    "mixes": "channel_weights",
    "mixing": "correlation_sqrt",
    "motifs": "convolution_scores",
    "n_points": "resampled_length",
    "of_channels": "channel_statistics",
    "of_components": "component_statistics",
    "on_grid": "grid_convolutions",
    "on_steps": "step_convolutions",
    "sizes": "dimensions",
    "sources": "channel_indices",
    "span": "time_range",
    "start": "start_time",
    "taps": "filter_weights",
    "texts": "serialized_boosters",
    "views": "view_indices",
    "voters": "training_class_indices",
    "widenings": "interval_scale_factors",
    "wildest": "clip_limit",
}
_KEYS_BY_CLASS = {
    "learned-distance": {"inputs": "input_distance"},
    "ridge": {"centers": "feature_means"},
    "series": {"descriptors": "static_features"},
}
# What a format-1 file may lack, with the value that gives the same behaviour.
_ADDED_ARGUMENTS: dict[str, object] = {
    "scale": "auto",
    "fixed_paths": False,
    "problem_count": 1,
    "class_weight": None,
    "is_bounded": False,
    "domain": "time",
    "notes": {"dict": {}},
    **dict.fromkeys(["positive", "bounds", "likelihood", "prior_weight", "limits"]),
    **dict.fromkeys(["is_undersampled", "prevalences", "origins"]),
}
_ADDED_STATE: dict[str, object] = {
    "defaults": {"dict": {"likelihood": "gaussian", "prior_weight": 1.0}},
    **dict.fromkeys(["scaler", "fitted_ranges", "first_batch_length", "task", "metric"], UNSET),
    **dict.fromkeys(["is_binary", "convolution_scores", "embedding_distance"], UNSET),
}


def migrate_from_format_1(node: object) -> object:
    """Return the format-2 form of a manifest's `node`."""
    match node:
        case list():
            return [migrate_from_format_1(item) for item in node]
        case {"class": str(name), "arguments": dict(arguments), "learned": dict(state)}:
            return _migrate_object(_CLASS_NAMES.get(name, name), arguments, state)
        case dict():
            return {key: migrate_from_format_1(value) for key, value in node.items()}
    return node


def _migrate_object(name: str, arguments: JsonObject, state: JsonObject) -> JsonObject:
    new_keys = _KEYS | _KEYS_BY_CLASS.get(name, {})
    arguments, state = (
        {
            new_keys.get(key.rstrip("_"), key.rstrip("_")): migrate_from_format_1(value)
            for key, value in fields.items()
        }
        for fields in (arguments, state)
    )
    if "ids" in state and name != "index":
        state["training_record"] = _create_node(
            "training-ids", ids=state.pop("ids"), groups=state.pop("groups")
        )
    if "classes" in state:
        classes, prior = state.pop("classes"), state.pop("class_shares")
        state["task"] = _create_node(
            "classification-task", classes=classes, prior=prior, positive=None
        )
    match arguments:
        case {"roles": {"dict": {"format": "mimic3"} as roles}}:
            roles["protocol"] = "paper"  # the filter that the training data went through
        case {"roles": {"dict": {"time_format": str(pattern)} as roles}} if re.fullmatch(
            r"([^%]|%\.?\d?[HMSf])*", pattern
        ):
            roles.setdefault("origin", "first")  # Times without a date counted from the first.
    layout = LAYOUTS[name]
    arguments = _select_keys(_ADDED_ARGUMENTS, layout.arguments) | arguments
    state = state and _select_keys(_ADDED_STATE, layout.state) | state
    return {"class": name, "arguments": arguments, "state": state}


def _create_node(name: str, **arguments: object) -> JsonObject:
    return {"class": name, "arguments": arguments, "state": {}}


def _select_keys(values: dict[str, object], keys: str) -> JsonObject:
    return {key: values[key] for key in keys.split() if key in values}
