"""Selection of rows and columns while loading, and the dtypes of blocks."""

import gzip
from dataclasses import replace
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl
import pytest
from samples import assert_same_series

import uneven
from uneven import InputError
from uneven.io.options import ReadOptions
from uneven.io.parsing.loading import load_table
from uneven.io.tables.roles import is_verbatim_column

LONG_ID = 2**62 + 1
LONG_OPTIONS = ReadOptions(id=("id",), time="time", channel="code", value="value")
RNG = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "id": RNG.integers(12, size=300) + LONG_ID,
        "time": np.arange(300) / 4,
        "code": RNG.choice(["HR", "Resp rate", "50912", "Temp"], 300),
        "value": RNG.normal(size=300).round(1),
        "flag": RNG.choice([0.0, 1.0, np.nan], 300),
        "valid": RNG.random(300) < 0.5,
        "comment": RNG.choice(["seen 1,2 times", "café\nclosed"], 300),
    }
).fill_nan(None)
SOURCE_KINDS = ["csv", "csv.gz", "cp1252", "utf-16", "parquet", "frame", "lazy"]


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr("uneven.io.parsing.sources.BLOCK_BYTES", 4_000)
    monkeypatch.setattr("uneven.io.parsing.loading.ROWS_PER_BLOCK", 70)


def create_source(table, kind, directory):
    path = directory / f"table.{kind}"
    if kind in ("frame", "lazy"):
        return table.lazy() if kind == "lazy" else table
    if kind == "parquet":
        table.write_parquet(path)
    elif kind.startswith("csv"):
        content = table.write_csv().encode()
        path.write_bytes(gzip.compress(content) if kind == "csv.gz" else content)
    else:
        path.write_text(table.write_csv(separator=";"), kind)
    return path


def load_typed(source, options=LONG_OPTIONS, **keywords):
    return load_table(source, options, partial(is_verbatim_column, options), **keywords)


@pytest.mark.parametrize("kind", SOURCE_KINDS)
def test_where_matches_polars_filter(tmp_path, kind):
    source = create_source(TABLE, kind, tmp_path)
    for where, predicate in [
        ({"flag": ("0",)}, pl.col("flag") == 0),
        ({"FLAG": ("", "1e0")}, pl.col("flag").ne_missing(0)),
        ({"id": (str(LONG_ID + 1),)}, pl.col("id") == LONG_ID + 1),
        ({"valid": ("True",), "code": (" hr ",)}, pl.col("valid") & (pl.col("code") == "HR")),
        ({"valid": ("0",), "code": ("50912.0",)}, ~pl.col("valid") & (pl.col("code") == "50912")),
    ]:
        table = load_typed(source, replace(LONG_OPTIONS, where=where))
        expected = TABLE.filter(predicate)
        assert table.cells["time"].to_list() == expected["time"].to_list()
        assert table.unselected_row_count == len(TABLE) - len(expected)


def test_where_errors_list_columns_and_values():
    with pytest.raises(InputError, match=r"no column 'site'. Set `where=` to one of 'id'"):
        load_table(TABLE, ReadOptions(where={"site": ("a",)}))
    with pytest.raises(InputError, match=r"'BP' in column 'code' .*'HR', 'Resp rate'"):
        load_table(TABLE, ReadOptions(where={"flag": ("0",), "code": ("BP",)}))
    inherited = ReadOptions(where={"site": ("a",)}, inherited=frozenset({"where"}))
    assert len(load_table(TABLE, inherited).cells) == len(TABLE)


@pytest.mark.parametrize("kind", SOURCE_KINDS)
def test_channel_filter_keeps_first_row_of_each_series_and_channel(tmp_path, kind):
    options = replace(
        LONG_OPTIONS, channels=("resp_rate", "Creatinine"), channel_names={"50912.0": "creatinine"}
    )
    expected, seen_ids, seen_codes = [], set(), set()
    for series_id, time, code in TABLE.select("id", "time", "code").rows():
        is_selected = code in ("Resp rate", "50912")
        if is_selected or series_id not in seen_ids or code not in seen_codes:
            expected.append(time)
        if not is_selected:
            seen_ids.add(series_id), seen_codes.add(code)
    table = load_typed(create_source(TABLE, kind, tmp_path), options)
    assert table.cells["time"].to_list() == expected
    assert table.unselected_row_count == len(TABLE) - len(expected)
    assert table.unloaded_columns == ("flag", "valid", "comment")


@pytest.mark.parametrize(
    "options",
    [
        {"channels": ("*",)},
        {"static": ("flag",)},
        {"dynamic_label": "flag"},
        {"window": 5, "label": "flag"},
        {"format": "rows"},
        {"channel_names": TABLE},
        {"channel": None, "value": None, "channels": ("value",)},
    ],
)
def test_channel_filter_is_skipped(options):
    table = load_table(TABLE, replace(LONG_OPTIONS, **{"channels": ("HR",)} | options))
    assert len(table.cells) == len(TABLE)


def test_channel_filter_does_not_change_result_of_read(tmp_path, monkeypatch):
    rows = ["a;01/02/2024 08:00;hr;1.250;", "a;02/02/2024 08:00;hr;70;sick"]
    rows += ["b;01/02/2024 08:00;temp;37;", "b;02/02/2024 08:00;temp;37;well"]
    rows += ["b;03/02/2024 08:00;temp;37,5;well", "b;13/02/2024 08:00;temp;37;well"] * 2
    (path := tmp_path / "a.csv").write_text("\n".join(["id;time;variable;value;outcome", *rows]))
    actual = uneven.read(path, channels="hr", label="outcome")
    assert (actual.labels.tolist(), actual.values.tolist()) == (["sick", "well"], [1250, 70])
    with pytest.raises(InputError, match="'hr', 'temp'"):
        uneven.read(path, channels="pulse")
    monkeypatch.setattr("uneven.io.parsing.selection.ChannelFilter.find_columns", lambda *_: None)
    assert_same_series(actual, uneven.read(path, channels="hr", label="outcome"))


def test_projection_keeps_columns_that_may_have_a_role():
    table = TABLE.with_columns(
        time=pl.lit("08:30"), drawn=pl.lit("2024-01-31"), subject_id=1, units=pl.lit("mg")
    )
    options = replace(LONG_OPTIONS, where={"valid": ("true",)}, exclude=("flag",))
    loaded = load_table(table, options)
    assert loaded.unloaded_columns == ("comment",)
    assert loaded.cells["flag"].dtype == pl.Null
    assert load_table(table, options, load_all_columns=True).cells.columns == table.columns


def test_every_row_is_accounted_for(tmp_path):
    body = "a,0,hr,1\n\nfooter\na,1,bp,2\na,2,bp,3\n ,\xa0,,5\n" * 200
    (path := tmp_path / "a.csv").write_text("id,time,code,value\n,h,,mg\n" + body)
    table = load_typed(path, replace(LONG_OPTIONS, channels=("hr",)))
    counts = len(table.cells), len(table.sparse_rows), table.unselected_row_count
    assert (*counts, table.units_row_count) == (201, 600, 399, 1)


@pytest.mark.parametrize(
    ("last_row", "text_columns"),
    [
        ("2024-01-01 00:00; 3 ;NULL;1", ""),
        ("2024-01-01 00:00;<0.01;3;1", "x"),
        ("1/2/2024;3;3;1", "time"),
        ("2024-01-01 00:00;3;3,5;1", "x y"),
    ],
)
def test_late_irregularity_degrades_only_its_columns(tmp_path, last_row, text_columns):
    first_row = "2024-01-01 00:00;1.200;2.50;7"
    (path := tmp_path / "a.csv").write_text("time;x;y;n\n" + f"{first_row}\n" * 500 + last_row)
    expected = {"time": datetime(2024, 1, 1), "x": 1.2, "y": 2.5, "n": 7}
    verbatim = dict(zip(expected, first_row.split(";"), strict=True))
    cells = load_typed(path, ReadOptions()).cells
    assert len(cells) == 501
    assert cells.row(0, named=True) == expected | {
        name: verbatim[name] for name in text_columns.split()
    }


@pytest.mark.parametrize("integer", [2**53 + 1, -(2**53) - 1, 2**64 + 1])
def test_long_integers_are_not_rounded(tmp_path, integer):
    (path := tmp_path / "a.csv").write_text("id,n\n" + "007,1\n" * 2000 + f"007,{integer}\n")
    series_id, actual = load_typed(path, ReadOptions()).cells.row(-1)
    assert (series_id, int(actual)) == ("007", integer)


def test_long_row_is_detected_in_unloaded_column(tmp_path):
    rows = "a,0,hr,1,\n" * 9 + "a,1,hr,1,5,note\n"
    (path := tmp_path / "a.csv").write_text("id,time,code,value,comment\n" + rows)
    with pytest.raises(InputError, match="row 11 has more cells"):
        load_typed(path)


def test_nan_is_a_cell_in_text_and_null_in_a_dataframe(tmp_path):
    (path := tmp_path / "a.csv").write_text("time,x\n" + "1,2\n" * 3000 + "2,NaN\n3,\n")
    table = load_typed(path, ReadOptions())
    assert (table.cells.row(-1), len(table.sparse_rows)) == ((2, None), 1)
    assert len(load_table(pl.DataFrame({"time": [1, 2], "x": [2.0, np.nan]})).sparse_rows) == 1


def test_where_on_table_without_rows_reports_no_rows(tmp_path):
    (path := tmp_path / "a.csv").write_text("time,x\n")
    with pytest.raises(InputError, match="no rows"):
        load_table(path, ReadOptions(where={"x": ("1",)}))
