"""Join static tables and the label table to the series, without multiplying rows."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from uneven.core.exceptions import EmptyTableError, InputError, NoSelectedRowsError, format_items
from uneven.core.notices import emit_warning, prefix_warnings
from uneven.core.types import Array
from uneven.io.accounting import RowStatus, TableRows
from uneven.io.exports.plan import ReadPlan
from uneven.io.exports.table import TableEntry
from uneven.io.keywords import Names, convert_to_tuple
from uneven.io.options import ReadOptions
from uneven.io.parsing.columns import (
    find_columns_by_role,
    infer_role_column,
    match_column,
    resolve_column,
)
from uneven.io.parsing.directories import FILE_COLUMN, TABLE_EXTENSIONS
from uneven.io.parsing.loading import LoadedTable, load_table
from uneven.io.parsing.opening import open_source
from uneven.io.tables.attributes import (
    Attribute,
    SeriesRows,
    extract_attributes,
    find_private_columns,
)
from uneven.io.tables.ids import (
    are_id_names_compatible,
    find_id_indices,
    find_rows_with_id,
    read_ids,
)
from uneven.io.tables.preparation import ROW_ID_COLUMN
from uneven.io.tables.reader import count_unloaded_rows
from uneven.io.tables.roles import ColumnRoles, infer_group_column, resolve_attribute_roles

_EXTENSION_PATTERN = rf"(?i)({'|'.join(map(re.escape, TABLE_EXTENSIONS))})(\.gz)?$"


class JoinedTable(NamedTuple):
    entry: TableEntry
    table: LoadedTable
    options: ReadOptions

    @property
    def columns(self) -> list[str]:
        return self.table.cells.columns

    def match_columns(self, names: Names | None) -> Names:
        """Return the columns called `names`, or () unless the table has all of them."""
        matches = tuple(filter(None, (match_column(name, self.columns) for name in names or ())))
        return matches if len(matches) == len(names or ()) else ()

    @contextmanager
    def prefix_messages(self) -> Iterator[None]:
        with (
            open_source(self.entry.source, self.entry.frame_name),
            prefix_warnings(f"{self.entry.name}: "),
        ):
            yield


def load_joined_tables(plan: ReadPlan) -> list[JoinedTable]:
    """Load the static tables and the label table. One that a model remembers may have no rows."""
    tables = []
    for entry in plan.joined_tables:
        options = plan.build_joined_options(entry)
        try:
            with (
                open_source(entry.source, entry.frame_name) as source,
                prefix_warnings(f"{entry.name}: "),
            ):
                tables.append(
                    JoinedTable(entry, load_table(source, options, fewest_cells=1), options)
                )
        except EmptyTableError as error:
            if isinstance(error, NoSelectedRowsError) or not entry.inherited:
                raise
            emit_warning(f"Skipped an empty table. {error}")
    return tables


class TableJoin(NamedTuple):
    """How one table was joined."""

    table: JoinedTable
    roles: ColumnRoles
    series_keys: pl.Series  # for each series, the index of its key in the table, or null
    key_row_counts: Array
    row_count: int
    resolved_fields: dict[str, object]  # of `ReadOptions`, to read another such table
    private_columns: list[str]  # as from `find_private_columns`

    def account_rows(self, is_series_kept: Array) -> TableRows:
        used_keys = self.series_keys.filter(is_series_kept).drop_nulls().unique().to_numpy()
        matched_count, table = int(self.key_row_counts[used_keys].sum()), self.table.table
        counts = {
            RowStatus.USED: len(used_keys),
            RowStatus.REPEATED: matched_count - len(used_keys),
            RowStatus.WITHOUT_A_MATCHING_ID: self.row_count - matched_count,
        }
        return TableRows(self.table.entry.name, 0, counts | count_unloaded_rows(table))


@dataclass
class SeriesJoiner:
    """Joins tables one by one, on the series id or on a key that an earlier table supplied."""

    ids: pl.Series
    id_columns: Names
    attributes: list[Attribute]  # aligned to `ids`
    default_label: str | None = None
    joins: list[TableJoin] = field(default_factory=list)
    # The columns that are known for each series, as (column, row index of each series).
    _foreign_keys: dict[str, tuple[pl.Series, pl.Series]] = field(default_factory=dict)

    def join_tables(self, tables: Sequence[JoinedTable]) -> None:
        for table in sorted(tables, key=lambda table: not table.match_columns(self.id_columns)):
            with table.prefix_messages():
                self._join_table(table)

    @property
    def is_series_selected(self) -> Array:
        """Whether each series has a row in every table that `where=` filtered."""
        is_selected = np.ones(len(self.ids), bool)
        for join in self.joins:
            if any(
                match_column(name, join.table.columns) for name in join.table.options.where or ()
            ):
                is_selected &= join.series_keys.is_not_null().to_numpy()
        return is_selected

    def _get_foreign_key(self, name: str) -> pl.Series | None:
        groups = {item.column: item.values for item in self.attributes if item.role == "group"}
        if match := match_column(name, list(self._foreign_keys)):
            column, indices = self._foreign_keys[match]
            return column.gather(indices)
        return groups.get(match_column(name, list(groups)) or "")

    def _choose_key(self, joined: JoinedTable) -> tuple[Names, pl.Series]:
        """Return the key columns of the table, and each series' value of that key."""
        if joined.options.id and (
            joined.match_columns(joined.options.id) or "id" not in joined.options.inherited
        ):
            key = tuple(resolve_column("id", name, joined.columns) for name in joined.options.id)
            is_foreign = len(key) == 1 and key != joined.match_columns(self.id_columns)
            foreign_key = self._get_foreign_key(key[0]) if is_foreign else None
            return key, self.ids if foreign_key is None else foreign_key
        if key := joined.match_columns(self.id_columns):
            return key, self.ids
        id_names = find_columns_by_role("id", joined.columns)
        group_names = [item.column for item in self.attributes if item.role == "group"]
        names = (
            *filter(None, (match_column(name, joined.columns) for name in group_names)),
            *id_names,
        )
        foreign_keys = [
            ((name,), values)
            for name in names
            if (values := self._get_foreign_key(name)) is not None
        ]
        if foreign_keys:  # An admission is a more specific key than its patient.
            return max(
                foreign_keys,
                key=lambda item: (item[1].n_unique(), joined.table.cells.n_unique(list(item[0]))),
            )
        # Images and files have several conventional id names.
        key = tuple(filter(None, (match_column(name, joined.columns) for name in self.id_columns)))
        key = key or (
            infer_role_column("id", joined.columns, " For a joined table, set it in a `Table`."),
        )
        if not are_id_names_compatible(self.id_columns, key):
            raise InputError(
                f"its id column {key[0]!r} may not identify the series, whose id is "
                f"{format_items(self.id_columns)}. Set `group=` to the series' column that it "
                f"matches; or, if it does identify them, set `id=` to {key[0]!r} in a `Table`."
            )
        return key, self.ids

    def _join_table(self, joined: JoinedTable) -> None:
        if joined.entry.is_label_table and len(joined.columns) == 1:
            joined = self._number_rows(joined)
        table, options = joined.table, joined.options
        key, series_keys = self._choose_key(joined)
        row_count = len(table.cells)
        table = table.filter_rows(find_rows_with_id(table.cells, key))
        if self.id_columns == (FILE_COLUMN,) and series_keys is self.ids:  # without extensions
            stems = pl.col(key).cast(pl.String).str.replace(_EXTENSION_PATTERN, "")
            table = table._replace(cells=table.cells.with_columns(stems))
        keys, key_indices = read_ids(table, key)
        key_row_counts = np.bincount(key_indices, minlength=len(keys))
        allows_repeats = joined.entry.is_label_table or joined.entry.is_fitted_label_table
        if not allows_repeats and (key_row_counts > 1).any():
            raise InputError(
                f"the keys {format_items(keys.filter(key_row_counts > 1))} of {format_items(key)} "
                "occur in several rows; a static table must have one row per key. Remove the "
                "repeats, select rows with `where=`, or set `id=` in a `Table`."
            )
        indices = find_id_indices(series_keys, keys)
        if not indices.count() and (joined.entry.is_label_table or not joined.entry.inherited):
            raise InputError(
                f"none of its ids ({format_items(keys, 3)}) matches a series id "
                f"({format_items(series_keys.drop_nulls(), 3)}). Check that it "
                "belongs to this source."
            )
        roles = self._resolve_roles(joined, key, is_series_key=series_keys is self.ids)
        options = replace(options, decimal=table.resolve_decimal_mark(joined.columns, options))
        series_rows = SeriesRows(table, options, keys, key_indices)
        attributes = extract_attributes(series_rows, roles, None, None)
        self.attributes += [item.gather_series(indices) for item in attributes]
        date_orders = (item.encoding.date_order for item in attributes if item.encoding)
        fields: dict[str, object] = {
            "id": key,
            "decimal": options.decimal,
            "date_order": next(filter(None, date_orders), None),
        }
        rows = pl.Series(np.unique(key_indices, return_index=True)[1]).gather(indices)
        self._foreign_keys = {
            column.name: (column, rows) for column in table.cells
        } | self._foreign_keys
        self.joins.append(
            TableJoin(
                joined,
                roles,
                indices,
                key_row_counts,
                row_count,
                fields,
                find_private_columns(series_rows, roles),
            )
        )
        is_unmatched = ~np.isin(np.arange(len(keys)), indices.drop_nulls().to_numpy())
        if joined.entry.is_label_table and is_unmatched.any():
            emit_warning(
                f"{is_unmatched.sum():,} ids match no series: "
                f"{format_items(keys.filter(is_unmatched))}."
            )
        if indices.has_nulls() and not options.where:
            emit_warning(
                f"{indices.null_count():,} series have no {'label' if roles.label else 'row'} in "
                f"this table: {format_items(self.ids.filter(indices.is_null()))}."
            )

    def _resolve_roles(self, joined: JoinedTable, key: Names, is_series_key: bool) -> ColumnRoles:
        roles = resolve_attribute_roles(joined.columns, key, joined.options)
        candidates = [name for name in joined.columns if name not in key]
        if joined.entry.is_label_table and not roles.label:
            unnamed = [name for name in candidates if name not in roles.describe_columns()]
            label = joined.options.label or self.default_label
            if label is None and len(unnamed) != 1:
                raise InputError(
                    "cannot infer the label column. Set `label=` to one of "
                    f"{format_items(unnamed, 20)}."
                )
            if joined.options.label is None or unnamed == candidates:
                name = convert_to_tuple(label or unnamed[0])[0]
                roles = roles._replace(label=(resolve_column("label", name, candidates),))
        has_group = joined.options.group or any(item.role == "group" for item in self.attributes)
        if is_series_key and not has_group:
            roles = roles._replace(group=infer_group_column(joined.table.cells, candidates, key))
        return roles

    def _number_rows(self, joined: JoinedTable) -> JoinedTable:
        """Give a single column of labels the ids 1 to n, if those are the series' ids."""
        frame = joined.table.cells.with_row_index(ROW_ID_COLUMN, 1)
        if frame[ROW_ID_COLUMN].to_list() != self.ids.to_list():
            raise InputError(
                f"it has one column and no ids, so the series ids must be 1 to {len(frame):,}; "
                f"they are {format_items(self.ids, 3)}. Add an id column."
            )
        emit_warning("The table has no id column, so row n is the label of the series with id n.")
        return JoinedTable(
            joined.entry,
            joined.table._replace(cells=frame),
            replace(joined.options, id=(ROW_ID_COLUMN,)),
        )
