PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install -q -c constraints.txt
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
# A .venv that is missing, broken, or made by too old a Python is made anew.
NEW_VENV := $(shell $(BIN)/python $(IS_RECENT) 2>/dev/null || echo venv)

.PHONY: train test browser lint speed venv

train: .venv/.train
	$(BIN)/python main.py train $(ARGS)

# Many tests start a process, and each would compile the package again where Python is told to write no bytecode.
test: lint browser
	$(BIN)/python -m compileall -q icm
	$(BIN)/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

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
	$(INSTALL) -e '.[peers]'
	$(BIN)/python -m benchmarks.speed $(ARGS)

venv:
	@$(PYTHON) $(IS_RECENT) || { \
		echo "icm needs Python 3.11 or newer, and $(PYTHON) is not. Name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/.train: requirements.txt constraints.txt $(NEW_VENV)
	$(INSTALL) -r requirements.txt
	@touch $@

# MiniHack's NLE demands an older Gymnasium than the tests use, though it runs on theirs.
.venv/.test: requirements.txt requirements-dev.txt constraints.txt pyproject.toml $(NEW_VENV)
	$(INSTALL) -r requirements-dev.txt
	$(INSTALL) --no-deps --only-binary nle minihack==1.0.2 nle==1.3.0 || echo "MiniHack's tests will be skipped."
	@touch $@
