PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench check-wheel

demo: .venv/installed
	$(BIN)/fieldmark demo

test: .venv/installed
	$(BIN)/python -m pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python benchmarks/transr_speed.py

# Runs the demo from a built wheel, outside the checkout, so that a missing recipe or template shows.
check-wheel: .venv/installed
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
	$(BIN)/pip install --quiet --no-deps --target "$$work" . && \
	cd "$$work" && test -f fieldmark/web/static/page.js && "$(CURDIR)/$(BIN)/python" -m fieldmark demo >/dev/null

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	touch $@
