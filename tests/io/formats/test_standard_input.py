"""The source "-"."""

import gzip
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from samples import assert_same_series

import uneven
from uneven import InputError

TABLE = uneven.synthetic_ward(3).drop("outcome")
CSV = TABLE.write_csv().encode()


@pytest.fixture
def set_input(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize(
    "content", [CSV, gzip.compress(CSV), TABLE.write_ndjson().encode()], ids=["csv", "gzip", "json"]
)
def test_standard_input_can_be_read_repeatedly(set_input, content):
    set_input(content)
    expected = uneven.read(TABLE)
    for data in (
        uneven.read("-"),
        uneven.read(Path("-")),
        *uneven.read_batches("-", like=expected),
    ):
        assert_same_series(data, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (b"a,b\n1,2\n", "cannot infer"),
        (gzip.compress(CSV)[:99], "cannot be read"),
    ],
)
def test_errors_name_standard_input(set_input, content, message):
    set_input(content)
    with pytest.raises(InputError, match=f"^standard input: {message}"):
        uneven.read("-")


def test_terminal_raises_input_error(monkeypatch):
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Terminal()))
    with pytest.raises(InputError, match="standard input: it is a terminal"):
        uneven.read("-")


def test_file_named_dash_is_read_with_its_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-").write_bytes(CSV)
    assert_same_series(uneven.read("./-"), uneven.read(TABLE))


def test_command_reads_pipe_and_removes_temporary_file(tmp_path):
    process = subprocess.run(
        [sys.executable, "-m", "uneven", "inspect", "-"],
        input=CSV,
        capture_output=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert process.returncode == 0, process.stderr
    assert b"heart_rate" in process.stdout
    assert not list(tmp_path.glob("uneven-*"))
