PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/installed
	$(BIN)/stompbroker serve

test: .venv/installed-dev
	$(BIN)/pytest -n 2

# mypy and import-linter do not follow setup.cfg's package_dir, so they read links laid out as the
# wheel is.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed/stompbroker
	ln -s $(abspath $(filter-out %__pycache__,$(wildcard stompbroker/*)) admin migrations templates) build/typed/stompbroker
	cd build/typed && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p stompbroker
	cd build/typed && $(abspath $(BIN))/lint-imports --no-cache --no-logo ../../pyproject.toml

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

# The compatibility tests, which `make test` runs against this broker, against Debian's ActiveMQ.
.PHONY: compat
compat: .venv/installed-dev
	COMPAT_BROKER=activemq $(BIN)/pytest tests/compat

.PHONY: bench crash-test

# For example: make bench ARGS="throughput --rounds 5"
bench: .venv/installed-dev
	@$(BIN)/python -m benchmarks $(ARGS)

CRASH_ROUNDS ?= 200

crash-test: .venv/installed-dev
	CRASH_ROUNDS=$(CRASH_ROUNDS) $(BIN)/pytest -n 2 --timeout=0 tests/faults/test_crashes.py

# For example: make simulate ARGS="--minutes 30"
.PHONY: simulate
simulate: .venv/installed-dev
	@$(BIN)/python -m tests.simulation $(ARGS)

.PHONY: demo
demo: .venv/installed
	$(BIN)/python examples/demo.py
