"""The ten methods that the I-SEA paper compares, each a configuration of one of our models."""

from uneven.core import registry
from uneven.core.exceptions import check_choice
from uneven.models.base import SeriesModel


def baseline(name: str) -> SeriesModel:
    """Return one of the I-SEA paper's methods, as a new, unfitted model.

    Parameters
    ----------
    name : str
        One of `uneven.BASELINES`.

    Returns
    -------
    MetricLearner or NeighborsClassifier

    Examples
    --------
    >>> model = uneven.baseline("decade").fit(data, data.labels)
    """
    check_choice("name", name, registry.BASELINES)
    model, distance, parameters = registry.BASELINES[name]
    distance = registry.resolve_class("distance", distance, registry.DISTANCES)(**parameters)
    estimator = create_model(model)
    estimator.set_params(distance=distance)
    if model == "metric":
        estimator.set_params(
            encoder="paper", loss="margin", batch_size=32, fixed_paths=name == "mdtw-nn"
        )
    return estimator


def create_model(name: str) -> SeriesModel:
    """Return a new model or baseline with its defaults. A distance's name means k-NN under it."""
    check_choice("model", name, {**registry.MODELS, **registry.BASELINES, **registry.DISTANCES})
    if name in registry.BASELINES:
        return baseline(name)
    model_name, parameters = (
        ("neighbors", {"distance": name}) if name in registry.DISTANCES else (name, {})
    )
    model: SeriesModel = registry.resolve_class("model", model_name, registry.MODELS)(**parameters)
    return model
