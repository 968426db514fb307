PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
CORE := .venv/.installed-core
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: setup reproduce test test-slow lint bench site lab lock

setup: $(READY)

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --no-deps --requirement requirements.lock
	$(INSTALL) --no-deps --no-build-isolation --editable .
	touch $@ $(CORE)

# Only what the studies need, at the locked versions.
$(CORE): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --constraint requirements.lock hatchling editables
	$(INSTALL) --constraint requirements.lock --no-build-isolation --editable .
	touch $@

reproduce: $(CORE)
	$(BIN)/compendium fetch > /dev/null || echo "Continuing without the missing records." >&2
	$(BIN)/compendium run

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(TESTS)

test-slow: $(READY)
	$(BIN)/pytest -m slow

bench: $(READY)
	$(BIN)/compendium fetch marinarium > /dev/null
	$(BIN)/python -m benchmarks $(ROWS)

site: $(READY)
	$(BIN)/python -m docs.site _site

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lab: $(READY)
	$(BIN)/jupyter lab notebooks

# Every extra but deep, whose PyTorch takes gigabytes.
LOCKED_EXTRAS = ardupilot parquet px4 ros cluster site lab dev
# For maintainers, after a change to the dependencies. Needs uv.
lock:
	uv pip compile pyproject.toml $(LOCKED_EXTRAS:%=--extra %) --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
