"""Numba decorators that compile kernels to release the GIL, with an on-disk cache."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.typing import Signature

from uneven.core.notices import emit_warning

# Reassociation lets sums vectorize. Full fastmath would also assume no NaN or infinity.
_NJIT_OPTIONS = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}


@cache
def _hash_kernel_sources() -> str:
    """Hash the packages whose functions are inlined into kernels in other files."""
    root = Path(__file__).parent.parent
    packages = "kernels", "preprocessing", "features", "distances"
    paths = sorted(path for name in packages for path in root.glob(f"{name}/**/*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@cache
def _warn_cache_unwritable() -> None:
    emit_warning(
        "The kernel cache cannot be written, so every process recompiles the kernels. "
        "Set NUMBA_CACHE_DIR to a writable directory with free space."
    )


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A Numba cache that any kernel source change invalidates, and that tolerates write errors."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        index = self._cache_file
        index._source_stamp = index._source_stamp, _hash_kernel_sources()

    def save_overload(self, signature: Signature, compiled: CompileResult) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            _warn_cache_unwritable()
            # The index is written first, and must not refer to a stale data file.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()


def jit_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile and cache a function that is called from Python."""
    dispatcher = njit(**_NJIT_OPTIONS)(function)
    try:
        dispatcher._cache = _KernelCache(function)
    except RuntimeError:  # Numba found no writable cache directory.
        _warn_cache_unwritable()
    return cast(Function, dispatcher)


def jit_inline[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that is called only from kernels, and is inlined into them."""
    options = {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, njit(**options, **_NJIT_OPTIONS)(function))
