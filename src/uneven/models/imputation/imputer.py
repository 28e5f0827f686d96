"""`Imputer`: a network that corrects linear interpolation where it validates better."""

from dataclasses import field, replace
from typing import Self

import numpy as np
import torch
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from uneven.core.exceptions import check_positive
from uneven.core.notices import emit_warning
from uneven.core.types import Array
from uneven.data.labels import UNLABELLED
from uneven.data.observations import Observations, drop_observations
from uneven.data.query_points import QueryPoints
from uneven.data.ragged import compute_offsets, get_segment_ids
from uneven.data.series import SeriesLike, SeriesSet
from uneven.models.imputation.base import ImputingModel
from uneven.models.imputation.candidates import (
    CandidateEstimates,
    build_imputer_batch,
    estimate_encoding_costs,
)
from uneven.models.imputation.copula import GaussianCopula
from uneven.models.imputation.residual_distribution import ResidualPredictiveDistribution
from uneven.models.imputation.residuals import ResidualModel
from uneven.models.neural import generate_constructor
from uneven.nn.networks.imputation import ImputationNetwork
from uneven.nn.objectives.base import TrainingData
from uneven.nn.objectives.imputation import ImputationObjective, sample_missingness_mask
from uneven.nn.training.trainer import use_torch_seed
from uneven.preprocessing.preprocessor import Preprocessor
from uneven.preprocessing.value_limits import Bounds
from uneven.tasks.splits import MIN_VALIDATION_SIZE, encode_groups, sample_validation_mask

MAX_IMPUTER_CHANNELS = 600  # The cross-channel weights grow quadratically.
# Series are split into segments for training. Lengths are in steps.
MIN_SEGMENT_LENGTH, MAX_SEGMENT_LENGTH, TARGET_SEGMENT_COUNT = 16, 256, 32
MIN_SEGMENT_COUNT = 3 * MIN_VALIDATION_SIZE
RESIDUAL_MASK_FRACTION, TARGET_RESIDUAL_COUNT, MAX_MASKING_ROUNDS = 0.3, 20_000, 24


@generate_constructor
class Imputer(TransformerMixin, ImputingModel, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """The library's most accurate imputer, with calibrated intervals and joint samples.

    For each channel and gap class (by gap length, extrapolation, or an unobserved channel), the
    validation error selects either a network or linear interpolation. Labels are ignored.

    Parameters
    ----------
    width : int, default=64
        The size of the hidden layers.
    hidden_share : float, default=0.2
        The fraction of observations masked from the network in training.
    max_epochs : int, default=24
        The maximum number of epochs.
    batch_size : int, default=32
        The maximum number of segments in a minibatch.
    learning_rate : float, default=0.005
        The learning rate.
    validation_fraction : float, default=0.1
        The fraction held out, in whole groups, for early stopping and calibration. Must be > 0.
    patience : int, default=5
        The number of epochs without improvement before early stopping.
    checkpoint : path-like or None, default=None
        A file written after each epoch, from which an interrupted fit resumes. It is deleted
        when the fit completes.
    device : str or torch.device, default="auto"
        The training device. "auto" is the CPU.
    random_state : int, RandomState, Generator or None, default=0
        The seed of the validation split, the initial weights and all sampling.
    bounds : mapping of str to (low, high), or None, default=None
        Limits on the estimates of each named channel; None leaves a side unbounded. Any other
        channel is bounded at an extreme where its training values have a point mass.

    Examples
    --------
    >>> X, _ = uneven.synthetic_waves(200)
    >>> model = uneven.Imputer(max_epochs=2).fit(X)
    >>> frame = model.impute(X, every=0.1).to_frame()
    """

    width: int = 64
    hidden_share: float = 0.2
    max_epochs: int = 24
    batch_size: int = 32
    learning_rate: float = 5e-3
    patience: int = 5
    bounds: Bounds | None = None

    network_: ImputationNetwork = field(init=False)

    @property
    def _inference_dtype(self) -> torch.dtype:
        return torch.float32

    def transform(self, X: SeriesLike) -> SeriesSet:
        """Impute every fitted channel at each time of each series.

        Parameters
        ----------
        X : SeriesSet or array-like
            The series to impute.

        Returns
        -------
        SeriesSet
            The series of `X`, with estimates for the missing values.
        """
        return self.impute(X).to_series()

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept a pipeline's output setting. `transform` still returns a `SeriesSet`.

        Parameters
        ----------
        transform : str or None, default=None
            Ignored, because a data frame cannot represent a `SeriesSet`.

        Returns
        -------
        self
        """
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _fit_preprocessor(self, data: SeriesSet) -> Preprocessor:
        # The absolute error loss is robust to outliers, so the clip limit can be high.
        return replace(Preprocessor.fit(data, MAX_IMPUTER_CHANNELS), clip_limit=50.0)

    def _build_training_data(self, data: SeriesSet, classes: Array) -> TrainingData:
        estimate_encoding_costs(data)  # Raise on insufficient memory before training.
        segment_length = MAX_SEGMENT_LENGTH
        if len(data) < MIN_SEGMENT_COUNT:
            segment_length = int(
                np.clip(len(data.times) / TARGET_SEGMENT_COUNT, MIN_SEGMENT_LENGTH, segment_length)
            )
        counts, series_indices = _split_training_segments(data, segment_length)
        groups = encode_groups(data)[series_indices]
        # With few groups, holding out a whole group would remove too much training data.
        if (group_count := groups.max() + 1) < MIN_VALIDATION_SIZE:
            groups = np.arange(len(series_indices))
            if data.groups is not None:
                emit_warning(
                    f"X has {group_count} groups; validation by group requires at least "
                    f"{MIN_VALIDATION_SIZE}. The intervals may be too narrow for new groups."
                )
        fraction = max(self.validation_fraction, (MIN_VALIDATION_SIZE + 1e-6) / len(series_indices))
        is_validation = sample_validation_mask(
            0 * series_indices,
            groups,
            fraction * (len(series_indices) >= MIN_SEGMENT_COUNT),
            self.seed_,
        )
        if not is_validation.any():
            emit_warning(
                f"X yields {len(series_indices)} training segments; a validation split requires "
                f"at least {MIN_SEGMENT_COUNT}, and some left for training. "
                "Using linear interpolation."
            )
        batch = build_imputer_batch(self.preprocessor_, data)
        return TrainingData(
            replace(batch, counts=torch.from_numpy(counts), static=batch.static[series_indices]),
            np.full(len(series_indices), UNLABELLED),
            is_validation,
            self._limit_batch_size(counts),
            self.learning_rate,
            self.hidden_share,
            is_shardable=True,
        )

    def _build_network(self) -> ImputationNetwork:
        return ImputationNetwork(
            self.preprocessor_.n_channels,
            self.preprocessor_.static_encoder.feature_count,
            self.width,
        )

    def _build_objective(
        self, network: ImputationNetwork, training_data: TrainingData
    ) -> ImputationObjective:
        network.fit_channel_statistics(training_data.data)
        return ImputationObjective(
            network, training_data, torch.tensor(self.preprocessor_.is_modelled)
        )

    def _get_max_epochs(self, training_data: TrainingData) -> int:
        return self.max_epochs if training_data.is_validation.any() else 0

    def _finalize_fit(self, data: SeriesSet, training_data: TrainingData) -> None:
        has_validation = training_data.is_validation.any()
        is_target = (training_data.is_validation | ~has_validation).repeat(
            training_data.data.counts.numpy()
        )
        has_targets = np.add.reduceat(is_target, compute_offsets(data.counts)[:-1]) > 0
        data, is_target = data[has_targets], is_target[has_targets.repeat(data.counts)]
        is_target &= self.preprocessor_.is_modelled[data.value_channels]
        estimates, targets = self._estimate_masked_values(data, is_target)
        if not has_validation:
            estimates = estimates._replace(network_estimates=estimates.interpolated)
        self.residuals_ = ResidualModel.fit(estimates, targets, self.preprocessor_.is_modelled)
        is_jointly_masked = estimates.series >= len(data)
        self.copula_ = GaussianCopula.fit(
            estimates.select_points(is_jointly_masked),
            self.residuals_.compute_normal_scores(
                estimates.select_points(is_jointly_masked), targets[is_jointly_masked]
            ),
            self.network_.median_gaps.numpy() * self.preprocessor_.window.length,
        )

    def _estimate_masked_values(
        self, data: SeriesSet, is_target: Array
    ) -> tuple[CandidateEstimates, Array]:
        """Return the estimates and the true values of the observations in `is_target`.

        The first round is leave-one-out, and each later round masks many values together. Round r
        offsets its series indices by r * len(data).
        """
        observations, batch = (
            Observations.from_series_set(data),
            build_imputer_batch(self.preprocessor_, data),
        )
        n_rounds = min(
            MAX_MASKING_ROUNDS,
            1 + int(TARGET_RESIDUAL_COUNT / RESIDUAL_MASK_FRACTION / max(1, is_target.sum())),
        )
        with use_torch_seed(self.seed_):
            masks = [
                sample_missingness_mask(batch, RESIDUAL_MASK_FRACTION).numpy()
                for _ in range(n_rounds)
            ]
        rounds = [
            (data, is_target),
            *((drop_observations(data, mask), is_target & mask) for mask in masks),
        ]
        results = []
        for round_index, (masked_data, is_queried) in enumerate(rounds):
            queried = observations.select_observations(is_queried)
            estimates = CandidateEstimates.from_network(
                self.network_, self.preprocessor_, masked_data, QueryPoints(*queried[:3])
            )
            results.append(
                (
                    *estimates._replace(series=queried.series + round_index * len(data)),
                    queried.values,
                )
            )
        *columns, targets = map(np.concatenate, zip(*results, strict=True))
        return CandidateEstimates(*columns), targets

    def _predict_distribution(self, data: SeriesSet) -> ResidualPredictiveDistribution:
        return ResidualPredictiveDistribution(
            self.network_, self.preprocessor_, self.residuals_, self.copula_, data, self.seed_
        )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_positive("validation_fraction", self.validation_fraction)


def _split_training_segments(data: SeriesSet, max_length: int) -> tuple[Array, Array]:
    """Split each series evenly into segments of at most `max_length` steps.

    Return the observation count and the series index of each non-empty segment.
    """
    segment_counts = -(-data.lengths // max_length)
    offsets = compute_offsets(segment_counts)
    series_indices = get_segment_ids(offsets)
    ranks = np.arange(len(series_indices)) - offsets[series_indices]
    starts = (
        data.step_offsets[series_indices]
        + ranks * data.lengths[series_indices] // segment_counts[series_indices]
    )
    counts = np.diff(data.value_offsets[starts], append=len(data.values))
    return counts[counts > 0], series_indices[counts > 0]
