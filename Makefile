PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
# Tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint benchmarks

demo: .venv/.demo
	$(BIN)/gatewright check email
	$(BIN)/gatewright run email examples/topics.csv --db .gatewright/demo.db --keep
	$(BIN)/gatewright run refund examples/tickets.csv --db .gatewright/demo.db --keep

test: .venv/.test
	.ci/install-servers
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/.benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.demo: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[local]'
	touch $@

.venv/.test .venv/.benchmarks: .venv/.%: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[local,console,distributed]' --group $*
	touch $@
