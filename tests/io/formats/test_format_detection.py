"""UCR `.tsv` files, and tables that share the header of PhysioNet records."""

import numpy as np
import pytest

import uneven
from uneven import InputError

UCR_TEXT = "2\t0.5\tNaN\t-1e-2\n-1\t3\tNaN\tNaN\n"


@pytest.mark.parametrize(
    ("name", "text", "keywords"),
    [
        ("Toy_TRAIN.tsv", UCR_TEXT, {}),
        ("Toy_TEST.tsv", "\ufeff" + UCR_TEXT.replace("\n", "\r\n\r\n"), {}),
        ("toy.tsv", UCR_TEXT, {"format": "ucr"}),
        ("toy.txt", "  2.0e+00  0.5 NaN -1e-2\n -1.0e+00  3 NaN NaN\n", {"format": "ucr"}),
    ],
)
def test_ucr_rows_become_unpadded_series(tmp_path, name, text, keywords):
    (tmp_path / name).write_bytes(text.encode())
    data = uneven.read(tmp_path / name, **keywords)
    assert (data.ids.tolist(), data.lengths.tolist()) == ([0, 1], [3, 1])
    assert (data.labels.tolist(), data.labels.dtype) == ([2, -1], np.int64)
    np.testing.assert_equal(data.to_array()[..., 0], [[0.5, np.nan, -0.01], [3, np.nan, np.nan]])


@pytest.mark.parametrize(
    ("last_line", "message"),
    [("1\t2", "line 3 has 1 values; expected 3"), ("1\t2\t3\tNa_", "'Na_' in line 3")],
)
def test_malformed_ucr_line_raises_input_error(tmp_path, last_line, message):
    (path := tmp_path / "Toy_TRAIN.tsv").write_text(UCR_TEXT + last_line)
    with pytest.raises(InputError, match=message):
        uneven.read(path)


def test_tsv_with_header_is_a_table(tmp_path):
    (path := tmp_path / "ward_TRAIN.tsv").write_text("id\ttime\tx\n1\t0\t1.5\n1\t2\t7.5\n")
    assert uneven.read(path).times.tolist() == [0, 2]


def test_physionet_header_without_record_id_is_a_table(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("Time,Parameter,Value\n0,pH,7.1\n2,pH,-1\n")
    data = uneven.read(tmp_path)
    assert (data.ids.tolist(), data.counts.tolist()) == (["a", "b"], [2, 2])
    assert uneven.read(tmp_path / "a.txt", id="").times.tolist() == [0, 2]


def test_physionet_record_without_record_id_raises_input_error(tmp_path):
    (tmp_path / "1.txt").write_text("Time,Parameter,Value\n00:00,ICUType,2\n00:07,HR,73\n")
    with pytest.raises(InputError, match="missing or duplicate RecordID"):
        uneven.read(tmp_path)
