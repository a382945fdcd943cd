ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

.PHONY: demo docs test

demo: .venv/installed
	$(BIN)/python docs/examples/el_nino.py output

docs: .venv/installed
	$(BIN)/sphinx-build -q -W --keep-going docs output/site

test: export OMP_NUM_THREADS = 1
test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist worksteal --tb=native

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[test]"
	$(BIN)/python -c "open('$@', 'wb').close()"
