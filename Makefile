PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test lint speed

train: .venv/.train
	$(BIN)/python main.py train $(ARGS)

test: lint
	$(BIN)/python -m pytest -q -n 2 $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: .venv/.test
	$(BIN)/python -m pip install -q -e '.[peers]'
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.train: requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -r requirements.txt
	@touch $@

.venv/.test: requirements.txt requirements-dev.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -r requirements-dev.txt
	@touch $@
