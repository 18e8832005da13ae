PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SYSTEM := $(shell uname -s | tr A-Z a-z)
CPU := $(if $(filter aarch64 arm64,$(shell uname -m)),arm64,x64)
# The package opencode-ai would bring two builds of OpenCode, so this names one.
CLIENTS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 \
	opencode-$(SYSTEM)-$(CPU)@1.19.5 @github/copilot@1.0.102

.PHONY: demo demo-llm clients docs test test-slow test-all lint wheel-check lowest-check bench bench-statistics bench-controller bench-workspace bench-search bench-search-quick bench-real clean

demo: $(VENV)/.installed
	$(BIN)/python demo/run.py

demo-llm: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[demo-llm]'
	$(BIN)/python demo/with_a_model.py

# The real coding clients, for the tests to run offline.
clients: .clients/.installed

.clients/.installed: Makefile
	npm install --prefix .clients --no-save --no-package-lock --no-audit --no-fund --ignore-scripts \
		--loglevel=error $(CLIENTS)
	touch $@

# The parts of docs/reference that come from the commands and the schemas.
docs: $(VENV)/.installed
	$(BIN)/python docs/generate.py

# TESTS is for pytest, as in `make test TESTS=tests/stats`.
PYTEST = $(BIN)/python -m pytest -q -n auto --dist worksteal

test: $(VENV)/.installed-dev
	$(PYTEST) -m 'not slow' $(TESTS)

# Real clients, browsers and whole nights.
test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m slow $(TESTS)

test-all: $(VENV)/.installed-dev
	$(PYTEST) $(TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: $(VENV)/.installed-dev clients
	bash .ci/check-wheel $(BIN)/python

lowest-check: $(VENV)/.installed-dev
	bash .ci/check-lowest $(BIN)/python

bench: bench-statistics bench-controller bench-workspace bench-search

bench-statistics: $(VENV)/.installed
	$(BIN)/python -m benchmarks.power
	$(BIN)/python -m benchmarks.reruns
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.proof
	$(BIN)/python -m benchmarks.small_suites
	$(BIN)/python -m benchmarks.portfolio
	$(BIN)/python -m benchmarks.length_control

bench-controller: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.controller
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.compare_scaling
	$(BIN)/python -m benchmarks.large_repository
	$(BIN)/python -m benchmarks.history_scan
	$(BIN)/python -m benchmarks.report_size
	$(BIN)/python -m benchmarks.watched_night

bench-workspace: $(VENV)/.installed
	$(BIN)/python -m benchmarks.workspace_size

bench-search: $(VENV)/.installed-bench
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.search

bench-search-quick: $(VENV)/.installed-bench
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.search --quick

# Nights that benchmarks/real/results.jsonl has are not run again. FLAGS is for the benchmark, as in
# `make bench-real FLAGS="--proposer claude"`.
bench-real: $(VENV)/.installed-bench .data/task-specific-datasets .data/e2e-cleaning
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[demo-llm]'
	$(BIN)/python -m benchmarks.real $(FLAGS)

.data/task-specific-datasets:
	git clone --quiet https://github.com/PolyAI-LDN/task-specific-datasets $@
	git -C $@ checkout --quiet 57ec275d8078af65b7731c2a98be812d844a6d6b

.data/e2e-cleaning:
	git clone --quiet https://github.com/tuetschek/e2e-cleaning $@
	git -C $@ checkout --quiet 164acdf986146d76f18893b3de9488725deda4c2

clean:
	rm -rf $(VENV) .clients .data .tools workspaces/demo .mypy_cache .ruff_cache .pytest_cache .import_linter_cache

# Debian's Python makes no pip in a new environment without python3-venv, so fall back on its own.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV) || { $(PYTHON) -m venv --without-pip $(VENV) && $(PYTHON) -m pip --python $(BIN)/python install --quiet pip; }

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/.installed-bench: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[bench]'
	touch $@ $(VENV)/.installed
