"""The server on standard input and output.

This is the SDK's transport with two additions: a cap on the size of a request, and answers to the calls that are still
under way when input ends.
"""

import asyncio
import contextlib
import functools
import gc
import json
import os
import re
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, BinaryIO, Self, cast

import mcp.types as types
import pydantic_core
from mcp.os.win32.utilities import rebind_std_handle_to_fd
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from soul_mcp import limits
from soul_mcp.app import App
from soul_mcp.config import Config
from soul_mcp.hooks.listener import listening
from soul_mcp.server.app import build
from soul_mcp.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from soul_mcp.ui.server import PageServer

# Once input ends, these add up to less than the two seconds after which hosts kill a server.
_CALL_SECONDS = 0.7
_ANSWER_SECONDS = 0.1
_FLUSH_SECONDS = 0.4
_CLOSE_SECONDS = 0.3
_POLL_SECONDS = 0.02

# A refused line is never parsed, so its id is looked for in this many bytes at either end.
_EDGE_BYTES = 512
_ID = rb'"id"\s*:\s*(-?[1-9]\d{0,30}|0|"[ !#-\[\]-~]*")'
_TEXT_MEMBER = rb'"\w+"\s*:\s*"[^"\\]*"'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*?%s" % (_TEXT_MEMBER, _ID))
_ID_LAST = re.compile(rb"%s(?:\s*,\s*%s)*\s*\}\s*\Z" % (_ID, _TEXT_MEMBER))

_TOO_LONG = f"TOO_LARGE: the request has more than {limits.REQUEST_BYTES:,} bytes. Split or shorten it."
_TOO_DEEP = "TOO_LARGE: the request is nested too deeply. Send the fields of `input` as plain values."
_BROKEN_TEXT = "INVALID_ARGUMENT: the request has a lone surrogate or a byte that is not UTF-8. Send whole characters."
_NOT_JSON = "INVALID_ARGUMENT: the line is not a JSON-RPC 2.0 message. Send one JSON object per line."


def serve(config: Config) -> None:
    """Serve until standard input ends, then end the process."""
    requests, answers = _take_standard_input(), _Output()
    toolbox = Toolbox(config, background=True)
    server = build(toolbox)
    # What has been imported lives for good, so garbage collections need not walk it.
    gc.freeze()

    async def exchange(streams: _DrainingStreams) -> None:
        try:
            # The transport only ever asks its input for the next line, and has its output write and flush.
            transport = stdio_server(cast(Any, streams.lines(requests)), cast(Any, answers))
            async with transport as (streams.incoming, streams.outgoing):
                await server.run(streams, streams, server.create_initialization_options())
                await streams.outgoing.aclose()
        except* OSError:
            # The host has gone and cannot be answered. The writes that it asked for are still finished.
            await toolbox.drain()
        finally:
            streams.drained.set()

    async def run() -> None:
        streams = _DrainingStreams(toolbox)
        exchanging = asyncio.create_task(exchange(streams))
        with listening(toolbox.app), _page_on_request(toolbox.app):
            await streams.drained.wait()
        # The last answer cannot leave if the host has stopped reading.
        await asyncio.wait([exchanging], timeout=_FLUSH_SECONDS)
        if exchanging.done():
            exchanging.result()
        closing = threading.Thread(target=toolbox.close, daemon=True)
        closing.start()
        closing.join(_CLOSE_SECONDS)
        # A normal exit would wait for threads that are indexing or downloading, whose work can be redone.
        os._exit(0)

    asyncio.run(run())


@contextlib.contextmanager
def _page_on_request(app: App) -> Iterator[None]:
    """Let the agent open the page. It is served by a thread, which starts at the first call and ends with us."""

    @functools.cache
    def page() -> "PageServer":
        from soul_mcp.ui.server import PageServer

        # With services of its own, looking at the page changes nothing in the agent's context.
        server = stack.enter_context(PageServer(app.twin(app.config), 0))
        threading.Thread(target=server.run, name="soul-page", daemon=True).start()
        return server

    app.open_page = lambda: page().open_in_browser()
    with contextlib.ExitStack() as stack:
        yield


def _take_standard_input() -> BinaryIO:
    """Move the host's pipe to a private descriptor, and leave the null device in its place.

    On Windows, whatever touches a pipe waits while another thread is reading it, and loading numpy touches standard
    input. The SDK does the same as this, but only when it reads the input itself.
    """
    private = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    rebind_std_handle_to_fd(0)
    return open(private, "rb", closefd=False)


class _Output:
    """The host's pipe, on a private descriptor. Whatever else is printed goes to standard error.

    The SDK's own output makes an answer wait for two visits to a thread, where one will do.
    """

    def __init__(self) -> None:
        self._pipe = open(os.dup(1), "wb", closefd=False)  # noqa: SIM115
        with contextlib.suppress(OSError):
            os.dup2(2, 1)
            rebind_std_handle_to_fd(1)
        self._thread = ThreadPoolExecutor(1, "stdout")

    async def write(self, line: str) -> None:
        await asyncio.wrap_future(self._thread.submit(self._send, line.encode()))

    async def flush(self) -> None:
        """`write` has done that."""

    def _send(self, data: bytes) -> None:
        self._pipe.write(data)
        self._pipe.flush()


class _DrainingStreams:
    """Stands between the transport's two streams and the server, and delays the end of input until all is answered."""

    incoming: Any
    outgoing: Any

    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._unanswered: set[object] = set()
        self.drained = asyncio.Event()

    async def lines(self, source: BinaryIO) -> AsyncIterator[str]:
        """The host's lines, read by a thread that cannot hold up the process's exit."""
        loop = asyncio.get_running_loop()
        arrived: asyncio.Queue[str | types.JSONRPCError | None] = asyncio.Queue()

        def read() -> None:
            try:
                with contextlib.suppress(OSError):
                    for line in _read_lines(source):
                        loop.call_soon_threadsafe(arrived.put_nowait, line)
            finally:
                loop.call_soon_threadsafe(arrived.put_nowait, None)

        threading.Thread(target=read, daemon=True).start()
        while line := await arrived.get():
            if isinstance(line, str):
                yield line
            else:
                await self.outgoing.send(SessionMessage(line))

    async def receive(self) -> SessionMessage | Exception:
        item: SessionMessage | Exception | None = await anext(self.incoming, None)
        if item is None:
            await self._wait_for_answers(_CALL_SECONDS)
            await self._toolbox.drain()
            await self._wait_for_answers(_ANSWER_SECONDS)
            self.drained.set()
            raise StopAsyncIteration
        match item:
            case SessionMessage(message=types.JSONRPCRequest(id=request)):
                self._unanswered.add(request)
            case SessionMessage(message=types.JSONRPCNotification(method="notifications/cancelled") as notice):
                with contextlib.suppress(TypeError):
                    self._unanswered.discard((notice.params or {}).get("requestId"))
        return item

    async def send(self, item: SessionMessage, /) -> None:
        await self.outgoing.send(item)
        if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
            self._unanswered.discard(item.message.id)

    async def _wait_for_answers(self, seconds: float) -> None:
        """Wait until every request is answered, or until no answer has left for this long."""
        idle_turns = 0
        # Counted in turns of the loop, so that on a stalled machine every call still reaches the toolbox.
        while self._unanswered and idle_turns < seconds / _POLL_SECONDS:
            waiting = len(self._unanswered)
            await asyncio.sleep(_POLL_SECONDS)
            idle_turns = idle_turns + 1 if len(self._unanswered) == waiting else 0

    __anext__ = receive

    def __aiter__(self) -> Self:
        return self

    async def aclose(self) -> None:
        """`serve` closes the transport's streams."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass


def _read_lines(source: BinaryIO) -> Iterator[str | types.JSONRPCError]:
    """Each line that the SDK can parse. In place of any other line comes the error that answers it."""
    while line := source.readline(limits.REQUEST_BYTES + 1):
        start, end = line[:_EDGE_BYTES], line[-_EDGE_BYTES:]
        if len(line) > limits.REQUEST_BYTES:
            while not end.endswith(b"\n") and (more := source.readline(limits.MIB)):
                end = (end + more)[-_EDGE_BYTES:]
            yield _refusal(types.INVALID_REQUEST, _TOO_LONG, start, end)
        elif not line.isspace():
            line = line.removeprefix(b"\xef\xbb\xbf")
            fault = _fault(line)
            yield _refusal(types.PARSE_ERROR, fault, start, end) if fault else line.decode()


def _fault(line: bytes) -> str | None:
    """Why the line is no JSON object. The SDK would drop it in silence, or answer without naming the cause."""
    try:
        return None if isinstance(pydantic_core.from_json(line), dict) else _NOT_JSON
    except ValueError as error:
        if "recursion" in str(error):
            return _TOO_DEEP
        return _BROKEN_TEXT if re.search("surrogate|unicode|hex escape", str(error)) else _NOT_JSON


def _refusal(code: int, reason: str, start: bytes, end: bytes) -> types.JSONRPCError:
    # Clients put the id before or after the parameters. Without it, the caller would wait for its timeout.
    found = _ID_FIRST.match(start) or _ID_LAST.search(end)
    error = types.ErrorData(code=code, message=reason)
    return types.JSONRPCError(jsonrpc="2.0", id=json.loads(found[1]) if found else None, error=error)
