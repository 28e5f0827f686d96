"""Notices are attributed to the caller's source line, and emitted once per cause."""

import warnings
from collections import Counter

import polars as pl
from sklearn.pipeline import make_pipeline

import uneven


def record_notices(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments, **keywords)
    return caught


def test_notices_are_attributed_to_caller():
    table = uneven.synthetic_ward(12)
    data = uneven.read(table, label="outcome", static=[])
    shifted = uneven.read(table.with_columns(pl.col("hour") + 9), like=data)
    pipeline = make_pipeline(uneven.NeighborsClassifier()).fit(data, data.labels)
    for call in ((uneven.read, table), (pipeline.predict, shifted)):
        assert {notice.filename for notice in record_notices(*call)} == {__file__}


def test_cross_validation_emits_each_cause_once():
    table = uneven.synthetic_ward(40).with_columns(
        value=pl.when(pl.col("patient") % 8 > 0).then("value"), age=pl.col("patient") + 20
    )
    data = uneven.read(table, label="outcome", static="age")
    notices = record_notices(uneven.cross_validate, uneven.NeighborsClassifier(), data)
    assert set(Counter(str(notice.message)[:15] for notice in notices).values()) == {1}


def test_absent_channel_is_reported_only_if_improbable():
    table = uneven.synthetic_ward(40)
    data = uneven.read(
        table.filter((pl.col("channel") != "lactate") | (pl.col("patient") % 2 == 0)),
        label="outcome",
    )
    model = uneven.NeighborsClassifier().fit(data, data.labels)

    def count_notices(rows):
        return sum(
            "lacks the fitted channels" in str(notice.message)
            for notice in record_notices(lambda: model.predict(uneven.read(rows, like=model)))
        )

    without_lactate = table.filter(pl.col("channel") != "lactate")
    assert count_notices(without_lactate.filter(patient=1)) == 0
    assert count_notices(without_lactate) == 1
