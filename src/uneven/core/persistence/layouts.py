"""The declared schema of the file format: the keys of every class that can be saved.

A key is permanent. An argument's key names a constructor parameter, and a state key an attribute
with a trailing underscore. After a rename, list the old and the new name in `renamed`.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from uneven.core.registry import DISTANCES, MODELS

type JsonObject = dict[str, Any]


OPTIONAL_ARGUMENT_KEYS = {"threshold"}  # A file that lacks one has None.


class Layout(NamedTuple):
    """A class's import path, and its space-separated argument keys and state keys."""

    path: str
    arguments: str
    state: str = ""
    renamed: Mapping[str, str] = {}  # a name that a key implies -> its current name

    def get_parameter_names(self) -> dict[str, str]:
        return {key: self.renamed.get(key, key) for key in self.arguments.split()}

    def get_attribute_names(self) -> dict[str, str]:
        return {key: self.renamed.get(f"{key}_", f"{key}_") for key in self.state.split()}


_MONITORING_STATE = "drift_reference validation versions recalibrations recalibration_records"
# A file that lacks one leaves it unset.
OPTIONAL_STATE_KEYS = {"training_weights", "mean_terms", *_MONITORING_STATE.split()}

_ALIGNMENT = "path_lengths cost debias clock"
_DISTANCE_KEYS = {
    "expected-alignment": (_ALIGNMENT, "path_lengths"),
    "isea": (f"{_ALIGNMENT} n_paths rounds weight method random_state", "path_lengths seed"),
    "dtw": ("radius", ""),
    "soft-dtw": ("gamma debias", ""),
    "gak": ("sigma debias", "sigma"),
    "msa": ("radius", "template"),
    "ldmlt": ("radius max_cycles triplets_per_series learning_rate", "factor"),
    "lock-step": ("norm", "length"),
}
_TRAINING = "max_epochs batch_size learning_rate validation_fraction patience device random_state"
_NEURAL = f"{_TRAINING} width hidden_share checkpoint"
_GENERATIVE = f"{_NEURAL} n_latents label_weight likelihood bounds"
_VARIATIONAL = f"{_GENERATIVE} n_draws n_flows prior_weight model_times"
_NEURAL_STATE = "defaults training_record seed preprocessor history network n_parameters"
_GENERATIVE_STATE = f"{_NEURAL_STATE} task interval_scale_factors is_binary"
_NEIGHBOR_STATE = "task training_class_indices training_weights index n_neighbors"
_CAUSAL_STATE = (
    "task training_record preprocessor is_detailed scaler causal_statistics linear trees "
    "stacking_model"
)
_TARGET_DISTRIBUTION_STATE = (
    "error_scale target_transforms target_means residuals smearing_residuals marginal_distribution"
)
_MODEL_KEYS = {
    "classifier": (
        "n_folds with_neighbors n_jobs random_state positive class_weight threshold",
        "task training_record preprocessor metric trained_outputs feature_extractor trees ridge "
        "networks stacking_model mean_terms",
    ),
    "regressor": (
        "n_folds statistic n_jobs random_state",
        "task training_record preprocessor trained_outputs feature_extractor fourier_features "
        f"trees ridges networks stacking_model mean_terms {_TARGET_DISTRIBUTION_STATE}",
    ),
    "survival": (
        "n_folds n_jobs random_state",
        f"{_CAUSAL_STATE} last_landmark last_follow_up marginal_hazards hazards",
    ),
    "dynamic-classifier": ("within n_folds n_jobs random_state positive threshold", _CAUSAL_STATE),
    "dynamic-regressor": (
        "n_folds n_jobs random_state statistic",
        f"{_CAUSAL_STATE} {_TARGET_DISTRIBUTION_STATE}",
    ),
    "forecaster": (
        "max_epochs bounds n_jobs random_state",
        "training_record seed preprocessor default_step scaler state_space correction "
        "calibration copula",
    ),
    "imputer": (f"{_NEURAL} bounds", f"{_NEURAL_STATE} residuals copula"),
    "metric": (
        f"{_TRAINING} distance encoder loss n_neighbors n_jobs fixed_paths",
        f"{_NEIGHBOR_STATE} history",
    ),
    "neighbors": ("distance n_neighbors n_jobs", _NEIGHBOR_STATE),
    "conv": (_NEURAL, f"{_NEURAL_STATE} task"),
    "gru-d": (_NEURAL, f"{_NEURAL_STATE} task"),
    "pvae": (_VARIATIONAL, _GENERATIVE_STATE),
    "latent-ode": (_VARIATIONAL, _GENERATIVE_STATE),
    "miwae": (_VARIATIONAL, _GENERATIVE_STATE),
    "partial-vae": (_VARIATIONAL, _GENERATIVE_STATE),
    "pbigan": (f"{_GENERATIVE} autoencoding_weight mmd_weight model_times", _GENERATIVE_STATE),
    "misgan": (
        f"{_GENERATIVE} critic_steps data_weight autoencoding_weight prior_weight",
        _GENERATIVE_STATE,
    ),
    "neural-process": (_GENERATIVE, _GENERATIVE_STATE),
}
LAYOUTS = {
    **{
        name: Layout(DISTANCES[name], f"{arguments} scale", f"schema scaler interpolator {state}")
        for name, (arguments, state) in _DISTANCE_KEYS.items()
    },
    **{
        name: Layout(MODELS[name], arguments, f"{state} fitted_ranges {_MONITORING_STATE}")
        for name, (arguments, state) in _MODEL_KEYS.items()
    },
    "index": Layout(
        "uneven.search.index:Index",
        "distance n_jobs",
        "distance representation ids groups first_batch_length",
    ),
    "learned-distance": Layout(
        "uneven.models.neighbors.learned_distance:LearnedDistance",
        "distance encoder",
        "schema scaler start_time inner input_distance static_encoder encoder "
        "convolution_scores embedding_distance",
    ),
    "scaled-distance": Layout(
        "uneven.models.neighbors.scaled_distance:ScaledDistance",
        "distance",
        "schema scaler start_time inner",
    ),
    "classification-task": Layout(
        "uneven.tasks.classification:ClassificationTask", "classes prior positive threshold"
    ),
    "multilabel-task": Layout(
        "uneven.tasks.multilabel:MultiLabelTask", "label_names classes prior threshold"
    ),
    "regression-task": Layout(
        "uneven.tasks.regression:RegressionTask", "target_names is_multi_output"
    ),
    "survival-task": Layout(
        "uneven.tasks.timed.survival:SurvivalTask",
        "causes time_unit horizon default_landmark risk_period landmark times scores_each_time",
    ),
    "dynamic-task": Layout(
        "uneven.tasks.timed.dynamic:DynamicTask", "point_task time_unit within period_edges"
    ),
    "hazards": Layout(
        "uneven.models.causal.hazards:HazardModel", "edges log_rates coefficients decay_time"
    ),
    "state-space": Layout(
        "uneven.models.forecasting.state_space:StateSpaceModel",
        "centers noise_variances weights rates frequencies",
    ),
    "forecast-correction": Layout(
        "uneven.models.forecasting.correction:ForecastCorrection",
        "causal_statistics horizon_range uses_elapsed_time channel_weights context_size "
        "network_weights",
    ),
    "forecast-calibration": Layout(
        "uneven.models.forecasting.calibration:ForecastCalibration",
        "log_horizons log_factors quantiles",
    ),
    "causal-statistics": Layout(
        "uneven.features.causal_statistics:CausalStatistics", "decay_times"
    ),
    "skew-scaler": Layout("uneven.preprocessing.skewness:SkewCorrectingScaler", "widths scaler"),
    "linear": Layout(
        "uneven.models.supervised.learners.linear:LinearLearner",
        "feature_means inverse_scales weights biases",
    ),
    "target-transform": Layout(
        "uneven.tasks.target_transform:TargetTransform",
        "anchor width is_linear center scale floor ceiling score_range",
    ),
    "residual-distribution": Layout(
        "uneven.tasks.conformal:ResidualDistribution", "slice_means bounds"
    ),
    "error-scale": Layout(
        "uneven.models.supervised.learners.error_scale:ErrorScaleLearner", "trees stacking_model"
    ),
    "fourier-features": Layout(
        "uneven.features.random_fourier:RandomFourierFeatures", "input_indices weights"
    ),
    "regression-ridge": Layout(
        "uneven.models.supervised.learners.ridge:RegressionRidgeLearner",
        "feature_means inverse_scales weights",
    ),
    "interpolator": Layout(
        "uneven.preprocessing.interpolation:FrameInterpolator", "clock window centers"
    ),
    "preprocessor": Layout(
        "uneven.preprocessing.preprocessor:Preprocessor",
        "schema scaler static_encoder time_range is_observed is_modelled is_nonnegative "
        "clip_limit is_bounded limits is_undersampled",
    ),
    "residuals": Layout(
        "uneven.models.imputation.residuals:ResidualModel", "uses_network quantiles"
    ),
    "copula": Layout(
        "uneven.models.imputation.copula:GaussianCopula",
        "drift_fractions time_constants correlation_sqrt",
    ),
    "stacking": Layout("uneven.models.supervised.stacking:StackingModel", "weights biases"),
    "convolutions": Layout(
        "uneven.features.random_convolutions:RandomConvolutions",
        "view_indices channel_indices channel_weights filter_weights dilations is_padded "
        "thresholds",
    ),
    "features": Layout(
        "uneven.features.extraction:FeatureExtractor",
        "interpolator principal_axes channel_statistics component_statistics resampled_length "
        "grid_convolutions step_convolutions",
    ),
    "networks": Layout(
        "uneven.models.supervised.learners.networks:NetworkLearner", "dimensions weights"
    ),
    "ridge": Layout(
        "uneven.models.supervised.learners.ridge:RidgeLearner",
        "feature_means inverse_scales weights",
    ),
    "summaries": Layout("uneven.features.summary_statistics:IntervalStatistics", "depths"),
    "trees": Layout(
        "uneven.models.supervised.learners.trees:BoostedTreeLearner",
        "serialized_boosters problem_count",
    ),
    "convolution-scores": Layout(
        "uneven.models.neighbors.convolution_scores:ConvolutionRidgeScores",
        "feature_extractor ridge scale",
    ),
    "training-ids": Layout("uneven.models.training_record:TrainingIds", "ids groups"),
    "training-digest": Layout(
        "uneven.models.training_record:TrainingDigest", "series_count contents ids groups"
    ),
    "bloom-filter": Layout("uneven.models.training_record:BloomFilter", "bits hash_count"),
    "fitted-ranges": Layout("uneven.preprocessing.fitted_ranges:FittedRanges", "values durations"),
    "drift-reference": Layout(
        "uneven.models.drift_reference:DriftReference",
        "edges last_step_weight static_categories bounds means rates statistics",
    ),
    "validation": Layout("uneven.models.fit_record:Validation", "scores series_count landmark"),
    "value-limits": Layout(
        "uneven.preprocessing.value_limits:ValueLimits", "lows highs is_user_specified"
    ),
    "scaler": Layout("uneven.preprocessing.scaling:ChannelScaler", "centers scales"),
    "static-encoder": Layout(
        "uneven.preprocessing.static_features:StaticFeatureEncoder", "scalings categories"
    ),
    "schema": Layout(
        "uneven.data.schema:Schema",
        "channels events time_unit has_times time_scale roles domain prevalences",
    ),
    "series": Layout(
        "uneven.data.series:SeriesSet",
        "ids channels step_offsets times value_offsets value_channels values labels groups "
        "static_features events time_unit has_times has_ids roles origins domain notes",
    ),
}


def get_layout_name(instance: object) -> str | None:
    """Return the name under which the exact class of `instance` is saved, if it has one."""
    path = f"{type(instance).__module__}:{type(instance).__qualname__}"
    return next((name for name, layout in LAYOUTS.items() if layout.path == path), None)
