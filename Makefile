PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint kafka bench chaos dashboards

demo: .venv/has-base
	$(BIN)/trackmatch demo $(ARGS)

# Most of the time goes on waiting for servers, so more processes than cores pay. ARGS=-n0 runs one.
test: .venv/has-dev
	$(BIN)/python -m pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --explicit-package-bases deploy/grafana deploy/image
	$(BIN)/lint-imports

kafka: .venv/has-dev
	$(BIN)/python -m tests.broker

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

chaos: .venv/has-dev
	$(BIN)/python -m tests.worker.chaos $(ARGS)

dashboards: .venv/has-dev
	$(BIN)/python -m deploy.grafana.build

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("Python 3.15+ is needed: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

# Each target installs only the extra that it needs.
.venv/has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing trackmatch with its $* libraries into .venv. That takes a minute or so, once for each set."
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
