"""Simulated cohorts with known hazards, whose records stop at the event."""

from dataclasses import replace

import numpy as np

from uneven import SeriesSet
from uneven.data.labels import create_structured_array


def compute_cause_scales(markers, effect=1.0):
    """Return the (series, 2) scales s of the cumulative hazards s * t ** 1.5."""
    return np.array([0.03, 0.015]) * np.exp(effect * markers * [0.8, -0.6])


def simulate_cohort(count, seed=0, effect=1.0, cause_count=2):
    """Return series of two noisy markers, one of them skewed, and each cause's hazard scales."""
    rng = np.random.default_rng(seed)
    markers = rng.normal(size=(count, 2))
    scales = compute_cause_scales(markers, effect)[:, :cause_count]
    event_times = (rng.exponential(size=scales.shape) / scales) ** (1 / 1.5)
    durations = np.minimum(event_times.min(axis=1), rng.uniform(4, 14, count))
    events = np.where(durations == event_times.min(axis=1), event_times.argmin(axis=1) + 1, 0)
    times = [np.r_[0, rng.uniform(0.3, 1.2, 40).cumsum()] for _ in range(count)]
    times = [own[own < duration] for own, duration in zip(times, durations, strict=True)]
    values = [
        marker + 0.1 * rng.normal(size=(len(own), 2))
        for marker, own in zip(markers, times, strict=True)
    ]
    values = [np.column_stack([np.exp(own[:, 0]), own[:, 1]]) for own in values]
    data = SeriesSet.from_arrays(values, times, channels=["bilirubin", "albumin"])
    labels = create_structured_array(event=events, duration=durations)
    return replace(data, labels=labels, time_unit="y"), scales
