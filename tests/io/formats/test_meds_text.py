"""Categorical channels from the `text_value` of MEDS events."""

from datetime import datetime

import polars as pl
import pytest

import uneven

EVENTS = [
    (1, 0, "RHYTHM", None, "Sinus"),
    (1, 1, "RHYTHM", None, "AF"),
    (1, 2, "RHYTHM", None, None),
    (1, 1, "NOTE", None, "slept well"),
    (1, 2, "HR", 80, "eighty"),
    (2, 0, "RHYTHM", None, "sinus"),
    (2, 0, "NOTE", None, "walked"),
]


@pytest.fixture
def read_events(tmp_path):
    def write_and_read(events, /, **keywords):
        table = pl.DataFrame(
            [(subject, datetime(2024, 1, 1, hour), *rest) for subject, hour, *rest in events],
            ["subject_id", "time", "code", "numeric_value", "text_value"],
            orient="row",
        )
        for name in ("data", "metadata"):
            (tmp_path / name).mkdir(exist_ok=True)
        table.write_parquet(tmp_path / "data/0.parquet")
        return uneven.read(tmp_path, **keywords)

    return write_and_read


def test_recurring_text_is_categorical_and_free_text_is_counted(read_events):
    with pytest.warns(uneven.Notice, match="'RHYTHM' as categories"):
        data = read_events(EVENTS)
    assert data.categorical == {"RHYTHM": ("RHYTHM=af", "RHYTHM=sinus")}
    assert data.events == ("NOTE", "RHYTHM//no value")
    assert data[0].to_frame().select("channel", "value").rows() == [
        ("RHYTHM=af", 0),
        ("RHYTHM=sinus", 1),
        ("NOTE", 1),
        ("RHYTHM=af", 1),
        ("RHYTHM=sinus", 0),
        ("HR", 80),
        ("RHYTHM//no value", 1),
    ]


def test_overlapping_histories_do_not_make_free_text_recur(read_events):
    times = [datetime(2024, 1, 1, hour) for hour in (3, 4, 3)]
    labels = pl.DataFrame({"subject_id": [1, 1, 2], "prediction_time": times})
    assert list(read_events(EVENTS, label_table=labels).categorical) == ["RHYTHM"]


def test_like_keeps_fitted_categories(read_events):
    fitted = read_events(EVENTS)
    with pytest.warns(uneven.Notice) as notices:
        data = read_events([(3, 0, "RHYTHM", None, "paced")], like=fitted)
    assert any("not seen in training: 'paced'" in str(notice.message) for notice in notices)
    assert data.to_frame().select("channel", "value").rows() == [
        ("RHYTHM=af", 0),
        ("RHYTHM=sinus", 0),
    ]


def test_fitted_or_listed_event_channel_is_kept(read_events):
    fitted = read_events([(*event[:4], None) for event in EVENTS])
    for data in (read_events(EVENTS, like=fitted), read_events(EVENTS, events="RHYTHM")):
        assert data.to_frame().equals(fitted.to_frame())
        assert (data.events, data.categorical) == (("NOTE", "RHYTHM"), {})
