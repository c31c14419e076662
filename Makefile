# Every target sets up .venv itself. Choose the interpreter with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
BIN := .venv/bin
BENCH := .venv-bench
# Two processes of one thread each.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

.PHONY: reproduce test nbval check lint book browser lab bench constraints

reproduce: .venv/.notebooks,models
	$(BIN)/icml25 run --all --profile quick --out runs/quick

test nbval check: export PYTHONPATH := $(CURDIR)/tests/startup

# The dev extra includes the book's. Tests are dealt out one at a time, or in a group that shares a dear fixture.
test: .venv/.dev
	touch .venv/.book
	$(BIN)/python -m compileall -q lib
	$(MAKE) --jobs 2 lint nbval book browser
	$(PYTEST) --dist loadgroup

nbval: .venv/.dev
	$(PYTEST) --dist loadscope --nbval --nbval-current-env --nbval-sanitize-with tests/nbval.cfg notebooks/*.ipynb

check: lint
	$(PYTEST) --dist worksteal -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

book: .venv/.book
	$(BIN)/jupyter-book build . --all --warningiserror --keep-going --quiet

# The browser tests take the Chromium on the PATH, or else Playwright's. Root on Debian gets Debian's.
browser: .venv/.dev
	@command -v chromium > /dev/null \
	|| { [ "$$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release && apt-get update -qq \
	     && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium; } \
	|| $(BIN)/playwright install --only-shell chromium

lab: .venv/.lab
	$(BIN)/jupyter lab notebooks

# Run a few with, for example, `make bench ONLY="spiking leaderboard"`.
bench: $(BENCH)/.peers
	$(BENCH)/bin/python -m benchmarks $(ONLY)

# The libraries that do the arithmetic keep the versions of constraints.txt.
$(BENCH)/.peers: pyproject.toml constraints.txt benchmarks/requirements.txt
	$(PYTHON) -m venv --clear $(BENCH)
	grep -E '^(highspy|numba|numpy|pandas|peft|scipy|snntorch|torch|transformers)==' constraints.txt > $(BENCH)/pins.txt
	$(BENCH)/bin/pip install --quiet --no-compile --constraint $(BENCH)/pins.txt --editable . --requirement benchmarks/requirements.txt
	touch $@

# Pin what pyproject.toml asks for, for every Python that it allows. UPGRADE=--upgrade moves old pins.
constraints:
	$(PYTHON) -m venv --clear _build/pins
	_build/pins/bin/pip install --quiet uv
	_build/pins/bin/uv pip compile --quiet pyproject.toml --extra dev --extra mujoco --universal --python-version 3.11.0 \
	  --no-header --no-annotate --output-file constraints.txt $(UPGRADE)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "icml25 needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@
