PYTHON ?= python3
EXTRAS ?= dev

.PHONY: demo test

demo: .venv/installed
	.venv/bin/hil demo

# More workers than cores, because the wire tests mostly wait.
test: .venv/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 .venv/bin/pytest -n 6 --dist loadfile --no-loadscope-reorder

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile -c constraints.txt -e ".[$(EXTRAS)]"
	touch $@
