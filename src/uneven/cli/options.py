"""Arguments and options shared by several commands."""

import csv
import functools
import inspect
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from uneven.core.cluster import connect_to_cluster
from uneven.core.exceptions import InputError
from uneven.core.registry import BASELINES, DISTANCES, MODELS, TASK_MODELS
from uneven.io.options import READ_OPTION_SPECS as READ_OPTION_SPECS
lazy from uneven.tasks.base import EvaluationOptions
lazy from uneven.tasks.thresholds import parse_threshold

MODEL_HELP = (
    f"One of: {', '.join(MODELS)}; or the I-SEA paper's {', '.join(BASELINES)}; or a distance."
)
ReadKeywords = dict[str, Any]
SourceArgument = Annotated[
    Path,
    typer.Argument(
        help="A table, directory, archive, quoted glob or TOML file; - is standard input."
    ),
]
ModelFileArgument = Annotated[Path, typer.Argument(help="A model file written by `uneven fit`.")]
OutputOption = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file. Default: standard output."),
]
EveryOption = Annotated[str | None, typer.Option(help="The step of a time grid, such as 1h.")]
SeedOption = Annotated[int, typer.Option(help="The random seed.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SettingsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="A model parameter, as in Python. Repeatable."
    ),
]
PositiveClassOption = Annotated[
    str | None, typer.Option(help="The class to score. Default: 1 or True, else the rarer.")
]
ThresholdOption = Annotated[
    str | None,
    typer.Option(
        help="The risk that raises an alert, or a goal: alert_rate=0.02, sensitivity=0.8, "
        "specificity=0.9 or ppv=0.3."
    ),
]
ByOption = Annotated[
    str | None, typer.Option(help="Also score each value of these columns. Comma-separated.")
]
DistanceOption = Annotated[str | None, typer.Option(help=f"One of: {', '.join(DISTANCES)}.")]
FoldsOption = Annotated[int, typer.Option(help="For cross-validation.")]
TaskOption = Annotated[
    str | None, typer.Option(help=f"One of: {', '.join(TASK_MODELS)}. Default: from the labels.")
]
WithinOption = Annotated[
    str | None,
    typer.Option(help="With --duration: predict at each time an event within this period, as 6h."),
]
LandmarkOption = Annotated[
    str | None, typer.Option(help="For survival: use observations up to this time, such as 2y.")
]
TimesOption = Annotated[
    str | None,
    typer.Option(
        help="For survival, the times to predict for; for forecasts, the horizons to score. "
        "Comma-separated."
    ),
]

_OPTION_TYPES = {"int": int, "bool": bool}  # by `Keyword.type_name`; any other is parsed as str
_MAPPING_SYNTAX = {
    "where": "COLUMN=VALUE[,VALUE...]",
    "time_map": "VISIT=TIME[,VISIT=TIME...]",
    "channel_names": "a path, or CODE=NAME[,CODE=NAME...]",
    "unit_scales": "CHANNEL:UNIT=FACTOR[:OFFSET]",
}


class SingleValueCommand(TyperCommand):
    """A command that rejects a repeated option, unless the option takes several values."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        counts = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for parameter, count in counts.items():
            if count > 1 and not parameter.multiple:
                raise typer.BadParameter(
                    f"{parameter.opts[0]} is given {count} times; expected once.", ctx
                )
        return super().parse_args(ctx, args)


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --scheduler and an option for each keyword of `read` to `command`.

    The values of the `read` options are passed to `command` as the dict `reading`.
    """

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        reading = {
            name: _parse_read_option(name, arguments.pop(name)) for name in READ_OPTION_SPECS
        }
        with connect_to_cluster(arguments.pop("scheduler")):
            command(**arguments, reading=reading)

    parameters = [
        *(p for p in inspect.signature(command).parameters.values() if p.name != "reading"),
        *(
            _build_option_parameter(
                name,
                list[str]
                if spec.is_list or spec.normalize_entry
                else _OPTION_TYPES.get(spec.type_name, str),
                spec.help
                + " Comma-separated." * spec.is_list
                + f" As {_MAPPING_SYNTAX.get(name)}. Repeatable." * (name in _MAPPING_SYNTAX),
            )
            for name, spec in READ_OPTION_SPECS.items()
        ),
        _build_option_parameter("scheduler", str, "The address of a Dask scheduler to run on."),
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _build_option_parameter(name: str, value_type: type, help: str) -> inspect.Parameter:
    help = re.sub(r"`(\w+)=`", lambda match: "--" + match[1].replace("_", "-"), help)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[value_type | None, typer.Option(help=help)],
    )


def _parse_read_option(name: str, value: Any) -> object:
    """Convert the value of a command-line option to that of the keyword `name`."""
    if not isinstance(value, list):
        return value
    if not value:
        return None
    if (
        name == "channel_names"
        and len(value) == 1
        and ("=" not in value[0] or Path(value[0]).exists())
    ):
        return value[0]
    if name in _MAPPING_SYNTAX:
        try:
            return _parse_mapping(name, value)
        except ValueError as error:
            raise InputError(
                f"`{name}=` is {' '.join(value)!r}; expected {_MAPPING_SYNTAX[name]}."
            ) from error
    # An empty value is meaningful: --id '' is a single series, and --missing '' no other codes.
    if name in ("id", "time", "label", "missing", "censored"):
        return [item for text in value for item in split_commas(text) or [""]]
    is_path = name == "static_table"
    return [
        item
        for text in value
        for item in ([text] if is_path and Path(text).exists() else split_commas(text))
    ] or None


def _parse_mapping(name: str, texts: list[str]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for text in filter(None, texts):
        if name == "where":
            column, values = text.split("=", 1)
            mapping.setdefault(column.strip(), []).extend(split_commas(values) or [""])
        elif name == "unit_scales":
            key, numbers = text.rsplit("=", 1)
            channel, unit = key.rsplit(":", 1)
            factor, offset = (*map(float, numbers.split(":", 1)), 0.0)[:2]
            mapping.setdefault(channel.strip(), {})[unit.strip()] = factor, offset
        else:
            pairs = (item.split("=", 1) for item in split_commas(text))
            mapping |= {key.strip(): value.strip() for key, value in pairs}
    return mapping


def parse_evaluation_options(
    positive: str | None, landmark: str | None, times: str | None, threshold: str | None = None
) -> EvaluationOptions:
    return EvaluationOptions(
        positive,
        None if landmark is None else _parse_time(landmark),
        None if times is None else list(map(_parse_time, split_commas(times))),
        None if threshold is None else parse_threshold(threshold),
    )


def _parse_time(text: str) -> float | str:
    """Return a number as a float, and a duration such as "2y" or "+365" as it is."""
    try:
        return text if text.startswith("+") else float(text)
    except ValueError:
        return text


def split_commas(names: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([names]), [])]
