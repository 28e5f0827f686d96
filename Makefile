PYTHON ?= python3
FORECASTING_PYTHON ?= python3.13
BIN := .venv/bin
# Installation skips byte-compiling, so Python must cache the modules that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs benchmarks

demo: .venv/.installed
	rm -rf uneven-demo
	$(BIN)/uneven demo --output uneven-demo

test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/.installed
	$(BIN)/python docs/api.py > docs/api.md

benchmarks: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --group peers
	# aeon caps scikit-learn below this package's minimum; the parts that are timed work with both.
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps aeon
	# scikit-survival's forest needs an earlier scikit-learn, so it has its own environment.
	$(PYTHON) -m venv .venv-survival
	.venv-survival/bin/pip install --quiet scikit-survival
	# statsforecast has no build for this Python, so it too has its own.
	$(FORECASTING_PYTHON) -m venv .venv-forecasting
	.venv-forecasting/bin/pip install --quiet statsforecast
	for name in speed baselines estimators accuracy paper waves images mortality regression survival dynamic forecasting thresholds explanations drift imputation streaming reading exports report scale commands interfaces; do $(BIN)/python benchmarks/$$name.py || exit; done

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev,dask,faiss]"
	touch $@
