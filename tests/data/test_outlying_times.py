"""An outlying timestamp affects only its own series."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import uneven

LABELS = np.arange(60) % 2


def make_table(year=None):
    ids, hours = np.divmod(np.arange(60 * 48), 48)
    signs = np.where(LABELS[ids], 1, -1)
    values = signs * np.sin(hours / 8) + np.random.default_rng(0).normal(0, 0.3, len(ids))
    timestamps = [datetime(2024, 1, 1) + timedelta(hours=int(hour)) for hour in hours]
    if year:
        timestamps[7 * 48 + 20] = timestamps[7 * 48 + 20].replace(year=year)
    return pl.DataFrame({"id": ids, "time": timestamps, "x": values})


@pytest.mark.parametrize("year", [1900, 2042])
@pytest.mark.parametrize("clock", ["auto", "time"])
def test_outlying_time_does_not_change_other_distances(year, clock):
    with pytest.warns(uneven.Notice, match="series '7' are outliers"):
        data = uneven.read(make_table(year))
    distance, is_unaffected = uneven.ExpectedAlignment(clock=clock), np.arange(60) != 7
    actual, expected = (
        uneven.pairwise(dataset, distance=distance)[np.ix_(is_unaffected, is_unaffected)]
        for dataset in (data, uneven.read(make_table()))
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_horizon_and_grids_ignore_outlying_time(brief_epochs):
    data = uneven.read(make_table(1900), horizon="48h")
    assert data.counts.tolist() == [48] * 60
    assert (
        len(uneven.Imputer(max_epochs=1).fit(data).impute(data, every="1h").to_frame()) == 60 * 48
    )
    assert len(data.resample("1h").times) == 60 * 48 + 1


def test_offset_series_does_not_widen_time_window():
    times = np.sort(np.random.default_rng(0).uniform(0, 48, (30, 20)))
    values = np.sin(times / 8) * np.where(LABELS[:30], 1, -1)[:, None]
    times[0] += 1e6
    data = uneven.SeriesSet.from_arrays(values, times)
    indices = uneven.nearest(data[1:], data, 2)[1]
    assert (LABELS[indices[:, 1]] == LABELS[1:30]).all()
