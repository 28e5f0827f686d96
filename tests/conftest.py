import os
import subprocess
import sys
from pathlib import Path

import pytest

if not Path("/dev/nvidiactl").exists():
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"  # Without a GPU, CUDA kernels run in the simulator.


@pytest.fixture(scope="session")
def public_data():
    """The directory of public data sets, from UNEVEN_DATA. Skips the test if it is absent."""
    if not Path(directory := os.environ.get("UNEVEN_DATA", "nonexistent")).is_dir():
        pytest.skip("UNEVEN_DATA is not set")
    return Path(directory)


@pytest.fixture
def brief_epochs(monkeypatch):
    """Limit each `Imputer` epoch to one pass over the data, for tests that ignore accuracy."""
    monkeypatch.setattr("uneven.nn.objectives.imputation.MIN_BATCHES_PER_EPOCH", 1)


@pytest.fixture(scope="session")
def python():
    """A function that runs code in a subprocess and returns its stdout."""

    def run_python(code, **environment):
        process = subprocess.run(
            [sys.executable, "-c", code],
            capture_output=True,
            text=True,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment},
        )
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run_python
