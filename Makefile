PYTHON ?= python3
EXTRAS ?= dev
PYTEST = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/pytest

.PHONY: demo test test-long

demo: .venv/installed
	.venv/bin/hil demo

test: .venv/installed
	$(PYTEST) -n 3 --dist loadfile --no-loadscope-reorder -m "not wire and not long"

# The drivers on the wall clock, and the long tests. More workers than cores, because the first wait.
test-long: .venv/installed
	$(PYTEST) -n 5 -m "wire or long"

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile -c constraints.txt -e ".[$(EXTRAS)]"
	touch $@
