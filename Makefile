# Each target makes its own virtual environment, and builds the C again when it has changed.
PYTHON ?= python3
VENV ?= .venv
# A folder of JSONL transcripts, for the benchmarks' and the long runs' real workload.
TRANSCRIPTS ?=

# The tests start thousands of processes, and each would compile all that it imports again.
unexport PYTHONDONTWRITEBYTECODE

EXTRAS := anthropic,arrow,claude-agent,dask,genai-prices,langgraph,mcp,openai,openai-agents,remote,s3,semantic,sql
UV_REQUIREMENT := uv>=0.14
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test extras lint bench bench-layers soak harness-check minimums install-check arm64-check clean

demo: $(VENV)/.built
	$(BIN)/python examples/demo.py

test: $(VENV)/.group-test
	$(BIN)/python -m pytest -q -n auto --dist worksteal $(ARGS)

extras: $(VENV)/.extras

lint: $(VENV)/.extras $(VENV)/.group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.group-bench
	$(BIN)/python -m bench.engine $(TRANSCRIPTS) $(ARGS)

bench-layers: $(VENV)/.extras $(VENV)/.group-bench-extras
	$(if $(TRANSCRIPTS),,$(error These need real transcripts: make bench-layers TRANSCRIPTS=FOLDER))
	for name in store sessions importing repeats parity memory recall injection many; do \
		$(BIN)/python -m bench.$$name $(TRANSCRIPTS) || exit; done
	$(BIN)/python -m bench.checkpoints
	$(BIN)/python -m bench.keeping
	$(BIN)/python -m bench.archive
	$(BIN)/python -m bench.service
	$(BIN)/python -m bench.mirrors

# The parts are independent, so `make -j2 soak` takes half as long. The longest come first.
SOAKS := healing histories fuzz parity references mutants mirrors properties flips kills recovery
soak: $(SOAKS:%=soak-%)

soak-%: $(VENV)/.group-test
	$(BIN)/python -m tests.soak $* $(if $(TRANSCRIPTS),--transcripts $(TRANSCRIPTS))

soak-mirrors: $(VENV)/.group-test
	$(BIN)/python -m tests.engine.mirror.simulation 10000
	$(BIN)/python -m tests.engine.mirror.rounds folder 1000

soak-properties: $(VENV)/.group-test
	HYPOTHESIS_PROFILE=soak $(BIN)/python -m pytest -q -n auto -m hypothesis

soak-fuzz: $(VENV)/.group-test
	PYTHON=$(BIN)/python tests/fuzz/run.sh 1800

# Without the mcp extra, the hook's installer would give the harnesses no tools.
harness-check: $(VENV)/.extras $(VENV)/.group-test
	PYTHON=$(BIN)/python tests/harnesses/run.sh $(ARGS)

minimums: $(VENV)/.built
	$(PIP) "$(UV_REQUIREMENT)"
	UV=$(BIN)/uv PYTHON=$(BIN)/python .ci/minimums $(ARGS)

install-check:
	PYTHON=$(PYTHON) .ci/install-check $(ARGS)

arm64-check: $(VENV)/.group-test
	$(PIP) "$(UV_REQUIREMENT)"
	UV=$(BIN)/uv PYTHON=$(BIN)/python .ci/arm64-check $(ARGS)

clean:
	rm -rf $(VENV) build dist *.egg-info tapehead/*.so

SOURCES := pyproject.toml setup.py $(wildcard cext/*.* cext/python/*.*)

$(BIN)/python:
	@$(PYTHON) cext/check_python.py
	$(PYTHON) -m venv $(VENV)

# After the build, so that under -j pip does not replace itself while it runs.
$(VENV)/.pip: | $(VENV)/.built
	$(PIP) "pip>=25.1"
	@touch $@

$(VENV)/.built: $(SOURCES) | $(BIN)/python
	$(PIP) --editable .
	@touch $@

# With this many packages, pip takes minutes where uv takes seconds.
$(VENV)/.extras: $(SOURCES) | $(BIN)/python
	$(PIP) "$(UV_REQUIREMENT)"
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --editable ".[$(EXTRAS)]" --group test-extras
	@touch $@ $(VENV)/.built

.PRECIOUS: $(VENV)/.group-%
$(VENV)/.group-%: $(VENV)/.built $(VENV)/.pip
	$(PIP) --group $*
	@touch $@
