"""Each command, run in process, against the Python API."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import uneven


def parse_stdout_csv(output):
    return pl.read_csv(output.out.encode())


def test_fit_matches_python_api(run_cli):
    output = run_cli(
        "fit train.csv --id patient --label outcome --set max_epochs=2 -o again.uneven"
    )
    assert not output.out
    new = uneven.read("new.csv")
    np.testing.assert_array_equal(
        *(uneven.load(f"{name}.uneven").transform(new) for name in ("again", "model"))
    )


def test_predict_neighbors_and_embed_match_python_api(run_cli):
    model = uneven.load("model.uneven")
    new = uneven.read("new.csv", like=model)
    predictions = parse_stdout_csv(run_cli("predict model.uneven new.csv"))
    assert predictions.columns == ["id", "prediction", "p_fever", "p_shock", "p_stable", "warning"]
    assert predictions["id", "prediction"].rows() == list(
        zip(new.ids, model.predict(new), strict=True)
    )
    np.testing.assert_allclose(predictions[:, 2:-1], model.predict_proba(new), atol=1e-6)

    neighbors = parse_stdout_csv(run_cli("neighbors model.uneven new.csv -k 3"))
    indices = model.kneighbors(new, 3)[1].ravel()
    labels = uneven.read("train.csv", like=model).labels
    assert neighbors["neighbor", "label"].rows() == list(
        zip(model.ids_[indices], labels[indices], strict=True)
    )
    training_neighbors = parse_stdout_csv(
        run_cli("neighbors model.uneven train.csv --exclude-own-group")
    )
    assert (training_neighbors["id"] != training_neighbors["neighbor"]).all()

    run_cli("embed model.uneven new.csv -o vectors.parquet")
    np.testing.assert_array_equal(
        pl.read_parquet("vectors.parquet").drop("id"), model.transform(new)
    )


def test_distances_match_python_api(run_cli):
    train, new = uneven.read("train.csv"), uneven.read("new.csv")
    actual = parse_stdout_csv(
        run_cli(
            "distances new.csv train.csv --distance isea "
            "--set rounds=0 --set path_lengths=5,9 --seed 3"
        )
    )
    distance = uneven.ISEA((5, 9), rounds=0, random_state=3)
    assert actual.columns == ["id", *map(str, train.ids)]
    np.testing.assert_allclose(
        actual[:, 1:], uneven.pairwise(new, train, distance=distance), rtol=1e-6
    )
    nearest = parse_stdout_csv(run_cli("distances new.csv --fitted model.uneven -k 2"))
    expected = np.sort(uneven.load("model.uneven").pairwise(new))[:, 1:3]
    np.testing.assert_allclose(nearest["distance"], expected.ravel(), rtol=1e-6)


def test_evaluate_cross_validates_or_scores_fitted_model(run_cli):
    command_line = "evaluate train.csv --label outcome --model neighbors --model metric --folds 2"
    results = json.loads(run_cli(f"{command_line} --set n_neighbors=3 --json").out)
    data = uneven.read("train.csv", label="outcome")
    assert list(results) == ["neighbors", "metric"]
    assert results["neighbors"] == uneven.cross_validate(
        uneven.NeighborsClassifier(n_neighbors=3), data, n_folds=2
    )
    output = run_cli("evaluate train.csv --fitted model.uneven")
    assert "95% intervals" in output.out
    assert "fitted on 45 of these series" in output.err


def test_evaluate_runs_paper_protocol_and_writes_plots(run_cli, tmp_path):
    command_line = "evaluate train.csv --label outcome --model mdtw --model msa --folds 3"
    actual = json.loads(run_cli(f"{command_line} --plots figures --json").out)["methods"]
    expected = uneven.compare("msa", uneven.read("train.csv", label="outcome"), n_folds=3)
    assert actual["msa"]["accuracy"]["19"] == expected.to_dict()["methods"]["msa"]["accuracy"][19]
    assert [path.read_bytes()[1:4] for path in (tmp_path / "figures").iterdir()] == [b"PNG"] * 3
    assert "k = 19" in run_cli(f"{command_line} --paper").out


def test_inspect_reports_roles_and_counts(run_cli):
    summary = json.loads(
        run_cli("inspect train.csv --label outcome --exclude pressure,lactate --json").out
    )
    assert (summary["series"], summary["roles"]["time"], sum(summary["classes"].values())) == (
        45,
        "hour",
        45,
    )
    assert list(summary["channels"]) == ["heart_rate", "temperature"]
    output = run_cli("inspect train.csv")
    assert "lactate" in output.out
    assert output.err == (
        "note: Columns not used: 'outcome'. "
        "To use one as a per-series feature, list it in --static.\n"
    )


def test_demo_writes_accurate_model_and_report(run_cli, monkeypatch, brief_epochs):
    monkeypatch.setattr("uneven.cli.commands.demo.TRAIN_PATIENT_COUNT", 150)
    monkeypatch.setattr("uneven.cli.commands.demo.TEST_PATIENT_COUNT", 50)
    output = run_cli("demo -o demo").out
    assert all(column in output for column in ("neighbor", "p_shock", "upper"))
    scores = json.loads(run_cli("evaluate demo/today.csv --fitted demo/ward.uneven --json").out)[
        "metric"
    ]
    assert scores["scores"]["accuracy"]["value"] > 0.8
    assert scores["seen_series"] == 0
    assert "packed-bands" in Path("demo/report.html").read_text("utf-8")
    assert "overwrite" in run_cli("demo -o demo", exit_code=1).err


def test_report_validates_a_model_file_by_a_column_that_is_not_a_feature(run_cli):
    ward = uneven.synthetic_ward(60, seed=4).with_columns(site=pl.col("patient") % 2)
    ward.write_csv("sites.csv")
    ward.drop("site").write_csv("ward.csv")
    run_cli("fit ward.csv --label outcome --model neighbors -o sites.uneven")
    run_cli("report sites.csv --fitted sites.uneven --by site --title Sites --export files")
    assert "<h1>Sites</h1>" in Path("report.html").read_text("utf-8")
    (path,) = Path("files").glob("*subgroups.csv")
    assert pl.read_csv(path)["Records"].to_list() == [None, 30, 30]


def test_report_is_written_and_output_cannot_overwrite_input(run_cli):
    assert "Wrote" in run_cli("report train.csv --label outcome --model neighbors --folds 2").err
    assert "Sampling only" in Path("report.html").read_text("utf-8")
    assert "also an input" in run_cli("report train.csv -o train.csv", exit_code=1).err
    for source in (".", "t*.csv"):
        assert "also an input" in run_cli(f"impute {source} -o train.csv", exit_code=1).err


def test_table_and_image_outputs_keep_input_shape(run_cli):
    Path("rows.csv").write_text(
        "a,b\n" + "".join(f"{row},{row % 5}\n" for row in range(20)) + ",\n7,\n"
    )
    run_cli("fit rows.csv --format rows --set max_epochs=1 -o rows.uneven")
    imputed = parse_stdout_csv(run_cli("impute rows.uneven rows.csv"))
    assert (imputed.columns, len(imputed), imputed["a"][-1]) == (["id", "a", "b"], 22, 7)
    assert not imputed["b"].has_nulls()
    Path("digits").write_bytes(bytes([0, 0, 8, 3, 0, 0, 0, 8, 0, 0, 0, 4, 0, 0, 0, 5, *range(160)]))
    run_cli("fit digits --missing 3,9 --set max_epochs=1 -o digits.uneven")
    run_cli("impute digits.uneven digits --draws 2 -o filled.npy")
    run_cli("sample digits.uneven -n 3 -o new.npy")
    assert (np.load("filled.npy").shape, np.load("new.npy").shape) == ((2, 8, 4, 5), (3, 4, 5))
    assert "images of 4 × 5" in run_cli("inspect digits").out


def test_distances_reject_or_skip_empty_series(run_cli, tmp_path):
    (tmp_path / "gaps.csv").write_text("id,time,x\n1,0,1\n1,1,2\n2,0,\n")
    assert "--skip-empty" in run_cli("distances gaps.csv", exit_code=1).err
    assert run_cli("distances gaps.csv --skip-empty").out == "id,1\n1,0.0\n"


def test_formulas_are_escaped_and_markup_is_printed_verbatim(run_cli, tmp_path):
    rows = [f"{name},{t},{t * len(name)}" for name in ("=1+1", "-5", "[red]x") for t in (0, 1)]
    (tmp_path / "formulas.csv").write_text("\n".join(["id,time,[/b]", *rows]))
    actual = parse_stdout_csv(run_cli("distances formulas.csv"))
    assert actual["id"].to_list() == actual.columns[1:] == ["-5", "'=1+1", "[red]x"]
    assert "[/b]" in run_cli("inspect formulas.csv").out


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("fit absent.csv --label outcome -o model.uneven", "no such file"),
        ("fit train.csv --model metric -o model.uneven", "--label"),
        ("fit train.csv --label died -o model.uneven", "Set --label to one of"),
        ("fit train.csv --label outcome --model forest -o model.uneven", "'metric', 'neighbors'"),
        ("fit train.csv --label outcome --set depth=3 -o model.uneven", "--set names 'depth'"),
        ("fit train.csv --label outcome -o train.csv", "also an input"),
        ("fit train.csv --label outcome -o nowhere/model.uneven", "does not exist"),
        ("fit train.csv --label outcome -o other.csv", "has a table extension"),
        ("distances new.csv -o model.uneven", "--output has the extension .uneven"),
        ("fit train.csv --label outcome --set distance__depth=3 -o model.uneven", "no parameter"),
        ("predict train.csv new.csv -o other.csv", "not a file that uneven saved"),
        ("predict model.uneven other.csv -o new.csv", "other.csv: found no table"),
        ("predict model.uneven new.csv -o model.uneven", "also an input"),
        ("neighbors model.uneven new.csv -k 99 -o other.csv", "--n-neighbors is 99"),
        ("distances new.csv --set cost=7 -o other.csv", "cost"),
        ("evaluate new.csv --fitted model.uneven --model metric", "used as it is"),
        ("evaluate new.csv --fitted model.uneven --paper", "used as it is"),
        ("evaluate train.csv --label outcome --plots other.csv", "Cannot create the directory"),
        ("evaluate train.csv --label outcome --model gak --distance dtw", "no distance to choose"),
        (
            "fit train.csv --label outcome --distance msa -o model.uneven",
            "MSA() is not differentiable",
        ),
        ("distances new.csv --distance ldmlt -o other.csv", "with --label"),
    ],
)
def test_invalid_input_prints_one_error_line_and_modifies_no_file(
    run_cli, tmp_path, command_line, message
):
    (tmp_path / "other.csv").write_text("existing content")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    output = run_cli(command_line, exit_code=1)
    assert not output.out
    assert output.err.splitlines()[-1].startswith("error: ")
    assert message in output.err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_default_classifier_supports_predict_neighbors_and_embed(run_cli):
    command_line = "fit train.csv --label outcome --with-neighbors --set n_folds=2 -o best.uneven"
    assert "Classifier" in run_cli(command_line).err
    expected = uneven.load("best.uneven").predict_proba(uneven.read("new.csv"))
    np.testing.assert_allclose(
        parse_stdout_csv(run_cli("predict best.uneven new.csv"))[:, 2:-1], expected, atol=1e-6
    )
    assert len(parse_stdout_csv(run_cli("neighbors best.uneven new.csv -k 2"))) == 90
    assert "z0" in run_cli("embed best.uneven new.csv").out


def test_default_model_without_labels_is_imputer(run_cli, brief_epochs):
    assert "no labels" in run_cli("fit train.csv -o fill.uneven").err
    assert run_cli("impute fill.uneven train.csv").out == run_cli("impute train.csv").out
    assert "interpolation mae" in run_cli("evaluate new.csv --fitted fill.uneven").out
    results = json.loads(run_cli("evaluate train.csv --folds 2 --set max_epochs=1 --json").out)
    assert 0.8 < results["imputer"]["scores"]["coverage"]["mean"] < 1
    assert "cannot give an embedding" in run_cli("embed fill.uneven new.csv", exit_code=1).err


def test_impute_single_series_without_model_or_id(run_cli, tmp_path):
    (tmp_path / "sensor.csv").write_text("date,count\n2024-03-01,1\n2024-03-02,2\n2024-03-04,6\n")
    assert parse_stdout_csv(run_cli("impute sensor.csv --id= --every 1d"))["value"].round(
        9
    ).to_list() == [
        1,
        2,
        4,
        6,
    ]


def test_impute_and_sample_do_not_require_labels(run_cli):
    run_cli("fit train.csv --model pvae --set max_epochs=1 --time-unit h -o pvae.uneven")
    model = uneven.load("pvae.uneven")
    data = uneven.read("new.csv", like=model)
    actual = parse_stdout_csv(
        run_cli("impute pvae.uneven new.csv --at 1,90min --only lactate --level 0.5 --draws 1")
    )
    expected = model.impute(data, [1, 1.5], channels="lactate", level=0.5).to_frame(1)
    np.testing.assert_allclose(*(frame.drop("channel").to_numpy() for frame in (actual, expected)))
    actual.select("id", "time", "channel").write_csv("queries.csv")
    assert parse_stdout_csv(run_cli("impute pvae.uneven new.csv --at queries.csv"))["value"].equals(
        actual["value"]
    )
    samples = parse_stdout_csv(run_cli("sample pvae.uneven -n 3 --every 12h --seed 4"))
    np.testing.assert_allclose(samples["value"], model.sample(3, every=12, random_state=4).values)
    assert "cannot classify" in run_cli("predict pvae.uneven new.csv", exit_code=1).err
    assert "cannot compare" in run_cli("neighbors pvae.uneven new.csv", exit_code=1).err
    assert "cannot impute" in run_cli("impute model.uneven new.csv", exit_code=1).err
    assert "--every" in run_cli("sample pvae.uneven --every soon", exit_code=1).err


def test_control_characters_are_escaped(run_cli):
    text = "id,time,\x1b[2Jhr,y\n" + "".join(f"1,{t},{t * t}.5,\x1b]0;x\x07\n" for t in range(3))
    Path("escapes.csv").write_text(text)
    output = run_cli("inspect escapes.csv --label y").out
    assert "\x1b" not in output
    assert r"\x1b[2Jhr" in output


def test_repeated_option_is_usage_error(run_cli):
    assert (
        "given 2 times"
        in run_cli("distances new.csv --distance dtw --distance gak", exit_code=2).err
    )


def test_impute_accepts_settings_and_preserves_other_columns(run_cli):
    rows = "".join(f"note {n},{n}.5,{n * 2 if n % 4 else ''},{n % 2}\n" for n in range(12))
    Path("rows.csv").write_text("remark,a,b,y\n" + rows)
    imputed = parse_stdout_csv(
        run_cli("impute rows.csv --format rows --label y --set max_epochs=1")
    )
    source = pl.read_csv("rows.csv")
    assert imputed.drop("id", "b").equals(source.drop("b"))
    assert not imputed["b"].has_nulls()
    run_cli("impute model.uneven new.csv --set max_epochs=1", exit_code=2)


def test_predict_flags_shifted_series_and_rejects_shifted_batch(run_cli):
    source = pl.read_csv("new.csv")
    for name, is_shifted in (("one", pl.col("patient") == 50), ("all", True)):
        factor = pl.when((pl.col("channel") == "heart_rate") & is_shifted).then(100).otherwise(1)
        source.with_columns(pl.col("value") * factor).write_csv(f"{name}.csv")
    assert parse_stdout_csv(run_cli("predict model.uneven one.csv")).drop_nulls()[
        "id"
    ].to_list() == [50]
    assert "--allow-shift" in run_cli("predict model.uneven all.csv", exit_code=1).err
    assert (
        parse_stdout_csv(run_cli("predict model.uneven all.csv --allow-shift"))["warning"].count()
        == 45
    )


def test_fit_and_evaluate_report_positive_class(run_cli):
    outcome = pl.col("outcome").replace_strict({"shock": "died"}, default="survived")
    pl.read_csv("train.csv").with_columns(outcome).write_csv("binary.csv")
    options = "binary.csv --label outcome --model neighbors"
    assert "positive: 'died'" in run_cli(f"fit {options} -o binary.uneven").err
    assert "positive class is 'died'" in run_cli("evaluate binary.csv --fitted binary.uneven").out
    assert "positive class is 'survived'" in run_cli(f"evaluate {options} --positive survived").out
