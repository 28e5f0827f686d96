"""The file format: a zip of versioned JSON and safetensors. Loading runs no code from it."""

import inspect
import json
import zipfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import safetensors

from uneven.core.exceptions import InputError, check_choice, format_items
from uneven.core.limits import check_zip_size
from uneven.core.persistence.atomic import open_atomic
from uneven.core.persistence.layouts import (
    LAYOUTS,
    OPTIONAL_ARGUMENT_KEYS,
    OPTIONAL_STATE_KEYS,
    JsonObject,
    get_layout_name,
)
from uneven.core.persistence.migrations import UNSET, migrate_from_format_1
from uneven.core.persistence.tensors import read_tensors, write_tensors
from uneven.core.types import Array, PathLike

FORMAT_VERSION = 2
MANIFEST_NAME = "manifest.json"

type Attributes = dict[str, Any]  # parameters or fitted attributes, by name


@cache
def get_constructor_parameters(cls: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(cls).parameters


class Saveable:
    """An object that consists of its constructor's arguments and its attributes that end in `_`."""

    def save(self, path: PathLike) -> None:
        """Write this fitted object to a file, atomically. `uneven.load` reads it back.

        Parameters
        ----------
        path : str or path
            The file to create or replace.
        """
        self._check_fitted()
        write_archive(path, self)

    def _check_fitted(self) -> None:
        raise NotImplementedError

    def get_params(self, deep: bool = True) -> Attributes:
        cls: type = type(self)
        return {name: getattr(self, name) for name in get_constructor_parameters(cls)}

    def _get_init_arguments(self) -> Attributes:
        return self.get_params(deep=False)

    def _get_fitted_attribute_names(self) -> list[str]:
        return [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]

    def _clear_fitted_state(self) -> None:
        for name in self._get_fitted_attribute_names():
            delattr(self, name)

    def _get_fitted_state(self) -> Attributes:
        return {name: getattr(self, name) for name in self._get_fitted_attribute_names()}

    def _set_fitted_state(self, state: Attributes) -> None:
        vars(self).update(state)


def write_archive(path: PathLike, value: object) -> None:
    tensors: dict[str, Array] = {}
    manifest = {"format": FORMAT_VERSION, "object": _encode_value(value, "", tensors)}
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal models give equal files.
        archive.writestr(zipfile.ZipInfo(MANIFEST_NAME), json.dumps(manifest))
        write_tensors(archive, tensors)


def load(path: PathLike, **user_code: object) -> Any:
    """Open a saved model, distance or index.

    Parameters
    ----------
    path : str or path
        A file written by `save`, in this version of uneven or an earlier one.
    **user_code
        Your own encoder or weight function, which is never saved, under its parameter's name.

    Returns
    -------
    object
        The fitted model, distance or index.

    Examples
    --------
    >>> model = uneven.load("own.uneven", encoder=MyEncoder())
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file; expected a file written by `save`.")
    try:
        with zipfile.ZipFile(path) as archive:
            check_zip_size(archive, is_held=False)
            manifest = json.loads(archive.read(MANIFEST_NAME))
            if (version := manifest["format"]) > FORMAT_VERSION:
                raise InputError(
                    f"it has format {version}; expected at most {FORMAT_VERSION}. Upgrade uneven."
                )
            tensors = read_tensors(archive)
        root = migrate_from_format_1(manifest["object"]) if version == 1 else manifest["object"]
        return _decode_node(root, tensors, user_code)
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from error
    except (
        *(zipfile.BadZipFile, safetensors.SafetensorError, OSError, EOFError, RuntimeError),
        *(LookupError, TypeError, ValueError, AttributeError),
    ) as error:
        raise InputError(
            f"Cannot load {path}: it is damaged, or not a file that uneven saved ({error})."
        ) from error


def _encode_value(value: object, key_path: str, tensors: dict[str, Array]) -> object:
    """Return the JSON node of `value`. Numeric arrays go to `tensors`, named by `key_path`."""

    def encode_fields(fields: Mapping[str, object]) -> JsonObject:
        return {k: _encode_value(item, f"{key_path}/{k}", tensors) for k, item in fields.items()}

    match value:
        case np.generic():
            return _encode_value(value.item(), key_path, tensors)
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray() if value.dtype.kind in "biuf":
            tensors[key_path] = np.asarray(value, order="C")
            return {"tensor": key_path}
        case np.ndarray() if value.dtype.kind == "U":
            return {"array": value.tolist(), "dtype": value.dtype.str}
        case np.ndarray():
            items = (value.astype(str) if value.dtype.kind in "MS" else value).tolist()
            return {"array": _encode_value(items, key_path, tensors), "dtype": value.dtype.str}
        case list() | tuple():
            items = [_encode_value(v, f"{key_path}/{i}", tensors) for i, v in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        case Mapping() if not all(isinstance(key, str) for key in value):
            return {"pairs": _encode_value(list(map(list, value.items())), key_path, tensors)}
        case Mapping():
            return UNSET if value is UNSET else {"dict": encode_fields(value)}
    if name := get_layout_name(value):
        arguments, state = map(encode_fields, _get_declared_fields(value, name))
        return {"class": name, "arguments": arguments, "state": state}
    if isinstance(value, Saveable):
        raise InputError(f"{type(value).__name__} is user code, which is never saved. Pickle it.")
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # The seed that was drawn from it is in the state.
    if callable(value):
        return {"user_code": key_path.rpartition("/")[2]}
    raise InputError(
        f"Cannot save {value!r} as {key_path[1:]}; expected text, numbers or booleans."
    )


def _get_declared_fields(instance: object, name: str) -> tuple[Attributes, Attributes]:
    """Return the arguments and the state of `instance`, by their keys in the layout `name`."""
    parameters, attributes = (
        LAYOUTS[name].get_parameter_names(),
        LAYOUTS[name].get_attribute_names(),
    )
    arguments, state = (
        (instance._get_init_arguments(), instance._get_fitted_state())
        if isinstance(instance, Saveable)
        else (vars(instance), {})
    )
    if undeclared := state.keys() - attributes.values():
        raise InputError(
            f"Cannot save the attributes {format_items(undeclared)} of {type(instance).__name__}, "
            "which the file format does not declare. Delete them first."
        )
    return (
        {key: arguments[parameter] for key, parameter in parameters.items()},
        state and {key: state.get(attribute, UNSET) for key, attribute in attributes.items()},
    )


def _decode_node(node: object, tensors: dict[str, Array], user_code: dict[str, object]) -> object:
    def decode_fields(fields: JsonObject, names: dict[str, str]) -> Attributes:
        if missing := names.keys() - fields.keys():
            raise InputError(f"the fields {format_items(missing)} are missing. Save it again.")
        if unknown := fields.keys() - names.keys():
            raise InputError(f"the fields {format_items(unknown)} are unknown. Save it again.")
        return {
            names[key]: _decode_node(item, tensors, user_code)
            for key, item in fields.items()
            if item != UNSET
        }

    match node:
        case list():
            return [_decode_node(item, tensors, user_code) for item in node]
        case {"tensor": name}:
            if name not in tensors:
                raise InputError(f"the tensor {name} is missing. Save the model again.")
            return tensors[name]
        case {"array": items, "dtype": dtype}:
            return np.array(items, dtype=dtype)
        case {"tuple": items}:
            return tuple(_decode_node(item, tensors, user_code) for item in items)
        case {"dict": items}:
            return {key: _decode_node(item, tensors, user_code) for key, item in items.items()}
        case {"pairs": pairs}:
            return {
                _decode_node(key, tensors, user_code): _decode_node(item, tensors, user_code)
                for key, item in pairs
            }
        case {"user_code": name}:
            if name not in user_code:
                raise InputError(f"it uses your own {name}. Call load(path, {name}=...).")
            return user_code[name]
        case {"class": name, "arguments": arguments, "state": state}:
            check_choice("class", name, LAYOUTS)
            layout = LAYOUTS[name]
            cls = resolve_name(layout.path)
            arguments = (
                dict.fromkeys(OPTIONAL_ARGUMENT_KEYS & {*layout.arguments.split()}) | arguments
            )
            instance = cls(**decode_fields(arguments, layout.get_parameter_names()))
            if state:
                state = (
                    dict.fromkeys(OPTIONAL_STATE_KEYS & set(layout.state.split()), UNSET) | state
                )
                instance._set_fitted_state(decode_fields(state, layout.get_attribute_names()))
            return instance
        case dict():
            raise ValueError(f"unknown node with the keys {format_items(node)}")
    return node
