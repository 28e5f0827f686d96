"""Assignment of roles (id, time, channel, value, label, group, static) to table columns."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing.cells import get_unique_strings, is_text, mask_null_tokens
from uneven.io.parsing.columns import (
    find_columns_by_role,
    infer_role_column,
    match_column,
    normalize_name,
    resolve_column,
    resolve_option_columns,
)

SINGLE_SERIES_ID_COLUMN = "(one series)"  # constant id added to a table of one series
LONG_FORMAT_SAMPLE_SIZE, MIN_LONG_FORMAT_ROWS, MAX_LONG_FORMAT_COLUMNS = 20_000, 12, 8
_UNCERTAINTY_NAME_PATTERN = r"err|sigma|uncert|std"


class ColumnRoles(NamedTuple):
    id: Names
    time: str = ""  # "" in a static table
    origin: str | None = None
    channel: str | None = None  # None in a wide table
    value: str | None = None
    unit: str | None = None
    label: Names = ()
    duration: str | None = None
    dynamic_label: str | None = None
    group: str | None = None
    static: Names = ()
    unassigned: Names = ()

    def describe_columns(self) -> dict[str, str]:
        """Return the roles of each column that has any, other than that of naming channels."""
        descriptions: dict[str, list[str]] = {}
        for role, names in self._asdict().items():
            if role not in ("channel", "unassigned"):
                for name in filter(None, names if isinstance(names, tuple) else [names]):
                    descriptions.setdefault(name, []).append(role.replace("_", " "))
        return {name: ", ".join(roles) for name, roles in descriptions.items()}


def resolve_attribute_roles(
    columns: list[str], id_columns: Names, options: ReadOptions
) -> ColumnRoles:
    """Return the roles of the columns that have one value per series."""
    duration, group = (
        next(iter(resolve_option_columns(options, keyword, columns)), None)
        for keyword in ("duration", "group")
    )
    return ColumnRoles(
        id_columns,
        origin=match_column(options.origin, columns) if isinstance(options.origin, str) else None,
        label=resolve_option_columns(options, "label", columns),
        duration=duration,
        group=group,
        static=resolve_option_columns(options, "static", columns),
    )


def infer_group_column(
    frame: pl.DataFrame, candidates: Sequence[str], id_columns: Names
) -> str | None:
    """Return the subject column, since all series of a subject must be in one fold of any split."""
    subject_columns = find_columns_by_role(
        "group", [*(id_columns if len(id_columns) > 1 else ()), *candidates]
    )
    return next(
        (name for name in subject_columns if is_constant_per_series(frame, name, id_columns)), None
    )


def is_verbatim_column(options: ReadOptions, column: str) -> bool:
    """Return whether `column` must be loaded as text, to keep "007" or to apply `time_format=`."""
    option_columns = [
        *(options.id or ()),
        *options.label_names,
        options.group,
        options.channel,
        options.unit,
        options.dynamic_label,
        *(options.categories or ()),
    ]
    option_columns += [options.time, str(options.origin)] if options.time_format else []
    roles = (
        "id",
        "channel",
        "band",
        "kind",
        "group",
        "unit",
        *(["time"] if options.time_format else []),
    )
    is_named = any(match_column(name, [column]) for name in filter(None, option_columns))
    return is_named or any(find_columns_by_role(role, [column]) for role in roles)


def is_single_series(frame: pl.DataFrame, options: ReadOptions) -> bool:
    """Return whether the table is one series.

    It is if `options.id` is empty, or if no column could be an id: every mostly non-null column
    except the time has fractional values.
    """
    if options.id is not None:
        return options.id in ((), ("",), (SINGLE_SERIES_ID_COLUMN,))
    time_columns = [
        *find_columns_by_role("time", frame.columns),
        match_column(options.time or "", frame.columns),
    ]
    time_columns += [name for name in frame.columns if name.startswith("Unnamed: ")] * any(
        time_columns
    )
    other_columns = frame.drop(filter(None, {*time_columns})).head(10_000).cast(pl.String)
    return (
        any(time_columns)
        and not find_columns_by_role("id", frame.columns)
        and all(
            column.str.contains(r"^[-+]?\d*[.,]\d*[1-9]").any()
            for column in other_columns
            if 2 * column.null_count() < len(column)
        )
    )


def assign_roles(frame: pl.DataFrame, options: ReadOptions) -> ColumnRoles:
    """Return the column roles given in `options`, and infer the others."""
    columns = frame.columns

    def resolve_keyword(keyword: str) -> str | None:
        name = getattr(options, keyword)
        return None if name is None else resolve_column(keyword, name, columns)

    id_columns = tuple(resolve_column("id", name, columns) for name in options.id or ())
    time, channel, value = map(resolve_keyword, ("time", "channel", "value"))
    unit = (
        next(iter(resolve_option_columns(options, "unit", columns)), None) if options.unit else None
    )
    roles = resolve_attribute_roles(columns, id_columns, options)
    dynamic_label = match_column(options.dynamic_label or "", columns)
    single_columns = (time, channel, value, unit, *roles.label, roles.duration, dynamic_label)
    assigned = [*id_columns, *filter(None, single_columns), *roles.static]
    if duplicates := {name for name in assigned if assigned.count(name) > 1}:
        raise InputError(
            f"the column {format_items(duplicates)} is given more than one role. Name it only once "
            "in `id=`, `time=`, `channel=`, `value=`, `label=`, `duration=` and `static=`."
        )
    excluded = [match_column(name, columns) for name in options.exclude or ()]
    available = [column for column in columns if column not in (*assigned, roles.origin, *excluded)]
    candidates = [
        column for column in available if match_column(column, options.channels or ()) is None
    ]
    time_hint = _suggest_time_keyword(candidates)
    id_hint = (
        " If the table is one series, set `id=` to ''."
        if time or find_columns_by_role("time", candidates)
        else time_hint
    )
    id_columns = id_columns or (
        infer_role_column(
            "id", [column for column in candidates if column != roles.group] or candidates, id_hint
        ),
    )
    candidates = [column for column in candidates if column not in id_columns]
    if (
        time is None
        and options.time_map
        and len(visits := find_columns_by_role("visit", candidates)) == 1
    ):
        time = visits[0]
    time = time or infer_role_column("time", candidates, time_hint)
    available = [column for column in available if column not in (*id_columns, time, roles.group)]
    if options.column_pattern is None:
        channel, value = _find_channel_and_value(
            frame, available, id_columns, channel, value, options
        )
    if channel and unit is None:
        unit = next(iter(find_columns_by_role("unit", available)), None)
    if options.unit_scales and unit is None and not options.is_optional("unit_scales"):
        raise InputError(
            "`unit_scales=` requires a long table with a column of units. Set `unit=` to one of "
            f"{format_items(available, 20)}."
        )
    remaining = [column for column in available if column not in (channel, value, unit)]
    group = roles.group or infer_group_column(frame, remaining, id_columns)
    return roles._replace(
        id=id_columns,
        time=time,
        channel=channel,
        value=value,
        unit=unit if channel else None,
        dynamic_label=dynamic_label,
        group=group,
        unassigned=tuple(column for column in remaining if column != group),
    )


def _suggest_time_keyword(columns: list[str]) -> str:
    """Return the sentence that helps most if no column has the name of a time."""
    stems = Counter(match[1] for name in columns if (match := re.fullmatch(r"(.*?\D)\d+", name)))
    if any(count > 1 for stem, count in stems.items() if stem != "column_"):
        return (
            " If there is a column for each visit, set `column_pattern=` to "
            r"'(?P<channel>.*?)[_. ]?(?P<time>\d+)'. If each row is a sample with no time, set "
            "`format=` to 'rows'."
        )
    if find_columns_by_role("visit", columns):
        return " If visits have names, also give their times in `time_map=`."
    return " If each row is a sample with no time, set `format=` to 'rows'."


def _find_channel_and_value(
    frame: pl.DataFrame,
    available: list[str],
    id_columns: Names,
    channel: str | None,
    value: str | None,
    options: ReadOptions,
) -> tuple[str | None, str | None]:
    """Return the two columns of a long table, inferring those that are None; or (None, None)."""
    # Names that may belong to another table do not show that this one is wide.
    lists_columns = options.channels and (
        "channels" not in options.shared
        or any(match_column(name, available) for name in options.channels)
    )
    if not (channel or value or lists_columns):
        channel, value = infer_long_format_columns(frame, available, id_columns)
    if channel or value or _is_long_format(frame, available, id_columns, options):
        value = value or infer_role_column(
            "value", [column for column in available if column != channel]
        )
        channel = channel or infer_role_column(
            "channel", [column for column in available if column != value]
        )
    return channel, value


def _is_long_format(
    frame: pl.DataFrame, available: list[str], id_columns: Names, options: ReadOptions
) -> bool:
    value_columns = find_columns_by_role("value", available)
    if not value_columns or any(match_column(name, available) for name in options.channels or ()):
        return False
    if find_columns_by_role("channel", available):
        return True
    # A column that varies may hold channel names. Reading the table as wide would mix channels.
    return any(
        _is_name_column(frame[column]) and not is_constant_per_series(frame, column, id_columns)
        for column in available
    )


def infer_long_format_columns(
    frame: pl.DataFrame, available: list[str], id_columns: Names
) -> tuple[str, str] | tuple[None, None]:
    """Return the (channel, value) columns of a long table with unusual names, or (None, None).

    Raise InputError if the layout is ambiguous, because reading a long table as wide would put
    different quantities in one channel.
    """
    if find_columns_by_role("channel", available) and find_columns_by_role("value", available):
        return None, None
    name_matches = [
        name
        for role in ("channel", "band", "kind")
        for name in find_columns_by_role(role, available)
    ]
    if not name_matches and not (
        len(available) <= MAX_LONG_FORMAT_COLUMNS
        and any(is_text(frame[name]) for name in available)
    ):
        return None, None
    sample = frame.head(LONG_FORMAT_SAMPLE_SIZE)
    varying_columns = [
        name for name in available if not is_constant_per_series(sample, name, id_columns)
    ]
    numeric_columns = [name for name in varying_columns if _is_mostly_numeric(sample[name])]
    for candidate in sorted(varying_columns, key=lambda name: name not in name_matches):
        is_code = candidate not in numeric_columns or (
            candidate in name_matches and _has_integer_codes(sample[candidate])
        )
        value_columns = [
            name
            for name in numeric_columns
            if name != candidate and not re.search(_UNCERTAINTY_NAME_PATTERN, normalize_name(name))
        ]
        if not (
            is_code and value_columns and sample[candidate].n_unique() <= max(len(sample) / 2, 2)
        ):
            continue
        if len(value_columns) == 1 and candidate in name_matches:
            return candidate, value_columns[0]
        if find_columns_by_role("band", [candidate]) or (
            len(value_columns) == 1
            and (
                find_columns_by_role("value", value_columns)
                or _is_channel_discriminator(sample, candidate, value_columns[0], id_columns)
            )
        ):
            raise InputError(
                f"the column {candidate!r} appears to hold channel names. If it does, set "
                f"`channel=` to {candidate!r} and `value=` to one of "
                f"{format_items(value_columns)}; otherwise, list the columns to use in `channels=`."
            )
    return None, None


def _is_mostly_numeric(column: pl.Series) -> bool:
    text = mask_null_tokens(column.cast(pl.String)).drop_nulls()
    return 2 * text.str.contains(r"^[-+−]?[\d.,]+(e[-+]?\d+)?$").sum() > len(text)


def _has_integer_codes(column: pl.Series) -> bool:
    return column.cast(pl.String).str.contains(r"^\d+(\.0)?$").all()


def _is_channel_discriminator(
    frame: pl.DataFrame, candidate: str, value: str, id_columns: Names
) -> bool:
    """Return whether `candidate` changes often and explains most of the variance of `value`."""
    number = pl.col(value).cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    table = frame.select(
        series=pl.struct(id_columns), category=pl.col(candidate).cast(pl.String), value=number
    )
    change_rate, within_variance, total_variance = (
        table.drop_nulls()
        .select(
            change_rate=(pl.col("category") != pl.col("category").shift()).over("series").mean(),
            within_variance=(pl.col("value") - pl.col("value").mean().over("category"))
            .pow(2)
            .mean(),
            total_variance=pl.col("value").var(0),
        )
        .fill_null(0)
        .row(0)
    )
    return bool(
        len(table) >= MIN_LONG_FORMAT_ROWS
        and change_rate > 0.4
        and within_variance < 0.25 * total_variance
    )


def _is_name_column(column: pl.Series) -> bool:
    is_alphabetic = (
        is_text(column) and get_unique_strings(column).str.contains(r"^\pL{2}").mean() == 1
    )
    return is_alphabetic or bool(re.search(r"(?i)(_id|code|type)$", column.name))


def is_constant_per_series(frame: pl.DataFrame, column: str, id_columns: Names) -> bool:
    """Return whether every series has at most one distinct non-null value in `column`."""
    return find_varying_series(frame, column, id_columns).is_empty()


def find_varying_series(frame: pl.DataFrame, column: str, id_columns: Names) -> pl.DataFrame:
    """Return the ids of the series that have more than one distinct non-null value in `column`."""
    pairs = (
        frame.select(*dict.fromkeys((*id_columns, column)))
        .drop_nulls(column)
        .unique()
        .select(id_columns)
    )
    return pairs.filter(pairs.is_duplicated()).unique(maintain_order=True)
