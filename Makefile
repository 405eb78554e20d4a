# Every target sets up what it needs in local virtual environments.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode
export UV_NATIVE_TLS := 1
export NODE_PATH := $(CURDIR)/build/node/node_modules
# The quick tests among those that need no framework.
QUICK := $(addprefix tests/,axes core extending files/test_mapping.py files/test_windows.py lowering ops passes script test_reference.py) \
	--ignore tests/script/test_load.py --ignore tests/script/test_rules.py

.PHONY: demo check test test-oldest test-slow lint benchmark published-environments

demo: .venv/.runtime
	$(BIN)/python examples/demo.py

check: lint
	$(BIN)/pytest -q -n 2 -m "not slow and not long" $(QUICK)

test: test-oldest .venv/.test .venv-paddle2/.ready .venv-onnxruntime16/.ready .venv-torch/.ready build/node/.ready
	rm -rf build/census
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder -m "not slow and not census"
	$(BIN)/pytest -q -m census

test-oldest: .venv-oldest/.ready
	.venv-oldest/bin/python -m tests.oldest

test-slow: .venv/.test .venv-paddle2/.ready .venv-onnxruntime16/.ready build/node/.ready
	$(BIN)/pytest -q -m slow

benchmark: .venv/.test .venv-torch/.ready
	$(BIN)/python benchmarks/compare.py
	$(BIN)/python benchmarks/compare_jax.py
	$(BIN)/python benchmarks/scaling.py

published-environments: .venv/.test .venv-paddle2/.ready .venv-keras1/.ready .venv-tensorflow213/.ready .venv-tensorflow214/.ready build/node/.ready

lint: .venv/.check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.runtime: pyproject.toml | $(BIN)/uv
	$(INSTALL) --python .venv --editable ".[fast]"
	touch $@

.venv/.check: pyproject.toml | $(BIN)/uv
	$(INSTALL) --python .venv --editable . --group check
	touch $@

.venv/.test: pyproject.toml | $(BIN)/uv
	$(INSTALL) --python .venv --editable . --group test
	touch $@

.venv-paddle2/.ready: pyproject.toml | $(BIN)/uv
	$(BIN)/python -m venv --without-pip .venv-paddle2
	$(INSTALL) --python .venv-paddle2 --group paddle2
	touch $@

# On Linux, PyPI's PyTorch is a CUDA build of several GB. pip, unlike uv, heeds its own settings, so a CPU
# build is taken wherever those offer one, as PIP_EXTRA_INDEX_URL or PIP_FIND_LINKS can.
.venv-torch/.ready: pyproject.toml | $(BIN)/uv
	$(BIN)/python -m venv .venv-torch
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('$<', 'rb'))['dependency-groups']['torch'])" \
		| xargs .venv-torch/bin/pip install --quiet --disable-pip-version-check --no-compile
	touch $@

.venv-onnxruntime16/.ready: pyproject.toml | $(BIN)/uv
	$(BIN)/python -m venv --without-pip .venv-onnxruntime16
	$(INSTALL) --python .venv-onnxruntime16 --group onnxruntime16
	touch $@

# These frameworks have no builds for a newer Python.
.venv-keras1/.ready: OLD_PYTHON = python3.7
.venv-tensorflow213/.ready .venv-tensorflow214/.ready: OLD_PYTHON = python3.10
.venv-keras1/.ready .venv-tensorflow213/.ready .venv-tensorflow214/.ready: .venv-%/.ready: pyproject.toml | $(BIN)/uv
	$(OLD_PYTHON) -m venv .venv-$*
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('$<', 'rb'))['dependency-groups']['$*'])" \
		| xargs .venv-$*/bin/pip install --quiet --disable-pip-version-check
	touch $@

.venv-oldest/.ready: pyproject.toml | $(BIN)/uv
	$(BIN)/python -m venv --without-pip .venv-oldest
	$(INSTALL) --python .venv-oldest --editable . --group oldest
	touch $@

# Without npm, the tests that run TensorFlow.js and onnxruntime-web are skipped.
build/node/.ready: Makefile
	mkdir -p build/node
	if command -v npm; then npm install --silent --no-audit --prefix build/node @tensorflow/tfjs@4.22.0 onnxruntime-web@1.31.1; fi
	touch $@
