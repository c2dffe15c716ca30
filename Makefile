# Each target runs with the versions that pyproject.toml pins. To use another environment, set RUN: make test RUN=
RUN ?= uv run

.PHONY: test stress hosts wheels bench bench-peers fit bundle lock

test:
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) pytest --numprocesses auto --maxprocesses 8 --dist worksteal

stress:
	$(RUN) python tests/stress.py --kills 1000
	$(RUN) pytest tests/memory/test_model_based.py -k long_run

hosts:
	$(RUN) pytest tests/real_hosts.py tests/real_clients.py

wheels:
	$(RUN) python scripts/check_wheels.py

bench:
	$(RUN) python -m benchmarks $(ARGS)

bench-peers:
	$(RUN) python -m benchmarks.peers $(ARGS)

fit:
	$(if $(RUN),$(RUN) --with scikit-learn) python -m fitting $(ARGS)

bundle:
	$(RUN) python bundle/build.py

lock:
	uv run --no-project --with tomlkit python scripts/lock.py $(ARGS)
