"""Coercion of the series arguments of public functions to a `SeriesSet`."""

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.array_input import MAX_ABSOLUTE_VALUE as MAX_ABSOLUTE_VALUE
from uneven.data.array_input import build_series_from_arrays, check_series_count, pack_rows
from uneven.data.array_input import make_default_channel_names as make_default_channel_names
from uneven.data.array_input import validate_series_set as validate_series_set
from uneven.data.series import SeriesSet


def convert_to_series_set(X: object) -> SeriesSet:
    """Return `X` as a non-empty set, converting arrays as `SeriesSet.from_arrays` does."""
    data = X if isinstance(X, SeriesSet) else build_series_from_arrays(SeriesSet, X)
    check_series_count(len(data))
    return data


def convert_to_single_series(x: object) -> SeriesSet:
    """Return a set of one series, from such a set or a (time,) or (time, channels) array."""
    if isinstance(x, str):
        raise InputError(
            f"Expected a series, not the id {str(x)!r}. Use data[data.ids == {str(x)!r}]."
        )
    data = x if isinstance(x, SeriesSet) else build_series_from_arrays(SeriesSet, [x])
    if len(data) != 1:
        raise InputError(f"Expected one series, not {len(data)}. Use `pairwise` for several.")
    return data


def build_series_from_rows(
    rows: Array, *, ids: Array, channels: tuple[str, ...], step_offsets: Array, times: Array
) -> SeriesSet:
    """Return a set from the (steps, channels) `rows` of all series, without copying them."""
    return SeriesSet(ids=ids, channels=channels, **pack_rows(rows, step_offsets, times))
