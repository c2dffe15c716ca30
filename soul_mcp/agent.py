"""An agent with a memory, for Python programs: one identity file, one memory file and a model."""

import asyncio
import os
from collections.abc import Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any, Self

from soul_mcp.config import ModelConfig, absolute
from soul_mcp.memory.conversation import Conversation
from soul_mcp.memory.service import Memory
from soul_mcp.providers.model import Model, require_sdk
from soul_mcp.search import Hit


class _Agent:
    def __init__(
        self,
        soul_path: str | os.PathLike[str] = "SOUL.md",
        memory_path: str | os.PathLike[str] = "MEMORY.md",
        provider: str = "anthropic",
        api_key: str | None = None,
        model: str | None = None,
        base_url: str | None = None,
    ) -> None:
        """Touches no file and needs no key. Raises SoulImportError if the provider's SDK is missing."""
        require_sdk(provider)
        self.soul_path, self.memory_path, self.provider = os.fspath(soul_path), os.fspath(memory_path), provider
        self._memory = Memory.of_file(absolute(self.memory_path))
        chosen = Model(ModelConfig.resolve(provider, api_key, model, base_url))
        self._conversation = Conversation(self._memory, absolute(self.soul_path), chosen)

    async def _ask(self, question: str, remember: bool) -> str:
        return (await self._conversation.ask(question, remember)).text

    def _remember(self, note: str, when: datetime | None, tags: Sequence[str]) -> None:
        self._memory.remember(note, when, [tags] if isinstance(tags, str) else tags)

    def _recall(self, query: str, limit: int) -> list[Hit]:
        # A list cannot say that it is partial, so this waits for a large file's first indexing.
        while not (found := self._memory.recall(query, limit)).complete:
            self._memory.catch_up(1)
        return found.hits

    def _stats(self) -> dict[str, Any]:
        return {**self._conversation.stats(), "soul_path": self.soul_path, "memory_path": self.memory_path}


class SoulAgent(_Agent):
    """Answers as the identity in `soul_path`, drawing on all that `memory_path` holds."""

    def ask(self, question: str, remember: bool = True) -> str:
        """The model's answer. With `remember`, the exchange is stored. Raises SoulProviderError."""
        return _wait_for(self._ask(question, remember))

    def remember(self, note: str, *, when: datetime | None = None, tags: Sequence[str] = ()) -> None:
        """Store a note, with no model call. Raises SoulMemoryError."""
        self._remember(note, when, tags)

    def recall(self, query: str, limit: int = 10) -> list[Hit]:
        """The memories that bear on `query`, best first, with no model call."""
        return self._recall(query, limit)

    def reset_conversation(self) -> None:
        """Drop this object's recent turns. The memory file stays as it is."""
        self._conversation.reset()

    def memory_stats(self) -> dict[str, Any]:
        """The provider, and each file's path, presence and size."""
        return self._stats()

    def close(self) -> None:
        """Let go of the search index."""
        self._memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSoulAgent(_Agent):
    """SoulAgent with every method a coroutine. None blocks the event loop."""

    async def ask(self, question: str, remember: bool = True) -> str:
        return await self._ask(question, remember)

    async def remember(self, note: str, *, when: datetime | None = None, tags: Sequence[str] = ()) -> None:
        await asyncio.to_thread(self._remember, note, when, tags)

    async def recall(self, query: str, limit: int = 10) -> list[Hit]:
        return await asyncio.to_thread(self._recall, query, limit)

    async def reset_conversation(self) -> None:
        self._conversation.reset()

    async def memory_stats(self) -> dict[str, Any]:
        return await asyncio.to_thread(self._stats)

    async def close(self) -> None:
        await asyncio.to_thread(self._memory.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _wait_for(work: Coroutine[None, None, str]) -> str:
    def run() -> str:
        # With a factory, the runner leaves the thread's own event loop setting alone.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(work)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook or a web handler: this thread's loop is taken.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run).result()
    return run()
