"""Which tests `make check` runs: all but those that start a process, load a model, wait, or try many examples.

That is read from the code of a test, of its fixtures and of the helpers that they name, so there is no list to keep.
A test that is slow for another reason, such as a huge input, is marked `slow`.
"""

import functools
import inspect
from pathlib import Path
from types import CodeType

from hypothesis import is_hypothesis_test

_TESTS = str(Path(__file__).parents[1])
_SLOW_NAMES = {"subprocess", "multiprocessing", "stdio_client", "webdriver", "ModelSource", "default_settings", "sleep"}


def is_quick(item):
    if item.get_closest_marker("slow") or is_hypothesis_test(item.function) or _SLOW_NAMES & set(item.fixturenames):
        return False
    fixtures = [found.func for versions in item._fixtureinfo.name2fixturedefs.values() for found in versions]
    seen, waiting = set(), [item.function, *fixtures]
    while waiting:
        if (function := inspect.unwrap(waiting.pop())) not in seen:
            seen.add(function)
            names, helpers = _named_by(function)
            if names & _SLOW_NAMES:
                return False
            waiting += helpers
    return True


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
