PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(if $(CONSTRAINTS),-c $(CONSTRAINTS))
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal --durations 10

.PHONY: demo test test-slow test-install test-lowest test-all lint docs bench

demo: .venv/.core
	@$(BIN)/prefect-agentcore run flows/review_repo.py:review_repo

test: .venv/.dev
	$(PYTEST) -m "not slow"

test-slow: .venv/.dev
	$(PYTEST) -m slow

test-install: .venv/.dev
	.ci/check-install

test-lowest: .venv/.dev
	.ci/check-lowest

test-all: test test-slow test-install

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

bench: .venv/.dev
	$(BIN)/python -m benchmarks.pipeline_runs
	$(BIN)/python -m benchmarks.inputs
	$(BIN)/python -m benchmarks.tracked_files
	$(BIN)/python -m benchmarks.agent_turns
	$(BIN)/python -m benchmarks.recorded_calls
	$(BIN)/python -m benchmarks.wide_fan_out
	$(BIN)/python -m benchmarks.ledger
	$(BIN)/python benchmarks/trace_fold.py
	$(BIN)/python -m benchmarks.artifacts moto
	$(BIN)/python benchmarks/permission_gate.py
	if [ -n "$$AGENTCORE_MINIO" ]; then $(BIN)/python -m benchmarks.remote_catalog; fi

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable ".[dev]"
	@touch $@ .venv/.core
