"""Categorical channels from the `text_value` of MEDS events."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from uneven.core.limits import check_channel_count
from uneven.io.keywords import Names
from uneven.io.options import ReadOptions
from uneven.io.tables.categories import CategoricalChannelEncoder
from uneven.preprocessing.static_features import MAX_STATIC_CATEGORIES


def find_categorical_codes(history: pl.DataFrame, options: ReadOptions) -> Names:
    """Return the codes that have categorical text and no number; with `like=`, the fitted ones."""
    event_codes = options.events or ()
    if options.fitted_channels:
        return tuple(code for code in options.categories or () if code not in event_codes)
    numeric_codes = history.drop_nulls("value")["code"].unique()
    text_events = (
        history.drop_nulls("text")
        .filter(~pl.col("code").is_in([*numeric_codes, *event_codes]))
        .unique("event_index")  # An event is in the history of every later prediction time.
    )
    encoder = CategoricalChannelEncoder(options)

    def is_categorical(code: str, events: pl.DataFrame) -> bool:
        if code in (options.channels or ()):
            return 1 < events["text"].str.to_lowercase().n_unique() <= MAX_STATIC_CATEGORIES
        # Events precede the prediction time, so the per-series leakage checks do not apply.
        return not encoder.get_exclusion_reason(
            events["text"].alias(code), np.zeros(len(events), np.int32), events["event_index"]
        )

    events_by_code = text_events.partition_by("code", as_dict=True)
    return tuple(code for (code,), events in events_by_code.items() if is_categorical(code, events))


def encode_text_codes(
    history: pl.DataFrame, selected_codes: Names, categorical_codes: Names, options: ReadOptions
) -> tuple[pl.DataFrame, Names, Mapping[str, Sequence[str]]]:
    """Return the events of `selected_codes`, the channel names, and the categories of each code.

    An event of a categorical code is replaced by one row per category, with the code
    "code=category" and the value 0 or 1.
    """
    encoder = CategoricalChannelEncoder(options)
    history = history.filter(pl.col("code").is_in(selected_codes))
    parts, channels = [history.filter(~pl.col("code").is_in(categorical_codes))], []
    for code in selected_codes:
        if code not in categorical_codes:
            channels.append(code)
            continue
        events = history.filter(code=code)
        text = events["text"].fill_null(events["value"].cast(pl.String)).alias(code)
        for indicator in encoder.encode_one_hot(text):
            channels.append(indicator.name)
            parts.append(events.with_columns(code=pl.lit(indicator.name), value=indicator))
    check_channel_count(len(channels), "List fewer codes in `channels=`.")
    encoder.warn_new_categorical_channels()
    return pl.concat(parts), tuple(channels), encoder.channel_categories
