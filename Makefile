PYTHON ?= python3
BIN := .venv/bin
CORPUS ?= .corpus

.PHONY: demo test bench

demo: .venv/.has-wordpiece
	$(BIN)/python examples/demo.py

test: .venv/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q --numprocesses 2 --dist loadgroup

bench: .venv/.has-bench
	$(BIN)/pip install --quiet --no-deps sockeye==3.1.34  # its own pins predate this torch
	test -f $(CORPUS)/lines.txt || $(BIN)/python -m benchmarks.corpus $(CORPUS)
	$(BIN)/python -m benchmarks.run $(CORPUS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs the project with the extra that the stamp is named after.
.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
