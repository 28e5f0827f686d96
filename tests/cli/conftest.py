import sys
import warnings

import pytest

import uneven
from uneven.cli.app import main
from uneven.data.synthetic.ward import synthetic_ward


@pytest.fixture(scope="module")
def input_files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ward")
    for name, seed in (("train.csv", 0), ("new.csv", 1)):
        synthetic_ward(45, seed).write_csv(directory / name)
    data = uneven.read(directory / "train.csv", label="outcome")
    uneven.MetricLearner(max_epochs=2).fit(data, data.labels).save(directory / "model.uneven")
    return {file.name: file.read_bytes() for file in directory.iterdir()}


@pytest.fixture
def run_cli(input_files, tmp_path, monkeypatch, capsys):
    """Run a command line in a copy of the input files, and return its stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    for name, content in input_files.items():
        (tmp_path / name).write_bytes(content)

    def run_command(command_line, exit_code=0):
        monkeypatch.setattr(sys, "argv", ["uneven", *command_line.split()])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as exit_info:
            warnings.simplefilter("always", uneven.Notice)
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == exit_code, output.err
        return output

    return run_command
