PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n auto --dist worksteal $(PYTEST_ARGS)

.PHONY: demo test lint bench prove full mutate fuzz

demo: $(VENV)/.product
	$(BIN)/queen-release rehearse

test: $(VENV)/.test
	$(PYTEST)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.bench
	PYTHONPATH=tests $(BIN)/python benchmarks/bench.py
	PYTHONPATH=tests $(BIN)/python benchmarks/refusals.py

# All the evidence. docs/evidence.md says what each part shows.
prove: full mutate fuzz

full: $(VENV)/.test
	$(PYTEST) --full

mutate: $(VENV)/.test
	$(BIN)/python tests/tools/mutate.py

fuzz: $(VENV)/.test $(VENV)/.fuzz
	PYTHONPATH=tests $(BIN)/python tests/tools/fuzz.py

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.%: $(VENV)/.product
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
