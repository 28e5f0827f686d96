"""Build the labels of a data set: classes, survival outcomes, or labels that change in time."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import polars as pl

from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.labels import (
    concatenate_preserving_types,
    create_ragged_array,
    create_structured_array,
)
from uneven.data.observations import Observations
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.parsing import cells
from uneven.io.parsing.columns import find_case_collisions, match_column

DEFAULT_CENSORED = ("0", "false")


def merge_label_spellings(labels: Array, label_type: str | None) -> Array:
    """Replace labels that differ only in case with their most frequent spelling.

    Single-letter labels are not merged, and no labels are if `label_type` is "class". Each column
    of a matrix is merged separately.
    """
    if labels.dtype.kind not in "OU" or label_type == "class":
        return labels
    if labels.ndim == 2:
        return np.column_stack([merge_label_spellings(column, label_type) for column in labels.T])
    items = labels.tolist()
    counts = Counter(label for label in items if isinstance(label, str) and len(label) > 1)
    if not (collisions := find_case_collisions(sorted(counts))):
        return labels
    emit_warning(
        f"Labels {format_items(collisions)} differ only in case and were merged. To keep them "
        "distinct, set `label_type=` to 'class'."
    )
    most_frequent = {
        label.casefold(): label for label in sorted(collisions, key=counts.__getitem__)
    }
    merged = [most_frequent[label.casefold()] if label in collisions else label for label in items]
    return np.array(merged, labels.dtype)


def build_label_matrix(
    columns: Mapping[str, pl.Series], names: Names, options: ReadOptions
) -> tuple[Array | None, dict[str, object]]:
    """Return the (series, labels) matrix of the `columns` called `names`, and its roles.

    A fitted model's labels keep their names, and may be absent. If all are, the matrix is None.
    """
    matches = {name: match_column(name, list(columns)) for name in names}
    is_fitted = "label" in options.inherited and names == options.label_names
    if absent := [name for name, match in matches.items() if match is None]:
        if not is_fitted:
            raise InputError(f"found no column {format_items(absent)}. Check `label=`.")
        if len(absent) == len(names):
            return None, {}
        emit_warning(f"The input lacks the label columns {format_items(absent)}; they are missing.")
    if len(set(filter(None, matches.values()))) < len(names) - len(absent):
        raise InputError(f"`label=` lists a column twice in {format_items(names)}. List it once.")
    series_count = len(next(iter(columns.values())))
    arrays = [
        np.full(series_count, None)
        if match is None
        else cells.convert_column_to_array(columns[match])
        for match in matches.values()
    ]
    matrix = concatenate_preserving_types(arrays).reshape(len(names), series_count).T.copy()
    names = names if is_fitted else tuple(map(str, matches.values()))
    return matrix, {"label": names, "label_columns": names}


def _normalize_events(events: pl.Series) -> pl.Series:
    return cells.strip_number_padding(cells.format_as_text(events).str.to_lowercase())


def find_events(events: pl.Series, options: ReadOptions) -> pl.Series:
    """Return True for an event, False if censored, and null if unknown."""
    codes = DEFAULT_CENSORED if options.censored is None else options.censored
    censored = _normalize_events(
        pl.Series([str(code) for code in codes], dtype=pl.String)
    ).to_list()
    is_event = ~_normalize_events(events).is_in(censored)
    return is_event.fill_null(False) if "" in censored else is_event


def build_survival_labels(
    events: pl.Series, durations: Array, ids: Array, options: ReadOptions
) -> Array:
    """Return a structured array (event, duration).

    A censored series has the event 0, False or "", and an unlabelled one the duration NaN.
    """
    is_event = find_events(events, options)
    causes = events.filter(is_event).drop_nulls().unique().sort()
    if options.censored is None and "duration" not in options.inherited and is_event.all():
        if len(causes) > 1 or events.dtype == pl.String or events.has_nulls():
            raise InputError(
                f"the event column {options.label!r} has the values {format_items(causes)}, and "
                "no 0. Set `censored=` to those that mean no event; '' is an empty cell."
            )
    elif "censored" not in options.inherited and is_event.all() and len(causes) > 1:
        emit_warning(f"No series is censored: `censored=` matches none of {format_items(causes)}.")
    if (is_negative := durations < 0).any():
        raise InputError(
            f"`duration=` {options.duration!r} is negative for the series "
            f"{format_items(ids[is_negative])}. Correct or empty it, or check `origin=`."
        )
    if events.dtype != pl.String and not causes.cast(pl.Boolean).all():
        # The cause 0 or False would look censored.
        events = is_event if len(causes) == 1 else cells.format_as_text(events)
    no_event = {pl.String: "", pl.Boolean: False}.get(type(events.dtype), 0)
    events = events.set(~is_event.fill_null(False), no_event)
    return create_structured_array(
        event=merge_label_spellings(cells.convert_column_to_array(events), options.label_type),
        duration=np.where(is_event.is_null().to_numpy(), np.nan, durations),
    )


def build_dynamic_labels(
    labels: Observations, classes: Array, ids: Array, options: ReadOptions
) -> Array:
    """Return a structured array (time, label) for each series, sorted by time.

    `labels.channels` indexes `classes`.
    """
    values = merge_label_spellings(classes[labels.channels], options.label_type)
    order = np.lexsort((labels.times, labels.series))
    series, times, values = labels.series[order], labels.times[order], values[order]
    is_repeat = np.append(False, (series[1:] == series[:-1]) & (times[1:] == times[:-1]))[
        : len(series)
    ]
    if (is_conflict := is_repeat & (values != np.roll(values, 1))).any():
        raise InputError(
            f"`dynamic_label=` {options.dynamic_label!r} has different values at one time in the "
            f"series {format_items(ids[np.unique(series[is_conflict])])}; expected one. Check "
            "`id=` and `time=`."
        )
    records = create_structured_array(time=times[~is_repeat], label=values[~is_repeat])
    records.flags.writeable = False
    boundaries = series[~is_repeat].searchsorted(np.arange(1, len(ids)))
    return create_ragged_array(np.split(records, boundaries))
