PYTHON ?= python3
BIN := .venv/bin
PROTO := xapp/e2/beam/e2sm_beam
CHECK_PYTHON = $(if $(shell $(PYTHON) -c 'import sys; print("yes" * (sys.version_info >= (3, 15)))'),,\
	$(error beam-xapp needs Python 3.15 or later: run make PYTHON=/path/to/python3.15))

.PHONY: demo test test-fast test-install lint bench pins proto hooks

demo: .venv/.product
	$(BIN)/e2sim demo $(ARGS)

test: lint
	$(BIN)/pytest --cov --cov-report= --numprocesses=3 --dist=loadfile -m 'not exclusive' $(ARGS)
	$(BIN)/pytest -m exclusive $(ARGS) || [ $$? = 5 ]  # 5: ARGS selects no exclusive test
	$(BIN)/coverage report

test-fast: .venv/.test
	$(BIN)/pytest --numprocesses=2 --dist=worksteal -m 'not slow and not exclusive' $(ARGS)

# A plain `pip install .` ignores requirements.txt, and gets ricxappframe's protobuf 3.20.
test-install: | .venv/.python3.15
	$(BIN)/python -m venv --clear .venv/plain
	.venv/plain/bin/pip install --quiet --no-compile .
	cd .venv/plain && bin/pip check && bin/e2sim demo smooth --seconds 2

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: .venv/.bench
	$(BIN)/e2sim bench $(ARGS)

pins: .venv/.dev
	$(BIN)/python tools/pin_requirements.py

hooks: .venv/.dev .venv/.test
	$(BIN)/pre-commit install

# sed removes the runtime version check: protobuf 3.20 lacks its module, and loads the rest.
proto: .venv/.dev
	$(BIN)/python -m grpc_tools.protoc --proto_path=. --python_out=. --pyi_out=. $(PROTO).proto
	sed -i -e '/import runtime_version/d' -e '/^_runtime_version/,/^)/d' $(PROTO)_pb2.py

# The stamp is absent from a new clone, and from an environment of an older Python.
.venv/.python3.15:
	$(CHECK_PYTHON)
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/.product: pyproject.toml requirements.txt | .venv/.python3.15
	grep '# product' requirements.txt | $(BIN)/pip install --quiet --no-deps --requirement /dev/stdin
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

.venv/.test .venv/.bench .venv/.dev: .venv/.%: .venv/.product
	grep '==.*#.* $*' requirements.txt | $(BIN)/pip install --quiet --no-deps --requirement /dev/stdin
	touch $@
