# Every target sets up what it needs in .venv. ARGS goes to the tool: make test ARGS='-k formula'
PYTHON ?= python3
VERSIONS ?= 8.0 8.4 9 mariadb
BIN := .venv/bin
# Each worker has a database server of its own.
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 -ra

.PHONY: demo test lint bench test-servers test-faults
.NOTPARALLEL:

demo: .venv/.installed
	$(BIN)/pipeline demo $(ARGS)

test: .venv/.installed-dev
	$(PYTEST) $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-bench
	@$(BIN)/python -m benchmarks $(ARGS)

# A URL in PIPELINE_TEST_SERVER is set aside: it would be the same server each time.
test-servers: .venv/.installed-dev
	@failed=; for version in $(VERSIONS); do \
		echo "Server: $$version"; \
		PIPELINE_TEST_SERVER=$(filter container local,$(PIPELINE_TEST_SERVER)) PIPELINE_TEST_VERSION=$$version \
			$(PYTEST) -m mysql $(ARGS) || failed="$$failed $$version"; \
	done; \
	test -z "$$failed" || { echo "Failed on:$$failed"; exit 1; }

test-faults: .venv/.installed-dev
	PIPELINE_TEST_KILLS=100 $(PYTEST) tests/faults $(ARGS)

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@ .venv/.installed

# An environment that uv made has no pip, and is kept.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	test -f .venv/pyvenv.cfg || $(PYTHON) -m venv .venv
	test -f $@ || $(BIN)/python -m ensurepip --default-pip
