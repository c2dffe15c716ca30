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
    from typing import NoReturn

# The time for each of the hook's steps: reading the event, answering it, and storing it.
STEP_SECONDS = 4.0
# A server that takes longer than this to greet is stopped or very busy.
GREETING_SECONDS = 0.25
# A server's answer is worth waiting for about as long as the hook would take to load everything itself.
ANSWER_SECONDS = 1.0
# A larger event is rare, and is left to the full code, which knows the limit on an event's size.
_CHANNEL_BYTES = 1024 * 1024


def main(arguments: list[str]) -> "NoReturn":
    _Hook(arguments).run()


class _Hook:
    """The work runs in a thread, so that the main thread can end the process when a step takes too long."""

    def __init__(self, arguments: list[str]) -> None:
        self._arguments = arguments
        self._deadline = time.monotonic() + STEP_SECONDS
        self._working = _thread.allocate_lock()
        self._replied = False

    def run(self) -> "NoReturn":
        self._working.acquire()
        _thread.start_new_thread(self._work, ())
        while not self._working.acquire(timeout=max(self._deadline - time.monotonic(), 0)):
            if time.monotonic() >= self._deadline:
                _complain(f"gave up after {STEP_SECONDS:g} s. `soul-mcp doctor` looks for the cause.")
                break
        # A step past its deadline must not hold the host up, and every write survives being cut short.
        os._exit(0)

    def _begin_step(self) -> None:
        self._deadline = time.monotonic() + STEP_SECONDS

    def _work(self) -> None:
        try:
            event = sys.stdin.buffer.read(_CHANNEL_BYTES)
            options = Options.of_this_process(self._arguments)
            self._begin_step()
            if len(event) == _CHANNEL_BYTES or not self._hand_to_a_server(options, event):
                self._answer_alone(options, event)
        except Exception as error:
            _complain(str(error))
        finally:
            self._working.release()

    def _hand_to_a_server(self, options: Options, event: bytes) -> bool:
        """Whether a server took care of the event."""
        give_up = time.monotonic() + ANSWER_SECONDS
        for path in _address_files(options):
            try:
                if self._exchange(path, options, event):
                    return True
            except OSError:
                # That server has ended, or is stopped or busy.
                pass
            if time.monotonic() >= give_up:
                break
        return False

    def _exchange(self, address_file: str, options: Options, event: bytes) -> bool:
        address = channel.Address.read(address_file)
        connection = address.connect(GREETING_SECONDS)
        try:
            connection.sendall(address.hook_secret)
            if channel.receive_bytes(connection, channel.SECRET_BYTES) != address.server_secret:
                return False
            connection.settimeout(ANSWER_SECONDS)
            channel.send(connection, (options.arguments, options.variables, options.cwd, event))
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

    def _answer_alone(self, options: Options, event: bytes) -> None:
        self._begin_step()
        from soul_mcp.config import spare_blas_threads

        spare_blas_threads()
        from soul_mcp import limits
        from soul_mcp.app import App
        from soul_mcp.hooks import request

        event += sys.stdin.buffer.read(limits.REQUEST_BYTES + 1 - len(event))
        limits.check("The event", len(event), limits.REQUEST_BYTES, "bytes or more")
        handling = request.Request(App(request.config_of(options)), options, event)
        self._reply(handling.reply())
        self._begin_step()
        if fault := handling.finish():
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
