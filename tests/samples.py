"""Small seeded inputs."""

import numpy as np
lazy import pandas as pd

from uneven import SeriesSet

CHANNELS = ("pulse", "pressure", "heat")


def walks(lengths, channels=3, seed=0):
    """Return a Gaussian random walk of shape (length, channels) for each of `lengths`."""
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(length, channels)).cumsum(axis=0) for length in lengths]


def irregular_arrays(count=24, seed=0, missing=0.35):
    """Return times, values and binary labels of ragged series with missing values and channels."""
    rng = np.random.default_rng(seed)
    times, values, labels = [], [], np.arange(count) % 2
    for label in labels:
        step_times = np.sort(rng.choice(400, rng.integers(4, 22), replace=False)) / 8
        step_values = rng.normal(size=(len(step_times), 3)) + np.outer(
            step_times / 10, [label, -label, 0]
        )
        step_values[1:][rng.random(step_values[1:].shape) < missing] = np.nan
        if missing and rng.random() < 0.2:
            step_values[:, 2] = np.nan
        is_observed = ~np.isnan(step_values).all(axis=1)
        times.append(step_times[is_observed])
        values.append(step_values[is_observed])
    return times, values, labels


def irregular(count=24, seed=0, **overrides):
    """Return `irregular_arrays` as a SeriesSet. `overrides` go to `SeriesSet.from_arrays`."""
    times, values, labels = irregular_arrays(count, seed)
    ids = [f"s{seed}-{index}" for index in range(count)]
    return SeriesSet.from_arrays(
        values, times, **{"channels": CHANNELS, "labels": labels, "ids": ids, **overrides}
    )


def assert_same_series(first, second):
    assert first.channels == second.channels
    assert first.ids.tolist() == second.ids.tolist()
    np.testing.assert_array_equal(first.step_offsets, second.step_offsets)
    np.testing.assert_allclose(first.times, second.times, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(first.to_array(), second.to_array(), rtol=1e-12)


def make_multilabel_series(count, seed):
    """Return series, and a frame of a boolean, a 0/1 and a text label, some of them unknown."""
    rng = np.random.default_rng(seed)
    is_high, is_rising, is_noisy = rng.random((3, count)) < [[0.5], [0.3], [0.6]]
    values = 3 * is_high[:, None] + np.outer(is_rising, np.linspace(-2, 2, 12))
    values += rng.normal(size=(count, 12)) * np.where(is_noisy, 1.0, 0.2)[:, None]
    labels = {
        "high_level": is_high,
        "rising": np.where(rng.random(count) < 0.2, np.nan, is_rising),
        "noisy": np.where(rng.random(count) < 0.2, None, np.where(is_noisy, "yes", "no")),
    }
    return SeriesSet.from_arrays(values), pd.DataFrame(labels)
