PYTHON ?= python3
BIN := .venv/bin

# Each choice of build has its own folder, so that none stands in for another.
BUILT := build/fast$(addprefix -,$(STOMPBROKER_BUILD))
# .venv runs the source as it is. With this before a command, it runs the compiled copy instead.
FAST := PYTHONPATH=$(CURDIR)/$(BUILT)
SOURCE := $(shell find stompbroker admin migrations templates -name __pycache__ -prune -o -print)

.PHONY: run test test-compiled lint

run: $(BUILT)
	$(FAST) $(BIN)/stompbroker serve

test: .venv/installed-dev
	$(BIN)/pytest -n 2

# pytest would otherwise put the checkout, and so its source, first on the path.
COMPILED_TESTS ?= tests/protocol tests/compat tests/simulation tests/faults tests/wire \
  tests/shell/test_transfer.py tests/core/dialects
test-compiled: .venv/installed-dev $(BUILT)
	$(FAST) $(BIN)/pytest -n 2 --import-mode=append --compiled $(COMPILED_TESTS)

$(BUILT): setup.cfg setup.py $(SOURCE) | .venv/installed
	@echo "Building. Compiling the hot path takes a minute or two." >&2
	@rm -rf $@
	@$(BIN)/pip install --quiet --no-deps --target $@ .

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

# The compatibility tests, which `make test` runs against this broker, against Debian's ActiveMQ and
# RabbitMQ, and against the RabbitMQ 4 in $RABBITMQ4 (see benchmarks/peer).
.PHONY: compat compat-activemq compat-rabbitmq compat-rabbitmq4
compat: compat-activemq compat-rabbitmq $(if $(RABBITMQ4),compat-rabbitmq4)

compat-activemq: .venv/installed-dev
	COMPAT_BROKER=activemq $(BIN)/pytest tests/compat --ignore=tests/compat/rabbitmq

compat-rabbitmq compat-rabbitmq4: .venv/installed-dev build/django-stomp
	COMPAT_BROKER=$(@:compat-%=%) $(BIN)/pytest tests/compat/rabbitmq

build/django-stomp: tests/compat/rabbitmq/requirements.txt | $(BIN)/python
	rm -rf $@
	$(BIN)/pip install --quiet --target $@ --requirement $<

.PHONY: bench crash-test

# For example: make bench ARGS="throughput --rounds 5"
bench: .venv/installed-dev $(BUILT)
	@$(FAST) $(BIN)/python -m benchmarks $(ARGS)

CRASH_ROUNDS ?= 200
CLUSTER_ROUNDS ?= 100

crash-test: .venv/installed-dev
	CRASH_ROUNDS=$(CRASH_ROUNDS) $(BIN)/pytest -n 2 --timeout=0 tests/faults/test_crashes.py
	CLUSTER_ROUNDS=$(CLUSTER_ROUNDS) $(BIN)/pytest -s --timeout=0 tests/cluster/test_faults.py

# For example: make simulate ARGS="--minutes 30"
.PHONY: simulate
simulate: .venv/installed-dev
	@$(BIN)/python -m tests.simulation $(ARGS)

.PHONY: demo
demo: .venv/installed
	$(BIN)/python examples/demo.py
