"""Running a call: validation, the handler, and what every result shares."""

import asyncio
import contextlib
import copy
import itertools
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.exceptions import SoulError, SoulProviderError
from soul_mcp.store.author import Author, acting_as
from soul_mcp.store.state import Json
from soul_mcp.tools import context, files, learn, manuals, memory, soul, summaries
from soul_mcp.tools.envelope import Call, validate
from soul_mcp.tools.replies import capped, failure

TOOLS = {tool.name: tool for tool in (soul.TOOL, manuals.PSYCHE, context.TOOL, memory.TOOL, learn.TOOL, files.TOOL)}

# Called with the progress so far, its total if known, and a message.
Progress = Callable[[float, float | None, str | None], Awaitable[None]]
T = TypeVar("T")

_PROGRESS_SECONDS = 2


class Toolbox:
    """The tools of one home. `background` is for a process that lasts: it watches files and embeds in a thread."""

    def __init__(self, config: Config, background: bool = False) -> None:
        self.config = config
        self.app = App(config, background)
        self.services = self.app.services
        # Writes have threads of their own, so that one that waits for a lock never holds up a read.
        self._readers = ThreadPoolExecutor(8, "soul-read")
        self._writers = ThreadPoolExecutor(8, "soul-write")
        self._writes_running = 0
        self._model_waits: set[asyncio.Timeout] = set()
        self._own_services = self.services
        self._signed_in_as = ""

    def for_remote_client(self, via: str, read_only: bool) -> "Toolbox":
        """The tools for one client that signed in as `via`. They run on our threads, and are closed with ours."""
        tools = copy.copy(self)
        tools.app = self.app.for_remote_client(read_only)
        tools.config, tools.services, tools._signed_in_as = tools.app.config, tools.app.services, via
        return tools

    async def call(self, tool: str, arguments: object, progress: Progress | None = None, via: str = "") -> Json:
        """The result of one call by the host named `via`. A failure is a result too; only cancellation raises."""
        try:
            call = validate(TOOLS, tool, arguments)
            self._writes_running += call.action.writes
            try:
                return capped(await self._answer(call, Author(self._signed_in_as or via, call.reasoning), progress))
            finally:
                self._writes_running -= call.action.writes
        except Exception as error:
            return failure(error)

    async def drain(self) -> None:
        """Before exit: stop waiting for models, and wait for the calls that write."""
        while True:
            while self._model_waits:
                if not (wait := self._model_waits.pop()).expired():
                    wait.reschedule(0)
            if not self._writes_running:
                return
            await asyncio.sleep(0.01)

    def close(self) -> None:
        self._writers.shutdown()
        self._readers.shutdown(wait=False, cancel_futures=True)
        self.app.close()

    async def _answer(self, call: Call, author: Author, progress: Progress | None) -> Json:
        started = time.monotonic()
        in_thread = asyncio.get_running_loop().run_in_executor
        result: Json
        if call.action.calls_model:
            await in_thread(self._readers, self._touch)
            try:
                with acting_as(author):
                    result = await self._await_model(call.action.handler(self.services, call.input), progress)
            except Exception as error:
                result = failure(error)
            result = await in_thread(self._readers, self._finish, result)
        else:
            threads = self._writers if call.action.writes else self._readers
            result = await in_thread(threads, self._handle, call, author)
        if call.summarize and result["status"] != "failed":
            fields = summaries.long_fields(result, call.action.prose)
            result["summarized"] = await self._summarise(fields, started, progress)
        return result

    def _handle(self, call: Call, author: Author) -> Json:
        if call.action.inert:
            return {"status": "ok", **call.action.handler(self.services, call.input)}
        self._touch()
        try:
            with acting_as(author):
                result = call.action.handler(self.services, call.input)
        except Exception as error:
            result = failure(error)
        return self._finish(result)

    def _touch(self) -> None:
        """Tell the flow that the agent is active."""
        self._own_services.voice.touch()

    def _finish(self, fields: Json) -> Json:
        result = {"status": "ok", **fields}
        if notification := self.services.voice.inbox.take():
            result.setdefault("notification", notification)
        return result

    async def _summarise(self, fields: list[tuple[Json, str]], started: float, progress: Progress | None) -> bool:
        if fields and (model := await asyncio.to_thread(lambda: self.app.model)):
            # One deadline covers the whole call, which may have asked the model already.
            left = model.config.timeout - (time.monotonic() - started)
            with contextlib.suppress(SoulError):
                await self._await_model(summaries.summarise(model, fields), progress, left)
                return True
        return False

    async def _await_model(self, work: Awaitable[T], progress: Progress | None, seconds: float | None = None) -> T:
        reporter = asyncio.create_task(_report(progress)) if progress and self.config.model else None
        wait = asyncio.timeout(seconds)
        try:
            async with wait:
                self._model_waits.add(wait)
                return await work
        except TimeoutError:
            raise SoulProviderError("The server stopped before the model answered. Reconnect and ask again.") from None
        finally:
            self._model_waits.discard(wait)
            if reporter:
                reporter.cancel()


async def _report(progress: Progress) -> None:
    for seconds in itertools.count(0, _PROGRESS_SECONDS):
        await progress(seconds, None, "Waiting for the model")
        await asyncio.sleep(_PROGRESS_SECONDS)
