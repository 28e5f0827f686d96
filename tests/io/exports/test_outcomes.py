import numpy as np
import polars as pl
import pytest

import uneven
from uneven import InputError, Table

VISITS = pl.DataFrame(
    {"id": [1, 1, 2, 2, 3, 3], "time": [0, 2, 0, 5, 0, 1], "x": [1, 2, 4, 3, 5, 7]}
)


def read_survival(events, durations=(3, 6, 9), **keywords):
    outcomes = pl.DataFrame({"id": [1, 2, 3], "status": events, "days": durations})
    return uneven.read(VISITS, label_table=outcomes, label="status", duration="days", **keywords)


@pytest.mark.parametrize(
    ("events", "censored", "expected"),
    [
        ([0, 1, 2], None, [0, 1, 2]),
        ([False, True, True], None, [False, True, True]),
        ([0, 1, 2], [0, 1], [0, 0, 2]),
        ([1, 2, 1], 1, [0, 2, 0]),
        ([1, 0, 1], 1, [False, True, False]),
        (["Alive", "dead", "moved"], "alive", ["", "dead", "moved"]),
        ([None, "Y", None], "", ["", "Y", ""]),
    ],
)
def test_survival_labels_have_a_false_event_where_censored(events, censored, expected):
    labels = read_survival(events, censored=censored).labels
    assert labels.dtype.names == ("event", "duration")
    assert repr(labels["event"].tolist()) == repr(expected)
    assert labels["duration"].tolist() == [3, 6, 9]


def test_unknown_event_or_duration_is_unlabelled():
    data = read_survival([None, 0, 1], [3, None, 9])
    assert np.isnan(data.labels["duration"]).tolist() == [True, True, False]
    assert uneven.inspect(data)["unlabelled"] == 2
    assert data[2].labels.tolist() == [(1, 9)]


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ([[1, 2, 1]], {}, "Set `censored=`"),
        ([["alive", "dead", "dead"]], {}, "Set `censored=`"),
        ([[0, 1, 1], [3, -1, 2]], {}, "negative for the series '2'"),
        ([[0, 1, 1]], {"window": 2}, "does not combine"),
    ],
)
def test_invalid_survival_outcome_raises_input_error(arguments, keywords, message):
    with pytest.raises(InputError, match=message):
        read_survival(*arguments, **keywords)


def test_duration_is_converted_to_the_unit_of_the_times():
    visits = VISITS.with_columns(time=pl.from_epoch("time", "d"))
    outcomes = pl.DataFrame({"id": [1, 2, 3], "died": [0, 1, 1], "end": [3, 6, 9]})
    keywords = {"label": "died", "duration": "end"}
    for table in (Table(outcomes, time_unit="d"), outcomes.with_columns(pl.from_epoch("end", "d"))):
        assert uneven.read(visits, static_table=table, **keywords).labels["duration"].tolist() == [
            72,
            144,
            216,
        ]
    with pytest.raises(InputError, match="numbers of an unknown unit"):
        uneven.read(visits, static_table=outcomes, **keywords)


def test_interval_rows_give_the_first_event_or_the_last_stop():
    rows = VISITS.with_columns(
        stop=pl.Series([2, 4, 5, 5, 1, 8]), event=pl.Series([0, 0, 0, 1, 1, 0])
    )
    for table in (rows, rows.reverse()):
        assert uneven.read(table, label="event", duration="stop").labels.tolist() == [
            (0, 4),
            (1, 5),
            (1, 1),
        ]
    with pytest.raises(InputError, match="varies within"):
        uneven.read(
            rows.with_columns(stop=9 - pl.col("time"), event=1), label="event", duration="stop"
        )


def test_dynamic_label_from_a_column_a_channel_or_a_table():
    table = VISITS.with_columns(state=pl.Series([0, 1, 0, 1, None, 0]))
    long = table.unpivot(index=["id", "time"]).reverse()
    labels = pl.concat([table, table[:1].with_columns(id=pl.lit(9, pl.Int64))]).drop("x")
    for source, keywords in (
        (table, {}),
        (long, {}),
        (VISITS, {"label_table": labels}),
        ([VISITS, Table(labels, channels=[])], {}),
    ):
        data = uneven.read(source, dynamic_label="state", horizon=4, **keywords)
        assert data.channels == ("x",)
        assert [records.tolist() for records in data.labels] == [
            [(0, 0), (2, 1)],
            [(0, 0)],
            [(1, 0)],
        ]
        assert data[1:].labels[0].dtype.names == ("time", "label")
    assert uneven.read(VISITS, like=data).labels is None
    with pytest.raises(InputError, match="labels that change in time"):
        uneven.Classifier().fit(data, data.labels)


def test_conflicting_dynamic_labels_raise_input_error():
    table = pl.DataFrame({"id": 1, "time": [0, 0, 1], "x": [1, 1, 2], "state": [0, 1, 1]})
    with pytest.raises(InputError, match="Set only one"):
        uneven.read(table.with_columns(y=1), dynamic_label="state", label="y")
    with pytest.raises(InputError, match="different values at one time"):
        uneven.read(table, dynamic_label="state")
