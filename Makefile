PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: replicate real test test-quick test-site test-slurm test-wheel lint lab notebooks answers docs

replicate: $(READY)
	$(BIN)/tdlib replicate quick

real: $(READY)
	$(if $(DATA),,$(BIN)/tdlib fetch real)
	$(BIN)/tdlib replicate real $(if $(DATA),--data "$(DATA)")

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest tests notebooks -n logical --maxprocesses 4 --dist loadscope \
		--nbval --nbval-current-env --nbval-sanitize-with notebooks/nbval.cfg

test-quick: $(READY)
	$(BIN)/pytest -m "not slow"

test-site: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest tests/browser

test-slurm: $(READY)
	scripts/with_slurm.sh $(BIN)/pytest tests/slurm

test-wheel: $(READY)
	scripts/try_wheel.sh $(BIN)/python

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: $(READY)
	$(BIN)/jupyter lab --LabApp.app_settings_dir=docs/lab --LabApp.default_url=/lab/tree/notebooks/00_start_here.ipynb

docs: $(READY)
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --write-all --conf-dir docs . outputs/site
	@echo "The site is outputs/site/index.html"

notebooks: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python scripts/refresh_notebooks.py notebooks/*.ipynb

answers: $(READY)
	$(BIN)/python scripts/refresh_notebooks.py --published notebooks/*.ipynb

# pip would compile the libraries, and their tests, on one core. It too skips a file that does not compile.
$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --no-compile --editable ".[dev]"
	$(BIN)/python -m compileall -qq -j0 -x 'site-packages/.*/tests/' $(VENV)/lib tdlib || true
	touch $@
