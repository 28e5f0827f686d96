"""Reader of tables that have one sample per row and no time column."""

from dataclasses import replace

import polars as pl

from uneven.core.exceptions import InputError
from uneven.core.notices import emit_warning
from uneven.data.series import SeriesSet, add_notes
from uneven.io.options import ReadOptions
from uneven.io.outcomes import build_label_matrix
from uneven.io.parsing import cells
from uneven.io.parsing.columns import (
    find_columns_by_role,
    match_column,
    resolve_column,
    resolve_option_columns,
)
from uneven.io.parsing.loading import LoadedTable, load_table
from uneven.io.sentinels import check_no_sentinels
from uneven.io.tables.ids import read_ids
from uneven.io.tables.leakage import is_named_counter
from uneven.io.tables.measurements import format_exclusion_reasons
from uneven.io.tables.values import ParsedValues


def read_rows(source: object, options: ReadOptions, has_label_column: bool) -> SeriesSet:
    """Read one sample per row from `source`, a path or a data frame.

    `has_label_column` is False if `options.label` refers to a separate label table.
    """
    table = load_table(source, options, fewest_cells=0)
    columns, id_columns = table.cells.columns, _find_id_columns(table, options)
    if id_columns:  # Without ids, an empty row is a sample, identified by its index.
        table = table.filter_rows(
            table.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        )
    if options.channels is None and options.fitted_channels:
        matched_channels = tuple(
            name for name in options.fitted_channels if match_column(name, columns)
        )
        options = replace(options, channels=matched_channels or None)
    label = resolve_option_columns(options, "label", columns) if has_label_column else ()
    group = resolve_option_columns(options, "group", columns)
    assigned = (*id_columns, *label, *group, *resolve_option_columns(options, "exclude", columns))
    # The namesakes of a label table's columns are no channels either.
    assigned += tuple(filter(None, (match_column(name, columns) for name in options.label_names)))
    available = [name for name in columns if name not in assigned]
    options = replace(options, decimal=table.resolve_decimal_mark(available, options))
    channel_columns, exclusion_reasons = [], {}
    for name in resolve_option_columns(options, "channels", available) or available:
        if table.cells[name].dtype.is_temporal():
            exclusion_reasons[name] = f"time column: dtype {table.cells[name].dtype.base_type()}"
            continue
        values = ParsedValues.from_column(table.cells[name], options)
        if options.channels is None and (not values.is_numeric or is_named_counter(values.numbers)):
            exclusion_reasons[name] = "row counter" if values.is_numeric else "text, not numeric"
            continue
        channel_columns.append(values.resolve_text(table.row_numbers, options))
    if exclusion_reasons:
        emit_warning(f"Columns not used: {format_exclusion_reasons(exclusion_reasons)}.")
    if not channel_columns:
        raise InputError(
            "no numeric column is selected; expected at least 1. Check `channels=` and `exclude=`."
        )
    labels, groups = (
        cells.convert_column_to_array(cells.parse_class_column(table.cells[names[0]]))
        if names
        else None
        for names in (label, group)
    )
    roles: dict[str, object] = {"id": id_columns} if id_columns else {}
    if label and options.has_label_list:
        label_columns = {name: cells.parse_class_column(table.cells[name]) for name in label}
        labels, label_roles = build_label_matrix(label_columns, options.label_names, options)
        roles |= label_roles
    ids = (
        cells.convert_column_to_array(pl.Series.gather(*read_ids(table, id_columns)))
        if id_columns
        else None
    )
    data = SeriesSet.from_arrays(
        pl.DataFrame(channel_columns), layout="table", ids=ids, labels=labels, groups=groups
    )
    if options.missing is None:
        check_no_sentinels(data.channels, data.value_channels, data.values)
    data = add_notes(data, source_table=table.cells)
    return replace(data, roles={"channels": data.channels, **roles})


def _find_id_columns(table: LoadedTable, options: ReadOptions) -> tuple[str, ...]:
    """Return `options.id`, or the first unassigned column with an id name and unique values."""
    if options.id is not None:
        return tuple(resolve_column("id", name, table.cells.columns) for name in options.id if name)
    option_columns = [
        *(options.channels or ()),
        *(options.exclude or ()),
        *options.label_names,
        options.group or "",
    ]
    columns = (
        table.cells[name]
        for name in find_columns_by_role("id", table.cells.columns)
        if not match_column(name, option_columns)
    )
    return tuple(column.name for column in columns if column.drop_nulls().is_unique().all())[:1]
