PYTHON ?= python3
PORT ?= 8000
BIN = .venv/bin

.PHONY: install demo test test-embedded test-servers lint bench chaos messages

install: .venv/installed

demo: .venv/installed
	$(BIN)/python manage.py demo --port $(PORT)

test: test-embedded test-servers

test-embedded: .venv/installed-dev
	$(BIN)/pytest -q -n 3 --dist worksteal --backend embedded

test-servers: .venv/installed-dev
	@if $(BIN)/python -m tests.support.servers; then \
		$(BIN)/pytest -q -n 2 --dist worksteal --backend servers; \
	else \
		echo "PostgreSQL or Redis is not installed, so only the embedded back end was tested."; \
		test -z "$$CI"; \
	fi

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

messages: .venv/installed-dev
	$(BIN)/python -m tests.support.catalogue

bench: .venv/installed-dev
	$(BIN)/python -m pip install -q -r bench/requirements.txt
	$(BIN)/python -m bench refund
	$(BIN)/python -m bench chain
	$(BIN)/python -m bench chains
	$(BIN)/python -m bench approval
	$(BIN)/python -m bench models
	$(BIN)/python -m bench waiting
	$(BIN)/python -m bench pages --requests 3 --worst 12

chaos: .venv/installed
	$(BIN)/python -m chaos $(ARGS)

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Oversight needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -r requirements.txt
	$(BIN)/python -m pip install -q --no-deps -e .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/python -m pip install -q -r requirements-dev.txt
	touch $@
