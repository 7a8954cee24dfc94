PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: demo test lint test-classic test-onedl

demo: .venv/installed
	$(BIN)/hpm pretrain

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The other stacks leave out the downloads and the long fault run.
test-classic test-onedl: test-%: .venv-%/installed
	.venv-$*/bin/python -m pytest --numprocesses 2 -m 'not hub and not slow'

.venv-classic/installed: .ci/classic.txt
	micromamba create --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge \
		python=3.10 'mmcv=2.1.0=cpu*' 'torchvision=*=cpu*' pip
	$(@D)/bin/python -m pip install --requirement $<
	$(@D)/bin/python -m pip install --no-deps --editable .
	touch $@

.venv-onedl/installed: .ci/onedl.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --requirement $<
	$(@D)/bin/python -m pip install --no-deps --editable .
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.py constraints.txt | $(BIN)/python
	$(INSTALL) '.[det,seg]'
	touch $@

.venv/installed-dev: setup.py constraints.txt | $(BIN)/python
	$(INSTALL) '.[det,seg,dev]'
	touch $@ .venv/installed
