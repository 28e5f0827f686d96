"""Assign the rows of a table that is keyed by patient to the stays whose window contains them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uneven.core.exceptions import EmptyTableError, InputError, format_items
from uneven.core.limits import check_value_count
from uneven.data.observations import sort_observations
from uneven.data.ragged import concatenate_ranges, get_segment_ids
from uneven.data.time_units import get_conversion_factor
from uneven.io.accounting import RowStatus
from uneven.io.exports.joins import JoinedTable
from uneven.io.exports.locating import try_read_column_names
from uneven.io.exports.merging import convert_raw_times
from uneven.io.exports.table import TableEntry
from uneven.io.keywords import Names
from uneven.io.observation_window import ObservationWindow
from uneven.io.options import ReadOptions
from uneven.io.parsing.columns import find_columns_by_role, match_column
from uneven.io.parsing.times.timestamps import TimeEncoding
from uneven.io.tables.attributes import SeriesRows, extract_attributes
from uneven.io.tables.ids import find_id_indices, find_rows_with_id, read_ids
from uneven.io.tables.reader import TableContents
from uneven.io.tables.roles import ColumnRoles, resolve_attribute_roles


def find_parent_key(
    entry: TableEntry, options: ReadOptions, id_columns: Names, joined_tables: Sequence[JoinedTable]
) -> tuple[JoinedTable, str] | None:
    """If the table lacks the series id, return a static table that has it, and a shared key."""
    series_tables = [table for table in joined_tables if table.match_columns(id_columns)]
    if not series_tables:
        return None
    if options.id == id_columns:
        columns = try_read_column_names(entry.source, vars(options))
        if all(match_column(name, columns) for name in id_columns):
            return None
        names = find_columns_by_role("id", columns) + list(
            filter(None, [match_column(options.group or "", columns)])
        )
    else:
        names = list(options.id or ()) if len(options.id or ()) == 1 else []
    keys = [
        (table, column)
        for table in series_tables
        for name in names
        for column in table.match_columns((name,))
        if (column,) != table.match_columns(id_columns)
    ]
    return max(
        keys,
        key=lambda key: (
            bool(key[0].match_columns((str(key[0].options.origin),))),
            key[0].table.cells[key[1]].n_unique(),
        ),
        default=None,
    )


def assign_rows_to_series(
    contents: TableContents, joined: JoinedTable, key: str, id_columns: Names, options: ReadOptions
) -> TableContents:
    """Return `contents` with the series of `joined` in place of the values of its column `key`.

    Each series gets its key's rows from `start=` (by default 0) to `horizon=`. `options` are
    those of the whole data set.
    """
    dataset, id_columns = contents.dataset, joined.match_columns(id_columns)
    with joined.prefix_messages():
        table = joined.table.filter_rows(find_rows_with_id(joined.table.cells, (*id_columns, key)))
        ids, series_indices = read_ids(table, id_columns)
        origin = resolve_attribute_roles(joined.columns, id_columns, joined.options).origin
        roles = ColumnRoles(id_columns, origin=origin, group=key)
        parent, *origins = extract_attributes(
            SeriesRows(table, joined.options, ids, series_indices), roles, None, None
        )
    parents = find_id_indices(parent.values, contents.ids)
    if not (is_matched := parents.is_not_null()).any():
        raise EmptyTableError(
            f"none of its {key!r} ({format_items(contents.ids, 3)}) is in {joined.entry.name!r}."
        )
    observations = sort_observations(dataset.observations)
    encoding = dataset.time_encoding or TimeEncoding()
    unit = options.time_unit or encoding.unit
    window = ObservationWindow.from_options(replace(options, start=options.start or 0), unit)
    if not origins or window.horizon == np.inf or dataset.timed_labels:
        raise InputError(
            f"it lacks the id column {format_items(id_columns)}. To assign its measurements to the "
            f"series of each {key!r} by time, set `origin=` to a column of {joined.entry.name!r}, "
            "and set `horizon=`. It cannot hold labels that change in time."
        )
    origin_times = convert_raw_times(
        origins[0].values.alias(origins[0].column), origins[0].encoding or encoding, encoding
    )
    is_matched &= origin_times.is_not_null()
    ticks_per_unit = (
        get_conversion_factor(unit, encoding.unit) / encoding.scale_to_unit(np.ones(1))[0]
    )
    lower, upper = (
        origin_times.filter(is_matched).to_numpy() + max(bound * ticks_per_unit, -1e300)
        for bound in window
    )
    parent_indices = parents.filter(is_matched).to_numpy()
    # Complex numbers sort lexicographically, here by (key, time).
    keys = observations.series + 1j * observations.times
    starts = keys.searchsorted(parent_indices + 1j * lower)
    counts = keys.searchsorted(parent_indices + 1j * upper, "right") - starts
    check_value_count(counts.sum(), 60, "Assigning rows to series", "Set a shorter `horizon=`.")
    indices, offsets = concatenate_ranges(starts, counts)
    if observations.rows is not None:
        has_series = np.isin(observations.series, parent_indices)
        dataset.accounts.set_status(observations.rows[has_series], RowStatus.OUTSIDE_THE_WINDOW)
        dataset.accounts.set_status(observations.rows[~has_series], RowStatus.WITHOUT_A_MATCHING_ID)
    assigned = observations.select_observations(indices)._replace(
        series=get_segment_ids(offsets).astype(np.int32)
    )
    return contents._replace(
        dataset=replace(dataset, observations=assigned, blank_rows=[], id_columns=id_columns),
        ids=ids.filter(is_matched),
        attributes=[attribute.gather_series(parent_indices) for attribute in contents.attributes],
    )
