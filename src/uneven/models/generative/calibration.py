"""Calibration of interval widths on masked validation values."""

import numpy as np
from scipy.special import ndtri

from uneven.core.types import Array
from uneven.data.domain import is_image
from uneven.data.observations import Observations, drop_observations
from uneven.data.query_points import QueryPoints
from uneven.data.series import SeriesSet
from uneven.models.generative.latent_distribution import LatentPredictiveDistribution
from uneven.models.imputation.distribution import SHRINKAGE_PSEUDOCOUNT
from uneven.preprocessing.masking import sample_value_mask

CALIBRATION_MASK_FRACTION, TARGET_COVERAGE = 0.15, 0.9
MAX_CALIBRATION_SERIES, MAX_CALIBRATION_OBSERVATIONS = 1_000, 500_000
TARGET_ERROR_COUNT, MAX_MASK_REPEATS = 2_000, 7


def mask_for_calibration(data: SeriesSet, seed: int) -> tuple[SeriesSet, Observations]:
    """Return `data` with a random fraction of its values removed, and the removed values."""
    data = data[
        :: max(
            -(-len(data) // MAX_CALIBRATION_SERIES),
            len(data.values) // MAX_CALIBRATION_OBSERVATIONS,
        )
    ]
    # Repeat a small data set with different masks, to approach TARGET_ERROR_COUNT errors.
    repeat_count = min(
        MAX_MASK_REPEATS, 1 + int(TARGET_ERROR_COUNT / CALIBRATION_MASK_FRACTION / len(data.values))
    )
    data = data[np.tile(np.arange(len(data)), repeat_count)]
    observations = Observations.from_series_set(data)
    is_masked = sample_value_mask(data, CALIBRATION_MASK_FRACTION, seed)
    return drop_observations(data, is_masked), observations.select_observations(is_masked)


def compute_interval_scale_factors(
    distribution: LatentPredictiveDistribution, targets: Observations
) -> Array:
    """Return each channel's standard deviation factor that achieves `TARGET_COVERAGE`."""
    preprocessor = distribution.preprocessor
    targets = targets.select_observations(preprocessor.is_modelled[targets.channels])
    factors = np.ones(preprocessor.n_channels)
    if len(targets.values) < SHRINKAGE_PSEUDOCOUNT:
        return factors
    means, stds = distribution.compute_mean_and_std(QueryPoints(*targets[:3]))
    errors = np.abs(preprocessor.scale_values(targets.values, targets.channels) - means) / stds
    errors /= ndtri(0.5 + TARGET_COVERAGE / 2)
    factors *= np.quantile(errors, TARGET_COVERAGE)
    if is_image(preprocessor.schema.domain):  # All pixels share one factor.
        return factors
    for channel in np.unique(targets.channels):
        channel_errors = errors[targets.channels == channel]
        channel_weight = len(channel_errors) / (len(channel_errors) + SHRINKAGE_PSEUDOCOUNT)
        factors[channel] = (
            factors[channel] ** (1 - channel_weight)
            * np.quantile(channel_errors, TARGET_COVERAGE) ** channel_weight
        )
    return factors
