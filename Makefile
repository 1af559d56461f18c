PYTHON ?= python3
# TensorFlow 2.15 has no build for Python 3.12 or later.
OLDEST_PYTHON ?= $(shell for p in python3.11 python3.10; do $$p -c '' 2>/dev/null && echo $$p && break; done)
PYTEST = -m pytest -n 2 --dist loadfile
# What exports run on, and the audit of Keras 2's layers.
OLDEST_CORE = keras_import cases choices export frozen inference own_datasets own_steps targets training
OLDEST_TESTS = $(OLDEST_CORE:%=tests/core/test_%.py) tests/audit/test_keras_layers.py
COMPILE = uv pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate \
	--extra test pyproject.toml

.PHONY: run test test-all test-oldest lint constraints

run: .venv/.installed
	.venv/bin/augmentation-explorer $(ARGS)

test: .venv/.installed-test
	.venv/bin/python $(PYTEST) -m 'not slow' $(ARGS)

test-all: .venv/.installed-test .venv/ipywidgets7/.installed
	.venv/bin/python $(PYTEST) $(ARGS)

test-oldest: .venv-oldest/.installed-test
	.venv-oldest/bin/python $(PYTEST) --oldest -m 'not slow or keras_cv' $(or $(ARGS),$(OLDEST_TESTS))

lint: .venv/.installed-test
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/lint-imports --no-cache --no-logo
	.venv/bin/mypy

# Needs uv. Keeps the present pins where it can; ARGS=--upgrade moves them.
constraints:
	$(COMPILE) constraints/newest.in -o constraints/newest.txt $(ARGS)
	$(COMPILE) constraints/oldest.in -o constraints/oldest.txt $(ARGS)

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' || \
		{ echo "Python 3.10 or newer is needed. Name one: make PYTHON=python3.12"; exit 2; }
	$(PYTHON) -m venv .venv

.venv-oldest/bin/pip:
	@test -n "$(OLDEST_PYTHON)" || \
		{ echo "Python 3.10 or 3.11 is needed. Name one: make test-oldest OLDEST_PYTHON=..."; exit 2; }
	$(OLDEST_PYTHON) -m venv .venv-oldest

.venv/.installed: pyproject.toml constraints/newest.txt | .venv/bin/pip
	.venv/bin/python -m pip install -c constraints/newest.txt -e .
	touch $@

.venv/.installed-test: pyproject.toml constraints/newest.txt | .venv/bin/pip
	.venv/bin/python -m pip install -c constraints/newest.txt -r constraints/newest.in -e '.[test]'
	touch $@ .venv/.installed

# Not on Python's path: one test puts it in front, in place of ipywidgets 8.
.venv/ipywidgets7/.installed: constraints/ipywidgets7.txt | .venv/bin/pip
	rm -rf $(@D)
	.venv/bin/python -m pip install --no-deps --target $(@D) -r $<
	touch $@

.venv-oldest/.installed-test: pyproject.toml constraints/oldest.txt | .venv-oldest/bin/pip
	.venv-oldest/bin/python -m pip install -c constraints/oldest.txt -r constraints/oldest.in -e '.[test]'
	touch $@
