PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin

# Container images often set this. The package is installed as source, so each of the tests'
# hundreds of processes would then compile it again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check generate bench bundle

# Each set of packages is installed once, and again when its requirements change.
.venv/installed: pyproject.toml .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/boros-mcp demo

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: .venv/installed-dev
	$(BIN)/python -m codegen

bench: .venv/installed-dev
	$(BIN)/python -m bench $(ARGS)

bundle: .venv/installed-dev
	$(BIN)/python -m bundle
