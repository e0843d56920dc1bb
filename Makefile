PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs

install: .venv/.installed

.venv/.installed: EXTRAS = local,train,dev
.venv/.for-demo: EXTRAS = local
.venv/.installed .venv/.for-demo: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

demo: .venv/.for-demo
	$(BIN)/python -m sim.run scenarios/demo.yaml --watch </dev/null
	@echo
	@echo "Next, open runs/demo/report.html and read the threads side by side. For a study of your own:"
	@echo "  $(BIN)/threadsim init my-study --example misinformation    # or audit, or replication"

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno lint
	DENO_NO_UPDATE_CHECK=1 $(BIN)/deno fmt --check

docs: install
	$(BIN)/python -m docs.reference.generate
