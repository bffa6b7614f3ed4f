PYTHON ?= python3
BIN := .venv/bin
# uv takes a tenth of pip's time, but does not read pip's settings, such as a mirror.
install = $(BIN)/uv pip install -q --compile-bytecode -p $(BIN)/python -e $(1) || $(BIN)/python -m pip install -q -e $(1)

.PHONY: demo test lint bench

demo: .venv/.package
	$(BIN)/stacking demo

test: .venv/.tools
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.tools
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "This needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv

.venv/.package: setup.cfg pyproject.toml | $(BIN)/python
	$(call install,.)
	@touch $@

.venv/.tools: setup.cfg pyproject.toml | $(BIN)/python
	$(call install,'.[test]')
	@touch $@ .venv/.package
