"""`label=` with several columns."""

import numpy as np
import polars as pl
import pytest

import uneven
from uneven import InputError, Table
from uneven.evaluation.task_resolution import attach_labels
from uneven.io.exports.plan import build_read_plan
from uneven.io.exports.specification_writer import format_specification

VISITS = pl.DataFrame(
    {"id": [1, 1, 2, 2, 3, 3], "time": [0, 2, 0, 5, 0, 1], "x": [1, 2, 4, 3, 5, 7]}
)
OUTCOMES = pl.DataFrame({"id": [1, 2, 3], "a": ["no", "yes", "no"], "b": [1, None, 0]})
WIDE = VISITS.join(OUTCOMES, "id", maintain_order="left")
LONG = WIDE.rename({"x": "value"}).with_columns(channel=pl.lit("x"))
SAMPLES = OUTCOMES.with_columns(x=pl.Series([0.5, 0.1, 0.7]))
NAMES = ["b", "a"]
EXPECTED_LABELS = [[1, "no"], [None, "yes"], [0, "no"]]


def assert_label_matrix(data):
    assert data.labels.tolist() == EXPECTED_LABELS
    assert data.roles["label_columns"] == tuple(NAMES)
    assert (data.channels, dict(data.static_features)) == (("x",), {})


@pytest.mark.parametrize(
    ("source", "keywords"),
    [
        (WIDE, {}),
        (WIDE, {"channels": "*"}),
        (WIDE, {"label": ["B", "A"]}),
        (LONG, {"id": "id", "time": "time", "channel": "channel", "value": "value"}),
        (VISITS, {"label_table": OUTCOMES}),
        (VISITS, {"static_table": [OUTCOMES.drop("b"), OUTCOMES.drop("a")]}),
        (WIDE.drop("a"), {"label_table": OUTCOMES.drop("b"), "channels": "*"}),
        (WIDE, {"label_table": OUTCOMES, "channels": "*"}),
        (WIDE, {"label": None, "label_table": Table(OUTCOMES, label=NAMES), "channels": "*"}),
        ([WIDE.filter(id=1), WIDE.filter(pl.col("id") > 1)], {}),
        (SAMPLES, {"format": "rows"}),
        (SAMPLES, {"format": "rows", "label_table": OUTCOMES}),
    ],
)
def test_label_list_gives_a_matrix_and_no_channel(source, keywords):
    keywords = {"label": NAMES} | keywords
    data = uneven.read(source, **keywords)
    assert_label_matrix(data)
    assert_label_matrix(uneven.read(source, like=data, **keywords | {"label": None}))


def test_long_table_channels_named_like_joined_labels_are_excluded():
    table = VISITS.with_columns(a=pl.col("x") * 2, b=-pl.col("x")).unpivot(index=["id", "time"])
    assert_label_matrix(uneven.read(table, label=NAMES, static_table=OUTCOMES))


def test_list_of_one_column_is_a_single_label():
    listed, single = (uneven.read(WIDE.drop("b"), label=label) for label in (["a"], "a"))
    assert listed.labels.tolist() == single.labels.tolist() == ["no", "yes", "no"]
    assert listed.roles == single.roles
    assert (single.roles["label"], "label_columns" in single.roles) == ("a", False)


def test_each_column_is_parsed_separately(tmp_path):
    path = tmp_path / "visits.csv"
    path.write_text("id,time,x,a,b,c\n1,0,1,Yes,07,YES\n1,1,2,,,\n2,0,3,yes,7,\n3,0,5,yes,,no\n")
    with pytest.warns(uneven.Notice, match="differ only in case"):
        data = uneven.read(path, label=["a", "b", "c"])
    assert data.labels.tolist() == [["yes", "07", "YES"], ["yes", "7", None], ["yes", None, "no"]]


def test_name_with_a_comma_is_not_split():
    table = WIDE.with_columns(pl.col("id").alias("b,a"))
    assert uneven.read(table, label="b,a", channels="x").labels.tolist() == [1, 2, 3]
    assert_label_matrix(uneven.read(table, label=NAMES, channels="x"))


def test_specification_round_trip(tmp_path):
    (export := tmp_path / "export").mkdir()
    VISITS.write_csv(export / "visits.csv")
    OUTCOMES.write_csv(export / "outcomes.csv")
    roles = uneven.read(export, label=NAMES).roles
    text = format_specification(build_read_plan(export, {"label": NAMES}, None), roles, tmp_path)
    (path := tmp_path / "export.toml").write_text(text)
    assert_label_matrix(uneven.read(path))


def test_fitted_label_columns_may_be_absent_or_overridden():
    fitted = uneven.read(WIDE, label=NAMES)
    assert uneven.read(VISITS, like=fitted).labels is None
    with pytest.warns(uneven.Notice, match="lacks the label columns 'b'"):
        data = uneven.read(WIDE.drop("b").rename({"a": "A"}), like=fitted)
    assert data.labels.tolist() == [[None, "no"], [None, "yes"], [None, "no"]]
    assert data.roles["label_columns"] == tuple(NAMES)
    single = uneven.read(WIDE.drop("b"), like=fitted, label="a")
    assert (single.labels.shape, "label_columns" in single.roles) == ((3,), False)
    assert_label_matrix(uneven.read(WIDE, like=single, label=NAMES))


def test_names_of_an_attached_matrix_are_not_inherited():
    fitted = attach_labels(uneven.read(VISITS), np.eye(3))
    assert uneven.read(VISITS, like=fitted).labels is None


def test_condition_on_any_label_column_is_not_recorded():
    data = uneven.read(WIDE, label=["a", "b"], where={"b": [0, 1]})
    assert "where" not in data.roles


@pytest.mark.parametrize("label_table", [None, OUTCOMES])
def test_windows_have_the_labels_of_their_recording(label_table):
    data = uneven.read(WIDE, label=NAMES, label_table=label_table, window=3)
    assert data.labels.tolist() == [EXPECTED_LABELS[index] for index in (0, 1, 1, 2)]


@pytest.mark.parametrize(
    ("source", "keywords", "message"),
    [
        (WIDE, {"duration": "x"}, "cannot be combined with `duration=`"),
        (VISITS, {"label_table": Table(OUTCOMES, duration="b")}, "combined with `duration=`"),
        (WIDE, {"dynamic_label": "x"}, "cannot be combined with `dynamic_label=`"),
        (WIDE, {"label": ["a", "a"]}, "expected distinct names"),
        (WIDE, {"label": ["a", "A"]}, "lists a column twice"),
        (WIDE, {"label": ["a", "c"]}, "found no column 'c'"),
        (VISITS, {"label_table": OUTCOMES.drop("a")}, "found no column 'a'"),
        (SAMPLES, {"format": "rows", "label_table": OUTCOMES.drop("a")}, "found no column 'a'"),
        (WIDE, {"static": "a"}, "more than one role"),
        (VISITS, {"static_table": OUTCOMES, "static": "a"}, "'a' is also in `static=`"),
        (WIDE, {"channels": ["x", "a"]}, "no column 'a' without another role"),
        (WIDE, {"label": ["a", "x"], "window": 3}, "only a single label may vary"),
        ([Table(WIDE, label="a"), WIDE], {"window": 3}, "must be listed in one `label=`"),
    ],
)
def test_invalid_label_list_raises_input_error(source, keywords, message):
    with pytest.raises(InputError, match=message):
        uneven.read(source, **{"label": NAMES} | keywords)


def test_meds_rejects_a_label_list(tmp_path):
    with pytest.raises(InputError, match="a MEDS task has one label"):
        uneven.read(tmp_path, format="meds", label=NAMES, label_table=OUTCOMES)
