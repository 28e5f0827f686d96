"""The warping recurrence as a CUDA kernel: one thread block per pair, iterating anti-diagonals."""

import math
from types import FunctionType
from typing import Any

from numba import cuda

from uneven.core.types import Array
from uneven.distances.warping import cell as formulas


def _compile_device_function(function: object) -> Any:
    """Compile a CPU kernel helper and its callees as scalar CUDA device functions."""
    python_function: Any = getattr(function, "py_func", function)
    callees = {
        name: _compile_device_function(callee)
        for name in python_function.__code__.co_names
        if getattr(callee := python_function.__globals__.get(name), "__module__", "").startswith(
            "uneven."
        )
    }
    return cuda.jit(device=True)(
        FunctionType(python_function.__code__, python_function.__globals__ | callees)
    )


compute_cell, normalize_state, compute_band_bounds, decode_total_cost = map(
    _compile_device_function,
    (
        formulas.compute_cell,
        formulas.normalize_state,
        formulas.compute_band_bounds,
        formulas.decode_total_cost,
    ),
)


@cuda.jit  # type: ignore[untyped-decorator]
def run_wavefront_recurrence(
    costs: Array, lengths: Array, radius: int, rate: float, is_gak: bool, states: Array,
    totals: Array, masses: Array, fractions: Array,
) -> None:  # fmt: skip
    """Fill `totals` with the pair costs and, unless it is empty, `masses` with cell probabilities.

    `rate` is the inverse temperature, or 0 for DTW. `states` holds three anti-diagonals. `masses`
    and `fractions` must be zeroed, with one more row and column than `costs`.
    """
    pair, thread, n_threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    n, m, pair_states = lengths[0, pair], lengths[1, pair], states[pair]
    low, high = compute_band_bounds(n, m, radius)
    for diagonal in range(n + m + 1):
        current, previous, second_previous = diagonal % 3, (diagonal + 2) % 3, (diagonal + 1) % 3
        for i in range(max(0, diagonal - m) + thread, min(n, diagonal) + 1, n_threads):
            j, state = diagonal - i, (math.inf if diagonal else 0.0, 1.0)
            if i > 0 and j > 0 and low <= j - i <= high:
                cost, left = (
                    costs[pair, i - 1, j - 1],
                    (pair_states[previous, i], pair_states[previous + 3, i]),
                )
                above = pair_states[previous, i - 1], pair_states[previous + 3, i - 1]
                corner = (
                    pair_states[second_previous, i - 1],
                    pair_states[second_previous + 3, i - 1],
                )
                if rate:
                    state, above_fraction, corner_fraction = compute_cell(
                        cost, above, left, corner, rate, is_gak
                    )
                    state = normalize_state(state)
                else:
                    state, above_fraction, corner_fraction = compute_cell(
                        cost, above, left, corner, None, False
                    )
                if len(masses):
                    fractions[pair, i - 1, j - 1, 0] = above_fraction
                    fractions[pair, i - 1, j - 1, 1] = corner_fraction
            pair_states[current, i], pair_states[current + 3, i] = state
        cuda.syncthreads()
    if thread == 0:
        end = (n + m) % 3
        totals[pair] = (
            decode_total_cost(pair_states, end, n, rate, is_gak) if rate else pair_states[end, n]
        )
    for diagonal in range(n + m - 2 if len(masses) else -1, -1, -1):
        mass, fraction = masses[pair], fractions[pair]
        for i in range(max(0, diagonal - m + 1) + thread, min(n - 1, diagonal) + 1, n_threads):
            j = diagonal - i
            mass[i, j] = (
                (1.0 if diagonal == n + m - 2 else 0.0)
                + mass[i + 1, j] * fraction[i + 1, j, 0]
                + mass[i + 1, j + 1] * fraction[i + 1, j + 1, 1]
                + mass[i, j + 1] * (1 - fraction[i, j + 1, 0] - fraction[i, j + 1, 1])
            ) * (low <= j - i <= high)
        cuda.syncthreads()
