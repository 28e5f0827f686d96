"""Input and output types of the long and wide table readers, and their shared checks."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.types import Array
from uneven.io.keywords import WILDCARD, Names
from uneven.io.options import ReadOptions
from uneven.io.parsing.loading import LoadedTable
from uneven.io.tables.categories import CategoricalChannelEncoder
from uneven.io.tables.roles import ColumnRoles
from uneven.io.tables.values import has_number_pairs, split_number_pairs

REASON_EMPTY = "empty"
_MAX_DETAILED_REASONS = 20  # distinct reasons in one message


class IndexedTable(NamedTuple):
    """A table with its column roles, and the series index and time of each row."""

    table: LoadedTable
    roles: ColumnRoles
    options: ReadOptions
    series_indices: Array
    times: pl.Series
    category_encoder: CategoricalChannelEncoder


class TableObservations(NamedTuple):
    channels: Names
    row_indices: Array | slice  # table row of each observation
    channel_indices: Array  # index into `channels` of each observation
    values: Array
    source_names: Names  # column or channel names that were used, before any was split
    exclusion_reasons: dict[str, str]  # unused name -> reason
    channel_sources: dict[str, str]  # channel -> the one of `source_names` that it comes from
    value_columns: Names  # the columns that hold the values
    known_names: Names  # every name that `channels=` and `exclude=` can refer to
    is_row_selected: Array | None = None  # in a long table, whether a row's channel was considered
    label_rows: Array | None = None  # in a long table, the rows of the channel `dynamic_label=`
    unit_channels: Mapping[str, Mapping[str, str]] | None = None  # as in `ReadOptions`
    unconverted_units: Mapping[str, Mapping[str, str]] = {}  # as in `UnitConversion`


def is_channel_list(channels: Names | None) -> bool:
    return channels is not None and WILDCARD not in channels


def parse_text_channel(
    column: pl.Series, row_numbers: pl.Series, indexed_table: IndexedTable
) -> list[pl.Series]:
    """Return the two halves of number pairs, or else an indicator for each category."""
    encoder = indexed_table.category_encoder
    if not encoder.is_fitted_categorical(column.name) and has_number_pairs(column):
        return split_number_pairs(column, row_numbers, indexed_table.options)
    return encoder.encode_one_hot(column)


def check_has_channels(channels: Names, options: ReadOptions) -> None:
    if "channels" in options.shared:  # Another table may have the channels.
        return
    if not channels and "channels" in options.inherited:
        raise InputError(
            "the table has none of the channels that the model was fitted on: "
            f"{format_items(options.channels or ())}."
        )
    if not channels:
        raise InputError(
            "no channel is selected; expected at least 1. Check `value=`, `channels=` and "
            "`exclude=`."
        )


def format_exclusion_reasons(reasons: dict[str, str]) -> str:
    """Return the excluded names, grouped by reason, as one line.

    A reason is "summary" or "summary: details". Details are omitted if there are too many reasons.
    """
    if len(set(reasons.values())) > _MAX_DETAILED_REASONS:
        reasons = {name: reason.partition(": ")[0] for name, reason in reasons.items()}
    return "; ".join(
        f"{format_items((name for name in reasons if reasons[name] == reason), 20)} ({reason})"
        for reason in dict.fromkeys(reasons.values())
    )
