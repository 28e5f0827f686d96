"""`TableOptions`: the keywords of `read` that can differ between the tables of one data set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from uneven.io.keywords import (
    CHANNEL_FORMATS,
    SERIES_FORMATS,
    TABLE_FORMATS,
    Keyword,
    Names,
    get_keyword_specs,
    normalize_allowed_values,
    normalize_duration,
    normalize_unit_scales,
)


@dataclass(frozen=True)
class TableOptions:
    """The keywords that a `Table` accepts. `ReadOptions` adds those of the whole data set."""

    id: Annotated[
        Names | None,
        Keyword(
            "The column or columns that identify a series, or 'file' for the file name.",
            TABLE_FORMATS,
            is_list=True,
            is_layout=True,
        ),
    ] = None
    time: Annotated[
        str | None,
        Keyword(
            "The time column; or its parts, such as a date and a time of day; or '' for row order.",
            ("table",),
            is_list=True,
            is_layout=True,
        ),
    ] = None
    time_unit: Annotated[
        str | None,
        Keyword(
            "The unit of numeric times, or the unit that timestamps are converted to (default: h).",
            SERIES_FORMATS,
        ),
    ] = None
    time_format: Annotated[
        str | None,
        Keyword(
            "A strftime pattern, for ambiguous times; or 'excel', for serial dates.",
            SERIES_FORMATS,
            is_layout=True,
        ),
    ] = None
    time_map: Annotated[
        Mapping[str, float | str] | None,
        Keyword(
            "The time of each named visit.",
            ("table",),
            "mapping from visit name to time",
            is_layout=True,
            normalize_entry=normalize_duration,
        ),
    ] = None
    origin: Annotated[
        float | str | None,
        Keyword(
            "Time zero: 'first' (the first observation of each series), a column, a date or a "
            "number. Default: 'first' for timestamps; numeric times are unchanged.",
            SERIES_FORMATS,
            "float, str or datetime",
        ),
    ] = None
    channel: Annotated[
        str | None,
        Keyword(
            "The column of channel names in a long table. A wide table has one column per channel.",
            ("table",),
            is_layout=True,
        ),
    ] = None
    value: Annotated[
        str | None, Keyword("The column of values in a long table.", ("table",), is_layout=True)
    ] = None
    unit: Annotated[
        str | None,
        Keyword(
            "The column of units in a long table. Each unit of a channel is a separate channel.",
            ("table",),
            is_layout=True,
        ),
    ] = None
    column_pattern: Annotated[
        str | None,
        Keyword(
            "A regular expression with the group 'time', and optionally 'channel', for a table "
            "with one column per visit.",
            ("table",),
            is_layout=True,
        ),
    ] = None
    channels: Annotated[
        Names | None,
        Keyword("The channels to keep, or '*' for all.", CHANNEL_FORMATS, is_list=True),
    ] = None
    exclude: Annotated[
        Names | None, Keyword("The channels or columns to exclude.", CHANNEL_FORMATS, is_list=True)
    ] = None
    channel_names: Annotated[
        Any,
        Keyword(
            "The channel name of each code or column. Several may share a name.",
            ("table",),
            "mapping from code to name, or a table",
            is_layout=True,
            normalize_entry=str,
            accepts_table=True,
        ),
    ] = None
    unit_scales: Annotated[
        Mapping[str, Mapping[str, tuple[float, float]]] | None,
        Keyword(
            "The conversions that merge the units of a channel.",
            ("table",),
            "mapping from channel to {unit: factor or (factor, offset)}",
            normalize_entry=normalize_unit_scales,
        ),
    ] = None
    static: Annotated[
        Names | None,
        Keyword(
            "The columns that are constant within a series, such as age.",
            ("table", "physionet2012", "meds"),
            is_list=True,
        ),
    ] = None
    group: Annotated[
        str | None,
        Keyword(
            "The column of groups, such as the subject. No split divides a group.",
            TABLE_FORMATS,
            is_layout=True,
        ),
    ] = None
    label: Annotated[
        str | Names | None,  # a tuple only if several columns were listed
        Keyword(
            "The label column, in the source or in a joined table; or several, for a label matrix.",
            TABLE_FORMATS,
            is_list=True,
            is_layout=True,
        ),
    ] = None
    duration: Annotated[
        str | None,
        Keyword(
            "The column of the time to the event or to censoring. `label=` is the event column.",
            ("table",),
            is_layout=True,
        ),
    ] = None
    dynamic_label: Annotated[
        str | None,
        Keyword(
            "The column or channel of a label that changes in time.", ("table",), is_layout=True
        ),
    ] = None
    where: Annotated[
        Mapping[str, Names] | None,
        Keyword(
            "Keep the rows in which each of these columns has one of the given values.",
            TABLE_FORMATS,
            "mapping from column to value or list of values",
            is_layout=True,
            normalize_entry=normalize_allowed_values,
        ),
    ] = None
    missing: Annotated[
        tuple[float | str, ...] | None,
        Keyword(
            "Missing-value codes, such as -1, or '*' for any text. "
            "'' or an empty list declares that there are no others.",
            type_name="float or str",
            is_list=True,
        ),
    ] = None
    events: Annotated[
        Names | None,
        Keyword(
            "The channels that are amounts, such as doses. They are summed and never interpolated.",
            SERIES_FORMATS,
            is_list=True,
        ),
    ] = None
    repeats: Annotated[
        str | None,
        Keyword(
            "How to merge observations of one series, time and channel: mean, first or last.",
            SERIES_FORMATS,
            choices=("mean", "first", "last"),
        ),
    ] = None
    decimal: Annotated[
        str | None,
        Keyword(
            "The decimal mark, '.' or ',', for files in which it is ambiguous.",
            CHANNEL_FORMATS,
            choices=(".", ","),
            is_layout=True,
        ),
    ] = None
    sheet: Annotated[
        str | None,
        Keyword(
            "The sheet to read, in a workbook that has several tables.",
            TABLE_FORMATS,
            is_persistent=False,
        ),
    ] = None
    header_row: Annotated[
        int | None,
        Keyword(
            "The 1-based line of the header, or 0 if there is none. Default: detected.",
            TABLE_FORMATS,
            "int",
            is_layout=True,
        ),
    ] = None
    skip_rows: Annotated[
        int | None,
        Keyword(
            "The number of lines to skip: below `header_row=` if set, else at the top of the file.",
            TABLE_FORMATS,
            "int",
            is_layout=True,
        ),
    ] = None
    column_names: Annotated[
        Names | None,
        Keyword(
            "The names of the first columns of a table without a header.",
            TABLE_FORMATS,
            is_list=True,
            is_layout=True,
        ),
    ] = None


TABLE_OPTION_SPECS = get_keyword_specs(TableOptions)
