"""A pytest plugin for `make check`: `--quickest SECONDS` runs as many tests as fit in that time, with no list to keep.

Every run notes in pytest's cache how long its tests took, and the quickest are chosen. A test that has not run here yet
is judged by its code, and by that of its fixtures and helpers.
"""

import functools
import inspect
import math
import zlib
from collections import Counter
from pathlib import Path
from types import CodeType

import pytest
from hypothesis import is_hypothesis_test

_TESTS = str(Path(__file__).parents[1])
# Code with one of these names starts a process, loads a model or waits.
_SLOW_NAMES = {"subprocess", "multiprocessing", "stdio_client", "webdriver", "ModelSource", "default_settings", "sleep"}
_USUAL_SECONDS = 0.12
_CACHE_KEY = "soul-mcp/seconds"

_measured = Counter()


def pytest_addoption(parser):
    parser.addoption("--quickest", type=float, metavar="SECONDS", help="run the quickest tests that fit in this time")


def pytest_runtest_logreport(report):
    _measured[report.nodeid] += report.duration


def pytest_sessionfinish(session):
    # Of a run in several processes, the one that leads them has every report.
    if (cache := getattr(session.config, "cache", None)) and not hasattr(session.config, "workerinput"):
        cache.set(_CACHE_KEY, cache.get(_CACHE_KEY, {}) | _measured)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if (seconds_left := config.getoption("quickest")) is None:
        return
    known, cases, seconds = config.cache.get(_CACHE_KEY, {}), Counter(), {}
    for item in items:
        # A test's first case tells more than its tenth, so later ones are tried only as time allows.
        cases[item.function] += 1
        guess = _USUAL_SECONDS if cases[item.function] == 1 else 1.1 * _USUAL_SECONDS
        seconds[item] = known.get(item.nodeid) or (math.inf if _looks_slow(item) else guess)
    # Ties are broken by a hash, so that no folder is left out whole.
    for item in sorted(items, key=lambda item: (seconds[item], zlib.crc32(item.nodeid.encode()))):
        if (seconds_left := seconds_left - seconds[item]) < 0:
            del seconds[item]
    config.hook.pytest_deselected(items=[item for item in items if item not in seconds])
    items[:] = seconds


def _looks_slow(item):
    if is_hypothesis_test(item.function) or _SLOW_NAMES & set(item.fixturenames):
        return True
    fixtures = [found.func for versions in item._fixtureinfo.name2fixturedefs.values() for found in versions]
    seen, waiting = set(), [item.function, *fixtures]
    while waiting:
        if (function := inspect.unwrap(waiting.pop())) not in seen:
            seen.add(function)
            names, helpers = _named_by(function)
            if names & _SLOW_NAMES:
                return True
            waiting += helpers
    return False


@functools.cache
def _named_by(function):
    """The names that a function of the tests uses, and the functions behind them."""
    if not inspect.isfunction(function) or not function.__code__.co_filename.startswith(_TESTS):
        return set(), []
    names, helpers = _names_in(function.__code__), []
    for value in map(function.__globals__.get, names):
        if inspect.isclass(value):
            helpers += filter(inspect.isfunction, vars(value).values())
        elif inspect.isfunction(value) or hasattr(value, "__wrapped__"):
            helpers.append(value)
    return names, helpers


def _names_in(code):
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)
