"""Device selection. PyTorch is imported only for a device other than the CPU."""

lazy import torch

from uneven.core.exceptions import InputError
from uneven.core.notices import emit_warning

GPU_TYPES = ("cuda",)  # device types with float64, which the GPU distances require
MAX_GPU_FRAMES = 4096  # A GPU stores each pair's full cost matrix; longer series use the CPU.


def resolve_device(name: str | torch.device) -> str | torch.device:
    """Return the device for `name`. "auto" is the CPU, the only one tested on real hardware."""
    if name in ("auto", "cpu"):
        return "cpu"
    if str(name).startswith("mps"):
        emit_warning(
            "`device=` 'mps' does not support float64, which training requires. Using the CPU."
        )
        return "cpu"
    try:
        return torch.empty(0, device=torch.device(name)).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise InputError(
            f"`device=` {name!r} is not available on this machine. Use 'cpu'."
        ) from error


def can_align_on_gpu(device: object, max_length: int = 0) -> bool:
    """Return whether `device` is a GPU that can align series of `max_length` frames."""
    return getattr(device, "type", None) in GPU_TYPES and max_length <= MAX_GPU_FRAMES
