PYTHON ?= python3
BIN := .venv/bin
# The versions that the project is tested with. `make install CONSTRAINTS=` takes the newest instead.
CONSTRAINTS ?= -c constraints.txt

.PHONY: install test lint docs figures comparison bench bench-gpu

install: .venv/.installed

# A .venv whose first install failed is made again, so that another PYTHON= takes effect.
.venv/.installed: pyproject.toml constraints.txt
	if [ -e .venv/.unfinished ]; then rm -rf .venv; fi
	test -x $(BIN)/python || { mkdir -p .venv && touch .venv/.unfinished && $(PYTHON) -m venv .venv; }
	$(BIN)/python -m pip install $(CONSTRAINTS) -e ".[dev]"
	rm -f .venv/.unfinished
	touch $@

.venv/.peers: .venv/.installed
	$(BIN)/python -m pip install $(CONSTRAINTS) -e ".[bench]"
	touch $@

test: install
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/mkdocs build --strict

figures: install
	$(BIN)/fairexp figures $(ARGS)

comparison: install
	$(BIN)/python -m benchmarks.all_methods $(ARGS)

bench: .venv/.peers
	$(BIN)/python -m benchmarks.peers

bench-gpu: install
	$(BIN)/pytest tests/training/test_gpu.py
	$(BIN)/python -m benchmarks.gpu
