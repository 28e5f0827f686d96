"""`read_batches`: streaming Parquet in batches of complete series."""

import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import uneven
from uneven.cli.app import main

TABLE = uneven.synthetic_ward(30)


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.sort("hour"),
        TABLE.with_columns(pl.col("patient").cast(pl.String).replace("7", "007")),
    ],
)
def test_batches_partition_the_series(table, tmp_path):
    for index, shard in enumerate(table.iter_slices(700)):
        shard.write_parquet(tmp_path / f"{index}.parquet")
    expected = uneven.read(table, label="outcome")
    batches = list(uneven.read_batches(tmp_path, like=expected, cells=2_000))
    assert len(batches) > 4
    assert sum(map(len, batches)) == len(expected)
    actual = pl.concat(batch.to_frame() for batch in batches)
    assert actual.sort(pl.all()).equals(expected.to_frame().sort(pl.all()))


def test_error_reports_row_index_in_file(tmp_path):
    TABLE.with_columns(TABLE["hour"].cast(pl.String).scatter(1_500, "soon")).write_parquet(
        tmp_path / "a.parquet"
    )
    with pytest.raises(uneven.InputError, match="'soon' in row 1500"):
        list(uneven.read_batches(tmp_path / "a.parquet", like=uneven.read(TABLE), cells=2_000))


def test_inconsistent_shards_match_read(tmp_path):
    table = TABLE.with_columns(pl.col("patient").cast(pl.String))
    table[:700].with_columns(note=1).write_parquet(tmp_path / "a.parquet")
    padded = table[700:].with_columns(pl.col("patient") + " ").rename({"value": "Value"})
    pl.concat([padded, padded.clear(900)]).write_parquet(tmp_path / "b.parquet")
    table.select("patient", "outcome").unique().write_parquet(tmp_path / "labels.parquet")
    expected = uneven.read(tmp_path, label="outcome")
    batches = list(uneven.read_batches(tmp_path, like=expected, cells=2_000))
    assert len(batches) > 4
    assert pl.concat(batch.to_frame() for batch in batches).equals(expected.to_frame())


@pytest.mark.parametrize("output", ["out.csv.gz", "out.parquet"])
def test_streamed_commands_match_single_batch_output(output, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_parquet("ward.parquet")
    data = uneven.read(TABLE, label="outcome")
    uneven.PVAE(max_epochs=1, width=4).fit(data, data.labels).save("model.uneven")
    for command in ("predict", "embed", "impute"):
        results = []
        for cells in (10**9, 3_000):
            monkeypatch.setattr("uneven.io.batches.CELLS_PER_BATCH", cells)
            monkeypatch.setattr("uneven.cli.commands.generation.SOURCE_CELLS_PER_BATCH", cells)
            monkeypatch.setattr(
                sys, "argv", ["uneven", command, "model.uneven", "ward.parquet", "-o", output]
            )
            with pytest.raises(SystemExit, match=r"^0$"):
                main()
            results.append((pl.read_csv if "csv" in output else pl.read_parquet)(output))
        assert_frame_equal(*results)
    assert {path.name for path in tmp_path.iterdir()} == {"ward.parquet", "model.uneven", output}


@pytest.mark.parametrize("blank", [None, float("nan")])
def test_batches_handle_case_colliding_columns_and_blank_rows(blank, tmp_path):
    steps = pl.int_range(60, eager=True)
    table = pl.DataFrame({"id": steps // 20, "time": steps % 20, "p": steps % 7, "P": steps % 3})
    blank_rows = pl.DataFrame({name: [blank] * 30 for name in table.columns}).cast(pl.Float64)
    pl.concat([blank_rows, table.cast(pl.Float64), blank_rows]).write_parquet(
        tmp_path / "a.parquet"
    )
    expected = uneven.read(tmp_path / "a.parquet")
    batches = list(uneven.read_batches(tmp_path / "a.parquet", like=expected, cells=20))
    assert len(batches) == 3
    assert pl.concat(batch.to_frame() for batch in batches).equals(expected.to_frame())
