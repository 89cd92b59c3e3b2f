PYTHON ?= python3
BIN := .venv/bin
CORPUS ?= .corpus
OLDEST := .venv/oldest
PYTEST := -m pytest -q --numprocesses 2 --dist loadgroup
CORE_TESTS := tests/hf tests/builders tests/engines tests/tokenizing tests/parallel tests/sources tests/rows tests/test_api.py
CORE_TESTS += tests/loading/test_boundaries.py

.PHONY: demo test test-compatibility test-install lock bench

demo: .venv/.has-package
	$(BIN)/python examples/demo.py

test: .venv/.has-test $(OLDEST)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python $(PYTEST)
	$(OLDEST)/bin/python $(PYTEST) $(CORE_TESTS)

# Other Pythons, each release of tokenizers, and resolving beside the frameworks. PYTHONS names the interpreters.
PYTHONS ?= python3.12 python3.13 python3.14
test-compatibility: .venv/.has-test $(OLDEST)/.has-test
	$(BIN)/python -m tests.compatibility $(PYTHONS)

# Installs what is committed, as a wheel and by a git URL, each into a clean environment with no extras.
test-install:
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; cd "$$work"; \
	$(PYTHON) -m pip wheel --quiet --no-deps "git+file://$(CURDIR)"; \
	for source in "$$work"/*.whl "git+file://$(CURDIR)"; do \
		cd "$$(mktemp -d "$$work/XXXXXX")"; $(PYTHON) -m venv env; env/bin/pip install --quiet "$$source"; \
		HF_DATASETS_CACHE=cache env/bin/python -P "$(CURDIR)/tests/installed.py"; \
	done

# Pins the newest releases, and the oldest that pyproject.toml admits.
lock: .venv/.has-test
	$(BIN)/python -m tests.compatibility --lock

bench: .venv/.has-bench
	$(BIN)/pip install --quiet --no-deps sockeye==3.1.34  # its own pins predate this torch
	$(BIN)/pip uninstall --quiet --yes torchvision  # litdata's does not match this torch, and would break TRL
	test -d .venv/peer || ($(PYTHON) -m venv .venv/peer && .venv/peer/bin/pip install --quiet tokenizers==1.0.1 datasets psutil)
	test -f $(CORPUS)/lines.txt || $(BIN)/python -m benchmarks.corpus $(CORPUS)
	test -f $(CORPUS)/wide/lines-large.txt || $(BIN)/python -m benchmarks.texts $(CORPUS)
	$(BIN)/python -m benchmarks.run $(CORPUS) $(SECTIONS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-test: pyproject.toml requirements/newest.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements/newest.txt --editable ".[test]"
	touch $@

$(OLDEST)/.has-test: pyproject.toml requirements/oldest.txt | $(BIN)/python
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/pip install --quiet --constraint requirements/oldest.txt --editable ".[test-core]"
	touch $@

.venv/.has-package: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# Installs the project with the extra that the stamp is named after.
.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
