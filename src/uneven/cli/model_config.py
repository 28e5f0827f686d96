"""Building a model or distance from command-line options."""

import ast
from dataclasses import replace
from typing import NamedTuple

import uneven
from uneven.core import registry
from uneven.core.exceptions import InputError, format_items
from uneven.core.notices import emit_warning
lazy from uneven.data.domain import get_domain_kind
lazy from uneven.data.series import SeriesSet
lazy from uneven.distances.base import Distance
lazy from uneven.evaluation.out_of_fold import mark_labels_as_classes
lazy from uneven.evaluation.task_resolution import find_unlabelled_task
lazy from uneven.models.base import SeriesModel
lazy from uneven.models.baselines import create_model
lazy from uneven.models.capabilities import CreatesTask
lazy from uneven.tasks.inference import choose_default_task


class ModelConfig(NamedTuple):
    distance: str | None
    settings: list[str] | None
    seed: int
    task: str | None = None
    within: str | None = None

    def build_distance(self) -> Distance:
        name = self.distance or "expected-alignment"
        distance: Distance = registry.resolve_class("distance", name, registry.DISTANCES)()
        return self._set_random_state(distance).set_params(**_parse_settings(self.settings))

    def build_model(self, name: str) -> SeriesModel:
        return self.build_models([name])[name]

    def build_models(self, names: list[str]) -> dict[str, SeriesModel]:
        """Build the named models, and apply each setting to those that have that parameter."""
        expanded = (registry.BASELINES if name == "baselines" else [name] for name in names)
        models = {name: self._build_base_model(name) for group in expanded for name in group}
        settings = _parse_settings(self.settings)
        if self.within is not None:
            if not any("within" in model.get_params() for model in models.values()):
                raise InputError(
                    f"--within applies to 'dynamic-classifier', not to {format_items(models)}."
                )
            settings["within"] = self.within
        known = {key: None for model in models.values() for key in model.get_params(deep=False)}
        if unknown := set(map(_get_top_level_parameter, settings)) - known.keys():
            raise InputError(
                f"--set names {format_items(unknown)}, which {format_items(models)} lacks; "
                f"expected one of {format_items(known, 30)}."
            )
        for model in models.values():
            parameters = model.get_params(deep=False)
            model.set_params(
                **{
                    key: item
                    for key, item in settings.items()
                    if _get_top_level_parameter(key) in parameters
                }
            )
        return models

    def apply_task(self, data: SeriesSet) -> SeriesSet:
        """Return `data` with its labels as --task takes them."""
        if self.task in registry.UNLABELLED_TASKS:
            return replace(data, labels=None)
        is_classes = self.task in ("classification", "multilabel")
        return mark_labels_as_classes(data) if is_classes else data

    def check_model(self, model: SeriesModel, data: SeriesSet) -> None:
        """Require that `model`, with the labels of `data`, has the task that --task names."""
        if self.task is None:
            return
        actual = find_unlabelled_task(model, has_labels=data.labels is not None)
        if actual is None:
            if data.labels is None or not isinstance(model, CreatesTask):
                raise InputError(
                    f"--task is {self.task!r}, but {type(model).__name__} cannot "
                    f"{'forecast' if self.task == 'forecasting' else 'impute'}."
                )
            actual = model._create_task(data, data.labels).name
        if actual != self.task:
            raise InputError(
                f"--task is {self.task!r}, but with these labels {type(model).__name__} has the "
                f"task {actual!r}. Change --task, --model or --label."
            )

    def choose_default_model(self, data: SeriesSet) -> str:
        """Return the task's most accurate model, unless the options are `MetricLearner`'s."""
        if self.task == "forecasting":
            return registry.TASK_MODELS[self.task]
        if data.labels is None:
            return get_default_imputer_name(data)
        if self.within is not None:
            return "dynamic-classifier"
        if (task := self.task or choose_default_task(data, "task")) != "classification":
            return registry.TASK_MODELS[task]
        if data.domain != "time":
            return get_default_imputer_name(data)
        others = (
            set(map(_get_top_level_parameter, _parse_settings(self.settings)))
            - uneven.Classifier().get_params().keys()
        )
        if not (self.distance or others):
            return "classifier"
        emit_warning("The classifier model lacks these options, so they go to the metric model.")
        return "metric"

    def _build_base_model(self, name: str) -> SeriesModel:
        model = self._set_random_state(create_model(name))
        if self.distance is None:
            return model
        if name not in registry.MODELS or "distance" not in model.get_params():
            raise InputError(f"The {name} model has no distance to choose. Leave out --distance.")
        model.set_params(distance=self._replace(settings=None).build_distance())
        return model

    def check_no_fit_options(self, has_other_options: bool = False) -> None:
        if self.distance or self.settings or self.task or self.within or has_other_options:
            raise InputError(
                "--fitted is used as it is. Leave out --model, --task, --within, --distance, "
                "--set, --paper and --plots."
            )

    def _set_random_state[T: Distance | SeriesModel](self, estimator: T) -> T:
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=self.seed)
        return estimator


def get_default_imputer_name(data: SeriesSet) -> str:
    return {"time": "imputer", "table": "miwae", "images": "pvae"}[get_domain_kind(data.domain)]


def _get_top_level_parameter(setting: str) -> str:
    return setting.partition("__")[0]


def _parse_settings(settings: list[str] | None) -> dict[str, object]:
    parsed = {}
    for setting in settings or ():
        name, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set is {setting!r}; expected NAME=VALUE.")
        try:
            value = ast.literal_eval(text.title() if text in ("true", "false", "none") else text)
        except ValueError, SyntaxError:
            value = text
        parsed[name.strip().replace("-", "_")] = value
    return parsed
