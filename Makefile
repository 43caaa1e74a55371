# Each target sets up what it needs in .venv. To choose the build of torch, name it: make demo TORCH=torch
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
IN_PARALLEL ?= --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test lint test-install test-spandrel test-oldest test-comfyui

demo: .venv/.installed
	$(BIN)/steadyframe demo --force

test: .venv/.installed-dev
	$(BIN)/pytest $(IN_PARALLEL)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-install:
	PYTHON='$(PYTHON)' TORCH='$(TORCH)' tests/install.sh

# The example workflow in a real host that has the nodes' requirements: make test-comfyui COMFYUI=folder COMFYUI_PYTHON=python
test-comfyui: .venv/.installed-dev
	COMFYUI='$(COMFYUI)' COMFYUI_PYTHON='$(or $(COMFYUI_PYTHON),$(PYTHON))' $(BIN)/pytest tests/test_comfyui.py -k real_host

# spandrel needs torchvision, which does not import beside every build of torch, so it has an environment of its own.
test-spandrel:
	$(PYTHON) -m venv .venv-spandrel
	.venv-spandrel/bin/pip install --quiet --upgrade 'pip>=25.1'
	.venv-spandrel/bin/pip install --quiet torch torchvision --editable '.[spandrel]' --group test
	.venv-spandrel/bin/pytest tests/models/test_formats.py tests/test_real_models.py -k spandrel

# Every dependency at the lowest version that pyproject.toml allows. To run some tests alone: TESTS=tests/media
# Their own dependencies are the newest, and deprecate what they call. torch 2.11 warns of its own way of reading a .pt2.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	$(PYTHON) scripts/floors.py > .venv-oldest/floors.txt
	.venv-oldest/bin/pip install --quiet --upgrade 'pip>=25.1'
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/floors.txt --editable '.[app,cluster,onnx]' --group test
	.venv-oldest/bin/pytest $(IN_PARALLEL) -W ignore::DeprecationWarning -W 'ignore:The given buffer is not writable' $(TESTS)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade 'pip>=25.1'
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[app,cluster,onnx,transformers]' --group dev
	touch $@
