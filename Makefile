PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
# Tests compare exact results, so development uses one torch release. The package itself accepts 2.11 and newer.
TORCH ?= torch==2.13.0

.PHONY: install demo test lint bench gpu-check

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/select-lightning fit --config demo.yaml $(if $(wildcard runs/demo/config.yaml),--ckpt_path last)

test: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal

node_modules: package-lock.json
	npm ci --silent
	touch $@

lint: install node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

# make bench ROOT=/data/SemanticKITTI; without ROOT the scans are simulated.
bench: install
	$(BIN)/python benchmarks/run.py $(if $(ROOT),--root "$(ROOT)") $(OPTIONS)

gpu-check: install
	$(BIN)/python benchmarks/gpu_check.py $(if $(ROOT),--root "$(ROOT)")
