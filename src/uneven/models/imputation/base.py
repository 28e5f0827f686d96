"""The base class of models that impute."""

from collections.abc import Sequence
from dataclasses import replace

from sklearn.utils import Tags

from uneven.core.forks import check_polars_usable
from uneven.core.notices import deduplicate_warnings
from uneven.core.types import Array
from uneven.data.arrays import convert_to_series_set, make_default_channel_names
from uneven.data.domain import is_image
from uneven.data.series import SeriesLike, SeriesSet, add_notes
from uneven.io.query_table import QuerySource
from uneven.models.imputation.distribution import PredictiveDistribution
from uneven.models.imputation.result import Imputation, compute_imputation
from uneven.models.neural import NeuralModel
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.preprocessing.value_limits import Bounds, ValueLimits


class ImputingModel(NeuralModel):
    bounds: Bounds | None

    def _build_preprocessor(self, data: SeriesSet) -> Preprocessor:
        preprocessor = super()._build_preprocessor(data)
        if is_image(data.domain) and self.bounds is None:
            return preprocessor
        return replace(
            preprocessor,
            limits=ValueLimits.fit(preprocessor.schema.conform_series(data), self.bounds),
        )

    def _predict_distribution(self, data: SeriesSet) -> PredictiveDistribution:
        raise NotImplementedError

    @deduplicate_warnings()
    def impute(
        self,
        X: SeriesLike,
        at: QuerySource | None = None,
        every: float | str | None = None,
        channels: str | Sequence[str] | None = None,
        level: float = 0.9,
    ) -> Imputation:
        """Estimate missing values, with prediction intervals. Observed values are unchanged.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to impute.
        at : array-like, data frame, path or None, default=None
            Times shared by all series, or a table of id, time and optionally channel. Without
            `at` and `every`, each series is imputed at its own times.
        every : float, str or None, default=None
            The step of a regular grid, such as "1h". The grid spans the series and, unless it
            is very long, the fitted time range.
        channels : str, sequence of str or None, default=None
            The channels to impute. None selects all of them.
        level : float, default=0.9
            The coverage probability of the intervals, between 0 and 1.

        Returns
        -------
        Imputation
            The estimate and interval at each query point.
        """
        self._check_fitted()
        check_polars_usable()
        input_data = convert_to_series_set(X)
        data = self._validate_input(
            self._check_value_shifts(input_data), "is imputed from the prior"
        )
        return compute_imputation(
            self._predict_distribution(data), input_data, at, every, channels, level
        )

    def _check_value_shifts(self, data: SeriesSet) -> SeriesSet:
        """Check for distribution shift, except in duration. Unnamed channels never raise."""
        if data.channels == make_default_channel_names(len(data.channels)):
            data = add_notes(data, allow_shift=True)
        return self._check_shifts(data, checks_duration=False)

    def _get_training_mask(self, data: SeriesSet, classes: Array) -> Array:
        return data.counts > 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
