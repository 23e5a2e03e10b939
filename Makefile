PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c requirements.lock
# Each of these marks a larger installation than the one before.
FOR_DEMO := .venv/.for-demo
FOR_USE := .venv/.for-use
INSTALLED := .venv/.installed
LOWEST := .venv-lowest
SERVING := .venv-serving

.PHONY: install demo test test-processes test-lowest test-compose test-serving lint lock

install: $(FOR_USE)

$(BIN)/uv:
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c requirements.lock uv

# PyTorch brings gigabytes of CUDA's libraries, and the demo's study does not need it.
$(FOR_DEMO): pyproject.toml requirements.lock | $(BIN)/uv
	printf 'torch\ntorchvision\n' > .venv/later.txt
	$(INSTALL) --excludes .venv/later.txt -e .
	touch $@

$(FOR_USE): pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) -e '.[bench,encoders]'
	touch $(FOR_DEMO) $@

$(INSTALLED): pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) -e '.[bench,dev,encoders]'
	touch $(FOR_DEMO) $(FOR_USE) $@

demo: $(FOR_DEMO)
	$(BIN)/fedmarket run

# The tests' models are tiny, and more threads would only wait for each other. The third worker
# keeps two cores busy while a test waits. The processes that tests start then find bytecode.
test: $(INSTALLED)
	$(BIN)/python -m compileall -q marketplace seller_client buyer_client strategies
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 3 --dist worksteal

# Real SuperLinks, crashes and the wheel. Nearly all of their time goes into starting Python.
test-processes: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 -m processes tests/formats tests/integration

# The quick tests, with each direct dependency at the lowest version that pyproject.toml allows.
test-lowest: $(LOWEST)/.installed
	OMP_NUM_THREADS=1 $(LOWEST)/bin/python -m pytest tests/unit tests/formats

# It is made anew, since uv would keep any version that is installed and still allowed.
$(LOWEST)/.installed: pyproject.toml | $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST)/bin/python --resolution lowest-direct \
		-e '.[bench,encoders]' 'pytest>=8' 'grimp>=3'
	touch $@

# The containers use every core and all of its instructions. The embedded run must too, if the last
# digits are to agree.
test-compose: $(INSTALLED)
	env -u OMP_NUM_THREADS -u OPENBLAS_CORETYPE -u NPY_DISABLE_CPU_FEATURES \
		$(BIN)/python -m pytest -m compose tests/compose

# MLflow gets an environment of its own, as it would where a model is served.
test-serving: $(INSTALLED)
	test -d $(SERVING) || $(BIN)/uv venv --quiet --python $(BIN)/python $(SERVING)
	$(BIN)/uv pip install --quiet --python $(SERVING)/bin/python mlflow onnx onnxruntime
	PATH="$$PATH:$(CURDIR)/$(SERVING)/bin" $(BIN)/python -m pytest -m serving tests/integration/test_serving.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(INSTALLED)
	$(BIN)/uv pip compile --quiet --all-extras --no-header --no-annotate \
		--python $(BIN)/python pyproject.toml -o requirements.lock
