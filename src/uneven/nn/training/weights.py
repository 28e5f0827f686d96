"""Conversion between tensors and the NumPy arrays stored in model files."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from uneven.core.exceptions import InputError
from uneven.core.types import Array


def convert_to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def convert_to_tensors(arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def load_weights(module: nn.Module, arrays: Mapping[str, Array], module_name: str) -> None:
    """Load by name; or, if layers were renamed since the file was written, in order."""
    names = module.state_dict().keys()
    if names != arrays.keys() and len(names) == len(arrays):
        arrays = dict(zip(names, arrays.values(), strict=True))
    try:
        module.load_state_dict(convert_to_tensors(arrays))
    except RuntimeError as error:
        raise InputError(
            f"The {module_name} does not match the saved weights: {' '.join(str(error).split())}"
        ) from error
