"""What handlers work with. Each service is imported and built on first use, which keeps the start quick."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from soul_mcp.config import Config
from soul_mcp.store import layout
from soul_mcp.store.home import Home
from soul_mcp.store.notes import Notes

if TYPE_CHECKING:
    from soul_mcp.context.service import Context
    from soul_mcp.memory.conversation import Conversation
    from soul_mcp.memory.service import Memory
    from soul_mcp.providers.model import Model
    from soul_mcp.voice.service import Voice

T = TypeVar("T")


class _Once(Generic[T]):
    """Like `cached_property`, which since Python 3.12 lets two threads each build their own."""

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


class Services:
    def __init__(self, config: Config, background: bool) -> None:
        self.home = Home.open(config)
        self.notes = Notes(self.home)
        self._config = config
        self._background = background

    @_Once
    def memory(self) -> "Memory":
        from soul_mcp.memory.service import Memory

        return Memory.of_home(self.home, self._config, self._background)

    @_Once
    def model(self) -> "Model | None":
        from soul_mcp.providers.model import Model

        return Model(self._config.model) if self._config.model else None

    @_Once
    def conversation(self) -> "Conversation":
        from soul_mcp.memory.conversation import Conversation

        return Conversation(self.memory, self.home.root / layout.IDENTITY, self.model)

    @_Once
    def context(self) -> "Context":
        from soul_mcp.context.service import Context

        return Context(self.home, self.memory)

    @_Once
    def voice(self) -> "Voice":
        from soul_mcp.voice.service import Voice

        return Voice(self.home, self.memory, self._config)

    def close(self) -> None:
        if "memory" in vars(self):
            self.memory.close()
