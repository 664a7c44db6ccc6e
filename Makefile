# Each target makes its own virtual environment, and builds the C again when it has changed.
PYTHON ?= python3
VENV ?= .venv
# A folder of JSONL transcripts, for the benchmarks' and the long runs' real workload.
TRANSCRIPTS ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench soak install-check clean

demo: $(VENV)/.built
	$(BIN)/python examples/demo.py

test: $(VENV)/.group-test
	$(BIN)/python -m pytest -q -n auto --dist worksteal $(ARGS)

lint: $(VENV)/.group-lint $(VENV)/.group-extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.group-bench
	$(BIN)/python -m bench.engine $(TRANSCRIPTS) $(ARGS)

soak: $(VENV)/.group-test
	$(BIN)/python -m tests.soak $(if $(TRANSCRIPTS),--transcripts $(TRANSCRIPTS))
	HYPOTHESIS_PROFILE=soak $(BIN)/python -m pytest -q -n auto -m hypothesis
	PYTHON=$(BIN)/python tests/fuzz/run.sh 1800

install-check:
	PYTHON=$(PYTHON) .ci/install-check $(ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info tapehead/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml setup.py $(wildcard cext/*.* cext/python/*.*) | $(BIN)/python
	$(PIP) --editable .
	@touch $@

$(VENV)/.group-%: $(VENV)/.built
	$(PIP) "pip>=25.1"
	$(PIP) --group $*
	@touch $@
