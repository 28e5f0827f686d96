"""The names of the distances and models, in Python, on the command line and in saved files.

Entries are import paths, so that a lookup imports only what it needs. The names never change.
"""

from pkgutil import resolve_name
from typing import Any

from uneven.core.exceptions import check_choice

DISTANCES = {
    "expected-alignment": "uneven.distances.expected_alignment.distance:ExpectedAlignment",
    "isea": "uneven.distances.isea.distance:ISEA",
    "dtw": "uneven.distances.warping.dtw:DTW",
    "soft-dtw": "uneven.distances.warping.soft_dtw:SoftDTW",
    "gak": "uneven.distances.warping.gak:GAK",
    "msa": "uneven.distances.warping.msa:MSA",
    "ldmlt": "uneven.distances.warping.ldmlt:LDMLT",
    "lock-step": "uneven.distances.lock_step:LockStep",
}
MODELS = {
    "classifier": "uneven.models.supervised.classifier:Classifier",
    "regressor": "uneven.models.supervised.regressor:Regressor",
    "survival": "uneven.models.causal.survival:SurvivalModel",
    "dynamic-classifier": "uneven.models.causal.dynamic_classifier:DynamicClassifier",
    "dynamic-regressor": "uneven.models.causal.dynamic_regressor:DynamicRegressor",
    "forecaster": "uneven.models.forecasting.forecaster:Forecaster",
    "imputer": "uneven.models.imputation.imputer:Imputer",
    "metric": "uneven.models.neighbors.metric_learner:MetricLearner",
    "neighbors": "uneven.models.neighbors.classifier:NeighborsClassifier",
    "conv": "uneven.models.supervised.neural_classifiers:ContinuousConvClassifier",
    "gru-d": "uneven.models.supervised.neural_classifiers:GRUD",
    "pvae": "uneven.models.generative.pvae:PVAE",
    "pbigan": "uneven.models.generative.pbigan:PBiGAN",
    "latent-ode": "uneven.models.generative.pvae:LatentODE",
    "misgan": "uneven.models.generative.misgan:MisGAN",
    "miwae": "uneven.models.generative.pvae:MIWAE",
    "partial-vae": "uneven.models.generative.pvae:PartialVAE",
    "neural-process": "uneven.models.generative.neural_process:NeuralProcess",
}
# Each task's default model. Tables and images have other imputers.
TASK_MODELS = {
    "classification": "classifier",
    "multilabel": "classifier",
    "regression": "regressor",
    "survival": "survival",
    "dynamic-classification": "dynamic-classifier",
    "dynamic-regression": "dynamic-regressor",
    "imputation": "imputer",
    "forecasting": "forecaster",
}
UNLABELLED_TASKS = ("imputation", "forecasting")
# The I-SEA paper's methods: a model, its distance, and that distance's parameters.
BASELINES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "isea-kde": ("metric", "isea", {"debias": False, "clock": "index"}),
    "isea-unif": ("metric", "isea", {"debias": False, "clock": "index", "rounds": 0}),
    "decade": ("metric", "expected-alignment", {"debias": False, "clock": "index"}),
    "soft-dtw-nn": ("metric", "soft-dtw", {"debias": False}),
    "mdtw-nn": ("metric", "dtw", {"radius": 10}),
    "ma-nn": ("metric", "lock-step", {"norm": "manhattan"}),
    "mdtw": ("neighbors", "dtw", {"radius": 10}),
    "gak": ("neighbors", "gak", {}),
    "msa": ("neighbors", "msa", {"radius": 10}),
    "ldmlt": ("neighbors", "ldmlt", {}),
}


def resolve_class(keyword: str, name: str, entries: dict[str, str]) -> Any:
    """Import the class registered as `name`. An unknown name is reported as `keyword`'s value."""
    check_choice(keyword, name, entries)
    return resolve_name(entries[name])
