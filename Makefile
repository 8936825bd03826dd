# TensorFlow and GPy have no build for Python 3.15 yet. Every target that needs .venv builds it first.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) $(MAMBA_EXE) $(CONDA_EXE))

.PHONY: install demo test test-backends test-torch test-cluster test-wheel lint gpu mpi torch bench r cupy jax

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) -V | grep -qF ' $(VERSION).' || { echo "plantbench needs Python $(VERSION): make PYTHON=/path/to/it." >&2; exit 2; }
	@test ! -d .venv || $(BIN)/python -V | grep -qF ' $(VERSION).' || { echo ".venv has another Python than $(VERSION). Delete it, and run this again." >&2; exit 2; }
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/plantbench run demo

test: install
	$(BIN)/pytest -n 2 --dist loadgroup -m 'not cluster and not backends and not torch'

test-backends: jax
	$(BIN)/pytest -n 2 tests/models/test_compiled_epochs.py -m backends
	KERAS_BACKEND=jax PYTHONPATH=.venv/jax $(BIN)/pytest -n 2 tests/models/test_compiled_epochs.py

test-torch: torch
	$(BIN)/pytest -n 2 --dist loadgroup tests/others -m torch

# Needs root, a running SLURM, and `make mpi r cupy torch`. See docs/architecture.md.
test-cluster: install
	$(BIN)/pytest -n 2 --dist worksteal -m cluster

test-wheel:
	bash tests/install.sh $(PYTHON)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu mpi torch bench: install
	$(INSTALL) --editable '.[$@]'

# These two are for tests. They lie beside the environment, where nothing else finds them.
cupy: install
	test -d .venv/cupy || $(INSTALL) --no-compile --target .venv/cupy cupy-cuda12x

jax: install
	test -d .venv/jax || $(INSTALL) --no-deps --target .venv/jax jax jaxlib

# Into .venv/r, where plantbench looks first. ABI mode needs no compiler, and no R to build against.
r: install
	@test -n "$(CONDA)" || { echo "make r needs micromamba, mamba or conda on the PATH, or CONDA=/path/to/it." >&2; exit 2; }
	test -x .venv/r/bin/R || "$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/.venv/r" --file r-environment.yml
	RPY2_CFFI_MODE=ABI $(INSTALL) --editable '.[r]'
