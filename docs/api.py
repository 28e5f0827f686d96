"""Prints api.md: the public names, with their signatures and their docstrings' first words."""

import inspect

import numpy as np

import uneven
from uneven.core import registry

INTRODUCTION = """# API reference

`make docs` writes this page from the code. The [other pages](../README.md#documentation) explain
the parameters. `BASELINES` lists the names that `baseline`
takes. Models also have scikit-learn's `get_params` and `set_params`, and those that transform
have `fit_transform` and `set_output`."""
# Methods that only uneven's own modules call.
INTERNAL = """append_series apply_encoder calibrate clone_unfitted compute_frame_edges
compute_pair_distances compute_quadrature_weights compute_representation
compute_resampling_weights compute_taps compute_timestamps compute_vectors copy_with_channels
estimate_costs evaluate_kernel finalize_distances get_recurrence get_spectrum prepare_block
require_recurrence search_indices validate_input"""


def format_call(name, function):
    parameters = [
        member.replace(annotation=member.empty)
        for member in inspect.signature(function).parameters.values()
        if member.name != "self"
    ]
    return f"`{name}{inspect.Signature(parameters)}`".replace(repr(np.float32), "'float32'")


def get_summary(item):
    return " ".join((item.__doc__ or "").split("\n\n")[0].split()).replace("|", r"\|")


def get_public_methods(cls):
    return {
        name: item
        for name, item in inspect.getmembers(cls, inspect.isfunction)
        if item.__module__.startswith("uneven.")
        and name not in (*INTERNAL.split(), "get_params", "set_params")
        and name[0] != "_"
    }


def format_table(title, header, rows):
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join([f"## {title}\n", *(f"| {' | '.join(line)} |" for line in lines)])


def format_classes(title, classes):
    """A row for each class, and a row for each of their methods."""
    rows, owners = [], {}
    for cls in classes:
        is_made_by_users = not (
            issubclass(cls, Exception) or cls.__name__ in ("SeriesSet", "Imputation")
        )
        name = format_call(cls.__name__, cls) if is_made_by_users else f"`{cls.__name__}`"
        rows.append([name, get_summary(cls)])
        for name, method in get_public_methods(cls).items():
            description = get_summary(method) or "What calling it computes." * (name == "forward")
            owners.setdefault((format_call(name, method), description), []).append(
                f"`{cls.__name__}`"
            )
    method_rows = [
        [*method, "All" if len(names) == len(classes) else ", ".join(names)]
        for method, names in sorted(owners.items())
    ]
    shared = format_table("Their methods", ["Method", "Does", "Of"], method_rows)
    return format_table(title, ["Class", "Is"], rows) + "\n\n#" + shared


def render_page():
    public = [getattr(uneven, name) for name in uneven.__all__]
    functions = [
        [format_call(member.__name__, member), get_summary(member)]
        for member in public
        if inspect.isfunction(member)
    ]
    classes = [member for member in public if inspect.isclass(member)]
    distances, models = (
        [registry.resolve_class("", name, names) for name in names]
        for names in (registry.DISTANCES, registry.MODELS)
    )
    sections = [
        format_table("Functions", ["Function", "Does"], functions),
        format_classes(
            "Data, results and errors", [k for k in classes if k not in (*distances, *models)]
        ),
        format_classes("Distances", distances),
        format_classes("Models", models),
        format_classes("uneven.nn", [getattr(uneven.nn, name) for name in uneven.nn.__all__]),
    ]
    return "\n\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    print(render_page())
