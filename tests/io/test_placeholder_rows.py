"""Placeholder rows in delimited files."""

import uneven
from uneven.data.synthetic.ward import synthetic_ward


def test_row_of_dashes_below_header_is_skipped(tmp_path):
    header, body = (table := synthetic_ward(4)).write_csv().split("\n", 1)
    (tmp_path / "ward.csv").write_text(f"{header}\n-,-,,-,\n{body}")
    actual, expected = (
        uneven.read(source, label="outcome") for source in (tmp_path / "ward.csv", table)
    )
    assert actual.ids.tolist() == expected.ids.tolist()
    assert actual.to_frame().equals(expected.to_frame())
