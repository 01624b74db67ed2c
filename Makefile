PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench check-wheel check-git

demo: .venv/installed
	$(BIN)/fieldmark demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py $(DATA)
	$(BIN)/python benchmarks/transr_speed.py
	$(BIN)/python benchmarks/dumps.py

# Each runs the demo from an installed copy, outside the checkout, so that a missing recipe or template shows.
check-wheel: .venv/installed
	$(call demo_from,.)

check-git: .venv/installed
	$(call demo_from,"git+file://$(CURDIR)")

define demo_from
work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
$(BIN)/pip install --quiet --no-deps --target "$$work" $(1) && \
cd "$$work" && test -f fieldmark/web/static/page.js -a -f fieldmark/py.typed -a -f fieldmark/vision/recipes/tcnn.toml && \
"$(CURDIR)/$(BIN)/python" -m fieldmark demo >/dev/null
endef

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	touch $@
