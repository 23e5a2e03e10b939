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

# The tests' models are tiny, and more threads would only wait for each other. The third worker
# keeps two cores busy while a test waits for Flower, whose many processes then find bytecode.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q marketplace seller_client buyer_client strategies
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 3 --dist worksteal

# The containers use every core, and the embedded run must too if the last digits are to agree.
test-compose: $(INSTALLED)
	env -u OMP_NUM_THREADS $(BIN)/python -m pytest -m compose tests/compose

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(INSTALLED)
	$(BIN)/uv pip compile --quiet --all-extras --no-header --no-annotate \
		--python $(BIN)/python pyproject.toml -o requirements.lock
