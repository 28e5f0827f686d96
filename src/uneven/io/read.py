"""`read`: detect the format of a source and dispatch to its reader."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import compress
from textwrap import fill
from typing import Any

import numpy as np

from uneven.core.exceptions import InputError
from uneven.core.forks import check_polars_usable
from uneven.core.types import PathLike
from uneven.data.labels import get_label_kind
from uneven.data.schema import Schema
from uneven.data.series import SeriesSet, add_notes
from uneven.io.detection import IMAGE_READERS
from uneven.io.exports.plan import ReadPlan, build_read_plan
from uneven.io.exports.reader import join_labels, read_series
from uneven.io.exports.table import Table
from uneven.io.formats import images, meds
from uneven.io.formats.rows import read_rows
from uneven.io.keywords import JOINABLE_FORMATS
from uneven.io.options import READ_OPTION_SPECS, ReadOptions
from uneven.io.outcomes import merge_label_spellings
from uneven.io.parsing.opening import DataFrameLike, open_source
from uneven.io.raw_dataset import build_series_set

Names = str | Sequence[str] | None
TableSource = (
    PathLike | DataFrameLike | Sequence[Mapping[str, object]] | Mapping[str, object] | Table
)


def _document_keywords[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Replace "{keywords}" in the docstring with a numpydoc entry for each `Keyword`."""
    entries = (
        f"{name} : {spec.type_name}{', or a list of them' * spec.is_list}, default None\n"
        + fill(spec.help, 88, initial_indent="    ", subsequent_indent="    ")
        for name, spec in READ_OPTION_SPECS.items()
    )
    function.__doc__ = (function.__doc__ or "").replace("{keywords}", "\n".join(entries))
    return function


@_document_keywords
def read(
    source: TableSource | Sequence[TableSource],
    *,
    format: str | None = None,
    id: Names = None,
    time: Names = None,
    time_unit: str | None = None,
    time_format: str | None = None,
    time_map: Mapping[Any, float | str | timedelta] | None = None,
    origin: float | str | date | np.datetime64 | None = None,
    start: float | str | timedelta | None = None,
    horizon: float | str | timedelta | None = None,
    channel: str | None = None,
    value: str | None = None,
    unit: str | None = None,
    column_pattern: str | None = None,
    channels: Names = None,
    exclude: Names = None,
    channel_names: Mapping[Any, str] | TableSource | None = None,
    unit_scales: Mapping[str, Mapping[str, float | Sequence[float]]] | None = None,
    static: Names = None,
    static_table: TableSource | Sequence[TableSource] | None = None,
    group: str | None = None,
    label: Names = None,
    label_type: str | None = None,
    label_table: TableSource | None = None,
    duration: str | None = None,
    censored: float | str | Sequence[float | str] | None = None,
    dynamic_label: str | None = None,
    where: Mapping[str, object] | None = None,
    missing: float | str | Sequence[float | str] | None = None,
    events: Names = None,
    repeats: str | None = None,
    decimal: str | None = None,
    split: str | None = None,
    window: float | str | timedelta | None = None,
    stride: float | str | timedelta | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    skip_rows: int | None = None,
    column_names: Names = None,
    crop: int | None = None,
    size: int | None = None,
    protocol: str | None = None,
    like: object = None,
    allow_shift: bool | None = None,
) -> SeriesSet:
    """Read series from a file, a directory, a DataFrame, several tables or a specification.

    The format and conventional column names are detected. Ambiguous input raises `InputError`.

    Parameters
    ----------
    source : path, DataFrame, list of dicts, Table, or a list of these
        A file, directory, archive or glob pattern; "-" for standard input; a table in memory; a
        list of measurement tables; or a TOML specification.
    {keywords}
    like : fitted model or SeriesSet, default None
        Reuse the keywords that its data was read with. The label column may then be absent.

    Returns
    -------
    SeriesSet
        One series per id, or per window if `window` is set.

    Examples
    --------
    >>> data = uneven.read(uneven.synthetic_ward(20), label="outcome", horizon=24)
    >>> len(data)
    20
    """
    keywords = {name: item for name, item in locals().items() if name not in ("source", "like")}
    check_polars_usable()
    like = get_fitted_schema(like)
    plan = build_read_plan(source, keywords, like)
    format, options = str(plan.options.format), plan.options
    if format in JOINABLE_FORMATS:
        data = read_series(plan)
    elif format == "meds":
        data = _read_meds(plan.tables[0].source, options)
    else:
        data = _read_samples(plan)
    if like is not None and data.domain == "time":
        is_observed = np.bincount(data.value_channels, minlength=len(data.channels)) > 0
        schema = like if isinstance(like, Schema) else Schema.fit(like)
        schema.warn_absent_channels(list(compress(data.channels, is_observed)), len(data))
        data = add_notes(data, is_read_like_fit=True)
    if data.labels is not None and get_label_kind(data.labels) == "scalar":
        data = replace(
            data, labels=merge_label_spellings(data.labels, data.roles.get("label_type"))
        )
    return add_notes(data, allow_shift=bool(options.allow_shift))


def get_fitted_schema(like: object) -> Schema | SeriesSet | None:
    """Return the `Schema` of a fitted model or search, or `like` itself if it is a `SeriesSet`."""
    like = getattr(getattr(like, "best_estimator_", like), "schema_", like)
    if like is not None and not isinstance(like, Schema | SeriesSet):
        raise InputError(
            f"`like=` must be a fitted model or a SeriesSet, not this {type(like).__name__}. Fit "
            "it first, or load a saved model with `uneven.load`."
        )
    return like


def _read_meds(source: object, options: ReadOptions) -> SeriesSet:
    task_table = None
    if options.label_table is not None:
        with open_source(options.label_table, "The label table") as table:
            task_table = meds.read_task_table(table, options)
    with open_source(source, "") as path:
        return build_series_set(*meds.read_meds(path, options, task_table), "meds")


def _read_samples(plan: ReadPlan) -> SeriesSet:
    """Read table rows or images, which have no times."""
    options, format = plan.options, str(plan.options.format)
    with open_source(plan.tables[0].source, "The table") as source:
        if is_rows := format == "rows":
            data = read_rows(source, options, has_label_column=options.label_table is None)
        else:
            data = IMAGE_READERS[format][1](source, options)
    data = replace(data, roles={**options.get_persistent_options(), **data.roles, "format": format})
    return join_labels(data, data.roles.get("id", () if is_rows else images.IMAGE_ID_COLUMNS), plan)
