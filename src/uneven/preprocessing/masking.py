"""Random masking with the missingness patterns of Li and Marlin's experiments."""

import numpy as np

from uneven.core.exceptions import InputError, check_choice, check_fraction
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.buffers import get_series_indices
from uneven.data.domain import describe_domain, is_table
from uneven.data.observations import drop_observations
from uneven.data.series import SeriesLike, SeriesSet


def sample_value_mask(data: SeriesSet, fraction: float, seed: int | np.random.Generator) -> Array:
    """Select each of `data.values` independently, with the probability `fraction`."""
    return np.random.default_rng(seed).random(len(data.values)) < fraction


def _sample_outside_span_mask(
    length: int, span_length: int, count: int, rng: np.random.Generator
) -> Array:
    """Return a (count, length) mask that is False in one random span of each row."""
    span_indices = np.arange(length) - rng.integers(length - span_length + 1, size=(count, 1))
    return (span_indices < 0) | (span_indices >= span_length)


def hide(
    data: SeriesLike, share: float, pattern: str = "dropout", random_state: Seed = 0
) -> SeriesSet:
    """Remove a random fraction of the observed values.

    The color channels of a pixel are removed together.

    Parameters
    ----------
    data : SeriesSet or array-like
        The series, table or images.
    share : float
        The approximate fraction of values to remove, from 0 to 1.
    pattern : {"dropout", "square"}, default="dropout"
        "dropout" removes each value independently. "square" keeps one randomly placed rectangle of
        each image, with the image's aspect ratio rounded to whole pixels.
    random_state : int, RandomState, Generator or None, default=0
        The random seed.

    Returns
    -------
    SeriesSet
        The same series and time steps, without the removed values.

    Examples
    --------
    >>> observed, truth = uneven.synthetic_waves(10)
    >>> masked = uneven.hide(truth, 0.5)
    """
    data, rng = convert_to_series_set(data), np.random.default_rng(resolve_seed(random_state))
    check_choice("pattern", pattern, ("dropout", "square"))
    check_fraction("share", share)
    if isinstance(data.domain, str) or is_table(data.domain):
        if pattern == "square":
            raise InputError(
                f"`pattern=` 'square' requires images, not {describe_domain(data.domain)}. Use "
                "'dropout'."
            )
        return drop_observations(data, sample_value_mask(data, share, rng))
    n_rows, n_columns, *color_shape = data.domain
    if pattern == "dropout":
        is_hidden = rng.random((len(data), n_rows, n_columns), np.float32) < share
    else:
        rows, columns = (
            _sample_outside_span_mask(side, round(side * (1 - share) ** 0.5), len(data), rng)
            for side in (n_rows, n_columns)
        )
        is_hidden = rows[:, :, None] | columns[:, None]
    is_hidden = is_hidden.reshape(len(data), -1).repeat(color_shape or 1, axis=1)
    return drop_observations(
        data,
        is_hidden.ravel()
        if data.is_complete
        else is_hidden[get_series_indices(data), data.value_channels],
    )
