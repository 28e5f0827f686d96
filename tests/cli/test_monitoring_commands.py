"""`uneven drift`, `uneven recalibrate` and the model card of `uneven inspect`."""

import json
from importlib import metadata
from pathlib import Path

import polars as pl
import pytest

import uneven
from uneven.cli.commands.inspection import print_model_card

FIXTURES = sorted(Path(__file__).parent.parent.glob("core/format-*/*.uneven"))


def test_drift_names_the_changed_channel(run_cli):
    assert "drift in 0 of 4" in run_cli("drift model.uneven new.csv").out
    is_changed = pl.col("channel") == "temperature"
    fahrenheit = pl.when(is_changed).then(pl.col("value") * 1.8 + 32).otherwise("value")
    pl.read_csv("new.csv").with_columns(value=fahrenheit).drop("outcome").write_csv("other.csv")
    lines = run_cli("drift model.uneven other.csv").out.splitlines()
    assert lines[0] == "45 series; drift in 1 of 4 channels: 'temperature'"
    assert lines[2].split()[:2] == ["temperature", "values"]
    result = json.loads(run_cli("drift model.uneven other.csv --json").out)
    assert result["flagged"] == ["temperature"]
    assert [row["mean"] > 95 for row in result["channels"] if row["flag"]] == [True]


def test_recalibrated_model_is_saved_and_its_card_says_so(run_cli):
    run_cli("fit train.csv --label outcome --set n_folds=2 -o ward")
    assert "on 45 series" in run_cli("recalibrate ward new.csv -o site.uneven").err
    assert run_cli("predict site.uneven new.csv").out != run_cli("predict ward new.csv").out
    card, new_card = (
        json.loads(run_cli(f"inspect {name} --json").out) for name in ("ward", "site.uneven")
    )
    assert (card["task"], card["training_series"], card["format"]) == ("classification", 45, 2)
    assert card["classes"] == ["fever", "shock", "stable"]
    assert card["window"]["end"] == pytest.approx(48, abs=0.5)
    assert card["versions"]["uneven"] == uneven.__version__
    assert card["versions"]["lightgbm"] == metadata.version("lightgbm")
    temperature = card["channels"]["temperature"]
    assert 35 < temperature["low"] < temperature["median"] < temperature["high"] < 40
    assert (card["recalibrations"], new_card["recalibrations"]) == ([], [{"series": 45}])
    assert new_card["validation"] == card["validation"] | {"precedes_recalibration": True}
    text = run_cli("inspect site.uneven").out
    assert "out of fold, on 45 training series, before recalibration" in text
    assert f"{card['validation']['scores']['auroc']:.3f}" in text
    assert "fitted on 45 of these" in run_cli("recalibrate ward train.csv -o again.uneven").err
    assert "also an input" in run_cli("recalibrate ward new.csv -o ward", 1).err


def test_invalid_requests_exit_with_a_message(run_cli):
    Path("cut.uneven").write_bytes(Path("model.uneven").read_bytes()[:100])
    Path("old.uneven").write_bytes(FIXTURES[0].read_bytes())
    for command, message in {
        "recalibrate model.uneven new.csv -o out.uneven": "cannot be recalibrated",
        "inspect model.uneven --label outcome": "is a model file",
        "inspect cut.uneven": "damaged",
        f"drift old.uneven {FIXTURES[0].with_name('new.csv')}": "Fit it again",
    }.items():
        assert message in run_cli(command, 1).err


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_every_saved_file_has_a_card(path, capsys):
    saved = uneven.load(path)
    card = uneven.inspect(saved)
    assert json.loads(json.dumps(card, allow_nan=False))["model"] == type(saved).__name__
    assert f"format-{card['format']}" == path.parent.name
    print_model_card(card, as_json=False)
    text = capsys.readouterr().out
    assert all(name in text for name in card["channels"])
    assert (card["window"] is None) == (card["domain"] != "time")


def test_names_in_a_card_stay_text(capsys):
    data = uneven.SeriesSet.from_arrays([[1.0, 2], [2, 3]], channels=["[red]\x1b[2J"])
    model = uneven.NeighborsClassifier(n_neighbors=1).fit(data, ["\x1b[1m", "b"])
    print_model_card(uneven.inspect(model), as_json=False)
    text = capsys.readouterr().out
    assert "\x1b" not in text
    assert "[red]" in text
