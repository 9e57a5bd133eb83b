# `make demo` and `make test` set up all that they need in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-oracle test-oldest lint reference notebooks

demo: $(VENV)/.installed
	$(BIN)/python -m trainers.train --model_dir=runs/demo
	@echo; echo 'First activate the environment: . $(BIN)/activate'; echo
	echo 我爱你 | $(BIN)/python -m trainers.translate --model_dir=runs/demo

test: lint
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder -m 'not slow'

# The notebooks, the examples, and the tests that take longest. Most trace graphs of their own.
test-slow: $(VENV)/.installed-dev
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadgroup -m slow

# Against transformers, with t5-small's published weights, which it downloads. The two versions of
# transformers are installed apart, and `make test` needs neither.
test-oracle: $(VENV)/transformers5/.installed $(VENV)/transformers4/.installed
	TRANSFORMERS_4=$(VENV)/transformers4/bin/python $(VENV)/transformers5/bin/python -m pytest tests/oracle

# On the oldest versions that setup.cfg admits. Their TensorFlow is a TPU's.
test-oldest: $(VENV)/oldest/.installed
	$(VENV)/oldest/bin/python -m pytest tests/oldest tests/promises/test_format_*.py tests/decoding/test_graph.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes docs/reference/ from the flags and the docstrings. A test fails while it is out of date.
reference: $(VENV)/.installed-dev
	$(BIN)/python -m docs.generate

# Runs the notebooks in full and stores their outputs. It takes half an hour, and downloads t5-small.
notebooks: $(VENV)/.installed-dev
	$(BIN)/python -m docs.generate.notebooks

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Try: make PYTHON=python3.11 $(MAKECMDGOALS)")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -q -e .
	@touch $@

$(VENV)/.installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check -q -e '.[dev]'
	@touch $@ $(VENV)/.installed

# Each of these sees the packages of $(VENV) behind its own. Version 4 writes `tf_model.h5`.
PACKAGES_5 := 'transformers>=5,<6' torch==2.13.0
PACKAGES_4 := 'transformers>=4.57,<5' 'tf-keras>=2.22,<2.23'
SITE := -c 'import site; print(site.getsitepackages()[0])'
$(VENV)/transformers%/.installed: $(VENV)/.installed-dev
	$(BIN)/python -m venv $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$($(@D)/bin/python $(SITE))/behind.pth"
	$(@D)/bin/python -m pip install --disable-pip-version-check -q $(PACKAGES_$*)
	@touch $@

OLDEST := tensorflow==2.20.0 tensorflow-text==2.20.1 keras==3.13.0 keras-nlp==0.26.0 absl-py==2.0.0 numpy==2.0.2
$(VENV)/oldest/.installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/python -m pip install --disable-pip-version-check -q -e '.[serve,huggingface]' $(OLDEST) \
		tensorflow-serving-api==2.20.0 pytest pytest-xdist
	@touch $@
