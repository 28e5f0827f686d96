"""SAS, SPSS and Stata files."""

from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from samples import assert_same_series

import uneven
from uneven import InputError
from uneven.io.parsing.typed_formats import parse_typed_table

CASES_DIRECTORY = Path(__file__).parent.parent / "cases"
FRAME = pd.DataFrame(
    {
        "id": [22, 23] * 6,
        "time": pd.date_range("2024-01-01", periods=12, freq="90min"),
        "hr": [61.5, 70, 65, None, 90, 55] * 2,
        "outcome": [0, 1] * 6,
    }
)
WRITERS = {
    "a.dta": pyreadstat.write_dta,
    "old.dta": partial(pyreadstat.write_dta, version=10),
    "a.sav": pyreadstat.write_sav,
    "compressed.sav": partial(pyreadstat.write_sav, row_compress=True),
    "a.zsav": partial(pyreadstat.write_sav, compress=True),
    "a.xpt": pyreadstat.write_xport,
    "old.xpt": partial(pyreadstat.write_xport, file_format_version=5),
}


def write_file(directory, name):
    WRITERS[name](FRAME.astype({"id": float, "outcome": float}), directory / name)
    return directory / name


@pytest.mark.parametrize("name", WRITERS)
def test_file_matches_data_frame(tmp_path, name):
    data = uneven.read(write_file(tmp_path, name), label="outcome")
    assert_same_series(data, uneven.read(FRAME, label="outcome"))
    assert (data.ids.dtype, data.labels.dtype) == (np.int64, np.int64)
    assert data.origins[0] == datetime(2024, 1, 1)


@pytest.mark.parametrize("name", ["stata.dta", "sas.sas7bdat.gz"])
def test_case_file_matches_pandas(name):
    # The SAS file was converted from the Stata file by ReadStat.
    expected = uneven.read(pd.read_stata(CASES_DIRECTORY / "stata.dta"))
    assert uneven.read(CASES_DIRECTORY / name).to_frame().rows() == expected.to_frame().rows()


def test_user_missing_values_are_null_and_codes_are_kept(tmp_path):
    frame = pd.DataFrame({"pain": [1.0, 2, 99], "elapsed": [0.0, 3600, 90_000]})
    pyreadstat.write_sav(
        frame,
        path := tmp_path / "a.sav",
        missing_ranges={"pain": [99]},
        variable_value_labels={"pain": {1: "mild", 2: "severe"}},
        variable_format={"elapsed": "TIME8"},
    )
    table = parse_typed_table(path.read_bytes())
    assert table["pain"].to_list() == [1, 2, None]
    assert table["elapsed"].dt.total_hours().to_list() == [0, 1, 25]


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_raises_input_error(tmp_path, name):
    content = (path := write_file(tmp_path, name)).read_bytes()
    for length in [*range(0, len(content), len(content) // 25), len(content) - 160]:
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=r"\A[^\n]+\Z"):
            uneven.read(path)


@pytest.mark.filterwarnings("ignore:column .* is duplicated")
@pytest.mark.parametrize("name", WRITERS)
def test_corrupt_file_raises_only_input_error(tmp_path, name):
    content = np.fromfile(path := write_file(tmp_path, name), np.uint8)
    rng, messages = np.random.default_rng(0), []
    for _ in range(25):
        corrupted = content.copy()
        corrupted[rng.integers(len(content), size=6)] = rng.integers(256, size=6)
        corrupted.tofile(path)
        try:
            uneven.read(path)
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert not any("\n" in message for message in messages)


def test_transport_file_with_two_data_sets_raises_input_error(tmp_path):
    content = write_file(tmp_path, "old.xpt").read_bytes()
    with pytest.raises(InputError, match="holds 2 data sets"):
        parse_typed_table(content + content[240:])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_transport_file_text_is_decoded(tmp_path, encoding):
    unit = "µg/L".encode(encoding)
    pyreadstat.write_xport(pd.DataFrame({"unit": ["Q" * len(unit)]}), path := tmp_path / "a.xpt")
    content = path.read_bytes().replace(b"Q" * len(unit), unit)
    assert parse_typed_table(content)["unit"].to_list() == ["µg/L"]


def test_row_count_is_checked_against_memory(tmp_path, monkeypatch):
    content = bytearray(write_file(tmp_path, "a.sav").read_bytes())
    content[80:84] = (100_000_000).to_bytes(4, "little")
    monkeypatch.setattr("uneven.core.memory.get_available_memory", lambda: 10**9)
    with pytest.raises(InputError, match="100,000,000 rows requires"):
        parse_typed_table(bytes(content))


def test_sdtm_vital_signs_match_pandas(public_data):
    path = public_data / "sdtm/vs.xpt"
    expected, actual = pd.read_sas(path, encoding="utf-8"), parse_typed_table(path.read_bytes())
    np.testing.assert_allclose(actual["VSSTRESN"].to_numpy(), expected["VSSTRESN"])
