PYTHON ?= python3
BIN := .venv/bin
# Or each process that a test starts would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test lint install

install: .venv/installed

demo: .venv/installed
	$(BIN)/wsc sweep --config=configs/digits_nll.py --grid method=wsc,ce --workdir runs/demo

check: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet -c requirements.txt -c tests/constraints.txt -e ".[dev]"
	touch $@
