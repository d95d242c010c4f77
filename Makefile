PYTHON ?= python3
BIN := .venv/bin
CHECKED := tests/sim/test_bounds.py tests/sim/test_safety.py tests/envs

# pip would spend a minute on the bytecode of every module. Python writes it for those that are imported.
INSTALL := $(BIN)/pip install --no-compile -c constraints.txt
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-plain test-bounds check docs install-check

# Train a risk-averse driver for the intersection and report its safety. Pass more options in ARGS.
run: .venv/.run
	$(BIN)/drive-risk train intersection $(ARGS)

test: .venv/.dev
	$(MAKE) -j2 --no-print-directory test-plain test-bounds

# The first line compiles the engine once, rather than once per test process.
test-plain: .venv/.dev
	$(BIN)/python -c "import drive_risk; drive_risk.make_env('intersection').reset()"
	$(BIN)/pytest -q -n auto --dist worksteal $(addprefix --ignore=,$(CHECKED))

# The engine's limits and the envs, with every array index checked. Most of this is compiling, so one process does it.
test-bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q $(CHECKED)

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

# Install the last commit as a user would, in new environments, and run the main job there.
install-check:
	PYTHON=$(PYTHON) .ci/install-check

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/python
	sh .ci/install-torch $(BIN)/pip
	$(INSTALL) -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	sh .ci/install-torch $(BIN)/pip
	$(INSTALL) -e ".[dev]"
	touch $@ .venv/.run
