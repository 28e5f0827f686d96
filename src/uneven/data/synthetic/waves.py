"""Li and Marlin's synthetic series: three waves, each observed in a quarter of the window."""

import numpy as np

from uneven.core.exceptions import check_integer, check_non_negative, check_positive
from uneven.core.seeds import resolve_seed
from uneven.core.types import Array, Seed
from uneven.data.observations import Observations, assemble_series_buffers
from uneven.data.query_points import QueryPoints
from uneven.data.series import SeriesSet

WAVE_CHANNELS = ("f1", "f2", "f3")
OBSERVED_FRACTION, GROUND_TRUTH_TIME_COUNT = 0.25, 200


def synthetic_waves(
    n: int = 10_000, rate: float = 30, noise: float = 0.01, random_state: Seed = 0
) -> tuple[SeriesSet, SeriesSet]:
    """Generate incomplete three-channel series on the times 0 to 1, and their ground truth.

    Each channel is observed in its own random quarter of the window. The first two channels share a
    random phase.

    Parameters
    ----------
    n : int, default=10000
        The number of series.
    rate : float, default=30
        The Poisson rate of observations per channel and unit of time.
    noise : float, default=0.01
        The standard deviation of the Gaussian observation noise.
    random_state : int, RandomState, Generator or None, default=0
        The random seed.

    Returns
    -------
    observed : SeriesSet
        The `n` incomplete, noisy series.
    truth : SeriesSet
        The `n` noise-free series at 200 evenly spaced times.

    Examples
    --------
    >>> observed, truth = uneven.synthetic_waves(10)
    >>> truth.to_array().shape
    (10, 200, 3)
    """
    check_integer("n", n)
    check_positive("rate", rate)
    check_non_negative("noise", noise)
    rng, channels = np.random.default_rng(resolve_seed(random_state)), np.arange(len(WAVE_CHANNELS))
    shared_phases, third_phases = rng.normal(0, 10, n), rng.uniform(0, 10, n)

    def build_series(points: QueryPoints, errors: Array | float) -> SeriesSet:
        values = (
            _evaluate_waves(points, shared_phases[points.series], third_phases[points.series])
            + errors
        )
        buffers, _ = assemble_series_buffers(
            Observations(*points, values), n, np.zeros(len(WAVE_CHANNELS), bool)
        )
        return SeriesSet(ids=np.arange(n), channels=WAVE_CHANNELS, **buffers, has_ids=False)

    starts = rng.uniform(0, 1 - OBSERVED_FRACTION, n * len(WAVE_CHANNELS))
    segments = np.repeat(np.arange(len(starts)), rng.poisson(rate * OBSERVED_FRACTION, len(starts)))
    times = starts[segments] + rng.uniform(0, OBSERVED_FRACTION, len(segments))
    observed_points = QueryPoints(
        segments // len(WAVE_CHANNELS), times, segments % len(WAVE_CHANNELS)
    )
    grid_points = QueryPoints.from_shared_times(
        n, np.linspace(0, 1, GROUND_TRUTH_TIME_COUNT), channels
    )
    return build_series(observed_points, rng.normal(0, noise, len(segments))), build_series(
        grid_points, 0
    )


def _evaluate_waves(points: QueryPoints, shared_phases: Array, third_phases: Array) -> Array:
    angles = 20 * (points.times + shared_phases + 20 * (points.channels == 1))
    modulated = np.sin(angles + np.sin(angles)) * np.where(points.channels == 0, 0.8, -0.5)
    values: Array = np.where(
        points.channels == 2, np.sin(12 * (points.times + third_phases)), modulated
    )
    return values
