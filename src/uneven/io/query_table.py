"""Read the query table `at=`, which has a time column and optional id and channel columns."""

from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array, PathLike
from uneven.data.labels import convert_to_strings
from uneven.data.query_points import QueryPoints, parse_query_times
from uneven.data.ragged import get_segment_ids
from uneven.data.series import SeriesSet, to_polars_column
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.columns import find_columns_by_role, match_column, resolve_column
from uneven.io.parsing.loading import LoadedTable, load_table
from uneven.io.parsing.opening import DataFrameLike, open_source
from uneven.io.parsing.times.resolution import resolve_time_column
from uneven.io.parsing.times.timestamps import TimeEncoding, read_times
from uneven.io.tables.ids import read_ids

type QuerySource = ArrayLike | date | Sequence[date] | pl.DataFrame | PathLike


def resolve_query_points(
    at: QuerySource, data: SeriesSet, channels: tuple[str, ...], selected_channels: Array
) -> QueryPoints:
    """Return the points that `at` lists, as times or dates for all series, or as a table."""
    if data.origins is not None and (dates := convert_dates_to_query_table(at)) is not None:
        at = dates
    if is_query_table(at):
        return read_query_points(at, data, channels, selected_channels)
    times = parse_query_times(at, data.time_unit)
    return QueryPoints.from_shared_times(len(data), times, selected_channels)


def collect_steps(data: SeriesSet) -> tuple[Array, Array]:
    """Return the sorted (series, times) of all steps, and of the source's rows without a value."""
    series = get_segment_ids(data.step_offsets)
    if (blank_steps := data.notes.get("blank_steps")) is None:
        return series, data.times
    series_ids = pl.DataFrame([to_polars_column("id", data.ids)]).with_row_index("series")
    blank_rows = pl.DataFrame(
        [to_polars_column("id", blank_steps[0]), pl.Series("time", blank_steps[1])]
    )
    blank_rows = (
        blank_rows.cast({"id": series_ids["id"].dtype})
        .join(series_ids, "id")
        .select("series", "time")
    )
    steps = pl.concat(
        [pl.DataFrame({"series": series, "time": data.times}, blank_rows.schema), blank_rows]
    )
    steps = steps.unique().sort("series", "time")
    return steps["series"].to_numpy().astype(int), steps["time"].to_numpy()


def is_query_table(at: object) -> bool:
    is_file = isinstance(at, Path) or (isinstance(at, str) and Path(at).suffix[1:].isalpha())
    return is_file or isinstance(at, DataFrameLike)


def convert_dates_to_query_table(at: Any) -> pl.DataFrame | None:
    """Return a table with the single column "time" if `at` lists dates, otherwise None."""
    if at is None or is_query_table(at):
        return None
    items = at.split(",") if isinstance(at, str) else at if np.ndim(at) else [at]
    strings = pl.Series("time", list(map(str, items)), pl.String)
    has_dates = len(strings) > 0 and strings.str.contains(r"\d[-/.]\w+[-/.]\d").all()
    return strings.to_frame() if has_dates else None


def read_query_points(
    source: object, data: SeriesSet, channels: tuple[str, ...], selected_channels: Array
) -> QueryPoints:
    """Return the points of `data` that the table `source` lists, in row order.

    `selected_channels` holds the indices into `channels` to keep. If the table has no channel
    column, each row queries all of them.
    """
    time_options = ReadOptions(
        time_parts=data.roles.get("time_parts"), inherited=frozenset({"time_parts"})
    )
    with open_source(source, "The table `at=`") as source:
        table = load_table(source, fewest_cells=1)
        table = table._replace(cells=resolve_time_column(table.cells, time_options)[0])
        columns = table.cells.columns

        def find_role_columns(role: str) -> list[str]:
            fitted_names = np.atleast_1d(data.roles.get(role, role)).tolist()
            matches = [match_column(name, columns) for name in fitted_names]
            return (
                [name for name in matches if name]
                if all(matches)
                else find_columns_by_role(role, columns)
            )

        if len(find_role_columns("time")) != 1:
            raise InputError(
                "expected one 'time' column and an optional 'id' column; found "
                f"{format_items(columns)}."
            )
        if find_role_columns("id"):
            series = _resolve_series_indices(table, tuple(find_role_columns("id")), data)
        elif len(data) == 1 or {*columns} <= {
            *find_role_columns("time"),
            *find_role_columns("channel"),
        }:
            # Without an id column, each row applies to every series.
            series = np.arange(len(data)).repeat(len(table.row_numbers))
            rows = np.tile(np.arange(len(table.row_numbers)), len(data))
            table = LoadedTable(table.cells[rows], table.row_numbers[rows])
        else:
            raise InputError(
                f"expected the columns 'id' and 'time'; found {format_items(columns)}."
            )
        times = _parse_query_times(table, find_role_columns("time")[0], series, data)
        if not find_role_columns("channel"):
            return QueryPoints.from_steps(series, times, selected_channels)
        names, codes = cells.factorize_column(
            table.cells[find_role_columns("channel")[0]].cast(pl.String).fill_null("")
        )
        points = QueryPoints(series, times, resolve_channel_indices(names, channels)[codes])
        return points.select_points(np.isin(points.channels, selected_channels))


def resolve_channel_indices(names: Iterable[str], channels: tuple[str, ...]) -> Array:
    return np.array(
        [channels.index(resolve_column("channels", name, channels, "channel")) for name in names]
    )


def _resolve_series_indices(table: LoadedTable, columns: tuple[str, ...], data: SeriesSet) -> Array:
    ids, codes = read_ids(table, columns)
    names = convert_to_strings(cells.convert_column_to_array(ids))
    index_by_id = {name: index for index, name in enumerate(convert_to_strings(data.ids))}
    if len(index_by_id) < len(data):
        raise InputError("the series ids are not unique, so an id column cannot select a series.")
    if unknown_ids := [name for name in names if name not in index_by_id]:
        raise InputError(f"ids {format_items(unknown_ids)} match no series. Remove their rows.")
    indices: Array = np.array([index_by_id[name] for name in names])[codes]
    return indices


def _parse_query_times(table: LoadedTable, column: str, series: Array, data: SeriesSet) -> Array:
    inherited: dict[str, Any] = {
        name: data.roles.get(name) for name in ("decimal", "date_order", "time_format")
    }
    options = ReadOptions(time_unit=data.time_unit, inherited=frozenset(inherited), **inherited)
    times, query_encoding = read_times(table.cells[column], options)
    if times.has_nulls():
        raise InputError(
            f"the time in row {table.row_numbers[times.is_null().arg_true()[0]]}, column "
            f"{column!r}, is missing or cannot be parsed."
        )
    if not query_encoding.is_datetime:
        if data.origins is None and data.roles.get("origin"):
            emit_warning(
                "Query times are relative to the `origin=` of the series, unlike the times in "
                "the source file."
            )
        return times.to_numpy().astype(float)
    if data.origins is None:
        raise InputError(
            f"column {column!r} holds dates, but the series have numeric times. Pass numeric times."
        )
    series_encoding = TimeEncoding(data.time_unit, True, data.notes.get("zone"))
    ticks = series_encoding.convert_times(times, query_encoding).to_numpy()
    return series_encoding.scale_to_unit(ticks - data.origins.astype(np.int64)[series])
