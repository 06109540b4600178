PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test browser lint speed

train: .venv/.train
	$(BIN)/python main.py train $(ARGS)

test: lint browser
	$(BIN)/python -m pytest -q -n 2 --dist loadfile $(ARGS)

# The report's page is tested in Chromium. Only root on Debian gets it installed; elsewhere those tests need it on PATH.
browser:
	@if ! command -v chromium >/dev/null && [ "$$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release; then \
		(apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
			chromium fonts-dejavu-core) >/dev/null || echo "Chromium could not be installed."; \
	fi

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
