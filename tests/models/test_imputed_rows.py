"""The rows of an imputation, and the bounds on its values."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import uneven

CASES_DIRECTORY = Path(__file__).parent.parent / "io" / "cases"


@pytest.mark.parametrize("file_pattern", ["blank_rows_not_filled.csv", "blank_rows_*.csv"])
def test_blank_rows_of_single_series_are_imputed(file_pattern):
    data = uneven.read(CASES_DIRECTORY / file_pattern)
    table = uneven.Imputer().fit(data).impute(data).to_frame()
    assert table["value"].to_list() == [1.5, 1.5, 2.5, 3.5, 4.5, 4.5]
    assert table["timestamp"].dt.hour().to_list() == list(range(6))


def test_blank_rows_of_multiple_series_are_imputed():
    table = pl.DataFrame(
        {"id": [*"aaabbb"], "time": [0, 1, 2] * 2, "value": [1.5, None, 2.5, 7.5, 9.5, None]}
    )
    for source in (table, table.with_columns(channel=pl.lit("x"))):
        data = uneven.read(source)
        imputed = uneven.Imputer().fit(data).impute(data[::-1]).to_frame()
        assert imputed["value"].to_list() == [7.5, 9.5, 9.5, 1.5, 2, 2.5]


def test_query_for_single_series_needs_no_id(tmp_path):
    data = uneven.read(CASES_DIRECTORY / "blank_rows_not_filled.csv")
    (tmp_path / "at.csv").write_text("time\n2024-01-01 02:30\n")
    for at in (tmp_path / "at.csv", "2024-01-01 02:30"):
        assert uneven.Imputer().fit(data).impute(data, at=at).to_array().item() == 3


def test_detected_upper_bound_clips_intervals_and_draws():
    data = uneven.read(CASES_DIRECTORY / "upper_bound.csv")
    imputation = uneven.Imputer().fit(data).impute(data, every=0.5)
    assert imputation.to_frame()["upper"].max() == imputation.draw(50).max() == 100


@pytest.mark.parametrize("model_class", [uneven.Imputer, uneven.PVAE])
def test_explicit_bounds_apply_after_loading(model_class, tmp_path, brief_epochs):
    values = np.random.default_rng(0).uniform(90, 99.9, (20, 10))
    data = uneven.SeriesSet.from_arrays(values, np.arange(10), channels=["spo2"])
    model_class(max_epochs=1, bounds={"SpO2": (None, 100)}).fit(data).save(tmp_path / "model")
    assert uneven.load(tmp_path / "model").impute(data, every=0.5).draw(20).max() == 100
    with pytest.raises(uneven.InputError, match="`bounds=` names 'hr'"):
        model_class(bounds={"hr": (0, 1)}).fit(data)


def test_detected_upper_bound_is_relaxed_for_series_above_it():
    imputer = uneven.Imputer().fit(uneven.read(CASES_DIRECTORY / "upper_bound.csv"))
    data = uneven.SeriesSet.from_arrays([[102, 104]], [0, 2], channels=["spo2"])
    assert imputer.impute(data, at=[1]).to_array().item() == 103


def test_channel_with_one_observation_has_unbounded_intervals():
    values = np.random.default_rng(0).normal(size=(2, 8, 2))
    values[:, :, 1], values[0, 0, 1] = np.nan, 3
    table = (
        uneven.Imputer()
        .fit(values)
        .impute(values)
        .to_frame()
        .filter(channel="channel_1", observed=False)
    )
    assert table.select("value", "lower", "upper").unique().rows() == [(3, -np.inf, np.inf)]


def test_upper_bound_is_at_least_series_maximum():
    doses = np.random.default_rng(0).choice([10.0, 20, 30, 40], (4, 20))
    test_values = [[20, 30, 10, 20, 30, 40, 30, 20, 50, np.nan, 50]]
    assert uneven.Imputer().fit(doses).impute(test_values).to_array()[0, 9, 0] == pytest.approx(50)
