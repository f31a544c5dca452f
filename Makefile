PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked --all-extras

.PHONY: demo test benchmark

test: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) pytest

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
