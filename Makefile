PYTHON ?= python3
VENV ?= .venv
DIST ?= dist
BIN := $(VENV)/bin
BUILDER := $(VENV)/builder/bin/python
PYTEST := $(BIN)/pytest -n auto --dist loadgroup $(PYTEST_ARGS)

.PHONY: demo test quick lint bench dist pins prove full mutate fuzz

demo: $(VENV)/.product
	$(BIN)/queen-release rehearse

test: $(VENV)/.test
	$(PYTEST)

# The tests that need no root, no other Python and no program but cc and git, less the slow parts.
SLOW := commands downloads images reliability test_ci_recipes.py test_packaging.py
quick: $(VENV)/.test
	$(BIN)/pytest -n auto --dist worksteal -q -rfE --quick $(SLOW:%=--ignore=tests/%) $(PYTEST_ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache

# Every part runs, whatever the others miss. For one alone: `make bench BENCHMARKS=busy_host`.
BENCHMARKS ?= refusals crowd sizes busy_host bench
bench: $(VENV)/.bench
	@failed=; for part in $(BENCHMARKS); do \
	  printf '\n## %s\n\n' $$part; \
	  PYTHONPATH=tests $(BIN)/python -u benchmarks/$$part.py || failed="$$failed $$part"; \
	done; \
	[ -z "$$failed" ] || { echo "Missed a limit, or failed:$$failed" >&2; exit 1; }

# The same source gives the same bytes. `pip install -r dist/requirements.txt` holds every package,
# ours included, to its hash.
dist: $(BUILDER)
	rm -f '$(DIST)'/queen_supervisor_installer-*.whl
	env -u SOURCE_DATE_EPOCH $(BUILDER) -m hatchling build --target wheel --directory '$(DIST)'
	set -e; version=$$($(BUILDER) -m hatchling version); \
	hash=$$($(BUILDER) -m pip hash '$(DIST)'/queen_supervisor_installer-*.whl); \
	{ echo '--find-links .'; cat pins/run.txt; \
	  echo "queen-supervisor-installer==$$version --hash=$${hash##*=}"; } >'$(DIST)/requirements.txt'

# The newest packages that pyproject.toml allows, for every Python and platform, naming no index.
COMPILE := $(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.10 \
	--generate-hashes --only-binary :all: --emit-build-options --no-header --no-annotate
# Without this, every platform would be held to the older version that Intel Macs need.
NOT_INTEL := cryptography>=49; sys_platform != 'darwin' or platform_machine != 'x86_64'
pins: $(VENV)/.pins
	echo "$(NOT_INTEL)" | $(COMPILE) pyproject.toml --constraints - --output-file pins/run.txt
	echo hatchling | $(COMPILE) - --output-file pins/build.txt
	for platform in x86_64-apple-darwin aarch64-apple-darwin x86_64-manylinux_2_28 aarch64-manylinux_2_28; do \
	  $(BIN)/uv pip install --quiet --dry-run --target $(VENV)/empty --python-platform $$platform \
	    --requirements pins/run.txt || exit; \
	done

# All the evidence. docs/contributing/evidence.md says what each part shows.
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

$(VENV)/builder/bin/python: $(VENV)/builder/.pinned ;

$(VENV)/builder/.pinned: pins/build.txt
	$(PYTHON) -m venv --clear $(VENV)/builder
	$(VENV)/builder/bin/pip install --quiet --require-hashes -r pins/build.txt
	touch $@

$(VENV)/.%: $(VENV)/.product
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
