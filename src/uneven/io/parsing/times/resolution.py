"""Resolve a time that is stored in several columns to one column."""

from dataclasses import replace

import polars as pl

from uneven.core.exceptions import format_items
from uneven.core.notices import emit_warning
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing.columns import find_columns_by_role, match_column, resolve_column
from uneven.io.parsing.times.date_time_columns import (
    get_reserved_names,
    has_clock_text,
    merge_date_and_time_columns,
)
from uneven.io.parsing.times.time_parts import (
    CALENDAR_FIELDS,
    combine_time_parts,
    get_field_by_name,
    is_in_field_range,
)

COMBINED_TIME_COLUMN = "(time)"  # It matches the role "time", as `normalize_name` drops brackets.
_SAMPLE_SIZE = 1000


def resolve_time_column(
    cells: pl.DataFrame, options: ReadOptions
) -> tuple[pl.DataFrame, ReadOptions]:
    """Return `cells` with the parts of the time replaced by one column, and updated `options`.

    If columns were combined, `time` is the new column, `time_parts` are the source columns, and
    `date_column` is one of those that were dropped. Otherwise the last two are None. Passing the
    three back combines another table in the same way.
    """
    parts = options.time_parts or ()
    if options.time in parts:  # A detected date column is detected again, by `date_column`.
        parts = ()
    elif parts and (name := match_column(",".join(parts), cells.columns)):
        parts, options = (), replace(options, time=name)  # The command line splits at commas.
    elif (
        "time_parts" in options.inherited
        and not any(match_column(name, cells.columns) for name in parts)
        and parts
    ):
        parts, options = (), replace(options, time=None)  # This table has another layout.
    if options.time == COMBINED_TIME_COLUMN and not parts:
        options = replace(options, time=None)
    if not parts and (options.time == "" or options.time_map is not None):
        return cells, replace(options, time_parts=None, date_column=None)
    if not parts and (parts := _find_calendar_columns(cells, options)):
        emit_warning(
            f"Combined the columns {format_items(parts)} into the time. To use one of them alone, "
            "set `time=` to it and list the others in `exclude=`."
        )
    if parts:
        parts = tuple(dict.fromkeys(resolve_column("time", name, cells.columns) for name in parts))
        times = combine_time_parts(cells[list(parts)], options).alias(COMBINED_TIME_COLUMN)
        kept_names = get_reserved_names(replace(options, exclude=None))
        return (
            cells.drop(name for name in parts if not match_column(name, kept_names)).with_columns(
                times
            ),
            replace(options, time=COMBINED_TIME_COLUMN, time_parts=parts, date_column=parts[0]),
        )
    cells, merged_names = merge_date_and_time_columns(cells, options)
    if merged_names is None:
        return cells, replace(options, time_parts=None, date_column=None)
    date_name, time_name = merged_names
    return cells, replace(options, time=time_name, time_parts=merged_names, date_column=date_name)


def _find_calendar_columns(cells: pl.DataFrame, options: ReadOptions) -> Names:
    """Return the columns named year, month, day and so on, if they are the only plausible time."""
    if "time" in options.inherited and options.time is not None:
        return ()  # The model was fitted on that column alone.
    reserved_names = get_reserved_names(options)
    names = [name for name in cells.columns if not match_column(name, reserved_names)]
    has_maximum = match_column("max", cells.columns) is not None  # "min" is then a minimum.
    parts: list[str] = []
    for field in CALENDAR_FIELDS:
        matches = [name for name in names if get_field_by_name(name) == field]
        if len(matches) != 1 or (has_maximum and match_column("min", matches)):
            break
        is_valid = is_in_field_range(cells[matches[0]].drop_nulls().head(_SAMPLE_SIZE), field)
        if 2 * is_valid.sum() <= is_valid.count():
            break
        parts.append(matches[0])
    if len(parts) < 3:
        return ()
    time_names = (
        find_columns_by_role("time", names)
        if options.time is None
        else [match_column(options.time, names) or ""]
    )
    other_names = [name for name in time_names if name not in parts]
    if not other_names:
        # A named column that exceeds its range is an elapsed time, which does not wrap.
        is_elapsed = (
            options.time is not None
            and not is_in_field_range(
                cells[time_names[0]], CALENDAR_FIELDS[parts.index(time_names[0])]
            ).all()
        )
        return () if is_elapsed else tuple(parts)
    has_time_of_day = (
        len(other_names) == 1 and other_names[0] and has_clock_text(cells[other_names[0]])
    )
    return (*parts[:3], *other_names) if has_time_of_day else ()
