"""Columns that may leak the label or duplicate the time are excluded unless in `channels=`."""

import tarfile
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import uneven

CASES_DIRECTORY = Path(__file__).parent / "cases"
ID, HOUR = pl.col("id"), pl.col("hour")
IS_POSITIVE = ID % 4 == 0


@pytest.fixture
def wide_table():
    ids, hours = np.divmod(np.arange(40 * 12), 12)
    return pl.DataFrame(
        {"id": ids, "hour": hours, "hr": np.random.default_rng(0).normal(80, 9, 480)}
    )


def convert_to_long(table):
    return table.unpivot(index=["id", "hour"], variable_name="channel").drop_nulls()


def test_counting_process_columns_are_excluded():
    assert uneven.read(CASES_DIRECTORY / "numeric_outcome.csv", time="start").channels == ("dose",)
    explicit = uneven.read(
        CASES_DIRECTORY / "numeric_outcome.csv", time="start", channels=["dose", "event"]
    )
    assert explicit.channels == ("dose", "event")


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, convert_to_long])
@pytest.mark.parametrize(
    "outcome",
    [
        (IS_POSITIVE & (HOUR > 6)).cast(pl.Float64),
        1.0 + (IS_POSITIVE & (HOUR > 6)),
        pl.when(IS_POSITIVE & (HOUR == 11)).then(1.0),
        pl.when(IS_POSITIVE & (HOUR == 5)).then(1.0),
        pl.when(IS_POSITIVE & (HOUR == 11)).then(ID * 1.5),
        IS_POSITIVE.cast(pl.Float64),
    ],
    ids=["flag", "flag-1-2", "last-row", "middle-row", "last-row-amount", "repeated"],
)
def test_outcome_column_is_excluded(wide_table, outcome, convert):
    with pytest.warns(uneven.Notice, match="'x7'.*label leakage"):
        assert uneven.read(convert(wide_table.with_columns(x7=outcome))).channels == ("hr",)


def test_absorbing_text_state_is_excluded(wide_table):
    state = pl.when(IS_POSITIVE & (HOUR > 6)).then(pl.lit("septic")).otherwise(pl.lit("well"))
    assert uneven.read(wide_table.with_columns(state=state)).channels == ("hr",)


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, convert_to_long])
@pytest.mark.parametrize(
    "marker",
    [
        pl.when(IS_POSITIVE & (HOUR % 3 == 0)).then(1.0),
        (IS_POSITIVE & (HOUR % 6 > 3)).cast(pl.Float64),
    ],
    ids=["only-ones", "on-and-off"],
)
def test_intermittent_marker_is_kept(wide_table, marker, convert):
    assert "vent" in uneven.read(convert(wide_table.with_columns(vent=marker))).channels


@pytest.mark.parametrize("time_function", [ID * 3 - HOUR, HOUR / 24 + ID, 1.7e9 + 3600 * HOUR**2])
def test_function_of_time_is_excluded(wide_table, time_function):
    assert uneven.read(wide_table.with_columns(x7=time_function)).channels == ("hr",)


def test_epochs_and_row_indices_are_excluded():
    assert uneven.read(CASES_DIRECTORY / "bookkeeping_channels.csv").channels == ("kg",)
    assert uneven.read(CASES_DIRECTORY / "filtered_index").channels == ("mag",)


def test_sepsis_label_is_excluded_and_ventilation_is_kept(public_data, tmp_path):
    with tarfile.open(public_data / "physionet2019/training_setA.tar.gz") as archive:
        archive.extractall(tmp_path, islice(archive, 300), filter="data")
    channels = uneven.read(tmp_path, time="ICULOS").channels
    assert "HR" in channels and "SepsisLabel" not in channels
    stays = uneven.read(public_data / "physionet2012/set-a.tar.gz")[:500]
    assert uneven.read(stays.to_frame()).channels == stays.channels


@pytest.mark.parametrize("upper_bound", [125, 6])
def test_rounded_countdown_is_excluded(wide_table, upper_bound):
    table = wide_table.with_columns(
        left=((12 + ID % 5 - HOUR) / 1.7).round().clip(upper_bound=upper_bound)
    )
    assert uneven.read(table).channels == ("hr",)


def test_flag_recorded_once_in_most_series_is_excluded(wide_table):
    flag = pl.when((HOUR == 0) & (ID < 30)).then(IS_POSITIVE.cast(pl.Float64))
    assert uneven.read(convert_to_long(wide_table.with_columns(flag=flag))).channels == ("hr",)


def test_fit_ignores_the_constant_columns_of_frames(wide_table):
    frames = wide_table.with_columns(y=IS_POSITIVE).partition_by("id")
    model = uneven.NeighborsClassifier().fit(frames, np.arange(40) % 4 == 0)
    assert model.schema_.channels == ("hr",)
    assert len(model.predict(frames[:1])) == 1
