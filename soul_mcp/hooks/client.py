"""The `soul-mcp hook` program: one event in, context out. Whatever happens, it ends soon and with exit code 0."""

import _socket
import _thread
import os
import sys
import time

from soul_mcp.hooks import channel
from soul_mcp.hooks.options import Options

# Spelled out, as importing `typing` for it would slow every hook.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

# The time that each of the hook's steps may take.
STEP_SECONDS = 4.0
# A server that takes longer than this to greet is stopped or very busy.
GREETING_SECONDS = 0.25
# A server's answer is worth waiting for about as long as the hook would take to load everything itself.
ANSWER_SECONDS = 1.0
# A server that is still loading has a head start. To load the same things beside it would only slow both down.
LOADING_SECONDS = 5.0
# A larger event is rare, and is left to the full code, which knows the limit on an event's size.
_CHANNEL_BYTES = 1024 * 1024


def main(arguments: list[str]) -> "NoReturn":
    hook = _Hook(arguments)
    has_tried_servers = _run_step(hook.read) and _run_step(hook.hand_to_a_server, STEP_SECONDS + LOADING_SECONDS)
    if has_tried_servers and not hook.handed_over and _run_step(hook.load):
        _run_step(hook.answer)
        # The turn is stored even if no answer could be given.
        _run_step(hook.store)
        from soul_mcp.store import disk

        _run_step(disk.flush_now)
    # A step past its deadline must not hold the host up, and every write survives being cut short.
    os._exit(0)


def _run_step(step: "Callable[[], None]", seconds: float = STEP_SECONDS) -> bool:
    """Run a step in a thread, so that it can be left behind. Gives whether it succeeded in time."""
    running = _thread.allocate_lock()
    succeeded = False

    def run() -> None:
        nonlocal succeeded
        try:
            step()
            succeeded = True
        except Exception as error:
            _complain(str(error))
        finally:
            running.release()

    running.acquire()
    _thread.start_new_thread(run, ())
    if not running.acquire(timeout=seconds):
        _complain(f"gave up after {seconds:g} s. `soul-mcp doctor` looks for the cause.")
    return succeeded


class _Hook:
    """The steps of one run. `load`, `answer` and `store` are for an event that no server took."""

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        self._replied = False
        self.handed_over = False

    def read(self) -> None:
        self._event = sys.stdin.buffer.read(_CHANNEL_BYTES)
        self._options = Options.of_this_process(self._arguments)

    def hand_to_a_server(self) -> None:
        if len(self._event) == _CHANNEL_BYTES:
            return
        give_up = time.monotonic() + ANSWER_SECONDS
        for path in _address_files(self._options):
            try:
                self.handed_over = self._exchange(path)
            except OSError:
                # That server has ended, or is stopped or busy.
                self.handed_over = False
            if self.handed_over or time.monotonic() >= give_up:
                return

    def load(self) -> None:
        from soul_mcp.config import spare_blas_threads

        spare_blas_threads()
        from soul_mcp import limits
        from soul_mcp.app import App
        from soul_mcp.hooks.request import Request, config_of

        event = self._event + sys.stdin.buffer.read(limits.REQUEST_BYTES + 1 - len(self._event))
        limits.check("The event", len(event), limits.REQUEST_BYTES, "bytes or more")
        self._request = Request(App(config_of(self._options)), self._options, event)

    def answer(self) -> None:
        self._reply(self._request.reply())

    def store(self) -> None:
        if fault := self._request.finish():
            _complain(fault)

    def _exchange(self, address_file: str) -> bool:
        """Whether this server took care of the event. `channel` describes the exchange."""
        address = channel.Address.read(address_file)
        connection = address.connect(GREETING_SECONDS)
        try:
            connection.sendall(address.hook_secret)
            if channel.receive_bytes(connection, channel.SECRET_BYTES) != address.server_secret:
                return False
            connection.settimeout(ANSWER_SECONDS)
            options = self._options
            channel.send(connection, (options.arguments, options.variables, options.cwd, self._event))
            reply = channel.receive(connection)
            if reply == channel.STILL_LOADING:
                connection.settimeout(LOADING_SECONDS)
                reply = channel.receive(connection)
            if reply is None:
                return False
            self._accept(connection, reply)
            return True
        finally:
            connection.close()

    def _accept(self, connection: _socket.socket, reply: str) -> None:
        self._reply(reply)
        # From here on the writing is the server's, however long it takes. Only if the server ends is it done again.
        connection.settimeout(None)
        channel.send(connection, True)
        if fault := channel.receive(connection):
            _complain(fault)

    def _reply(self, reply: str) -> None:
        if reply and not self._replied:
            self._replied = True
            print(reply, flush=True)


def _address_files(options: Options) -> list[str]:
    """Those of the servers on the hook's home. The one that started or answered last comes first."""
    folder = channel.servers_folder(os.path.expanduser(options.cache) or channel.default_cache())
    prefix = channel.name_prefix(os.path.expanduser(options.home or "~/.soul"))
    try:
        files = [
            file
            for file in os.scandir(folder)
            if file.name.startswith(prefix) and file.name.endswith(channel.ADDRESS_SUFFIX)
        ]
        return [file.path for file in sorted(files, key=lambda file: -file.stat().st_mtime_ns)]
    except OSError:
        return []


def _complain(message: str) -> None:
    try:
        os.write(2, f"soul-mcp hook: {message}\n".encode(errors="replace"))
    except OSError:
        return
