PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
TESTS ?= not slow
WORKERS ?= -n auto --maxprocesses 4 --dist worksteal
OLDEST ?= build/oldest

.PHONY: demo test test-all test-oldest lint pytest results install

demo: install
	$(BIN)/safeshift demo

test: install
	$(MAKE) --jobs 2 lint pytest

test-all:
	$(MAKE) test TESTS=

# Each lower bound in pyproject.toml becomes a pin, so pip also refuses bounds that cannot hold together.
test-oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	sed -nE 's/.*"([A-Za-z0-9-]+)(\[.*\])?>=([0-9.]+)".*/\1==\3/p' pyproject.toml > $(OLDEST)/pins.txt
	$(OLDEST)/bin/python -m pip install --quiet --disable-pip-version-check -c $(OLDEST)/pins.txt -e '.[dev]'
	$(OLDEST)/bin/pytest $(WORKERS) -m '$(TESTS)'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest $(WORKERS) -m '$(TESTS)'

# All of the page after the marker comes from the records.
results: install
	cd docs && sed '/^<!-- make results/q' results.md > results.new && echo >> results.new
	cd docs && ../$(BIN)/safeshift table ../benchmarks/records/papers --plots plots >> results.new
	mv docs/results.new docs/results.md

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@
