"""The command line as a process: full disks, signals, forks and the kernel cache."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import uneven

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and signals")

# A write past this limit is truncated, and the next one fails, as on a full disk.
LIMIT_FILE_SIZE = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"


@pytest.fixture
def run_command(tmp_path):
    uneven.synthetic_ward(60).write_csv(tmp_path / "ward.csv")

    def run_process(command_line, setup_code="", stdout=subprocess.PIPE, **environment):
        code = f"{setup_code}\nfrom uneven.cli.app import main\nmain()"
        return subprocess.run(
            [sys.executable, "-B", "-c", code, *command_line.split()],
            cwd=tmp_path,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, **environment},
        )

    return run_process


def get_error_lines(process):
    return [line for line in process.stderr.splitlines() if not line.startswith("note: ")]


@pytest.mark.parametrize("is_unbuffered", ["", "1"])
def test_full_stdout_exits_with_one_error_line(run_command, tmp_path, is_unbuffered):
    with (tmp_path / "out.csv").open("wb") as file:
        process = run_command(
            "distances ward.csv --distance lock-step",
            LIMIT_FILE_SIZE,
            file,
            PYTHONUNBUFFERED=is_unbuffered,
        )
    assert process.returncode == 1
    assert get_error_lines(process) == ["error: Cannot access the output: File too large."]


def test_full_disk_is_reported_for_parquet_and_kernel_cache(run_command, tmp_path):
    command_line = "distances ward.csv --distance lock-step -o out.parquet"
    process = run_command(command_line, LIMIT_FILE_SIZE, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert process.returncode == 1
    assert [error[:31] for error in get_error_lines(process)] == ["error: Cannot write out.parquet"]
    assert process.stderr.count("kernel cache cannot be written") == 1
    assert {path.name for path in tmp_path.iterdir()} == {"ward.csv", "cache"}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, getattr(signal, "SIGHUP", None)])
def test_termination_removes_partial_files(run_command, tmp_path, signal_number):
    setup_code = f"import os, signal; os.fsync = lambda _: signal.raise_signal({signal_number})"
    process = run_command("distances ward.csv --distance lock-step -o out.csv", setup_code)
    assert [path.name for path in tmp_path.iterdir()] == ["ward.csv"]
    assert process.returncode == 128 + signal_number


def test_fit_prints_nothing_at_exit(run_command):
    process = run_command("fit ward.csv --label outcome --model conv --set max_epochs=1 -o model")
    assert [line[:6] for line in process.stderr.splitlines()] == ["Fitted"]


def test_glob_patterns_are_not_expanded_on_windows(run_command, tmp_path):
    shutil.copy(tmp_path / "ward.csv", tmp_path / "ward2.csv")
    setup_code = (
        "import os, types, typer.core\n"
        "typer.core.os = types.SimpleNamespace(**vars(os) | {'name': 'nt'})"
    )
    assert run_command("inspect ward*.csv", setup_code).returncode == 0


def test_forked_child_raises_input_error(python):
    stdout = python(
        "import os, signal, uneven, warnings\n"
        "warnings.simplefilter('ignore')\n"
        "data = uneven.read(table := uneven.synthetic_ward(9))\n"
        "for job in (lambda: uneven.read(table), data.to_frame):\n"
        "    if not os.fork():\n"
        "        signal.alarm(10)\n"
        "        try: job()\n"
        "        except uneven.InputError as error: print(error, flush=True)\n"
        "        os._exit(0)\n"
        "    os.wait()"
    )
    assert stdout.count("'spawn'") == 2


def test_editing_inlined_helper_invalidates_kernel_cache(python, tmp_path):
    package = shutil.copytree(
        Path(uneven.__file__).parent,
        tmp_path / "uneven",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    code = "import uneven; print(uneven.LockStep('manhattan')([0.0, 1], [3.0, 1]))"
    assert float(python(code, PYTHONPATH=str(tmp_path))) == 3
    helper_path = package / "kernels" / "costs.py"
    source = helper_path.read_text("utf-8")
    assert "+ abs(difference)" in source
    helper_path.write_text(source.replace("+ abs(difference)", "+ 2 * abs(difference)"), "utf-8")
    assert float(python(code, PYTHONPATH=str(tmp_path))) == 6
