PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-compose lint lock

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet -c requirements.lock uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		-c requirements.lock -e '.[bench,dev,encoders]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/fedmarket run

# The tests' models are tiny, and more threads would only wait for each other.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal

test-compose: $(INSTALLED)
	$(BIN)/python -m pytest -m compose tests/compose

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(INSTALLED)
	$(BIN)/uv pip compile --quiet --all-extras --no-header --no-annotate \
		--python $(BIN)/python pyproject.toml -o requirements.lock
