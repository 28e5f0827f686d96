"""Headers, annotation rows, units rows and separators of text files and workbooks."""

import gzip
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import uneven
from uneven import InputError, Notice
from uneven.io.options import ReadOptions
from uneven.io.parsing.loading import load_table, read_column_names

CASES_DIRECTORY = Path(__file__).parent.parent / "cases"


@pytest.fixture
def load_text(tmp_path):
    def load(text, **options):
        (tmp_path / "table.txt").write_bytes(text.encode())
        return load_table(tmp_path / "table.txt", ReadOptions(**options))

    return load


def write_workbook(path, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    return path


@pytest.mark.parametrize(
    ("name", "keywords", "expected"),
    [
        ("annotated_header.csv", {"id": "sensor_id", "channel": "_field"}, [1.5, 2.5, 20.5]),
        ("units_row.csv", {}, [1.5, 1.6, 80.5, 81.5]),
        ("space_separated.dat", {}, [2.5, 3.5, 7.5]),
    ],
)
def test_case_file_values(name, keywords, expected):
    assert sorted(uneven.read(CASES_DIRECTORY / name, **keywords).values) == expected


@pytest.mark.parametrize(
    ("text", "options", "columns", "row_numbers"),
    [
        ("#id,time,x\n1,0,2\n", {}, "#id time x", [2]),
        ("#id type P\n7 ab 0.5\n8 c 0.3\n", {}, "id type P", [2, 3]),
        ("#meta,a,b\nid,time,x\n1,0,2\n", {}, "id time x", [3]),
        (
            "Ward 7, bed 2\n\n t  x  y \r\n 0 1 2 \r\n# a b c d\n1 1 2\n2 1 2\n",
            {},
            "t x y",
            [4, 6, 7],
        ),
        ("id,0,1,2\na,1,2,3\n", {}, "id 0 1 2", [2]),
        (",0,1\n0,1.5,2.5\n", {}, "Unnamed:_0 0 1", [2]),
        ("1,0,NaN\n1,1,2\n", {}, "column_1 column_2 column_3", [1, 2]),
        ("2024-01-01,1.5\n2024-01-02,2\n", {}, "column_1 column_2", [1, 2]),
        ("1 0 5\n1 1 2\n", {"column_names": ("id", "t")}, "id t column_3", [1, 2]),
        ("p1,0,5\np1,1,2\n", {"column_names": ("id", "t")}, "id t column_3", [1, 2]),
        ("a,b\nc,d\n", {"header_row": 0}, "column_1 column_2", [1, 2]),
        ("x,y\na,b\n1,2\n3,4\n", {"header_row": 0, "skip_rows": 2}, "column_1 column_2", [3, 4]),
        ("0,1\n5,6\n", {"header_row": 1}, "0 1", [2]),
        ('a,"b\nt,x\n1,2\n3,4\n5,6\n', {"header_row": 2, "skip_rows": 1}, "t x", [4, 5]),
        ("a;b;c\nt,x\n1,2\n", {"skip_rows": 1}, "t x", [3]),
        ("t,x\nstart,low\n1,2\n", {"header_row": 1, "skip_rows": 0}, "t x", [2, 3]),
        ('t,x\n1,"a\nb"\n2,c\n', {}, "t x", [2, 4]),
        ("heart rate\n80\n\n81\n", {}, "heart_rate", [2, 3, 4]),
        ("112 \n98 \n", {}, "column_1", [1, 2]),
        ("time\n2024-01-01 00:00\n2024-01-01 00:10\n", {}, "time", [2, 3]),
        ("time\n5 Jan 2024\n6 Jan 2024\n", {}, "time", [2, 3]),
        ("x\n1,5\n2,5\n", {"decimal": ","}, "x", [2, 3]),
        ("id,time,x\np1,baseline,low\np1,1,2\np1,2,3\n", {}, "id time x", [2, 3, 4]),
        ("id,label\nA,unknown\nB,1\nC,0\n", {}, "id label", [2, 3, 4]),
    ],
)
def test_columns_and_line_numbers(load_text, text, options, columns, row_numbers):
    table = load_text(text, **options)
    assert [name.replace(" ", "_") for name in table.cells.columns] == columns.split()
    assert table.row_numbers.to_list() == row_numbers


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("t,x\n1,2\n", {"header_row": -1}, "`header_row=` must be an integer of at least 0"),
        ("t,x\n1,2\n", {"skip_rows": 1.5}, "`skip_rows=` must be an integer"),
        ("t,x\n1,2\n", {"header_row": 9}, "`header_row=` is 9"),
        ("t,x\n1,2\n", {"header_row": 1, "skip_rows": 10**9}, "no rows"),
        ("1,2\n3,4\n", {"column_names": ("a", "b", "c")}, "`column_names=` has 3 names"),
        ("x\n1,5\n2,5\n", {}, "`decimal=`"),
        ("t x y\n0 1 2\n1   2\n2 1 2\n", {}, "row 3 has fewer than 3 cells"),
        ("These are notes.\nThey hold no table.\n", {}, "found no table"),
        ("title\nt,x\n1,2\n3,4\n5,6,7\n", {"header_row": 2}, "row 5 has more cells"),
    ],
)
def test_invalid_layout_raises_input_error(load_text, text, options, message):
    with pytest.raises(InputError, match=message):
        load_text(text, **options)


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("header", ["", "a b c"])
def test_numpy_text_round_trips(tmp_path, delimiter, header):
    expected = np.random.default_rng(0).normal(size=(5, 3))
    path = tmp_path / "array.txt.gz"
    np.savetxt(path, expected, delimiter=delimiter, header=header.replace(" ", delimiter))
    cells = load_table(path, is_verbatim=lambda name: False).cells
    assert cells.columns == (header.split() or ["column_1", "column_2", "column_3"])
    np.testing.assert_array_equal(cells.to_numpy(), expected)


def test_missing_header_emits_notice_unless_declared(load_text):
    with pytest.warns(Notice, match="`column_names=`"):
        load_text("1,2\n3,4\n")
    with warnings.catch_warnings(action="error"):
        load_text("1,2\n3,4\n", header_row=0)


def test_units_rows_of_all_files_emit_one_notice(tmp_path):
    rows = [["time", "air", "rh"], ["s", "°C", "%"], [0, 1.5, 80], [1, 2.5, 70]]
    write_workbook(tmp_path / "a.xlsx", rows)
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    (tmp_path / "b.csv").write_text(text, "cp1252")
    (tmp_path / "c.csv").write_text(text.replace("s,°C,%\n", ""))
    with pytest.warns(Notice, match="a.xlsx: Row 2 holds units") as notices:
        data = uneven.read(tmp_path)
    assert len(notices) == 1
    assert data.values.tolist() == [1.5, 80, 2.5, 70] * 3


def test_units_row_of_dataframe_is_counted():
    table = load_table(pl.DataFrame({"time": ["s", "0", "1"], "x": ["mg", "5", "6"]}))
    assert (table.row_numbers.to_list(), table.units_row_count) == ([1, 2], 1)


def test_header_row_is_a_sheet_row(tmp_path):
    rows = [["two\nlines", "b"], [], ["t", "x"], [9, 9], [0, 1.5], [1, 2.5]]
    options = ReadOptions(header_row=3, skip_rows=1)
    table = load_table(write_workbook(tmp_path / "a.xlsx", rows), options)
    assert table.cells.to_dict(as_series=False) == {"t": ["0", "1"], "x": ["1.5", "2.5"]}
    assert table.row_numbers.to_list() == [5, 6]


def test_single_column_of_workbook_and_dataframe(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", [[None, "x"], [None, 1], [], [None, 3]])
    for source in (path, pl.DataFrame({"x": ["1", None, "3"]})):
        assert load_table(source).cells.to_dict(as_series=False) == {"x": ["1", None, "3"]}


def test_read_column_names(tmp_path):
    frame = pl.DataFrame({"t": [0, 1], "x": [1, 2]})
    frame.write_parquet(tmp_path / "b.parquet")
    (tmp_path / "README.txt").write_text("a,b\n")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"Title\nt;x\n0;1\n0;1;2;3\n0;1\n"))
    for source in (frame, frame.lazy(), frame.to_pandas(), tmp_path, *tmp_path.glob("[ab].*")):
        assert read_column_names(source, ReadOptions()) == ["t", "x"]
