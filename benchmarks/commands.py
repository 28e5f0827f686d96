"""Wall time of CLI commands, including start-up, compared with their required imports."""

import os
import subprocess
import sys
import tarfile
from functools import partial
from tempfile import TemporaryDirectory

import datasets
from timing import measure_median_seconds, measure_seconds, print_header, print_row

ICU_DIRECTORY = datasets.get_path("physionet2012").resolve()
SET_A_PATH, SET_B_PATH, OUTCOMES_PATH = (
    ICU_DIRECTORY / "set-a.tar.gz",
    ICU_DIRECTORY / "set-b.tar.gz",
    ICU_DIRECTORY / "Outcomes-a.txt",
)
EEG_PATH = datasets.get_path("uci-eeg/SMNI_CMI_TRAIN.tar.gz").resolve()
CLI_PREFIX = ["-m", "uneven"]
SINGLE_RUN_COMMANDS = {
    "`uneven demo`, the first time, which compiles": [*CLI_PREFIX, "demo"],
    "`uneven demo`": [*CLI_PREFIX, "demo"],
    "`uneven fit`, set A": [
        *CLI_PREFIX,
        "fit",
        SET_A_PATH,
        "--label-table",
        OUTCOMES_PATH,
        "-o",
        "icu",
    ],
    "`uneven fit --with-neighbors`, set A": [
        *CLI_PREFIX,
        *["fit", SET_A_PATH, "--label-table", OUTCOMES_PATH, "--with-neighbors", "-o", "cases"],
    ],
}
REPEATED_COMMANDS = {
    "`import torch`": ["-c", "import torch"],
    "`import torch, sklearn.base`": ["-c", "import torch, sklearn.base"],
    "`uneven --help`": [*CLI_PREFIX, "--help"],
    "`uneven.read`, PhysioNet set A": ["-c", f"import uneven; uneven.read({str(SET_A_PATH)!r})"],
    "`uneven.read`, UCI EEG": ["-c", f"import uneven; uneven.read({str(EEG_PATH)!r})"],
    "`uneven predict`, ten stays": [*CLI_PREFIX, "predict", "icu", "ten/set-b"],
    "`uneven predict`, set B": [*CLI_PREFIX, "predict", "icu", SET_B_PATH],
    "`uneven neighbors`, set B": [*CLI_PREFIX, "neighbors", "cases", SET_B_PATH],
}

with TemporaryDirectory() as directory, tarfile.open(SET_B_PATH) as archive:
    first_members = [member for member in archive if member.isfile()][:10]
    archive.extractall(f"{directory}/ten", first_members, filter="data")
    environment = {**os.environ, "NUMBA_CACHE_DIR": directory, "PYTHONDONTWRITEBYTECODE": ""}

    def make_job(arguments):
        run_options = {"cwd": directory, "env": environment, "capture_output": True}
        return partial(subprocess.run, [sys.executable, *arguments], check=True, **run_options)

    print_header("Command", "Seconds")
    for name, arguments in SINGLE_RUN_COMMANDS.items():
        print_row(name, f"{measure_seconds(make_job(arguments)):.0f}")
    jobs = {name: make_job(arguments) for name, arguments in REPEATED_COMMANDS.items()}
    for name, duration in measure_median_seconds(jobs, repeats=5).items():
        print_row(name, f"{duration:.2f}")
