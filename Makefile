PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench check-wheel check-git

demo: .venv/installed
	$(BIN)/fieldmark demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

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
cd "$$work" && (cd fieldmark && ls web/static/page.js web/static/icon.svg report/templates/report.css web/review/review.js web/common/parts.js py.typed vision/recipes/tcnn.toml) && \
"$(CURDIR)/$(BIN)/python" -m fieldmark demo --set image_size=56 --set precision=fp32 >/dev/null
endef

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	touch $@
