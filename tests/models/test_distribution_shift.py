"""A shift in unit or duration raises InputError for a batch, and flags individual series."""

import numpy as np
import polars as pl
import pytest

import uneven
from uneven import InputError
from uneven.models.baselines import create_model

TRAIN, TEST = (
    uneven.synthetic_ward(60).filter(pl.col("hour") < 24),
    uneven.synthetic_ward(20, 5).filter(pl.col("hour") < 24),
)


def convert_unit(table, channel, factor, offset=0, patients=None):
    is_converted = (pl.col("channel") == channel) & pl.col("patient").is_in(
        patients or table["patient"].implode()
    )
    return table.with_columns(
        value=pl.when(is_converted).then(pl.col("value") * factor + offset).otherwise("value")
    )


@pytest.fixture(scope="module", params=["classifier", "neighbors", "metric", "conv", "pvae"])
def model(request, tmp_path_factory):
    data, model = uneven.read(TRAIN, label="outcome"), create_model(request.param)
    settings = {"max_epochs": 1, "n_folds": 2}
    model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})
    model.fit(data, data.labels).save(path := tmp_path_factory.mktemp("shift") / "model")
    return uneven.load(path)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            convert_unit(TEST, "temperature", 1.8, 32),
            r"'temperature' range from 9\d.* but from 3\d",
        ),
        (convert_unit(TEST, "heart_rate", 100), "'heart_rate'"),
        (convert_unit(TEST, "pressure", 0.133), "'pressure'"),
        (TEST.filter(pl.col("hour") < 6), r"durations range from .* but from 2\d"),
    ],
)
def test_shifted_batch_raises_input_error_unless_allowed(model, table, message):
    with pytest.raises(InputError, match=f"{message}.*allow_shift="):
        model.predict_proba(uneven.read(table, like=model))
    assert len(model.predict(uneven.read(table, like=model, allow_shift=True))) == 20


def test_single_shifted_series_is_flagged(model):
    data = uneven.read(convert_unit(TEST, "temperature", 1.8, 32, [103]), like=model)
    for batch in (data, data[2]):
        with pytest.warns(uneven.Notice, match="1 series are far outside.*'103'"):
            model.predict(batch)
    descriptions = model.describe_shifts(data)
    assert data.ids[descriptions.astype(bool)].tolist() == [103]
    assert "temperature" in descriptions[2]


def test_imputer_rejects_unit_shift_but_accepts_duration_shift(brief_epochs):
    imputer = uneven.Imputer(max_epochs=1).fit(uneven.read(TRAIN))
    with pytest.raises(InputError, match="'temperature'"):
        imputer.impute(uneven.read(convert_unit(TEST, "temperature", 1.8, 32)))
    assert np.isfinite(imputer.transform(uneven.read(TEST.filter(pl.col("hour") < 6))).values).all()


def test_physionet_set_b_is_not_rejected_as_shifted(public_data):
    set_a, set_b = (uneven.read(public_data / f"physionet2012/set-{name}.tar.gz") for name in "ab")
    model = uneven.NeighborsClassifier(uneven.ExpectedAlignment((1, 1), "squared"))
    model.fit(set_a, np.arange(len(set_a)) % 2).predict(set_b)
    assert model.describe_shifts(set_b).astype(bool).mean() <= 0.01
    for stay in set_b[:200]:
        model.predict(stay)


def test_fit_warns_when_duration_leaks_label():
    end_hours = pl.when(pl.col("outcome") == "shock").then(10).otherwise(24)
    data = uneven.read(TRAIN.filter(pl.col("hour") < end_hours), label="outcome")
    with pytest.warns(uneven.Notice, match="leaks the label"):
        uneven.NeighborsClassifier().fit(data, data.labels)


@pytest.mark.filterwarnings("error::uneven.Notice")
def test_fit_does_not_warn_on_uninformative_sampling():
    data = uneven.read(TRAIN, label="outcome")
    assert len(uneven.NeighborsClassifier().fit(data, data.labels).classes_) == 3


def test_rare_channel_shifted_in_few_series_is_flagged_without_error():
    model = uneven.NeighborsClassifier().fit(
        data := uneven.read(TRAIN, label="outcome"), data.labels
    )
    shifted_ids = TEST["patient"].unique().sort()[:3].to_list()
    table = TEST.filter((pl.col("channel") != "pressure") | pl.col("patient").is_in(shifted_ids))
    batch = uneven.read(convert_unit(table, "pressure", 10), like=model)
    assert len(model.predict(batch)) == 20
    assert batch.ids[model.describe_shifts(batch).astype(bool)].tolist() == shifted_ids
