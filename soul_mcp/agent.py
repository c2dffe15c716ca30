"""An agent with a memory, for Python programs: one identity file, one memory file and a model."""

import asyncio
import contextlib
import functools
import logging
import os
import re
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from soul_mcp import limits
from soul_mcp.config import ModelConfig, absolute
from soul_mcp.exceptions import InvalidArgument, SoulError
from soul_mcp.memory import requests
from soul_mcp.memory.agenda import DAYS_AHEAD
from soul_mcp.memory.conversation import Conversation
from soul_mcp.memory.requests import id_list, require_text
from soul_mcp.memory.service import Memory
from soul_mcp.memory.writing import Addition
from soul_mcp.providers.model import Model, require_sdk
from soul_mcp.search import Hit

# Inside the agents, the name `list` means their method.
Hits = list[Hit]
Ids = str | Sequence[str]
P = ParamSpec("P")
T = TypeVar("T")

# Error messages name these environment variables. An agent's errors name its matching arguments instead.
_SETTINGS = re.compile(r"\bSOUL_(PROVIDER|MODEL|BASE_URL|API_KEY)\b")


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
        with _naming_arguments():
            require_sdk(provider)
            chosen = Model(ModelConfig.resolve(provider, api_key, model, base_url))
        self.soul_path, self.memory_path, self.provider = os.fspath(soul_path), os.fspath(memory_path), provider
        self._memory = Memory.of_file(absolute(self.memory_path))
        self._conversation = Conversation(self._memory, absolute(self.soul_path), chosen)

    async def _ask(self, question: str, remember: bool) -> str:
        with _naming_arguments():
            answer = await self._conversation.ask(question, remember)
        if answer.cut_off:
            logging.getLogger(__name__).warning("The model's answer was cut off. Raise SOUL_MAX_TOKENS.")
        return answer.text


class SoulAgent(_Agent):
    """Answers as the identity in `soul_path`, drawing on all that `memory_path` holds."""

    def ask(self, question: str, remember: bool = True) -> str:
        """The model's answer. With `remember`, the exchange is stored. Raises SoulProviderError."""
        return _wait_for(self._ask(question, remember))

    def remember(
        self,
        note: str,
        *,
        when: datetime | None = None,
        tags: Sequence[str] = (),
        replaces: Ids = (),
        always: bool | None = None,
        due: date | None = None,
        open: bool | None = None,
        until: date | None = None,
    ) -> None:
        """Store a note, with no model call. `replaces` gives the ids that it updates. Raises SoulMemoryError."""
        require_text("note", note, limits.TEXT_CHARS)
        _require_times(when=when)
        _require_times(date, due=due, until=until)
        replaced = id_list("replaces", replaces) if replaces else []
        addition = Addition(note, when, _listed(tags), replaced, always=always, due=due, open=open, until=until)
        self._memory.writing.add(addition)

    def recall(
        self,
        query: str,
        limit: int = requests.DEFAULT_HITS,
        *,
        also: Sequence[str] = (),
        offset: int = 0,
        all: bool = False,
    ) -> Hits:
        """The memories that bear on `query`, best first, with no model call.

        `all` gives every clear match, oldest first, whatever the limit.
        """
        recall = functools.partial(self._memory.recall, query, None if all else limit, also=_listed(also), all=all)
        # A list cannot say that it is partial, so this waits for a large file's first indexing.
        while not (found := recall(offset=offset)).complete:
            self._memory.catch_up(1)
        hits = found.hits
        while all and found.more:
            found = recall(offset=offset + len(hits))
            hits += found.hits
        return hits

    def list(
        self,
        limit: int = requests.DEFAULT_LISTED,
        *,
        offset: int = 0,
        since: datetime | None = None,
        until: datetime | None = None,
        tags: Sequence[str] = (),
        always: bool | None = None,
        open: bool | None = None,
    ) -> Hits:
        """The memories, newest first. With `always`, only those that go with every question."""
        _require_times(since=since, until=until)
        listing = self._memory.list(since, until, _listed(tags), always=always, limit=limit, offset=offset, open=open)
        return listing.entries

    def agenda(self, days: int = DAYS_AHEAD) -> Hits:
        """What is overdue, and what is due or will happen within so many days, earliest first."""
        requests.check_count("days", days, least=0, most=100 * 365)
        return [item.hit for item in self._memory.agenda.coming(days).items]

    def done(self, id: Ids, *, note: str = "", reopen: bool = False) -> Hits:
        """Mark to-dos as done, or with `reopen` as open again. They can still be recalled."""
        return self._memory.agenda.done(id, note, reopen)

    def forget(self, id: Ids, *, revert: bool = False) -> Hits:
        """Remove memories and what they replaced, and give all that went. With `revert`, the older ones stay."""
        return self._memory.forgetting.forget(id, revert).entries

    def restore(self, id: str) -> Hits:
        """Undo the `forget` that took this memory, and give all that came back."""
        require_text("id", id, limits.PATH_CHARS)
        return self._memory.forgetting.restore(id).entries

    def reset_conversation(self) -> None:
        """Drop this object's recent turns. The memory file stays as it is."""
        self._conversation.reset()

    def memory_stats(self) -> dict[str, Any]:
        """The provider, and each file's path, presence and size."""
        return self._conversation.stats() | {"soul_path": self.soul_path, "memory_path": self.memory_path}

    def close(self) -> None:
        """Let go of the search index."""
        self._memory.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _in_thread(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """A method of SoulAgent as a coroutine, with the same arguments."""

    @functools.wraps(method)
    async def call(self: _Agent, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(method, self, *args, **kwargs)

    return call


class AsyncSoulAgent(_Agent):
    """SoulAgent with every method a coroutine. None blocks the event loop."""

    async def ask(self, question: str, remember: bool = True) -> str:
        return await self._ask(question, remember)

    remember = _in_thread(SoulAgent.remember)
    recall = _in_thread(SoulAgent.recall)
    list = _in_thread(SoulAgent.list)
    agenda = _in_thread(SoulAgent.agenda)
    done = _in_thread(SoulAgent.done)
    forget = _in_thread(SoulAgent.forget)
    restore = _in_thread(SoulAgent.restore)
    reset_conversation = _in_thread(SoulAgent.reset_conversation)
    memory_stats = _in_thread(SoulAgent.memory_stats)
    close = _in_thread(SoulAgent.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


@contextlib.contextmanager
def _naming_arguments() -> Iterator[None]:
    """Reword an error that tells a server's operator to set a variable, so that it names the argument."""
    try:
        yield
    except SoulError as error:
        error.args = (_SETTINGS.sub(lambda setting: f"`{setting[1].lower()}`", str(error)),)
        raise


def _listed(texts: Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts or ()


def _require_times(kind: type = datetime, **times: object) -> None:
    for name, value in times.items():
        if value is not None and not isinstance(value, kind):
            raise InvalidArgument(f"{name} is a {type(value).__name__}. Give a {kind.__name__}.")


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
