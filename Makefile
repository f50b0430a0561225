PYTHON ?= $(if $(filter Windows_NT,$(OS)),py -,python)$(shell cat .python-version)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEMO_TEACHER := HuggingFaceTB/SmolLM2-1.7B-Instruct# half the download of the larger default

# Libraries are compiled when they are first imported, which must be kept for the next process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast lint

demo: .venv/runnable
	$(BIN)/kb-distill ingest corpora/handbook.pdf --kb demo-kb --index-only --teacher $(DEMO_TEACHER)
	$(BIN)/kb-distill ask --kb demo-kb --file corpora/demo.questions.jsonl
	$(BIN)/kb-distill ingest --kb demo-kb --budget 4m

test: lint
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

test-fast: .venv/installed
	$(BIN)/python -m pytest --numprocesses 2 -m "not model"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: EXTRAS = [dev]
.venv/installed .venv/runnable: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --editable ".$(EXTRAS)"
	$(PYTHON) -c "open('$@', 'w').close()"
