"""Compare, search, embed, classify, impute and generate irregular, incomplete time series."""

from uneven.core import forks as _forks
from uneven.core import registry as _registry
lazy from uneven import nn as nn
lazy from uneven.core.exceptions import InputError
lazy from uneven.core.notices import Notice
lazy from uneven.core.persistence.archive import load
lazy from uneven.data.series import SeriesSet
lazy from uneven.data.synthetic.ward import synthetic_ward
lazy from uneven.data.synthetic.waves import synthetic_waves
lazy from uneven.distances.expected_alignment.distance import ExpectedAlignment
lazy from uneven.distances.isea.distance import ISEA
lazy from uneven.distances.lock_step import LockStep
lazy from uneven.distances.pairwise import nearest, pairwise
lazy from uneven.distances.warping.dtw import DTW
lazy from uneven.distances.warping.gak import GAK
lazy from uneven.distances.warping.ldmlt import LDMLT
lazy from uneven.distances.warping.msa import MSA
lazy from uneven.distances.warping.soft_dtw import SoftDTW
lazy from uneven.evaluation.cross_validation import cross_validate
lazy from uneven.evaluation.drift import compute_drift
lazy from uneven.evaluation.explanation.attributions import compute_attributions
lazy from uneven.evaluation.explanation.importance import compute_importance
lazy from uneven.evaluation.fitted_scores import evaluate
lazy from uneven.evaluation.folds import folds
lazy from uneven.evaluation.geometry import mds, triangle_violations
lazy from uneven.io.batches import read_batches
lazy from uneven.io.exports.table import Table
lazy from uneven.io.read import read
lazy from uneven.models.baselines import baseline
lazy from uneven.models.causal.dynamic_classifier import DynamicClassifier
lazy from uneven.models.causal.dynamic_regressor import DynamicRegressor
lazy from uneven.models.causal.survival import SurvivalModel
lazy from uneven.models.forecasting.forecaster import Forecaster
lazy from uneven.models.forecasting.result import Forecast
lazy from uneven.models.generative.misgan import MisGAN
lazy from uneven.models.generative.neural_process import NeuralProcess
lazy from uneven.models.generative.pbigan import PBiGAN
lazy from uneven.models.generative.pvae import MIWAE, PVAE, LatentODE, PartialVAE
lazy from uneven.models.imputation.imputer import Imputer
lazy from uneven.models.imputation.result import Imputation
lazy from uneven.models.neighbors.classifier import NeighborsClassifier
lazy from uneven.models.neighbors.metric_learner import MetricLearner
lazy from uneven.models.supervised.classifier import Classifier
lazy from uneven.models.supervised.neural_classifiers import GRUD, ContinuousConvClassifier
lazy from uneven.models.supervised.regressor import Regressor
lazy from uneven.preprocessing.masking import hide
lazy from uneven.reporting.comparison import compare
lazy from uneven.reporting.html.page import report
lazy from uneven.reporting.plots.alignment import plot_alignment
lazy from uneven.reporting.plots.attributions import plot_attributions
lazy from uneven.reporting.plots.explanation import plot_explanation
lazy from uneven.reporting.plots.forecast import plot_forecast
lazy from uneven.reporting.plots.imputation import plot_imputation
lazy from uneven.reporting.plots.over_time import plot_over_time
lazy from uneven.reporting.plots.predictions import plot_predictions
lazy from uneven.reporting.summary import inspect
lazy from uneven.search.index import Index

__version__ = "0.1.0"
__all__ = [
    "BASELINES",
    "DTW",
    "GAK",
    "GRUD",
    "ISEA",
    "LDMLT",
    "MIWAE",
    "MSA",
    "PVAE",
    "Classifier",
    "ContinuousConvClassifier",
    "DynamicClassifier",
    "DynamicRegressor",
    "ExpectedAlignment",
    "Forecast",
    "Forecaster",
    "Imputation",
    "Imputer",
    "Index",
    "InputError",
    "LatentODE",
    "LockStep",
    "MetricLearner",
    "MisGAN",
    "NeighborsClassifier",
    "NeuralProcess",
    "Notice",
    "PBiGAN",
    "PartialVAE",
    "Regressor",
    "SeriesSet",
    "SoftDTW",
    "SurvivalModel",
    "Table",
    "baseline",
    "compare",
    "compute_attributions",
    "compute_drift",
    "compute_importance",
    "cross_validate",
    "evaluate",
    "folds",
    "hide",
    "inspect",
    "load",
    "mds",
    "nearest",
    "pairwise",
    "plot_alignment",
    "plot_attributions",
    "plot_explanation",
    "plot_forecast",
    "plot_imputation",
    "plot_over_time",
    "plot_predictions",
    "read",
    "read_batches",
    "report",
    "synthetic_ward",
    "synthetic_waves",
    "triangle_violations",
]

BASELINES = tuple(_registry.BASELINES)

_forks.register_fork_handler()


def __dir__() -> list[str]:
    return [*__all__, "nn"]
