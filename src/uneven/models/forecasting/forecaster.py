"""`Forecaster`: a state-space model of each channel, corrected by a network where it helps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import ndtri
from sklearn.utils import Tags

from uneven.core.exceptions import InputError, check_integer, format_items
from uneven.core.forks import check_polars_usable
from uneven.core.notices import deduplicate_warnings, emit_warning
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Labels, Seed
from uneven.data.arrays import convert_to_series_set
from uneven.data.buffers import compute_durations
from uneven.data.domain import describe_domain
from uneven.data.outcome_times import compute_observed_bounds, remove_later_steps
from uneven.data.ragged import get_segment_ids
from uneven.data.schema import Schema
from uneven.data.series import SeriesLike, SeriesSet
from uneven.data.time_units import get_conversion_factor
from uneven.io.query_table import QuerySource, resolve_query_points
from uneven.models.base import SeriesModel
from uneven.models.forecasting.calibration import ForecastCalibration
from uneven.models.forecasting.correction import ForecastCorrection, ForecastInput
from uneven.models.forecasting.distribution import (
    ForecastDistribution,
    convert_to_gap_estimates,
    predict_moments,
)
from uneven.models.forecasting.pairs import sample_pairs
from uneven.models.forecasting.result import (
    Forecast,
    Horizons,
    build_future_points,
    choose_default_step,
)
from uneven.models.forecasting.scaling import fit_forecast_scaler
from uneven.models.forecasting.state_space import StateSpaceModel
from uneven.models.forecasting.trends import release_trending_channels
from uneven.models.imputation.copula import GaussianCopula
from uneven.models.imputation.result import estimate_points, select_channels
from uneven.models.training_record import TrainingDigest
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.preprocessing.value_limits import Bounds, ValueLimits
from uneven.tasks.splits import encode_groups, sample_validation_mask

MAX_FORECASTER_CHANNELS = 600
MIN_NETWORK_STEPS = 1_500
MIN_VALIDATION_GROUPS, VALIDATION_FRACTION, LARGE_VALIDATION_FRACTION = 30, 0.2, 0.1
CALIBRATION_ORIGIN_COUNT = 10_000
FITTED_PARAMETER_COUNT = 8  # of a channel. Errors on the training values understate new ones.


class Forecaster(SeriesModel):
    """Forecast every channel at any future time, with calibrated intervals and joint samples.

    It serves many short series or a single long one, with cycles or without. A Kalman filter
    forecasts each channel from its own past. A network corrects that from all channels and the
    static features, if held-out forecasts improve. Labels are ignored.

    Parameters
    ----------
    max_epochs : int, default=12
        The maximum number of epochs of the network. 0 leaves it out.
    bounds : mapping of str to (low, high), or None, default=None
        Limits on the forecasts of each named channel, as for `Imputer`.
    n_jobs : int, default=-1
        The number of threads of the Kalman filters; -1 is all cores.
    random_state : int, RandomState, Generator or None, default=0
        The seed of the validation split, the initial weights and all sampling.

    Attributes
    ----------
    default_step_ : float
        The default of `every`, in the fitted time unit.

    Examples
    --------
    >>> data = uneven.read(uneven.synthetic_ward(30), time_unit="h")
    >>> frame = uneven.Forecaster().fit(data).forecast(data, ahead="6h", every="1h").to_frame()
    """

    _has_fixed_duration = False

    def __init__(
        self,
        *,
        max_epochs: int = 12,
        bounds: Bounds | None = None,
        n_jobs: int | None = -1,
        random_state: Seed = 0,
    ) -> None:
        self.max_epochs = max_epochs
        self.bounds = bounds
        self.n_jobs = n_jobs
        self.random_state = random_state

    @deduplicate_warnings()
    def fit(self, X: SeriesLike, y: Labels | None = None) -> Self:
        """Learn to forecast the later values of each series from its earlier ones.

        Parameters
        ----------
        X : SeriesSet or array-like
            The training series.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        self._clear_fitted_state()
        check_integer("max_epochs", self.max_epochs, least=0)
        check_polars_usable()
        raw = convert_to_series_set(X)
        if raw.domain != "time":
            raise InputError(f"Forecaster needs time series, not {describe_domain(raw.domain)}.")
        if not len(raw.values):
            raise InputError("X has no observations; expected at least one.")
        self.training_record_, self.seed_ = TrainingDigest.fit(raw), resolve_seed(self.random_state)
        preprocessor = Preprocessor.fit(raw, MAX_FORECASTER_CHANNELS, covers_all_times=True)
        limits = ValueLimits.fit(preprocessor.schema.conform_series(raw), self.bounds)
        self.preprocessor_ = replace(preprocessor, limits=limits)
        data = self._validate_input(raw, "is left out of training")
        if data.lengths.max() < 2:
            raise InputError(
                "Every series has one time step; expected at least one series with two, to learn "
                "how the values change."
            )
        self.default_step_ = choose_default_step(data)
        self.scaler_ = fit_forecast_scaler(data)
        self.preprocessor_, self.fitted_ranges_ = release_trending_channels(
            self.preprocessor_, data, self.scaler_.widths > 0
        )
        scaled = self.scaler_.transform(data[data.counts > 0])
        self.state_space_ = StateSpaceModel.fit(scaled, self.seed_, self.n_jobs)
        inputs = ForecastInput(scaled, self.preprocessor_, self.state_space_, self.n_jobs)
        self.correction_, is_validation = None, _select_validation_steps(scaled, self.seed_)
        if self.max_epochs and len(scaled.times) >= MIN_NETWORK_STEPS:
            self.correction_ = ForecastCorrection.fit(
                inputs, is_validation, self.max_epochs, self.seed_
            )
        self._fit_calibration(inputs, is_validation | (self.correction_ is None))
        return self

    @deduplicate_warnings()
    def forecast(
        self,
        X: SeriesLike,
        ahead: Horizons | None = None,
        every: float | str | None = None,
        at: QuerySource | None = None,
        channels: str | Sequence[str] | None = None,
        level: float = 0.9,
    ) -> Forecast:
        """Forecast each series, with prediction intervals.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series, as far as they are known.
        ahead : float, str or a sequence of them, default=None
            How far to forecast from each series' last observation, such as "6h"; by default one
            step. A sequence lists the horizons.
        every : float or str, default=None
            The step of the times up to `ahead`; by default `default_step_`.
        at : array-like, data frame or path, default=None
            Instead of `ahead`: times or dates for all series, or a table of id, time and
            optionally channel. Each point uses only the observations up to its own time.
        channels : str or sequence of str, default=None
            The channels to forecast. None selects all of them.
        level : float, default=0.9
            The coverage probability of the intervals, between 0 and 1.

        Returns
        -------
        Forecast
            The estimate and interval at each point.
        """
        self._check_fitted()
        check_polars_usable()
        if at is not None and (ahead is not None or every is not None):
            raise InputError("Pass `at=`, or `ahead=` and `every=`; not both.")
        raw = convert_to_series_set(X)
        distribution = self._predict_distribution(raw, "is forecast from the training series")
        indices = select_channels(distribution.data, raw, channels)
        if (is_event := self.schema_.is_event[indices]).all() or (
            channels is not None and is_event.any()
        ):
            raise InputError(
                f"The channels {format_items(self.schema_.events)} are events, which are inputs "
                "only. Name others in `channels=`, or read them without `events=`."
            )
        indices = indices[~is_event]
        self._warn_short_histories(distribution.data, indices)
        if at is not None:
            points = resolve_query_points(at, raw, distribution.data.channels, indices)
        else:
            factor = get_conversion_factor(self.schema_.time_unit, raw.time_unit)
            step, start = self._get_default_step(raw), factor * self.preprocessor_.window.start
            points = build_future_points(raw, ahead, every, step, start, indices)
        return estimate_points(Forecast, distribution, raw, points, indices, level)

    @property
    def schema_(self) -> Schema:
        return self.preprocessor_.schema

    @property
    def periods_(self) -> dict[str, Array]:
        """The periods of each channel's cycles, strongest first, in the fitted time unit."""
        return {
            name: 1 / frequencies[frequencies > 0]
            for name, frequencies in zip(
                self.schema_.channels, self.state_space_.frequencies, strict=True
            )
        }

    def _warn_short_histories(self, data: SeriesSet, channels: Array) -> None:
        """Each series' own past gives the phase and the shape of its cycles."""
        frequencies = np.concatenate([self.state_space_.frequencies[index] for index in channels])
        period = 1 / frequencies[frequencies > 0].min(initial=np.inf)
        first_times, last_times = compute_observed_bounds(data)
        if short_count := np.sum(last_times - first_times < period / 2):
            emit_warning(
                f"{short_count:,} series cover less than half of the longest fitted cycle, "
                f"{period:.4g}{self.schema_.time_unit or ''}, so their forecasts cannot follow it. "
                "Include more of their past."
            )

    def _get_default_step(self, raw: SeriesSet) -> float:
        self._check_fitted()
        return self.default_step_ * get_conversion_factor(self.schema_.time_unit, raw.time_unit)

    def _validate_input(self, X: SeriesLike, if_empty: str) -> SeriesSet:
        data = self.preprocessor_.validate_input(X, if_empty, checks_window=False)
        return remove_later_steps(data, np.full(len(data), np.inf))

    def _predict_distribution(self, raw: SeriesSet, if_empty: str) -> ForecastDistribution:
        return ForecastDistribution(
            self.preprocessor_,
            self.scaler_,
            self.state_space_,
            self.correction_,
            self.calibration_,
            self.copula_,
            self._validate_input(self._check_shifts(raw, checks_duration=False), if_empty),
            self.seed_,
            self.n_jobs,
        )

    def _fit_calibration(self, inputs: ForecastInput, is_selected: Array) -> None:
        """Fit `calibration_` and `copula_` to the errors of forecasts at the selected steps."""
        data, is_modelled = inputs.data, self.preprocessor_.is_modelled
        rng = np.random.default_rng([self.seed_, 1])
        pairs, indices = sample_pairs(data, is_selected, CALIBRATION_ORIGIN_COUNT, rng)
        rows = is_modelled[pairs.channels]
        pairs, targets = pairs.select_pairs(rows), data.values[indices[rows]]
        forecast = predict_moments(inputs, self.correction_, pairs)
        errors = (targets - forecast.means) / np.sqrt(forecast.variances)
        total_duration = float(compute_durations(data).sum())
        calibration = ForecastCalibration.fit(
            errors, pairs.compute_horizons(data), pairs.channels, is_modelled, total_duration
        )
        counts = np.bincount(data.value_channels, minlength=len(is_modelled)).clip(min=1)
        self.calibration_ = calibration.widen_channels(np.sqrt(1 + FITTED_PARAMETER_COUNT / counts))
        estimates = convert_to_gap_estimates(pairs._replace(series=pairs.origins), forecast)
        self.copula_ = GaussianCopula.fit(
            estimates,
            ndtri(estimates.compute_percentile_ranks(errors)),
            np.full(len(is_modelled), self.default_step_),
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "copula_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _select_validation_steps(data: SeriesSet, seed: int) -> Array:
    """Hold out whole groups if there are many, and otherwise the end of each series."""
    groups, series = encode_groups(data), get_segment_ids(data.step_offsets)
    if groups.max() + 1 >= MIN_VALIDATION_GROUPS:
        fraction = VALIDATION_FRACTION if groups.max() < 1_000 else LARGE_VALIDATION_FRACTION
        is_validation: Array = sample_validation_mask(0 * groups, groups, fraction, seed)[series]
        return is_validation
    remaining = data.step_offsets[series + 1] - np.arange(len(series))
    return np.asarray(remaining <= VALIDATION_FRACTION * data.lengths[series])
