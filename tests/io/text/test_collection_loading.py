"""Directories and archives: auxiliary files, shared blocks, selection and time zones."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import uneven
from uneven import InputError, Notice
from uneven.io.options import ReadOptions
from uneven.io.parsing.directories import is_table_file, load_tables


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode())
    return directory


def load_typed(source, **options):
    return load_tables(Path(source), ReadOptions(**options), lambda name: name == "id")[0]


def test_auxiliary_files_are_not_tables():
    auxiliary = "SHA256SUMS.txt md5sum.txt a/checksums.csv data.sha256.txt LICENSE.txt Licence.txt"
    auxiliary += " LICENSE-MIT.txt COPYING.txt 0README.txt CHANGELOG.txt RECORDS.txt index.html"
    assert not any(map(is_table_file, auxiliary.split()))
    assert all(map(is_table_file, ["records.csv", "readme/a.txt", "licensed_beds.csv", "A.PSV"]))


def test_json_metadata_is_skipped_with_notice(tmp_path):
    metadata = '{\n"date": "2024-01-01",\n"authors": ["a"]\n}'
    write_files(tmp_path, {"a.csv": "time,x\n0,1\n1,2\n", "dataset.json": metadata})
    with pytest.warns(Notice, match="hold no table: 'dataset.json'"):
        assert uneven.read(tmp_path).values.tolist() == [1, 2]


@pytest.mark.parametrize("is_archive", [False, True])
def test_shared_blocks_match_pandas(tmp_path, monkeypatch, is_archive):
    monkeypatch.setattr("uneven.io.parsing.sources.BLOCK_BYTES", 300)
    files = {
        f"p{index:02}.psv": ("time|x|note" if index % 7 else "x|time|note")
        + "".join(f'\n{row}|{index}.5|"a{"\n" * (index == 3)}b"' for row in range(1 + index % 5))
        + "\n" * (index % 2)
        for index in range(20)
    }
    directory = write_files(tmp_path / "ward", files)
    expected = pd.concat(
        pd.read_csv(directory / name, sep="|").assign(file=name[:3]) for name in files
    )
    table = load_typed(
        shutil.make_archive(directory, "gztar", directory) if is_archive else directory
    )
    for name in ("time", "x", "note", "file"):
        assert table.cells[name].to_list() == expected[name].tolist()
    assert table.filter_rows(table.cells["file"] == "p03").row_numbers[1] == "4 of p03.psv"


@pytest.mark.parametrize(
    ("text", "message"),
    [("1,2\n2,3,4\n", "row 4 has more cells"), ('1,"2\n', "a quotation mark is never closed")],
)
def test_error_in_shared_block_names_its_file(tmp_path, text, message):
    head = "time,x\n0,1\n"
    write_files(tmp_path, {"a.csv": head, "b.csv": head + text, "c.csv": head + text})
    with pytest.raises(InputError, match=f"^b.csv: {message}"):
        load_typed(tmp_path)


def test_layout_options_apply_to_every_file(tmp_path):
    write_files(tmp_path, {f"{name}.csv": f"{name},1\ntime,x\n9,9\n0,{name}\n" for name in "12"})
    table = load_typed(tmp_path, header_row=2, skip_rows=1)
    assert (table.cells["x"].to_list(), table.row_numbers[1]) == ([1, 2], "4 of 2.csv")


@pytest.mark.parametrize(
    ("where", "expected"),
    [({"site": ("2",)}, [3, 4]), ({"file": ("site=1/a",)}, [1, 2]), ({"flag": ("0",)}, [1])],
)
def test_where_applies_to_paths_and_absent_columns(tmp_path, recwarn, where, expected):
    files = {"site=1/a.csv": "time,x,flag\n0,1,0\n1,2,1\n", "site=2/b.csv": "time,x\n0,3\n1,4\n"}
    table = load_typed(write_files(tmp_path, files), where=where)
    assert (table.cells["x"].to_list(), table.unselected_row_count) == (expected, 4 - len(expected))
    assert not recwarn


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"time_parts": ("yr", "mo")}, ["a"]),
        ({"column_pattern": r"bp_(?P<time>\d+)"}, ["a"]),
        ({"time": ""}, ["a", "b"]),
    ],
)
def test_time_options_determine_which_files_have_a_time(tmp_path, options, expected):
    write_files(tmp_path, {"a.csv": "yr,mo,bp_1\n2024,1,80\n", "b.csv": "date,label\n1,0\n"})
    assert load_typed(tmp_path, **options).cells["file"].to_list() == expected


def test_parquet_files_in_two_time_zones_are_instants(tmp_path):
    instants = [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (0, 5)]
    for index, zone in enumerate(["Europe/Paris", "America/Chicago"]):
        times = pl.Series("time", instants[index : index + 1]).dt.convert_time_zone(zone)
        times.to_frame().with_columns(x=1.5).write_parquet(tmp_path / f"{index}.parquet")
    assert load_typed(tmp_path).cells["time"].to_list() == instants


def test_csv_beside_parquet_keeps_long_ids(tmp_path):
    write_files(tmp_path, {"a.csv": "id,time,x\n007,0,1.5\n"})
    pl.DataFrame({"id": [2**62 + 1], "time": 1, "x": 2.5}).write_parquet(tmp_path / "b.parquet")
    assert load_typed(tmp_path).cells["id"].to_list() == ["007", str(2**62 + 1)]
