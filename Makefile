# Each target sets up what it needs in .venv. For a GPU, name another build: make demo TORCH=torch
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test lint test-install test-spandrel

demo: .venv/.installed
	$(BIN)/steadyframe demo --force

test: .venv/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-install:
	PYTHON='$(PYTHON)' TORCH='$(TORCH)' tests/install.sh

# spandrel needs torchvision, which does not import beside every build of torch, so it has an environment of its own.
test-spandrel:
	$(PYTHON) -m venv .venv-spandrel
	.venv-spandrel/bin/pip install --quiet torch torchvision --editable '.[spandrel]' pytest
	.venv-spandrel/bin/pytest tests/models/test_formats.py tests/test_real_models.py -k spandrel

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[cluster,onnx]' --group dev
	touch $@
