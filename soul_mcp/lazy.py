"""Building a value on first use."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class built_once(Generic[T]):
    """Like `cached_property`, which since Python 3.12 lets two threads each build their own value."""

    def __init__(self, build: Callable[[Any], T]) -> None:
        self._build = build
        self._lock = threading.Lock()

    def __get__(self, instance: object, _: object = None) -> T:
        built: dict[str, T] = vars(instance)
        name = self._build.__name__
        with self._lock:
            if name not in built:
                built[name] = self._build(instance)
        return built[name]
