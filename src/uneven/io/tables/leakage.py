"""Detection of columns and channels that may leak the label, which are used only if named.

An `observations` argument is a frame with the columns series, time and value. It has no null
values and is sorted by series and time.
"""

import re

import numpy as np
import polars as pl

from uneven.core.types import Array
from uneven.io.parsing.columns import find_columns_by_role, normalize_name

# Shown to users, in notices and by `uneven inspect`.
REASON_CONSTANT_PER_SERIES = "constant within each series, possible label leakage"
REASON_SINGLE_TRANSITION = "changes once and never reverts, possible label leakage"
REASON_RECORDED_ONCE = "recorded at most once per series, possible label leakage"
REASON_OUTCOME_NAME = "name suggests an outcome, possible label leakage"

_COUNTER_NAME_PATTERN = r"|unnamed:\d+|index|rownames?|row(id|no|nr|num|number)?|column\d|level0"
_OUTCOME_NAME_PATTERN = (
    r".*(label|outcome|mortality)|target|(is|in)?(hospital|icu)?(death|died|dead|deceased|expired)"
    r"|(days?|hours?|time|cycles)(to|until|till)(death|event|discharge|failure)|survived"
    r"|.*expireflag|(hospital|icu)?(lengthofstay|los)(days|hours)?|rul"
    r"|(hospital|icu|unit)?(discharged?|disch|death|dth)(status|disposition|location|destination"
    r"|time|date|datetime|offset|flag|fl|dtc|weight|alive)|discharged|dod|(date|time)of(death|discharge)"
    r"|remaining(los|days|hours|time|(useful)?life)|(days|hours|time|life|cycles)(remaining|left)"
)
_INTERVAL_NAME_PATTERN = r"t?(start|stop|end|begin)(time|date|day|hour)?"
_EPOCH_SECONDS_RANGE = np.array([946e6, 4102e6])  # the years 2000 to 2100
_SCREENING_SERIES_COUNT, _SCREENING_ROW_COUNT = 500, 300_000
# A marker is a channel with one distinct value, recorded at most once per series. More markers than
# this are a code vocabulary, in which only the codes at the end of a series are excluded.
_MAX_MARKERS = 10
_MIN_SAMPLE_SIZE = 30  # rows or series; with fewer, a pattern can occur by chance
_MIN_SERIES_COUNT = 5
_MAX_MISMATCH_FRACTION = 0.02  # tolerance for data entry errors, as a fraction of series or steps


def get_leakage_reason(numbers: pl.Series, series: pl.Series, times: pl.Series) -> str | None:
    """Return why a numeric column may leak the label, or None.

    All arguments are sorted by series and time.
    """
    observations = pl.DataFrame({"series": series, "time": times, "value": numbers}).drop_nulls(
        "value"
    )
    if _is_nearly_constant_per_series(observations):
        return REASON_CONSTANT_PER_SERIES
    if _is_row_counter(numbers, series):
        return "row counter"
    if _is_time_column(observations, numbers.name) or _is_countdown(observations):
        return "another time column or a function of time"
    return _find_outcome_reason(observations, numbers.name)


def get_category_leakage_reason(observations: pl.DataFrame, name: str) -> str | None:
    """Return why the categorical column `name` may leak the label, or None."""
    if _is_nearly_constant_per_series(observations):
        return REASON_CONSTANT_PER_SERIES
    non_final_rows = observations.filter(pl.col("series") == pl.col("series").shift(-1))
    has_enough_rows = len(non_final_rows) > non_final_rows["series"].n_unique() >= _MIN_SERIES_COUNT
    if has_enough_rows and _is_nearly_constant_per_series(non_final_rows):
        return "changes only in the last row of a series, possible label leakage"
    return _find_outcome_reason(observations, name)


def has_outcome_name(name: str) -> bool:
    return bool(re.fullmatch(_OUTCOME_NAME_PATTERN, normalize_name(name)))


def _find_outcome_reason(observations: pl.DataFrame, name: str) -> str | None:
    if has_outcome_name(name):
        return REASON_OUTCOME_NAME
    return REASON_SINGLE_TRANSITION if _has_single_transition(observations) else None


def _has_single_transition(observations: pl.DataFrame) -> bool:
    """Return whether series start at a common value and change at most once."""
    value = pl.col("value")
    per_series = observations.group_by("series").agg(
        value.first(), changes=(value != value.shift()).sum()
    )
    changed_series = per_series.filter(pl.col("changes") > 0)
    if (
        len(per_series) < 2
        or not len(changed_series)
        or (changed_series["changes"] > 1).sum() > _MAX_MISMATCH_FRACTION * len(changed_series)
    ):
        return False
    initial_value = changed_series["value"].mode().min()
    if (changed_series["value"] != initial_value).sum() > _MAX_MISMATCH_FRACTION * len(
        changed_series
    ):
        return False
    is_binary = observations["value"].cast(pl.Float64).is_in([0.0, 1.0]).all()
    is_binary &= len(changed_series) < len(per_series)
    return is_binary or (
        len(changed_series) >= _MIN_SERIES_COUNT
        and (per_series["value"] == initial_value).sum() >= 0.8 * len(per_series)
    )


def _is_time_column(observations: pl.DataFrame, name: str) -> bool:
    """Return whether a column is a Unix timestamp, an interval endpoint, or linear in time."""
    value, time = pl.col("value"), pl.col("time").cast(pl.Float64)
    steps = (
        observations.select(
            "series",
            value_delta=value.diff(),
            time_delta=time.diff(),
            is_adjacent=(value == time.shift()) | (value.shift() == time),
        )
        .filter(pl.col("series").diff() == 0)
        .drop_nulls()
    )
    if (steps["value_delta"] >= 0).all():
        is_epoch = any(
            observations["value"].is_between(*(_EPOCH_SECONDS_RANGE * 1e3**power)).all()
            for power in range(4)
        )
        if (
            is_epoch
            or find_columns_by_role("time", [name])
            or re.fullmatch(_INTERVAL_NAME_PATTERN, normalize_name(name))
        ):
            return True
    steps = steps.filter(pl.col("time_delta") > 0)
    if len(steps) < _MIN_SAMPLE_SIZE or steps["series"].n_unique() < _MIN_SERIES_COUNT:
        return False
    slopes = (steps["value_delta"] / steps["time_delta"]).to_numpy()
    slope = np.median(slopes)
    is_linear = (
        slope != 0 and np.isclose(slopes, slope, 0.01, 0).mean() >= 1 - _MAX_MISMATCH_FRACTION
    )
    return bool(
        is_linear or steps["is_adjacent"].sum() >= (1 - _MAX_MISMATCH_FRACTION) * len(steps)
    )


def _is_countdown(observations: pl.DataFrame) -> bool:
    """Return whether a column decreases at one rate in all series, even if rounded or capped."""
    value, time = pl.col("value"), pl.col("time").cast(pl.Float64)
    if observations.select(((value.diff() > 0) & (pl.col("series").diff() == 0)).any()).item():
        return False
    per_series = (
        observations.filter(value < value.max())
        .group_by("series")
        .agg(
            rate=(value.max() - value.min()) / (time.max() - time.min()),
            unique_count=value.n_unique(),
        )
        .filter(pl.col("unique_count") > 2)
    )
    rates = per_series["rate"].to_numpy()
    return len(rates) >= _MIN_SERIES_COUNT and bool(
        np.isclose(rates, np.median(rates), 0.4, 0).mean() >= 0.8
    )


def _is_nearly_constant_per_series(observations: pl.DataFrame) -> bool:
    value = pl.col("value")
    per_series = observations.group_by("series").agg(
        value.first(), varies=value.min() != value.max(), count=pl.len()
    )
    constant_values = per_series.filter(~pl.col("varies"))["value"].to_numpy()
    varying_count, multi_row_count = (
        len(per_series) - len(constant_values),
        len(per_series.filter(pl.col("count") > 1)),
    )
    # A rare signal, such as an alarm, has one baseline in all series; an outcome differs by series.
    off_baseline_count = len(constant_values) - np.unique(constant_values, return_counts=True)[
        1
    ].max(initial=0)
    return not varying_count or varying_count <= min(
        off_baseline_count / 3, _MAX_MISMATCH_FRACTION * multi_row_count
    )


def _is_integer_valued(numbers: pl.Series) -> bool:
    return not numbers.has_nulls() and (numbers == numbers.round()).all()


def is_named_counter(numbers: pl.Series, series: pl.Series | None = None) -> bool:
    """Return whether `numbers` has the name of a row index and holds unique integers.

    If `series` is given, the integers need only be unique within a series, as a per-file index is.
    """
    keys = pl.DataFrame({"value": numbers, "series": series})
    has_counter_name = re.fullmatch(_COUNTER_NAME_PATTERN, normalize_name(numbers.name))
    return bool(has_counter_name and _is_integer_valued(numbers) and keys.is_unique().all())


def _is_row_counter(numbers: pl.Series, series: pl.Series) -> bool:
    """Return whether `numbers` is a row index, even if rows were later dropped or reordered."""
    if is_named_counter(numbers, series):
        return True
    if (
        len(numbers) < _MIN_SAMPLE_SIZE
        or not _is_integer_valued(numbers)
        or not numbers.is_unique().all()
    ):
        return False
    series_count = series.n_unique()
    is_consecutive = numbers.sort().diff().max() == 1
    is_grouped_by_series = (
        series_count > 1 and len(series.gather(numbers.arg_sort()).rle()) == series_count
    )
    return is_consecutive or is_grouped_by_series


def find_channels_recorded_once(series: Array, channels: Array, channel_count: int) -> Array:
    """Return a mask of channels that occur once in at least 90% of series, and twice in none."""
    series_count = int(series.max(initial=0)) + 1
    counts = np.zeros(channel_count, int)
    np.add.at(counts, channels, 1)  # np.bincount would copy `channels` to int64.
    is_recorded_once: Array = (counts <= series_count) & (
        counts >= max(_MIN_SAMPLE_SIZE, 0.9 * series_count)
    )
    if is_recorded_once.any():  # A repeat in the first rows rules out most channels.
        keys = np.sort(
            series[:_SCREENING_ROW_COUNT].astype(int) * channel_count
            + channels[:_SCREENING_ROW_COUNT]
        )
        is_recorded_once[keys[1:][keys[1:] == keys[:-1]] % channel_count] = False
    for channel in np.flatnonzero(is_recorded_once):
        is_recorded_once[channel] = np.bincount(series[channels == channel]).max() == 1
    return is_recorded_once


def find_outcome_channels(
    names: tuple[str, ...], series: Array, times: Array, channels: Array, values: Array
) -> dict[str, str]:
    """Return {name: reason} for the channels of a long table whose values may leak the label."""
    # A channel with 3 or more distinct values in one series is not an outcome. A sample of the
    # first series rules out most channels.
    sample = np.flatnonzero(series < _SCREENING_SERIES_COUNT)[:_SCREENING_ROW_COUNT]
    rows = pl.DataFrame(
        {"series": series[sample], "channel": channels[sample], "value": values[sample]}
    )
    distinct_counts = rows.group_by("channel", "series").agg(pl.col("value").n_unique())
    is_candidate = np.ones(len(names), bool)
    is_candidate[distinct_counts.filter(pl.col("value") > 2)["channel"].to_numpy()] = False
    if not is_candidate.any():
        return {}
    indices = np.flatnonzero(is_candidate[channels])
    columns = {"series": series, "time": times, "channel": channels, "value": values}
    candidates = pl.DataFrame({name: column[indices] for name, column in columns.items()})
    if candidates.is_empty():
        return {}
    last_times = np.full(series.max() + 1, times.min())
    np.maximum.at(last_times, series, times)
    reasons, markers = {}, []
    for (channel,), observations in (
        candidates.sort("channel", "series", "time").partition_by("channel", as_dict=True).items()
    ):
        name, series_count = names[channel], observations["series"].n_unique()
        unique_count = observations["value"].n_unique()
        if len(observations) == series_count:
            is_last = (
                observations["time"].to_numpy() == last_times[observations["series"].to_numpy()]
            )
            is_binary = unique_count == 2 and observations["value"].is_in([0.0, 1.0]).all()
            if series_count >= _MIN_SERIES_COUNT and (is_binary or is_last.mean() >= 0.9):
                reasons[name] = REASON_RECORDED_ONCE
            elif unique_count == 1 and (
                series_count >= _MIN_SERIES_COUNT
                or (series_count > 1 and observations["value"][0] == 1)
            ):
                markers.append(name)
        elif unique_count > 1 and _has_single_transition(observations):
            reasons[name] = REASON_SINGLE_TRANSITION
        elif (
            unique_count > 1
            and len(observations) >= series_count + _MIN_SAMPLE_SIZE
            and series_count >= _MIN_SERIES_COUNT
            and _is_nearly_constant_per_series(observations)
        ):
            reasons[name] = REASON_CONSTANT_PER_SERIES
    return reasons | dict.fromkeys(
        markers if len(markers) <= _MAX_MARKERS else (), REASON_RECORDED_ONCE
    )


def is_intermittent_marker(column: pl.Series, series: pl.Series) -> bool:
    """Return whether a single-valued column is recorded intermittently, as ventilation is.

    Both arguments are sorted by series and time. An outcome would occupy a single run of rows.
    """
    is_set = pl.col("is_set")
    table = pl.DataFrame({"series": series, "is_set": column.is_not_null()})
    runs = table.group_by("series").agg(count=(is_set & ~is_set.shift(fill_value=False)).sum())
    counts = runs["count"].filter(runs["count"] > 0)
    is_single_valued = column.drop_nulls().n_unique() == 1 and not has_outcome_name(column.name)
    return is_single_valued and 2 * (counts > 1).sum() > len(counts)
