PYTHON ?= python3
BIN := .venv/bin
CORPUS ?= .corpus
OLDEST_DATASETS := $(shell sed -n 's/.*"datasets>=\([0-9.]*\),.*/\1/p' pyproject.toml)

.PHONY: demo test test-install test-oldest bench

demo: .venv/.has-wordpiece
	$(BIN)/python examples/demo.py

test: .venv/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q --numprocesses 2 --dist loadgroup

# Installs what is committed, as a wheel and by a git URL, each into a clean environment with no extras.
test-install:
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; cd "$$work"; \
	$(PYTHON) -m pip wheel --quiet --no-deps "git+file://$(CURDIR)"; \
	for source in "$$work"/*.whl "git+file://$(CURDIR)"; do \
		cd "$$(mktemp -d "$$work/XXXXXX")"; $(PYTHON) -m venv env; env/bin/pip install --quiet "$$source"; \
		HF_DATASETS_CACHE=cache env/bin/python -P "$(CURDIR)/tests/installed.py"; \
	done

# `make test` runs on the newest datasets that is declared, and this on the oldest.
test-oldest:
	$(PYTHON) -m venv .venv/oldest
	.venv/oldest/bin/pip install --quiet --editable ".[test]" "datasets==$(OLDEST_DATASETS)"
	.venv/oldest/bin/pytest -q --numprocesses 2 --dist loadgroup

bench: .venv/.has-bench
	$(BIN)/pip install --quiet --no-deps sockeye==3.1.34  # its own pins predate this torch
	$(BIN)/pip uninstall --quiet --yes torchvision  # litdata's does not match this torch, and would break TRL
	test -f $(CORPUS)/lines.txt || $(BIN)/python -m benchmarks.corpus $(CORPUS)
	test -f $(CORPUS)/wide/lines-large.txt || $(BIN)/python -m benchmarks.texts $(CORPUS)
	$(BIN)/python -m benchmarks.run $(CORPUS) $(SECTIONS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs the project with the extra that the stamp is named after.
.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
