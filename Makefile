# Needs only Python 3.11 or later, make and git. docs/development.md describes each target.

PYTHON ?= python3
BIN := .venv/bin
ARGS ?=

.DEFAULT_GOAL := help
.PHONY: help demo test test-fast lint crds bench faults screenshots constraints

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

demo: .venv/.installed-sandbox ## Play a story on a local control plane; ARGS=--once exits after it
	@exec $(BIN)/trainingclusters demo $(ARGS)

test: .venv/.installed-dev ## Run every test; ARGS go to pytest
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

test-fast: .venv/.installed-dev ## Run the tests that need no control plane
	$(BIN)/pytest --numprocesses 2 --dist worksteal --ignore tests/e2e $(ARGS)

lint: .venv/.installed-dev ## Check style, types and the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy operator/trainingclusters tests/support $(wildcard benchmarks)
	$(BIN)/lint-imports

crds: .venv/.installed-sandbox ## Regenerate crds/ and the chart's copy from the models
	$(BIN)/python -c "from pathlib import Path; from trainingclusters.api import crds; \
	[Path('crds', d['spec']['names']['plural'] + '.yaml').write_text(crds.to_yaml(d), 'utf-8') for d in crds.definitions()]"
	cp crds/*.yaml charts/trainingclusters/files/crds/

bench: .venv/.installed-dev ## Run the benchmark
	$(BIN)/python -m benchmarks $(ARGS)

faults: .venv/.installed-dev ## Run the operator under random faults; ARGS="--seed N --minutes M"
	$(BIN)/python -m tests.faults $(ARGS)

screenshots: .venv/.installed-dev ## Take the console's screenshots for the docs; needs chromium
	PYTHONPATH=. $(BIN)/python docs/images/console.py

# In an environment of its own, so that nothing left over in .venv is pinned.
constraints: ## Pin the newest releases that pyproject.toml allows
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(PYTHON) -m venv "$$scratch"; \
	"$$scratch/bin/pip" install --quiet --no-compile --editable '.[sandbox,dev]'; \
	"$$scratch/bin/pip" list --format=freeze --exclude-editable --exclude pip --exclude setuptools > "$$scratch/pins"; \
	{ echo '# Written by `make constraints`.'; cat "$$scratch/pins"; } > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed-sandbox: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing the libraries into .venv'
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sandbox]'
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing the libraries and development tools into .venv'
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sandbox,dev]'
	@touch $@ .venv/.installed-sandbox
