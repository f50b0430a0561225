PYTHON ?= $(if $(filter Windows_NT,$(OS)),python,python3)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test test-fast lint

demo: .venv/installed
	$(BIN)/kb-distill ingest corpora/handbook.pdf --kb demo-kb --budget 9m
	$(BIN)/kb-distill ask --kb demo-kb --file corpora/demo.questions.jsonl

test: lint
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

test-fast: .venv/installed
	$(BIN)/python -m pytest --numprocesses 2 -m "not model"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --editable ".[dev]"
	$(PYTHON) -c "open('$@', 'w').close()"
