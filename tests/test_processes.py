"""Imports, the kernel cache and global state, which only a fresh subprocess can test."""

from pathlib import Path

import numpy as np
import pytest
from samples import irregular

import uneven

FIT_SCRIPT = """
import uneven
from samples import irregular
data = irregular()
model = uneven.MetricLearner(max_epochs=2).fit(data, data.labels)
results = model.transform(data), model.kneighbors(data), uneven.pairwise(data, distance="isea")
"""

GLOBAL_STATE_SCRIPT = """
import os, pickle, random

# pytest's process has already used uneven, so an inherited variable could mask an assignment.
for name in list(os.environ):
    if name.startswith(("GOMP_", "KMP_", "MKL_", "OMP_", "OPENBLAS_", "POLARS_", "TORCH")):
        del os.environ[name]

# These libraries set variables of their own, so they are imported before the baseline.
import lightgbm, numpy as np, polars, sklearn, torch
import torch._dynamo  # Any PyTorch optimizer imports it, and it sets TORCHINDUCTOR_CACHE_DIR.

torch.set_num_threads(3)  # Differs from the 1 that uneven sets temporarily.

def get_state():
    return {
        **{f"os.environ[{name!r}]": value for name, value in os.environ.items()},
        "NumPy generator": pickle.dumps(np.random.get_state()),
        "random generator": random.getstate(),
        "PyTorch generator": torch.get_rng_state().tolist(),
        "PyTorch thread count": torch.get_num_threads(),
        "PyTorch default dtype": torch.get_default_dtype(),
    }

def print_changes(stage):
    actual = get_state()
    print(stage, sorted(key for key in expected | actual if expected.get(key) != actual.get(key)))

expected = get_state()
import uneven
from uneven import Classifier, Imputer
print_changes("import")

from samples import irregular
data = irregular(60)
classifier = Classifier(n_folds=2).fit(data, data.labels)
print_changes("Classifier.fit")
classifier.predict_proba(data)
print_changes("Classifier.predict_proba")
imputer = Imputer(max_epochs=1).fit(data)
print_changes("Imputer.fit")
imputer.impute(data, every=10).draw(2)
print_changes("Imputer.impute")
"""


def test_import_and_help_load_no_numerical_library(python):
    stdout = python(
        "import sys, contextlib, uneven.cli.app\n"
        "sys.argv = ['uneven', '--help']\n"
        "with contextlib.suppress(SystemExit): uneven.cli.app.main()\n"
        "print({'torch', 'numba', 'sklearn', 'numpy', 'polars'} & set(sys.modules))"
    )
    assert "neighbors" in stdout
    assert stdout.endswith("set()\n")


def test_distances_and_neighbors_classifier_do_not_import_torch(python):
    stdout = python(
        "import sys, uneven\n"
        "uneven.NeighborsClassifier('isea').fit([[1, 2], [3, 4]], [0, 1]).predict([[1, 1]])\n"
        "print('torch' in sys.modules)"
    )
    assert stdout == "False\n"


def test_second_cli_prediction_uses_kernel_cache(python):
    directory = Path(__file__).parent / "core/format-1"
    arguments = ["uneven", "predict", str(directory / "metric.uneven"), str(directory / "new.csv")]
    code = f"import sys, uneven.cli.app; sys.argv = {arguments!r}; uneven.cli.app.main()"
    log = [python(code, NUMBA_DEBUG_CACHE="1") for _ in range(2)][-1]
    assert "data loaded" in log
    assert "saved" not in log


def test_second_process_uses_kernel_cache_and_fits_same_model(python, tmp_path):
    namespace = {}
    exec(FIT_SCRIPT, namespace)
    log = python(f"{FIT_SCRIPT}\nmodel.save({str(tmp_path / 'model')!r})", NUMBA_DEBUG_CACHE="1")
    assert "data loaded" in log
    assert "saved" not in log
    np.testing.assert_array_equal(
        uneven.load(tmp_path / "model").transform(irregular()), namespace["results"][0]
    )


def test_import_fit_and_predict_leave_global_state_unchanged(python):
    assert python(GLOBAL_STATE_SCRIPT).splitlines() == [
        "import []",
        "Classifier.fit []",
        "Classifier.predict_proba []",
        "Imputer.fit []",
        "Imputer.impute []",
    ]


@pytest.mark.parametrize(
    ("environment", "expected"),
    [({}, "3000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "None")],
)
def test_cli_sets_gomp_spincount_unless_user_configured_openmp(python, environment, expected):
    stdout = python(
        "import contextlib, os, sys\n"
        "for name in ('GOMP_SPINCOUNT', 'OMP_WAIT_POLICY'): os.environ.pop(name, None)\n"
        f"os.environ.update({environment!r})\n"
        "from uneven.cli.app import main\n"
        "sys.argv = ['uneven', '--version']\n"
        "with contextlib.suppress(SystemExit): main()\n"
        "print(os.environ.get('GOMP_SPINCOUNT'))"
    )
    assert stdout.splitlines()[-1] == expected
