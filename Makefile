PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/hpm pretrain

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.py constraints.txt | $(BIN)/python
	$(INSTALL) '.[det,seg]'
	touch $@

.venv/installed-dev: setup.py constraints.txt | $(BIN)/python
	$(INSTALL) '.[det,seg,dev]'
	touch $@ .venv/installed
