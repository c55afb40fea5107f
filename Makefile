PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
SPEC := pyproject.toml constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Containers often set it, and every process that the tests start would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run calibrate lab study test check lint page browser chromium-package engine bench bench-gpu fit profile docs

run: .venv/base.stamp
	$(BIN)/halfbyte serve $(ARGS)

calibrate: .venv/calibrate.stamp
	$(BIN)/halfbyte calibrate $(ARGS)

lab: .venv/calibrate.stamp
	$(BIN)/halfbyte lab $(ARGS)

study: .venv/calibrate.stamp
	$(BIN)/python -m halfbyte.app.cli.lab_study

# The page's checks and Chromium's package need no Python environment, so they run while pip installs it.
test:
	$(MAKE) --jobs 3 lint page browser engine
	$(PYTEST) $(ARGS)

check:
	$(MAKE) --jobs 2 lint page engine
	$(PYTEST) -m "not slow" tests/app/server tests/simulator tests/test_*.py $(ARGS)

page: node_modules/.package-lock.json
	npm run --silent check

browser: chromium-package .venv/test.stamp
	$(BIN)/python -m tests.browser.chromium

chromium-package:
	PYTHONPATH=tests/browser $(PYTHON) -c 'import chromium; chromium.install_package()'

# Compiled here once, or each of pytest's workers would compile it.
engine: .venv/test.stamp
	$(BIN)/halfbyte simulate > /dev/null

lint: .venv/test.stamp build/mypy/halfbyte
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=build/mypy $(BIN)/lint-imports --no-cache
	$(BIN)/mypy -p halfbyte

bench: browser
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: .venv/test.stamp
	$(BIN)/python -m benchmarks.gpu

fit: .venv/test.stamp
	$(BIN)/python -m halfbyte.simulator.tuning decode
	$(BIN)/python -m halfbyte.simulator.tuning train
	$(BIN)/python -m halfbyte.simulator.tuning sync
	$(BIN)/python -m halfbyte.simulator.tuning time
	$(BIN)/python -m halfbyte.simulator.tuning stability

profile: .venv/base.stamp
	$(BIN)/python -m halfbyte.simulator.tuning.pooling

docs: .venv/base.stamp
	$(BIN)/python -m docs.tables
	$(BIN)/python -m docs.examples

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "halfbyte needs Python 3.11 or later. Name one: make run PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/base.stamp: $(SPEC) | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

# The tests import a small part of torch, transformers and plotly, and compiling it all is most of the install.
.venv/test.stamp: INSTALL += --no-compile

.venv/%.stamp: $(SPEC) | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	@touch $@ .venv/base.stamp

node_modules/.package-lock.json: package-lock.json
	@command -v npm > /dev/null || { echo "Checking the page's code needs Node 20 or later, with npm."; exit 1; }
	npm ci --silent --no-audit --no-fund

# mypy and import-linter cannot follow setuptools' package-dir, so they get the installed layout as links.
build/mypy/halfbyte:
	mkdir -p $@
	ln -s ../../../app ../../../kernels ../../../simulator $@
