PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked --all-extras

.PHONY: demo test test-services test-celery test-wheel test-oldest test-newest benchmark chromium

test: chromium $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) pytest --numprocesses=2 --dist=loadfile

test-services: chromium $(UV)
	$(RUN) pytest --numprocesses=2 --dist=loadfile tests/services

test-celery: $(UV)
	$(RUN) --group celery pytest --capture=no tests/services/celery_kill.py

# Other environments. NEWEST may be the path of an interpreter, and ARGS goes to pytest.
ENVIRONMENTS ?= $(CURDIR)/.tools
NEWEST ?= 3.13
OLDEST := $(ENVIRONMENTS)/oldest

test-wheel: $(UV)
	$(RUN) pytest tests/packaging/installed.py

test-oldest: chromium $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) "$(OLDEST)"
	$(UV) pip install --quiet --python "$(OLDEST)" --editable . --requirements pyproject.toml \
		--all-extras --group dev --constraints tests/packaging/oldest.txt
	NUMBA_CACHE_DIR="$(OLDEST)/kernels" PATH="$(OLDEST)/bin:$$PATH" \
		pytest --numprocesses=2 --dist=loadfile $(ARGS)

test-newest: chromium $(UV)
	UV_PROJECT_ENVIRONMENT="$(ENVIRONMENTS)/newest" $(RUN) --python "$(NEWEST)" \
		pytest --numprocesses=2 --dist=loadfile $(ARGS)

# The report's tests take the Chromium on the PATH. Root gets Debian's, and anyone else Playwright's.
chromium: $(UV)
	@command -v chromium >/dev/null || { \
		test "$$(id -u)" = 0 && command -v apt-get >/dev/null && apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium && \
		command -v chromium >/dev/null; \
	} || $(RUN) playwright install --only-shell chromium

# The values reach the script as environment variables, so neither make nor the shell reads them.
unexport INPUT METHOD FILL CONFIG
demo: export DEMO_INPUT := $(value INPUT)
demo: export DEMO_METHOD := $(value METHOD)
demo: export DEMO_FILL := $(value FILL)
demo: export DEMO_CONFIG := $(value CONFIG)
demo: $(UV)
	@test -d .venv || echo "Installing treeimpute, Airflow and Great Expectations into .venv."
	@$(UV) run --quiet --locked --no-dev --group demo --extra airflow python -m demo.run \
		--input="$$DEMO_INPUT" --method="$$DEMO_METHOD" --fill="$$DEMO_FILL" --config="$$DEMO_CONFIG"

benchmark: $(UV)
	$(RUN) --group peers python -m benchmarks.compare $(ARGS)

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv
