# Each target runs in the locked environment. To use another, set RUN: make test RUN=
RUN ?= uv run --no-sync
READY = $(if $(RUN),.venv/installed)

.PHONY: test stress hosts bench bench-peers bundle lock

test: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) pytest

stress: $(READY)
	$(RUN) python tests/stress.py --kills 1000

hosts: $(READY)
	$(RUN) pytest tests/real_hosts.py

bench: $(READY)
	$(RUN) python -m benchmarks $(ARGS)

bench-peers: $(READY)
	$(RUN) python -m benchmarks.peers $(ARGS)

bundle: $(READY)
	$(RUN) python bundle/build.py

lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --group dev pyproject.toml -o requirements.lock

.venv/installed: requirements.lock pyproject.toml
	uv venv --quiet --allow-existing
	uv pip install --quiet --python .venv -r requirements.lock -e .
	touch $@
