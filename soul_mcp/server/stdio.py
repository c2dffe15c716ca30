"""The server on standard input and output.

The SDK's transport goes to a worker thread and back for every read, write and flush, reads lines of any length,
and drops the calls in flight when input ends. This one has a thread for each direction instead.
"""

import asyncio
import contextlib
import gc
import os
import queue
import sys
import threading
from typing import Self

import mcp.types as types
from mcp.shared.message import SessionMessage

from soul_mcp.config import Config
from soul_mcp.server import lines
from soul_mcp.server.app import build
from soul_mcp.store.disk import write_all
from soul_mcp.tools.toolbox import Toolbox

# Once input ends, these add up to less than the two seconds after which hosts kill a server.
_CALL_SECONDS = 0.7
_ANSWER_SECONDS = 0.1
_FLUSH_SECONDS = 0.4
_CLOSE_SECONDS = 0.3
_TICK = 0.02


def serve(config: Config) -> None:
    """Serve until standard input ends, then end the process."""
    toolbox = Toolbox(config, background=True)
    server = build(toolbox)
    # What has been imported lives for good, so collections need not walk it.
    gc.freeze()

    async def run() -> None:
        wire = _Wire(toolbox, *_claim_standard_streams())
        await server.run(wire, wire, server.create_initialization_options())
        wire.flush()
        closing = threading.Thread(target=toolbox.close, daemon=True)
        closing.start()
        closing.join(_CLOSE_SECONDS)
        # A normal exit would wait for threads that are indexing or downloading, whose work can be redone.
        os._exit(0)

    asyncio.run(run())


def _claim_standard_streams() -> tuple[int, int]:
    """Private copies of both. The originals lead elsewhere, so that no library can read or print on the wire."""
    source, sink = os.dup(0), os.dup(1)
    with open(os.devnull, "r+b") as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(2 if sys.stderr else nothing.fileno(), 1)
    if sys.platform == "win32":
        import msvcrt

        msvcrt.setmode(source, os.O_BINARY)
        msvcrt.setmode(sink, os.O_BINARY)
    return source, sink


class _Wire:
    """The SDK's read stream and write stream in one."""

    def __init__(self, toolbox: Toolbox, source: int, sink: int) -> None:
        self._toolbox = toolbox
        self._loop = asyncio.get_running_loop()
        self._inbox: asyncio.Queue[types.JSONRPCMessage | None] = asyncio.Queue()
        self._outbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._unanswered: set[object] = set()
        self._lines_written = 0
        self._writer = threading.Thread(target=self._write, args=(sink,), daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, args=(source,), daemon=True).start()

    def _read(self, source: int) -> None:
        try:
            with contextlib.suppress(OSError), open(source, "rb", buffering=1 << 16) as wire:
                for message in lines.read(wire):
                    if isinstance(message, lines.Refusal):
                        self._outbox.put(lines.render(message))
                    else:
                        self._loop.call_soon_threadsafe(self._inbox.put_nowait, message)
        finally:
            self._loop.call_soon_threadsafe(self._inbox.put_nowait, None)

    def _write(self, sink: int) -> None:
        while line := self._outbox.get():
            # A host that has gone closes standard input too, which ends the server.
            with contextlib.suppress(OSError):
                write_all(sink, line)
            self._lines_written += 1

    def flush(self) -> None:
        """Wait for the last answers to leave, for as long as the host keeps reading them."""
        self._outbox.put(b"")
        written = -1
        while self._writer.is_alive() and written != self._lines_written:
            written = self._lines_written
            self._writer.join(_FLUSH_SECONDS)

    async def receive(self) -> SessionMessage:
        message = await self._inbox.get()
        if message is None:
            self._inbox.put_nowait(None)
            await self._answered(_CALL_SECONDS)
            await self._toolbox.drain()
            await self._answered(_ANSWER_SECONDS)
            raise StopAsyncIteration
        if isinstance(message, types.JSONRPCRequest):
            self._unanswered.add(message.id)
        elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
            with contextlib.suppress(TypeError):
                self._unanswered.discard((message.params or {}).get("requestId"))
        return SessionMessage(message)

    async def _answered(self, seconds: float) -> None:
        # Counted in turns of the loop, so that on a stalled machine every call still reaches the toolbox.
        for _ in range(round(seconds / _TICK)):
            if not self._unanswered:
                return
            await asyncio.sleep(_TICK)

    async def send(self, item: SessionMessage, /) -> None:
        self._outbox.put(lines.render(item.message))
        if isinstance(item.message, types.JSONRPCResponse | types.JSONRPCError):
            self._unanswered.discard(item.message.id)

    __anext__ = receive

    def __aiter__(self) -> Self:
        return self

    async def aclose(self) -> None:
        """The descriptors close with the process."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass
