# Each target runs with the versions that pyproject.toml pins. To use another environment, set RUN: make test RUN=
RUN ?= uv run

.PHONY: check test lint windows stress hosts wheels bench bench-peers fit bundle lock

PYTEST = $(RUN) pytest --numprocesses auto --maxprocesses 8 --dist worksteal

# The tests' seconds are shared by all cores, so this takes under a minute on two.
check: lint
	$(PYTEST) --quickest 50

test: lint
	$(PYTEST)

# mypy needs a cache for each platform, or each run would start afresh.
lint:
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy --platform linux --cache-dir .mypy_cache/linux
	$(RUN) mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(RUN) mypy --platform win32 --cache-dir .mypy_cache/win32

# The tests on Windows Python, under Wine. ARGS may name some of them. The run on Linux fetches the model.
windows:
	$(RUN) pytest --quiet tests/test_first_day.py
	scripts/wine --wheel -m pytest tests/test_first_day.py
	scripts/wine -m pytest --ignore tests/test_first_day.py $(ARGS)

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
