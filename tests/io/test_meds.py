"""MEDS data sets."""

import shutil
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from samples import assert_same_series

import uneven
from uneven import InputError

SCHEMA = {
    "subject_id": pl.Int64,
    "time": pl.Datetime("us"),
    "code": pl.String,
    "numeric_value": pl.Float32,
}


def make_timestamp(hours):
    return datetime(2020, 1, 1) + timedelta(hours=hours)


EVENTS = [
    (1, None, "GENDER//F", None),
    (1, make_timestamp(-50 * 365.25 * 24 + 2), "MEDS_BIRTH", None),
    (1, make_timestamp(0), "HR", 80.1),
    (1, make_timestamp(1), "DRUG//A", None),
    (1, make_timestamp(2), "HR", 90),
    (1, make_timestamp(9), "HR", 140),
    (1, make_timestamp(12), "MEDS_DEATH", None),
    (2, None, "GENDER//M", None),
    (2, None, "HEIGHT", 180),
    (2, make_timestamp(4), "HR", 60),
]
LABELS = pl.DataFrame(
    {
        "subject_id": [1, 1, 2, 2],
        "prediction_time": map(make_timestamp, [2, 10, 5, 3]),
        "boolean_value": [False, True, False, False],
    }
)


def write_meds_dataset(meds_root, events):
    table = pl.DataFrame(events, SCHEMA, orient="row")
    for subject, split in ((1, "train"), (2, "held_out")):
        (meds_root / "data" / split).mkdir(parents=True)
        table.filter(subject_id=subject).write_parquet(meds_root / "data" / split / "0.parquet")
    (meds_root / "metadata").mkdir()
    splits = pl.DataFrame({"subject_id": [1, 2], "split": ["train", "held_out"]})
    splits.write_parquet(meds_root / "metadata/subject_splits.parquet")
    return meds_root


@pytest.fixture
def meds_root(tmp_path):
    return write_meds_dataset(tmp_path / "meds", EVENTS)


def test_series_contain_only_events_up_to_prediction_time(meds_root):
    data = uneven.read(meds_root, label_table=LABELS)
    assert data.ids[0] == "1/2020-01-01T02:00:00"
    assert (data.groups.tolist(), data.labels.tolist()) == (
        [1, 1, 2, 2],
        [False, True, False, False],
    )
    assert data[0].to_frame().drop("id").rows() == [
        (-2, "HR", 80.1),
        (-1, "DRUG//A", 1),
        (0, "HR", 90),
    ]
    assert (data.counts.tolist(), data.channels, data.events) == (
        [3, 4, 0, 1],
        ("DRUG//A", "HR"),
        ("DRUG//A",),
    )
    assert data.static.rows(named=True)[0] == {"age": 50, "GENDER": "F", "HEIGHT": None}
    assert uneven.read(
        meds_root, label_table=LABELS, window="90min", horizon="-30min"
    ).counts.tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_future_events_do_not_affect_series(meds_root, tmp_path, seed):
    rng = np.random.default_rng(seed)
    future_events = [
        (
            subject,
            make_timestamp(last_prediction_hour + 1e-6 + rng.exponential()),
            str(rng.choice(["HR", "DRUG//A", "NEW"])),
            rng.normal(),
        )
        for subject, last_prediction_hour in [(1, 10), (2, 5)] * 20
    ]
    expected, actual = (
        uneven.read(source, label_table=LABELS)
        for source in (meds_root, write_meds_dataset(tmp_path / "more", EVENTS + future_events))
    )
    assert_same_series(expected, actual)
    assert (expected.events, expected.static.rows()) == (actual.events, actual.static.rows())


def test_splits_sharded_labels_archives_and_like_are_supported(meds_root, tmp_path):
    (tmp_path / "task").mkdir()
    for index, shard in enumerate(LABELS.iter_slices(3)):
        shard.write_parquet(tmp_path / f"task/{index}.parquet")
    archive = shutil.make_archive(tmp_path / "packed", "zip", meds_root)
    train = uneven.read(archive, label_table=tmp_path / "task", split="train")
    test = uneven.read(meds_root, label_table=LABELS, split="test", like=train)
    assert (train.groups.tolist(), test.groups.tolist(), list(test.static_features)) == (
        [1, 1],
        [2, 2],
        ["GENDER"],
    )
    unlabelled = uneven.read(meds_root, like=train)
    assert (
        unlabelled.ids.tolist(),
        unlabelled.labels,
        unlabelled.channels,
        unlabelled.times.max(),
    ) == (
        [1, 2],
        None,
        train.channels,
        0,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_table": LABELS.drop("prediction_time")}, "'prediction_time' are missing"),
        (
            {"label_table": LABELS.with_columns(prediction_time=make_timestamp(2))},
            "conflicting labels",
        ),
        ({"label_table": LABELS.with_columns(integer_value=1)}, "several label columns"),
        ({"label_table": LABELS.with_columns(pl.col("subject_id") + 7)}, "no events"),
        ({"horizon": "1h"}, "expected at most 0"),
        ({"split": "val"}, "found no split 'tuning'"),
    ],
)
def test_invalid_options_raise_input_error(meds_root, options, message):
    with pytest.raises(InputError, match=message):
        uneven.read(meds_root, **options)


def test_birth_code_with_a_suffix_gives_the_age(tmp_path):
    events = [
        (subject, time, code.replace("BIRTH", "BIRTH//x"), value)
        for subject, time, code, value in EVENTS
    ]
    data = uneven.read(write_meds_dataset(tmp_path, events), label_table=LABELS)
    assert data.static["age"][0] == pytest.approx(50)
    assert data.times.min() == -10


def test_codes_match_exactly(tmp_path):
    meds_root = write_meds_dataset(
        tmp_path,
        [
            *EVENTS,
            (1, make_timestamp(1), "ICD9//250.1", None),
            (1, make_timestamp(1), "ICD9//25.01", None),
        ],
    )
    channels = uneven.read(meds_root, label_table=LABELS, exclude=["ICD9//250.1"]).channels
    assert [name for name in channels if name.startswith("ICD9")] == ["ICD9//25.01"]


def test_death_is_a_channel_only_if_named(meds_root):
    assert "MEDS_DEATH" not in uneven.read(meds_root).channels
    assert uneven.read(meds_root, channels=["HR", "MEDS_DEATH"]).events == ("MEDS_DEATH",)


def test_declared_class_na_is_a_class(meds_root):
    labels = LABELS.drop("boolean_value").with_columns(
        categorical_value=pl.Series(["NA", "EU", None, "EU"])
    )
    assert uneven.read(meds_root, label_table=labels).labels.tolist() == ["NA", "EU", "EU", None]
