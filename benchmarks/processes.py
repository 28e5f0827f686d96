"""Time code, and measure its peak memory, in a new process."""

import subprocess
import sys

import numpy as np

SCRIPT_TEMPLATE = """
import time, warnings, polars as pl, uneven
{setup}
uneven.read(pl.DataFrame({{"id": 1, "time": [0, 1], "x": [1, 2]}}))  # loads the lazy imports
warnings.simplefilter("ignore")
start_time = time.perf_counter()
{code}
elapsed_seconds = time.perf_counter() - start_time
print(elapsed_seconds, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def measure_process(code, setup=""):
    """Return the seconds that `code` takes, and the process's peak memory in GB."""
    script = SCRIPT_TEMPLATE.format(code=code, setup=setup)
    output = subprocess.run(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, check=True
    ).stdout
    seconds, peak_kibibytes = map(float, output.split())
    return seconds, peak_kibibytes * 1024 / 1e9


def measure_process_medians(codes, setup="", repeats=3):
    """Return the median (seconds, GB) of each of `codes`, whose runs alternate."""
    return np.median([[measure_process(code, setup) for code in codes] for _ in range(repeats)], 0)
