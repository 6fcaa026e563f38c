PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
TESTS ?= not slow

.PHONY: demo test test-all lint pytest results install

demo: install
	$(BIN)/safeshift demo

test: install
	$(MAKE) --jobs 2 lint pytest

test-all:
	$(MAKE) test TESTS=

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m '$(TESTS)'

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
