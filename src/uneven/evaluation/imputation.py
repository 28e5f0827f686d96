"""Scoring an imputer on values that are masked from it, beside linear interpolation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtri

from uneven.core.exceptions import InputError
from uneven.core.types import Array
from uneven.data.observations import Observations, drop_observations
from uneven.data.query_points import QueryPoints
from uneven.data.series import SeriesSet
from uneven.models.imputation.base import ImputingModel
from uneven.models.imputation.candidates import LinearInterpolator
from uneven.nn.observation_batch import build_query_batch
from uneven.preprocessing.masking import sample_value_mask
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.preprocessing.scaling import compute_median, split_values_by_channel

EVALUATION_MASK_FRACTION = 0.1


def _impute_with_baseline(
    preprocessor: Preprocessor, visible: SeriesSet, points: QueryPoints
) -> Array:
    """Return linear interpolation; for tables and images, each channel's median."""
    if preprocessor.schema.shape:
        return np.array([compute_median(values) for values in split_values_by_channel(visible)])[
            points.channels
        ]
    interpolator = LinearInterpolator(preprocessor, visible, torch.ones(preprocessor.n_channels))
    centered: Array = interpolator.find_neighbors(
        build_query_batch(preprocessor, points, len(visible))
    )[0].interpolated.numpy()
    return centered + preprocessor.scaler.centers[points.channels]


class ImputationErrors(NamedTuple):
    series_totals: Array  # (series, 4): masked count, both methods' errors, covered count

    @classmethod
    def from_fitted_model(
        cls, model: ImputingModel, data: SeriesSet, seed: int
    ) -> ImputationErrors:
        model._check_fitted()
        data = model._validate_input(data, "is not scored")
        return cls._from_mask(model, data, sample_value_mask(data, EVALUATION_MASK_FRACTION, seed))

    @classmethod
    def from_unfitted_model(
        cls, model: ImputingModel, data: SeriesSet, seed: int
    ) -> ImputationErrors:
        """Fit `model` on the values that are not masked, and score it on the others."""
        model.fit(
            drop_observations(
                data, is_masked := sample_value_mask(data, EVALUATION_MASK_FRACTION, seed)
            )
        )
        # The fit may drop channels, so the mask goes through the same matching as the values.
        marked = model.schema_.conform_series(
            replace(data, values=np.where(is_masked, np.nan, data.values))
        )
        return cls._from_mask(
            model, model._validate_input(data, "is not scored"), np.isnan(marked.values)
        )

    @classmethod
    def _from_mask(
        cls, model: ImputingModel, data: SeriesSet, is_masked: Array
    ) -> ImputationErrors:
        """Errors are in units of their channel's fitted scale."""
        preprocessor = model.preprocessor_
        is_masked &= preprocessor.is_modelled[data.value_channels]
        if not is_masked.any():
            raise InputError(
                "X has too few values in non-constant channels: a 10% mask selects none."
            )
        visible, masked = (
            drop_observations(data, is_masked),
            Observations.from_series_set(data).select_observations(is_masked),
        )
        points = QueryPoints(*masked[:3])
        estimates, lower, upper = model._predict_distribution(visible).compute_quantiles(
            points, ndtri([0.5, 0.05, 0.95])
        )
        interpolated = _impute_with_baseline(preprocessor, visible, points)
        errors = (
            np.abs([estimates, interpolated] - masked.values)
            / preprocessor.scaler.scales[points.channels]
        )
        columns = None, *errors, (lower <= masked.values) & (masked.values <= upper)
        return cls(
            np.transpose([np.bincount(points.series, column, len(data)) for column in columns])
        )

    def compute_scores(self, indices: Array | slice = np.s_[:]) -> dict[str, float]:
        count, *totals = self.series_totals[indices].sum(0).tolist()
        names = "mae", "interpolation_mae", "coverage"
        return {
            name: total / count if count else np.nan
            for name, total in zip(names, totals, strict=True)
        }
